//===- SizeAttributes.cpp - Attributes that follow the shard --------------===//

#include "IR/SizeAttributes.h"

#include "mlir/IR/BuiltinDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace serrate {

/// Empty for an op whose properties have no names.
static DictionaryAttr getProperties(Operation *op) {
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

static int64_t countPieces(const DimRule &dim, PieceCounter countPiecesOf) {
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

namespace {

/// Judges one op's attributes against the sizes that shrink on a device.
class StaleSizeFinder {
public:
  StaleSizeFinder(Operation *op, const Rule &rule, PieceCounter countPiecesOf) {
    auto addTensors = [&](TypeRange types, ArrayRef<TensorRule> tensors) {
      for (auto [type, tensor] : llvm::zip(types, tensors)) {
        auto shaped = dyn_cast<RankedTensorType>(type);
        if (!shaped)
          continue;
        maxRank = std::max(maxRank, shaped.getRank());
        auto &shape = shrinkingShapes.emplace_back(shaped.getRank(), 0);
        for (auto [index, dim] : llvm::enumerate(tensor.dims))
          if (countPieces(dim, countPiecesOf) > 1)
            shrinking.push_back(shape[index] = shaped.getDimSize(index));
      }
    };
    addTensors(op->getOperandTypes(), rule.operands);
    addTensors(op->getResultTypes(), rule.results);
    for (auto [index, factor] : llvm::enumerate(rule.factors))
      if (countPiecesOf(index) > 1)
        shrinking.push_back(factor.size);
  }

  /// A number in the attribute that is a size which shrinks.
  std::optional<int64_t> find(StringRef name, Attribute attr) const {
    if (auto dictionary = dyn_cast<DictionaryAttr>(attr)) {
      for (NamedAttribute entry : dictionary)
        if (auto size = find(entry.getName(), entry.getValue()))
          return size;
      return std::nullopt;
    }
    SmallVector<int64_t> numbers = getNumbers(attr);
    if (areDimensionNumbers(name, numbers))
      return std::nullopt;
    for (int64_t size : getHiddenSizes(attr))
      if (size > std::max<int64_t>(maxRank, 2) && shrinks(size))
        return size;

    // With a number for each dimension, only that of a split one counts.
    bool isPerDimension = false;
    for (ArrayRef<int64_t> shape : shrinkingShapes) {
      if (shape.size() != numbers.size() || shape.size() < 2)
        continue;
      isPerDimension = true;
      for (auto [size, number] : llvm::zip(shape, numbers))
        if (size == number && shrinks(number))
          return number;
    }
    if (isPerDimension || mentions(name, {"stride", "dilation", "pad"}))
      return std::nullopt;
    for (int64_t number : numbers)
      if (shrinks(number))
        return number;
    return std::nullopt;
  }

private:
  /// Nearly every stride and count is 1, so that is never taken for a size.
  bool shrinks(int64_t size) const {
    return size > 1 && llvm::is_contained(shrinking, size);
  }

  static bool mentions(StringRef name, ArrayRef<StringRef> words) {
    return llvm::any_of(
        words, [&](StringRef word) { return name.contains_insensitive(word); });
  }

  bool areDimensionNumbers(StringRef name, ArrayRef<int64_t> numbers) const {
    auto isInRange = [&](int64_t number) {
      return number >= -maxRank && number < maxRank;
    };
    // Sizes with a 0 among them would leave nothing to compute.
    return !numbers.empty() && llvm::all_of(numbers, isInRange) &&
           (llvm::is_contained(numbers, 0) ||
            mentions(name, {"dim", "axis", "axes", "perm"}));
  }

  /// Sizes that are not integers of the attribute: the length of a table with
  /// an entry for each channel, a type, or the text of another dialect.
  static SmallVector<int64_t> getHiddenSizes(Attribute attr) {
    auto type = dyn_cast<TypeAttr>(attr);
    if (auto shaped = type ? dyn_cast<ShapedType>(type.getValue()) : nullptr;
        shaped && shaped.hasRank())
      return llvm::to_vector(shaped.getShape());
    if (auto table = dyn_cast<ElementsAttr>(attr))
      return llvm::to_vector(table.getShapedType().getShape());
    if (auto array = dyn_cast<DenseArrayAttr>(attr))
      return {array.size()};
    if (auto array = dyn_cast<ArrayAttr>(attr);
        array && llvm::all_of(array, llvm::IsaPred<IntegerAttr, FloatAttr>))
      return {static_cast<int64_t>(array.size())};
    if (isa<BuiltinDialect>(attr.getDialect()) && !isa<OpaqueAttr>(attr))
      return {};
    std::string text;
    llvm::raw_string_ostream(text) << attr;
    SmallVector<StringRef> words;
    llvm::SplitString(text, words, " \n,:=<>[](){}x");
    SmallVector<int64_t> numbers;
    for (StringRef word : words)
      if (int64_t number = 0; llvm::to_integer(word, number, 10))
        numbers.push_back(number);
    return numbers;
  }

  int64_t maxRank = 0;
  SmallVector<int64_t> shrinking;
  /// Each tensor's shape, with 0 for a dimension that stays whole.
  SmallVector<SmallVector<int64_t>> shrinkingShapes;
};

} // namespace

LogicalResult refuseStaleAttributes(Operation *op, const Rule &rule,
                                    PieceCounter countPiecesOf) {
  auto inherent = llvm::to_vector(getProperties(op));
  // A name with a dialect's prefix is a note on the op, and not a part of it.
  for (NamedAttribute attr : op->getDiscardableAttrs())
    if (op->isRegistered()
            ? llvm::is_contained(op->getName().getAttributeNames(),
                                 attr.getName())
            : !attr.getName().getValue().contains('.'))
      inherent.push_back(attr);
  StaleSizeFinder finder(op, rule, countPiecesOf);
  for (NamedAttribute attr : inherent) {
    StringRef name = attr.getName();
    if (name.ends_with("SegmentSizes") || name.ends_with("_segment_sizes") ||
        mentionsAttribute(rule, attr.getName()) ||
        attr.getValue() == findSplatValue(op))
      continue;
    if (std::optional<int64_t> size = finder.find(name, attr.getValue()))
      return emitError(op->getLoc())
             << "'" << op->getName() << "' is split along a size of " << *size
             << ", which its attribute '" << name
             << "' seems to hold too. If the attribute must follow the shard, "
                "add \"; "
             << name
             << "=\" to the op's rule, with a letter or '_' for each of its "
                "numbers. If it must stay as it is, add \"; "
             << name << "=_\". If it can do neither, keep that dimension whole";
  }
  return success();
}

} // namespace serrate
