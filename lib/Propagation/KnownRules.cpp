//===- KnownRules.cpp - One rule for all the ops that are alike -----------===//

#include "Propagation/KnownRules.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cstring>

using namespace mlir;

namespace serrate {

/// Other rules ask where operands come from, as a slice's does of its sizes.
static bool hasSelfContainedRule(Operation *op) {
  return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op) ||
         (isa<linalg::LinalgOp>(op) &&
          isa<linalg::LinalgDialect>(op->getDialect()));
}

void KnownRules::addOp(Operation &op) {
  add(op.getName().getAsOpaquePointer());
  add(op.getRawDictionaryAttrs().getAsOpaquePointer());
  key.push_back(op.getNumOperands());
  key.push_back(op.getNumResults());
  for (OpResult result : op.getResults())
    add(result.getType().getAsOpaquePointer());
  // Properties with the same bytes are equal. The name gives their size.
  if (size_t bytes = op.getPropertiesStorageSize(); bytes != 0) {
    size_t end = key.size();
    key.resize(end + llvm::divideCeil(bytes, sizeof(uintptr_t)));
    std::memcpy(&key[end], op.getPropertiesStorage().as<const void *>(), bytes);
  }
}

bool KnownRules::addBody(Block &body) {
  // Each operand is searched for among the results.
  constexpr size_t maxResults = 32;
  SmallVector<Value, maxResults> results;
  for (Operation &inner : body) {
    addOp(inner);
    for (OpOperand &operand : inner.getOpOperands()) {
      auto argument = dyn_cast<BlockArgument>(operand.get());
      size_t position = llvm::find(results, operand.get()) - results.begin();
      if (argument ? argument.getOwner() != &body : position == results.size())
        return false;
      key.push_back(argument ? argument.getArgNumber() : ~position);
    }
    for (OpResult result : inner.getResults()) {
      if (isa<TensorType>(result.getType()))
        return false;
      results.push_back(result);
    }
    if (inner.getNumRegions() != 0 || results.size() > maxResults)
      return false;
  }
  return true;
}

const Rule **KnownRules::findPlace(Operation *op) {
  auto [kind, isNew] = isSelfContained.try_emplace(op->getName());
  if (isNew)
    kind->second = hasSelfContainedRule(op);
  if (!kind->second)
    return nullptr;
  key.clear();
  addOp(*op);
  for (OpOperand &operand : op->getOpOperands())
    add(operand.get().getType().getAsOpaquePointer());
  if (op->getNumRegions() != 0 && !addBody(op->getRegion(0).front()))
    return nullptr;
  return &rules[StringRef(reinterpret_cast<const char *>(key.data()),
                          key.size_in_bytes())];
}

} // namespace serrate
