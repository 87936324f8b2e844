//===- RemovePadding.cpp - Padding that is never computed -----------------===//
//
// Chooses a form for each op that can be cut; see Unpadder.h.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Contraction.h"
#include "IR/DeclaredRule.h"
#include "IR/Stage.h"
#include "IR/Target.h"
#include "Transforms/Unpadder.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

#define GEN_PASS_DEF_REMOVEPADDINGPASS
#include "serrate/Passes.h.inc"

RowLayout Unpadder::getLayout(OpOperand &operand) const {
  DimTargets loops = getLoops(cast<LinalgOp>(operand.getOwner()), operand);
  RowLayout layout;
  for (PaddedDims cut : analysis.getCuts(operand.getOwner())) {
    layout.row = findDim(loops, cut.row);
    if (std::optional<unsigned> dim = findDim(loops, cut.width))
      layout.widths.push_back(*dim);
  }
  llvm::sort(layout.widths);
  return layout;
}

TypedAttr Unpadder::getFiller(Value result) const {
  RowLayout layout = layouts.lookup(result);
  for (unsigned width : layout.widths)
    if (PaddedDims dims{layout.row.value_or(0), width};
        !analysis.isUnread(result, dims))
      return cast<TypedAttr>(analysis.getConstant(result, dims));
  return Builder(result.getContext()).getZeroAttr(getElementTypeOrSelf(result));
}

OpFoldResult Unpadder::getSize(OpEmitter &emit, Value tensor,
                               unsigned dim) const {
  while (auto loops = tensor.getDefiningOp<LinalgOp>())
    tensor = loops.getDpsInits()[cast<OpResult>(tensor).getResultNumber()];
  Operation *op = tensor.getDefiningOp();
  if (auto empty = dyn_cast_or_null<tensor::EmptyOp>(op))
    return empty.getMixedSizes()[dim];
  if (!layouts.contains(tensor) || isa<JaggedToPaddedOp>(op) ||
      !cast<ShapedType>(tensor.getType()).isDynamicDim(dim))
    return tensor::getMixedSize(emit.builder, emit.loc, tensor, dim);
  if (auto fused = dyn_cast<AttentionOp>(op)) {
    Attention attention(fused);
    unsigned index = cast<OpResult>(tensor).getResultNumber();
    char letter = attention.results[index].letters[dim];
    auto [source, along] = attention.findDim(letter);
    return letter != 'e' ? getSize(emit, source, along)
                         : getSize(emit, attention.values[index].tensor,
                                   attention.values[index].letters.find('e'));
  }
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return expand.getMixedOutputShape()[dim];
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return slice.getMixedSizes()[dim];
  OpFoldResult size = emit.index(1);
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    auto groups = collapse.getReassociationIndices();
    for (int64_t part : groups[dim])
      size = emit.multiply(size, getSize(emit, collapse.getSrc(), part));
    return size;
  }
  size = getSize(emit, op->getOperand(0), dim);
  if (auto concat = dyn_cast<tensor::ConcatOp>(op);
      concat && concat.getDim() == dim)
    for (Value part : concat.getInputs().drop_front())
      size = emit.add(size, getSize(emit, part, dim));
  return size;
}

SmallVector<int64_t> findUnitDims(Value tensor) {
  SmallVector<int64_t> dims;
  for (auto [dim, size] :
       llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
    if (size == 1)
      dims.push_back(static_cast<int64_t>(dim));
  return dims;
}

SmallVector<unsigned> findLargeDims(Value tensor) {
  SmallVector<unsigned> dims;
  if (auto type = dyn_cast<ShapedType>(tensor.getType()))
    for (unsigned dim : llvm::seq<unsigned>(type.getRank()))
      if (type.getDimSize(dim) != 1)
        dims.push_back(dim);
  return dims;
}

Value boundSize(OpEmitter &emit, Value size, OpFoldResult bound) {
  auto least = emit.create<arith::MinSIOp>(
      emit.convert(size, emit.builder.getIndexType()), emit.value(bound));
  least->setDiscardableAttr(boundedAttrName, emit.builder.getUnitAttr());
  return least;
}

Value rebuildOnLoops(OpEmitter &emit, LinalgOp op, ValueRange operands,
                     ArrayRef<SmallVector<unsigned>> dims,
                     ArrayRef<unsigned> loops) {
  auto renumber = [&](unsigned loop) -> unsigned {
    return llvm::find(loops, loop) - loops.begin();
  };
  auto maps = llvm::map_to_vector(dims, [&](ArrayRef<unsigned> own) {
    return AffineMap::getMultiDimMapWithTargets(
        loops.size(), llvm::map_to_vector(own, renumber), op.getContext());
  });
  auto iterators = llvm::map_to_vector(loops, [&](unsigned loop) {
    return llvm::is_contained(dims.back(), loop)
               ? utils::IteratorType::parallel
               : utils::IteratorType::reduction;
  });
  auto copyBody = [&](OpBuilder &nested, Location, ValueRange arguments) {
    IRMapping mapping;
    mapping.map(op.getBlock()->getArguments(), arguments);
    OpEmitter inner(nested, emit.loc);
    for (Operation &step : *op.getBlock()) {
      auto index = dyn_cast<linalg::IndexOp>(step);
      if (!index)
        nested.clone(step, mapping);
      else if (unsigned loop = renumber(index.getDim()); loop < loops.size())
        mapping.map(index.getResult(),
                    inner.create<linalg::IndexOp>(loop).getResult());
      else
        mapping.map(index.getResult(), inner.value(inner.index(0)));
    }
  };
  return emit
      .create<linalg::GenericOp>(operands.back().getType(),
                                 operands.drop_back(), operands.back(), maps,
                                 iterators, copyBody)
      .getResult(0);
}

namespace {

/// Decides which ops are rebuilt, and in which form.
class FormChooser {
public:
  FormChooser(Unpadder &unpadder, Block &body)
      : unpadder(unpadder), analysis(unpadder.analysis) {
    for (Operation &op : body)
      if (unpadder.attentions.contains(&op))
        addAttention(cast<AttentionOp>(op));
      else if (isa<JaggedToPaddedOp>(op) &&
               analysis.getConstant(op.getResult(0), {0, 1}))
        // Its tokens are its values, once `--serrate-fuse-padding` has run.
        unpadder.layouts[op.getResult(0)] = {0, {1}};
      else if (analysis.getCuts(&op).empty())
        addMove(&op);
      else
        addCutOp(cast<LinalgOp>(op));
    // What lies between two ops of a row loop, such as a softmax's peak, would
    // otherwise end that loop.
    for (Operation *op : llvm::reverse(ops))
      if (followsLoop.contains(op) &&
          llvm::any_of(op->getUsers(),
                       [&](Operation *user) { return looped.contains(user); }))
        looped.insert(op);
    // Without a product to save, tokens cost more in copies than they gain.
    if (llvm::none_of(getOps(/*isLooped=*/false), isContraction))
      llvm::erase_if(ops, [&](Operation *op) {
        return !looped.contains(op) && mayStayPadded(op) &&
               unpadder.layouts.erase(op->getResult(0));
      });
  }

  SmallVector<Operation *> getOps(bool isLooped) const {
    return llvm::filter_to_vector(
        ops, [&](Operation *op) { return looped.contains(op) == isLooped; });
  }

private:
  /// Whether it does no harm if the op works on what others have skipped.
  bool mayStayPadded(Operation *op) const {
    Value result = op->getResult(0);
    RowLayout layout = unpadder.layouts.lookup(result);
    return !isa<LinalgOp>(op) ||
           (layout.row && layout.widths.size() == 1 && isSpeculatable(op) &&
            analysis.isUnread(result, {*layout.row, layout.widths[0]}));
  }

  bool comesFromLoop(Value value) const {
    Operation *source = value.getDefiningOp();
    return looped.contains(source) || followsLoop.contains(source);
  }

  /// Attention has a second width even if only one is cut.
  bool hasSecondWidth(LinalgOp op, PaddedDims cut) {
    OpOperand &init = *op.getDpsInitOperand(0);
    for (auto [dim, loop] : llvm::enumerate(getLoops(op, init)))
      if (loop && loop != cut.row && loop != cut.width &&
          llvm::any_of(op->getOperands(),
                       [&](Value operand) {
                         return looped.contains(operand.getDefiningOp());
                       }) &&
          !isContraction(op) && analysis.hasPaddedWidth(init.get(), dim))
        return true;
    return false;
  }

  void addCutOp(LinalgOp op) {
    auto cuts = analysis.getCuts(op);
    Value result = op->getResult(0);
    RowLayout layout = unpadder.getLayout(*op.getDpsInitOperand(0));
    bool needsLoop =
        layout.row && (cuts.size() > 1 || !hasTokenForm(op, cuts[0]) ||
                       hasSecondWidth(op, cuts[0]));
    // An op that is left as it is gets its padding right, unless it reads some
    // that another op has skipped.
    bool isCheap = !isContraction(op) && cuts.size() == 1 &&
                   (layout.widths.empty() ||
                    !isa<FloatType>(getElementTypeOrSelf(result)) ||
                    analysis.getConstant(
                        result, {layout.row.value_or(0), layout.widths[0]}));
    if (isCheap && llvm::none_of(op->getOperands(), [&](Value operand) {
          return spoiled.contains(operand);
        }))
      return;
    add(op, layout);
    if (needsLoop)
      looped.insert(op);
    else if (layout.row && !isContraction(op) &&
             llvm::any_of(op->getOperands(),
                          [&](Value each) { return comesFromLoop(each); }))
      followsLoop.insert(op);
  }

  void addAttention(AttentionOp op) {
    AttentionCut cut = unpadder.attentions.lookup(op);
    ops.push_back(op);
    for (const Lettered &result : Attention(op).results) {
      unpadder.layouts[result.tensor] = cut.getLayout(result);
      if (llvm::any_of(cut.widths,
                       [&](char letter) { return result.has(letter); }))
        spoiled.insert(result.tensor);
    }
  }

  /// A reshape or a slice takes the form of its operand, to spare two copies.
  void addMove(Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (spoiled.contains(operand.get()) &&
          !analysis.followDims(operand).empty())
        spoiled.insert(op->getResult(0));
    if (!isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp, tensor::CastOp,
             tensor::ExtractSliceOp, tensor::ConcatOp>(op) ||
        !unpadder.layouts.contains(op->getOperand(0)))
      return;
    Value source = op->getOperand(0), result = op->getResult(0);
    RowLayout before = unpadder.layouts.lookup(source), after;
    DimTargets targets = analysis.followDims(op->getOpOperand(0));
    if (targets.empty() || !before.row || !targets[*before.row])
      return;
    after.row = targets[*before.row];
    for (unsigned width : before.widths) {
      if (!targets[width])
        return;
      PaddedDims dims{*after.row, after.widths.emplace_back(*targets[width])};
      if (!analysis.isUnread(result, dims) &&
          !analysis.getConstant(result, dims))
        return;
    }
    auto rank = std::ssize(findLargeDims(source));
    bool movesOnlyUnits =
        !isa<tensor::ConcatOp>(op) &&
        rank == std::ssize(findLargeDims(result)) &&
        llvm::count_if(targets, [](auto to) { return to.has_value(); }) == rank;
    if (looped.contains(source.getDefiningOp())) {
      if (movesOnlyUnits) {
        add(op, after);
        looped.insert(op);
      }
    } else if (after.widths.size() == 1) {
      add(op, after);
      if (movesOnlyUnits && comesFromLoop(source))
        followsLoop.insert(op);
    }
  }

  void add(Operation *op, const RowLayout &layout) {
    ops.push_back(op);
    unpadder.layouts[op->getResult(0)] = layout;
    if (!layout.widths.empty())
      spoiled.insert(op->getResult(0));
  }

  Unpadder &unpadder;
  PaddingAnalysis &analysis;
  SmallVector<Operation *> ops;
  DenseSet<Operation *> looped, followsLoop;
  /// The tensors whose padding may no longer be what the program says.
  DenseSet<Value> spoiled;
};

} // namespace

/// Rows are rebuilt whole, so a split of the width would only cost traffic.
static bool splitsWidth(func::FuncOp function, PaddingAnalysis &analysis) {
  return llvm::any_of(function.getArguments(), [&](BlockArgument argument) {
    auto sharding = function.getArgAttrOfType<ShardingAttr>(
        argument.getArgNumber(), shardingAttrName);
    return sharding && sharding.getDims().size() > 1 &&
           !sharding.getDims()[1].getAxes().empty() &&
           isa<RankedTensorType>(argument.getType()) &&
           llvm::any_of(argument.getUses(), [&](OpOperand &use) {
             auto op = dyn_cast<LinalgOp>(use.getOwner());
             return llvm::any_of(analysis.getCuts(use.getOwner()),
                                 [&](PaddedDims cut) {
                                   return getLoops(op, use)[1] == cut.width;
                                 });
           });
  });
}

static bool removePadding(SizeAnalysis &sizes, const RowEnds &ends,
                          SymbolTable &symbols) {
  std::unique_ptr<PaddingAnalysis> found = PaddingAnalysis::run(sizes, ends);
  PaddingAnalysis &analysis = *found;
  auto function = cast<func::FuncOp>(*sizes.getFunction());
  Block &body = function.front();
  // Any matrix of floats makes some zeros, but only a mask hides a product.
  bool mayBeNoMask = isa_and_present<FloatAttr>(ends.masked);
  if (!mayBeNoMask && !analysis.readers.empty() &&
      llvm::any_of(body, [](Operation &op) { return isContraction(&op); }))
    for (Operation *reader : analysis.readers.getArrayRef().take_front(4))
      emitRemark(reader->getLoc())
          << "padding is computed, because "
          << (isa<func::ReturnOp>(reader) ? "it is returned"
                                          : "this op reads it");
  // Without a product to save, the copies would cost more than the padding.
  if (!analysis.cutsAProduct(/*isHidden=*/mayBeNoMask) ||
      splitsWidth(function, analysis))
    return false;

  Unpadder unpadder(analysis);
  OpBuilder builder(&body, body.begin());
  OpEmitter emit(builder, ends.source.root.getLoc());
  unpadder.lengths = buildLengths(emit, unpadder, ends);
  for (const PaddingAnalysis::Peak &peak : analysis.peaks)
    checkPeak(unpadder, peak);
  raisePaddedAttention(unpadder, body);
  FormChooser forms(unpadder, body);
  SmallVector<Operation *> onTokens = forms.getOps(/*isLooped=*/false);
  SmallVector<Operation *> looped = forms.getOps(/*isLooped=*/true);
  builder.setInsertionPointToStart(&body);
  for (Operation *op : llvm::concat<Operation *>(onTokens, looped))
    for (Operation *user : llvm::to_vector(op->getUsers()))
      if (auto size = dyn_cast<tensor::DimOp>(user);
          size && size.getConstantIndex())
        size.replaceAllUsesWith(emit.value(unpadder.getSize(
            emit, size.getSource(), *size.getConstantIndex())));
  buildRowLoops(unpadder, looped, symbols);
  buildOnTokens(unpadder, onTokens);
  for (auto [old, fresh] : unpadder.replacements) {
    builder.setInsertionPointAfterValue(fresh);
    inheritAttributes(old.getDefiningOp(), fresh);
    old.replaceAllUsesWith(emit.cast(fresh, old.getType()));
  }
  sortTopologically(&body);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  return true;
}

namespace {

struct RemovePaddingPass : impl::RemovePaddingPassBase<RemovePaddingPass> {
  LogicalResult rewrite() override {
    ModuleOp module = getOperation();
    // Tokens have dynamic sizes, and devices must share their counts.
    for (StringRef field : {"keep_padding", "static_shapes", "collectives"})
      if (getOption<Attribute>(module, field))
        return success();
    SymbolTable symbols(module);
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (function.getBody().hasOneBlock() && !function->hasAttr(ruleAttrName))
        visit(function, symbols);
    return success();
  }

  void visit(func::FuncOp function, SymbolTable &symbols) {
    std::vector<RowEnds> left = RowEnds::findAll(function);
    std::optional<SizeAnalysis> sizes(function);
    for (size_t at = 0; at < left.size(); ++at) {
      if (!removePadding(*sizes, left[at], symbols))
        continue;
      noteChanges(1);
      sizes.emplace(function);
      // The rewrite may have erased the offsets of later rows.
      DenseSet<Value> roots;
      for (const RowEnds &ends : RowEnds::findAll(function))
        roots.insert(ends.source.root);
      left.erase(std::remove_if(left.begin() + static_cast<ptrdiff_t>(at) + 1,
                                left.end(),
                                [&](const RowEnds &ends) {
                                  return !roots.contains(ends.source.root);
                                }),
                 left.end());
    }
  }
};

} // namespace
} // namespace serrate
