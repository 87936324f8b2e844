//===- PaddingMasks.cpp - What masks mean, and what low ones can cancel ---===//

#include "Analysis/Contraction.h"
#include "Analysis/Padding.h"
#include "IR/Builders.h"
#include "IR/DeclaredRule.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

/// Positions and lengths come through few casts and reshapes.
constexpr unsigned maxMeaningDepth = 6;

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

/// Whether the op is elementwise on floats that come from a product, as scores
/// do.
bool PaddingAnalysis::worksOnProducts(Operation *op, unsigned depth) {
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

std::optional<PaddedDims> PaddingAnalysis::findSingleEntry(OpOperand &use) {
  Operation *op = use.getOwner();
  Value table = use.get();
  ArrayRef<int64_t> shape = getRankedShape(table);
  if (op->getBlock() != &body || getDeclaredRule(op) ||
      use.getOperandNumber() != isa<tensor::InsertSliceOp, ScatterOp>(op))
    return std::nullopt;
  auto findLast = [&](auto lookup) -> std::optional<PaddedDims> {
    if (lookup.getIndices().size() != 1)
      return std::nullopt;
    PaddedElement index = findMeaning(lookup.getIndices()[0]);
    if (index.kind != PaddedElement::Length || index.shift >= 0)
      return std::nullopt;
    ArrayRef<int64_t> dims = lookup.getDims();
    unsigned row =
        llvm::find(dims, lookup.getIndexDims()[index.dim]) - dims.begin();
    unsigned along = llvm::find(dims, -1) - dims.begin();
    return row < dims.size() && hasPaddedWidth(table, along)
               ? std::optional(PaddedDims{row, along})
               : std::nullopt;
  };
  std::optional<PaddedDims> found;
  if (auto gather = dyn_cast<GatherOp>(op)) {
    found = findLast(gather);
  } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
    found = findLast(scatter);
  } else if (options.assumes && width.first &&
             isa<tensor::ExtractSliceOp, tensor::InsertSliceOp>(op)) {
    // No row's first entry is padding, so any dimension that fits can be the
    // rows.
    auto slice = cast<OffsetSizeAndStrideOpInterface>(op);
    SymbolicSize rows = sizes.getSize(ends.source.root, 0);
    rows.offset -= !ends.masked && !ends.source.isLengths;
    for (unsigned along : llvm::seq<unsigned>(shape.size()))
      for (unsigned row : llvm::seq<unsigned>(shape.size()))
        if (!found && row != along &&
            isZeroInteger(slice.getMixedOffsets()[along]) &&
            isOneInteger(slice.getMixedSizes()[along]) &&
            sizes.getSize(table, row) == rows && hasPaddedWidth(table, along))
          found = {row, along};
  }
  needsAnEntry |= found.has_value();
  return found;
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

} // namespace serrate
