//===- Remaking.cpp - A box, from boxes of what it is made of -------------===//

#include "Rules/Remaking.h"

#include "Analysis/LinalgBody.h"
#include "Analysis/SizeAnalysis.h"
#include "IR/DeclaredRule.h"
#include "IR/LayoutBridge.h"
#include "IR/Stage.h"
#include "Rules/Fetch.h"
#include "Rules/OffsetSlices.h"
#include "Rules/Rules.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

std::optional<unsigned> findOnlyCutDim(tensor::ExtractSliceOp op) {
  auto cut = llvm::filter_to_vector(
      llvm::seq<unsigned>(rankOf(op.getSource())),
      [&](unsigned dim) { return !coversDim(op, op.getSource(), dim); });
  if (cut.size() != 1 || !op.hasUnitStride() || op.getDroppedDims().any() ||
      op.isDynamicOffset(cut[0]) || op.isDynamicSize(cut[0]) ||
      op.getStaticOffset(cut[0]) < 0 ||
      op.getStaticOffset(cut[0]) + op.getStaticSize(cut[0]) >
          shapeOf(op.getSource())[cut[0]] ||
      isOffsetSlice(op))
    return std::nullopt;
  return cut[0];
}

namespace {

/// What each device wants of one dimension of a tensor.
struct WantedRange {
  int64_t size() const { return shapeOf(tensor)[dim]; }

  /// The same entries in a tensor that has them `by` places later.
  WantedRange shifted(Value other, unsigned otherDim, int64_t by) const {
    WantedRange moved{other, otherDim, window, isSoleUse && other.hasOneUse()};
    moved.window.offset += by;
    return moved;
  }

  Value tensor;
  unsigned dim;
  layout::WindowBounds window;
  /// Whether nothing else would keep the tensor's op alive.
  bool isSoleUse;
};

/// Weighs the two ways to a box, in bytes that the busiest device receives.
class Remaker {
public:
  Remaker(DeviceForm &form, ArrayRef<Axis> axes)
      : form(form), axes(axes), strided(toLayout(axes)) {}

  /// What the tensor's op would need of its operands. None if it can't be built
  /// for just any range.
  std::optional<SmallVector<WantedRange, 2>>
  findSources(const WantedRange &wanted) {
    Operation *op = wanted.tensor.getDefiningOp();
    const Sharding &sharding = form.getSharding(wanted.tensor);
    const Split &split = sharding.dims[wanted.dim];
    if (!op || op->getNumResults() != 1 || !sharding.partial.empty() ||
        sharding.local || !split.isChunked() || ArrayRef(split.axes) != axes ||
        ShapedType::isDynamic(wanted.size()) || getDeclaredRule(op))
      return std::nullopt;
    if (isa<tensor::EmptyOp>(op))
      return {{}};
    if (auto loops = dyn_cast<LinalgOp>(op))
      return findSources(loops, wanted);
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
        slice && findOnlyCutDim(slice) == wanted.dim) {
      WantedRange source = wanted.shifted(slice.getSource(), wanted.dim,
                                          slice.getStaticOffset(wanted.dim));
      // The window would reach past the ends of the slice.
      if (countMost([&](int64_t device) {
            return rangeOf(source, device).size() -
                   rangeOf(wanted, device).size();
          }) == 0)
        return {{source}};
    }
    return std::nullopt;
  }

  /// Whether to build the box from its sources.
  bool isWorthRemaking(const WantedRange &wanted) {
    std::optional<SmallVector<WantedRange, 2>> sources = findSources(wanted);
    if (!sources)
      return false;
    // A slice of the source shares its exchange with other uses of the source.
    double remaking = addUp(*sources), moving = weighMoving(wanted);
    return budget > 0 &&
           (remaking < moving ||
            wanted.tensor.getDefiningOp<tensor::ExtractSliceOp>());
  }

private:
  layout::Range rangeOf(const WantedRange &wanted, int64_t device) const {
    return layout::Cut{.axes = strided, .window = wanted.window}.rangeOf(
        wanted.size(), device);
  }

  int64_t countMost(function_ref<int64_t(int64_t)> count) const {
    int64_t most = 0;
    for (int64_t piece = 0; piece < getGroupSize(axes); ++piece)
      most = std::max(most, count(layout::groupMember(strided, 0, piece)));
    return most;
  }

  std::optional<SmallVector<WantedRange, 2>>
  findSources(LinalgOp op, const WantedRange &wanted) {
    AffineMap output = op.getIndexingMapsArray().back();
    bool reduces = op.getNumReductionLoops() > 0;
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(op->getRegions(), captured);
    if (!output.isProjectedPermutation() || !isMemoryEffectFree(op) ||
        (op.hasIndexSemantics() && !isa<linalg::GenericOp>(op)) ||
        (classifyWork(op, reduces) > Work::Cheap && !wanted.isSoleUse) ||
        llvm::any_of(captured, [](Value each) {
          return isa<TensorType>(each.getType());
        }))
      return std::nullopt;
    AffineExpr loop = output.getResult(wanted.dim);
    AffineExpr mirrored =
        simplifyAffineExpr(wanted.size() - 1 - loop, op.getNumLoops(), 0);
    SmallVector<WantedRange, 2> sources;
    for (OpOperand &operand : op->getOpOperands()) {
      Value tensor = operand.get();
      if (!isa<TensorType>(tensor.getType()))
        continue;
      const Sharding &sharding = form.getSharding(tensor);
      if (!sharding.partial.empty())
        return std::nullopt;
      for (auto [dim, index] :
           llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
        bool isMirrored =
            isa<linalg::GenericOp>(op) && index != loop &&
            simplifyAffineExpr(index, op.getNumLoops(), 0) == mirrored;
        if ((index == loop || isMirrored) &&
            shapeOf(tensor)[dim] == wanted.size()) {
          WantedRange &source =
              sources.emplace_back(wanted.shifted(tensor, dim, 0));
          if (isMirrored) {
            source.window.scale *= -1;
            source.window.offset = wanted.size() - 1 - source.window.offset;
          }
        } else if (index.isFunctionOfDim(
                       cast<AffineDimExpr>(loop).getPosition()) ||
                   (!sharding.dims[dim].isWhole() &&
                    !llvm::is_contained(output.getResults(), index))) {
          return std::nullopt;
        }
      }
    }
    return sources;
  }

  double addUp(ArrayRef<WantedRange> sources) {
    double bytes = 0;
    for (const WantedRange &source : sources)
      bytes += weigh(source);
    return bytes;
  }

  /// What a pad or a slice needs of its operand, if it only shifts that.
  static std::optional<WantedRange> findShifted(const WantedRange &wanted) {
    if (auto slice = wanted.tensor.getDefiningOp<tensor::ExtractSliceOp>();
        slice && findOnlyCutDim(slice) == wanted.dim)
      return wanted.shifted(slice.getSource(), wanted.dim,
                            slice.getStaticOffset(wanted.dim));
    if (auto pad = wanted.tensor.getDefiningOp<tensor::PadOp>();
        pad && ShapedType::isStatic(pad.getStaticLow()[wanted.dim]) &&
        ShapedType::isStatic(shapeOf(pad.getSource())[wanted.dim]))
      return wanted.shifted(pad.getSource(), wanted.dim,
                            -pad.getStaticLow()[wanted.dim]);
    return std::nullopt;
  }

  /// The entries lie `offset` places later in a tensor `held`, in chunks.
  double weighExchange(const WantedRange &wanted, Value held, int64_t offset) {
    if (form.getSharding(form.skipRecut(held)).dims[wanted.dim].isWhole())
      return 0;
    int64_t entries = countMost([&](int64_t device) {
      layout::Range range = rangeOf(wanted, device);
      layout::Range own =
          layout::chunk(shapeOf(held)[wanted.dim], strided, device);
      return range.size() -
             intersect(range, {own.begin - offset, own.end - offset}).size();
    });
    double bytes = static_cast<double>(bytesPerElement(held.getType()));
    RankedTensorType type =
        SizedType(cast<RankedTensorType>(held.getType())).planned;
    for (auto [dim, size] : llvm::enumerate(type.getShape()))
      bytes *= dim == wanted.dim ? 1 : static_cast<double>(size);
    // All slices of a product then choose alike, even one that is in place.
    constexpr double tieBreak = 1e-3;
    return (static_cast<double>(entries) + (wanted.isSoleUse ? tieBreak : 0)) *
           bytes;
  }

  /// From the tensor's chunks, with its share of what it takes to make those.
  double weighMoving(const WantedRange &wanted) {
    auto slice = wanted.tensor.getDefiningOp<tensor::ExtractSliceOp>();
    if (slice && slice->hasOneUse() && findOnlyCutDim(slice) == wanted.dim)
      return weighExchange(wanted, slice.getSource(),
                           slice.getStaticOffset(wanted.dim));
    return weighExchange(wanted, wanted.tensor, 0) +
           weighMaking(wanted.tensor, wanted.dim) / wanted.tensor.getNumUses();
  }

  double weighMaking(Value tensor, unsigned dim) {
    WantedRange own{tensor, dim, {.rows = shapeOf(tensor)[dim]}, false};
    if (--budget < 0)
      return 0;
    if (std::optional<WantedRange> source = findShifted(own))
      return weighExchange(*source, source->tensor, 0);
    double bytes = 0;
    for (const WantedRange &source :
         findSources(own).value_or(SmallVector<WantedRange, 2>()))
      bytes +=
          weighMaking(source.tensor, source.dim) / source.tensor.getNumUses();
    return bytes;
  }

  double weigh(const WantedRange &wanted) {
    if (--budget < 0)
      return HUGE_VAL;
    if (wanted.tensor.getDefiningOp<tensor::PadOp>())
      if (std::optional<WantedRange> source = findShifted(wanted))
        return weigh(*source);
    std::optional<SmallVector<WantedRange, 2>> sources = findSources(wanted);
    return std::min(weighMoving(wanted), sources ? addUp(*sources) : HUGE_VAL);
  }

  DeviceForm &form;
  ArrayRef<Axis> axes;
  layout::Axes strided;
  /// It bounds the work for each box, and how much is built again.
  int budget = 256;
};

} // namespace

static DimCut toCut(OpEmitter &emit, const Split &split,
                    const layout::WindowBounds &window) {
  return {split,
          Window{emit.index(window.rows), emit.index(window.scale),
                 emit.index(window.offset), emit.index(0), emit.index(1)}};
}

static Value remakeLoops(DeviceForm &form, OpEmitter &emit, LinalgOp op,
                         ArrayRef<DimCut> cuts, const WantedRange &wanted,
                         ArrayRef<WantedRange> sources) {
  IRMapping mapping;
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  for (Value each : captured)
    mapping.map(each, form.getLocal(each));
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineMap output = maps.back();
  AffineExpr loop = output.getResult(wanted.dim);
  SmallVector<Value> operands;
  for (auto [tensor, map] : llvm::zip_equal(op->getOperands(), maps)) {
    if (!map.isFunctionOfDim(cast<AffineDimExpr>(loop).getPosition())) {
      operands.push_back(form.getLocal(tensor));
      continue;
    }
    SmallVector<DimCut> own = form.getCuts(tensor);
    SmallVector<AffineExpr> indices(map.getResults());
    SmallVector<unsigned> mirrored;
    for (auto [dim, index] : llvm::enumerate(indices)) {
      if (!index.isFunctionOfDim(cast<AffineDimExpr>(loop).getPosition()))
        continue;
      own[dim] =
          toCut(emit, cuts[wanted.dim].split, sources.consume_front().window);
      if (std::exchange(index, loop) != loop)
        mirrored.push_back(dim);
    }
    Value box = fetch(form, emit, tensor, own);
    operands.push_back(mirrored.empty() ? box : reverse(emit, box, mirrored));
    map = AffineMap::get(map.getNumDims(), 0, indices, op.getContext());
  }
  SmallVector<Value> origins(op.getNumLoops());
  for (auto [dim, cut] : llvm::enumerate(cuts))
    if (!cut.split.isWhole() && op.hasIndexSemantics())
      origins[output.getDimPosition(dim)] = emit.value(
          form.getRange(form.getGlobalSize(wanted.tensor, dim), cut).begin);

  auto local = cast<LinalgOp>(emit.builder.clone(*op, mapping));
  local->setOperands(operands);
  local->getResult(0).setType(operands.back().getType());
  for (StringRef name : {shardingsAttrName, strategyAttrName, reasonAttrName})
    local->removeDiscardableAttr(name);
  if (maps != op.getIndexingMapsArray())
    local->setAttr("indexing_maps", emit.builder.getAffineMapArrayAttr(maps));
  shiftIndices(local, origins);
  return local->getResult(0);
}

Value remake(DeviceForm &form, OpEmitter &emit, Value original,
             ArrayRef<DimCut> cuts) {
  const auto *shifted =
      llvm::find_if(cuts, [](const DimCut &cut) { return cut.window; });
  constexpr int64_t maxPieces = 1024;
  if (shifted == cuts.end() || !shifted->split.isChunked() ||
      shifted->split.isWhole() || getGroupSize(shifted->split.axes) > maxPieces)
    return {};
  for (auto [cut, own] : llvm::zip_equal(cuts, form.getSharding(original).dims))
    if (&cut != shifted && (cut.window || cut.split != own))
      return {};
  const Window &window = *shifted->window;
  auto fields = getConstantIntValues(
      {window.rows, window.scale, window.offset, window.halo, window.divisor});
  if (!fields || std::abs((*fields)[1]) != 1 || (*fields)[3] != 0 ||
      (*fields)[4] != 1)
    return {};
  auto dim = static_cast<unsigned>(shifted - cuts.begin());
  int64_t sliced = 0;
  bool isOnlySliced = llvm::all_of(original.getUsers(), [&](Operation *user) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    sliced +=
        slice && findOnlyCutDim(slice) == dim ? slice.getStaticSize(dim) : 0;
    return isa<tensor::DimOp>(user) || (slice && findOnlyCutDim(slice) == dim);
  });
  WantedRange wanted{original,
                     dim,
                     {(*fields)[0], (*fields)[1], (*fields)[2]},
                     original.hasOneUse() ||
                         (isOnlySliced && sliced <= shapeOf(original)[dim])};
  Remaker remaker(form, shifted->split.axes);
  Operation *op = original.getDefiningOp();
  std::optional<SmallVector<WantedRange, 2>> sources =
      remaker.findSources(wanted);
  // What needs no operand's box is made where it is wanted.
  if (!sources || (!sources->empty() && !remaker.isWorthRemaking(wanted)))
    return {};
  if (isa<tensor::EmptyOp>(op))
    return emit.empty(Canvas(form, emit, original, cuts).sizes,
                      getElementTypeOrSelf(original));
  if (auto loops = dyn_cast<LinalgOp>(op))
    return remakeLoops(form, emit, loops, cuts, wanted, *sources);
  SmallVector<DimCut> inSource(cuts);
  inSource[dim] = toCut(emit, shifted->split, sources->front().window);
  return fetch(form, emit, sources->front().tensor, inSource);
}

} // namespace serrate
