//===- Attributes.cpp - Reading and printing shardings --------------------===//

#include "IR/Syntax.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace serrate {

void printName(raw_ostream &os, StringRef name) {
  auto isWordChar = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (!name.empty() && !llvm::isDigit(name[0]) &&
      llvm::all_of(name, isWordChar)) {
    os << name;
    return;
  }
  os << '"';
  llvm::printEscapedString(name, os);
  os << '"';
}

static ParseResult parseName(AsmParser &parser, StringAttr &name,
                             StringRef what) {
  std::string text;
  if (parser.parseOptionalKeywordOrString(&text))
    return parser.emitError(parser.getCurrentLocation())
           << "expected the name of " << what;
  name = StringAttr::get(parser.getContext(), text);
  return success();
}

static ParseResult parseAxis(AsmParser &parser, AxisAttr &axis) {
  SMLoc loc = parser.getCurrentLocation();
  StringAttr name;
  int64_t preSize = 1;
  int64_t size = 0;
  if (succeeded(parser.parseOptionalQuestion()))
    return parser.emitError(loc) << "only a dimension's axes may end in '?'";
  if (parseName(parser, name, "a mesh axis"))
    return failure();
  if (succeeded(parser.parseOptionalColon())) {
    if (parser.parseLParen() || parser.parseInteger(preSize) ||
        parser.parseRParen() || parser.parseInteger(size))
      return failure();
    if (preSize < 1 || size < 2)
      return parser.emitError(loc) << "a part of an axis needs a pre-size of "
                                      "at least 1 and a size of at least 2";
  }
  axis = AxisAttr::get(parser.getContext(), name, preSize, size);
  return success();
}

static void printAxis(raw_ostream &os, AxisAttr axis) {
  printName(os, axis.getName());
  if (axis.getSize() != 0)
    os << ":(" << axis.getPreSize() << ')' << axis.getSize();
}

ParseResult parseAxisList(AsmParser &parser, SmallVectorImpl<AxisAttr> &axes) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::Braces,
      [&] { return parseAxis(parser, axes.emplace_back()); },
      " in a list of mesh axes");
}

void printAxisList(raw_ostream &os, ArrayRef<AxisAttr> axes) {
  os << '{';
  llvm::interleaveComma(axes, os, [&](AxisAttr axis) { printAxis(os, axis); });
  os << '}';
}

/// `{data, model}`, `{data, ?}` or `{model = 2, data}`
static ParseResult parseDimAxes(AsmParser &parser,
                                SmallVectorImpl<AxisAttr> &axes,
                                SmallVectorImpl<int32_t> &owners,
                                bool &isOpen) {
  auto parseEntry = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    if (isOpen)
      return parser.emitError(loc) << "'?' must come last, as in {data, ?}";
    isOpen = succeeded(parser.parseOptionalQuestion());
    if (isOpen)
      return success();
    if (parseAxis(parser, axes.emplace_back()))
      return failure();
    if (failed(parser.parseOptionalEqual()))
      return success();
    if (owners.size() + 1 != axes.size())
      return parser.emitError(loc) << "an axis with an owner must come first, "
                                      "as in {model = 2, data}";
    return parser.parseInteger(owners.emplace_back());
  };
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Braces,
                                        parseEntry, " in a list of mesh axes");
}

static ParseResult parseOptionalPriority(AsmParser &parser, int32_t &priority) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef word;
  if (loc.getPointer()[0] != 'p' || !llvm::isDigit(loc.getPointer()[1]))
    return success();
  if (parser.parseKeyword(&word) ||
      word.drop_front().getAsInteger(/*Radix=*/10, priority))
    return parser.emitError(loc) << "expected a priority from p0 to p"
                                 << std::numeric_limits<int32_t>::max();
  return success();
}

ParseResult parseSplit(AsmParser &parser, SplitAttr &split) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<AxisAttr> axes;
  SmallVector<int32_t> owners;
  StringAttr rows;
  bool fenceposts = false;
  int32_t priority = 0;
  bool undecided = succeeded(parser.parseOptionalQuestion());
  if (!undecided) {
    if (parseDimAxes(parser, axes, owners, undecided) ||
        parseOptionalPriority(parser, priority))
      return failure();
    fenceposts = succeeded(parser.parseOptionalKeyword("fenceposts"));
    if (succeeded(parser.parseOptionalKeyword("by")) &&
        parseName(parser, rows, "a jagged cut"))
      return failure();
    fenceposts |= succeeded(parser.parseOptionalKeyword("fenceposts"));
  }
  if ((axes.empty() || undecided) && (rows || fenceposts))
    return parser.emitError(loc)
           << "'" << (rows ? "by" : "fenceposts")
           << (undecided ? "' can't follow an open dimension"
                         : "' needs at least one axis to split on");
  if (!owners.empty() && (undecided || rows || fenceposts))
    return parser.emitError(loc) << "a dimension with an owner can't be open, "
                                    "or have 'by' or 'fenceposts'";
  if (axes.empty() && !undecided && priority != 0)
    return parser.emitError(loc)
           << "{} has no axes to spread, so it takes no priority";
  split = SplitAttr::get(parser.getContext(), axes, rows, fenceposts, undecided,
                         priority, owners);
  return success();
}

void printSplit(raw_ostream &os, SplitAttr split) {
  bool isOpen = split.getUndecided();
  if (isOpen && split.getAxes().empty() && split.getPriority() == 0) {
    os << '?';
    return;
  }
  llvm::ListSeparator comma;
  os << '{';
  for (auto [at, axis] : llvm::enumerate(split.getAxes())) {
    printAxis(os << comma, axis);
    if (at < split.getOwners().size())
      os << " = " << split.getOwners()[at];
  }
  if (isOpen)
    os << comma << '?';
  os << '}';
  if (split.getPriority() != 0)
    os << 'p' << split.getPriority();
  if (split.getRows())
    printName(os << " by ", split.getRows());
  if (split.getFenceposts())
    os << " fenceposts";
}

ParseResult toCombiner(AsmParser &parser, SMLoc loc, StringRef name,
                       Combiner &combiner) {
  std::optional<Combiner> found = symbolizeCombiner(name.lower());
  if (!found)
    return parser.emitError(loc)
           << "expected a reduction such as sum, avg, max, min or product"
           << (name.empty() ? "" : ", but got '" + name.str() + "'");
  combiner = *found;
  return success();
}

static ParseResult parseCombiner(AsmParser &parser, Combiner &combiner) {
  SMLoc loc = parser.getCurrentLocation();
  std::string name;
  std::ignore = parser.parseOptionalKeywordOrString(&name);
  return toCombiner(parser, loc, name, combiner);
}

void printPlacement(raw_ostream &os, PlacementAttr placement) {
  std::optional<int64_t> dim = placement.getDim();
  if (dim && placement.getSplitFactor() != 1)
    os << "_StridedShard(dim=" << *dim << ", sf=" << placement.getSplitFactor()
       << ')';
  else if (dim)
    os << "Shard(dim=" << *dim << ')';
  else if (placement.getPartial())
    os << "Partial(" << stringifyCombiner(*placement.getPartial()) << ')';
  else if (placement.getOwner())
    os << "On(" << *placement.getOwner() << ')';
  else
    os << "Replicate()";
}

/// `, partial sum {model}, local {data}, replicated {pipe}>`
static Attribute parseAxisStates(AsmParser &parser, FlatSymbolRefAttr mesh,
                                 ArrayRef<SplitAttr> dims) {
  Combiner combiner = Combiner::Sum;
  SmallVector<AxisAttr> partial, local, replicated;
  while (succeeded(parser.parseOptionalComma())) {
    SMLoc loc = parser.getCurrentLocation();
    StringRef state;
    if (parser.parseOptionalKeyword(&state,
                                    {"partial", "local", "replicated"})) {
      parser.emitError(loc) << "expected 'partial', 'local' or 'replicated'";
      return {};
    }
    bool isPartial = state == "partial";
    SmallVector<AxisAttr> &others = state == "local" ? local : replicated;
    SmallVector<AxisAttr> &axes = isPartial ? partial : others;
    if (!axes.empty()) {
      parser.emitError(loc) << "'" << state << "' is given twice";
      return {};
    }
    if ((isPartial && parseCombiner(parser, combiner)) ||
        parseAxisList(parser, axes))
      return {};
    if (axes.empty()) {
      parser.emitError(loc) << "'" << state << "' needs at least one axis";
      return {};
    }
  }
  if (parser.parseGreater())
    return {};
  return ShardingAttr::get(parser.getContext(), mesh, dims, combiner, partial,
                           local, replicated);
}

static ParseResult parseMeshName(AsmParser &parser, FlatSymbolRefAttr &mesh) {
  StringAttr name;
  if (parser.parseLess() || parser.parseSymbolName(name) || parser.parseComma())
    return failure();
  mesh = FlatSymbolRefAttr::get(name);
  return success();
}

/// `[]` has no dimensions in a sharding, but no mesh axes in placements.
enum class EmptyList : uint8_t { Dimensions, Placements };

static Attribute parseAnyNotation(AsmParser &parser, EmptyList empty) {
  FlatSymbolRefAttr mesh;
  if (parseMeshName(parser, mesh))
    return {};
  bool isInList = succeeded(parser.parseOptionalLSquare());
  char next = *parser.getCurrentLocation().getPointer();
  bool holdsSplits = next == '{' || next == '?' ||
                     (next == ']' && empty == EmptyList::Dimensions);
  if (!isInList || !holdsSplits)
    return parsePythonNotation(parser, mesh, isInList);
  SmallVector<SplitAttr> dims;
  auto parseEntry = [&] { return parseSplit(parser, dims.emplace_back()); };
  if ((next != ']' && parser.parseCommaSeparatedList(parseEntry)) ||
      parser.parseRSquare())
    return {};
  return parseAxisStates(parser, mesh, dims);
}

namespace {

/// The text of `<...>`, with Python's single quotes as the double ones that
/// MLIR's lexer takes.
struct Requoted {
  /// The text at `start` ends in a null character, as every source buffer does.
  explicit Requoted(const char *start) : end(start) {
    while (*end && !text.ends_with('>')) {
      if (end[0] == '/' && end[1] == '/')
        end += std::strcspn(end, "\n");
      else if (*end == '"' || *end == '\'')
        copyString();
      else
        text += *end++;
    }
  }

  void copyString() {
    char quote = *end++;
    hasChanged |= quote == '\'';
    text += '"';
    for (; *end && *end != '\n' && *end != quote; text += *end++) {
      if (*end == '"')
        text += '\\';
      else if (*end == '\\' && end[1] == '\'')
        ++end;
      else if (*end == '\\' && end[1])
        text += *end++;
    }
    if (*end == quote) {
      text += '"';
      ++end;
    }
  }

  std::string text;
  const char *end;
  bool hasChanged = false;
};

} // namespace

/// Reads text that is in no file, and reports a fault through `emitError`.
static Attribute parseDetached(StringRef body, EmptyList empty,
                               MLIRContext *context, ErrorEmitter emitError) {
  StringRef kind = empty == EmptyList::Placements ? "placements" : "sharding";
  std::string cause;
  {
    ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
      if (cause.empty())
        cause = diagnostic.str();
    });
    if (Attribute attr =
            parseAttribute(("#serrate." + kind + body).str(), context))
      return attr;
  }
  emitError() << cause;
  return {};
}

/// MLIR has found the end of an attribute before it asks for it to be parsed,
/// so this need not consume the tokens.
static Attribute parseAttributeBody(AsmParser &parser, EmptyList empty) {
  SMLoc loc = parser.getCurrentLocation();
  Requoted body(loc.getPointer());
  if (!body.hasChanged)
    return parseAnyNotation(parser, empty);
  return parseDetached(body.text, empty, parser.getContext(),
                       [&] { return parser.emitError(loc); });
}

Attribute parseShardingOrPlacements(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  if (*loc.getPointer() == '<' && Requoted(loc.getPointer()).hasChanged) {
    parser.emitError(loc) << "MLIR takes no single quotes here; use double "
                             "ones, or write #serrate.placements<...> in full";
    return {};
  }
  return parseAnyNotation(parser, EmptyList::Dimensions);
}

Attribute parseShardingText(StringRef text, MLIRContext *context,
                            ErrorEmitter emitError) {
  // The text may have come from a file with a byte-order mark.
  text.consume_front("\xef\xbb\xbf");
  std::string source = ("<@mesh, " + text + "\n>").str();
  Requoted body(source.c_str());
  if (body.end != source.data() + source.size()) {
    emitError() << "unexpected character";
    return {};
  }
  return parseDetached(body.text, EmptyList::Dimensions, context, emitError);
}

void printShardingBody(raw_ostream &os, ShardingAttr sharding) {
  os << '[';
  llvm::interleaveComma(sharding.getDims(), os,
                        [&](SplitAttr split) { printSplit(os, split); });
  os << ']';
  if (!sharding.getPartial().empty()) {
    os << ", partial " << stringifyCombiner(sharding.getCombiner()) << ' ';
    printAxisList(os, sharding.getPartial());
  }
  if (!sharding.getLocal().empty())
    printAxisList(os << ", local ", sharding.getLocal());
  if (!sharding.getReplicated().empty())
    printAxisList(os << ", replicated ", sharding.getReplicated());
}

Attribute ShardingAttr::parse(AsmParser &parser, Type) {
  return parseAttributeBody(parser, EmptyList::Dimensions);
}

void ShardingAttr::print(AsmPrinter &printer) const {
  printer << '<' << getMesh() << ", ";
  printShardingBody(printer.getStream(), *this);
  printer << '>';
}

Attribute PlacementsAttr::parse(AsmParser &parser, Type) {
  return parseAttributeBody(parser, EmptyList::Placements);
}

void PlacementsAttr::print(AsmPrinter &printer) const {
  printer << '<' << getMesh() << ", [";
  llvm::interleaveComma(getPlacements(), printer, [&](PlacementAttr placement) {
    printPlacement(printer.getStream(), placement);
  });
  printer << "]>";
}

Attribute SpecAttr::parse(AsmParser &parser, Type) {
  return parseAttributeBody(parser, EmptyList::Dimensions);
}

void SpecAttr::print(AsmPrinter &printer) const {
  printer << '<' << getMesh() << ", ";
  printSpec(printer.getStream(), *this);
  printer << '>';
}

template <typename Attr>
static Attribute parseInAngles(AsmParser &parser,
                               ParseResult (*parseBody)(AsmParser &, Attr &)) {
  Attr attr;
  if (parser.parseLess() || parseBody(parser, attr) || parser.parseGreater())
    return {};
  return attr;
}

Attribute AxisAttr::parse(AsmParser &parser, Type) {
  return parseInAngles<AxisAttr>(parser, parseAxis);
}

void AxisAttr::print(AsmPrinter &printer) const {
  printAxis(printer.getStream() << '<', *this);
  printer << '>';
}

Attribute SplitAttr::parse(AsmParser &parser, Type) {
  return parseInAngles<SplitAttr>(parser, parseSplit);
}

void SplitAttr::print(AsmPrinter &printer) const {
  printSplit(printer.getStream() << '<', *this);
  printer << '>';
}

Attribute StrategyAttr::parse(AsmParser &parser, Type) {
  StringAttr kind;
  SmallVector<SplitAttr> factors;
  if (parser.parseLess() || parseName(parser, kind, "a strategy") ||
      parser.parseComma() ||
      parser.parseCommaSeparatedList(
          AsmParser::Delimiter::Square,
          [&] { return parseSplit(parser, factors.emplace_back()); }) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), kind, factors);
}

void StrategyAttr::print(AsmPrinter &printer) const {
  raw_ostream &os = printer.getStream();
  printName(os << '<', getKind());
  llvm::interleaveComma(getFactors(), os << ", [",
                        [&](SplitAttr split) { printSplit(os, split); });
  os << "]>";
}

Attribute PlacementAttr::parse(AsmParser &parser, Type) {
  return parseInAngles<PlacementAttr>(parser, parsePlacement);
}

void PlacementAttr::print(AsmPrinter &printer) const {
  printPlacement(printer.getStream() << '<', *this);
  printer << '>';
}

} // namespace serrate
