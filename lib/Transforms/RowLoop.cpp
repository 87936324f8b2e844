//===- RowLoop.cpp - Padded ops on one row at a time ----------------------===//
//
// A result that is used outside the loops is an *exit*. A loop computes some
// exits and all that leads to them, even what an earlier loop has computed. So
// attention's gradient computes its scores again, and neither pass stores them.
//
//===----------------------------------------------------------------------===//

#include "IR/DeclaredRule.h"
#include "Transforms/Unpadder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/EquivalenceClasses.h"

#include <deque>

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {
namespace {

using TensorDim = std::pair<Value, unsigned>;

/// One function, and its call.
class RowLoop {
public:
  RowLoop(Unpadder &unpadder, const DenseSet<Operation *> &looped)
      : unpadder(unpadder), looped(looped) {}

  /// Whether the user takes the row as the loop has it, with no padding.
  bool isInside(OpOperand &use) const {
    if (!looped.contains(use.get().getDefiningOp()) ||
        !looped.contains(use.getOwner()))
      return false;
    if (!isa<LinalgOp>(use.getOwner()))
      return true;
    RowLayout made = unpadder.layouts.lookup(use.get());
    RowLayout taken = unpadder.getLayout(use);
    return made.row == taken.row && llvm::includes(taken.widths, made.widths);
  }

  /// Fails if it shares no work with the exits so far, or needs one of them.
  bool add(Operation *exit) {
    llvm::SetVector<Operation *> needed;
    needed.insert(exit);
    for (size_t at = 0; at < needed.size(); ++at)
      for (OpOperand &use : needed[at]->getOpOperands())
        if (isInside(use))
          needed.insert(use.get().getDefiningOp());
    if (!exits.empty() &&
        (llvm::none_of(needed,
                       [&](Operation *op) { return ops.contains(op); }) ||
         dependsOnExits(needed.getArrayRef())))
      return false;
    ops.insert_range(needed);
    exits.insert(exit->getResult(0));
    return true;
  }

  void build(SymbolTable &symbols) {
    SmallVector<Operation *> ordered(ops.begin(), ops.end());
    llvm::sort(ordered, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });
    OpBuilder builder(ordered.back());
    OpEmitter emit(builder, ordered.back()->getLoc());
    findInputs(ordered);
    SmallVector<Value> arguments;
    auto pass = [&](Value tensor) {
      tensor = emit.dropUnitDims(tensor, findUnitDims(tensor));
      auto type = cast<ShapedType>(tensor.getType());
      arguments.push_back(
          emit.cast(tensor, type.clone(SmallVector<int64_t>(
                                type.getRank(), ShapedType::kDynamic))));
    };
    llvm::for_each(inputs, pass);
    // These only give the sizes of the results.
    for (Value exit : exits)
      pass(emit.empty(llvm::map_to_vector(findLargeDims(exit),
                                          [&](unsigned dim) {
                                            return unpadder.getSize(emit, exit,
                                                                    dim);
                                          }),
                      getElementTypeOrSelf(exit)));
    SmallVector<Type> results(
        ValueRange(arguments).take_back(exits.size()).getTypes());
    llvm::append_range(arguments, scalars);
    auto [padded, dim] = unpadder.analysis.width;
    arguments.push_back(emit.value(unpadder.getSize(emit, padded, dim)));

    auto function = func::FuncOp::create(
        emit.loc, "rows",
        builder.getFunctionType(ValueRange(arguments), results));
    function.setPrivate();
    symbols.insert(function);
    StringAttr rule = builder.getStringAttr(writeRule(ordered));
    function->setAttr(ruleAttrName, rule);
    buildBody(function, ordered);
    auto call = emit.create<func::CallOp>(function, arguments);
    call->setAttr(ruleAttrName, rule);
    for (auto [exit, result] : llvm::zip_equal(exits, call.getResults())) {
      auto type = cast<ShapedType>(exit.getType());
      auto shape = llvm::map_to_vector(findLargeDims(exit), [&](unsigned each) {
        return type.getDimSize(each);
      });
      unpadder.replacements[exit] = emit.addUnitDims(
          emit.cast(result, type.clone(shape)), findUnitDims(exit));
    }
  }

private:
  bool dependsOnExits(ArrayRef<Operation *> needed) const {
    Operation *first = exits.front().getDefiningOp();
    llvm::SetVector<Value> sources;
    auto addSources = [&](Operation *op, bool skipsInside) {
      op->walk([&](Operation *inner) {
        for (OpOperand &use : inner->getOpOperands())
          if (!skipsInside || !isInside(use))
            sources.insert(use.get());
      });
    };
    for (Operation *op : needed)
      addSources(op, /*skipsInside=*/true);
    for (size_t at = 0; at < sources.size(); ++at) {
      if (exits.contains(sources[at]))
        return true;
      Operation *op = sources[at].getDefiningOp();
      if (op && op->getBlock() == first->getBlock() &&
          first->isBeforeInBlock(op))
        addSources(op, /*skipsInside=*/false);
    }
    return false;
  }

  /// An output that is unread, or an operand that is uniform, is made in the
  /// loop if the other operands give its sizes.
  bool isMadeInside(OpOperand &use) const {
    auto op = cast<LinalgOp>(use.getOwner());
    auto needsNoData = [&](OpOperand &each) {
      return getSplatValue(each.get()) ||
             (op.isDpsInit(&each) && !op.payloadUsesValueFromOperand(&each));
    };
    DimTargets loops = getLoops(op, use);
    return needsNoData(use) &&
           llvm::all_of(findLargeDims(use.get()), [&](unsigned dim) {
             return llvm::any_of(op->getOpOperands(), [&](OpOperand &other) {
               return !needsNoData(other) &&
                      findDim(getLoops(op, other), loops[dim].value_or(0));
             });
           });
  }

  void findInputs(ArrayRef<Operation *> ordered) {
    inputs.insert(unpadder.lengths);
    for (Operation *op :
         llvm::make_filter_range(ordered, llvm::IsaPred<LinalgOp>)) {
      getUsedValuesDefinedAbove(op->getRegions(), scalars);
      for (OpOperand &use : op->getOpOperands())
        if (!isa<TensorType>(use.get().getType()))
          scalars.insert(use.get());
        else if (!isInside(use) && !isMadeInside(use))
          inputs.insert(use.get());
    }
    // The lowering needs to see which ones are constants.
    scalars.remove_if([&](Value scalar) {
      Operation *op = scalar.getDefiningOp();
      return op && op->hasTrait<OpTrait::ConstantLike>() &&
             constants.insert(op);
    });
  }

  /// Dimensions that share a loop share a factor. It may be split if all its
  /// loops are the rows, or if all are parallel and not cut.
  std::string writeRule(ArrayRef<Operation *> ordered) const {
    llvm::EquivalenceClasses<TensorDim> factors;
    SmallVector<TensorDim> whole, rows{{unpadder.lengths, 0}}, others;
    for (Operation *each : ordered) {
      auto op = dyn_cast<LinalgOp>(each);
      Value result = each->getResult(0);
      if (!op) {
        for (auto [from, to] : llvm::zip_equal(
                 findLargeDims(each->getOperand(0)), findLargeDims(result)))
          factors.unionSets({each->getOperand(0), from}, {result, to});
        continue;
      }
      llvm::MapVector<unsigned, TensorDim> first;
      for (OpOperand &use : op->getOpOperands()) {
        DimTargets loops = getLoops(op, use);
        bool isOutput = op.isDpsInit(&use);
        for (unsigned dim : findLargeDims(use.get()))
          for (Value tensor : {use.get(), result})
            if (tensor == result ? isOutput
                                 : isInside(use) || !isMadeInside(use))
              factors.unionSets(
                  first.try_emplace(loops[dim].value_or(0), tensor, dim)
                      .first->second,
                  {tensor, dim});
      }
      auto cuts = unpadder.analysis.getCuts(op);
      DimTargets written = getLoops(op, *op.getDpsInitOperand(0));
      for (auto [loop, dim] : first)
        if (loop == cuts[0].row)
          rows.push_back(dim);
        else if (op.hasIndexSemantics() || !findDim(written, loop) ||
                 llvm::is_contained(cuts, PaddedDims{cuts[0].row, loop}))
          whole.push_back(dim);
        else
          others.push_back(dim);
    }
    for (TensorDim dim : rows)
      factors.unionSets(rows[0], dim);
    for (TensorDim dim : others)
      if (factors.isEquivalent(dim, rows[0]))
        whole.push_back(dim);

    llvm::SetVector<TensorDim> named;
    auto getLetter = [&](TensorDim dim) -> char {
      named.insert(dim = factors.getOrInsertLeaderValue(dim));
      auto number = llvm::find(named, dim) - named.begin();
      return number < 26 ? static_cast<char>('a' + number) : '_';
    };
    auto spell = [&](Value tensor) {
      std::string letters;
      for (unsigned dim : findLargeDims(tensor))
        letters += getLetter({tensor, dim});
      return letters;
    };
    std::string operands = llvm::join(llvm::map_to_vector(inputs, spell), ",");
    auto results = llvm::map_to_vector(exits, spell);
    std::string rule =
        llvm::formatv("{0},{1}->{1}", operands, llvm::join(results, ","));
    std::string kept;
    for (TensorDim factor : llvm::to_vector(named))
      if (char letter = getLetter(factor);
          letter != '_' && (llvm::any_of(whole,
                                         [&](TensorDim dim) {
                                           return factors.isEquivalent(dim,
                                                                       factor);
                                         }) ||
                            llvm::any_of(results, [&](StringRef result) {
                              return result.count(letter) != 1;
                            })))
        kept += letter;
    return kept.empty() ? rule : rule + "; whole " + kept;
  }

  void buildBody(func::FuncOp function, ArrayRef<Operation *> ordered) {
    OpBuilder builder = OpBuilder::atBlockBegin(function.addEntryBlock());
    OpEmitter emit(builder, function.getLoc());
    ValueRange arguments = function.getArguments();
    passed.map(inputs, arguments);
    passed.map(scalars, arguments.drop_back().take_back(scalars.size()));
    for (Operation *constant : constants)
      builder.clone(*constant, passed);
    SmallVector<Value> filled;
    for (auto [exit, like] :
         llvm::zip(exits, arguments.drop_front(inputs.size())))
      filled.push_back(
          emit.fill(emit.sizesOf(like),
                    emit.create<arith::ConstantOp>(unpadder.getFiller(exit))));
    Value width = arguments.back();
    auto buildRow = [&](OpBuilder &nested, Location loc, Value index,
                        ValueRange carried) {
      OpEmitter inner(nested, loc);
      row = index;
      length = boundSize(
          inner, inner.create<tensor::ExtractOp>(arguments[0], row), width);
      for (Operation *op : ordered) {
        inner.loc = op->getLoc();
        Value built = isa<LinalgOp>(op) ? buildOp(inner, cast<LinalgOp>(op))
                                        : local.lookup(op->getOperand(0));
        local[op->getResult(0)] = built;
      }
      SmallVector<Value> updated;
      for (auto [exit, whole] : llvm::zip_equal(exits, carried)) {
        SmallVector<unsigned> dims = findLargeDims(exit);
        int64_t at =
            llvm::find(dims, unpadder.layouts.lookup(exit).row) - dims.begin();
        SmallVector<OpFoldResult> offsets(dims.size(), inner.index(0));
        offsets[at] = row;
        updated.push_back(inner.insertSlice(
            inner.addUnitDims(local.lookup(exit), at), whole, offsets));
      }
      inner.create<scf::YieldOp>(updated);
    };
    auto loop = emit.create<scf::ForOp>(
        emit.value(emit.index(0)), emit.value(emit.sizesOf(arguments[0])[0]),
        emit.value(emit.index(1)), filled, buildRow);
    emit.create<func::ReturnOp>(loop.getResults());
  }

  /// This row's part of an operand, without the dimension of the rows.
  Value takeRow(OpEmitter &emit, OpOperand &use) {
    RowLayout layout = unpadder.getLayout(use);
    SmallVector<unsigned> dims = findLargeDims(use.get());
    Value whole = passed.lookupOrNull(use.get());
    if (isInside(use)) {
      whole = local.lookup(use.get());
      if (layout == unpadder.layouts.lookup(use.get()))
        return whole;
      llvm::erase(dims, layout.row);
    }
    SmallVector<OpFoldResult> offsets(dims.size(), emit.index(0));
    SmallVector<OpFoldResult> sizes = emit.sizesOf(whole);
    SmallVector<int64_t> dropped;
    for (auto [at, dim] : llvm::enumerate(dims))
      if (dim == layout.row) {
        offsets[at] = row;
        sizes[at] = emit.index(1);
        dropped.push_back(static_cast<int64_t>(at));
      } else if (llvm::is_contained(layout.widths, dim)) {
        sizes[at] = length;
      }
    return layout == RowLayout()
               ? whole
               : emit.dropUnitDims(emit.slice(whole, offsets, sizes), dropped);
  }

  Value buildOp(OpEmitter &emit, LinalgOp op) {
    auto cuts = unpadder.analysis.getCuts(op);
    SmallVector<Value> operands;
    SmallVector<SmallVector<unsigned>> dims;
    DenseMap<unsigned, OpFoldResult> sizes;
    for (PaddedDims cut : cuts)
      sizes[cut.width] = length;
    for (OpOperand &use : op->getOpOperands()) {
      DimTargets loops = getLoops(op, use);
      SmallVector<unsigned> &own = dims.emplace_back();
      for (unsigned dim : findLargeDims(use.get()))
        if (loops[dim] != cuts[0].row)
          own.push_back(loops[dim].value_or(0));
      if (!isa<TensorType>(use.get().getType())) {
        operands.push_back(passed.lookup(use.get()));
      } else if (!isInside(use) && isMadeInside(use)) {
        operands.emplace_back();
      } else {
        operands.push_back(takeRow(emit, use));
        for (auto [loop, size] :
             llvm::zip_equal(own, emit.sizesOf(operands.back())))
          sizes.try_emplace(loop, size);
      }
    }
    for (auto [operand, old, own] :
         llvm::zip_equal(operands, op->getOperands(), dims)) {
      if (operand)
        continue;
      auto shape = llvm::map_to_vector(
          own, [&](unsigned loop) { return sizes.lookup(loop); });
      TypedAttr splat = getSplatValue(old);
      operand = splat ? emit.fill(shape, emit.create<arith::ConstantOp>(splat))
                      : emit.empty(shape, getElementTypeOrSelf(old));
    }
    SmallVector<unsigned> loops;
    for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
      if (size != 1 && loop != cuts[0].row)
        loops.push_back(loop);
    Value built = rebuildOnLoops(emit, op, operands, dims, loops);
    built.getDefiningOp()->getRegion(0).walk([&](Operation *step) {
      for (OpOperand &use : step->getOpOperands())
        use.set(passed.lookupOrDefault(use.get()));
    });
    return built;
  }

  Unpadder &unpadder;
  const DenseSet<Operation *> &looped;
  llvm::SetVector<Operation *> ops, constants;
  llvm::SetVector<Value> exits, inputs, scalars;
  /// In the function: its arguments, and the current row of each result.
  IRMapping passed;
  DenseMap<Value, Value> local;
  Value row, length;
};

} // namespace

void buildRowLoops(Unpadder &unpadder, ArrayRef<Operation *> ops,
                   SymbolTable &symbols) {
  DenseSet<Operation *> looped(ops.begin(), ops.end());
  // Only neighbours share a loop, so no two loops can need each other.
  std::deque<RowLoop> loops;
  RowLoop probe(unpadder, looped);
  for (Operation *op : ops) {
    bool isExit = llvm::any_of(op->getUses(), [&](OpOperand &use) {
      return !probe.isInside(use) && !isOpTriviallyDead(use.getOwner());
    });
    if (isExit && (loops.empty() || !loops.back().add(op)))
      loops.emplace_back(unpadder, looped).add(op);
  }
  for (RowLoop &loop : loops)
    loop.build(symbols);
}

} // namespace serrate
