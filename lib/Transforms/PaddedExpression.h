//===- PaddedExpression.h - Elementwise ops on padded tensors ---*- C++ -*-===//
//
// An elementwise function of padded tensors is the padding of that function of
// their values. The filler goes through the function too:
//
//   exp(pad(%values, filler 0.0))  =  pad(exp(%values), filler 1.0)
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_PADDEDEXPRESSION_H
#define SERRATE_LIB_TRANSFORMS_PADDEDEXPRESSION_H

#include "Analysis/JaggedCuts.h"
#include "IR/Builders.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace serrate::padding {

inline bool isRanked(mlir::Value value) {
  return llvm::isa<mlir::RankedTensorType>(value.getType());
}

inline mlir::Value skipCast(mlir::Value value) {
  auto cast = value.getDefiningOp<mlir::tensor::CastOp>();
  return cast && isRanked(cast.getSource()) ? cast.getSource() : value;
}

inline bool isUniform(mlir::Value input) {
  return !llvm::isa<mlir::ShapedType>(input.getType()) ||
         (isRanked(input) && getSplatValue(input));
}

inline bool haveSameRows(mlir::Value offsets, mlir::Value other) {
  return RowSource::of(offsets) == RowSource::of(other);
}

inline bool haveSameLength(mlir::Value tensor, mlir::Value other) {
  int64_t length = llvm::cast<mlir::ShapedType>(tensor.getType()).getDimSize(0);
  return tensor == other ||
         (mlir::ShapedType::isStatic(length) &&
          length ==
              llvm::cast<mlir::ShapedType>(other.getType()).getDimSize(0));
}

/// A padded tensor, before it is laid out.
struct JaggedSource {
  mlir::Value values;
  mlir::Value filler;
};

/// Elementwise ops on constants and on tensors that are all padded alike.
class PaddedExpression {
public:
  explicit PaddedExpression(OpEmitter &emit) : emit(emit) {}

  bool match(mlir::Value value) {
    value = skipCast(value);
    if (auto other = value.getDefiningOp<JaggedToPaddedOp>())
      return matchPadding(other);
    auto op = value.getDefiningOp<mlir::linalg::LinalgOp>();
    if (!op || --budget < 0 || op->getNumResults() != 1 ||
        op.getNumReductionLoops() != 0 ||
        op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)))
      return false;
    // With another user, the op would run twice.
    auto users =
        llvm::filter_to_vector(value.getUsers(), [](mlir::Operation *user) {
          return !llvm::isa<mlir::tensor::DimOp>(user);
        });
    return llvm::all_equal(users) &&
           matchInputs(op, op.getIndexingMapsArray().back());
  }

  /// `layout` orders all the op's loops: the rows, the widths and the others.
  bool matchInputs(mlir::linalg::LinalgOp op, mlir::AffineMap layout) {
    // The body will see values that the width cut off, and the filler.
    if (!layout.isPermutation() || op.hasIndexSemantics() ||
        !llvm::all_of(
            op.getBlock()->without_terminator(), [](mlir::Operation &step) {
              return mlir::isPure(&step) && step.getNumRegions() == 0 &&
                     llvm::none_of(step.getOperands(), isRanked);
            }))
      return false;
    bool anyPadded = false;
    for (mlir::OpOperand *input : op.getDpsInputOperands()) {
      if (isUniform(input->get()))
        continue;
      mlir::AffineMap map = op.getMatchingIndexingMap(input);
      if (!map.isProjectedPermutation() || !match(input->get()) ||
          map.getResults().take_front(getLeadingRank()) !=
              layout.getResults().take_front(getLeadingRank()))
        return false;
      anyPadded = true;
    }
    return anyPadded;
  }

  JaggedSource build(mlir::Value value) {
    value = skipCast(value);
    if (auto source = value.getDefiningOp<JaggedToPaddedOp>())
      return {source.getValues(), source.getPadding()};
    auto op = value.getDefiningOp<mlir::linalg::LinalgOp>();
    return build(op, op.getIndexingMapsArray().back(),
                 op.getBlock()->back().getOperand(0), nullptr);
  }

  /// Evaluates `term` by the op's body, without the step `skipped`.
  JaggedSource build(mlir::linalg::LinalgOp op, mlir::AffineMap layout,
                     mlir::Value term, mlir::Operation *skipped) {
    llvm::ArrayRef<mlir::AffineExpr> loops =
        layout.getResults().drop_front(getLevels());
    llvm::SmallVector<mlir::OpFoldResult> sizes(loops.size());
    llvm::SmallVector<mlir::Value> inputs, arguments;
    llvm::SmallVector<mlir::AffineMap> maps;
    mlir::IRMapping fillers, elements;
    for (mlir::OpOperand *input : op.getDpsInputOperands()) {
      mlir::Value argument = op.getMatchingBlockArgument(input);
      if (mlir::Value scalar = input->get(); isUniform(scalar)) {
        if (isRanked(scalar))
          scalar = emit.create<mlir::arith::ConstantOp>(getSplatValue(scalar));
        fillers.map(argument, scalar);
        elements.map(argument, scalar);
        continue;
      }
      mlir::AffineMap map = op.getMatchingIndexingMap(input);
      JaggedSource source = build(input->get());
      if (term == argument && map == layout)
        return source;
      llvm::SmallVector<unsigned> positions{0};
      for (mlir::AffineExpr loop :
           map.getResults().drop_front(getLeadingRank()))
        positions.push_back(llvm::find(loops, loop) - loops.begin());
      for (auto [position, size] :
           llvm::zip_equal(positions, emit.sizesOf(source.values)))
        sizes[position] = size;
      fillers.map(argument, source.filler);
      arguments.push_back(argument);
      inputs.push_back(source.values);
      maps.push_back(mlir::AffineMap::getMultiDimMapWithTargets(
          loops.size(), positions, op.getContext()));
    }
    for (auto [dim, size] : llvm::enumerate(sizes))
      if (!size)
        size = emit.sizesOf(op.getDpsInits()[0])[dim + getLevels()];

    auto evaluate = [&](mlir::OpBuilder &builder, mlir::IRMapping &mapping) {
      for (mlir::Operation &step : op.getBlock()->without_terminator()) {
        if (&step == skipped)
          continue;
        mlir::Operation *copy = builder.clone(step, mapping);
        llvm::SmallVector<mlir::Value> folded;
        if (mlir::failed(builder.tryFold(copy, folded)) || folded.empty())
          continue;
        mapping.map(step.getResults(), folded);
        copy->erase();
      }
      return mapping.lookupOrDefault(term);
    };
    mlir::Value filler = evaluate(emit.builder, fillers);
    return {emit.map(sizes, term.getType(), inputs, maps,
                     [&](OpEmitter &inner, mlir::ValueRange entries) {
                       elements.map(arguments, entries);
                       return evaluate(inner.builder, elements);
                     }),
            filler};
  }

  unsigned getLevels() { return padding.getOffsets().size(); }
  unsigned getLeadingRank() { return getLevels() + 1; }

  /// The first of the paddings, whose offsets and widths are those of all.
  JaggedToPaddedOp padding;

private:
  bool matchPadding(JaggedToPaddedOp other) {
    if (!isRanked(other) || !isRanked(other.getValues()) ||
        !llvm::all_of(other.getOffsets(), isRanked))
      return false;
    if (!padding)
      padding = other;
    return llvm::equal(padding.getOffsets(), other.getOffsets(),
                       haveSameRows) &&
           padding.getMixedWidths() == other.getMixedWidths() &&
           haveSameLength(padding.getValues(), other.getValues());
  }

  OpEmitter &emit;
  /// Bounds the ops that are followed, and so the depth of the recursion.
  int budget = 64;
};

} // namespace serrate::padding

#endif // SERRATE_LIB_TRANSFORMS_PADDEDEXPRESSION_H
