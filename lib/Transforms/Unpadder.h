//===- Unpadder.h - Ops rebuilt on the true lengths of rows -----*- C++ -*-===//
//
// An op that `PaddingAnalysis` has cut takes one of two forms. With one padded
// dimension it works on *tokens*, the entries of all rows end to end:
//
//   [rows, width, 64] x [64, 256]    becomes    [tokens, 64] x [64, 256]
//
// Attention works on tokens too, as one op that takes the rows' offsets. Any
// other op with two padded dimensions goes into a *row loop*: a function that
// takes the rows one by one, each at its own length, and stores only what
// leaves it. Its rule lets it be split by rows.
//
// Neither form has the dimensions of size 1. New ops read the old values, which
// are replaced at the end, so the order of building does not matter.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_UNPADDER_H
#define SERRATE_LIB_TRANSFORMS_UNPADDER_H

#include "Analysis/Padding.h"
#include "IR/Attention.h"
#include "Transforms/RewritePass.h"

namespace serrate {

/// Where a rebuilt tensor has its rows, and which dimensions are cut short.
struct RowLayout {
  bool operator==(const RowLayout &) const = default;

  std::optional<unsigned> row;
  llvm::SmallVector<unsigned, 2> widths;
};

/// The letters of an attention whose positions are cut, and that of the rows.
struct AttentionCut {
  /// That of an operand or a result, which has no widths unless it has tokens.
  RowLayout getLayout(const Lettered &tensor) const;

  char row = 0;
  std::string widths;
};

/// What the two forms share.
struct Unpadder {
  explicit Unpadder(PaddingAnalysis &analysis) : analysis(analysis) {}

  /// That of an operand of a cut op, as the op sees it.
  RowLayout getLayout(mlir::OpOperand &operand) const;
  /// A scalar for the positions that were skipped.
  mlir::TypedAttr getFiller(mlir::Value result) const;
  /// Asks no tensor that is rebuilt, so that its padded form may stay unused.
  mlir::OpFoldResult getSize(OpEmitter &emit, mlir::Value tensor,
                             unsigned dim) const;

  PaddingAnalysis &analysis;
  /// Each is within the width.
  mlir::Value lengths;
  /// For each result that is rebuilt.
  llvm::DenseMap<mlir::Value, RowLayout> layouts;
  llvm::MapVector<mlir::Value, mlir::Value> replacements;
  llvm::DenseMap<mlir::Operation *, AttentionCut> attentions;
  /// Ops that are out of the function. They live on, so that no new op gets an
  /// address of which the analysis knows something.
  mlir::Block retired;
};

/// The dimensions of size 1, and all others. A scalar has none of the latter.
llvm::SmallVector<int64_t> findUnitDims(mlir::Value tensor);
llvm::SmallVector<unsigned> findLargeDims(mlir::Value tensor);

/// A size that is data, as an index that plans can estimate.
mlir::Value boundSize(OpEmitter &emit, mlir::Value size,
                      mlir::OpFoldResult bound);

/// The op's body on other operands, the last of which is the output.
/// `dims` has the old loops of each, and `loops` those that remain, in order.
mlir::Value rebuildOnLoops(OpEmitter &emit, mlir::linalg::LinalgOp op,
                           mlir::ValueRange operands,
                           llvm::ArrayRef<llvm::SmallVector<unsigned>> dims,
                           llvm::ArrayRef<unsigned> loops);

/// Each row's length, within the width.
mlir::Value buildLengths(OpEmitter &emit, const Unpadder &unpadder,
                         const RowEnds &ends);
/// Makes the program fail if a row with padding has a low peak.
void checkPeak(const Unpadder &unpadder, const PaddingAnalysis::Peak &peak);

/// Makes one op of each attention that can be cut, still on padded tensors.
void raisePaddedAttention(Unpadder &unpadder, mlir::Block &body);
/// The op's results, from tokens. `getTokens` gives those of an operand.
llvm::SmallVector<mlir::Value> buildOnOffsets(
    OpEmitter &emit, const Unpadder &unpadder, AttentionOp op,
    mlir::Value offsets, mlir::Value width,
    llvm::function_ref<mlir::Value(mlir::Value, const RowLayout &)> getTokens);

bool hasTokenForm(mlir::linalg::LinalgOp op, PaddedDims cut);
/// Both take ops in their order.
void buildOnTokens(Unpadder &unpadder, llvm::ArrayRef<mlir::Operation *> ops);
void buildRowLoops(Unpadder &unpadder, llvm::ArrayRef<mlir::Operation *> ops,
                   mlir::SymbolTable &symbols);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_UNPADDER_H
