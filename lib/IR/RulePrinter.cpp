//===- RulePrinter.cpp - An op's own rule as text -------------------------===//
//
// The text is always one that `parseRule` accepts. A dimension that a declared
// rule could not split, such as that of a scan, is `_`, and a comment then
// gives the rule in full:
//
//   "i_->i_ # in full: ij->ij, shifted j, carry j"
//
//===----------------------------------------------------------------------===//

#include "IR/DeclaredRule.h"
#include "IR/Syntax.h"

#include "mlir/Interfaces/DestinationStyleOpInterface.h"

using namespace mlir;

namespace serrate {

static constexpr StringLiteral alphabet =
    "ijklmnpqrstuvwxyzabcdefghoABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// A letter for each factor. A contraction's are those of "bmk,bkn->bmn".
static std::string nameFactors(const Rule &rule) {
  std::string letters;
  for (unsigned factor = 0; factor < rule.factors.size(); ++factor) {
    std::string choices = alphabet.str();
    if (rule.work == Work::Contraction && rule.operands.size() > 1) {
      bool inFirst = hasFactor(rule.operands[0], factor);
      bool inSecond = hasFactor(rule.operands[1], factor);
      bool isReduced = rule.factors[factor].kind == FactorKind::Reduced;
      choices.insert(0, isReduced             ? "kl"
                        : inFirst && inSecond ? "bc"
                        : inFirst             ? "mij"
                                              : "npq");
    }
    letters += choices[choices.find_first_not_of(letters)];
  }
  return letters;
}

namespace {

class RulePrinter {
public:
  RulePrinter(Operation *op, const Rule &rule)
      : op(op), rule(rule), letters(nameFactors(rule)) {
    for (auto [letter, factor] : llvm::zip(letters, rule.factors))
      if (factor.kind == FactorKind::Shifted)
        unsayable += letter;
    for (const TensorRule &tensor :
         llvm::concat<const TensorRule>(rule.operands, rule.results))
      for (const DimRule &dim : tensor.dims)
        if (dim.resized || dim.fenceposts || dim.rowsOf >= 0)
          unsayable += spell(dim.factors);
  }

  std::string print(unsigned operandCount) const {
    std::string text = printTensors(operandCount, /*inFull=*/false);
    std::string whole, shifted, sizes, reduction;
    for (auto [letter, factor] : llvm::zip(letters, rule.factors)) {
      if (factor.kind == FactorKind::Shifted)
        shifted += letter;
      if (!llvm::is_contained(text, letter))
        continue;
      if (factor.kind == FactorKind::Whole)
        whole += letter;
      if (factor.kind == FactorKind::Reduced &&
          factor.combiner != Combiner::Sum)
        reduction = ("; " + stringifyCombiner(factor.combiner)).str();
      if (factor.even && ShapedType::isStatic(factor.size))
        sizes += std::string("; ") + letter + "=" + std::to_string(factor.size);
    }
    text += reduction + (whole.empty() ? "" : "; whole " + whole) + sizes;
    if (unsayable.empty() && rule.strategies.empty())
      return text;
    text += " # in full: " + printTensors(operandCount, /*inFull=*/true);
    text += shifted.empty() ? "" : ", shifted " + shifted;
    for (const Strategy &strategy : rule.strategies)
      text += ", " + strategy.name.str() + " " + spell(strategy.factors);
    return text;
  }

private:
  std::string spell(ArrayRef<unsigned> factors) const {
    std::string text;
    for (unsigned factor : factors)
      text += letters[factor];
    return text;
  }

  std::string printDim(const DimRule &dim, bool inFull) const {
    std::string text = spell(dim.factors);
    if (text.empty() ||
        (!inFull && text.find_first_of(unsayable) != std::string::npos))
      return "_";
    if (text.size() > 1)
      return "(" + text + ")";
    return text + (dim.resized ? "'" : "") + (dim.rowsOf >= 0 ? "*" : "") +
           (dim.fenceposts ? "|" : "");
  }

  std::string printList(ValueRange values, ArrayRef<TensorRule> tensors,
                        bool inFull) const {
    SmallVector<std::string> entries;
    for (auto [value, tensor] : llvm::zip(values, tensors)) {
      auto type = dyn_cast<RankedTensorType>(value.getType());
      if (!type)
        continue;
      std::string &entry = entries.emplace_back(tensor.accumulator ? "+" : "");
      for (const DimRule &dim : tensor.dims)
        entry += printDim(dim, inFull);
      entry.append(type.getRank() - tensor.dims.size(), '_');
    }
    return llvm::join(entries, ",");
  }

  std::string printTensors(unsigned operandCount, bool inFull) const {
    return printList(op->getOperands().take_front(operandCount), rule.operands,
                     inFull) +
           "->" + printList(op->getResults(), rule.results, inFull);
  }

  Operation *op;
  const Rule &rule;
  std::string letters;
  /// The letters of the factors that only the op's own local form can split.
  std::string unsayable;
};

} // namespace

StringAttr printOwnRule(Operation *op) {
  Rule rule;
  if (failed(findOwnRule(op, rule)) || rule.isControlFlow ||
      rule.factors.size() > alphabet.size())
    return {};
  // Destinations are left out if they come last, and the rest is not empty.
  unsigned inputs = op->getNumOperands();
  if (auto style = dyn_cast<DestinationStyleOpInterface>(op);
      style && llvm::equal(style.getDpsInits(),
                           op->getOperands().take_back(op->getNumResults())))
    inputs -= op->getNumResults();
  if (llvm::none_of(op->getOperands().take_front(inputs).getTypes(),
                    llvm::IsaPred<TensorType>))
    inputs = op->getNumOperands();
  std::string text = RulePrinter(op, rule).print(inputs);
  Rule parsed;
  if (failed(parseRule(text, op, parsed,
                       [&] { return ignoreError(op->getContext()); })))
    return {};
  return StringAttr::get(op->getContext(), text);
}

} // namespace serrate
