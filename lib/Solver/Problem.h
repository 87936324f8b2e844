//===- Problem.h - Choices, their costs and a memory limit ------*- C++ -*-===//

#ifndef SERRATE_LIB_SOLVER_PROBLEM_H
#define SERRATE_LIB_SOLVER_PROBLEM_H

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace serrate::solver {

/// A cost of this or more rules a choice out, unless every solution has one.
inline constexpr double forbidden = 1e17;

/// For each node, the number of its choice.
using Choices = std::vector<size_t>;

struct ChoiceNode {
  /// Both by choice.
  std::vector<double> costs;
  std::vector<int64_t> usages;
  /// It takes its usage from the time `begin` up to, but not at, `end`.
  int64_t begin = 0, end = 0;
};

struct Edge {
  size_t from = 0, to = 0;
  /// With a row for each choice of `from`.
  std::vector<double> costs;
};

/// No cost or usage is negative, and the usages' sum fits 63 bits.
struct ChoiceProblem {
  double costOf(const Edge &edge, const Choices &choices) const {
    return edge.costs[choices[edge.from] * nodes[edge.to].costs.size() +
                      choices[edge.to]];
  }

  std::vector<ChoiceNode> nodes;
  std::vector<Edge> edges;
  int64_t limit = std::numeric_limits<int64_t>::max();
};

} // namespace serrate::solver

#endif // SERRATE_LIB_SOLVER_PROBLEM_H
