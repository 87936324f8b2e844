//===- Options.h - What a caller asks of the lowering -----------*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_OPTIONS_H
#define SERRATE_LIB_LOWERING_OPTIONS_H

#include "Analysis/Storage.h"

namespace serrate {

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
