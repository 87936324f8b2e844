//===- Search.h - The fastest solution within a budget ----------*- C++ -*-===//

#ifndef SERRATE_LIB_PROPAGATION_SEARCH_H
#define SERRATE_LIB_PROPAGATION_SEARCH_H

#include "Propagation/Solution.h"

namespace serrate {

/// These are the search's own estimates, which a plan's figures need not match.
struct SearchMemory {
  double peakBytes = 0;
  /// Whether a larger budget might give a faster solution, and whether a
  /// smaller one might give a smaller solution.
  bool isHeldBack = false, canShrink = false;
};

/// Changes all that no annotation has decided, for the least estimated time.
/// It comes as near to `budget` bytes as it can. Its work is counted in steps,
/// so every machine finds the same.
SearchMemory search(Solution &solution, SizeAnalysis &sizes, double budget);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_SEARCH_H
