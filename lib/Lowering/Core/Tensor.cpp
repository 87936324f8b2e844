//===- Tensor.cpp - Tensors as the lowering holds them --------------------===//

#include "Lowering/Core/Tensor.h"

#include "llvm/ADT/SmallBitVector.h"

#include <map>

using namespace mlir;

namespace serrate::lowering {

Access Access::along(size_t rank, size_t dimension) {
  Access access{0, Indices(rank)};
  access.strides[dimension] = 1;
  return access;
}

Access Access::rowMajor(ArrayRef<Index> sizes) {
  Access access{0, Indices(sizes.size())};
  Index stride = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    access.strides[d] = stride;
    stride = stride * sizes[d];
  }
  return access;
}

Index Access::at(ArrayRef<Index> position) const {
  Index result = offset;
  for (auto [stride, coordinate] : llvm::zip_equal(strides, position))
    result = result + stride * coordinate;
  return result;
}

Tensor Tensor::splat(Type element, Indices sizes, Value value) {
  auto formula = std::make_shared<Formula>();
  formula->splat = value;
  return {element, std::move(sizes), {}, formula};
}

Tensor Tensor::iota(MLIRContext *context, Indices sizes, size_t dimension) {
  Type index = IndexType::get(context);
  Leaf leaf{nullptr, index, Access::along(sizes.size(), dimension)};
  return {index, std::move(sizes), {leaf}, nullptr};
}

/// Adds the leaves of `tensor` that `leaves` lacks.
static Formula::FormulaInput addOperand(SmallVectorImpl<Leaf> &leaves,
                                        const Tensor &tensor) {
  Formula::FormulaInput operand{tensor.formula, {}};
  for (const Leaf &leaf : tensor.leaves) {
    size_t number = llvm::find(leaves, leaf) - leaves.begin();
    if (number == leaves.size())
      leaves.push_back(leaf);
    operand.leaves.push_back(number);
  }
  return operand;
}

Tensor Tensor::map(Type element, Indices sizes, ArrayRef<Tensor> operands,
                   unsigned cost, Formula::Compute compute) {
  constexpr unsigned costCeiling = 1U << 20;
  auto formula = std::make_shared<Formula>();
  Tensor result{element, std::move(sizes), {}, formula};
  formula->compute = std::move(compute);
  formula->cost = std::min(cost, costCeiling);
  for (const Tensor &operand : operands) {
    formula->operands.push_back(addOperand(result.leaves, operand));
    if (operand.formula)
      formula->cost =
          std::min(formula->cost + operand.formula->cost, costCeiling);
  }
  return result;
}

Tensor Tensor::wrap(Emitter &emitter, Type element, Indices sizes,
                    Value pointer, Ownership ownership, Place place) {
  Leaf leaf{std::make_shared<Buffer>(emitter, pointer, ownership, place,
                                     product(sizes) * elementBytes(element)),
            element, Access::rowMajor(sizes)};
  return {element, std::move(sizes), {leaf}, nullptr};
}

static bool isRowMajor(const Access &access, ArrayRef<Index> sizes) {
  Access wanted = Access::rowMajor(sizes);
  return llvm::all_of(llvm::seq(sizes.size()), [&](size_t d) {
    return sizes[d] == 1 || access.strides[d] == wanted.strides[d];
  });
}

bool Leaf::canOverwrite(ArrayRef<Index> sizes) const {
  return buffer.use_count() == 1 && buffer->ownership == Ownership::Owned &&
         !isPart && access.offset == 0 && isRowMajor(access, sizes);
}

bool Tensor::isContiguous() const {
  return isMemory() && isRowMajor(leaves[0].access, sizes);
}

bool Tensor::isExclusive() const {
  return isMemory() && leaves[0].canOverwrite(sizes);
}

bool Tensor::hasLeafIn(Place place) const {
  return llvm::any_of(leaves, [&](const Leaf &leaf) {
    return leaf.buffer && leaf.buffer->place == place;
  });
}

bool Tensor::sharesBufferWith(const Tensor &other) const {
  for (const Leaf &mine : leaves)
    for (const Leaf &theirs : other.leaves)
      if (mine.buffer && mine.buffer == theirs.buffer)
        return true;
  return false;
}

bool Tensor::canMerge(size_t outer, size_t inner) const {
  return llvm::all_of(leaves, [&](const Leaf &leaf) {
    const Indices &strides = leaf.access.strides;
    return strides[outer] == strides[inner] * sizes[inner];
  });
}

Tensor Tensor::view(Indices newSizes, ArrayRef<Access> coordinates) const {
  Tensor result{element, std::move(newSizes), leaves, formula};
  for (Leaf &leaf : result.leaves) {
    Access composed{leaf.access.offset, Indices(result.rank())};
    for (auto [stride, coordinate] :
         llvm::zip_equal(leaf.access.strides, coordinates)) {
      composed.offset = composed.offset + stride * coordinate.offset;
      for (auto [sum, step] :
           llvm::zip_equal(composed.strides, coordinate.strides))
        if (step != 0)
          sum = sum + stride * step;
    }
    leaf.access = std::move(composed);
  }
  return result;
}

Tensor Tensor::pick(ArrayRef<size_t> dimensions) const {
  auto picked = [&](const Indices &all) {
    return llvm::map_to_vector<0>(dimensions, [&](size_t d) { return all[d]; });
  };
  Tensor result{element, picked(sizes), leaves, formula};
  for (Leaf &leaf : result.leaves)
    leaf.access.strides = picked(leaf.access.strides);
  return result;
}

Tensor Tensor::slice(size_t dimension, const Index &begin,
                     const Index &size) const {
  Tensor result = *this;
  result.sizes[dimension] = size;
  for (Leaf &leaf : result.leaves)
    leaf.access.offset =
        leaf.access.offset + leaf.access.strides[dimension] * begin;
  return result;
}

void Tensor::markAsPart() {
  for (Leaf &leaf : leaves)
    leaf.isPart = true;
}

/// A stride that spanned the dimension is restated in its new size, and so on
/// outwards. Dimensions that could be merged then still can.
void Tensor::refine(size_t dimension, const Index &size) {
  Index old = std::exchange(sizes[dimension], size);
  if (old == size || old == 0 || old == 1)
    return;
  for (Leaf &leaf : leaves) {
    Indices &strides = leaf.access.strides;
    llvm::SmallBitVector isDone(rank());
    isDone.set(dimension);
    auto restate = [&](auto &self, const Index &span, const Index &newSpan) {
      if (span == 0)
        return;
      for (size_t d = 0; d < rank(); ++d) {
        if (isDone[d] || strides[d] != span)
          continue;
        isDone.set(d);
        strides[d] = newSpan;
        self(self, span * sizes[d], newSpan * sizes[d]);
      }
    };
    restate(restate, strides[dimension] * old, strides[dimension] * size);
  }
}

Value addressOf(Emitter &emitter, const Tensor &tensor) {
  const Leaf &leaf = tensor.leaves[0];
  return emitter.address(leaf.buffer->pointer, leaf.element,
                         leaf.access.offset);
}

/// Where a GPU kernel finds the leaf's buffer.
static Value deviceAddress(Emitter &emitter, const Leaf &leaf) {
  if (leaf.buffer->place == Place::Device)
    return leaf.buffer->pointer;
  return emitter.beforeLaunch(leaf.buffer.get(), [&] {
    std::shared_ptr<Buffer> copy =
        upload(emitter, {leaf.element, {}, {leaf}, nullptr}).leaves[0].buffer;
    emitter.holdForLaunch(copy);
    return copy->pointer;
  });
}

static Value readLeaf(Emitter &emitter, const Leaf &leaf,
                      ArrayRef<Index> position) {
  Index offset = leaf.access.at(position);
  if (!leaf.buffer)
    return emitter.value(offset);
  if (emitter.isOnDevice())
    return emitter.load(deviceAddress(emitter, leaf), leaf.element, offset);
  if (leaf.buffer->place == Place::Host)
    return emitter.load(leaf.buffer->pointer, leaf.element, offset);
  Value slot = emitter.slots(1);
  emitter.callRuntime(
      "serrate_cuda_copy_to_host",
      {slot, emitter.address(leaf.buffer->pointer, leaf.element, offset),
       emitter.value(elementBytes(leaf.element))});
  return emitter.load(slot, leaf.element, 0);
}

namespace {
/// Computes a formula once for each list of leaves that it is reached with.
struct Evaluator {
  Value evaluate(const Formula::FormulaInput &operand,
                 ArrayRef<unsigned> outer) {
    SmallVector<unsigned> leaves = llvm::map_to_vector(
        operand.leaves, [&](unsigned leaf) { return outer[leaf]; });
    const Formula *formula = operand.formula.get();
    if (!formula)
      return leafValues[leaves[0]];
    if (formula->splat)
      return formula->splat;
    Value &result = known[{formula, leaves}];
    if (!result) {
      Values operands;
      for (const Formula::FormulaInput &inner : formula->operands)
        operands.push_back(evaluate(inner, leaves));
      result = formula->compute(operands);
    }
    return result;
  }

  Values leafValues;
  std::map<std::pair<const Formula *, SmallVector<unsigned>>, Value> known;
};
} // namespace

Values read(Emitter &emitter, ArrayRef<Tensor> tensors,
            ArrayRef<Index> position) {
  SmallVector<Leaf, 0> leaves;
  SmallVector<Formula::FormulaInput> operands;
  for (const Tensor &tensor : tensors)
    operands.push_back(addOperand(leaves, tensor));
  Evaluator evaluator;
  for (const Leaf &leaf : leaves)
    evaluator.leafValues.push_back(readLeaf(emitter, leaf, position));
  auto all = llvm::to_vector(llvm::seq<unsigned>(leaves.size()));
  Values results;
  for (const Formula::FormulaInput &operand : operands)
    results.push_back(evaluator.evaluate(operand, all));
  return results;
}

void write(Emitter &emitter, Value value, const Tensor &memory,
           ArrayRef<Index> position) {
  const Leaf &leaf = memory.leaves[0];
  emitter.store(value, leaf.buffer->pointer, memory.element,
                leaf.access.at(position));
}

void checkBounds(Emitter &emitter, const Tensor &tensor,
                 ArrayRef<Index> position) {
  for (size_t d = 0; d < tensor.rank(); ++d)
    emitter.require(
        emitter.compare(Predicate::ult, position[d], tensor.sizes[d]),
        "index {} is out of bounds for dimension " + Twine(d) + ", of size {}",
        {position[d], tensor.sizes[d]});
}

Tensor convert(Emitter &emitter, const Tensor &tensor, Type element) {
  if (tensor.element == element)
    return tensor;
  return Tensor::map(
      element, tensor.sizes, tensor, 1,
      [&emitter, from = tensor.element, element](ArrayRef<Value> operands) {
        Value value = emitter.widen(operands[0], from);
        if (element.isF64())
          return Value(emitter.make<LLVM::FPExtOp>(element, value));
        if (from.isF64())
          value = emitter.make<LLVM::FPTruncOp>(emitter.f32, value);
        return emitter.narrow(value, element);
      });
}

} // namespace serrate::lowering
