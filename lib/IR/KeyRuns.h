//===- KeyRuns.h - The distinct keys of a vector ----------------*- C++ -*-===//
//
// For a table of 8 rows on 2 devices, and the ids 5 1 5 2:
//
//   keys     1 2 | 5 5        the first two are for device 0
//   runs     0 1 | 2 2        so it gets the keys 1 2, and device 1 gets 5
//   slots    2 0 2 1          each id's place among the three answers
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_IR_KEYRUNS_H
#define SERRATE_LIB_IR_KEYRUNS_H

#include "IR/Expander.h"

namespace serrate {

/// A vector of keys, sorted. A *run* is some adjacent keys that are equal.
struct KeyRuns {
  /// The keys from `bounds[i]` up to `bounds[i + 1]` are for device `i`. Those
  /// from the last bound on are for none, and no key is negative.
  KeyRuns(Expander &emit, mlir::Value unsorted, mlir::Value bounds);

  /// The key of each of the first `count` runs.
  mlir::Value listRunKeys(Expander &emit, mlir::Value count) const;
  /// The run of each key, in the order in which they were given.
  mlir::Value listSlots(Expander &emit) const;

  /// For each key: itself, where it was, whether it starts a run, and its run.
  mlir::Value keys, order, starts, runs;
  /// Where the keys, and the runs, for each device begin.
  mlir::Value keyPosts, runPosts;
};

/// A count that comes from the data, and that can't exceed `most`. A plan
/// expects `most` divided by `shares`.
mlir::Value boundCount(Expander &emit, mlir::Value count, Expander::Size most,
                       int64_t shares = 1);

} // namespace serrate

#endif // SERRATE_LIB_IR_KEYRUNS_H
