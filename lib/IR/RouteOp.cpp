//===- RouteOp.cpp - The syntax and the operands of a route ---------------===//

#include "IR/Syntax.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace serrate {

ParseResult RouteOp::parse(OpAsmParser &parser, OperationState &state) {
  using Operands = SmallVector<OpAsmParser::UnresolvedOperand>;
  std::array<Operands, 3> lists;
  std::array<SmallVector<Type>, 3> types;
  Operands sizes;
  StringAttr mesh;
  SmallVector<AxisAttr> axes;
  SMLoc loc = parser.getCurrentLocation();
  auto parseCounts = [&](StringRef keyword, size_t list) {
    return parser.parseKeyword(keyword) ||
           parser.parseOperandList(lists[list]) ||
           parser.parseColonTypeList(types[list]);
  };
  if (parser.parseOperandList(lists[0]) || parser.parseKeyword("on") ||
      parser.parseSymbolName(mesh) || parseAxisList(parser, axes) ||
      parseCounts("send", 1) || parseCounts("receive", 2) ||
      (succeeded(parser.parseOptionalKeyword("sizes")) &&
       parser.parseOperandList(sizes, AsmParser::Delimiter::Square)) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonTypeList(types[0]) || parser.parseArrow() ||
      parser.parseTypeList(state.types))
    return failure();
  for (auto [list, listed] : llvm::zip_equal(lists, types)) {
    if (list.size() != state.types.size())
      return parser.emitError(loc) << "a route needs a tensor and two lists of "
                                      "counts for each of its results";
    if (parser.resolveOperands(list, listed, loc, state.operands))
      return failure();
  }
  Builder &builder = parser.getBuilder();
  auto &properties = state.getOrAddProperties<Properties>();
  properties.mesh = FlatSymbolRefAttr::get(mesh);
  properties.axes = builder.getArrayAttr(llvm::to_vector_of<Attribute>(axes));
  return parser.resolveOperands(sizes, builder.getIndexType(), state.operands);
}

void RouteOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getInputs() << " on " << getMeshAttr() << ' ';
  printAxisList(printer.getStream(),
                llvm::to_vector(getAxes().getAsRange<AxisAttr>()));
  printer << " send " << getSent() << " : " << getSent().getTypes()
          << " receive " << getReceived() << " : " << getReceived().getTypes();
  if (!getSizes().empty())
    printer << " sizes [" << getSizes() << ']';
  printer.printOptionalAttrDict((*this)->getAttrs(), {"mesh", "axes"});
  printer << " : " << getInputs().getTypes() << " -> " << getResultTypes();
}

static ShapedType asRankedPayload(Type type) {
  return isa<RankedTensorType, MemRefType>(type) ? cast<ShapedType>(type)
                                                 : nullptr;
}

LogicalResult RouteOp::verify() {
  if (getNumResults() == 0 || getNumOperands() < 3 * getNumResults())
    return emitOpError() << "needs a tensor and two lists of counts for each "
                            "of its results";
  size_t dynamic = 0;
  for (auto [input, output] : llvm::zip_equal(getInputs(), getOutputs())) {
    ShapedType from = asRankedPayload(input.getType());
    auto to = cast<ShapedType>(output.getType());
    if (!from || from.getRank() == 0 || from.getRank() != to.getRank() ||
        failed(verifyCompatibleShape(from.getShape().drop_front(),
                                     to.getShape().drop_front())))
      return emitOpError() << "can change only the number of rows, but turns "
                           << input.getType() << " into " << to;
    if (!llvm::all_equal({from.getElementType(), to.getElementType(),
                          getElementTypeOrSelf(getResult(0))}))
      return emitOpError() << "needs one element type";
    dynamic += to.getNumDynamicDims();
  }
  for (Value counts : llvm::concat<Value>(getSent(), getReceived()))
    if (ShapedType type = asRankedPayload(counts.getType());
        !type || type.getRank() != 1 || !type.getElementType().isInteger(64))
      return emitOpError() << "needs counts that are vectors of i64";
  if (getSizes().size() != dynamic ||
      !llvm::all_of(getSizes().getTypes(), llvm::IsaPred<IndexType>))
    return emitOpError()
           << "needs one size per dynamic dimension of its result";
  return success();
}

SmallVector<OpFoldResult> RouteOp::getMixedSizes(unsigned result) {
  ValueRange sizes = getSizes();
  for (Value earlier : getOutputs().take_front(result))
    sizes = sizes.drop_front(
        cast<ShapedType>(earlier.getType()).getNumDynamicDims());
  auto type = cast<ShapedType>(getResult(result).getType());
  return getMixedValues(type.getShape(),
                        sizes.take_front(type.getNumDynamicDims()),
                        getContext());
}

LogicalResult RouteOp::reifyResultShapes(OpBuilder &,
                                         ReifiedRankedShapedTypeDims &shapes) {
  for (unsigned result = 0; result < getNumResults(); ++result)
    shapes.push_back(getMixedSizes(result));
  return success();
}

} // namespace serrate
