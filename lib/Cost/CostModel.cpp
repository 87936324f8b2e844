//===- CostModel.cpp - What computing and communicating cost --------------===//

#include "Cost/CostModel.h"

#include "Sharding/Halves.h"

using namespace mlir;

namespace serrate {

Cost &Cost::operator+=(const Cost &other) {
  bytes += other.bytes;
  weightedBytes += other.weightedBytes;
  flops += other.flops;
  computeSeconds += other.computeSeconds;
  communicationSeconds += other.communicationSeconds;
  return *this;
}

Cost Cost::operator*(double times) const {
  return {bytes * times, weightedBytes * times, flops * times,
          computeSeconds * times, communicationSeconds * times};
}

layout::Traffic getTrafficPerByte(CollectiveKind kind, int64_t groupSize) {
  using layout::Traffic;
  switch (kind) {
  case CollectiveKind::AllReduce:
    return Traffic::allReduce(1, groupSize);
  case CollectiveKind::ReduceScatter:
    return Traffic::reduceScatter(1, groupSize);
  case CollectiveKind::AllGather:
    return Traffic::allGather(1, groupSize);
  case CollectiveKind::AllToAll:
  case CollectiveKind::Route:
    return Traffic::allToAll(1, groupSize);
  case CollectiveKind::Permute:
  case CollectiveKind::Exchange:
    return Traffic::pointToPoint(1);
  }
  llvm_unreachable("unknown collective");
}

double getShardBytes(SizedType type, ArrayRef<Split> dims) {
  auto bytes = static_cast<double>(bytesPerElement(type.planned));
  for (auto [dim, size] : llvm::enumerate(type.planned.getShape()))
    bytes *= static_cast<double>(llvm::divideCeilSigned(
        size, dims.empty() ? 1 : getGroupSize(dims[dim].getDividingAxes())));
  return bytes;
}

FailureOr<CostModel> CostModel::of(Operation *function, const Mesh &mesh) {
  auto chosen = getOption<StringAttr>(function->getParentOp(), "hardware");
  StringRef text = chosen ? chosen.getValue() : StringRef(defaultHardwareName);
  llvm::Expected<Hardware> hardware = Hardware::parse(text);
  if (!hardware)
    return emitError(function->getParentOp()->getLoc())
           << "in " << targetAttrName << ": " << toString(hardware.takeError());
  CostModel model;
  model.target = TargetInfo::of(function, mesh);
  model.hardware = std::move(*hardware);
  model.deviceCount = mesh.getDeviceCount();
  model.isHost = text.equals_insensitive(hostHardwareName);
  return model;
}

Cost CostModel::compute(const Computation &computation) const {
  double arithmetic = computation.elementwiseFlops / hardware.elementwiseFlops;
  if (computation.flops > 0)
    arithmetic +=
        computation.flops / hardware.getContractionRate(computation.element);
  double traffic = computation.bytes / hardware.memoryBandwidth;
  double overhead =
      static_cast<double>(computation.launches) * hardware.launchOverhead;
  return {.flops = computation.flops,
          .computeSeconds = std::max({arithmetic, traffic, overhead})};
}

Cost CostModel::send(ArrayRef<Axis> axes, double bytes, int64_t rounds) const {
  // Each group lies within one block of `span` consecutive devices.
  int64_t span = 1;
  for (Axis axis : axes)
    if (axis.size > 1)
      span = std::max(span, int64_t{axis.stride} * axis.size);
  if (span == 1)
    return {};
  const NetworkLevel &level = *std::find_if(
      hardware.network.begin(), std::prev(hardware.network.end()),
      [&](const NetworkLevel &each) {
        return *each.size % span == 0 || *each.size >= deviceCount;
      });
  return Cost{.bytes = bytes,
              .weightedBytes = bytes * target.getCost(axes),
              .communicationSeconds = level.latency + bytes / level.bandwidth} *
         static_cast<double>(rounds);
}

Cost CostModel::sends(const StrategyCosts &strategy) const {
  Cost cost;
  for (const auto &[axes, bytes, rounds] : strategy.sends)
    cost += send(axes, bytes, rounds);
  return cost;
}

Cost CostModel::collective(CollectiveKind kind, ArrayRef<Axis> group,
                           double payloadBytes) const {
  // Dividing last keeps a reduce-scatter plus an all-gather equal to an
  // all-reduce, to the last bit.
  int64_t size = getGroupSize(group);
  double parts = (getTrafficPerByte(kind, size) * size).bytes();
  return send(group, parts * payloadBytes / static_cast<double>(size));
}

Cost CostModel::reshard(SizedType type, const Sharding &from,
                        const Sharding &to) const {
  Cost total;
  for (const ReshardStep &step : planReshard(type.type.getShape(), from, to)) {
    std::optional<CollectiveKind> kind = step.getCollective();
    if (!kind)
      continue;
    SizedType held =
        type.withElement(getHeldType(type.type, step.from).getElementType());
    double before = getShardBytes(held, step.from.dims);
    double after = getShardBytes(held, step.to.dims);

    // What each device would hold if it gathered enough to slice the rest.
    Sharding gathered = step.from;
    SmallVector<Axis, 2> crossed;
    // An owner sends to all the others by itself.
    double receivers = 1;
    for (auto [split, next] : llvm::zip_equal(gathered.dims, step.to.dims))
      while (!isPrefix(split, next)) {
        if (split.owners.size() == split.axes.size()) {
          split.owners.pop_back();
          receivers *= static_cast<double>(split.axes.back().size - 1);
        }
        crossed.push_back(split.axes.pop_back_val());
      }

    Cost cost;
    bool reduces = false;
    switch (*kind) {
    case CollectiveKind::AllReduce:
    case CollectiveKind::ReduceScatter:
      reduces = true;
      [[fallthrough]];
    case CollectiveKind::AllToAll:
      cost = collective(*kind, step.axes, before);
      break;
    case CollectiveKind::AllGather:
      cost = collective(*kind, step.axes, after);
      break;
    case CollectiveKind::Permute:
    case CollectiveKind::Exchange:
    case CollectiveKind::Route:
      // A re-cut on the same axes moves only what lies near the boundaries.
      bool isRecut = llvm::equal(
          step.from.dims, step.to.dims, [](const Split &a, const Split &b) {
            return a.axes == b.axes && a.owners == b.owners;
          });
      cost =
          collective(*kind, crossed, isRecut ? after / 4 : after * receivers);
      break;
    }

    // These follow the pass that legalizes, roughly where little is allowed.
    if (!target.allows(*kind) &&
        (reduces || !target.allows(CollectiveKind::Exchange))) {
      if (*kind == CollectiveKind::ReduceScatter ||
          *kind == CollectiveKind::AllGather)
        cost = cost * 2;
      else if (!reduces)
        cost = collective(CollectiveKind::AllGather, crossed,
                          getShardBytes(held, gathered.dims));
    }
    total += cost;
  }
  return total;
}

} // namespace serrate
