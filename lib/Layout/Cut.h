//===- Cut.h - Which part of a dimension each device has --------*- C++ -*-===//

#ifndef SERRATE_LAYOUT_CUT_H
#define SERRATE_LAYOUT_CUT_H

#include "Layout/Mesh.h"

#include <optional>

namespace serrate::layout {

/// The indices `[begin, end)`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const Range &) const = default;
};

/// One range per dimension.
using Box = std::vector<Range>;

/// The common indices; an empty range if there are none.
Range intersect(Range a, Range b);
int64_t volume(const Box &box);

/// The device's range when `axes` split `size` one after another, each into
/// pieces of the rounded-up size: 10 on 2x2 is 3, 2, 3, 2. Empty ranges keep
/// their place in the order.
Range chunk(int64_t size, AxesRef axes, int64_t device);

/// Whether all chunks have the same size.
bool isEven(int64_t size, AxesRef axes);

/// Lays a dimension out after the chunks of another one, of `rows` entries.
/// The chunk `[b, e)` stands for the indices from `b * scale + offset` up to
/// `e * scale + offset + halo`, both divided by `divisor` and rounded up. With
/// a negative scale it stands for the span of `i * scale + offset`. The result
/// is clipped to the dimension, and an empty chunk stays empty.
///
/// The input of a convolution with 6 outputs, stride 2 and 3 taps is
/// `{rows = 6, scale = 2, halo = 1}`: on 2 devices, `[0, 7)` and `[6, 13)`.
struct WindowBounds {
  int64_t rows = 0;
  int64_t scale = 1;
  int64_t offset = 0;
  int64_t halo = 0;
  int64_t divisor = 1;
};

/// How one dimension is spread over the devices. With no axes and no window,
/// every device has all of it.
struct Cut {
  Axes axes;
  /// n + 1 entries cut as n rows; each piece has both its ends.
  bool fenceposts = false;
  std::optional<WindowBounds> window;
  /// Where each piece begins, for jagged cuts; empty for chunks.
  std::vector<int64_t> starts;
  /// For each of the first axes, the one coordinate that gets all. Only the
  /// axes after them make chunks.
  std::vector<int64_t> owners;

  /// Makes the cut jagged, from the number of rows in each piece. The last
  /// piece runs to the end. Any counts give ordered ranges within bounds.
  void setCounts(std::span<const int64_t> counts);

  Range rangeOf(int64_t size, int64_t device) const;

  /// As `rangeOf`, but a fencepost that pieces share belongs to only one.
  Range ownedRangeOf(int64_t size, int64_t device) const;
};

Box boxOf(std::span<const int64_t> shape, std::span<const Cut> cuts,
          int64_t device);

struct LocalShape {
  std::vector<int64_t> shape;
  std::vector<int64_t> offset;
};

/// As in DTensor, the offset along an empty dimension is its global size.
LocalShape localShapeAndOffset(std::span<const int64_t> shape,
                               std::span<const Cut> cuts, int64_t device);

} // namespace serrate::layout

#endif // SERRATE_LAYOUT_CUT_H
