//===- Problems.h - What a kernel is asked to do ----------------*- C++ -*-===//
//
// The arguments of the C ABI once their sizes have been checked, in a form that
// both targets read. A *position* is one entry of the jagged dimension with all
// its inner elements.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_KERNELS_PROBLEMS_H
#define SERRATE_LIB_RUNTIME_KERNELS_PROBLEMS_H

#include "Runtime/Inline.h"
#include "serrate/Runtime/Kernels.h"

#include <cstdint>

namespace serrate::runtime {

constexpr int64_t kUnlimited = INT64_MAX;
constexpr int kMaxLevels = SERRATE_MAX_JAGGED_LEVELS;

template <typename T>
SERRATE_SHARED T lesser(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
SERRATE_SHARED T greater(T a, T b) {
  return a < b ? b : a;
}
template <typename T>
SERRATE_SHARED T clamp(T value, T low, T high) {
  return lesser(greater(value, low), high);
}
SERRATE_SHARED int64_t divideUp(int64_t a, int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}
SERRATE_SHARED int64_t addSaturating(int64_t a, int64_t b) {
  if (b > 0 && a > INT64_MAX - b)
    return INT64_MAX;
  if (b < 0 && a < INT64_MIN - b)
    return INT64_MIN;
  return a + b;
}

/// An array of i32 or i64.
struct Indices {
  const void *data = nullptr;
  int64_t count = 0;
  bool isWide = false;

  SERRATE_SHARED int64_t operator[](int64_t i) const {
    return isWide ? static_cast<const int64_t *>(data)[i]
                  : static_cast<const int32_t *>(data)[i];
  }
};

/// Which of a kernel's index arrays a message is about.
enum class Operand : uint8_t {
  Offsets,
  /// Level l of several is `FirstLevel + l`.
  FirstLevel,
  SecondOffsets = FirstLevel + kMaxLevels,
  ResultOffsets,
  SelectedRows,
};

struct OffsetCheck {
  Indices offsets;
  int64_t limit = kUnlimited;
  Operand operand = Operand::Offsets;
  int64_t base = 0;
  int64_t firstIndex = 0;
  int64_t maxLength = kUnlimited;
};

struct Cumsum {
  const void *input;
  void *result;
  int64_t rows;
  int64_t columns;
  bool isWide;
  /// Whether a row's result starts with zero, and ends with the row's total.
  bool storesZero;
  bool storesTotal;
  const int64_t *bases;
  int64_t originRow;
  int64_t originColumn;

  SERRATE_SHARED int64_t resultColumns() const {
    return columns + (storesZero && storesTotal ? 1 : 0);
  }
  SERRATE_SHARED int64_t base(int64_t row) const {
    return bases ? bases[row] : 0;
  }
};

/// The bytes that stand where a result has no source, repeating from its start.
struct Pattern {
  /// As many repeats as fit.
  uint64_t bits = 0;
  int period = 1;

  /// Whether `bits` can be stored at any multiple of the period.
  SERRATE_SHARED bool fillsWord() const { return (period & (period - 1)) == 0; }
  SERRATE_SHARED char byteAt(int64_t offset) const {
    return static_cast<char>(bits >> (offset % period * 8));
  }
};

/// How a jagged tensor and its padded form correspond.
struct Nesting {
  Indices offsets[kMaxLevels];
  int64_t widths[kMaxLevels];
  int levels;
  int64_t total;
  int64_t positionBytes;
  int64_t paddedBytes;

  /// How many things the offsets of `level` index.
  SERRATE_SHARED int64_t extent(int level) const {
    return level + 1 < levels ? offsets[level + 1].count - 1 : total;
  }
  SERRATE_SHARED OffsetCheck check(int level) const {
    auto numbered =
        static_cast<Operand>(static_cast<int>(Operand::FirstLevel) + level);
    return {offsets[level], extent(level),
            levels == 1 ? Operand::Offsets : numbered};
  }
};

struct JaggedToPadded {
  Nesting nesting;
  const char *values;
  char *padded;
  Pattern padding;
};

struct PaddedToJagged {
  Nesting nesting;
  const char *padded;
  char *values;
};

/// A tensor with one jagged level.
struct Jagged {
  const char *values;
  int64_t total;
  Indices offsets;

  SERRATE_SHARED int64_t rows() const { return offsets.count - 1; }
  SERRATE_SHARED OffsetCheck check(Operand operand = Operand::Offsets) const {
    return {offsets, total, operand};
  }
};

struct SegmentReduce {
  Jagged source;
  int64_t innerSize;
  int64_t width;
  SerrateCombiner combiner;
  SerrateElementType type;
  void *result;
};

struct Positions {
  Indices offsets;
  int64_t total;
  bool isWide;
  void *result;

  SERRATE_SHARED OffsetCheck check() const {
    return {offsets, total, Operand::Offsets,
            0,       0,     isWide ? kUnlimited : int64_t{1} << 31};
  }
};

struct JaggedSelect {
  Jagged source;
  int64_t positionBytes;
  /// Either of these may have no entries.
  Indices rows;
  Indices starts;
  int64_t width;
  Indices into;
  int64_t resultTotal;
  char *result;

  SERRATE_SHARED int64_t row(int64_t i) const {
    return rows.count > 0 ? rows[i] : i;
  }
  SERRATE_SHARED int64_t start(int64_t i) const {
    return starts.count > 0 ? starts[i] : 0;
  }
  SERRATE_SHARED OffsetCheck checkInto() const {
    return {into, resultTotal, Operand::ResultOffsets};
  }
};

/// The offsets of two tensors' joined rows. Bad offsets give nonsense.
struct JoinedOffsets {
  Indices first;
  Indices second;
  int64_t count;

  SERRATE_SHARED int64_t operator[](int64_t i) const {
    return static_cast<int64_t>(static_cast<uint64_t>(first[i]) - first[0] +
                                second[i] - second[0]);
  }
};

struct JaggedConcat {
  Jagged first;
  Jagged second;
  int64_t positionBytes;
  int64_t resultTotal;
  char *result;

  SERRATE_SHARED JoinedOffsets joined() const {
    return {first.offsets, second.offsets, first.offsets.count};
  }
};

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_KERNELS_PROBLEMS_H
