//===- RowWriter.h - Copying and filling rows of a result -------*- C++ -*-===//
//
// Every copying kernel writes its result from front to back, as rows that are
// some copied bytes and then some padding. A thread owns a window of the result
// and skips what lies outside, so threads share the bytes evenly however uneven
// the rows are.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_CPU_ROWWRITER_H
#define SERRATE_LIB_RUNTIME_CPU_ROWWRITER_H

#include "Runtime/Cpu/Machine.h"

namespace serrate::runtime::cpu {

struct RowOrigin {
  const char *data;
  int64_t bytes;
};

/// The bytes of a result that one thread writes.
struct RowWindow : TaskRange {
  char *result;
  Pattern padding;
  /// Most rows are no longer than this. Writing as much for each of them costs
  /// less than mispredicting where they end.
  int64_t usualBytes;
  IsaKind isa;
  bool isStreaming;

  /// Has the system provide the pages at once, if they have never been used.
  void populate() const;
  /// Pads bytes [from, to) of the result.
  void fill(int64_t from, int64_t to) const;
  /// Writes `size` bytes at `at`, of which `copied` come from `source`.
  void write(int64_t at, int64_t size, const char *source,
             int64_t copied) const;
};

/// Cuts a result into windows, and calls `body` on each in parallel. `rows` is
/// how many rows of varying size it has, or 0.
template <typename Body>
void forEachWindow(Machine &machine, char *result, int64_t bytes, int64_t rows,
                   Pattern padding, const Body &body) {
  if (bytes == 0)
    return;
  int64_t meanBytes = rows == 0 ? 0 : bytes / rows;
  int64_t usualBytes = meanBytes <= 2 * kLineBytes ? meanBytes * 7 / 4 : 0;
  bool isStreaming = bytes >= machine.streamingBytes;
  int64_t parts = machine.partsFor(bytes);
  machine.forEachPart(parts, [&](int64_t part) {
    RowWindow window{partOf(bytes, part, parts, kLineBytes),
                     result,
                     padding,
                     usualBytes,
                     machine.isa,
                     isStreaming};
    if (window.begin == window.end)
      return;
    if (isStreaming)
      window.populate();
    body(window);
    if (isStreaming)
      Baseline::finishStreaming();
  });
}

/// Copies one vector, with `padding` in place of all but the first `kept`
/// bytes.
template <typename Words>
SERRATE_SHARED void blend(void *to, const void *from, int64_t kept,
                          uint64_t padding) {
  constexpr uint64_t kOnes = ~uint64_t{0};
  alignas(kLineBytes) static constexpr uint64_t kMasks[16] = {
      kOnes, kOnes, kOnes, kOnes, kOnes, kOnes, kOnes, kOnes};
  Words data;
  Words mask;
  std::memcpy(&data, from, sizeof data);
  std::memcpy(&mask,
              reinterpret_cast<const char *>(kMasks) + kLineBytes -
                  clamp<int64_t>(kept, 0, kLineBytes),
              sizeof mask);
  data = (data & mask) | (padding & ~mask);
  std::memcpy(to, &data, sizeof data);
}

/// Writes a row. A short one is written as whole vectors, with no branch on how
/// much is copied. That spills into the next row, so rows must come in order.
template <typename Isa>
SERRATE_SHARED void writeRow(const RowWindow &window, int64_t at, int64_t size,
                             RowOrigin source, int64_t from, int64_t copied) {
  constexpr int64_t kShortBytes = 8 * Isa::kBytes;
  int64_t written = greater(size, window.usualBytes);
  bool hasRoom = at >= window.begin &&
                 at + written + Isa::kBytes <= window.end &&
                 from + written + Isa::kBytes <= source.bytes;
  if (size > kShortBytes || !hasRoom || !window.padding.fillsWord())
    // A copy, so that the caller's can stay in registers.
    return RowWindow(window).write(at, size, source.data + from, copied);

  int64_t done = 0;
  do {
    blend<typename Isa::Words>(window.result + at + done,
                               source.data + from + done, copied - done,
                               window.padding.bits);
    done += Isa::kBytes;
  } while (done < written);
}

/// The last of `rows` rows whose `start(row)` is at most `position`, or 0.
template <typename Start>
int64_t findRow(int64_t rows, int64_t position, const Start &start) {
  int64_t low = 0;
  for (int64_t high = rows; high - low > 1;) {
    int64_t middle = low + (high - low) / 2;
    (start(middle) <= position ? low : high) = middle;
  }
  return low;
}

/// Rows that include every one that overlaps `range`.
template <typename Start>
TaskRange findRows(int64_t rows, TaskRange range, const Start &start) {
  return {findRow(rows, range.begin, start),
          lesser(rows, findRow(rows, range.end - 1, start) + 1)};
}

} // namespace serrate::runtime::cpu

#endif // SERRATE_LIB_RUNTIME_CPU_ROWWRITER_H
