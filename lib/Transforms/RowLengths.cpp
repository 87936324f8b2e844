//===- RowLengths.cpp - How much of each padded row is computed -----------===//
//
// A softmax whose keys are all masked gives its padding a weight too. So a row
// that may have such a query is computed in full, and a check finds any other.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Unpadder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using Predicate = arith::CmpIPredicate;

namespace serrate {

static Value getWidth(OpEmitter &emit, const Unpadder &unpadder) {
  auto [padded, dim] = unpadder.analysis.width;
  return emit.convert(emit.value(unpadder.getSize(emit, padded, dim)),
                      emit.builder.getI64Type());
}

/// The position after each row's last entry, or 0 if all are masked. With
/// `Min`, its first position that is masked.
static Value findInMask(OpEmitter &emit, const RowEnds &ends,
                        Combiner combiner) {
  Type word = emit.builder.getI64Type();
  bool isLast = combiner == Combiner::Max;
  return emit.reduce(
      ends.source.root, 1, combiner, word,
      [&](OpEmitter &at, ValueRange entry) {
        Value masked =
            at.create<arith::ConstantOp>(cast<TypedAttr>(ends.masked));
        Value counts =
            isa<FloatAttr>(ends.masked)
                ? Value(at.create<arith::CmpFOp>(
                      isLast ? arith::CmpFPredicate::UNE
                             : arith::CmpFPredicate::OEQ,
                      entry[0], masked))
                : at.create<arith::CmpIOp>(
                      isLast ? Predicate::ne : Predicate::eq, entry[0], masked);
        OpFoldResult position =
            at.add(at.create<linalg::IndexOp>(1).getResult(), at.index(isLast));
        return at.create<arith::SelectOp>(
            counts, at.convert(at.value(position), word),
            at.identity(isLast ? Combiner::Sum : combiner, word));
      });
}

Value buildLengths(OpEmitter &emit, const Unpadder &unpadder,
                   const RowEnds &ends) {
  const PaddingAnalysis &analysis = unpadder.analysis;
  Value root = ends.source.root;
  Type word = emit.builder.getI64Type();
  OpFoldResult rows = emit.sizesOf(root)[0];
  SmallVector<Value> inputs{root};
  bool isOffsets = !ends.masked && !ends.source.isLengths;
  if (ends.masked) {
    inputs[0] = findInMask(emit, ends, Combiner::Max);
    if (!analysis.peaks.empty())
      inputs.push_back(findInMask(emit, ends, Combiner::Min));
  } else if (isOffsets) {
    rows = emit.subtract(rows, emit.index(1));
    inputs = {emit.slice(root, emit.index(1), rows),
              emit.slice(root, emit.index(0), rows)};
  }
  bool masksQueries = llvm::any_of(analysis.peaks, [&](const auto &peak) {
    return !analysis.getLowQueries(peak).empty();
  });
  Value width = getWidth(emit, unpadder);
  // `--serrate-fuse-padding` would have to convert offsets of two types.
  Type element = analysis.offsetType ? analysis.offsetType : word;
  return emit.map(rows, element, inputs, {}, [&](OpEmitter &at, ValueRange in) {
    Value length = at.convert(
        isOffsets ? at.create<arith::SubIOp>(in[0], in[1]) : in[0], word);
    Value zero = at.identity(Combiner::Sum, word);
    Value isCut = at.create<arith::CmpIOp>(Predicate::sgt, length, zero);
    // A causal query has no key if the first is masked, nor has one in a hole
    // if queries are masked too.
    if (ends.masked && !analysis.peaks.empty())
      isCut = at.combine(
          Combiner::And, isCut,
          masksQueries ? at.create<arith::CmpIOp>(Predicate::sge, in[1], length)
                       : at.create<arith::CmpIOp>(Predicate::sgt, in[1], zero));
    return at.convert(at.create<arith::SelectOp>(
                          isCut, at.combine(Combiner::Min, length, width),
                          analysis.needsAnEntry ? width : zero),
                      element);
  });
}

void checkPeak(const Unpadder &unpadder, const PaddingAnalysis::Peak &peak) {
  linalg::LinalgOp op = peak.op;
  OpBuilder builder(op);
  builder.setInsertionPointAfter(op);
  OpEmitter emit(builder, op.getLoc());
  Value peaks = op->getResult(0), width = getWidth(emit, unpadder);
  RowLayout layout = unpadder.getLayout(*op.getDpsInitOperand(0));
  unsigned row = findDim(getLoops(op, *op.getDpsInitOperand(0)), peak.loops.row)
                     .value_or(0);
  auto type = cast<ShapedType>(peaks.getType());
  SmallVector<OpFoldResult> sizes;
  for (unsigned dim : llvm::seq<unsigned>(type.getRank()))
    sizes.push_back(unpadder.getSize(emit, peaks, dim));
  AffineMap all = builder.getMultiDimIdentityMap(sizes.size());
  emit.map(
      sizes, builder.getI1Type(), {peaks, unpadder.lengths},
      {all, all.getSliceMap(row, 1)}, [&](OpEmitter &at, ValueRange in) {
        Value length = at.convert(in[1], width.getType());
        // A NaN passes, since it is the result either way.
        Value holds =
            at.combine(Combiner::Or,
                       at.create<arith::CmpIOp>(Predicate::eq, length, width),
                       at.create<arith::CmpFOp>(
                           arith::CmpFPredicate::UGT, in[0],
                           at.create<arith::ConstantOp>(builder.getFloatAttr(
                               type.getElementType(), peak.least))));
        for (unsigned dim : layout.widths)
          holds = at.combine(
              Combiner::Or, holds,
              at.create<arith::CmpIOp>(
                  Predicate::sge,
                  at.convert(at.create<linalg::IndexOp>(dim), length.getType()),
                  length));
        at.create<cf::AssertOp>(
            holds, "all keys of a query are masked, so its result depends on "
                   "the padding; use --keep-padding");
        return holds;
      });
}

} // namespace serrate
