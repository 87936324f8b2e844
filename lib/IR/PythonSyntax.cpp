//===- PythonSyntax.cpp - Shardings as Python programs spell them ---------===//
//
// DTensor's placements, JAX's PartitionSpec and Paddle's dims_mapping are all
// small Python expressions. They are read as such first, and only then told
// apart, since `P(sum)` is a placement and `P("data")` a PartitionSpec.
//
//===----------------------------------------------------------------------===//

#include "IR/Syntax.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace serrate {
namespace {

/// One expression, with the label that it has as a keyword argument.
struct PythonTerm {
  enum Kind : uint8_t { Number, String, Word, Call, List };

  /// In lower case, and without the module of `dist.Shard`.
  std::string getName() const {
    return StringRef(text).substr(text.rfind('.') + 1).lower();
  }

  bool isNamed(std::initializer_list<StringRef> names) const {
    return (kind == Word || kind == Call) &&
           llvm::is_contained(names, getName());
  }

  bool hasLabel(std::initializer_list<StringRef> names) const {
    return label && label->isNamed(names);
  }

  /// Whether this can be the argument of a call that has one of these names.
  bool canBe(std::initializer_list<StringRef> names) const {
    return !label || hasLabel(names);
  }

  Kind kind = List;
  SMLoc loc;
  int64_t number = 0;
  /// Of a string, a word, or the function that is called.
  std::string text;
  /// Of a list, a tuple or a set, or the arguments of a call.
  std::vector<PythonTerm> items;
  std::unique_ptr<PythonTerm> label;
};

class TermParser {
public:
  explicit TermParser(AsmParser &parser) : parser(parser) {}

  ParseResult parse(PythonTerm &term) {
    if (parseValue(term))
      return failure();
    // Paddle prints `dims_mapping: [0, -1]`.
    if ((term.kind != PythonTerm::Word && term.kind != PythonTerm::Call) ||
        (parser.parseOptionalEqual() && parser.parseOptionalColon()))
      return success();
    auto label = std::make_unique<PythonTerm>(std::exchange(term, {}));
    term.label = std::move(label);
    return parseValue(term);
  }

  /// Reads the items that remain, and the bracket that closes them.
  ParseResult parseItems(std::vector<PythonTerm> &items, char closing) {
    if (++depth > maxDepth)
      return parser.emitError(parser.getCurrentLocation())
             << "no sharding has brackets this deep";
    while (peek() != closing) {
      if (parse(items.emplace_back()))
        return failure();
      if (peek() != closing && parser.parseOptionalComma())
        return parser.emitError(parser.getCurrentLocation())
               << "expected ','"
               << (closing == '>' ? "" : " or '" + std::string{closing} + "'");
    }
    --depth;
    return closing == ')'   ? parser.parseRParen()
           : closing == ']' ? parser.parseRSquare()
           : closing == '}' ? parser.parseRBrace()
                            : parser.parseGreater();
  }

private:
  static constexpr unsigned maxDepth = 8;

  char peek() { return *parser.getCurrentLocation().getPointer(); }

  ParseResult parseValue(PythonTerm &term) {
    term.loc = parser.getCurrentLocation();
    if (succeeded(parser.parseOptionalLParen()))
      return parseItems(term.items, ')');
    if (succeeded(parser.parseOptionalLSquare()))
      return parseItems(term.items, ']');
    if (succeeded(parser.parseOptionalLBrace()))
      return parseItems(term.items, '}');
    if (peek() == '-' || llvm::isDigit(peek())) {
      term.kind = PythonTerm::Number;
      return parser.parseInteger(term.number);
    }
    term.kind = peek() == '"' ? PythonTerm::String : PythonTerm::Word;
    if (parser.parseOptionalKeywordOrString(&term.text))
      return parser.emitError(term.loc)
             << "expected a placement, such as Shard(0), Replicate() or "
                "Partial(sum)";
    if (term.kind == PythonTerm::String || parser.parseOptionalLParen())
      return success();
    term.kind = PythonTerm::Call;
    return parseItems(term.items, ')');
  }

  AsmParser &parser;
  unsigned depth = 0;
};

ParseResult toPlacement(AsmParser &parser, const PythonTerm &term,
                        PlacementAttr &placement) {
  ArrayRef<PythonTerm> arguments = term.items;
  auto isNumber = [&](size_t index, std::initializer_list<StringRef> names) {
    return arguments[index].kind == PythonTerm::Number &&
           arguments[index].canBe(names);
  };
  auto reject = [&](const Twine &message) -> ParseResult {
    return parser.emitError(term.loc, message);
  };
  std::optional<int64_t> dim;
  int64_t splitFactor = 1;
  std::optional<Combiner> partial;
  std::optional<int32_t> owner;
  if (term.label ||
      (term.kind != PythonTerm::Word && term.kind != PythonTerm::Call))
    return reject(
        "expected a placement, such as Shard(0), Replicate() or Partial(sum)");
  if (term.isNamed({"shard", "s"})) {
    if (arguments.size() != 1 || !isNumber(0, {"dim"}))
      return reject("Shard takes one dimension, as in Shard(0)");
    dim = arguments[0].number;
  } else if (term.isNamed({"_stridedshard", "_s"})) {
    if (arguments.size() != 2 || !isNumber(0, {"dim"}) ||
        !isNumber(1, {"sf", "split_factor"}))
      return reject("_StridedShard takes a dimension and a split factor, as "
                    "in _StridedShard(dim=0, sf=2)");
    dim = arguments[0].number;
    splitFactor = arguments[1].number;
  } else if (term.isNamed({"replicate", "r"})) {
    if (!arguments.empty())
      return reject("Replicate takes no argument");
  } else if (term.isNamed({"partial", "p"})) {
    partial = Combiner::Sum;
    if (arguments.size() > 1 ||
        (!arguments.empty() &&
         (!arguments[0].canBe({"reduce_op", "reduce_type"}) ||
          !arguments[0].items.empty())))
      return reject("Partial takes one reduction, as in Partial(sum)");
    if (!arguments.empty() &&
        toCombiner(parser, arguments[0].loc, arguments[0].text, *partial))
      return failure();
  } else if (term.isNamed({"on"})) {
    if (arguments.size() != 1 || !isNumber(0, {"coordinate"}) ||
        !llvm::isInt<32>(arguments[0].number))
      return reject("On takes one coordinate of its mesh axis, as in On(0)");
    owner = static_cast<int32_t>(arguments[0].number);
  } else {
    return reject("unknown placement '" + term.text +
                  "'; expected Shard, Replicate, Partial, On or _StridedShard "
                  "for each mesh axis, or one PartitionSpec or dims_mapping");
  }
  placement =
      PlacementAttr::get(parser.getContext(), dim, splitFactor, partial, owner);
  return success();
}

/// `P` is short for both PartitionSpec and Partial. It is Partial where it is
/// spelled as DTensor prints it, or fits that and stands in a list.
bool isPartitionSpec(const PythonTerm &term, bool isInList) {
  if (term.kind != PythonTerm::Call || term.label)
    return false;
  if (!term.isNamed({"p"}))
    return term.isNamed({"partitionspec"});
  if (term.items.size() != 1)
    return !term.items.empty() || !isInList;
  const PythonTerm &argument = term.items.front();
  if (argument.label)
    return !argument.hasLabel({"reduce_op", "reduce_type"});
  return !symbolizeCombiner(StringRef(argument.text).lower()) ||
         (argument.kind == PythonTerm::String && !isInList);
}

/// One axis or a list of them: names, or else numbers.
ParseResult toAxes(AsmParser &parser, const PythonTerm &term, bool areNumbers,
                   ArrayAttr &axes) {
  Builder &builder = parser.getBuilder();
  bool isNone = areNumbers
                    ? term.kind == PythonTerm::Number && term.number == -1
                    : term.kind == PythonTerm::Word && term.isNamed({"none"});
  ArrayRef<PythonTerm> entries = term.items;
  if (term.kind != PythonTerm::List)
    entries = ArrayRef(&term, isNone ? 0 : 1);
  SmallVector<Attribute> found;
  for (const PythonTerm &entry : entries) {
    bool fits = areNumbers
                    ? entry.kind == PythonTerm::Number && entry.number >= 0
                    : entry.kind == PythonTerm::String ||
                          entry.kind == PythonTerm::Word;
    if (!fits || (entry.label && &entry != &term))
      return parser.emitError(entry.loc)
             << (areNumbers ? "expected the number of a mesh axis, or -1"
                            : "expected the name of a mesh axis, or None");
    found.push_back(areNumbers
                        ? Attribute(builder.getI64IntegerAttr(entry.number))
                        : builder.getStringAttr(entry.text));
  }
  axes = builder.getArrayAttr(found);
  return success();
}

/// `entries` are one for each dimension, and then any that have labels.
Attribute toSpec(AsmParser &parser, FlatSymbolRefAttr mesh, bool isMapping,
                 ArrayRef<const PythonTerm *> entries) {
  SmallVector<ArrayAttr> dims;
  Combiner combiner = Combiner::Sum;
  ArrayAttr partial;
  for (const PythonTerm *entry : entries) {
    if (partial || !entry->canBe({isMapping ? "partial" : "unreduced"})) {
      parser.emitError(entry->loc)
          << "only "
          << (isMapping ? "one partial(sum)=[...]" : "one unreduced={...}")
          << " may follow the dimensions";
      return {};
    }
    if (!isMapping && !entry->label && entry->isNamed({"unconstrained"})) {
      dims.emplace_back();
      continue;
    }
    if (toAxes(parser, *entry, isMapping,
               entry->label ? partial : dims.emplace_back()))
      return {};
    if (isMapping && entry->label && !entry->label->items.empty() &&
        toCombiner(parser, entry->label->loc, entry->label->items[0].text,
                   combiner))
      return {};
  }
  if (!partial || partial.empty()) {
    partial = parser.getBuilder().getArrayAttr({});
    combiner = Combiner::Sum;
  }
  return SpecAttr::get(parser.getContext(), mesh, isMapping, dims, combiner,
                       partial);
}

SmallVector<const PythonTerm *> pointersTo(ArrayRef<PythonTerm> terms) {
  return llvm::to_vector_of<const PythonTerm *>(
      llvm::make_pointer_range(terms));
}

/// `[0, -1]`, with or without its label. No other notation lists numbers.
bool isMapping(const PythonTerm &term) {
  if (term.kind != PythonTerm::List)
    return false;
  if (term.label)
    return term.hasLabel({"dims_mapping", "dims_mappings"});
  return !term.items.empty() && !term.items[0].label &&
         (term.items[0].kind == PythonTerm::Number ||
          term.items[0].kind == PythonTerm::List);
}

Attribute toAttribute(AsmParser &parser, FlatSymbolRefAttr mesh,
                      ArrayRef<PythonTerm> terms) {
  bool isInList = terms.size() == 1 && terms[0].kind == PythonTerm::List &&
                  !terms[0].label && !isMapping(terms[0]);
  if (isInList)
    terms = terms[0].items;
  if (!terms.empty() && isMapping(terms[0])) {
    SmallVector<const PythonTerm *> entries = pointersTo(terms[0].items);
    for (const PythonTerm &pending : terms.drop_front()) {
      if (!pending.label) {
        parser.emitError(pending.loc) << "expected partial(sum)=[...]";
        return {};
      }
      entries.push_back(&pending);
    }
    return toSpec(parser, mesh, /*isMapping=*/true, entries);
  }
  if (terms.size() == 1 && isPartitionSpec(terms[0], isInList))
    return toSpec(parser, mesh, /*isMapping=*/false,
                  pointersTo(terms[0].items));
  SmallVector<PlacementAttr> placements;
  for (const PythonTerm &term : terms)
    if (toPlacement(parser, term, placements.emplace_back()))
      return {};
  return PlacementsAttr::get(parser.getContext(), mesh, placements);
}

} // namespace

ParseResult parsePlacement(AsmParser &parser, PlacementAttr &placement) {
  PythonTerm term;
  return failure(TermParser(parser).parse(term) ||
                 toPlacement(parser, term, placement));
}

Attribute parsePythonNotation(AsmParser &parser, FlatSymbolRefAttr mesh,
                              bool isInList) {
  TermParser reader(parser);
  std::vector<PythonTerm> terms;
  if (isInList) {
    terms.emplace_back().loc = parser.getCurrentLocation();
    if (reader.parseItems(terms[0].items, ']'))
      return {};
    if (succeeded(parser.parseOptionalGreater()))
      return toAttribute(parser, mesh, terms);
    if (parser.parseComma())
      return {};
  }
  if (reader.parseItems(terms, '>'))
    return {};
  return toAttribute(parser, mesh, terms);
}

void printSpec(raw_ostream &os, SpecAttr spec) {
  auto printAxes = [&](ArrayAttr axes, StringRef open, StringRef close) {
    llvm::interleaveComma(axes, os << open, [&](Attribute axis) {
      if (auto number = dyn_cast<IntegerAttr>(axis))
        os << number.getInt();
      else
        os << axis;
    });
    os << close;
  };
  bool isMapping = spec.getIsMapping();
  llvm::ListSeparator comma;
  os << (isMapping ? "dims_mapping=[" : "PartitionSpec(");
  for (ArrayAttr axes : spec.getDims()) {
    os << comma;
    if (!axes)
      os << "UNCONSTRAINED";
    else if (axes.empty())
      os << (isMapping ? "-1" : "None");
    else if (axes.size() == 1)
      printAxes(axes, "", "");
    else
      printAxes(axes, isMapping ? "[" : "(", isMapping ? "]" : ")");
  }
  os << (isMapping ? "]" : "");
  if (!spec.getPartial().empty() && isMapping) {
    os << ", partial(" << stringifyCombiner(spec.getCombiner()) << ")=";
    printAxes(spec.getPartial(), "[", "]");
  } else if (!spec.getPartial().empty()) {
    os << comma;
    printAxes(spec.getPartial(), "unreduced={", "}");
  }
  os << (isMapping ? "" : ")");
}

} // namespace serrate
