//===- Solve.h - The cheapest choices within the limit ----------*- C++ -*-===//
//
// Memory gets a price for each time, and the problem is solved without its
// limit. The prices rise where that solution takes too much, and fall where it
// leaves some over. The best solution within the limit takes over what it can
// of each, and is also solved again itself, with a random part of its nodes
// held fixed.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_SOLVER_SOLVE_H
#define SERRATE_LIB_SOLVER_SOLVE_H

#include "Solver/Problem.h"

#include <functional>
#include <optional>

namespace serrate::solver {

struct SolverProgress {
  /// About how many costs have been read. It does not depend on the machine.
  int64_t work = 0;
  /// That of the best solution so far.
  double cost = 0;
};

/// Improves its solution while `goesOn` says so, or until it knows that none is
/// cheaper. If that goes by the work alone, every machine gives the same one.
/// Nothing if no choices stay within the limit.
std::optional<Choices> solve(ChoiceProblem problem,
                             const std::function<bool(SolverProgress)> &goesOn);

} // namespace serrate::solver

#endif // SERRATE_LIB_SOLVER_SOLVE_H
