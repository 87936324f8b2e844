//===- RuleMeaning.cpp - Which factors of a text rule are split -----------===//

#include "IR/RuleMeaning.h"

#include "IR/DeclaredRule.h"
#include "IR/SizeAttributes.h"
#include "IR/Verify.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <numeric>

using namespace mlir;

namespace serrate {
namespace {

/// Where one factor stands in a rule.
struct FactorUse {
  size_t operands = 0, results = 0;
  bool isRepeated = false, isMerged = false, isMinor = false, isResized = false;
  /// Divides the size of each dimension that is this factor alone, or is 0 if
  /// there are none. Empty if one of them is dynamic.
  std::optional<int64_t> divisor = 0;
};

class RuleCompleter {
public:
  RuleCompleter(Operation *op, TypeRange operandTypes, TypeRange resultTypes,
                RuleClauses clauses, Rule &rule)
      : op(op), operandTypes(operandTypes), resultTypes(resultTypes),
        clauses(std::move(clauses)), rule(rule), uses(rule.factors.size()) {}

  LogicalResult complete(ErrorEmitter emitError) {
    findUses(operandTypes, rule.operands, &FactorUse::operands);
    findUses(resultTypes, rule.results, &FactorUse::results);
    keepIndexedWhole();
    addIdioms();
    for (unsigned factor = 0; factor < rule.factors.size(); ++factor)
      classify(factor);
    // An attribute is the same on every device.
    for (const SizeAttribute &sizes : rule.attributes)
      for (const DimRule &entry : sizes.entries)
        for (unsigned factor : entry.factors)
          rule.factors[factor].even |=
              rule.factors[factor].kind != FactorKind::Shifted;
    return checkReduction(emitError);
  }

private:
  void findUses(TypeRange types, ArrayRef<TensorRule> tensors,
                size_t FactorUse::*count) {
    for (auto [type, tensor] : llvm::zip(types, tensors)) {
      llvm::SmallBitVector seen(uses.size());
      for (auto [index, dim] : llvm::enumerate(tensor.dims)) {
        int64_t size = cast<ShapedType>(type).getDimSize(index);
        for (unsigned factor : dim.factors) {
          FactorUse &use = uses[factor];
          use.isRepeated |= seen.test(factor);
          seen.set(factor);
          use.*count += 1;
          use.isMerged |= dim.factors.size() > 1;
          use.isMinor |= factor != dim.factors[0];
          use.isResized |= dim.resized;
          if (dim.factors.size() == 1 && use.divisor)
            use.divisor = ShapedType::isDynamic(size)
                              ? std::nullopt
                              : std::optional(std::gcd(*use.divisor, size));
        }
      }
    }
  }

  /// A device would count the positions in its own shard.
  void keepIndexedWhole() {
    if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      op->walk([&](linalg::IndexOp index) {
        for (auto [map, tensor] :
             llvm::zip(structured.getIndexingMapsArray(), rule.operands))
          for (auto [expr, dim] : llvm::zip(map.getResults(), tensor.dims))
            if (expr.isFunctionOfDim(index.getDim()))
              llvm::append_range(clauses.whole, dim.factors);
      });
  }

  bool hasRegionOnScalarTensors() const {
    return !isa<FunctionOpInterface>(op) &&
           llvm::any_of(op->getRegions(), [](Region &region) {
             return llvm::any_of(region.getArgumentTypes(), isScalarTensor);
           });
  }

  /// Whether the op's one region does nothing but add its two arguments.
  bool regionAdds() const {
    if (op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock())
      return false;
    Block &body = op->getRegion(0).front();
    return llvm::hasNItems(body, 2) &&
           body.front().getName().stripDialect().starts_with("add") &&
           body.front().getNumOperands() == 2 &&
           llvm::equal(body.front().getResults(), body.back().getOperands());
  }

  /// The clauses that go without saying, in the words that StableHLO and most
  /// other dialects use.
  void addIdioms() {
    StringRef name = op->getName().stripDialect();
    bool isUnary = op->getNumOperands() == 1 && op->getNumResults() == 1;
    bool repeats =
        (isUnary && name.starts_with("broadcast")) || findSplatValue(op);
    // The default of a sum must not contradict a region that does otherwise.
    bool mayReduce =
        clauses.combiner || !hasRegionOnScalarTensors() || regionAdds();
    for (auto [factor, use] : llvm::enumerate(uses)) {
      if (repeats && use.operands == 0)
        clauses.split.push_back(factor);
      if (isUnary && name == "reshape")
        (use.operands && use.results && !use.isResized ? clauses.split
                                                       : clauses.whole)
            .push_back(factor);
      if (!mayReduce && use.results == 0)
        clauses.whole.push_back(factor);
    }
    for (StringRef attrName : {"limit_indices", "slice_sizes"})
      addSizesOfFirstOperand(attrName);
  }

  /// The attribute follows each dimension of which it takes the whole.
  void addSizesOfFirstOperand(StringRef attrName) {
    Attribute attr = findAttribute(op, attrName);
    if (!attr || rule.operands.empty())
      return;
    SizeAttribute sizes{StringAttr::get(op->getContext(), attrName),
                        rule.operands[0].dims};
    SmallVector<int64_t> numbers = getNumbers(attr);
    if (mentionsAttribute(rule, sizes.name) ||
        numbers.size() != sizes.entries.size())
      return;
    for (auto [index, entry] : llvm::enumerate(sizes.entries))
      if (numbers[index] != cast<ShapedType>(operandTypes[0]).getDimSize(index))
        entry = {};
    rule.attributes.push_back(sizes);
  }

  void classify(unsigned index) {
    Factor &factor = rule.factors[index];
    const FactorUse &use = uses[index];
    bool maySplit = llvm::is_contained(clauses.split, index);
    bool isShifted = llvm::is_contained(clauses.shifted, index) ||
                     (use.isResized && !maySplit);
    bool isReduced = use.results == 0 && !resultTypes.empty() &&
                     llvm::all_of(resultTypes, llvm::IsaPred<TensorType>);
    bool needsPromise = use.isMinor || use.operands == 0;
    factor.even = needsPromise ? maySplit : use.isMerged;
    if (llvm::is_contained(clauses.whole, index) || use.isRepeated ||
        (needsPromise && !maySplit) ||
        (!isReduced && use.results != rule.results.size()) ||
        (isShifted && (use.results == 0 || use.operands == 0)) ||
        ((isShifted || use.isResized) && use.isMerged)) {
      factor.kind = FactorKind::Whole;
      return;
    }
    if (isShifted) {
      factor.kind = FactorKind::Shifted;
      return;
    }
    if (use.isResized) {
      factor.even = true;
      factor.size = use.divisor.value_or(ShapedType::kDynamic);
    }
    if (isReduced) {
      factor.kind = FactorKind::Reduced;
      factor.combiner = clauses.combiner.value_or(Combiner::Sum);
      factor.even |= factor.combiner == Combiner::Avg;
    }
  }

  /// A scalar starts every entry of a result, as in `stablehlo.reduce`.
  bool mayBeInitialValue(size_t operand) const {
    return isa<TensorType>(operandTypes[operand]) && !resultTypes.empty() &&
           isa<TensorType>(resultTypes[0]) &&
           (rule.operands[operand].dims == rule.results[0].dims ||
            (isScalarTensor(operandTypes[operand]) &&
             op->getNumRegions() != 0 && !isa<FunctionOpInterface>(op)));
  }

  void markInitialValues() {
    if (auto style = dyn_cast<DestinationStyleOpInterface>(op))
      for (OpOperand &init : style.getDpsInitsMutable())
        rule.operands[init.getOperandNumber()].accumulator = true;
    if (op->getName().stripDialect() == "reduce" && hasRegionOnScalarTensors())
      for (auto [type, tensor] : llvm::zip(operandTypes, rule.operands))
        tensor.accumulator |= isScalarTensor(type);
  }

  LogicalResult checkReduction(ErrorEmitter emitError) {
    bool reduces = llvm::any_of(rule.factors, [](const Factor &factor) {
      return factor.kind == FactorKind::Reduced;
    });
    if (reduces)
      markInitialValues();
    size_t inputs = 0;
    for (auto [index, tensor] : llvm::enumerate(rule.operands)) {
      inputs += tensor.accumulator || tensor.dims.empty() ? 0 : 1;
      if (tensor.accumulator && !mayBeInitialValue(index))
        return emitError() << "operand " << index
                           << " is an initial value, so it must be a tensor "
                              "with the factors of the first result, or one of "
                              "rank 0 for an op with a region";
    }
    if (!reduces)
      return success();
    if (inputs > 1)
      rule.work = Work::Contraction;
    for (Type type : resultTypes)
      if (failed(verifyCombiner(clauses.combiner.value_or(Combiner::Sum),
                                getElementTypeOrSelf(type), emitError)))
        return failure();
    return success();
  }

  Operation *op;
  TypeRange operandTypes, resultTypes;
  RuleClauses clauses;
  Rule &rule;
  SmallVector<FactorUse> uses;
};

} // namespace

LogicalResult completeRule(Operation *op, TypeRange operandTypes,
                           TypeRange resultTypes, RuleClauses clauses,
                           Rule &rule, ErrorEmitter emitError) {
  return RuleCompleter(op, operandTypes, resultTypes, std::move(clauses), rule)
      .complete(emitError);
}

} // namespace serrate
