//===- StorageOfOps.cpp - The buffers that each op needs ------------------===//

#include "Analysis/AttentionPlan.h"
#include "Analysis/Contraction.h"
#include "Analysis/LinalgBody.h"
#include "Analysis/StorageWalker.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

using Kind = FormulaOutline::Kind;

static ArrayRef<int64_t> resultShape(Operation *op) {
  return cast<RankedTensorType>(op->getResult(0).getType()).getShape();
}

/// Sums, scans and scatters of halves are kept in f32.
static Type widen(Type element) {
  return element.isF16() || element.isBF16()
             ? Float32Type::get(element.getContext())
             : element;
}

static bool mayBeLongSum(ArrayRef<int64_t> loops) {
  int64_t terms = multiplySizes(loops);
  return ShapedType::isDynamic(terms) || terms > shortSumTerms;
}

static SmallVector<size_t> loopsOf(AffineMap projection) {
  return llvm::map_to_vector(
      llvm::seq(projection.getNumResults()),
      [&](unsigned d) -> size_t { return projection.getDimPosition(d); });
}

/// The map from `rank` loops to those that `loops` names.
template <typename Range>
static AffineMap project(size_t rank, const Range &loops, Operation *op) {
  return AffineMap::getMultiDimMapWithTargets(
      rank, llvm::to_vector_of<unsigned>(loops), op->getContext());
}

bool takesWholeDimension(tensor::ExtractSliceOp slice, unsigned dim) {
  if (!isZeroInteger(slice.getMixedOffsets()[dim]) ||
      !isOneInteger(slice.getMixedStrides()[dim]))
    return false;
  if (!slice.isDynamicSize(dim))
    return slice.getStaticSize(dim) == slice.getSourceType().getDimSize(dim);
  auto size = slice.getDynamicSize(dim).getDefiningOp<tensor::DimOp>();
  return size && size.getSource() == slice.getSource() &&
         size.getConstantIndex() == dim;
}

/// A formula of the result's position, which may look anywhere in other
/// tensors.
FormulaOutline StorageWalker::generate(Operation *op, unsigned instructions) {
  Outlines coordinates;
  for (size_t d = 0; d < resultShape(op).size(); ++d)
    coordinates.push_back(Outline::iota(resultShape(op), d));
  return Outline::map(resultShape(op), coordinates, instructions);
}

static bool makesTensors(Region &body) {
  return body
      .walk([](Operation *op) {
        return isa<CallOpInterface>(op) ||
                       llvm::any_of(op->getResultTypes(),
                                    llvm::IsaPred<TensorType>)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// A body keeps alive the tensors that it reads. One that makes tensors runs at
/// once, so that they take memory here and nowhere else.
void StorageWalker::captureBody(Operation *op, Outline &result) {
  Region &body = op->getRegion(0);
  if (result.kind == Kind::Computed)
    visitUsedValuesDefinedAbove(
        body, body, [&](OpOperand *use) { result.capture(get(use->get())); });
  if (!makesTensors(body))
    return;
  Outline read = result;
  if (result.kind == Kind::Computed)
    result = own(std::move(result), op->getResult(0));
  walkRegion(body);
}

FormulaOutline StorageWalker::reshape(OpOperand &use, Outline source,
                                      ArrayRef<int64_t> sizes) {
  if (!source.isContiguous())
    storage.copied.insert(&use);
  LeafOutline leaf = contiguous(std::move(source), use.get()).leaves[0];
  Outline result = Outline::rowMajor(sizes, leaf.buffer, leaf.elementBytes);
  result.leaves[0].part = leaf.part;
  return result;
}

std::optional<FormulaOutline> StorageWalker::visitView(Operation *op) {
  if (isa<ConstrainOp, ReshardOp, RowsOp>(op))
    return get(op->getOperand(0));
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return get(transpose.getInput())
        .pick(llvm::to_vector_of<size_t>(transpose.getSourceDims()));
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return get(expand.getSrc())
        .expand(resultShape(op), expand.getReassociationIndices());
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    SmallVector<bool> isWhole;
    SmallVector<size_t> kept;
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    for (unsigned d = 0; d < dropped.size(); ++d) {
      isWhole.push_back(takesWholeDimension(slice, d));
      if (!dropped[d])
        kept.push_back(d);
    }
    return get(slice.getSource())
        .slice(slice.getStaticSizes(), slice.getStaticStrides(), isWhole)
        .pick(kept);
  }
  if (!isa<tensor::CollapseShapeOp, tensor::ReshapeOp>(op))
    return std::nullopt;
  Outline source = consume(op->getOperand(0));
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    if (auto groups = collapse.getReassociationIndices();
        source.canCollapse(groups))
      return std::move(source).collapse(groups);
  return reshape(op->getOpOperand(0), std::move(source), resultShape(op));
}

FormulaOutline StorageWalker::visitGather(GatherOp gather) {
  ArrayRef<int64_t> sizes = resultShape(gather);
  Outlines positions;
  for (int64_t d : gather.getDims())
    if (d >= 0)
      positions.push_back(Outline::iota(sizes, d));
  AffineMap spread = project(sizes.size(), gather.getIndexDims(), gather);
  for (Value indices : gather.getIndices())
    positions.push_back(get(indices).view(sizes, spread));
  Outline result = Outline::map(sizes, positions, lookupInstructions);
  result.capture(get(gather.getTable()));
  return result;
}

FormulaOutline StorageWalker::visitScatter(ScatterOp scatter) {
  Value input = scatter.getInput(), updates = scatter.getUpdates();
  Type element = getElementTypeOrSelf(input), wide = widen(element);
  Outline table = own(convert(consume(input), element, wide), input, wide);
  traverse(get(updates), countElements(updates));
  traverse(table, countElements(updates), /*startsKernel=*/true);

  SmallVector<int64_t> turns;
  for (int64_t d : scatter.getIndexDims())
    if (!llvm::is_contained(scatter.getDims(), d))
      turns.push_back(scatter.getUpdates().getType().getDimSize(d));
  if (scatter.getCombiner() == Combiner::Sum && isa<FloatType>(element) &&
      mayBeLongSum(turns)) {
    // A long sum counts the updates of each row, and queues partial sums with
    // two numbers that say where they belong; see Lowering/Ops/ScatterSum.cpp.
    int64_t sourceRank = *llvm::max_element(scatter.getIndexDims()) + 1;
    Volume counts, places{16.0 / (shortSumTerms - 1)};
    for (auto [dim, along] : llvm::enumerate(scatter.getDims()))
      if (along < sourceRank)
        counts.multiplyBy({input, static_cast<unsigned>(dim)});
    for (unsigned dim = 0; dim < sourceRank; ++dim)
      places.multiplyBy({updates, dim});
    Volume sums = countElements(updates);
    sums.factor *=
        static_cast<double>(bytesPerElement(wide)) / (shortSumTerms - 1);
    std::array scratch{allocate(counts), allocate(places), allocate(sums)};
  }
  return convert(std::move(table), wide, element);
}

/// The ops that write into a buffer of their own, or into an operand's.
std::optional<FormulaOutline> StorageWalker::visitUpdate(Operation *op) {
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return visitScatter(scatter);
  Value result = op->getResult(0);
  Outline target;
  if (auto scan = dyn_cast<ScanOp>(op)) {
    Type element = getElementTypeOrSelf(result), wide = widen(element);
    target =
        own(convert(consume(scan.getInput()), element, wide), result, wide);
    traverse(target, countElements(result));
    traverse(target, countElements(result), /*startsKernel=*/true);
    return convert(std::move(target), wide, element);
  }
  auto write = [&](const Outline &source, Value like) {
    traverse(source, countElements(like));
    traverse(target, countElements(like), /*startsKernel=*/true);
  };
  if (isa<tensor::ConcatOp, tensor::PadOp, tensor::FromElementsOp>(op)) {
    target = allocate(result);
    for (Value input : op->getOperands())
      if (isa<TensorType>(input.getType()))
        write(get(input), input);
    if (isa<tensor::PadOp>(op))
      captureBody(op, target);
    return target;
  }
  if (!isa<tensor::InsertOp, tensor::InsertSliceOp, tensor::ScatterOp>(op))
    return std::nullopt;
  Value inserted = op->getOperand(0);
  target = consume(op->getOperand(1));
  Outline source = consume(inserted);
  // What reads the target must be copied before the target changes.
  if (isa<tensor::InsertSliceOp>(op) && source.sharesBufferWith(target))
    source = own(std::move(source), inserted);
  target = own(std::move(target), result);
  if (!isa<tensor::InsertOp>(op))
    write(source, inserted);
  return target;
}

void StorageWalker::visitAllReduce(AllReduceOp reduce) {
  for (auto [input, output] :
       llvm::zip_equal(reduce.getInputs(), reduce.getOutputs())) {
    Outline from = contiguous(consume(input), input);
    bind(output, from.isExclusive() ? from : allocate(output));
    sent.push_back(std::move(from));
  }
  events.push_back({MemoryEvent::Kind::Communicate, 0, reduce});
}

FormulaOutline StorageWalker::reread(OpOperand &use) {
  Outline operand = get(use.get());
  bool readsMemory = llvm::any_of(
      operand.leaves, [](const auto &leaf) { return leaf.buffer != nullptr; });
  if (operand.kind != Kind::Computed || (!readsMemory && operand.isCheap()))
    return operand;
  storage.copied.insert(&use);
  return own(std::move(operand), use.get());
}

void StorageWalker::visitAttention(AttentionOp op) {
  Attention attention(op);
  AttentionPlan plan(attention);
  Type product = attention.getProductType();
  size_t firstRead = attention.factors.size() + attention.values.size();
  Outlines held;
  for (auto [at, each] : llvm::enumerate(attention.getOperands())) {
    Type element = getElementTypeOrSelf(each.tensor);
    bool isReread = !llvm::all_of(
        attention.batch + "qk", [&](char letter) { return each.has(letter); });
    held.push_back(at >= firstRead && isReread ? reread(op->getOpOperand(at))
                                               : get(each.tensor));
    if (at < firstRead &&
        (held.back().kind != Kind::Memory || element != product))
      held.back() = own(convert(std::move(held.back()), element, product),
                        each.tensor, product);
    traverse(held.back(), countElements(each.tensor));
  }
  if (attention.offsets)
    held.push_back(contiguous(get(attention.offsets), attention.offsets));
  for (auto [at, result] : llvm::enumerate(op.getResults())) {
    SmallVector<size_t> layout = getResultLayout(attention, at);
    ArrayRef<int64_t> shape = cast<ShapedType>(result.getType()).getShape();
    Outline sums = allocate(
        llvm::map_to_vector(layout, [&](size_t d) { return shape[d]; }),
        countElements(result), product);
    traverse(sums, countElements(result));
    sums = std::move(sums).view(shape, project(shape.size(), layout, op));
    bind(result,
         convert(std::move(sums), product, getElementTypeOrSelf(result)));
  }
  auto scratch =
      llvm::map_to_vector(plan.countScratchBytes(attention),
                          [&](Volume bytes) { return allocate(bytes); });
  traverse(Outline::map({}, {}, estimateInstructions(op)),
           countLetters(attention, attention.batch + "qk"),
           /*startsKernel=*/true);
}

FormulaOutline StorageWalker::inLoopSpace(OpOperand &use, AffineMap map,
                                          ArrayRef<int64_t> loops) {
  if (!cast<LinalgOp>(use.getOwner()).payloadUsesValueFromOperand(&use))
    return Outline::splat(loops);
  bool isReread = llvm::any_of(llvm::seq(loops.size()), [&](size_t loop) {
    return loops[loop] != 1 &&
           !llvm::is_contained(map.getResults(),
                               getAffineDimExpr(loop, map.getContext()));
  });
  Outline operand = isReread ? reread(use) : get(use.get());
  if (llvm::all_of(map.getResults(), [&](AffineExpr index) {
        return isa<AffineDimExpr>(index) || linearize(index, loops.size());
      }))
    return std::move(operand).view(loops, map);
  Outlines coordinates;
  for (size_t loop = 0; loop < loops.size(); ++loop)
    coordinates.push_back(Outline::iota(loops, loop));
  Outline lookup = Outline::map(loops, coordinates, lookupInstructions);
  lookup.capture(operand);
  return lookup;
}

void StorageWalker::visitGemm(LinalgOp op, const GemmPlan &plan,
                              ArrayRef<Outline> inputs) {
  Value result = op->getResult(0);
  Type declared = getElementTypeOrSelf(result);
  ArrayRef<int64_t> loops = inputs[0].sizes;
  AffineMap map = op.getIndexingMapMatchingResult(op->getOpResult(0));
  Outline sums = convert(consume(op.getDpsInits()[0]).view(loops, map),
                         declared, plan.element)
                     .pick(plan.resultLayout);
  sums = sums.leaves.empty() && sums.tables.empty()
             ? allocate(sums.sizes, countElements(result), plan.element)
             : own(std::move(sums), result, plan.element);
  traverse(sums, countElements(result), /*startsKernel=*/true);

  Outlines packed;
  for (auto [side, input] : llvm::enumerate(plan.inputs)) {
    Volume elements = countPoints(op, input.layout);
    Volume inAllParts = countPoints(op, plan.peeled) * elements;
    traverse(inputs[side], inAllParts);
    if (!input.isPacked)
      continue;
    packed.push_back(allocate({}, elements, plan.operandElement));
    traverse(packed.back(), inAllParts, /*startsKernel=*/true);
    // A part stays in the cache, so filling it takes instructions, not bytes.
    storage.traversals[op].back().instructions = 1;
  }
  sums = std::move(sums)
             .view(loops, project(loops.size(), plan.resultLayout, op))
             .pick(loopsOf(map));
  bind(result, convert(std::move(sums), plan.element, declared));
}

void StorageWalker::visitStructured(LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  FormulaOutline::Shape loops(op.getNumLoops(), ShapedType::kDynamic);
  for (auto [operand, map] : llvm::zip_equal(op->getOperands(), maps))
    if (auto found = outlines.find(operand); found != outlines.end())
      for (auto [index, size] :
           llvm::zip_equal(map.getResults(), found->second.sizes))
        if (auto loop = dyn_cast<AffineDimExpr>(index);
            loop && ShapedType::isStatic(size))
          loops[loop.getPosition()] = size;

  size_t inputCount = op.getNumDpsInputs();
  ArrayRef<AffineMap> resultMaps = ArrayRef(maps).drop_front(inputCount);
  bool isElementwise = resultMaps.size() == 1 && resultMaps[0].isPermutation();
  Outlines inputs;
  for (size_t i = 0; i < (isElementwise ? maps.size() : inputCount); ++i)
    inputs.push_back(inLoopSpace(op->getOpOperand(i), maps[i], loops));

  Block &body = *op.getBlock();
  if (isElementwise && llvm::hasSingleElement(body)) {
    Value yielded = body.back().getOperand(0);
    Outline result = yielded.getParentBlock() == &body
                         ? inputs[cast<BlockArgument>(yielded).getArgNumber()]
                         : Outline::splat(loops);
    return bind(op->getResult(0), std::move(result).pick(loopsOf(maps.back())));
  }
  if (isElementwise) {
    op->walk([&](linalg::IndexOp index) {
      if (index->getParentOfType<LinalgOp>() == op)
        inputs.push_back(Outline::iota(loops, index.getDim()));
    });
    Outline result = Outline::map(loops, inputs, estimateInstructions(op))
                         .pick(loopsOf(maps.back()));
    captureBody(op, result);
    return bind(op->getResult(0), std::move(result));
  }

  if (std::optional<GemmPlan> plan = GemmPlan::of(op, inputs, storage.isForGpu))
    return visitGemm(
        op,
        *(storage.gemmPlans[op] = std::make_unique<GemmPlan>(std::move(*plan))),
        inputs);

  // Results that all keep the same loops have their totals in registers. Others
  // are updated where they lie, in the type of their totals.
  bool isRegular = !resultMaps.empty() && llvm::all_equal(resultMaps) &&
                   resultMaps[0].isProjectedPermutation();
  for (auto [result, init, map] :
       llvm::zip(op->getOpResults(), op.getDpsInits(), resultMaps)) {
    Type element = getElementTypeOrSelf(result), total = element;
    if (!isRegular) {
      FormulaOutline::Shape folded = loops;
      for (AffineExpr index : map.getResults())
        if (auto loop = dyn_cast<AffineDimExpr>(index))
          folded[loop.getPosition()] = 1;
      total = getTotalType(op, result.getResultNumber(), mayBeLongSum(folded));
    }
    Outline totals =
        isRegular ? allocate(result)
                  : own(convert(consume(init), element, total), result, total);
    traverse(totals, countElements(result));
    bind(result, convert(std::move(totals), total, element));
  }
  traverse(Outline::map(loops, inputs, estimateInstructions(op)),
           countPoints(op, llvm::to_vector(llvm::seq(loops.size()))),
           /*startsKernel=*/true);
  Outline none;
  captureBody(op, none);
}

bool StorageWalker::visitKnown(Operation *op) {
  if (isa<tensor::DimOp, tensor::RankOp, tensor::ExtractOp>(op))
    return true;
  if (isa<tensor::CastOp>(op)) {
    bind(op->getResult(0), get(op->getOperand(0)));
    return true;
  }
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>) ||
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<UnrankedTensorType>))
    return false;
  if (auto structured = dyn_cast<LinalgOp>(op);
      structured && op->getNumResults() == structured.getNumDpsInits()) {
    visitStructured(structured);
    return true;
  }
  if (auto attention = dyn_cast<AttentionOp>(op)) {
    visitAttention(attention);
    return true;
  }
  if (auto reduce = dyn_cast<AllReduceOp>(op)) {
    visitAllReduce(reduce);
    return true;
  }
  if (op->getNumResults() == 0 || !isa<TensorType>(op->getResultTypes()[0]))
    return false;

  Value value = op->getResult(0);
  std::optional<Outline> result;
  auto constant = dyn_cast<arith::ConstantOp>(op);
  if (isa<tensor::EmptyOp, tensor::SplatOp, ub::PoisonOp>(op) ||
      (isa<tensor::FromElementsOp>(op) && op->getNumOperands() == 1) ||
      (constant && isa<SplatElementsAttr>(constant.getValue()))) {
    result = Outline::splat(resultShape(op));
  } else if (constant) {
    result = borrow(value, /*isResident=*/true);
  } else if (isa<tensor::BitcastOp>(op) ||
             isa_and_present<arith::ArithDialect, math::MathDialect>(
                 op->getDialect())) {
    Outlines operands;
    for (Value operand : op->getOperands())
      operands.push_back(get(operand));
    for (Value each : op->getResults())
      bind(each,
           Outline::map(resultShape(op), operands, estimateInstructions(op)));
    return true;
  } else if (isa<tensor::GenerateOp>(op)) {
    result = generate(op, estimateInstructions(op));
    captureBody(op, *result);
  } else if (isa<tensor::GatherOp>(op)) {
    result = generate(op, lookupInstructions);
    for (Value operand : op->getOperands())
      result->capture(get(operand));
  } else if (auto gather = dyn_cast<GatherOp>(op)) {
    result = visitGather(gather);
  } else if (!(result = visitView(op)) && !(result = visitUpdate(op))) {
    return false;
  }
  bind(value, std::move(*result));
  return true;
}

} // namespace serrate
