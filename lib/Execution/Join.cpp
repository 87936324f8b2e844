//===- Join.cpp - Putting a result together from its shards ---------------===//

#include "Execution/Join.h"

#include "Arrays/Compare.h"
#include "Runtime/BufferPool.h"
#include "Runtime/Comm/Combine.h"
#include "Runtime/Elements.h"
#include "Runtime/StridedCopy.h"

#include "llvm/ADT/STLExtras.h"

#include <mutex>

#include <sys/mman.h>

using namespace llvm;
using namespace serrate;
using namespace serrate::layout;
using runtime::formatShape;

static Error checkShape(int64_t device, ArrayRef<int64_t> given,
                        const std::vector<int64_t> &shape) {
  if (given == ArrayRef(shape))
    return Error::success();
  return makeError("has the shape {0} on device {1}, where the other devices' "
                   "shards call for {2}",
                   formatShape(given.vec()), device, formatShape(shape));
}

Expected<ResultBoxes>
serrate::placeShards(const runtime::Port &port, int64_t deviceCount,
                     function_ref<ArrayRef<int64_t>(int64_t)> shapeOn) {
  ResultBoxes placed;
  std::vector<std::vector<Range>> pieces;
  for (auto [index, dim] : enumerate(port.dims)) {
    std::vector<int64_t> sizes(groupSize(dim.axes));
    for (auto [piece, size] : enumerate(sizes))
      size = shapeOn(groupMember(dim.axes, 0, piece))[index];
    pieces.push_back(runtime::joinPieces(sizes, dim.fenceposts));
    placed.shape.push_back(pieces.back().back().end);
  }
  if (!port.accepts(placed.shape))
    return makeError("has shards that join to {0}, not {1}",
                     formatShape(placed.shape), formatShape(port));
  for (int64_t device = 0; device < deviceCount; ++device) {
    Box &box = placed.boxes.emplace_back();
    std::vector<int64_t> shape;
    for (auto [dim, ranges] : zip(port.dims, pieces))
      shape.push_back(
          box.emplace_back(ranges[indexInGroup(dim.axes, device)]).size());
    if (Error error = checkShape(device, shapeOn(device), shape))
      return error;
  }
  return placed;
}

Error Joiner::add(int64_t device, Array shard) {
  int64_t first = port.getFirstReplica(device);
  if (first == device) {
    shards.emplace(device, std::move(shard));
    return Error::success();
  }
  const Array &original = shards.at(first);
  if (Error error =
          checkShape(device, shard.getType().shape, original.getType().shape))
    return error;
  std::optional<int64_t> position = findDifference(original, shard);
  if (!position)
    return Error::success();
  return makeError("should be the same on devices {0} and {1}, but their "
                   "shards hold {2} and {3} at {4}",
                   first, device, original.formatElement(*position),
                   shard.formatElement(*position),
                   formatShape(shard.getIndex(*position)));
}

Expected<Array> Joiner::resolvePartial(int64_t device) const {
  const Array &first = shards.at(device);
  std::vector<const void *> terms(groupSize(port.partial));
  if (terms.size() == 1)
    return first;
  for (auto [index, term] : enumerate(terms))
    term = shards.at(groupMember(port.partial, device, index)).getData();
  Expected<Array> value = Array::allocate(first.getType());
  if (value)
    runtime::combine(port.type, port.combiner, terms, 0, first.size(),
                     value->getData());
  return value;
}

/// Copies the entries at `column` of the last dimension, beside `box`.
static Expected<Array> readColumn(const Array &from, const Box &fromBox,
                                  Box box, int64_t column) {
  box.back() = {column, column + 1};
  Expected<Array> entries = Array::allocate(from.getType().withShapeOf(box));
  if (entries)
    runtime::copyBox(box, from.getType().getElementBytes(), entries->getData(),
                     box, from.getData(), fromBox);
  return entries;
}

/// Makes true values of a shard whose earlier pieces are in `whole` already.
static Error continueLastDimension(const runtime::Port &port,
                                   const Array &whole, const Box &box,
                                   int64_t device, Array &shard) {
  bool fenceposts = port.dims.back().fenceposts;
  int64_t last = fenceposts ? box.back().begin : box.back().begin - 1;
  if (last < 0)
    return Error::success();
  Array earlier;
  if (Error error = readColumn(whole, whole.getType().getBox(), box, last)
                        .moveInto(earlier))
    return error;
  if (port.isLocal) {
    if (Error error =
            Array::copyOf(shard.getType(), shard.getData()).moveInto(shard))
      return error;
    runtime::addBases(port.type, shard.getData(), earlier.size(),
                      box.back().size(), earlier.getData(), false);
  }
  if (!fenceposts || runtime::isFloat(port.type))
    return Error::success();
  Array own;
  if (Error error = readColumn(shard, box, box, last).moveInto(own))
    return error;
  if (std::optional<int64_t> position = findDifference(earlier, own))
    return makeError("has {0} at fencepost {1} on device {2}, but {3} on the "
                     "device before it",
                     own.formatElement(*position), last, device,
                     earlier.formatElement(*position));
  return Error::success();
}

/// Faulting in small pages would take longer than filling them.
static Expected<Array> allocateInLargePages(const ArrayType &type) {
  constexpr int64_t largePage = 2 << 20;
  std::optional<int64_t> bytes = type.getBytes();
  if (bytes < largePage)
    return Array::allocate(type);
  size_t length = *bytes + largePage;
  void *mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return Array::allocate(type);
  void *data = mapping;
  size_t space = length;
  std::align(largePage, *bytes, data, space);
  madvise(data, *bytes, MADV_HUGEPAGE);
  return Array(type, std::shared_ptr<void>(
                         data, [=](void *) { munmap(mapping, length); }));
}

/// Malloc gives large blocks back to the system, and faulting their pages in
/// again takes longer than the copy. So a few stay here for the next call.
Expected<Array> serrate::allocateResult(const ArrayType &type) {
  constexpr size_t leastBytes = size_t{256} << 10, budget = size_t{64} << 20;
  struct Shared {
    std::mutex mutex;
    runtime::BufferPool pool;
  };
  static auto shared = std::make_shared<Shared>();
  auto bytes = static_cast<size_t>(type.getBytes().value_or(0));
  void *data = nullptr;
  if (bytes >= leastBytes) {
    std::scoped_lock lock(shared->mutex);
    if (shared->pool.getStatistics().liveBytes + bytes <= budget)
      data = shared->pool.allocate(bytes);
  }
  if (!data)
    return allocateInLargePages(type);
  return Array(type, std::shared_ptr<void>(data, [owner = shared](void *block) {
                 std::scoped_lock lock(owner->mutex);
                 owner->pool.free(block);
               }));
}

Expected<Array> Joiner::join() const {
  ArrayType type = shards.at(0).getType();
  Expected<ResultBoxes> all =
      placeShards(port, shards.rbegin()->first + 1, [&](int64_t device) {
        return ArrayRef(
            shards.at(port.getFirstReplica(device)).getType().shape);
      });
  if (!all)
    return all.takeError();
  type.shape = all->shape;

  // In the order of the last dimension, where each piece continues the others.
  std::multimap<int64_t, std::pair<int64_t, Box>> boxes;
  for (int64_t device : make_first_range(shards))
    if (const Box &box = all->boxes[device];
        volume(box) > 0 && indexInGroup(port.partial, device) == 0)
      boxes.emplace(box.empty() ? 0
                                : indexInGroup(port.dims.back().axes, device),
                    std::pair(device, box));

  Expected<Array> whole = allocateResult(type);
  if (!whole)
    return whole;
  for (const auto &[piece, placed] : boxes) {
    const auto &[device, box] = placed;
    Array shard;
    if (Error error = resolvePartial(device).moveInto(shard))
      return error;
    if (piece > 0 && (port.isLocal || port.dims.back().fenceposts))
      if (Error error = continueLastDimension(port, *whole, box, device, shard))
        return error;
    runtime::copyBox(box, type.getElementBytes(), whole->getData(),
                     type.getBox(), shard.getData(), box);
  }
  return whole;
}
