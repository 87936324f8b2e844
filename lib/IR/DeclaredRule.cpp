//===- DeclaredRule.cpp - Rules written as text ---------------------------===//

#include "IR/DeclaredRule.h"

#include "IR/RuleMeaning.h"
#include "IR/SizeAttributes.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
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
        failed(bindAttributes()) || failed(findSizes()) ||
        failed(checkAttributes()))
      return failure();
    for (auto &[count, written] : flops) {
      expand(written, written.tensor.dims.size() + batch.size());
      rule.flops.push_back({count});
      for (const DimRule &dim : written.tensor.dims)
        llvm::append_range(rule.flops.back().factors, dim.factors);
    }
    return completeRule(op, operandTypes, resultTypes, clauses, rule,
                        emitError);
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
    while (true) {
      if (std::optional<unsigned> factor = parseFactor()) {
        dims.emplace_back(*factor).resized = consume("'");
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
    do {
      list.emplace_back().tensor.accumulator = consume("+");
      if (failed(parseTensor(list.back())))
        return failure();
    } while (consume(","));
    return success();
  }

  LogicalResult parseLetters(SmallVectorImpl<unsigned> &factors) {
    do {
      std::optional<unsigned> factor = parseFactor();
      if (!factor)
        return expected("a letter");
      factors.push_back(*factor);
    } while (consume(",") || (!rest.empty() && llvm::isAlpha(rest.front())));
    return success();
  }

  LogicalResult parseNumber(int64_t &number, StringRef what) {
    rest = rest.ltrim();
    if (rest.starts_with("-") || rest.consumeInteger(10, number))
      return expected(what);
    return success();
  }

  LogicalResult parseFlops() {
    if (isa<linalg::LinalgOp>(op) || operandTypes.empty())
      return emitError() << "flops can't be stated for a linalg op, whose body "
                            "gives them, or for an op without operands";
    do {
      auto &[count, written] = flops.emplace_back();
      if (failed(parseNumber(count, "a number of flops, as in '2mkn'")) ||
          failed(parseTensor(written)))
        return failure();
      if (llvm::any_of(written.tensor.dims, [](const DimRule &dim) {
            return dim.factors.empty() || dim.resized;
          }))
        return emitError() << "flops are counted in plain letters";
    } while (consume("+"));
    return success();
  }

  LogicalResult parseClause() {
    size_t known = letters.size();
    if (failed(parseClauseText()))
      return failure();
    if (letters.size() > known)
      return emitError() << "no tensor has the factor " << name(known);
    return success();
  }

  LogicalResult parseClauseText() {
    rest = rest.ltrim();
    StringRef word = rest.take_while(
        [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; });
    StringRef after = rest.drop_front(word.size()).ltrim();
    bool hasSign = after.consume_front("=");
    bool isNumber = after.ltrim().find_first_of("-0123456789") == 0;
    if (word.size() == 1 && llvm::isAlpha(word[0]) && (!hasSign || isNumber)) {
      int64_t &size = rule.factors[parseFactor().value_or(0)].size;
      return consume("=") ? parseNumber(size, "'=' and a size")
                          : expected("'=' and a size");
    }
    if (hasSign && !word.empty()) {
      rest = after;
      return parseTensor(attributes.emplace_back(word, Written()).second);
    }
    if (std::optional<Combiner> named = symbolizeCombiner(word)) {
      if (std::exchange(clauses.combiner, named))
        return emitError() << "a rule has one kind of reduction";
      return success(consume(word));
    }
    if (word == "flops" && consume(word))
      return parseFlops();
    for (auto [keyword, factors] : {std::pair{"whole", &clauses.whole},
                                    {"split", &clauses.split},
                                    {"shifted", &clauses.shifted}})
      if (word == keyword && consume(word))
        return parseLetters(*factors);
    return expected("a reduction such as 'max', 'whole', 'split', 'shifted', "
                    "'flops', a size or an attribute");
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

  /// As in NumPy, the dimensions of '...' line up from the last.
  void expand(Written &written, size_t rank) const {
    auto &dims = written.tensor.dims;
    for (unsigned factor : batch)
      if (written.ellipsis && dims.size() < rank)
        dims.insert(dims.begin() + *written.ellipsis, DimRule(factor));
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
      while (dims.size() + batch.size() < rank)
        batch.push_back(rule.addFactor());
      expand(written, rank);
      tensors[index] = written.tensor;
      for (auto [position, dim] : llvm::enumerate(tensors[index].dims))
        places.push_back({&dim, tensor.getDimSize(position),
                          (side + " " + Twine(index)).str()});
    }
    return success();
  }

  LogicalResult findSizes() {
    for (auto &[dim, size, owner] : places) {
      if (dim->factors.size() != 1 || dim->resized ||
          ShapedType::isDynamic(size))
        continue;
      int64_t &known = rule.factors[dim->factors[0]].size;
      if (ShapedType::isStatic(known) && known != size)
        return emitError() << name(dim->factors[0]) << " is " << known
                           << ", but in " << owner << " it is " << size
                           << "; write '_' for a dimension of its own, or "
                           << "a ' after the letter if the op resizes it";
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

  /// A number also gives the size of a factor that no type does, as `groups=g`.
  LogicalResult bindAttributes() {
    for (auto &[name, written] : attributes) {
      Attribute attr = findAttribute(op, name);
      if (!attr)
        return emitError() << "the op has no attribute '" << name << "'";
      SmallVector<int64_t> numbers = getNumbers(attr);
      expand(written, numbers.size());
      auto &entries = written.tensor.dims;
      if (entries.size() == 1 && entries[0].factors.empty())
        entries.resize(numbers.size());
      if (entries.size() != numbers.size())
        return emitError() << "the rule gives '" << name << "' "
                           << entries.size() << " entries, but it holds "
                           << numbers.size() << " integers";
      auto key = StringAttr::get(op->getContext(), name);
      if (mentionsAttribute(rule, key))
        return emitError() << "the rule has two clauses for '" << name << "'";
      rule.attributes.push_back({key, entries});
      for (auto [entry, number] : llvm::zip(entries, numbers)) {
        auto standsAlone = [&](const LetterUse &place) {
          return place.dim->factors == entry.factors;
        };
        if (entry.factors.size() == 1 && number > 0 &&
            ShapedType::isDynamic(rule.factors[entry.factors[0]].size) &&
            llvm::none_of(places, standsAlone))
          rule.factors[entry.factors[0]].size = number;
      }
    }
    return success();
  }

  /// Only a multiple of a size can be divided as that size is.
  LogicalResult checkAttributes() {
    for (const auto &[attrName, entries] : rule.attributes) {
      SmallVector<int64_t> numbers = getNumbers(findAttribute(op, attrName));
      for (auto [entry, number] : llvm::zip(entries, numbers)) {
        auto hasThisSize = [&](const LetterUse &place) {
          return place.dim->factors == entry.factors && place.size == number;
        };
        int64_t left = llvm::any_of(places, hasThisSize) ? 0 : number;
        for (unsigned factor : entry.factors) {
          int64_t size = rule.factors[factor].size;
          if (size > 0 && left % size != 0)
            return emitError()
                   << "the " << number << " in '" << attrName.getValue()
                   << "' is not a multiple of " << name(factor) << ", which is "
                   << size;
          left /= std::max<int64_t>(size, 1);
        }
      }
    }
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
  RuleClauses clauses;
  SmallVector<std::pair<StringRef, Written>, 0> attributes;
  SmallVector<std::pair<int64_t, Written>, 0> flops;
  SmallVector<LetterUse, 0> places;
};

} // namespace

LogicalResult parseRule(StringRef text, Operation *op, Rule &rule,
                        ErrorEmitter emitError) {
  if (!isa<FunctionOpInterface>(op))
    for (Region &region : op->getRegions())
      for (Type type : region.getArgumentTypes())
        if (isa<TensorType>(type) && !isScalarTensor(type))
          return emitError() << "a rule can't say how to shard the tensors "
                                "that a region takes, unless their rank is 0";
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
