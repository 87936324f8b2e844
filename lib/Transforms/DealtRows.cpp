//===- DealtRows.cpp - An order of rows that evens out the work -----------===//

#include "Transforms/DealtRows.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

using Size = Expander::Size;
using Values = Expander::Values;

Value DealtRows::constrain(Value tensor, unsigned dim, const Split &split) {
  Sharding sharding{
      SmallVector<Split, 4>(shapeOf(tensor).size(), Split{.undecided = true})};
  sharding.dims[dim] = split;
  return emit.create<ConstrainOp>(tensor, mesh.toAttr(sharding));
}

DealtRows::DealtRows(Expander &emit, const Mesh &mesh, ArrayRef<Axis> axes,
                     const JaggedCuts &cuts, const RowWorkloads &work,
                     StringRef name)
    : emit(emit), mesh(mesh), chunks{SmallVector<Axis, 2>(axes)} {
  Size zero = emit.index(0), one = emit.index(1);
  Type real = emit.builder.getF64Type(), wide = emit.builder.getI64Type();
  auto number = [&](double value) -> Value {
    return emit.create<arith::ConstantOp>(emit.builder.getF64FloatAttr(value));
  };
  rows = emit.subtract(emit.sizesOf(work.front().first)[0], one);
  Values wholes, lengths;
  SmallVector<StringAttr> oldCuts;
  for (Value offsets : llvm::make_first_range(work)) {
    StringAttr &cut =
        oldCuts.emplace_back(cuts.foreseeName(offsets, StringAttr()));
    if (cut.empty()) {
      cut = emit.builder.getStringAttr("un" + name + Twine(wholes.size()));
      offsets =
          emit.create<RowsOp>(offsets.getType(), cut, offsets, StringAttr());
    }
    Value whole = wholes.emplace_back(constrain(offsets, 0, {}));
    lengths.push_back(emit.mapVector(
        rows, {emit.slice(whole, one, rows), emit.slice(whole, zero, rows)},
        [&](Value, const Values &ends) {
          return emit.apply<arith::SubIOp>(ends[0], ends[1]);
        }));
  }
  Value costs = emit.mapVector(rows, lengths, [&](Value, const Values &counts) {
    Value sum = number(0);
    for (auto [count, entry] : llvm::zip_equal(counts, work)) {
      Value n = emit.create<arith::SIToFPOp>(real, emit.convert(count, wide));
      Value each = emit.apply<arith::AddFOp>(
          number(entry.second.perToken),
          emit.apply<arith::MulFOp>(n, number(entry.second.perPair)));
      sum = emit.apply<arith::AddFOp>(sum, emit.apply<arith::MulFOp>(n, each));
    }
    return sum;
  });
  newPlaces = constrain(findPlaces(constrain(costs, 0, {})), 0, {});
  oldPlaces =
      constrain(emit.combineRows(Combiner::Sum,
                                 emit.mapVector(rows, {},
                                                [](Value row, const Values &) {
                                                  return row;
                                                }),
                                 emit.fill(rows, emit.value(zero)), newPlaces),
                0, {});
  for (auto [at, entry] : llvm::enumerate(work))
    jagged[entry.first] =
        placeTokens(wholes[at], lengths[at], oldCuts[at],
                    emit.builder.getStringAttr(name + Twine(at)));
}

Value DealtRows::findPlaces(Value work) {
  Size zero = emit.index(0), one = emit.index(1);
  Size devices = emit.index(getGroupSize(chunks.axes));
  Type real = emit.builder.getF64Type();
  auto sort = emit.create<SortOp>(work, 0U, /*descending=*/true);
  Value rest =
      emit.create<ScanOp>(Combiner::Sum, sort.getSorted(), 0, /*reverse=*/true);
  auto listBounds = [&](bool isEnd) {
    return emit.mapVector(devices, {}, [&](Value device, const Values &) {
      auto [begin, length] = emit.findChunk(rows, chunks.axes, device);
      return emit.value(isEnd ? emit.add(begin, length) : begin);
    });
  };
  Value ends = listBounds(true);
  auto deal = [&](Value turn, const Values &state) -> Values {
    Value loads = state[0], next = state[1];
    // Where the lightest rows begin that a device would still have to take.
    Value lightest =
        emit.mapVector(devices, {next, ends}, [&](Value, const Values &in) {
          return emit.value(
              emit.add(emit.subtract(rows, emit.subtract(in[1], in[0])), one));
        });
    Value expected = emit.mapVector(
        devices, {loads, emit.pickRows(rest, lightest), next, ends},
        [&](Value, const Values &in) {
          return emit.select(emit.less(in[2], in[3]),
                             emit.apply<arith::AddFOp>(in[0], in[1]),
                             emit.identity(Combiner::Min, real));
        });
    Value device = emit.readIndex(
        emit.create<SortOp>(expected, 0U, false, emit.value(one)).getOrder(),
        zero);
    Value place = emit.read(next, device);
    Value load = emit.apply<arith::AddFOp>(emit.read(loads, device),
                                           emit.read(sort.getSorted(), turn));
    return {emit.create<tensor::InsertOp>(load, loads, device),
            emit.create<tensor::InsertOp>(emit.value(emit.add(place, one)),
                                          next, device),
            emit.create<tensor::InsertOp>(
                place, state[2], emit.readIndex(sort.getOrder(), Size(turn)))};
  };
  return emit.loop(zero, rows,
                   {emit.fill(devices, emit.zero(real)), listBounds(false),
                    emit.fill(rows, emit.value(zero))},
                   deal)[2];
}

DealtRows::Tokens DealtRows::placeTokens(Value whole, Value lengths,
                                         StringAttr oldCut, StringAttr newCut) {
  Size zero = emit.index(0);
  // Tokens before the first row and after the last stay where they are.
  Value steps = emit.create<tensor::ConcatOp>(
      0, ValueRange{emit.slice(whole, zero, emit.index(1)),
                    emit.pickRows(lengths, oldPlaces)});
  Value offsets =
      constrain(emit.cast(emit.create<ScanOp>(Combiner::Sum, steps, 0, false),
                          whole.getType()),
                0, {});
  auto listShifts = [&](Value own, Value other, Value places) {
    return emit.mapVector(
        rows, {emit.pickRows(other, places), emit.slice(own, zero, rows)},
        [&](Value, const Values &begins) {
          return emit.apply<arith::SubIOp>(begins[0], begins[1]);
        });
  };
  Split posts = chunks;
  posts.fenceposts = true;
  return {emit.create<RowsOp>(whole.getType(), newCut,
                              constrain(offsets, 0, posts), StringAttr()),
          oldCut, newCut, listShifts(whole, offsets, newPlaces),
          listShifts(offsets, whole, oldPlaces)};
}

Value DealtRows::listSources(Order order, Value offsets, Size total) {
  if (!offsets)
    return constrain(order == Order::New ? oldPlaces : newPlaces, 0, chunks);
  const Tokens &tokens = jagged.at(offsets);
  Value shifts = order == Order::New ? tokens.newShifts : tokens.oldShifts;
  auto type = RankedTensorType::get(
      getConstantIntValue(total).value_or(ShapedType::kDynamic),
      getElementTypeOrSelf(shifts));
  Value repeated = emit.create<RepeatRowsOp>(
      type, constrain(shifts, 0, chunks),
      order == Order::New ? tokens.offsets : offsets, emit.value(total));
  return emit.mapVector(total, repeated, [&](Value token, const Values &shift) {
    return emit.value(emit.add(token, emit.convert(shift[0], token.getType())));
  });
}

Value DealtRows::reorder(Value tensor, unsigned dim, Value sources, Order order,
                         Value offsets) {
  auto dims = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shapeOf(tensor))));
  dims[dim] = -1;
  Split from = chunks, to = chunks;
  if (offsets) {
    from.rows = jagged.at(offsets).oldCut;
    to.rows = jagged.at(offsets).newCut;
  }
  if (order == Order::Old)
    std::swap(from, to);
  Value moved = emit.create<GatherOp>(constrain(tensor, dim, from), sources,
                                      dims, ArrayRef<int64_t>{dim});
  return constrain(emit.cast(moved, tensor.getType()), dim, to);
}

} // namespace serrate
