//===- TokenForm.cpp - Padded ops on the entries of all rows --------------===//
//
// A tensor's tokens have one dimension for its rows and its width together, and
// then its other dimensions that are larger than 1.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Contraction.h"
#include "Analysis/LinalgBody.h"
#include "Transforms/Unpadder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

static std::optional<SegmentKind> getSegmentKind(LinalgOp op) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  std::optional<Combiner> combiner = matchCombiner(op);
  // Each token's term is rounded to this type before the terms are added.
  if (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() < 32)
    return std::nullopt;
  if (combiner == Combiner::Sum)
    return SegmentKind::Sum;
  if (combiner == Combiner::Max || combiner == Combiner::Min)
    return combiner == Combiner::Max ? SegmentKind::Max : SegmentKind::Min;
  return std::nullopt;
}

bool hasTokenForm(LinalgOp op, PaddedDims cut) {
  if (op.hasIndexSemantics() ||
      (!findDim(getLoops(op, *op.getDpsInitOperand(0)), cut.width) &&
       !getSegmentKind(op)))
    return false;
  // Each token gets a copy of what its row has. That must be no larger than
  // what it has itself, as it would be for a product with the row's matrix.
  size_t ofRow = 0, ofToken = 0;
  for (OpOperand &operand : op->getOpOperands())
    if (DimTargets loops = getLoops(op, operand); findDim(loops, cut.row)) {
      size_t rank = findLargeDims(operand.get()).size();
      size_t &most = findDim(loops, cut.width) ? ofToken : ofRow;
      most = std::max(most, rank);
    }
  return ofRow < ofToken;
}

namespace {

class TokenBuilder {
public:
  TokenBuilder(Unpadder &unpadder, OpEmitter &emit, ArrayRef<Operation *> ops)
      : unpadder(unpadder), emit(emit) {
    rows = emit.sizesOf(unpadder.lengths)[0];
    auto [padded, dim] = unpadder.analysis.width;
    width = unpadder.getSize(emit, padded, dim);
    OpFoldResult most = emit.multiply(rows, width);
    if (JaggedToPaddedOp pad = unpadder.analysis.firstPadding;
        pad && pad->isBeforeInBlock(ops[0]) &&
        !unpadder.analysis.needsAnEntry) {
      Value room = emit.value(unpadder.getSize(emit, pad.getValues(), 0));
      if (llvm::all_of(ops,
                       [&](Operation *op) { return ignoresSpareTokens(op); })) {
        offsets = pad.getOffsets()[0];
        total = room;
        return;
      }
      most = emit.builder.createOrFold<arith::MinSIOp>(emit.loc,
                                                       emit.value(most), room);
    }
    auto type = cast<RankedTensorType>(unpadder.lengths.getType());
    int64_t posts = type.getDimSize(0) + !type.isDynamicDim(0);
    offsets = emit.create<CumsumOp>(type.clone(posts), CumsumKind::Complete,
                                    unpadder.lengths, Value(), ValueRange());
    total = boundSize(
        emit, emit.create<tensor::ExtractOp>(offsets, emit.value(rows)), most);
  }

  void build(Operation *op) {
    Value result = op->getResult(0);
    if (auto loops = dyn_cast<LinalgOp>(op))
      return replace(result, buildLoops(loops));
    auto attention = dyn_cast<AttentionOp>(op);
    if (!attention)
      return replace(result, buildMove(op, unpadder.layouts.lookup(result)));
    SmallVector<Value> built =
        buildOnOffsets(emit, unpadder, attention, offsets, emit.value(width),
                       [&](Value tensor, const RowLayout &layout) {
                         return getTokens(tensor, layout);
                       });
    for (auto [old, fresh] : llvm::zip_equal(op->getResults(), built))
      if (unpadder.layouts.lookup(old).widths.empty())
        unpadder.replacements[old] = fresh;
      else
        replace(old, fresh);
  }

private:
  /// With the program's own offsets, some tokens may lie past the width or in
  /// no row. They must neither make an op fail nor reach a sum over all rows.
  bool ignoresSpareTokens(Operation *op) const {
    return !isa<LinalgOp>(op) ||
           (isSpeculatable(op) &&
            unpadder.layouts.lookup(op->getResult(0)).row);
  }

  void replace(Value result, Value built) {
    RowLayout layout = unpadder.layouts.lookup(result);
    if (!layout.widths.empty()) {
      known.emplace_back(result, layout, built);
      index[result].push_back(known.size() - 1);
      built = pad(built, result, layout);
    }
    unpadder.replacements[result] =
        emit.addUnitDims(built, findUnitDims(result));
  }

  int64_t countRows() const {
    return cast<ShapedType>(unpadder.lengths.getType()).getDimSize(0);
  }

  /// Its dimensions in its tokens, after the first.
  static SmallVector<unsigned> getOtherDims(Value tensor,
                                            const RowLayout &layout) {
    return llvm::filter_to_vector(findLargeDims(tensor), [&](unsigned dim) {
      return dim != layout.row && !llvm::is_contained(layout.widths, dim);
    });
  }

  SmallVector<OpFoldResult> getSizes(SmallVector<OpFoldResult> leading,
                                     Value tensor, ArrayRef<unsigned> dims) {
    for (unsigned dim : dims)
      leading.push_back(unpadder.getSize(emit, tensor, dim));
    return leading;
  }

  Value reorder(Value input, ArrayRef<OpFoldResult> sizes,
                ArrayRef<unsigned> targets) {
    AffineMap map = AffineMap::getMultiDimMapWithTargets(
        sizes.size(), targets, emit.builder.getContext());
    if (map.isIdentity())
      return input;
    return emit.map(sizes, getElementTypeOrSelf(input), input, map,
                    [](OpEmitter &, ValueRange entry) { return entry[0]; });
  }

  /// A tensor that lacks the rows or the width is the same all along them.
  Value getTokens(Value tensor, const RowLayout &layout) {
    for (size_t at : index.lookup(tensor))
      if (std::get<RowLayout>(known[at]) == layout)
        return std::get<2>(known[at]);
    SmallVector<unsigned> others = getOtherDims(tensor, layout), targets;
    if (TypedAttr splat = getSplatValue(tensor))
      return emit.fill(getSizes({total}, tensor, others),
                       emit.create<arith::ConstantOp>(splat));
    auto type = cast<RankedTensorType>(tensor.getType());
    for (unsigned dim : llvm::seq<unsigned>(type.getRank()))
      if (const unsigned *at = llvm::find(others, dim); at != others.end())
        targets.push_back(2 + (at - others.begin()));
      else if (type.getDimSize(dim) != 1)
        targets.push_back(dim == layout.row ? 0 : 1);
    Value padded = reorder(emit.dropUnitDims(tensor, findUnitDims(tensor)),
                           getSizes({rows, width}, tensor, others), targets);
    type = cast<RankedTensorType>(padded.getType());
    SmallVector<int64_t> shape(type.getShape().drop_front());
    shape[0] = ShapedType::kDynamic;
    Value tokens = emit.create<PaddedToJaggedOp>(type.clone(shape), padded,
                                                 offsets, total, IntegerAttr());
    known.emplace_back(tensor, layout, tokens);
    index[tensor].push_back(known.size() - 1);
    return tokens;
  }

  Value pad(Value tokens, Value like, const RowLayout &layout) {
    auto type = cast<RankedTensorType>(tokens.getType());
    auto [staticWidths, widths] = decomposeMixedValues(width);
    SmallVector<int64_t> shape(type.getShape());
    shape[0] = staticWidths[0];
    shape.insert(shape.begin(), countRows());
    Value padded = emit.create<JaggedToPaddedOp>(
        type.clone(shape), tokens, offsets, widths, staticWidths,
        emit.create<arith::ConstantOp>(unpadder.getFiller(like)));
    SmallVector<unsigned> order{layout.row.value_or(0), layout.widths[0]};
    llvm::append_range(order, getOtherDims(like, layout));
    SmallVector<unsigned> dims = findLargeDims(like);
    return reorder(padded, getSizes({}, like, dims),
                   llvm::map_to_vector(order, [&](unsigned dim) -> unsigned {
                     return llvm::find(dims, dim) - dims.begin();
                   }));
  }

  /// The loop over the rows becomes that over the tokens.
  Value buildLoops(LinalgOp op) {
    PaddedDims cut = unpadder.analysis.getCuts(op)[0];
    SmallVector<Value> operands;
    SmallVector<SmallVector<unsigned>> dims;
    OpOperand &init = *op.getDpsInitOperand(0);
    RowLayout written = unpadder.getLayout(init);
    bool reducesRows = written.row && written.widths.empty();
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      SmallVector<unsigned> &own = dims.emplace_back();
      if (!isa<TensorType>(value.getType())) {
        operands.push_back(value);
        continue;
      }
      RowLayout layout = unpadder.getLayout(operand);
      SmallVector<unsigned> others = getOtherDims(value, layout);
      if (layout != RowLayout())
        own.push_back(cut.row);
      DimTargets loops = getLoops(op, operand);
      for (unsigned dim : others)
        own.push_back(loops[dim].value_or(0));
      Type element = getElementTypeOrSelf(value);
      if (layout == RowLayout())
        value = emit.dropUnitDims(value, findUnitDims(value));
      else if (&operand == &init && reducesRows)
        value = emit.fill(
            getSizes({total}, value, others),
            emit.identity(matchCombiner(op).value_or(Combiner::Sum), element));
      else if (&operand == &init && !op.payloadUsesValueFromOperand(&init))
        value = emit.empty(getSizes({total}, value, others), element);
      else
        value = getTokens(value, layout);
      operands.push_back(value);
    }
    SmallVector<unsigned> loops{cut.row};
    for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
      if (size != 1 && loop != cut.row && loop != cut.width)
        loops.push_back(loop);
    Value built = rebuildOnLoops(emit, op, operands, dims, loops);
    return reducesRows ? reduceRows(op, built, written) : built;
  }

  Value reduceRows(LinalgOp op, Value terms, const RowLayout &layout) {
    auto type = cast<RankedTensorType>(terms.getType());
    SmallVector<int64_t> shape(type.getShape());
    shape[0] = countRows();
    Value totals = emit.create<SegmentReduceOp>(
        type.clone(shape), getSegmentKind(op).value_or(SegmentKind::Sum), terms,
        offsets, emit.value(width), IntegerAttr());
    Value init = op.getDpsInits()[0];
    SmallVector<unsigned> dims = findLargeDims(init);
    unsigned row = llvm::find(dims, layout.row) - dims.begin();
    SmallVector<unsigned> targets{row};
    for (unsigned dim : llvm::seq<unsigned>(dims.size()))
      if (dim != row)
        targets.push_back(dim);
    return emit.map(getSizes({}, init, dims), type.getElementType(),
                    {emit.dropUnitDims(init, findUnitDims(init)), totals},
                    {emit.builder.getMultiDimIdentityMap(dims.size()),
                     AffineMap::getMultiDimMapWithTargets(dims.size(), targets,
                                                          op.getContext())},
                    [&](OpEmitter &at, ValueRange in) {
                      return at.combine(
                          matchCombiner(op).value_or(Combiner::Sum), in[0],
                          in[1]);
                    });
  }

  /// The tokens with each of the tensor's other dimensions, of size 1 too.
  static SmallVector<int64_t> findUnitsInTokens(Value tensor,
                                                const RowLayout &layout) {
    return llvm::map_to_vector(findUnitDims(tensor), [&](int64_t dim) {
      return dim + 1 - (layout.row < dim) - (layout.widths[0] < dim);
    });
  }

  Value buildMove(Operation *op, const RowLayout &layout) {
    Value source = op->getOperand(0), result = op->getResult(0);
    RowLayout before = unpadder.layouts.lookup(source);
    if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op))
      return reshape(op, getTokens(source, before), before, layout);
    auto withUnits = [&](Value tensor) {
      return emit.addUnitDims(getTokens(tensor, layout),
                              findUnitsInTokens(tensor, layout));
    };
    auto inTokens = [&](OpFoldResult first, ArrayRef<OpFoldResult> all) {
      SmallVector<OpFoldResult> list{first};
      for (auto [dim, each] : llvm::enumerate(all))
        if (dim != layout.row && dim != layout.widths[0])
          list.push_back(each);
      return list;
    };
    Value moved = withUnits(source);
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
      moved =
          emit.slice(moved, inTokens(emit.index(0), slice.getMixedOffsets()),
                     inTokens(total, slice.getMixedSizes()),
                     inTokens(emit.index(1), slice.getMixedStrides()));
    } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
      uint64_t dim = concat.getDim();
      moved = emit.create<tensor::ConcatOp>(
          dim + 1 - (layout.row < dim) - (layout.widths[0] < dim),
          llvm::map_to_vector(concat.getInputs(), withUnits));
    }
    SmallVector<int64_t> shape{ShapedType::kDynamic};
    for (auto [dim, size] :
         llvm::enumerate(cast<ShapedType>(result.getType()).getShape()))
      if (dim != layout.row && dim != layout.widths[0])
        shape.push_back(size);
    moved = emit.cast(moved, cast<ShapedType>(moved.getType()).clone(shape));
    return emit.dropUnitDims(moved, findUnitsInTokens(result, layout));
  }

  Value reshape(Operation *op, Value tokens, const RowLayout &before,
                const RowLayout &after) {
    auto expand = dyn_cast<tensor::ExpandShapeOp>(op);
    Value result = op->getResult(0);
    SmallVector<unsigned> parts = expand
                                      ? getOtherDims(result, after)
                                      : getOtherDims(op->getOperand(0), before);
    SmallVector<ReassociationIndices> groups{{0}};
    for (const ReassociationIndices &old :
         expand ? expand.getReassociationIndices()
                : cast<tensor::CollapseShapeOp>(op).getReassociationIndices()) {
      ReassociationIndices group;
      for (int64_t dim : old)
        if (const unsigned *at = llvm::find(parts, dim); at != parts.end())
          group.push_back(1 + (at - parts.begin()));
      if (!group.empty())
        groups.push_back(group);
    }
    if (groups.size() == parts.size() + 1)
      return tokens;
    if (!expand)
      return emit.create<tensor::CollapseShapeOp>(tokens, groups);
    SmallVector<int64_t> shape{ShapedType::kDynamic};
    for (unsigned dim : parts)
      shape.push_back(expand.getResultType().getDimSize(dim));
    return emit.create<tensor::ExpandShapeOp>(
        expand.getResultType().clone(shape), tokens, groups,
        getSizes({total}, result, parts));
  }

  Unpadder &unpadder;
  OpEmitter &emit;
  Value offsets, total;
  OpFoldResult rows, width;
  SmallVector<std::tuple<Value, RowLayout, Value>, 0> known;
  DenseMap<Value, SmallVector<size_t, 1>> index;
};

} // namespace

void buildOnTokens(Unpadder &unpadder, ArrayRef<Operation *> ops) {
  if (ops.empty())
    return;
  OpBuilder builder(ops[0]);
  OpEmitter emit(builder, ops[0]->getLoc());
  TokenBuilder tokens(unpadder, emit, ops);
  for (Operation *op : ops) {
    builder.setInsertionPoint(op);
    emit.loc = op->getLoc();
    tokens.build(op);
  }
}

} // namespace serrate
