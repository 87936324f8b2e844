//===- AttentionRows.cpp - Attention by offsets, on padded rows -----------===//
//
// The rows are padded to the width, and the body masks the padding. The longest
// row might be shorter, but a GPU's host would have to wait to learn that.
//
//===----------------------------------------------------------------------===//

#include "IR/Attention.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {
namespace {

class RowPadder {
public:
  RowPadder(RewriterBase &rewriter, AttentionOp op)
      : rewriter(rewriter), emit(rewriter, op.getLoc()), attention(op) {}

  AttentionOp run() {
    rewriter.setInsertionPoint(attention.op);
    measureRows();
    AttentionParts parts = attention;
    parts.offsets = parts.width = {};
    for (Lettered &each :
         llvm::concat<Lettered>(parts.factors, parts.values, parts.reads))
      each = pad(each);
    for (Lettered &value : parts.values)
      value =
          clearPadding(value, attention.values[&value - parts.values.data()]);
    parts.reads.push_back({lengths, "b"});
    for (char letter : {'q', 'k'})
      if (attention.isJagged(letter))
        parts.reads.push_back({buildPositions(), std::string(1, letter)});

    SmallVector<Type> types;
    for (Lettered &result : parts.results) {
      auto type = cast<RankedTensorType>(result.tensor.getType());
      SmallVector<int64_t> shape(type.getShape());
      if (result.isTokens()) {
        shape[0] = countRows();
        shape.insert(shape.begin() + 1, ShapedType::kDynamic);
        result.letters = spellPadded(result);
      }
      for (auto [size, letter] : llvm::zip_equal(shape, result.letters))
        size = isCut(letter) ? ShapedType::kDynamic : size;
      types.push_back(type.clone(shape));
    }
    AttentionOp padded = parts.build(emit, types);
    SmallVector<Value> results;
    for (auto [at, result] : llvm::enumerate(padded.getResults()))
      results.push_back(restore(result, at));
    rewriter.inlineRegionBefore(attention.op.getRegion(), padded.getRegion(),
                                padded.getRegion().end());
    maskBody();
    rewriter.replaceOp(attention.op, results);
    return padded;
  }

private:
  bool isCut(char letter) const {
    return (letter == 'q' || letter == 'k') && attention.isJagged(letter);
  }
  int64_t countRows() const {
    return cast<ShapedType>(lengths.getType()).getDimSize(0);
  }
  static std::string spellPadded(const Lettered &tokens) {
    return std::string{'b', llvm::toLower(tokens.letters[0])} +
           tokens.letters.substr(1);
  }

  void measureRows() {
    Type word = emit.builder.getI64Type();
    OpFoldResult rows = attention.getSize(emit, 'b');
    lengths = emit.map(rows, word,
                       {emit.slice(attention.offsets, emit.index(1), rows),
                        emit.slice(attention.offsets, emit.index(0), rows)},
                       {}, [&](OpEmitter &at, ValueRange ends) {
                         return at.convert(
                             at.create<arith::SubIOp>(ends[0], ends[1]), word);
                       });
  }

  Value buildPositions() {
    Type word = emit.builder.getI64Type();
    return emit.map(OpFoldResult(attention.width), word, {}, {},
                    [&](OpEmitter &at, ValueRange) {
                      return at.convert(at.create<linalg::IndexOp>(0), word);
                    });
  }

  Lettered pad(Lettered each) {
    if (each.isTokens()) {
      auto type = cast<RankedTensorType>(each.tensor.getType());
      SmallVector<int64_t> shape(type.getShape());
      shape[0] = countRows();
      shape.insert(shape.begin() + 1, ShapedType::kDynamic);
      Value padded = emit.create<JaggedToPaddedOp>(
          type.clone(shape), each.tensor, attention.offsets, attention.width,
          ArrayRef(ShapedType::kDynamic),
          emit.identity(Combiner::Sum, type.getElementType()));
      each = {padded, spellPadded(each)};
    }
    return each;
  }

  /// A NaN in the padding of a value that came padded would survive its weight.
  Lettered clearPadding(const Lettered &value, const Lettered &original) {
    char letter = value.has('q') ? 'q' : 'k';
    if (original.isTokens() || !isCut(letter) || !value.has('b'))
      return value;
    SmallVector<OpFoldResult> sizes = emit.sizesOf(value.tensor);
    AffineMap all = emit.builder.getMultiDimIdentityMap(sizes.size());
    Type element = getElementTypeOrSelf(value.tensor);
    Value cleared =
        emit.map(sizes, element, {value.tensor, lengths},
                 {all, all.getSliceMap(value.letters.find('b'), 1)},
                 [&](OpEmitter &at, ValueRange in) {
                   Value position =
                       at.create<linalg::IndexOp>(value.letters.find(letter));
                   return at.create<arith::SelectOp>(
                       at.less(position, at.convert(in[1], position.getType())),
                       in[0], at.identity(Combiner::Sum, element));
                 });
    return {cleared, value.letters};
  }

  Value restore(Value padded, size_t index) {
    const Lettered &result = attention.results[index];
    SmallVector<OpFoldResult> sizes = attention.getResultSizes(emit, index);
    if (result.isTokens()) {
      SmallVector<int64_t> shape(
          cast<ShapedType>(padded.getType()).getShape().drop_front());
      shape[0] = ShapedType::kDynamic;
      padded = emit.create<PaddedToJaggedOp>(
          cast<ShapedType>(padded.getType()).clone(shape), padded,
          attention.offsets, emit.value(sizes[0]), IntegerAttr());
    }
    return emit.cast(padded, result.tensor.getType());
  }

  void maskBody() {
    OpBuilder::InsertionGuard guard(rewriter);
    Block &body = attention.body;
    Type word = emit.builder.getI64Type();
    Value length = body.addArgument(word, emit.loc);
    rewriter.setInsertionPointToStart(&body);
    auto isInside = [&](char letter) -> Value {
      if (!attention.isJagged(letter))
        return {};
      return emit.create<arith::CmpIOp>(
          arith::CmpIPredicate::slt, body.addArgument(word, emit.loc), length);
    };
    Value isQuery = isInside('q'), isKey = isInside('k');
    auto mask = [&](OpOperand &use, Value condition, Combiner combiner) {
      rewriter.setInsertionPoint(use.getOwner());
      if (condition)
        use.set(emit.create<arith::SelectOp>(
            condition, use.get(),
            emit.identity(combiner, use.get().getType())));
    };
    for (auto across : body.getOps<AcrossKeysOp>())
      mask(across.getTermMutable(), isKey, across.getCombiner());
    for (OpOperand &weight : body.back().getOpOperands()) {
      mask(weight, isQuery, Combiner::Sum);
      if (!attention.isOfQuery(weight.getOperandNumber()))
        mask(weight, isKey, Combiner::Sum);
    }
  }

  RewriterBase &rewriter;
  OpEmitter emit;
  Attention attention;
  Value lengths;
};

} // namespace

AttentionOp padRows(RewriterBase &rewriter, AttentionOp op) {
  return RowPadder(rewriter, op).run();
}

} // namespace serrate
