//===- Attributes.cpp - Reading and printing shardings --------------------===//

#include "IR/Syntax.h"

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

ParseResult parseSplit(AsmParser &parser, SplitAttr &split) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<AxisAttr> axes;
  StringAttr rows;
  bool fenceposts = false;
  bool undecided = succeeded(parser.parseOptionalQuestion());
  if (!undecided) {
    if (parseAxisList(parser, axes))
      return failure();
    fenceposts = succeeded(parser.parseOptionalKeyword("fenceposts"));
    if (succeeded(parser.parseOptionalKeyword("by")) &&
        parseName(parser, rows, "a jagged cut"))
      return failure();
    fenceposts |= succeeded(parser.parseOptionalKeyword("fenceposts"));
  }
  if (axes.empty() && (rows || fenceposts))
    return parser.emitError(loc) << "'" << (rows ? "by" : "fenceposts")
                                 << "' needs at least one axis to split on";
  split =
      SplitAttr::get(parser.getContext(), axes, rows, fenceposts, undecided);
  return success();
}

void printSplit(raw_ostream &os, SplitAttr split) {
  if (split.getUndecided()) {
    os << '?';
    return;
  }
  printAxisList(os, split.getAxes());
  if (split.getRows())
    printName(os << " by ", split.getRows());
  if (split.getFenceposts())
    os << " fenceposts";
}

static ParseResult parseCombiner(AsmParser &parser, Combiner &combiner) {
  SMLoc loc = parser.getCurrentLocation();
  std::string name;
  std::optional<Combiner> found;
  if (succeeded(parser.parseOptionalKeywordOrString(&name)))
    found = symbolizeCombiner(name);
  if (!found)
    return parser.emitError(loc)
           << "expected a reduction such as sum, avg, max, min or product"
           << (name.empty() ? "" : ", but got '" + name + "'");
  combiner = *found;
  return success();
}

/// Skips `name =`, as in a Python call.
static ParseResult parseOptionalLabel(AsmParser &parser,
                                      ArrayRef<StringRef> names) {
  StringRef name;
  if (parser.parseOptionalKeyword(&name, names))
    return success();
  return parser.parseEqual();
}

static ParseResult parsePlacement(AsmParser &parser, StringRef kind, SMLoc loc,
                                  PlacementAttr &placement) {
  std::optional<int64_t> dim;
  int64_t splitFactor = 1;
  std::optional<Combiner> partial;
  bool strided = kind == "_StridedShard" || kind == "_S";
  if (strided || kind == "Shard" || kind == "S") {
    if (parser.parseLParen() || parseOptionalLabel(parser, {"dim"}) ||
        parser.parseInteger(dim.emplace()))
      return failure();
    if (strided && (parser.parseComma() ||
                    parseOptionalLabel(parser, {"sf", "split_factor"}) ||
                    parser.parseInteger(splitFactor)))
      return failure();
    if (parser.parseRParen())
      return failure();
  } else if (kind == "Replicate" || kind == "R") {
    if (succeeded(parser.parseOptionalLParen()) && parser.parseRParen())
      return failure();
  } else if (kind == "Partial" || kind == "P") {
    partial = Combiner::Sum;
    if (succeeded(parser.parseOptionalLParen()) &&
        failed(parser.parseOptionalRParen()) &&
        (parseOptionalLabel(parser, {"reduce_op"}) ||
         parseCombiner(parser, *partial) || parser.parseRParen()))
      return failure();
  } else {
    return parser.emitError(loc)
           << "unknown placement '" << kind
           << "'; expected Shard, Replicate, Partial or _StridedShard";
  }
  placement =
      PlacementAttr::get(parser.getContext(), dim, splitFactor, partial);
  return success();
}

static ParseResult parsePlacement(AsmParser &parser, PlacementAttr &placement) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef kind;
  if (parser.parseOptionalKeyword(&kind))
    return parser.emitError(loc) << "expected a placement, such as Shard(0), "
                                    "Replicate() or Partial(sum)";
  return parsePlacement(parser, kind, loc, placement);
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
  else
    os << "Replicate()";
}

/// `, partial sum {model}, local {data}>`
static Attribute parsePendingStates(AsmParser &parser, FlatSymbolRefAttr mesh,
                                    ArrayRef<SplitAttr> dims) {
  Combiner combiner = Combiner::Sum;
  SmallVector<AxisAttr> partial, local;
  while (succeeded(parser.parseOptionalComma())) {
    SMLoc loc = parser.getCurrentLocation();
    bool isPartial = succeeded(parser.parseOptionalKeyword("partial"));
    if (!isPartial && parser.parseOptionalKeyword("local")) {
      parser.emitError(loc) << "expected 'partial' or 'local'";
      return {};
    }
    SmallVector<AxisAttr> &axes = isPartial ? partial : local;
    StringRef state = isPartial ? "partial" : "local";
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
                           local);
}

static ParseResult parseMeshName(AsmParser &parser, FlatSymbolRefAttr &mesh) {
  StringAttr name;
  if (parser.parseLess() || parser.parseSymbolName(name) || parser.parseComma())
    return failure();
  mesh = FlatSymbolRefAttr::get(name);
  return success();
}

Attribute parseShardingOrPlacements(AsmParser &parser) {
  FlatSymbolRefAttr mesh;
  SmallVector<SplitAttr> dims;
  SmallVector<PlacementAttr> placements;
  auto parseEntry = [&]() -> ParseResult {
    if (!placements.empty())
      return parsePlacement(parser, placements.emplace_back());
    SMLoc loc = parser.getCurrentLocation();
    StringRef kind;
    if (dims.empty() && succeeded(parser.parseOptionalKeyword(&kind)))
      return parsePlacement(parser, kind, loc, placements.emplace_back());
    return parseSplit(parser, dims.emplace_back());
  };
  if (parseMeshName(parser, mesh) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseEntry))
    return {};
  if (placements.empty())
    return parsePendingStates(parser, mesh, dims);
  if (parser.parseGreater())
    return {};
  return PlacementsAttr::get(parser.getContext(), mesh, placements);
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
}

Attribute ShardingAttr::parse(AsmParser &parser, Type) {
  FlatSymbolRefAttr mesh;
  SmallVector<SplitAttr> dims;
  if (parseMeshName(parser, mesh) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parseSplit(parser, dims.emplace_back());
      }))
    return {};
  return parsePendingStates(parser, mesh, dims);
}

void ShardingAttr::print(AsmPrinter &printer) const {
  printer << '<' << getMesh() << ", ";
  printShardingBody(printer.getStream(), *this);
  printer << '>';
}

Attribute PlacementsAttr::parse(AsmParser &parser, Type) {
  FlatSymbolRefAttr mesh;
  SmallVector<PlacementAttr> placements;
  auto parseEntry = [&] {
    return parsePlacement(parser, placements.emplace_back());
  };
  if (parseMeshName(parser, mesh) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     parseEntry) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), mesh, placements);
}

void PlacementsAttr::print(AsmPrinter &printer) const {
  printer << '<' << getMesh() << ", [";
  llvm::interleaveComma(getPlacements(), printer, [&](PlacementAttr placement) {
    printPlacement(printer.getStream(), placement);
  });
  printer << "]>";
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

Attribute PlacementAttr::parse(AsmParser &parser, Type) {
  return parseInAngles<PlacementAttr>(parser, parsePlacement);
}

void PlacementAttr::print(AsmPrinter &printer) const {
  printPlacement(printer.getStream() << '<', *this);
  printer << '>';
}

} // namespace serrate
