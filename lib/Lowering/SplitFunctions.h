//===- SplitFunctions.h - Long functions as a row of short ones -*- C++ -*-===//
//
// LLVM's time for a function grows with its length times the number of values
// that are live in it, and a model's entry point has thousands of both. So it
// becomes a row of calls to short *stretches*. A value that a later stretch
// needs waits in a frame in memory.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_SPLITFUNCTIONS_H
#define SERRATE_LIB_LOWERING_SPLITFUNCTIONS_H

#include "llvm/IR/Module.h"

namespace serrate::lowering {

/// Splits each long function that is no kernel, between its loops and branches.
void splitLongFunctions(llvm::Module &module);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_SPLITFUNCTIONS_H
