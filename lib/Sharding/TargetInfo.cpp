//===- TargetInfo.cpp - What a back end can run, and at what cost ---------===//

#include "Sharding/TargetInfo.h"

#include "serrate/IR/Ops.h"

#include "mlir/IR/BuiltinOps.h"

#include <numeric>

using namespace mlir;

namespace serrate {

static bool readFlag(Attribute attr) {
  auto flag = dyn_cast_or_null<BoolAttr>(attr);
  return flag ? flag.getValue() : attr != nullptr;
}

TargetInfo TargetInfo::of(Operation *function, const Mesh &mesh) {
  TargetInfo target;
  if (!targetHasOp(function->getParentOp(), "route"))
    target.allowed &= ~(1U << llvm::to_underlying(CollectiveKind::Route));
  auto fields =
      function->getParentOp()->getAttrOfType<DictionaryAttr>(targetAttrName);
  if (!fields)
    return target;
  target.staticShapes = readFlag(fields.get("static_shapes"));
  target.strict = readFlag(fields.get("strict"));
  if (auto legal = fields.getAs<ArrayAttr>("collectives")) {
    target.allowed = 0;
    for (StringRef name : legal.getAsValueRange<StringAttr>())
      target.allowed |=
          1U << llvm::to_underlying(symbolizeCollectiveKind(name).value());
  }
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
