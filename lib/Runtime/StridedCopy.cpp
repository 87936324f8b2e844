//===- StridedCopy.cpp - Copying between views of memory ------------------===//

#include "Runtime/StridedCopy.h"

#include <cstring>

using namespace serrate;
using namespace serrate::runtime;

/// A size that the compiler knows turns memcpy into one move.
template <int64_t KnownBytes>
static void copyRuns(char *to, const char *from, int64_t runBytes,
                     CopyDimension loop) {
  for (int64_t i = 0; i < loop.size; ++i)
    std::memcpy(to + i * loop.toStride, from + i * loop.fromStride,
                KnownBytes != 0 ? KnownBytes : runBytes);
}

/// Here strides count bytes.
static void copyLoops(char *to, const char *from, int64_t runBytes,
                      std::span<const CopyDimension> loops) {
  CopyDimension loop = loops.front();
  if (loops.size() > 1) {
    for (int64_t i = 0; i < loop.size; ++i)
      copyLoops(to + i * loop.toStride, from + i * loop.fromStride, runBytes,
                loops.subspan(1));
    return;
  }
  switch (runBytes) {
  case 1:
    return copyRuns<1>(to, from, runBytes, loop);
  case 2:
    return copyRuns<2>(to, from, runBytes, loop);
  case 4:
    return copyRuns<4>(to, from, runBytes, loop);
  case 8:
    return copyRuns<8>(to, from, runBytes, loop);
  default:
    return copyRuns<0>(to, from, runBytes, loop);
  }
}

void runtime::copyStrided(void *to, const void *from, int64_t elementBytes,
                          std::vector<CopyDimension> dimensions) {
  for (CopyDimension &loop : dimensions) {
    if (loop.size == 0)
      return;
    loop.toStride *= elementBytes;
    loop.fromStride *= elementBytes;
  }
  std::erase_if(dimensions, [](CopyDimension loop) { return loop.size == 1; });
  int64_t runBytes = elementBytes;
  while (!dimensions.empty() && dimensions.back().toStride == runBytes &&
         dimensions.back().fromStride == runBytes) {
    runBytes *= dimensions.back().size;
    dimensions.pop_back();
  }
  if (dimensions.empty())
    std::memcpy(to, from, runBytes);
  else
    copyLoops(static_cast<char *>(to), static_cast<const char *>(from),
              runBytes, dimensions);
}

void runtime::copyBox(const layout::Box &box, int64_t elementBytes, void *to,
                      const layout::Box &toBox, const void *from,
                      const layout::Box &fromBox) {
  if (layout::volume(box) == 0)
    return;
  std::vector<CopyDimension> dimensions(box.size());
  int64_t toStride = 1, fromStride = 1, toStart = 0, fromStart = 0;
  for (size_t dim = box.size(); dim-- > 0;) {
    dimensions[dim] = {box[dim].size(), toStride, fromStride};
    toStart += (box[dim].begin - toBox[dim].begin) * toStride;
    fromStart += (box[dim].begin - fromBox[dim].begin) * fromStride;
    toStride *= toBox[dim].size();
    fromStride *= fromBox[dim].size();
  }
  copyStrided(static_cast<char *>(to) + toStart * elementBytes,
              static_cast<const char *>(from) + fromStart * elementBytes,
              elementBytes, std::move(dimensions));
}
