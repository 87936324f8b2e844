//===- Rule.cpp - Finding and building rules ------------------------------===//

#include "IR/DeviceForm.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace serrate {

TensorRule Rule::addParallelFactors(int64_t rank) {
  TensorRule tensor;
  for (int64_t dim = 0; dim < rank; ++dim)
    tensor.dims.emplace_back(addFactor());
  return tensor;
}

void Rule::setSize(Operation *op, unsigned dim, OpFoldResult size) {
  SizeSum &sum = sizes.emplace_back();
  sum.dim = dim;
  if (auto value = dyn_cast<Value>(size)) {
    auto operands = op->getOperands();
    sum.terms.push_back({static_cast<unsigned>(llvm::find(operands, value) -
                                               operands.begin())});
  } else {
    sum.constant = *getConstantIntValue(size);
  }
}

LogicalResult findRule(Operation *op, Rule &rule) {
  auto interface = dyn_cast<RuleOpInterface>(op);
  auto isUnranked = llvm::IsaPred<UnrankedTensorType>;
  if (!interface || llvm::any_of(op->getOperandTypes(), isUnranked) ||
      llvm::any_of(op->getResultTypes(), isUnranked) ||
      failed(interface.describeRule(rule)))
    return failure();
  rule.operands.resize(op->getNumOperands());
  rule.results.resize(op->getNumResults());
  return success();
}

} // namespace serrate
