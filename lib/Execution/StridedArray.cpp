//===- StridedArray.cpp - Shards as views of a caller's array -------------===//

#include "Execution/StridedArray.h"

#include "Runtime/Elements.h"
#include "Runtime/StridedCopy.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/Alignment.h"

using namespace llvm;
using namespace serrate;

ArgumentLayout serrate::getRowMajorLayout(size_t rank) {
  ArgumentLayout stored;
  for (size_t dim : seq(rank))
    stored.push_back({dim});
  return stored;
}

/// Sorts the dimensions by their strides. Those whose strides say nothing of
/// the order in memory stay in their places.
static ArgumentLayout orderDimensions(const StridedArray &array) {
  ArgumentLayout stored = getRowMajorLayout(array.strides.size());
  SmallVector<size_t> places;
  for (auto [dim, size, stride] : enumerate(array.type.shape, array.strides))
    if (size > 1 && stride != 0)
      places.push_back(dim);
  SmallVector<size_t> sorted = places;
  sort(sorted, [&](size_t first, size_t second) {
    return std::pair(-std::abs(array.strides[first]), first) <
           std::pair(-std::abs(array.strides[second]), second);
  });
  for (auto [place, dim] : zip_equal(places, sorted))
    stored[place].dimension = dim;
  return stored;
}

ArgumentLayout serrate::chooseLayout(const runtime::Port &port,
                                     const StridedArray &example) {
  // The shards of these are computed from the array.
  if (port.isLocal || !port.partial.empty())
    return getRowMajorLayout(port.dims.size());

  ArgumentLayout stored = orderDimensions(example);
  bool isInnermost = true, followsSplit = false;
  int64_t denseStride = 1;
  for (auto &[dim, hasGivenStride] : reverse(stored)) {
    if (port.dims[dim].size == 1)
      continue;
    int64_t size = example.type.shape[dim];
    int64_t stride = size > 1 ? example.strides[dim] : denseStride;
    hasGivenStride = !isInnermost && (followsSplit || stride != denseStride);
    isInnermost = false;
    followsSplit = layout::groupSize(port.dims[dim].axes) > 1;
    denseStride = stride * size;
  }
  return stored;
}

static char *findCorner(const StridedArray &whole, const layout::Box &box) {
  int64_t offset = 0;
  for (auto [range, stride] : zip_equal(box, whole.strides))
    offset += range.begin * stride;
  return static_cast<char *>(whole.data.get()) +
         offset * whole.type.getElementBytes();
}

std::optional<ShardView> serrate::viewBox(const StridedArray &whole,
                                          const layout::Box &box,
                                          const ArgumentLayout &stored) {
  if (layout::volume(box) == 0) {
    // Nothing is read, but compiled code may still compute addresses.
    alignas(int64_t) static char nothing;
    return packBox(whole, box, stored, &nothing);
  }
  // Weights that are mapped from a file may lie at any address. The
  // processors that Serrate supports read floats there as fast as elsewhere.
  if (!runtime::isFloat(whole.type.element) &&
      !isAddrAligned(Align(whole.type.getElementBytes()), whole.data.get()))
    return std::nullopt;

  ShardView view{findCorner(whole, box)};
  int64_t denseStride = 1;
  // A given stride is open until a dimension of several entries settles it.
  bool isOpen = false;
  for (auto [dim, hasGivenStride] : reverse(stored)) {
    if (hasGivenStride) {
      view.strides.push_back(denseStride);
      isOpen = true;
    }
    if (box[dim].size() == 1)
      continue;
    if (std::exchange(isOpen, false))
      view.strides.back() = denseStride = whole.strides[dim];
    if (whole.strides[dim] != denseStride)
      return std::nullopt;
    denseStride *= box[dim].size();
  }
  return view;
}

ShardView serrate::packBox(const StridedArray &whole, const layout::Box &box,
                           const ArgumentLayout &stored, void *output) {
  ShardView view{output};
  std::vector<runtime::CopyDimension> loops(stored.size());
  int64_t stride = 1;
  for (auto [loop, each] : reverse(zip_equal(loops, stored))) {
    if (each.hasGivenStride)
      view.strides.push_back(stride);
    loop = {box[each.dimension].size(), stride, whole.strides[each.dimension]};
    stride *= loop.size;
  }
  if (stride > 0)
    runtime::copyStrided(output, findCorner(whole, box),
                         whole.type.getElementBytes(), std::move(loops));
  return view;
}

void serrate::unpackBox(const StridedArray &whole, const layout::Box &box,
                        const ArgumentLayout &stored, const void *input) {
  std::vector<runtime::CopyDimension> loops(stored.size());
  int64_t stride = 1;
  for (auto [loop, each] : reverse(zip_equal(loops, stored))) {
    loop = {box[each.dimension].size(), whole.strides[each.dimension], stride};
    stride *= loop.size;
  }
  if (stride > 0)
    runtime::copyStrided(findCorner(whole, box), input,
                         whole.type.getElementBytes(), std::move(loops));
}
