//===- LoopRevisions.h - What loops should carry ----------------*- C++ -*-===//
//
// Each of these is a revision; see Revisions.h.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_LOOPREVISIONS_H
#define SERRATE_LIB_PROPAGATION_LOOPREVISIONS_H

#include "Propagation/Solution.h"

namespace serrate {

/// A loop carries a tensor split if all that its body does with it takes a
/// slice. The slice then moves on up, to what the loop starts from.
bool splitCarried(const Solution &solution, Hints &hints);

/// A loop that adds a pending sum to what it carries, on each trip, carries the
/// terms instead. They are added up once, after it. So with any other combiner.
bool carryPending(const Solution &solution, Hints &hints);

/// A loop over a split dimension would have each slice sent to all devices. If
/// the split first moves to another dimension, they share the work on it.
bool splitAcrossSlices(const Solution &solution, Hints &hints);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_LOOPREVISIONS_H
