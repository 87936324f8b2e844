//===- StridedCopy.h - Copying between views of memory ----------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_STRIDEDCOPY_H
#define SERRATE_LIB_RUNTIME_STRIDEDCOPY_H

#include "Layout/Cut.h"
#include "serrate/Runtime/Runtime.h"

namespace serrate::runtime {

/// One loop of a copy. Strides count elements.
struct CopyDimension {
  int64_t size;
  int64_t toStride;
  int64_t fromStride;
};

/// `dimensions` go from the outermost loop to the innermost.
SERRATE_EXPORT void copyStrided(void *to, const void *from,
                                int64_t elementBytes,
                                std::vector<CopyDimension> dimensions);

/// Copies `box` between two row-major buffers, which hold boxes that contain
/// it.
SERRATE_EXPORT void copyBox(const layout::Box &box, int64_t elementBytes,
                            void *to, const layout::Box &toBox,
                            const void *from, const layout::Box &fromBox);

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_STRIDEDCOPY_H
