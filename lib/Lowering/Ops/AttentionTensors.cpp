//===- AttentionTensors.cpp - Operands and results by letter --------------===//

#include "Lowering/Ops/AttentionTensors.h"

using namespace mlir;

namespace serrate::lowering {

/// The first dimension with a letter gives its size, which others must have.
AttentionTensors::SpelledTensor AttentionTensors::take(const Lettered &spelled,
                                                       Tensor tensor) {
  for (auto [dim, letter] : llvm::enumerate(spelled.letters))
    if (letter != '_')
      lowering.expectSize(
          tensor, dim,
          sizes.try_emplace(letter == 'K' ? 'Q' : letter, tensor.sizes[dim])
              .first->second,
          "the operand '" + spelled.letters + "'");
  return {spelled, std::move(tensor)};
}

AttentionTensors::SpelledTensor
AttentionTensors::takeMatrix(const Lettered &spelled) {
  Tensor tensor = convert(emitter, lowering.tensor(spelled.tensor), element);
  return take(spelled,
              tensor.isMemory() ? tensor : own(emitter, std::move(tensor)));
}

void AttentionTensors::takeOffsets() {
  offsets = contiguous(emitter, lowering.tensor(attention.offsets));
  emitter.require(emitter.compare(Predicate::slt, 0, offsets.sizes[0]),
                  "offsets must have at least one entry");
  sizes['b'] = offsets.sizes[0] - 1;
  Index width = lowering.index(attention.width);
  emitter.require(emitter.compare(Predicate::sle, 0, width),
                  "a width is negative: {}", width);
  for (char letter : {'q', 'k'})
    if (attention.isJagged(letter))
      sizes[letter] = width;
}

AttentionTensors::AttentionTensors(Lowering &lowering, AttentionOp op,
                                   AttentionPlan::Reuse reuse)
    : lowering(lowering), emitter(lowering.emitter), attention(op),
      plan(attention, reuse), element(attention.getProductType()),
      height(AttentionPlan::getBlockHeight(attention)) {
  if (attention.offsets)
    takeOffsets();
  for (const Lettered &factor : attention.factors) {
    if (factors.size() % 2 == 0)
      sizes.erase('d');
    factors.push_back(takeMatrix(factor));
  }
  for (const Lettered &value : attention.values) {
    sizes.erase('e');
    values.push_back(takeMatrix(value));
  }
  for (auto [use, spelled] :
       llvm::zip_equal(op.getReadsMutable(), attention.reads)) {
    Tensor tensor = lowering.tensor(spelled.tensor);
    reads.push_back(take(spelled, lowering.storage.isCopied(use)
                                      ? own(emitter, std::move(tensor))
                                      : tensor));
  }
  if (attention.offsets)
    checkOffsets(emitter, offsets, sizes['Q']);
}

void AttentionTensors::clear(const Tensor &memory) {
  assign(emitter, memory,
         Tensor::splat(memory.element, memory.sizes,
                       emitter.zero(memory.element)));
}

void AttentionTensors::allocateResults(function_ref<bool(size_t)> isSummed) {
  for (auto [at, spelled] : llvm::enumerate(attention.results)) {
    SmallVector<size_t> layout = getResultLayout(attention, at);
    Indices stored;
    for (size_t dim : layout) {
      char letter = spelled.letters[dim];
      stored.push_back(letter == '_'   ? Index(1)
                       : letter == 'e' ? getSize(values[at], 'e')
                                       : sizes[letter == 'K' ? 'Q' : letter]);
    }
    Tensor sums = allocate(emitter, element, stored);
    if (isSummed(at))
      clear(sums);
    SmallVector<size_t> inverse(layout.size());
    for (auto [place, dim] : llvm::enumerate(layout))
      inverse[dim] = place;
    results.push_back({spelled, sums.pick(inverse)});
  }
}

void AttentionTensors::bindResults() {
  for (const SpelledTensor &result : results)
    lowering.bind(result.spelled.tensor,
                  convert(emitter, result.tensor,
                          getElementTypeOrSelf(result.spelled.tensor)));
}

Index AttentionTensors::getSize(const SpelledTensor &operand, char letter) {
  return operand.tensor.sizes[operand.spelled.letters.find(letter)];
}

Indices AttentionTensors::getSizes(StringRef letters) {
  return llvm::map_to_vector<0>(letters, [&](char letter) {
    return letter == 'q' ? divideUp(emitter, sizes['q'], height)
                         : sizes[letter];
  });
}

Tensor AttentionTensors::view(const SpelledTensor &operand,
                              const Position &position, StringRef free) {
  SmallVector<Access> coordinates;
  for (char spelled : operand.spelled.letters) {
    char letter = llvm::toLower(spelled);
    Access &along = coordinates.emplace_back(
        Access{position.lookup(letter), Indices(free.size())});
    if (letter != spelled)
      along.offset = along.offset + position.lookup('Q');
    if (size_t dim = free.find(letter); dim != StringRef::npos)
      along.strides[dim] = 1;
  }
  return operand.tensor.view(Indices(free.size()), coordinates);
}

std::pair<Index, Index> AttentionTensors::enterRow(Position &position) {
  auto getOffset = [&](const Index &row, const Index &least) {
    Index offset = Index::of(
        emitter.resize(read(emitter, offsets, row)[0], emitter.i64, true));
    // A GPU reports bad offsets only after its kernels have run.
    if (emitter.isOnDevice())
      offset = smaller(emitter, larger(emitter, offset, least), sizes['Q']);
    return offset;
  };
  Index length;
  if (attention.offsets) {
    Index begin = position['Q'] = getOffset(position.lookup('b'), 0);
    length =
        smaller(emitter, getOffset(position.lookup('b') + 1, begin) - begin,
                sizes[attention.isJagged('q') ? 'q' : 'k']);
  }
  return {attention.isJagged('q') ? length : sizes['q'],
          attention.isJagged('k') ? length : sizes['k']};
}

Values
AttentionTensors::withQuery(Position position, const Index &query,
                            function_ref<Values(AttentionSweeps &)> body) {
  position['q'] = position['q'] + query;
  auto rows = llvm::map_to_vector<0>(reads, [&](const SpelledTensor &each) {
    return view(each, position, "k");
  });
  AttentionSweeps sweeps(lowering, attention, plan, rows);
  return body(sweeps);
}

std::pair<Index, Index> AttentionTensors::countDepths() const {
  std::pair<Index, Index> depths;
  for (size_t at = 0; at < factors.size(); at += 2)
    depths.first = depths.first + getSize(factors[at], 'd');
  for (const SpelledTensor &value : values)
    depths.second = depths.second + getSize(value, 'e');
  return depths;
}

} // namespace serrate::lowering
