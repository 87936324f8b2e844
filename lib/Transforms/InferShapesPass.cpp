//===- InferShapesPass.cpp - Refining types from shapes alone -------------===//

#include "Analysis/SizeAnalysis.h"
#include "IR/ControlFlow.h"
#include "IR/OpList.h"
#include "IR/Prefetch.h"
#include "IR/Stage.h"
#include "serrate/IR/Ops.h"
#include "serrate/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_INFERSHAPESPASS
#include "serrate/Passes.h.inc"

static bool isStatic(Type type) {
  if (auto ranked = dyn_cast<RankedTensorType>(type))
    return !llvm::is_contained(ranked.getShape(), ShapedType::kDynamic);
  return !isa<UnrankedTensorType>(type);
}

static bool hasStaticTypes(Operation *op) {
  return llvm::all_of(op->getResultTypes(), isStatic) &&
         llvm::all_of(op->getOperandTypes(), isStatic);
}

/// Faster than a walk, which can't know what it will visit next.
static bool mayHaveDynamicOps(const OpList &ops) {
  // The list leaves out the bodies of these.
  if (ops.select([](OperationName name) {
           return name.hasInterface<DestinationStyleOpInterface>() &&
                  (name.hasInterface<RegionBranchOpInterface>() ||
                   name.hasInterface<LoopLikeOpInterface>());
         })
          .any())
    return true;
  for (auto [index, entry] : llvm::enumerate(ops.entries)) {
    if (size_t ahead = index + 2 * prefetchDistance; ahead < ops.entries.size())
      prefetchOp(ops.entries[ahead].first);
    if (!hasStaticTypes(entry.first))
      return true;
  }
  return false;
}

/// What two compatible types say together.
static Type join(Type declared, Type found) {
  auto a = dyn_cast<RankedTensorType>(declared);
  auto b = dyn_cast<RankedTensorType>(found);
  if (!a || !b)
    return b ? found : declared;
  SmallVector<int64_t> shape(a.getShape());
  for (auto [size, other] : llvm::zip(shape, b.getShape()))
    if (ShapedType::isDynamic(size))
      size = other;
  return a.clone(shape);
}

/// Upstream's patterns may go on to drop another of its unit dimensions.
static bool dropsDimensions(Operation *op) {
  return isa<OffsetSizeAndStrideOpInterface>(op) && op->getNumResults() == 1 &&
         cast<ShapedType>(op->getOperand(0).getType()).getRank() !=
             cast<ShapedType>(op->getResult(0).getType()).getRank();
}

static bool isOwn(Operation *op) {
  return isa_and_nonnull<SerrateDialect>(op->getDialect());
}

namespace {

/// Some upstream folds, such as that of an identity transpose, give a value
/// whose type knows other sizes than the result that it replaces.
struct TypeKeeper : RewriterBase::Listener {
  using Listener::notifyOperationReplaced;
  void notifyOperationReplaced(Operation *op, ValueRange values) override {
    OpBuilder builder(op);
    for (auto [result, value] : llvm::zip(op->getResults(), values))
      if (value && value.getType() != result.getType() && !result.use_empty() &&
          isa<TensorType>(value.getType()))
        result.replaceAllUsesWith(tensor::CastOp::create(
            builder, op->getLoc(), result.getType(), value));
  }
};

/// `tensor.expand_shape` may give a size as a number though its type has a `?`,
/// or the reverse. Upstream's patterns then read the wrong operands.
struct MatchSizesToType : OpRewritePattern<tensor::ExpandShapeOp> {
  explicit MatchSizesToType(MLIRContext *context)
      : OpRewritePattern(context, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(tensor::ExpandShapeOp op,
                                PatternRewriter &rewriter) const override {
    ArrayRef<int64_t> shape = op.getResultType().getShape();
    if (op.getStaticOutputShape() == shape)
      return failure();
    SmallVector<Value> unknown;
    for (auto [size, given] : llvm::zip_equal(shape, op.getMixedOutputShape()))
      if (ShapedType::isDynamic(size))
        unknown.push_back(
            getValueOrCreateConstantIndexOp(rewriter, op.getLoc(), given));
    rewriter.modifyOpInPlace(op, [&] {
      op.setStaticOutputShape(shape);
      op.getOutputShapeMutable().assign(unknown);
    });
    return success();
  }
};

class Refiner {
public:
  Refiner(func::FuncOp function, bool isCalled)
      : function(function), builder(function.getContext()), isCalled(isCalled) {
  }

  LogicalResult run(bool mayBeDynamic) {
    SmallVector<Operation *> dynamicOps;
    if (mayBeDynamic)
      function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
        if (!hasStaticTypes(op))
          dynamicOps.push_back(op);
        return op->getNumRegions() == 0 || isControlFlow(op)
                   ? WalkResult::advance()
                   : WalkResult::skip();
      });
    if (!isCalled)
      rankArguments();
    if (dynamicOps.empty())
      return success();
    for (Operation *op : dynamicOps)
      if (failed(inferForward(op)))
        return failure();
    if (failed(shapes.verify()))
      return failure();
    for (Operation *op : dynamicOps) {
      exposeFullSlices(op);
      refine(op);
      if (failed(inferForward(op)))
        return failure();
    }
    if (casts.empty())
      return success();
    // Folding also traces the slices' sizes back to where they came from.
    if (failed(foldCasts()) || failed(shapes.verify()))
      return failure();
    function.walk(
        [&](OffsetSizeAndStrideOpInterface slice) { exposeFullSlices(slice); });
    return success();
  }

private:
  /// Whether the op stays valid if this operand's type says more.
  bool takesRefined(OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<func::ReturnOp>(user))
      return !isCalled && function.getBody().hasOneBlock();
    if (auto structured = dyn_cast<linalg::LinalgOp>(user))
      return structured.isDpsInput(&use) &&
             !isa<linalg::MapOp, linalg::ReduceOp, linalg::BroadcastOp,
                  linalg::TransposeOp>(user);
    if (isa<ManualOp, YieldOp, CollectiveOpInterface>(user))
      return false;
    return isOwn(user) || isa<ShapedDimOpInterface, tensor::CastOp>(user);
  }

  /// Changes a value's type, and casts it back for users that need the old one.
  void retype(Value value, Type type) {
    Type old = value.getType();
    if (type == old)
      return;
    value.setType(type);
    Value back;
    for (OpOperand &use : llvm::make_early_inc_range(value.getUses())) {
      if (takesRefined(use))
        continue;
      if (!back) {
        builder.setInsertionPointAfterValue(value);
        back = tensor::CastOp::create(builder, value.getLoc(), old, value);
        casts.push_back(back.getDefiningOp());
      }
      use.set(back);
    }
  }

  /// A sharding has one entry per dimension.
  void rankArguments() {
    for (BlockArgument argument : function.getArguments()) {
      auto type = dyn_cast<UnrankedTensorType>(argument.getType());
      if (!type)
        continue;
      ShardingAttr sharding = getSharding(argument);
      Attribute rows =
          function.getArgAttr(argument.getArgNumber(), rowsAttrName);
      if (!sharding && !rows)
        continue;
      size_t rank = sharding               ? sharding.getDims().size()
                    : isa<ArrayAttr>(rows) ? 2
                                           : 1;
      retype(argument,
             type.clone(SmallVector<int64_t>(rank, ShapedType::kDynamic)));
    }
    updateSignature();
  }

  void updateSignature() {
    TypeRange results = function.getResultTypes();
    if (function.getBody().hasOneBlock() &&
        isa<func::ReturnOp>(function.front().back()))
      results = function.front().back().getOperandTypes();
    function.setType(
        builder.getFunctionType(function.front().getArgumentTypes(), results));
  }

  /// Gives Serrate's ops and casts the types that their operands imply. Only
  /// these take tensors of unknown rank.
  LogicalResult inferForward(Operation *op) {
    if (isa<func::ReturnOp>(op))
      updateSignature();
    if (op->getNumResults() != 1)
      return success();
    Value result = op->getResult(0);
    SmallVector<Type> inferred;
    if (isa<tensor::CastOp>(op)) {
      inferred.push_back(op->getOperand(0).getType());
    } else if (auto inference = dyn_cast<InferTypeOpInterface>(op);
               inference && isOwn(op)) {
      if (failed(inference.inferReturnTypes(
              op->getContext(), op->getLoc(), op->getOperands(),
              op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
              op->getRegions(), inferred)))
        return failure();
    } else {
      return success();
    }
    if (!detail::areCompatibleTensors(inferred, result.getType()))
      return op->emitOpError()
             << "has sizes that can't agree: its operands give " << inferred[0]
             << ", but its result is " << result.getType();
    retype(result, join(result.getType(), inferred[0]));
    return success();
  }

  /// Rules see that a slice spans a dynamic dimension only if its size is
  /// written as that dimension's.
  void exposeFullSlices(Operation *op) {
    auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
    if (!slice || op->getNumResults() != 1)
      return;
    Value whole = op->getOperand(isa<DestinationStyleOpInterface>(op) ? 1 : 0);
    builder.setInsertionPoint(op);
    for (unsigned dim = 0; dim < slice.getStaticSizes().size(); ++dim)
      if (slice.isDynamicSize(dim) && isa<RankedTensorType>(whole.getType()) &&
          shapes.getIndex(slice.getDynamicSize(dim)) ==
              shapes.getSize(whole, dim))
        op->setOperand(
            slice.getIndexOfDynamicSize(dim),
            tensor::DimOp::create(builder, op->getLoc(), whole, dim));
  }

  void refine(Operation *op) {
    for (OpResult result : op->getResults()) {
      auto type = dyn_cast<RankedTensorType>(result.getType());
      if (!type)
        continue;
      SmallVector<int64_t> shape(type.getShape());
      for (auto [dim, size] : llvm::enumerate(shape))
        if (SymbolicSize found = shapes.getSize(result, dim);
            found.isConstant() && found.offset >= 0)
          size = found.offset;
      Type refined = type.clone(shape);
      if (refined == type)
        continue;
      if (isOwn(op) && isa<InferShapedTypeOpInterface>(op)) {
        retype(result, refined);
        continue;
      }
      builder.setInsertionPointAfter(op);
      auto cast = tensor::CastOp::create(builder, op->getLoc(), type, result);
      result.replaceAllUsesExcept(cast, cast);
      casts.push_back(cast);
      retype(cast, refined);
    }
  }

  /// Upstream's patterns move the new casts into the ops beside them.
  LogicalResult foldCasts() {
    llvm::SetVector<Operation *> ops;
    for (Operation *cast : casts) {
      ops.insert(cast);
      if (Operation *source = cast->getOperand(0).getDefiningOp())
        ops.insert(source);
      ops.insert_range(cast->getUsers());
    }
    ops.remove_if([](Operation *op) {
      return isOwn(op) || isControlFlow(op) ||
             op->hasTrait<OpTrait::IsTerminator>() || dropsDimensions(op);
    });
    MLIRContext *context = function.getContext();
    RewritePatternSet patterns(context);
    patterns.add<MatchSizesToType>(context);
    llvm::SetVector<RegisteredOperationName> names;
    function.walk([&](ShapedDimOpInterface dim) { ops.insert(dim); });
    for (Operation *op : ops)
      if (auto name = op->getRegisteredInfo(); name && names.insert(*name))
        name->getCanonicalizationPatterns(patterns, context);
    context->getLoadedDialect<linalg::LinalgDialect>()
        ->getCanonicalizationPatterns(patterns);
    context->getLoadedDialect<tensor::TensorDialect>()
        ->getCanonicalizationPatterns(patterns);
    TypeKeeper keeper;
    GreedyRewriteConfig config;
    config.setListener(&keeper);
    config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps);
    return applyOpPatternsGreedily(ops.getArrayRef(), std::move(patterns),
                                   config);
  }

  func::FuncOp function;
  OpBuilder builder;
  bool isCalled;
  SizeAnalysis shapes{function};
  SmallVector<Operation *> casts;
};

struct InferShapesPass : impl::InferShapesPassBase<InferShapesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(refusePartitioned(module)))
      return signalPassFailure();
    auto &ops = getAnalysis<OpList>();
    auto called = ops.findCalledFunctions(module);
    bool mayBeDynamic = mayHaveDynamicOps(ops);
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal() &&
          failed(Refiner(function, called.contains(function.getNameAttr()))
                     .run(mayBeDynamic)))
        return signalPassFailure();
    if (!mayBeDynamic)
      markAnalysesPreserved<OpList>();
    setStage(module, "inferred");
  }
};

} // namespace
} // namespace serrate
