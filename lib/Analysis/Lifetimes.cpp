//===- Lifetimes.cpp - Who reads a tensor, and until when -----------------===//

#include "Analysis/Lifetimes.h"

#include "Analysis/Contraction.h"
#include "Analysis/Delivery.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

static bool readsElements(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<tensor::DimOp, tensor::RankOp>(user))
    return false;
  auto structured = dyn_cast<linalg::LinalgOp>(user);
  return !structured || structured.payloadUsesValueFromOperand(&use);
}

Lifetimes::Lifetimes(Block &block, const Liveness *liveness) {
  if (liveness)
    for (Value value : liveness->getLiveOut(&block))
      noteLastUser(value, &block.back()).demand = Demand::Memory;
  for (Operation &op : llvm::reverse(block)) {
    bool isLast = &op == &block.back();
    bool isUsed = llvm::any_of(
        op.getResults(), [&](Value result) { return uses.contains(result); });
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

ArrayRef<Value> Lifetimes::endingAt(Operation *op) const {
  auto found = ends.find(op);
  return found == ends.end() ? ArrayRef<Value>() : found->second;
}

Lifetimes::Readers &Lifetimes::noteLastUser(Value value, Operation *user) {
  auto [known, isLast] = uses.try_emplace(value, Readers{user});
  if (isLast && isa<TensorType>(value.getType()))
    ends[user].push_back(value);
  return known->second;
}

void Lifetimes::noteUse(OpOperand &use, Operation *user) {
  Readers &known = noteLastUser(use.get(), user);
  if (!isa<TensorType>(use.get().getType()) || !readsElements(use))
    return;
  ++known.reads;
  std::optional<Path> path =
      use.getOwner() == user ? pathOf(use) : std::nullopt;
  if (!path)
    known.demand = Demand::Memory;
  else if (!known.path.first)
    known.path = *path;
  else if (known.path != *path)
    known.demand = std::max(known.demand, Demand::Shared);
  if (!path)
    return;
  auto waits = [&](Value result) {
    Readers after = uses.lookup(result);
    return after.isDelivered && after.demand != Demand::Memory;
  };
  if (user->getNumResults() > 0 &&
      (llvm::none_of(user->getResults(), waits) || !canWaitForDelivery(user)))
    return;
  known.isDelivered = true;
  if (Operation *maker = use.get().getDefiningOp();
      maker && !canWaitForDelivery(maker))
    known.demand = Demand::Memory;
}

Lifetimes::Path Lifetimes::pathThrough(Operation *elementwise) const {
  Readers after = uses.lookup(elementwise->getResult(0));
  if (elementwise->getNumResults() == 1 && after.demand == Demand::Once &&
      after.path.first)
    return after.path;
  return {elementwise, {}};
}

/// Nothing, if the use needs memory.
std::optional<Lifetimes::Path> Lifetimes::pathOf(OpOperand &use) const {
  Operation *user = use.getOwner();
  if (isa<func::ReturnOp>(user) &&
      Delivery::of(user->getParentOp(), use.getOperandNumber()).isFused)
    return Path{user, {}};
  if (user->getNumResults() == 0)
    return std::nullopt;
  if (auto structured = dyn_cast<linalg::LinalgOp>(user)) {
    if (isMatrixProduct(structured))
      return std::nullopt;
    AffineMap map = structured.getMatchingIndexingMap(&use);
    if (map.isPermutation() &&
        map == structured.getIndexingMapMatchingResult(user->getOpResult(0)))
      return pathThrough(user);
    return Path{user, map};
  }
  if (auto attention = dyn_cast<AttentionOp>(user);
      attention && llvm::is_contained(attention.getReads(), use.get()))
    return Path{&use, {}};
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

bool isUsedOnceIn(Value value, Operation *op) {
  return llvm::count_if(value.getUsers(), [&](Operation *user) {
           return op->isAncestor(user);
         }) == 1;
}

} // namespace serrate
