//===- Alternatives.cpp - The other ways to run a node --------------------===//

#include "Propagation/Alternatives.h"

#include "Propagation/ManualRegions.h"

#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace serrate {

AlternativeLister::AlternativeLister(const Solution &solution,
                                     ArrayRef<Axis> axes)
    : solution(solution), graph(solution.getGraph()), axes(axes),
      traits(graph.nodes.size()) {
  std::vector<bool> mayBePending(graph.tensors.size());
  for (auto [node, own] : llvm::zip_equal(graph.nodes, traits)) {
    if (node.kind == Node::Binder)
      traits[graph.operandOf(node).producer] = isFixed;
    if (node.kind == Node::Binder || node.kind == Node::Opaque ||
        node.isBorder() || node.role.group != none ||
        !node.role.passesForward || !node.role.passesBackward)
      own = isFixed;
    if (node.kind != Node::Ruled || node.resultCount != 1 ||
        graph.isDeferred(node))
      continue;
    own = findPendingUses(node, mayBePending);
    mayBePending[node.firstResult] =
        own != 0 || llvm::any_of(node.rule->factors, [](const Factor &factor) {
          return factor.kind == FactorKind::Reduced &&
                 factor.combiner == Combiner::Sum;
        });
  }
}

uint64_t AlternativeLister::findPendingUses(
    const Node &node, const std::vector<bool> &mayBePending) const {
  if (node.useCount >= 63 || node.isJagged)
    return 0;
  uint64_t all = 0, offered = 0, accumulated = 0;
  for (auto [at, use] : llvm::enumerate(graph.usesOf(node))) {
    const TensorNode &tensor = graph.tensorOf(use);
    if (!use.rule || use.isShapeOnly() || tensor.isConstant)
      continue;
    uint64_t bit = uint64_t{1} << at;
    if (!use.rule->accumulator)
      all |= bit;
    if (mayBePending[use.tensor] && tensor.useCount == 1 &&
        Value(tensor.value).getParentBlock() == node.op->getBlock())
      (use.rule->accumulator ? accumulated : offered) |= bit;
  }
  if (offered == 0 || node.rule->work == Work::Contraction)
    return accumulated;
  // A sum takes all of its terms pending, and a product just one.
  for (uint64_t mask : {all, offered}) {
    SmallVector<unsigned> operands;
    for (auto [at, use] : llvm::enumerate(graph.usesOf(node)))
      if ((mask >> at & 1) != 0)
        operands.push_back(use.operand->getOperandNumber());
    if (passesPendingSafely(node.op, *node.rule, Combiner::Sum, operands))
      return mask | accumulated;
  }
  return accumulated;
}

SmallVector<Layout> AlternativeLister::dealAgain(const Node &node,
                                                 Layout current,
                                                 bool variesPending) const {
  auto isDealt = [&](Axis part) {
    return llvm::any_of(
        axes, [&](Axis axis) { return axis.meshAxis == part.meshAxis; });
  };
  Sharding base = *current;
  for (Split &split : base.dims)
    if (split.isChunked())
      llvm::erase_if(split.axes, isDealt);
  if (node.kind == Node::Ruled) {
    base.partial.clear();
    base.combiner = Combiner::Sum;
    if (variesPending && current->combiner == Combiner::Sum)
      llvm::copy_if(current->partial, std::back_inserter(base.partial),
                    std::not_fn(isDealt));
  }
  std::vector<Sharding> dealt{base};
  for (Axis axis : axes) {
    if (base.uses(axis) || isManualAt(node.op, graph.mesh, axis))
      continue;
    for (size_t at = 0, count = dealt.size(); at < count; ++at) {
      const Sharding before = dealt[at];
      for (auto [dim, split] : llvm::enumerate(before.dims)) {
        if (!split.isChunked())
          continue;
        dealt.emplace_back(before).dims[dim].axes.push_back(axis);
        if (!split.isWhole()) {
          auto &list = dealt.emplace_back(before).dims[dim].axes;
          list.insert(list.begin(), axis);
        }
      }
      if (variesPending) {
        auto &pending = dealt.emplace_back(before).partial;
        pending.insert(llvm::upper_bound(pending, axis, inMeshOrder), axis);
      }
    }
  }
  return llvm::map_to_vector<6>(
      dealt, [&](const Sharding &each) { return graph.layouts.get(each); });
}

bool AlternativeLister::isWorthTrying(const TensorNode &tensor, Layout layout,
                                      Layout current) const {
  if (layout->local != current->local)
    return false;
  for (auto [split, old, size] : llvm::zip_equal(
           layout->dims, current->dims, tensor.type.planned.getShape())) {
    int64_t pieces = getGroupSize(split.axes);
    if (split != old && !split.isWhole() &&
        (!split.isChunked() || size < pieces ||
         (graph.model.getTarget().staticShapes && size % pieces != 0)))
      return false;
  }
  return true;
}

/// No plan can tell what such a slice sends.
static bool cutsAtUnknownOffset(const Node &node, Layout assignment) {
  auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(node.op);
  return slice && !slice.getOffsets().empty() &&
         llvm::any_of(
             llvm::zip(node.rule->factors, assignment->dims), [](auto pair) {
               auto &[factor, split] = pair;
               return factor.kind == FactorKind::Shifted && !split.isWhole();
             });
}

void AlternativeLister::addChoice(
    const Node &node, Choice choice,
    SmallVectorImpl<Alternative> &alternatives) const {
  Alternative made{choice};
  for (const TensorNode &result : graph.resultsOf(node)) {
    made.results.push_back(solution.getResultLayout(node, result, choice));
    if (!isWorthTrying(result, made.results.back(), solution.layoutOf(result)))
      return;
  }
  std::optional<size_t> accumulator;
  for (auto [at, use] : llvm::enumerate(graph.usesOf(node))) {
    Layout need = solution.getNeed(node, use, choice.assignment);
    if (!use.isShapeOnly() &&
        !isWorthTrying(graph.tensorOf(use), need, solution.needOf(use)))
      return;
    if (at < 63 && (getTraits(node) >> at & 1) != 0) {
      if (use.rule->accumulator)
        accumulator = at;
      else if (!choice.assignment->partial.empty())
        need = graph.layouts.get({need->dims, choice.assignment->partial});
    }
    made.needs.push_back(need);
  }
  alternatives.push_back(made);
  if (accumulator && !choice.strategy && !made.results[0]->partial.empty() &&
      made.results[0]->combiner == Combiner::Sum) {
    Layout &need = made.needs[*accumulator];
    need = graph.layouts.get({need->dims, made.results[0]->partial});
    alternatives.push_back(made);
  }
}

static bool hasPartOfAxis(const Mesh &mesh, Layout layout) {
  return llvm::any_of(layout->dims, [&](const Split &split) {
    return llvm::any_of(split.axes, [&](Axis axis) {
      return axis != mesh.getAxis(axis.meshAxis);
    });
  });
}

/// Adds the assignments in which a strategy's factor has another one's axes.
static void addSharedAxes(Layouts &layouts, const Strategy &strategy,
                          SetVector<Layout> &assignments) {
  for (size_t at = 0, count = assignments.size(); at < count; ++at)
    for (const Split &split : assignments[at]->dims) {
      Sharding shared = *assignments[at];
      if (Split &own = shared.dims[strategy.factors[0]]; own.isWhole())
        own.axes = split.axes;
      assignments.insert(layouts.get(shared));
    }
}

SmallVector<Alternative, 0> AlternativeLister::list(
    const Node &node,
    function_ref<SmallVector<Layout>(const TensorNode &)> offered) const {
  Layouts &layouts = graph.layouts;
  SmallVector<Alternative, 0> alternatives{{solution.choiceOf(node)}};
  for (const Use &use : graph.usesOf(node))
    alternatives[0].needs.push_back(solution.needOf(use));
  for (const TensorNode &result : graph.resultsOf(node))
    alternatives[0].results.push_back(solution.layoutOf(result));
  if (getTraits(node) == isFixed)
    return alternatives;

  if (node.kind != Node::Ruled) {
    Layout current = solution.annotatedLayoutOf(node);
    const TensorNode &tensor =
        node.resultCount > 0 ? graph.resultOf(node) : graph.operandOf(node);
    alternatives[0] = {{}, {current}, {current}};
    for (Layout layout : dealAgain(node, current, /*variesPending=*/false))
      if (layout != current && !current->local &&
          isWorthTrying(tensor, layout, current) &&
          (!node.annotation || layouts.fill(node.annotation, layout) == layout))
        alternatives.push_back({{}, {layout}, {layout}});
    return alternatives;
  }

  const Rule &rule = *node.rule;
  bool variesPending =
      llvm::any_of(llvm::enumerate(graph.usesOf(node)), [&](const auto &use) {
        return use.index() < 63 && (getTraits(node) >> use.index() & 1) != 0 &&
               !use.value().rule->accumulator;
      });
  SetVector<Layout> assignments;
  for (Layout dealt :
       dealAgain(node, solution.choiceOf(node).assignment, variesPending))
    assignments.insert(layouts.legalize(rule, dealt));
  // A reshape may cut an axis in two, which no dealing does.
  constexpr size_t maxFollowed = 16;
  size_t most = assignments.size() + maxFollowed;
  for (const Use &use : graph.usesOf(node))
    if (use.rule && !use.isShapeOnly() && !node.isJagged)
      for (Layout layout : offered(graph.tensorOf(use)))
        if (assignments.size() < most && hasPartOfAxis(graph.mesh, layout))
          assignments.insert(
              layouts.suggest(rule, *use.rule, layouts.chunked(layout)));
  SmallVector<const Strategy *> strategies{nullptr};
  for (const Strategy &strategy : rule.strategies)
    if (solution.hints.allow(strategy, node)) {
      strategies.push_back(&strategy);
      if (strategy.sharesAxes)
        addSharedAxes(layouts, strategy, assignments);
    }
  for (Layout assignment : assignments)
    for (const Strategy *strategy : strategies)
      if (isLegal(rule, *assignment) && fits(rule, strategy, *assignment) &&
          (assignment->partial.empty() || !strategy) &&
          !cutsAtUnknownOffset(node, assignment))
        addChoice(node, {assignment, strategy}, alternatives);
  return alternatives;
}

} // namespace serrate
