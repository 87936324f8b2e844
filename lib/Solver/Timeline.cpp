//===- Timeline.cpp - The memory in use at each time ----------------------===//

#include "Solver/Timeline.h"

#include <algorithm>
#include <bit>

namespace serrate::solver {

Timeline::Timeline(const ChoiceProblem &problem, const Choices &choices) {
  for (const ChoiceNode &node : problem.nodes)
    leaves = std::max(leaves, std::bit_ceil(static_cast<size_t>(node.end)));
  shared.resize(2 * leaves);
  peaks.resize(2 * leaves);
  for (size_t at = 0; at < choices.size(); ++at)
    add(problem.nodes[at], problem.nodes[at].usages[choices[at]]);
}

void Timeline::add(const ChoiceNode &node, int64_t usage) {
  if (usage == 0 || node.begin >= node.end)
    return;
  size_t first = leaves + node.begin, last = leaves + node.end - 1;
  auto cover = [&](size_t at) {
    shared[at] += usage;
    peaks[at] += usage;
  };
  for (size_t low = first, high = last + 1; low < high; low /= 2, high /= 2) {
    if (low % 2 == 1)
      cover(low++);
    if (high % 2 == 1)
      cover(--high);
  }
  for (first /= 2, last /= 2; first > 0; first /= 2, last /= 2)
    for (size_t at : {first, last})
      peaks[at] = shared[at] + std::max(peaks[2 * at], peaks[2 * at + 1]);
}

int64_t Timeline::findPeakTime() const {
  size_t at = 1;
  while (at < leaves)
    at = 2 * at + (peaks[2 * at + 1] > peaks[2 * at] ? 1 : 0);
  return static_cast<int64_t>(at - leaves);
}

std::vector<int64_t> Timeline::listUsages() const {
  std::vector<int64_t> sums = shared;
  for (size_t at = 2; at < sums.size(); ++at)
    sums[at] += sums[at / 2];
  return {sums.begin() + static_cast<std::ptrdiff_t>(leaves), sums.end()};
}

} // namespace serrate::solver
