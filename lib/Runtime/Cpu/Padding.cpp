//===- Padding.cpp - Jagged to padded and back on the CPU -----------------===//

#include "Runtime/Cpu/RowWriter.h"
#include "Runtime/Kernels/Targets.h"

namespace serrate::runtime::cpu {
namespace {

SerrateStatus checkLevels(SerrateContext &context, const Nesting &nesting) {
  for (int level = 0; level < nesting.levels; ++level)
    if (SerrateStatus status = run(context, nesting.check(level)))
      return status;
  return SERRATE_OK;
}

/// The bytes that one row of `level` takes in a padded tensor that has any.
int64_t paddedRowBytes(const Nesting &nesting, int level) {
  int64_t bytes = nesting.positionBytes;
  for (int inner = level; inner < nesting.levels; ++inner)
    bytes *= nesting.widths[inner];
  return bytes;
}

/// The rows of the next level that are in `row` and survive truncation.
TaskRange keptChildren(const Nesting &nesting, int level, int64_t row) {
  int64_t first = nesting.offsets[level][row];
  int64_t length = nesting.offsets[level][row + 1] - first;
  return {first, first + lesser(length, nesting.widths[level])};
}

/// Pads `rows` of `level`, the first of which starts at byte `at`.
void pad(const JaggedToPadded &problem, const RowWindow &window, int level,
         TaskRange rows, int64_t at) {
  const Nesting &nesting = problem.nesting;
  int64_t rowBytes = paddedRowBytes(nesting, level);
  if (level + 1 < nesting.levels) {
    int64_t childBytes = paddedRowBytes(nesting, level + 1);
    for (int64_t row = rows.begin; row < rows.end; ++row, at += rowBytes) {
      TaskRange kept = keptChildren(nesting, level, row);
      pad(problem, window, level + 1, kept, at);
      window.fill(at + (kept.end - kept.begin) * childBytes, at + rowBytes);
    }
    return;
  }

  withIsa(window.isa, [&]<typename Isa>(Isa) SERRATE_ALWAYS_INLINE {
    // Locals, since a store of bytes may alias anything else.
    const RowWindow local = window;
    const Indices offsets = nesting.offsets[level];
    const int64_t positionBytes = nesting.positionBytes;
    const int64_t size = rowBytes;
    const RowOrigin values{problem.values, nesting.total * positionBytes};
    int64_t from = offsets[rows.begin] * positionBytes;
    for (int64_t row = rows.begin, end = rows.end, to = at; row < end;
         ++row, to += size) {
      int64_t next = offsets[row + 1] * positionBytes;
      writeRow<Isa>(local, to, size, values, from, lesser(next - from, size));
      from = next;
    }
  });
}

/// The position at which `row` of `level` starts.
int64_t firstPosition(const Nesting &nesting, int level, int64_t row) {
  for (; level < nesting.levels; ++level)
    row = nesting.offsets[level][row];
  return row;
}

/// Writes all the values of `rows` of `level`, the first of which starts at
/// byte `from` of the padded tensor.
void unpad(const PaddedToJagged &problem, const RowWindow &window, int level,
           TaskRange rows, int64_t from) {
  const Nesting &nesting = problem.nesting;
  int64_t rowBytes = paddedRowBytes(nesting, level);
  if (level + 1 < nesting.levels) {
    for (int64_t row = rows.begin; row < rows.end; ++row, from += rowBytes) {
      TaskRange kept = keptChildren(nesting, level, row);
      unpad(problem, window, level + 1, kept, from);
      window.fill(
          firstPosition(nesting, level + 1, kept.end) * nesting.positionBytes,
          firstPosition(nesting, level, row + 1) * nesting.positionBytes);
    }
    return;
  }

  withIsa(window.isa, [&]<typename Isa>(Isa) SERRATE_ALWAYS_INLINE {
    const RowWindow local = window;
    const Indices offsets = nesting.offsets[level];
    const int64_t positionBytes = nesting.positionBytes;
    const int64_t stride = rowBytes;
    const RowOrigin padded{problem.padded, nesting.paddedBytes};
    int64_t at = offsets[rows.begin] * positionBytes;
    for (int64_t row = rows.begin, end = rows.end, start = from; row < end;
         ++row, start += stride) {
      int64_t size = offsets[row + 1] * positionBytes - at;
      writeRow<Isa>(local, at, size, padded, start, lesser(size, stride));
      at += size;
    }
  });
}

} // namespace

SerrateStatus run(SerrateContext &context, const JaggedToPadded &problem) {
  const Nesting &nesting = problem.nesting;
  if (SerrateStatus status = checkLevels(context, nesting))
    return status;
  forEachWindow(Machine::of(context), problem.padded, nesting.paddedBytes, 0,
                problem.padding, [&](const RowWindow &window) {
                  int64_t rowBytes = paddedRowBytes(nesting, 0);
                  TaskRange rows{window.begin / rowBytes,
                                 divideUp(window.end, rowBytes)};
                  pad(problem, window, 0, rows, rows.begin * rowBytes);
                });
  return SERRATE_OK;
}

SerrateStatus run(SerrateContext &context, const PaddedToJagged &problem) {
  const Nesting &nesting = problem.nesting;
  if (SerrateStatus status = checkLevels(context, nesting))
    return status;
  auto start = [&](int64_t row) {
    return firstPosition(nesting, 0, row) * nesting.positionBytes;
  };
  forEachWindow(Machine::of(context), problem.values,
                nesting.total * nesting.positionBytes,
                nesting.offsets[nesting.levels - 1].count - 1, Pattern{},
                [&](const RowWindow &window) {
                  if (nesting.paddedBytes == 0)
                    return window.fill(window.begin, window.end);
                  TaskRange rows =
                      findRows(nesting.offsets[0].count - 1, window, start);
                  window.fill(window.begin, start(rows.begin));
                  unpad(problem, window, 0, rows,
                        rows.begin * paddedRowBytes(nesting, 0));
                  window.fill(start(rows.end), window.end);
                });
  return SERRATE_OK;
}

} // namespace serrate::runtime::cpu
