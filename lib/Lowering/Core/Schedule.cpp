//===- Schedule.cpp - What to keep, and for how long ----------------------===//

#include "Lowering/Core/Schedule.h"

#include "Lowering/Core/Lowering.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate::lowering {

static bool readsElements(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<tensor::DimOp, tensor::RankOp>(user))
    return false;
  auto structured = dyn_cast<linalg::LinalgOp>(user);
  return !structured || structured.payloadUsesValueFromOperand(&use);
}

Schedule::Schedule(Block &block) {
  for (Operation &op : llvm::reverse(block)) {
    bool isLast = &op == &block.back();
    bool isUsed = llvm::any_of(op.getResults(), [&](Value result) {
      return lastUsers.contains(result);
    });
    if (!isLast && !isUsed && isMemoryEffectFree(&op))
      continue;
    if (!isLast)
      backwardOps.push_back(&op);
    op.walk([&](Operation *nested) {
      for (OpOperand &use : nested->getOpOperands())
        if (nested == &op ||
            use.get().getParentRegion()->isAncestor(block.getParent()))
          noteUse(use, &op);
    });
  }
}

ArrayRef<Value> Schedule::endingAt(Operation *op) const {
  auto found = ends.find(op);
  return found == ends.end() ? ArrayRef<Value>() : found->second;
}

void Schedule::noteUse(OpOperand &use, Operation *user) {
  Value value = use.get();
  bool isLastUse = lastUsers.try_emplace(value, user).second;
  if (!isa<TensorType>(value.getType()))
    return;
  if (isLastUse)
    ends[user].push_back(value);
  if (!readsElements(use))
    return;
  std::optional<Path> path =
      use.getOwner() == user ? pathOf(use) : std::nullopt;
  Readers &known = readers[value];
  if (!path)
    known.demand = Demand::Memory;
  else if (!known.path.first)
    known.path = *path;
  else if (known.path != *path)
    known.demand = std::max(known.demand, Demand::Shared);
}

Schedule::Path Schedule::pathThrough(Operation *elementwise) const {
  Readers after = readers.lookup(elementwise->getResult(0));
  if (elementwise->getNumResults() == 1 && after.demand == Demand::Once &&
      after.path.first)
    return after.path;
  return {elementwise, {}};
}

/// Nothing, if the use needs memory.
std::optional<Schedule::Path> Schedule::pathOf(OpOperand &use) const {
  Operation *user = use.getOwner();
  if (auto structured = dyn_cast<linalg::LinalgOp>(user)) {
    if (user->getNumResults() == 0 || isContraction(structured))
      return std::nullopt;
    AffineMap map = structured.getMatchingIndexingMap(&use);
    if (map.isPermutation() &&
        map == structured.getIndexingMapMatchingResult(user->getOpResult(0)))
      return pathThrough(user);
    return Path{user, map};
  }
  if (OpTrait::hasElementwiseMappableTraits(user) ||
      isa<tensor::CastOp, tensor::BitcastOp, ConstrainOp, ReshardOp, RowsOp>(
          user))
    return pathThrough(user);
  if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
          tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::ConcatOp,
          tensor::PadOp, TransposeOp, ScanOp>(user))
    return Path{&use, {}};
  return std::nullopt;
}

} // namespace serrate::lowering
