//===- StaleAttributes.cpp - Sizes that a rule forgot ---------------------===//

#include "Partition/StaleAttributes.h"

#include "IR/DeclaredRule.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace serrate {

static bool mentions(StringRef name, ArrayRef<StringRef> words) {
  return llvm::any_of(
      words, [&](StringRef word) { return name.contains_insensitive(word); });
}

static bool namesDimensions(StringRef name) {
  return mentions(name, {"dim", "axis", "axes", "perm"});
}

static SmallVector<int64_t> readNumbers(StringRef text) {
  SmallVector<StringRef> words;
  llvm::SplitString(text, words, " \n,;:=<>[](){}x*\"'");
  SmallVector<int64_t> numbers;
  for (StringRef word : words)
    if (int64_t number = 0; llvm::to_integer(word, number, 10))
      numbers.push_back(number);
  return numbers;
}

namespace {

/// A split size, perhaps dynamic, on which an attribute may depend.
struct Suspicion {
  int64_t size;
  /// Whether the attribute seems to hold that very size.
  bool isStrong;
};

/// Judges one op's attributes against the sizes that shrink on a device.
class StaleSizeFinder {
public:
  StaleSizeFinder(Operation *op, const Rule &rule, PieceCounter countPiecesOf) {
    auto addTensors = [&](TypeRange types, ArrayRef<TensorRule> tensors) {
      for (auto [type, tensor] : llvm::zip(types, tensors))
        if (auto ranked = dyn_cast<RankedTensorType>(type))
          addTensor(ranked.getShape(), tensor, countPiecesOf);
    };
    addTensors(op->getOperandTypes(), rule.operands);
    addTensors(op->getResultTypes(), rule.results);
    for (auto [index, factor] : llvm::enumerate(rule.factors))
      if (countPiecesOf(index) > 1 && ShapedType::isStatic(factor.size))
        splitSizes.push_back(factor.size);
  }

  std::optional<Suspicion> find(NamedAttribute attr) {
    judge(attr.getName(), attr.getValue());
    return std::exchange(strongest, std::nullopt);
  }

private:
  struct SplitShape {
    ArrayRef<int64_t> sizes;
    llvm::SmallBitVector isSplit;
  };

  void addTensor(ArrayRef<int64_t> sizes, const TensorRule &tensor,
                 PieceCounter countPiecesOf) {
    maxRank = std::max<int64_t>(maxRank, std::ssize(sizes));
    llvm::SmallBitVector isSplit(sizes.size());
    for (auto [index, size, dim] :
         llvm::enumerate(sizes.take_front(tensor.dims.size()), tensor.dims)) {
      if (countPieces(dim, countPiecesOf) == 1)
        continue;
      isSplit.set(index);
      splitSizes.push_back(size);
      if (ShapedType::isDynamic(size))
        continue;
      derived.emplace_back(size - 1, size);
      for (size_t begin = 0; begin <= index; ++begin)
        for (size_t end = index + 1; end <= sizes.size(); ++end)
          addProduct(sizes.slice(begin, end - begin), size);
    }
    shapes.push_back({sizes, isSplit});
  }

  void addProduct(ArrayRef<int64_t> sizes, int64_t splitSize) {
    int64_t product = 1;
    for (int64_t size : sizes)
      if (ShapedType::isDynamic(size) ||
          llvm::MulOverflow(product, size, product) != 0)
        return;
    derived.emplace_back(product, splitSize);
  }

  void suspect(int64_t size, bool isStrong) {
    if (!strongest || (isStrong && !strongest->isStrong))
      strongest = {size, isStrong};
  }

  /// Nearly every count is 1, so a 1 is weak evidence even of a size of 1.
  void judgeNumber(int64_t number, bool looksLikeSize,
                   bool mayBeDynamic = true) {
    if (number > 0 && llvm::is_contained(splitSizes, number))
      suspect(number, looksLikeSize && number > 1);
    if (number <= 1)
      return;
    for (auto [made, size] : derived)
      if (number == made)
        suspect(size, false);
    if (mayBeDynamic && llvm::is_contained(splitSizes, ShapedType::kDynamic))
      suspect(ShapedType::kDynamic, false);
  }

  bool isDimensionNumber(int64_t number) const {
    return number >= -maxRank && number < maxRank;
  }

  void judge(StringRef name, Attribute attr) {
    if (auto dictionary = dyn_cast<DictionaryAttr>(attr)) {
      for (NamedAttribute entry : dictionary)
        judge(entry.getName(), entry.getValue());
      return;
    }
    SmallVector<int64_t> numbers = getNumbers(attr);
    bool isInRange =
        !numbers.empty() && llvm::all_of(numbers, [&](int64_t number) {
          return isDimensionNumber(number);
        });
    if (isInRange && namesDimensions(name) &&
        llvm::SmallDenseSet<int64_t>(numbers.begin(), numbers.end()).size() ==
            numbers.size())
      return judgeHidden(name, attr, false);
    // Sizes with a 0 among them would leave nothing to compute.
    bool mayBeSizes = !isInRange || (!llvm::is_contained(numbers, 0) &&
                                     !namesDimensions(name));
    judgeIntegers(name, numbers, mayBeSizes);
    judgeHidden(name, attr, mayBeSizes);
  }

  void judgeIntegers(StringRef name, ArrayRef<int64_t> numbers,
                     bool mayBeSizes) {
    bool areSteps = mentions(name, {"stride", "dilation"});
    // With a number for each dimension, a number's place says what it is about.
    bool isPerDimension = false;
    llvm::SmallBitVector isSplit(numbers.size()), isWholeSize = isSplit;
    for (const SplitShape &shape : shapes) {
      if (shape.sizes.size() != numbers.size() || numbers.size() < 2)
        continue;
      isPerDimension = true;
      isSplit |= shape.isSplit;
      bool isShape = shape.sizes == numbers && *llvm::max_element(numbers) > 1;
      for (auto [index, size, number] : llvm::enumerate(shape.sizes, numbers)) {
        if (size == number && !shape.isSplit[index])
          isWholeSize.set(index);
        else if (size == number && mayBeSizes &&
                 (number > 1 || (isShape && !areSteps)))
          suspect(number, true);
      }
    }
    bool looksLikeSizes =
        mayBeSizes && !isPerDimension && !areSteps && !mentions(name, {"pad"});
    for (auto [index, number] : llvm::enumerate(numbers))
      if ((isSplit[index] || !isWholeSize[index]) && (number != 1 || !areSteps))
        judgeNumber(number, looksLikeSizes, !isPerDimension || isSplit[index]);
  }

  /// A table may have an entry for each channel. A short one of integers is
  /// taken to have one for each dimension.
  void judgeTable(ArrayRef<int64_t> shape, bool holdsIntegers,
                  bool mayBeSizes) {
    for (int64_t size : shape)
      if (bool isLong = size > std::max<int64_t>(maxRank, 2);
          isLong || !holdsIntegers)
        judgeNumber(size, isLong && mayBeSizes);
  }

  /// The sizes that are not among the attribute's integers.
  void judgeHidden(StringRef name, Attribute attr, bool mayBeSizes) {
    if (auto type = dyn_cast<TypeAttr>(attr)) {
      if (auto shaped = dyn_cast<ShapedType>(type.getValue());
          shaped && shaped.hasRank())
        for (int64_t size : shaped.getShape())
          judgeNumber(size, true);
    } else if (auto table = dyn_cast<ElementsAttr>(attr)) {
      judgeTable(table.getShapedType().getShape(),
                 table.getElementType().isIntOrIndex(), mayBeSizes);
    } else if (auto dense = dyn_cast<DenseArrayAttr>(attr)) {
      judgeTable(dense.size(), dense.getElementType().isIntOrIndex(),
                 mayBeSizes);
    } else if (auto array = dyn_cast<ArrayAttr>(attr)) {
      if (llvm::all_of(array, llvm::IsaPred<IntegerAttr, FloatAttr>))
        judgeTable(std::ssize(array),
                   llvm::all_of(array, llvm::IsaPred<IntegerAttr>), mayBeSizes);
      for (Attribute element : array)
        judgeHidden(name, element, mayBeSizes);
    } else if (auto dictionary = dyn_cast<DictionaryAttr>(attr)) {
      for (NamedAttribute entry : dictionary)
        judgeHidden(entry.getName(), entry.getValue(), mayBeSizes);
    } else if (auto real = dyn_cast<FloatAttr>(attr)) {
      for (int64_t size : splitSizes)
        if (size > 1 && real.getValueAsDouble() == static_cast<double>(size))
          suspect(size, false);
    } else if (auto text = dyn_cast<StringAttr>(attr)) {
      judgeText(name, text,
                text.getValue().find_first_not_of("0123456789 ,x[]()") ==
                    StringRef::npos);
    } else if (isa<AffineMapAttr, IntegerSetAttr, StridedLayoutAttr>(attr)) {
      judgeText(name, llvm::to_string(attr), false);
    } else if (isa<OpaqueAttr>(attr) ||
               !isa<BuiltinDialect>(attr.getDialect())) {
      judgeText(name, llvm::to_string(attr), true);
    }
  }

  void judgeText(StringRef name, StringRef text, bool looksLikeSizes) {
    for (int64_t number : readNumbers(text))
      if (!isDimensionNumber(number) || !namesDimensions(name))
        judgeNumber(number,
                    looksLikeSizes && number > std::max<int64_t>(maxRank, 2));
  }

  int64_t maxRank = 0;
  SmallVector<int64_t> splitSizes;
  /// A last index or a count of elements, and the split size that it is from.
  SmallVector<std::pair<int64_t, int64_t>> derived;
  SmallVector<SplitShape> shapes;
  std::optional<Suspicion> strongest;
};

/// What is known of the one who wrote a rule decides how far it is trusted.
enum class RuleAuthor : uint8_t {
  /// It can change no attribute that it does not mention.
  Text,
  /// It may have left an attribute alone on purpose.
  Code,
  /// It takes care of the op's own attributes, but knows of no others.
  Serrate,
  /// Control flow gets a rule from its interfaces, which tell of no attributes.
  Interfaces,
};

} // namespace

static RuleAuthor findAuthor(Operation *op, const Rule &rule) {
  if (rule.isControlFlow && !isa<RuleOpInterface>(op))
    return isa<scf::SCFDialect>(op->getDialect()) ? RuleAuthor::Serrate
                                                  : RuleAuthor::Interfaces;
  if (hasOnlyText(op))
    return RuleAuthor::Text;
  return isa<RuleOpInterface>(op) &&
                 isa<SerrateDialect, arith::ArithDialect, linalg::LinalgDialect,
                     tensor::TensorDialect>(op->getDialect())
             ? RuleAuthor::Serrate
             : RuleAuthor::Code;
}

/// Whether an attribute that is no property is a part of the op all the same,
/// and not a note on it, whose name has a dialect's prefix.
static bool isPartOf(Operation *op, StringAttr name) {
  if (op->isRegistered())
    return llvm::is_contained(op->getName().getAttributeNames(), name);
  return !name.getValue().contains('.');
}

static bool isTripCount(Operation *op, Attribute attr) {
  auto loop = dyn_cast<LoopLikeOpInterface>(op);
  auto number = dyn_cast<IntegerAttr>(attr);
  std::optional<APInt> trips = loop ? loop.getStaticTripCount() : std::nullopt;
  return number && trips && APInt::isSameValue(number.getValue(), *trips);
}

static void describeSuspicion(InFlightDiagnostic &report, Operation *op,
                              StringRef name, Suspicion suspicion,
                              RuleAuthor author) {
  report << "'" << op->getName() << "' is split along ";
  if (ShapedType::isDynamic(suspicion.size))
    report << "a dynamic size";
  else
    report << "a size of " << suspicion.size;
  if (suspicion.isStrong)
    report << ", which its attribute '" << name << "' seems to hold too. ";
  else
    report << ", on which its attribute '" << name << "' may depend. ";
  switch (author) {
  case RuleAuthor::Text:
    report << "If the attribute must follow the shard, add \"; " << name
           << "=\" to the op's rule, with a letter or '_' for each of its "
              "numbers. If it must stay as it is, add \"; "
           << name << "=_\". If it can do neither, keep that dimension whole";
    return;
  case RuleAuthor::Code:
    report << "The op's local form keeps it unchanged. If that is right, list "
              "it in Rule::attributes with no entries, or add \"; "
           << name << "=_\" to the rule's text";
    return;
  case RuleAuthor::Serrate:
  case RuleAuthor::Interfaces:
    report << "Each device keeps it unchanged, since the op's rule does not "
              "know it";
    return;
  }
}

LogicalResult
reportStaleAttributes(Operation *op, const Rule &rule,
                      PieceCounter countPiecesOf,
                      llvm::iterator_range<Block::iterator> built) {
  RuleAuthor author = findAuthor(op, rule);
  std::optional<StaleSizeFinder> finder;
  bool anyError = false;
  auto check = [&](NamedAttribute attr, bool isPart) {
    StringRef name = attr.getName();
    auto keeps = [&](Operation &local) {
      auto visit = [&](Operation *inner) {
        return findAttribute(inner, name) == attr.getValue()
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      };
      return local.walk<WalkOrder::PreOrder>(visit).wasInterrupted();
    };
    if ((isPart && author == RuleAuthor::Serrate) ||
        name.starts_with("serrate.") || name.starts_with("linalg.") ||
        name.ends_with("SegmentSizes") || name.ends_with("_segment_sizes") ||
        mentionsAttribute(rule, attr.getName()) ||
        attr.getValue() == findSplatValue(op) || llvm::none_of(built, keeps))
      return;
    if (!finder)
      finder.emplace(op, rule, countPiecesOf);
    std::optional<Suspicion> found = finder->find(attr);
    // A doubt is worth a warning only if the rule can be made to settle it.
    if (!found || (author >= RuleAuthor::Serrate && !found->isStrong) ||
        isTripCount(op, attr.getValue()))
      return;
    bool isError = found->isStrong && isPart && author == RuleAuthor::Text;
    InFlightDiagnostic report =
        isError ? emitError(op->getLoc()) : emitWarning(op->getLoc());
    describeSuspicion(report, op, name, *found, author);
    anyError |= isError;
  };
  if (author != RuleAuthor::Serrate)
    for (NamedAttribute attr : getProperties(op))
      check(attr, /*isPart=*/true);
  for (NamedAttribute attr : op->getDiscardableAttrs())
    check(attr, isPartOf(op, attr.getName()));
  return failure(anyError);
}

} // namespace serrate
