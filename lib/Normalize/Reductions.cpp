//===- Reductions.cpp - Scans, and padding that need not be built ---------===//

#include "IR/JaggedCuts.h"
#include "Normalize/Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

std::optional<Combiner> matchPlainReduction(linalg::LinalgOp op) {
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

Value raiseScan(linalg::LinalgOp op) {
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
  int64_t reach = op.getStaticLoopRanges()[reductions[0]] - 1;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  std::optional<unsigned> scanned;
  for (auto [dim, read, written, low, high] :
       llvm::enumerate(maps[0].getResults(), maps.back().getResults(),
                       pad.getStaticLow(), pad.getStaticHigh())) {
    if (read == written && low == 0 && high == 0)
      continue;
    if (scanned || (read != written + window && read != window + written) ||
        reach != pad.getSourceType().getDimSize(dim) - 1 || reach < 0 ||
        std::min(low, high) != 0 || std::max(low, high) != reach)
      return {};
    scanned = dim;
  }
  if (!scanned)
    return {};
  OpBuilder builder(op);
  return ScanOp::create(builder, op.getLoc(), *combiner, pad.getSource(),
                        *scanned, pad.getStaticLow()[*scanned] == 0);
}

/// The padding of one level of ranked values, that `value` is the result of.
static JaggedToPaddedOp matchPadding(Value value) {
  auto padding = value.getDefiningOp<JaggedToPaddedOp>();
  bool matches = padding && padding.getOffsets().size() == 1 &&
                 padding.getValues().getType().hasRank() &&
                 padding.getType().hasRank() &&
                 isa<RankedTensorType>(padding.getOffsets()[0].getType());
  return matches ? padding : JaggedToPaddedOp();
}

static std::pair<Value, IntegerAttr> getWidth(JaggedToPaddedOp padding) {
  if (!padding.getWidths().empty())
    return {padding.getWidths()[0], {}};
  return {{}, Builder(padding).getI64IntegerAttr(padding.getStaticWidths()[0])};
}

Value fuseUnpadding(PaddedToJaggedOp op) {
  JaggedToPaddedOp padding = matchPadding(op.getPadded());
  if (!padding || op.getOffsets().size() != 1)
    return {};
  Value from = padding.getOffsets()[0], into = op.getOffsets()[0];
  // Rows that grow would take in some of the padding.
  if (getElementTypeOrSelf(from) != getElementTypeOrSelf(into) ||
      (RowSource::of(from) != RowSource::of(into) &&
       !isIdentity(padding.getPadding(), Combiner::Sum)))
    return {};
  OpBuilder builder(op);
  auto [width, staticWidth] = getWidth(padding);
  return JaggedSelectOp::create(builder, op.getLoc(), op.getType(),
                                padding.getValues(), from, into, Value(),
                                Value(), width, staticWidth, op.getTotal(),
                                op.getStaticTotalAttr());
}

/// Combines into each reduced row the padding that would have followed it.
static Value addPadding(Emitter &emit, Value rows, JaggedToPaddedOp padding,
                        Combiner combiner) {
  SmallVector<OpFoldResult> sizes = emit.sizesOf(rows);
  Value offsets = padding.getOffsets()[0];
  Value width = emit.value(padding.getMixedWidths()[0]);
  Value filler = padding.getPadding();
  AffineMap all = emit.builder.getMultiDimIdentityMap(sizes.size());
  AffineMap row = all.getMajorSubMap(1);
  return emit.map(
      sizes, filler.getType(),
      {rows, emit.slice(offsets, emit.index(0), sizes[0]),
       emit.slice(offsets, emit.index(1), sizes[0])},
      {all, row, row}, [&](Emitter &inner, ValueRange in) -> Value {
        Value length = inner.convert(inner.create<arith::SubIOp>(in[2], in[1]),
                                     width.getType());
        Value term = filler;
        if (combiner == Combiner::Sum) {
          Value count =
              inner.convert(inner.value(inner.subtract(width, length)),
                            inner.builder.getI64Type());
          term = inner.combine(Combiner::Product, filler,
                               convertScalarToDtype(inner.builder, inner.loc,
                                                    count, filler.getType(),
                                                    false));
        }
        return inner.create<arith::SelectOp>(
            inner.less(length, width), inner.combine(combiner, in[0], term),
            in[0]);
      });
}

void fusePaddedReduction(linalg::LinalgOp op) {
  JaggedToPaddedOp padding = matchPadding(op->getOperand(0));
  std::optional<Combiner> combiner =
      padding ? matchPlainReduction(op) : std::nullopt;
  if (!combiner || op.getNumDpsInputs() != 1)
    return;
  AffineMap map = op.getIndexingMapsArray()[0];
  if (!map.isPermutation() ||
      op.getIteratorTypesArray()[map.getDimPosition(1)] !=
          utils::IteratorType::reduction)
    return;
  if (!llvm::is_contained({Combiner::Sum, Combiner::Max, Combiner::Min},
                          *combiner))
    return;
  SegmentKind kind = *combiner == Combiner::Sum   ? SegmentKind::Sum
                     : *combiner == Combiner::Max ? SegmentKind::Max
                                                  : SegmentKind::Min;
  OpBuilder builder(op);
  Emitter emit(builder, op.getLoc());
  SmallVector<int64_t> shape(padding.getType().getShape());
  shape.erase(shape.begin() + 1);
  auto [width, staticWidth] = getWidth(padding);
  Value rows = emit.create<SegmentReduceOp>(
      padding.getType().clone(shape), kind, padding.getValues(),
      padding.getOffsets()[0], width, staticWidth);
  if (!isIdentity(padding.getPadding(), *combiner))
    rows = addPadding(emit, rows, padding, *combiner);
  op->setOperand(0, emit.addUnitDims(rows, 1));
  if (padding->use_empty())
    padding.erase();
}

} // namespace serrate
