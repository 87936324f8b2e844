//===- LookUpTokens.cpp - Unpadding that reads only its tokens ------------===//
//
// A kernel unpads a tensor that is stored whole. If that is only a broadcast or
// a lookup, storing it would cost far more than its tokens do:
//
//   %padded = linalg.broadcast ins(%ofRow) dimensions = [1]
//   %tokens = serrate.padded_to_jagged %padded offsets [%offsets]
//
// So only each entry's row and position are unpadded, and a gather reads there.
// This follows partitioning, which could not tell that no row is elsewhere.
//
//===----------------------------------------------------------------------===//

#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_LOOKUPTOKENSPASS
#include "serrate/Passes.h.inc"

static bool isWorthLookingUp(PaddedToJaggedOp op) {
  // A token with fewer elements takes no more memory than its two indices.
  constexpr int64_t fewElements = 8;
  auto type = dyn_cast<RankedTensorType>(op.getPadded().getType());
  Operation *source = op.getPadded().getDefiningOp();
  if (!type || !source || op.getOffsets().size() != 1 || !op.getMixedTotal() ||
      !isa<RankedTensorType>(op.getType()) || !op.getPadded().hasOneUse())
    return false;
  if (auto trailing = type.clone(type.getShape().drop_front(2));
      trailing.hasStaticShape() && trailing.getNumElements() < fewElements)
    return false;
  auto loops = dyn_cast<linalg::LinalgOp>(source);
  return loops ? loops.isAllParallelLoops() && loops.getNumDpsInputs() == 1 &&
                     llvm::hasSingleElement(*loops.getBlock())
               : isa<GatherOp>(source);
}

static Value lookUp(PaddedToJaggedOp op) {
  OpBuilder builder(op);
  OpEmitter emit(builder, op.getLoc());
  Type word = builder.getI64Type();
  auto type = cast<RankedTensorType>(op.getType());
  SmallVector<OpFoldResult> sizes = emit.sizesOf(op.getPadded());
  SmallVector<Value> indices;
  for (unsigned dim : {0, 1}) {
    // A token that is in no row gets 0, and so an index that gives zeros.
    Value counted = emit.map(ArrayRef(sizes).take_front(2), word, {}, {},
                             [&](OpEmitter &at, ValueRange) {
                               Value index = at.create<linalg::IndexOp>(dim);
                               return at.convert(
                                   at.value(at.add(index, at.index(1))), word);
                             });
    auto unpadded = cast<PaddedToJaggedOp>(builder.clone(*op));
    unpadded.getPaddedMutable().assign(counted);
    unpadded.getResult().setType(
        RankedTensorType::get(type.getDimSize(0), word));
    indices.push_back(
        emit.map(emit.sizesOf(unpadded), word, unpadded.getResult(), {},
                 [&](OpEmitter &at, ValueRange in) {
                   return at.create<arith::SubIOp>(
                       in[0], at.identity(Combiner::Product, word));
                 }));
  }
  SmallVector<int64_t> dims{-1, -1};
  llvm::append_range(dims, llvm::seq<int64_t>(1, type.getRank()));
  return emit.create<GatherOp>(type, op.getPadded(), indices, dims,
                               ArrayRef<int64_t>{0});
}

namespace {

struct LookUpTokensPass : impl::LookUpTokensPassBase<LookUpTokensPass> {
  LogicalResult rewrite() override {
    forEach<PaddedToJaggedOp>([&](PaddedToJaggedOp op) {
      replace(op, isWorthLookingUp(op) ? lookUp(op) : Value());
    });
    return success();
  }
};

} // namespace
} // namespace serrate
