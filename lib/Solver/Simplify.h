//===- Simplify.h - Drops the choices that no solution has ------*- C++ -*-===//

#ifndef SERRATE_LIB_SOLVER_SIMPLIFY_H
#define SERRATE_LIB_SOLVER_SIMPLIFY_H

#include "Solver/Problem.h"

#include <optional>

namespace serrate::solver {

struct Simplified {
  /// Its times count from 0 without gaps, and no edge joins a node to itself.
  ChoiceProblem problem;
  /// By node, the first numbers of the choices that are left.
  std::vector<Choices> kept;
};

/// Nothing if no choices stay within the limit.
std::optional<Simplified> simplify(ChoiceProblem problem);

/// The least usage of each node, and so the lowest peak of all.
Choices chooseSmallest(const ChoiceProblem &problem);

} // namespace serrate::solver

#endif // SERRATE_LIB_SOLVER_SIMPLIFY_H
