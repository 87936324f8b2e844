//===- Reshapes.cpp - Keeping dimensions apart ----------------------------===//
//
// Merged dimensions can be split only from the major side: with heads split,
// batch x heads is not a box. So dimensions are merged as little as possible.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

using Shape = SmallVector<int64_t>;
using Groups = SmallVector<ReassociationIndices>;

static ArrayRef<int64_t> shapeOf(Value value) {
  return cast<RankedTensorType>(value.getType()).getShape();
}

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
  size_t rank = shapeOf(value).size();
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
  for (const Shape &step : listSteps(shapeOf(value).drop_front(kept), target)) {
    ArrayRef<int64_t> tail = shapeOf(value).drop_front(kept);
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

static bool isSizeOf(OpFoldResult size, Value tensor, int64_t dim) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return *constant == shapeOf(tensor)[dim];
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
  ArrayRef<int64_t> from = shapeOf(source);
  Shape to = decomposeMixedValues(sizes).first;
  size_t kept = 0;
  while (ShapedType::isDynamicShape(from.drop_front(kept)) &&
         kept + 1 < std::min(from.size(), to.size())) {
    // A single unknown on each side must be the same if the rest is.
    bool isLastUnknown = ShapedType::isDynamic(from[kept]) &&
                         ShapedType::isStaticShape(from.drop_front(kept + 1));
    if (!isLastUnknown && !isSizeOf(sizes[kept], source, kept))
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
  for (auto [dim, size] : llvm::enumerate(shapeOf(op))) {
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

Value joinReshapes(Operation *op) {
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
  else if (ShapedType::isStaticShape(shapeOf(result)))
    sizes = emit.sizesOf(result);
  else
    return {};
  Value joined = reshapeFinely(emit, source, sizes);
  size_t rank = shapeOf(source).size();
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

/// A dimension that a collapse made from several that are larger than 1.
struct Flattened {
  static std::optional<Flattened> match(Value value, unsigned dim) {
    auto collapse = value.getDefiningOp<tensor::CollapseShapeOp>();
    if (!collapse)
      return std::nullopt;
    ReassociationIndices group = collapse.getReassociationIndices()[dim];
    ArrayRef<int64_t> shape =
        collapse.getSrcType().getShape().slice(group[0], group.size());
    if (withoutUnits(shape).size() < 2)
      return std::nullopt;
    return Flattened{collapse, dim, group, shape};
  }

  /// The collapse's result, but with this dimension's parts apart.
  Value undo(OpEmitter &emit) {
    Groups groups = collapse.getReassociationIndices();
    groups.erase(groups.begin() + dim);
    for (int64_t part : llvm::reverse(group))
      groups.insert(groups.begin() + dim, ReassociationIndices{part});
    if (groups.size() == shapeOf(collapse.getSrc()).size())
      return collapse.getSrc();
    return emit.create<tensor::CollapseShapeOp>(collapse.getSrc(), groups);
  }

  tensor::CollapseShapeOp collapse;
  unsigned dim;
  ReassociationIndices group;
  ArrayRef<int64_t> shape;
};

} // namespace

/// The groups that merge `count` dimensions, starting at `dim`, into one.
static Groups mergeAt(int64_t collapsedRank, int64_t dim, int64_t count) {
  Groups groups(collapsedRank);
  for (int64_t part = 0; part < collapsedRank + count - 1; ++part)
    groups[part < dim ? part : std::max(dim, part - count + 1)].push_back(part);
  return groups;
}

static Value expandOperand(OpEmitter &emit, Value operand, unsigned dim,
                           Flattened model) {
  std::optional<Flattened> own = Flattened::match(operand, dim);
  if (own && own->shape == model.shape &&
      (llvm::count_if(model.shape, ShapedType::isDynamic) < 2 ||
       own->collapse == model.collapse))
    return own->undo(emit);
  SmallVector<OpFoldResult> sizes = emit.sizesOf(operand);
  sizes.erase(sizes.begin() + dim);
  for (int64_t part : llvm::reverse(model.group))
    sizes.insert(sizes.begin() + dim,
                 tensor::getMixedSize(emit.builder, emit.loc,
                                      model.collapse.getSrc(), part));
  auto type = cast<RankedTensorType>(operand.getType());
  if (operand.getDefiningOp<tensor::EmptyOp>())
    return emit.empty(sizes, type.getElementType());
  if (TypedAttr splat = getSplatValue(operand))
    return emit.fill(sizes, emit.create<arith::ConstantOp>(splat));
  Groups groups = mergeAt(type.getRank(), dim, model.group.size());
  type = type.clone(decomposeMixedValues(sizes).first);
  return emit.create<tensor::ExpandShapeOp>(
      type,
      emit.cast(operand,
                tensor::CollapseShapeOp::inferCollapsedType(type, groups)),
      groups, sizes);
}

static Value expandLoop(linalg::LinalgOp op, unsigned loop, Flattened model) {
  OpBuilder builder(op);
  OpEmitter emit(builder, op.getLoc());
  unsigned count = model.group.size();
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  std::optional<unsigned> dim;
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray())) {
    SmallVector<unsigned> loops;
    for (unsigned position = 0; position < map.getNumResults(); ++position) {
      unsigned old = map.getDimPosition(position);
      for (unsigned part = 0; part < (old == loop ? count : 1); ++part)
        loops.push_back(old + part + (old > loop ? count - 1 : 0));
    }
    maps.push_back(AffineMap::getMultiDimMapWithTargets(
        map.getNumDims() + count - 1, loops, op.getContext()));
    dim = map.getResultPosition(builder.getAffineDimExpr(loop));
    operands.push_back(dim ? expandOperand(emit, operand, *dim, model)
                           : operand);
  }
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  iterators.insert(iterators.begin() + loop, count - 1, iterators[loop]);
  linalg::GenericOp generic = cloneAsGeneric(op, ArrayRef(operands).drop_back(),
                                             operands.back(), maps, iterators);
  Value result = generic.getResult(0);
  if (Value further = unflatten(generic)) {
    generic.erase();
    result = further;
  }
  if (dim)
    result = emit.create<tensor::CollapseShapeOp>(
        result, mergeAt(shapeOf(op->getResult(0)).size(), *dim, count));
  return emit.cast(result, op->getResult(0).getType());
}

Value unflatten(linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || !op.hasPureTensorSemantics() ||
      op.hasIndexSemantics())
    return {};
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!llvm::all_of(maps,
                    [](AffineMap map) { return map.isProjectedPermutation(); }))
    return {};
  for (auto [loop, iterator] : llvm::enumerate(op.getIteratorTypesArray())) {
    std::optional<Flattened> model;
    bool inAll = true;
    for (auto [input, map] : llvm::zip(op.getDpsInputs(), maps)) {
      auto dim = map.getResultPosition(getAffineDimExpr(loop, op.getContext()));
      if (!dim)
        continue;
      std::optional<Flattened> found = Flattened::match(input, *dim);
      inAll &= found && (!model || model->shape == found->shape);
      model = model ? model : found;
    }
    // Heads merged for a projection would only reshape its weights.
    bool isParallel = iterator == utils::IteratorType::parallel;
    if (model && (inAll || isParallel))
      return expandLoop(op, loop, *model);
  }
  return {};
}

} // namespace serrate
