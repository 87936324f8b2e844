//===- PaddedDims.cpp - Following two dimensions through an op ------------===//

#include "Analysis/PaddedDims.h"

#include "IR/DeclaredRule.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

ArrayRef<int64_t> getRankedShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

DimTargets getLoops(LinalgOp op, OpOperand &operand) {
  return llvm::map_to_vector(op.getMatchingIndexingMap(&operand).getResults(),
                             [](AffineExpr index) -> std::optional<unsigned> {
                               if (auto loop = dyn_cast<AffineDimExpr>(index))
                                 return loop.getPosition();
                               return std::nullopt;
                             });
}

std::optional<unsigned> findDim(const DimTargets &targets, unsigned target) {
  const auto *found = llvm::find(targets, target);
  return found == targets.end() ? std::nullopt
                                : std::optional(found - targets.begin());
}

std::optional<PaddedDims> toTargets(const DimTargets &targets,
                                    PaddedDims dims) {
  if (targets.empty() || !targets[dims.row] || !targets[dims.width])
    return std::nullopt;
  return PaddedDims{*targets[dims.row], *targets[dims.width], dims.assumption};
}

std::optional<PaddedDims> fromTargets(const DimTargets &targets,
                                      PaddedDims dims) {
  std::optional<unsigned> row = findDim(targets, dims.row);
  std::optional<unsigned> width = findDim(targets, dims.width);
  return row && width ? std::optional(PaddedDims{*row, *width, dims.assumption})
                      : std::nullopt;
}

LinalgOp asPlainLoops(Operation *op) {
  auto loops = dyn_cast_or_null<LinalgOp>(op);
  if (!loops || op->getNumResults() != 1 || getDeclaredRule(op))
    return {};
  DenseMap<unsigned, bool> isUnit;
  for (OpOperand &operand : op->getOpOperands()) {
    auto type = dyn_cast<ShapedType>(operand.get().getType());
    AffineMap map = loops.getMatchingIndexingMap(&operand);
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        (type && (!isa<RankedTensorType>(type) ||
                  cast<RankedTensorType>(type).getEncoding())))
      return {};
    for (auto [loop, size] : llvm::zip_equal(getLoops(loops, operand),
                                             getRankedShape(operand.get())))
      if (loop ? isUnit.try_emplace(*loop, size == 1).first->second !=
                     (size == 1)
               : size != 1)
        return {};
  }
  return loops;
}

} // namespace serrate
