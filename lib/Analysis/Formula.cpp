//===- Formula.cpp - A tensor that may be in no buffer of its own ---------===//

#include "Analysis/Formula.h"

#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <atomic>

using namespace mlir;

namespace serrate {

using Steps = LeafOutline::Steps;
static constexpr int64_t dynamic = ShapedType::kDynamic;

unsigned estimateInstructions(Operation *op) {
  constexpr unsigned division = 3, expensive = 16;
  unsigned count = 0;
  op->walk([&](Operation *nested) {
    if (nested->getNumRegions() != 0 ||
        isa<linalg::IndexOp, CastOpInterface>(nested) ||
        nested->hasTrait<OpTrait::IsTerminator>() ||
        nested->hasTrait<OpTrait::ConstantLike>())
      return;
    if (isa<arith::DivFOp>(nested))
      count += division;
    else if (isa<AcrossKeysOp>(nested) ||
             isa_and_present<arith::ArithDialect, affine::AffineDialect>(
                 nested->getDialect()))
      count += 1;
    else
      count += expensive;
  });
  return count;
}

/// Adds `scale` times the expression. Like the emitted code, this wraps.
static bool addLinear(AffineExpr expression, uint64_t scale,
                      MutableArrayRef<int64_t> sum) {
  auto add = [&](int64_t &term, uint64_t amount) {
    term = static_cast<int64_t>(term + scale * amount);
    return true;
  };
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return add(sum.back(), constant.getValue());
  if (auto loop = dyn_cast<AffineDimExpr>(expression))
    return add(sum[loop.getPosition()], 1);
  auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
  if (expression.getKind() == AffineExprKind::Add)
    return addLinear(binary.getLHS(), scale, sum) &&
           addLinear(binary.getRHS(), scale, sum);
  if (expression.getKind() != AffineExprKind::Mul)
    return false;
  auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return factor && addLinear(binary.getLHS(), scale * factor.getValue(), sum);
}

std::optional<SmallVector<int64_t>> linearize(AffineExpr expression,
                                              size_t rank) {
  SmallVector<int64_t> sum(rank + 1);
  return addLinear(expression, 1, sum) ? std::optional(sum) : std::nullopt;
}

int64_t multiplySizes(ArrayRef<int64_t> sizes) {
  int64_t product = 1;
  for (int64_t size : sizes)
    if (size == dynamic || llvm::MulOverflow(product, size, product) != 0)
      return dynamic;
  return product;
}

/// Symbols are only compared for equality, so their values decide nothing.
static uint64_t makeSymbol() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

Distance Distance::unknown() { return {1, makeSymbol()}; }

Distance Distance::times(int64_t count) const {
  if (factor == 0 || count == 0)
    return {};
  std::optional<int64_t> product = llvm::checkedMul(factor, count);
  return count != dynamic && product ? Distance{*product, symbol} : unknown();
}

static Steps stepsOf(Distance stride, int64_t size) {
  return {stride, stride.times(size)};
}

/// Lays dimensions out one inside another, the last with `stride`.
static void nest(MutableArrayRef<Steps> dims, ArrayRef<int64_t> sizes,
                 Distance stride) {
  for (auto [dim, size] : llvm::reverse(llvm::zip_equal(dims, sizes))) {
    dim = stepsOf(stride, size);
    stride = dim.span;
  }
}

FormulaOutline FormulaOutline::splat(ArrayRef<int64_t> sizes) {
  return {Kind::Splat, Shape(sizes)};
}

FormulaOutline FormulaOutline::rowMajor(ArrayRef<int64_t> sizes,
                                        BufferRef buffer,
                                        int64_t elementBytes) {
  FormulaOutline result{Kind::Memory, Shape(sizes)};
  result.leaves.push_back({std::move(buffer), elementBytes});
  result.leaves[0].dims.resize(sizes.size());
  nest(result.leaves[0].dims, sizes, {1});
  return result;
}

FormulaOutline FormulaOutline::iota(ArrayRef<int64_t> sizes, size_t dim) {
  FormulaOutline result{Kind::Computed, Shape(sizes)};
  result.leaves.emplace_back().dims.resize(sizes.size());
  result.leaves[0].dims[dim] = stepsOf({1}, sizes[dim]);
  return result;
}

template <typename T>
static void appendMissing(SmallVectorImpl<T> &list, const T &entry) {
  if (!llvm::is_contained(list, entry))
    list.push_back(entry);
}

FormulaOutline FormulaOutline::map(ArrayRef<int64_t> sizes,
                                   ArrayRef<FormulaOutline> operands,
                                   unsigned instructions) {
  constexpr unsigned ceiling = 1U << 20;
  FormulaOutline result{Kind::Computed, Shape(sizes)};
  result.instructions = std::min(instructions, ceiling);
  result.distinctInstructions = static_cast<float>(instructions);
  for (const FormulaOutline &operand : operands) {
    for (const LeafOutline &leaf : operand.leaves)
      appendMissing(result.leaves, leaf);
    for (const auto &table : operand.tables)
      appendMissing(result.tables, table);
    result.instructions =
        std::min(result.instructions + operand.instructions, ceiling);
    result.distinctInstructions += operand.distinctInstructions;
    if (operand.kind != Kind::Memory)
      result.depth = std::max(result.depth, operand.depth + 1);
  }
  return result;
}

void FormulaOutline::capture(const FormulaOutline &table) {
  for (const LeafOutline &leaf : table.leaves)
    if (leaf.buffer)
      appendMissing(tables, {leaf.buffer, leaf.elementBytes});
  for (const auto &inner : table.tables)
    appendMissing(tables, inner);
}

static bool isRowMajor(const LeafOutline &leaf, ArrayRef<int64_t> sizes) {
  Distance wanted{1};
  for (auto [dim, size] : llvm::reverse(llvm::zip_equal(leaf.dims, sizes)))
    if (size != 1 && dim.stride != std::exchange(wanted, dim.span))
      return false;
  return true;
}

bool FormulaOutline::isContiguous() const {
  return kind == Kind::Memory && isRowMajor(leaves[0], sizes);
}

bool FormulaOutline::canOverwrite(const LeafOutline &leaf) const {
  return leaf.buffer.use_count() == 1 && leaf.buffer->isOwned &&
         leaf.part == 0 && isRowMajor(leaf, sizes);
}

bool FormulaOutline::isExclusive() const {
  return kind == Kind::Memory && canOverwrite(leaves[0]);
}

bool FormulaOutline::isCheap() const {
  constexpr unsigned maxInstructions = 5;
  auto isFullSize = [&](const LeafOutline &leaf) {
    return leaf.buffer && llvm::all_of(llvm::seq(sizes.size()), [&](size_t d) {
             return sizes[d] == 1 || leaf.dims[d].stride.factor != 0;
           });
  };
  return instructions <= maxInstructions &&
         llvm::count_if(leaves, isFullSize) <= 1;
}

bool FormulaOutline::canMerge(size_t outer, size_t inner) const {
  return llvm::all_of(leaves, [&](const LeafOutline &leaf) {
    return leaf.dims[outer].stride == leaf.dims[inner].span;
  });
}

bool FormulaOutline::sharesBufferWith(const FormulaOutline &other) const {
  return llvm::any_of(leaves, [&](const LeafOutline &mine) {
    return mine.buffer &&
           llvm::any_of(other.leaves, [&](const LeafOutline &theirs) {
             return mine.buffer == theirs.buffer;
           });
  });
}

FormulaOutline FormulaOutline::pick(ArrayRef<size_t> dims) && {
  auto keep = [&](auto &all) {
    all = llvm::map_to_vector<4>(dims, [&](size_t d) { return all[d]; });
  };
  keep(sizes);
  for (LeafOutline &leaf : leaves)
    keep(leaf.dims);
  return std::move(*this);
}

FormulaOutline FormulaOutline::view(ArrayRef<int64_t> newSizes,
                                    AffineMap map) && {
  for (LeafOutline &leaf : leaves) {
    SmallVector<Steps, 4> loops(newSizes.size());
    auto follow = [&](size_t loop, Steps steps) {
      // A loop that runs along several dimensions follows a diagonal.
      if (loops[loop].stride.factor == 0)
        loops[loop] = steps;
      else if (steps.stride.factor != 0)
        loops[loop] = stepsOf(Distance::unknown(), newSizes[loop]);
    };
    for (auto [index, dim, length] :
         llvm::zip_equal(map.getResults(), leaf.dims, sizes)) {
      if (auto loop = dyn_cast<AffineDimExpr>(index)) {
        follow(loop.getPosition(), dim);
        continue;
      }
      leaf.isIrregular |= !isa<AffineConstantExpr>(index);
      if (length != 1)
        leaf.part = makeSymbol();
      SmallVector<int64_t> steps = linearize(index, loops.size()).value();
      for (auto [loop, size] : llvm::enumerate(newSizes))
        follow(loop, stepsOf(dim.stride.times(steps[loop]), size));
    }
    leaf.dims = std::move(loops);
  }
  sizes.assign(newSizes);
  return std::move(*this);
}

FormulaOutline FormulaOutline::slice(ArrayRef<int64_t> newSizes,
                                     ArrayRef<int64_t> steps,
                                     ArrayRef<bool> isWhole) && {
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (isWhole[d])
      continue;
    sizes[d] = newSizes[d];
    for (LeafOutline &leaf : leaves) {
      leaf.dims[d] = stepsOf(leaf.dims[d].stride.times(steps[d]), sizes[d]);
      leaf.part = makeSymbol();
      leaf.isIrregular |= steps[d] <= 0;
    }
  }
  return std::move(*this);
}

FormulaOutline FormulaOutline::expand(ArrayRef<int64_t> newSizes,
                                      Groups groups) && {
  for (LeafOutline &leaf : leaves) {
    SmallVector<Steps, 4> dims(newSizes.size());
    for (auto [whole, group] : llvm::zip_equal(leaf.dims, groups)) {
      auto parts = MutableArrayRef(dims).slice(group.front(), group.size());
      nest(parts, newSizes.slice(group.front(), group.size()), whole.stride);
      // The outermost part ends where the whole did.
      for (int64_t d : group) {
        dims[d].span = whole.span;
        if (newSizes[d] != 1)
          break;
      }
    }
    leaf.dims = std::move(dims);
  }
  sizes.assign(newSizes);
  return std::move(*this);
}

/// The dimensions of a group that are longer than 1, or else its first.
static SmallVector<int64_t> longDims(ArrayRef<int64_t> group,
                                     ArrayRef<int64_t> sizes) {
  auto dims =
      llvm::filter_to_vector(group, [&](int64_t d) { return sizes[d] != 1; });
  return dims.empty() ? SmallVector<int64_t>{group.front()} : dims;
}

bool FormulaOutline::canCollapse(Groups groups) const {
  for (ArrayRef<int64_t> group : groups) {
    SmallVector<int64_t> dims = longDims(group, sizes);
    for (auto [outer, inner] : llvm::zip(dims, llvm::drop_begin(dims)))
      if (!canMerge(outer, inner))
        return false;
  }
  return true;
}

FormulaOutline FormulaOutline::collapse(Groups groups) && {
  SmallVector<size_t> innermost;
  for (ArrayRef<int64_t> group : groups) {
    SmallVector<int64_t> dims = longDims(group, sizes);
    for (LeafOutline &leaf : leaves)
      leaf.dims[dims.back()].span = leaf.dims[dims.front()].span;
    sizes[dims.back()] =
        multiplySizes(ArrayRef(sizes).slice(group.front(), group.size()));
    innermost.push_back(dims.back());
  }
  return std::move(*this).pick(innermost);
}

} // namespace serrate
