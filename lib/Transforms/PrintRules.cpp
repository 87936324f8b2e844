//===- PrintRules.cpp - Showing each op's rule ----------------------------===//

#include "IR/DeclaredRule.h"
#include "serrate/Passes.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_PRINTRULESPASS
#include "serrate/Passes.h.inc"

namespace {

struct PrintRulesPass : impl::PrintRulesPassBase<PrintRulesPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      auto isTensor = llvm::IsaPred<TensorType>;
      if (getDeclaredRule(op) ||
          (llvm::none_of(op->getOperandTypes(), isTensor) &&
           llvm::none_of(op->getResultTypes(), isTensor)))
        return;
      if (StringAttr text = printOwnRule(op))
        op->setDiscardableAttr(ruleAttrName, text);
    });
  }
};

} // namespace
} // namespace serrate
