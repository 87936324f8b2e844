//===- SizeAttributes.cpp - Attributes that follow the shard --------------===//

#include "IR/SizeAttributes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace serrate {

DictionaryAttr getProperties(Operation *op) {
  auto named = dyn_cast_or_null<DictionaryAttr>(op->getPropertiesAsAttribute());
  return named ? named : DictionaryAttr::get(op->getContext());
}

Attribute findAttribute(Operation *op, StringRef name) {
  Attribute property = getProperties(op).get(name);
  return property ? property : op->getDiscardableAttr(name);
}

static LogicalResult setAttribute(Operation *op, StringRef name,
                                  Attribute value) {
  NamedAttrList properties(getProperties(op));
  if (properties.set(name, value))
    return op->setPropertiesFromAttribute(
        properties.getDictionary(op->getContext()),
        [&] { return op->emitOpError(); });
  op->setDiscardableAttr(name, value);
  return success();
}

SplatElementsAttr findSplatValue(Operation *op) {
  if (op->getNumOperands() != 0 || op->getNumResults() != 1 ||
      op->getName().stripDialect() != "constant")
    return {};
  return dyn_cast_or_null<SplatElementsAttr>(findAttribute(op, "value"));
}

using NumberMap = function_ref<int64_t(int64_t)>;

/// The attribute with `map` applied to each integer in it, in order.
static Attribute mapNumbers(Attribute attr, NumberMap map) {
  auto mapOne = [&](const APInt &number, Type type) {
    unsigned width = number.getBitWidth();
    if (width < 2 || width > 64)
      return number;
    int64_t mapped = map(type.isUnsignedInteger()
                             ? static_cast<int64_t>(number.getZExtValue())
                             : number.getSExtValue());
    return APInt(width, mapped, /*isSigned=*/true, /*implicitTrunc=*/true);
  };
  auto mapNested = [&](Attribute nested) { return mapNumbers(nested, map); };
  MLIRContext *context = attr.getContext();
  return llvm::TypeSwitch<Attribute, Attribute>(attr)
      .Case([&](IntegerAttr number) {
        return IntegerAttr::get(number.getType(),
                                mapOne(number.getValue(), number.getType()));
      })
      .Case<DenseI8ArrayAttr, DenseI16ArrayAttr, DenseI32ArrayAttr,
            DenseI64ArrayAttr>([&](auto array) {
        auto numbers = llvm::to_vector(array.asArrayRef());
        for (auto &number : numbers)
          number = map(number);
        return decltype(array)::get(context, numbers);
      })
      .Case([&](DenseIntElementsAttr table) -> Attribute {
        // A larger one is data, and as a splat it may have any size at all.
        constexpr int64_t maxNumbers = 128;
        if (table.getNumElements() > maxNumbers)
          return table;
        SmallVector<APInt> numbers;
        for (const APInt &number : table)
          numbers.push_back(mapOne(number, table.getElementType()));
        return DenseElementsAttr::get(table.getType(), numbers);
      })
      .Case([&](ArrayAttr array) {
        return ArrayAttr::get(context, llvm::map_to_vector(array, mapNested));
      })
      .Case([&](DictionaryAttr dictionary) {
        auto entries = llvm::to_vector(dictionary);
        for (NamedAttribute &entry : entries)
          entry.setValue(mapNested(entry.getValue()));
        return DictionaryAttr::get(context, entries);
      })
      .Default(attr);
}

SmallVector<int64_t> getNumbers(Attribute attr) {
  SmallVector<int64_t> numbers;
  mapNumbers(attr,
             [&](int64_t number) { return numbers.emplace_back(number); });
  return numbers;
}

int64_t countPieces(const DimRule &dim, PieceCounter countPiecesOf) {
  int64_t pieces = 1;
  for (unsigned factor : dim.factors)
    pieces *= countPiecesOf(factor);
  return pieces;
}

LogicalResult divideSizeAttributes(Operation *local, const Rule &rule,
                                   PieceCounter countPiecesOf) {
  for (const SizeAttribute &sizes : rule.attributes) {
    Attribute whole = findAttribute(local, sizes.name);
    if (!whole)
      continue;
    ArrayRef<DimRule> left = sizes.entries;
    Attribute divided = mapNumbers(whole, [&](int64_t number) {
      return left.empty()
                 ? number
                 : number / countPieces(left.consume_front(), countPiecesOf);
    });
    if (failed(setAttribute(local, sizes.name, divided)))
      return failure();
  }
  SplatElementsAttr splat = findSplatValue(local);
  auto type =
      splat ? dyn_cast<ShapedType>(local->getResultTypes()[0]) : nullptr;
  if (!type || !type.hasStaticShape())
    return success();
  return setAttribute(
      local, "value",
      splat.resizeSplat(splat.getType().clone(type.getShape())));
}

} // namespace serrate
