//===- Linalg.cpp - Every structured op, from its indexing maps -----------===//
//
// Loops are factors. An operand indexed by `2 * i + k`, as in a convolution,
// follows the split of `i` through a window, and `k` stays whole. A reduction
// with a known combiner leaves it pending, and one like argmax merges the
// devices' results. Any other is relayed from device to device, which is right
// whatever the body does.
//
//===----------------------------------------------------------------------===//

#include "Analysis/LinalgBody.h"
#include "Analysis/Selection.h"
#include "Rules/Fetch.h"
#include "Rules/Relay.h"
#include "Rules/Rules.h"
#include "Sharding/Halves.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/AffineExprVisitor.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {
namespace {

/// `steps[carrier] * carrier + offset`, plus other loops with positive steps.
struct SlidingIndex {
  SmallVector<int64_t> steps;
  int64_t offset = 0;
  unsigned carrier = 0;
};

} // namespace

/// The carrier is the longest loop: the output's positions in a convolution,
/// but the summed ones in the gradient of its kernel.
static std::optional<SlidingIndex> matchSlidingIndex(AffineExpr expr,
                                                     LinalgOp op) {
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  SimpleAffineExprFlattener flattener(iterators.size(), 0);
  if (!expr.isPureAffine() || failed(flattener.walkPostOrder(expr)) ||
      flattener.numLocals != 0)
    return std::nullopt;
  SlidingIndex index;
  index.steps.assign(flattener.operandExprStack.back().begin(),
                     flattener.operandExprStack.back().end());
  index.offset = index.steps.pop_back_val();
  auto loops = llvm::to_vector(llvm::seq<unsigned>(iterators.size()));
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  auto rank = [&](unsigned loop) {
    return std::tuple(index.steps[loop] != 0,
                      ShapedType::isDynamic(extents[loop]), extents[loop],
                      iterators[loop] == utils::IteratorType::parallel);
  };
  const auto *carrier = llvm::max_element(
      loops, [&](unsigned a, unsigned b) { return rank(a) < rank(b); });
  if (carrier == loops.end() || index.steps[*carrier] == 0)
    return std::nullopt;
  index.carrier = *carrier;
  for (unsigned loop : loops)
    if (loop != index.carrier && index.steps[loop] != 0 &&
        (index.steps[loop] < 0 || index.steps[index.carrier] < 0))
      return std::nullopt;
  return index;
}

static void describeOperand(LinalgOp op, Rule &rule, TensorRule &tensor,
                            AffineMap map,
                            ArrayRef<utils::IteratorType> iterators,
                            bool isInput) {
  llvm::SmallBitVector seen(iterators.size());
  auto keepWhole = [&](unsigned loop) {
    rule.factors[loop].kind = FactorKind::Whole;
  };
  for (AffineExpr expr : map.getResults()) {
    DimRule &dim = tensor.dims.emplace_back();
    if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
      dim = loop.getPosition();
    } else {
      std::optional<SlidingIndex> index;
      if (isInput)
        index = matchSlidingIndex(expr, op);
      for (unsigned loop = 0; loop < iterators.size(); ++loop)
        if (expr.isFunctionOfDim(loop) && (!index || loop != index->carrier))
          keepWhole(loop);
      if (!index)
        continue;
      dim = resized(index->carrier);
      if (rule.factors[index->carrier].kind == FactorKind::Parallel)
        rule.factors[index->carrier].kind = FactorKind::Shifted;
    }
    // A diagonal is not a box.
    if (seen.test(dim.factors[0]))
      keepWhole(dim.factors[0]);
    seen.set(dim.factors[0]);
  }
  if (isInput)
    return;
  // An output that ignores a parallel loop keeps its last iteration.
  for (auto [loop, iterator] : llvm::enumerate(iterators))
    if (seen.test(loop) != (iterator == utils::IteratorType::parallel))
      keepWhole(loop);
}

/// Maps, broadcasts and transposes are most of a program, and their indexing
/// maps are built anew each time that they are asked for.
static void describeWithoutMaps(LinalgOp op, Rule &rule) {
  rule.results.push_back(rule.addParallelFactors(rankOf(op->getResult(0))));
  rule.operands.assign(op->getNumOperands(), rule.results[0]);
  auto &input = rule.operands[0].dims;
  if (auto broadcast = dyn_cast<linalg::BroadcastOp>(*op))
    llvm::erase_if(input,
                   [added = broadcast.getDimensions()](const DimRule &dim) {
                     return llvm::is_contained(added, dim.factors[0]);
                   });
  else if (auto transpose = dyn_cast<linalg::TransposeOp>(*op))
    for (auto [loop, dim] : llvm::enumerate(transpose.getPermutation()))
      input[dim] = static_cast<unsigned>(loop);
  rule.work = classifyWork(op, false);
}

static LogicalResult describeLinalg(LinalgOp op, Rule &rule) {
  if (op->getNumResults() == 0 ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>))
    return failure();
  if (isa<linalg::MapOp, linalg::BroadcastOp, linalg::TransposeOp>(op)) {
    describeWithoutMaps(op, rule);
    return success();
  }
  // A named op's body is not printed, so it can't hold an index offset.
  if (!isa<linalg::GenericOp, linalg::ReduceOp>(op) && op.hasIndexSemantics())
    return failure();

  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  bool reduces = llvm::is_contained(iterators, utils::IteratorType::reduction);
  std::optional<Combiner> combiner;
  if (reduces)
    combiner = matchCombiner(op);
  for (utils::IteratorType iterator : iterators) {
    if (iterator == utils::IteratorType::parallel)
      rule.addFactor();
    else if (combiner)
      rule.addReducedFactor(*combiner);
    else
      rule.addFactor(FactorKind::Shifted);
  }
  int64_t inputs = op.getNumDpsInputs();
  for (auto [index, map] :
       llvm::enumerate(op.getIndexingMaps().getAsValueRange<AffineMapAttr>())) {
    bool isInput = static_cast<int64_t>(index) < inputs;
    TensorRule &tensor = rule.operands.emplace_back();
    if (!isa<TensorType>(op->getOperand(index).getType()))
      continue;
    describeOperand(op, rule, tensor, map, iterators, isInput);
    if (!isInput) {
      rule.results.push_back(tensor);
      tensor.accumulator = reduces;
    }
  }
  if (reduces && !combiner) {
    SmallVector<unsigned, 2> loops;
    op.getReductionDims(loops);
    // A halo goes with any of these, and with the plain one.
    if (Selection::match(op))
      rule.strategies.push_back({mergeStrategy, loops});
    rule.strategies.push_back({relayStrategy, loops});
  }
  rule.work = classifyWork(op, reduces);
  if (rule.work == Work::Copy &&
      llvm::any_of(rule.factors, [](const Factor &factor) {
        return factor.kind != FactorKind::Parallel;
      }))
    rule.work = Work::Ordinary;
  return success();
}

/// An operand's dimension that a loop runs along.
static std::pair<Value, unsigned> findLoopDim(LinalgOp op, unsigned loop) {
  Value operand;
  unsigned dim = 0;
  [[maybe_unused]] LogicalResult found =
      op.mapIterationSpaceDimToOperandDim(loop, operand, dim);
  assert(succeeded(found) && "the verifier finds a dimension for each loop");
  return {operand, dim};
}

/// Fetches the windows that an input is read through, and rewrites `map` to
/// read from their start. Null if no such dimension is split.
static Value fetchWindows(LinalgOp op, DeviceForm &form, OpEmitter &emit,
                          Value input, AffineMap &map) {
  if (map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return {};
  auto extentOf = [&](unsigned loop) {
    auto [operand, dim] = findLoopDim(op, loop);
    return form.getGlobalSize(operand, dim);
  };
  SmallVector<DimCut> cuts = form.getCuts(input);
  SmallVector<AffineExpr> exprs(map.getResults());
  SmallVector<unsigned> reversed;
  bool anyWindow = false;
  for (auto [dim, cut, expr] : llvm::enumerate(cuts, exprs)) {
    if (cut.split.isWhole() || isa<AffineDimExpr>(expr))
      continue;
    SlidingIndex index = *matchSlidingIndex(expr, op);
    int64_t step = index.steps[index.carrier];
    OpFoldResult halo = emit.index(1 - step);
    for (auto [loop, loopStep] : llvm::enumerate(index.steps))
      if (loop != index.carrier && loopStep != 0)
        halo = emit.add(
            halo, emit.multiply(emit.subtract(extentOf(loop), emit.index(1)),
                                emit.index(loopStep)));
    cut.window = {extentOf(index.carrier), emit.index(step),
                  emit.index(index.offset), halo, emit.index(1)};
    expr = simplifyAffineExpr((expr - index.offset) * (step < 0 ? -1 : 1),
                              map.getNumDims(), 0);
    if (step < 0)
      reversed.push_back(dim);
    anyWindow = true;
  }
  if (!anyWindow)
    return {};
  map = AffineMap::get(map.getNumDims(), 0, exprs, map.getContext());
  Value window = fetch(form, emit, input, cuts);
  return reversed.empty() ? window : reverse(emit, window, reversed);
}

/// The axes of all reduction loops, under a `Candidate` or a `LocalForm`.
static SmallVector<Axis> getReducedAxes(LinalgOp op, const auto &choice) {
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  SmallVector<Axis> axes;
  for (unsigned loop : loops)
    llvm::append_range(axes, choice.getSplit(loop).axes);
  return axes;
}

static void estimateLinalg(LinalgOp op, const Candidate &candidate,
                           StrategyCosts &costs) {
  auto extentOf = [&](unsigned loop) {
    auto [operand, dim] = findLoopDim(op, loop);
    return candidate.getShape(operand)[dim];
  };
  for (auto [input, map] :
       llvm::zip(op.getDpsInputs(), op.getIndexingMapsArray())) {
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      std::optional<SlidingIndex> index;
      if (!isa<AffineDimExpr>(expr))
        index = matchSlidingIndex(expr, op);
      if (!index)
        continue;
      Reach reach{extentOf(index->carrier), index->offset,
                  static_cast<double>(index->steps[index->carrier])};
      for (auto [loop, step] : llvm::enumerate(index->steps))
        if (loop != index->carrier && step != 0)
          reach.width += static_cast<double>(step * (extentOf(loop) - 1));
      addWindowCosts(candidate, costs, input, dim, index->carrier, reach);
    }
  }
  if (candidate.getStrategy() != plainStrategyName)
    for (Value result : op->getResults())
      addRunningCosts(candidate, costs, getReducedAxes(op, candidate), result,
                      std::nullopt,
                      candidate.getStrategy() == relayStrategy ? 32 : 0);
}

static LogicalResult buildLocalLinalg(LinalgOp op, DeviceForm &form) {
  OpEmitter emit(form.getBuilder(), op.getLoc());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<Value> windows;
  for (auto [input, map] : llvm::zip(op.getDpsInputs(), maps))
    windows.push_back(fetchWindows(op, form, emit, input, map));
  SmallVector<Value> origins(op.getNumLoops());
  op->walk([&](linalg::IndexOp index) {
    unsigned loop = index.getDim();
    if (index->getParentOp() != op || form.getSplit(loop).isWhole())
      return;
    auto [operand, dim] = findLoopDim(op, loop);
    origins[loop] = emit.value(form.getRange(operand, dim).begin);
  });

  auto local = cast<LinalgOp>(form.cloneOp());
  for (auto [index, window] : llvm::enumerate(windows))
    if (window)
      local->setOperand(index, window);
  if (maps != op.getIndexingMapsArray())
    local->setAttr("indexing_maps", emit.builder.getAffineMapArrayAttr(maps));
  shiftIndices(local, origins);

  if (form.getStrategy() == plainStrategyName)
    return success();
  SmallVector<Axis> relayed = getReducedAxes(op, form);
  if (form.getStrategy() == relayStrategy) {
    // One device would keep the running value of a half in f32.
    for (unsigned index = 0; index < local->getNumResults(); ++index)
      if (Type element = getElementTypeOrSelf(local->getResult(index));
          element.isF16() || element.isBF16())
        widenStructured(emit, local, element);
    for (auto [index, output] :
         llvm::enumerate(relayReduction(local, form, emit, relayed)))
      form.setResult(index, output);
    return success();
  }
  auto pieces = llvm::map_to_vector(local->getResults(), [&](Value output) {
    return form.gatherPieces(output, relayed);
  });
  for (auto [index, merged] : llvm::enumerate(
           Selection::match(op)->merge(emit, pieces, local.getDpsInits())))
    form.setResult(index, merged);
  return success();
}

namespace {

template <typename Op>
struct LinalgRule : RuleFor<LinalgRule<Op>, Op> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    return describeLinalg(cast<LinalgOp>(op), rule);
  }
  bool isLinearIn(Operation *op, ArrayRef<unsigned> operands) const {
    return isBodyLinearIn(cast<LinalgOp>(op), operands, Scaling::Any);
  }
  bool keepsTermsFinite(Operation *op, ArrayRef<unsigned> operands) const {
    return isBodyLinearIn(cast<LinalgOp>(op), operands, Scaling::AtMostOne);
  }
  void estimateCosts(Operation *op, const Candidate &candidate,
                     StrategyCosts &costs) const {
    estimateLinalg(cast<LinalgOp>(op), candidate, costs);
  }
  LogicalResult buildLocalForm(Operation *op, LocalForm &form) const {
    return buildLocalLinalg(cast<LinalgOp>(op), DeviceForm::of(form));
  }
};

template <typename... Ops>
void attachLinalgRules(MLIRContext &context) {
  (Ops::template attachInterface<LinalgRule<Ops>>(context), ...);
}

} // namespace

void registerLinalgRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, linalg::LinalgDialect *) {
    attachLinalgRules<
#define GET_OP_LIST
#include "mlir/Dialect/Linalg/IR/LinalgStructuredOps.cpp.inc"
        >(*context);
  });
}

} // namespace serrate
