//===- Contraction.cpp - Matmuls, einsums and convolutions as gemm --------===//
//
// Each loop is a batch, row, column or depth loop, by the operands that use it.
// gemm takes any number of batch loops and one of each other kind, so those
// must merge. Where an operand's strides don't allow that, it is packed first.
// A convolution needs nothing more: its input, seen from the loops, is a view
// with overlapping windows, and packing that is im2col.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Core/Lowering.h"

#include "serrate/IR/Ops.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace serrate::lowering {

using Loops = SmallVector<size_t>;

bool isContraction(linalg::LinalgOp op) {
  if (op.getNumDpsInputs() != 2 || op->getNumResults() != 1 ||
      op.getNumReductionLoops() == 0 || !isMemoryEffectFree(op) ||
      !op.getIndexingMapsArray().back().isProjectedPermutation())
    return false;
  Block &body = *op.getBlock();
  auto sum = body.back().getOperand(0).getDefiningOp<arith::AddFOp>();
  if (!sum || !llvm::is_contained(sum->getOperands(), body.getArgument(2)))
    return false;
  Value term =
      sum.getLhs() == body.getArgument(2) ? sum.getRhs() : sum.getLhs();
  auto product = term.getDefiningOp<arith::MulFOp>();
  if (!product)
    return false;
  auto unextended = [](Value value) {
    auto extension = value.getDefiningOp<arith::ExtFOp>();
    return extension ? extension.getIn() : value;
  };
  Values factors{unextended(product.getLhs()), unextended(product.getRhs())};
  return llvm::is_contained(factors, body.getArgument(0)) &&
         llvm::is_contained(factors, body.getArgument(1));
}

static Loops join(std::initializer_list<Loops> groups) {
  Loops all;
  for (const Loops &group : groups)
    all.append(group);
  return all;
}

/// `dense`, whose dimensions are `layout`, as the loops see it.
static Tensor spread(const Tensor &dense, const Loops &layout,
                     const Indices &sizes) {
  SmallVector<Access> coordinates;
  for (size_t loop : layout)
    coordinates.push_back(Access::along(sizes.size(), loop));
  return dense.view(sizes, coordinates);
}

static bool merges(const Tensor &tensor, const Loops &loops) {
  for (size_t i = 1; i < loops.size(); ++i)
    if (!tensor.canMerge(loops[i - 1], loops[i]))
      return false;
  return true;
}

static Index strideOf(const Tensor &memory, const Loops &loops) {
  return loops.empty() ? 1 : memory.strides()[loops.back()];
}

static Index extentOf(const Tensor &tensor, const Loops &loops) {
  return product(tensor.pick(loops).sizes);
}

/// Largest stride first, a dynamic stride being larger than any static one.
static Loops sortedByStride(Loops loops, const Tensor &tensor) {
  if (tensor.leaves.empty())
    return loops;
  const Indices &strides = tensor.leaves[0].access.strides;
  auto key = [&](size_t loop) {
    return std::pair(~strides[loop].constant().value_or(INT64_MAX), loop);
  };
  llvm::sort(loops, [&](size_t a, size_t b) { return key(a) < key(b); });
  return loops;
}

namespace {

struct Gemm {
  bool isOnDevice() const { return emitter.home == Place::Device; }

  /// Whether gemm can read `tensor` where it lies.
  bool isMatrix(const Tensor &tensor, const Loops &free) const {
    return tensor.isMemory() && tensor.element == operandElement &&
           merges(tensor, free) && merges(tensor, depth) &&
           (strideOf(tensor, free) == 1 || strideOf(tensor, depth) == 1);
  }

  Tensor matrix(const Tensor &tensor, const Loops &free) const {
    if (isMatrix(tensor, free))
      return isOnDevice() ? upload(emitter, tensor) : tensor;
    // Copying is fastest if the innermost loop stays innermost.
    bool isFreeInner =
        !free.empty() &&
        sortedByStride({free.back(), depth.back()}, tensor)[1] == free.back();
    Loops layout =
        isFreeInner ? join({batch, depth, free}) : join({batch, free, depth});
    Tensor packed =
        own(emitter, convert(emitter, tensor, operandElement).pick(layout));
    return spread(packed, layout, tensor.sizes);
  }

  /// Takes the order of depth loops that leaves the least to be packed.
  void orderDepth(const Tensor &left, const Tensor &right) {
    auto packingCost = [&](const Tensor &tensor, const Loops &free) -> double {
      constexpr int64_t guess = 1024;
      if (isMatrix(tensor, free))
        return 0;
      return static_cast<double>(
          extentOf(tensor, free).constant().value_or(guess));
    };
    Loops byLeft = sortedByStride(depth, left);
    depth = sortedByStride(depth, right);
    double rightCost = packingCost(left, rows) + packingCost(right, columns);
    std::swap(depth, byLeft);
    if (rightCost < packingCost(left, rows) + packingCost(right, columns))
      depth = byLeft;
  }

  void call(const Tensor &left, const Tensor &right, const Tensor &result) {
    Tensor a = matrix(left, rows), b = matrix(right, columns);
    Indices descriptor{extentOf(a, rows),         extentOf(b, columns),
                       extentOf(a, depth),        strideOf(a, rows),
                       strideOf(a, depth),        strideOf(b, depth),
                       strideOf(b, columns),      strideOf(result, rows),
                       strideOf(result, columns), std::ssize(batch)};
    for (size_t loop : batch)
      descriptor.append({result.sizes[loop], a.strides()[loop],
                         b.strides()[loop], result.strides()[loop]});
    Values arguments{
        emitter.integer(emitter.i32, floatTypeCode(operandElement))};
    if (isOnDevice())
      arguments.push_back(emitter.integer(emitter.i32, floatTypeCode(element)));
    arguments.append({emitter.array(descriptor), addressOf(emitter, a),
                      addressOf(emitter, b), addressOf(emitter, result),
                      emitter.integer(emitter.i32, accumulates)});
    emitter.callRuntime(isOnDevice() ? "serrate_cuda_gemm" : "serrate_cpu_gemm",
                        arguments);
  }

  /// Packed windows are many times their input's size, so outer loops are
  /// peeled off until what is packed at a time stays in the cache. A GPU
  /// needs far larger parts to be busy.
  void callInParts(const Tensor &left, const Tensor &right,
                   const Tensor &result, bool isLeftWindowed,
                   bool isPart = false) {
    int64_t maxPacked = isOnDevice() ? 1 << 26 : 1 << 18;
    const Tensor &windowed = isLeftWindowed ? left : right;
    Loops &free = isLeftWindowed ? rows : columns;
    Loops &outer = batch.empty() ? free : batch;
    std::optional<int64_t> packed =
        extentOf(windowed, join({batch, free, depth})).constant();
    // One image of unknown size is a launch's worth, and one row of it is not.
    if (packed.value_or(isOnDevice() && isPart ? 0 : INT64_MAX) <= maxPacked ||
        (batch.empty() && free.size() <= 1))
      return call(left, right, result);
    size_t loop = outer.front();
    outer.erase(outer.begin());
    emitter.loop(result.sizes[loop], [&](const Index &at) {
      callInParts(left.slice(loop, at, 1), right.slice(loop, at, 1),
                  result.slice(loop, at, 1), isLeftWindowed, /*isPart=*/true);
    });
  }

  Emitter &emitter;
  Type element;
  Type operandElement = element;
  bool accumulates = false;
  Loops batch = {}, rows = {}, columns = {}, depth = {};
};

} // namespace

/// The result's dimensions, in the order that its reader has them.
static Loops wantedOrder(OpResult result) {
  auto order = llvm::to_vector(
      llvm::seq<size_t>(cast<ShapedType>(result.getType()).getRank()));
  if (!result.hasOneUse())
    return order;
  OpOperand &use = *result.use_begin();
  if (auto transpose = dyn_cast<TransposeOp>(use.getOwner()))
    return llvm::to_vector_of<size_t>(transpose.getSourceDims());
  auto reader = dyn_cast<linalg::LinalgOp>(use.getOwner());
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

/// Whether gemm can write a row-major tensor whose dimensions are `layout`.
static bool isWritable(Loops layout, const Gemm &gemm, const Indices &sizes) {
  llvm::erase_if(layout, [&](size_t loop) { return sizes[loop] == 1; });
  auto isRun = [&](const Loops &run) {
    return run.empty() || !std::ranges::search(layout, run).empty();
  };
  return isRun(gemm.rows) && isRun(gemm.columns) &&
         !llvm::is_contained(gemm.batch, layout.back());
}

static bool isZero(const Tensor &tensor) {
  Value splat = tensor.formula ? tensor.formula->splat : Value();
  return splat && (matchPattern(splat, m_Zero()) ||
                   matchPattern(splat, m_AnyZeroFloat()));
}

bool lowerContraction(Lowering &lowering, linalg::LinalgOp op,
                      const Tensor &left, const Tensor &right) {
  Emitter &emitter = lowering.emitter;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  const Indices &sizes = left.sizes;
  OpResult source = op->getOpResult(0);
  Type declared = getElementTypeOrSelf(source);
  Gemm gemm{emitter, isHalf(declared) ? emitter.f32 : declared};
  // cuBLAS multiplies halves as they are, and sums them in f32.
  if (gemm.isOnDevice() && gemm.element.isF32() && isHalf(left.element) &&
      left.element == right.element)
    gemm.operandElement = left.element;

  Loops dimensions = wantedOrder(source), layout;
  for (size_t d : dimensions)
    layout.push_back(maps[2].getDimPosition(d));
  for (size_t loop : layout) {
    bool inLeft = maps[0].isFunctionOfDim(loop);
    if (sizes[loop] == 1)
      continue;
    if (inLeft == maps[1].isFunctionOfDim(loop))
      gemm.batch.push_back(loop);
    else
      (inLeft ? gemm.rows : gemm.columns).push_back(loop);
  }
  for (size_t loop = 0; loop < sizes.size(); ++loop)
    if (sizes[loop] != 1 && !maps[2].isFunctionOfDim(loop))
      gemm.depth.push_back(loop);
  if (gemm.depth.empty() || (gemm.rows.empty() && gemm.columns.empty()))
    return false;

  if (!isWritable(layout, gemm, sizes))
    layout = join({gemm.batch, gemm.rows, gemm.columns});
  Tensor result = lowering.consume(op.getDpsInits()[0]);
  Loops resultLoops;
  for (size_t d = 0; d < result.rank(); ++d) {
    resultLoops.push_back(maps[2].getDimPosition(d));
    lowering.expectSize(result, d, sizes[resultLoops.back()], "operand 2");
  }
  gemm.accumulates = !isZero(result);
  result = convert(emitter, spread(result, resultLoops, sizes), gemm.element)
               .pick(layout);
  result = gemm.accumulates ? own(emitter, std::move(result))
                            : allocate(emitter, gemm.element, result.sizes);
  result = spread(result, layout, sizes);

  gemm.orderDepth(left, right);
  bool isLeftWindowed = !maps[0].isProjectedPermutation(true);
  if (isLeftWindowed || !maps[1].isProjectedPermutation(true))
    gemm.callInParts(left, right, result, isLeftWindowed);
  else
    gemm.call(left, right, result);
  lowering.bind(source, convert(emitter, result.pick(resultLoops), declared));
  return true;
}

} // namespace serrate::lowering
