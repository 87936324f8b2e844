//===- Search.cpp - The fastest solution within a budget ------------------===//

#include "Propagation/Search.h"

#include "Propagation/ChoiceModel.h"
#include "Solver/Solve.h"

#include "llvm/Support/DebugLog.h"

#define DEBUG_TYPE "serrate-search"

using namespace mlir;

namespace serrate {

/// Gives up when some rounds in a row have found nothing better.
static std::optional<solver::Choices>
solveBriefly(solver::ChoiceProblem problem) {
  constexpr int patience = 24;
  constexpr int64_t maxWork = 1'500'000'000;
  double best = HUGE_VAL;
  int stalls = 0;
  return solver::solve(std::move(problem), [&](solver::SolverProgress now) {
    stalls = now.cost < best * 0.999 ? 0 : stalls + 1;
    best = stalls == 0 ? now.cost : best;
    return stalls < patience && now.work < maxWork;
  });
}

static SearchMemory searchAlong(ArrayRef<Axis> axes, Solution &solution,
                                Footprints &footprints, double budget) {
  // Few moments are ever the peak. So the memory is held down only at those
  // where a solution has passed the budget.
  constexpr size_t maxTimes = 5;
  constexpr double slack = 1.02;
  ChoiceModel model(solution, footprints, axes);
  double least = std::max(model.findPeak(nullptr).bytes * slack, 1.0);
  SearchMemory memory{.canShrink = budget > least};
  budget = std::max(budget, least);
  SmallVector<int> times;
  std::optional<solver::Choices> best;
  while (std::optional<solver::Choices> found =
             solveBriefly(model.getProblem(times, budget))) {
    ChoiceModel::Peak peak = model.findPeak(&*found);
    LDBG() << found->size() << " variables hold " << peak.bytes << " of "
           << budget << " bytes at node " << peak.time;
    if (!best || peak.bytes < memory.peakBytes)
      std::tie(best, memory.peakBytes) = std::pair(found, peak.bytes);
    if (peak.bytes <= budget * slack || times.size() == maxTimes ||
        llvm::is_contained(times, peak.time))
      break;
    times.push_back(peak.time);
  }
  memory.isHeldBack = !times.empty();
  if (best)
    model.apply(*best, solution);
  return memory;
}

SearchMemory search(Solution &solution, SizeAnalysis &sizes, double budget) {
  const Graph &graph = solution.getGraph();
  SmallVector<Axis> axes;
  for (unsigned number = 0; number < graph.mesh.getAxisSizes().size(); ++number)
    if (Axis axis = graph.mesh.getAxis(number); axis.size > 1)
      axes.push_back(axis);
  if (axes.empty() || graph.nodes.empty())
    return {};
  Footprints footprints(graph, sizes);
  if (axes.size() <= 2)
    return searchAlong(axes, solution, footprints, budget);
  // Alternatives multiply with each axis, so it takes two at a time. It goes
  // once round them all, and then lets the first pair answer the others.
  SearchMemory memory;
  for (size_t step = 0; step <= axes.size(); ++step) {
    std::array pair{axes[step % axes.size()], axes[(step + 1) % axes.size()]};
    llvm::sort(pair, inMeshOrder);
    memory = searchAlong(pair, solution, footprints, budget);
  }
  return memory;
}

} // namespace serrate
