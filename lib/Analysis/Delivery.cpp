//===- Delivery.cpp - Results that go straight to the caller's memory -----===//

#include "Analysis/Delivery.h"

#include "Analysis/SizeAnalysis.h"
#include "IR/Stage.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

static constexpr StringLiteral deliveredAttrName = "serrate.delivered";

Delivery Delivery::of(Operation *function, unsigned result) {
  auto own = dyn_cast<func::FuncOp>(function);
  Attribute mark = own ? own.getResultAttr(result, deliveredAttrName) : nullptr;
  if (!mark)
    return {};
  Delivery delivery{true, !function->hasAttr(deliveredAttrName)};
  if (auto argument = dyn_cast<IntegerAttr>(mark))
    delivery.argument = argument.getInt();
  return delivery;
}

void storeBeforeDelivering(func::FuncOp function) {
  function->setAttr(deliveredAttrName,
                    StringAttr::get(function.getContext(), "stored"));
}

std::optional<SmallVector<Axis>> findReplicaAxes(const Mesh &mesh,
                                                 const Sharding &sharding) {
  for (const Split &split : sharding.dims)
    for (Axis axis : split.axes)
      if (axis != mesh.getAxis(axis.meshAxis))
        return std::nullopt;
  SmallVector<Axis> unused;
  for (unsigned number = 0; number < mesh.getAxisSizes().size(); ++number)
    if (Axis axis = mesh.getAxis(number); axis.size > 1 && !sharding.uses(axis))
      unused.push_back(axis);
  return unused;
}

static bool isSafeArithmetic(Operation &op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op.getDialect()) &&
         !isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
              arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp,
              math::IPowIOp>(op);
}

bool canWaitForDelivery(Operation *op) {
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return loops.getNumReductionLoops() == 0 &&
           llvm::all_of(
               loops.getBlock()->without_terminator(), [](Operation &inner) {
                 return isSafeArithmetic(inner) || isa<linalg::IndexOp>(inner);
               });
  return isSafeArithmetic(*op) ||
         isa<tensor::CastOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp,
             tensor::ExtractSliceOp, tensor::EmptyOp, tensor::SplatOp,
             TransposeOp>(op);
}

static bool isBoxOfValues(const Mesh &mesh, Attribute written, int64_t rank) {
  Sharding sharding =
      written ? mesh.get(written, rank) : Sharding::replicated(rank);
  return rank > 0 && sharding.partial.empty() && !sharding.local &&
         findReplicaAxes(mesh, sharding) &&
         llvm::none_of(sharding.dims, [](const Split &split) {
           return split.rows || split.fenceposts;
         });
}

void planDeliveries(func::FuncOp function, bool mayOverwrite) {
  // To join a smaller result takes less time than the devices' meeting.
  constexpr int64_t leastBytes = 64 << 10;
  if (!function.getBody().hasOneBlock())
    return;
  SizeAnalysis sizes(function);
  Builder builder(function);
  SmallVector<DictionaryAttr> attributes;
  function.getAllResultAttrs(attributes);
  DenseSet<int64_t> overwritten;
  for (auto [result, given] :
       llvm::zip_equal(function.front().back().getOperands(), attributes)) {
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (!type || !isBoxOfValues(sizes.getMesh(), given.get(shardingAttrName),
                                type.getRank()))
      continue;
    auto number = given.getAs<IntegerAttr>(updatesAttrName);
    auto isAlike = [&](StringRef name) {
      return function.getArgAttr(number.getInt(), name) == given.get(name);
    };
    RankedTensorType planned = sizes.getSizedType(result).planned;
    NamedAttrList marked(given);
    if (mayOverwrite && number && isAlike(shardingAttrName) &&
        isAlike(globalTypeAttrName) &&
        function.getArgument(number.getInt()).getType() == type &&
        !isAddedArgument(function, number.getInt()) &&
        overwritten.insert(number.getInt()).second)
      marked.set(deliveredAttrName, number);
    else if (std::accumulate(planned.getShape().begin(),
                             planned.getShape().end(),
                             static_cast<double>(bytesPerElement(type)),
                             std::multiplies()) >= leastBytes)
      marked.set(deliveredAttrName, builder.getUnitAttr());
    given = marked.getDictionary(function.getContext());
  }
  function.setAllResultAttrs(attributes);
}

} // namespace serrate
