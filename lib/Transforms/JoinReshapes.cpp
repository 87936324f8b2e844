//===- JoinReshapes.cpp - Chains of reshapes as one -----------------------===//

#include "Transforms/Reshapes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_JOINRESHAPESPASS
#include "serrate/Passes.h.inc"

using Shape = SmallVector<int64_t>;
using Groups = SmallVector<ReassociationIndices>;

static Shape withoutUnits(ArrayRef<int64_t> shape) {
  Shape kept =
      llvm::filter_to_vector(shape, [](int64_t size) { return size != 1; });
  return kept.empty() ? Shape{1} : kept;
}

/// Shapes from `from` to `to`, each an expansion or a collapse of the last.
/// 4 x 6 reaches 8 x 3 through 4 x 2 x 3; only 6 x 4 needs 24.
static SmallVector<Shape> listSteps(ArrayRef<int64_t> from,
                                    ArrayRef<int64_t> to) {
  Shape source = withoutUnits(from), target = withoutUnits(to);
  Shape expanded, collapsed;
  ArrayRef<int64_t> left = source, right = target;
  while (!left.empty()) {
    size_t i = 1, j = 1;
    int64_t a = left[0], b = right[0];
    Shape edges{1};
    while (a != b) {
      edges.push_back(std::min(a, b));
      a < b ? a *= left[i++] : b *= right[j++];
    }
    edges.push_back(a);
    Shape parts;
    for (auto [low, high] : llvm::zip(edges, llvm::drop_begin(edges)))
      parts.push_back(high % low == 0 ? high / low : 0);
    bool nests = !llvm::is_contained(parts, 0);
    llvm::append_range(expanded, nests ? ArrayRef(parts) : left.take_front(i));
    llvm::append_range(collapsed, nests ? right.take_front(j) : ArrayRef(a));
    left = left.drop_front(i);
    right = right.drop_front(j);
  }
  if (source == target &&
      (from.size() == to.size() ? from == to
       : from.size() > to.size()
           ? getReassociationIndicesForCollapse(from, to).has_value()
           : getReassociationIndicesForCollapse(to, from).has_value()))
    return {Shape(to)};
  return {source, expanded, collapsed, target, Shape(to)};
}

/// Reshapes what follows the first `kept` dimensions, by expanding or
/// collapsing.
static Value reshapeTail(OpEmitter &emit, Value value, size_t kept,
                         ArrayRef<OpFoldResult> tailSizes, Groups tailGroups) {
  Groups groups;
  for (int64_t dim = 0; dim < static_cast<int64_t>(kept); ++dim)
    groups.push_back({dim});
  for (ReassociationIndices &group : tailGroups) {
    for (int64_t &dim : group)
      dim += static_cast<int64_t>(kept);
    groups.push_back(group);
  }
  size_t rank = dimsOf(value).size();
  if (kept + tailSizes.size() == rank)
    return value;
  if (kept + tailSizes.size() < rank)
    return emit.create<tensor::CollapseShapeOp>(value, groups);
  SmallVector<OpFoldResult> sizes = emit.sizesOf(value);
  sizes.resize(kept);
  llvm::append_range(sizes, tailSizes);
  auto type = cast<RankedTensorType>(value.getType())
                  .clone(decomposeMixedValues(sizes).first);
  value = emit.cast(value,
                    tensor::CollapseShapeOp::inferCollapsedType(type, groups));
  return emit.create<tensor::ExpandShapeOp>(type, value, groups, sizes);
}

static Value reshapeStaticTail(OpEmitter &emit, Value value, size_t kept,
                               ArrayRef<int64_t> target) {
  for (const Shape &step : listSteps(dimsOf(value).drop_front(kept), target)) {
    ArrayRef<int64_t> tail = dimsOf(value).drop_front(kept);
    if (tail.size() == step.size())
      continue;
    std::optional<Groups> groups =
        tail.size() > step.size()
            ? getReassociationIndicesForCollapse(tail, step)
            : getReassociationIndicesForCollapse(step, tail);
    value =
        reshapeTail(emit, value, kept,
                    getAsIndexOpFoldResult(value.getContext(), step), *groups);
  }
  return value;
}

static bool isKnownToBeSizeOf(OpFoldResult size, Value tensor, int64_t dim) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return *constant == dimsOf(tensor)[dim];
  auto value = cast<Value>(size);
  while (auto cast = value.getDefiningOp<arith::IndexCastOp>())
    value = cast.getIn();
  auto query = value.getDefiningOp<tensor::DimOp>();
  return query && query.getSource() == tensor &&
         query.getConstantIndex() == dim;
}

/// Null if dynamic sizes leave no better way than through one dimension.
static Value reshapeFinely(OpEmitter &emit, Value source,
                           ArrayRef<OpFoldResult> sizes) {
  ArrayRef<int64_t> from = dimsOf(source);
  Shape to = decomposeMixedValues(sizes).first;
  size_t kept = 0;
  while (ShapedType::isDynamicShape(from.drop_front(kept)) &&
         kept + 1 < std::min(from.size(), to.size())) {
    // A single unknown on each side must be the same if the rest is.
    bool isLastUnknown = ShapedType::isDynamic(from[kept]) &&
                         ShapedType::isStaticShape(from.drop_front(kept + 1));
    if (!isLastUnknown && !isKnownToBeSizeOf(sizes[kept], source, kept))
      return {};
    ++kept;
  }
  from = from.drop_front(kept);
  ArrayRef<int64_t> tail = ArrayRef(to).drop_front(kept);
  if (ShapedType::isDynamicShape(from) || ShapedType::isDynamicShape(tail) ||
      llvm::product_of(from) != llvm::product_of(tail) ||
      llvm::product_of(from) == 0)
    return {};
  return reshapeStaticTail(emit, source, kept, tail);
}

static SmallVector<OpFoldResult> getTargetSizes(OpEmitter &emit,
                                                tensor::ReshapeOp op) {
  auto elements = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  SmallVector<OpFoldResult> sizes;
  for (auto [dim, size] : llvm::enumerate(dimsOf(op))) {
    if (ShapedType::isStatic(size)) {
      sizes.push_back(emit.index(size));
      continue;
    }
    Value entry = elements ? elements.getOperand(dim)
                           : emit.create<tensor::ExtractOp>(
                                 op.getShape(), emit.value(emit.index(dim)));
    sizes.push_back(emit.convert(entry, emit.builder.getIndexType()));
  }
  return sizes;
}

/// Front ends take one key's offsets or lengths by a slice and then a reshape.
static Value joinKeySlice(Operation *op) {
  auto slice = op->getOperand(0).getDefiningOp<tensor::ExtractSliceOp>();
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!slice || !isa<tensor::CollapseShapeOp>(op) || type.getRank() != 1 ||
      !type.getElementType().isInteger() ||
      slice.getSourceType().getRank() != 2 || slice.getType().getRank() != 2 ||
      slice.getStaticSizes()[0] != 1)
    return {};
  OpBuilder builder(op);
  return tensor::ExtractSliceOp::create(
      builder, slice.getLoc(), type, slice.getSource(), slice.getMixedOffsets(),
      slice.getMixedSizes(), slice.getMixedStrides());
}

Value joinReshapes(Operation *op) {
  if (Value slice = joinKeySlice(op))
    return slice;
  Value source = op->getOperand(0), result = op->getResult(0);
  auto isPlain = [](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return type && !type.getEncoding();
  };
  if (!isPlain(source) || !isPlain(result))
    return {};
  while (isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
      source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  auto general = dyn_cast<tensor::ReshapeOp>(op);
  if (!general && source == op->getOperand(0))
    return {};

  OpBuilder builder(op);
  OpEmitter emit(builder, op->getLoc());
  SmallVector<OpFoldResult> sizes;
  if (general)
    sizes = getTargetSizes(emit, general);
  else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    sizes = expand.getMixedOutputShape();
  else if (ShapedType::isStaticShape(dimsOf(result)))
    sizes = emit.sizesOf(result);
  else
    return {};
  Value joined = reshapeFinely(emit, source, sizes);
  size_t rank = dimsOf(source).size();
  if (!joined && general && rank > 0 && !sizes.empty()) {
    auto all = [](size_t count) {
      return Groups{llvm::to_vector_of<int64_t, 2>(llvm::seq(count))};
    };
    joined = reshapeTail(emit, source, 0, emit.index(0), all(rank));
    joined = reshapeTail(emit, joined, 0, sizes, all(sizes.size()));
  }
  return joined ? emit.cast(joined, result.getType()) : Value();
}

namespace {

struct JoinReshapesPass : impl::JoinReshapesPassBase<JoinReshapesPass> {
  LogicalResult rewrite() override {
    forEach(isReshape, [&](Operation *op) { replace(op, joinReshapes(op)); });
    return success();
  }
};

} // namespace
} // namespace serrate
