//===- JaggedOps.cpp - Shapes and checks of the jagged ops ----------------===//

#include "IR/Verify.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace serrate {

using MaybeLoc = std::optional<Location>;
using Inferred = SmallVectorImpl<ShapedTypeComponents>;
constexpr int64_t dynamic = ShapedType::kDynamic;
constexpr size_t maxLevels = 5;

static TensorType typeOf(Value value) {
  return cast<TensorType>(value.getType());
}

static int64_t leadingSize(Value value) {
  return typeOf(value).hasRank() ? typeOf(value).getDimSize(0) : dynamic;
}

static int64_t rowCount(Value offsets) {
  int64_t entries = leadingSize(offsets);
  return entries == dynamic ? dynamic : entries - 1;
}

/// Checks tensors that index rows: 1-D, and all of one element type.
static LogicalResult checkVectors(MaybeLoc loc, ValueRange vectors) {
  for (Value vector : vectors) {
    TensorType type = typeOf(vector);
    if (type.hasRank() && type.getRank() != 1)
      return emitOptionalError(loc, "offsets must have rank 1, but have type ",
                               type);
    if (type.getElementType() != typeOf(vectors[0]).getElementType())
      return emitOptionalError(
          loc, "all offsets must have one element type, but there are ",
          typeOf(vectors[0]).getElementType(), " and ", type.getElementType());
  }
  return success();
}

static LogicalResult checkOffsets(MaybeLoc loc, ValueRange offsets) {
  if (offsets.empty() || offsets.size() > maxLevels)
    return emitOptionalError(loc, "expected 1 to ", maxLevels,
                             " jagged levels, but got ", offsets.size());
  if (failed(checkVectors(loc, offsets)))
    return failure();
  for (Value level : offsets)
    if (leadingSize(level) == 0)
      return emitOptionalError(loc, "offsets need at least one entry: one more "
                                    "than there are rows");
  return success();
}

static LogicalResult checkSameRows(MaybeLoc loc, ArrayRef<int64_t> rows) {
  const auto *known = llvm::find_if(rows, ShapedType::isStatic);
  for (int64_t count : rows)
    if (count != dynamic && count != *known)
      return emitOptionalError(loc,
                               "the operands disagree on the number of "
                               "rows: ",
                               *known, " and ", count);
  return success();
}

static LogicalResult checkSize(MaybeLoc loc, StringRef name, Value value,
                               IntegerAttr constant) {
  if (value && constant)
    return emitOptionalError(loc, "the ", name, " is given twice");
  if (constant && constant.getInt() < 0)
    return emitOptionalError(
        loc, "the ", name, " must not be negative, but is ", constant.getInt());
  return success();
}

template <typename Adaptor>
static FailureOr<int64_t> inferTotal(MaybeLoc loc, Adaptor op) {
  if (failed(checkSize(loc, "total", op.getTotal(), op.getStaticTotalAttr())))
    return failure();
  return op.getStaticTotalAttr() ? op.getStaticTotalAttr().getInt() : dynamic;
}

/// Infers `source` with its first `dropped` dimensions replaced by `leading`.
static LogicalResult inferReplacing(MaybeLoc loc, Value source, int64_t dropped,
                                    ArrayRef<int64_t> leading,
                                    Inferred &inferred) {
  TensorType type = typeOf(source);
  if (!type.hasRank()) {
    inferred.emplace_back(type.getElementType());
    return success();
  }
  if (type.getRank() < dropped)
    return emitOptionalError(loc, "expected an operand of rank at least ",
                             dropped, ", but got ", type);
  SmallVector<int64_t> shape(leading);
  llvm::append_range(shape, type.getShape().drop_front(dropped));
  inferred.emplace_back(shape, type.getElementType());
  return success();
}

/// The counterpart of `inferReplacing` for sizes as values.
static LogicalResult reifyReplacing(OpBuilder &builder, Operation *op,
                                    Value source, int64_t dropped,
                                    ArrayRef<OpFoldResult> leading,
                                    ReifiedRankedShapedTypeDims &shapes) {
  TensorType result = typeOf(op->getResult(0));
  if (!result.hasRank() || !typeOf(source).hasRank())
    return failure();
  SmallVector<OpFoldResult> &shape = shapes.emplace_back(leading);
  for (int64_t dim = dropped; dim < typeOf(source).getRank(); ++dim)
    shape.push_back(tensor::getMixedSize(builder, op->getLoc(), source, dim));
  for (auto [size, declared] : llvm::zip(shape, result.getShape()))
    if (declared != dynamic)
      size = builder.getIndexAttr(declared);
  return success();
}

static OpFoldResult sizePlus(OpBuilder &builder, Location loc, Value tensor,
                             int64_t dim, int64_t extra) {
  return getAsOpFoldResult(builder.createOrFold<arith::AddIOp>(
      loc, builder.createOrFold<tensor::DimOp>(loc, tensor, dim),
      arith::ConstantIndexOp::create(builder, loc, extra)));
}

/// Reifies a jagged result, which ends at the last offset if it has no total.
template <typename Op>
static LogicalResult reifyJagged(OpBuilder &builder, Op op, Value offsets,
                                 Value source, int64_t dropped,
                                 ReifiedRankedShapedTypeDims &shapes) {
  Location loc = op.getLoc();
  OpFoldResult total = op.getMixedTotal();
  if (!typeOf(offsets).hasRank())
    return failure();
  if (!total) {
    Value last = getValueOrCreateConstantIndexOp(
        builder, loc, sizePlus(builder, loc, offsets, 0, -1));
    total = builder.createOrFold<arith::IndexCastOp>(
        loc, builder.getIndexType(),
        tensor::ExtractOp::create(builder, loc, offsets, last));
  } else if (std::optional<int64_t> constant = getConstantIntValue(total)) {
    total = builder.getIndexAttr(*constant);
  }
  return reifyReplacing(builder, op, source, dropped, total, shapes);
}

LogicalResult RowsOp::verify() { return checkOffsets(getLoc(), getInput()); }

LogicalResult CumsumOp::inferReturnTypeComponents(MLIRContext *, MaybeLoc loc,
                                                  Adaptor op,
                                                  Inferred &inferred) {
  TensorType input = typeOf(op.getInput());
  if (!input.hasRank()) {
    inferred.emplace_back(input.getElementType());
    return success();
  }
  if (input.getRank() != 1 && input.getRank() != 2)
    return emitOptionalError(loc, "a cumsum takes rank 1 or 2, but got ",
                             input);
  SmallVector<int64_t> shape(input.getShape());
  if (op.getBases() &&
      (op.getOrigin().size() != shape.size() ||
       failed(verifyCompatibleShape(typeOf(op.getBases()).getShape(),
                                    input.getShape().drop_back()))))
    return emitOptionalError(loc, "'after' needs one entry per row, and 'at' "
                                  "one per dimension");
  if (op.getKind() == CumsumKind::Complete && shape.back() != dynamic) {
    if (shape.back() == std::numeric_limits<int64_t>::max())
      return emitOptionalError(loc, "the result would be too large");
    ++shape.back();
  }
  inferred.emplace_back(shape, input.getElementType());
  return success();
}

LogicalResult CumsumOp::verify() { return verifyInferredShape(*this); }

LogicalResult CumsumOp::reifyResultShapes(OpBuilder &builder,
                                          ReifiedRankedShapedTypeDims &shapes) {
  if (!getInput().getType().hasRank())
    return failure();
  int64_t rank = getInput().getType().getRank();
  auto shape = tensor::getMixedSizes(builder, getLoc(), getInput());
  if (getKind() == CumsumKind::Complete)
    shape.back() = sizePlus(builder, getLoc(), getInput(), rank - 1, 1);
  return reifyReplacing(builder, *this, getInput(), rank, shape, shapes);
}

SmallVector<OpFoldResult> JaggedToPaddedOp::getMixedWidths() {
  return getMixedValues(getStaticWidths(), getWidths(), getContext());
}

LogicalResult JaggedToPaddedOp::inferReturnTypeComponents(MLIRContext *,
                                                          MaybeLoc loc,
                                                          Adaptor op,
                                                          Inferred &inferred) {
  ArrayRef<int64_t> widths = op.getStaticWidths();
  if (failed(checkOffsets(loc, op.getOffsets())))
    return failure();
  if (widths.size() != op.getOffsets().size() ||
      static_cast<size_t>(llvm::count(widths, dynamic)) !=
          op.getWidths().size())
    return emitOptionalError(loc, "expected one width per offsets tensor (",
                             op.getOffsets().size(), "), but got ",
                             widths.size());
  SmallVector<int64_t> leading{rowCount(op.getOffsets()[0])};
  for (int64_t width : widths) {
    if (width < 0 && width != dynamic)
      return emitOptionalError(loc, "a width must not be negative, but is ",
                               width);
    leading.push_back(width);
  }
  return inferReplacing(loc, op.getValues(), 1, leading, inferred);
}

LogicalResult JaggedToPaddedOp::verify() { return verifyInferredShape(*this); }

LogicalResult
JaggedToPaddedOp::reifyResultShapes(OpBuilder &builder,
                                    ReifiedRankedShapedTypeDims &shapes) {
  SmallVector<OpFoldResult> leading{
      sizePlus(builder, getLoc(), getOffsets()[0], 0, -1)};
  llvm::append_range(leading, getMixedWidths());
  return reifyReplacing(builder, *this, getValues(), 1, leading, shapes);
}

LogicalResult PaddedToJaggedOp::inferReturnTypeComponents(MLIRContext *,
                                                          MaybeLoc loc,
                                                          Adaptor op,
                                                          Inferred &inferred) {
  FailureOr<int64_t> total = inferTotal(loc, op);
  auto levels = static_cast<int64_t>(op.getOffsets().size());
  if (failed(total) || failed(checkOffsets(loc, op.getOffsets())) ||
      failed(inferReplacing(loc, op.getPadded(), 1 + levels, *total, inferred)))
    return failure();
  return checkSameRows(
      loc, {leadingSize(op.getPadded()), rowCount(op.getOffsets()[0])});
}

LogicalResult PaddedToJaggedOp::verify() { return verifyInferredShape(*this); }

LogicalResult
PaddedToJaggedOp::reifyResultShapes(OpBuilder &builder,
                                    ReifiedRankedShapedTypeDims &shapes) {
  auto levels = static_cast<int64_t>(getOffsets().size());
  return reifyJagged(builder, *this, getOffsets().back(), getPadded(),
                     1 + levels, shapes);
}

LogicalResult SegmentReduceOp::inferReturnTypeComponents(MLIRContext *,
                                                         MaybeLoc loc,
                                                         Adaptor op,
                                                         Inferred &inferred) {
  Type element = getElementTypeOrSelf(op.getValues());
  if (!element.isIntOrIndexOrFloat() || element.isInteger(1))
    return emitOptionalError(loc, "can't reduce rows of ", element);
  if (failed(checkOffsets(loc, op.getOffsets())) ||
      failed(checkSize(loc, "width", op.getWidth(), op.getStaticWidthAttr())))
    return failure();
  return inferReplacing(loc, op.getValues(), 1, rowCount(op.getOffsets()),
                        inferred);
}

LogicalResult SegmentReduceOp::verify() { return verifyInferredShape(*this); }

LogicalResult
SegmentReduceOp::reifyResultShapes(OpBuilder &builder,
                                   ReifiedRankedShapedTypeDims &shapes) {
  return reifyReplacing(builder, *this, getValues(), 1,
                        sizePlus(builder, getLoc(), getOffsets(), 0, -1),
                        shapes);
}

LogicalResult PositionsOp::inferReturnTypeComponents(MLIRContext *,
                                                     MaybeLoc loc, Adaptor op,
                                                     Inferred &inferred) {
  FailureOr<int64_t> total = inferTotal(loc, op);
  if (failed(total) || failed(checkOffsets(loc, op.getOffsets())))
    return failure();
  inferred.emplace_back(ArrayRef<int64_t>(*total),
                        getElementTypeOrSelf(op.getOffsets()));
  return success();
}

LogicalResult PositionsOp::verify() { return verifyInferredShape(*this); }

LogicalResult
PositionsOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  return reifyJagged(builder, *this, getOffsets(), getOffsets(), 1, shapes);
}

LogicalResult JaggedSelectOp::inferReturnTypeComponents(MLIRContext *,
                                                        MaybeLoc loc,
                                                        Adaptor op,
                                                        Inferred &inferred) {
  FailureOr<int64_t> total = inferTotal(loc, op);
  SmallVector<Value> vectors{op.getOffsets(), op.getInto()};
  if (failed(total) || failed(checkOffsets(loc, vectors)) ||
      failed(checkSize(loc, "width", op.getWidth(), op.getStaticWidthAttr())))
    return failure();
  for (Value perRow : {op.getRows(), op.getStarts()})
    if (perRow)
      vectors.push_back(perRow);
  if (failed(checkVectors(loc, vectors)))
    return failure();
  SmallVector<int64_t> rows{rowCount(op.getInto())};
  if (!op.getRows())
    rows.push_back(rowCount(op.getOffsets()));
  for (Value perRow : llvm::drop_begin(vectors, 2))
    rows.push_back(leadingSize(perRow));
  if (failed(checkSameRows(loc, rows)))
    return failure();
  return inferReplacing(loc, op.getValues(), 1, *total, inferred);
}

LogicalResult JaggedSelectOp::verify() { return verifyInferredShape(*this); }

LogicalResult
JaggedSelectOp::reifyResultShapes(OpBuilder &builder,
                                  ReifiedRankedShapedTypeDims &shapes) {
  return reifyJagged(builder, *this, getInto(), getValues(), 1, shapes);
}

LogicalResult JaggedConcatOp::inferReturnTypeComponents(MLIRContext *,
                                                        MaybeLoc loc,
                                                        Adaptor op,
                                                        Inferred &inferred) {
  FailureOr<int64_t> total = inferTotal(loc, op);
  SmallVector<Value> offsets{op.getFirstOffsets(), op.getSecondOffsets(),
                             op.getInto()};
  SmallVector<ShapedTypeComponents> second;
  if (failed(total) || failed(checkOffsets(loc, offsets)) ||
      failed(checkSameRows(loc, llvm::map_to_vector(offsets, rowCount))) ||
      failed(inferReplacing(loc, op.getFirst(), 1, *total, inferred)) ||
      failed(inferReplacing(loc, op.getSecond(), 1, *total, second)))
    return failure();
  ShapedTypeComponents &first = inferred.back();
  if (first.getElementType() != second[0].getElementType() ||
      (first.hasRank() && second[0].hasRank() &&
       failed(verifyCompatibleShape(first.getDims(), second[0].getDims()))))
    return emitOptionalError(loc, "can't join the rows of ",
                             op.getFirst().getType(), " and ",
                             op.getSecond().getType());
  return success();
}

LogicalResult JaggedConcatOp::verify() { return verifyInferredShape(*this); }

LogicalResult
JaggedConcatOp::reifyResultShapes(OpBuilder &builder,
                                  ReifiedRankedShapedTypeDims &shapes) {
  return reifyJagged(builder, *this, getInto(), getFirst(), 1, shapes);
}

} // namespace serrate
