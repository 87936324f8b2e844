//===- Basic.cpp - Constants, copies and sizes ----------------------------===//

#include "Rules/Rules.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

SmallVector<OpFoldResult> getLocalSizes(LocalForm &form, Value original) {
  return llvm::map_to_vector(
      llvm::seq<unsigned>(rankOf(original)),
      [&](unsigned dim) { return form.getRange(original, dim).length; });
}

/// A tensor whose elements are all alike, so that any box of it can be made.
static LogicalResult describeUniform(Operation *op, Rule &rule,
                                     ValueRange dynamicSizes) {
  ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  rule.results.push_back(rule.addParallelFactors(rankOf(op->getResult(0))));
  auto next = dynamicSizes.begin();
  for (auto [dim, size] : llvm::enumerate(shape))
    if (ShapedType::isDynamic(size))
      rule.setSize(op, dim, *next++);
  rule.work = Work::Cheap;
  return success();
}

namespace {

struct EmptyRule : RuleFor<EmptyRule, tensor::EmptyOp> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    return describeUniform(op, rule, op->getOperands());
  }
  LogicalResult buildLocalForm(Operation *op, LocalForm &form) const {
    RankedTensorType type = form.getResultType(0);
    form.setResult(
        0, tensor::EmptyOp::create(form.getBuilder(), op->getLoc(),
                                   getLocalSizes(form, op->getResult(0)),
                                   type.getElementType(), type.getEncoding()));
    return success();
  }
};

struct SplatRule : RuleFor<SplatRule, tensor::SplatOp> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    return describeUniform(op, rule, op->getOperands().drop_front());
  }
  LogicalResult buildLocalForm(Operation *op, LocalForm &form) const {
    OpEmitter emit(form.getBuilder(), op->getLoc());
    form.setResult(0, emit.fill(getLocalSizes(form, op->getResult(0)),
                                form.getOperand(0)));
    return success();
  }
};

/// Other constants have no rule: every device has them, and slices for free.
struct ConstantRule : RuleFor<ConstantRule, arith::ConstantOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<arith::ConstantOp>(base);
    if (!isa<SplatElementsAttr>(op.getValue()) ||
        !isa<TensorType>(op.getType()) ||
        !getElementTypeOrSelf(op.getType()).isSignlessIntOrIndexOrFloat())
      return failure();
    return describeUniform(op, rule, {});
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<arith::ConstantOp>(base);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    auto splat = cast<SplatElementsAttr>(op.getValue());
    if (form.getResultType(0).hasStaticShape())
      form.cloneOp();
    else
      form.setResult(0, emit.fill(getLocalSizes(form, op),
                                  emit.create<arith::ConstantOp>(
                                      splat.getSplatValue<TypedAttr>())));
    return success();
  }
};

template <typename Op>
struct IdentityRule : RuleFor<IdentityRule<Op>, Op> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    rule.results.push_back(rule.addParallelFactors(rankOf(op->getResult(0))));
    rule.operands.push_back(rule.results[0]);
    rule.work = Work::Copy;
    return success();
  }
  LogicalResult buildLocalForm(Operation *, LocalForm &form) const {
    form.setResult(0, form.getOperand(0));
    return success();
  }
};

struct TransposeRule : RuleFor<TransposeRule, TransposeOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<TransposeOp>(base);
    rule.operands.push_back(rule.addParallelFactors(rankOf(op)));
    TensorRule &result = rule.results.emplace_back();
    for (int64_t dim : op.getSourceDims())
      result.dims.emplace_back(dim);
    rule.work = Work::Copy;
    return success();
  }
};

struct DimOpRule : RuleFor<DimOpRule, tensor::DimOp> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    rule.operands.emplace_back().shapeOnly = true;
    return success();
  }
  LogicalResult buildLocalForm(Operation *base, LocalForm &form) const {
    auto op = cast<tensor::DimOp>(base);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    Value size = emit.value(emit.index(0));
    for (int64_t dim = 0; dim < rankOf(op.getSource()); ++dim)
      size = emit.builder.createOrFold<arith::SelectOp>(
          op.getLoc(), emit.equal(form.getOperand(1), emit.index(dim)),
          emit.value(form.getGlobalSize(op.getSource(), dim)), size);
    form.setResult(0, size);
    return success();
  }
};

} // namespace

void registerBasicRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    tensor::EmptyOp::attachInterface<EmptyRule>(*context);
    tensor::SplatOp::attachInterface<SplatRule>(*context);
    tensor::CastOp::attachInterface<IdentityRule<tensor::CastOp>>(*context);
    tensor::DimOp::attachInterface<DimOpRule>(*context);
  });
  registry.addExtension(+[](MLIRContext *context, arith::ArithDialect *) {
    arith::ConstantOp::attachInterface<ConstantRule>(*context);
  });
  registry.addExtension(+[](MLIRContext *context, SerrateDialect *) {
    ConstrainOp::attachInterface<IdentityRule<ConstrainOp>>(*context);
    ReshardOp::attachInterface<IdentityRule<ReshardOp>>(*context);
    PropagationBarrierOp::attachInterface<IdentityRule<PropagationBarrierOp>>(
        *context);
    RowsOp::attachInterface<IdentityRule<RowsOp>>(*context);
    TransposeOp::attachInterface<TransposeRule>(*context);
  });
}

} // namespace serrate
