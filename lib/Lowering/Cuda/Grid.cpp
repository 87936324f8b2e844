//===- Grid.cpp - The threads of a GPU kernel -----------------------------===//

#include "Lowering/Cuda/Grid.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace serrate::lowering {

Indices delinearize(Emitter &emitter, const Index &number,
                    ArrayRef<Index> sizes) {
  Indices position(sizes.size());
  // A GPU has no divider, and emulates 32 bits several times sooner than 64.
  std::optional<int64_t> total = product(sizes).constant();
  if (total == 0)
    return position;
  Type type = total && llvm::isUInt<32>(*total) ? emitter.i32 : emitter.i64;
  auto narrowed = [&](const Index &index) {
    return emitter.resize(emitter.value(index), type, false);
  };
  size_t outermost =
      llvm::find_if(sizes, [](const Index &size) { return size != 1; }) -
      sizes.begin();
  Value rest = narrowed(number);
  for (size_t d = sizes.size(); d-- > outermost;) {
    if (sizes[d] == 1)
      continue;
    Value coordinate = rest;
    if (d != outermost) {
      Value size = narrowed(sizes[d]);
      rest = emitter.make<LLVM::UDivOp>(coordinate, size);
      coordinate = emitter.make<LLVM::SubOp>(
          coordinate, emitter.make<LLVM::MulOp>(rest, size));
    }
    position[d] = Index::of(emitter.resize(coordinate, emitter.i64, false));
  }
  return position;
}

template <typename RegisterOp>
static Index readRegister(Emitter &emitter) {
  return Index::of(emitter.resize(emitter.make<RegisterOp>(emitter.i32),
                                  emitter.i64, false));
}

void forEachBlock(Emitter &emitter, const Index &count, int64_t blockThreads,
                  BlockBody body) {
  constexpr int64_t maxBlocks = INT32_MAX;
  Index blocks = emitter.atom(count);
  emitter.launch(smaller(emitter, blocks, maxBlocks), blockThreads, [&] {
    Index first = readRegister<NVVM::BlockIdXOp>(emitter);
    Index thread = readRegister<NVVM::ThreadIdXOp>(emitter);
    if (blocks.constant().value_or(INT64_MAX) <= maxBlocks)
      return body(first, thread);
    emitter.stride(first, blocks, readRegister<NVVM::GridDimXOp>(emitter), {},
                   [&](const Index &block, ValueRange) {
                     body(block, thread);
                     // The next trip writes what this one may still read.
                     if (emitter.usesSharedSlots())
                       barrier(emitter);
                     return Values();
                   });
  });
}

void forEachThread(Emitter &emitter, const Index &count,
                   function_ref<void(const Index &)> body) {
  int64_t wanted = count.constant().value_or(maxBlockThreads);
  int64_t threads = llvm::alignToPowerOf2(
      std::clamp<int64_t>(wanted, 1, maxBlockThreads), warpThreads);
  forEachBlock(emitter, divideUp(emitter, count, threads), threads,
               [&](const Index &block, const Index &thread) {
                 Index number = emitter.atom(block * threads + thread);
                 emitter.when(emitter.compare(Predicate::slt, number, count),
                              [&] {
                                emitter.setElement(number);
                                body(number);
                              });
               });
}

Index getLane(Emitter &emitter) {
  return readRegister<NVVM::LaneIdOp>(emitter);
}

void barrier(Emitter &emitter) { emitter.make<NVVM::Barrier0Op>(); }

Value shuffle(Emitter &emitter, Value value, Lane which, int64_t number) {
  constexpr std::array kinds{NVVM::ShflKind::bfly, NVVM::ShflKind::up,
                             NVVM::ShflKind::idx};
  auto shuffleWord = [&](Value bits) -> Value {
    Value word = emitter.resize(bits, emitter.i32, false);
    Value bound = emitter.integer(emitter.i32,
                                  which == Lane::Below ? 0 : warpThreads - 1);
    word = emitter.make<NVVM::ShflOp>(
        emitter.i32, emitter.integer(emitter.i32, -1), word,
        emitter.integer(emitter.i32, number), bound,
        kinds[static_cast<size_t>(which)], UnitAttr());
    return emitter.resize(word, bits.getType(), false);
  };
  unsigned width = value.getType().getIntOrFloatBitWidth();
  Type integer = emitter.builder.getIntegerType(width);
  Value bits = emitter.make<LLVM::BitcastOp>(integer, value);
  Value result = shuffleWord(bits);
  if (width > 32) {
    Value half = emitter.integer(integer, 32);
    Value high = shuffleWord(emitter.make<LLVM::LShrOp>(bits, half));
    result =
        emitter.make<LLVM::OrOp>(result, emitter.make<LLVM::ShlOp>(high, half));
  }
  return emitter.make<LLVM::BitcastOp>(value.getType(), result);
}

} // namespace serrate::lowering
