//===- Attention.cpp - The letters and verifiers of attention -------------===//

#include "IR/Attention.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

bool Lettered::has(char letter) const {
  return llvm::is_contained(letters, letter) ||
         (isTokens() && (letter == 'b' || letter == llvm::toLower(letters[0])));
}

AttentionOp AttentionParts::build(OpEmitter &emit, TypeRange types) const {
  auto tensors = [](ArrayRef<Lettered> list) {
    return llvm::map_to_vector(list, [](auto &each) { return each.tensor; });
  };
  SmallVector<StringRef> taken, given;
  for (const Lettered &each :
       llvm::concat<const Lettered>(factors, values, reads))
    taken.push_back(each.letters);
  for (const Lettered &each : results)
    given.push_back(each.letters);
  return emit.create<AttentionOp>(
      types, llvm::join(taken, ",") + "->" + llvm::join(given, ","),
      tensors(factors), tensors(values), tensors(reads), offsets, width, skips);
}

static SmallVector<StringRef> splitLetters(StringRef list) {
  return llvm::to_vector(llvm::split(list, ','));
}

Attention::Attention(AttentionOp op) : op(op), body(*op.getBody()) {
  offsets = op.getOffsets();
  width = op.getWidth();
  skips = op.getSkips();
  auto [taken, given] = op.getLetters().split("->");
  for (auto [at, letters] : llvm::enumerate(splitLetters(taken))) {
    size_t products = op.getFactors().size() + op.getValues().size();
    auto &list = at < op.getFactors().size() ? factors
                 : at < products             ? values
                                             : reads;
    list.push_back({op->getOperand(at), letters.str()});
  }
  for (auto [result, letters] :
       llvm::zip_equal(op.getResults(), splitLetters(given)))
    results.push_back({result, letters.str()});
  batch = offsets ? "b" : "";
  for (char letter : taken)
    if (llvm::isLower(letter) && !llvm::is_contained(batch + "qkde", letter))
      batch += letter;

  varying.insert_range(getScores());
  scored.insert_range(getScores());
  for (auto [read, entry] :
       llvm::zip(reads, body.getArguments().take_back(reads.size())))
    if (read.has('k'))
      varying.insert(entry);
  for (Operation &step : body) {
    auto hasOperandIn = [&](const DenseSet<Value> &set) {
      return llvm::any_of(step.getOperands(),
                          [&](Value each) { return set.contains(each); });
    };
    if (isa<AcrossKeysOp>(step) || hasOperandIn(scored))
      scored.insert_range(step.getResults());
    if (!isa<AcrossKeysOp>(step) && hasOperandIn(varying))
      varying.insert_range(step.getResults());
  }
}

bool Attention::isJagged(char letter) const {
  return findDim(llvm::toUpper(letter)).first != nullptr;
}

bool Attention::isInAllResults(char letter) const {
  return llvm::all_of(results, [&](auto &each) { return each.has(letter); });
}

std::pair<Value, unsigned> Attention::findDim(char letter) const {
  std::pair<Value, unsigned> found;
  for (const Lettered &each : getOperands())
    if (size_t dim = each.letters.find(letter); dim != std::string::npos)
      if (!found.first ||
          (cast<ShapedType>(found.first.getType()).isDynamicDim(found.second) &&
           !cast<ShapedType>(each.tensor.getType()).isDynamicDim(dim)))
        found = {each.tensor, dim};
  return found;
}

OpFoldResult Attention::getSize(OpEmitter &emit, char letter) const {
  if (letter == '_')
    return emit.index(1);
  if (letter == 'b' && offsets)
    return emit.subtract(emit.sizesOf(offsets)[0], emit.index(1));
  if ((letter == 'q' || letter == 'k') && isJagged(letter))
    return getAsOpFoldResult(width);
  auto [tensor, dim] = findDim(letter);
  return tensor::getMixedSize(emit.builder, emit.loc, tensor, dim);
}

SmallVector<OpFoldResult> Attention::getResultSizes(OpEmitter &emit,
                                                    size_t result) const {
  auto type = cast<ShapedType>(results[result].tensor.getType());
  SmallVector<OpFoldResult> sizes;
  for (auto [size, letter] :
       llvm::zip(type.getShape(), results[result].letters))
    if (ShapedType::isStatic(size))
      sizes.push_back(emit.index(size));
    else if (letter == 'e')
      sizes.push_back(tensor::getMixedSize(
          emit.builder, emit.loc, values[result].tensor,
          static_cast<int64_t>(values[result].letters.find('e'))));
    else
      sizes.push_back(getSize(emit, letter));
  return sizes;
}

bool Attention::isOfQuery(size_t result) const {
  return result >= values.size() && results[result].has('q') &&
         !results[result].has('k');
}

Type Attention::getProductType() const {
  auto isDouble = [](Value each) { return getElementTypeOrSelf(each).isF64(); };
  Builder builder(op);
  return llvm::any_of(getScores(), isDouble) ||
                 llvm::any_of(op->getResults(), isDouble)
             ? builder.getF64Type()
             : builder.getF32Type();
}

LogicalResult
AttentionOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  Attention attention(*this);
  OpEmitter emit(builder, getLoc());
  for (auto [at, result] : llvm::enumerate(getResults())) {
    shapes.push_back(attention.getResultSizes(emit, at));
    for (auto [size, declared] : llvm::zip(
             shapes.back(), cast<ShapedType>(result.getType()).getShape()))
      if (ShapedType::isDynamic(declared))
        size = emit.value(size);
  }
  return success();
}

namespace {

class AttentionVerifier {
public:
  explicit AttentionVerifier(AttentionOp op) : attention(op), op(op) {}

  LogicalResult run() {
    if (static_cast<bool>(attention.offsets) !=
            static_cast<bool>(attention.width) ||
        static_cast<bool>(attention.offsets) !=
            (attention.isJagged('q') || attention.isJagged('k')))
      return op.emitOpError()
             << "takes offsets and a width if an operand has Q or K, and "
                "neither if none has";
    if (attention.offsets) {
      ArrayRef<int64_t> posts = op.getOffsets().getType().getShape();
      if (posts.size() != 1 || posts[0] == 0)
        return op.emitOpError() << "needs offsets of rank 1, with an entry";
      if (ShapedType::isStatic(posts[0]))
        sizes['b'] = posts[0] - 1;
    }
    for (auto [at, factor] : llvm::enumerate(attention.factors)) {
      if (at % 2 == 0)
        sizes.erase('d');
      if (failed(check(factor, at % 2 == 0 ? "qd" : "kd", "qkde")))
        return failure();
    }
    for (auto [value, result] :
         llvm::zip(attention.values, attention.results)) {
      sizes.erase('e');
      bool ofKeys = value.has('k');
      if (failed(check(value, ofKeys ? "ke" : "qe", "qkde")) ||
          failed(check(result, ofKeys ? "qe" : "ke", "qkde")))
        return failure();
    }
    for (const Lettered &each : llvm::concat<const Lettered>(
             attention.reads,
             ArrayRef(attention.results).drop_front(attention.values.size())))
      if (failed(check(each, "", "de")))
        return failure();
    return checkBody();
  }

private:
  /// Of the `special` letters, the tensor must have just those `needed`.
  LogicalResult check(const Lettered &each, StringRef needed,
                      StringRef special) {
    auto error = [&] {
      return op.emitOpError() << "has a tensor '" << each.letters << "' ";
    };
    ArrayRef<int64_t> shape =
        cast<ShapedType>(each.tensor.getType()).getShape();
    if (shape.size() != each.letters.size())
      return error() << "of rank " << shape.size();
    for (char letter : special)
      if (each.has(letter) != needed.contains(letter))
        return error() << (each.has(letter) ? "that can't have "
                                            : "that needs ")
                       << Twine(letter);
    for (auto [dim, letter, size] : llvm::enumerate(each.letters, shape)) {
      bool isTokens = dim == 0 && each.isTokens();
      if (!llvm::isLower(letter) && letter != '_' && !isTokens)
        return error() << "in which '" << Twine(letter) << "' means nothing";
      if (letter != '_' &&
          Lettered{{}, each.letters.substr(0, dim)}.has(letter))
        return error() << "with " << Twine(letter) << " twice";
      if (isTokens ? !attention.isJagged(llvm::toLower(letter))
                   : !llvm::is_contained(attention.batch + "qkde_", letter))
        return error() << "whose " << Twine(letter) << " no operand has";
      if (letter == '_' && size != 1)
        return error() << "whose _ is not of size 1";
      if (ShapedType::isStatic(size))
        if (int64_t known =
                sizes.try_emplace(isTokens ? 'Q' : letter, size).first->second;
            known != size)
          return error() << "whose " << Twine(letter) << " has size " << size
                         << ", but must have size " << known;
    }
    return success();
  }

  static bool holds(Type wide, Value narrow) {
    Type element = getElementTypeOrSelf(narrow);
    return wide == element ||
           ((wide.isF32() || wide.isF64()) &&
            (element.isF16() || element.isBF16() || element.isF32()));
  }

  LogicalResult checkBody() {
    for (auto [at, factor] : llvm::enumerate(attention.factors))
      if (!holds(attention.getScores()[at / 2].getType(), factor.tensor))
        return op.emitOpError() << "needs scores as wide as their factors";
    for (auto [read, entry] : llvm::zip(
             attention.reads,
             attention.body.getArguments().take_back(op.getReads().size())))
      if (entry.getType() != getElementTypeOrSelf(read.tensor))
        return op.emitOpError() << "needs an argument of its element type for '"
                                << read.letters << "'";
    for (auto [at, result, weight] :
         llvm::enumerate(attention.results, attention.getWeights())) {
      Type element = getElementTypeOrSelf(result.tensor);
      if (!holds(element, weight) ||
          (at < op.getValues().size() && !holds(element, op.getValues()[at])))
        return op.emitOpError() << "needs results as wide as their terms";
      if (attention.isOfQuery(at) && attention.varying.contains(weight))
        return op.emitOpError() << "needs a value for '" << result.letters
                                << "' that is the same for all keys";
    }
    for (Operation &step : attention.body.without_terminator())
      if ((!isa<AcrossKeysOp>(step) &&
           !isa_and_present<arith::ArithDialect, math::MathDialect>(
               step.getDialect())) ||
          llvm::any_of(step.getResultTypes(), llvm::IsaPred<ShapedType>))
        return step.emitOpError()
               << "can't be in an attention, whose body has only "
                  "serrate.across_keys and scalar ops of arith and math";
    return success();
  }

  Attention attention;
  AttentionOp op;
  llvm::SmallDenseMap<char, int64_t> sizes;
};

} // namespace

LogicalResult AttentionOp::verifyRegions() {
  size_t factors = getFactors().size(), reads = getReads().size();
  if (factors == 0 || factors % 2 != 0)
    return emitOpError() << "takes factors in pairs, and at least one pair";
  if (getNumResults() < std::max<size_t>(getValues().size(), 1))
    return emitOpError() << "needs a result, and one for each value";
  auto [taken, given] = getLetters().split("->");
  if (!getLetters().contains("->") ||
      splitLetters(taken).size() != factors + getValues().size() + reads ||
      splitLetters(given).size() != getNumResults())
    return emitOpError() << "needs letters for each factor, value and read, "
                            "and after '->' for each result";
  Block &body = *getBody();
  if (body.getNumArguments() != factors / 2 + reads)
    return emitOpError()
           << "needs an argument for each pair of factors, and for each read";
  if (body.empty() || !isa<WeightsOp>(body.back()) ||
      body.back().getNumOperands() != getNumResults())
    return emitOpError() << "must end in serrate.weights, with one for each "
                            "result";
  return AttentionVerifier(*this).run();
}

LogicalResult AcrossKeysOp::verify() {
  using enum Combiner;
  Combiner combiner = getCombiner();
  if (combiner == Avg ||
      (isa<FloatType>(getType())
           ? llvm::is_contained({UMax, UMin, And, Or, Xor}, combiner)
           : llvm::is_contained({MaxNum, MinNum}, combiner)))
    return emitOpError() << "can't combine " << getType() << " by "
                         << stringifyCombiner(combiner);
  return success();
}

} // namespace serrate
