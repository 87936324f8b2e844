//===- Sweeps.h - Deciding every layout in linear time ----------*- C++ -*-===//
//
// Forward, each op takes the cheapest choice that its operands and its wish
// offer. Backward, a slice that all uses of a tensor take, its *demand*, moves
// up into the op that makes it:
//
//   after the forward sweep              after the backward sweep
//   %x : [{}]                            %x : [{data}]
//   %y = exp %x : [{}]                   %y = exp %x : [{data}]
//   return reshard(%y) : [{data}]        return %y
//
// Ops that only check a tensor have no say in that, and follow it afterwards.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_SWEEPS_H
#define SERRATE_LIB_PROPAGATION_SWEEPS_H

#include "Propagation/Solution.h"

namespace serrate {

/// Makes all of a solution's decisions anew, following its hints.
void sweep(Solution &solution);

/// Gives a deferred tensor the layout that costs nothing, as an offer to its
/// users.
void offerDeferred(Solution &solution, const Node &node);

/// Brings binders and copies into line with all other decisions.
void findCopies(Solution &solution);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_SWEEPS_H
