//===- IndexedOps.cpp - Transposes, gathers, scatters and scans -----------===//

#include "Lowering/Core/Accumulate.h"
#include "Lowering/Core/Lowering.h"
#include "Lowering/Core/Scalars.h"
#include "Lowering/Cuda/Kernels.h"
#include "Lowering/Ops/ScatterSum.h"

#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::lowering {

/// Fails `op` unless its combiner applies to `element`.
template <typename OpT>
static bool canCombine(Lowering &lowering, OpT op, Type element) {
  using enum Combiner;
  Combiner combiner = op.getCombiner();
  if (llvm::is_contained({Sum, Product, Max, Min}, combiner) ||
      (isa<FloatType>(element)
           ? llvm::is_contained({MaxNum, MinNum}, combiner)
           : llvm::is_contained({UMax, UMin, And, Or, Xor}, combiner)))
    return true;
  lowering.fail(op) << " with '" << stringifyCombiner(combiner) << "' on "
                    << element;
  return false;
}

/// Combines `update` into one element of `memory`.
static void combineInto(Emitter &emitter, Combiner combiner,
                        const Tensor &memory, ArrayRef<Index> position,
                        Value update) {
  Value current = read(emitter, memory, position)[0];
  write(emitter, emitCombiner(emitter, combiner, current, update), memory,
        position);
}

/// The tensor in the type that it accumulates in.
static Tensor widened(Emitter &emitter, const Tensor &tensor) {
  return isHalf(tensor.element) ? convert(emitter, tensor, emitter.f32)
                                : tensor;
}

/// For each dimension of the table, where each element of a gather's result or
/// a scatter's updates lies along it.
template <typename OpT>
static SmallVector<Tensor, 0> tablePositions(Lowering &lowering, OpT op,
                                             const Indices &sizes) {
  SmallVector<Access> spread;
  for (int64_t d : op.getIndexDims())
    spread.push_back(Access::along(sizes.size(), d));
  SmallVector<Tensor, 0> positions;
  auto next = op.getIndices().begin();
  for (int64_t d : op.getDims()) {
    if (d >= 0) {
      positions.push_back(Tensor::iota(op.getContext(), sizes, d));
      continue;
    }
    Tensor indices = lowering.tensor(*next++);
    for (auto [own, along] : llvm::enumerate(op.getIndexDims()))
      lowering.expectSize(indices, own, sizes[along], "the indices");
    positions.push_back(indices.view(sizes, spread));
  }
  return positions;
}

/// Sets `position` from `coordinates`, and says whether it is in the table.
static Value locate(Emitter &emitter, const Tensor &table,
                    ArrayRef<int64_t> dims, ArrayRef<Value> coordinates,
                    Indices &position) {
  Value isInside = emitter.integer(emitter.i1, 1);
  for (auto [d, coordinate] : llvm::enumerate(coordinates)) {
    position.push_back(
        Index::of(emitter.resize(coordinate, emitter.i64, true)));
    if (dims[d] < 0)
      isInside =
          emitter.both(isInside, emitter.compare(Predicate::ult, position[d],
                                                 table.sizes[d]));
  }
  return isInside;
}

static Tensor lowerGather(Lowering &lowering, GatherOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor table = lowering.tensor(op.getTable());
  ArrayRef<int64_t> dims = op.getDims();
  Indices sizes(op.getIndexDims().size() + llvm::count_if(dims, [&](int64_t d) {
                  return d >= 0 && !llvm::is_contained(op.getIndexDims(), d);
                }));
  for (auto [d, size] : llvm::zip_equal(dims, table.sizes))
    if (d >= 0)
      sizes[d] = size;
  for (auto [own, d] : llvm::enumerate(op.getIndexDims()))
    sizes[d] = lowering.tensor(op.getIndices()[0]).sizes[own];

  return Tensor::map(
      table.element, sizes, tablePositions(lowering, op, sizes),
      lookupInstructions, [&emitter, table, dims](ArrayRef<Value> coordinates) {
        Indices position;
        Value isInside = locate(emitter, table, dims, coordinates, position);
        return emitter.branch(
            isInside, [&] { return read(emitter, table, position); },
            [&] {
              return Values{emitter.zero(registerType(table.element))};
            })[0];
      });
}

static Tensor lowerScatter(Lowering &lowering, ScatterOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor updates = widened(emitter, lowering.tensor(op.getUpdates()));
  Tensor table = lowering.consume(op.getInput());
  Type element = table.element;
  table = widened(emitter, table);
  if (!canCombine(lowering, op, table.element))
    return {};
  table = own(emitter, std::move(table));
  for (auto [d, size] : llvm::zip_equal(op.getDims(), table.sizes))
    if (d >= 0)
      lowering.expectSize(updates, d, size, "the updates");

  SmallVector<Tensor, 0> inputs = tablePositions(lowering, op, updates.sizes);
  // The most updates that can meet in one entry.
  Index turns = 1;
  for (int64_t d : op.getIndexDims())
    if (!llvm::is_contained(op.getDims(), d))
      turns = turns * updates.sizes[d];
  if (emitter.home == Place::Host && op.getCombiner() == Combiner::Sum &&
      isa<FloatType>(element) && mayBeLongSum(turns)) {
    auto locateAt = [&](ArrayRef<Index> at,
                        function_ref<void(ArrayRef<Index>)> apply) {
      Indices position;
      emitter.when(locate(emitter, table, op.getDims(),
                          read(emitter, inputs, at), position),
                   [&] { apply(position); });
    };
    scatterSumOnHost(
        emitter, {table, updates, op.getDims(), op.getIndexDims(), locateAt});
    return convert(emitter, table, element);
  }

  inputs.push_back(updates);
  auto visit = [&](ArrayRef<Index> at, Scatter::Apply apply) {
    Values elements = read(emitter, inputs, at);
    Value update = elements.pop_back_val();
    Indices position;
    emitter.when(locate(emitter, table, op.getDims(), elements, position),
                 [&] { apply(position, update); });
  };
  // Updates that differ along a dimension of the table never meet.
  SmallVector<size_t> independent;
  if (emitter.home == Place::Device) {
    if (scatterInParallel(emitter,
                          {op.getCombiner(), table, updates.sizes, op.getDims(),
                           op.getIndexDims(), turns, visit}))
      return convert(emitter, table, element);
    for (int64_t d = 0; d < std::ssize(updates.sizes); ++d)
      if (llvm::is_contained(op.getDims(), d))
        independent.push_back(d);
  }
  forEachInParallel(
      emitter, updates.sizes, independent, 0, [&](ArrayRef<Index> at) {
        visit(at, [&](ArrayRef<Index> position, Value update) {
          combineInto(emitter, op.getCombiner(), table, position, update);
        });
      });
  return convert(emitter, table, element);
}

/// For tensor.gather and tensor.scatter: the sizes of the slices, and for each
/// dimension of the table where their elements lie along it.
static std::pair<Indices, SmallVector<Tensor, 0>>
slicePositions(const Tensor &table, const Tensor &indices,
               ArrayRef<int64_t> indexedDims, RankedTensorType slices) {
  Indices sizes(ArrayRef(indices.sizes).drop_back());
  size_t leading = sizes.size();
  bool keepsUnitDims = leading + table.rank() == slices.getShape().size();
  SmallVector<size_t> along;
  for (auto [d, size] : llvm::enumerate(table.sizes)) {
    along.push_back(sizes.size());
    if (!llvm::is_contained(indexedDims, d))
      sizes.push_back(size);
    else if (keepsUnitDims)
      sizes.push_back(1);
  }
  SmallVector<Access> coordinates;
  for (size_t d = 0; d < leading; ++d)
    coordinates.push_back(Access::along(sizes.size(), d));
  coordinates.push_back({0, Indices(sizes.size())});
  SmallVector<Tensor, 0> positions;
  for (size_t d = 0; d < table.rank(); ++d) {
    if (!llvm::is_contained(indexedDims, d)) {
      positions.push_back(Tensor::iota(slices.getContext(), sizes, along[d]));
      continue;
    }
    positions.push_back(indices.view(sizes, coordinates));
    coordinates.back().offset = coordinates.back().offset + 1;
  }
  return {sizes, positions};
}

static Indices checkedPosition(Emitter &emitter, const Tensor &table,
                               ArrayRef<Value> coordinates) {
  Indices position;
  for (Value coordinate : coordinates)
    position.push_back(
        Index::of(emitter.resize(coordinate, emitter.i64, true)));
  checkBounds(emitter, table, position);
  return position;
}

static Tensor lowerGather(Lowering &lowering, tensor::GatherOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor table = lowering.tensor(op.getSource());
  auto [sizes, positions] =
      slicePositions(table, lowering.tensor(op.getIndices()),
                     op.getGatherDims(), op.getResultType());
  return Tensor::map(
      table.element, sizes, positions, lookupInstructions,
      [&emitter, table, here = emitter.location](ArrayRef<Value> coordinates) {
        llvm::SaveAndRestore at(emitter.location, here);
        return read(emitter, table,
                    checkedPosition(emitter, table, coordinates))[0];
      });
}

static Tensor lowerScatter(Lowering &lowering, tensor::ScatterOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor table = own(emitter, lowering.consume(op.getDest()));
  auto [sizes, inputs] =
      slicePositions(table, lowering.tensor(op.getIndices()),
                     op.getScatterDims(), op.getSourceType());
  Tensor updates = lowering.tensor(op.getSource());
  for (auto [d, size] : llvm::enumerate(sizes))
    lowering.expectSize(updates, d, size, "the updates");
  inputs.push_back(updates);
  // The op promises that no two indices are equal.
  SmallVector<size_t> independent;
  if (emitter.home == Place::Device)
    llvm::append_range(independent, llvm::seq(sizes.size()));
  forEachInParallel(emitter, sizes, independent, 0, [&](ArrayRef<Index> at) {
    Values elements = read(emitter, inputs, at);
    Value update = elements.pop_back_val();
    write(emitter, update, table, checkedPosition(emitter, table, elements));
  });
  return table;
}

/// Replaces the elements of `memory` by their inclusive scan.
static void scanOnHost(Emitter &emitter, Combiner combiner,
                       const Tensor &memory, size_t along) {
  auto kept = llvm::to_vector(llvm::seq(memory.rank()));
  std::optional<size_t> fastest;
  for (size_t d : kept)
    if (memory.sizes[d] != 1)
      fastest = d;
  llvm::erase(kept, along);
  Type type = scanTotalType(combiner, memory.element);
  auto start = [&](ArrayRef<Index>) {
    return Values{emitIdentity(emitter, combiner, type)};
  };
  auto step = [&](ArrayRef<Index> position, ValueRange totals) {
    Value total = emitAccumulation(emitter, combiner, totals[0],
                                   read(emitter, memory, position)[0]);
    write(emitter, total, memory, position);
    return Values{total};
  };
  accumulateOnHost(emitter,
                   {memory.sizes, kept, fastest, type, /*isLongSum=*/false,
                    /*readsInOrder=*/true, workOf(memory), start, step,
                    [](ArrayRef<Index>, ValueRange) {}});
}

static Tensor lowerScan(Lowering &lowering, ScanOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor result = lowering.consume(op.getInput());
  Type element = result.element;
  result = widened(emitter, result);
  if (!canCombine(lowering, op, result.element))
    return {};

  size_t along = op.getDim();
  SmallVector<Access> coordinates;
  for (size_t d = 0; d < result.rank(); ++d)
    coordinates.push_back(Access::along(result.rank(), d));
  if (op.getReverse()) {
    coordinates[along].offset = result.sizes[along] - 1;
    coordinates[along].strides[along] = -1;
  }
  if (emitter.home == Place::Device) {
    Tensor input = result.view(result.sizes, coordinates);
    result = allocate(emitter, input.element, input.sizes);
    scanOnDevice(emitter, op.getCombiner(),
                 result.view(result.sizes, coordinates), input, along);
    return convert(emitter, result, element);
  }
  result = own(emitter, std::move(result));
  scanOnHost(emitter, op.getCombiner(), result.view(result.sizes, coordinates),
             along);
  return convert(emitter, result, element);
}

static Tensor lowerTranspose(Lowering &lowering, TransposeOp op) {
  Tensor source = lowering.tensor(op.getInput());
  if (source.rank() != op.getPermutation().size()) {
    lowering.fail(op) << ": its operand has rank " << source.rank();
    return {};
  }
  return source.pick(llvm::to_vector_of<size_t>(op.getSourceDims()));
}

bool lowerIndexedOp(Lowering &lowering, Operation *op) {
  Tensor result;
  if (isa<ConstrainOp, ReshardOp, RowsOp>(op))
    result = lowering.tensor(op->getOperand(0));
  else if (auto transpose = dyn_cast<TransposeOp>(op))
    result = lowerTranspose(lowering, transpose);
  else if (auto gather = dyn_cast<GatherOp>(op))
    result = lowerGather(lowering, gather);
  else if (auto scatter = dyn_cast<ScatterOp>(op))
    result = lowerScatter(lowering, scatter);
  else if (auto gather = dyn_cast<tensor::GatherOp>(op))
    result = lowerGather(lowering, gather);
  else if (auto scatter = dyn_cast<tensor::ScatterOp>(op))
    result = lowerScatter(lowering, scatter);
  else if (auto scan = dyn_cast<ScanOp>(op))
    result = lowerScan(lowering, scan);
  else
    return false;
  lowering.bind(op->getResult(0), std::move(result));
  return true;
}

} // namespace serrate::lowering
