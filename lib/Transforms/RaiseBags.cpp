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
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_RAISEBAGSPASS
#include "serrate/Passes.h.inc"

/// Whether a gather or a scatter takes whole rows, at ids of this rank.
template <typename Op>
static bool takesRows(Op op, int64_t rank) {
  ArrayRef<int64_t> dims = op.getDims();
  return llvm::equal(op.getIndexDims(), llvm::seq(rank)) && dims[0] == -1 &&
         llvm::equal(dims.drop_front(),
                     llvm::seq<int64_t>(rank, rank + std::ssize(dims) - 1));
}

/// Bags of one length have a matrix of ids, and so a reshape between the lookup
/// and the bags. Skips one that changes only the first dimension, and gives the
/// rank of the ids.
template <typename Reshape>
static int64_t skipFlattening(Value &rows) {
  auto op = rows.getDefiningOp<Reshape>();
  if (!op || op.getReassociationIndices().empty())
    return 1;
  SmallVector<ReassociationIndices, 4> groups = op.getReassociationIndices();
  if (llvm::any_of(llvm::drop_begin(groups),
                   [](auto &group) { return group.size() > 1; }))
    return 1;
  rows = op.getSrc();
  return std::ssize(groups[0]);
}

static Value flattenIds(OpBuilder &builder, Value ids, int64_t rank) {
  if (rank == 1)
    return ids;
  return tensor::CollapseShapeOp::create(
      builder, ids.getLoc(), ids,
      ArrayRef<ReassociationIndices>{llvm::to_vector<2>(llvm::seq(rank))});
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

/// The rows before they were weighed, and their weights if any.
static std::optional<WeighedRows> findSource(Value rows) {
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
  return found;
}

namespace {

struct RaiseBagsPass : impl::RaiseBagsPassBase<RaiseBagsPass> {
  void raise(SegmentReduceOp op) {
    std::optional<WeighedRows> source = findSource(op.getValues());
    if (!source)
      return;
    int64_t rank = skipFlattening<tensor::CollapseShapeOp>(source->rows);
    auto gather = source->rows.getDefiningOp<GatherOp>();
    if (!gather || !takesRows(gather, rank) ||
        op.getKind() != SegmentKind::Sum || op.getMixedWidth() ||
        !op.getOffsets().getType().hasRank() || !op.getType().hasRank())
      return;
    OpBuilder builder(op);
    Value ids = flattenIds(builder, gather.getIndices()[0], rank);
    replace(op, PoolOp::create(builder, op.getLoc(), op.getType(),
                               gather.getTable(), ids, op.getOffsets(),
                               source->weights)
                    .getResult());
  }

  void raise(ScatterOp op) {
    Value updates = op.getUpdates();
    int64_t rank = skipFlattening<tensor::ExpandShapeOp>(updates);
    std::optional<WeighedRows> source = findSource(updates);
    auto repeat = source ? source->rows.getDefiningOp<RepeatRowsOp>() : nullptr;
    if (!repeat || !takesRows(op, rank) || op.getCombiner() != Combiner::Sum ||
        getElementTypeOrSelf(repeat) != getElementTypeOrSelf(op.getInput()))
      return;
    OpBuilder builder(op);
    Value ids = flattenIds(builder, op.getIndices()[0], rank);
    replace(op, UnpoolOp::create(builder, op.getLoc(), op.getInput(), ids,
                                 repeat.getOffsets(), repeat.getInput(),
                                 source->weights)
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
