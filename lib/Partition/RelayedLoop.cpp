//===- RelayedLoop.cpp - A loop over a split dimension --------------------===//

#include "Partition/RelayedLoop.h"

#include "Analysis/KnownIntegers.h"
#include "Cost/CostModel.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate {

using Size = Expander::Size;

namespace {

class RelayedLoop {
public:
  RelayedLoop(scf::ForOp original, scf::ForOp local, ShardMap &placement,
              DeviceBuilder &emit)
      : original(original), local(local), placement(placement), emit(emit),
        trips(getConstantIntValue(original.getUpperBound()).value_or(0)) {}

  bool applies() {
    auto visit = [&](CollectiveOpInterface op) {
      auto exchange = dyn_cast<ExchangeOp>(*op);
      if (!exchange || op->getParentOp() != local)
        return WalkResult::interrupt();
      reads.push_back(exchange);
      return WalkResult::advance();
    };
    if (trips < 2 || !isZeroInteger(original.getLowerBound()) ||
        !isOneInteger(original.getStep()) ||
        !original.getStep().getType().isIndex() ||
        local.walk(visit).wasInterrupted() || reads.empty())
      return false;
    rows = reads[0].getFrom()[0].split;
    return rows.isChunked() && !rows.isWhole() && keepsToItsRows() &&
           sendsLess();
  }

  void rewrite() {
    OpBuilder::InsertionGuard guard(emit.builder);
    llvm::SaveAndRestore reason(emit.reason, reads[0].getReasonAttr());
    emit.builder.setInsertionPoint(local);
    // The builder's own ranges may come from later in the block.
    Size size = emit.index(trips),
         devices = emit.index(getGroupSize(rows.axes));
    Value own = emit.create<CoordinateOp>(emit.builder.getIndexType(),
                                          emit.mesh.getName(),
                                          emit.mesh.toAttr(rows.axes));
    auto [begin, length] = emit.findChunk(size, rows.axes, own);
    Size first =
        *isReversed ? emit.subtract(size, emit.add(begin, length)) : begin;
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(local->getUses()));
    Expander::Values results = emit.loop(
        emit.index(0), devices, local.getInitArgs(),
        [&](Value turn, Expander::Values state) {
          Size owner =
              *isReversed
                  ? emit.subtract(emit.subtract(devices, emit.index(1)), turn)
                  : turn;
          Value count =
              emit.select(emit.equal(own, owner), length, emit.index(0));
          local.setLowerBound(emit.value(first));
          local.setUpperBound(emit.value(emit.add(first, count)));
          local.getInitArgsMutable().assign(state);
          local->remove();
          emit.builder.insert(local);
          for (auto [each, result, global] : llvm::zip_equal(
                   state, local.getResults(), original.getResults()))
            each = isByRows(global) ? result
                                    : emit.broadcast(result, rows.axes, owner);
          return state;
        });
    for (OpOperand *use : uses)
      use->set(results[cast<OpResult>(use->get()).getResultNumber()]);
    for (auto [global, result] :
         llvm::zip_equal(original.getResults(), results))
      placement.locals.map(global, result);
    for (ExchangeOp read : reads) {
      emit.builder.setInsertionPoint(read);
      Size row = emit.subtract(read.getTo()[0].window->offset, begin);
      Value slice = emit.sliceAlong(read.getInput(), 0, row, emit.index(1));
      read.replaceAllUsesWith(emit.cast(slice, read.getType()));
      read.erase();
    }
  }

private:
  bool isByRows(Value value) const {
    return placement.isSpread(value) && llvm::any_of(rows.axes, [&](Axis axis) {
             return placement.getSharding(value).uses(axis);
           });
  }

  /// Whether a slice is the trip's row of a tensor that is split by rows.
  bool isOwnRow(OffsetSizeAndStrideOpInterface slice, Value tensor) {
    if (!isByRows(tensor) || placement.getSharding(tensor).dims[0] != rows ||
        cast<ShapedType>(tensor.getType()).getDimSize(0) != trips ||
        slice.getStaticSizes()[0] != 1 || !slice.isDynamicOffset(0))
      return false;
    auto rowAt = [&](int64_t trip) {
      return known.get(slice.getDynamicOffset(0), original.getInductionVar(),
                       trip);
    };
    isReversed = isReversed.value_or(rowAt(0) != 0);
    return llvm::all_of(llvm::seq(trips), [&](int64_t trip) {
      return rowAt(trip) == (*isReversed ? trips - 1 - trip : trip);
    });
  }

  /// Nothing else in the loop may differ between the devices that take turns.
  bool keepsToItsRows() {
    size_t slices = 0;
    auto fits = [&](Operation *op) -> WalkResult {
      bool isOutermost = op->getParentOp() == original;
      if (auto read = dyn_cast<tensor::ExtractSliceOp>(op);
          read && isOutermost && isOwnRow(read, read.getSource())) {
        ++slices;
        return success(!isByRows(read));
      }
      if (auto write = dyn_cast<tensor::InsertSliceOp>(op);
          write && isOutermost && isOwnRow(write, write.getDest()))
        return success(!isByRows(write.getSource()));
      auto differs = [&](Value value) { return isByRows(value); };
      return success(op == original ||
                     op == original.getBody()->getTerminator() ||
                     (llvm::none_of(op->getOperands(), differs) &&
                      llvm::none_of(op->getResults(), differs) &&
                      !isa<ManualOp, func::CallOp>(op)));
    };
    if (original.walk(fits).wasInterrupted() || slices != reads.size())
      return false;
    // What is split by rows is passed on as it is, but for the trip's row.
    for (auto [state, next] : llvm::zip_equal(original.getRegionIterArgs(),
                                              original.getYieldedValues())) {
      Value source = next;
      while (auto write = source.getDefiningOp<tensor::InsertSliceOp>())
        source = write.getDest();
      auto type = dyn_cast<RankedTensorType>(state.getType());
      if (isByRows(state) ? source != state : !type || !type.hasStaticShape())
        return false;
    }
    return llvm::all_of(reads, [&](ExchangeOp read) {
      SmallVector<DimCut> from = read.getFrom(), to = read.getTo();
      return from[0].split == rows && !from[0].window && to[0].window &&
             llvm::all_of(llvm::seq<size_t>(1, from.size()), [&](size_t dim) {
               return from[dim].split == to[dim].split && !from[dim].window &&
                      !to[dim].window;
             });
    });
  }

  bool sendsLess() {
    auto bytesOf = [](Value value) {
      return getShardBytes(cast<RankedTensorType>(value.getType()));
    };
    double state = 0, row = 0;
    for (auto [result, global] :
         llvm::zip_equal(local.getResults(), original.getResults()))
      state += isByRows(global) ? 0 : bytesOf(result);
    for (ExchangeOp read : reads)
      row += bytesOf(read);
    return state * static_cast<double>(getGroupSize(rows.axes)) <
           row * static_cast<double>(trips);
  }

  scf::ForOp original, local;
  ShardMap &placement;
  DeviceBuilder &emit;
  int64_t trips;
  Split rows;
  std::optional<bool> isReversed;
  /// Each sends one row to all devices.
  SmallVector<ExchangeOp> reads;
  KnownIntegers known;
};

} // namespace

void relayLoop(scf::ForOp original, scf::ForOp local, ShardMap &placement,
               DeviceBuilder &emit) {
  RelayedLoop loop(original, local, placement, emit);
  if (loop.applies())
    loop.rewrite();
}

} // namespace serrate
