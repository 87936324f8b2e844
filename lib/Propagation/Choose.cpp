//===- Choose.cpp - The strategy of one op --------------------------------===//

#include "Propagation/Choose.h"

#include "Propagation/ManualRegions.h"
#include "Propagation/Pending.h"

#include "llvm/ADT/Statistic.h"
#include "llvm/Support/DebugLog.h"

#define DEBUG_TYPE "serrate-propagate"

ALWAYS_ENABLED_STATISTIC(numConflicts, "Ops whose offers were in conflict");
ALWAYS_ENABLED_STATISTIC(numCandidates, "Candidates scored for those ops");

using namespace mlir;

namespace serrate {

bool dropsLeadingSplit(const Solution &solution, const Node &node,
                       Layout assignment, bool orFurther) {
  const Graph &graph = solution.getGraph();
  const Rule &rule = *node.rule;
  if (rule.work == Work::Contraction || node.resultCount != 1 ||
      node.useCount < 2)
    return false;
  ArrayRef<DimRule> dims = Graph::ruleOf(node, graph.resultOf(node)).dims;
  if (dims.empty() || dims[0].factors.empty())
    return false;
  unsigned leading = dims[0].factors[0];
  return llvm::any_of(graph.usesOf(node), [&](const Use &use) {
    const TensorNode &tensor = graph.tensorOf(use);
    if (!use.rule || use.rule->shapeOnly || tensor.isConstant)
      return false;
    Layout offer =
        graph.layouts.project(rule, *use.rule, solution.layoutOf(tensor));
    auto isDropped = [&](const DimRule &dim) {
      return !dim.factors.empty() &&
             !isPrefix(offer->dims[dim.factors[0]],
                       assignment->dims[dim.factors[0]]);
    };
    return orFurther && !offer->dims[leading].isWhole()
               ? llvm::any_of(dims, isDropped)
               : isDropped(dims[0]);
  });
}

bool scattersIntoTable(const Rule &rule) {
  return llvm::any_of(rule.strategies, std::mem_fn(&Strategy::followsData)) &&
         llvm::any_of(rule.operands, std::mem_fn(&TensorRule::accumulator));
}

namespace {

/// Lower is better, field by field.
struct Score {
  /// It matters only to a rule with a strategy that saves memory.
  enum class Memory : uint8_t { Fits, IsSaved, Overflows } memory = {};
  /// For a contraction, minus the number of devices that share its work.
  int64_t repeatedWork = 0;
  bool dropsLeadingSplit = false;
  double bytes = 0;
  /// Of reshards that can't wait. One that can may turn out cheaper, or shared.
  double bytesNow = 0;
  int64_t reducedPieces = 1;
  int64_t fewerDevices = -1;
  int64_t turns = 1;
  double flops = 0, scratchBytes = 0;
  auto operator<=>(const Score &) const = default;
};

/// Weighs the candidates for one op, and remembers the best.
class Chooser {
public:
  Chooser(const Solution &solution, const Node &node)
      : solution(solution), graph(solution.getGraph()), layouts(graph.layouts),
        node(node), rule(*node.rule),
        nothing(layouts.whole(rule.factors.size())) {}

  Layout chooseAssignment() {
    Layout merged = nothing;
    bool anyPending = false;
    for (const Use &use : graph.usesOf(node)) {
      const TensorNode &tensor = graph.tensorOf(use);
      if (!use.rule || use.rule->shapeOnly || tensor.isConstant)
        continue;
      anyPending |= !solution.layoutOf(tensor)->partial.empty();
      Layout offer = layouts.project(rule, *use.rule, solution.offerOf(tensor));
      addOffer(offer);
      merged = merged ? layouts.merge(merged, offer) : nullptr;
    }
    if (merged && anyPending)
      if (Layout sunk = sinkPending(solution, node, legal(merged)))
        return sunk;
    Layout wished = projectWish();
    Layout wishedToo = merged ? layouts.merge(merged, wished) : nullptr;

    // Elsewhere a wish that is only a slice waits for the last sweep, which
    // grants it if all uses agree.
    bool contracts = rule.work == Work::Contraction;
    if (wishedToo && (contracts || !mayGatherEarly(merged)) && !mayRoute() &&
        !(solution.hints.gathersUpdates && scattersIntoTable(rule)))
      return legal(contracts || anyPending ? wishedToo : merged);
    addOffer(wished);
    search();
    if (contracts && bestScore.bytesNow > 0)
      tryIdleAxes();
    Layout sunk =
        anyPending ? sinkPending(solution, node, best.assignment) : nullptr;
    return sunk ? sunk : best.assignment;
  }

  std::optional<Choice> chooseStrategy(Layout assignment) {
    if (rule.strategies.empty())
      return Choice{assignment};
    best = {};
    consider(assignment);
    return best.assignment ? std::optional(best) : std::nullopt;
  }

  /// The assignment without the strategy's factors, if to gather the operands
  /// along them sends far less: for an argmax over one entry a device, say. A
  /// small saving is not worth it, since later ops then lose the split too.
  Layout gatherIfCheaper(Choice choice) const {
    Sharding whole = *choice.assignment;
    for (unsigned factor : choice.strategy->factors)
      if (rule.factors[factor].kind == FactorKind::Shifted &&
          !whole.dims[factor].rows)
        whole.dims[factor] = {};
    Layout gathered = layouts.get(whole);
    double gathering = 0;
    for (const Use &use : graph.usesOf(node))
      gathering +=
          layouts.getCost(graph.tensorOf(use).type,
                          solution.getNeed(node, use, choice.assignment),
                          solution.getNeed(node, use, gathered));
    double own = getOwnBytes(solution.getOwnCosts(node, choice));
    return 2 * gathering < own ? gathered : choice.assignment;
  }

  /// The assignment without the splits that only some strategy could run.
  Layout keepPlainSplits(Layout assignment) const {
    Sharding plain = *assignment;
    for (const Strategy &strategy : rule.strategies)
      for (unsigned factor : strategy.factors)
        if (rule.factors[factor].kind == FactorKind::Shifted)
          plain.dims[factor] = {};
    return fits(rule, nullptr, plain) ? legal(layouts.get(plain)) : nothing;
  }

  /// The choice, if it keeps the axes of `floor`. Or else those axes, with what
  /// the choice and the operands can add to them.
  Choice keepFloor(Choice choice, Layout floor) {
    auto keeps = [&](Layout assignment) {
      return llvm::equal(floor->dims, assignment->dims,
                         [](const Split &kept, const Split &split) {
                           return isPrefix(Split{kept.axes}, Split{split.axes});
                         });
    };
    if (keeps(choice.assignment))
      return choice;
    Choice kept = chooseStrategy(layouts.closed(floor)).value_or(choice);
    offers.insert(offers.begin(), choice.assignment);
    for (Layout offer : offers) {
      Layout finer = legal(layouts.fill(layouts.opened(kept.assignment),
                                        layouts.chunked(offer)));
      if (keeps(finer))
        kept = chooseStrategy(finer).value_or(kept);
    }
    return kept;
  }

private:
  /// Whether a route may split the factor, or with none any factor.
  bool mayRoute(std::optional<unsigned> factor = {}) const {
    return llvm::any_of(rule.strategies, [&](const Strategy &strategy) {
      return strategy.needsSharedAxes && strategy.followsData &&
             solution.hints.allow(strategy, node) &&
             (!factor || llvm::is_contained(strategy.factors, *factor));
    });
  }

  Score::Memory weighMemory(Choice choice, double scratchBytes) const {
    if (llvm::none_of(rule.strategies, std::mem_fn(&Strategy::savesMemory)))
      return Score::Memory::Fits;
    double bytes = scratchBytes;
    for (const Use &use : graph.usesOf(node))
      bytes +=
          getShardBytes(graph.tensorOf(use).type,
                        solution.getNeed(node, use, choice.assignment)->dims);
    for (const TensorNode &result : graph.resultsOf(node))
      bytes += getShardBytes(
          result.type, solution.getResultLayout(node, result, choice)->dims);
    // The rest of the program needs room too.
    if (bytes > graph.model.getHardware().memorySize / 2)
      return Score::Memory::Overflows;
    return choice.strategy && choice.strategy->savesMemory
               ? Score::Memory::IsSaved
               : Score::Memory::Fits;
  }

  void addOffer(Layout offer) {
    if (offer != nothing && !llvm::is_contained(offers, offer))
      offers.push_back(offer);
  }

  Layout legal(Layout assignment) const {
    return layouts.legalize(rule, assignment);
  }

  double getOwnBytes(const StrategyCosts &costs) const {
    return costs.sends.empty() ? 0 : graph.model.sends(costs).weightedBytes;
  }

  Layout projectWish() const {
    for (const TensorNode &result : graph.resultsOf(node))
      if (Layout wish = solution.wishOf(result).layout;
          wish && solution.cuts.isAvailable(*wish, node.op))
        return layouts.project(rule, Graph::ruleOf(node, result), wish);
    return nothing;
  }

  /// Whether the result is wished less split than the operands make it, and is
  /// larger than one of them.
  bool mayGatherEarly(Layout merged) const {
    if (merged == nothing || node.resultCount != 1 || node.useCount < 2)
      return false;
    const TensorNode &result = graph.resultOf(node);
    if (!result.wish.layout)
      return false;
    Layout made =
        layouts.resolved(solution.getResultLayout(node, result, {merged}));
    Layout goal = layouts.resolved(layouts.fill(result.wish.layout, made));
    return layouts.getCost(result.type, made, goal) > 0;
  }

  /// What is not wished of the result is as in `usual`, or else as it is made.
  Score score(Choice choice, Layout usual) const {
    Score score;
    score.dropsLeadingSplit =
        solution.hints.keepsLeadingSplits &&
        dropsLeadingSplit(solution, node, choice.assignment,
                          solution.hints.keepsFurtherSplits);
    for (auto [factor, split] :
         llvm::zip(rule.factors, choice.assignment->dims))
      if (factor.kind != FactorKind::Parallel)
        score.reducedPieces *= getGroupSize(split.axes);
    score.fewerDevices = -countSharingDevices(*choice.assignment);
    SmallVector<std::pair<int, Layout>, 4> paid;
    for (const Use &use : graph.usesOf(node)) {
      std::pair need(use.tensor,
                     solution.getNeed(node, use, choice.assignment));
      if (!llvm::is_contained(paid, need))
        score.bytesNow += solution.getCost(graph.tensorOf(use), need.second);
      paid.push_back(need);
    }
    for (const TensorNode &result : graph.resultsOf(node)) {
      Layout made = solution.getResultLayout(node, result, choice);
      Layout goal =
          usual && node.resultCount == 1 ? usual : layouts.resolved(made);
      Wish wish = solution.wishOf(result);
      if (wish.layout)
        goal = layouts.fill(wish.layout, goal);
      double bytes = layouts.getCost(result.type, made, goal);
      if (!made->partial.empty())
        score.bytesNow += bytes;
      else if (bytes > 0)
        score.bytes +=
            bytes * std::min(1.0, wish.bytes / getShardBytes(result.type));
    }
    StrategyCosts own = solution.getOwnCosts(node, choice);
    score.bytes += score.bytesNow + getOwnBytes(own);
    std::tie(score.turns, score.flops, score.scratchBytes) =
        std::tuple(own.turns, own.flops, own.scratchBytes);
    if (rule.work == Work::Contraction)
      score.repeatedWork = score.fewerDevices / own.turns;
    score.memory = weighMemory(choice, own.scratchBytes);
    return score;
  }

  /// Scores an assignment under each strategy that has it. With `usual`, it
  /// replaces the best only if it sends less.
  void consider(Layout assignment, Layout usual = nullptr) {
    auto tryStrategy = [&](const Strategy *strategy) {
      if (!rule.strategies.empty() && !fits(rule, strategy, *assignment))
        return;
      Score found = score({assignment, strategy}, usual);
      if (!best.assignment ||
          (usual ? std::pair(found.memory, found.bytes) <
                       std::pair(bestScore.memory, bestScore.bytes)
                 : found < bestScore))
        std::tie(best, bestScore) =
            std::pair(Choice{assignment, strategy}, found);
    };
    tryStrategy(nullptr);
    for (const Strategy &strategy : rule.strategies)
      if (solution.hints.allow(strategy, node))
        tryStrategy(&strategy);
  }

  /// The splits worth trying on a factor: each offer with any of its axes left
  /// out, and any two offers one after the other.
  SmallVector<Split> listOptions(unsigned factor) const {
    constexpr size_t maxAxesToDrop = 3;
    SmallVector<Split> splits;
    auto add = [&](const Split &split) {
      if (!llvm::is_contained(splits, split))
        splits.push_back(split);
    };
    for (Layout offer : offers)
      add(offer->dims[factor]);
    for (Layout offer : offers) {
      ArrayRef<Axis> axes = offer->dims[factor].axes;
      size_t droppable = std::min(axes.size(), maxAxesToDrop);
      for (unsigned dropped = 0; dropped < 1U << droppable; ++dropped) {
        Split split;
        for (auto [position, axis] : llvm::enumerate(axes))
          if (size_t fromEnd = axes.size() - 1 - position;
              fromEnd >= droppable || (dropped >> fromEnd & 1) == 0)
            split.axes.push_back(axis);
        add(split);
      }
      for (Layout next : offers) {
        Sharding joined{{Split{SmallVector<Axis, 2>(axes)}}};
        for (Axis axis : next->dims[factor].axes)
          if (!joined.uses(axis))
            joined.dims[0].axes.push_back(axis);
        add(joined.dims[0]);
      }
    }
    add({});
    // A table that nothing has split yet may lie along the axes of its ids.
    if (mayRoute(factor))
      for (Layout offer : offers)
        for (const Split &split : offer->dims)
          add({split.axes});
    return splits;
  }

  /// Whether no strategy lets `factor` have this split beside the earlier ones.
  bool clashes(unsigned factor, const Split &split,
               const Sharding &assignment) const {
    return llvm::any_of(llvm::seq(factor), [&](unsigned earlier) {
      return shareAxes(split, assignment.dims[earlier]) &&
             llvm::none_of(rule.strategies, [&](const Strategy &strategy) {
               return mayShareAxes(rule, &strategy, earlier, factor);
             });
    });
  }

  void searchFrom(unsigned factor, Sharding &assignment) {
    if (factor == rule.factors.size()) {
      consider(legal(layouts.get(assignment)));
      ++tried;
      return;
    }
    for (const Split &option : options[factor]) {
      if (tried == maxCandidates || clashes(factor, option, assignment))
        continue;
      assignment.dims[factor] = option;
      searchFrom(factor + 1, assignment);
      assignment.dims[factor] = {};
    }
  }

  void search() {
    for (unsigned factor = 0; factor < rule.factors.size(); ++factor)
      options.push_back(listOptions(factor));
    Sharding assignment = *nothing;
    searchFrom(0, assignment);
    if (!best.assignment)
      consider(nothing);
    ++numConflicts;
    numCandidates += tried;
    LDBG() << node.op->getName() << " at " << node.op->getLoc() << ": of "
           << tried << " candidates, the best sends " << bestScore.bytes
           << " bytes";
  }

  /// When operands must move anyway, an axis along which the op would only be
  /// repeated can make the moving pieces smaller.
  void tryIdleAxes() {
    Layout usual = layouts.resolved(
        solution.getResultLayout(node, graph.resultsOf(node)[0], best));
    for (unsigned meshAxis = 0; meshAxis < graph.mesh.getAxisSizes().size();
         ++meshAxis) {
      Axis axis = graph.mesh.getAxis(meshAxis);
      Layout base = best.assignment;
      if (axis.size == 1 || base->uses(axis) ||
          isManualAt(node.op, graph.mesh, axis))
        continue;
      for (auto [index, factor] : llvm::enumerate(rule.factors)) {
        if (factor.kind > FactorKind::Reduced || !base->dims[index].isChunked())
          continue;
        Sharding trial = *base;
        trial.dims[index].axes.push_back(axis);
        consider(legal(layouts.get(trial)), usual);
      }
    }
  }

  /// Bounds the work per op, which keeps propagation linear.
  static constexpr int maxCandidates = 2048;

  const Solution &solution;
  const Graph &graph;
  Layouts &layouts;
  const Node &node;
  const Rule &rule;
  Layout nothing;
  SmallVector<Layout, 4> offers;
  SmallVector<SmallVector<Split>, 0> options;
  Choice best;
  Score bestScore;
  int tried = 0;
};

} // namespace

std::optional<Choice> chooseStrategy(const Solution &solution, const Node &node,
                                     Layout assignment) {
  return Chooser(solution, node).chooseStrategy(assignment);
}

static Choice chooseFreely(Chooser &chooser, const Solution &solution,
                           const Node &node) {
  Layout assignment =
      addHintedPending(solution, node, chooser.chooseAssignment());
  if (node.rule->strategies.empty())
    return {assignment};
  // Offers can agree on factors that no one strategy splits together.
  Choice choice = chooser.chooseStrategy(assignment)
                      .value_or(Choice{chooser.keepPlainSplits(assignment)});
  if (!choice.strategy || node.rule->work == Work::Contraction)
    return choice;
  return chooser.chooseStrategy(chooser.gatherIfCheaper(choice))
      .value_or(choice);
}

Choice choose(const Solution &solution, const Node &node) {
  Chooser chooser(solution, node);
  Choice choice = chooseFreely(chooser, solution, node);
  Layout floor = solution.floorOf(node);
  return floor ? chooser.keepFloor(choice, floor) : choice;
}

} // namespace serrate
