//===- Volume.h - Products of a program's sizes -----------------*- C++ -*-===//
//
// An analysis that counts elements, bytes or multiply-adds leaves dynamic sizes
// as symbols. The bytes of `%x : tensor<?x8xf32>` are 32 times dimension 0 of
// %x. The cost model fills in each device's sizes, and the lowering those of
// the run.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_VOLUME_H
#define SERRATE_LIB_ANALYSIS_VOLUME_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Value.h"

namespace serrate {

/// The size of one dimension of a tensor. An index stands for itself, as the
/// width of an attention does for the length of a row.
struct Extent {
  mlir::Value tensor;
  unsigned dim = 0;
};

/// A number times some dynamic sizes. It is a double, which can't overflow.
struct Volume {
  double factor = 1;
  llvm::SmallVector<Extent, 1> extents = {};

  /// Multiplies it by a size, which joins the factor if it is static.
  void multiplyBy(Extent extent) {
    auto type = llvm::cast<mlir::ShapedType>(extent.tensor.getType());
    if (type.hasRank() && !type.isDynamicDim(extent.dim))
      factor *= static_cast<double>(type.getDimSize(extent.dim));
    else
      extents.push_back(extent);
  }

  friend Volume operator*(Volume left, const Volume &right) {
    left.factor *= right.factor;
    left.extents.append(right.extents);
    return left;
  }

  double evaluate(llvm::function_ref<double(Extent)> sizeOf) const {
    double product = factor;
    for (Extent extent : extents)
      product *= sizeOf(extent);
    return product;
  }
};

/// What a scalar, or an element of a tensor, takes in memory: `i1` a byte, and
/// `i24` four.
inline int64_t bytesPerElement(mlir::Type type) {
  mlir::Type element = mlir::getElementTypeOrSelf(type);
  if (auto complex = llvm::dyn_cast<mlir::ComplexType>(element))
    return 2 * bytesPerElement(complex.getElementType());
  unsigned bits = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
  return static_cast<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeil(bits, 8)));
}

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_VOLUME_H
