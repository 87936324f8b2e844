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
  auto add = [&](RowEnds ends) {
    if (!ends.source.key &&
        getRankedShape(ends.source.root).size() == (ends.masked ? 2U : 1U) &&
        !llvm::is_contained(found, ends))
      found.push_back(ends);
  };
  for (Operation &op : function.front())
    if (isa<JaggedToPaddedOp, PaddedToJaggedOp>(op))
      add({RowSource::of(op.getOperand(1)), {}});
  Builder builder(function);
  for (Value argument : function.getArguments()) {
    Type element = getElementTypeOrSelf(argument);
    if (!element.isSignlessInteger())
      continue;
    if (element.getIntOrFloatBitWidth() >= 32)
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
  return PaddedDims{*targets[dims.row], *targets[dims.width]};
}

static std::optional<PaddedDims> fromTargets(const DimTargets &targets,
                                             PaddedDims dims) {
  std::optional<unsigned> row = findDim(targets, dims.row);
  std::optional<unsigned> width = findDim(targets, dims.width);
  return row && width ? std::optional(PaddedDims{*row, *width}) : std::nullopt;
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

PaddingAnalysis::PaddingAnalysis(func::FuncOp function, RowEnds ends, bool followsLow)
    : body(function.front()), ends(ends), followsLow(followsLow), sizes(function) {
  Value root = ends.source.root;
  if (ends.masked) {
    width = {root, 1};
    addPadding(root, {0, 1}, {.kind = PaddedElement::Constant, .constant = ends.masked, .isFromMask = true});
  } else {
    visitUsers(root);
  }
  while (!forward.empty())
    visitForward(forward.extract(forward.begin()).value());
  while (!backward.empty())
    visitBackward(backward.extract(std::prev(backward.end())).value());
}

PaddedElement PaddingAnalysis::getPadding(Value tensor, PaddedDims dims) const {
  for (auto [where, element] : paddings.lookup(tensor))
    if (where == dims)
      return element;
  return {};
}

Attribute PaddingAnalysis::getConstant(Value tensor, PaddedDims dims) const {
  return getPadding(tensor, dims).constant;
}

void PaddingAnalysis::carryOver(Value old, Value fresh) {
  paddings.try_emplace(fresh, paddings.lookup(old));
  unread.try_emplace(fresh, unread.lookup(old));
}

PaddingAnalysis::DimsList PaddingAnalysis::getLowQueries(const Peak &peak) const {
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
  element.isFromMask &= followsLow;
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
  std::optional<unsigned> loop = getLoops(op, operand)[meaning.dim];
  return loop ? PaddedElement{.kind = meaning.kind, .dim = *loop}
              : PaddedElement();
}

PaddedElement PaddingAnalysis::findMeaning(Value tensor, unsigned depth) {
  using enum PaddedElement::Kind;
  if (TypedAttr splat = getSplatValue(tensor))
    return PaddedElement::of(isa<IntegerAttr, FloatAttr>(splat) ? splat
                                                                : nullptr);
  Type element = getElementTypeOrSelf(tensor);
  if (ends.masked || !element.isSignlessIntOrIndex() || element.isInteger(1))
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
    meaning = evaluateBody(loops, in, std::nullopt);
    dim = findDim(getLoops(loops, *loops.getDpsInitOperand(0)), meaning.dim);
  } else if (isa<tensor::CastOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                 tensor::ExtractSliceOp>(op)) {
    meaning = findMeaning(op->getOperand(0), depth + 1);
    if (DimTargets targets = followDims(op->getOpOperand(0)); !targets.empty())
      dim = targets[meaning.dim];
  }
  return meaning.kind >= Position && dim
             ? PaddedElement{.kind = meaning.kind, .dim = *dim}
             : PaddedElement();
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
    rows.push_back(row && loops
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
  if (rows.empty() || (loops && !evaluateBody(loops, in, std::nullopt).mayBeHuge))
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
  if (auto pad = dyn_cast<JaggedToPaddedOp>(op)) {
    Attribute filler = findMeaning(pad.getPadding()).constant;
    if (filler && hasTheseRows(pad.getOffsets()) &&
        !getRankedShape(result).empty() && hasPaddedWidth(result, 1)) {
      addPadding(result, {0, 1}, PaddedElement::of(filler));
      jaggedValues = jaggedValues ? jaggedValues : pad.getValues();
    }
  } else if (isa<PaddedToJaggedOp>(op)) {
    visitSources(op);
  } else if (LinalgOp loops = asPlainLoops(op)) {
    findConstants(loops);
  } else {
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
      PaddedElement part = own ? getPadding(operand.get(), *own) : PaddedElement();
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

  OpOperand &init = *op.getDpsInitOperand(0);
  DimTargets written = getLoops(op, init);
  for (auto [row, loop] : candidates) {
    SmallVector<PaddedElement> in = meanings;
    for (auto [operand, element] : llvm::zip_equal(op->getOpOperands(), in)) {
      auto dims = fromTargets(getLoops(op, operand), {row, loop});
      if (dims && getPadding(operand.get(), *dims).isOfPadding())
        element = getPadding(operand.get(), *dims);
      else if (element.kind == PaddedElement::Unknown)
        element.mayBeHuge = mayBeHuge(op, operand, {row, loop});
    }
    PaddedElement initial = in.back();
    bool isReduction = llvm::count_if(written, [](auto each) {
                         return each.has_value();
                       }) < op.getNumLoops();
    if (isReduction)
      in.back() = {.kind = PaddedElement::Accumulator};
    PaddedElement result = evaluateBody(op, in, PaddedDims{row, loop});
    // What the op gives even without padding says nothing about these loops.
    if (isReduction ? result.kind != PaddedElement::Accumulator
                    : !result.isOfPadding() ||
                          evaluateBody(op, meanings, std::nullopt).constant)
      continue;
    bool isPeak = isReduction && result.ceiling != 0;
    if ((isPeak || result.kind == PaddedElement::Low) && !followsLow)
      continue;
    if (isPeak && (findDim(written, loop) || !findDim(written, row)))
      continue;
    Value tensor;
    unsigned dim = 0;
    if (failed(op.mapIterationSpaceDimToOperandDim(loop, tensor, dim)) ||
        (!ends.masked && !hasPaddedWidth(tensor, dim)))
      continue;
    std::optional<PaddedDims> dims = fromTargets(written, {row, loop});
    PaddedElement padding = isReduction ? initial : result;
    if (dims && padding.isOfPadding()) {
      addPadding(op->getResult(0), *dims, padding);
      needsAnEntry |= result.needsAnEntry;
    }
    if (!findDim(written, loop) || (dims && padding.constant)) {
      needsAnEntry |= result.needsAnEntry;
      addCut(op, {row, loop});
    }
    if (isPeak) {
      peaks.push_back({op, {row, loop}, getLeastPeak(result.ceiling)});
      huge[op->getResult(0)] = findDim(written, row);
    }
  }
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
  for (PaddedDims other : others)
    if (other == loops || other.row != loops.row ||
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
