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
  if (auto rows = dyn_cast<DenseI64ArrayAttr>(mark)) {
    delivery.argument = rows[0];
    delivery.rowNumbers = rows[1];
  }
  return delivery;
}

NamedAttribute deliverAsRows(Builder &builder, int64_t argument,
                             int64_t rowNumbers) {
  return {deliveredAttrName,
          builder.getDenseI64ArrayAttr({argument, rowNumbers})};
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

static bool isBoxOfValues(const Mesh &mesh, const Sharding &sharding) {
  return !sharding.dims.empty() && sharding.partial.empty() &&
         !sharding.local && findReplicaAxes(mesh, sharding) &&
         llvm::none_of(sharding.dims, [](const Split &split) {
           return split.rows || split.fenceposts;
         });
}

std::optional<bool> findEarlyWrite(Operation *op) {
  auto isShared = op->getAttrOfType<BoolAttr>(deliveredAttrName);
  return isShared ? std::optional(isShared.getValue()) : std::nullopt;
}

/// If `result` is `argument` with some slices inserted, and nothing else reads
/// an earlier state of it.
static void planEarlyWrites(Value result, Value argument, bool isShared) {
  SmallVector<Operation *> inserts;
  while (result != argument) {
    if (auto insert = result.getDefiningOp<tensor::InsertSliceOp>()) {
      inserts.push_back(insert);
      result = insert.getDest();
    } else if (auto cast = result.getDefiningOp<tensor::CastOp>()) {
      result = cast.getSource();
    } else {
      return;
    }
    if (llvm::count_if(result.getUsers(), [](Operation *user) {
          return !isa<tensor::DimOp>(user);
        }) != 1)
      return;
  }
  for (Operation *insert : inserts)
    insert->setAttr(deliveredAttrName,
                    BoolAttr::get(insert->getContext(), isShared));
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
    if (!type || given.contains(deliveredAttrName))
      continue;
    Attribute written = given.get(shardingAttrName);
    Sharding sharding = written ? sizes.getMesh().get(written, type.getRank())
                                : Sharding::replicated(type.getRank());
    if (!isBoxOfValues(sizes.getMesh(), sharding))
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
        overwritten.insert(number.getInt()).second) {
      marked.set(deliveredAttrName, number);
      planEarlyWrites(
          result, function.getArgument(number.getInt()),
          !findReplicaAxes(sizes.getMesh(), sharding).value().empty());
    } else if (std::accumulate(planned.getShape().begin(),
                               planned.getShape().end(),
                               static_cast<double>(bytesPerElement(type)),
                               std::multiplies()) >= leastBytes) {
      marked.set(deliveredAttrName, builder.getUnitAttr());
    }
    given = marked.getDictionary(function.getContext());
  }
  function.setAllResultAttrs(attributes);
}

} // namespace serrate
