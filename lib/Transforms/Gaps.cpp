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

Remaker::Remaker(Block &block, const StorageAnalysis &storage, SizeAnalysis &sizes)
    : block(block), storage(storage), sizes(sizes) {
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

size_t Remaker::numberOf(Operation *op) const { return numbers.at(block.findAncestorOpInBlock(*op)); }

static bool makesOneTensor(Operation *op) {
  return op->getNumResults() == 1 && isa<RankedTensorType>(op->getResult(0).getType()) && !isControlFlow(op);
}

bool Remaker::passesOn(Operation *op) const {
  return op->getBlock() == &block && !allocating.contains(op) && makesOneTensor(op) && isMemoryEffectFree(op);
}

bool Remaker::canRemake(Operation *op) const {
  return allocating.contains(op) && makesOneTensor(op) && !op->hasTrait<OpTrait::ConstantLike>() &&
         (isa<AllGatherOp, ExchangeOp>(op) || (isMemoryEffectFree(op) && countMultiplyAdds(op).empty()));
}

double Remaker::bytesOf(Value tensor) const { return getShardBytes(sizes.getSizedType(tensor)); }

/// The bytes that would have to stay, to run the op again just before `until`.
/// Up to `depth` stored sources in a row may be made again instead.
double Remaker::countKept(Operation *op, size_t until, int depth, SetVector<Operation *> &remade) const {
  double kept = 0;
  remade.insert(op);
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!source || !isa<RankedTensorType>(operand.getType()) || source->hasTrait<OpTrait::ConstantLike>() ||
        remade.contains(source) || lastReads.lookup(operand) >= until)
      continue;
    if (passesOn(source)) {
      kept += countKept(source, until, depth, remade);
      continue;
    }
    size_t before = remade.size();
    double whole = bytesOf(operand);
    double rest = depth > 0 && canRemake(source) ? countKept(source, until, depth - 1, remade) : whole;
    while (rest >= whole && remade.size() > before)
      remade.pop_back();
    kept += std::min(whole, rest);
  }
  return kept;
}

void Remaker::addGaps(Operation *maker, std::vector<Gap> &gaps) const {
  SetVector<Value> values;
  values.insert(maker->getResult(0));
  std::set<size_t> reads;
  for (size_t next = 0; next < values.size(); ++next)
    for (Operation *user : values[next].getUsers())
      if (passesOn(user))
        values.insert(user->getResult(0));
      else if (storage.isLive(ops[numberOf(user)]) ? !isa<tensor::DimOp>(user) : user == ops.back())
        reads.insert(numberOf(user));
  size_t from = numberOf(maker);
  for (size_t to : reads) {
    constexpr int maxDepth = 3;
    SetVector<Operation *> remade;
    double bytes = to > from + 1 ? bytesOf(values[0]) - countKept(maker, to, maxDepth, remade) : 0;
    if (bytes > 0) {
      Gap &gap = gaps.emplace_back();
      gap.effort = to == *reads.begin() && remade.size() == 1 ? Gap::Effort::MakingItLater
                   : llvm::any_of(remade, llvm::IsaPred<CollectiveOpInterface>) ? Gap::Effort::Sending : Gap::Effort::Computing;
      std::tie(gap.from, gap.to, gap.maker, gap.bytes) = std::tuple(from, to, numberOf(maker), bytes);
      for (Value value : values)
        if (numberOf(value.getDefiningOp()) < to)
          remade.insert(gap.values.emplace_back(value).getDefiningOp());
      gap.ops = remade.takeVector();
    }
    from = to;
  }
}

std::vector<Gap> Remaker::findGaps() const {
  std::vector<Gap> gaps;
  for (Operation *op : ops)
    if (canRemake(op))
      addGaps(op, gaps);
  return gaps;
}

static void markAsRecomputed(Operation *op) {
  op->setDiscardableAttr(recomputedAttrName, UnitAttr::get(op->getContext()));
  constexpr StringLiteral again = "; again, to stay within the memory limit";
  if (auto collective = dyn_cast<CollectiveOpInterface>(op))
    if (StringAttr reason = collective.getReasonAttr(); reason && !reason.getValue().ends_with(again))
      op->setAttr("reason", StringAttr::get(op->getContext(), reason.getValue() + again));
}

void Remaker::remake(MutableArrayRef<Gap> gaps) {
  // Later gaps go first, so that an earlier one takes only the uses up to the next.
  llvm::sort(gaps, [&](const Gap &a, const Gap &b) { return std::pair(a.to, a.maker) > std::pair(b.to, b.maker); });
  DenseMap<Operation *, Operation *> originals;
  DenseSet<Operation *> touched;
  for (Gap &gap : gaps) {
    llvm::sort(gap.ops, [&](Operation *a, Operation *b) { return numbers[a] < numbers[b]; });
    OpBuilder builder(ops[gap.to]);
    IRMapping copies;
    for (Operation *op : gap.ops) {
      Operation *copy = builder.clone(*op, copies);
      numbers[copy] = gap.to - 1;
      originals[copy] = op;
      touched.insert_range(std::array{op, copy});
    }
    for (Value value : gap.values)
      value.replaceUsesWithIf(copies.lookup(value), [&](OpOperand &use) { return numberOf(use.getOwner()) >= gap.to; });
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (op.use_empty() && touched.erase(&op))
      op.erase();
  for (auto [copy, original] : originals)
    if (touched.contains(copy) && touched.contains(original))
      markAsRecomputed(copy);
}

} // namespace serrate
