//===- Timeline.h - The memory in use at each time --------------*- C++ -*-===//

#ifndef SERRATE_LIB_SOLVER_TIMELINE_H
#define SERRATE_LIB_SOLVER_TIMELINE_H

#include "Solver/Problem.h"

namespace serrate::solver {

/// A segment tree, so that a change and a look at the peak take log n steps.
class Timeline {
public:
  /// The problem's times must count from 0, as `simplify` leaves them.
  Timeline(const ChoiceProblem &problem, const Choices &choices);

  void add(const ChoiceNode &node, int64_t usage);
  int64_t getPeak() const { return peaks[1]; }
  int64_t findPeakTime() const;
  std::vector<int64_t> listUsages() const;

private:
  size_t leaves = 1;
  /// By tree node: what all its times have in common, and their most with that.
  std::vector<int64_t> shared, peaks;
};

} // namespace serrate::solver

#endif // SERRATE_LIB_SOLVER_TIMELINE_H
