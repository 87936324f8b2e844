//===- Unpadder.h - Ops rebuilt on the true lengths of rows -----*- C++ -*-===//
//
// An op that `PaddingAnalysis` has cut takes one of two forms. With one padded
// dimension it works on *tokens*, the entries of all rows end to end:
//
//   [rows, width, 64] x [64, 256]    becomes    [tokens, 64] x [64, 256]
//
// With two, as in attention, it goes into a *row loop*: a function that takes
// the rows one by one, each at its own length, and stores only what leaves it.
// Its rule lets it be split by rows.
//
// Neither form has the dimensions of size 1. New ops read the old values, which
// are replaced at the end, so the order of building does not matter.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_UNPADDER_H
#define SERRATE_LIB_TRANSFORMS_UNPADDER_H

#include "Analysis/Padding.h"
#include "Transforms/RewritePass.h"

namespace serrate {

/// Where a rebuilt tensor has its rows, and which dimensions are cut short.
struct RowLayout {
  bool operator==(const RowLayout &) const = default;

  std::optional<unsigned> row;
  llvm::SmallVector<unsigned, 2> widths;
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
  /// Of i64, each within the width.
  mlir::Value lengths;
  /// For each result that is rebuilt.
  llvm::DenseMap<mlir::Value, RowLayout> layouts;
  llvm::MapVector<mlir::Value, mlir::Value> replacements;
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

bool hasTokenForm(mlir::linalg::LinalgOp op, PaddedDims cut);
/// Both take ops in their order.
void buildOnTokens(Unpadder &unpadder, llvm::ArrayRef<mlir::Operation *> ops);
void buildRowLoops(Unpadder &unpadder, llvm::ArrayRef<mlir::Operation *> ops,
                   mlir::SymbolTable &symbols);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_UNPADDER_H
