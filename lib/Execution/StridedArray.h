//===- StridedArray.h - Shards as views of a caller's array -----*- C++ -*-===//
//
// A program is compiled for one layout of each argument. A shard that has this
// layout within the caller's array is read there, and any other is copied.
//
// The right half of a row-major 4x6 matrix has the layout 0?:1. Its view starts
// at element 3, and is given the stride 6. A copy is given the stride 3.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_EXECUTION_STRIDEDARRAY_H
#define SERRATE_LIB_EXECUTION_STRIDEDARRAY_H

#include "Arrays/Array.h"
#include "Lowering/Options.h"
#include "Runtime/Signature.h"

#include "llvm/ADT/SmallVector.h"

namespace serrate {

/// A caller's array, in any order.
struct StridedArray {
  ArrayType type;
  /// These count elements, and may be zero or negative.
  std::vector<int64_t> strides;
  /// Element [0, ..., 0].
  std::shared_ptr<void> data;
};

/// A box of elements in some layout, as an entry point takes it.
struct ShardView {
  void *data = nullptr;
  /// The layout's given strides, the innermost first.
  llvm::SmallVector<int64_t, 2> strides;
};

/// The layout that the shards of `example` have where they lie, but for a
/// stride of 1 in the innermost dimension, which loops and BLAS need for speed.
/// It is never empty, unless the array is a scalar.
ArgumentLayout chooseLayout(const runtime::Port &port,
                            const StridedArray &example);
ArgumentLayout getRowMajorLayout(size_t rank);

/// The box where it lies in `whole`, if it is aligned and has the layout there.
std::optional<ShardView> viewBox(const StridedArray &whole,
                                 const layout::Box &box,
                                 const ArgumentLayout &stored);

/// Copies the box to `output`, in the layout and without gaps.
ShardView packBox(const StridedArray &whole, const layout::Box &box,
                  const ArgumentLayout &stored, void *output);

/// The reverse of `packBox`.
void unpackBox(const StridedArray &whole, const layout::Box &box,
               const ArgumentLayout &stored, const void *input);

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_STRIDEDARRAY_H
