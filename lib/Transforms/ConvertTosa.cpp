//===- ConvertTosa.cpp - TOSA as linalg, by upstream's patterns -----------===//
//
// Upstream's passes fail on an op that they can't convert, and its pipeline
// canonicalizes all of a function. So this applies their patterns itself.
//
//===----------------------------------------------------------------------===//

#include "Transforms/RewritePass.h"

#include "Analysis/SizeAnalysis.h"
#include "IR/DeclaredRule.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_CONVERTTOSAPASS
#include "serrate/Passes.h.inc"

static bool isTosa(OperationName name) {
  return name.isRegistered() && name.getDialectNamespace() == "tosa";
}

/// Upstream broadcasts each dynamic size of an elementwise op's operand in a
/// branch, `if dim(x, d) == 1 { repeat x along d } else { x }`, which would
/// gather x. It is needless if the repetition is shown to have x's own shape.
static bool isNeedlessBroadcast(scf::IfOp branch, SizeAnalysis &sizes) {
  auto test = branch.getCondition().getDefiningOp<arith::CmpIOp>();
  if (branch.getNumResults() != 1 || !test ||
      test.getPredicate() != arith::CmpIPredicate::eq ||
      !isConstantIntValue(test.getRhs(), 1) || !isMemoryEffectFree(branch))
    return false;
  Value source = branch.elseYield().getOperand(0);
  Value repeated = branch.thenYield().getOperand(0);
  if (auto cast = repeated.getDefiningOp<tensor::CastOp>())
    repeated = cast.getSource();
  auto copy = repeated.getDefiningOp<linalg::GenericOp>();
  if (!copy || !copy.isSingleInputOutput() || copy.getInputs()[0] != source ||
      !copy.getIndexingMapsArray()[1].isIdentity() ||
      copy.getBody()->back().getOperand(0) != copy.getBody()->getArgument(0) ||
      copy.getIndexingMapsArray()[0].getNumResults() != copy.getNumLoops())
    return false;
  AffineMap map = copy.getIndexingMapsArray()[0];
  for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
    SymbolicSize size = sizes.getSize(source, dim);
    if (size != sizes.getSize(repeated, dim) ||
        (expr != getAffineDimExpr(dim, map.getContext()) &&
         (expr != 0 || size != sizes.getIndex(test.getLhs()))))
      return false;
  }
  return true;
}

static void dropNeedlessBroadcasts(func::FuncOp function) {
  SizeAnalysis sizes(function);
  SmallVector<scf::IfOp> needless;
  function.walk([&](scf::IfOp branch) {
    if (isNeedlessBroadcast(branch, sizes))
      needless.push_back(branch);
  });
  for (scf::IfOp branch : needless) {
    branch->replaceAllUsesWith(branch.elseYield().getOperands());
    branch.erase();
  }
}

namespace {

struct ConvertTosaPass : impl::ConvertTosaPassBase<ConvertTosaPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<index::IndexDialect, math::MathDialect>();
  }

  LogicalResult rewrite() override {
    SmallVector<Operation *> ops = findAll(isTosa);
    if (ops.empty())
      return success();
    if (llvm::any_of(ops, [](Operation *op) {
          return llvm::any_of(op->getResultTypes(),
                              llvm::IsaPred<UnrankedTensorType>);
        })) {
      OpPassManager inference(ModuleOp::getOperationName());
      inference.addNestedPass<func::FuncOp>(tosa::createTosaInferShapesPass());
      if (failed(runPipeline(inference, getOperation())))
        return failure();
    }
    MLIRContext *context = &getContext();
    TypeConverter types;
    tosa::populateTosaTypeConversion(types);
    RewritePatternSet patterns(context);
    tosa::populateTosaDecomposeTransposeConv(context, patterns);
    tosa::populateTosaToSCFConversionPatterns(&patterns);
    tosa::populateTosaToLinalgNamedConversionPatterns(types, &patterns, {});
    tosa::populateTosaToLinalgConversionPatterns(types, &patterns);
    tosa::populateTosaToTensorConversionPatterns(types, &patterns);
    tosa::populateTosaToArithConversionPatterns(&patterns);
    tosa::populateTosaRescaleToArithConversionPatterns(&patterns, true);

    // An op that is neither legal nor illegal stays if no pattern applies.
    ConversionTarget target(*context);
    target.markUnknownOpDynamicallyLegal(
        [](Operation *op) -> std::optional<bool> {
          if (isTosa(op->getName()) && !op->hasAttr(ruleAttrName) &&
              op->getName().stripDialect() != "const_shape")
            return std::nullopt;
          return true;
        });
    if (failed(applyPartialConversion(getOperation(), target,
                                      std::move(patterns))))
      return failure();
    // The shapes have become attributes and sizes.
    getOperation().walk([](Operation *op) {
      if (isTosa(op->getName()) && isOpTriviallyDead(op))
        op->erase();
    });
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function.getBody().hasOneBlock())
        dropNeedlessBroadcasts(function);
    noteChanges(ops.size());
    return success();
  }
};

} // namespace
} // namespace serrate
