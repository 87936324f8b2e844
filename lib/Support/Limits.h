//===- Limits.h - Running out of memory, stack or disk ----------*- C++ -*-===//

#ifndef SERRATE_LIB_SUPPORT_LIMITS_H
#define SERRATE_LIB_SUPPORT_LIMITS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace serrate {

/// MLIR recurses on chains of attributes and expressions, which brackets don't
/// bound. Only the pages that are reached take memory. Returns what `run` does,
/// or an error if its thread can't start.
llvm::Expected<int>
runOnLargeStack(llvm::function_ref<llvm::Expected<int>()> run);

/// For a command, after `InitLLVM`, whose handlers take every limit of the
/// process for a crash. From now on, running out of memory or processor time is
/// an error of `command` that removes its partial files and exits with 1, and a
/// write past the limit of a file's size simply fails.
void reportLimitsAsErrors(llvm::StringLiteral command);

/// Flushes the standard streams, and returns the exit code: `status`, or 1
/// after printing an error. Under a limit on memory it exits with that code.
int finishCommand(llvm::StringRef command, llvm::Expected<int> status);

} // namespace serrate

#endif // SERRATE_LIB_SUPPORT_LIMITS_H
