//===- Padding.cpp - Which positions an op need not visit -----------------===//

#include "Analysis/Padding.h"

#include "Analysis/Contraction.h"
#include "IR/Builders.h"
#include "IR/DeclaredRule.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

/// Positions and lengths come through few casts and reshapes.
constexpr unsigned maxMeaningDepth = 6;

static ArrayRef<int64_t> getRankedShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

std::vector<RowEnds> RowEnds::findAll(func::FuncOp function) {
  std::vector<RowEnds> found;
  DenseSet<std::tuple<Value, int, Attribute>> seen;
  auto add = [&](RowEnds ends) {
    if (!ends.source.key &&
        getRankedShape(ends.source.root).size() == (ends.masked ? 2U : 1U) &&
        seen.insert({ends.source.root, ends.source.isLengths, ends.masked})
            .second)
      found.push_back(ends);
  };
  for (Operation &op : function.front())
    if (isa<JaggedToPaddedOp, PaddedToJaggedOp>(op))
      add({RowSource::of(op.getOperand(1)), {}});
  Builder builder(function);
  for (Value argument : function.getArguments()) {
    Type element = getElementTypeOrSelf(argument);
    if (!element.isSignlessIntOrFloat())
      continue;
    if (element.isInteger() && element.getIntOrFloatBitWidth() >= 32)
      add({{argument, /*isLengths=*/true, {}}, {}});
    add({{argument, false, {}}, builder.getZeroAttr(element)});
    if (element.isInteger(1))
      add({{argument, false, {}}, builder.getBoolAttr(true)});
  }
  return found;
}

DimTargets getLoops(LinalgOp op, OpOperand &operand) {
  return llvm::map_to_vector(op.getMatchingIndexingMap(&operand).getResults(),
                             [](AffineExpr index) -> std::optional<unsigned> {
                               if (auto loop = dyn_cast<AffineDimExpr>(index))
                                 return loop.getPosition();
                               return std::nullopt;
                             });
}

std::optional<unsigned> findDim(const DimTargets &targets, unsigned target) {
  const auto *found = llvm::find(targets, target);
  return found == targets.end() ? std::nullopt
                                : std::optional(found - targets.begin());
}

static std::optional<PaddedDims> toTargets(const DimTargets &targets,
                                           PaddedDims dims) {
  if (targets.empty() || !targets[dims.row] || !targets[dims.width])
    return std::nullopt;
  return PaddedDims{*targets[dims.row], *targets[dims.width], dims.assumption};
}

static std::optional<PaddedDims> fromTargets(const DimTargets &targets,
                                             PaddedDims dims) {
  std::optional<unsigned> row = findDim(targets, dims.row);
  std::optional<unsigned> width = findDim(targets, dims.width);
  return row && width ? std::optional(PaddedDims{*row, *width, dims.assumption})
                      : std::nullopt;
}

/// One result, and operands that run along loops or have a size of 1.
static LinalgOp asPlainLoops(Operation *op) {
  auto loops = dyn_cast_or_null<LinalgOp>(op);
  if (!loops || op->getNumResults() != 1 || getDeclaredRule(op))
    return {};
  DenseMap<unsigned, bool> isUnit;
  for (OpOperand &operand : op->getOpOperands()) {
    auto type = dyn_cast<ShapedType>(operand.get().getType());
    AffineMap map = loops.getMatchingIndexingMap(&operand);
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        (type && (!isa<RankedTensorType>(type) ||
                  cast<RankedTensorType>(type).getEncoding())))
      return {};
    for (auto [loop, size] : llvm::zip_equal(getLoops(loops, operand),
                                             getRankedShape(operand.get())))
      if (loop ? isUnit.try_emplace(*loop, size == 1).first->second !=
                     (size == 1)
               : size != 1)
        return {};
  }
  return loops;
}

/// Whether the op is elementwise on floats that come from a product, as scores
/// do.
static bool worksOnProducts(Operation *op, unsigned depth = 0) {
  LinalgOp loops = asPlainLoops(op);
  if (depth == maxMeaningDepth ||
      !(loops ? loops.isAllParallelLoops()
              : isa<tensor::CastOp, tensor::ExpandShapeOp,
                    tensor::CollapseShapeOp>(op)) ||
      getRankedShape(op->getResult(0)).size() < 3 ||
      !isa<FloatType>(getElementTypeOrSelf(op->getResult(0))))
    return false;
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    Operation *source = operand.getDefiningOp();
    return source &&
           (isContraction(source) || worksOnProducts(source, depth + 1));
  });
}

std::unique_ptr<PaddingAnalysis> PaddingAnalysis::run(SizeAnalysis &sizes,
                                                      RowEnds ends) {
  auto analyse = [&](bool assumes) {
    std::unique_ptr<PaddingAnalysis> found(
        new PaddingAnalysis(sizes, ends, {.assumes = assumes}));
    if (found->readsLowQueries())
      found.reset(new PaddingAnalysis(
          sizes, ends, {.followsLow = false, .assumes = assumes}));
    return found;
  };
  std::unique_ptr<PaddingAnalysis> plain = analyse(/*assumes=*/false);
  if (!plain->cutsAProduct(/*isHidden=*/true))
    return plain;
  std::unique_ptr<PaddingAnalysis> bold = analyse(/*assumes=*/true);
  return bold->doAssumptionsHold() ? std::move(bold) : std::move(plain);
}

bool PaddingAnalysis::cutsAProduct(bool isHidden) const {
  return llvm::any_of(llvm::make_first_range(cuts), [&](Operation *each) {
    auto op = cast<LinalgOp>(each);
    auto countLarge = [](ArrayRef<int64_t> shape) {
      return shape.size() - llvm::count(shape, 1);
    };
    return isContraction(op) &&
           (!isHidden || unread.contains(op->getResult(0))) &&
           llvm::all_of(op.getDpsInputs(), [&](Value input) {
             return countLarge(getRankedShape(input)) <
                    countLarge(op.getStaticLoopRanges());
           });
  });
}

/// Whether a peak's check would fail on padded queries that have no key.
bool PaddingAnalysis::readsLowQueries() const {
  return llvm::any_of(peaks, [&](const Peak &peak) {
    return llvm::any_of(getLowQueries(peak), [&](PaddedDims loops) {
      return !llvm::is_contained(getCuts(peak.op), loops);
    });
  });
}

/// Each may rest only on later ones, so that no two prove each other.
bool PaddingAnalysis::doAssumptionsHold() const {
  return llvm::all_of(assumptions, [&](const auto &assumed) {
    return llvm::any_of(getUnread(assumed.first), [&](PaddedDims dims) {
      return dims == assumed.second &&
             dims.assumption > assumed.second.assumption;
    });
  });
}

PaddingAnalysis::PaddingAnalysis(SizeAnalysis &sizes, RowEnds ends,
                                 Options options)
    : body(sizes.getFunction().front()), ends(ends), options(options),
      sizes(sizes) {
  Value root = ends.source.root;
  if (ends.masked) {
    width = {root, 1};
    addPadding(root, {0, 1},
               {.kind = PaddedElement::Constant,
                .constant = ends.masked,
                .isFromMask = true});
  } else {
    visitUsers(root);
  }
  if (options.assumes)
    for (Operation &op : body)
      if (worksOnProducts(&op))
        forward.insert(&op);
  while (!forward.empty())
    visitForward(forward.extract(forward.begin()).value());
  while (!backward.empty())
    visitBackward(backward.extract(std::prev(backward.end())).value());
}

std::pair<PaddedDims, PaddedElement>
PaddingAnalysis::getPadding(Value tensor, PaddedDims dims) const {
  for (const auto &known : paddings.lookup(tensor))
    if (known.first == dims)
      return known;
  return {{dims.row, dims.width}, {}};
}

Attribute PaddingAnalysis::getConstant(Value tensor, PaddedDims dims) const {
  return getPadding(tensor, dims).second.constant;
}

void PaddingAnalysis::carryOver(Value old, Value fresh) {
  paddings.try_emplace(fresh, paddings.lookup(old));
  unread.try_emplace(fresh, unread.lookup(old));
}

PaddingAnalysis::DimsList
PaddingAnalysis::getLowQueries(const Peak &peak) const {
  DimsList found;
  for (OpOperand &operand : peak.op->getOpOperands())
    for (auto [dims, element] : paddings.lookup(operand.get()))
      if (auto loops = toTargets(getLoops(peak.op, operand), dims);
          loops && loops != peak.loops && element.getCeiling())
        found.push_back(*loops);
  return found;
}

bool PaddingAnalysis::hasTheseRows(ValueRange offsets) const {
  return !ends.masked && offsets.size() == 1 &&
         RowSource::of(offsets[0]) == ends.source;
}

bool PaddingAnalysis::hasPaddedWidth(Value tensor, unsigned dim) {
  if (!width.first)
    width = {tensor, dim};
  return width == std::pair(tensor, dim) ||
         sizes.getSize(tensor, dim) == sizes.getSize(width.first, width.second);
}

bool PaddingAnalysis::isSameSize(OpFoldResult size, Value tensor,
                                 unsigned dim) {
  auto value = dyn_cast<Value>(size);
  return isSizeOf(size, tensor, dim) ||
         (value && sizes.getIndex(value) == sizes.getSize(tensor, dim));
}

void PaddingAnalysis::visitUsers(Value value) {
  for (Operation *user : value.getUsers())
    if (Operation *op = body.findAncestorOpInBlock(*user))
      forward.insert(op);
}

void PaddingAnalysis::visitSources(Operation *op) {
  for (Value operand : op->getOperands())
    if (Operation *source = operand.getDefiningOp();
        source && source->getNumResults() == 1)
      backward.insert(source);
}

void PaddingAnalysis::addPadding(Value tensor, PaddedDims dims,
                                 PaddedElement element) {
  ArrayRef<int64_t> shape = getRankedShape(tensor);
  if (shape[dims.row] == 1 || shape[dims.width] == 1)
    return;
  element.needsAnEntry = false;
  element.isFromMask &= options.followsLow;
  paddings[tensor].emplace_back(dims, element);
  if (element.getCeiling())
    huge[tensor] = std::nullopt;
  visitUsers(tensor);
}

/// The dimension of a reshape's larger type that is all of its group.
static std::optional<unsigned> findOnlyDim(ArrayRef<int64_t> group,
                                           ArrayRef<int64_t> shape) {
  auto large = llvm::filter_to_vector(
      group, [&](int64_t dim) { return shape[dim] != 1; });
  return large.size() == 1 ? std::optional<unsigned>(large[0]) : std::nullopt;
}

DimTargets PaddingAnalysis::followDims(OpOperand &operand) {
  Operation *op = operand.getOwner();
  ArrayRef<int64_t> shape = getRankedShape(operand.get());
  if (op->getBlock() != &body || op->getNumResults() != 1 || shape.empty() ||
      getDeclaredRule(op))
    return {};
  ArrayRef<int64_t> result = getRankedShape(op->getResult(0));
  DimTargets targets(shape.size());
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    for (auto [dim, group] : llvm::enumerate(expand.getReassociationIndices()))
      targets[dim] = findOnlyDim(group, result);
    return targets;
  }
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    for (auto [to, group] : llvm::enumerate(collapse.getReassociationIndices()))
      if (std::optional<unsigned> dim = findOnlyDim(group, shape))
        targets[*dim] = to;
    return targets;
  }
  if (auto gather = dyn_cast<GatherOp>(op)) {
    for (auto [target, dim] : llvm::zip_equal(
             targets, operand.getOperandNumber() == 0 ? gather.getDims()
                                                      : gather.getIndexDims()))
      target = dim < 0 ? std::nullopt : std::optional<unsigned>(dim);
    return targets;
  }
  if (result.size() != shape.size() ||
      !isa<tensor::CastOp, tensor::ConcatOp, tensor::PadOp,
           tensor::ExtractSliceOp, tensor::InsertSliceOp>(op))
    return {};
  auto isWhole = [&](unsigned dim) {
    if (auto concat = dyn_cast<tensor::ConcatOp>(op))
      return dim != concat.getDim();
    if (auto pad = dyn_cast<tensor::PadOp>(op))
      return !pad.getPaddedDims().test(dim);
    auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
    return !slice ||
           (isZeroInteger(slice.getMixedOffsets()[dim]) &&
            isOneInteger(slice.getMixedStrides()[dim]) &&
            isSameSize(slice.getMixedSizes()[dim],
                       op->getOperand(isa<tensor::InsertSliceOp>(op)), dim));
  };
  for (unsigned dim : llvm::seq<unsigned>(shape.size()))
    if (shape[dim] != 1 && result[dim] != 1 && isWhole(dim))
      targets[dim] = dim;
  return targets;
}

PaddedElement PaddingAnalysis::findMeaning(LinalgOp op, OpOperand &operand,
                                           unsigned depth) {
  PaddedElement meaning = findMeaning(operand.get(), depth);
  if (meaning.kind < PaddedElement::Position)
    return meaning;
  return meaning.along(getLoops(op, operand)[meaning.dim]);
}

PaddedElement PaddingAnalysis::findMeaning(Value tensor, unsigned depth) {
  using enum PaddedElement::Kind;
  if (TypedAttr splat = getSplatValue(tensor))
    return PaddedElement::of(isa<IntegerAttr, FloatAttr>(splat) ? splat
                                                                : nullptr);
  Type element = getElementTypeOrSelf(tensor);
  if (!element.isSignlessIntOrIndex() || element.isInteger(1))
    return {};
  if (ends.source.isLengths && skipIdentities(tensor) == ends.source.root)
    return {.kind = Length};
  Operation *op = tensor.getDefiningOp();
  if (!op || depth == maxMeaningDepth)
    return {};
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      slice && slice.getSourceType().getRank() == 1 &&
      slice.getType().getRank() == 1 && hasTheseRows(slice.getSource()) &&
      isOneInteger(slice.getMixedStrides()[0])) {
    SymbolicSize posts = sizes.getSize(slice, 0);
    ++posts.offset;
    if (posts == sizes.getSize(slice.getSource(), 0))
      return {.kind = isZeroInteger(slice.getMixedOffsets()[0])  ? Begin
                      : isOneInteger(slice.getMixedOffsets()[0]) ? End
                                                                 : Unknown};
  }
  PaddedElement meaning;
  std::optional<unsigned> dim;
  if (LinalgOp loops = asPlainLoops(op); loops && loops.isAllParallelLoops()) {
    SmallVector<PaddedElement> in;
    for (OpOperand *input : loops.getDpsInputOperands())
      in.push_back(findMeaning(loops, *input, depth + 1));
    meaning = evaluateBody(loops, in);
    dim = findDim(getLoops(loops, *loops.getDpsInitOperand(0)), meaning.dim);
  } else if (isa<tensor::CastOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                 tensor::ExtractSliceOp>(op)) {
    meaning = findMeaning(op->getOperand(0), depth + 1);
    if (DimTargets targets = followDims(op->getOpOperand(0)); !targets.empty())
      dim = targets[meaning.dim];
  }
  return meaning.kind >= Position ? meaning.along(dim) : PaddedElement();
}

void PaddingAnalysis::followHuge(Operation *op) {
  LinalgOp loops = asPlainLoops(op);
  SmallVector<PaddedElement> in;
  // For each operand that is huge, where the result has its rows.
  SmallVector<std::optional<unsigned>> rows;
  for (OpOperand &operand : op->getOpOperands()) {
    auto found = huge.find(operand.get());
    in.push_back({.mayBeHuge = found != huge.end()});
    if (found == huge.end())
      continue;
    DimTargets targets = loops ? getLoops(loops, operand) : followDims(operand);
    std::optional<unsigned> row = found->second;
    row = row && !targets.empty() ? targets[*row] : std::nullopt;
    rows.push_back(
        row && loops
            ? findDim(getLoops(loops, *loops.getDpsInitOperand(0)), *row)
            : row);
  }
  if (!op->getRegions().empty())
    visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
      if (huge.contains(use->get())) {
        rows.emplace_back();
        loops = {};
      }
    });
  if (rows.empty() || (loops && !evaluateBody(loops, in).mayBeHuge))
    return;
  for (Value result : op->getResults())
    if (isa<FloatType>(getElementTypeOrSelf(result))) {
      huge[result] = llvm::all_equal(rows) ? rows[0] : std::nullopt;
      visitUsers(result);
    }
}

/// A peak is checked in each row that has padding, but only where it is read.
bool PaddingAnalysis::mayBeHuge(LinalgOp op, OpOperand &operand,
                                PaddedDims loops) const {
  auto found = huge.find(operand.get());
  if (found == huge.end())
    return false;
  DimTargets own = getLoops(op, operand);
  std::optional<unsigned> row = found->second;
  return !row || own[*row] != loops.row || findDim(own, loops.width);
}

void PaddingAnalysis::visitForward(Operation *op) {
  if (!huge.empty())
    followHuge(op);
  if (op->getNumResults() != 1)
    return;
  Value result = op->getResult(0);
  if (isa<JaggedToPaddedOp, PaddedToJaggedOp>(op) &&
      hasTheseRows(op->getOperand(1)))
    offsetType = getElementTypeOrSelf(op->getOperand(1));
  if (auto pad = dyn_cast<JaggedToPaddedOp>(op)) {
    Attribute filler = findMeaning(pad.getPadding()).constant;
    if (filler && hasTheseRows(pad.getOffsets()) &&
        !getRankedShape(result).empty() && hasPaddedWidth(result, 1)) {
      addPadding(result, {0, 1}, PaddedElement::of(filler));
      firstPadding = firstPadding ? firstPadding : pad;
    }
  } else if (isa<PaddedToJaggedOp>(op)) {
    visitSources(op);
  } else if (LinalgOp loops = asPlainLoops(op)) {
    findConstants(loops);
  } else if (!isa<GatherOp>(op)) {
    moveConstants(op);
  }
  if (!ends.masked && !getRankedShape(result).empty() &&
      (hasTheseRows(result) ||
       findMeaning(result).kind > PaddedElement::Position))
    visitUsers(result);
}

void PaddingAnalysis::moveConstants(Operation *op) {
  SmallVector<PaddedDims> candidates;
  for (OpOperand &operand : op->getOpOperands())
    for (auto [dims, element] : paddings.lookup(operand.get()))
      if (auto moved = toTargets(followDims(operand), dims);
          moved && !llvm::is_contained(candidates, *moved))
        candidates.push_back(*moved);
  for (PaddedDims dims : candidates) {
    SmallVector<PaddedElement> parts;
    if (auto pad = dyn_cast<tensor::PadOp>(op)) {
      Value filler = pad.getConstantPaddingValue();
      parts.push_back(filler ? findMeaning(filler) : PaddedElement());
    }
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isa<TensorType>(operand.get().getType()))
        continue;
      auto own = fromTargets(followDims(operand), dims);
      auto [where, part] = own ? getPadding(operand.get(), *own)
                               : std::pair(dims, PaddedElement());
      dims.assumption = std::min(dims.assumption, where.assumption);
      parts.push_back(part.isOfPadding() ? part : findMeaning(operand.get()));
    }
    if (parts[0].isOfPadding() && llvm::all_of(parts, [&](PaddedElement part) {
          return part.isSameAs(parts[0]);
        }))
      addPadding(op->getResult(0), dims, parts[0]);
  }
}

void PaddingAnalysis::findConstants(LinalgOp op) {
  SmallVector<PaddedElement> meanings;
  llvm::SmallSetVector<std::pair<unsigned, unsigned>, 4> candidates;
  for (OpOperand &operand : op->getOpOperands()) {
    meanings.push_back(findMeaning(op, operand, 0));
    for (auto [dims, element] : paddings.lookup(operand.get()))
      if (auto loops = toTargets(getLoops(op, operand), dims))
        candidates.insert({loops->row, loops->width});
  }
  for (PaddedElement meaning : meanings)
    for (unsigned loop : llvm::seq(op.getNumLoops()))
      if (meaning.kind > PaddedElement::Position && loop != meaning.dim)
        candidates.insert({meaning.dim, loop});

  for (auto [row, loop] : candidates)
    findPadding(op, meanings, {row, loop}, /*query=*/std::nullopt);
  if (options.assumes && worksOnProducts(op))
    assumeCausalMask(op, meanings);
}

/// With a `query`, the op is taken to be within the row along that loop.
bool PaddingAnalysis::findPadding(LinalgOp op, ArrayRef<PaddedElement> meanings,
                                  PaddedDims loops,
                                  std::optional<unsigned> query) {
  SmallVector<PaddedElement> in(meanings);
  PaddedPlace place{loops};
  if (query)
    place.order = {loops.width, *query};
  for (auto [operand, element] : llvm::zip_equal(op->getOpOperands(), in)) {
    DimTargets own = getLoops(op, operand);
    if (auto dims = fromTargets(own, loops))
      if (auto [where, known] = getPadding(operand.get(), *dims);
          known.isOfPadding()) {
        element = known;
        loops.assumption = std::min(loops.assumption, where.assumption);
      }
    if (query && element.kind == PaddedElement::Unknown)
      element = findBeyond(operand.get(), own, loops.width, *query);
    if (element.kind == PaddedElement::Unknown)
      element.mayBeHuge = mayBeHuge(op, operand, loops);
  }
  DimTargets written = getLoops(op, *op.getDpsInitOperand(0));
  PaddedElement initial = in.back();
  bool isReduction = llvm::count_if(written, [](auto each) {
                       return each.has_value();
                     }) < op.getNumLoops();
  if (isReduction)
    in.back() = {.kind = PaddedElement::Accumulator};
  PaddedElement result = evaluateBody(op, in, place);
  // What the op gives even without padding says nothing about these loops.
  if (isReduction
          ? result.kind != PaddedElement::Accumulator
          : !result.isOfPadding() || evaluateBody(op, meanings).constant)
    return false;
  bool isPeak = isReduction && result.ceiling != 0;
  bool keepsWidth = findDim(written, loops.width).has_value();
  if (((isPeak || result.kind == PaddedElement::Low) && !options.followsLow) ||
      (isPeak && (keepsWidth || !findDim(written, loops.row))))
    return false;
  Value tensor;
  unsigned dim = 0;
  if (failed(op.mapIterationSpaceDimToOperandDim(loops.width, tensor, dim)) ||
      ((!ends.masked || query) && !hasPaddedWidth(tensor, dim)))
    return false;
  std::optional<PaddedDims> dims = fromTargets(written, loops);
  PaddedElement padding = isReduction ? initial : result;
  bool isKnown = dims && padding.isOfPadding();
  if (isKnown)
    addPadding(op->getResult(0), *dims, padding);
  needsAnEntry |= result.needsAnEntry && (isKnown || !keepsWidth);
  if (!keepsWidth || (isKnown && padding.constant))
    addCut(op, loops);
  if (isPeak) {
    peaks.push_back({op, loops, getLeastPeak(result.ceiling)});
    huge[op->getResult(0)] = findDim(written, loops.row);
  }
  return true;
}

PaddedElement PaddingAnalysis::findBeyond(Value tensor,
                                          const DimTargets &targets,
                                          unsigned later, unsigned earlier,
                                          unsigned depth) {
  std::optional<PaddedDims> dims = fromTargets(targets, {later, earlier});
  Operation *op = tensor.getDefiningOp();
  if (!dims || !op || op->getNumOperands() == 0 || depth == maxMeaningDepth ||
      worksOnProducts(op))
    return {};
  LinalgOp loops = asPlainLoops(op);
  if (isa<tensor::CastOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op))
    return findBeyond(op->getOperand(0), followDims(op->getOpOperand(0)),
                      dims->row, dims->width, depth + 1);
  if (!loops || !loops.isAllParallelLoops() ||
      !(dims = toTargets(getLoops(loops, *loops.getDpsInitOperand(0)), *dims)))
    return {};
  SmallVector<PaddedElement> in;
  for (OpOperand *input : loops.getDpsInputOperands()) {
    PaddedElement &element = in.emplace_back(findMeaning(loops, *input, 0));
    if (element.kind == PaddedElement::Unknown)
      element = findBeyond(input->get(), getLoops(loops, *input), dims->row,
                           dims->width, depth + 1);
  }
  PaddedElement result =
      evaluateBody(loops, in, {.order = std::pair(dims->row, dims->width)});
  return result.kind < PaddedElement::Position ? result : PaddedElement();
}

/// It guesses that the rows come first. If they don't, the assumption fails.
void PaddingAnalysis::assumeCausalMask(LinalgOp op,
                                       ArrayRef<PaddedElement> meanings) {
  Value scores = op->getResult(0);
  DimTargets loops = getLoops(op, *op.getDpsInitOperand(0));
  auto large = llvm::filter_to_vector(
      llvm::seq<unsigned>(loops.size()),
      [&](unsigned dim) { return getRankedShape(scores)[dim] != 1; });
  auto number = static_cast<unsigned>(assumptions.size());
  for (unsigned key : llvm::drop_begin(large, !large.empty()))
    for (unsigned query : llvm::drop_begin(large))
      if (key != query &&
          !getPadding(scores, {large[0], key}).second.isOfPadding() &&
          findPadding(
              op, meanings,
              {loops[large[0]].value_or(0), loops[key].value_or(0), number},
              loops[query]))
        assumptions.push_back({scores, {large[0], query, number}});
}

/// Whether a rewrite could visit fewer positions, and would gain by that.
static bool canCut(LinalgOp op, PaddedDims loops, bool hasOtherCuts) {
  DimTargets written = getLoops(op, *op.getDpsInitOperand(0));
  bool sumsRows = !findDim(written, loops.row);
  if (sumsRows && (hasOtherCuts || op.hasIndexSemantics()))
    return false;
  for (Operation &step : op.getBlock()->without_terminator()) {
    auto index = dyn_cast<linalg::IndexOp>(step);
    if (!isMemoryEffectFree(&step) || step.getNumRegions() != 0 ||
        (index && index.getDim() == loops.row) ||
        llvm::any_of(step.getOperandTypes(), llvm::IsaPred<ShapedType>))
      return false;
  }
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  if (ranges[loops.row] == 1 || ranges[loops.width] == 1)
    return false;
  // Each token would need its own copy of a weight that runs along the width.
  return !isContraction(op) ||
         llvm::none_of(op->getOpOperands(), [&](OpOperand &operand) {
           DimTargets own = getLoops(op, operand);
           return own.size() > 1 && findDim(own, loops.width) &&
                  !findDim(own, loops.row);
         });
}

void PaddingAnalysis::addCut(LinalgOp op, PaddedDims loops) {
  DimsList others = getCuts(op);
  DimTargets written = getLoops(op, *op.getDpsInitOperand(0));
  // All that is skipped gets one filler.
  Value result = op->getResult(0);
  auto getFiller = [&](PaddedDims cut) -> Attribute {
    std::optional<PaddedDims> dims = fromTargets(written, cut);
    return dims && !isUnread(result, *dims) ? getConstant(result, *dims)
                                            : nullptr;
  };
  if (llvm::is_contained(others, loops)) {
    unsigned &assumption = llvm::find(cuts[op], loops)->assumption;
    assumption = std::max(assumption, loops.assumption);
    return;
  }
  for (PaddedDims other : others)
    if (other.row != loops.row ||
        (getFiller(other) && getFiller(loops) &&
         !areSameConstant(getFiller(other), getFiller(loops))))
      return;
  if (!canCut(op, loops, !others.empty()))
    return;
  cuts[op].push_back(loops);
  visitSources(op);
}

PaddingAnalysis::DimsList PaddingAnalysis::findSkipped(OpOperand &use) {
  Operation *user = use.getOwner();
  DimsList skipped;
  auto add = [&](const DimTargets &targets, const DimsList &list) {
    for (PaddedDims each : list)
      if (std::optional<PaddedDims> dims = fromTargets(targets, each))
        skipped.push_back(*dims);
  };
  if (auto unpad = dyn_cast<PaddedToJaggedOp>(user)) {
    if (ArrayRef<int64_t> shape = getRankedShape(use.get());
        use.getOperandNumber() == 0 && user->getBlock() == &body &&
        hasTheseRows(unpad.getOffsets()) && !shape.empty() &&
        hasPaddedWidth(use.get(), 1))
      skipped.push_back({0, 1});
  } else if (cuts.contains(user)) {
    add(getLoops(cast<LinalgOp>(user), use), cuts[user]);
  } else if (user->getNumResults() == 1 &&
             unread.contains(user->getResult(0))) {
    add(followDims(use), unread[user->getResult(0)]);
  }
  return skipped;
}

static bool readsElements(OpOperand &use) {
  if (auto size = dyn_cast<tensor::DimOp>(use.getOwner()))
    return !size.getConstantIndex();
  return true;
}

void PaddingAnalysis::visitBackward(Operation *op) {
  Value result = op->getResult(0);
  SmallVector<std::pair<Operation *, DimsList>> users;
  llvm::SmallSetVector<std::pair<unsigned, unsigned>, 4> candidates;
  for (OpOperand &use :
       llvm::make_filter_range(result.getUses(), readsElements))
    for (PaddedDims dims :
         users.emplace_back(use.getOwner(), findSkipped(use)).second)
      candidates.insert({dims.row, dims.width});
  LinalgOp loops = asPlainLoops(op);
  for (auto [row, dim] : candidates) {
    PaddedDims dims{row, dim};
    const auto *reader = llvm::find_if(users, [&](const auto &user) {
      return !llvm::is_contained(user.second, dims);
    });
    if (reader != users.end()) {
      if (loops && !isa<linalg::FillOp>(op) && !getConstant(result, dims) &&
          isa<FloatType>(getElementTypeOrSelf(result)))
        readers.insert(reader->first);
      continue;
    }
    for (const DimsList &skipped : llvm::make_second_range(users))
      dims.assumption =
          std::min(dims.assumption, llvm::find(skipped, dims)->assumption);
    unread[result].push_back(dims);
    if (!loops) {
      visitSources(op);
    } else if (auto cut = toTargets(
                   getLoops(loops, *loops.getDpsInitOperand(0)), dims);
               cut && !getSplatValue(result)) {
      addCut(loops, *cut);
    }
  }
}

} // namespace serrate
