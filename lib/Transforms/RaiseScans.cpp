//===- RaiseScans.cpp - Reductions that are scans -------------------------===//

#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_RAISESCANSPASS
#include "serrate/Passes.h.inc"

/// The combiner, if all that the body does is fold its first input into its
/// only output.
static std::optional<Combiner> matchPlainReduction(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  if (op->getNumResults() != 1 || op.getNumDpsInputs() < 1 ||
      !llvm::hasNItems(body, 2) || op.getNumReductionLoops() == 0)
    return std::nullopt;
  Operation &step = body.front();
  std::array<Value, 2> operands{body.getArgument(0),
                                body.getArguments().back()};
  if (body.back().getOperand(0).getDefiningOp() != &step ||
      step.getNumOperands() != 2 ||
      !std::is_permutation(operands.begin(), operands.end(),
                           llvm::to_vector(step.getOperands()).begin()))
    return std::nullopt;
  return getCombiner(&step);
}

/// For a reduction over a window that covers all earlier, or later, entries.
static Value raiseScan(linalg::LinalgOp op) {
  auto pad = op->getOperand(0).getDefiningOp<tensor::PadOp>();
  std::optional<Combiner> combiner =
      pad ? matchPlainReduction(op) : std::nullopt;
  if (!combiner || op.getNumReductionLoops() != 1 ||
      pad.getSourceType() != op->getResult(0).getType() ||
      !pad.getConstantPaddingValue() ||
      !isIdentity(pad.getConstantPaddingValue(), *combiner) ||
      !isIdentity(op.getDpsInits()[0], *combiner))
    return {};
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  AffineExpr window = getAffineDimExpr(reductions[0], op.getContext());
  int64_t width = op.getStaticLoopRanges()[reductions[0]];
  if (ShapedType::isDynamic(width) || width == 0)
    return {};
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  std::optional<unsigned> scanned;
  for (auto [dim, read, written, low, high] :
       llvm::enumerate(maps[0].getResults(), maps.back().getResults(),
                       pad.getStaticLow(), pad.getStaticHigh())) {
    if (read == written && low == 0 && high == 0)
      continue;
    if (scanned || (read != written + window && read != window + written) ||
        width != pad.getSourceType().getDimSize(dim) ||
        std::min(low, high) != 0 || std::max(low, high) != width - 1)
      return {};
    scanned = dim;
  }
  if (!scanned)
    return {};
  OpBuilder builder(op);
  return ScanOp::create(builder, op.getLoc(), *combiner, pad.getSource(),
                        *scanned, pad.getStaticLow()[*scanned] == 0);
}

namespace {

struct RaiseScansPass : impl::RaiseScansPassBase<RaiseScansPass> {
  LogicalResult rewrite() override {
    if (!findAll(isNameOf<tensor::PadOp>).empty())
      forEach<linalg::LinalgOp>(
          [&](linalg::LinalgOp op) { replace(op, raiseScan(op)); });
    return success();
  }
};

} // namespace
} // namespace serrate
