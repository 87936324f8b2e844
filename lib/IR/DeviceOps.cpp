//===- DeviceOps.cpp - Ops of partitioned programs ------------------------===//

#include "IR/Verify.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace serrate {
namespace {

/// A list of cuts as an op stores it.
struct PackedCuts {
  PackedCuts(Builder &builder, const Mesh &mesh, ArrayRef<DimCut> cuts) {
    SmallVector<Attribute> splitList, windowList;
    for (const DimCut &cut : cuts) {
      splitList.push_back(mesh.toAttr(cut.split));
      SmallVector<int64_t> constants;
      if (const std::optional<Window> &window = cut.window)
        dispatchIndexOpFoldResults({window->rows, window->scale, window->offset,
                                    window->halo, window->divisor},
                                   windowValues, constants);
      windowList.push_back(builder.getDenseI64ArrayAttr(constants));
      if (cut.split.rows)
        counts.push_back(cut.counts);
    }
    splits = builder.getArrayAttr(splitList);
    windows = builder.getArrayAttr(windowList);
  }

  ArrayAttr splits, windows;
  SmallVector<Value> windowValues, counts;
};

} // namespace

template <typename Op>
static Mesh meshOf(Op op) {
  return Mesh::lookup(op, op.getMeshAttr()).value();
}

static SmallVector<DimCut> unpackCuts(const Mesh &mesh, ArrayAttr splits,
                                      ArrayAttr windows,
                                      ValueRange windowValues,
                                      ValueRange counts) {
  SmallVector<DimCut> cuts;
  for (auto [split, window] : llvm::zip(splits, windows)) {
    DimCut &cut = cuts.emplace_back();
    cut.split = mesh.get(cast<SplitAttr>(split));
    if (cut.split.rows) {
      cut.counts = counts.front();
      counts = counts.drop_front();
    }
    ArrayRef<int64_t> constants = cast<DenseI64ArrayAttr>(window);
    if (constants.empty())
      continue;
    size_t dynamic = llvm::count_if(constants, ShapedType::isDynamic);
    auto fields = getMixedValues(constants, windowValues.take_front(dynamic),
                                 splits.getContext());
    windowValues = windowValues.drop_front(dynamic);
    cut.window = {fields[0], fields[1], fields[2], fields[3], fields[4]};
  }
  return cuts;
}

/// Checks that the axes exist and can be used together.
template <typename Op, typename AxisAttrs>
static LogicalResult verifyAxes(Op op, AxisAttrs &&attrs) {
  auto emitError = [&] { return op.emitOpError(); };
  FailureOr<Mesh> mesh = requireMesh(op, op.getMeshAttr(), emitError);
  if (failed(mesh))
    return failure();
  Sharding used;
  for (Attribute attr : attrs) {
    FailureOr<Axis> axis = mesh->resolve(cast<AxisAttr>(attr), emitError);
    if (failed(axis))
      return failure();
    if (used.uses(*axis))
      return emitError() << "uses axis " << cast<AxisAttr>(attr).getName()
                         << " more than once";
    used.partial.push_back(*axis);
  }
  return success();
}

template <typename Op>
static LogicalResult verifyCuts(Op op, size_t rank, ArrayAttr splits,
                                ArrayAttr windows, ValueRange windowValues,
                                ValueRange counts) {
  if (splits.size() != rank || windows.size() != rank)
    return op.emitOpError() << "needs " << rank << " cuts in each list";
  size_t dynamic = 0;
  size_t jagged = 0;
  for (auto [attr, window] : llvm::zip(splits, windows)) {
    auto split = cast<SplitAttr>(attr);
    ArrayRef<int64_t> fields = cast<DenseI64ArrayAttr>(window);
    if (split.getUndecided())
      return op.emitOpError() << "has an undecided cut";
    if (!fields.empty() && (fields.size() != 5 || split.getFenceposts()))
      return op.emitOpError() << "needs five fields in a window, and no "
                                 "'fenceposts' with it";
    dynamic += llvm::count_if(fields, ShapedType::isDynamic);
    jagged += split.getRows() ? 1 : 0;
  }
  if (dynamic != windowValues.size() || jagged != counts.size())
    return op.emitOpError() << "has operands that don't match its cuts";
  return success();
}

/// Checks a list of cuts, and axes that are used with them, against the mesh.
template <typename Op>
static LogicalResult verifyCutAxes(Op op, ArrayAttr splits, ValueRange counts,
                                   ArrayAttr otherAxes = {}) {
  SmallVector<Attribute> axes;
  if (otherAxes)
    llvm::append_range(axes, otherAxes);
  for (auto split : splits.getAsRange<SplitAttr>())
    llvm::append_range(axes, split.getAxes());
  if (failed(verifyAxes(op, axes)))
    return failure();
  for (auto split : splits.getAsRange<SplitAttr>())
    for (auto [axis, owner] :
         llvm::zip(meshOf(op).get(split).axes, split.getOwners()))
      if (owner < 0 || owner >= axis.size)
        return op.emitOpError() << "has an owner that is not on its axis";
  auto nextCounts = counts.begin();
  for (auto split : splits.getAsRange<SplitAttr>())
    if (split.getRows() &&
        cast<ShapedType>((*nextCounts++).getType()).getDimSize(0) !=
            getGroupSize(meshOf(op).get(split).axes))
      return op.emitOpError() << "needs one count per piece";
  return success();
}

/// Checks `sizes`, and that only the `changed` dimensions change.
template <typename Op>
static LogicalResult verifyResultSizes(Op op, ArrayRef<uint64_t> changed) {
  ShapedType type = op.getType();
  if (type.getNumDynamicDims() != op.getSizes().size())
    return op.emitOpError()
           << "needs one size per dynamic dimension of its result";
  for (uint64_t dim : changed)
    if (dim >= static_cast<uint64_t>(type.getRank()))
      return op.emitOpError() << "names a dimension that is out of range";
  for (auto [dim, size] : llvm::enumerate(op.getInput().getType().getShape()))
    if (!llvm::is_contained(changed, dim) &&
        failed(verifyCompatibleDims({size, type.getDimSize(dim)})))
      return op.emitOpError() << "must not change dimension " << dim;
  return success();
}

/// Checks that a static `piece` is what every device has of a static `whole`.
template <typename Op>
static LogicalResult verifyChunk(Op op, Value whole, Value piece,
                                 uint64_t dim) {
  int64_t size = cast<ShapedType>(whole.getType()).getDimSize(dim);
  int64_t part = cast<ShapedType>(piece.getType()).getDimSize(dim);
  int64_t pieces = getGroupSize(op.getGroup());
  if (ShapedType::isStatic(size) && ShapedType::isStatic(part) &&
      (size % pieces != 0 || size / pieces != part))
    return op.emitOpError() << "has " << pieces << " pieces of size " << part
                            << " in dimension " << dim << " of size " << size;
  return success();
}

/// Every device runs the same program, so all of them drop it together.
static LogicalResult eraseIfUnused(Operation *op, PatternRewriter &rewriter) {
  if (!op->use_empty())
    return failure();
  rewriter.eraseOp(op);
  return success();
}

/// For a collective that gives a group of one device its operands back.
static LogicalResult simplifyCollective(CollectiveOpInterface op,
                                        PatternRewriter &rewriter) {
  ValueRange inputs = op->getOperands().take_front(op->getNumResults());
  if (getGroupSize(op.getGroup()) != 1 ||
      !llvm::equal(inputs.getTypes(), op->getResultTypes()))
    return eraseIfUnused(op, rewriter);
  rewriter.replaceOp(op, inputs);
  return success();
}

LogicalResult CoordinateOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyAxes(*this, getAxes());
}

OpFoldResult CoordinateOp::fold(FoldAdaptor) {
  if (getGroupSize(meshOf(*this).get(getAxes())) != 1)
    return {};
  return IntegerAttr::get(getType(), 0);
}

void ShardRangeOp::build(OpBuilder &builder, OperationState &state,
                         const Mesh &mesh, Value size, const DimCut &cut) {
  PackedCuts packed(builder, mesh, cut);
  build(builder, state, builder.getIndexType(), builder.getIndexType(),
        mesh.getName(), size, packed.splits, packed.windows,
        packed.windowValues, packed.counts);
}

DimCut ShardRangeOp::getCut() {
  return unpackCuts(meshOf(*this), getSplits(), getStaticWindows(),
                    getWindows(), getCounts())[0];
}

LogicalResult ShardRangeOp::verify() {
  return verifyCuts(*this, 1, getSplits(), getStaticWindows(), getWindows(),
                    getCounts());
}

LogicalResult ShardRangeOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyCutAxes(*this, getSplits(), getCounts());
}

CollectiveKind AllReduceOp::getKind() { return CollectiveKind::AllReduce; }
ValueRange AllReduceOp::getPayload() { return getInputs(); }
bool AllReduceOp::hasSharedResults() { return true; }

LogicalResult AllReduceOp::canonicalize(AllReduceOp op,
                                        PatternRewriter &rewriter) {
  return simplifyCollective(op, rewriter);
}

SmallVector<Axis> AllReduceOp::getGroup() {
  return meshOf(*this).get(getAxes());
}

LogicalResult AllReduceOp::verify() {
  if (getInputs().empty())
    return emitOpError() << "needs at least one operand";
  Type element = getElementTypeOrSelf(getInputs()[0]);
  for (Value input : getInputs())
    if (getElementTypeOrSelf(input) != element)
      return emitOpError() << "needs operands of one element type";
  return verifyCombiner(getCombiner(), element, [&] { return emitOpError(); });
}

LogicalResult AllReduceOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyAxes(*this, getAxes());
}

LogicalResult
AllReduceOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  for (Value input : getInputs())
    shapes.push_back(isa<TensorType>(input.getType())
                         ? tensor::getMixedSizes(builder, getLoc(), input)
                         : memref::getMixedSizes(builder, getLoc(), input));
  return success();
}

CollectiveKind ReduceScatterOp::getKind() {
  return CollectiveKind::ReduceScatter;
}
ValueRange ReduceScatterOp::getPayload() {
  return getOperation()->getOperands().take_front();
}
bool ReduceScatterOp::hasSharedResults() { return false; }

LogicalResult ReduceScatterOp::canonicalize(ReduceScatterOp op,
                                            PatternRewriter &rewriter) {
  return simplifyCollective(op, rewriter);
}

SmallVector<Axis> ReduceScatterOp::getGroup() {
  return meshOf(*this).get(getAxes());
}

LogicalResult ReduceScatterOp::verifySymbolUses(SymbolTableCollection &) {
  return success(
      succeeded(verifyAxes(*this, getAxes())) &&
      succeeded(verifyChunk(*this, getInput(), getResult(), getDim())));
}

LogicalResult ReduceScatterOp::verify() {
  if (failed(verifyResultSizes(*this, getDim())))
    return failure();
  return verifyCombiner(getCombiner(), getType().getElementType(),
                        [&] { return emitOpError(); });
}

CollectiveKind AllGatherOp::getKind() { return CollectiveKind::AllGather; }
ValueRange AllGatherOp::getPayload() { return getOperation()->getResults(); }
bool AllGatherOp::hasSharedResults() { return true; }

LogicalResult AllGatherOp::canonicalize(AllGatherOp op,
                                        PatternRewriter &rewriter) {
  return simplifyCollective(op, rewriter);
}

SmallVector<Axis> AllGatherOp::getGroup() {
  return meshOf(*this).get(getAxes());
}

LogicalResult AllGatherOp::verify() {
  return verifyResultSizes(*this, getDim());
}

LogicalResult AllGatherOp::verifySymbolUses(SymbolTableCollection &) {
  return success(
      succeeded(verifyAxes(*this, getAxes())) &&
      succeeded(verifyChunk(*this, getResult(), getInput(), getDim())));
}

CollectiveKind AllToAllOp::getKind() { return CollectiveKind::AllToAll; }
ValueRange AllToAllOp::getPayload() {
  return getOperation()->getOperands().take_front();
}
bool AllToAllOp::hasSharedResults() { return false; }

LogicalResult AllToAllOp::canonicalize(AllToAllOp op,
                                       PatternRewriter &rewriter) {
  return simplifyCollective(op, rewriter);
}

SmallVector<Axis> AllToAllOp::getGroup() {
  return meshOf(*this).get(getAxes());
}

LogicalResult AllToAllOp::verify() {
  if (getSplitDim() == getConcatDim())
    return emitOpError() << "needs two different dimensions";
  return verifyResultSizes(*this, {getSplitDim(), getConcatDim()});
}

LogicalResult AllToAllOp::verifySymbolUses(SymbolTableCollection &) {
  return success(
      succeeded(verifyAxes(*this, getAxes())) &&
      succeeded(verifyChunk(*this, getInput(), getResult(), getSplitDim())) &&
      succeeded(verifyChunk(*this, getResult(), getInput(), getConcatDim())));
}

CollectiveKind PermuteOp::getKind() { return CollectiveKind::Permute; }
ValueRange PermuteOp::getPayload() {
  return getOperation()->getOperands().take_front();
}
bool PermuteOp::hasSharedResults() { return false; }

LogicalResult PermuteOp::canonicalize(PermuteOp op, PatternRewriter &rewriter) {
  return simplifyCollective(op, rewriter);
}

SmallVector<Axis> PermuteOp::getGroup() { return meshOf(*this).get(getFrom()); }

LogicalResult PermuteOp::verify() {
  if (!std::ranges::is_permutation(getFrom(), getTo()))
    return emitOpError() << "needs the same axes in 'from' and 'to'";
  return verifyResultSizes(*this, {});
}

LogicalResult PermuteOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyAxes(*this, getFrom());
}

CollectiveKind RouteOp::getKind() { return CollectiveKind::Route; }
ValueRange RouteOp::getPayload() { return getInputs(); }
bool RouteOp::hasSharedResults() { return false; }

LogicalResult RouteOp::canonicalize(RouteOp op, PatternRewriter &rewriter) {
  return eraseIfUnused(op, rewriter);
}

SmallVector<Axis> RouteOp::getGroup() { return meshOf(*this).get(getAxes()); }

LogicalResult RouteOp::verifySymbolUses(SymbolTableCollection &) {
  if (failed(verifyAxes(*this, getAxes())))
    return failure();
  for (Value counts : llvm::concat<Value>(getSent(), getReceived()))
    if (cast<ShapedType>(counts.getType()).getDimSize(0) !=
        getGroupSize(getGroup()))
      return emitOpError() << "needs one count for each of its "
                           << getGroupSize(getGroup()) << " devices";
  return success();
}

void ExchangeOp::build(OpBuilder &builder, OperationState &state, Type type,
                       Value input, const Mesh &mesh,
                       ArrayRef<OpFoldResult> shape, ArrayRef<DimCut> fromCuts,
                       ArrayRef<DimCut> toCuts, ArrayRef<Axis> spread,
                       ValueRange sizes, StringAttr reason) {
  auto [staticShape, shapeValues] = decomposeMixedValues(shape);
  PackedCuts from(builder, mesh, fromCuts), to(builder, mesh, toCuts);
  build(builder, state, type, input, mesh.getName(), shapeValues,
        builder.getDenseI64ArrayAttr(staticShape), from.splits, from.windows,
        from.windowValues, from.counts, to.splits, to.windows, to.windowValues,
        to.counts, spread.empty() ? ArrayAttr() : mesh.toAttr(spread), sizes,
        reason);
}

SmallVector<OpFoldResult> ExchangeOp::getMixedShape() {
  return getMixedValues(getStaticShape(), getShape(), getContext());
}

SmallVector<DimCut> ExchangeOp::getFrom() {
  return unpackCuts(meshOf(*this), getFromSplits(), getFromStaticWindows(),
                    getFromWindows(), getFromCounts());
}

SmallVector<DimCut> ExchangeOp::getTo() {
  return unpackCuts(meshOf(*this), getToSplits(), getToStaticWindows(),
                    getToWindows(), getToCounts());
}

CollectiveKind ExchangeOp::getKind() { return CollectiveKind::Exchange; }
ValueRange ExchangeOp::getPayload() {
  return getOperation()->getOperands().take_front();
}
bool ExchangeOp::hasSharedResults() { return false; }

LogicalResult ExchangeOp::canonicalize(ExchangeOp op,
                                       PatternRewriter &rewriter) {
  return eraseIfUnused(op, rewriter);
}

SmallVector<Axis> ExchangeOp::getGroup() {
  SmallVector<Axis> group;
  if (getSpreadAttr())
    group = meshOf(*this).get(getSpreadAttr());
  for (const DimCut &cut : getFrom())
    llvm::append_range(group, cut.split.axes);
  llvm::sort(group, inMeshOrder);
  return group;
}

LogicalResult ExchangeOp::verify() {
  size_t rank = getType().getRank();
  if (getStaticShape().size() != rank ||
      static_cast<size_t>(llvm::count_if(
          getStaticShape(), ShapedType::isDynamic)) != getShape().size())
    return emitOpError() << "needs a global size for each dimension";
  if (failed(
          verifyResultSizes(*this, llvm::to_vector(llvm::seq<uint64_t>(rank)))))
    return failure();
  return success(
      succeeded(verifyCuts(*this, rank, getFromSplits(), getFromStaticWindows(),
                           getFromWindows(), getFromCounts())) &&
      succeeded(verifyCuts(*this, rank, getToSplits(), getToStaticWindows(),
                           getToWindows(), getToCounts())));
}

LogicalResult ExchangeOp::verifySymbolUses(SymbolTableCollection &) {
  return success(succeeded(verifyCutAxes(*this, getFromSplits(),
                                         getFromCounts(), getSpreadAttr())) &&
                 succeeded(verifyCutAxes(*this, getToSplits(), getToCounts())));
}

} // namespace serrate
