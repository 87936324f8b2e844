//===- Padding.cpp - Which positions an op need not visit -----------------===//

#include "Analysis/Padding.h"

#include "Analysis/Contraction.h"
#include "IR/Builders.h"
#include "IR/DeclaredRule.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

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

PaddingAnalysis::PaddingAnalysis(func::FuncOp function, RowEnds ends)
    : body(function.front()), ends(ends), sizes(function) {
  Value root = ends.source.root;
  if (ends.masked) {
    width = {root, 1};
    addConstant(root, {0, 1}, ends.masked);
  } else {
    visitUsers(root);
  }
  while (!forward.empty())
    visitForward(forward.extract(forward.begin()).value());
  while (!backward.empty())
    visitBackward(backward.extract(std::prev(backward.end())).value());
}

Attribute PaddingAnalysis::getConstant(Value tensor, PaddedDims dims) const {
  for (auto [where, constant] : constants.lookup(tensor))
    if (where == dims)
      return constant;
  return {};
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
    if (user->getBlock() == &body && user->getNumResults() == 1)
      forward.insert(user);
}

void PaddingAnalysis::visitSources(Operation *op) {
  for (Value operand : op->getOperands())
    if (Operation *source = operand.getDefiningOp();
        source && source->getNumResults() == 1)
      backward.insert(source);
}

void PaddingAnalysis::addConstant(Value tensor, PaddedDims dims,
                                  Attribute value) {
  ArrayRef<int64_t> shape = getRankedShape(tensor);
  if (shape[dims.row] == 1 || shape[dims.width] == 1)
    return;
  constants[tensor].emplace_back(dims, value);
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

void PaddingAnalysis::visitForward(Operation *op) {
  Value result = op->getResult(0);
  if (auto pad = dyn_cast<JaggedToPaddedOp>(op)) {
    Attribute filler = findMeaning(pad.getPadding()).constant;
    if (filler && hasTheseRows(pad.getOffsets()) &&
        !getRankedShape(result).empty() && hasPaddedWidth(result, 1))
      addConstant(result, {0, 1}, filler);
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
    for (auto [dims, constant] : constants.lookup(operand.get()))
      if (auto moved = toTargets(followDims(operand), dims);
          moved && !llvm::is_contained(candidates, *moved))
        candidates.push_back(*moved);
  for (PaddedDims dims : candidates) {
    SmallVector<Attribute> parts;
    if (auto pad = dyn_cast<tensor::PadOp>(op)) {
      Value filler = pad.getConstantPaddingValue();
      parts.push_back(filler ? findMeaning(filler).constant : nullptr);
    }
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isa<TensorType>(operand.get().getType()))
        continue;
      auto own = fromTargets(followDims(operand), dims);
      Attribute constant = own ? getConstant(operand.get(), *own) : nullptr;
      parts.push_back(constant ? constant
                               : findMeaning(operand.get()).constant);
    }
    if (parts[0] && llvm::all_of(parts, [&](Attribute part) {
          return areSameConstant(part, parts[0]);
        }))
      addConstant(op->getResult(0), dims, parts[0]);
  }
}

void PaddingAnalysis::findConstants(LinalgOp op) {
  SmallVector<PaddedElement> meanings;
  llvm::SmallSetVector<std::pair<unsigned, unsigned>, 4> candidates;
  for (OpOperand &operand : op->getOpOperands()) {
    meanings.push_back(findMeaning(op, operand, 0));
    for (auto [dims, constant] : constants.lookup(operand.get()))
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
    for (auto [operand, element] : llvm::zip_equal(op->getOpOperands(), in))
      if (auto dims = fromTargets(getLoops(op, operand), {row, loop}))
        if (Attribute constant = getConstant(operand.get(), *dims))
          element = PaddedElement::of(constant);
    PaddedElement initial = in.back();
    bool isReduction = llvm::count_if(written, [](auto each) {
                         return each.has_value();
                       }) < op.getNumLoops();
    if (isReduction)
      in.back() = {.kind = PaddedElement::Accumulator};
    PaddedElement result = evaluateBody(op, in, PaddedDims{row, loop});
    // What the op gives even without padding says nothing about these loops.
    if (result.kind != (isReduction ? PaddedElement::Accumulator
                                    : PaddedElement::Constant) ||
        (!isReduction && evaluateBody(op, meanings, std::nullopt).constant))
      continue;
    Value tensor;
    unsigned dim = 0;
    if (failed(op.mapIterationSpaceDimToOperandDim(loop, tensor, dim)) ||
        (!ends.masked && !hasPaddedWidth(tensor, dim)))
      continue;
    std::optional<PaddedDims> dims = fromTargets(written, {row, loop});
    Attribute constant = (isReduction ? initial : result).constant;
    if (dims && constant)
      addConstant(op->getResult(0), *dims, constant);
    if (!findDim(written, loop) || (dims && constant)) {
      needsAnEntry |= result.needsAnEntry;
      addCut(op, {row, loop});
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
