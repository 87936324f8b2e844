//===- Simplify.cpp - Drops the choices that no solution has --------------===//

#include "Solver/Simplify.h"

#include "Solver/Timeline.h"

#include <algorithm>
#include <numeric>

namespace serrate::solver {

Choices chooseSmallest(const ChoiceProblem &problem) {
  Choices choices;
  for (const ChoiceNode &node : problem.nodes) {
    size_t best = 0;
    for (size_t at = 1; at < node.costs.size(); ++at)
      if (std::pair(node.usages[at], node.costs[at]) <
          std::pair(node.usages[best], node.costs[best]))
        best = at;
    choices.push_back(best);
  }
  return choices;
}

/// Only a time at which some node begins can be a peak.
static void renumberTimes(ChoiceProblem &problem) {
  std::vector<int64_t> times;
  for (const ChoiceNode &node : problem.nodes)
    if (node.begin < node.end)
      times.push_back(node.begin);
  std::ranges::sort(times);
  times.erase(std::ranges::unique(times).begin(), times.end());
  for (ChoiceNode &node : problem.nodes)
    for (int64_t *time : {&node.begin, &node.end})
      *time = std::ranges::lower_bound(times, *time) - times.begin();
}

static void foldLoops(ChoiceProblem &problem) {
  for (const Edge &edge : problem.edges) {
    std::vector<double> &costs = problem.nodes[edge.from].costs;
    for (size_t at = 0; edge.from == edge.to && at < costs.size(); ++at)
      costs[at] += edge.costs[at * costs.size() + at];
  }
  std::erase_if(problem.edges,
                [](const Edge &edge) { return edge.from == edge.to; });
}

/// Drops a choice that is forbidden with each choice of some neighbour, until
/// there is none. Returns whether every node has a choice left.
static bool dropUnsupported(const ChoiceProblem &problem,
                            std::vector<Choices> &kept) {
  std::vector<std::vector<const Edge *>> edgesOf(kept.size());
  for (const Edge &edge : problem.edges)
    for (size_t node : {edge.from, edge.to})
      edgesOf[node].push_back(&edge);
  std::vector<size_t> changed(kept.size());
  std::iota(changed.begin(), changed.end(), 0);
  std::vector<bool> isListed(kept.size(), true);
  while (!changed.empty()) {
    size_t node = changed.back();
    changed.pop_back();
    isListed[node] = false;
    if (kept[node].empty())
      return false;
    for (const Edge *edge : edgesOf[node]) {
      size_t other = edge->from + edge->to - node;
      size_t columns = problem.nodes[edge->to].costs.size();
      auto lacksPartner = [&](size_t theirs) {
        return std::ranges::all_of(kept[node], [&](size_t own) {
          return edge->costs[edge->from == node ? own * columns + theirs
                                                : theirs * columns + own] >=
                 forbidden;
        });
      };
      if (std::erase_if(kept[other], lacksPartner) > 0 && !isListed[other]) {
        isListed[other] = true;
        changed.push_back(other);
      }
    }
  }
  return true;
}

template <typename Number>
static std::vector<Number> pick(const std::vector<Number> &all,
                                const Choices &kept) {
  std::vector<Number> picked;
  for (size_t at : kept)
    picked.push_back(all[at]);
  return picked;
}

static Choices listAllowed(const ChoiceNode &node, double mostCost) {
  Choices allowed;
  for (size_t at = 0; at < node.costs.size(); ++at)
    if (node.costs[at] < mostCost)
      allowed.push_back(at);
  return allowed;
}

static bool canFit(const ChoiceProblem &problem,
                   const std::vector<Choices> &kept) {
  Choices smallest;
  for (size_t node = 0; node < kept.size(); ++node)
    smallest.push_back(std::ranges::min(kept[node], {}, [&](size_t at) {
      return problem.nodes[node].usages[at];
    }));
  return Timeline(problem, smallest).getPeak() <= problem.limit;
}

std::optional<Simplified> simplify(ChoiceProblem problem) {
  renumberTimes(problem);
  foldLoops(problem);
  std::vector<Choices> kept, all;
  for (const ChoiceNode &node : problem.nodes) {
    kept.push_back(listAllowed(node, forbidden));
    all.push_back(listAllowed(node, std::numeric_limits<double>::infinity()));
  }
  if (!canFit(problem, all))
    return std::nullopt;
  if (!dropUnsupported(problem, kept) || !canFit(problem, kept))
    kept = all;
  for (Edge &edge : problem.edges) {
    std::vector<double> costs;
    costs.reserve(kept[edge.from].size() * kept[edge.to].size());
    for (size_t row : kept[edge.from])
      for (size_t column : kept[edge.to])
        costs.push_back(std::min(
            forbidden, edge.costs[row * all[edge.to].size() + column]));
    edge.costs = std::move(costs);
  }
  for (size_t at = 0; at < kept.size(); ++at) {
    ChoiceNode &node = problem.nodes[at];
    node.usages = pick(node.usages, kept[at]);
    node.costs = pick(node.costs, kept[at]);
    for (double &cost : node.costs)
      cost = std::min(cost, forbidden);
  }
  return Simplified{std::move(problem), std::move(kept)};
}

} // namespace serrate::solver
