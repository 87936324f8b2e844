//===- Expander.h - Loops and arithmetic on single entries ------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_EXPANDER_H
#define SERRATE_LIB_IR_EXPANDER_H

#include "IR/Builders.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace serrate {

/// Promises that the indices or offsets of the op that gives `result` are valid
/// for any input, if `holds`. Returns `result`.
mlir::Value markInBounds(mlir::Value result, bool holds = true);

/// What an op needs to write itself in simpler ones.
class Expander : public OpEmitter {
public:
  using OpEmitter::OpEmitter;
  using Values = llvm::SmallVector<mlir::Value>;

  template <typename Op>
  mlir::Value apply(Size a, Size b) {
    return builder.createOrFold<Op>(loc, value(a), value(b));
  }
  mlir::Value lesser(Size a, Size b) {
    return apply<mlir::arith::MinSIOp>(a, b);
  }
  mlir::Value atMost(Size a, Size b);
  /// Whether `position` lies in `[0, size)`.
  mlir::Value isWithin(Size position, Size size);
  mlir::Value select(mlir::Value condition, Size a, Size b);
  mlir::Value zero(mlir::Type element);
  /// Extends or rounds a float or a signed integer.
  mlir::Value resize(mlir::Value scalar, mlir::Type type);
  mlir::Value resizeAll(mlir::Value tensor, mlir::Type element);
  /// f32 for a narrower float.
  mlir::Type widen(mlir::Type element);
  /// The type of a running total, which a long sum must not lose terms to.
  mlir::Type getTotalType(Combiner combiner, mlir::Type element);
  void require(mlir::Value condition, llvm::StringRef message);

  mlir::Value read(mlir::Value tensor, mlir::ValueRange position);
  /// An entry of a tensor of integers, as an index.
  mlir::Value readIndex(mlir::Value tensor, Sizes position);

  /// The sizes of an op's only result.
  llvm::SmallVector<Size> getResultSizes(mlir::Operation *op);
  /// A tensor with the entry that `body` gives for each position.
  mlir::Value generate(Sizes sizes, mlir::Type element,
                       llvm::function_ref<mlir::Value(Values position)> body);
  /// `body` runs only if the condition holds.
  mlir::Value ifElse(mlir::Value condition,
                     llvm::function_ref<mlir::Value()> body,
                     mlir::Value otherwise);
  Values loop(Size begin, Size end, mlir::ValueRange initial,
              llvm::function_ref<Values(mlir::Value, Values carried)> body);
  /// Passes a tensor through `body` once for each position, in row-major order.
  mlir::Value
  loopNest(Sizes sizes, mlir::Value tensor,
           llvm::function_ref<mlir::Value(Values position, mlir::Value)> body);

  /// A vector with what `body` makes of each position and the inputs' entries.
  mlir::Value
  mapVector(Size size, mlir::ValueRange inputs,
            llvm::function_ref<mlir::Value(mlir::Value, Values)> body);
  /// The table's rows at a vector of positions, or zeros for one out of range.
  mlir::Value pickRows(mlir::Value table, mlir::Value positions);
  /// Combines each row of `rows` into the table's row at its position, if any.
  mlir::Value combineRows(Combiner combiner, mlir::Value rows,
                          mlir::Value table, mlir::Value positions);
  mlir::Value sliceAlong(mlir::Value tensor, unsigned dim, Size begin,
                         Size length);
  /// For each of `total` entries its row: -1 before the first row, and the
  /// number of rows after the last.
  mlir::Value findRows(mlir::Value offsets, Size total);

  /// The first index and the length of piece `number` of `size` entries, which
  /// `axes` split one after another. The first of them may have `owners`.
  std::pair<Size, Size> findChunk(Size size, llvm::ArrayRef<Axis> axes,
                                  mlir::Value number,
                                  llvm::ArrayRef<int32_t> owners = {});
};

} // namespace serrate

#endif // SERRATE_LIB_IR_EXPANDER_H
