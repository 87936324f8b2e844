//===- ExpandOps.cpp - Dense ops and ranges in upstream's ops -------------===//

#include "Export/Expand.h"
#include "IR/Attention.h"
#include "IR/LookupExpansion.h"
#include "IR/Stage.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_EXPANDOPSPASS
#include "serrate/Passes.h.inc"

using Size = Expander::Size;
using Values = Expander::Values;

static Values expandOp(TransposeOp op, Expander &emit) {
  Value input = op.getInput();
  Value empty =
      emit.empty(emit.getResultSizes(op), getElementTypeOrSelf(input));
  return emit.create<linalg::TransposeOp>(input, empty, op.getSourceDims())
      ->getResults();
}

/// The entry of the table that a gather reads for a position of its result, or
/// that a scatter writes for a position of its updates, and whether it exists.
template <typename Op>
static std::pair<Values, Value> locate(Op op, ArrayRef<Size> tableSizes,
                                       ArrayRef<Value> position,
                                       Expander &emit) {
  auto inIndices = llvm::map_to_vector(
      op.getIndexDims(), [&](int64_t dim) -> Size { return position[dim]; });
  Values entry;
  Value exists = emit.identity(Combiner::And, emit.builder.getI1Type());
  auto indices = op.getIndices().begin();
  for (auto [dim, size] : llvm::zip_equal(op.getDims(), tableSizes)) {
    entry.push_back(dim >= 0 ? position[dim]
                             : emit.readIndex(*indices++, inIndices));
    if (dim < 0)
      exists =
          emit.apply<arith::AndIOp>(exists, emit.isWithin(entry.back(), size));
  }
  return {entry, exists};
}

static Values expandOp(GatherOp op, Expander &emit) {
  Type element = getElementTypeOrSelf(op.getTable());
  SmallVector<Size> tableSizes = emit.sizesOf(op.getTable());
  return {
      emit.generate(emit.getResultSizes(op), element, [&](const Values &at) {
        auto [entry, exists] = locate(op, tableSizes, at, emit);
        return emit.ifElse(
            exists, [&] { return emit.read(op.getTable(), entry); },
            emit.zero(element));
      })};
}

static Values expandOp(ScatterOp op, Expander &emit) {
  Type element = getElementTypeOrSelf(op.getInput());
  Type wide = emit.getTotalType(op.getCombiner(), element);
  SmallVector<Size> tableSizes = emit.sizesOf(op.getInput());
  Value copy = emit.map(
      tableSizes, wide, op.getInput(), {},
      [&](OpEmitter &, ValueRange old) { return emit.resize(old[0], wide); });
  auto applyUpdate = [&](const Values &at, Value table) {
    auto [entry, exists] = locate(op, tableSizes, at, emit);
    auto combine = [&] {
      Value update = emit.resize(emit.read(op.getUpdates(), at), wide);
      return emit.create<tensor::InsertOp>(
          emit.combine(op.getCombiner(), emit.read(table, entry), update),
          table, entry);
    };
    return emit.ifElse(exists, combine, table);
  };
  return {emit.resizeAll(
      emit.loopNest(emit.sizesOf(op.getUpdates()), copy, applyUpdate),
      element)};
}

static Values expandOp(ScanOp op, Expander &emit) {
  Type element = getElementTypeOrSelf(op.getInput());
  // A product of halves may overflow f32 before a zero comes, and would be NaN.
  Type term =
      op.getCombiner() == Combiner::Product ? emit.widen(element) : element;
  Type wide = emit.getTotalType(op.getCombiner(), term);
  SmallVector<Size> lines = emit.sizesOf(op.getInput());
  Value empty = emit.empty(lines, element);
  Size length = std::exchange(lines[op.getDim()], emit.index(1));
  Size last = emit.subtract(length, emit.index(1));
  return {emit.loopNest(lines, empty, [&](Values at, Value result) {
    auto step = [&](Value trip, Values carried) -> Values {
      at[op.getDim()] =
          op.getReverse() ? emit.value(emit.subtract(last, trip)) : trip;
      Value total =
          emit.combine(op.getCombiner(), carried[1],
                       emit.resize(emit.read(op.getInput(), at), wide));
      Value entry = emit.resize(emit.resize(total, term), element);
      return {emit.create<tensor::InsertOp>(entry, carried[0], at), total};
    };
    return emit.loop(emit.index(0), length,
                     {result, emit.identity(op.getCombiner(), wide)}, step)[0];
  })};
}

/// The first and the last row of a piece, from the rows in each piece.
static std::pair<Size, Size> findRows(Size rows, const DimCut &cut, Value piece,
                                      Expander &emit) {
  auto addCount = [&](Value at, const Values &sum) -> Values {
    return {emit.lesser(
        emit.add(sum[0], emit.clamp(emit.readIndex(cut.counts, {at}), rows)),
        rows)};
  };
  Value zero = emit.value(emit.index(0));
  Value begin = emit.loop(zero, piece, zero, addCount)[0];
  Value isLast =
      emit.equal(piece, emit.index(getGroupSize(cut.split.axes) - 1));
  return {begin, emit.select(isLast, rows, addCount(piece, {begin})[0])};
}

/// This and the next follow `layout::Cut::rangeOf`.
static std::pair<Size, Size> applyWindow(Size begin, Size end,
                                         const Window &window, Size size,
                                         Expander &emit) {
  Size zero = emit.index(0), one = emit.index(1);
  // An offset may come from data. None that is larger than this is in range.
  constexpr int64_t far = int64_t{1} << 61;
  Value offset =
      emit.lesser(emit.apply<arith::MaxSIOp>(window.offset, emit.index(-far)),
                  emit.index(far));
  Value divisor = emit.apply<arith::MaxSIOp>(window.divisor, one);
  auto at = [&](Size row) {
    return emit.add(emit.multiply(row, window.scale), offset);
  };
  auto clip = [&](Size position) {
    return emit.clamp(
        emit.apply<arith::DivSIOp>(
            emit.add(position, emit.subtract(divisor, one)), divisor),
        size);
  };
  Value isReversed = emit.less(window.scale, zero);
  Size first =
      clip(at(emit.select(isReversed, emit.subtract(end, one), begin)));
  Size past = clip(emit.select(isReversed, emit.add(at(begin), one),
                               emit.add(at(end), window.halo)));
  return {first, emit.select(emit.equal(begin, end), first,
                             emit.apply<arith::MaxSIOp>(first, past))};
}

static Values expandOp(ShardRangeOp op, Expander &emit) {
  DimCut cut = op.getCut();
  Size size = op.getSize(), zero = emit.index(0);
  Size posts = emit.index(cut.split.fenceposts ? 1 : 0);
  Size rows = emit.apply<arith::MaxSIOp>(
      cut.window ? cut.window->rows : emit.subtract(size, posts), zero);
  Mesh mesh = Mesh::lookup(op, op.getMeshAttr()).value();
  Value piece = emit.builder.createOrFold<CoordinateOp>(
      emit.loc, emit.builder.getIndexType(), op.getMeshAttr(),
      mesh.toAttr(cut.split.axes));
  Size begin, end;
  if (cut.split.rows) {
    std::tie(begin, end) = findRows(rows, cut, piece, emit);
  } else {
    std::tie(begin, end) =
        emit.findChunk(rows, cut.split.axes, piece, cut.split.owners);
    end = emit.add(begin, end);
  }
  if (cut.window)
    std::tie(begin, end) = applyWindow(begin, end, *cut.window, size, emit);
  else if (cut.split.fenceposts)
    end = emit.add(end, emit.lesser(posts, size));
  return {emit.value(begin), emit.value(emit.subtract(end, begin))};
}

bool isExpandable(Operation *op) {
  auto isPlain = [](Type type) {
    return !isa<UnrankedTensorType, BaseMemRefType>(type);
  };
  auto hasArithmetic = [](Type type) {
    return getElementTypeOrSelf(type).isSignlessIntOrIndexOrFloat();
  };
  if (isa<ConstrainOp, ReshardOp, RowsOp>(op))
    return true;
  return isa<TransposeOp, GatherOp, ScatterOp, ScanOp, ShardRangeOp,
             CheckOffsetsOp, CumsumOp, JaggedToPaddedOp, PaddedToJaggedOp,
             SegmentReduceOp, PositionsOp, JaggedSelectOp, JaggedConcatOp>(
             op) &&
         llvm::all_of(op->getOperandTypes(), isPlain) &&
         llvm::all_of(op->getResultTypes(), isPlain) &&
         (isa<TransposeOp>(op) ||
          llvm::all_of(op->getResultTypes(), hasArithmetic));
}

Values expand(Operation *op, OpBuilder &builder) {
  Expander emit(builder, op->getLoc());
  Values results =
      TypeSwitch<Operation *, Values>(op)
          .Case<ConstrainOp, ReshardOp, RowsOp>(
              [](auto same) { return Values{same.getInput()}; })
          .Case<TransposeOp, GatherOp, ScatterOp, ScanOp, ShardRangeOp>(
              [&](auto dense) { return expandOp(dense, emit); })
          .Default([&](Operation *) { return expandJagged(op, emit); });
  for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
    result = emit.cast(result, type);
  return results;
}

namespace {

struct ExpandOpsPass : impl::ExpandOpsPassBase<ExpandOpsPass> {
  void runOnOperation() override {
    if (failed(requirePartitioned(getOperation())))
      return signalPassFailure();
    // These leave simpler ops of Serrate's.
    getOperation().walk([](Operation *op) {
      IRRewriter rewriter(op);
      if (auto attention = dyn_cast<AttentionOp>(op))
        expandAttention(rewriter, attention, /*maxScores=*/0);
      else if (isBagOp(op) || isSortOrSearch(op))
        expandLookup(rewriter, op);
    });
    getOperation().walk([](Operation *op) {
      if (!isExpandable(op))
        return;
      IRRewriter rewriter(op);
      Values results = expand(op, rewriter);
      if (!results.empty())
        inheritAttributes(op, results[0]);
      rewriter.replaceOp(op, results);
    });
  }
};

} // namespace
} // namespace serrate
