//===- Revisions.cpp - Sweeping again, with hindsight ---------------------===//

#include "Propagation/Revisions.h"

#include "Propagation/Choose.h"
#include "Propagation/LoopRevisions.h"
#include "Propagation/Sweeps.h"

#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#define DEBUG_TYPE "serrate-propagate"

ALWAYS_ENABLED_STATISTIC(numRevisionsTried, "Revisions tried");
ALWAYS_ENABLED_STATISTIC(numRevisionsKept, "Revisions that sent no more");

using namespace mlir;

namespace serrate {

bool cutArgumentsByRows(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  bool changed = false;
  // By tensor: a dimension, and the cut that a later op needs along it.
  DenseMap<int, std::pair<unsigned, Split>> byRows;
  for (const Node &node : llvm::reverse(graph.nodes)) {
    auto found = byRows.find(node.firstResult);
    std::optional<std::pair<unsigned, Split>> wanted;
    if (node.resultCount > 0 && found != byRows.end())
      wanted = found->second;
    if (node.kind == Node::Argument && wanted &&
        node.annotation->dims[wanted->first].undecided &&
        solution.layoutOf(graph.resultOf(node))
            ->dims[wanted->first]
            .isWhole()) {
      Sharding cut = Sharding::replicated(node.annotation->dims.size());
      cut.dims[wanted->first] = wanted->second;
      Layout start =
          graph.layouts.fill(node.annotation, graph.layouts.get(cut));
      changed |= hints.starts.try_emplace(graph.idOf(node), start).second;
    }
    for (const Use &use : graph.usesOf(node)) {
      if (use.isShapeOnly())
        continue;
      if (Layout need = solution.shownNeedOf(node, use))
        for (auto [dim, split] : llvm::enumerate(need->dims))
          if (split.rows && solution.cuts.isAvailable(split.rows, nullptr))
            byRows[use.tensor] = {dim, split};
      if (!wanted || !use.rule || wanted->second.fenceposts)
        continue;
      const DimRule &made =
          Graph::ruleOf(node, graph.resultsOf(node)[0]).dims[wanted->first];
      const auto *same = llvm::find(use.rule->dims, made);
      if (same != use.rule->dims.end() && made.factors.size() == 1 &&
          made.rowsOf < 0 &&
          node.rule->factors[made.factors[0]].kind == FactorKind::Parallel)
        byRows.try_emplace(use.tensor, same - use.rule->dims.begin(),
                           wanted->second);
    }
  }
  return changed;
}

/// An embedding with its table split as in FSDP is cheapest if it gathers the
/// ids, but every later op then pays for the batch being whole. So ops other
/// than contractions keep the split of their leading dimension.
/// With `alsoFurther` they keep a split sequence too.
template <bool alsoFurther>
static bool keepLeadingSplits(const Solution &solution, Hints &hints) {
  hints.keepsLeadingSplits = true;
  hints.keepsFurtherSplits = alsoFurther;
  return llvm::any_of(solution.getGraph().nodes, [&](const Node &node) {
    Layout assignment = solution.choiceOf(node).assignment;
    return assignment &&
           dropsLeadingSplit(solution, node, assignment, alsoFurther) &&
           !(alsoFurther &&
             dropsLeadingSplit(solution, node, assignment, false));
  });
}

/// A gradient that its optimizer state needs split, and its weight whole, costs
/// an all-reduce. If all its users see it as split, they work on the pieces of
/// a reduce-scatter, and only what must be whole is gathered.
static bool scatterForAllUsers(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  for (const TensorNode &tensor : graph.tensors) {
    ArrayRef<Axis> pending = solution.layoutOf(tensor)->partial;
    if (pending.empty())
      continue;
    auto scatters = [&](Layout need) {
      return need->partial.empty() &&
             solution.cuts.isAvailable(*need, nullptr) &&
             llvm::all_of(pending, [&](Axis axis) { return need->uses(axis); });
    };
    ArrayRef<Layout> copies = solution.copiesOf(tensor);
    const auto *split = llvm::find_if(copies, scatters);
    if (split != copies.end() && !llvm::all_of(copies, scatters))
      hints.offers[graph.idOf(tensor)] = *split;
  }
  return !hints.offers.empty();
}

/// Whether the op adds its operands up.
static bool isSum(const Graph &graph, const Node &node) {
  if (node.kind != Node::Ruled || node.rule->work != Work::Cheap)
    return false;
  SmallVector<unsigned> operands;
  for (const Use &use : graph.usesOf(node)) {
    if (!use.rule)
      return false;
    if (!graph.tensorOf(use).isConstant)
      operands.push_back(use.operand->getOperandNumber());
  }
  return operands.size() > 1 &&
         passesPendingSafely(node.op, *node.rule, Combiner::Sum, operands);
}

/// The example at the top of `Revisions.h`.
static bool joinPendingSums(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  // For a tensor, the pending one that a later sum adds to it and resolves.
  DenseMap<int, Layout> addedLater;
  bool found = false;
  for (const Node &node : llvm::reverse(graph.nodes)) {
    if (node.resultCount != 1 || graph.isDeferred(node))
      continue;
    Layout resolvedHere = nullptr;
    for (const Use &use : graph.usesOf(node))
      if (Layout have = solution.layoutOf(graph.tensorOf(use));
          !have->partial.empty() && have->combiner == Combiner::Sum &&
          graph.tensorOf(use).useCount == 1 &&
          solution.needOf(use)->partial.empty())
        resolvedHere = have;
    Layout later = addedLater.lookup(node.firstResult);
    if (!(resolvedHere || later) || !isSum(graph, node))
      continue;
    if (later)
      hints.pendingSums[graph.idOf(node)] = later;
    found |= later && resolvedHere && later->partial == resolvedHere->partial;
    for (const Use &use : graph.usesOf(node))
      if (graph.tensorOf(use).useCount == 1)
        addedLater[use.tensor] = resolvedHere ? resolvedHere : later;
  }
  return found;
}

/// An undecided argument that only some uses split starts out split, and the
/// others follow it.
static bool splitArguments(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  bool found = false;
  for (const Node &node : graph.nodes) {
    if (node.kind != Node::Argument)
      break;
    const TensorNode &argument = graph.resultOf(node);
    Layout have = solution.layoutOf(argument), wanted = argument.wish.layout;
    if (!wanted && !solution.copiesOf(argument).empty())
      wanted = solution.copiesOf(argument).front();
    if (!wanted || have == node.annotation ||
        !solution.cuts.isAvailable(*wanted, nullptr))
      continue;
    Layout start = graph.layouts.extend(have, wanted, node.annotation);
    if (start != have) {
      hints.starts[graph.idOf(node)] = start;
      found = true;
    }
  }
  return found;
}

/// A contraction may spend on its sum an axis that an operand had along the
/// result. A reduce-scatter puts it back there, for half of an all-reduce.
static bool scatterAsOffered(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  Layouts &layouts = graph.layouts;
  for (const Node &node : graph.nodes) {
    if (node.kind != Node::Ruled || node.rule->work != Work::Contraction ||
        node.resultCount != 1 || node.isJagged)
      continue;
    const TensorNode &result = graph.resultOf(node);
    ArrayRef<Axis> pending = solution.layoutOf(result)->partial;
    if (pending.empty() || result.wish.layout ||
        hints.offers.contains(node.firstResult))
      continue;
    Layout goal = layouts.whole(result.getRank());
    for (const Use &use : graph.usesOf(node)) {
      if (!use.rule || use.isShapeOnly())
        continue;
      Layout offer = layouts.suggest(*node.rule, *use.rule,
                                     solution.layoutOf(graph.tensorOf(use)));
      goal = layouts.extend(goal, layouts.chunked(solution.getResultLayout(
                                      node, result, {offer})));
    }
    if (llvm::any_of(pending, [&](Axis axis) { return goal->uses(axis); }))
      hints.goals[node.firstResult] = hints.offers[node.firstResult] = goal;
  }
  return !hints.goals.empty();
}

/// A few updates are cheaper to share than the large table that they go into.
static bool gatherUpdates(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  hints.gathersUpdates = llvm::any_of(graph.nodes, [&](const Node &node) {
    if (node.kind != Node::Ruled || !scattersIntoTable(*node.rule))
      return false;
    const TensorNode &table = graph.resultOf(node);
    return !solution.layoutOf(table)->partial.empty() &&
           llvm::all_of(graph.usesOf(node), [&](const Use &use) {
             return !use.rule || use.rule->accumulator ||
                    getShardBytes(graph.tensorOf(use).type) <
                        getShardBytes(table.type);
           });
  });
  return hints.gathersUpdates;
}

/// The dimension of an op's tensor along which it could route.
static std::optional<size_t> findRoutedDim(const Node &node,
                                           const TensorRule &tensor) {
  for (const Strategy &strategy : node.rule->strategies)
    for (auto [dim, rule] : llvm::enumerate(tensor.dims))
      if (strategy.followsData &&
          llvm::is_contained(rule.factors, strategy.factors[0]))
        return dim;
  return std::nullopt;
}

/// Routes are tried if a table is split, or if one is summed over the devices.
/// But the gradient of a table that all hold whole is as any weight's.
static bool routeEntries(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  if (!graph.model.getTarget().canRoute())
    return false;
  DenseSet<Type> whole, summed;
  for (const Node &node : graph.nodes) {
    if (node.kind != Node::Ruled || node.rule->strategies.empty())
      continue;
    for (const Use &use : graph.usesOf(node)) {
      const TensorNode &table = graph.tensorOf(use);
      std::optional<size_t> dim =
          use.rule ? findRoutedDim(node, *use.rule) : std::nullopt;
      if (!dim || table.isDeferred())
        continue;
      if (!solution.layoutOf(table)->dims[*dim].isWhole())
        hints.routes = true;
      else if (!use.rule->accumulator)
        whole.insert(table.type.planned);
    }
    for (const TensorNode &table : graph.resultsOf(node))
      if (findRoutedDim(node, Graph::ruleOf(node, table)) &&
          !solution.layoutOf(table)->isReplicated())
        summed.insert(table.type.planned);
  }
  hints.routes |= !llvm::set_is_subset(summed, whole);
  return hints.routes;
}

/// With a jagged op the host waits for counts in any case, so its route need
/// not save a share of all bytes.
static bool routeBags(const Solution &solution, Hints &hints) {
  Hints forAll = hints;
  hints.routesBags =
      !hints.routes && routeEntries(solution, forAll) &&
      llvm::any_of(solution.getGraph().nodes, [](const Node &node) {
        return node.kind == Node::Ruled && node.isJagged &&
               llvm::any_of(node.rule->strategies,
                            std::mem_fn(&Strategy::followsData));
      });
  return hints.routesBags;
}

namespace {

struct Revision {
  StringLiteral name;
  bool (*propose)(const Solution &, Hints &);
  /// More than one if keeping it can make its pattern occur again.
  int maxTries = 1;
  /// The bytes that it must save, and their share of all.
  double leastBytes = 0, leastShare = 0;
  /// Another, without which it would not be judged fairly.
  bool (*followUp)(const Solution &, Hints &) = nullptr;
};

} // namespace

/// Returns whether the revision has replaced `best`.
static bool tryRevision(const Revision &revision, Solution &best) {
  Hints hints = best.hints;
  if (!revision.propose(best, hints))
    return false;
  Solution revised = best;
  revised.hints = std::move(hints);
  sweep(revised);
  if (revision.followUp && revision.followUp(revised, revised.hints))
    sweep(revised);
  double before = best.getTotalCost(), after = revised.getTotalCost();
  LDBG() << revision.name << " turns " << before << " bytes into " << after;
  ++numRevisionsTried;
  if (before - after <
      std::max(revision.leastBytes, before * revision.leastShare))
    return false;
  ++numRevisionsKept;
  best = std::move(revised);
  return true;
}

Solution solveBySweeps(const Graph &graph, const Hints &first) {
  // With routes the host waits for counts, and a plan can only expect its
  // bytes.
  constexpr double routeBytes = 4096, routeShare = 0.125;
  // A small table is better summed together with the other gradients.
  constexpr double tableBytes = 65536;
  static constexpr std::array<Revision, 12> revisions{
      {{"keeping leading splits", keepLeadingSplits<false>},
       {"keeping further splits", keepLeadingSplits<true>, 1, 1},
       {"scattering for all users", scatterForAllUsers},
       {"scattering as offered", scatterAsOffered},
       {"joining pending sums", joinPendingSums},
       {"splitting what loops carry", splitCarried, 4},
       {"splitting across slices", splitAcrossSlices, 1, 1, 0, carryPending},
       {"carrying pending reductions", carryPending, 4, 1},
       {"splitting arguments", splitArguments},
       {"routing entries", routeEntries, 1, routeBytes, routeShare},
       {"routing bags", routeBags, 1, routeBytes},
       {"gathering updates", gatherUpdates, 1, tableBytes, routeShare}}};
  Solution best(graph);
  best.hints = first;
  sweep(best);
  for (const Revision &revision : revisions)
    for (int tries = 0; tries < revision.maxTries; ++tries)
      if (!tryRevision(revision, best))
        break;
  return best;
}

} // namespace serrate
