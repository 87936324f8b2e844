//===- TileProduct.cpp - A block's share of a matrix product --------------===//

#include "Lowering/Cuda/TileProduct.h"

#include "Lowering/Cuda/Grid.h"

using namespace mlir;

namespace serrate::lowering {

/// The terms that are in shared memory at once.
constexpr int64_t stagedTerms = 16;
/// There, each term has a line with both factors' entries. One more vector puts
/// neighbouring lines in different banks.
constexpr int64_t stagedPitch =
    TileProduct::tileRows + TileProduct::tileColumns + TileProduct::vectorLanes;

/// The entries of a factor that one thread brings into shared memory.
struct TileProduct::Staging {
  Tensor matrix;
  /// The rows of the matrix that exist.
  Index begin, count;
  /// The row and the term of each entry.
  SmallVector<std::pair<Index, Index>, 0> entries;
  /// Where the factor starts in a term's line.
  int64_t start;
};

TileProduct::TileProduct(Emitter &emitter, Type element, const Index &thread)
    : emitter(emitter), element(element),
      vector(VectorType::get(vectorLanes, element)), thread(thread),
      shared(emitter.sharedSlots(stagedTerms * stagedPitch *
                                 elementBytes(element) / 8)) {
  Indices place = delinearize(
      emitter, thread, {tileRows / patchRows, tileColumns / vectorLanes});
  firstRow = place[0] * patchRows;
  firstColumn = place[1] * vectorLanes;
}

Values TileProduct::zeros() {
  return Values(patchRows * vectorLanes, emitter.zero(element));
}

/// Neighbouring threads read neighbours in memory.
TileProduct::Staging TileProduct::stage(const TileFactor &factor, int64_t lines,
                                        int64_t start) {
  auto clamp = [&](const Index &row, const Index &least) {
    return smaller(emitter, larger(emitter, row, least), lines);
  };
  Index begin = clamp(factor.begin, 0);
  Staging staging{
      factor.matrix, begin, clamp(factor.end, begin) - begin, {}, start};
  bool isAlongRows = factor.matrix.strides()[0] == 1;
  int64_t rowsAtOnce = isAlongRows ? warpThreads : blockThreads / stagedTerms;
  int64_t termsAtOnce = blockThreads / rowsAtOnce;
  Indices place = delinearize(emitter, thread,
                              isAlongRows ? Indices{termsAtOnce, rowsAtOnce}
                                          : Indices{rowsAtOnce, termsAtOnce});
  if (isAlongRows)
    std::swap(place[0], place[1]);
  for (int64_t term = 0; term < stagedTerms; term += termsAtOnce)
    for (int64_t row = 0; row < lines; row += rowsAtOnce)
      staging.entries.emplace_back(place[0] + row, place[1] + term);
  return staging;
}

void TileProduct::fetch(const Staging &staging, const Index &first,
                        const Index &depth, Values &fetched) {
  auto narrow = [&](const Index &index) {
    return emitter.resize(emitter.value(index), emitter.i32, false);
  };
  for (const auto &[row, term] : staging.entries) {
    Value count =
        emitter.select(emitter.compare(Predicate::slt, first + term, depth),
                       narrow(staging.count), emitter.zero(emitter.i32));
    fetched.append(emitter.branch(
        emitter.make<LLVM::ICmpOp>(Predicate::ult, narrow(row - staging.begin),
                                   count),
        [&] { return read(emitter, staging.matrix, {row, first + term}); },
        [&] { return Values{emitter.zero(element)}; }));
  }
}

Values TileProduct::loadVector(const Index &slot) {
  Value whole = emitter.make<LLVM::LoadOp>(
      vector, emitter.address(shared, element, slot), /*alignment=*/16);
  Values entries;
  for (int64_t lane = 0; lane < vectorLanes; ++lane)
    entries.push_back(
        emitter.make<LLVM::ExtractElementOp>(whole, emitter.value(lane)));
  return entries;
}

Values TileProduct::addTerm(Values patch, const Index &term) {
  Index line = term * stagedPitch;
  Values left, right = loadVector(line + tileRows + firstColumn);
  for (int64_t row = 0; row < patchRows; row += vectorLanes)
    left.append(loadVector(line + firstRow + row));
  for (auto [at, sum] : llvm::enumerate(patch))
    sum = emitter.intrinsic(
        "fma", {left[at / vectorLanes], right[at % vectorLanes], sum});
  return patch;
}

Values TileProduct::add(ValueRange patch, const TileFactor &left,
                        const TileFactor &right, const Index &depth) {
  std::array stagings{stage(left, tileRows, 0),
                      stage(right, tileColumns, tileRows)};
  // Each trip fetches for the next before it multiplies, to hide the wait.
  auto fetchFrom = [&](const Index &first) {
    Values fetched;
    for (const Staging &staging : stagings)
      fetch(staging, first, depth, fetched);
    return fetched;
  };
  auto multiply = [&](ValueRange sums) {
    Block *last = nullptr;
    Values next = emitter.loop(stagedTerms, sums,
                               [&](const Index &term, ValueRange carried) {
                                 last = emitter.builder.getInsertionBlock();
                                 return addTerm(carried, term);
                               });
    // LLVM unrolls it only once, however many ops share the kernel.
    MLIRContext *context = emitter.builder.getContext();
    auto unroll = LLVM::LoopUnrollAttr::get(
        context, {}, {}, {}, /*full=*/emitter.builder.getBoolAttr(true), {}, {},
        {});
    cast<LLVM::BrOp>(last->back())
        .setLoopAnnotationAttr(
            LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, unroll, {}, {},
                                          {}, {}, {}, {}, {}, {}, {}, {}, {}));
    return next;
  };
  Values state = patch;
  state.append(fetchFrom(0));
  state = emitter.stride(
      0, depth, stagedTerms, state, [&](const Index &first, ValueRange in) {
        ValueRange sums = in.take_front(patch.size());
        size_t at = patch.size();
        for (const Staging &staging : stagings)
          for (const auto &[row, term] : staging.entries)
            emitter.store(in[at++], shared, element,
                          term * stagedPitch + staging.start + row);
        barrier(emitter);
        Values fetched = fetchFrom(first + stagedTerms);
        // The warps past the end of a short factor have nothing to add.
        Values next = emitter.branch(
            emitter.compare(Predicate::slt, firstRow, left.end),
            [&] { return multiply(sums); }, [&] { return Values(sums); });
        barrier(emitter);
        next.append(fetched);
        return next;
      });
  state.truncate(patch.size());
  return state;
}

Values TileProduct::selectRows(const TileFactor &left, ValueRange inside,
                               ValueRange outside) {
  Values patch;
  for (int64_t at = 0; at < std::ssize(inside); ++at) {
    Index row = firstRow + at / vectorLanes;
    Value isInside =
        emitter.both(emitter.compare(Predicate::sle, left.begin, row),
                     emitter.compare(Predicate::slt, row, left.end));
    patch.push_back(emitter.select(isInside, inside[at], outside[at]));
  }
  return patch;
}

void TileProduct::store(ValueRange patch, const Tensor &memory,
                        const Index &rows, const Index &columns) {
  for (int64_t at = 0; at < std::ssize(patch); at += vectorLanes) {
    Index row = firstRow + at / vectorLanes;
    emitter.when(
        emitter.both(emitter.compare(Predicate::slt, row, rows),
                     emitter.compare(Predicate::slt, firstColumn, columns)),
        [&] {
          Value whole = emitter.make<LLVM::PoisonOp>(vector);
          for (int64_t lane = 0; lane < vectorLanes; ++lane)
            whole = emitter.make<LLVM::InsertElementOp>(whole, patch[at + lane],
                                                        emitter.value(lane));
          const Leaf &leaf = memory.leaves[0];
          emitter.make<LLVM::StoreOp>(
              whole,
              emitter.address(leaf.buffer->pointer, element,
                              leaf.access.at({row, firstColumn})),
              /*alignment=*/16);
        });
  }
}

} // namespace serrate::lowering
