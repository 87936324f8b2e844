//===- ManualRegion.cpp - Partitioning a manual region --------------------===//

#include "Partition/ManualRegion.h"

#include "IR/Locations.h"
#include "Sharding/Halves.h"

using namespace mlir;

namespace serrate {

/// `written` is the sharding outside, whichever way the value goes.
static LogicalResult crossBorder(ManualOp op, Attribute written,
                                 OpOperand &operand, Value to,
                                 ShardMap &placement, DeviceBuilder &emit) {
  Value from = operand.get(), local = placement.locals.lookup(from);
  auto type = dyn_cast<RankedTensorType>(from.getType());
  if (!type) {
    placement.locals.map(to, local);
    return success();
  }
  Attribute inside = emit.mesh.toAttr(
      op.getBodySharding(emit.mesh, emit.mesh.get(written, type.getRank())));
  bool enters = operand.getOwner() == op;
  auto before = placement.read(enters ? written : inside, from, op);
  if (failed(before))
    return failure();
  if (placement.getSharding(from) != **before)
    return placement.refuseMismatch(
        operand.getOwner(), "operand " + Twine(operand.getOperandNumber()),
        placement.getSharding(from), **before);
  emit.loc = operand.getOwner()->getLoc();
  placement.setSharding(to, *placement.read(enters ? inside : written, to, op));
  for (unsigned dim = 0; dim < type.getRank(); ++dim)
    placement.setGlobalSize(to, dim, placement.getGlobalSize(from, dim));
  placement.setLocal(to, narrowTerms(emit, local, type.getElementType()));
  return success();
}

LogicalResult
partitionManualRegion(ManualOp op, ShardMap &placement, DeviceBuilder &emit,
                      function_ref<LogicalResult(Operation *)> partitionOp) {
  Block &body = op.getBody().front();
  body.walk([&](CollectiveOpInterface collective) {
    if (!collective.getReasonAttr())
      collective->setAttr(
          "reason", emit.builder.getStringAttr("a manual region calls it" +
                                               at(collective.getLoc())));
  });
  for (auto [operand, written, argument] : llvm::zip_equal(
           op->getOpOperands(), op.getInShardings(), body.getArguments()))
    if (failed(crossBorder(op, written, operand, argument, placement, emit)))
      return failure();
  for (Operation &inner : body.without_terminator())
    if (failed(partitionOp(&inner)))
      return failure();
  for (auto [operand, written, result] : llvm::zip_equal(
           body.back().getOpOperands(), op.getOutShardings(), op.getResults()))
    if (failed(crossBorder(op, written, operand, result, placement, emit)))
      return failure();
  return success();
}

} // namespace serrate
