//===- Padding.cpp - Which positions an op need not visit -----------------===//

#include "Analysis/Padding.h"

#include "Analysis/Contraction.h"
#include "IR/Builders.h"
#include "IR/DeclaredRule.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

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
      if (worksOnProducts(&op) ||
          isa<tensor::ExtractSliceOp, tensor::InsertSliceOp>(op))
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
  } else if (isa<tensor::InsertSliceOp, ScatterOp>(op) &&
             findMeaning(op->getOperand(1)).constant) {
    if (std::optional<PaddedDims> dims = findSingleEntry(op->getOpOperand(1)))
      addPadding(result, *dims, findMeaning(op->getOperand(1)));
    moveConstants(op);
  } else {
    if (isa<tensor::ExtractSliceOp, GatherOp>(op) &&
        findSingleEntry(op->getOpOperand(0)))
      visitSources(op);
    if (!isa<GatherOp>(op))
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
  if (isa<tensor::ExtractSliceOp, GatherOp>(user))
    if (std::optional<PaddedDims> dims = findSingleEntry(use))
      skipped.push_back(*dims);
  return skipped;
}

static bool readsPaddedElements(OpOperand &use) {
  if (auto size = dyn_cast<tensor::DimOp>(use.getOwner()))
    return !size.getConstantIndex();
  return true;
}

void PaddingAnalysis::visitBackward(Operation *op) {
  Value result = op->getResult(0);
  SmallVector<std::pair<Operation *, DimsList>> users;
  llvm::SmallSetVector<std::pair<unsigned, unsigned>, 4> candidates;
  for (OpOperand &use :
       llvm::make_filter_range(result.getUses(), readsPaddedElements))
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
