//===- Tidy.cpp - Last steps on a partitioned function --------------------===//

#include "Transforms/Tidy.h"

#include "Sharding/Reshard.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace serrate {

/// Visits the blocks of control flow, but not the bodies of other ops.
static void forEachNestedBlock(Operation &op,
                               function_ref<void(Block &)> visit) {
  if (op.getNumRegions() == 0 || !isa<RegionBranchOpInterface>(op))
    return;
  for (Region &region : op.getRegions())
    for (Block &block : region)
      visit(block);
}

using Constants = llvm::MapVector<Attribute, Operation *>;

static void removeDead(Block &block, Constants &constants) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    auto constant = dyn_cast<arith::ConstantOp>(op);
    if (op.use_empty() &&
        (isa<CollectiveOpInterface>(op) || wouldOpBeTriviallyDead(&op))) {
      op.erase();
    } else if (constant && constant.getType().isIndex()) {
      auto [kept, isFirst] = constants.try_emplace(constant.getValue(), &op);
      if (!isFirst) {
        op.replaceAllUsesWith(kept->second);
        op.erase();
      }
    } else {
      forEachNestedBlock(op,
                         [&](Block &inner) { removeDead(inner, constants); });
    }
  }
}

void removeLeftovers(Block &entry) {
  Constants constants;
  removeDead(entry, constants);
  for (auto [value, op] : constants)
    if (op != &entry.front())
      op->moveBefore(&entry.front());
}

namespace {

/// Holds all-reduces back, with the pure ops that use them, until something
/// that can't wait needs a result.
class AllReduceCombiner {
public:
  void run(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      forEachNestedBlock(op, combineAllReduces);
      bool isLast = !op.getNextNode();
      if (isLast || usesHeld(op)) {
        if (!isLast && isMemoryEffectFree(&op)) {
          users.push_back(&op);
          held.insert(&op);
          continue;
        }
        release(&op);
      }
      if (auto reduction = dyn_cast<AllReduceOp>(op);
          reduction && isSmall(reduction)) {
        batches[{reduction.getAxes(), reduction.getCombinerAttr(),
                 getElementTypeOrSelf(op.getResult(0))}]
            .push_back(reduction);
        held.insert(&op);
      }
    }
  }

private:
  /// Above this size, latency no longer matters but memory does.
  static bool isSmall(AllReduceOp op) {
    constexpr double limit = 1 << 20;
    return op->getNumResults() == 1 &&
           estimateBytes(cast<RankedTensorType>(op.getResult(0).getType())) <=
               limit;
  }

  bool usesHeld(Operation &op) {
    auto checkOperands = [&](Operation *user) {
      bool uses = llvm::any_of(user->getOperands(), [&](Value operand) {
        return held.contains(operand.getDefiningOp());
      });
      return uses ? WalkResult::interrupt() : WalkResult::advance();
    };
    return !held.empty() && op.walk(checkOperands).wasInterrupted();
  }

  static void combine(ArrayRef<AllReduceOp> batch, Operation *before) {
    constexpr size_t maxReasons = 3;
    OpBuilder builder(before);
    AllReduceOp first = batch[0];
    if (batch.size() == 1)
      return first->moveBefore(before);
    SmallVector<Value> inputs;
    std::string reason = std::to_string(batch.size()) + " reductions in one";
    for (auto [index, member] : llvm::enumerate(batch)) {
      AllReduceOp op = member;
      inputs.push_back(op->getOperand(0));
      if (index < maxReasons)
        reason +=
            (index == 0 ? ": " : "; ") + op.getReason().value_or("").str();
    }
    if (batch.size() > maxReasons)
      reason += "; and " + std::to_string(batch.size() - maxReasons) + " more";
    auto combined = AllReduceOp::create(
        builder, first.getLoc(), ValueRange(inputs).getTypes(), inputs,
        first.getMeshAttr(), first.getAxes(), first.getCombinerAttr(),
        builder.getStringAttr(reason));
    for (auto [op, result] : llvm::zip(batch, combined.getResults())) {
      op->getResult(0).replaceAllUsesWith(result);
      op->erase();
    }
  }

  void release(Operation *before) {
    if (llvm::any_of(batches,
                     [](auto &batch) { return batch.second.size() > 1; })) {
      for (auto &[key, batch] : batches)
        combine(batch, before);
      for (Operation *user : users)
        user->moveBefore(before);
    }
    batches.clear();
    users.clear();
    held.clear();
  }

  llvm::MapVector<std::tuple<Attribute, Attribute, Type>,
                  SmallVector<AllReduceOp>>
      batches;
  SmallVector<Operation *> users;
  DenseSet<Operation *> held;
};

} // namespace

void combineAllReduces(Block &block) { AllReduceCombiner().run(block); }

} // namespace serrate
