//===- SizeAttributes.h - Attributes that follow the shard ------*- C++ -*-===//
//
// Smaller types are not enough for an op that repeats a size in an attribute:
//
//   "my.crop"(%x) <{ends = array<i64: 8, 4>}>
//       {serrate.rule = "i_->i_; ends=i_"}
//       : (tensor<8x16xf32>) -> tensor<8x4xf32>
//
// With i in two pieces, a device needs `ends = [4, 4]`. For a rule that says
// nothing of `ends`, see `Partition/StaleAttributes.h`.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_IR_SIZEATTRIBUTES_H
#define SERRATE_LIB_IR_SIZEATTRIBUTES_H

#include "serrate/IR/Rule.h"

namespace serrate {

/// The number of pieces that a factor is in.
using PieceCounter = llvm::function_ref<int64_t(unsigned factor)>;

int64_t countPieces(const DimRule &dim, PieceCounter countPiecesOf);

/// Empty for an op whose properties have no names.
mlir::DictionaryAttr getProperties(mlir::Operation *op);

/// An attribute or property of an op, registered or not; null if there is none.
mlir::Attribute findAttribute(mlir::Operation *op, llvm::StringRef name);

inline bool mentionsAttribute(const Rule &rule, mlir::StringAttr name) {
  return llvm::any_of(rule.attributes, [&](const SizeAttribute &sizes) {
    return sizes.name == name;
  });
}

/// The `value` of an op named `constant`, if all its elements are alike. It
/// takes the shape of the shard.
mlir::SplatElementsAttr findSplatValue(mlir::Operation *op);

/// The integers in an attribute, and in the arrays and dictionaries within it.
llvm::SmallVector<int64_t> getNumbers(mlir::Attribute attr);

/// Divides the numbers that the rule calls sizes, in a device's copy of its op.
mlir::LogicalResult divideSizeAttributes(mlir::Operation *local,
                                         const Rule &rule,
                                         PieceCounter countPieces);

} // namespace serrate

#endif // SERRATE_LIB_IR_SIZEATTRIBUTES_H
