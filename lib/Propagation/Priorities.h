//===- Priorities.h - Annotations that spread in turn -----------*- C++ -*-===//
//
// The graph is solved once for each priority. Dimensions with later ones are
// hidden, and what the earlier ones have decided can only be split further. In
//
//   %y = add %a : [{x}p1, {}], %b : [{}, {x}]
//
// the first turn sees %a as whole, and gives %y the layout [{}, {x}]. The
// second can't take that back, so it is %a that moves.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_PRIORITIES_H
#define SERRATE_LIB_PROPAGATION_PRIORITIES_H

#include "Propagation/Solution.h"

namespace serrate {

/// Leaves the graph's annotations without their priorities.
Solution solveByPriorities(Graph &graph);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_PRIORITIES_H
