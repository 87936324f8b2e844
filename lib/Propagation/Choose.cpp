//===- Choose.cpp - The sharding of one op --------------------------------===//

#include "Propagation/Choose.h"

#include "Sharding/Halves.h"
#include "Sharding/Reshard.h"

using namespace mlir;

namespace serrate {

/// Whether this is the only use of a pending tensor. Passing one into a loop
/// would resolve it on every iteration.
static bool mayPassPending(Graph &graph, const Node &node, const Use &use) {
  const TensorNode &tensor = graph.tensors[use.tensor];
  return !tensor.layout->partial.empty() && tensor.useCount == 1 && use.rule &&
         !use.rule->shapeOnly &&
         Value(tensor.value).getParentBlock() == node.op->getBlock();
}

Layout getPendingNeed(Graph &graph, const Node &node, const Use &use,
                      Layout assignment) {
  Layout need = graph.getNeed(node, use, assignment);
  if (node.lift && !assignment->partial.empty() &&
      !graph.tensors[use.tensor].isConstant)
    return graph.layouts.get({need->dims, assignment->partial});
  if (!mayPassPending(graph, node, use))
    return need;
  Layout have = graph.tensors[use.tensor].layout;
  Layout taken = assignment;
  if (use.rule->accumulator)
    taken = graph.getResultLayout(node, graph.resultsOf(node)[0], assignment);
  if (taken->partial.empty() || taken->combiner != have->combiner)
    return need;
  Sharding pending = *need;
  for (Axis axis : taken->partial)
    if (llvm::is_contained(have->partial, axis))
      pending.partial.push_back(axis);
  if (!pending.partial.empty())
    pending.combiner = taken->combiner;
  return graph.layouts.get(pending);
}

bool dropsLeadingSplit(Graph &graph, const Node &node, Layout assignment) {
  const Rule &rule = *node.rule;
  if (rule.work == Work::Contraction || node.resultCount != 1 ||
      node.useCount < 2)
    return false;
  ArrayRef<DimRule> dims = Graph::ruleOf(node, graph.resultsOf(node)[0]).dims;
  if (dims.empty() || dims[0].factors.empty())
    return false;
  unsigned leading = dims[0].factors[0];
  return llvm::any_of(graph.usesOf(node), [&](const Use &use) {
    const TensorNode &tensor = graph.tensors[use.tensor];
    if (!use.rule || use.rule->shapeOnly || tensor.isConstant)
      return false;
    Layout offer = graph.layouts.project(rule, *use.rule, tensor.layout);
    return !isPrefix(offer->dims[leading], assignment->dims[leading]);
  });
}

static double getHeldBytes(const TensorNode &tensor, const Sharding &sharding) {
  return estimateBytes(getHeldType(tensor.getType(), sharding));
}

/// Whether a split of `factor` stays free through the next few ops, each the
/// only user of the one before, until one's result has at most `bytes`.
static bool soonShrinksTo(Graph &graph, const Node *node, unsigned factor,
                          double bytes) {
  constexpr int maxOps = 8;
  for (int step = 0; step < maxOps; ++step) {
    const TensorNode &result = graph.resultsOf(*node)[0];
    FactorKind kind = node->rule->factors[factor].kind;
    if (kind > FactorKind::Reduced)
      return false;
    if (estimateBytes(result.getType()) <= bytes)
      return true;
    ArrayRef<DimRule> dims = Graph::ruleOf(*node, result).dims;
    size_t dim = llvm::find(dims, DimRule(factor)) - dims.begin();
    if (dim == dims.size() || result.useCount != 1)
      return false;
    node = &graph.nodes[result.lastUser];
    if (node->kind != Node::Ruled || node->resultCount != 1)
      return false;
    const Use &use = *llvm::find_if(graph.usesOf(*node), [&](const Use &use) {
      return &graph.tensors[use.tensor] == &result && !use.isShapeOnly();
    });
    if (!use.rule || use.rule->dims[dim].factors.size() != 1 ||
        use.rule->dims[dim].rowsOf >= 0)
      return false;
    factor = use.rule->dims[dim].factors[0];
  }
  return false;
}

namespace {

class Chooser {
public:
  Chooser(Graph &graph, const Node &node)
      : graph(graph), layouts(graph.layouts), node(node), rule(*node.rule),
        nothing(layouts.whole(rule.factors.size())) {}

  Layout choose() {
    Layout chosen = chooseByCost();
    bool lifts =
        node.lift && llvm::any_of(graph.usesOf(node), [&](const Use &use) {
          Layout have = graph.tensors[use.tensor].layout;
          return have->partial == node.lift->partial &&
                 have->combiner == Combiner::Sum;
        });
    if (!lifts)
      return node.lift && chosen->combiner != Combiner::Sum
                 ? layouts.resolved(chosen)
                 : chosen;
    Sharding lifted{{}, node.lift->partial};
    SmallVector<Split, 4> dims = chosen->dims;
    for (Split &split : dims)
      if (llvm::any_of(split.axes,
                       [&](Axis axis) { return lifted.uses(axis); }))
        split = {llvm::filter_to_vector<2>(
            split.axes, [&](Axis axis) { return !lifted.uses(axis); })};
    lifted.dims = dims;
    return layouts.get(lifted);
  }

private:
  Layout chooseByCost() {
    Layout merged = nothing;
    bool anyPending = false;
    for (const Use &use : graph.usesOf(node)) {
      const TensorNode &tensor = graph.tensors[use.tensor];
      if (!use.rule || use.rule->shapeOnly || tensor.isConstant)
        continue;
      anyPending |= !tensor.layout->partial.empty();
      Layout offer = layouts.project(
          rule, *use.rule, tensor.landing ? tensor.landing : tensor.layout);
      addOffer(offer);
      merged = merged ? layouts.merge(merged, offer) : nullptr;
    }
    Layout wished = projectWish();
    Layout wishedToo = merged ? layouts.merge(merged, wished) : nullptr;

    // Elsewhere a wish that is only a slice waits for the last sweep, which
    // grants it if all uses agree.
    bool contracts = rule.work == Work::Contraction;
    bool takesWish = contracts || anyPending;
    if (wishedToo && (contracts || !mayGatherEarly(merged))) {
      if (Layout passing = anyPending ? passPending(legal(merged)) : nullptr)
        return passing;
      return legal(takesWish ? wishedToo : merged);
    }
    if (merged && anyPending)
      if (Layout passing = passPending(legal(merged)))
        return passing;
    addOffer(wished);
    search();
    if (contracts && bestScore.bytesNow > 0)
      tryIdleAxes();
    Layout passing = anyPending ? passPending(best) : nullptr;
    return passing ? passing : best;
  }

  void addOffer(Layout offer) {
    if (offer != nothing && !llvm::is_contained(offers, offer))
      offers.push_back(offer);
  }

  Layout legal(Layout assignment) { return layouts.legalize(rule, assignment); }

  Layout projectWish() {
    for (const TensorNode &result : graph.resultsOf(node))
      if (result.wish && graph.cuts.isAvailable(*result.wish, node.op))
        return layouts.project(rule, Graph::ruleOf(node, result), result.wish);
    return nothing;
  }

  /// Whether the result is wished less split than the operands make it, and is
  /// larger than one of them.
  bool mayGatherEarly(Layout merged) {
    if (merged == nothing || node.resultCount != 1 || node.useCount < 2)
      return false;
    const TensorNode &result = graph.resultsOf(node)[0];
    if (!result.wish)
      return false;
    Layout made = layouts.resolved(graph.getResultLayout(node, result, merged));
    return layouts.bytesSent(
               result.getType(), made,
               layouts.resolved(layouts.fill(result.wish, made))) > 0;
  }

  /// The assignment with the pending axes that can sink through the op, or that
  /// can split it instead; null if there are none.
  Layout passPending(Layout assignment) {
    if (rule.work == Work::Contraction || node.resultCount != 1)
      return nullptr;
    Sharding passing = *assignment;
    SmallVector<unsigned> operands;
    double bytes = 0;
    for (const Use &use : graph.usesOf(node)) {
      if (!mayPassPending(graph, node, use) || use.rule->accumulator)
        continue;
      const TensorNode &tensor = graph.tensors[use.tensor];
      if (operands.empty()) {
        passing.partial = tensor.layout->partial;
        passing.combiner = tensor.layout->combiner;
      }
      llvm::erase_if(passing.partial, [&](Axis axis) {
        return assignment->uses(axis) ||
               tensor.layout->combiner != passing.combiner ||
               !llvm::is_contained(tensor.layout->partial, axis);
      });
      operands.push_back(use.operand->getOperandNumber());
      bytes += getHeldBytes(tensor, *tensor.layout);
    }
    if (passing.partial.empty() ||
        getHeldBytes(graph.resultsOf(node)[0], passing) > bytes ||
        !passesPending(node.op, rule, passing.combiner, operands))
      return nullptr;
    if (passesPendingSafely(node.op, rule, passing.combiner, operands))
      return layouts.get(passing);
    return scatterPending(assignment, passing.partial);
  }

  /// In `sum(pending * x)`, the terms can't be multiplied by an unknown `x`.
  /// But a reduce-scatter resolves them for half the bytes of an all-reduce,
  /// and the split that it leaves costs little to undo after the sum.
  Layout scatterPending(Layout assignment, ArrayRef<Axis> axes) {
    const TensorNode &result = graph.resultsOf(node)[0];
    double smallEnough = estimateBytes(result.getType()) / 4;
    for (auto [position, dim, size] : llvm::enumerate(
             Graph::ruleOf(node, result).dims, result.getType().getShape())) {
      if (dim.factors.size() != 1 || dim.rowsOf >= 0 ||
          (result.wish && !result.wish->dims[position].undecided))
        continue;
      Sharding trial = *assignment;
      Split &split = trial.dims[dim.factors[0]];
      llvm::append_range(split.axes, axes);
      bool isEven =
          ShapedType::isDynamic(size) || size % getGroupSize(split.axes) == 0;
      if (!split.rows && isEven &&
          soonShrinksTo(graph, &node, dim.factors[0], smallEnough))
        return legal(layouts.get(trial));
    }
    return nullptr;
  }

  /// The splits worth trying on a factor: each offer with any of its axes left
  /// out, and any two offers one after the other.
  SmallVector<Split> listOptions(unsigned factor) const {
    constexpr size_t maxAxesToDrop = 3;
    SmallVector<Split> options;
    auto add = [&](const Split &split) {
      if (!llvm::is_contained(options, split))
        options.push_back(split);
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
    return options;
  }

  /// Lower is better, field by field.
  struct Score {
    /// For a contraction, minus the number of devices that share its work.
    int64_t repeatedWork;
    bool dropsLeadingSplit;
    double bytes;
    /// A reshard that can wait may turn out cheaper, or be shared.
    double bytesNow;
    int64_t reducedPieces;
    int64_t fewerPieces;
    auto operator<=>(const Score &) const = default;
  };

  /// What is not wished of the result is as in `usual`, or else as it is made.
  Score score(Layout assignment, Layout usual = nullptr) {
    Score score{0, false, 0, 0, 1, -1};
    score.dropsLeadingSplit =
        graph.keepsLeadingSplits && dropsLeadingSplit(graph, node, assignment);
    for (auto [factor, split] : llvm::zip(rule.factors, assignment->dims)) {
      score.fewerPieces *= getGroupSize(split.axes);
      if (factor.kind != FactorKind::Parallel)
        score.reducedPieces *= getGroupSize(split.axes);
    }
    if (rule.work == Work::Contraction)
      score.repeatedWork = score.fewerPieces;
    SmallVector<std::pair<int, Layout>, 4> paid;
    for (const Use &use : graph.usesOf(node)) {
      std::pair need(use.tensor, graph.getNeed(node, use, assignment));
      if (!llvm::is_contained(paid, need))
        score.bytesNow += graph.getCost(graph.tensors[use.tensor], need.second);
      paid.push_back(need);
    }
    for (const TensorNode &result : graph.resultsOf(node)) {
      RankedTensorType type = result.getType();
      Layout made = graph.getResultLayout(node, result, assignment);
      Layout resolved =
          usual && node.resultCount == 1 ? usual : layouts.resolved(made);
      Layout goal =
          result.wish ? layouts.fill(result.wish, resolved) : resolved;
      double bytes = layouts.bytesSent(type, made, goal);
      if (!made->partial.empty())
        score.bytesNow += bytes;
      else if (bytes > 0)
        score.bytes +=
            bytes * std::min(1.0, result.wishBytes / estimateBytes(type));
    }
    score.bytes += score.bytesNow;
    return score;
  }

  void searchFrom(unsigned factor, Sharding &assignment) {
    if (factor == rule.factors.size()) {
      Layout candidate = legal(layouts.get(assignment));
      Score found = score(candidate);
      if (!best || found < bestScore)
        std::tie(best, bestScore) = std::pair(candidate, found);
      --budget;
      return;
    }
    for (const Split &option : options[factor]) {
      if (budget <= 0 || llvm::any_of(option.axes, [&](Axis axis) {
            return assignment.uses(axis);
          }))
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
  }

  /// When operands must move anyway, an axis along which the op would only be
  /// repeated can make the moving pieces smaller.
  void tryIdleAxes() {
    const TensorNode &result = graph.resultsOf(node)[0];
    Layout goal = layouts.resolved(graph.getResultLayout(node, result, best));
    for (unsigned meshAxis = 0; meshAxis < graph.mesh.getAxisSizes().size();
         ++meshAxis) {
      Axis axis = graph.mesh.getAxis(meshAxis);
      Layout base = best;
      if (axis.size == 1 || base->uses(axis))
        continue;
      for (auto [index, factor] : llvm::enumerate(rule.factors)) {
        if (factor.kind > FactorKind::Reduced || base->dims[index].rows)
          continue;
        Sharding trial = *base;
        trial.dims[index].axes.push_back(axis);
        Layout candidate = legal(layouts.get(trial));
        if (Score found = score(candidate, goal); found.bytes < bestScore.bytes)
          std::tie(best, bestScore) = std::pair(candidate, found);
      }
    }
  }

  Graph &graph;
  Layouts &layouts;
  const Node &node;
  const Rule &rule;
  Layout nothing;
  SmallVector<Layout, 4> offers;

  SmallVector<SmallVector<Split>, 0> options;
  Layout best = nullptr;
  Score bestScore{};
  /// Bounds the candidates per op, which keeps propagation linear.
  int budget = 2048;
};

} // namespace

Layout chooseAssignment(Graph &graph, const Node &node) {
  return Chooser(graph, node).choose();
}

} // namespace serrate
