//===- ManualOp.cpp - Regions that are partitioned by hand ----------------===//

#include "IR/Syntax.h"
#include "IR/Verify.h"

using namespace mlir;

namespace serrate {

SmallVector<Axis> ManualOp::getAllManualAxes(const Mesh &mesh) {
  SmallVector<Axis> axes;
  for (ManualOp op = *this; op; op = op->getParentOfType<ManualOp>())
    axes.append(mesh.get(op.getAxes()));
  return axes;
}

Sharding ManualOp::getBodySharding(const Mesh &mesh, Sharding outside) {
  SmallVector<Axis> manual = mesh.get(getAxes());
  auto isManual = [&](Axis axis) { return llvm::is_contained(manual, axis); };
  for (Split &split : outside.dims)
    llvm::erase_if(split.axes, isManual);
  llvm::erase_if(outside.replicatedAxes, isManual);
  llvm::erase_if(outside.partial, isManual);
  if (outside.partial.empty())
    outside.combiner = Combiner::Sum;
  return outside;
}

LogicalResult ManualOp::verifyRegions() {
  Block &block = getBody().front();
  if (!isa<YieldOp>(block.back()))
    return emitOpError() << "must end in 'serrate.yield'";
  if (getInShardings().size() != getNumOperands() ||
      block.getNumArguments() != getNumOperands())
    return emitOpError() << "needs one sharding in 'in', and one argument of "
                            "its body, for each operand";
  if (getOutShardings().size() != getNumResults() ||
      block.back().getNumOperands() != getNumResults())
    return emitOpError() << "needs one sharding in 'out', and one yielded "
                            "value, for each result";
  return success();
}

/// How many pieces the manual axes make of a dimension.
static FailureOr<int64_t> countManualPieces(const Split &split, int64_t size,
                                            ArrayRef<Axis> manual,
                                            ErrorEmitter emitError) {
  ArrayRef<Axis> first = ArrayRef(split.axes).take_while([&](Axis axis) {
    return llvm::is_contained(manual, axis);
  });
  if (!split.isChunked())
    return emitError() << "can't be cut by rows, or have an owner";
  if (llvm::any_of(llvm::drop_begin(split.axes, first.size()),
                   [&](Axis axis) { return llvm::is_contained(manual, axis); }))
    return emitError() << "must have its manual axes before its others";
  int64_t pieces = getGroupSize(first);
  if (pieces > 1 && ShapedType::isDynamic(size))
    return emitError() << "has a manual axis, so its size must be static";
  if (pieces > 1 && size % getGroupSize(split.axes) != 0)
    return emitError() << "has a manual axis, so its size " << size
                       << " must divide into " << getGroupSize(split.axes)
                       << " equal pieces";
  return pieces;
}

/// Checks one operand or result against the value that the body has for it.
static LogicalResult verifyCrossing(ManualOp op, const Mesh &mesh,
                                    Attribute attr, Type outside, Type inside,
                                    ErrorEmitter emitError) {
  auto tensor = dyn_cast<RankedTensorType>(outside);
  if (isa<UnrankedTensorType>(outside))
    return emitError() << "a tensor needs a rank here";
  if ((tensor || !isa<UnitAttr>(attr)) &&
      failed(verifySharding(op, attr, outside, emitError)))
    return failure();
  Type expected = outside;
  if (tensor) {
    if (getMeshName(attr) != op.getMeshAttr())
      return emitError() << "the sharding must be on " << op.getMeshAttr();
    Sharding sharding = mesh.get(attr, tensor.getRank());
    SmallVector<Axis> manual = mesh.get(op.getAxes());
    SmallVector<int64_t> shape(tensor.getShape());
    for (auto [dim, size] : llvm::enumerate(shape)) {
      FailureOr<int64_t> pieces =
          countManualPieces(sharding.dims[dim], size, manual, [&] {
            return emitError() << "dimension " << dim << ' ';
          });
      if (failed(pieces))
        return failure();
      size /= *pieces;
    }
    Sharding seen = op.getBodySharding(mesh, sharding);
    if (sharding.local || !seen.partial.empty())
      return emitError() << "it can be 'partial' only on manual axes, and "
                            "can't be 'local'";
    for (Axis axis : manual)
      if (seen.uses(axis))
        return emitError() << "the sharding has only a part of the manual axis "
                           << toString(axis, mesh);
    expected = tensor.clone(shape);
  }
  if (inside != expected)
    return emitError() << "the body must have it as " << expected
                       << ", but has " << inside;
  return success();
}

LogicalResult ManualOp::verifySymbolUses(SymbolTableCollection &) {
  auto emitAtOp = [&] { return emitOpError(); };
  FailureOr<Mesh> mesh = requireMesh(*this, getMeshAttr(), emitAtOp);
  if (failed(mesh))
    return failure();
  Sharding taken;
  for (ManualOp op = *this; op; op = op->getParentOfType<ManualOp>()) {
    if (op.getMeshAttr() != getMeshAttr())
      return emitOpError() << "must use the mesh of the region around it";
    for (AxisAttr attr : op.getAxes().getAsRange<AxisAttr>()) {
      FailureOr<Axis> axis = mesh->resolve(attr, emitAtOp);
      if (failed(axis))
        return failure();
      if (taken.uses(*axis))
        return emitOpError() << "makes axis " << attr.getName()
                             << " manual, which it already is";
      taken.replicatedAxes.push_back(*axis);
    }
  }
  Block &block = getBody().front();
  for (unsigned index = 0; index < getNumOperands(); ++index)
    if (failed(verifyCrossing(
            *this, *mesh, getInShardings()[index], getOperand(index).getType(),
            block.getArgument(index).getType(),
            [&] { return emitOpError() << "operand " << index << ": "; })))
      return failure();
  for (unsigned index = 0; index < getNumResults(); ++index)
    if (failed(verifyCrossing(
            *this, *mesh, getOutShardings()[index], getResult(index).getType(),
            block.back().getOperand(index).getType(),
            [&] { return emitOpError() << "result " << index << ": "; })))
      return failure();
  return success();
}

} // namespace serrate
