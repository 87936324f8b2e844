//===- Revisions.h - Sweeping again, with hindsight -------------*- C++ -*-===//
//
// The forward sweep can't see what later ops will need. A *revision* looks at a
// finished solution for one pattern where that may cost, and proposes hints. A
// copy of the solution is swept with them, and the cost model keeps whichever
// of the two sends less. For example, in `(a + p) + q` with p and q pending:
//
//   first solution                       revised
//   %s = add %a, all_reduce(%p)          %s = add make_pending(%a), %p
//   %t = add %s, all_reduce(%q)          %t = all_reduce(add %s, %q)
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_REVISIONS_H
#define SERRATE_LIB_PROPAGATION_REVISIONS_H

#include "Propagation/Solution.h"

namespace serrate {

/// Sweeps, and then tries each revision.
Solution solveBySweeps(const Graph &graph, const Hints &first);

/// Starts an undecided argument cut by rows if any use of it is, since uses
/// that want it whole, such as a mean over all tokens, can work on the pieces.
/// Returns whether it has added a hint.
bool cutArgumentsByRows(const Solution &solution, Hints &hints);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_REVISIONS_H
