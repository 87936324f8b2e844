//===- AttentionForms.h - Attention along a split sequence ------*- C++ -*-===//
//
// swap      The split moves from the sequence to the heads or another batch
//           letter, and back afterwards. No device then has more work than
//           another.
// plain     Each device gathers the keys. Under a causal mask the last would
// have
//           the most work, so each trades half of its queries with its
//           *mirror*, which is as far from the end as it is from the start.
// ring      Each device holds one block of keys at a time. The keys pass once
// for
//           each sweep of the body, so this only ever saves memory.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RULES_ATTENTIONFORMS_H
#define SERRATE_LIB_RULES_ATTENTIONFORMS_H

#include "IR/Attention.h"
#include "IR/DeviceForm.h"

namespace serrate {

inline constexpr llvm::StringLiteral headsStrategy = "swap",
                                     ringStrategy = "ring";

/// The factor of a batch letter, of `q` or of `k`.
inline unsigned getFactor(const Attention &attention, char letter) {
  return (attention.batch + "qk").find(letter);
}

/// The batch letter that can best be split into so many more pieces, or 0.
char findSpareLetter(const Attention &attention, int64_t pieces,
                     llvm::function_ref<int64_t(char)> countPieces);

/// Whether the plain form, with its queries split along `axes`, swaps some.
bool mirrorsQueries(const Attention &attention, llvm::ArrayRef<Axis> axes);

/// Whether the tensor travels round a ring.
bool isOfKeys(const Attention &attention, const Lettered &tensor);

void buildOnHeads(const Attention &attention, DeviceForm &form);
void buildMirrored(const Attention &attention, DeviceForm &form);
void buildRing(const Attention &attention, DeviceForm &form);

} // namespace serrate

#endif // SERRATE_LIB_RULES_ATTENTIONFORMS_H
