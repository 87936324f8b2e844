//===- ReadProblem.h - A problem of the IOPDDL contest ----------*- C++ -*-===//

#ifndef SERRATE_TOOLS_SERRATE_SOLVE_READPROBLEM_H
#define SERRATE_TOOLS_SERRATE_SOLVE_READPROBLEM_H

#include "Solver/Problem.h"

#include "llvm/Support/Error.h"

namespace serrate {

/// An error names the place in the JSON that is wrong.
llvm::Expected<solver::ChoiceProblem> readProblem(llvm::StringRef text);

} // namespace serrate

#endif // SERRATE_TOOLS_SERRATE_SOLVE_READPROBLEM_H
