//===- Attention.h - The parts of `serrate.attention` -----------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_ATTENTION_H
#define SERRATE_LIB_IR_ATTENTION_H

#include "IR/Builders.h"
#include "serrate/IR/Ops.h"

namespace serrate {

/// A tensor, with a letter for each of its dimensions.
struct Lettered {
  /// `Q` counts as both `b` and `q`, and `K` as both `b` and `k`.
  bool has(char letter) const;
  bool isTokens() const {
    return letters.starts_with('Q') || letters.starts_with('K');
  }

  mlir::Value tensor;
  std::string letters;
};

/// What a new op is built from.
struct AttentionParts {
  /// The op has an empty region. The results' tensors are not read.
  AttentionOp build(OpEmitter &emit, mlir::TypeRange types) const;

  llvm::SmallVector<Lettered, 4> factors, values, reads, results;
  mlir::Value offsets, width;
  bool skips = false;
};

/// An op that has been verified, taken apart.
struct Attention : AttentionParts {
  explicit Attention(AttentionOp op);

  auto getOperands() const {
    return llvm::concat<const Lettered>(factors, values, reads);
  }
  /// For `q` or `k`, whether each row has only its own.
  bool isJagged(char letter) const;
  bool isInAllResults(char letter) const;
  /// An operand's dimension with this letter, preferably of a static size.
  std::pair<mlir::Value, unsigned> findDim(char letter) const;
  /// For any letter but `d` and `e`.
  mlir::OpFoldResult getSize(OpEmitter &emit, char letter) const;
  llvm::SmallVector<mlir::OpFoldResult> getResultSizes(OpEmitter &emit,
                                                       size_t result) const;
  /// Whether a result takes one value for each query, not one for each score.
  bool isOfQuery(size_t result) const;
  mlir::ValueRange getWeights() const { return body.back().getOperands(); }
  mlir::ValueRange getScores() const {
    return body.getArguments().take_front(factors.size() / 2);
  }
  /// f64 if any product has that, and else f32.
  mlir::Type getProductType() const;

  AttentionOp op;
  mlir::Block &body;
  /// The letters other than `q`, `k`, `d` and `e`.
  std::string batch;
  /// Of the body's values, those that differ between the keys of a query, and
  /// those that need a score or all keys.
  llvm::DenseSet<mlir::Value> varying, scored;
};

/// Replaces an op that has offsets by one on padded rows, which it returns.
AttentionOp padRows(mlir::RewriterBase &rewriter, AttentionOp op);

/// Replaces the op by linalg's, and by jagged ops if it has offsets. Unless
/// `maxScores` is 0, a loop takes the queries in blocks of about so many
/// scores.
void expandAttention(mlir::RewriterBase &rewriter, AttentionOp op,
                     int64_t maxScores);

} // namespace serrate

#endif // SERRATE_LIB_IR_ATTENTION_H
