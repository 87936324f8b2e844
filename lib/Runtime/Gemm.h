//===- Gemm.h - Strided, batched matrix products ----------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_GEMM_H
#define SERRATE_LIB_RUNTIME_GEMM_H

#include "serrate/Runtime/Runtime.h"

#include <string_view>

namespace serrate::runtime {

/// serrate_cpu_gemm, giving BLAS no size or stride above `blasLimit`.
SERRATE_EXPORT SerrateStatus gemm(SerrateContext &context,
                                  SerrateElementType type,
                                  const int64_t *descriptor, const void *a,
                                  const void *b, void *c, bool accumulate,
                                  int64_t blasLimit);

/// How many threads may be in OpenBLAS at once, in a process with so many
/// cores. `config` is what openblas_get_config returns.
SERRATE_EXPORT int64_t countBlasPermits(std::string_view config, int64_t cores);

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_GEMM_H
