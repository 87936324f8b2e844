//===- Plan.cpp - What a partitioned program will cost --------------------===//

#include "Report/Plan.h"

#include "Cost/Costs.h"
#include "IR/ExampleShape.h"
#include "IR/Locations.h"
#include "Report/Detailer.h"

#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace serrate::report {

using layout::Traffic;

std::string describeLocation(Location location) {
  if (std::string place = placeOf(location); !place.empty())
    return place;
  StringRef name = nameOf(location);
  return name.empty() ? "unknown" : name.str();
}

/// The size of a dimension whose shards have these sizes.
static Count addUpShards(PerDevice local, const Split &split) {
  if (!local)
    return std::nullopt;
  layout::Axes axes = toLayout(split.axes);
  int64_t pieces = layout::groupSize(axes);
  Count size = split.fenceposts ? 1 - pieces : 0;
  for (int64_t piece = 0; piece < pieces && size; ++piece)
    size =
        llvm::checkedAdd(*size, local->on(layout::groupMember(axes, 0, piece)));
  return size;
}

static PlannedValue describeValue(Type type, DictionaryAttr attrs,
                                  const Fact &fact, Sizes &sizes,
                                  Notation notation, bool findsSizes) {
  PlannedValue value{llvm::to_string(getElementTypeOrSelf(type))};
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor) {
    value.sharding = toString(Sharding(), sizes.getMesh(), notation);
    return value;
  }

  Attribute global = attrs ? attrs.get(globalTypeAttrName) : nullptr;
  Attribute sharding = attrs ? attrs.get(shardingAttrName) : nullptr;
  Fact shard = sizes.shardShape(global, sharding);
  if (shard.size() == tensor.getShape().size() && global)
    tensor = cast<RankedTensorType>(cast<TypeAttr>(global).getValue());
  Sharding resolved = sharding ? sizes.getMesh().get(sharding, tensor.getRank())
                               : Sharding::replicated(tensor.getRank());
  for (auto [dim, size] : llvm::enumerate(tensor.getShape())) {
    PerDevice local = dim < shard.size() ? shard[dim] : nullptr;
    if (!local && dim < fact.size())
      local = fact[dim];
    if (ShapedType::isStatic(size))
      value.shape.push_back(size);
    else
      value.shape.push_back(findsSizes ? addUpShards(local, resolved.dims[dim])
                                       : Count());
    value.localShape.push_back(local ? local->largest : Count());
    value.isEstimate |= local && local->isEstimate;
  }
  value.sharding = toString(resolved, sizes.getMesh(), notation);
  return value;
}

static void describeSignature(FunctionOpInterface function, Sizes &sizes,
                              Notation notation, Plan &plan) {
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    if (function.getArgAttr(index, sizeOfAttrName))
      continue;
    plan.arguments.push_back(describeValue(
        argument.getType(), function.getArgAttrDict(index), sizes.get(argument),
        sizes, notation, plan.isAtExampleShapes));
    plan.arguments.back().name = nameOf(argument.getLoc());
  }

  Operation *exit = function.getFunctionBody().back().getTerminator();
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    Fact returned;
    if (exit->hasTrait<OpTrait::ReturnLike>())
      returned = sizes.get(exit->getOperand(index));
    plan.results.push_back(
        describeValue(type, function.getResultAttrDict(index), returned, sizes,
                      notation, plan.isAtExampleShapes));
  }
}

/// Then the name in its location is not a module's.
static bool isAtArgument(Operation *op) {
  auto name = dyn_cast<NameLoc>(op->getLoc());
  auto function = op->getParentOfType<FunctionOpInterface>();
  return name && isa<UnknownLoc>(name.getChildLoc()) &&
         llvm::any_of(function.getArguments(), [&](BlockArgument argument) {
           return argument.getLoc() == op->getLoc();
         });
}

/// The type with each size that is known at its largest.
static Type getLargestType(Value value, Sizes &sizes) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type)
    return value.getType();
  return type.clone(llvm::map_to_vector(sizes.get(value), [](PerDevice size) {
    return size && !size->isEstimate && size->largest >= 0
               ? size->largest
               : ShapedType::kDynamic;
  }));
}

static PlannedCollective describeCollective(CollectiveOpInterface op,
                                            Sizes &sizes, bool findsSizes) {
  const Mesh &mesh = sizes.getMesh();
  PlannedCollective planned{op->getName().stripDialect().str()};
  SmallVector<Axis> group = op.getGroup();
  for (Axis axis : group) {
    AxisAttr attr = mesh.toAttr(axis);
    planned.axes.push_back(attr.getName().str());
    if (attr.getSize() != 0)
      planned.axes.back() +=
          llvm::formatv(":({0}){1}", attr.getPreSize(), attr.getSize());
  }
  planned.groupSize = getGroupSize(group);
  for (Value result : op->getResults())
    planned.types.push_back(llvm::to_string(
        findsSizes ? getLargestType(result, sizes) : result.getType()));
  planned.location = describeLocation(op->getLoc());
  if (!isAtArgument(op))
    planned.module = nameOf(op->getLoc());
  if (StringAttr reason = op.getReasonAttr())
    planned.reason = reason.str();
  return planned;
}

/// The first device on which the weighted sum is largest, and that sum.
template <typename Weight>
static std::pair<int64_t, Weight>
findBusiest(const llvm::MapVector<PerDevice, Weight> &terms, int64_t devices) {
  Weight common{};
  SmallVector<std::pair<PerDevice, Weight>> varying;
  for (auto [amount, weight] : terms) {
    if (amount->values.size() == 1)
      common += weight * amount->largest;
    else
      varying.emplace_back(amount, weight);
  }

  std::pair<int64_t, Weight> busiest{0, common};
  for (int64_t device = 0; device < devices && !varying.empty(); ++device) {
    Weight sum = common;
    for (auto [amount, weight] : varying)
      sum += weight * amount->on(device);
    if (busiest.second < sum)
      busiest = {device, sum};
  }
  return busiest;
}

static Figure countFlops(const Tally &tally, const Mesh &mesh) {
  llvm::MapVector<PerDevice, double> terms;
  for (auto [run, count] : tally.runs) {
    auto [op, multiplyAdds] = run;
    if (isa<CollectiveOpInterface>(op))
      continue;
    if (!multiplyAdds || !count)
      return std::nullopt;
    terms[multiplyAdds] += 2 * static_cast<double>(*count);
  }
  return findBusiest(terms, mesh.getDeviceCount()).second;
}

/// Whether the bytes are known, and few enough for `Traffic` to stay exact.
static bool isCountable(PerDevice payload, Count count) {
  if (uniformValue(payload) == 0)
    return true;
  return payload && count &&
         static_cast<double>(payload->largest) * static_cast<double>(*count) <
             0x1p64;
}

static void countTraffic(const Tally &tally, Sizes &sizes,
                         const Provenance *provenance, Plan &plan) {
  llvm::MapVector<PerDevice, Traffic> terms;
  for (auto [run, count] : tally.runs)
    if (auto op = dyn_cast<CollectiveOpInterface>(run.first))
      if (isCountable(run.second, count))
        terms[run.second] += trafficPerByte(op) * count.value_or(0);
  auto [device, total] = findBusiest(terms, sizes.getMesh().getDeviceCount());
  plan.bytesSent = total.bytes();

  DenseMap<Operation *, std::pair<size_t, Traffic>> seen;
  for (auto [run, count] : tally.runs) {
    auto op = dyn_cast<CollectiveOpInterface>(run.first);
    if (!op)
      continue;
    auto [entry, isNew] =
        seen.try_emplace(op, plan.collectives.size(), Traffic());
    if (isNew)
      plan.collectives.push_back(
          describeCollective(op, sizes, plan.isAtExampleShapes));
    if (isNew && provenance)
      plan.details.collectives.push_back(traceCollective(op, *provenance));
    auto &[index, sent] = entry->second;
    PlannedCollective &planned = plan.collectives[index];
    planned.count = planned.count && count
                        ? llvm::checkedAdd(*planned.count, *count)
                        : std::nullopt;
    if (!planned.bytesSent || !isCountable(run.second, count)) {
      planned.bytesSent = plan.bytesSent = std::nullopt;
      continue;
    }
    sent += trafficPerByte(op) * count.value_or(0) * run.second->on(device);
    planned.bytesSent = sent.bytes();
  }
}

FailureOr<Plan> makePlan(FunctionOpInterface function, Notation notation,
                         const Provenance *provenance) {
  FailureOr<Mesh> mesh = Mesh::of(function);
  if (failed(mesh))
    return failure();

  Plan plan;
  for (StringAttr name : mesh->getAxisNames())
    plan.axisNames.push_back(name.str());
  plan.axisSizes = mesh->getAxisSizes();

  plan.isAtExampleShapes = hasExampleShapes(function);
  Sizes sizes(*mesh);
  Tally tally = tallyFunction(function, sizes);
  describeSignature(function, sizes, notation, plan);
  countTraffic(tally, sizes, provenance, plan);
  plan.contractionFlops = countFlops(tally, *mesh);
  plan.peakBytes = peakBytes(function, tally);
  if (tally.isPartial)
    plan.bytesSent = plan.contractionFlops = std::nullopt;
  if (provenance) {
    describeTensors(*provenance, *mesh, notation, plan.details);
    plan.details.memory = describeMemory(function, *provenance, tally, sizes);
  }
  return plan;
}

} // namespace serrate::report
