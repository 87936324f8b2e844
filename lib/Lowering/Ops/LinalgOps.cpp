//===- LinalgOps.cpp - Structured ops as views, formulas or loops ---------===//

#include "Analysis/LinalgBody.h"
#include "Lowering/Core/Accumulate.h"
#include "Lowering/Core/Lowering.h"
#include "Lowering/Core/Scalars.h"
#include "Lowering/Cuda/Kernels.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::lowering {

/// `expression` as a function of `rank` loops, if it is linear in them.
static std::optional<Access> linearize(AffineExpr expression, size_t rank) {
  std::optional<SmallVector<int64_t>> terms =
      serrate::linearize(expression, rank);
  if (!terms)
    return std::nullopt;
  return Access{terms->back(), Indices(terms->begin(), terms->end() - 1)};
}

static std::optional<SmallVector<Access>> linearize(AffineMap map) {
  SmallVector<Access> coordinates;
  for (AffineExpr expression : map.getResults()) {
    std::optional<Access> access = linearize(expression, map.getNumDims());
    if (!access)
      return std::nullopt;
    coordinates.push_back(*access);
  }
  return coordinates;
}

static SmallVector<size_t> loopsOf(AffineMap projection) {
  return llvm::map_to_vector(
      llvm::seq(projection.getNumResults()),
      [&](unsigned d) -> size_t { return projection.getDimPosition(d); });
}

static Indices applyChecked(Emitter &emitter, AffineMap map,
                            ArrayRef<Index> loops, const Tensor &tensor) {
  Indices position;
  for (AffineExpr expression : map.getResults())
    position.push_back(emitAffine(emitter, expression, loops, loops.size()));
  if (!linearize(map))
    checkBounds(emitter, tensor, position);
  return position;
}

static bool isPlainSum(linalg::LinalgOp op, size_t result) {
  Operation *step = op.getBlock()->back().getOperand(result).getDefiningOp();
  return isa<arith::AddFOp>(step) &&
         llvm::is_contained(step->getOperands(),
                            op.getRegionOutputArgs()[result]);
}

namespace {

/// One structured op. Its *loop space* has a dimension for each of its loops.
class Structured {
public:
  Structured(Lowering &lowering, linalg::LinalgOp op)
      : lowering(lowering), emitter(lowering.emitter), op(op),
        maps(op.getIndexingMapsArray()), inputCount(op.getNumDpsInputs()) {}

  void lower();

private:
  void findLoopSizes();
  Tensor checkedOperand(size_t number, Tensor tensor);
  void checkWindow(size_t number, const Tensor &tensor, size_t dimension,
                   const Access &access);
  Tensor inLoopSpace(size_t number, Tensor tensor);
  Tensor bodyArgument(size_t number);
  void appendCoordinates(SmallVectorImpl<Tensor> &tensors);

  void lowerElementwise();
  void dropUnusedCoordinates(MutableArrayRef<Tensor> operands);
  std::optional<size_t> fastestLoop(ArrayRef<Tensor> inputs);
  void reduceAlongLoops(ArrayRef<Tensor> inputs);
  void reduceOnGrid(ArrayRef<Tensor> inputs, ArrayRef<Tensor> initial,
                    ArrayRef<Tensor> results, const Lowering::Body &body);
  void reduceInMemory(ArrayRef<Tensor> inputs);
  Values step(const Lowering::Body &body, ArrayRef<Tensor> inputs,
              ArrayRef<Index> position, ValueRange totals);
  Type accumulatorType(size_t result);
  Type totalType(size_t result);
  Lowering::Body reductionBody();

  Lowering &lowering;
  Emitter &emitter;
  linalg::LinalgOp op;
  SmallVector<AffineMap> maps;
  size_t inputCount;
  Indices loops;
};

} // namespace

void Structured::findLoopSizes() {
  SmallVector<std::optional<Index>, 0> found(op.getNumLoops());
  for (auto [operand, map] : llvm::zip_equal(op->getOperands(), maps)) {
    Tensor tensor = lowering.tensor(operand);
    for (auto [expression, size] :
         llvm::zip_equal(map.getResults(), tensor.sizes))
      if (auto loop = dyn_cast<AffineDimExpr>(expression))
        if (auto &known = found[loop.getPosition()]; !known || size.constant())
          known = size;
  }
  for (const std::optional<Index> &size : found)
    loops.push_back(size.value_or(0));
}

void Structured::checkWindow(size_t number, const Tensor &tensor,
                             size_t dimension, const Access &access) {
  Index first = access.offset, last = access.offset;
  for (auto [stride, size] : llvm::zip_equal(access.strides, loops)) {
    Index &end = stride.constant() < 0 ? first : last;
    end = end + stride * (size - 1);
  }
  Value fits = emitter.compare(Predicate::sle, 0, first);
  fits = emitter.both(
      fits, emitter.compare(Predicate::slt, last, tensor.sizes[dimension]));
  for (const Index &size : loops)
    fits = emitter.either(fits, emitter.compare(Predicate::eq, size, 0));
  emitter.require(fits,
                  "indices {} to {} are out of bounds for dimension " +
                      Twine(dimension) + " of operand " + Twine(number) +
                      ", of size {}",
                  {first, last, tensor.sizes[dimension]});
}

Tensor Structured::checkedOperand(size_t number, Tensor tensor) {
  for (auto [d, expression] : llvm::enumerate(maps[number].getResults())) {
    if (auto loop = dyn_cast<AffineDimExpr>(expression))
      lowering.expectSize(tensor, d, loops[loop.getPosition()],
                          "operand " + Twine(number));
    else if (std::optional<Access> access = linearize(expression, loops.size()))
      checkWindow(number, tensor, d, *access);
  }
  return tensor;
}

void Structured::appendCoordinates(SmallVectorImpl<Tensor> &tensors) {
  for (size_t loop = 0; loop < loops.size(); ++loop)
    tensors.push_back(Tensor::iota(op.getContext(), loops, loop));
}

Tensor Structured::inLoopSpace(size_t number, Tensor tensor) {
  AffineMap map = maps[number];
  tensor = checkedOperand(number, std::move(tensor));
  if (tensor.formula && lowering.storage.isCopied(op->getOpOperand(number)))
    tensor = own(emitter, std::move(tensor));
  for (auto [index, size] : llvm::zip_equal(map.getResults(), tensor.sizes))
    if (!isa<AffineDimExpr>(index) && size != 1)
      tensor.markAsPart();
  if (std::optional<SmallVector<Access>> coordinates = linearize(map))
    return tensor.view(loops, *coordinates);

  SmallVector<Tensor, 0> position;
  appendCoordinates(position);

  return Tensor::map(
      tensor.element, loops, position, lookupInstructions,
      [&emitter = emitter, map, tensor,
       here = emitter.location](ArrayRef<Value> coordinates) {
        llvm::SaveAndRestore blamed(emitter.location, here);
        Indices at = llvm::map_to_vector<0>(coordinates, Index::of);
        return read(emitter, tensor, applyChecked(emitter, map, at, tensor))[0];
      });
}

/// The operand in loop space, or zeros if the body ignores it.
Tensor Structured::bodyArgument(size_t number) {
  OpOperand &operand = op->getOpOperand(number);
  if (op.payloadUsesValueFromOperand(&operand))
    return inLoopSpace(number, lowering.tensor(operand.get()));
  Type element = checkedOperand(number, lowering.tensor(operand.get())).element;
  return Tensor::splat(element, loops, emitter.zero(registerType(element)));
}

void Structured::lowerElementwise() {
  SmallVector<Tensor, 0> operands;
  for (size_t number = 0; number < maps.size(); ++number)
    operands.push_back(bodyArgument(number));

  Block &block = *op.getBlock();
  Value yielded = block.back().getOperand(0);
  Tensor result;
  if (block.getOperations().size() > 1) {
    if (op.hasIndexSemantics())
      appendCoordinates(operands);
    dropUnusedCoordinates(operands);
    result = Tensor::map(
        yielded.getType(), loops, operands, estimateInstructions(op),
        [body = lowering.bodyOf(op)](ArrayRef<Value> elements) {
          return body(elements)[0];
        });
  } else if (yielded.getParentBlock() == &block) {
    result = operands[cast<BlockArgument>(yielded).getArgNumber()];
  } else {
    result = lowering.tensor(yielded).view(loops, {});
  }
  result = result.pick(loopsOf(maps.back()));

  lowering.bind(op->getResult(0), std::move(result));
}

/// A coordinate that nothing reads would keep loops from being merged.
void Structured::dropUnusedCoordinates(MutableArrayRef<Tensor> operands) {
  llvm::SmallBitVector isRead(loops.size());
  op->walk([&](linalg::IndexOp index) {
    if (index->getParentOfType<linalg::LinalgOp>() == op)
      isRead.set(index.getDim());
  });
  for (auto [loop, coordinate] :
       llvm::enumerate(operands.drop_front(maps.size())))
    if (!isRead[loop])
      coordinate =
          Tensor::splat(coordinate.element, loops, emitter.zero(emitter.i64));
}

/// The loop along which the most inputs are contiguous.
std::optional<size_t> Structured::fastestLoop(ArrayRef<Tensor> inputs) {
  std::optional<size_t> best;
  int bestScore = 0;
  for (size_t loop = 0; loop < loops.size(); ++loop) {
    int score = 0;
    for (const Tensor &input : inputs)
      for (const Leaf &leaf : input.leaves)
        if (const Index &stride = leaf.access.strides[loop];
            leaf.buffer && stride != 0)
          score += stride == 1 ? 1 : -2;
    if (loops[loop] != 1 && (!best || score >= bestScore)) {
      best = loop;
      bestScore = score;
    }
  }
  return best;
}

/// The type in which the body sees a result's running value.
Type Structured::accumulatorType(size_t result) {
  return getTotalType(op, result, /*mayBeLong=*/false);
}

/// The type in which that value is kept between the body's runs.
Type Structured::totalType(size_t result) {
  Index terms = 1;
  for (auto [loop, size] : llvm::enumerate(loops))
    if (!llvm::is_contained(maps[inputCount + result].getResults(),
                            getAffineDimExpr(loop, op.getContext())))
      terms = terms * size;
  return getTotalType(op, result, mayBeLongSum(terms));
}

Lowering::Body Structured::reductionBody() {
  bool isWidened = llvm::any_of(op->getResults(), [&](OpResult result) {
    return accumulatorType(result.getResultNumber()) !=
           getElementTypeOrSelf(result);
  });
  return lowering.bodyOf(op, isWidened ? Precision::Accumulating
                                       : Precision::Declared);
}

Values Structured::step(const Lowering::Body &body, ArrayRef<Tensor> inputs,
                        ArrayRef<Index> position, ValueRange totals) {
  // Given a running sum of zero, the body yields the term that it would add.
  // That can then be added in f64, and in any order. A plain sum in f32 needs
  // no such help.
  auto addsOutside = [&](size_t number) {
    return totalType(number) != accumulatorType(number) &&
           (totals[number].getType().isF64() || !isPlainSum(op, number));
  };
  Values operands = read(emitter, inputs, position);
  for (auto [number, total] : llvm::enumerate(totals))
    operands.push_back(addsOutside(number)
                           ? emitIdentity(emitter, Combiner::Sum, emitter.f32)
                           : total);
  for (const Index &coordinate : position)
    operands.push_back(emitter.value(coordinate));
  Values next = body(operands);
  for (auto [number, value] : llvm::enumerate(next)) {
    if (accumulatorType(number).isF32())
      value = emitter.widen(value, getElementTypeOrSelf(op->getResult(number)));
    if (!addsOutside(number))
      continue;
    value = emitAccumulation(emitter, Combiner::Sum, totals[number], value);
    value.getDefiningOp<LLVM::FAddOp>().setFastmathFlags(
        LLVM::FastmathFlags::reassoc);
  }
  return next;
}

/// For results that all keep the same loops, and reduce along the others.
void Structured::reduceAlongLoops(ArrayRef<Tensor> inputs) {
  SmallVector<Tensor, 0> initial, results;
  SmallVector<Type> types;
  SmallVector<bool> isLongSum;
  for (auto [number, init] : llvm::enumerate(op.getDpsInits())) {
    Tensor tensor = checkedOperand(inputCount + number, lowering.tensor(init));
    results.push_back(allocate(emitter, tensor.element, tensor.sizes));
    types.push_back(totalType(number));
    isLongSum.push_back(types.back() != accumulatorType(number));
    initial.push_back(convert(emitter, tensor, types.back()));
  }

  Lowering::Body body = reductionBody();
  for (auto [source, result] : llvm::zip_equal(op->getResults(), results))
    lowering.bind(source, result);
  if (emitter.home == Place::Device)
    return reduceOnGrid(inputs, initial, results, body);
  auto start = [&](ArrayRef<Index> output) {
    return read(emitter, initial, output);
  };
  auto stepAt = [&](ArrayRef<Index> position, ValueRange totals) {
    return step(body, inputs, position, totals);
  };
  auto finish = [&](ArrayRef<Index> output, ValueRange totals) {
    for (auto [total, result] : llvm::zip_equal(totals, results))
      write(emitter, total, result, output);
  };
  SmallVector<size_t> kept = loopsOf(maps.back());
  bool readsInOrder = false;
  for (size_t loop = 0; loop < loops.size(); ++loop)
    if (!llvm::is_contained(kept, loop))
      readsInOrder = llvm::all_of(inputs, [&](const Tensor &input) {
        return llvm::all_of(input.leaves, [&](const Leaf &leaf) {
          const Index &stride = leaf.access.strides[loop];
          return !leaf.buffer || stride == 0 || stride == 1;
        });
      });
  accumulateOnHost(emitter,
                   {loops, kept, fastestLoop(inputs), types, isLongSum,
                    readsInOrder, workOf(inputs), start, stepAt, finish});
}

void Structured::reduceOnGrid(ArrayRef<Tensor> inputs, ArrayRef<Tensor> initial,
                              ArrayRef<Tensor> results,
                              const Lowering::Body &body) {
  // A thread finds its position by dividing, once for each loop but one.
  Indices merged = loops;
  std::optional<size_t> outer;
  for (size_t loop = 0; loop < loops.size() && !op.hasIndexSemantics();
       ++loop) {
    if (maps.back().isFunctionOfDim(loop) || loops[loop] == 1)
      continue;
    if (outer && llvm::all_of(inputs, [&](const Tensor &input) {
          return input.canMerge(*outer, loop);
        }))
      merged[loop] = merged[loop] * std::exchange(merged[*outer], 1);
    outer = loop;
  }
  auto stepAt = [&](ArrayRef<Index> position, ValueRange accumulators) {
    return step(body, inputs, position, accumulators);
  };
  reduceOnDevice(emitter, op,
                 {merged, loopsOf(maps.back()), fastestLoop(inputs), initial,
                  results, stepAt});
}

/// For any op at all: each trip updates the results where they lie.
void Structured::reduceInMemory(ArrayRef<Tensor> inputs) {
  SmallVector<Tensor, 0> results;
  for (auto [number, init] : llvm::enumerate(op.getDpsInits())) {
    Tensor tensor = checkedOperand(inputCount + number, lowering.consume(init));
    tensor = convert(emitter, tensor, totalType(number));
    results.push_back(own(emitter, std::move(tensor)));
  }

  Lowering::Body body = reductionBody();
  SmallVector<size_t> independent;
  auto keepsApart = [&](size_t loop) {
    return llvm::all_of(
        ArrayRef(maps).drop_front(inputCount), [&](AffineMap map) {
          return llvm::is_contained(map.getResults(),
                                    getAffineDimExpr(loop, op.getContext()));
        });
  };
  for (size_t loop = 0; loop < loops.size(); ++loop)
    if (emitter.home == Place::Device && keepsApart(loop))
      independent.push_back(loop);
  forEachInParallel(
      emitter, loops, independent, workOf(inputs),
      [&](ArrayRef<Index> position) {
        SmallVector<Indices> targets;
        Values current;
        for (auto [number, result] : llvm::enumerate(results)) {
          targets.push_back(applyChecked(emitter, maps[inputCount + number],
                                         position, result));
          current.push_back(read(emitter, result, targets.back())[0]);
        }
        Values next = step(body, inputs, position, current);
        for (auto [value, result, target] :
             llvm::zip_equal(next, results, targets))
          write(emitter, value, result, target);
      });
  for (auto [source, result] : llvm::zip_equal(op->getResults(), results))
    lowering.bind(source,
                  convert(emitter, result, getElementTypeOrSelf(source)));
}

void Structured::lower() {
  findLoopSizes();
  ArrayRef<AffineMap> resultMaps = ArrayRef(maps).drop_front(inputCount);
  if (resultMaps.size() == 1 && resultMaps[0].isPermutation())
    return lowerElementwise();

  SmallVector<Tensor, 0> inputs;
  for (size_t number = 0; number < inputCount; ++number)
    inputs.push_back(bodyArgument(number));
  if (const GemmPlan *plan = lowering.storage.getGemmPlan(op))
    return lowerGemm(lowering, op, *plan, inputs);

  bool isRegular = !resultMaps.empty() && llvm::all_equal(resultMaps) &&
                   resultMaps[0].isProjectedPermutation();
  if (isRegular)
    return reduceAlongLoops(inputs);
  reduceInMemory(inputs);
}

bool lowerLinalgOp(Lowering &lowering, Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (structured)
    Structured(lowering, structured).lower();
  return structured != nullptr;
}

} // namespace serrate::lowering
