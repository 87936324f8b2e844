//===- Relay.cpp - Devices that take turns --------------------------------===//

#include "Rules/Relay.h"

#include "Rules/Rules.h"
#include "Sharding/DeviceBuilder.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

using Values = SmallVector<Value>;

/// What `compute` builds if `condition` holds, and else `otherwise`.
static ValueRange computeIf(OpEmitter &emit, Value condition,
                            function_ref<Values()> compute,
                            ValueRange otherwise) {
  auto branch = emit.create<scf::IfOp>(otherwise.getTypes(), condition, true);
  OpBuilder::InsertionGuard guard(emit.builder);
  emit.builder.setInsertionPointToStart(branch.thenBlock());
  emit.create<scf::YieldOp>(compute());
  emit.builder.setInsertionPointToStart(branch.elseBlock());
  emit.create<scf::YieldOp>(otherwise);
  return branch.getResults();
}

Values relayReduction(linalg::LinalgOp local, DeviceForm &form, OpEmitter &emit,
                      ArrayRef<Axis> axes) {
  Value coordinate = form.getCoordinate(axes);
  auto takeTurn = [&](Value turn, ValueRange outputs) {
    auto reduce = [&]() -> Values {
      local->remove();
      emit.builder.insert(local);
      local.getDpsInitsMutable().assign(outputs);
      return local->getResults();
    };
    return llvm::map_to_vector(
        computeIf(emit, emit.equal(coordinate, turn), reduce, outputs),
        [&](Value output) {
          return form.getDeviceBuilder().broadcast(output, axes, turn);
        });
  };
  return form.getDeviceBuilder().loop(emit.index(0),
                                      emit.index(getGroupSize(axes)),
                                      Values(local.getDpsInits()), takeTurn);
}

Value relayProducts(Value shard, unsigned dim, bool reverse, DeviceForm &form,
                    OpEmitter &emit, ArrayRef<Axis> axes) {
  SmallVector<OpFoldResult> sizes = emit.sizesOf(shard);
  OpFoldResult length = sizes[dim], zero = emit.index(0), one = emit.index(1);
  // The scan of the carry and then the shard, from `begin` on.
  auto scanFrom = [&](Value carry, OpFoldResult begin, OpFoldResult count) {
    Value joined = emit.create<tensor::ConcatOp>(
        dim, reverse ? Values{shard, carry} : Values{carry, shard});
    SmallVector<OpFoldResult> offsets(sizes.size(), zero);
    offsets[dim] = begin;
    sizes[dim] = count;
    return emit.slice(
        emit.create<ScanOp>(Combiner::Product, joined, dim, reverse), offsets,
        sizes);
  };

  int64_t lastTurn = getGroupSize(axes) - 1;
  auto coordinateAt = [&](OpFoldResult turn) {
    return reverse ? emit.subtract(emit.index(lastTurn), turn) : turn;
  };
  OpFoldResult ownTurn = coordinateAt(form.getCoordinate(axes));
  auto takeTurn = [&](Value turn, ValueRange carry) -> Values {
    auto multiplyOut = [&]() -> Values {
      return {emit.cast(scanFrom(carry[0], reverse ? zero : length, one),
                        carry[0].getType())};
    };
    Value next =
        computeIf(emit, emit.equal(ownTurn, turn), multiplyOut, carry)[0];
    next = form.getDeviceBuilder().broadcast(next, axes, coordinateAt(turn));
    return computeIf(
        emit, emit.less(turn, ownTurn), [&] { return Values{next}; }, carry);
  };
  sizes[dim] = one;
  Value ones = emit.fill(
      sizes, emit.identity(Combiner::Product, getElementTypeOrSelf(shard)));
  Value carry = form.getDeviceBuilder().loop(zero, emit.index(lastTurn), ones,
                                             takeTurn)[0];
  return scanFrom(carry, reverse ? zero : one, length);
}

} // namespace serrate
