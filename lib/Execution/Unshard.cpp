//===- Unshard.cpp - The program to check a sharded one against -----------===//

#include "Execution/Unshard.h"

#include "IR/Target.h"
#include "Source/Source.h"
#include "serrate/IR/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace serrate {

static ArrayAttr keepManualAxes(ManualOp op, const Mesh &mesh,
                                ArrayAttr shardings, TypeRange types) {
  SmallVector<Attribute> kept(shardings.getValue());
  for (auto [attr, type] : llvm::zip_equal(kept, types)) {
    if (isa<UnitAttr>(attr))
      continue;
    Sharding outside = mesh.get(attr, cast<ShapedType>(type).getRank());
    Sharding inside = op.getBodySharding(mesh, outside);
    for (auto [split, free] : llvm::zip_equal(outside.dims, inside.dims)) {
      split.axes.pop_back_n(free.axes.size());
      split = {split.axes};
    }
    attr = mesh.toAttr(outside);
  }
  return ArrayAttr::get(op.getContext(), kept);
}

/// Keeps the region's axes from spreading to the ops around it.
static void isolate(ManualOp op) {
  Mesh mesh = Mesh::lookup(op, op.getMeshAttr()).value();
  op.setInShardingsAttr(
      keepManualAxes(op, mesh, op.getInShardings(), op->getOperandTypes()));
  op.setOutShardingsAttr(
      keepManualAxes(op, mesh, op.getOutShardings(), op->getResultTypes()));
  OpBuilder builder(op);
  auto makeWhole = [&](Value value) {
    int64_t rank = cast<ShapedType>(value.getType()).getRank();
    return ConstrainOp::create(builder, op.getLoc(), value,
                               mesh.toAttr(Sharding::replicated(rank)));
  };
  for (OpOperand &operand : op->getOpOperands())
    if (isa<TensorType>(operand.get().getType()))
      operand.set(makeWhole(operand.get()));
  builder.setInsertionPointAfter(op);
  for (Value result : op.getResults()) {
    ConstrainOp whole = makeWhole(result);
    result.replaceAllUsesExcept(whole, whole);
  }
}

static void dropAnnotations(Operation *op) {
  if (auto function = dyn_cast<FunctionOpInterface>(op)) {
    auto name = StringAttr::get(op->getContext(), shardingAttrName);
    for (unsigned index : llvm::seq(function.getNumArguments()))
      function.removeArgAttr(index, name);
    for (unsigned index : llvm::seq(function.getNumResults()))
      function.removeResultAttr(index, name);
  } else if (auto manual = dyn_cast<ManualOp>(op)) {
    isolate(manual);
  } else if (isa<ConstrainOp, ReshardOp>(op)) {
    op->getResult(0).replaceAllUsesWith(op->getOperand(0));
    op->erase();
  }
}

LogicalResult unshard(ModuleOp module) {
  bool hasManual = false, hasUnranked = false;
  module.walk([&](Operation *op) {
    hasManual |= isa<ManualOp>(op);
    hasUnranked |=
        llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>);
    if (!isa<ShardingGroupOp, PropagationBarrierOp>(op))
      return;
    for (Value result : op->getResults())
      result.replaceAllUsesWith(op->getOperand(0));
    op->erase();
  });
  // Only ranked tensors can be lowered, and annotations may give the ranks.
  if (hasUnranked && failed(inferShapes(module)))
    return failure();
  if (!hasManual)
    return success();
  module.walk(dropAnnotations);
  module->removeAttr(targetAttrName);
  module->removeAttr(stageAttrName);
  return partitionModule(module);
}

} // namespace serrate
