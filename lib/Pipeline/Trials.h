//===- Trials.h - Judging what the search proposes --------------*- C++ -*-===//
//
// The search works with estimates. A *trial* takes its solution through
// partitioning on a copy of the module, and counts the costs as a plan does.
// The first trial is of the sweeps' solution, so the winner is never worse than
// that.
//
// If a trial takes too much memory, the next gives the search a smaller budget,
// and if it leaves some over, a larger one.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PIPELINE_TRIALS_H
#define SERRATE_LIB_PIPELINE_TRIALS_H

#include "Propagation/Search.h"

#include "llvm/ADT/MapVector.h"

namespace serrate {

class Trials {
public:
  /// Leaves the module as it is, and reports nothing: what is wrong with it
  /// shows again when it is propagated.
  void run(mlir::ModuleOp module);

  /// Turns the sweeps' solution into the best that was tried, and says in a
  /// remark what that gains.
  void adoptWinner(Solution &solution, SizeAnalysis &sizes) const;

private:
  /// The figures of a function's plan.
  struct Verdict {
    double seconds = 0, peakBytes = 0;
    Figure bytesSent;
  };

  /// The trials of one function.
  struct Contest {
    void judge(const std::optional<Verdict> &verdict);

    /// The memory that a plan may take.
    double limit = 0;
    /// Empty if the sweeps' solution has no figures.
    std::optional<Verdict> swept, best;
    /// What the search has found in the last trial, and in the best if that is
    /// not the sweeps'.
    SearchOutcome last;
    std::optional<SearchOutcome> winner;
    /// For the next trial, if there is to be one.
    std::optional<double> budget;
    /// The largest budget whose plan has fitted, and the least whose has not.
    double fitting = 0, excessive = HUGE_VAL;
    bool hasRunFree = false;
  };

  /// Returns the verdicts of the functions that have one.
  llvm::DenseMap<mlir::StringAttr, Verdict> tryOnCopy(mlir::ModuleOp module);

  llvm::MapVector<mlir::StringAttr, Contest> contests;
};

} // namespace serrate

#endif // SERRATE_LIB_PIPELINE_TRIALS_H
