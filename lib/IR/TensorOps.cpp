//===- TensorOps.cpp - Annotations and dense ops --------------------------===//

#include "IR/Verify.h"
#include "Layout/Mesh.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;

namespace serrate {

bool detail::areCompatibleTensors(TypeRange inferred, TypeRange declared) {
  return inferred.size() == 1 && declared.size() == 1 &&
         getElementTypeOrSelf(inferred[0]) ==
             getElementTypeOrSelf(declared[0]) &&
         succeeded(verifyCompatibleShape(inferred[0], declared[0]));
}

LogicalResult verifyInferredShape(Operation *op) {
  SmallVector<Type> inferred;
  if (failed(cast<InferTypeOpInterface>(op).inferReturnTypes(
          op->getContext(), op->getLoc(), op->getOperands(),
          op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
          op->getRegions(), inferred)))
    return failure();
  if (!detail::areCompatibleTensors(inferred, op->getResultTypes()))
    return op->emitOpError() << "has result type " << op->getResultTypes()
                             << ", but its operands give " << inferred[0];
  return success();
}

LogicalResult MeshOp::verify() {
  if (getAxisNames().size() != getAxisSizes().size())
    return emitOpError() << "needs one size per axis";
  constexpr size_t maxAxes = 32;
  if (getAxisNames().size() > maxAxes)
    return emitOpError() << "has more than " << maxAxes << " axes";
  SmallPtrSet<Attribute, 4> seen;
  int64_t devices = 1;
  for (auto [name, size] : llvm::zip(getAxisNames(), getAxisSizes())) {
    if (cast<StringAttr>(name).empty())
      return emitOpError() << "has an axis with an empty name";
    if (!seen.insert(name).second)
      return emitOpError() << "has a duplicate axis " << name;
    if (size < 1)
      return emitOpError() << "axis " << name
                           << " must have a positive size, but has " << size;
    if (size > layout::maxDevices / devices)
      return emitOpError() << "has more than " << layout::maxDevices
                           << " devices";
    devices *= size;
  }
  return success();
}

/// Only an annotation that repeats the one before it says nothing.
template <typename Op>
static OpFoldResult foldRepeated(Op op) {
  auto earlier = op.getInput().template getDefiningOp<Op>();
  if (!earlier || earlier.getSharding() != op.getSharding())
    return {};
  return earlier.getResult();
}

OpFoldResult ConstrainOp::fold(FoldAdaptor) { return foldRepeated(*this); }

OpFoldResult ReshardOp::fold(FoldAdaptor) { return foldRepeated(*this); }

LogicalResult ConstrainOp::verifySymbolUses(SymbolTableCollection &) {
  return verifySharding(*this, getSharding(), getType(),
                        [&] { return emitOpError(); });
}

LogicalResult ReshardOp::verifySymbolUses(SymbolTableCollection &) {
  return verifySharding(*this, getSharding(), getType(),
                        [&] { return emitOpError(); });
}

SmallVector<int64_t> TransposeOp::getSourceDims() {
  auto rank = static_cast<int64_t>(getPermutation().size());
  return llvm::map_to_vector(getPermutation(), [&](int64_t dim) {
    return dim < 0 ? dim + rank : dim;
  });
}

LogicalResult TransposeOp::inferReturnTypeComponents(
    MLIRContext *, std::optional<Location> loc, Adaptor op,
    SmallVectorImpl<ShapedTypeComponents> &inferred) {
  auto input = cast<TensorType>(op.getInput().getType());
  auto rank = static_cast<int64_t>(op.getPermutation().size());
  if (input.hasRank() && input.getRank() != rank)
    return emitOptionalError(loc, "the permutation has ", rank,
                             " entries, but the operand has rank ",
                             input.getRank());
  llvm::SmallBitVector seen(rank);
  SmallVector<int64_t> shape;
  for (int64_t entry : op.getPermutation()) {
    if (entry < -rank || entry >= rank)
      return emitOptionalError(loc, "permutation entry ", entry,
                               " is out of range for rank ", rank);
    int64_t dim = entry < 0 ? entry + rank : entry;
    if (seen.test(dim))
      return emitOptionalError(loc, "permutation entry ", entry,
                               " is repeated: dimension ", dim,
                               " appears twice");
    seen.set(dim);
    shape.push_back(input.hasRank() ? input.getDimSize(dim)
                                    : ShapedType::kDynamic);
  }
  inferred.emplace_back(shape, input.getElementType());
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  Value source = getInput();
  SmallVector<int64_t> dims = getSourceDims();
  if (auto earlier = source.getDefiningOp<TransposeOp>();
      earlier && !llvm::is_sorted(dims)) {
    source = earlier.getInput();
    SmallVector<int64_t> earlierDims = earlier.getSourceDims();
    // The ranks can differ where the tensor between the two has none.
    if (earlierDims.size() != dims.size())
      return {};
    for (int64_t &dim : dims)
      dim = earlierDims[dim];
  }
  if (!llvm::is_sorted(dims) || source.getType() != getType())
    return {};
  return source;
}

LogicalResult TransposeOp::verify() { return verifyInferredShape(*this); }

LogicalResult
TransposeOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  if (!getInput().getType().hasRank())
    return failure();
  shapes.push_back(llvm::map_to_vector(getSourceDims(), [&](int64_t dim) {
    return tensor::getMixedSize(builder, getLoc(), getInput(), dim);
  }));
  return success();
}

/// The shape of the entries that a gather reads or a scatter updates.
static FailureOr<SmallVector<int64_t>>
inferEntriesShape(std::optional<Location> loc, Value table, ValueRange indices,
                  ArrayRef<int64_t> dims, ArrayRef<int64_t> indexDims) {
  ArrayRef<int64_t> tableShape = cast<ShapedType>(table.getType()).getShape();
  if (dims.size() != tableShape.size() || indices.empty() ||
      static_cast<size_t>(llvm::count(dims, -1)) != indices.size())
    return emitOptionalError(loc, "'dims' needs one entry per dimension of the "
                                  "table, with one -1 per index tensor");
  SmallVector<std::optional<int64_t>> sizes;
  auto limit = static_cast<int64_t>(dims.size() + indexDims.size());
  auto record = [&](ArrayRef<int64_t> targets, ArrayRef<int64_t> shape,
                    int64_t lowest) -> LogicalResult {
    llvm::SmallBitVector seen(limit);
    for (auto [target, size] : llvm::zip(targets, shape)) {
      if (target == -1 && lowest == -1)
        continue;
      if (target < 0 || target >= limit || seen.test(target))
        return emitOptionalError(loc, "dimension ", target,
                                 " is out of range or repeated");
      seen.set(target);
      sizes.resize(std::max<size_t>(sizes.size(), target + 1));
      if (!sizes[target] || ShapedType::isDynamic(*sizes[target]))
        sizes[target] = size;
      else if (ShapedType::isStatic(size) && size != *sizes[target])
        return emitOptionalError(loc, "dimension ", target, " has both size ",
                                 size, " and size ", *sizes[target]);
    }
    return success();
  };
  if (failed(record(dims, tableShape, -1)))
    return failure();
  for (Value index : indices) {
    ArrayRef<int64_t> shape = cast<ShapedType>(index.getType()).getShape();
    if (shape.size() != indexDims.size())
      return emitOptionalError(
          loc, "'index_dims' needs one entry per dimension of the indices");
    if (failed(record(indexDims, shape, 0)))
      return failure();
  }
  if (llvm::is_contained(sizes, std::nullopt))
    return emitOptionalError(loc, "'dims' and 'index_dims' leave a gap");
  return llvm::map_to_vector(sizes,
                             [](std::optional<int64_t> size) { return *size; });
}

LogicalResult GatherOp::inferReturnTypeComponents(
    MLIRContext *, std::optional<Location> loc, Adaptor op,
    SmallVectorImpl<ShapedTypeComponents> &inferred) {
  auto shape = inferEntriesShape(loc, op.getTable(), op.getIndices(),
                                 op.getDims(), op.getIndexDims());
  if (failed(shape))
    return failure();
  inferred.emplace_back(*shape, getElementTypeOrSelf(op.getTable()));
  return success();
}

LogicalResult GatherOp::verify() { return verifyInferredShape(*this); }

LogicalResult GatherOp::reifyResultShapes(OpBuilder &builder,
                                          ReifiedRankedShapedTypeDims &shapes) {
  if (!getType().hasRank())
    return failure();
  SmallVector<OpFoldResult> &shape = shapes.emplace_back(getType().getRank());
  for (auto [source, dims] : {std::pair<Value, ArrayRef<int64_t>>(
                                  getIndices().front(), getIndexDims()),
                              {getTable(), getDims()}})
    for (auto [dim, target] : llvm::enumerate(dims))
      if (target >= 0 && !shape[target])
        shape[target] = tensor::getMixedSize(builder, getLoc(), source, dim);
  return success();
}

static LogicalResult verifyAssociative(Operation *op, Combiner combiner) {
  if (combiner == Combiner::Avg)
    return op->emitOpError() << "can't combine with 'avg'";
  return verifyCombiner(combiner, getElementTypeOrSelf(op->getResult(0)),
                        [&] { return op->emitOpError(); });
}

LogicalResult ScatterOp::verify() {
  auto shape = inferEntriesShape(getLoc(), getInput(), getIndices(), getDims(),
                                 getIndexDims());
  if (failed(shape))
    return failure();
  Type expected = getInput().getType().clone(*shape);
  if (!detail::areCompatibleTensors(expected, getUpdates().getType()))
    return emitOpError() << "has updates of type " << getUpdates().getType()
                         << ", but its other operands need " << expected;
  return verifyAssociative(*this, getCombiner());
}

LogicalResult ScanOp::verify() {
  if (getDim() >= static_cast<uint64_t>(getInput().getType().getRank()))
    return emitOpError() << "runs along dimension " << getDimAttr().getInt()
                         << ", which is out of range";
  return verifyAssociative(*this, getCombiner());
}

} // namespace serrate
