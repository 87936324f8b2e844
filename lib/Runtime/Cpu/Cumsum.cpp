//===- Cumsum.cpp - Prefix sums on the CPU --------------------------------===//
//
// The fast loops add in unsigned arithmetic and only notice that something may
// have overflowed. A second, exact pass then finds the entry.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cpu/Machine.h"
#include "Runtime/Kernels/Fault.h"
#include "Runtime/Kernels/Targets.h"

namespace serrate::runtime::cpu {
namespace {

/// A scan in progress along one row.
template <typename U>
struct Running {
  U prefix;
  U base;
  bool hasOverflowed;
};

template <typename U>
SERRATE_SHARED void scanScalars(const U *input, U *result, int64_t count,
                                Running<U> &running) {
  for (int64_t i = 0; i < count; ++i) {
    running.hasOverflowed |=
        sumOverflows<U>(running.base + running.prefix, input[i]);
    result[i] = running.prefix += input[i];
  }
}

/// Scans a prefix of the input that is whole vectors, and returns its length.
template <typename U>
int64_t scanVectors(Baseline, const U *, U *, int64_t, Running<U> &) {
  return 0;
}

#ifdef __x86_64__
template <typename U>
SERRATE_AVX2 int64_t scanVectors(Avx2, const U *input, U *result, int64_t count,
                                 Running<U> &running) {
  typedef U Vector __attribute__((vector_size(32))); // NOLINT: GCC needs this
  constexpr int64_t kLanes = 32 / sizeof(U);
  constexpr int kLastOfHalf = sizeof(U) == 4 ? 0xff : 0xee;
  Vector carry = Vector{} + running.prefix;
  Vector base = Vector{} + running.base;
  Vector overflow{};
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    Vector values;
    std::memcpy(&values, input + done, sizeof values);
    Vector sums = values + Vector(_mm256_slli_si256(__m256i(values), 8));
    if constexpr (sizeof(U) == 4)
      sums += Vector(_mm256_slli_si256(__m256i(sums), 4));
    __m256i halves = _mm256_shuffle_epi32(__m256i(sums), kLastOfHalf);
    sums += Vector(_mm256_permute2x128_si256(halves, halves, 0x08)) + carry;
    carry +=
        Vector(halves) + Vector(_mm256_permute2x128_si256(halves, halves, 1));
    Vector after = sums + base;
    overflow |= ((after - values) ^ after) & (values ^ after);
    std::memcpy(result + done, &sums, sizeof sums);
  }
  running.prefix = carry[0];
  running.hasOverflowed |=
      (sizeof(U) == 4 ? _mm256_movemask_ps(__m256(overflow))
                      : _mm256_movemask_pd(__m256d(overflow))) != 0;
  return done;
}

template <typename U>
SERRATE_AVX512 int64_t scanVectors(Avx512, const U *input, U *result,
                                   int64_t count, Running<U> &running) {
  typedef U Vector __attribute__((vector_size(64))); // NOLINT: GCC needs this
  constexpr int64_t kLanes = 64 / sizeof(U);
  const __m512i zero = _mm512_setzero_si512();
  const __m512i lastLane = sizeof(U) == 4 ? _mm512_set1_epi32(15)
                                          : _mm512_set1_epi64(15LL << 32 | 14);
  Vector carry = Vector{} + running.prefix;
  Vector base = Vector{} + running.base;
  Vector overflow{};
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    auto values = Vector(_mm512_loadu_si512(input + done));
    Vector sums = values;
    if constexpr (sizeof(U) == 4)
      sums += Vector(_mm512_alignr_epi32(__m512i(sums), zero, 15));
    sums += Vector(_mm512_alignr_epi32(__m512i(sums), zero, 14));
    sums += Vector(_mm512_alignr_epi32(__m512i(sums), zero, 12));
    sums += Vector(_mm512_alignr_epi32(__m512i(sums), zero, 8));
    auto total = Vector(_mm512_permutexvar_epi32(lastLane, __m512i(sums)));
    sums += carry;
    carry += total;
    Vector after = sums + base;
    overflow |= ((after - values) ^ after) & (values ^ after);
    _mm512_storeu_si512(result + done, __m512i(sums));
  }
  running.prefix = carry[0];
  running.hasOverflowed |=
      (sizeof(U) == 4 ? _mm512_movepi32_mask(__m512i(overflow))
                      : _mm512_movepi64_mask(__m512i(overflow))) != 0;
  return done;
}
#endif

/// Scans `entries` of the flattened input, where the row's sum before the first
/// is `prefix`. Returns whether anything may have overflowed.
template <typename U, typename Isa>
SERRATE_SHARED bool scanEntries(const Cumsum scan, TaskRange entries,
                                U prefix) {
  bool hasOverflowed = false;
  int64_t row = entries.begin / scan.columns;
  int64_t column = entries.begin - row * scan.columns;
  int64_t summed = scan.columns - (scan.storesTotal ? 0 : 1);
  for (; row * scan.columns < entries.end; ++row, column = 0, prefix = 0) {
    const U *input = static_cast<const U *>(scan.input) + row * scan.columns;
    U *result = static_cast<U *>(scan.result) + row * scan.resultColumns();
    if (scan.storesZero && column == 0)
      result[0] = 0;
    int64_t count = lesser(summed, entries.end - row * scan.columns) - column;
    input += column;
    result += column + (scan.storesZero ? 1 : 0);

    int64_t base = scan.base(row);
    Running<U> running{prefix, static_cast<U>(base), !fitsSigned<U>(base)};
    int64_t done = 0;
    if (count * static_cast<int64_t>(sizeof(U)) >= Isa::kBytes) {
      // Long rows align their stores.
      if (count >= 256)
        done = -reinterpret_cast<uintptr_t>(result) % kLineBytes / sizeof(U);
      scanScalars(input, result, done, running);
      done += scanVectors(Isa{}, input + done, result + done, count - done,
                          running);
    }
    scanScalars(input + done, result + done, count - done, running);
    hasOverflowed |= running.hasOverflowed;
  }
  return hasOverflowed;
}

template <typename U>
Fault findFirstOverflow(const Cumsum &scan) {
  const auto *input = static_cast<const U *>(scan.input);
  for (int64_t row = 0; row < scan.rows; ++row) {
    U prefix = 0;
    for (int64_t column = 0; column < scan.columns; ++column, ++input) {
      if (Fault fault = findOverflow(scan, row, column, prefix, *input))
        return fault;
      prefix += *input;
    }
  }
  return {};
}

/// The complete scan of rows that have no entries.
template <typename U>
Fault scanEmptyRows(const Cumsum &scan) {
  for (int64_t row = 0; row < scan.rows; ++row) {
    if (!fitsSigned<U>(scan.base(row)))
      return overflowAt(scan, row, 0);
    static_cast<U *>(scan.result)[row] = 0;
  }
  return {};
}

template <typename U>
Fault scanRows(Machine &machine, const Cumsum &scan) {
  if (scan.columns == 0)
    return scanEmptyRows<U>(scan);

  constexpr int64_t kMaxParts = 256;
  int64_t count = scan.rows * scan.columns;
  int64_t bytes = count * static_cast<int64_t>(sizeof(U));
  int64_t parts = lesser(machine.partsFor(bytes), kMaxParts);
  // Parts of whole rows need no carries.
  bool cutsRows = scan.rows % parts != 0 && scan.rows < 4 * parts;
  auto entriesOf = [&](int64_t part) {
    return partOf(count, part, parts, cutsRows ? 1 : scan.columns);
  };

  // The sum of its row before each part.
  U carries[kMaxParts + 1];
  carries[0] = 0;
  if (cutsRows) {
    machine.forEachPart(parts, [&](int64_t part) {
      auto [begin, end] = entriesOf(part);
      int64_t first = greater(begin, end - end % scan.columns);
      carries[part + 1] =
          withIsa(machine.isa, [&, last = end](auto) SERRATE_ALWAYS_INLINE {
            U sum = 0;
            for (int64_t i = first; i < last; ++i)
              sum += static_cast<const U *>(scan.input)[i];
            return sum;
          });
    });
    for (int64_t part = 0; part < parts; ++part)
      if (TaskRange entries = entriesOf(part);
          entries.begin / scan.columns == entries.end / scan.columns)
        carries[part + 1] += carries[part];
  }

  std::atomic<bool> hasOverflowed = false;
  machine.forEachPart(parts, [&](int64_t part) {
    TaskRange entries = entriesOf(part);
    auto loop = [&]<typename Isa>(Isa) SERRATE_ALWAYS_INLINE {
      return scanEntries<U, Isa>(scan, entries, cutsRows ? carries[part] : 0);
    };
    if (entries.begin < entries.end && withIsa(machine.isa, loop))
      hasOverflowed = true;
  });
  return hasOverflowed ? findFirstOverflow<U>(scan) : Fault{};
}

} // namespace

SerrateStatus run(SerrateContext &context, const Cumsum &scan) {
  if (scan.rows == 0 || scan.resultColumns() == 0)
    return SERRATE_OK;
  Machine &machine = Machine::of(context);
  return report(context, scan.isWide ? scanRows<uint64_t>(machine, scan)
                                     : scanRows<uint32_t>(machine, scan));
}

} // namespace serrate::runtime::cpu
