//===- Gaps.cpp - Tensors that can be dropped and made again --------------===//

#include "Transforms/Gaps.h"

#include "Analysis/Contraction.h"
#include "Cost/CostModel.h"
#include "IR/ControlFlow.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

#include <set>

using namespace mlir;

namespace serrate {

GapRemaker::GapRemaker(Block &block, const StorageAnalysis &storage,
                       SizeAnalysis &sizes)
    : block(block), storage(storage), sizes(sizes), lifetimes(block) {
  for (Operation &op : block) {
    numbers[&op] = ops.size();
    ops.push_back(&op);
  }
  for (const PlannedBuffer &buffer : storage.getBuffers())
    allocating.insert(buffer.maker);
  for (Operation *op : llvm::reverse(ops))
    for (Value result : op->getResults()) {
      size_t last = 0;
      for (Operation *user : result.getUsers())
        if (passesOn(user))
          last = std::max(last, lastReads.lookup(user->getResult(0)));
        else if (!isa<tensor::DimOp>(user))
          last = std::max(last, numberOf(user));
      lastReads[result] = last;
    }
}

size_t GapRemaker::numberOf(Operation *op) const {
  return numbers.at(block.findAncestorOpInBlock(*op));
}

static bool makesOneTensor(Operation *op) {
  return op->getNumResults() == 1 &&
         isa<RankedTensorType>(op->getResult(0).getType()) &&
         !isControlFlow(op);
}

bool GapRemaker::passesOn(Operation *op) const {
  return op->getBlock() == &block && !allocating.contains(op) &&
         makesOneTensor(op) && isMemoryEffectFree(op);
}

bool GapRemaker::canRemake(Operation *op) const {
  return allocating.contains(op) && makesOneTensor(op) &&
         !op->hasTrait<OpTrait::ConstantLike>() &&
         (isa<AllGatherOp, ExchangeOp>(op) ||
          (isMemoryEffectFree(op) && countMultiplyAdds(op).empty()));
}

double GapRemaker::bytesOf(Value tensor) const {
  return getShardBytes(sizes.getSizedType(tensor));
}

/// The bytes that would have to stay, to run the op again just before `until`.
/// Up to `depth` stored sources in a row may be made again instead.
double GapRemaker::countKept(Operation *op, size_t until, int depth,
                             SetVector<Operation *> &remade) const {
  double kept = 0;
  remade.insert(op);
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!source || !isa<RankedTensorType>(operand.getType()) ||
        source->hasTrait<OpTrait::ConstantLike>() || remade.contains(source) ||
        lastReads.lookup(operand) >= until)
      continue;
    if (passesOn(source)) {
      kept += countKept(source, until, depth, remade);
      continue;
    }
    size_t before = remade.size();
    double whole = bytesOf(operand);
    double rest = depth > 0 && canRemake(source)
                      ? countKept(source, until, depth - 1, remade)
                      : whole;
    while (rest >= whole && remade.size() > before)
      remade.pop_back();
    kept += std::min(whole, rest);
  }
  return kept;
}

void GapRemaker::addGaps(Operation *maker, std::vector<Gap> &gaps) const {
  SetVector<Value> values;
  values.insert(maker->getResult(0));
  std::set<size_t> reads;
  for (size_t next = 0; next < values.size(); ++next)
    for (Operation *user : values[next].getUsers())
      if (passesOn(user))
        values.insert(user->getResult(0));
      else if (storage.isLive(ops[numberOf(user)]) ? !isa<tensor::DimOp>(user)
                                                   : user == ops.back())
        reads.insert(numberOf(user));
  auto plan = [&](size_t from, size_t to, size_t before) {
    constexpr int maxDepth = 3;
    SetVector<Operation *> remade;
    Gap gap{Gap::Effort::Computing,
            from,
            to,
            bytesOf(values[0]) - countKept(maker, before, maxDepth, remade),
            {}};
    if (before == *reads.begin() && remade.size() == 1)
      gap.effort = Gap::Effort::MakingItLater;
    else if (llvm::any_of(remade, llvm::IsaPred<CollectiveOpInterface>))
      gap.effort = Gap::Effort::Sending;
    Remake &remake = gap.remakes.emplace_back();
    std::tie(remake.before, remake.maker) = std::pair(before, numberOf(maker));
    for (Value value : values)
      if (numberOf(value.getDefiningOp()) < before)
        remade.insert(remake.values.emplace_back(value).getDefiningOp());
    remake.ops = remade.takeVector();
    return gap;
  };
  size_t first = gaps.size(), from = numberOf(maker);
  for (size_t to : reads)
    if (size_t last = std::exchange(from, to); to > last + 1)
      gaps.push_back(plan(last, to, to));
  // If each reader gets its own copy of an elementwise op, none is ever stored.
  auto loops = dyn_cast<linalg::LinalgOp>(maker);
  if (loops && loops.getNumReductionLoops() == 0 && reads.size() > 1 &&
      maker->getPrevNode() && lifetimes.demand(values[0]) == Demand::Shared) {
    Gap whole = plan(numberOf(maker) - 1, from + 1, from);
    for (size_t read : reads)
      if (read != *reads.begin() && read != from)
        whole.remakes.push_back(plan(0, 0, read).remakes[0]);
    // Its shorter gaps would count the same bytes again.
    if (whole.bytes > 0) {
      gaps.resize(first);
      gaps.push_back(std::move(whole));
    }
  }
}

std::vector<Gap> GapRemaker::findGaps() const {
  std::vector<Gap> gaps;
  for (Operation *op : ops)
    if (canRemake(op))
      addGaps(op, gaps);
  llvm::erase_if(gaps, [](const Gap &gap) { return gap.bytes <= 0; });
  return gaps;
}

static void markAsRecomputed(Operation *op) {
  op->setDiscardableAttr(recomputedAttrName, UnitAttr::get(op->getContext()));
  constexpr StringLiteral again = "; again, to stay within the memory limit";
  if (auto collective = dyn_cast<CollectiveOpInterface>(op))
    if (StringAttr reason = collective.getReasonAttr();
        reason && !reason.getValue().ends_with(again))
      op->setAttr("reason",
                  StringAttr::get(op->getContext(), reason.getValue() + again));
}

void GapRemaker::remake(ArrayRef<Gap> gaps) {
  SmallVector<Remake, 0> remakes;
  for (const Gap &gap : gaps)
    remakes.append(gap.remakes);
  // The later go first, so that an earlier one takes only the reads up to the
  // next.
  llvm::sort(remakes, [](const Remake &a, const Remake &b) {
    return std::pair(a.before, a.maker) > std::pair(b.before, b.maker);
  });
  DenseMap<Operation *, Operation *> originals;
  DenseSet<Operation *> touched;
  for (Remake &each : remakes) {
    llvm::sort(each.ops, [&](Operation *a, Operation *b) {
      return numbers[a] < numbers[b];
    });
    OpBuilder builder(ops[each.before]);
    IRMapping copies;
    for (Operation *op : each.ops) {
      Operation *copy = builder.clone(*op, copies);
      numbers[copy] = each.before - 1;
      originals[copy] = op;
      touched.insert_range(std::array{op, copy});
    }
    for (Value value : each.values)
      value.replaceUsesWithIf(copies.lookup(value), [&](OpOperand &use) {
        return numberOf(use.getOwner()) >= each.before;
      });
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (op.use_empty() && touched.erase(&op))
      op.erase();
  for (auto [copy, original] : originals)
    if (touched.contains(copy) && touched.contains(original))
      markAsRecomputed(copy);
}

} // namespace serrate
