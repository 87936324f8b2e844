//===- Solve.cpp - The cheapest choices within the limit ------------------===//

#include "Solver/Solve.h"

#include "Solver/Incumbent.h"
#include "Solver/MessagePassing.h"
#include "Solver/Simplify.h"

#include <algorithm>
#include <array>
#include <random>

namespace serrate::solver {
namespace {

class Search {
public:
  explicit Search(const ChoiceProblem &problem)
      : problem(problem), base(problem), best(problem, chooseSmallest(problem)),
        relaxed(best.getChoices()),
        timePrices(Timeline(problem, relaxed).listUsages().size()) {
    base.mergeFollowers();
    base.eliminateUnpriced(problem);
  }

  Choices run(const std::function<bool(SolverProgress)> &goesOn) {
    do {
      if (solveRelaxed())
        break;
      improveBest();
      ++round;
    } while (goesOn({work, best.getCost()}));
    return best.getChoices();
  }

private:
  /// The standard fixes the generator's numbers, but not those of a
  /// distribution.
  double drawShare() { return static_cast<double>(random() >> 11) * 0x1p-53; }

  std::vector<double> priceNodes(double scale) const {
    std::vector<double> sums{0}, prices;
    for (double price : timePrices)
      sums.push_back(sums.back() + price);
    for (const ChoiceNode &node : problem.nodes)
      prices.push_back(node.begin < node.end
                           ? scale * (sums[node.end] - sums[node.begin])
                           : 0);
    return prices;
  }

  /// Holds random nodes at their choices until all others can be eliminated.
  void finish(Network &network, Choices &choices) {
    std::vector<std::pair<double, size_t>> left;
    for (size_t node = 0; node < choices.size(); ++node)
      if (network.isLeft(node))
        left.emplace_back(
            drawShare() / static_cast<double>(network.getDegree(node)), node);
    std::ranges::sort(left);
    for (auto [rank, node] : left)
      if (network.isLeft(node)) {
        network.fix(node, choices[node]);
        network.eliminate();
      }
    network.complete(choices);
    work += network.getWork() + 64 * std::ssize(choices);
  }

  /// Returns whether no solution is cheaper than the best.
  bool solveRelaxed() {
    Network network = base;
    network.addPrices(problem, priceNodes(1));
    network.eliminate();
    int64_t passed = messages.run(network, round == 0 ? 50 : 3, relaxed);
    work += passed;
    finish(network, relaxed);
    best.learnFrom(relaxed);
    adjustPrices(sumCosts(problem, relaxed, /*ifForbidden=*/0));
    return round == 0 && passed == 0 &&
           best.getCost() <= sumCosts(problem, relaxed);
  }

  /// A subgradient step, as long as Polyak's rule has it. The `cost` leaves out
  /// what is forbidden, which would drown the rest.
  void adjustPrices(double cost) {
    std::vector<int64_t> usages = Timeline(problem, relaxed).listUsages();
    auto limit = static_cast<double>(problem.limit);
    std::vector<double> slopes;
    double bound = cost, squares = 0;
    for (size_t time = 0; time < usages.size(); ++time) {
      auto excess = static_cast<double>(usages[time] - problem.limit);
      bound += timePrices[time] * excess;
      double slope = slopes.emplace_back(
          excess < 0 && timePrices[time] == 0 ? 0 : std::min(excess, limit));
      squares += slope * slope;
    }
    if (squares == 0)
      return;
    constexpr int patience = 10;
    if (bound > bestBound) {
      bestBound = bound;
      stalls = 0;
    } else if (++stalls == patience) {
      stalls = 0;
      // Short steps only repeat themselves, so then it starts over.
      if ((stepShare /= 2) < 1e-3) {
        stepShare = 1;
        bestBound = 0;
      }
    }
    double goal =
        std::min(best.getCost(), 2 * std::max({bestBound, bound, 1.0}));
    double step = stepShare * std::max(goal - bound, 0.01 * goal) / squares;
    for (size_t time = 0; time < slopes.size(); ++time)
      timePrices[time] = std::max(0.0, timePrices[time] + step * slopes[time]);
  }

  void improveBest() {
    constexpr std::array scales{0.0, 0.25, 0.5, 0.8, 1.0, 1.25, 2.0, 4.0};
    constexpr std::array fixedShares{0.0, 0.0, 0.03, 0.1, 0.3};
    Network network = base;
    network.addPrices(problem, priceNodes(scales[random() % scales.size()]));
    Choices choices = best.getChoices();
    double share = fixedShares[random() % fixedShares.size()];
    for (size_t node = 0; node < choices.size(); ++node)
      if (network.isLeft(node) && drawShare() < share)
        network.fix(node, choices[node]);
    network.eliminate();
    finish(network, choices);
    best.learnFrom(choices);
  }

  const ChoiceProblem &problem;
  Network base;
  MessagePassing messages;
  Incumbent best;
  Choices relaxed;
  std::vector<double> timePrices;
  double bestBound = 0, stepShare = 1;
  int stalls = 0;
  int64_t round = 0, work = 0;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the result must be
  // repeatable.
  std::mt19937_64 random;
};

} // namespace

std::optional<Choices>
solve(ChoiceProblem problem,
      const std::function<bool(SolverProgress)> &goesOn) {
  std::optional<Simplified> simple = simplify(std::move(problem));
  if (!simple)
    return std::nullopt;
  Choices choices = Search(simple->problem).run(goesOn);
  for (size_t node = 0; node < choices.size(); ++node)
    choices[node] = simple->kept[node][choices[node]];
  return choices;
}

} // namespace serrate::solver
