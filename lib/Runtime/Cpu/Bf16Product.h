//===- Bf16Product.h - Products of floats that are bf16 numbers -*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CPU_BF16PRODUCT_H
#define SERRATE_LIB_RUNTIME_CPU_BF16PRODUCT_H

#include "Runtime/Cpu/Product.h"

namespace serrate::runtime::cpu {

/// `multiply`, with the processor's bf16 instructions and a large room. Returns
/// false, having changed nothing, unless those are both exact and faster.
bool multiplyAsBf16(IsaKind isa, Matrix<const float> a, Matrix<const float> b,
                    Matrix<float> c, bool accumulate,
                    std::span<std::byte> room);

} // namespace serrate::runtime::cpu

#endif // SERRATE_LIB_RUNTIME_CPU_BF16PRODUCT_H
