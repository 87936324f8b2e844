//===- Check.h - One program, sharded against unsharded ---------*- C++ -*-===//

#ifndef SERRATE_TEST_FUZZ_CHECK_H
#define SERRATE_TEST_FUZZ_CHECK_H

#include "Fuzz/Programs/Generate.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace serrate::fuzz {

struct Verdict {
  enum Kind : uint8_t {
    Agrees,
    /// A verifier refuses the program.
    Invalid,
    /// Both forms end in a run-time error.
    BothFail,
    /// This and all later kinds are faults.
    DoesNotCompile,
    DoesNotRoundTrip,
    BreaksAnnotation,
    OnlyOneFails,
    Differs,
    MissesAnswer,
    PlanDiffers,
    Crashes,
    Hangs,
  };
  Kind kind = Agrees;
  std::string message;

  bool isFault() const { return kind >= DoesNotCompile; }
};

struct CheckOptions {
  bool optimizes = false;
  /// Each stage reads the text that the one before it printed.
  bool roundTrips = false;
  /// The sharded form is compiled for CUDA.
  bool usesCuda = false;
  /// Whether the target has attention, routes and sorts.
  bool hasAllOps = false;
  bool searches = false;
};

/// The program as upstream's canonicalization and fusion leave it, if they
/// leave it valid.
Program optimizeUpstream(Program program);

Verdict check(const Program &program, CheckOptions options);

/// Calls `judge` with `first` to `first + count - 1` in a child process, and
/// returns the verdicts up to and including the first crash or hang.
std::vector<Verdict> runIsolated(uint64_t first, uint64_t count,
                                 llvm::function_ref<Verdict(uint64_t)> judge);

/// The smallest program that was found for which `stillFails` holds.
Program shrink(Program program,
               llvm::function_ref<bool(const Program &)> stillFails);

/// Writes `stem`.mlir and `stem`.npz, for `serrate run`.
llvm::Error save(const Program &program, const std::string &stem);

} // namespace serrate::fuzz

#endif // SERRATE_TEST_FUZZ_CHECK_H
