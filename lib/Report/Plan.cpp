//===- Plan.cpp - What a partitioned program will cost --------------------===//

#include "Report/Plan.h"

#include "IR/ExampleShape.h"
#include "IR/Locations.h"
#include "IR/Stage.h"
#include "IR/Syntax.h"
#include "Report/Detailer.h"

#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace serrate::report {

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
                                  const Fact &fact, SizeAnalysis &sizes,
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

static void describeSignature(FunctionOpInterface function, SizeAnalysis &sizes,
                              Notation notation, Plan &plan) {
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    if (isAddedArgument(function, index))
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
static Type getLargestType(Value value, SizeAnalysis &sizes) {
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
                                            SizeAnalysis &sizes,
                                            Notation notation,
                                            bool findsSizes) {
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
    planned.reason = translateShardings(reason, mesh, notation);
  return planned;
}

Plan makePlan(FunctionOpInterface function, const CostModel &model,
              Notation notation, const Provenance *provenance,
              bool isDetailed) {
  SizeAnalysis sizes(function);
  const Mesh &mesh = sizes.getMesh();
  ProgramCost cost = countCosts(model, sizes);

  Plan plan;
  for (StringAttr name : mesh.getAxisNames())
    plan.axisNames.push_back(name.str());
  plan.axisSizes = mesh.getAxisSizes();
  plan.isAtExampleShapes = hasExampleShapes(function);
  plan.isSearched = isSwitchedOn(function->getParentOp(), "search");
  describeSignature(function, sizes, notation, plan);
  for (auto [op, count, communication] : cost.collectives) {
    plan.collectives.push_back(
        describeCollective(op, sizes, notation, plan.isAtExampleShapes));
    plan.collectives.back().count = count;
    plan.collectives.back().communication = communication;
    if (int tensor =
            provenance ? provenance->find(op.getOperation()) : noTensor;
        tensor != noTensor)
      plan.collectives.back().phase = provenance->tensors[tensor].phase;
    if (isDetailed)
      plan.details.collectives.push_back(traceCollective(op, *provenance));
  }
  plan.communication = cost.communication;
  plan.contractionFlops = cost.contractionFlops;
  plan.peakBytes = cost.peakBytes;
  plan.expectedPeakBytes = cost.expectedPeakBytes;
  plan.seconds = cost.seconds;
  plan.computeSeconds = cost.computeSeconds;
  plan.hiddenSeconds = cost.hiddenSeconds;
  plan.hardware = model.getHardware();
  if (isDetailed) {
    describeTensors(*provenance, mesh, notation, plan.details);
    plan.details.memory = describeMemory(function, *provenance, cost, sizes);
  }
  return plan;
}

} // namespace serrate::report
