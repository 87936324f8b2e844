//===- Routes.cpp - Entries whose destination is data ---------------------===//

#include "Rules/Routes.h"

#include "Rules/Rules.h"
#include "Sharding/Halves.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

using Size = Expander::Size;
using Values = Expander::Values;

void addRouteCosts(StrategyCosts &costs, ArrayRef<Axis> axes,
                   ArrayRef<double> bytes) {
  auto devices = static_cast<double>(getGroupSize(axes));
  costs.sends.push_back({SmallVector<Axis, 2>(axes), 8 * (devices - 1)});
  for (double each : bytes) {
    costs.sends.push_back(
        {SmallVector<Axis, 2>(axes), each * (devices - 1) / devices});
    costs.scratchBytes += 2 * each;
  }
}

CountBound countEntries(DeviceForm &form, Value original,
                        ArrayRef<int64_t> dims) {
  DeviceBuilder &emit = form.getDeviceBuilder();
  CountBound all{emit.index(1)};
  for (int64_t dim : dims) {
    all.most = emit.multiply(all.most, form.getGlobalSize(original, dim));
    all.shares *= getGroupSize(form.getSharding(original).dims[dim].axes);
  }
  return all;
}

static Value addUp(DeviceBuilder &emit, Value counts, CountBound bound) {
  Value sum =
      emit.reduce(counts, 0, Combiner::Sum, emit.builder.getI64Type(),
                  [](OpEmitter &, ValueRange count) { return count[0]; });
  return boundCount(emit, emit.readIndex(sum, {}), bound.most, bound.shares);
}

SmallVector<Route, 2>
Route::open(DeviceBuilder &emit, ArrayRef<Axis> axes, ValueRange posts,
            ArrayRef<std::pair<CountBound, CountBound>> sentAndReceived) {
  Size devices = emit.index(getGroupSize(axes)), one = emit.index(1);
  SmallVector<Route, 2> routes(posts.size());
  Values columns;
  for (auto [route, own] : llvm::zip_equal(routes, posts)) {
    route.sent = emit.mapVector(
        devices,
        {emit.slice(own, one, devices),
         emit.slice(own, emit.index(0), devices)},
        [&](Value, const Values &ends) {
          return emit.convert(emit.apply<arith::SubIOp>(ends[0], ends[1]),
                              emit.builder.getI64Type());
        });
    columns.push_back(emit.addUnitDims(route.sent, 1));
  }
  Value arrived = emit.swapRows(
      emit.builder.createOrFold<tensor::ConcatOp>(emit.loc, 1, columns), axes);
  for (auto [column, route, bounds] :
       llvm::enumerate(routes, sentAndReceived)) {
    route.received = emit.dropUnitDims(
        emit.sliceAlong(arrived, 1, emit.index(static_cast<int64_t>(column)),
                        one),
        1);
    route.sentTotal = addUp(emit, route.sent, bounds.first);
    route.receivedTotal = addUp(emit, route.received, bounds.second);
  }
  return routes;
}

Value listPieceBounds(DeviceBuilder &emit, const DimCut &cut, Size size,
                      Size scale) {
  int64_t pieces = getGroupSize(cut.split.axes);
  Type index = emit.builder.getIndexType();
  Values begins;
  if (cut.counts) {
    Value counts = emit.mapVector(
        emit.index(pieces), cut.counts, [&](Value, const Values &count) {
          return emit.value(emit.clamp(emit.convert(count[0], index), size));
        });
    begins.push_back(emit.create<tensor::ConcatOp>(
        0, ValueRange{emit.fill(emit.index(1), emit.zero(index)),
                      emit.create<ScanOp>(Combiner::Sum, counts, 0, false)}));
  }
  return emit.mapVector(
      emit.index(pieces + 1), begins, [&](Value piece, const Values &given) {
        Size begin = cut.counts ? emit.lesser(given[0], size)
                                : emit.findChunk(size, cut.split.axes, piece,
                                                 cut.split.owners)
                                      .first;
        return emit.value(emit.multiply(
            emit.select(emit.equal(piece, emit.index(pieces)), size, begin),
            scale));
      });
}

namespace {

/// What a routed gather and a routed scatter have in common. A *key* numbers a
/// position along those dimensions of the table that the indices choose or run
/// along. A *row* is the table's entries at one key.
class RoutedLookup {
public:
  template <typename Op>
  RoutedLookup(Op op, Value table, DeviceForm &form, ValueRange indices)
      : emit(form.getDeviceBuilder()), dims(op.getDims()),
        indexDims(op.getIndexDims()), indices(indices),
        routed(llvm::find(dims, -1) - dims.begin()),
        cut(form.getCuts(table)[routed]), axes(cut.split.axes),
        sizes(emit.sizesOf(form.getLocal(table))) {
    sizes[routed] = form.getGlobalSize(table, routed);
    keyDims.push_back(routed);
    for (auto [dim, target] : llvm::enumerate(dims))
      if (target >= 0 && !llvm::is_contained(indexDims, target))
        rowDims.push_back(dim);
      else if (dim != routed)
        keyDims.push_back(dim);

    // A lookup and its gradient send their keys once.
    std::vector<const void *> identity{
        op.getIndexDimsAttr().getAsOpaquePointer(),
        op.getDimsAttr().getAsOpaquePointer(),
        form.getMesh().toAttr(cut.split).getAsOpaquePointer()};
    for (Value each : indices)
      identity.push_back(each.getAsOpaquePointer());
    for (size_t dim : keyDims)
      identity.push_back(sizes[dim].getOpaqueValue());
    Values found = emit.once(std::move(identity), [&] {
      auto all = llvm::to_vector(llvm::seq<int64_t>(std::ssize(indexDims)));
      return sendKeys(countEntries(form, op.getIndices()[0], all));
    });
    route = Route::takeFrom(found);
    slots = found[0];
    positions = findPositions(found[1], form.getRange(table, routed).begin);
  }

  Value gather(Value table) {
    Value rows = markInBounds(emit.create<GatherOp>(
        table, positions, getDimsInTable(), ArrayRef<int64_t>{0}));
    return emit.create<GatherOp>(route.back(emit, axes, rows), slots,
                                 getDimsInRows(), indexDims);
  }

  /// Updates with the same key are combined before they leave.
  Value scatter(Combiner combiner, Value updates, Value table) {
    SmallVector<Size> shape{route.sentTotal};
    for (size_t dim : rowDims)
      shape.push_back(sizes[dim]);
    // Adding 0.0 would turn -0.0 into 0.0.
    Type element = getElementTypeOrSelf(table);
    Value none =
        emit.fill(shape, combiner == Combiner::Sum && isa<FloatType>(element)
                             ? emit.create<arith::ConstantOp>(
                                   emit.builder.getFloatAttr(element, -0.0))
                             : emit.identity(combiner, element));
    Value rows = emit.create<ScatterOp>(combiner, updates, none, slots,
                                        getDimsInRows(), indexDims);
    return markInBounds(emit.create<ScatterOp>(
        combiner, route.forth(emit, axes, rows), table, positions,
        getDimsInTable(), ArrayRef<int64_t>{0}));
  }

private:
  /// The `dims` that relate the table to some rows, and those to the entries.
  SmallVector<int64_t> getDimsInTable() const {
    SmallVector<int64_t> inRows(dims.size(), -1);
    for (auto [place, dim] : llvm::enumerate(rowDims))
      inRows[dim] = static_cast<int64_t>(place) + 1;
    return inRows;
  }
  SmallVector<int64_t> getDimsInRows() const {
    SmallVector<int64_t> inEntries{-1};
    for (size_t dim : rowDims)
      inEntries.push_back(dims[dim]);
    return inEntries;
  }

  Size countKeys(ArrayRef<size_t> along) {
    Size count = emit.index(1);
    for (size_t dim : along)
      count = emit.multiply(count, sizes[dim]);
    return count;
  }

  /// An index out of range gives the key after the last.
  Value buildKeys() {
    Type index = emit.builder.getIndexType();
    Size none = countKeys(keyDims);
    SmallVector<Size> shape = emit.sizesOf(indices[0]);
    Value keys =
        emit.map(shape, index, indices, {}, [&](OpEmitter &, ValueRange in) {
          Size key = emit.index(0);
          Value exists = emit.identity(Combiner::And, emit.builder.getI1Type());
          for (size_t dim : keyDims) {
            Value at =
                dims[dim] < 0
                    ? emit.convert(in[llvm::count(dims.take_front(dim), -1)],
                                   index)
                    : emit.create<linalg::IndexOp>(
                          llvm::find(indexDims, dims[dim]) - indexDims.begin());
            exists = emit.apply<arith::AndIOp>(exists,
                                               emit.isWithin(at, sizes[dim]));
            key = emit.add(emit.multiply(key, sizes[dim]), at);
          }
          return emit.select(exists, key, none);
        });
    SmallVector<ReassociationIndices> all{
        llvm::to_vector<2>(llvm::seq<int64_t>(std::ssize(shape)))};
    return shape.size() == 1 ? keys
                             : emit.create<tensor::CollapseShapeOp>(keys, all);
  }

  /// Gives each index's place among the keys that leave, those that arrive, and
  /// the route.
  Values sendKeys(CountBound allIndices) {
    Value keys = buildKeys();
    Size count = emit.sizesOf(keys)[0];
    KeyRuns runs(emit, keys,
                 listPieceBounds(emit, cut, sizes[routed],
                                 countKeys(ArrayRef(keyDims).drop_front())));
    Route opened =
        Route::open(emit, axes, runs.runPosts, {{{count}, allIndices}})[0];
    Values found{
        unflatten(runs.listSlots(emit)),
        opened.forth(emit, axes, runs.listRunKeys(emit, opened.sentTotal))};
    opened.appendTo(found);
    return found;
  }

  Value unflatten(Value flat) {
    SmallVector<Size> shape = emit.sizesOf(indices[0]);
    if (shape.size() == 1)
      return flat;
    Value numbers = emit.generate(
        shape, emit.builder.getIndexType(), [&](const Values &position) {
          Size number = emit.index(0);
          for (auto [at, size] : llvm::zip_equal(position, shape))
            number = emit.add(emit.multiply(number, size), at);
          return emit.value(number);
        });
    return emit.create<GatherOp>(
        flat, numbers, ArrayRef<int64_t>{-1},
        llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape))));
  }

  /// In this device's shard, and in the order of the table's dimensions.
  Values findPositions(Value keys, Size begin) {
    Values found(dims.size());
    auto atLeastOne = [&](Size size) {
      return emit.apply<arith::MaxSIOp>(size, emit.index(1));
    };
    for (auto [place, dim] : llvm::enumerate(keyDims)) {
      Value stride =
          atLeastOne(countKeys(ArrayRef(keyDims).drop_front(place + 1)));
      Value size = atLeastOne(sizes[dim]);
      bool isRouted = place == 0;
      found[dim] = emit.mapVector(
          emit.sizesOf(keys)[0], keys, [&](Value, const Values &key) {
            Value at = emit.apply<arith::DivUIOp>(key[0], stride);
            return isRouted ? emit.value(emit.subtract(at, begin))
                            : emit.apply<arith::RemUIOp>(at, size);
          });
    }
    llvm::erase(found, Value());
    return found;
  }

  DeviceBuilder &emit;
  ArrayRef<int64_t> dims, indexDims;
  ValueRange indices;
  size_t routed;
  DimCut cut;
  SmallVector<Axis, 2> axes;
  /// The table's: whole along the routed dimension, and local along the others.
  SmallVector<Size> sizes;
  /// The routed dimension comes first, so that each owner has a range of keys.
  SmallVector<size_t> keyDims, rowDims;
  Route route;
  Value slots;
  Values positions;
};

} // namespace

Value routeGather(GatherOp op, DeviceForm &form, ValueRange indices) {
  return RoutedLookup(op, op.getTable(), form, indices)
      .gather(form.getOperand(0));
}

Value routeScatter(ScatterOp op, DeviceForm &form, ValueRange indices) {
  DeviceBuilder &emit = form.getDeviceBuilder();
  // One device's share of a sum may overflow f16, though the whole does not.
  Type element = form.getResultType(0).getElementType();
  if (element.isF16())
    element = emit.builder.getF32Type();
  return RoutedLookup(op, op.getInput(), form, indices)
      .scatter(op.getCombiner(),
               convertFloats(emit, form.getOperand(0), element),
               convertFloats(emit, form.getOperand(1), element));
}

} // namespace serrate
