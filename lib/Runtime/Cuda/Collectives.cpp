//===- Collectives.cpp - Collectives on device memory ---------------------===//
//
// MPI's roll calls take in every rank, so the number of shipments in a
// collective must not depend on sizes, which can differ from group to group.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/Collectives.h"

#include "Runtime/Cuda/Buffers.h"
#include "Runtime/Cuda/Libraries.h"
#include "Runtime/Elements.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

using namespace serrate::layout;

namespace serrate::runtime::cuda {
namespace {

enum Kind : int64_t { kAllReduce, kReduceScatter, kAllGather, kMove };

/// A row-major buffer that holds a box of a tensor.
struct View {
  View(const void *data, Box box, int64_t elementBytes)
      : data(static_cast<char *>(const_cast<void *>(data))),
        box(std::move(box)), elementBytes(elementBytes) {}

  char *data;
  Box box;
  int64_t elementBytes;
};

/// Puts together one shipment. A box that is not adjacent bytes of its buffer
/// goes through a block of its own. Once the context has failed, nothing more
/// is done.
class Step {
public:
  explicit Step(Device &device)
      : device(device), context(device.context), scratch(device) {}

  char *allocate(int64_t bytes) {
    char *memory = nullptr;
    if (isWell())
      scratch.allocate(bytes, memory);
    return memory;
  }

  void send(int64_t peer, const Box &box, const View &from) {
    CopyPlan plan(from.elementBytes, box, box, from.box);
    if (plan.runBytes == 0 || !isWell())
      return;
    Parcel parcel{peer, from.data + plan.fromStart,
                  volume(box) * from.elementBytes};
    if (!plan.loops.empty() && (parcel.data = allocate(parcel.bytes)))
      copy(device, plan, parcel.data, from.data);
    shipment.sends.push_back(parcel);
  }

  void receive(int64_t peer, const Box &box, const View &to) {
    CopyPlan plan(to.elementBytes, box, to.box, box);
    if (plan.runBytes == 0 || !isWell())
      return;
    Parcel parcel{peer, to.data + plan.toStart, volume(box) * to.elementBytes};
    if (!plan.loops.empty()) {
      parcel.data = allocate(parcel.bytes);
      afterwards.emplace_back(
          [=, this] { copy(device, plan, to.data, parcel.data); });
    }
    shipment.receives.push_back(parcel);
  }

  void keep(const Box &box, const View &to, const View &from) {
    if (isWell())
      copy(device, {to.elementBytes, box, to.box, from.box}, to.data,
           from.data);
  }

  /// Sends each member its `partOf(device)` of `input`, and combines all the
  /// terms of this device's part into `output`.
  template <typename PartOf>
  void reduce(AxesRef group, SerrateElementType type, SerrateCombiner combiner,
              const View &input, PartOf partOf, void *output) {
    int64_t members = groupSize(group), own = context.deviceIndex;
    Box part = partOf(own);
    int64_t count = volume(part), termBytes = count * input.elementBytes;
    char *terms = allocate(members * termBytes);
    for (int64_t member = 0; member < members && isWell(); ++member) {
      int64_t peer = groupMember(group, own, member);
      View term(terms + member * termBytes, part, input.elementBytes);
      if (peer == own) {
        keep(part, term, input);
        continue;
      }
      send(peer, partOf(peer), input);
      receive(peer, part, term);
    }
    afterwards.emplace_back([=, this] {
      combine(device, type, combiner, terms, members, count, output);
    });
  }

  void callNatively(NativeCall::Kind kind, const Reduction &buffers) {
    if (buffers.count > 0)
      shipment.calls.push_back({kind, buffers});
  }

  SerrateStatus run(Link &link, AxesRef group) {
    if (isWell())
      link.ship(group, shipment);
    for (const auto &work : afterwards)
      if (isWell())
        work();
    return context.status;
  }

  Shipment shipment;

private:
  bool isWell() const { return context.status == SERRATE_OK; }

  Device &device;
  SerrateContext &context;
  Scratch scratch;
  std::vector<std::function<void()>> afterwards;
};

/// The same groups in one order, so that they share NCCL's communicators.
Axes sortAxes(AxesRef axes) {
  Axes sorted(axes.begin(), axes.end());
  std::erase_if(sorted, [](StridedAxis axis) { return axis.size == 1; });
  std::ranges::sort(sorted, std::greater(), &StridedAxis::stride);
  return sorted;
}

} // namespace

SerrateStatus Collectives::drain() {
  if (SerrateStatus status = serrate_await(&device.context, 0))
    return status;
  return link ? link->drain() : SERRATE_OK;
}

SerrateStatus Collectives::connect() {
  if (link || hostStaging)
    return SERRATE_OK;
  SerrateContext &context = device.context;
  cudaDeviceProp properties{};
  if (SerrateStatus status =
          device.check("describe its device",
                       cudaGetDeviceProperties(&properties, device.ordinal)))
    return status;
  StridedAxis all{1, context.deviceCount};
  // Each device's GPU: its UUID, and its number in that device's process.
  std::vector<uint64_t> places(3 * all.size);
  std::memcpy(&places[3 * context.deviceIndex], &properties.uuid, 16);
  places[3 * context.deviceIndex + 2] = device.ordinal;
  if (SerrateStatus status = sumOnHost(context, {&all, 1}, places))
    return status;
  std::map<std::pair<uint64_t, uint64_t>, int> gpus;
  for (size_t at = 0; at < places.size(); at += 3)
    gpus[{places[at], places[at + 1]}] = static_cast<int>(places[at + 2]);
  // Within a process NCCL may use a peer's buffers directly, and the access
  // that it enables doesn't extend to pools.
  if (context.communicator->isOneProcess())
    for (auto [uuid, ordinal] : gpus)
      if (SerrateStatus status = device.shareWith(ordinal))
        return status;

  std::string error;
  const NcclApi *nccl =
      std::ssize(gpus) == all.size ? NcclApi::load(error) : nullptr;
  std::array<uint64_t, 1> lacking{nccl == nullptr};
  if (SerrateStatus status = sumOnHost(context, {&all, 1}, lacking))
    return status;
  if (lacking[0] == 0)
    link = createNcclLink(device, *nccl);
  else if (context.communicator->isOneProcess())
    link = createCopyLink(device);
  else
    hostStaging = createHostStaging(device);
  return SERRATE_OK;
}

SerrateStatus Collectives::allReduce(SerrateContext &context, AxesRef group,
                                     std::span<const Reduction> reductions) {
  int64_t members = groupSize(group), own = context.deviceIndex;
  if (members == 1) {
    for (auto [type, combiner, count, input, output] : reductions)
      if (input != output && context.status == SERRATE_OK)
        copy(device, {getElementBytes(type), {{count, 1, 1}}}, output, input);
    return context.status;
  }
  if (SerrateStatus status = connect())
    return status;
  if (hostStaging)
    return hostStaging->allReduce(context, group, reductions);

  // Each member combines a chunk of a buffer, and then hands that round. A
  // small one they all combine whole, which saves half the copies.
  constexpr int64_t smallBytes = 64 << 10;
  Step combining(device), sharing(device);
  bool needsSharing = false;
  for (const Reduction &reduction : reductions) {
    const auto &[type, combiner, count, input, output] = reduction;
    combining.shipment.describe({kAllReduce, type, combiner, count});
    if (link->isNative(type, combiner)) {
      combining.callNatively(NativeCall::Kind::AllReduce, reduction);
      continue;
    }
    needsSharing = true;
    int64_t bytes = getElementBytes(type);
    bool isSmall = count * bytes <= smallBytes / members;
    Box whole{{0, count}};
    auto partOf = [&](int64_t member) {
      return isSmall ? whole : Box{chunk(whole[0].end, group, member)};
    };
    View result(output, whole, bytes);
    combining.reduce(group, type, combiner, {input, whole, bytes}, partOf,
                     result.data + partOf(own)[0].begin * bytes);
    for (int64_t member = 0; member < members && !isSmall; ++member) {
      if (int64_t peer = groupMember(group, own, member); peer != own) {
        sharing.send(peer, partOf(own), result);
        sharing.receive(peer, partOf(peer), result);
      }
    }
  }
  Axes sorted = sortAxes(group);
  SerrateStatus status = combining.run(*link, sorted);
  return needsSharing ? sharing.run(*link, sorted) : status;
}

SerrateStatus Collectives::reduceScatter(SerrateContext &context, AxesRef group,
                                         const ReduceScatter &request) {
  const auto &[type, combiner, outer, size, inner, input, output] = request;
  int64_t members = groupSize(group), bytes = getElementBytes(type);
  if (members == 1)
    return copy(device, {bytes, {{outer * size * inner, 1, 1}}}, output, input);
  if (SerrateStatus status = connect())
    return status;
  if (hostStaging)
    return hostStaging->reduceScatter(context, group, request);

  Step step(device);
  step.shipment.describe({kReduceScatter, type, combiner, outer, size, inner});
  Box whole{{0, outer}, {0, size}, {0, inner}};
  auto partOf = [&](int64_t member) {
    return Box{whole[0], chunk(whole[1].end, group, member), whole[2]};
  };
  if (outer == 1 && isEven(size, group) && link->isNative(type, combiner))
    step.callNatively(NativeCall::Kind::ReduceScatter,
                      {type, combiner, size / members * inner, input, output});
  else
    step.reduce(group, type, combiner, {input, whole, bytes}, partOf, output);
  return step.run(*link, group);
}

SerrateStatus Collectives::move(SerrateContext &context, AxesRef group,
                                const Movement &movement) {
  bool isAlone = groupSize(group) == 1;
  if (SerrateStatus status = isAlone ? SERRATE_OK : connect())
    return status;
  if (!isAlone && hostStaging)
    return hostStaging->move(context, group, movement);

  Step step(device);
  int64_t bytes = movement.elementBytes;
  const Box &needed = movement.needed;
  step.shipment.describe({kMove, bytes, std::ssize(needed)});
  if (movement.isAllGather && !isAlone) {
    step.shipment.describe(
        {kAllGather, needed[0].size(), needed[1].size(), needed[2].size()});
    if (needed[0].size() == 1 && isEven(needed[1].size(), group) &&
        link->isNative(SERRATE_I8, SERRATE_SUM)) {
      step.callNatively(NativeCall::Kind::AllGather,
                        {SERRATE_I8, SERRATE_SUM, volume(movement.held) * bytes,
                         movement.input, movement.output});
      return step.run(*link, group);
    }
  }
  View input(movement.input, movement.held, bytes);
  View output(movement.output, needed, bytes);
  for (const auto &[peer, box] : movement.sends)
    if (peer != context.deviceIndex)
      step.send(peer, box, input);
  for (const auto &[peer, box] : movement.receives) {
    if (peer != context.deviceIndex)
      step.receive(peer, box, output);
    else if (contains(movement.held, box))
      step.keep(box, output, input);
    else
      return failForMismatch(context);
  }
  if (isAlone)
    return context.status;
  return movement.isAllGather ? step.run(*link, group)
                              : step.run(*link, sortAxes(group));
}

} // namespace serrate::runtime::cuda
