//===- TargetInfo.cpp - What a back end can run, and at what cost ---------===//

#include "Sharding/TargetInfo.h"

#include "serrate/IR/Ops.h"

#include "mlir/IR/BuiltinOps.h"

#include <numeric>

using namespace mlir;

namespace serrate {

static constexpr std::array<std::pair<StringLiteral, ReshardStep::Kind>, 6>
    collectiveKinds = {{{"all_reduce", ReshardStep::AllReduce},
                        {"reduce_scatter", ReshardStep::ReduceScatter},
                        {"all_gather", ReshardStep::AllGather},
                        {"all_to_all", ReshardStep::AllToAll},
                        {"permute", ReshardStep::Permute},
                        {"exchange", ReshardStep::Exchange}}};

static bool readFlag(Attribute attr) {
  auto flag = dyn_cast_or_null<BoolAttr>(attr);
  return flag ? flag.getValue() : attr != nullptr;
}

TargetInfo TargetInfo::of(Operation *function, const Mesh &mesh) {
  TargetInfo target;
  auto fields =
      function->getParentOp()->getAttrOfType<DictionaryAttr>(targetAttrName);
  if (!fields)
    return target;
  target.staticShapes = readFlag(fields.get("static_shapes"));
  target.strict = readFlag(fields.get("strict"));
  if (auto legal = fields.getAs<ArrayAttr>("collectives"))
    for (auto [name, kind] : collectiveKinds)
      if (!llvm::is_contained(legal.getAsValueRange<StringAttr>(), name))
        target.forbidden |= 1U << kind;
  if (auto costs = fields.getAs<DictionaryAttr>("axis_costs"))
    for (StringAttr axis : mesh.getAxisNames())
      target.axisCosts.push_back(costs.get(axis) ? readAxisCost(costs.get(axis))
                                                 : 1);
  return target;
}

double TargetInfo::getCost(ArrayRef<Axis> axes) const {
  double cost = 0;
  for (Axis axis : axes)
    cost = std::max(cost, hasCosts() ? axisCosts[axis.meshAxis] : 1);
  return cost;
}

double TargetInfo::estimateCost(RankedTensorType type, const Sharding &from,
                                const Sharding &to) const {
  if (allowsAll() && !hasCosts())
    return estimateBytesSent(type, from, to);
  double cost = 0;
  for (const ReshardStep &step : planReshard(type.getShape(), from, to)) {
    SmallVector<Axis, 2> group;
    if (step.kind != ReshardStep::Exchange)
      group = step.axes;
    Sharding gathered = step.from;
    for (auto [split, next] : llvm::zip_equal(gathered.dims, step.to.dims))
      while (!isPrefix(split, next))
        group.push_back(split.axes.pop_back_val());

    // These follow Transforms/Legalize.cpp, roughly where little is allowed.
    bool reduces = step.kind == ReshardStep::AllReduce ||
                   step.kind == ReshardStep::ReduceScatter;
    double bytes = estimateBytesSent(type, step.from, step.to);
    if (!allows(step.kind) && (reduces || !allows(ReshardStep::Exchange))) {
      if (step.kind == ReshardStep::ReduceScatter ||
          step.kind == ReshardStep::AllGather)
        bytes *= 2;
      else if (!reduces)
        bytes = estimateBytesSent(type, step.from, gathered);
    }
    cost += getCost(group) * bytes;
  }
  return cost;
}

void TargetInfo::restrict(Operation *op, Rule &rule) const {
  if (!staticShapes)
    return;
  auto restrictTensors = [&](TypeRange types, ArrayRef<TensorRule> tensors) {
    for (auto [type, tensor] : llvm::zip(types, tensors)) {
      for (auto [position, dim] : llvm::enumerate(tensor.dims)) {
        int64_t size = cast<ShapedType>(type).getDimSize(position);
        for (unsigned index : dim.factors) {
          Factor &factor = rule.factors[index];
          factor.even = true;
          // Jagged rows, and windows that the edges clip, differ by device.
          if (dim.rowsOf >= 0 || ShapedType::isDynamic(size) ||
              (dim.resized && factor.kind == FactorKind::Shifted))
            factor.kind = FactorKind::Whole;
          else if (dim.factors.size() == 1)
            factor.size =
                std::gcd(ShapedType::isDynamic(factor.size) ? 0 : factor.size,
                         size - (dim.fenceposts ? 1 : 0));
        }
      }
    }
  };
  restrictTensors(op->getOperandTypes(), rule.operands);
  restrictTensors(op->getResultTypes(), rule.results);
}

} // namespace serrate
