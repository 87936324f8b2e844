//===- ResolveIndices.cpp - Lookups that are no lookups -------------------===//
//
// A gather may read anywhere, so it moves the table or the ids. But in
//
//   x[arange(128) // 2]         each row is repeated,
//   x[arange(64), ids]          the first index is a batch dimension, and in
//   x[[2, 1, 0, 1, 2, ...]]     a reversed slice comes before a plain one.
//
//===----------------------------------------------------------------------===//

#include "Analysis/KnownIntegers.h"
#include "IR/Expander.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_RESOLVEINDICESPASS
#include "serrate/Passes.h.inc"

using Size = Expander::Size;

namespace {

/// Entry i of the run is `first + step * (i / repeats)`, or if `first` is
/// negative, out of range.
struct IndexRun {
  int64_t at(int64_t i) const { return first + step * (i / repeats); }

  int64_t first, length = 1, step = 0, repeats = 1;
};

} // namespace

/// The longest run that the indices start with.
static IndexRun findRun(ArrayRef<int64_t> indices) {
  IndexRun same{indices[0]};
  auto extend = [&](IndexRun run) {
    while (run.length < std::ssize(indices) &&
           (run.step == 0 || run.at(run.length) >= 0) &&
           indices[run.length] == run.at(run.length))
      ++run.length;
    return run;
  };
  same = extend(same);
  if (same.first < 0 || same.length == std::ssize(indices))
    return same;
  int64_t step = indices[same.length] - same.first;
  if (step == -1 && same.length == 1)
    return extend({same.first, 1, -1});
  // An edge that is repeated before a ramp is a run of its own.
  IndexRun rising = extend({same.first, 1, step, same.length});
  return step > 0 && (same.length == 1 || rising.length >= 2 * same.length)
             ? rising
             : same;
}

/// Empty if there are more than a few, or if they are short.
static SmallVector<IndexRun> findRuns(std::vector<int64_t> indices,
                                      int64_t size) {
  for (int64_t &index : indices)
    index = index < 0 || index >= size ? -1 : index;
  constexpr size_t maxRuns = 4;
  SmallVector<IndexRun> runs;
  for (ArrayRef rest(indices); !rest.empty();
       rest = rest.drop_front(runs.back().length)) {
    if (runs.size() == maxRuns)
      return {};
    runs.push_back(findRun(rest));
  }
  return indices.size() >= 4 * runs.size() ? runs : SmallVector<IndexRun>();
}

/// What a run of indices reads of a tensor with static sizes along `dim`.
static Value readRun(Expander &emit, Value table, unsigned dim, IndexRun run) {
  SmallVector<Size> sizes = emit.sizesOf(table);
  SmallVector<Size> offsets(sizes.size(), emit.index(0));
  SmallVector<Size> strides(sizes.size(), emit.index(1));
  Type element = getElementTypeOrSelf(table);
  if (run.first < 0) {
    sizes[dim] = emit.index(run.length);
    return emit.fill(sizes, emit.zero(element));
  }
  if (run.step == 0)
    run.repeats = run.length;
  int64_t count = llvm::divideCeilSigned(run.length, run.repeats);
  offsets[dim] = emit.index(std::min(run.first, run.at(run.length - 1)));
  strides[dim] = emit.index(std::max<int64_t>(run.step, 1));
  sizes[dim] = emit.index(count);
  Value part = emit.slice(table, offsets, sizes, strides);
  auto copy = [](OpEmitter &, ValueRange entry) { return entry[0]; };
  if (run.step < 0) {
    AffineMap all = emit.builder.getMultiDimIdentityMap(sizes.size());
    AffineMap mirrored =
        all.dropResult(dim).insertResult(count - 1 - all.getResult(dim), dim);
    return emit.map(sizes, element, part, mirrored, copy);
  }
  if (run.repeats == 1)
    return part;
  sizes.insert(sizes.begin() + dim + 1, emit.index(run.repeats));
  part = emit.map(
      sizes, element, part,
      emit.builder.getMultiDimIdentityMap(sizes.size()).dropResult(dim + 1),
      copy);
  SmallVector<ReassociationIndices> groups;
  for (int64_t each = 0; each < std::ssize(sizes); ++each)
    (each == dim + 1 ? groups.back() : groups.emplace_back()).push_back(each);
  return emit.sliceAlong(emit.create<tensor::CollapseShapeOp>(part, groups),
                         dim, emit.index(0), emit.index(run.length));
}

static Value padAlong(Expander &emit, Value tensor, unsigned dim, int64_t low,
                      int64_t size, Value padding) {
  SmallVector<Size> lows(shapeOf(tensor).size(), emit.index(0)), highs = lows;
  lows[dim] = emit.index(low);
  highs[dim] = emit.index(size - low - shapeOf(tensor)[dim]);
  return emit.create<tensor::PadOp>(Type(), tensor, lows, highs, padding);
}

/// The dimension that the op's only vector of indices replaces, if all others
/// stay in their places.
template <typename Op>
static std::optional<unsigned> findOnlyIndexed(Op op, Value table) {
  if (op.getIndices().size() != 1 || op.getIndexDims().size() != 1 ||
      !getElementTypeOrSelf(table).isSignlessIntOrIndexOrFloat())
    return std::nullopt;
  int64_t along = op.getIndexDims()[0];
  for (auto [dim, target] : llvm::enumerate(op.getDims()))
    if (target != (std::cmp_equal(dim, along) ? -1 : static_cast<int64_t>(dim)))
      return std::nullopt;
  if (along >= std::ssize(op.getDims()) ||
      ShapedType::isDynamic(shapeOf(table)[along]))
    return std::nullopt;
  return along;
}

namespace {

struct ResolveIndicesPass : impl::ResolveIndicesPassBase<ResolveIndicesPass> {
  /// An index that counts along a dimension of the entries is no index.
  template <typename Op>
  void findBatches(Op op, Value table) {
    SmallVector<int64_t> dims(op.getDims());
    unsigned operand = 0;
    for (auto [target, size] : llvm::zip_equal(dims, shapeOf(table))) {
      if (target >= 0 || op.getIndices().size() == 1)
        continue;
      Value tensor = op.getIndices()[operand];
      std::vector<int64_t> indices = KnownIntegers().getAll(tensor);
      int64_t stride = std::ssize(indices);
      for (auto [along, count] :
           llvm::zip(op.getIndexDims(), shapeOf(tensor))) {
        stride /= std::max<int64_t>(count, 1);
        if (!indices.empty() && target < 0 && count == size &&
            !llvm::is_contained(dims, along) &&
            llvm::all_of(
                llvm::seq(std::ssize(indices)),
                [&, count = count](int64_t at) {
                  return indices[at] == at / stride % count;
                }))
          target = along;
      }
      if (target < 0) {
        ++operand;
        continue;
      }
      op.getIndicesMutable().erase(operand);
      op.setDims(dims);
      noteChange(op);
    }
  }

  void resolve(GatherOp op) {
    findBatches(op, op.getTable());
    std::optional<unsigned> dim = findOnlyIndexed(op, op.getTable());
    if (!dim)
      return;
    SmallVector<IndexRun> runs =
        findRuns(KnownIntegers().getAll(op.getIndices()[0]),
                 shapeOf(op.getTable())[*dim]);
    auto isRead = [](IndexRun run) { return run.first >= 0; };
    if (llvm::none_of(runs, isRead))
      return;
    OpBuilder builder(op);
    Expander emit(builder, op.getLoc());
    Value result;
    if (llvm::count_if(runs, isRead) == 1 && runs.size() > 1) {
      result = padAlong(
          emit,
          readRun(emit, op.getTable(), *dim, *llvm::find_if(runs, isRead)),
          *dim, isRead(runs[0]) ? 0 : runs[0].length,
          shapeOf(op.getIndices()[0])[0],
          emit.zero(op.getType().getElementType()));
    } else {
      auto parts = llvm::map_to_vector(runs, [&](IndexRun run) {
        return readRun(emit, op.getTable(), *dim, run);
      });
      result = builder.createOrFold<tensor::ConcatOp>(emit.loc, *dim, parts);
    }
    replace(op, emit.cast(result, op.getType()));
  }

  /// Updates to adjacent entries are combined with a slice of the table.
  void resolve(ScatterOp op) {
    if (!op.getType().hasRank())
      return;
    findBatches(op, op.getInput());
    std::optional<unsigned> dim = findOnlyIndexed(op, op.getInput());
    if (!dim || ShapedType::isDynamic(shapeOf(op.getUpdates())[*dim]))
      return;
    int64_t size = shapeOf(op.getInput())[*dim];
    SmallVector<IndexRun> runs =
        findRuns(KnownIntegers().getAll(op.getIndices()[0]), size);
    // A few updates are cheaper than a pass over the table.
    if (runs.size() != 1 || runs[0].step != 1 || runs[0].repeats != 1 ||
        4 * runs[0].length < size ||
        !isa<FloatType>(op.getType().getElementType()))
      return;
    OpBuilder builder(op);
    Expander emit(builder, op.getLoc());
    Type element = op.getType().getElementType();
    Value padded = padAlong(emit, op.getUpdates(), *dim, runs[0].first, size,
                            emit.zero(element));
    Value combined = emit.map(
        emit.sizesOf(op.getInput()), element, {op.getInput(), padded}, {},
        [&](OpEmitter &, ValueRange in) {
          Size place =
              emit.subtract(emit.create<linalg::IndexOp>(*dim).getResult(),
                            emit.index(runs[0].first));
          Value isUpdated = emit.isWithin(place, emit.index(runs[0].length));
          return emit.select(
              isUpdated, emit.combine(op.getCombiner(), in[0], in[1]), in[0]);
        });
    replace(op, emit.cast(combined, op.getType()));
  }

  LogicalResult rewrite() override {
    forEach<GatherOp>([&](GatherOp op) { resolve(op); });
    forEach<ScatterOp>([&](ScatterOp op) { resolve(op); });
    return success();
  }
};

} // namespace
} // namespace serrate
