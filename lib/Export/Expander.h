//===- Expander.h - Serrate's ops, written in upstream's --------*- C++ -*-===//
//
// Most results are a formula of their own position, which needs no loop that
// carries a tensor:
//
//   %rows = serrate.gather %table[%ids] dims [-1, 1] index_dims [0]
//
// becomes
//
//   %rows = linalg.generic ... {
//     %id = tensor.extract %ids[%i]
//     scf.if %isInside { tensor.extract %table[%id, %j] } else { %zero }
//   }
//
// An expansion writes only to tensors that it has made. Bufferization relies on
// that, since it does not analyse the ops that appear while it runs.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_EXPORT_EXPANDER_H
#define SERRATE_LIB_EXPORT_EXPANDER_H

#include "IR/Builders.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace serrate {

/// Loops, branches and arithmetic on single entries.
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

  /// The first index and the length of piece `number` of `size` entries, which
  /// `axes` split one after another.
  std::pair<Size, Size> findChunk(Size size, llvm::ArrayRef<Axis> axes,
                                  mlir::Value number);
};

/// Whether `expand` takes the op.
bool isExpandable(mlir::Operation *op);
/// Builds the op's results from upstream's ops and `serrate.coordinate`.
Expander::Values expand(mlir::Operation *op, mlir::OpBuilder &builder);

Expander::Values expandJagged(mlir::Operation *op, Expander &emit);

/// Lets upstream's one-shot bufferization take Serrate's ops.
void registerBufferization(mlir::DialectRegistry &registry);

} // namespace serrate

#endif // SERRATE_LIB_EXPORT_EXPANDER_H
