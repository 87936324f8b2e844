//===- KeyRuns.cpp - The distinct keys of a vector ------------------------===//

#include "IR/KeyRuns.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

using Size = Expander::Size;
using Values = Expander::Values;

static Value prepend(Expander &emit, int64_t first, Value vector) {
  return emit.create<tensor::ConcatOp>(
      0, ValueRange{emit.fill(emit.index(1), emit.value(emit.index(first))),
                    vector});
}

KeyRuns::KeyRuns(Expander &emit, Value unsorted, Value bounds) {
  auto sort = emit.create<SortOp>(unsorted, 0U);
  keys = sort.getSorted();
  order = sort.getOrder();
  Size count = emit.sizesOf(keys)[0], zero = emit.index(0), one = emit.index(1);
  starts = emit.mapVector(
      count, {keys, emit.slice(prepend(emit, -1, keys), zero, count)},
      [&](Value, const Values &pair) {
        return emit.select(emit.equal(pair[0], pair[1]), zero, one);
      });
  Value begun = emit.create<ScanOp>(Combiner::Sum, starts, 0, false);
  runs = emit.mapVector(count, begun, [&](Value, const Values &number) {
    return emit.value(emit.subtract(number[0], one));
  });
  keyPosts = emit.create<SearchOp>(keys, bounds, /*right=*/false);
  runPosts = markInBounds(emit.pickRows(prepend(emit, 0, begun), keyPosts));
}

Value KeyRuns::listRunKeys(Expander &emit, Value count) const {
  return emit.combineRows(Combiner::Max, keys,
                          emit.fill(Size(count), emit.value(emit.index(0))),
                          runs);
}

Value KeyRuns::listSlots(Expander &emit) const {
  return markInBounds(emit.combineRows(
      Combiner::Sum, runs,
      emit.fill(emit.sizesOf(keys), emit.value(emit.index(0))), order));
}

Value boundCount(Expander &emit, Value count, Size most, int64_t shares) {
  auto least = emit.create<arith::MinSIOp>(count, emit.value(most));
  least->setDiscardableAttr(boundedAttrName,
                            emit.builder.getI64IntegerAttr(shares));
  return least;
}

} // namespace serrate
