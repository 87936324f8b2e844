//===- RulePrinter.cpp - An op's own rule as text -------------------------===//
//
// The text is always one that `parseRule` accepts. A dimension that a declared
// rule could not split, such as a jagged one, is `_`, and a comment then gives
// the rule in full:
//
//   "_j,_->_j # in full: i*j,i|->ij"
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

/// Stored IR has rules that the first release printed, without `split`,
/// `shifted`, primes, attributes or flops.
enum class RuleSyntax : uint8_t { Current, FirstRelease };

class RulePrinter {
public:
  RulePrinter(Operation *op, const Rule &rule, RuleSyntax syntax)
      : op(op), rule(rule), letters(nameFactors(rule)),
        isCurrent(syntax == RuleSyntax::Current) {
    for (auto [letter, factor] : llvm::zip(letters, rule.factors))
      if (factor.kind == FactorKind::Shifted && !isCurrent)
        unsayable += letter;
    for (const TensorRule &tensor :
         llvm::concat<const TensorRule>(rule.operands, rule.results))
      for (const DimRule &dim : tensor.dims)
        if ((dim.resized && !isCurrent) || dim.fenceposts || dim.rowsOf >= 0)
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
    if (isCurrent)
      text += printNewerClauses();
    SmallVector<std::string> notes;
    if (!unsayable.empty() || (!isCurrent && !rule.strategies.empty())) {
      notes.push_back("in full: " +
                      printTensors(operandCount, /*inFull=*/true));
      if (!shifted.empty())
        notes.push_back("shifted " + shifted);
    }
    for (const Strategy &strategy : rule.strategies)
      notes.push_back(strategy.name.str() + " " + spell(strategy.factors));
    return notes.empty() ? text : text + " # " + llvm::join(notes, ", ");
  }

private:
  std::string printNewerClauses() const {
    std::string split, shifted, text;
    for (auto [index, factor] : llvm::enumerate(rule.factors)) {
      bool isUsed = false, isMinor = false, isResized = false;
      for (const TensorRule &tensor :
           llvm::concat<const TensorRule>(rule.operands, rule.results))
        for (const DimRule &dim : tensor.dims)
          if (llvm::is_contained(dim.factors, index) &&
              printDim(dim, /*inFull=*/false) != "_") {
            isUsed = true;
            isMinor |= dim.factors[0] != index;
            isResized |= dim.resized;
          }
      if (!isUsed || isResized || factor.kind == FactorKind::Whole)
        continue;
      if (factor.kind == FactorKind::Shifted)
        shifted += letters[index];
      else if (isMinor || llvm::none_of(rule.operands, [&](const auto &tensor) {
                 return hasFactor(tensor, index);
               }))
        split += letters[index];
    }
    text += split.empty() ? "" : "; split " + split;
    text += shifted.empty() ? "" : "; shifted " + shifted;
    for (const auto &[name, entries] : rule.attributes) {
      text += "; " + name.str() + "=";
      for (const DimRule &entry : entries)
        text += printDim(entry, /*inFull=*/false);
    }
    for (const FlopTerm &term : rule.flops)
      text += (&term == rule.flops.begin() ? "; flops " : " + ") +
              std::to_string(term.count) + spell(term.factors);
    return text;
  }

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
  bool isCurrent;
  /// The letters of the factors that only the op's own local form can split.
  std::string unsayable;
};

} // namespace

static StringAttr printOwnRule(Operation *op, RuleSyntax syntax) {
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
  std::string text = RulePrinter(op, rule, syntax).print(inputs);
  Rule parsed;
  if (failed(parseRule(text, op, parsed,
                       [&] { return ignoreError(op->getContext()); })))
    return {};
  return StringAttr::get(op->getContext(), text);
}

StringAttr printOwnRule(Operation *op) {
  return printOwnRule(op, RuleSyntax::Current);
}

bool restatesOwnRule(Operation *op, StringRef text) {
  return llvm::any_of(std::array{RuleSyntax::Current, RuleSyntax::FirstRelease},
                      [&](RuleSyntax syntax) {
                        StringAttr own = printOwnRule(op, syntax);
                        return own && own.getValue() == text;
                      });
}

} // namespace serrate
