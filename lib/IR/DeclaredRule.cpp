//===- DeclaredRule.cpp - Rules written as text ---------------------------===//

#include "IR/DeclaredRule.h"

#include "IR/Verify.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace serrate {
namespace {

class RuleParser {
public:
  RuleParser(StringRef text, Operation *op, Rule &rule, ErrorEmitter emitError)
      : text(text), rest(text), op(op), rule(rule), emitError(emitError),
        operandTypes(op->getOperandTypes()), resultTypes(op->getResultTypes()) {
    if (auto function = dyn_cast<FunctionOpInterface>(op)) {
      operandTypes = function.getArgumentTypes();
      resultTypes = function.getResultTypes();
    }
  }

  LogicalResult parse() {
    SmallVector<Written> operands, results;
    if (failed(parseList(operands)))
      return failure();
    if (!consume("->"))
      return expected("a letter, '_', '(', '...', ',' or '->'");
    if (failed(parseList(results)))
      return failure();
    while (consume(";"))
      if (failed(parseClause()))
        return failure();
    if (!rest.empty())
      return expected("';' or the end");
    addImpliedInits(operands, results);
    if (failed(bind(operands, operandTypes, rule.operands, "operand")) ||
        failed(bind(results, resultTypes, rule.results, "result")) ||
        failed(findSizes()))
      return failure();
    classifyFactors();
    return checkReduction();
  }

private:
  /// A tensor as written; `...` stands before the dimension `ellipsis`.
  struct Written {
    TensorRule tensor;
    std::optional<size_t> ellipsis;
  };

  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  LogicalResult expected(StringRef what) {
    return emitError() << "expected " << what << " at character "
                       << text.size() - rest.size() + 1 << " of \"" << text
                       << "\"";
  }

  std::optional<unsigned> parseFactor() {
    rest = rest.ltrim();
    if (rest.empty() || !llvm::isAlpha(rest.front()))
      return std::nullopt;
    size_t factor = letters.find(rest.front());
    if (factor == std::string::npos) {
      letters += rest.front();
      factor = rule.addFactor();
    }
    rest = rest.drop_front();
    return factor;
  }

  LogicalResult parseTensor(Written &written) {
    auto &dims = written.tensor.dims;
    written.tensor.accumulator = consume("+");
    while (true) {
      if (std::optional<unsigned> factor = parseFactor()) {
        dims.emplace_back(*factor);
      } else if (consume("_")) {
        dims.emplace_back();
      } else if (!written.ellipsis && consume("...")) {
        written.ellipsis = dims.size();
      } else if (consume("(")) {
        DimRule &dim = dims.emplace_back();
        while (std::optional<unsigned> part = parseFactor())
          dim.factors.push_back(*part);
        if (dim.factors.empty() || !consume(")"))
          return expected("a letter or ')'");
      } else {
        return success();
      }
    }
  }

  LogicalResult parseList(SmallVectorImpl<Written> &list) {
    do
      if (failed(parseTensor(list.emplace_back())))
        return failure();
    while (consume(","));
    return success();
  }

  LogicalResult parseClause() {
    rest = rest.ltrim();
    StringRef word = rest.take_while(llvm::isAlpha);
    if (std::optional<Combiner> named = symbolizeCombiner(word)) {
      if (combiner)
        return emitError() << "a rule has one kind of reduction";
      combiner = named;
      rest = rest.drop_front(word.size());
      return success();
    }
    size_t known = letters.size();
    if (word == "whole") {
      consume(word);
      do {
        std::optional<unsigned> factor = parseFactor();
        if (!factor)
          return expected("a letter");
        rule.factors[*factor].kind = FactorKind::Whole;
      } while (consume(",") || (!rest.empty() && llvm::isAlpha(rest.front())));
    } else if (word.size() == 1) {
      int64_t &size = rule.factors[parseFactor().value_or(0)].size;
      bool hasSign = consume("=");
      rest = rest.ltrim();
      if (!hasSign || rest.starts_with("-") || rest.consumeInteger(10, size))
        return expected("'=' and a size");
    } else {
      return expected("a reduction such as 'max', 'whole' or a size");
    }
    if (letters.size() > known)
      return emitError() << "no tensor has the factor " << name(known);
    return success();
  }

  std::string name(size_t factor) const {
    return factor < letters.size() ? std::string{'\'', letters[factor], '\''}
                                   : "'...'";
  }

  /// The destinations of an op such as `linalg.matmul` may be left out.
  void addImpliedInits(SmallVectorImpl<Written> &operands,
                       ArrayRef<Written> results) {
    auto style = dyn_cast<DestinationStyleOpInterface>(op);
    if (!style || !style.hasPureTensorSemantics() ||
        results.size() != op->getNumResults())
      return;
    size_t tensors = llvm::count_if(operandTypes, llvm::IsaPred<TensorType>);
    if (operands.size() + results.size() == tensors)
      llvm::append_range(operands, results);
  }

  /// Gives each tensor its entry. Other values have none, or an empty one.
  LogicalResult bind(MutableArrayRef<Written> list, TypeRange types,
                     SmallVectorImpl<TensorRule> &tensors, StringRef side) {
    size_t count = llvm::count_if(types, llvm::IsaPred<TensorType>);
    bool hasScalars = list.size() == types.size();
    bool isEmpty = list.size() == 1 && list[0].tensor.dims.empty();
    if (!hasScalars && list.size() != count && !(isEmpty && count == 0))
      return emitError() << "the rule has " << list.size() << " " << side
                         << (list.size() == 1 ? "" : "s") << ", but there "
                         << (count == 1 ? "is " : "are ") << count;
    tensors.resize(types.size());
    for (auto [index, type] : llvm::enumerate(types)) {
      if (!hasScalars && !isa<TensorType>(type))
        continue;
      Written &written = list.consume_front();
      if (isa<UnrankedTensorType>(type))
        return emitError() << side << " " << index << " has an unknown rank";
      auto tensor = dyn_cast<RankedTensorType>(type);
      size_t rank = tensor ? tensor.getRank() : 0;
      auto &dims = written.tensor.dims;
      if (dims.size() > rank || (dims.size() < rank && !written.ellipsis))
        return emitError() << "the rule gives " << side << " " << index << " "
                           << dims.size() << " dimensions, but its type is "
                           << type;
      // As in NumPy, the dimensions of '...' line up from the last.
      for (size_t fromEnd = 0; dims.size() < rank; ++fromEnd) {
        if (fromEnd == batch.size())
          batch.push_back(rule.addFactor());
        dims.insert(dims.begin() + written.ellipsis.value_or(0),
                    DimRule(batch[fromEnd]));
      }
      tensors[index] = written.tensor;
      for (auto [position, dim] : llvm::enumerate(tensors[index].dims))
        places.push_back({&dim, tensor.getDimSize(position),
                          (side + " " + Twine(index)).str()});
    }
    return success();
  }

  LogicalResult findSizes() {
    for (auto &[dim, size, owner] : places) {
      if (dim->factors.size() != 1 || ShapedType::isDynamic(size))
        continue;
      int64_t &known = rule.factors[dim->factors[0]].size;
      if (ShapedType::isStatic(known) && known != size)
        return emitError() << name(dim->factors[0]) << " is " << known
                           << ", but in " << owner << " it is " << size
                           << "; write '_' for a dimension of its own";
      known = size;
    }
    // The second round checks what the first has found.
    for (int round = 0; round < 2; ++round) {
      for (auto &[dim, size, owner] : places) {
        if (dim->factors.size() < 2 || ShapedType::isDynamic(size))
          continue;
        int64_t product = 1;
        bool overflows = false;
        SmallVector<int64_t *> unknown;
        for (unsigned factor : dim->factors) {
          int64_t &part = rule.factors[factor].size;
          if (ShapedType::isDynamic(part))
            unknown.push_back(&part);
          else
            overflows |= llvm::MulOverflow(product, part, product) != 0;
        }
        bool fits = unknown.empty() || product == 0 ? size == product
                                                    : size % product == 0;
        if (overflows || !fits)
          return emitError()
                 << "the factors that begin with " << name(dim->factors[0])
                 << " don't multiply to the " << size << " of " << owner;
        if (unknown.size() == 1 && product != 0)
          *unknown[0] = size / product;
        else if (!unknown.empty() && round == 1 && product != 0)
          return emitError() << "the size of a factor merged in " << owner
                             << " is unknown; give one, as in \"; "
                             << letters[dim->factors[0]] << "=8\"";
      }
    }
    return success();
  }

  static size_t countUses(const TensorRule &tensor, unsigned factor) {
    size_t uses = 0;
    for (const DimRule &dim : tensor.dims)
      uses += llvm::count(dim.factors, factor);
    return uses;
  }

  void keepWhole(ArrayRef<unsigned> factors) {
    for (unsigned factor : factors)
      rule.factors[factor].kind = FactorKind::Whole;
  }

  /// A factor is split only where the same op on smaller types is right.
  void classifyFactors() {
    for (const LetterUse &place : places) {
      if (place.dim->factors.size() < 2)
        continue;
      rule.factors[place.dim->factors[0]].even = true;
      keepWhole(ArrayRef(place.dim->factors).drop_front());
    }
    if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      op->walk([&](linalg::IndexOp index) {
        for (auto [map, tensor] :
             llvm::zip(structured.getIndexingMapsArray(), rule.operands))
          for (auto [expr, dim] : llvm::zip(map.getResults(), tensor.dims))
            if (expr.isFunctionOfDim(index.getDim()))
              keepWhole(dim.factors);
      });
    bool allTensors = !resultTypes.empty() &&
                      llvm::all_of(resultTypes, llvm::IsaPred<TensorType>);
    for (unsigned index = 0; index < rule.factors.size(); ++index) {
      Factor &factor = rule.factors[index];
      auto has = [&](const TensorRule &tensor) {
        return countUses(tensor, index) > 0;
      };
      auto repeats = [&](const TensorRule &tensor) {
        return countUses(tensor, index) > 1;
      };
      bool isReduced = allTensors && llvm::none_of(rule.results, has);
      if (factor.kind == FactorKind::Whole ||
          llvm::none_of(rule.operands, has) ||
          (!isReduced && !llvm::all_of(rule.results, has)) ||
          llvm::any_of(rule.operands, repeats) ||
          llvm::any_of(rule.results, repeats)) {
        factor.kind = FactorKind::Whole;
      } else if (isReduced) {
        factor.kind = FactorKind::Reduced;
        factor.combiner = combiner.value_or(Combiner::Sum);
        factor.even |= combiner == Combiner::Avg;
      }
    }
  }

  LogicalResult checkReduction() {
    bool reduces = llvm::any_of(rule.factors, [](const Factor &factor) {
      return factor.kind == FactorKind::Reduced;
    });
    if (auto style = dyn_cast<DestinationStyleOpInterface>(op);
        style && reduces)
      for (OpOperand &init : style.getDpsInitsMutable())
        rule.operands[init.getOperandNumber()].accumulator = true;
    size_t inputs = 0;
    for (auto [index, tensor] : llvm::enumerate(rule.operands)) {
      inputs += tensor.accumulator || tensor.dims.empty() ? 0 : 1;
      if (tensor.accumulator &&
          (!isa<TensorType>(operandTypes[index]) || resultTypes.empty() ||
           !isa<TensorType>(resultTypes[0]) ||
           tensor.dims != rule.results[0].dims))
        return emitError() << "operand " << index
                           << " is an initial value, so it must be a tensor "
                              "with the factors of the first result";
    }
    if (!reduces)
      return success();
    if (inputs > 1)
      rule.work = Work::Contraction;
    for (Type type : resultTypes)
      if (failed(verifyCombiner(combiner.value_or(Combiner::Sum),
                                getElementTypeOrSelf(type), emitError)))
        return failure();
    return success();
  }

  struct LetterUse {
    const DimRule *dim;
    int64_t size;
    std::string owner;
  };

  StringRef text, rest;
  Operation *op;
  Rule &rule;
  ErrorEmitter emitError;
  TypeRange operandTypes, resultTypes;
  /// The first factors' names; those of `...` come after them.
  std::string letters;
  SmallVector<unsigned> batch;
  std::optional<Combiner> combiner;
  SmallVector<LetterUse, 0> places;
};

} // namespace

LogicalResult parseRule(StringRef text, Operation *op, Rule &rule,
                        ErrorEmitter emitError) {
  if (!isa<FunctionOpInterface>(op))
    for (Region &region : op->getRegions())
      if (llvm::any_of(region.getArgumentTypes(), llvm::IsaPred<TensorType>))
        return emitError() << "a rule can't say how to shard the tensors that "
                              "a region takes";
  return RuleParser(text.split('#').first.rtrim(), op, rule, emitError).parse();
}

std::string restateForShards(StringRef text,
                             function_ref<int64_t(unsigned)> countPieces) {
  SmallVector<StringRef> clauses;
  text.split('#').first.split(clauses, ';');
  std::string restated = clauses.front().str();
  llvm::SmallSetVector<char, 8> letters;
  letters.insert_range(llvm::make_filter_range(restated, llvm::isAlpha));
  for (StringRef clause : llvm::drop_begin(clauses)) {
    auto [name, number] = clause.split('=');
    int64_t size = 0;
    if (number.trim().getAsInteger(10, size)) {
      restated += (";" + clause).str();
      continue;
    }
    int64_t pieces =
        countPieces(llvm::find(letters, name.trim().front()) - letters.begin());
    if (size % pieces == 0)
      restated += (";" + name + "=" + Twine(size / pieces)).str();
  }
  return restated;
}

} // namespace serrate
