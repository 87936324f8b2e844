//===- Collectives.cpp - Collectives that a manual region calls -----------===//
//
// Other axes pass through each dimension that the collective does not join or
// split. The devices of a group must hold shards of one shape, which jagged
// cuts would not promise, so only even splits do.
//
//===----------------------------------------------------------------------===//

#include "Rules/Rules.h"
#include "serrate/IR/Ops.h"

using namespace mlir;

namespace serrate {

static SmallVector<uint64_t, 2> getChangedDims(Operation *op) {
  if (auto gather = dyn_cast<AllGatherOp>(op))
    return {gather.getDim()};
  if (auto scatter = dyn_cast<ReduceScatterOp>(op))
    return {scatter.getDim()};
  if (auto move = dyn_cast<AllToAllOp>(op))
    return {move.getSplitDim(), move.getConcatDim()};
  return {};
}

namespace {

template <typename Op>
struct CollectiveRule : RuleFor<CollectiveRule<Op>, Op> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    if (!op->getParentOfType<ManualOp>() || op->getNumResults() == 0 ||
        !llvm::all_equal(op->getResultTypes()) ||
        !isa<RankedTensorType>(op->getResult(0).getType()))
      return failure();
    TensorRule tensor;
    for (auto [dim, size] : llvm::enumerate(shapeOf(op->getResult(0)))) {
      DimRule &own = tensor.dims.emplace_back();
      if (llvm::is_contained(getChangedDims(op), dim) ||
          ShapedType::isDynamic(size))
        continue;
      own = rule.addFactor(FactorKind::Parallel, size);
      rule.factors.back().even = true;
    }
    rule.operands.assign(op->getNumResults(), tensor);
    rule.results.assign(op->getNumResults(), tensor);
    return success();
  }
};

template <typename... Ops>
void attachRules(MLIRContext *context, SerrateDialect *) {
  (Ops::template attachInterface<CollectiveRule<Ops>>(*context), ...);
}

} // namespace

void registerCollectiveRules(DialectRegistry &registry) {
  registry.addExtension(attachRules<AllReduceOp, ReduceScatterOp, AllGatherOp,
                                    AllToAllOp, PermuteOp>);
}

} // namespace serrate
