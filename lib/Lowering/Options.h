//===- Options.h - What a caller asks of the lowering -----------*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_OPTIONS_H
#define SERRATE_LIB_LOWERING_OPTIONS_H

#include <cstddef>
#include <vector>

namespace serrate {

struct StoredDimension {
  size_t dimension;
  /// Whether the caller gives its stride. If not, the stride is the size times
  /// the stride of the next stored dimension, or 1 for the last.
  bool hasGivenStride = false;
};

/// The dimensions of an argument as they lie in memory, the outermost first.
/// With `?` for a given stride, these are layouts of a matrix:
///
///   0:1    row-major
///   1:0    the transpose of a row-major matrix
///   0?:1   some columns of a wider row-major matrix
///
/// An empty layout stands for the row-major one.
using ArgumentLayout = std::vector<StoredDimension>;

/// Ways to call an entry point that are no part of the ABI, so that only code
/// which is compiled for this process may have them. They are for the CPU.
struct CallOptions {
  /// Whether loops and calls watch for SerrateContext::isInterrupted.
  bool isInterruptible = false;
  /// For the leading arguments. If any of them has a given stride, the entry
  /// point takes one more argument, whose data is all such strides as int64_t,
  /// by argument and then from the innermost dimension to the outermost.
  std::vector<ArgumentLayout> layouts;
};

} // namespace serrate

#endif // SERRATE_LIB_LOWERING_OPTIONS_H
