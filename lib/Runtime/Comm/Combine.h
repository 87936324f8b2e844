//===- Combine.h - Elementwise reduction of several buffers -----*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_COMM_COMBINE_H
#define SERRATE_LIB_RUNTIME_COMM_COMBINE_H

#include "serrate/Runtime/Runtime.h"

#include <span>

namespace serrate::runtime {

/// Whether both numbers are valid, and `arith` has such an op on such a type.
SERRATE_EXPORT bool canCombine(int64_t type, int64_t combiner);

/// Combines elements [first, first + count) of the sources, in their order,
/// into the start of `output`, which may be that same range of a source. Narrow
/// floats are rounded once, at the end.
SERRATE_EXPORT void combine(SerrateElementType type, SerrateCombiner combiner,
                            std::span<const void *const> sources, int64_t first,
                            int64_t count, void *output);

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_COMM_COMBINE_H
