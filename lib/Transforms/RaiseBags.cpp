//===- RaiseBags.cpp - Lookups that are pooled, as one op -----------------===//
//
//   %rows = serrate.gather %table[%ids] dims [-1, 1] index_dims [0]
//   %bags = serrate.segment_reduce sum %rows offsets [%offsets]
//
// becomes
//
//   %bags = serrate.pool %table[%ids] offsets [%offsets]
//
//===----------------------------------------------------------------------===//

#include "IR/Stage.h"
#include "IR/Target.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_RAISEBAGSPASS
#include "serrate/Passes.h.inc"

/// Whether a gather or a scatter takes whole rows, at one vector of ids.
template <typename Op>
static bool takesRows(Op op) {
  ArrayRef<int64_t> dims = op.getDims();
  return op.getIndexDims() == ArrayRef<int64_t>{0} && dims[0] == -1 &&
         llvm::equal(dims.drop_front(),
                     llvm::seq<int64_t>(1, std::ssize(dims)));
}

namespace {

/// Rows that may have been widened, and then each multiplied by a weight.
struct WeighedRows {
  Value rows, weights;
};

} // namespace

/// Looks through one elementwise op, if it does nothing else.
static bool stepBack(WeighedRows &found) {
  auto op = found.rows.getDefiningOp<linalg::LinalgOp>();
  if (!op || op->getNumResults() != 1 ||
      !op.getIndexingMapsArray().back().isIdentity())
    return false;
  auto getInput = [&](Value entry, bool isWeight) -> Value {
    if (auto widened = entry.getDefiningOp<arith::ExtFOp>();
        widened && !isWeight)
      entry = widened.getIn();
    auto argument = dyn_cast<BlockArgument>(entry);
    if (!argument || argument.getOwner() != op.getBlock())
      return {};
    OpOperand *input = op.getMatchingOpOperand(argument);
    AffineMap all = op.getIndexingMapsArray().back();
    return op.getMatchingIndexingMap(input) ==
                   (isWeight ? all.getMajorSubMap(1) : all)
               ? input->get()
               : Value();
  };
  Value yielded = op.getBlock()->back().getOperand(0);
  if (!llvm::all_of(op.getBlock()->without_terminator(),
                    llvm::IsaPred<arith::MulFOp, arith::ExtFOp>))
    return false;
  if (Value rows = getInput(yielded, /*isWeight=*/false)) {
    found.rows = rows;
    return true;
  }
  auto product = yielded.getDefiningOp<arith::MulFOp>();
  if (!product || found.weights)
    return false;
  for (unsigned side : {0, 1}) {
    Value rows = getInput(product->getOperand(side), /*isWeight=*/false);
    Value weights = getInput(product->getOperand(1 - side), /*isWeight=*/true);
    if (rows && weights) {
      found = {rows, weights};
      return true;
    }
  }
  return false;
}

/// The op of this type that made the rows, and their weights if any.
template <typename Op>
static std::pair<Op, Value> findSource(Value rows) {
  WeighedRows found{rows, {}};
  constexpr int maxSteps = 4;
  for (int step = 0; step < maxSteps && stepBack(found); ++step)
    ;
  Type element = getElementTypeOrSelf(rows);
  if (!isa<RankedTensorType>(rows.getType()) ||
      !isa<RankedTensorType>(found.rows.getType()) ||
      !(element.isSignlessIntOrIndex() || element.isF16() || element.isBF16() ||
        element.isF32() || element.isF64()) ||
      (isa<FloatType>(element) &&
       getElementTypeOrSelf(found.rows).getIntOrFloatBitWidth() < 16) ||
      (found.weights && getElementTypeOrSelf(found.weights) != element))
    return {};
  return {found.rows.getDefiningOp<Op>(), found.weights};
}

namespace {

struct RaiseBagsPass : impl::RaiseBagsPassBase<RaiseBagsPass> {
  void raise(SegmentReduceOp op) {
    auto [gather, weights] = findSource<GatherOp>(op.getValues());
    if (!gather || !takesRows(gather) || op.getKind() != SegmentKind::Sum ||
        op.getMixedWidth() || !op.getOffsets().getType().hasRank() ||
        !op.getType().hasRank())
      return;
    OpBuilder builder(op);
    replace(op, PoolOp::create(builder, op.getLoc(), op.getType(),
                               gather.getTable(), gather.getIndices()[0],
                               op.getOffsets(), weights)
                    .getResult());
  }

  void raise(ScatterOp op) {
    auto [repeat, weights] = findSource<RepeatRowsOp>(op.getUpdates());
    if (!repeat || !takesRows(op) || op.getCombiner() != Combiner::Sum ||
        getElementTypeOrSelf(repeat) != getElementTypeOrSelf(op.getInput()))
      return;
    OpBuilder builder(op);
    replace(op, UnpoolOp::create(builder, op.getLoc(), op.getInput(),
                                 op.getIndices()[0], repeat.getOffsets(),
                                 repeat.getInput(), weights)
                    .getResult());
  }

  LogicalResult rewrite() override {
    if (!targetHasOp(getOperation(), "route"))
      return success();
    forEach<SegmentReduceOp>([&](SegmentReduceOp op) { raise(op); });
    forEach<ScatterOp>([&](ScatterOp op) { raise(op); });
    return success();
  }
};

} // namespace
} // namespace serrate
