//===- Hoist.cpp - Running some ops earlier -------------------------------===//

#include "Transforms/Hoist.h"

#include "Analysis/Contraction.h"
#include "IR/ControlFlow.h"

#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace serrate {

bool hoistBefore(Operation *anchor, ArrayRef<Operation *> ops,
                 function_ref<bool(Operation *)> mustStay) {
  SetVector<Operation *> moved;
  auto need = [&](Operation *op) {
    if (op && op->getBlock() == anchor->getBlock() &&
        !op->isBeforeInBlock(anchor))
      moved.insert(op);
  };
  llvm::for_each(ops, need);
  for (size_t next = 0; next < moved.size(); ++next) {
    Operation *op = moved[next];
    bool stays = op == anchor || (mustStay && mustStay(op));
    op->walk([&](Operation *user) {
      stays |= isa<CallOpInterface>(user);
      for (Value operand : user->getOperands())
        need(operand.getDefiningOp());
    });
    if (stays)
      return false;
  }
  SmallVector<Operation *> ordered(moved.getArrayRef());
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op : ordered)
    op->moveBefore(anchor);
  return true;
}

bool movesWithItsUser(Operation *op) {
  auto hasTensor = [](TypeRange types) {
    return llvm::any_of(types, llvm::IsaPred<TensorType>);
  };
  return isPure(op) && !isControlFlow(op) && countMultiplyAdds(op).empty() &&
         (op->hasOneUse() || !hasTensor(op->getResultTypes()) ||
          !hasTensor(op->getOperandTypes()));
}

} // namespace serrate
