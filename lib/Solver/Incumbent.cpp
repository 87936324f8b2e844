//===- Incumbent.cpp - The best solution so far ---------------------------===//

#include "Solver/Incumbent.h"

#include <algorithm>
#include <tuple>

namespace serrate::solver {

double sumCosts(const ChoiceProblem &problem, const Choices &choices,
                double ifForbidden) {
  double sum = 0;
  auto add = [&](double cost) { sum += cost < forbidden ? cost : ifForbidden; };
  for (size_t node = 0; node < choices.size(); ++node)
    add(problem.nodes[node].costs[choices[node]]);
  for (const Edge &edge : problem.edges)
    add(problem.costOf(edge, choices));
  return sum;
}

Incumbent::Incumbent(const ChoiceProblem &problem, Choices first)
    : problem(problem), edgesOf(first.size()), choices(std::move(first)),
      timeline(problem, choices), cost(sumCosts(problem, choices)) {
  for (const Edge &edge : problem.edges)
    for (size_t node : {edge.from, edge.to})
      edgesOf[node].push_back(&edge);
}

std::vector<Incumbent::Part> Incumbent::findParts(const Choices &other) const {
  std::vector<Part> parts;
  std::vector<bool> isSeen(choices.size());
  auto reach = [&](size_t node) {
    isSeen[node] = true;
    parts.back().nodes.emplace_back(node, other[node]);
  };
  for (size_t first = 0; first < choices.size(); ++first) {
    if (isSeen[first] || choices[first] == other[first])
      continue;
    Part &part = parts.emplace_back();
    reach(first);
    for (size_t next = 0; next < part.nodes.size(); ++next) {
      size_t node = part.nodes[next].first;
      part.cost += problem.nodes[node].costs[other[node]] -
                   problem.nodes[node].costs[choices[node]];
      for (const Edge *edge : edgesOf[node]) {
        size_t neighbour = edge->from + edge->to - node;
        bool differs = choices[neighbour] != other[neighbour];
        if (!differs || node < neighbour)
          part.cost +=
              problem.costOf(*edge, other) - problem.costOf(*edge, choices);
        if (differs && !isSeen[neighbour])
          reach(neighbour);
      }
    }
  }
  std::ranges::sort(parts, {}, [](const Part &part) {
    return std::pair(part.cost, part.nodes[0].first);
  });
  return parts;
}

void Incumbent::flip(Part &part) {
  for (auto &[number, choice] : part.nodes) {
    const ChoiceNode &node = problem.nodes[number];
    timeline.add(node, node.usages[choice] - node.usages[choices[number]]);
    std::swap(choice, choices[number]);
  }
  part.cost = -part.cost;
  part.isFlipped = !part.isFlipped;
}

void Incumbent::takeWhatFits(std::vector<Part> &parts) {
  for (Part &part : parts) {
    // One that costs nothing is taken too, since other moves may open from
    // there.
    if (part.cost > 0 || (part.cost == 0 && part.isFlipped))
      continue;
    int64_t mostUsage = part.cost < 0 ? problem.limit : timeline.getPeak();
    flip(part);
    if (timeline.getPeak() > mostUsage)
      flip(part);
  }
}

/// Flips the parts that lower the peak most cheaply. Returns whether all fits.
bool Incumbent::makeRoom(std::vector<Part> &parts) {
  std::vector<bool> isUsed(parts.size());
  constexpr int maxPeaks = 32;
  for (int peaks = 0; peaks < maxPeaks && timeline.getPeak() > problem.limit;
       ++peaks) {
    int64_t time = timeline.findPeakTime(),
            excess = timeline.getPeak() - problem.limit;
    std::vector<std::tuple<double, size_t, int64_t>> offers;
    for (size_t at = 0; at < parts.size(); ++at) {
      int64_t freed = 0;
      for (auto [number, choice] : parts[at].nodes)
        if (const ChoiceNode &node = problem.nodes[number];
            node.begin <= time && time < node.end)
          freed += node.usages[choices[number]] - node.usages[choice];
      if (freed > 0 && !isUsed[at])
        offers.emplace_back(parts[at].cost /
                                static_cast<double>(std::min(freed, excess)),
                            at, freed);
    }
    std::ranges::sort(offers);
    for (auto [price, at, freed] : offers)
      if (excess > 0) {
        flip(parts[at]);
        isUsed[at] = true;
        excess -= freed;
      }
    if (excess > 0)
      return false;
  }
  return timeline.getPeak() <= problem.limit;
}

void Incumbent::learnFrom(const Choices &other) {
  std::vector<Part> parts = findParts(other);
  takeWhatFits(parts);
  // A saving that needs memory may be worth a dearer part that frees some.
  if (std::ranges::any_of(parts,
                          [](const Part &part) { return part.cost < 0; })) {
    for (Part &part : parts) {
      part.isFlipped = false;
      if (part.cost < 0)
        flip(part);
    }
    bool fits = makeRoom(parts);
    if (fits)
      takeWhatFits(parts);
    double saved = 0;
    for (const Part &part : parts)
      saved += part.isFlipped ? part.cost : 0;
    for (Part &part : parts)
      if (part.isFlipped && (!fits || saved <= 0))
        flip(part);
  }
  cost = sumCosts(problem, choices);
}

} // namespace serrate::solver
