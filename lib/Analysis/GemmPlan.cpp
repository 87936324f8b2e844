//===- GemmPlan.cpp - A matrix product as calls of BLAS -------------------===//

#include "Analysis/GemmPlan.h"

#include "Analysis/Contraction.h"
#include "serrate/IR/Ops.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

using Loops = GemmPlan::Loops;

static Loops join(const Loops &first, const Loops &second, const Loops &third) {
  return llvm::to_vector<4>(llvm::concat<const size_t>(first, second, third));
}

static int64_t extentOf(const FormulaOutline &tensor, const Loops &loops) {
  return multiplySizes(llvm::map_to_vector(
      loops, [&](size_t loop) { return tensor.sizes[loop]; }));
}

/// Largest stride first, a dynamic stride being larger than any static one.
static Loops sortByStride(Loops loops, const FormulaOutline &tensor) {
  if (tensor.leaves.empty())
    return loops;
  auto key = [&](size_t loop) {
    Distance stride = tensor.leaves[0].dims[loop].stride;
    return std::pair(~(stride.symbol == 0 ? stride.factor : INT64_MAX), loop);
  };
  llvm::sort(loops, [&](size_t a, size_t b) { return key(a) < key(b); });
  return loops;
}

/// Whether BLAS can read the tensor where it lies: one side is contiguous, and
/// its lines don't overlap.
static bool isMatrix(const FormulaOutline &tensor, const Loops &free,
                     const Loops &depth) {
  if (tensor.kind != FormulaOutline::Kind::Memory)
    return false;
  for (const Loops *loops : {&free, &depth})
    for (size_t i = 1; i < loops->size(); ++i)
      if (!tensor.canMerge((*loops)[i - 1], (*loops)[i]))
        return false;
  const LeafOutline &leaf = tensor.leaves[0];
  auto hasLines = [&](const Loops &along, const Loops &across) {
    if (!along.empty() && leaf.dims[along.back()].stride != Distance{1})
      return false;
    if (across.empty())
      return true;
    Distance pitch = leaf.dims[across.back()].stride;
    int64_t length = extentOf(tensor, along);
    return pitch.symbol == 0 && ShapedType::isStatic(length)
               ? pitch.factor >= length
               : pitch.factor > 0 && !leaf.isIrregular;
  };
  return hasLines(depth, free) || hasLines(free, depth);
}

/// The result's dimensions, in the order that its reader has them.
static Loops findWantedOrder(OpResult result) {
  auto order = llvm::to_vector<4>(
      llvm::seq<size_t>(cast<ShapedType>(result.getType()).getRank()));
  if (!result.hasOneUse())
    return order;
  OpOperand &use = *result.use_begin();
  if (auto transpose = dyn_cast<TransposeOp>(use.getOwner()))
    return llvm::to_vector_of<size_t, 4>(transpose.getSourceDims());
  auto reader = dyn_cast<LinalgOp>(use.getOwner());
  if (!reader || reader->getNumResults() != 1)
    return order;
  AffineMap from = reader.getMatchingIndexingMap(&use);
  AffineMap to = reader.getIndexingMapMatchingResult(reader->getOpResult(0));
  if (!from.isPermutation() || !to.isPermutation())
    return order;
  AffineMap permutation = to.compose(inversePermutation(from));
  for (auto [d, source] : llvm::enumerate(order))
    source = permutation.getDimPosition(d);
  return order;
}

/// Sorts the loops into kinds, and lays the result out as its reader wants it
/// if gemm can write that. False if there is no matrix to multiply.
static bool classifyLoops(GemmPlan &plan, LinalgOp op, ArrayRef<AffineMap> maps,
                          ArrayRef<int64_t> sizes) {
  Loops &rows = plan.inputs[0].free, &columns = plan.inputs[1].free;
  Loops &layout = plan.resultLayout;
  for (size_t d : findWantedOrder(op->getOpResult(0))) {
    size_t loop = maps[2].getDimPosition(d);
    if (sizes[loop] == 1)
      continue;
    bool inLeft = maps[0].isFunctionOfDim(loop);
    bool isBatch = inLeft == maps[1].isFunctionOfDim(loop);
    (isBatch ? plan.batch : inLeft ? rows : columns).push_back(loop);
    layout.push_back(loop);
  }
  for (size_t loop = 0; loop < sizes.size(); ++loop)
    if (sizes[loop] != 1 && !maps[2].isFunctionOfDim(loop))
      plan.depth.push_back(loop);
  if (plan.depth.empty() || (rows.empty() && columns.empty()))
    return false;
  auto isRun = [&](const Loops &run) {
    return run.empty() || !std::ranges::search(layout, run).empty();
  };
  if (!isRun(rows) || !isRun(columns) ||
      llvm::is_contained(plan.batch, layout.back()))
    layout = join(plan.batch, rows, columns);
  return true;
}

/// Packed windows are many times their input's size, so outer loops are peeled
/// off until what is packed at a time stays in the cache. A GPU needs far
/// larger parts to be busy.
static void peelLoops(GemmPlan &plan, const FormulaOutline &windowed,
                      Loops &free, bool isForGpu) {
  int64_t maxPacked = isForGpu ? 1 << 26 : 1 << 19;
  while (!plan.batch.empty() || free.size() > 1) {
    int64_t packed = extentOf(windowed, join(plan.batch, free, plan.depth));
    // One image of unknown size is a launch's worth, and one row of it is not.
    if (ShapedType::isDynamic(packed) ? isForGpu && !plan.peeled.empty()
                                      : packed <= maxPacked)
      return;
    Loops &outer = plan.batch.empty() ? free : plan.batch;
    plan.peeled.push_back(outer.front());
    outer.erase(outer.begin());
  }
}

/// The CPU's gemm reads windows where they lie if it is given all but the last
/// of their loops as batch loops, also those that are summed over.
static bool readWindowsInPlace(GemmPlan &plan, ArrayRef<FormulaOutline> inputs,
                               ArrayRef<AffineMap> maps, size_t windowed) {
  Loops &pixels = plan.inputs[windowed].free;
  const Loops &filters = plan.inputs[1 - windowed].free;
  if (plan.depth.size() < 2 || pixels.empty() || filters.size() != 1)
    return false;
  plan.depth = sortByStride(plan.depth, inputs[windowed]);
  plan.peeled = std::exchange(plan.batch, {});
  for (Loops *loops : {&pixels, &plan.depth}) {
    plan.batch.append(loops->begin(), loops->end() - 1);
    *loops = {loops->back()};
  }
  for (auto [input, map] : llvm::zip(plan.inputs, maps))
    for (size_t loop : join(plan.batch, input.free, plan.depth))
      if (map.isFunctionOfDim(loop))
        input.layout.push_back(loop);
  return true;
}

std::optional<GemmPlan>
GemmPlan::of(LinalgOp op, ArrayRef<FormulaOutline> inputs, bool isForGpu) {
  GemmPlan plan;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!isMatrixProduct(op) || !classifyLoops(plan, op, maps, inputs[0].sizes))
    return std::nullopt;

  auto elementOf = [&](size_t operand) {
    return getElementTypeOrSelf(op->getOperand(operand));
  };
  auto isHalf = [](Type type) { return type.isF16() || type.isBF16(); };
  plan.element = plan.operandElement =
      isHalf(elementOf(2)) ? Float32Type::get(op.getContext()) : elementOf(2);
  // cuBLAS multiplies halves as they are, and sums them in f32.
  if (isForGpu && plan.element.isF32() && isHalf(elementOf(0)) &&
      elementOf(0) == elementOf(1))
    plan.operandElement = elementOf(0);

  auto sizeOf = [&](size_t side) {
    constexpr int64_t guess = 1024;
    int64_t extent = extentOf(inputs[side], plan.inputs[side].free);
    return static_cast<double>(ShapedType::isStatic(extent) ? extent : guess);
  };
  if (subtractsProducts(op))
    plan.inputs[sizeOf(0) <= sizeOf(1) ? 0 : 1].isNegated = true;
  auto isPacked = [&](size_t side, const Loops &depth) {
    return plan.inputs[side].isNegated ||
           elementOf(side) != plan.operandElement ||
           !isMatrix(inputs[side], plan.inputs[side].free, depth);
  };

  // The depth loops take the order that leaves the least to be packed.
  auto countPacked = [&](const Loops &depth) {
    return (isPacked(0, depth) ? sizeOf(0) : 0) +
           (isPacked(1, depth) ? sizeOf(1) : 0);
  };
  Loops byLeft = sortByStride(plan.depth, inputs[0]);
  Loops byRight = sortByStride(plan.depth, inputs[1]);
  plan.depth = countPacked(byRight) < countPacked(byLeft) ? byRight : byLeft;

  size_t windowed = maps[0].isProjectedPermutation(true) ? 1 : 0;
  if (!maps[windowed].isProjectedPermutation(true)) {
    auto isReadable = [&](size_t side) {
      return !plan.inputs[side].isNegated &&
             elementOf(side) == plan.operandElement &&
             inputs[side].kind == FormulaOutline::Kind::Memory;
    };
    if (!isForGpu && isReadable(0) && isReadable(1) &&
        readWindowsInPlace(plan, inputs, maps, windowed))
      return plan;
    peelLoops(plan, inputs[windowed], plan.inputs[windowed].free, isForGpu);
  }

  for (auto [side, input] : llvm::enumerate(plan.inputs)) {
    input.isPacked = isPacked(side, plan.depth);
    // Copying is fastest if the innermost loop stays innermost.
    bool isFreeInner = !input.free.empty() &&
                       sortByStride({input.free.back(), plan.depth.back()},
                                    inputs[side])[1] == input.free.back();
    input.layout = isFreeInner ? join(plan.batch, plan.depth, input.free)
                               : join(plan.batch, input.free, plan.depth);
  }
  return plan;
}

} // namespace serrate
