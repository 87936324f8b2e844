//===- ManualRegions.cpp - Layouts on both sides of a border --------------===//

#include "Propagation/ManualRegions.h"

#include "IR/DeclaredRule.h"
#include "IR/Symbols.h"
#include "serrate/IR/Notation.h"

using namespace mlir;

namespace serrate {

static bool isPartOf(Axis part, Axis whole) {
  return part.meshAxis == whole.meshAxis && part.stride % whole.stride == 0 &&
         (whole.stride * whole.size) % (part.stride * part.size) == 0;
}

static LogicalResult checkOp(Operation *op, ArrayRef<Axis> manual,
                             const Mesh &mesh) {
  // Such a callee is sharded by itself, over the whole mesh.
  if (auto call = dyn_cast<func::CallOp>(op); call && !getDeclaredRule(op))
    if (auto callee = lookupSymbolFrom<func::FuncOp>(op, call.getCalleeAttr());
        callee && !callee.isExternal())
      return op->emitOpError()
             << "is in a manual region, so it must be inlined, as "
                "--serrate-normalize does unless it is recursive or no_inline";
  if (!isa<CollectiveOpInterface, CoordinateOp, ShardRangeOp>(op))
    return success();
  auto checkAxis = [&](AxisAttr attr) -> WalkResult {
    Axis axis = mesh.get(ArrayAttr::get(op->getContext(), attr)).front();
    if (llvm::any_of(manual, [&](Axis own) { return isPartOf(axis, own); }))
      return WalkResult::advance();
    return op->emitOpError()
           << "works along " << toString(axis, mesh) << ", but only "
           << toString(manual, mesh) << " is manual here";
  };
  return failure(
      op->getPropertiesAsAttribute().walk(checkAxis).wasInterrupted());
}

LogicalResult checkInManualBody(const Graph &graph, Operation *op,
                                const Sharding &annotation,
                                ErrorEmitter emitError) {
  auto region = op->getParentOfType<ManualOp>();
  if (!region)
    return success();
  for (Axis axis : region.getAllManualAxes(graph.mesh))
    if (annotation.uses(axis))
      return emitError() << "names " << toString(axis, graph.mesh)
                         << ", which is manual here, so the tensor is a shard "
                            "along it already";
  for (const Split &split : annotation.dims)
    if (const JaggedCut *cut = graph.cuts.find(split.rows);
        cut && Value(cut->source.root)
                       .getParentRegion()
                       ->getParentOfType<ManualOp>() != region)
      return emitError() << "names the jagged cut " << split.rows
                         << ", which is bound outside its manual region";
  return success();
}

LogicalResult checkManualBody(const Graph &graph, ManualOp region) {
  SmallVector<Axis> manual = region.getAllManualAxes(graph.mesh);
  return failure(region.getBody()
                     .walk<WalkOrder::PreOrder>([&](Operation *op) {
                       if (failed(checkOp(op, manual, graph.mesh)))
                         return WalkResult::interrupt();
                       return isa<ManualOp>(op) ? WalkResult::skip()
                                                : WalkResult::advance();
                     })
                     .wasInterrupted());
}

ManualOp regionOf(const Node &border) {
  return cast<ManualOp>(
      border.kind == Node::ManualEntry ? border.op : border.op->getParentOp());
}

Layout toBody(const Graph &graph, const Node &border, Layout outside) {
  return graph.layouts.get(
      regionOf(border).getBodySharding(graph.mesh, *outside));
}

/// The manual axes of one dimension, which lead its annotation.
static ArrayRef<Axis> getManualAxes(const Graph &graph, const Node &border,
                                    size_t dim) {
  return ArrayRef(border.annotation->dims[dim].axes)
      .drop_back(
          toBody(graph, border, border.annotation)->dims[dim].axes.size());
}

Layout toOutside(const Graph &graph, const Node &border, Layout body) {
  Sharding outside = *graph.layouts.chunked(body);
  for (auto [dim, split] : llvm::enumerate(outside.dims)) {
    ArrayRef<Axis> manual = getManualAxes(graph, border, dim);
    split.axes.insert(split.axes.begin(), manual.begin(), manual.end());
  }
  return graph.layouts.get(outside);
}

Layout keepEvenAtBorder(const Graph &graph, const Node &border,
                        Layout outside) {
  const TensorNode &tensor = border.kind == Node::ManualEntry
                                 ? graph.operandOf(border)
                                 : graph.resultOf(border);
  Sharding even = *outside;
  for (auto [dim, split] : llvm::enumerate(even.dims))
    if (getGroupSize(getManualAxes(graph, border, dim)) > 1)
      while (tensor.type.type.getDimSize(dim) % getGroupSize(split.axes) != 0)
        split.axes.pop_back();
  return graph.layouts.get(even);
}

bool isManualAt(Operation *op, const Mesh &mesh, Axis axis) {
  auto region = op->getParentOfType<ManualOp>();
  return region && llvm::any_of(region.getAllManualAxes(mesh), [&](Axis own) {
           return own.conflictsWith(axis);
         });
}

} // namespace serrate
