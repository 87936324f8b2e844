//===- Schedule.cpp - Buckets and overlap, within the memory --------------===//

#include "Transforms/Schedule.h"

#include "Transforms/Buckets.h"
#include "Transforms/Occupancy.h"
#include "Transforms/Overlap.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "serrate/Passes.h.inc"

/// By op of the function's own block, the bytes that may be added there.
static DenseMap<Operation *, double>
findRoom(func::FuncOp function, const Occupancy &now, double ceiling) {
  DenseMap<Operation *, double> usages(now.trace.steps.begin(),
                                       now.trace.steps.end());
  DenseMap<Operation *, double> rooms;
  // An op that allocates nothing holds no more than the last one that did.
  double usage = usages.lookup(nullptr);
  for (Operation &op : function.front()) {
    usage = usages.lookup_or(&op, usage);
    rooms[&op] = ceiling - now.argumentBytes - usage;
  }
  return rooms;
}

namespace {

class Scheduler {
public:
  Scheduler(func::FuncOp function, const CostModel &model,
            std::optional<double> limit)
      : function(function), model(model), limit(limit) {
    SetVector<Block *> found;
    function.walk(
        [&](CollectiveOpInterface op) { found.insert(op->getBlock()); });
    blocks = found.takeVector();
  }

  size_t run() {
    size_t changes = 0;
    if (llvm::any_of(blocks, [](Block *each) { return mayFillBuckets(*each); }))
      changes += change([&](Agenda &agenda) {
        constexpr double maxBucketBytes = 32 << 20;
        return fillBuckets(agenda, std::min(spareBytes / 4, maxBucketBytes));
      });
    return changes + (canOverlap() ? overlap() : 0);
  }

private:
  /// This spares most programs the model of memory.
  bool canOverlap() {
    if (blocks.empty())
      return false;
    SizeAnalysis sizes(function);
    return llvm::any_of(blocks, [&](Block *block) {
      Agenda agenda(*block, sizes, [](Operation *) { return HUGE_VAL; });
      return overlapCollectives(agenda, model, /*onlyAsks=*/true) > 0;
    });
  }

  size_t overlap() {
    SmallVector<Operation *> order;
    for (Block *block : blocks)
      llvm::append_range(order, llvm::make_pointer_range(*block));
    // An op that keeps an operand may keep more through it than was foreseen.
    // Then it tries again with that much less.
    constexpr int maxTries = 3;
    for (int tries = 0; tries < maxTries; ++tries) {
      size_t marked = change(
          [&](Agenda &agenda) { return overlapCollectives(agenda, model); });
      double excess = limit && marked > 0
                          ? Occupancy(function).peak.value_or(HUGE_VAL) - *limit
                          : 0;
      if (excess <= 0)
        return marked;
      for (Operation *op : order) {
        op->moveBefore(op->getBlock(), op->getBlock()->end());
        op->removeDiscardableAttr(inFlightAttrName);
      }
      ceiling = ceiling.value_or(0) - 2 * excess;
    }
    return 0;
  }

  size_t change(function_ref<size_t(Agenda &)> changeBlock) {
    Occupancy now(function);
    if (!now.peak && limit)
      return 0;
    // Time is worth a little memory, but not more than the device has.
    constexpr double spareShare = 1.0 / 16, leastSpareBytes = 256 << 10;
    spareBytes = std::max(now.peak.value_or(0) * spareShare, leastSpareBytes);
    if (!ceiling) {
      double peak = now.peak.value_or(0), size = model.getHardware().memorySize;
      ceiling = std::min(peak + spareBytes,
                         limit.value_or(peak <= size ? size : HUGE_VAL));
    }
    DenseMap<Operation *, double> rooms = findRoom(function, now, *ceiling);
    // A loop's blocks share the room that is left at its peak.
    DenseMap<Operation *, double> sharers;
    auto findOuter = [&](Block *block) {
      return function.front().findAncestorOpInBlock(*block->getParentOp());
    };
    for (Block *block : blocks)
      ++sharers[findOuter(block)];
    size_t changes = 0;
    for (Block *block : blocks) {
      Operation *outer = findOuter(block);
      double parts = blocks.size() == 1 ? 1 : 2;
      Agenda agenda(*block, now.sizes, [&](Operation *op) {
        return outer ? rooms.lookup(outer) / parts / sharers[outer]
                     : rooms.lookup(op) / parts;
      });
      changes += changeBlock(agenda);
    }
    return changes;
  }

  func::FuncOp function;
  const CostModel &model;
  std::optional<double> limit;
  /// Those with collectives.
  SmallVector<Block *, 0> blocks;
  /// The peak that the changes may lead to.
  std::optional<double> ceiling;
  double spareBytes = 0;
};

struct SchedulePass : impl::SchedulePassBase<SchedulePass> {
  LogicalResult rewrite() override {
    std::optional<double> limit = findMemoryLimit(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      FailureOr<size_t> changes = schedule(function, limit);
      if (failed(changes))
        return failure();
      noteChanges(*changes);
    }
    return success();
  }
};

} // namespace

FailureOr<size_t> schedule(func::FuncOp function, std::optional<double> limit) {
  // A callee's memory counts in its callers, which have been fitted already.
  if (!function.getBody().hasOneBlock() || !function.isPublic() ||
      isSwitchedOn(function->getParentOp(), "schedules"))
    return 0;
  FailureOr<Mesh> mesh = Mesh::of(function);
  if (failed(mesh))
    return failure();
  FailureOr<CostModel> model = CostModel::of(function, *mesh);
  if (failed(model))
    return failure();
  // Only a search lets the hardware change a schedule.
  if (!isSwitchedOn(function->getParentOp(), "search"))
    model->setHardware(llvm::cantFail(Hardware::parse(defaultHardwareName)));
  return Scheduler(function, *model, limit).run();
}

} // namespace serrate
