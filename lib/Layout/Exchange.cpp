//===- Exchange.cpp - Moving a tensor between two layouts -----------------===//

#include "Layout/Exchange.h"

namespace serrate::layout {
namespace {

/// Pairs each device with one device for each piece of the source. The
/// relation is symmetric, so a device sends to those that it receives from.
class Partners {
public:
  explicit Partners(const Exchange &exchange) : spread(exchange.spread) {
    for (const Cut &cut : exchange.from)
      pieces.insert(pieces.end(), cut.axes.begin(), cut.axes.end());
  }

  int64_t count() const { return groupSize(pieces); }

  int64_t get(int64_t device, int64_t piece) const {
    int64_t partner = groupMember(pieces, device, piece);
    if (spread.empty())
      return partner;
    int64_t replicas = groupSize(spread);
    int64_t shifted =
        indexInGroup(spread, device) + indexInGroup(pieces, device) - piece;
    return groupMember(spread, partner,
                       (shifted % replicas + replicas) % replicas);
  }

private:
  Axes pieces;
  AxesRef spread;
};

} // namespace

static Box ownedBox(const Exchange &exchange, int64_t device) {
  Box box(exchange.shape.size());
  for (size_t dim = 0; dim < box.size(); ++dim)
    box[dim] = exchange.from[dim].ownedRangeOf(exchange.shape[dim], device);
  return box;
}

/// The overlaps of `own` with what `rangeOf` gives each partner along each
/// dimension. Most are often empty, and those allocate nothing.
template <typename RangeOf>
static std::vector<Transfer> listOverlaps(const Exchange &exchange,
                                          int64_t device, const Box &own,
                                          RangeOf rangeOf) {
  std::vector<Transfer> transfers;
  Partners partners(exchange);
  Box box = own;
  for (int64_t piece = 0, end = volume(own) > 0 ? partners.count() : 0;
       piece < end; ++piece) {
    int64_t peer = partners.get(device, piece);
    size_t dim = 0;
    while (dim < box.size() &&
           (box[dim] = intersect(rangeOf(dim, peer), own[dim])).size() > 0)
      ++dim;
    if (dim == box.size())
      transfers.push_back({peer, box});
  }
  return transfers;
}

std::vector<Transfer> Exchange::sends(int64_t device) const {
  return listOverlaps(*this, device, ownedBox(*this, device),
                      [&](size_t dim, int64_t peer) {
                        return to[dim].rangeOf(shape[dim], peer);
                      });
}

std::vector<Transfer> Exchange::receives(int64_t device) const {
  return listOverlaps(*this, device, needed(device),
                      [&](size_t dim, int64_t peer) {
                        return from[dim].ownedRangeOf(shape[dim], peer);
                      });
}

std::vector<int64_t> Exchange::elementsSent(int64_t deviceCount) const {
  Partners partners(*this);
  std::vector<Box> wanted(deviceCount);
  for (int64_t device = 0; device < deviceCount; ++device)
    wanted[device] = needed(device);

  // All members of a group have the same partners, so list them once.
  std::vector<int64_t> sent(deviceCount, -1);
  std::vector<int64_t> group(partners.count());
  for (int64_t first = 0; first < deviceCount; ++first) {
    if (sent[first] >= 0)
      continue;
    for (size_t piece = 0; piece < group.size(); ++piece)
      group[piece] = partners.get(first, static_cast<int64_t>(piece));
    for (int64_t sender : group) {
      Box owned = ownedBox(*this, sender);
      sent[sender] = 0;
      for (int64_t receiver : group) {
        int64_t elements = receiver == sender ? 0 : 1;
        for (size_t dim = 0; dim < owned.size() && elements != 0; ++dim)
          elements *= intersect(owned[dim], wanted[receiver][dim]).size();
        sent[sender] += elements;
      }
    }
  }
  return sent;
}

} // namespace serrate::layout
