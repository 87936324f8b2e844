//===- Unflatten.cpp - Contractions on unmerged dimensions ----------------===//
//
// Front ends merge batch and heads to fit `linalg.batch_matmul`:
//
//   %a = tensor.collapse_shape %q [[0, 1], [2], [3]] ...
//   %b = tensor.collapse_shape %k [[0, 1], [2], [3]] ...
//   %s = linalg.batch_matmul ins(%a, %b ...
//
// The product gets one loop for each part, and the collapse moves behind it,
// where it usually cancels with the reshape that follows:
//
//   %p = linalg.generic ... ins(%q, %k ...
//   %s = tensor.collapse_shape %p [[0, 1], [2], [3]] ...
//
// Joining reshapes shows what was merged, and each new collapse can be joined
// in turn. So this pass joins each reshape as it reaches it.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Contraction.h"
#include "IR/DeclaredRule.h"
#include "Transforms/LoopLetters.h"
#include "Transforms/Reshapes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

#define GEN_PASS_DEF_UNFLATTENPASS
#include "serrate/Passes.h.inc"

using Groups = SmallVector<ReassociationIndices>;

static Value unflatten(LinalgOp op);

/// An annotation or a declared rule would not fit more dimensions.
static bool canExpand(LinalgOp op) {
  return op->getNumResults() == 1 && op.hasPureTensorSemantics() &&
         !op.hasIndexSemantics() && !op->hasAttr(shardingsAttrName) &&
         !getDeclaredRule(op) &&
         llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
           return map.isProjectedPermutation();
         });
}

/// The transpose or broadcast that makes a value, if one does.
static LinalgOp getMove(Value value) {
  auto op = value.getDefiningOp<LinalgOp>();
  bool isMove = op && !isa<linalg::FillOp>(op) && onlyMoves(op) &&
                op.getNumReductionLoops() == 0 && canExpand(op);
  return isMove ? op : LinalgOp();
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
    if (std::ssize(shape) - llvm::count(shape, 1) < 2)
      return std::nullopt;
    return Flattened{collapse, dim, group, shape};
  }

  /// Attention transposes its keys after it has repeated their heads. If only
  /// its values were seen to be merged, its two products would no longer match.
  static std::optional<Flattened> matchBehindMove(Value value, unsigned dim) {
    LinalgOp move = getMove(value);
    if (!move)
      return std::nullopt;
    SmallVector<AffineMap> maps = move.getIndexingMapsArray();
    auto source = maps[0].getResultPosition(maps[1].getResult(dim));
    return source ? match(move->getOperand(0), *source) : std::nullopt;
  }

  /// The collapse's result, but with this dimension's parts apart.
  Value undo(OpEmitter &emit) {
    Groups groups = collapse.getReassociationIndices();
    groups.erase(groups.begin() + dim);
    for (int64_t part : llvm::reverse(group))
      groups.insert(groups.begin() + dim, ReassociationIndices{part});
    if (groups.size() == dimsOf(collapse.getSrc()).size())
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

static linalg::GenericOp buildExpanded(OpEmitter &emit, LinalgOp op,
                                       unsigned loop, Flattened model,
                                       bool movesAgain);

/// If it `movesAgain`, a transpose or broadcast makes the expanded operand
/// itself, so that later passes still see what it moves.
static Value expandOperand(OpEmitter &emit, Value operand, unsigned dim,
                           Flattened model, bool movesAgain) {
  if (LinalgOp move = getMove(operand); move && movesAgain)
    return buildExpanded(emit, move,
                         move.getIndexingMapsArray()[1].getDimPosition(dim),
                         model, false)
        .getResult(0);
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

static linalg::GenericOp buildExpanded(OpEmitter &emit, LinalgOp op,
                                       unsigned loop, Flattened model,
                                       bool movesAgain) {
  unsigned count = model.group.size();
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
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
    auto dim = map.getResultPosition(emit.builder.getAffineDimExpr(loop));
    operands.push_back(
        dim ? expandOperand(emit, operand, *dim, model, movesAgain) : operand);
  }
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  iterators.insert(iterators.begin() + loop, count - 1, iterators[loop]);
  linalg::GenericOp generic = cloneAsGeneric(op, ArrayRef(operands).drop_back(),
                                             operands.back(), maps, iterators);
  generic->moveBefore(emit.builder.getInsertionBlock(),
                      emit.builder.getInsertionPoint());
  return generic;
}

static Value expandLoop(LinalgOp op, unsigned loop, Flattened model) {
  OpBuilder builder(op);
  OpEmitter emit(builder, op.getLoc());
  auto dim = op.getIndexingMapsArray().back().getResultPosition(
      builder.getAffineDimExpr(loop));
  linalg::GenericOp generic =
      buildExpanded(emit, op, loop, model, /*movesAgain=*/true);
  Value result = generic.getResult(0);
  if (Value further = unflatten(generic)) {
    generic.erase();
    result = further;
  }
  if (dim)
    result = emit.create<tensor::CollapseShapeOp>(
        result, mergeAt(dimsOf(op->getResult(0)).size(), *dim,
                        std::ssize(model.group)));
  return emit.cast(result, op->getResult(0).getType());
}

static Value unflatten(LinalgOp op) {
  if (!canExpand(op))
    return {};
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (auto [loop, iterator] : llvm::enumerate(op.getIteratorTypesArray())) {
    std::optional<Flattened> model;
    bool inAll = true, isParallel = iterator == utils::IteratorType::parallel;
    for (auto [input, map] : llvm::zip(op.getDpsInputs(), maps)) {
      auto dim = map.getResultPosition(getAffineDimExpr(loop, op.getContext()));
      if (!dim)
        continue;
      std::optional<Flattened> found = Flattened::match(input, *dim);
      if (!found && isParallel && isContraction(op))
        found = Flattened::matchBehindMove(input, *dim);
      inAll &= found && (!model || model->shape == found->shape);
      model = model ? model : found;
    }
    // Heads merged for a projection would only reshape its weights.
    if (model && (inAll || isParallel))
      return expandLoop(op, loop, *model);
  }
  return {};
}

static Operation *getProducer(Value value) {
  auto cast = value.getDefiningOp<tensor::CastOp>();
  return (cast ? cast.getSource() : value).getDefiningOp();
}

namespace {

struct UnflattenPass : impl::UnflattenPassBase<UnflattenPass> {
  LogicalResult rewrite() override {
    if (findAll(isReshape).empty())
      return success();
    auto isRelevant = [](OperationName name) {
      return isReshape(name) || isNameOf<LinalgOp>(name);
    };
    forEach(isRelevant, [&](Operation *op) {
      if (isReshape(op->getName()))
        replace(op, joinReshapes(op));
      else
        visit(LinalgOp(op));
    });
    reflattened.clear();
    return success();
  }

  void visit(LinalgOp op) {
    bool readsFlattened = false, readsReflattened = false;
    for (Value operand : op->getOperands()) {
      auto collapse =
          dyn_cast_or_null<tensor::CollapseShapeOp>(getProducer(operand));
      LinalgOp move = getMove(operand);
      readsFlattened |=
          collapse ||
          (move &&
           move->getOperand(0).getDefiningOp<tensor::CollapseShapeOp>());
      readsReflattened |= collapse && reflattened.contains(collapse);
    }
    if (!readsReflattened && !(readsFlattened && isContraction(op)))
      return;
    if (Value flat = unflatten(op)) {
      replace(op, flat);
      reflattened.insert(getProducer(flat));
    }
  }

  void forget(Operation *erased) override { reflattened.erase(erased); }

  /// The collapses that `unflatten` left, which move on past elementwise ops.
  DenseSet<Operation *> reflattened;
};

} // namespace
} // namespace serrate
