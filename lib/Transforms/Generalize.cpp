//===- Generalize.cpp - Elementwise ops as linalg.generic -----------------===//

#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_GENERALIZEPASS
#include "serrate/Passes.h.inc"

/// An elementwise op on tensors, or a `tensor.generate`, as a `linalg.generic`.
static Value toGeneric(Operation *op) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type)
    return {};
  OpBuilder builder(op);
  OpEmitter emit(builder, op->getLoc());
  Value result;
  if (auto generate = dyn_cast<tensor::GenerateOp>(op)) {
    auto sizes =
        getMixedValues(type.getShape(), generate.getDynamicExtents(), builder);
    result = emit.map(
        sizes, type.getElementType(), {}, {},
        [&](OpEmitter &inner, ValueRange) {
          Block &body = generate.getBody().front();
          IRMapping mapping;
          for (BlockArgument index : body.getArguments())
            mapping.map(index,
                        inner.create<linalg::IndexOp>(index.getArgNumber()));
          for (Operation &scalarOp : body.without_terminator())
            inner.builder.clone(scalarOp, mapping);
          return mapping.lookupOrDefault(body.back().getOperand(0));
        });
  } else {
    auto tensors = llvm::filter_to_vector(op->getOperands(), [](Value operand) {
      return isa<RankedTensorType>(operand.getType());
    });
    if (tensors.empty())
      return {};
    result = emit.map(emit.sizesOf(tensors[0]), type.getElementType(), tensors,
                      {}, [&](OpEmitter &inner, ValueRange elements) {
                        IRMapping mapping;
                        mapping.map(tensors, elements);
                        Value scalar =
                            inner.builder.clone(*op, mapping)->getResult(0);
                        scalar.setType(type.getElementType());
                        return scalar;
                      });
  }
  if (Attribute encoding = type.getEncoding()) {
    result.setType(
        cast<RankedTensorType>(result.getType()).cloneWithEncoding(encoding));
    result.getDefiningOp()->getOperands().back().setType(result.getType());
  }
  return emit.cast(result, type);
}

namespace {

struct GeneralizePass : impl::GeneralizePassBase<GeneralizePass> {
  LogicalResult rewrite() override {
    auto mayMap = [](OperationName name) {
      return isNameOf<tensor::GenerateOp>(name) ||
             name.hasTrait<OpTrait::Elementwise>();
    };
    forEach(mayMap, [&](Operation *op) {
      if (op->getNumResults() == 1 &&
          (isa<tensor::GenerateOp>(op) ||
           (op->getNumRegions() == 0 &&
            OpTrait::hasElementwiseMappableTraits(op))))
        replace(op, toGeneric(op));
    });
    return success();
  }
};

} // namespace
} // namespace serrate
