//===- Bf16Product.cpp - Products of floats that are bf16 numbers ---------===//
//
// Operands in bf16 arrive as floats. One instruction adds the products of two
// terms to a float, so both operands are packed into *pairs* of terms. Panels
// and patches are as in Product.cpp.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cpu/Bf16Product.h"

namespace serrate::runtime::cpu {

#ifdef __x86_64__
namespace {

#define SERRATE_BF16                                                           \
  __attribute__((target("bmi2,avx512f,avx512bw,avx512vl,avx512bf16")))

constexpr int64_t kPairLanes = 16, kPairVectors = 4, kPairRows = 6;
constexpr int64_t kPairPanel = kPairLanes * kPairVectors;
/// A block of b with so many terms and columns stays in the second cache.
constexpr int64_t kPairDepth = 512, kPairWidth = 512;
static_assert(kPairDepth / 2 * kPairWidth * 4 <= kLargeProductRoom);

SERRATE_BF16 __mmask16 firstLanes(int64_t count) {
  return static_cast<__mmask16>(
      _bzhi_u32(~0U, static_cast<unsigned>(clamp<int64_t>(count, 0, 16))));
}

/// The first `count` floats as bits, and then zeros.
SERRATE_BF16 __m512i loadBits(const float *from, int64_t count) {
  return _mm512_maskz_loadu_epi32(firstLanes(count), from);
}

/// The instruction takes subnormal numbers for zero, also among its sums. No
/// product or sum is subnormal if each factor is 0 or at least 2^-50.
SERRATE_BF16 bool isSafeBf16(Matrix<const float> matrix) {
  constexpr int kLeast = (127 - 50) << 23;
  if (matrix.columnStride != 1)
    matrix = matrix.transposed();
  __mmask16 unsafe = matrix.columnStride != 1;
  for (int64_t i = 0; i < matrix.rows && unsafe == 0; ++i)
    for (int64_t j = 0; j < matrix.columns; j += kPairLanes) {
      __m512i size = _mm512_and_si512(
          loadBits(matrix.data + i * matrix.rowStride + j, matrix.columns - j),
          _mm512_set1_epi32(INT32_MAX));
      unsafe |= _mm512_test_epi32_mask(size, _mm512_set1_epi32(0xffff)) |
                _mm512_mask_cmplt_epi32_mask(_mm512_test_epi32_mask(size, size),
                                             size, _mm512_set1_epi32(kLeast));
    }
  return unsafe == 0;
}

/// The earlier term goes in the upper half, which the instruction adds first.
SERRATE_BF16 __m512i joinTerms(__m512i earlier, __m512i later) {
  return _mm512_or_si512(earlier, _mm512_maskz_srli_epi32(0xffff, later, 16));
}

/// Puts the pair of terms 2p and 2p + 1 of row i of `matrix` at
/// `to[i * rowStep + p * pairStep]`. One of the steps is 1.
SERRATE_BF16 void packPairs(const Matrix<const float> &matrix, uint32_t *to,
                            int64_t rowStep, int64_t pairStep) {
  auto put = [](uint32_t *first, int64_t step, __m512i pairs,
                int64_t count) SERRATE_BF16 {
    if (step == 1)
      return _mm512_mask_storeu_epi32(first, firstLanes(count), pairs);
    uint32_t lanes[kPairLanes];
    _mm512_storeu_si512(lanes, pairs);
    for (int64_t lane = 0; lane < lesser(count, kPairLanes); ++lane)
      first[lane * step] = lanes[lane];
  };
  if (matrix.columnStride != 1) {
    for (int64_t l = 0; l < matrix.columns; l += 2)
      for (int64_t i = 0; i < matrix.rows; i += kPairLanes) {
        const float *from = matrix.data + l * matrix.columnStride + i;
        __builtin_prefetch(from + 8 * matrix.columnStride);
        __builtin_prefetch(from + 9 * matrix.columnStride);
        int64_t count = matrix.rows - i;
        __m512i later = l + 1 < matrix.columns
                            ? loadBits(from + matrix.columnStride, count)
                            : _mm512_setzero_si512();
        put(to + i * rowStep + l / 2 * pairStep, rowStep,
            joinTerms(loadBits(from, count), later), count);
      }
    return;
  }
  __m512i even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22,
                                   24, 26, 28, 30);
  __m512i odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
  for (int64_t i = 0; i < matrix.rows; ++i)
    for (int64_t l = 0; l < matrix.columns; l += 2 * kPairLanes) {
      const float *from = matrix.data + i * matrix.rowStride + l;
      __builtin_prefetch(from + kPairRows * matrix.rowStride);
      __builtin_prefetch(from + kPairRows * matrix.rowStride + kPairLanes);
      int64_t count = matrix.columns - l;
      __m512i low = loadBits(from, count),
              high = loadBits(from + kPairLanes, count - kPairLanes);
      put(to + i * rowStep + l / 2 * pairStep, pairStep,
          joinTerms(_mm512_permutex2var_epi32(low, even, high),
                    _mm512_permutex2var_epi32(low, odd, high)),
          (count + 1) / 2);
    }
}

/// Rows and columns past c's are computed from stale pairs, and not stored.
SERRATE_BF16 void multiplyPairs(const uint32_t *rows, const uint32_t *panel,
                                int64_t pairs, const Matrix<float> &c,
                                bool accumulate) {
  __m512 sums[kPairRows][kPairVectors] = {};
  for (int64_t i = 0; i < c.rows; ++i)
    for (int64_t j = 0; j < c.columns; j += kPairLanes)
      __builtin_prefetch(c.data + i * c.rowStride + j, 1);
  for (int64_t p = 0; p < pairs; ++p) {
    __m512i factors[kPairVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kPairVectors; ++v)
      factors[v] = _mm512_load_si512(panel + p * kPairPanel + v * kPairLanes);
#pragma GCC unroll 6
    for (int64_t i = 0; i < kPairRows; ++i) {
      __m512i entry =
          _mm512_set1_epi32(static_cast<int>(rows[i * kPairDepth / 2 + p]));
#pragma GCC unroll 4
      for (int64_t v = 0; v < kPairVectors; ++v)
        sums[i][v] =
            _mm512_dpbf16_ps(sums[i][v], (__m512bh)entry, (__m512bh)factors[v]);
    }
  }
#pragma GCC unroll 6
  for (int64_t i = 0; i < kPairRows; ++i) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kPairVectors; ++v) {
      if (i >= c.rows)
        continue;
      float *to = c.data + i * c.rowStride + v * kPairLanes;
      __mmask16 inside = firstLanes(c.columns - v * kPairLanes);
      __m512 before = _mm512_maskz_loadu_ps(accumulate ? inside : 0, to);
      _mm512_mask_storeu_ps(to, inside, _mm512_add_ps(before, sums[i][v]));
    }
  }
}

} // namespace

bool multiplyAsBf16(IsaKind isa, Matrix<const float> a, Matrix<const float> b,
                    Matrix<float> c, bool accumulate,
                    std::span<std::byte> room) {
  // Smaller products don't repay the packing. The gain has been measured only
  // on AMD's processors.
  constexpr int64_t kLeastSize = 256;
  if (isa != IsaKind::Avx512 || !__builtin_cpu_supports("avx512bf16") ||
      !__builtin_cpu_is("amd") || room.size() < kLargeProductRoom ||
      std::min({c.rows, c.columns, a.columns}) < kLeastSize)
    return false;
  // A corner of b usually shows that it has other floats, before all of a is
  // read.
  if (!isSafeBf16(b.sliceRows(0, 4).sliceColumns(0, 4)) || !isSafeBf16(a) ||
      !isSafeBf16(b))
    return false;

  // The same blocks as in Product.cpp, so that the sums are rounded alike.
  int64_t depth = divideUp(a.columns, divideUp(a.columns, kPairDepth));
  auto *panels = reinterpret_cast<uint32_t *>(room.data());
  uint32_t rows[kPairRows * kPairDepth / 2] = {};
  for (int64_t first = 0; first < c.columns; first += kPairWidth)
    for (int64_t l = 0; l < a.columns; l += depth) {
      Matrix<const float> block =
          b.sliceColumns(first, kPairWidth).sliceRows(l, depth);
      int64_t pairs = divideUp(block.rows, 2);
      for (int64_t j = 0; j < block.columns; j += kPairPanel)
        packPairs(block.sliceColumns(j, kPairPanel).transposed(),
                  panels + j * pairs, 1, kPairPanel);
      for (int64_t i = 0; i < c.rows; i += kPairRows) {
        packPairs(a.sliceRows(i, kPairRows).sliceColumns(l, depth), rows,
                  kPairDepth / 2, 1);
        for (int64_t j = 0; j < block.columns; j += kPairPanel)
          multiplyPairs(
              rows, panels + j * pairs, pairs,
              c.sliceRows(i, kPairRows).sliceColumns(first + j, kPairPanel),
              accumulate || l > 0);
      }
    }
  return true;
}

#else

bool multiplyAsBf16(IsaKind, Matrix<const float>, Matrix<const float>,
                    Matrix<float>, bool, std::span<std::byte>) {
  return false;
}

#endif

} // namespace serrate::runtime::cpu
