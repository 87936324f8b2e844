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
// Padding and then unpadding with the same offsets only clears the tokens past
// the width. A kernel would copy all tokens, but a mask fuses into other loops.
//
//===----------------------------------------------------------------------===//

#include "Analysis/SizeAnalysis.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_LOOKUPTOKENSPASS
#include "serrate/Passes.h.inc"

/// A token with fewer elements takes no more memory than its two indices.
static bool hasLargeTokens(RankedTensorType type, size_t leadingDims) {
  constexpr int64_t fewElements = 8;
  auto token = type.clone(type.getShape().drop_front(leadingDims));
  return !token.hasStaticShape() || token.getNumElements() >= fewElements;
}

static bool isWorthLookingUp(PaddedToJaggedOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getPadded().getType());
  Operation *source = op.getPadded().getDefiningOp();
  if (!type || !source || op.getOffsets().size() != 1 || !op.getMixedTotal() ||
      !isa<RankedTensorType>(op.getType()) || !op.getPadded().hasOneUse())
    return false;
  if (!hasLargeTokens(type, 2))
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

static bool keepsLargeTokensInPlace(JaggedSelectOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getValues().getType());
  return type && type == op.getType() && hasLargeTokens(type, 1) &&
         type.getElementType().isSignlessIntOrFloat() &&
         op.getOffsets() == op.getInto() && !op.getRows() && !op.getStarts();
}

/// The selections whose result has each token where the operand has it.
static DenseSet<Operation *> findMasks(ArrayRef<Operation *> selections) {
  DenseSet<Operation *> masks;
  std::map<Operation *, SizeAnalysis> analyses;
  for (Operation *each : selections) {
    auto op = cast<JaggedSelectOp>(each);
    auto function = op->getParentOfType<func::FuncOp>();
    if (!function || !keepsLargeTokensInPlace(op))
      continue;
    auto &sizes = analyses.try_emplace(function, function).first->second;
    if (sizes.getSize(op.getValues(), 0) == sizes.getSize(op.getResult(), 0))
      masks.insert(op);
  }
  return masks;
}

static Value mask(JaggedSelectOp op) {
  OpBuilder builder(op);
  OpEmitter emit(builder, op.getLoc());
  SmallVector<OpFoldResult> sizes = emit.sizesOf(op.getValues());
  Type element = getElementTypeOrSelf(op.getType());
  Value all =
      emit.fill(sizes[0], emit.identity(Combiner::And, builder.getI1Type()));
  auto kept = cast<JaggedSelectOp>(builder.clone(*op));
  kept.getValuesMutable().assign(all);
  kept.getResult().setType(
      RankedTensorType::get(op.getType().getDimSize(0), builder.getI1Type()));
  AffineMap entry = builder.getMultiDimIdentityMap(sizes.size());
  Value masked = emit.map(
      sizes, element, {kept.getResult(), op.getValues()},
      {entry.getMajorSubMap(1), entry}, [&](OpEmitter &at, ValueRange in) {
        return at.create<arith::SelectOp>(
            in[0], in[1],
            at.create<arith::ConstantOp>(builder.getZeroAttr(element)));
      });
  return emit.cast(masked, op.getType());
}

namespace {

struct LookUpTokensPass : impl::LookUpTokensPassBase<LookUpTokensPass> {
  LogicalResult rewrite() override {
    forEach<PaddedToJaggedOp>([&](PaddedToJaggedOp op) {
      replace(op, isWorthLookingUp(op) ? lookUp(op) : Value());
    });
    DenseSet<Operation *> masks = findMasks(findAll(isNameOf<JaggedSelectOp>));
    forEach<JaggedSelectOp>([&](JaggedSelectOp op) {
      replace(op, masks.erase(op) ? mask(op) : Value());
    });
    return success();
  }
};

} // namespace
} // namespace serrate
