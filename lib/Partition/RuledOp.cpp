//===- RuledOp.cpp - Partitioning an op by its rule -----------------------===//

#include "Partition/RuledOp.h"

#include "Analysis/Contraction.h"
#include "IR/DeclaredRule.h"
#include "IR/HostOp.h"
#include "IR/Stage.h"
#include "Partition/StaleAttributes.h"
#include "Sharding/Halves.h"
#include "Sharding/Projection.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace serrate {

Operation *cloneLocally(Operation *op, ShardMap &placement, DeviceBuilder &emit,
                        bool withRegions) {
  Operation *local =
      withRegions ? emit.builder.clone(*op, placement.locals)
                  : emit.builder.cloneWithoutRegions(*op, placement.locals);
  if (!local->getRawDictionaryAttrs().empty()) {
    local->removeDiscardableAttr(shardingsAttrName);
    local->removeDiscardableAttr(strategyAttrName);
    local->removeDiscardableAttr(reasonAttrName);
    // A contraction keeps its rule, by which its flops are counted.
    if (!getDeclaredRule(op) || isa<linalg::LinalgOp>(op) ||
        countMultiplyAdds(op).empty())
      local->removeDiscardableAttr(ruleAttrName);
  }
  for (auto [result, original] :
       llvm::zip_equal(local->getResults(), op->getResults()))
    result.setType(placement.getLocalType(original));
  return local;
}

namespace {

class RuledOp final : public DeviceForm {
public:
  RuledOp(Operation *op, const Rule &rule, ShardMap &placement,
          DeviceBuilder &emit)
      : op(op), rule(rule), placement(placement), emit(emit),
        results(op->getNumResults()) {}

  LogicalResult partition() {
    if (failed(readStrategy()))
      return failure();
    findGlobalSizes();
    isOnlyText = hasOnlyText(op);
    prepareOperands();
    if (getHostOpNumber(op))
      passLocalSizes();
    Block *block = emit.builder.getInsertionBlock();
    Operation *previous = block->empty() ? nullptr : &block->back();
    if (failed(buildLocalForm(op, *this)) || failed(cloneStatus))
      return failure();
    sliceResults();
    for (auto [original, local] : llvm::zip_equal(op->getResults(), results)) {
      if (!local)
        return op->emitOpError() << "has a rule that left a result unset";
      inheritAttributes(op, local);
      placement.setLocal(original, local);
    }
    return reportStaleAttributes(
        op, rule, [&](unsigned factor) { return countPieces(factor); },
        {previous ? std::next(previous->getIterator()) : block->begin(),
         block->end()});
  }

  OpBuilder &getBuilder() override { return emit.builder; }
  const Mesh &getMesh() const override { return emit.mesh; }
  StringRef getStrategy() const override { return nameOf(strategy); }
  const Split &getSplit(unsigned factor) const override {
    return assignment.dims[factor];
  }
  const Sharding &getSharding(Value original) override {
    return placement.getSharding(original);
  }
  Value getOperand(unsigned index) override { return operands[index]; }
  RankedTensorType getResultType(unsigned index) override {
    return cast<RankedTensorType>(getComputedType(op->getResult(index)));
  }
  OpFoldResult getGlobalSize(Value original, unsigned dim) override {
    return placement.getGlobalSize(original, dim);
  }
  ShardRange getRange(Value original, unsigned dim) override {
    return getRange(getGlobalSize(original, dim),
                    placement.getCut(getSharding(original).dims[dim]));
  }
  Operation *cloneOp() override {
    Operation *local = cloneLocally(op, placement, emit);
    local->setOperands(operands);
    auto piecesOf = [&](unsigned factor) { return countPieces(factor); };
    if (auto text = local->getAttrOfType<StringAttr>(ruleAttrName))
      local->setDiscardableAttr(
          ruleAttrName,
          emit.builder.getStringAttr(restateForShards(text, piecesOf)));
    if (failed(divideSizeAttributes(local, rule, piecesOf)))
      cloneStatus = failure();
    for (auto [result, original] :
         llvm::zip_equal(local->getResults(), op->getResults()))
      result.setType(getComputedType(original));
    auto isSame = [](Value a, Value b) {
      return getElementTypeOrSelf(a) == getElementTypeOrSelf(b);
    };
    bool isWidened =
        !llvm::equal(operands, op->getOperands(), isSame) ||
        !llvm::equal(local->getResults(), op->getResults(), isSame);
    if (auto structured = dyn_cast<linalg::LinalgOp>(local);
        structured && isWidened)
      widenStructured(emit, structured, emit.builder.getF16Type());
    llvm::copy(local->getResults(), results.begin());
    return local;
  }
  void setResult(unsigned index, Value local) override {
    results[index] = local;
  }

  DeviceBuilder &getDeviceBuilder() override { return emit; }
  ShardRange getRange(OpFoldResult size, const DimCut &cut) override {
    return emit.getRange(size, cut);
  }
  Value getLocal(Value original) override {
    return placement.locals.lookup(original);
  }
  SmallVector<DimCut> getCuts(Value original) override {
    return placement.getCuts(getSharding(original));
  }
  Shard getShard(Value original) override {
    return placement.getShard(original);
  }
  Value skipRecut(Value original) override {
    auto reshard = original.getDefiningOp<ReshardOp>();
    return reshard && isOnlyRecut(reshard) ? reshard.getInput() : original;
  }
  Value move(const Shard &shard, ArrayRef<DimCut> to) override {
    return emit.move(shard, to);
  }
  Value getCoordinate(ArrayRef<Axis> axes) override {
    return emit.getCoordinate(axes);
  }
  Value gatherPieces(Value local, ArrayRef<Axis> axes) override {
    return emit.gatherPieces(local, axes);
  }
  Value combineEarlier(Value local, ArrayRef<Axis> axes, Combiner combiner,
                       bool reverse) override {
    return emit.combineEarlier(emit.gatherPieces(local, axes), axes, combiner,
                               reverse);
  }
  PieceSums getPieceSums(Value original, bool isLengths) override {
    return placement.getPieceSums(original, isLengths);
  }
  void setGlobalSize(Value original, unsigned dim, OpFoldResult size) override {
    placement.setGlobalSize(original, dim, size);
  }

private:
  /// Text can't say which entries of other shards a `Shifted` factor reads, so
  /// the op runs on all of them, and each device keeps its part of the results.
  bool runsWhole(unsigned factor) const {
    return isOnlyText && rule.factors[factor].kind == FactorKind::Shifted &&
           !getSplit(factor).isWhole();
  }

  int64_t countPieces(unsigned factor) const {
    return runsWhole(factor) ? 1 : getGroupSize(getSplit(factor).axes);
  }

  /// The sharding in which the op sees a tensor, if that is not its own.
  std::optional<Sharding> getGathered(Value original,
                                      const TensorRule &tensor) {
    std::optional<Sharding> gathered;
    for (auto [index, dim] : llvm::enumerate(tensor.dims)) {
      if (dim.factors.empty() || !runsWhole(dim.factors[0]))
        continue;
      if (!gathered)
        gathered = getSharding(original);
      gathered->dims[index] = {};
    }
    return gathered;
  }

  void sliceResults() {
    for (auto [original, tensor, local] :
         llvm::zip(op->getResults(), rule.results, results)) {
      std::optional<Sharding> gathered = getGathered(original, tensor);
      if (!gathered)
        continue;
      // Only the dimensions that are sliced matter, and those are all there.
      Shard shard{local, emit.sizesOf(local), {}};
      shard.cuts.resize(shard.shape.size());
      SmallVector<DimCut> cuts = shard.cuts;
      for (auto [dim, split] : llvm::enumerate(getSharding(original).dims)) {
        if (split == gathered->dims[dim])
          continue;
        setGlobalSize(original, dim, shard.shape[dim]);
        cuts[dim] = placement.getCut(split);
      }
      local = emit.move(shard, cuts);
    }
  }

  Type getComputedType(OpResult result) {
    if (auto gathered =
            getGathered(result, rule.results[result.getResultNumber()]))
      return gathered->getLocalType(cast<RankedTensorType>(result.getType()));
    return canComputeWide(op) ? placement.getLocalType(result)
                              : placement.getDeclaredLocalType(result);
  }

  /// Whether a reshard only slices, or cuts anew on the same axes.
  bool isOnlyRecut(ReshardOp reshard) {
    const Sharding &from = getSharding(reshard.getInput());
    const Sharding &to = getSharding(reshard);
    return !from.local && !to.local && from.partial == to.partial &&
           from.combiner == to.combiner &&
           llvm::equal(from.dims, to.dims, [](const Split &a, const Split &b) {
             return a.isWhole() || a.axes == b.axes;
           });
  }

  /// Visits the operands and results whose layout the rule fixes.
  void forEachTensor(function_ref<void(Value, const TensorRule &)> visit) {
    for (auto [value, tensor] : llvm::zip(op->getOperands(), rule.operands))
      if (isa<TensorType>(value.getType()) && !tensor.shapeOnly)
        visit(value, tensor);
    for (auto [value, tensor] : llvm::zip(op->getResults(), rule.results))
      if (isa<TensorType>(value.getType()))
        visit(value, tensor);
  }

  /// Takes the strategy that is written on the op. Other passes may have
  /// dropped it, or changed the op under it; the first that fits the tensors
  /// then does as well.
  LogicalResult readStrategy() {
    SmallVector<const Strategy *, 4> offered{nullptr};
    llvm::append_range(offered, llvm::make_pointer_range(rule.strategies));
    if (auto written = op->getAttrOfType<StrategyAttr>(strategyAttrName)) {
      auto emitError = [&] {
        return op->emitError() << "in " << strategyAttrName << ": ";
      };
      auto getName = [](const Strategy *strategy) { return nameOf(strategy); };
      auto *named = llvm::find_if(offered, [&](const Strategy *strategy) {
        return written.getKind() == nameOf(strategy);
      });
      if (named == offered.end())
        return emitError() << "the op's rule does not offer "
                           << written.getKind() << ", but only "
                           << llvm::join(llvm::map_range(offered, getName),
                                         ", ");
      FailureOr<const Sharding *> factors = placement.read(written, emitError);
      if (failed(factors))
        return failure();
      if (isLegal(rule, **factors) && adopt(*named, **factors))
        return success();
      std::rotate(offered.begin(), named, named + 1);
    }
    for (const Strategy *candidate : offered)
      if (adopt(candidate, projectTensors(candidate)))
        return success();
    // The mismatch is told for the first strategy that could split the op so.
    for (const Strategy *candidate : offered)
      if (!adopt(candidate, projectTensors(candidate)) &&
          fits(rule, strategy, assignment))
        return verify(/*reports=*/true);
    return placement.refuseStale(op, "has no strategy for these shardings");
  }

  /// The assignment that the op's tensors suggest.
  Sharding projectTensors(const Strategy *candidate) {
    Sharding found = Sharding::replicated(rule.factors.size());
    bool sharesAxes = candidate && candidate->sharesAxes;
    forEachTensor([&](Value value, const TensorRule &tensor) {
      Sharding offer = project(rule, tensor, getSharding(value));
      for (auto [split, offered] : llvm::zip(found.dims, offer.dims))
        if ((split.isWhole() &&
             (sharesAxes ||
              llvm::none_of(offered.axes,
                            [&](Axis axis) { return found.uses(axis); }))) ||
            (!offered.isChunked() && offered.axes == split.axes))
          split = offered;
    });
    legalize(rule, found);
    return found;
  }

  /// Returns whether the op's tensors are just what this choice takes and
  /// gives.
  bool adopt(const Strategy *candidate, const Sharding &factors) {
    strategy = candidate;
    assignment = factors;
    SmallVector<unsigned> pending;
    for (auto [index, value] : llvm::enumerate(op->getOperands())) {
      const TensorRule &tensor = rule.operands[index];
      if (!placement.isSpread(value) || tensor.accumulator ||
          tensor.shapeOnly || getSharding(value).partial.empty())
        continue;
      pending.push_back(index);
      assignment.partial = getSharding(value).partial;
      assignment.combiner = getSharding(value).combiner;
    }
    if (!pending.empty() &&
        !passesPending(op, rule, assignment.combiner, pending))
      assignment.partial.clear();
    return fits(rule, strategy, assignment) &&
           succeeded(verify(/*reports=*/false));
  }

  LogicalResult verify(bool reports) {
    auto nameCut = [&](unsigned operand, StringAttr within) {
      StringAttr name = placement.getCutName(op->getOperand(operand), within);
      return name ? name : StringAttr::get(op->getContext(), "unbound");
    };
    LogicalResult status = success();
    forEachTensor([&](Value value, const TensorRule &tensor) {
      bool isResult = value.getDefiningOp() == op;
      const Sharding &found = getSharding(value);
      Sharding needed =
          isResult && strategy
              ? apply(rule, tensor,
                      dropResolved(rule, strategy, tensor, assignment),
                      isResult, nameCut)
              : apply(rule, tensor, assignment, isResult, nameCut);
      if (!isResult && !found.partial.empty()) {
        const Sharding &taken =
            tensor.accumulator ? getSharding(op->getResult(0)) : assignment;
        needed.partial = taken.partial;
        needed.combiner = taken.combiner;
        if (tensor.accumulator)
          llvm::erase_if(needed.partial, [&](Axis axis) {
            return !llvm::is_contained(found.partial, axis);
          });
      }
      if (needed.partial.empty())
        needed.combiner = Combiner::Sum;
      if (found == needed || failed(status))
        return;
      status = failure();
      if (reports)
        status = placement.refuseMismatch(
            op,
            isResult ? "result " + Twine(&tensor - rule.results.data())
                     : "operand " + Twine(&tensor - rule.operands.data()),
            found, needed);
    });
    return status;
  }

  /// The product of a dimension's factors, if the operands give them all.
  OpFoldResult multiplyFactors(const DimRule &dim) {
    if (dim.factors.empty() || dim.resized || dim.rowsOf >= 0)
      return {};
    OpFoldResult product = emit.index(1);
    for (unsigned factor : dim.factors) {
      OpFoldResult size = getFactorSize(factor);
      if (!size)
        return {};
      product = emit.multiply(product, size);
    }
    return emit.add(product, emit.index(dim.fenceposts ? 1 : 0));
  }

  OpFoldResult getFactorSize(unsigned factor) {
    for (auto [value, tensor] : llvm::zip(op->getOperands(), rule.operands))
      for (auto [index, dim] : llvm::enumerate(tensor.dims))
        if (ArrayRef(dim.factors) == ArrayRef(factor) && !dim.resized &&
            dim.rowsOf < 0)
          return emit.subtract(getGlobalSize(value, index),
                               emit.index(dim.fenceposts ? 1 : 0));
    return {};
  }

  void findGlobalSizes() {
    for (auto [result, tensor] : llvm::zip(op->getResults(), rule.results)) {
      for (auto [dim, dimRule] : llvm::enumerate(tensor.dims)) {
        if (!cast<ShapedType>(result.getType()).isDynamicDim(dim))
          continue;
        const auto *sum = llvm::find_if(rule.sizes, [&](const SizeSum &sum) {
          return sum.result == result.getResultNumber() && sum.dim == dim;
        });
        OpFoldResult size =
            sum == rule.sizes.end() ? multiplyFactors(dimRule) : addTerms(*sum);
        if (size)
          setGlobalSize(result, dim, size);
      }
    }
  }

  OpFoldResult addTerms(const SizeSum &sum) {
    OpFoldResult size = emit.index(sum.constant);
    for (SizeSum::Term term : sum.terms) {
      Value operand = op->getOperand(term.operand);
      size = emit.add(size, term.dim ? getGlobalSize(operand, *term.dim)
                                     : OpFoldResult(getLocal(operand)));
    }
    return size;
  }

  void prepareOperands() {
    for (auto [value, tensor] : llvm::zip(op->getOperands(), rule.operands)) {
      Value &local = operands.emplace_back(getLocal(value));
      if (std::optional<Sharding> gathered = getGathered(value, tensor))
        local = placement.gatherOnce(skipRecut(value), *gathered);
      if (!tensor.shapeOnly && !canComputeWide(op))
        local = narrowTerms(emit, local, getElementTypeOrSelf(value));
      if (!tensor.accumulator)
        continue;
      const Sharding &result = getSharding(op->getResult(0));
      auto replicas = llvm::filter_to_vector(
          result.partial, [&, initial = value](Axis axis) {
            return !llvm::is_contained(getSharding(initial).partial, axis);
          });
      local = emit.countOnce(local, replicas, result.combiner);
    }
  }

  /// An opaque op is told the sizes of its results, which are now shards.
  void passLocalSizes() {
    forEachResultSize(op, [&](OpResult result, unsigned dim, OpOperand &size) {
      Value &local = operands[size.getOperandNumber()];
      if (getSharding(result).dims[dim].isWhole())
        return;
      if (cast<ShapedType>(result.getType()).isDynamicDim(dim))
        setGlobalSize(result, dim, local);
      local = emit.value(getLocalSize(result, dim));
    });
  }

  /// An operand's shard tells it at no cost, even where jagged rows cut it.
  OpFoldResult getLocalSize(OpResult result, unsigned dim) {
    const DimRule &wanted = rule.results[result.getResultNumber()].dims[dim];
    for (auto [operand, tensor] : llvm::zip(operands, rule.operands))
      for (auto [index, given] : llvm::enumerate(tensor.dims))
        if (given == wanted)
          return emit.builder.createOrFold<tensor::DimOp>(emit.loc, operand,
                                                          index);
    return getRange(result, dim).length;
  }

  Operation *op;
  const Rule &rule;
  ShardMap &placement;
  DeviceBuilder &emit;
  const Strategy *strategy = nullptr;
  Sharding assignment;
  SmallVector<Value> operands, results;
  bool isOnlyText = false;
  LogicalResult cloneStatus = success();
};

} // namespace

LogicalResult partitionRuledOp(Operation *op, const Rule &rule,
                               ShardMap &placement, DeviceBuilder &emit) {
  return RuledOp(op, rule, placement, emit).partition();
}

} // namespace serrate
