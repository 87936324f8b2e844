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
  constexpr int patience = 10;
  constexpr int64_t maxWork = 800'000'000;
  double best = HUGE_VAL;
  int stalls = 0;
  return solver::solve(std::move(problem), [&](solver::SolverProgress now) {
    LDBG(2) << now.work << " steps give " << now.cost << " ns";
    stalls = now.cost < best * 0.999 ? 0 : stalls + 1;
    best = stalls == 0 ? now.cost : best;
    return stalls < patience && now.work < maxWork;
  });
}

static solver::Choices chooseWithin(const ChoiceModel &model, double budget,
                                    SearchOutcome &outcome) {
  // Few moments are ever the peak. So the memory is held down only at those
  // where a solution has passed the budget.
  constexpr int maxSolves = 4;
  constexpr double slack = 1.02;
  double least = std::max(model.findPeak(nullptr).bytes * slack, 1.0);
  outcome.canShrink = budget > least;
  budget = std::max(budget, least);
  solver::Choices best;
  for (int solves = 0; solves < maxSolves; ++solves) {
    std::optional<solver::Choices> found =
        solveBriefly(model.getProblem(outcome.tightTimes, budget));
    if (!found)
      break;
    ChoiceModel::HighestUsage peak = model.findPeak(&*found);
    LDBG() << found->size() << " variables hold " << peak.bytes << " of "
           << budget << " bytes at node " << peak.time;
    if (best.empty() || peak.bytes < outcome.peakBytes)
      std::tie(best, outcome.peakBytes) = std::pair(*found, peak.bytes);
    if (peak.bytes <= budget * slack ||
        llvm::is_contained(outcome.tightTimes, peak.time))
      break;
    outcome.tightTimes.push_back(peak.time);
  }
  return best;
}

/// Alternatives multiply with each axis, so a step takes at most two. With
/// more, it goes once round them all, and lets the first pair answer the rest.
static void forEachStep(Solution &solution, SizeAnalysis &sizes,
                        function_ref<solver::Choices(ChoiceModel &)> choose) {
  const Graph &graph = solution.getGraph();
  SmallVector<Axis> axes;
  for (unsigned number = 0; number < graph.mesh.getAxisSizes().size(); ++number)
    if (Axis axis = graph.mesh.getAxis(number); axis.size > 1)
      axes.push_back(axis);
  if (axes.empty() || graph.nodes.empty())
    return;
  Footprints footprints(graph, sizes);
  size_t steps = axes.size() <= 2 ? 1 : axes.size() + 1;
  for (size_t step = 0; step < steps; ++step) {
    SmallVector<Axis> dealt{axes[step % axes.size()]};
    if (axes.size() > 1)
      dealt.push_back(axes[(step + 1) % axes.size()]);
    llvm::sort(dealt, inMeshOrder);
    ChoiceModel model(solution, footprints, dealt);
    if (solver::Choices choices = choose(model); !choices.empty())
      model.apply(choices, solution);
  }
  solution.isSearched = true;
}

SearchOutcome search(Solution &solution, SizeAnalysis &sizes, double budget,
                     ArrayRef<int> tightTimes) {
  SearchOutcome outcome{.tightTimes = SmallVector<int>(tightTimes)};
  forEachStep(solution, sizes, [&](const ChoiceModel &model) {
    return outcome.choices.emplace_back(chooseWithin(model, budget, outcome));
  });
  return outcome;
}

void repeatSearch(Solution &solution, SizeAnalysis &sizes,
                  const SearchOutcome &outcome) {
  size_t step = 0;
  forEachStep(solution, sizes,
              [&](const ChoiceModel &) { return outcome.choices[step++]; });
}

} // namespace serrate
