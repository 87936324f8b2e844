//===- HostCall.cpp - Calls that a front end runs itself ------------------===//

#include "Lowering/Ops/HostCall.h"

#include "IR/HostOp.h"
#include "Runtime/HostCall.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using serrate::runtime::HostTensor;

namespace serrate::lowering {

/// The eight-byte slot of a field, in an array of HostTensor.
static int64_t slotOf(size_t tensor, size_t fieldOffset) {
  return static_cast<int64_t>((tensor * sizeof(HostTensor) + fieldOffset) / 8);
}

void lowerHostCall(Lowering &lowering, func::CallOp op) {
  Emitter &emitter = lowering.emitter;
  SmallVector<Tensor, 0> operands;
  for (Value operand : op->getOperands())
    operands.push_back(
        contiguous(emitter, lowering.tensor(operand), Place::Host));

  llvm::SaveAndRestore released(emitter.slotsInUse());
  Value tensors =
      emitter.slots(slotOf(operands.size() + op->getNumResults(), 0));
  size_t count = 0;
  auto describe = [&](Type element, int64_t rank, Value shape, Value data) {
    auto set = [&](size_t field, Value value) {
      emitter.store(value, tensors, value.getType(), slotOf(count, field));
    };
    set(offsetof(HostTensor, element),
        emitter.value(elementTypeCode(lowering, op, element)));
    set(offsetof(HostTensor, rank), emitter.value(rank));
    set(offsetof(HostTensor, shape), shape);
    set(offsetof(HostTensor, data), data);
    ++count;
  };
  for (const Tensor &operand : operands)
    describe(operand.element, std::ssize(operand.sizes),
             emitter.array(operand.sizes), addressOf(emitter, operand));
  Values shapes;
  for (Type type : op->getResultTypes()) {
    int64_t rank = cast<RankedTensorType>(type).getRank();
    describe(getElementTypeOrSelf(type), rank,
             shapes.emplace_back(emitter.slots(rank)),
             emitter.make<LLVM::ZeroOp>(emitter.pointer));
  }
  emitter.callRuntime("serrate_call_host",
                      {emitter.value(getHostOpNumber(op).getInt()),
                       emitter.string(op.getCallee()),
                       emitter.value(op->getNumOperands()),
                       emitter.value(op->getNumResults()), tensors});

  for (auto [index, result] : llvm::enumerate(op->getResults())) {
    auto type = cast<RankedTensorType>(result.getType());
    Indices sizes;
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      sizes.push_back(Index::of(emitter.load(shapes[index], emitter.i64, dim)));
    Value data = emitter.load(
        tensors, emitter.pointer,
        slotOf(operands.size() + index, offsetof(HostTensor, data)));
    lowering.bind(result, Tensor::wrap(emitter, type.getElementType(), sizes,
                                       data, Ownership::Owned, Place::Host));
  }
}

} // namespace serrate::lowering
