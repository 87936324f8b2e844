//===- Trials.cpp - Judging what the search proposes ----------------------===//

#include "Pipeline/Trials.h"

#include "Cost/ProgramCost.h"
#include "Propagation/Propagate.h"
#include "Transforms/FitMemory.h"
#include "Transforms/Schedule.h"
#include "serrate/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/DebugLog.h"

#define DEBUG_TYPE "serrate-search"

using namespace mlir;

namespace serrate {

DenseMap<StringAttr, Trials::Verdict> Trials::tryOnCopy(ModuleOp module) {
  OwningOpRef<ModuleOp> copy = module.clone();
  // Other threads may be compiling in the same context.
  ScopedDiagnosticHandler silence(
      module.getContext(), [own = llvm::get_threadid()](Diagnostic &ignored) {
        LDBG() << ignored;
        return success(llvm::get_threadid() == own);
      });
  // A peak above the limit is a figure here, and no error. So the last two
  // steps of partitioning are taken below.
  std::optional<double> limit = findMemoryLimit(module);
  NamedAttrList target(module->getAttrOfType<DictionaryAttr>(targetAttrName));
  target.erase("memory_limit");
  target.set("schedules", UnitAttr::get(module.getContext()));
  (*copy)->setAttr(targetAttrName, target.getDictionary(module.getContext()));

  auto improve = [&](Solution &solution, SizeAnalysis &sizes) {
    const Graph &graph = solution.getGraph();
    auto [entry, isNew] =
        contests.try_emplace(func::FuncOp(graph.function).getNameAttr());
    Contest &contest = entry->second;
    if (isNew)
      contest.limit = limit.value_or(graph.model.getHardware().memorySize);
    else if (contest.budget)
      contest.last =
          search(solution, sizes, *contest.budget, contest.last.tightTimes);
  };
  ModuleAnalysisManager analyses(*copy, /*passInstrumentor=*/nullptr);
  PassManager partition(module.getContext());
  partition.enableVerifier(false);
  if (targetHasOp(module, "attention"))
    partition.addPass(createLiftConstantsPass());
  partition.addPass(createPartitionPass());
  DenseMap<StringAttr, Verdict> verdicts;
  if (failed(propagateModule(*copy, analyses, {.improve = improve})) ||
      failed(partition.run(*copy)))
    return verdicts;
  (*copy)->setAttr(targetAttrName, module->getAttr(targetAttrName));
  for (auto function : copy->getOps<func::FuncOp>()) {
    if (!contests.contains(function.getNameAttr()))
      continue;
    if (limit && function.isPublic())
      fitMemory(function, *limit);
    if (failed(schedule(function, limit)))
      continue;
    SizeAnalysis sizes(function);
    FailureOr<CostModel> model = CostModel::of(function, sizes.getMesh());
    if (failed(model))
      continue;
    ProgramCost cost = countCosts(*model, sizes);
    if (cost.seconds && cost.peakBytes)
      verdicts[function.getNameAttr()] = {*cost.seconds, *cost.peakBytes,
                                          cost.communication.expectedBytesSent};
    else
      LDBG() << "the time or the memory is unknown";
  }
  return verdicts;
}

void Trials::Contest::judge(const std::optional<Verdict> &verdict) {
  std::optional<double> tried = std::exchange(budget, std::nullopt);
  if (!verdict || !tried || !best)
    return;
  LDBG() << "a budget of " << *tried << " bytes gives " << verdict->peakBytes
         << " bytes and " << verdict->seconds << " s";
  auto rank = [&](const Verdict &each) {
    return std::pair(std::max(each.peakBytes, limit), each.seconds);
  };
  if (rank(*verdict) < rank(*best))
    std::tie(best, winner) = std::pair(verdict, last);
  bool fits = verdict->peakBytes <= limit;
  if (fits)
    fitting = *tried;
  else
    excessive = std::min(*tried, last.peakBytes);
  // A step of less than this is likely to give the same solution.
  constexpr double leastStep = 1.1, leastRoom = 1.03;
  double room = limit / std::max(verdict->peakBytes, 1.0);
  // The search's own estimate of the memory may be far too high. So if it has
  // been held down in vain, it gets one trial with a free hand.
  if (!fits && !last.canShrink && fitting == 0 && !last.tightTimes.empty() &&
      !std::exchange(hasRunFree, true)) {
    budget = std::numeric_limits<float>::max();
    return;
  }
  if ((fits ? last.tightTimes.empty() || room < leastRoom : !last.canShrink) ||
      excessive < fitting * leastStep)
    return;
  if (fitting > 0 && std::isfinite(excessive))
    budget = std::sqrt(fitting * excessive);
  else
    budget = fits ? fitting * room * leastStep : excessive * room / leastStep;
}

void Trials::run(ModuleOp module) {
  constexpr int maxTrials = 4;
  for (auto [name, verdict] : tryOnCopy(module)) {
    Contest &contest = contests[name];
    contest.swept = contest.best = verdict;
    // The hardware's memory is no reason for a slower plan.
    if (!findMemoryLimit(module))
      contest.limit = std::max(contest.limit, verdict.peakBytes);
    contest.budget = contest.limit;
  }
  auto goesOn = [](const auto &entry) {
    return entry.second.budget.has_value();
  };
  for (int trial = 0; trial <= maxTrials; ++trial) {
    // Before a limit is refused, the least memory that there is gets a trial.
    for (Contest &contest : llvm::make_second_range(contests))
      if (trial == maxTrials && contest.budget)
        contest.budget = contest.best && contest.best->peakBytes > contest.limit
                             ? std::optional(0.0)
                             : std::nullopt;
    if (llvm::none_of(contests, goesOn))
      break;
    DenseMap<StringAttr, Verdict> verdicts = tryOnCopy(module);
    for (auto &[name, contest] : contests) {
      auto found = verdicts.find(name);
      contest.judge(found == verdicts.end() ? std::nullopt
                                            : std::optional(found->second));
    }
  }
}

static void printChanges(raw_ostream &os, const Solution &before,
                         const Solution &after) {
  const Graph &graph = before.getGraph();
  size_t arguments = 0, changedArguments = 0, ops = 0, changedOps = 0;
  for (const Node &node : graph.nodes) {
    if (node.kind == Node::Argument) {
      ++arguments;
      changedArguments +=
          before.annotatedLayoutOf(node) != after.annotatedLayoutOf(node);
    } else if (node.kind == Node::Ruled && !graph.isDeferred(node)) {
      ++ops;
      changedOps +=
          before.choiceOf(node).assignment != after.choiceOf(node).assignment;
    }
  }
  os << "search has changed the shardings of " << changedArguments << " of "
     << arguments << " arguments and " << changedOps << " of " << ops << " ops";
}

void Trials::adoptWinner(Solution &solution, SizeAnalysis &sizes) const {
  func::FuncOp function = solution.getGraph().function;
  const auto *found = contests.find(function.getNameAttr());
  if (found == contests.end())
    return;
  const Contest &contest = found->second;
  std::string text;
  llvm::raw_string_ostream os(text);
  if (!contest.swept || !contest.best) {
    os << "search has changed nothing, since the plan's time or memory is "
          "unknown: it depends on the data, or on an argument that has no "
          "example shape";
  } else if (!contest.winner) {
    os << "search has found no better plan than propagation's";
  } else {
    Solution swept = solution;
    repeatSearch(solution, sizes, *contest.winner);
    printChanges(os, swept, solution);
    const Verdict &before = *contest.swept, &after = *contest.best;
    os << ". The estimated time goes from " << formatSeconds(before.seconds)
       << " to " << formatSeconds(after.seconds);
    if (before.bytesSent && after.bytesSent)
      os << ", what is sent from " << formatBytes(*before.bytesSent) << " to "
         << formatBytes(*after.bytesSent);
    os << ", and the peak from " << formatBytes(before.peakBytes) << " to "
       << formatBytes(after.peakBytes);
  }
  emitRemark(function.getLoc()) << text;
}

} // namespace serrate
