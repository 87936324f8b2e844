//===- Search.h - The fastest solution within a budget ----------*- C++ -*-===//

#ifndef SERRATE_LIB_PROPAGATION_SEARCH_H
#define SERRATE_LIB_PROPAGATION_SEARCH_H

#include "Propagation/Solution.h"
#include "Solver/Problem.h"

namespace serrate {

struct SearchOutcome {
  /// The search's own estimate, which a plan's figure need not match.
  double peakBytes = 0;
  /// The nodes at which it has had to hold the memory down. If there are any, a
  /// larger budget might give a faster solution.
  llvm::SmallVector<int> tightTimes;
  /// Whether a smaller budget might give a smaller solution.
  bool canShrink = false;
  /// For each pair of mesh axes in turn. Empty where it has found none.
  std::vector<solver::Choices> choices;
};

/// Changes all that no annotation has decided, for the least estimated time.
/// It comes as near to `budget` bytes as it can, and starts from an earlier
/// search's `tightTimes`. Its work is counted in steps, so every machine finds
/// the same.
SearchOutcome search(Solution &solution, SizeAnalysis &sizes, double budget,
                     llvm::ArrayRef<int> tightTimes);

/// Makes the same changes to the same solution of an equal function.
void repeatSearch(Solution &solution, SizeAnalysis &sizes,
                  const SearchOutcome &outcome);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_SEARCH_H
