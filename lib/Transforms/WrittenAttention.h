//===- WrittenAttention.h - Attention that is written out -------*- C++ -*-===//
//
// It starts at a product of queries and keys, and takes in every op that works
// on those scores: elementwise, across the keys of a query, or in a sum.
//
//   %s = matmul %q, %k^T                the seed
//   %p = softmax(%s + %mask)            terms
//   %o = matmul %p, %v                  an exit
//   ...
//   %dv = matmul %p^T, %do              an exit, of a second op
//
// Exits that can be computed together become one `serrate.attention`, whose
// body computes their terms anew. So a gradient needs no stored scores, however
// its front end has spelled it.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_WRITTENATTENTION_H
#define SERRATE_LIB_TRANSFORMS_WRITTENATTENTION_H

#include "IR/Attention.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace serrate {

/// One entry of a tensor, as an attention's body would get it.
struct ScoreTerm {
  enum class Kind : uint8_t {
    /// From an operand of the attention.
    Read,
    /// From a product of `factors`, plus any input.
    Score,
    /// From the op's body, or without one from its only input.
    Computed,
    /// From the op's reduction over the keys. Its last input is the initial
    /// one.
    AcrossKeys,
    /// What the op's reduction adds.
    Summand,
  };

  Kind kind = Kind::Read;
  Lettered of;
  mlir::linalg::LinalgOp op = {};
  /// A letter for each of the op's loops.
  std::string loops;
  /// One for each argument of the body; null if that is unused or a scalar.
  llvm::SmallVector<const ScoreTerm *, 3> inputs;
  llvm::SmallVector<Lettered, 0> factors;
  bool needsScores = false;
};

using ScoreTerms = llvm::SetVector<const ScoreTerm *>;
/// Adds the term, after all that it is computed from.
void collectTerms(const ScoreTerm *term, ScoreTerms &terms);

/// A result of an attention.
struct ScoreExit {
  Lettered result;
  const ScoreTerm *weight = nullptr;
  /// What the weights multiply, if anything.
  Lettered value;
  /// The op that sums, with a letter for each of its loops, if there is one.
  mlir::linalg::LinalgOp op = {};
  std::string loops;
  /// Whether the weights are first summed across the keys.
  bool sumsKeys = false;
};

class WrittenAttention {
public:
  /// Null unless all uses of the seed's scores can be taken in.
  static std::unique_ptr<WrittenAttention> find(mlir::Operation *seed);

  /// Whether it is attention, and large enough to gain by being one op. A
  /// two-layer perceptron has the same form, but has no more scores than
  /// inputs.
  bool isWorthFusing() const;

  /// A new op, and the tensors that its results stand for.
  struct Raised {
    AttentionOp op;
    llvm::SmallVector<mlir::Value> replaced;
  };
  /// Builds the ops, but replaces only what asks for the sizes of scores.
  /// Each op computes the scores anew, so it builds none if that takes too
  /// many.
  llvm::SmallVector<Raised, 2> raise(bool skips);

  const ScoreTerm &getSeed() const { return *seedTerm; }
  auto getTerms() const { return llvm::make_second_range(terms); }

  llvm::SmallVector<ScoreExit, 4> exits;

private:
  explicit WrittenAttention(mlir::linalg::LinalgOp seed) : seed(seed) {}

  bool nameLoops();
  /// Follows the scores forward. Without `knowsKeys` it only finds the first
  /// letter that is summed over, and returns that.
  char flood(bool knowsKeys);
  void addSum(mlir::linalg::LinalgOp op, mlir::OpOperand &weights,
              std::string loops);
  const ScoreTerm *getTerm(const Lettered &tensor);
  const ScoreTerm *getSummand(mlir::linalg::LinalgOp op, llvm::StringRef loops);
  void addInputs(ScoreTerm &term);
  bool describe(ScoreTerm &term, mlir::linalg::LinalgOp op);
  bool findOtherExits();

  mlir::linalg::LinalgOp seed;
  std::string seedLoops;
  const ScoreTerm *seedTerm = nullptr;
  /// The reductions across keys, and what elementwise ops make of them.
  llvm::MapVector<mlir::Value, std::string> reductions;
  llvm::DenseSet<mlir::Value> followsScores;
  llvm::MapVector<std::pair<mlir::Value, mlir::StringAttr>,
                  std::unique_ptr<ScoreTerm>>
      terms;
};

/// Replaces the attention that starts at each of `seeds`, if that is worth it.
/// Gives the number of ops that it has replaced.
mlir::FailureOr<size_t> fuseAttention(mlir::Operation *module,
                                      llvm::ArrayRef<mlir::Operation *> seeds);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_WRITTENATTENTION_H
