//===- RewritePass.cpp - What the rewrites have in common -----------------===//

#include "Transforms/RewritePass.h"

#include "IR/ControlFlow.h"
#include "IR/DeclaredRule.h"
#include "IR/Prefetch.h"
#include "IR/Stage.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/Debug.h"

#include <map>
#include <mutex>

using namespace mlir;

namespace serrate {
namespace {

struct ErasureListener : RewriterBase::Listener {
  void notifyOperationErased(Operation *op) override { onErase(op); }

  std::function<void(Operation *)> onErase;
};

} // namespace

/// A declared rule describes the op as it is, so the op must stay so.
static bool isRewritable(Operation *op, ModuleOp module) {
  while (!getDeclaredRule(op)) {
    op = op->getParentOp();
    if (isa<func::FuncOp>(op))
      return op->getParentOp() == module;
    if (!isControlFlow(op))
      break;
  }
  return false;
}

OpPassManager
RewritePass::buildSteps(ArrayRef<std::unique_ptr<Pass> (*)()> steps) {
  OpPassManager manager(ModuleOp::getOperationName());
  for (auto create : steps) {
    std::unique_ptr<Pass> step = create();
    static_cast<RewritePass &>(*step).isStep = true;
    manager.addPass(std::move(step));
  }
  return manager;
}

void RewritePass::forEach(NameFilter filter,
                          function_ref<void(Operation *)> visit) {
  auto &list = getAnalysis<OpList>();
  llvm::BitVector selected = list.select(filter);
  if (selected.none())
    return;
  auto old = std::exchange(list.entries, {});
  list.entries.reserve(old.size());
  // A new op may get an erased one's address, so this notes how many entries
  // there were at the time. Only those can stand for the erased op.
  DenseMap<Operation *, size_t> erased;
  ErasureListener listener;
  listener.onErase = [&](Operation *op) {
    erased[op] = list.entries.size();
    forget(op);
  };
  auto getSelected = [&](size_t index) {
    return index < old.size() && selected[old[index].second] ? old[index].first
                                                             : nullptr;
  };
  auto getLive = [&](size_t index) {
    Operation *op = getSelected(index);
    return op && !erased.contains(op) ? op : nullptr;
  };
  for (size_t index = 0; index < old.size(); ++index) {
    prefetchWithBodies(getSelected(index + 3 * prefetchDistance),
                       getLive(index + 2 * prefetchDistance),
                       getLive(index + prefetchDistance));
    auto [op, name] = old[index];
    if (erased.contains(op))
      continue;
    if (selected[name] && isRewritable(op, getOperation())) {
      Operation *previous = op->getPrevNode();
      visit(op);
      for (Operation *added = previous ? previous->getNextNode()
                                       : &op->getBlock()->front();
           added != op; added = added->getNextNode())
        list.append(added);
    }
    if (!std::exchange(isVisitedReplaced, false)) {
      list.entries.emplace_back(op, name);
      continue;
    }
    llvm::SmallSetVector<Operation *, 4> sources;
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp())
        sources.insert(source);
    IRRewriter(&getContext(), &listener).eraseOp(op);
    sources.remove_if([](Operation *source) { return !source->use_empty(); });
    if (failed(eraseDeadOps(sources.getArrayRef(), {}, &listener)))
      signalPassFailure();
  }
  if (!erased.empty())
    std::erase_if(list.entries, [&](const auto &entry) {
      return static_cast<size_t>(&entry - list.entries.data()) <
             erased.lookup(entry.first);
    });
}

SmallVector<Operation *> RewritePass::findAll(NameFilter filter) {
  SmallVector<Operation *> found;
  auto &list = getAnalysis<OpList>();
  if (llvm::BitVector selected = list.select(filter); selected.any())
    for (auto [op, name] : list.entries)
      if (selected[name])
        found.push_back(op);
  return found;
}

void RewritePass::replace(Operation *op, ValueRange values) {
  if (!values.front())
    return;
  noteChange(op);
  inheritAttributes(op, values.front());
  op->replaceAllUsesWith(values);
  isVisitedReplaced = true;
}

void RewritePass::noteChange(Operation *op) {
  DEBUG_WITH_TYPE(getArgument().str().c_str(),
                  llvm::dbgs() << getArgument() << ": rewrote " << op->getName()
                               << " at " << op->getLoc() << "\n");
  ++changes;
}

void RewritePass::noteChanges(size_t count) {
  changes += count;
  if (count != 0)
    getAnalysisManager().invalidate({});
}

/// `Pass::Statistic` counts nothing unless MLIR was built with assertions.
static void addStatistic(StringRef pass, size_t changes) {
  static std::mutex mutex;
  static std::map<std::string, llvm::TrackingStatistic> counts;
  std::scoped_lock lock(mutex);
  counts.try_emplace(pass.str(), pass.data(), "changes", "Changes made")
      .first->second += changes;
}

void RewritePass::runOnOperation() {
  changes = 0;
  if (failed(rewrite()))
    return signalPassFailure();
  if (llvm::AreStatisticsEnabled())
    addStatistic(getArgument(), changes);
  // MLIR skips the verifier after a pass that preserves all analyses, so those
  // that a step has spoiled are dropped by hand.
  if (changes != 0) {
    AnalysisManager::PreservedAnalyses kept;
    kept.preserve<OpList>();
    getAnalysisManager().invalidate(kept);
  }
  if (isStep || changes == 0)
    markAllAnalysesPreserved();
}

LogicalResult eraseDeadOps(ArrayRef<Operation *> ops,
                           const FrozenRewritePatternSet &patterns,
                           RewriterBase::Listener *listener) {
  if (ops.empty())
    return success();
  GreedyRewriteConfig config;
  config.enableFolding(false).enableConstantCSE(false).setListener(listener);
  config.setScope(&ops.front()->getParentOfType<func::FuncOp>().getBody());
  return applyOpPatternsGreedily(ops, patterns, config);
}

linalg::GenericOp cloneAsGeneric(linalg::LinalgOp op, ValueRange inputs,
                                 ValueRange inits, ArrayRef<AffineMap> maps,
                                 ArrayRef<utils::IteratorType> iterators) {
  OpBuilder builder(op);
  auto generic = linalg::GenericOp::create(
      builder, op.getLoc(), inits.getTypes(), inputs, inits, maps, iterators);
  IRMapping mapping;
  op->getRegion(0).cloneInto(&generic.getRegion(), mapping);
  for (NamedAttribute attr : op->getDiscardableAttrs())
    if (!attr.getName().strref().starts_with("linalg."))
      generic->setDiscardableAttr(attr.getName(), attr.getValue());
  return generic;
}

} // namespace serrate
