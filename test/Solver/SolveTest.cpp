//===- SolveTest.cpp - The solver, against trying every solution ----------===//

#include "Solver/Solve.h"
#include "Solver/Incumbent.h"
#include "Solver/Simplify.h"

#include <gtest/gtest.h>

#include <random>

using namespace serrate::solver;

namespace {

/// With repeated edges, loops, empty intervals and forbidden pairs.
ChoiceProblem drawProblem(unsigned seed, size_t nodes, size_t edges) {
  std::mt19937 random(seed);
  auto drawCosts = [&](size_t count) {
    std::vector<double> costs(count);
    for (double &cost : costs)
      cost =
          random() % 16 < seed % 4 ? 1e18 : static_cast<double>(random() % 100);
    return costs;
  };
  ChoiceProblem problem;
  for (size_t at = 0; at < nodes; ++at) {
    ChoiceNode &node = problem.nodes.emplace_back();
    node.costs = drawCosts(1 + random() % 3);
    for (size_t choice = 0; choice < node.costs.size(); ++choice)
      node.usages.push_back(static_cast<int64_t>(random() % 20));
    node.begin = static_cast<int64_t>(random() % 5);
    node.end = node.begin + static_cast<int64_t>(random() % 4);
  }
  for (size_t at = 0; at < edges; ++at) {
    size_t from = random() % nodes, to = random() % nodes;
    problem.edges.push_back({from, to,
                             drawCosts(problem.nodes[from].costs.size() *
                                       problem.nodes[to].costs.size())});
  }
  problem.limit = Timeline(problem, chooseSmallest(problem)).getPeak() +
                  static_cast<int64_t>(random() % 25);
  return problem;
}

double findLeastCost(const ChoiceProblem &problem) {
  double least = std::numeric_limits<double>::infinity();
  Choices choices(problem.nodes.size());
  for (size_t digit = 0; digit < choices.size();) {
    if (Timeline(problem, choices).getPeak() <= problem.limit)
      least = std::min(least, sumCosts(problem, choices));
    for (digit = 0; digit < choices.size() &&
                    ++choices[digit] == problem.nodes[digit].costs.size();
         ++digit)
      choices[digit] = 0;
  }
  return least;
}

Choices solveBriefly(const ChoiceProblem &problem) {
  return solve(problem,
               [](SolverProgress progress) { return progress.work < 300'000; })
      .value_or(Choices());
}

TEST(Solve, StaysWithinTheLimitAndAlmostAlwaysFindsTheLeast) {
  int misses = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    ChoiceProblem problem = drawProblem(seed, 1 + seed % 9, seed % 17);
    Choices choices = solveBriefly(problem);
    ASSERT_EQ(choices.size(), problem.nodes.size()) << seed;
    ASSERT_LE(Timeline(problem, choices).getPeak(), problem.limit) << seed;
    if (double least = findLeastCost(problem); least < forbidden)
      misses += sumCosts(problem, choices) > least ? 1 : 0;
  }
  EXPECT_LE(misses, 3);
}

TEST(Solve, TheSameWorkGivesTheSameChoices) {
  ChoiceProblem problem = drawProblem(4, 200, 500);
  EXPECT_EQ(solveBriefly(problem), solveBriefly(problem));
}

TEST(Solve, SaysIfNothingFits) {
  ChoiceProblem problem{{{{1, 2}, {7, 5}, 0, 3}, {{1}, {4}, 2, 9}}, {}, 8};
  EXPECT_TRUE(solveBriefly(problem).empty());
  problem.limit = 9;
  EXPECT_EQ(solveBriefly(problem), (Choices{1, 0}));
  // An interval does not hold its end.
  problem.nodes[1].begin = 3;
  EXPECT_EQ(solveBriefly(problem), (Choices{0, 0}));
}

} // namespace
