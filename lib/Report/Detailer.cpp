//===- Detailer.cpp - Works out a plan's details --------------------------===//

#include "Report/Detailer.h"

#include "IR/Locations.h"
#include "IR/Stage.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace serrate::report {

/// Each kind of device has its peak found by a pass over the program, as long
/// as that makes no more than this many visits to ops.
static constexpr size_t maxPeakVisits = 2'000'000;

static PlannedLayout describeLayout(Type type, Attribute attr, const Mesh &mesh,
                                    Notation notation) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  ArrayRef<int64_t> shape = tensor ? tensor.getShape() : ArrayRef<int64_t>();
  auto rank = static_cast<int64_t>(shape.size());
  Sharding sharding =
      attr && tensor ? mesh.get(attr, rank) : Sharding::replicated(rank);

  PlannedLayout planned{llvm::to_string(getElementTypeOrSelf(type)),
                        bytesPerElement(type),
                        toString(sharding, mesh, notation)};
  for (auto [size, split] : llvm::zip(shape, sharding.dims))
    planned.dimensions.push_back(
        {ShapedType::isDynamic(size) ? Count() : size,
         split.isWhole() ? "" : toString(split.axes, mesh), toLayout(split),
         split.rows ? split.rows.str() : ""});
  if (!sharding.partial.empty()) {
    planned.combiner = stringifyCombiner(sharding.combiner);
    planned.partialAxes = toString(sharding.partial, mesh);
    planned.partial = toLayout(sharding.partial);
  }
  planned.isLocal = sharding.local;
  return planned;
}

void describeTensors(const Provenance &provenance, const Mesh &mesh,
                     Notation notation, Details &details) {
  DenseMap<std::pair<Type, Attribute>, size_t> layouts;
  for (const TensorOrigin &tensor : provenance.tensors) {
    auto [layout, isNew] =
        layouts.try_emplace({tensor.type, tensor.sharding}, layouts.size());
    if (isNew)
      details.layouts.push_back(
          describeLayout(tensor.type, tensor.sharding, mesh, notation));
    StringRef name =
        tensor.role == TensorRole::Result ? "" : nameOf(tensor.location);
    details.tensors.push_back({tensor.role,
                               name.str(),
                               tensor.op.str(),
                               placeOf(tensor.location),
                               layout->second,
                               tensor.annotated,
                               {tensor.causes.begin(), tensor.causes.end()},
                               tensor.phase});
  }
}

CollectiveDetails traceCollective(CollectiveOpInterface op,
                                  const Provenance &provenance) {
  CollectiveDetails details;
  for (Axis axis : op.getGroup())
    if (!llvm::is_contained(details.meshAxes, axis.meshAxis))
      details.meshAxes.push_back(axis.meshAxis);

  auto add = [&](int tensor) {
    if (tensor == noTensor)
      return;
    int before = provenance.tensors[tensor].before;
    details.subjects.push_back(before == noTensor ? Subject{tensor}
                                                  : Subject{before, tensor});
  };
  // Of all-reduces that were merged, only the first has left its location.
  add(provenance.find(op.getOperation()));
  if (isa<AllReduceOp>(op))
    for (Value operand : op->getOperands().drop_front())
      add(provenance.find(operand));
  return details;
}

/// Sorts the devices into kinds, and returns one device of each.
static std::vector<int64_t> findKinds(const Tally &tally, int64_t devices,
                                      std::vector<int64_t> &kindOfDevice) {
  llvm::SetVector<PerDevice> varying;
  for (const Tally::Bounds &size : llvm::make_second_range(tally.sizes))
    if (size.exact && size.exact->values.size() > 1)
      varying.insert(size.exact);
  if (varying.empty())
    return {0};
  if (devices > maxPicturedDevices)
    return {};

  std::vector<int64_t> examples;
  std::map<std::vector<int64_t>, int64_t> kinds;
  for (int64_t device : llvm::seq(devices)) {
    std::vector<int64_t> sizes;
    for (PerDevice size : varying)
      sizes.push_back(size->on(device));
    auto [kind, isNew] = kinds.try_emplace(std::move(sizes), kinds.size());
    if (isNew)
      examples.push_back(device);
    kindOfDevice.push_back(kind->second);
  }
  return examples;
}

MemoryDetails describeMemory(FunctionOpInterface function,
                             const Provenance &provenance,
                             const ProgramCost &cost, SizeAnalysis &sizes) {
  const Tally &tally = cost.tally;
  MemoryDetails memory;
  SmallVector<PerDevice> arguments;
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    if (isAddedArgument(function, index))
      continue;
    PerDevice bytes = isa<TensorType>(argument.getType())
                          ? sizes.bytes(argument)
                          : sizes.getArena().constant(0);
    memory.argumentBytes.emplace_back();
    if (bytes) {
      memory.argumentBytes.back() = static_cast<double>(bytes->largest);
      arguments.push_back(bytes);
    }
  }

  if (std::optional<MemoryTrace> trace =
          traceMemory(function, cost.storage, tally)) {
    for (auto [op, bytes] : trace->steps)
      memory.timeline.push_back({provenance.find(op), bytes});
    for (auto [op, bytes] : trace->liveAtPeak)
      memory.liveAtPeak.push_back({provenance.find(op), bytes});
  }

  std::vector<int64_t> examples =
      findKinds(tally, sizes.getMesh().getDeviceCount(), memory.kindOfDevice);
  bool isAffordable = examples.size() == 1 ||
                      examples.size() * memory.timeline.size() <= maxPeakVisits;
  for (int64_t device : examples) {
    DeviceMemory &kind = memory.kinds.emplace_back();
    for (PerDevice bytes : arguments)
      kind.argumentBytes += static_cast<double>(bytes->on(device));
    if (isAffordable && !memory.timeline.empty())
      kind.peakBytes = peakBytes(function, cost.storage, tally, device);
  }
  return memory;
}

} // namespace serrate::report
