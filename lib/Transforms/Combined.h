//===- Combined.h - The reason for collectives that go as one ---*- C++ -*-===//

#ifndef SERRATE_LIB_TRANSFORMS_COMBINED_H
#define SERRATE_LIB_TRANSFORMS_COMBINED_H

#include "serrate/IR/Ops.h"

namespace serrate {

/// "5 gathers in one: ...", with the first few of their own reasons.
inline std::string describeCombined(llvm::ArrayRef<mlir::Operation *> members,
                                    llvm::StringRef kind) {
  constexpr size_t maxReasons = 3;
  std::string text =
      (llvm::Twine(members.size()) + " " + kind + " in one").str();
  for (auto [index, op] : llvm::enumerate(members.take_front(maxReasons))) {
    text += index == 0 ? ": " : "; ";
    if (auto reason = llvm::cast<CollectiveOpInterface>(op).getReasonAttr())
      text += reason.getValue();
  }
  if (members.size() > maxReasons)
    text += "; and " + std::to_string(members.size() - maxReasons) + " more";
  return text;
}

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_COMBINED_H
