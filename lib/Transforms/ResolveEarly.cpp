//===- ResolveEarly.cpp - A gradient is scattered once it is complete -----===//
//
// A reshard stands before its first use, which for a gradient is the optimizer.
// So all gradients would be whole at once. Each reduce-scatter moves up to the
// op that completes its operand, with the reshapes and conversions between the
// two.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Hoist.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_RESOLVEEARLYPASS
#include "serrate/Passes.h.inc"

namespace {

class ScatterHoister {
public:
  explicit ScatterHoister(Block &block) : block(block) {
    for (Operation &op : block) {
      places[&op] = {lastAt.size(), 0};
      lastAt.push_back(&op);
    }
  }

  size_t run() {
    size_t hoisted = 0;
    // A size that the data gives may rely on the checks in between.
    for (auto op : llvm::to_vector(block.getOps<ReduceScatterOp>()))
      if (op.getInput().getType().hasStaticShape() && hoist(op))
        ++hoisted;
    return hoisted;
  }

private:
  /// The number of the op that has stayed, and then of those moved behind it.
  /// MLIR's own order would be worked out anew after each move.
  using Place = std::pair<size_t, size_t>;

  bool hoist(Operation *scatter) {
    constexpr size_t maxMoved = 64;
    SetVector<Operation *> moved;
    moved.insert(scatter);
    std::optional<size_t> anchor;
    for (size_t next = 0; next < moved.size(); ++next)
      moved[next]->walk([&](Operation *user) {
        for (Value operand : user->getOperands()) {
          Operation *maker = operand.getDefiningOp();
          if (!maker || maker->getBlock() != &block || moved.contains(maker))
            continue;
          if (moved.size() < maxMoved && movesWithItsUser(maker))
            moved.insert(maker);
          else
            anchor = std::max(anchor.value_or(0), places[maker].first);
        }
      });
    if (!anchor)
      return false;
    auto ordered = llvm::filter_to_vector(
        moved, [&](Operation *op) { return places[op].first > *anchor; });
    if (ordered.empty() || places[scatter].first - *anchor == ordered.size())
      return false;
    llvm::sort(ordered, [&](Operation *a, Operation *b) {
      return places[a] < places[b];
    });
    for (Operation *op : ordered) {
      if (Operation *&last = lastAt[places[op].first]; last == op)
        last = op->getPrevNode();
      op->moveAfter(lastAt[*anchor]);
      lastAt[*anchor] = op;
      places[op] = {*anchor, ++moves};
    }
    return true;
  }

  Block &block;
  DenseMap<Operation *, Place> places;
  /// By the first part of a place.
  std::vector<Operation *> lastAt;
  size_t moves = 0;
};

struct ResolveEarlyPass : impl::ResolveEarlyPassBase<ResolveEarlyPass> {
  LogicalResult rewrite() override {
    SetVector<Block *> blocks;
    for (Operation *op : findAll(isNameOf<ReduceScatterOp>))
      blocks.insert(op->getBlock());
    for (Block *block : blocks)
      noteChanges(ScatterHoister(*block).run());
    return success();
  }
};

} // namespace
} // namespace serrate
