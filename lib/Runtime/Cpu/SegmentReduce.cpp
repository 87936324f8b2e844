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

/// Adds `count` floats, of the `readable` at `values`, in vectors that are
/// filled up with zeros. Reading `usualCount` for every short row costs less
/// than mispredicting where each ends.
template <typename Reducer>
SERRATE_SHARED auto
addFloats(Reducer reducer, const typename Reducer::Stored *values,
          int64_t count, int64_t usualCount, int64_t readable) {
  using Sum = typename Reducer::Accumulator;
  typedef Sum Quarter __attribute__((vector_size(16))); // NOLINT: for GCC
  typedef Sum Whole __attribute__((vector_size(64)));   // NOLINT: for GCC
  using Words = uint64_t __attribute__((vector_size(64)));
  constexpr int64_t kBytes = sizeof(Sum);
  constexpr int kLanes = sizeof(Whole) / kBytes;

  Whole sums{};
  Whole group{};
  int64_t done = 0;
  for (int64_t end = lesser(greater(count, usualCount), readable - kLanes);
       done < end; done += kLanes) {
    for (int i = 0; i < kLanes; ++i)
      group[i] = reducer.lift(values[done + i]);
    blend<Words>(&group, &group, (count - done) * kBytes, 0);
    sums += group;
  }
  if (done < count) {
    Sum last[kLanes] = {};
    for (int64_t i = done; i < count; ++i)
      last[i - done] = reducer.lift(values[i]);
    std::memcpy(&group, last, sizeof group);
    sums += group;
  }

  Quarter quarters[4];
  std::memcpy(quarters, &sums, sizeof sums);
  Quarter sum = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
  if constexpr (kLanes == 16)
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
  else
    return sum[0] + sum[1];
}

/// Likewise for integer accumulators, which the compiler is free to reorder.
template <typename Reducer>
SERRATE_SHARED auto combineIntegers(Reducer reducer,
                                    const typename Reducer::Stored *values,
                                    int64_t count, int64_t readable) {
  constexpr int kLanes = 16;
  auto all = Reducer::identity();
  int64_t whole = count / kLanes * kLanes;
  int64_t plain = whole + kLanes <= readable ? whole : count;
  for (int64_t i = 0; i < plain; ++i)
    all = Reducer::combine(all, reducer.lift(values[i]));
  if (plain == count)
    return all;
  auto rest = static_cast<int>(count - whole);
  for (int i = 0; i < kLanes; ++i) {
    auto lifted = reducer.lift(values[whole + i]);
    all = Reducer::combine(all, i < rest ? lifted : Reducer::identity());
  }
  return all;
}

/// The most floats that `addFloats` may take: a block for each lane.
template <typename Reducer>
constexpr int64_t kShortRow =
    std::is_floating_point_v<typename Reducer::Accumulator>
        ? kBlockTerms * kLineBytes / sizeof(typename Reducer::Accumulator)
        : INT64_MAX;

/// Reduces rows of single elements, up to the first that is not short. Returns
/// that row.
template <typename Reducer>
SERRATE_SHARED int64_t reduceShortRows(const SegmentReduce problem,
                                       Reducer reducer, TaskRange rows) {
  using Stored = typename Reducer::Stored;
  const Jagged &source = problem.source;
  int64_t meanLength = source.total / greater<int64_t>(source.rows(), 1);
  int64_t usualCount =
      meanLength <= 32 ? lesser(meanLength * 7 / 4, problem.width) : 0;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    int64_t begin = source.offsets[row];
    int64_t count = lesser(source.offsets[row + 1] - begin, problem.width);
    if (count > kShortRow<Reducer>) [[unlikely]]
      return row;
    const auto *values =
        reinterpret_cast<const Stored *>(source.values) + begin;
    auto all = Reducer::identity();
    if constexpr (std::is_floating_point_v<decltype(all)>)
      all = addFloats(reducer, values, count, usualCount, source.total - begin);
    else
      all = combineIntegers(reducer, values, count, source.total - begin);
    static_cast<Stored *>(problem.result)[row] = reducer.finish(all, count);
  }
  return rows.end;
}

/// The same for rows of any length, up to the first of several that are short.
template <typename Reducer>
SERRATE_SHARED int64_t reduceLongRows(const SegmentReduce problem,
                                      Reducer reducer, TaskRange rows) {
  using Stored = typename Reducer::Stored;
  using Sum = typename Reducer::Accumulator;
  const Jagged &source = problem.source;
  constexpr int kPatience = 8;
  int64_t row = rows.begin;
  if constexpr (std::is_floating_point_v<Sum>) {
    for (int shortRows = 0; row < rows.end && shortRows < kPatience; ++row) {
      int64_t begin = source.offsets[row];
      int64_t count = lesser(source.offsets[row + 1] - begin, problem.width);
      typename Reducer::Total total = 0;
      for (int64_t at = begin; at < begin + count; at += kShortRow<Reducer>)
        total += addFloats(reducer,
                           reinterpret_cast<const Stored *>(source.values) + at,
                           lesser(begin + count - at, kShortRow<Reducer>), 0,
                           source.total - at);
      static_cast<Stored *>(problem.result)[row] =
          reducer.finish(static_cast<Sum>(total), count);
      shortRows = count > kShortRow<Reducer> ? 0 : shortRows + 1;
    }
  }
  return row;
}

/// Reduces `count` positions of `innerSize` elements, column by column.
template <typename Reducer>
SERRATE_SHARED void reducePositions(Reducer reducer,
                                    const typename Reducer::Stored *values,
                                    int64_t count, int64_t innerSize,
                                    typename Reducer::Stored *result) {
  using Accumulator = typename Reducer::Accumulator;
  constexpr int64_t kMaxColumns = 1024;
  alignas(kLineBytes) Accumulator columns[kMaxColumns];
  for (int64_t first = 0; first < innerSize; first += kMaxColumns) {
    int64_t width = lesser(innerSize - first, kMaxColumns);
    auto reduceBlock = [&](int64_t begin, int64_t end) SERRATE_ALWAYS_INLINE {
      for (int64_t i = 0; i < width; ++i)
        columns[i] = Reducer::identity();
      for (int64_t position = begin; position < end; ++position) {
        const auto *from = values + position * innerSize + first;
        for (int64_t i = 0; i < width; ++i)
          columns[i] = Reducer::combine(columns[i], reducer.lift(from[i]));
      }
    };
    if (!std::is_floating_point_v<Accumulator> || count <= kBlockTerms) {
      reduceBlock(0, count);
    } else if constexpr (std::is_floating_point_v<Accumulator>) {
      alignas(kLineBytes) typename Reducer::Total totals[kMaxColumns];
      for (int64_t i = 0; i < width; ++i)
        totals[i] = 0;
      for (int64_t done = 0; done < count; done += kBlockTerms) {
        reduceBlock(done, lesser(count, done + kBlockTerms));
        for (int64_t i = 0; i < width; ++i)
          totals[i] += columns[i];
      }
      for (int64_t i = 0; i < width; ++i)
        columns[i] = static_cast<Accumulator>(totals[i]);
    }
    for (int64_t i = 0; i < width; ++i)
      result[first + i] = reducer.finish(columns[i], count);
  }
}

template <typename Reducer>
SERRATE_SHARED void reduceRows(const SegmentReduce problem, Reducer reducer,
                               TaskRange rows) {
  using Stored = typename Reducer::Stored;
  const auto *values = reinterpret_cast<const Stored *>(problem.source.values);
  auto *result = static_cast<Stored *>(problem.result);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    int64_t begin = problem.source.offsets[row];
    int64_t count =
        lesser(problem.source.offsets[row + 1] - begin, problem.width);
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
    TaskRange share = partOf(work, part, parts);
    TaskRange rows{findRow(offsets.count, share.begin, workBefore),
                   findRow(offsets.count, share.end, workBefore)};
    visitReducer(problem, [&](auto reducer) {
      if (problem.innerSize != 1)
        return withIsa(machine.isa, [&](auto) SERRATE_ALWAYS_INLINE {
          reduceRows(problem, reducer, rows);
        });
      // In one function, the loop over short rows would be short of registers.
      while (rows.begin < rows.end) {
        rows.begin = withIsa(machine.isa, [&](auto) SERRATE_ALWAYS_INLINE {
          return reduceShortRows(problem, reducer, rows);
        });
        rows.begin = withIsa(machine.isa, [&](auto) SERRATE_ALWAYS_INLINE {
          return reduceLongRows(problem, reducer, rows);
        });
      }
    });
  });
  return SERRATE_OK;
}

} // namespace serrate::runtime::cpu
