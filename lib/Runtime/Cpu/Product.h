//===- Product.h - One matrix product on one thread -------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CPU_PRODUCT_H
#define SERRATE_LIB_RUNTIME_CPU_PRODUCT_H

#include "Runtime/Cpu/Isa.h"

#include <algorithm>
#include <cstddef>
#include <span>

namespace serrate::runtime::cpu {

template <typename T>
struct Matrix {
  T *data;
  int64_t rows, columns;
  int64_t rowStride, columnStride;

  Matrix transposed() const {
    return {data, columns, rows, columnStride, rowStride};
  }
  Matrix sliceRows(int64_t begin, int64_t count) const {
    return {data + begin * rowStride, std::min(count, rows - begin), columns,
            rowStride, columnStride};
  }
  Matrix sliceColumns(int64_t begin, int64_t count) const {
    return transposed().sliceRows(begin, count).transposed();
  }
  bool isRowMajor() const {
    return (columns == 1 || columnStride == 1) &&
           (rows == 1 || rowStride >= columns);
  }
};

/// Room for packed operands: what the first cache holds, and what large
/// products want.
inline constexpr size_t kSmallProductRoom = 32 << 10;
inline constexpr size_t kLargeProductRoom = 1120 << 10;

/// A product of up to so many rows reads b where it lies.
inline constexpr int64_t kFewRows = 16;

/// c = a b, or with `accumulate` c + a b, for floats or doubles. The entries of
/// a row of c are adjacent. `room` is aligned to a line, and of a size above.
template <typename T>
SERRATE_EXPORT void multiply(IsaKind isa, Matrix<const T> a, Matrix<const T> b,
                             Matrix<T> c, bool accumulate,
                             std::span<std::byte> room);

} // namespace serrate::runtime::cpu

#endif // SERRATE_LIB_RUNTIME_CPU_PRODUCT_H
