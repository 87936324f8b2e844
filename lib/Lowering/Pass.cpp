//===- Pass.cpp - --serrate-lower -----------------------------------------===//

#include "IR/Attention.h"
#include "IR/LookupExpansion.h"
#include "Lowering/Core/Lowering.h"
#include "Lowering/Cuda/Attention.h"
#include "Lowering/Jit.h"
#include "Sharding/Halves.h"

#include "serrate/IR/Ops.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace serrate::lowering;

namespace serrate {

#define GEN_PASS_DEF_SERRATELOWER
#include "serrate/Lowering/Passes.h.inc"

static InFlightDiagnostic refuse(Operation *op) {
  return emitError(op->getLoc()) << "cannot lower '" << op->getName() << "'";
}

/// Runs the iterations of a `scf.forall` one after another.
static void sequentialize(IRRewriter &rewriter, scf::ForallOp op) {
  auto inserts = op.getTerminator().getYieldingOps();
  if (!llvm::all_of(inserts, llvm::IsaPred<tensor::ParallelInsertSliceOp>))
    return;
  auto buildBody = [&](OpBuilder &builder, Location loc, ValueRange indices,
                       ValueRange outputs) {
    IRMapping mapping;
    mapping.map(op.getInductionVars(), indices);
    mapping.map(op.getRegionOutArgs(), outputs);
    for (Operation &inner : op.getBody()->without_terminator())
      builder.clone(inner, mapping);
    for (Operation &original : inserts) {
      auto insert =
          cast<tensor::ParallelInsertSliceOp>(builder.clone(original, mapping));
      mapping.map(cast<tensor::ParallelInsertSliceOp>(original).getDest(),
                  tensor::InsertSliceOp::create(
                      builder, insert.getLoc(), insert.getSource(),
                      insert.getDest(), insert.getMixedOffsets(),
                      insert.getMixedSizes(), insert.getMixedStrides()));
      insert.erase();
    }
    scf::ValueVector updated;
    for (Value output : op.getRegionOutArgs())
      updated.push_back(mapping.lookup(output));
    return updated;
  };
  SmallVector<Value> lows = op.getLowerBound(rewriter),
                     highs = op.getUpperBound(rewriter),
                     steps = op.getStep(rewriter);
  rewriter.replaceOp(op, scf::buildLoopNest(rewriter, op.getLoc(), lows, highs,
                                            steps, op.getOutputs(), buildBody)
                             .results);
}

/// Puts an op in a region of its own. Its parts then read stored operands and
/// store their result, as the plan, which sees one op, takes for granted.
static void isolate(IRRewriter &rewriter, Operation *op) {
  auto region = scf::ExecuteRegionOp::create(rewriter, op->getLoc(),
                                             op->getResultTypes());
  op->replaceAllUsesWith(region);
  rewriter.createBlock(&region.getRegion());
  op->moveBefore(
      scf::YieldOp::create(rewriter, op->getLoc(), op->getResults()));
  rewriter.setInsertionPoint(op);
}

/// Rewrites the ops that upstream can express in simpler ones.
static void decomposeAggregates(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  function.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    // What stays as it was is reported when the lowering reaches it.
    if (auto split = dyn_cast<affine::AffineDelinearizeIndexOp>(op)) {
      std::ignore = affine::lowerAffineDelinearizeIndexOp(rewriter, split);
      return;
    }
    if (auto join = dyn_cast<affine::AffineLinearizeIndexOp>(op)) {
      std::ignore = affine::lowerAffineLinearizeIndexOp(rewriter, join);
      return;
    }
    if (auto loop = dyn_cast<scf::ForallOp>(op))
      return sequentialize(rewriter, loop);
    if (!isa<linalg::SoftmaxOp, linalg::PackOp, linalg::UnPackOp>(op) ||
        op->getNumResults() != 1 ||
        !isa<RankedTensorType>(op->getResultTypes()[0]))
      return;
    isolate(rewriter, op);
    if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op)) {
      if (Value parts = decomposeSoftmax(softmax))
        rewriter.replaceOp(op, parts);
    } else if (auto pack = dyn_cast<linalg::PackOp>(op)) {
      std::ignore = linalg::lowerPack(rewriter, pack);
    } else {
      std::ignore = linalg::lowerUnPack(rewriter, cast<linalg::UnPackOp>(op));
    }
  });
}

/// On a GPU, a sort is a network of elementwise kernels, and some attention is
/// products in cuBLAS on a block of queries at a time.
static void expandUnknownOps(func::FuncOp function, Target target) {
  constexpr int64_t maxScores = int64_t{1} << 26;
  IRRewriter rewriter(function.getContext());
  function.walk([&](Operation *op) {
    auto attention = dyn_cast<AttentionOp>(op);
    if (isBagOp(op) || (target == Target::Cuda && isa<SortOp>(op)))
      expandLookup(rewriter, op);
    else if (target == Target::Cuda && attention && isFasterWithBlas(attention))
      expandAttention(rewriter, attention, maxScores);
  });
}

/// Turns `affine.for` and `affine.if` into those of `scf`.
static LogicalResult lowerAffineControlFlow(func::FuncOp function) {
  auto find = [](affine::AffineYieldOp) { return WalkResult::interrupt(); };
  if (!function.walk(find).wasInterrupted())
    return success();
  ConversionTarget target(*function.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa<affine::AffineForOp, affine::AffineIfOp>(op) &&
           !(isa<affine::AffineYieldOp>(op) &&
             isa<scf::ForOp, scf::IfOp>(op->getParentOp()));
  });
  RewritePatternSet patterns(function.getContext());
  populateAffineToStdConversionPatterns(patterns);
  return applyPartialConversion(function, target, std::move(patterns));
}

/// Upstream writes log1p in terms of log, but only for a scalar.
static LogicalResult expandLog1p(func::FuncOp function) {
  auto rewrite = [&](auto hasType, auto populate) {
    SmallVector<Operation *> ops;
    function.walk([&](math::Log1pOp op) {
      if (hasType(op.getType()) && !getElementTypeOrSelf(op).isF64())
        ops.push_back(op);
    });
    if (ops.empty())
      return success();
    RewritePatternSet patterns(function.getContext());
    populate(patterns);
    return applyOpPatternsGreedily(
        ops, std::move(patterns),
        GreedyRewriteConfig().setStrictness(
            GreedyRewriteStrictness::ExistingAndNewOps));
  };
  if (failed(rewrite(llvm::IsaPred<RankedTensorType>,
                     linalg::populateElementwiseToLinalgConversionPatterns)))
    return failure();
  return rewrite(llvm::IsaPred<FloatType>, [](RewritePatternSet &patterns) {
    auto isLog1p = [](StringRef name) { return name.ends_with("log1p"); };
    populateMathF32ExpansionPatterns(patterns, isLog1p);
    populateMathPolynomialApproximationPatterns(patterns, isLog1p);
  });
}

static LogicalResult checkType(Operation *op, Type type, bool needsRank) {
  auto tensor = dyn_cast<TensorType>(type);
  if (!registerType(tensor ? tensor.getElementType() : type))
    return refuse(op) << ": " << type << " is not supported";
  if (!tensor)
    return success();
  auto ranked = dyn_cast<RankedTensorType>(type);
  if (!ranked)
    return needsRank ? refuse(op) << ": " << type << " needs a rank here"
                     : success();
  if (ranked.getRank() > maxRank)
    return refuse(op) << ": a tensor has more than " << maxRank
                      << " dimensions";
  uint64_t elements = 1;
  for (int64_t size : ranked.getShape())
    elements = llvm::SaturatingMultiply<uint64_t>(elements,
                                                  std::max<int64_t>(size, 1));
  if (elements > maxElements)
    return refuse(op) << ": " << type << " has more than 2^56 elements";
  return success();
}

/// Floats of 8 bits can be moved, but there is no arithmetic on them.
static bool computesOnSmallFloats(Operation *op) {
  auto isSmall = [](Type type) {
    auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
    return element && element.getWidth() == 8;
  };
  return (llvm::any_of(op->getOperandTypes(), isSmall) ||
          llvm::any_of(op->getResultTypes(), isSmall)) &&
         !isa<arith::ConstantOp, arith::SelectOp>(op) &&
         (isa_and_present<arith::ArithDialect, math::MathDialect>(
              op->getDialect()) ||
          isa<SegmentReduceOp, ScanOp, ScatterOp, AllReduceOp, ReduceScatterOp,
              linalg::SoftmaxOp>(op));
}

/// What the lowering takes for granted.
static LogicalResult checkOp(Operation *op) {
  if (computesOnSmallFloats(op))
    return refuse(op) << ": floats of 8 bits can only be moved";
  // A tensor's rank is known within a block, but an edge needs it declared.
  bool isEdge =
      isa_and_present<func::FuncDialect, scf::SCFDialect>(op->getDialect());
  SmallVector<Type> types(op->getResultTypes());
  if (isEdge)
    llvm::append_range(types, op->getOperandTypes());
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    if (!region.hasOneBlock() || region.front().empty() ||
        region.front().back().getNumSuccessors() != 0)
      return refuse(op) << ": it branches between blocks; use scf instead";
    llvm::append_range(types, region.getArgumentTypes());
  }
  return success(llvm::all_of(types, [&](Type type) {
    return succeeded(checkType(op, type, isEdge));
  }));
}

static LogicalResult checkLayouts(func::FuncOp entry,
                                  ArrayRef<ArgumentLayout> layouts) {
  for (auto [argument, layout] : llvm::zip(entry.getArguments(), layouts)) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!layout.empty() &&
        !std::ranges::is_permutation(
            llvm::to_vector(llvm::seq<size_t>(type ? type.getRank() : 0)),
            llvm::map_to_vector(layout, [](StoredDimension stored) {
              return stored.dimension;
            })))
      return emitError(entry.getLoc())
             << "the layout of argument " << argument.getArgNumber()
             << " must name each of its dimensions once";
  }
  return success();
}

LogicalResult lowerToLlvm(ModuleOp module, Target target, bool profiles,
                          const CallOptions &calls) {
  if (target != Target::Cpu &&
      (calls.isInterruptible || !calls.layouts.empty()))
    return emitError(module.getLoc(),
                     "only the CPU takes layouts and interruptions");
  module.getContext()
      ->loadDialect<LLVM::LLVMDialect, affine::AffineDialect,
                    arith::ArithDialect, linalg::LinalgDialect,
                    math::MathDialect, scf::SCFDialect,
                    tensor::TensorDialect>();
  if (target == Target::Cuda)
    module.getContext()->loadDialect<gpu::GPUDialect, NVVM::NVVMDialect>();
  SmallVector<func::FuncOp> entries;
  for (Operation &op : module.getOps()) {
    if (isa<MeshOp>(op))
      continue;
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function)
      return refuse(&op) << " at the top level of a module";
    if (failed(lowerAffineControlFlow(function)))
      return failure();
    expandUnknownOps(function, target);
    decomposeAggregates(function);
    WalkResult checked = function->walk<WalkOrder::PreOrder>(
        [&](Operation *nested) { return WalkResult(checkOp(nested)); });
    if (checked.wasInterrupted() || failed(expandLog1p(function)))
      return failure();
    if (!function.isExternal() &&
        (function.isPublic() || function.getName() == "main"))
      entries.push_back(function);
  }

  OwningOpRef<ModuleOp> output = ModuleOp::create(module.getLoc());
  Lowering lowering(*output, target, profiles);
  if (target == Target::Cuda)
    for (auto function : module.getOps<func::FuncOp>()) {
      sinkScalars(function);
      lowering.residence.analyze(function);
    }
  lowering.emitter.isInterruptible = calls.isInterruptible;
  for (func::FuncOp function : entries) {
    ArrayRef<ArgumentLayout> layouts;
    if (function.getName() == "main")
      layouts = calls.layouts;
    if (failed(checkLayouts(function, layouts)))
      return failure();
    lowering.storage.add(function, layouts);
    lowerEntryPoint(lowering, function, layouts);
  }
  if (lowering.hasFailed())
    return failure();
  // CUDA passes a kernel up to 4 KiB.
  constexpr size_t maxParameters = 512;
  if (const auto &emitter = lowering.emitter;
      emitter.mostParameters > maxParameters)
    return emitError(emitter.widestKernel.value_or(module.getLoc()))
           << "a CUDA kernel takes up to " << maxParameters
           << " tensors, scalars and checks, and this one needs "
           << emitter.mostParameters;
  module.getBodyRegion().takeBody(output->getBodyRegion());
  module->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  return success();
}

/// Reads "0?:1". What is no number names no dimension, which is reported later.
static ArgumentLayout parseLayout(StringRef text) {
  ArgumentLayout layout;
  for (StringRef word : llvm::split(text, ':')) {
    StoredDimension stored{SIZE_MAX, word.consume_back("?")};
    std::ignore = word.getAsInteger(10, stored.dimension);
    layout.push_back(stored);
  }
  return text == "-" ? ArgumentLayout() : layout;
}

namespace {
struct LowerPass : impl::SerrateLowerBase<LowerPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<scf::SCFDialect>();
    if (target == Target::Cuda)
      registry.insert<gpu::GPUDialect, NVVM::NVVMDialect>();
  }

  void runOnOperation() override {
    CallOptions calls{interruptible};
    for (const std::string &text : layouts)
      calls.layouts.push_back(parseLayout(text));
    if (failed(lowerToLlvm(getOperation(), target, /*profiles=*/false, calls)))
      signalPassFailure();
  }
};
} // namespace

} // namespace serrate
