//===- Cut.cpp - Which part of a dimension each device has ----------------===//

#include "Layout/Cut.h"

#include <algorithm>
#include <limits>

namespace serrate::layout {

Range intersect(Range a, Range b) {
  int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

int64_t volume(const Box &box) {
  if (std::ranges::any_of(box, [](Range range) { return range.size() == 0; }))
    return 0;
  int64_t elements = 1;
  for (Range range : box)
    elements *= range.size();
  return elements;
}

Range chunk(int64_t size, AxesRef axes, int64_t device) {
  Range range{0, size};
  for (const StridedAxis &axis : axes) {
    int64_t length = range.size();
    int64_t piece = length / axis.size + (length % axis.size != 0 ? 1 : 0);
    int64_t skipped = std::min(length, piece * axis.coordinate(device));
    range.begin += skipped;
    range.end = range.begin + std::min(piece, length - skipped);
  }
  return range;
}

bool isEven(int64_t size, AxesRef axes) { return size % groupSize(axes) == 0; }

static Range throughWindow(Range rows, const WindowBounds &window,
                           int64_t size) {
  // Offsets may come from data, so the arithmetic is wide enough for any.
  using Wide = __int128;
  auto clip = [&](Wide index) {
    Wide divisor = std::max<int64_t>(window.divisor, 1);
    return static_cast<int64_t>(
        std::clamp<Wide>((index + divisor - 1) / divisor, 0, size));
  };
  auto at = [&](int64_t row) {
    return Wide{row} * window.scale + window.offset;
  };
  bool reversed = window.scale < 0;
  int64_t begin = clip(at(reversed ? rows.end - 1 : rows.begin));
  if (rows.size() == 0)
    return {begin, begin};
  int64_t end =
      clip(reversed ? at(rows.begin) + 1 : at(rows.end) + window.halo);
  return {begin, std::max(begin, end)};
}

void Cut::setCounts(std::span<const int64_t> counts) {
  starts.clear();
  int64_t start = 0;
  for (int64_t count : counts) {
    starts.push_back(start);
    start += std::clamp<int64_t>(count, 0,
                                 std::numeric_limits<int64_t>::max() - start);
  }
}

static Range ownedChunk(int64_t size, const Cut &cut, int64_t device) {
  for (size_t at = 0; at < cut.owners.size(); ++at) {
    int64_t coordinate = cut.axes[at].coordinate(device);
    if (coordinate != cut.owners[at])
      return coordinate < cut.owners[at] ? Range{0, 0} : Range{size, size};
  }
  return chunk(size, AxesRef(cut.axes).subspan(cut.owners.size()), device);
}

Range Cut::rangeOf(int64_t size, int64_t device) const {
  int64_t rows = fenceposts ? size - 1 : size;
  rows = std::max<int64_t>(window ? window->rows : rows, 0);
  Range range;
  if (starts.empty()) {
    range = ownedChunk(rows, *this, device);
  } else {
    auto piece = static_cast<size_t>(indexInGroup(axes, device));
    bool isLast = piece + 1 == starts.size();
    range = {std::min(starts[piece], rows),
             isLast ? rows : std::min(starts[piece + 1], rows)};
  }
  if (window)
    return throughWindow(range, *window, size);
  if (fenceposts && size > 0)
    ++range.end;
  return range;
}

Range Cut::ownedRangeOf(int64_t size, int64_t device) const {
  Range range = rangeOf(size, device);
  if (fenceposts && size > 0 &&
      indexInGroup(axes, device) + 1 != groupSize(axes))
    --range.end;
  return range;
}

Box boxOf(std::span<const int64_t> shape, std::span<const Cut> cuts,
          int64_t device) {
  Box box(shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim)
    box[dim] = cuts[dim].rangeOf(shape[dim], device);
  return box;
}

LocalShape localShapeAndOffset(std::span<const int64_t> shape,
                               std::span<const Cut> cuts, int64_t device) {
  LocalShape local;
  Box box = boxOf(shape, cuts, device);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    local.shape.push_back(box[dim].size());
    local.offset.push_back(box[dim].size() == 0 ? shape[dim] : box[dim].begin);
  }
  return local;
}

} // namespace serrate::layout
