//===- LookupOps.cpp - Verifiers and sizes of sorts and bags --------------===//

#include "IR/Builders.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

static LogicalResult verifyShape(Operation *op, StringRef what, Value tensor,
                                 ArrayRef<int64_t> wanted) {
  if (succeeded(verifyCompatibleShape(shapeOf(tensor), wanted)))
    return success();
  return op->emitOpError() << "needs " << what << " of type "
                           << cast<ShapedType>(tensor.getType()).clone(wanted)
                           << ", but has " << tensor.getType();
}

/// Gives every result these sizes, as attributes just where its type has them.
static LogicalResult reifyAs(Operation *op, OpBuilder &builder,
                             ArrayRef<OpFoldResult> sizes,
                             ReifiedRankedShapedTypeDims &shapes) {
  for (Value result : op->getResults()) {
    SmallVector<OpFoldResult> &shape = shapes.emplace_back();
    for (auto [size, declared] : llvm::zip_equal(sizes, shapeOf(result)))
      if (ShapedType::isStatic(declared))
        shape.push_back(builder.getIndexAttr(declared));
      else
        shape.push_back(
            getValueOrCreateConstantIndexOp(builder, op->getLoc(), size));
  }
  return success();
}

void SortOp::build(OpBuilder &builder, OperationState &state, Value input,
                   unsigned dim, bool descending, Value first) {
  SmallVector<int64_t> shape(shapeOf(input));
  if (first)
    shape[dim] = getConstantIntValue(first).value_or(ShapedType::kDynamic);
  auto type = cast<RankedTensorType>(input.getType()).clone(shape);
  build(builder, state, type, type.clone(builder.getI64Type()), input,
        uint64_t{dim}, descending, first);
}

LogicalResult SortOp::verify() {
  SmallVector<int64_t> shape(shapeOf(getInput()));
  if (getDim() >= shape.size())
    return emitOpError() << "can't sort dimension " << getDimAttr().getInt()
                         << " of a tensor of rank " << shape.size();
  if (getElementTypeOrSelf(getSorted()) != getElementTypeOrSelf(getInput()))
    return emitOpError() << "must give entries of its operand's type";
  if (getFirst())
    shape[getDim()] = ShapedType::kDynamic;
  return success(
      succeeded(verifyShape(*this, "sorted entries", getSorted(), shape)) &&
      succeeded(
          verifyShape(*this, "an order", getOrder(), shapeOf(getSorted()))));
}

LogicalResult SortOp::reifyResultShapes(OpBuilder &builder,
                                        ReifiedRankedShapedTypeDims &shapes) {
  auto sizes = tensor::getMixedSizes(builder, getLoc(), getInput());
  if (getFirst())
    sizes[getDim()] = getFirst();
  return reifyAs(*this, builder, sizes, shapes);
}

void SearchOp::build(OpBuilder &builder, OperationState &state, Value bounds,
                     Value values, bool right) {
  build(builder, state,
        RankedTensorType::get(shapeOf(values), builder.getI64Type()), bounds,
        values, right);
}

LogicalResult SearchOp::verify() {
  SmallVector<int64_t> bounds(shapeOf(getBounds()));
  if (bounds.empty())
    return emitOpError() << "needs bounds with a dimension to search along";
  bounds.back() = ShapedType::kDynamic;
  if (bounds.size() > 1 &&
      failed(verifyShape(*this, "values", getValues(), bounds)))
    return failure();
  return verifyShape(*this, "a result", getResult(), shapeOf(getValues()));
}

LogicalResult SearchOp::reifyResultShapes(OpBuilder &builder,
                                          ReifiedRankedShapedTypeDims &shapes) {
  return reifyAs(*this, builder,
                 tensor::getMixedSizes(builder, getLoc(), getValues()), shapes);
}

/// `perRow` has one entry for each row, with the further dimensions of `other`.
static LogicalResult verifyRows(Operation *op, Value offsets, Value perRow,
                                Value other) {
  SmallVector<int64_t> shape(shapeOf(other));
  int64_t posts = shapeOf(offsets)[0];
  if (shape.empty() || posts == 0)
    return op->emitOpError() << "needs a dimension for the rows, and offsets "
                                "with one entry more than there are rows";
  shape[0] = ShapedType::isStatic(posts) ? posts - 1 : posts;
  return verifyShape(op, "entries for the rows", perRow, shape);
}

LogicalResult RepeatRowsOp::verify() {
  return verifyRows(*this, getOffsets(), getInput(), getResult());
}

LogicalResult
RepeatRowsOp::reifyResultShapes(OpBuilder &builder,
                                ReifiedRankedShapedTypeDims &shapes) {
  auto sizes = tensor::getMixedSizes(builder, getLoc(), getInput());
  sizes[0] = getTotal();
  return reifyAs(*this, builder, sizes, shapes);
}

template <typename Op>
static LogicalResult verifyBags(Op op, Value bags) {
  if (failed(verifyRows(op, op.getOffsets(), bags, op.getTable())))
    return failure();
  if (!op.getWeights())
    return success();
  if (getElementTypeOrSelf(op.getWeights()) != getElementTypeOrSelf(bags))
    return op.emitOpError() << "needs weights of its result's element type";
  return verifyShape(op, "weights", op.getWeights(), shapeOf(op.getIds()));
}

LogicalResult PoolOp::verify() {
  Type from = getElementTypeOrSelf(getTable()), to = getType().getElementType();
  if (from != to &&
      !(isa<FloatType>(from) && isa<FloatType>(to) &&
        from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth()))
    return emitOpError() << "needs a result of its table's element type, or of "
                            "a wider float";
  return verifyBags(*this, getResult());
}

LogicalResult PoolOp::reifyResultShapes(OpBuilder &builder,
                                        ReifiedRankedShapedTypeDims &shapes) {
  OpEmitter emit(builder, getLoc());
  SmallVector<OpFoldResult> sizes = emit.sizesOf(getTable());
  sizes[0] = emit.subtract(emit.sizesOf(getOffsets())[0], emit.index(1));
  return reifyAs(*this, builder, sizes, shapes);
}

LogicalResult UnpoolOp::verify() { return verifyBags(*this, getBags()); }

LogicalResult UnpoolOp::reifyResultShapes(OpBuilder &builder,
                                          ReifiedRankedShapedTypeDims &shapes) {
  return reifyAs(*this, builder,
                 tensor::getMixedSizes(builder, getLoc(), getTable()), shapes);
}

} // namespace serrate
