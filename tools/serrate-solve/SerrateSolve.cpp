//===- SerrateSolve.cpp - The solver, on a problem from a file ------------===//

#include "ReadProblem.h"
#include "Solver/Solve.h"
#include "Support/Files.h"
#include "Support/Limits.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"

#include <chrono>

using namespace llvm;
using namespace serrate;
using Clock = std::chrono::steady_clock;

static Expected<solver::ChoiceProblem> readFile(StringRef path) {
  auto file = MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return errorCodeToError(file.getError());
  return readProblem(dropByteOrderMark(std::move(*file))->getBuffer());
}

static Expected<int> solveFile(StringRef path, double seconds, int64_t steps) {
  Clock::time_point start = Clock::now(), last = start;
  if (!(seconds >= 0) || steps < 0)
    return createStringError("--seconds and --steps can't be negative");
  Expected<solver::ChoiceProblem> problem = readFile(path);
  if (!problem)
    return createFileError(path, problem.takeError());
  int64_t limit = problem->limit;
  bool isFirst = true;
  std::optional<solver::Choices> choices =
      solver::solve(std::move(*problem), [&](solver::SolverProgress progress) {
        if (steps > 0)
          return progress.work < steps;
        // It stops in time for one more slow round, and for printing.
        constexpr double usableShare = 0.98;
        Clock::time_point now = Clock::now(), before = std::exchange(last, now);
        auto spare = std::exchange(isFirst, false) ? Clock::duration()
                                                   : 2 * (now - before);
        return std::chrono::duration<double>(now + spare - start).count() <
               usableShare * seconds;
      });
  if (!choices)
    return createFileError(
        path, createStringError("even the least usages pass the limit of " +
                                Twine(limit)));
  outs() << '[';
  interleaveComma(*choices, outs());
  outs() << "]\n";
  return 0;
}

int main(int argc, char **argv) {
  InitLLVM initLlvm(argc, argv);
  reportLimitsAsErrors("serrate-solve");
  cl::OptionCategory category("Options");
  cl::opt<std::string> path(cl::Positional, cl::Required, cl::desc("FILE.json"),
                            cl::cat(category));
  cl::opt<double> seconds(
      "seconds", cl::init(10), cl::value_desc("N"),
      cl::desc("How long it may take, reading included (default: 10)"),
      cl::cat(category));
  cl::opt<int64_t> steps("steps", cl::value_desc("N"),
                         cl::desc("Stop after this much work instead, with the "
                                  "same result on every machine"),
                         cl::cat(category));
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Prints the cheapest choices that it finds for a "
                              "problem of the IOPDDL contest\n");
  return finishCommand("serrate-solve", solveFile(path, seconds, steps));
}
