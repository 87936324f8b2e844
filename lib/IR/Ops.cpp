//===- Ops.cpp - The ops' syntax and generated code -----------------------===//

#include "serrate/IR/Ops.h"

#include "IR/Syntax.h"
#include "serrate/IR/Rule.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace serrate;

using Operand = OpAsmParser::UnresolvedOperand;

static ParseResult parseMeshAxes(OpAsmParser &parser, ArrayAttr &namesAttr,
                                 DenseI64ArrayAttr &sizesAttr) {
  SmallVector<Attribute> names;
  SmallVector<int64_t> sizes;
  auto parseAxis = [&]() -> ParseResult {
    std::string name;
    if (parser.parseKeywordOrString(&name) || parser.parseEqual() ||
        parser.parseInteger(sizes.emplace_back()))
      return failure();
    names.push_back(parser.getBuilder().getStringAttr(name));
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseAxis))
    return failure();
  namesAttr = parser.getBuilder().getArrayAttr(names);
  sizesAttr = parser.getBuilder().getDenseI64ArrayAttr(sizes);
  return success();
}

static void printMeshAxes(OpAsmPrinter &printer, Operation *, ArrayAttr names,
                          DenseI64ArrayAttr sizes) {
  printer << '<';
  llvm::interleaveComma(llvm::seq(names.size()), printer, [&](size_t axis) {
    printName(printer.getStream(), cast<StringAttr>(names[axis]));
    printer << " = " << sizes[axis];
  });
  printer << '>';
}

static ParseResult parseSharding(OpAsmParser &parser, Attribute &sharding) {
  OptionalParseResult spelledOut = parser.parseOptionalAttribute(sharding);
  if (spelledOut.has_value())
    return *spelledOut;
  sharding = parseShardingOrPlacements(parser);
  return success(sharding != nullptr);
}

static void printSharding(OpAsmPrinter &printer, Operation *,
                          Attribute sharding) {
  if (auto plain = dyn_cast<ShardingAttr>(sharding))
    plain.print(printer);
  else
    printer << sharding;
}

static ParseResult parseShardings(OpAsmParser &parser, ArrayAttr &attr) {
  SmallVector<Attribute> shardings;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parseSharding(parser, shardings.emplace_back());
      }))
    return failure();
  attr = parser.getBuilder().getArrayAttr(shardings);
  return success();
}

static void printShardings(OpAsmPrinter &printer, Operation *op,
                           ArrayAttr shardings) {
  printer << '[';
  llvm::interleaveComma(shardings, printer, [&](Attribute sharding) {
    printSharding(printer, op, sharding);
  });
  printer << ']';
}

static ParseResult parseAxes(OpAsmParser &parser, ArrayAttr &attr) {
  SmallVector<AxisAttr> axes;
  if (parseAxisList(parser, axes))
    return failure();
  attr = parser.getBuilder().getArrayAttr(llvm::to_vector_of<Attribute>(axes));
  return success();
}

static void printAxes(OpAsmPrinter &printer, Operation *, ArrayAttr axes) {
  printAxisList(printer.getStream(),
                llvm::to_vector(axes.getAsRange<AxisAttr>()));
}

static ParseResult parseOptionalSize(OpAsmParser &parser, StringRef keyword,
                                     std::optional<Operand> &value,
                                     IntegerAttr &constant) {
  if (parser.parseOptionalKeyword(keyword))
    return success();
  int64_t size = 0;
  OptionalParseResult number = parser.parseOptionalInteger(size);
  if (!number.has_value())
    return parser.parseOperand(value.emplace());
  constant = parser.getBuilder().getI64IntegerAttr(size);
  return *number;
}

static void printOptionalSize(OpAsmPrinter &printer, Operation *,
                              StringRef keyword, Value value,
                              IntegerAttr constant) {
  if (value)
    printer << ' ' << keyword << ' ' << value;
  else if (constant)
    printer << ' ' << keyword << ' ' << constant.getInt();
}

static ParseResult parseCuts(OpAsmParser &parser, ArrayAttr &splitsAttr,
                             ArrayAttr &windowsAttr,
                             SmallVectorImpl<Operand> &windowValues,
                             SmallVectorImpl<Operand> &counts,
                             SmallVectorImpl<Type> &countTypes) {
  Builder &builder = parser.getBuilder();
  SmallVector<Attribute> splits, windows;
  auto parseCut = [&]() -> ParseResult {
    SplitAttr split;
    DenseI64ArrayAttr window = builder.getDenseI64ArrayAttr({});
    if (parseSplit(parser, split))
      return failure();
    if (split.getRows() && (parser.parseKeyword("counts") ||
                            parser.parseOperand(counts.emplace_back()) ||
                            parser.parseColonType(countTypes.emplace_back())))
      return failure();
    if (succeeded(parser.parseOptionalKeyword("window")) &&
        parseDynamicIndexList(parser, windowValues, window))
      return failure();
    splits.push_back(split);
    windows.push_back(window);
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseCut))
    return failure();
  splitsAttr = builder.getArrayAttr(splits);
  windowsAttr = builder.getArrayAttr(windows);
  return success();
}

static void printCuts(OpAsmPrinter &printer, Operation *op, ArrayAttr splits,
                      ArrayAttr windows, OperandRange windowValues,
                      OperandRange counts, TypeRange) {
  printer << '[';
  llvm::interleaveComma(llvm::seq(splits.size()), printer, [&](size_t dim) {
    auto split = cast<SplitAttr>(splits[dim]);
    printSplit(printer.getStream(), split);
    if (split.getRows()) {
      printer << " counts " << counts.front() << " : "
              << counts.front().getType();
      counts = counts.drop_front();
    }
    ArrayRef<int64_t> window = cast<DenseI64ArrayAttr>(windows[dim]);
    if (window.empty())
      return;
    size_t dynamic = llvm::count_if(window, ShapedType::isDynamic);
    printer << " window ";
    printDynamicIndexList(printer, op, windowValues.take_front(dynamic),
                          window);
    windowValues = windowValues.drop_front(dynamic);
  });
  printer << ']';
}

#include "serrate/IR/OpInterfaces.cpp.inc"
#include "serrate/IR/Rule.cpp.inc"

#define GET_OP_CLASSES
#include "serrate/IR/Ops.cpp.inc"
