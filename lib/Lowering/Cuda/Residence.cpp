//===- Residence.cpp - What a CUDA program computes on the host -----------===//

#include "Lowering/Cuda/Residence.h"

#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace serrate::lowering {

bool hasElementBody(Operation *op) {
  return isa<linalg::LinalgOp, tensor::GenerateOp, tensor::PadOp>(op);
}

SmallVector<Value> getTensorInputs(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return llvm::filter_to_vector(
      inputs, [](Value input) { return isa<TensorType>(input.getType()); });
}

/// At most one integer for each device of a large mesh.
static bool isFewIntegers(Type type) {
  constexpr int64_t few = 8192;
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getElementType().isIntOrIndex() &&
         tensor.hasStaticShape() && tensor.getNumElements() <= few;
}

bool crossesOnHost(Type type) {
  return isFewIntegers(type) && cast<ShapedType>(type).getRank() == 0;
}

static bool holdsAny(Operation *op, function_ref<bool(Operation *)> test) {
  return op
      ->walk([&](Operation *nested) {
        return nested != op && test(nested) ? WalkResult::interrupt()
                                            : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether the op allocates, or needs the context.
static bool callsRuntime(Operation *op) {
  return llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>) ||
         isa<func::CallOp>(op) ||
         op->getName().getDialectNamespace() == "serrate";
}

/// A loop that reads or writes single elements, and does nothing else with
/// tensors, would wait for the GPU on every trip.
static bool isElementLoop(Operation *op) {
  auto isOnWholeTensors = [](Operation *nested) {
    return callsRuntime(nested) &&
           !isa<tensor::InsertOp, scf::ForOp, scf::WhileOp, scf::IfOp>(nested);
  };
  return isa<scf::ForOp, scf::WhileOp>(op) && !holdsAny(op, isOnWholeTensors) &&
         holdsAny(op, llvm::IsaPred<tensor::ExtractOp, tensor::InsertOp>);
}

/// Notes that the host reads `value`, and so what it is made from.
void Residence::want(Value value) {
  SmallVector<Value> pending{value};
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (!op || sizing.contains(op) ||
        !llvm::all_of(op->getResultTypes(), isFewIntegers))
      continue;
    bool isShared = isa<AllGatherOp, AllReduceOp>(op);
    if (!isShared && !isa<linalg::LinalgOp>(op) &&
        !llvm::is_contained({"arith", "tensor"},
                            op->getName().getDialectNamespace()))
      continue;
    SmallVector<Value> inputs = getTensorInputs(op);
    if (!llvm::all_of(ValueRange(inputs).getTypes(), isFewIntegers))
      continue;
    sizing.insert(op);
    pending.append(inputs);
  }
}

void Residence::analyze(func::FuncOp function) {
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    bool isBodyUnfit = hasElementBody(op) && holdsAny(op, callsRuntime);
    if (isBodyUnfit || isElementLoop(op)) {
      serial.insert(op);
      emitRemark(op->getLoc())
          << "'" << op->getName() << "' runs on the host, with copies of its "
          << "tensors, because "
          << (isBodyUnfit ? "its body makes tensors or calls"
                          : "it takes one element at a time");
      return WalkResult::skip();
    }
    if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      want(extract.getTensor());
    else if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
      want(reshape.getShape());
    else if (isa<ShardRangeOp, ExchangeOp, RouteOp>(op))
      for (Value counts : op->getOperands().drop_front(
               isa<RouteOp>(op) ? op->getNumResults() : 1))
        want(counts);
    else if (isa_and_present<scf::SCFDialect, func::FuncDialect>(
                 op->getDialect()) &&
             !isa<func::ReturnOp>(op))
      for (Value operand : op->getOperands())
        if (crossesOnHost(operand.getType()))
          want(operand);
    return hasElementBody(op) ? WalkResult::skip() : WalkResult::advance();
  });
}

} // namespace serrate::lowering
