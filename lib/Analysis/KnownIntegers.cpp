//===- KnownIntegers.cpp - Indices that need no input ---------------------===//

#include "Analysis/KnownIntegers.h"

#include "IR/Builders.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate {

/// Range inference is exact on ranges of one number, and all of `arith` has it.
MaybeInteger applyInteger(InferIntRangeInterface op,
                          ArrayRef<int64_t> numbers) {
  SmallVector<IntegerValueRange> ranges;
  for (auto [type, number] : llvm::zip_equal(op->getOperandTypes(), numbers))
    ranges.push_back(ConstantIntRanges::constant(
        APInt(ConstantIntRanges::getStorageBitwidth(type), number,
              /*isSigned=*/true, /*implicitTrunc=*/true)));
  std::optional<APInt> result;
  op.inferResultRangesFromOptional(
      ranges, [&](Value, const IntegerValueRange &range) {
        if (!range.isUninitialized())
          result = range.getValue().getConstantValue();
      });
  return result ? result->trySExtValue() : std::nullopt;
}

static bool fitsInWord(Type type) {
  return type.isIndex() ||
         (type.isSignlessInteger() && type.getIntOrFloatBitWidth() <= 64);
}

static bool isStaticIntegers(Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  return type && type.hasStaticShape() && fitsInWord(type.getElementType());
}

/// None if the position is outside the tensor.
static MaybeInteger toNumber(Value tensor, ArrayRef<int64_t> position) {
  int64_t number = 0;
  for (auto [at, size] : llvm::zip_equal(position, shapeOf(tensor))) {
    if (at < 0 || at >= size)
      return std::nullopt;
    number = number * size + at;
  }
  return number;
}

static SmallVector<int64_t, 4> toPosition(Value tensor, int64_t number) {
  SmallVector<int64_t, 4> position(shapeOf(tensor));
  for (int64_t &at : llvm::reverse(position))
    number /= std::exchange(at, number % at);
  return position;
}

std::vector<int64_t> KnownIntegers::getAll(Value tensor) {
  std::vector<int64_t> all;
  if (!isStaticIntegers(tensor))
    return all;
  for (int64_t at = 0; at < ShapedType::getNumElements(shapeOf(tensor)); ++at) {
    MaybeInteger entry = getEntry(tensor, toPosition(tensor, at));
    if (!entry)
      return {};
    all.push_back(*entry);
  }
  return all;
}

MaybeInteger KnownIntegers::get(Value scalar, Value given, int64_t number) {
  assumed = {given, number};
  entries.clear();
  scattered.clear();
  Iteration iteration;
  return getScalar(scalar, iteration);
}

MaybeInteger KnownIntegers::getEntry(Value tensor, const Position &position) {
  llvm::SaveAndRestore deeper(depth, depth - 1);
  MaybeInteger number =
      isStaticIntegers(tensor) ? toNumber(tensor, position) : std::nullopt;
  if (!number || --budget < 0 || depth < 0)
    return std::nullopt;
  if (auto found = entries.find({tensor, *number}); found != entries.end())
    return found->second;
  MaybeInteger entry = computeEntry(tensor, position);
  if (entry)
    entries[{tensor, *number}] = *entry;
  return entry;
}

MaybeInteger KnownIntegers::computeEntry(Value tensor,
                                         const Position &position) {
  Operation *op = tensor.getDefiningOp();
  int64_t number = *toNumber(tensor, position);
  Iteration outside;
  if (DenseIntElementsAttr constant;
      matchPattern(tensor, m_Constant(&constant)))
    return constant.getValues<APInt>()[number].getSExtValue();
  if (isa_and_present<tensor::FromElementsOp>(op))
    return getScalar(op->getOperand(number), outside);
  if (auto loops = dyn_cast_if_present<linalg::LinalgOp>(op)) {
    AffineMap map = loops.getIndexingMapMatchingResult(cast<OpResult>(tensor));
    if (!map.isPermutation())
      return std::nullopt;
    Iteration iteration{op, inversePermutation(map).compose(position)};
    return getScalar(loops.getBlock()->back().getOperand(
                         cast<OpResult>(tensor).getResultNumber()),
                     iteration);
  }
  if (!op || op->getNumOperands() == 0 || !isStaticIntegers(op->getOperand(0)))
    return std::nullopt;
  Value source = op->getOperand(0);
  Position inSource = position;
  if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::CastOp>(op))
    return getEntry(source, toPosition(source, number));
  if (auto pad = dyn_cast<tensor::PadOp>(op);
      pad && pad.getLow().empty() && pad.getConstantPaddingValue()) {
    for (auto [at, low] : llvm::zip_equal(inSource, pad.getStaticLow()))
      at -= low;
    return toNumber(source, inSource)
               ? getEntry(source, inSource)
               : getScalar(pad.getConstantPaddingValue(), outside);
  }
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      slice && op->getNumOperands() == 1 && slice.getDroppedDims().none()) {
    for (auto [dim, at] : llvm::enumerate(inSource))
      at = slice.getStaticOffset(dim) + at * slice.getStaticStride(dim);
    return getEntry(source, inSource);
  }
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    for (Value part : concat.getInputs()) {
      int64_t &at = inSource[concat.getDim()];
      if (!isStaticIntegers(part) || at < shapeOf(part)[concat.getDim()])
        return getEntry(part, inSource);
      at -= shapeOf(part)[concat.getDim()];
    }
  if (auto scatter = dyn_cast<ScatterOp>(op); scatter && runScatter(op)) {
    auto found = entries.find({tensor, number});
    return found != entries.end() ? found->second
                                  : getEntry(scatter.getInput(), position);
  }
  return std::nullopt;
}

/// Notes the entries that a maximum changes, which is how front ends find the
/// last of several writes.
bool KnownIntegers::runScatter(Operation *base) {
  auto op = cast<ScatterOp>(base);
  if (scattered.contains(base))
    return true;
  if (op.getCombiner() != Combiner::Max ||
      op.getDims() != ArrayRef<int64_t>{-1} ||
      op.getUpdates().getType().getRank() != 1)
    return false;
  std::vector<int64_t> places = getAll(op.getIndices()[0]);
  std::vector<int64_t> updates =
      places.empty() ? places : getAll(op.getUpdates());
  DenseMap<std::pair<Value, int64_t>, int64_t> changed;
  for (auto [place, update] : llvm::zip(places, updates)) {
    if (!toNumber(op, place))
      continue;
    MaybeInteger first = getEntry(op.getInput(), {place});
    if (!first)
      return false;
    int64_t &entry = changed.try_emplace({op, place}, *first).first->second;
    entry = std::max(entry, update);
  }
  entries.insert_range(changed);
  return !updates.empty() && scattered.insert(base).second;
}

MaybeInteger KnownIntegers::getScalar(Value scalar, Iteration &iteration) {
  llvm::SaveAndRestore deeper(depth, depth - 1);
  if (auto found = iteration.known.find(scalar); found != iteration.known.end())
    return found->second;
  if (--budget < 0 || depth < 0 || !fitsInWord(scalar.getType()))
    return std::nullopt;
  MaybeInteger number = computeScalar(scalar, iteration);
  if (number)
    iteration.known[scalar] = *number;
  return number;
}

MaybeInteger KnownIntegers::computeScalar(Value scalar, Iteration &iteration) {
  if (scalar == assumed.first)
    return assumed.second;
  if (APInt constant; matchPattern(scalar, m_ConstantInt(&constant)))
    return constant.getSExtValue();
  bool isInBody =
      iteration.op && scalar.getParentBlock()->getParentOp() == iteration.op;
  if (auto argument = dyn_cast<BlockArgument>(scalar)) {
    if (!isInBody)
      return std::nullopt;
    auto loops = cast<linalg::LinalgOp>(iteration.op);
    OpOperand *operand = loops.getMatchingOpOperand(argument);
    if (!isa<ShapedType>(operand->get().getType()))
      return getScalar(operand->get(), iteration);
    return getEntry(
        operand->get(),
        loops.getMatchingIndexingMap(operand).compose(iteration.position));
  }
  Operation *op = scalar.getDefiningOp();
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return isInBody ? MaybeInteger(iteration.position[index.getDim()])
                    : std::nullopt;
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    MaybeInteger holds = getScalar(select.getCondition(), iteration);
    return holds ? getScalar(op->getOperand(*holds ? 1 : 2), iteration) : holds;
  }
  auto extract = dyn_cast<tensor::ExtractOp>(op);
  auto arithmetic = dyn_cast<InferIntRangeInterface>(op);
  if (!extract && (!arithmetic || op->getNumResults() != 1))
    return std::nullopt;
  Position numbers;
  for (Value operand : op->getOperands().drop_front(extract ? 1 : 0)) {
    MaybeInteger number = getScalar(operand, iteration);
    if (!number)
      return std::nullopt;
    numbers.push_back(*number);
  }
  return extract ? getEntry(extract.getTensor(), numbers)
                 : applyInteger(arithmetic, numbers);
}

} // namespace serrate
