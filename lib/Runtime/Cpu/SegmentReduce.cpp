//===- SegmentReduce.cpp - Reducing each row on the CPU -------------------===//
//
// The order of the additions depends on neither the instruction set nor the
// number of threads, so neither changes a result.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cpu/RowWriter.h"
#include "Runtime/Kernels/Reducers.h"
#include "Runtime/Kernels/Targets.h"

namespace serrate::runtime::cpu {
namespace {

/// Reduces `count` consecutive elements, of the `readable` that follow
/// `values`. The last step reads a whole group where it can, and ignores the
/// excess, which spares short rows a loop of unpredictable length.
template <typename Reducer>
SERRATE_SHARED auto reduceScalars(Reducer reducer,
                                  const typename Reducer::Stored *values,
                                  int64_t count, int64_t readable) {
  using Accumulator = typename Reducer::Accumulator;
  constexpr int kLanes = 16;
  Accumulator lanes[kLanes];
  for (Accumulator &lane : lanes)
    lane = Reducer::identity();
  int64_t done = 0;
  for (; done + kLanes < count; done += kLanes)
    for (int i = 0; i < kLanes; ++i)
      lanes[i] = Reducer::combine(lanes[i], reducer.lift(values[done + i]));

  int rest = static_cast<int>(count - done);
  const auto *last = values + done;
  typename Reducer::Stored copy[kLanes];
  if (done + kLanes > readable) {
    for (int i = 0; i < kLanes; ++i)
      copy[i] = i < rest ? last[i] : typename Reducer::Stored{};
    last = copy;
  }
  for (int i = 0; i < kLanes; ++i) {
    Accumulator lifted = reducer.lift(last[i]);
    lanes[i] =
        Reducer::combine(lanes[i], i < rest ? lifted : Reducer::identity());
  }
  for (int i = 0; i < 8; ++i)
    lanes[i] = Reducer::combine(lanes[i], lanes[i + 8]);
  for (int i = 0; i < 4; ++i)
    lanes[i] = Reducer::combine(lanes[i], lanes[i + 4]);
  return Reducer::combine(Reducer::combine(lanes[0], lanes[2]),
                          Reducer::combine(lanes[1], lanes[3]));
}

/// Reduces `count` positions of `innerSize` elements, column by column.
template <typename Reducer>
SERRATE_SHARED void reducePositions(Reducer reducer,
                                    const typename Reducer::Stored *values,
                                    int64_t count, int64_t innerSize,
                                    typename Reducer::Stored *result) {
  constexpr int64_t kMaxColumns = 1024;
  alignas(kLineBytes) typename Reducer::Accumulator columns[kMaxColumns];
  for (int64_t first = 0; first < innerSize; first += kMaxColumns) {
    int64_t width = lesser(innerSize - first, kMaxColumns);
    for (int64_t i = 0; i < width; ++i)
      columns[i] = Reducer::identity();
    for (int64_t position = 0; position < count; ++position) {
      const auto *from = values + position * innerSize + first;
      for (int64_t i = 0; i < width; ++i)
        columns[i] = Reducer::combine(columns[i], reducer.lift(from[i]));
    }
    for (int64_t i = 0; i < width; ++i)
      result[first + i] = reducer.finish(columns[i], count);
  }
}

template <typename Reducer>
SERRATE_SHARED void reduceRows(const SegmentReduce problem, Reducer reducer,
                               Range rows) {
  using Stored = typename Reducer::Stored;
  const auto *values = reinterpret_cast<const Stored *>(problem.source.values);
  auto *result = static_cast<Stored *>(problem.result);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    int64_t begin = problem.source.offsets[row];
    int64_t count =
        lesser(problem.source.offsets[row + 1] - begin, problem.width);
    if (problem.innerSize == 1)
      result[row] = reducer.finish(reduceScalars(reducer, values + begin, count,
                                                 problem.source.total - begin),
                                   count);
    else
      reducePositions(reducer, values + begin * problem.innerSize, count,
                      problem.innerSize, result + row * problem.innerSize);
  }
}

} // namespace

SerrateStatus run(SerrateContext &context, const SegmentReduce &problem) {
  if (SerrateStatus status = run(context, problem.source.check()))
    return status;
  if (problem.innerSize == 0)
    return SERRATE_OK;

  // Threads get equal numbers of positions, read and written.
  const Indices &offsets = problem.source.offsets;
  auto workBefore = [&](int64_t row) {
    return offsets[row] - offsets[0] + row;
  };
  int64_t work = workBefore(problem.source.rows());
  Machine &machine = Machine::of(context);
  int64_t parts = machine.partsFor(work * problem.innerSize *
                                   getElementBytes(problem.type));
  machine.forEachPart(parts, [&](int64_t part) {
    Range share = partOf(work, part, parts);
    Range rows{findRow(offsets.count, share.begin, workBefore),
               findRow(offsets.count, share.end, workBefore)};
    visitReducer(problem, [&](auto reducer) {
      withIsa(machine.isa, [&](auto) SERRATE_ALWAYS_INLINE {
        reduceRows(problem, reducer, rows);
      });
    });
  });
  return SERRATE_OK;
}

} // namespace serrate::runtime::cpu
