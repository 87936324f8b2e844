//===- Isa.h - Loops compiled for each instruction set ----------*- C++ -*-===//
//
// A loop is written once, as a template over one of the structs below, and
// `withIsa` inlines it into a function that may use those instructions. No file
// needs compiler flags of its own, so no wide instruction can leak into code
// that other processors run. Whatever such a loop calls must be
// SERRATE_ALWAYS_INLINE to be compiled with it.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_CPU_ISA_H
#define SERRATE_LIB_RUNTIME_CPU_ISA_H

#include "Runtime/Kernels/Problems.h"

#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#define SERRATE_AVX2 __attribute__((target("avx2,bmi2,f16c,fma")))
#define SERRATE_AVX512                                                         \
  __attribute__((target("avx2,bmi2,f16c,avx512f,avx512bw,avx512dq,avx512vl")))
#endif

namespace serrate::runtime::cpu {

enum class IsaKind : uint8_t { Baseline, Avx2, Avx512 };

constexpr int64_t kLineBytes = 64;

/// `streamLine` copies to one whole cache line without first reading it, and
/// `finishStreaming` makes such copies visible to other threads.
struct Baseline {
  static constexpr int64_t kBytes = 16;
  using Words = uint64_t __attribute__((vector_size(16)));

  /// The first `bytes` of a vector. Its rest must be zero, or is not stored.
  static void loadPart(void *vector, const void *from, int64_t bytes) {
    std::memcpy(vector, from, bytes);
  }
  static void storePart(void *to, const void *vector, int64_t bytes) {
    std::memcpy(to, vector, bytes);
  }

#ifdef __x86_64__
  static void streamLine(void *to, const void *from) {
    for (int i = 0; i < 4; ++i)
      _mm_stream_si128(static_cast<__m128i *>(to) + i,
                       _mm_loadu_si128(static_cast<const __m128i *>(from) + i));
  }
  static void finishStreaming() { _mm_sfence(); }
#else
  static void streamLine(void *to, const void *from) {
    std::memcpy(to, from, kLineBytes);
  }
  static void finishStreaming() {}
#endif
};

#ifdef __x86_64__
struct Avx2 : Baseline {
  static constexpr int64_t kBytes = 32;
  using Words = uint64_t __attribute__((vector_size(32)));

  SERRATE_AVX2 static void loadPart(void *vector, const void *from,
                                    int64_t bytes) {
    if (bytes % 4 != 0)
      return Baseline::loadPart(vector, from, bytes);
    __m256i isInside =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(bytes)),
                           _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    _mm256_storeu_si256(
        static_cast<__m256i *>(vector),
        _mm256_maskload_epi32(static_cast<const int *>(from), isInside));
  }
  /// AMD's masked stores are slower than these few.
  SERRATE_AVX2 static void storePart(void *to, const void *vector,
                                     int64_t bytes) {
    if (bytes == kBytes) {
      std::memcpy(to, vector, kBytes);
      return;
    }
    int64_t done = 0;
#pragma GCC unroll 5
    for (int64_t piece = kBytes / 2; piece > 0; piece /= 2)
      if (bytes & piece) {
        std::memcpy(static_cast<char *>(to) + done,
                    static_cast<const char *>(vector) + done, piece);
        done += piece;
      }
  }
  SERRATE_AVX2 static void streamLine(void *to, const void *from) {
    for (int i = 0; i < 2; ++i)
      _mm256_stream_si256(
          static_cast<__m256i *>(to) + i,
          _mm256_loadu_si256(static_cast<const __m256i *>(from) + i));
  }
  template <typename Loop>
  SERRATE_AVX2 static auto run(const Loop &loop) {
    return loop(Avx2{});
  }
};

struct Avx512 : Baseline {
  static constexpr int64_t kBytes = 64;
  using Words = uint64_t __attribute__((vector_size(64)));

  SERRATE_AVX512 static void loadPart(void *vector, const void *from,
                                      int64_t bytes) {
    _mm512_storeu_si512(vector,
                        _mm512_maskz_loadu_epi8(_bzhi_u64(~0ULL, bytes), from));
  }
  SERRATE_AVX512 static void storePart(void *to, const void *vector,
                                       int64_t bytes) {
    _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, bytes),
                            _mm512_loadu_si512(vector));
  }
  SERRATE_AVX512 static void streamLine(void *to, const void *from) {
    _mm512_stream_si512(static_cast<__m512i *>(to), _mm512_loadu_si512(from));
  }
  template <typename Loop>
  SERRATE_AVX512 static auto run(const Loop &loop) {
    return loop(Avx512{});
  }
};
#endif

/// The widest instruction set that this processor has.
inline IsaKind detectIsa() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") ||
      !__builtin_cpu_supports("fma"))
    return IsaKind::Baseline;
  bool hasAvx512 =
      __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return hasAvx512 ? IsaKind::Avx512 : IsaKind::Avx2;
#else
  return IsaKind::Baseline;
#endif
}

/// Calls `loop` with the struct for `kind`.
template <typename Loop>
auto withIsa([[maybe_unused]] IsaKind kind, const Loop &loop) {
#ifdef __x86_64__
  if (kind == IsaKind::Avx512)
    return Avx512::run(loop);
  if (kind == IsaKind::Avx2)
    return Avx2::run(loop);
#endif
  return loop(Baseline{});
}

} // namespace serrate::runtime::cpu

#endif // SERRATE_LIB_RUNTIME_CPU_ISA_H
