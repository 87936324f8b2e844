//===- Elements.h - The element types as C++ types --------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_ELEMENTS_H
#define SERRATE_LIB_RUNTIME_ELEMENTS_H

#include "Runtime/Inline.h"
#include "serrate/Runtime/Runtime.h"

#include <bit>
#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace serrate::runtime {

/// Each of these says how an element is `Stored`, and the `Value` in which it
/// is computed.
template <typename T>
struct PlainElement {
  using Stored = T;
  using Value = T;
  SERRATE_SHARED static Value load(Stored stored) { return stored; }
  SERRATE_SHARED static Stored store(Value value) { return value; }
};

struct HalfElement {
#ifdef __CUDACC__
  using Stored = __half;
#else
  using Stored = _Float16;
#endif
  using Value = float;
  SERRATE_SHARED static Value load(Stored stored) {
    return static_cast<float>(stored);
  }
  SERRATE_SHARED static Stored store(Value value) {
    return static_cast<Stored>(value);
  }
};

struct BrainElement {
  using Stored = uint16_t;
  using Value = float;
  SERRATE_SHARED static Value load(Stored stored) {
    return std::bit_cast<float>(uint32_t{stored} << 16);
  }
  /// Rounds to nearest, ties to even.
  SERRATE_SHARED static Stored store(Value value) {
    auto bits = std::bit_cast<uint32_t>(value);
    if (std::isnan(value))
      return static_cast<Stored>((bits >> 16) | 0x40);
    return static_cast<Stored>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
  }
};

/// As in `arith`, true is -1 when read as a signed number.
struct BitElement {
  using Stored = uint8_t;
  using Value = int8_t;
  SERRATE_SHARED static Value load(Stored stored) {
    return stored & 1 ? -1 : 0;
  }
  SERRATE_SHARED static Stored store(Value value) { return value & 1; }
};

inline bool isElementType(int64_t type) {
  return type >= SERRATE_F64 && type <= SERRATE_I64;
}

inline bool isFloat(SerrateElementType type) { return type <= SERRATE_BF16; }

/// Calls `visit` with the element struct of `type`.
template <typename Visitor>
decltype(auto) visitElement(SerrateElementType type, Visitor &&visit) {
  switch (type) {
  case SERRATE_F64:
    return visit(PlainElement<double>());
  case SERRATE_F32:
    return visit(PlainElement<float>());
  case SERRATE_F16:
    return visit(HalfElement());
  case SERRATE_BF16:
    return visit(BrainElement());
  case SERRATE_I1:
    return visit(BitElement());
  case SERRATE_I8:
    return visit(PlainElement<int8_t>());
  case SERRATE_I16:
    return visit(PlainElement<int16_t>());
  case SERRATE_I32:
    return visit(PlainElement<int32_t>());
  default:
    return visit(PlainElement<int64_t>());
  }
}

inline int64_t getElementBytes(SerrateElementType type) {
  return visitElement(type, []<typename Element>(Element) -> int64_t {
    return sizeof(typename Element::Stored);
  });
}

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_ELEMENTS_H
