//===- Rows.cpp - Numbering, selecting and joining rows on the CPU --------===//

#include "Runtime/Cpu/RowWriter.h"
#include "Runtime/Kernels/Fault.h"
#include "Runtime/Kernels/Targets.h"

namespace serrate::runtime::cpu {
namespace {

/// Writes a jagged result: zeros outside its rows, and `writeRows(isa, window,
/// rows)` for the rows that meet each window.
template <typename Offsets, typename WriteRows>
void writeJagged(SerrateContext &context, void *result, int64_t total,
                 int64_t positionBytes, const Offsets &offsets,
                 const WriteRows &writeRows) {
  auto start = [&](int64_t row) { return offsets[row] * positionBytes; };
  forEachWindow(Machine::of(context), static_cast<char *>(result),
                total * positionBytes, offsets.count - 1, Pattern{},
                [&](const RowWindow &window) {
                  TaskRange rows = findRows(offsets.count - 1, window, start);
                  window.fill(window.begin, start(rows.begin));
                  withIsa(window.isa, [&](auto isa) SERRATE_ALWAYS_INLINE {
                    writeRows(isa, window, rows);
                  });
                  window.fill(start(rows.end), window.end);
                });
}

// These take their arguments by value, since a store of bytes may alias
// anything but a local.

template <typename U, typename Isa>
SERRATE_SHARED void numberRows(const Indices offsets, const RowWindow window,
                               TaskRange rows) {
  typedef U Vector __attribute__((vector_size(Isa::kBytes))); // NOLINT: for GCC
  constexpr int64_t kBytes = sizeof(U);
  constexpr int kLanes = Isa::kBytes / kBytes;
  Vector firstPlaces{};
  for (int i = 0; i < kLanes; ++i)
    firstPlaces[i] = i;
  auto *result = reinterpret_cast<U *>(window.result);
  TaskRange own{window.begin / kBytes, window.end / kBytes};
  int64_t usualLength = window.usualBytes / kBytes;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    int64_t start = offsets[row];
    int64_t end = offsets[row + 1];
    int64_t spilledEnd = greater(end, start + usualLength);
    if (start < own.begin || spilledEnd + kLanes > own.end) {
      for (int64_t at = greater(start, own.begin); at < lesser(end, own.end);
           ++at)
        result[at] = static_cast<U>(at - start);
      continue;
    }
    // Whole vectors, which spill into rows that are yet to be written.
    Vector places = firstPlaces;
    do {
      std::memcpy(result + start, &places, sizeof places);
      places += kLanes;
      start += kLanes;
    } while (start < spilledEnd);
  }
}

template <typename Isa>
SERRATE_SHARED void selectRows(const JaggedSelect select,
                               const RowWindow window, TaskRange rows) {
  constexpr int64_t kRowsAhead = 8;
  const Indices &offsets = select.source.offsets;
  int64_t unit = select.positionBytes;
  RowOrigin values{select.source.values, select.source.total * unit};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (row + kRowsAhead < rows.end)
      __builtin_prefetch(values.data +
                         offsets[select.row(row + kRowsAhead)] * unit);
    int64_t at = select.into[row];
    int64_t size = select.into[row + 1] - at;
    int64_t begin = offsets[select.row(row)];
    int64_t length = offsets[select.row(row) + 1] - begin;
    int64_t start = clamp(select.start(row), -size, length);
    // The places in the result's row that have a source.
    int64_t first = greater<int64_t>(-start, 0);
    int64_t last =
        greater(first, lesser(lesser(size, select.width), length - start));
    if (first > 0)
      window.fill(at * unit, (at + first) * unit);
    writeRow<Isa>(window, (at + first) * unit, (size - first) * unit, values,
                  (begin + start + first) * unit, (last - first) * unit);
  }
}

template <typename Isa>
SERRATE_SHARED void joinRows(const JaggedConcat concat, const RowWindow window,
                             TaskRange rows) {
  int64_t unit = concat.positionBytes;
  int64_t at = concat.joined()[rows.begin] * unit;
  auto append = [&](const Jagged &source, int64_t row) SERRATE_ALWAYS_INLINE {
    int64_t from = source.offsets[row] * unit;
    int64_t size = source.offsets[row + 1] * unit - from;
    writeRow<Isa>(window, at, size, {source.values, source.total * unit}, from,
                  size);
    at += size;
  };
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    append(concat.first, row);
    append(concat.second, row);
  }
}

} // namespace

SerrateStatus run(SerrateContext &context, const Positions &problem) {
  if (SerrateStatus status = run(context, problem.check()))
    return status;
  writeJagged(context, problem.result, problem.total, problem.isWide ? 8 : 4,
              problem.offsets,
              [&]<typename Isa>(Isa, const RowWindow &window, TaskRange rows)
                  SERRATE_ALWAYS_INLINE {
                    if (problem.isWide)
                      numberRows<uint64_t, Isa>(problem.offsets, window, rows);
                    else
                      numberRows<uint32_t, Isa>(problem.offsets, window, rows);
                  });
  return SERRATE_OK;
}

SerrateStatus run(SerrateContext &context, const JaggedSelect &problem) {
  if (SerrateStatus status = run(context, problem.source.check()))
    return status;
  for (int64_t i = 0; i < problem.rows.count; ++i)
    if (Fault fault = findFault(problem, i))
      return report(context, fault);
  if (SerrateStatus status = run(context, problem.checkInto()))
    return status;
  writeJagged(
      context, problem.result, problem.resultTotal, problem.positionBytes,
      problem.into,
      [&]<typename Isa>(Isa, const RowWindow &window, TaskRange rows)
          SERRATE_ALWAYS_INLINE { selectRows<Isa>(problem, window, rows); });
  return SERRATE_OK;
}

SerrateStatus run(SerrateContext &context, const JaggedConcat &problem) {
  for (const OffsetCheck &check :
       {problem.first.check(), problem.second.check(Operand::SecondOffsets)})
    if (SerrateStatus status = run(context, check))
      return status;
  if (Fault fault = findOverfill(problem))
    return report(context, fault);
  writeJagged(
      context, problem.result, problem.resultTotal, problem.positionBytes,
      problem.joined(),
      [&]<typename Isa>(Isa, const RowWindow &window, TaskRange rows)
          SERRATE_ALWAYS_INLINE { joinRows<Isa>(problem, window, rows); });
  return SERRATE_OK;
}

} // namespace serrate::runtime::cpu
