//===- FusePadding.cpp - Padded tensors that need not be built ------------===//
//
// A sum over the width of a padded tensor,
//
//   %padded = serrate.jagged_to_padded %values, %offsets ...
//   %sums = linalg.reduce ins(%padded ...) dimensions = [1]
//
// reads the values instead, and adds the filler once for each missing entry:
//
//   %rows = serrate.segment_reduce sum %values, %offsets ...
//   %sums = linalg.generic ... ins(%rows ...)
//
// Unpadding a padded tensor likewise becomes a `serrate.jagged_select`.
//
//===----------------------------------------------------------------------===//

#include "Sharding/Halves.h"
#include "Transforms/PaddedExpression.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

#define GEN_PASS_DEF_FUSEPADDINGPASS
#include "serrate/Passes.h.inc"

using namespace padding;

/// The two forms in which an op takes a width or a total.
static std::pair<Value, IntegerAttr> toOperand(OpEmitter &emit,
                                               OpFoldResult size) {
  if (!size || isa<Value>(size))
    return {dyn_cast_if_present<Value>(size), {}};
  return {{}, emit.builder.getI64IntegerAttr(*getConstantIntValue(size))};
}

/// Combines `count` times the filler into `value`.
static Value addFillers(OpEmitter &emit, Combiner combiner, Value value,
                        Value filler, OpFoldResult count) {
  Type type = filler.getType();
  if (combiner == Combiner::Sum) {
    auto to = [&](Value scalar, Type target) {
      return convertScalarToDtype(emit.builder, emit.loc, scalar, target,
                                  false);
    };
    bool isFloat = isa<FloatType>(type);
    Type wide = isFloat ? Type(emit.builder.getF64Type()) : type;
    Value times = emit.convert(emit.value(count),
                               isFloat ? emit.builder.getI64Type() : type);
    filler =
        to(emit.combine(Combiner::Product, to(filler, wide), to(times, wide)),
           type);
  }
  return emit.create<arith::SelectOp>(emit.less(emit.index(0), count),
                                      emit.combine(combiner, value, filler),
                                      value);
}

/// Reduces the innermost level, as if it had been padded to `width`.
static JaggedSource reduceLevel(OpEmitter &emit, JaggedSource jagged,
                                Value offsets, OpFoldResult width,
                                Combiner combiner) {
  auto type = cast<RankedTensorType>(jagged.values.getType());
  SmallVector<int64_t> shape(type.getShape());
  shape[0] = cast<ShapedType>(offsets.getType()).getDimSize(0);
  shape[0] -= ShapedType::isStatic(shape[0]);
  SegmentKind kind = combiner == Combiner::Sum   ? SegmentKind::Sum
                     : combiner == Combiner::Max ? SegmentKind::Max
                                                 : SegmentKind::Min;
  auto [dynamicWidth, staticWidth] = toOperand(emit, width);
  Value rows =
      emit.create<SegmentReduceOp>(type.clone(shape), kind, jagged.values,
                                   offsets, dynamicWidth, staticWidth);
  if (isIdentity(jagged.filler, combiner))
    return {rows, jagged.filler};

  SmallVector<OpFoldResult> sizes = emit.sizesOf(rows);
  sizes[0] = emit.subtract(emit.sizesOf(offsets)[0], emit.index(1));
  AffineMap all = emit.builder.getMultiDimIdentityMap(sizes.size());
  AffineMap row = all.getMajorSubMap(1);
  Type element = type.getElementType();
  Value filled =
      emit.map(sizes, element,
               {rows, emit.slice(offsets, emit.index(0), sizes[0]),
                emit.slice(offsets, emit.index(1), sizes[0])},
               {all, row, row}, [&](OpEmitter &inner, ValueRange in) {
                 Value length =
                     inner.convert(inner.create<arith::SubIOp>(in[2], in[1]),
                                   inner.builder.getIndexType());
                 return addFillers(inner, combiner, in[0], jagged.filler,
                                   inner.subtract(width, length));
               });
  return {filled, addFillers(emit, combiner, emit.identity(combiner, element),
                             jagged.filler, width)};
}

static Value padLevel(OpEmitter &emit, JaggedSource jagged, Value offsets,
                      OpFoldResult width) {
  auto type = cast<RankedTensorType>(jagged.values.getType());
  auto [staticWidths, widths] = decomposeMixedValues(width);
  SmallVector<int64_t> shape(type.getShape());
  shape[0] = staticWidths[0];
  int64_t entries = cast<ShapedType>(offsets.getType()).getDimSize(0);
  shape.insert(shape.begin(), entries - ShapedType::isStatic(entries));
  return emit.create<JaggedToPaddedOp>(type.clone(shape), jagged.values,
                                       offsets, widths, staticWidths,
                                       jagged.filler);
}

/// The combiner of `serrate.segment_reduce` that can stand in for `step`.
static std::optional<Combiner> getSegmentCombiner(Operation *step, Value init) {
  using enum Combiner;
  std::optional<Combiner> combiner = getCombiner(step);
  if (!combiner || llvm::is_contained({Sum, Max, Min}, *combiner))
    return combiner;
  // A row of NaNs would give NaN only if the initial value were one too.
  auto initial = dyn_cast_or_null<FloatAttr>(getSplatValue(init));
  bool skipsNaNs = initial && !initial.getValue().isNaN();
  bool isBit = getElementTypeOrSelf(init).isInteger(1);
  if (combiner == UMax || (combiner == MaxNum && skipsNaNs) ||
      (combiner == Or && isBit))
    return Max;
  if (combiner == UMin || (combiner == MinNum && skipsNaNs) ||
      (combiner == And && isBit))
    return Min;
  return std::nullopt;
}

/// A term in the order that `plain` compares by: NaNs become its identity, bits
/// become bytes, and unsigned numbers signed ones.
static Value encode(OpEmitter &emit, Value term, Combiner plain) {
  OpBuilder &builder = emit.builder;
  Type type = term.getType();
  if (isa<FloatType>(type))
    return builder.createOrFold<arith::SelectOp>(
        emit.loc,
        builder.createOrFold<arith::CmpFOp>(emit.loc, arith::CmpFPredicate::UNO,
                                            term, term),
        emit.identity(plain, type), term);
  if (type.isInteger(1))
    return emit.create<arith::ExtUIOp>(builder.getI8Type(), term);
  return builder.createOrFold<arith::XOrIOp>(
      emit.loc, term, emit.identity(Combiner::Max, type));
}

static Value decode(OpEmitter &emit, Value reduced, Type type) {
  if (isa<FloatType>(type))
    return reduced;
  if (!type.isInteger(1))
    return encode(emit, reduced, Combiner::Max);
  return emit.create<arith::CmpIOp>(
      arith::CmpIPredicate::sgt, reduced,
      emit.identity(Combiner::Sum, reduced.getType()));
}

static Value fuseReduction(LinalgOp op) {
  Block &body = *op.getBlock();
  Value accumulator = body.getArguments().back();
  Operation *step = body.back().getOperand(0).getDefiningOp();
  if (!step || !step->hasOneUse() || !accumulator.hasOneUse() ||
      *accumulator.user_begin() != step)
    return {};
  Value init = op.getDpsInits()[0];
  std::optional<Combiner> combiner = getSegmentCombiner(step, init);
  // An input must span all loops, or the terms would outgrow the inputs.
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  const AffineMap *layout = maps.begin();
  while (layout != &maps.back() &&
         (!layout->isPermutation() ||
          isUniform(op->getOperand(layout - maps.begin()))))
    ++layout;
  OpBuilder builder(op);
  OpEmitter emit(builder, op.getLoc());
  PaddedExpression expression(emit);
  if (!combiner || layout == &maps.back() ||
      !expression.matchInputs(op, *layout))
    return {};
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  SmallVector<int64_t> reduced;
  for (unsigned dim = 1; dim < expression.getLeadingRank(); ++dim)
    if (unsigned loop = layout->getDimPosition(dim);
        iterators[loop] == utils::IteratorType::reduction &&
        !maps.back().isFunctionOfDim(loop))
      reduced.push_back(dim);
  if (reduced.empty())
    return {};
  // A row's sum is only a part of the op's, and may not fit in f16.
  if (Type element = accumulator.getType();
      element.isF16() && combiner == Combiner::Sum) {
    widenStructured(emit, op, element);
    return convertFloats(emit, fuseReduction(op), element);
  }

  Value term = step->getOperand(step->getOperand(0) == accumulator ? 1 : 0);
  JaggedSource jagged = expression.build(op, *layout, term, step);
  bool isEncoded = combiner != getCombiner(step);
  if (isEncoded) {
    jagged.filler = encode(emit, jagged.filler, *combiner);
    jagged.values =
        emit.map(emit.sizesOf(jagged.values), jagged.filler.getType(),
                 jagged.values, {}, [&](OpEmitter &inner, ValueRange entry) {
                   return encode(inner, entry[0], *combiner);
                 });
  }
  SmallVector<OpFoldResult> widths = expression.padding.getMixedWidths();
  for (unsigned level = widths.size(); level-- > 0;) {
    Value offsets = expression.padding.getOffsets()[level];
    if (llvm::is_contained(reduced, level + 1))
      jagged = reduceLevel(emit, jagged, offsets, widths[level], *combiner);
    else
      jagged.values = padLevel(emit, jagged, offsets, widths[level]);
  }
  Value input = emit.addUnitDims(jagged.values, reduced);
  auto rest = [&](OpBuilder &nested, Location loc, ValueRange arguments) {
    IRMapping mapping;
    OpEmitter inner(nested, loc);
    mapping.map(term, isEncoded ? decode(inner, arguments[0], term.getType())
                                : arguments[0]);
    mapping.map(accumulator, arguments[1]);
    linalg::YieldOp::create(nested, loc,
                            nested.clone(*step, mapping)->getResults());
  };
  return emit
      .create<linalg::GenericOp>(init.getType(), input, init,
                                 ArrayRef{*layout, maps.back()}, iterators,
                                 rest)
      .getResult(0);
}

namespace {

/// One level's move from one set of offsets to another, cut off at the width.
struct LevelMove {
  Value copy(OpEmitter &emit, Value values, OpFoldResult total) const {
    auto type = cast<RankedTensorType>(values.getType());
    auto [dynamicWidth, staticWidth] = toOperand(emit, width);
    auto [dynamicTotal, staticTotal] = toOperand(emit, total);
    SmallVector<int64_t> shape(type.getShape());
    shape[0] = staticTotal ? staticTotal.getInt() : ShapedType::kDynamic;
    return emit.create<JaggedSelectOp>(type.clone(shape), values, from, into,
                                       Value(), starts, dynamicWidth,
                                       staticWidth, dynamicTotal, staticTotal);
  }

  /// True for the `total` entries that have a source among `count` values.
  Value mark(OpEmitter &emit, OpFoldResult count, OpFoldResult total) const {
    Value yes = emit.identity(Combiner::And, emit.builder.getI1Type());
    return copy(emit, emit.fill(count, yes), total);
  }

  Value from, into, starts;
  OpFoldResult width;
};

} // namespace

/// The `starts` that put past their ends the rows of `inner` that `outer`
/// drops.
static Value skipCutRows(OpEmitter &emit, const LevelMove &outer, Value inner) {
  OpFoldResult rows = emit.subtract(emit.sizesOf(inner)[0], emit.index(1));
  Type type = getElementTypeOrSelf(inner);
  // The identity of a minimum is the largest number.
  return emit.map(rows, type, outer.mark(emit, rows, rows), {},
                  [&](OpEmitter &at, ValueRange kept) {
                    return at.create<arith::SelectOp>(
                        kept[0], at.identity(Combiner::Sum, type),
                        at.identity(Combiner::Min, type));
                  });
}

static Value widen(OpEmitter &emit, Value offsets) {
  Type wide = emit.builder.getI64Type();
  if (getElementTypeOrSelf(offsets) == wide)
    return offsets;
  return emit.map(emit.sizesOf(offsets), wide, offsets, {},
                  [&](OpEmitter &inner, ValueRange entry) {
                    return inner.convert(entry[0], wide);
                  });
}

static Value fuseUnpadding(PaddedToJaggedOp op) {
  OpBuilder builder(op);
  OpEmitter emit(builder, op.getLoc());
  PaddedExpression expression(emit);
  if (!isRanked(op) || !llvm::all_of(op.getOffsets(), isRanked) ||
      !expression.match(op.getPadded()))
    return {};
  ValueRange levels = expression.padding.getOffsets();
  Value from = levels.back(), into = op.getOffsets().back();
  bool keepsRows = haveSameRows(from, into);
  if (!llvm::equal(levels.drop_back(), op.getOffsets().drop_back(),
                   haveSameRows) ||
      (levels.size() > 1 && !keepsRows && !haveSameLength(from, into)))
    return {};
  if (getElementTypeOrSelf(from) != getElementTypeOrSelf(into))
    std::tie(from, into) = std::pair(widen(emit, from), widen(emit, into));

  SmallVector<OpFoldResult> widths = expression.padding.getMixedWidths();
  Value starts;
  for (auto [outer, inner, width] :
       llvm::zip(levels, levels.drop_front(), widths))
    starts = skipCutRows(emit, {outer, outer, starts, width}, inner);
  JaggedSource jagged = expression.build(op.getPadded());
  LevelMove move{from, into, starts, widths.back()};
  Value result = move.copy(emit, jagged.values, op.getMixedTotal());
  if (keepsRows || isIdentity(jagged.filler, Combiner::Sum))
    return emit.cast(result, op.getType());

  // Rows that grow take in some of the padding.
  SmallVector<OpFoldResult> sizes = emit.sizesOf(result);
  Value copied = move.mark(emit, emit.sizesOf(jagged.values)[0], sizes[0]);
  move.from = into;
  Value inside = move.mark(emit, sizes[0], sizes[0]);
  AffineMap all = builder.getMultiDimIdentityMap(sizes.size());
  AffineMap entry = all.getMajorSubMap(1);
  result = emit.map(sizes, jagged.filler.getType(), {result, copied, inside},
                    {all, entry, entry}, [&](OpEmitter &at, ValueRange in) {
                      return at.create<arith::SelectOp>(
                          at.create<arith::XOrIOp>(in[1], in[2]), jagged.filler,
                          in[0]);
                    });
  return emit.cast(result, op.getType());
}

namespace {

/// Answers without the tensor the users that ask for its sizes, if all do.
struct AnswerSizes : RewritePattern {
  explicit AnswerSizes(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (op->getNumResults() != 1 || !isa<JaggedToPaddedOp, LinalgOp>(op) ||
        !isRanked(op->getResult(0)) || op->use_empty() ||
        !llvm::all_of(op->getUsers(), [](Operation *user) {
          auto size = dyn_cast<tensor::DimOp>(user);
          return size && size.getConstantIndex() &&
                 static_cast<uint64_t>(*size.getConstantIndex()) <
                     size.getSource().getType().getShape().size();
        }))
      return failure();
    OpEmitter emit(rewriter, op->getLoc());
    ReifiedRankedShapedTypeDims shapes;
    if (auto structured = dyn_cast<LinalgOp>(op))
      shapes.push_back(emit.sizesOf(structured.getDpsInits()[0]));
    else if (failed(cast<JaggedToPaddedOp>(op).reifyResultShapes(rewriter,
                                                                 shapes)))
      return failure();
    for (Operation *user : llvm::make_early_inc_range(op->getUsers())) {
      auto size = cast<tensor::DimOp>(user);
      rewriter.replaceOp(size, emit.value(shapes[0][*size.getConstantIndex()]));
    }
    return success();
  }
};

struct FusePaddingPass : impl::FusePaddingPassBase<FusePaddingPass> {
  LogicalResult rewrite() override {
    if (findAll(isNameOf<JaggedToPaddedOp>).empty())
      return success();
    llvm::SetVector<func::FuncOp> changed;
    forEach(isNameOf<PaddedToJaggedOp, LinalgOp>, [&](Operation *op) {
      Value fused;
      if (auto unpadding = dyn_cast<PaddedToJaggedOp>(op))
        fused = fuseUnpadding(unpadding);
      else if (op->getNumResults() == 1 &&
               cast<LinalgOp>(op).getNumReductionLoops() > 0)
        fused = fuseReduction(cast<LinalgOp>(op));
      if (fused)
        changed.insert(op->getParentOfType<func::FuncOp>());
      replace(op, fused);
    });
    FrozenRewritePatternSet patterns(RewritePatternSet(
        &getContext(), std::make_unique<AnswerSizes>(&getContext())));
    for (func::FuncOp function : changed) {
      SmallVector<Operation *> tensors;
      function.walk([&](Operation *op) {
        if (isa<JaggedToPaddedOp, LinalgOp>(op))
          tensors.push_back(op);
      });
      if (failed(eraseDeadOps(tensors, patterns)))
        return failure();
    }
    noteChanges(changed.size());
    return success();
  }
};

} // namespace
} // namespace serrate
