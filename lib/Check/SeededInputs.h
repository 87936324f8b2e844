//===- SeededInputs.h - Valid random inputs for a program -------*- C++ -*-===//

#ifndef SERRATE_LIB_CHECK_SEEDEDINPUTS_H
#define SERRATE_LIB_CHECK_SEEDEDINPUTS_H

#include "Arrays/Array.h"

#include "mlir/IR/BuiltinOps.h"

namespace serrate {

/// Inputs for a program: rows that fill their values, indices within their
/// tables, and weights that keep activations near 1. An element depends only on
/// the seed and its position, so a device can make its own shard alone. Null
/// after a diagnostic.
std::unique_ptr<ArraySource> makeSeededInputs(mlir::ModuleOp module,
                                              uint64_t seed);

} // namespace serrate

#endif // SERRATE_LIB_CHECK_SEEDEDINPUTS_H
