//===- Reduction.cpp - Any reduction, by those that MPI has ---------------===//

#include "Export/Reduction.h"

using namespace mlir;

namespace serrate {

static Value mapEntries(Expander &emit, Value tensor, Type element,
                        function_ref<Value(Value)> body) {
  return emit.map(
      emit.sizesOf(tensor), element, tensor, {},
      [&](OpEmitter &, ValueRange entry) { return body(entry[0]); });
}

/// From a float's bits to an integer of the same order, and back.
static Value reorder(Expander &emit, Value bits) {
  Type word = bits.getType();
  Value shift = emit.create<arith::ConstantOp>(
      emit.builder.getIntegerAttr(word, word.getIntOrFloatBitWidth() - 1));
  Value sign = emit.apply<arith::ShRSIOp>(bits, shift);
  return emit.apply<arith::XOrIOp>(
      bits,
      emit.apply<arith::AndIOp>(sign, emit.identity(Combiner::Min, word)));
}

Value reduceAsMpiDoes(Expander &emit, Value terms, Combiner combiner,
                      int64_t count,
                      function_ref<Value(Value, Combiner)> reduce) {
  using enum Combiner;
  Type element = getElementTypeOrSelf(terms), wide = emit.widen(element);
  // Extending the sign keeps both the signed and the unsigned order.
  if (element.isIntOrIndex())
    wide = emit.builder.getIntegerType(
        element.isIndex()
            ? 64
            : std::max<unsigned>(
                  llvm::PowerOf2Ceil(element.getIntOrFloatBitWidth()), 8));
  terms = emit.resizeAll(terms, wide);
  bool isMaximum = llvm::is_contained({Max, MaxNum, UMax}, combiner);
  bool isMinimum = llvm::is_contained({Min, MinNum, UMin}, combiner);
  Combiner order = isMaximum ? Max : Min;
  Value result;
  if (combiner == Avg) {
    Value divisor = emit.create<arith::ConstantOp>(
        emit.builder.getFloatAttr(wide, static_cast<double>(count)));
    result = mapEntries(emit, reduce(terms, Sum), wide, [&](Value sum) {
      return emit.apply<arith::DivFOp>(sum, divisor);
    });
  } else if (combiner == UMax || combiner == UMin) {
    auto flip = [&](Value word) {
      return emit.apply<arith::XOrIOp>(word, emit.identity(Max, wide));
    };
    result = mapEntries(
        emit, reduce(mapEntries(emit, terms, wide, flip), order), wide, flip);
  } else if (isa<FloatType>(wide) && (isMaximum || isMinimum)) {
    Type word = emit.builder.getIntegerType(wide.getIntOrFloatBitWidth());
    // The highest and the lowest integer both stand for a NaN.
    bool isNanHighest = combiner == Max || combiner == MinNum;
    Value keys = mapEntries(emit, terms, word, [&](Value real) {
      Value isNan =
          emit.create<arith::CmpFOp>(arith::CmpFPredicate::UNO, real, real);
      Value key = reorder(emit, emit.create<arith::BitcastOp>(word, real));
      return emit.select(isNan, emit.identity(isNanHighest ? Min : Max, word),
                         key);
    });
    result = mapEntries(emit, reduce(keys, order), wide, [&](Value key) {
      return emit.create<arith::BitcastOp>(wide, reorder(emit, key));
    });
  } else {
    result = reduce(terms, combiner);
  }
  return emit.resizeAll(result, element);
}

} // namespace serrate
