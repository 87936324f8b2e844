//===- Panels.h - What the kernels of products share ------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CPU_PANELS_H
#define SERRATE_LIB_RUNTIME_CPU_PANELS_H

#include "Runtime/Cpu/Isa.h"

// With a check on each access, the unrolled kernels take minutes to compile.
#ifdef __SANITIZE_ADDRESS__
#define SERRATE_UNROLL
#else
#define SERRATE_UNROLL _Pragma("GCC unroll 16")
#endif

namespace serrate::runtime::cpu {

/// So many bytes of panels stay in the second cache.
inline constexpr int64_t kCachedPanelBytes = 416 << 10;

/// Product.cpp says what panels and patches are.
template <typename Isa, typename T>
struct Panels {
  static constexpr int64_t kLanes = Isa::kBytes / sizeof(T);
  /// AVX-512 has 32 registers, and the others are taken to have 16.
  static constexpr int64_t kVectors = Isa::kBytes == 64 ? 4 : 2;
  static constexpr int64_t kPanel = kVectors * kLanes;
  /// The rows of a patch.
  static constexpr int64_t kRows = 6;
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias.
  typedef T Vector __attribute__((vector_size(Isa::kBytes)));

  /// `count` may be 0 or more than a vector holds. The other lanes are zero.
  SERRATE_ALWAYS_INLINE static void load(Vector &to, const T *from,
                                         int64_t count) {
    Vector loaded{};
    if (count >= kLanes)
      std::memcpy(&loaded, from, sizeof loaded);
    else if (count > 0)
      Isa::loadPart(&loaded, from, count * sizeof(T));
    to = loaded;
  }
  SERRATE_ALWAYS_INLINE static void store(T *to, const Vector &from,
                                          int64_t count) {
    Vector stored = from;
    if (count >= kLanes)
      std::memcpy(to, &stored, sizeof stored);
    else
      Isa::storePart(to, &stored, count * sizeof(T));
  }
};

} // namespace serrate::runtime::cpu

#endif // SERRATE_LIB_RUNTIME_CPU_PANELS_H
