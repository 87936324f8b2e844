//===- Pending.h - Reductions that are resolved late ------------*- C++ -*-===//
//
// A pending sum *sinks* through an op that is linear in it, so that one
// collective after the op does for several before it:
//
//   before                               after
//   %a, %b : partial sum {x}             %c = add %a, %b : partial sum {x}
//   %c = add all_reduce(%a),             all_reduce(%c)
//            all_reduce(%b)
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_PENDING_H
#define SERRATE_LIB_PROPAGATION_PENDING_H

#include "Propagation/Solution.h"

namespace serrate {

/// The assignment with the pending axes of operands that can sink through the
/// op, or that can split it instead; null if there are none.
Layout sinkPending(const Solution &solution, const Node &node,
                   Layout assignment);

/// The assignment with the pending axes that the solution's hints give a sum.
Layout addHintedPending(const Solution &solution, const Node &node,
                        Layout assignment);

/// What the node needs of an operand, with any pending reduction that it takes
/// in.
Layout getPendingNeed(const Solution &solution, const Node &node,
                      const Use &use, Choice choice);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_PENDING_H
