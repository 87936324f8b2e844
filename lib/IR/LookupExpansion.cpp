//===- LookupExpansion.cpp - Sorts and bags, in simpler ops ---------------===//

#include "IR/LookupExpansion.h"

#include "IR/Stage.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace serrate {

using Size = Expander::Size;
using Values = Expander::Values;

/// How often a size can be halved before it is 0.
static Size countBits(Size size, Expander &emit) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return emit.index(llvm::bit_width(static_cast<uint64_t>(*known)));
  constexpr int64_t mostBits = 56;
  Size zero = emit.index(0);
  return emit.loop(zero, emit.index(mostBits), emit.value(zero),
                   [&](Value bit, const Values &count) -> Values {
                     Value rest = emit.apply<arith::ShRUIOp>(size, bit);
                     return {emit.value(
                         emit.add(count[0], emit.lesser(rest, emit.index(1))))};
                   })[0];
}

static SmallVector<int64_t> listDims(Value tensor) {
  return llvm::to_vector(
      llvm::seq(cast<ShapedType>(tensor.getType()).getRank()));
}

/// Whether `a` is less than `b`, with NaNs as the largest.
static Value isLess(Value a, Value b, Expander &emit) {
  using enum arith::CmpFPredicate;
  if (!isa<FloatType>(a.getType()))
    return emit.less(a, b);
  return emit.apply<arith::AndIOp>(
      emit.create<arith::CmpFOp>(ULT, a, b).getResult(),
      emit.create<arith::CmpFOp>(ORD, a, a).getResult());
}

Value comesBefore(Expander &emit, std::pair<Value, Value> a,
                  std::pair<Value, Value> b, bool descending) {
  Value less = isLess(a.first, b.first, emit);
  Value greater = isLess(b.first, a.first, emit);
  Value isTied = emit.equal(less, greater);
  return emit.select(isTied, emit.less(a.second, b.second),
                     descending ? greater : less);
}

/// One step of a bitonic sort: entry `i` meets entry `i ^ mask`, if it exists.
/// The earlier of the two places always takes the earlier entry.
static Values compareAndSwap(SortOp op, const Values &state, Value mask,
                             Expander &emit) {
  SmallVector<Size> sizes = emit.sizesOf(state[0]);
  auto dim = static_cast<int64_t>(op.getDim());
  Value partners = emit.mapVector(sizes[dim], {}, [&](Value i, const Values &) {
    Value other = emit.apply<arith::XOrIOp>(i, mask);
    return emit.select(emit.less(other, sizes[dim]), other, i);
  });
  SmallVector<int64_t> dims = listDims(state[0]);
  dims[dim] = -1;
  Values both = state;
  for (Value own : state)
    both.push_back(emit.create<GatherOp>(own, partners, dims, ArrayRef(dim)));
  Value stays = emit.map(
      sizes, emit.builder.getI1Type(), both, {},
      [&](OpEmitter &, ValueRange in) {
        Value isEarlier = comesBefore(emit, {in[0], in[1]}, {in[2], in[3]},
                                      op.getDescending());
        Value i = emit.create<linalg::IndexOp>(dim);
        return emit.equal(isEarlier,
                          emit.less(i, emit.apply<arith::XOrIOp>(i, mask)));
      });
  Values next;
  for (auto [own, other] : llvm::zip(state, llvm::drop_begin(both, 2)))
    next.push_back(emit.cast(emit.map(sizes, getElementTypeOrSelf(own),
                                      {stays, own, other}, {},
                                      [&](OpEmitter &, ValueRange in) {
                                        return emit.select(in[0], in[1], in[2]);
                                      }),
                             own.getType()));
  return next;
}

static Values expand(SortOp op, Expander &emit) {
  SmallVector<Size> sizes = emit.sizesOf(op.getInput());
  Size size = sizes[op.getDim()], zero = emit.index(0), one = emit.index(1);
  Type wide = emit.builder.getI64Type();
  Values state{op.getInput(), emit.generate(sizes, wide, [&](const Values &at) {
                 return emit.convert(at[op.getDim()], wide);
               })};
  Size levels = countBits(emit.clamp(emit.subtract(size, one), size), emit);
  state = emit.loop(zero, levels, state, [&](Value level, const Values &in) {
    auto step = [&](Value number, const Values &current) {
      Value bit = emit.apply<arith::ShLIOp>(one, emit.subtract(level, number));
      Value mask = emit.select(emit.equal(number, zero),
                               emit.subtract(emit.add(bit, bit), one), bit);
      return compareAndSwap(op, current, mask, emit);
    };
    return emit.loop(zero, emit.add(level, one), in, step);
  });
  if (Value first = op.getFirst()) {
    emit.require(emit.isWithin(first, emit.add(size, one)),
                 "a sort has fewer entries than it is to give");
    for (Value &each : state)
      each = emit.sliceAlong(each, op.getDim(), zero, getAsOpFoldResult(first));
  }
  return state;
}

static Values expand(SearchOp op, Expander &emit) {
  SmallVector<Size> sizes = emit.sizesOf(op.getValues());
  Size size = emit.sizesOf(op.getBounds()).back(), one = emit.index(1);
  SmallVector<int64_t> dims = listDims(op.getBounds());
  dims.back() = -1;
  auto each = [&](ValueRange inputs, Type element,
                  function_ref<Size(ValueRange)> body) {
    return emit.map(
        sizes, element, inputs, {},
        [&](OpEmitter &, ValueRange in) { return emit.value(body(in)); });
  };
  Type index = emit.builder.getIndexType();
  // The answer lies between the first and the first plus the count.
  Values state{emit.fill(sizes, emit.value(emit.index(0))),
               emit.fill(sizes, emit.value(size))};
  auto halve = [&](Value, const Values &range) -> Values {
    Value middle = each(range, index, [&](ValueRange in) {
      return emit.add(in[0], emit.apply<arith::ShRUIOp>(in[1], one));
    });
    Value bound = emit.create<GatherOp>(op.getBounds(), middle, dims,
                                        listDims(op.getValues()));
    Value passed =
        each({bound, op.getValues(), range[1]}, index, [&](ValueRange in) {
          using enum arith::CmpFPredicate;
          Value isPassed = isa<FloatType>(in[0].getType())
                               ? emit.create<arith::CmpFOp>(
                                     op.getRight() ? ULE : ULT, in[0], in[1])
                           : op.getRight() ? emit.atMost(in[0], in[1])
                                           : emit.less(in[0], in[1]);
          return emit.select(isPassed, emit.lesser(in[2], one), emit.index(0));
        });
    return {each({range[0], middle, passed}, index,
                 [&](ValueRange in) {
                   return emit.select(emit.equal(in[2], one),
                                      emit.add(in[1], one), in[0]);
                 }),
            each({range[1], passed}, index, [&](ValueRange in) {
              return emit.apply<arith::ShRUIOp>(emit.subtract(in[0], in[1]),
                                                one);
            })};
  };
  state = emit.loop(emit.index(0), countBits(size, emit), state, halve);
  Type wide = emit.builder.getI64Type();
  return {each(state[0], wide,
               [&](ValueRange in) { return emit.convert(in[0], wide); })};
}

static Value findCheckedRows(Value offsets, Size total, Expander &emit) {
  emit.create<CheckOffsetsOp>(offsets, emit.zero(emit.builder.getI64Type()),
                              emit.value(emit.index(0)), emit.value(total));
  return emit.findRows(offsets, total);
}

static Values expand(RepeatRowsOp op, Expander &emit) {
  return {emit.pickRows(
      op.getInput(), findCheckedRows(op.getOffsets(),
                                     getAsOpFoldResult(op.getTotal()), emit))};
}

static Value weigh(Value rows, Value weights, Expander &emit) {
  if (!weights)
    return rows;
  SmallVector<Size> sizes = emit.sizesOf(rows);
  AffineMap all = emit.builder.getMultiDimIdentityMap(sizes.size());
  return emit.map(sizes, getElementTypeOrSelf(rows), {rows, weights},
                  {all, all.getMajorSubMap(1)},
                  [&](OpEmitter &, ValueRange in) {
                    return emit.combine(Combiner::Product, in[0], in[1]);
                  });
}

static Values expand(PoolOp op, Expander &emit) {
  bool isValid = op->hasAttr(inBoundsAttrName);
  Value rows = emit.resizeAll(
      markInBounds(emit.pickRows(op.getTable(), op.getIds()), isValid),
      op.getType().getElementType());
  return {markInBounds(emit.create<SegmentReduceOp>(
                           SegmentKind::Sum, weigh(rows, op.getWeights(), emit),
                           op.getOffsets(), Value(), IntegerAttr()),
                       isValid)};
}

static Values expand(UnpoolOp op, Expander &emit) {
  bool isValid = op->hasAttr(inBoundsAttrName);
  Size count = emit.sizesOf(op.getIds())[0];
  Value bags = isValid ? emit.findRows(op.getOffsets(), count)
                       : findCheckedRows(op.getOffsets(), count, emit);
  Value rows = markInBounds(emit.pickRows(op.getBags(), bags), isValid);
  return {markInBounds(emit.combineRows(Combiner::Sum,
                                        weigh(rows, op.getWeights(), emit),
                                        op.getTable(), op.getIds()),
                       isValid)};
}

void expandLookup(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  Expander emit(rewriter, op->getLoc());
  Values results = llvm::TypeSwitch<Operation *, Values>(op)
                       .Case<SortOp, SearchOp, RepeatRowsOp, PoolOp, UnpoolOp>(
                           [&](auto typed) { return expand(typed, emit); });
  for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
    result = emit.cast(result, type);
  inheritAttributes(op, results[0]);
  rewriter.replaceOp(op, results);
}

} // namespace serrate
