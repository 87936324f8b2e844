//===- Builders.h - Shorthand for the ops that stages emit ------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_BUILDERS_H
#define SERRATE_LIB_IR_BUILDERS_H

#include "serrate/IR/Attributes.h"

#include "mlir/IR/Builders.h"

namespace serrate {

inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType()).getShape();
}

inline bool isDynamicTensor(mlir::Type type) {
  auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

/// The value that leaves others unchanged under `combiner`.
mlir::TypedAttr getIdentity(Combiner combiner, mlir::Type element);

/// The combiner that a scalar op is, if any.
std::optional<Combiner> getCombiner(mlir::Operation *scalarOp);

/// The constant in every element of a tensor, or in a scalar; else null.
mlir::TypedAttr getSplatValue(mlir::Value value);

/// Whether `getSplatValue` finds the combiner's identity.
bool isIdentity(mlir::Value value, Combiner combiner);

/// Emits ops at one location, folding what is constant.
class OpEmitter {
public:
  using Size = mlir::OpFoldResult;
  using Sizes = llvm::ArrayRef<Size>;
  using Body = llvm::function_ref<mlir::Value(OpEmitter &, mlir::ValueRange)>;

  OpEmitter(mlir::OpBuilder &builder, mlir::Location loc)
      : builder(builder), loc(loc) {}

  template <typename Op, typename... Args>
  Op create(Args &&...args) {
    return Op::create(builder, loc, std::forward<Args>(args)...);
  }

  Size index(int64_t value) { return builder.getIndexAttr(value); }
  mlir::Value value(Size size);
  Size add(Size a, Size b);
  Size subtract(Size a, Size b);
  Size multiply(Size a, Size b);
  /// `size`, limited to `[0, limit]`.
  Size clamp(Size size, Size limit);
  mlir::Value equal(Size a, Size b);
  mlir::Value less(Size a, Size b);

  /// Converts between integer and index types; integers are signed.
  mlir::Value convert(mlir::Value scalar, mlir::Type type);
  mlir::Value identity(Combiner combiner, mlir::Type element);
  mlir::Value combine(Combiner combiner, mlir::Value a, mlir::Value b);

  llvm::SmallVector<Size> sizesOf(mlir::Value tensor);
  mlir::Value cast(mlir::Value tensor, mlir::Type type);
  mlir::Value empty(Sizes sizes, mlir::Type element);
  mlir::Value fill(Sizes sizes, mlir::Value scalar);
  /// Unit strides unless given; never drops dimensions.
  mlir::Value slice(mlir::Value tensor, Sizes offsets, Sizes sizes,
                    Sizes strides = {});
  mlir::Value insertSlice(mlir::Value part, mlir::Value tensor, Sizes offsets,
                          Sizes strides = {});
  /// Inserts, or removes, the dimensions of size 1 at these positions.
  mlir::Value addUnitDims(mlir::Value tensor, llvm::ArrayRef<int64_t> dims);
  mlir::Value dropUnitDims(mlir::Value tensor, llvm::ArrayRef<int64_t> dims);

  /// A parallel `linalg.generic` over `sizes`. Each input is read through its
  /// map, or at the result's index if `maps` is empty.
  mlir::Value map(Sizes sizes, mlir::Type element, mlir::ValueRange inputs,
                  llvm::ArrayRef<mlir::AffineMap> maps, Body body);

  /// Combines `body` of the entries along `dim`, starting from the identity.
  mlir::Value reduce(mlir::Value input, unsigned dim, Combiner combiner,
                     mlir::Type element, Body body);

  /// Combines into each entry of `tensor` the entry of `operand`, which lacks
  /// dimension `dim`.
  mlir::Value combineAlong(mlir::Value tensor, unsigned dim, Combiner combiner,
                           mlir::Value operand);

  mlir::OpBuilder &builder;
  mlir::Location loc;
};

} // namespace serrate

#endif // SERRATE_LIB_IR_BUILDERS_H
