//===- Slice.cpp - Slices, inserts, pads and concats ----------------------===//
//
// Along a dimension that these ops change, operand and result are split on the
// same axes but not at the same places. Each device fetches the window of the
// operand that its part of the result comes from.
//
//===----------------------------------------------------------------------===//

#include "Rules/Fetch.h"
#include "Rules/OffsetSlices.h"
#include "Rules/Remaking.h"
#include "Rules/Rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

namespace serrate {

using Sizes = ArrayRef<OpFoldResult>;

/// Relates a tensor to a slice of it. A dimension of which the slice has one
/// entry is split in the tensor only.
static void describeSlice(Rule &rule, OffsetSizeAndStrideOpInterface op,
                          Value tensor, const llvm::SmallBitVector &dropped,
                          TensorRule &whole, TensorRule &part) {
  for (auto [dim, stride] : llvm::enumerate(op.getStaticStrides())) {
    DimRule inPart;
    if (coversDim(op, tensor, dim)) {
      if (!dropped.test(dim))
        inPart = rule.addFactor();
      whole.dims.push_back(inPart);
    } else if (ShapedType::isDynamic(stride) || stride == 0 ||
               (stride < 0 && !isa<tensor::ExtractSliceOp>(op))) {
      whole.dims.emplace_back();
    } else {
      whole.dims.emplace_back(rule.addFactor(FactorKind::Shifted));
      if (op.getStaticSizes()[dim] != 1)
        inPart = resized(whole.dims.back().factors[0]);
    }
    if (!dropped.test(dim))
      part.dims.push_back(inPart);
  }
}

/// Adds what moves between a tensor and a slice of it, which is read from the
/// tensor or, if `inserts`, written into it.
static void estimateSlice(OffsetSizeAndStrideOpInterface op, Value tensor,
                          Value slice, bool inserts,
                          const llvm::SmallBitVector &dropped,
                          const Candidate &candidate, StrategyCosts &costs) {
  Rule rule;
  TensorRule whole, part;
  describeSlice(rule, op, tensor, dropped, whole, part);
  unsigned kept = 0;
  for (auto [dim, inWhole] : llvm::enumerate(whole.dims)) {
    unsigned inSlice = dropped.test(dim) ? kept : kept++;
    if (inWhole.factors.empty() ||
        rule.factors[inWhole.factors[0]].kind != FactorKind::Shifted)
      continue;
    std::optional<double> offset;
    if (!op.isDynamicOffset(dim))
      offset = op.getStaticOffset(dim);
    auto stride = static_cast<double>(op.getStaticStride(dim));
    bool isOne = dropped.test(dim) || !part.dims[inSlice].resized;
    if (!inserts)
      addWindowCosts(
          candidate, costs, tensor, dim, inWhole.factors[0],
          {isOne ? 1 : candidate.getShape(slice)[inSlice], offset, stride});
    else if (!isOne)
      addWindowCosts(candidate, costs, slice, inSlice, inWhole.factors[0],
                     {candidate.getShape(tensor)[dim],
                      offset ? -*offset / stride : offset, 1 / stride,
                      1 / stride});
  }
}

/// Windows are clipped, so a slice that is out of bounds must be caught first.
static void checkBounds(OpEmitter &emit, OpFoldResult offset, OpFoldResult size,
                        OpFoldResult stride, OpFoldResult limit) {
  OpFoldResult last = emit.add(
      offset, emit.multiply(emit.subtract(size, emit.index(1)), stride));
  if (getConstantIntValue(stride).value_or(1) < 0)
    std::swap(offset, last);
  auto either = [&](Value a, Value b) {
    return emit.builder.createOrFold<arith::OrIOp>(emit.loc, a, b);
  };
  auto both = [&](Value a, Value b) {
    return emit.builder.createOrFold<arith::AndIOp>(emit.loc, a, b);
  };
  Value inside = either(
      emit.equal(size, emit.index(0)),
      both(emit.less(emit.index(0), size),
           both(emit.less(emit.index(-1), offset), emit.less(last, limit))));
  if (!getConstantIntValue(inside).value_or(0))
    emit.create<cf::AssertOp>(inside, "the access is out of bounds");
}

static SmallVector<int64_t> listDims(const llvm::SmallBitVector &dims) {
  return llvm::to_vector_of<int64_t>(dims.set_bits());
}

namespace {

struct ExtractSliceRule : RuleFor<ExtractSliceRule, tensor::ExtractSliceOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<tensor::ExtractSliceOp>(base);
    if (isOffsetSlice(op))
      return describeOffsetSlice(op, rule);
    llvm::SmallBitVector dropped = op.getDroppedDims();
    describeSlice(rule, op, op.getSource(), dropped,
                  rule.operands.emplace_back(), rule.results.emplace_back());
    unsigned resultDim = 0;
    for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
      if (!dropped.test(dim))
        rule.setSize(op, resultDim++, size);
    return success();
  }

  bool isLinearIn(Operation *op, ArrayRef<unsigned>) const {
    return !isOffsetSlice(cast<tensor::ExtractSliceOp>(op));
  }

  void estimateCosts(Operation *base, const Candidate &candidate,
                     StrategyCosts &costs) const {
    auto op = cast<tensor::ExtractSliceOp>(base);
    estimateSlice(op, op.getSource(), op, /*inserts=*/false,
                  op.getDroppedDims(), candidate, costs);
  }

  /// Null unless the op only cuts one split dimension, at a known place.
  static Value fetchWindow(tensor::ExtractSliceOp op, DeviceForm &form,
                           OpEmitter &emit, SmallVector<DimCut> wanted) {
    std::optional<unsigned> dim = findOnlyCutDim(op);
    if (!dim || wanted[*dim].split.isWhole())
      return {};
    wanted[*dim].window = windowAt(emit, emit.index(op.getStaticSize(*dim)),
                                   emit.index(op.getStaticOffset(*dim)));
    return fetch(form, emit, op.getSource(), wanted);
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<tensor::ExtractSliceOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    if (isOffsetSlice(op))
      return buildOffsetSlice(op, form);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    SmallVector<int64_t> dropped = listDims(op.getDroppedDims());
    SmallVector<DimCut> wanted = form.getCuts(op);
    for (int64_t dim : dropped)
      wanted.insert(wanted.begin() + dim, DimCut());
    auto offsets = getLocal(form, op.getMixedOffsets());
    auto sizes = getLocal(form, op.getMixedSizes());
    auto strides = getLocal(form, op.getMixedStrides());
    if (Value box = fetchWindow(op, form, emit, wanted)) {
      form.setResult(0, emit.dropUnitDims(box, dropped));
      return success();
    }
    Shard shard = op.hasUnitStride() ? locate(form, emit, op.getSource())
                                     : form.getShard(op.getSource());
    for (auto [dim, cut] : llvm::enumerate(wanted)) {
      if (coversDim(op, op.getSource(), dim))
        continue;
      bool isSplit = !shard.cuts[dim].split.isWhole() || !cut.split.isWhole();
      if (isSplit)
        checkBounds(emit, offsets[dim], sizes[dim], strides[dim],
                    shard.shape[dim]);
      if (isSplit && op.getStaticStride(dim) <= 1) {
        cut.window = windowAt(emit, sizes[dim], offsets[dim]);
        cut.window->scale = strides[dim];
      } else {
        takeStrided(form, emit, shard, dim, offsets[dim], sizes[dim],
                    strides[dim]);
      }
    }
    Value box = form.move(shard, wanted);
    // A window holds its entries in their old order.
    for (auto [dim, cut] : llvm::enumerate(wanted)) {
      if (!cut.window || isOneInteger(cut.window->scale))
        continue;
      Shard span{box, emit.sizesOf(box), SmallVector<DimCut>(wanted.size())};
      takeStrided(form, emit, span, dim,
                  emit.clamp(emit.subtract(span.shape[dim], emit.index(1)),
                             span.shape[dim]),
                  form.getRange(sizes[dim], {cut.split}).length, strides[dim]);
      box = span.local;
    }
    form.setResult(0, emit.dropUnitDims(box, dropped));
    return success();
  }
};

struct InsertSliceRule : RuleFor<InsertSliceRule, tensor::InsertSliceOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<tensor::InsertSliceOp>(base);
    rule.operands.resize(2);
    describeSlice(rule, op, op.getDest(), op.getDroppedDims(), rule.operands[1],
                  rule.operands[0]);
    rule.results.push_back(rule.operands[1]);
    for (auto [dim, size] : llvm::enumerate(shapeOf(op)))
      if (ShapedType::isDynamic(size))
        rule.sizes.push_back({0, static_cast<unsigned>(dim), 0, {{1, dim}}});
    return success();
  }

  bool isLinearIn(Operation *, ArrayRef<unsigned> operands) const {
    return operands.size() == 2;
  }

  void estimateCosts(Operation *base, const Candidate &candidate,
                     StrategyCosts &costs) const {
    auto op = cast<tensor::InsertSliceOp>(base);
    estimateSlice(op, op, op.getSource(), /*inserts=*/true, op.getDroppedDims(),
                  candidate, costs);
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<tensor::InsertSliceOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    Shard source = locate(form, emit, op.getSource());
    SmallVector<int64_t> dropped = listDims(op.getDroppedDims());
    source.local = emit.addUnitDims(source.local, dropped);
    for (int64_t dim : dropped) {
      source.shape.insert(source.shape.begin() + dim, emit.index(1));
      source.cuts.insert(source.cuts.begin() + dim, DimCut());
    }
    SmallVector<DimCut> cuts = form.getCuts(op);
    Canvas canvas(form, emit, op, cuts);
    auto offsets = getLocal(form, op.getMixedOffsets());
    auto strides = getLocal(form, op.getMixedStrides());
    for (auto [dim, offset] : llvm::enumerate(offsets)) {
      if (coversDim(op, op.getDest(), dim))
        offset = nullptr;
      else if (!cuts[dim].split.isWhole())
        checkBounds(emit, offset, source.shape[dim], strides[dim],
                    canvas.shape[dim]);
    }
    Value box = form.getOperand(1);
    form.setResult(0, dropped.empty() && op.hasUnitStride()
                          ? canvas.insert(box, op.getSource(), offsets)
                          : canvas.insert(box, source, offsets, strides));
    return success();
  }
};

struct PadRule : RuleFor<PadRule, tensor::PadOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<tensor::PadOp>(base);
    if (!op.getConstantPaddingValue())
      return failure();
    TensorRule &source = rule.operands.emplace_back();
    TensorRule &result = rule.results.emplace_back();
    for (unsigned dim = 0; dim < rankOf(op); ++dim) {
      bool padded = isPadded(op, dim);
      unsigned factor =
          rule.addFactor(padded ? FactorKind::Shifted : FactorKind::Parallel);
      source.dims.push_back(padded ? resized(factor) : factor);
      result.dims.emplace_back(factor);
      rule.setSize(op, dim, op.getMixedLowPad()[dim]);
      rule.setSize(op, dim, op.getMixedHighPad()[dim]);
      SizeSum high = rule.sizes.pop_back_val();
      rule.sizes.back().constant += high.constant;
      rule.sizes.back().terms.append(high.terms);
      rule.sizes.back().terms.push_back({0, dim});
    }
    return success();
  }

  void estimateCosts(Operation *base, const Candidate &candidate,
                     StrategyCosts &costs) const {
    auto op = cast<tensor::PadOp>(base);
    for (auto [dim, low] : llvm::enumerate(op.getStaticLow())) {
      Reach reach{candidate.getShape(op)[dim], std::nullopt};
      if (ShapedType::isStatic(low))
        reach.offset = -low;
      if (isPadded(op, dim))
        addWindowCosts(candidate, costs, op.getSource(), dim, dim, reach);
    }
  }

  LogicalResult buildLocalForm(Operation *op, LocalForm &localForm) const {
    DeviceForm &form = DeviceForm::of(localForm);
    OpEmitter emit(form.getBuilder(), op->getLoc());
    form.setResult(0, buildPad(form, emit, cast<tensor::PadOp>(op),
                               form.getCuts(op->getResult(0))));
    return success();
  }
};

struct ConcatRule : RuleFor<ConcatRule, tensor::ConcatOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<tensor::ConcatOp>(base);
    unsigned dim = op.getDim();
    TensorRule tensor = rule.addParallelFactors(op.getRank());
    rule.factors[dim].kind = FactorKind::Shifted;
    rule.results.push_back(tensor);
    tensor.dims[dim].resized = true;
    rule.operands.assign(op->getNumOperands(), tensor);
    SizeSum &sum = rule.sizes.emplace_back(SizeSum{0, dim});
    for (unsigned operand = 0; operand < op->getNumOperands(); ++operand)
      sum.terms.push_back({operand, dim});
    return success();
  }

  bool isLinearIn(Operation *op, ArrayRef<unsigned> operands) const {
    return operands.size() == op->getNumOperands();
  }

  void estimateCosts(Operation *base, const Candidate &candidate,
                     StrategyCosts &costs) const {
    auto op = cast<tensor::ConcatOp>(base);
    unsigned dim = op.getDim();
    Reach reach{candidate.getShape(op)[dim], 0};
    for (Value input : op.getInputs()) {
      addWindowCosts(candidate, costs, input, dim, dim, reach);
      *reach.offset -= static_cast<double>(candidate.getShape(input)[dim]);
    }
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<tensor::ConcatOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    unsigned dim = op.getDim();
    if (form.getSplit(dim).isWhole()) {
      form.cloneOp();
      return success();
    }
    OpEmitter emit(form.getBuilder(), op.getLoc());
    SmallVector<DimCut> cuts = form.getCuts(op);
    Canvas canvas(form, emit, op, cuts);
    Value box =
        emit.empty(canvas.sizes, form.getResultType(0).getElementType());
    SmallVector<OpFoldResult> offsets(cuts.size());
    offsets[dim] = emit.index(0);
    for (Value input : op.getInputs()) {
      box = canvas.insert(box, input, offsets);
      offsets[dim] = emit.add(offsets[dim], form.getGlobalSize(input, dim));
    }
    form.setResult(0, box);
    return success();
  }
};

/// In a loop, one gather before it beats a collective for each element, so
/// accesses to single elements have rules only outside loops.
bool isInLoop(Operation *op) {
  return op->getParentOfType<LoopLikeOpInterface>() != nullptr;
}

struct ExtractRule : RuleFor<ExtractRule, tensor::ExtractOp> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    if (isLastOffset(cast<tensor::ExtractOp>(op)))
      return describeLastOffset(rule);
    rule.operands.push_back(rule.addParallelFactors(rankOf(op->getOperand(0))));
    for (Factor &factor : rule.factors)
      factor.kind = FactorKind::Shifted;
    return success(rule.factors.empty() || !isInLoop(op));
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<tensor::ExtractOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    if (isLastOffset(op))
      return buildLastOffset(op, form);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    Shard shard = locate(form, emit, op.getTensor());
    SmallVector<DimCut> wanted;
    OpFoldResult one = emit.index(1);
    for (auto [index, size] : llvm::zip(
             getLocal(form, getAsOpFoldResult(op.getIndices())), shard.shape)) {
      checkBounds(emit, index, one, one, size);
      wanted.emplace_back().window = windowAt(emit, one, index);
    }
    SmallVector<Value> origin(wanted.size(), emit.value(emit.index(0)));
    form.setResult(
        0, emit.create<tensor::ExtractOp>(form.move(shard, wanted), origin));
    return success();
  }
};

struct InsertRule : RuleFor<InsertRule, tensor::InsertOp> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    rule.results.push_back(rule.addParallelFactors(rankOf(op->getResult(0))));
    rule.operands = {{}, rule.results[0]};
    return success(!isInLoop(op));
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<tensor::InsertOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    SmallVector<DimCut> cuts = form.getCuts(op);
    Canvas canvas(form, emit, op, cuts);
    SmallVector<OpFoldResult> ones(cuts.size(), emit.index(1));
    auto offsets = getLocal(form, getAsOpFoldResult(op.getIndices()));
    for (auto [offset, size] : llvm::zip(offsets, canvas.shape))
      checkBounds(emit, offset, ones[0], ones[0], size);
    Shard element{emit.fill(ones, form.getOperand(0)), ones,
                  SmallVector<DimCut>(cuts.size())};
    form.setResult(0,
                   canvas.insert(form.getOperand(1), element, offsets, ones));
    return success();
  }
};

} // namespace

void registerSliceRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    tensor::ExtractSliceOp::attachInterface<ExtractSliceRule>(*context);
    tensor::InsertSliceOp::attachInterface<InsertSliceRule>(*context);
    tensor::PadOp::attachInterface<PadRule>(*context);
    tensor::ConcatOp::attachInterface<ConcatRule>(*context);
    tensor::ExtractOp::attachInterface<ExtractRule>(*context);
    tensor::InsertOp::attachInterface<InsertRule>(*context);
  });
}

} // namespace serrate
