//===- Exchange.h - Moving a tensor between two layouts ---------*- C++ -*-===//

#ifndef SERRATE_LAYOUT_EXCHANGE_H
#define SERRATE_LAYOUT_EXCHANGE_H

#include "Layout/Cut.h"

namespace serrate::layout {

/// A non-empty box, in global indices, and the device at its other end.
struct Transfer {
  int64_t peer = 0;
  Box box;
};

/// Gives each device its box of `to`, from the boxes of `from`, which must not
/// overlap except at fenceposts. Each element that a device lacks comes from
/// one sender.
///
/// Among replicas, the sender has the receiver's coordinates on the axes that
/// `from` leaves unused. From `[{x}]` to `[{y}]` that would leave all the work
/// to the devices with x = y, so along the unused axes listed in `spread` the
/// sender is shifted by the distance between the two devices' pieces.
struct Exchange {
  std::vector<int64_t> shape;
  std::vector<Cut> from;
  std::vector<Cut> to;
  Axes spread;

  Box held(int64_t device) const { return boxOf(shape, from, device); }
  Box needed(int64_t device) const { return boxOf(shape, to, device); }

  /// Both lists include what the device keeps, with itself as the peer.
  std::vector<Transfer> sends(int64_t device) const;
  std::vector<Transfer> receives(int64_t device) const;

  /// For each device, the number of elements that leave it.
  std::vector<int64_t> elementsSent(int64_t deviceCount) const;
};

} // namespace serrate::layout

#endif // SERRATE_LAYOUT_EXCHANGE_H
