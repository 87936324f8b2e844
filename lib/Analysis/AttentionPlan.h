//===- AttentionPlan.h - How an attention runs ------------------*- C++ -*-===//
//
// A thread takes a block of queries, and multiplies them with the keys into a
// *strip* of scores. It runs the body on each row of the strip, in *sweeps*
// over the keys, and multiplies the weights, now in the strip, with the values.
// A softmax has three sweeps:
//
//   0   logit = score + bias       keep logit      peak = max of the logits
//   1   power = exp(logit - peak)  keep power      total = sum of the powers
//   2   weight = power / total
//
// If those weights are all that is wanted, the powers stand in for them, and
// the result is divided instead, which has far fewer entries.
//
// The strip spans only the keys that no *mask* hides from the whole block.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_ATTENTIONPLAN_H
#define SERRATE_LIB_ANALYSIS_ATTENTIONPLAN_H

#include "Analysis/Volume.h"
#include "IR/Attention.h"

namespace serrate {

/// A value of the body that needs no score, and can make a key add nothing.
struct KeyMask {
  enum class Hides : uint8_t { IfZero, IfTrue, IfLow };
  /// What an added mask must be, or less, to hide a key.
  static constexpr double low = -1e9;

  mlir::Value value;
  Hides hides;
};

struct AttentionPlan {
  static constexpr int64_t blockQueries = 96;
  /// A strip's rows are whole vectors, and one more, so that they don't all
  /// fall into the same sets of the cache.
  static constexpr int64_t vectorLanes = 16;
  /// The rows of a packed matrix are whole panels, of at most so many entries.
  static constexpr int64_t panelEntries = 64;

  struct Sweep {
    /// The ops that are the same for all keys and come before it, those that
    /// run for each key, and the reductions that it completes.
    llvm::SmallVector<mlir::Operation *> before, steps;
    llvm::SmallVector<AcrossKeysOp> reductions;
  };

  /// Whether a sweep leaves values for later ones, or each starts again from
  /// the scores, which costs a GPU less than the memory would.
  enum class Reuse : uint8_t { Keep, Recompute };

  explicit AttentionPlan(const Attention &attention, Reuse reuse = Reuse::Keep);

  /// The rows of a strip.
  static int64_t getBlockHeight(const Attention &attention);
  /// Whether a mask hides each key that comes after its query.
  bool isCausal(const Attention &attention) const;
  /// Whether, besides, no other mask compares positions, as a window does.
  bool isOnlyCausal(const Attention &attention) const;
  /// The scores that are then computed, in one row and head, if the first query
  /// comes `lead` positions after the first key.
  static int64_t countCausalScores(int64_t queries, int64_t keys, int64_t lead);
  /// Whether a thread packs each matrix of keys once for many blocks.
  static bool keepsKeysPacked(const Attention &attention);
  /// What one thread holds, and what all share.
  llvm::SmallVector<Volume> countScratchBytes(const Attention &attention) const;

  llvm::SmallVector<Sweep, 4> sweeps;
  /// What the strips get, and in which sweep. The result's `divisor` may be
  /// null.
  llvm::SmallVector<mlir::Value, 3> weights;
  size_t weighingSweep = 0;
  mlir::Value divisor;
  /// What one sweep computes and a later one needs.
  llvm::SetVector<mlir::Value> kept;
  size_t strips;

  llvm::SmallVector<KeyMask, 2> masks;
  /// The ops that compute the masks, and the batch letters that they read.
  llvm::SmallVector<mlir::Operation *> maskSteps;
  std::string maskBatch;
  /// Whether a query that has no key left must take all, as in a softmax.
  bool needsAKey = false;
  /// A block takes all keys if one of these maxima is not above its number.
  llvm::MapVector<mlir::Value, double> leastPeaks;

private:
  void scheduleSweeps(const Attention &attention, Reuse reuse);
  void tryMask(const Attention &attention, KeyMask mask);
};

/// If a read counts the queries or the keys, the number that it starts from.
mlir::OpFoldResult findFirstPosition(const Lettered &read);

/// The product of the letters' sizes. The rows and their queries or keys count
/// as tokens, and any further position in a row as the op's width.
Volume countLetters(const Attention &attention, llvm::StringRef letters);

/// The dimensions of a result as it is stored, the outermost first.
llvm::SmallVector<size_t> getResultLayout(const Attention &attention,
                                          size_t result);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_ATTENTIONPLAN_H
