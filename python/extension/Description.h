//===- Description.h - A partitioned module as data -------------*- C++ -*-===//
//
// The PyTorch back end reads this; serrate/_torch/graph/description.py has the
// fields. It is no stored format, and changes with the package.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_PYTHON_EXTENSION_DESCRIPTION_H
#define SERRATE_PYTHON_EXTENSION_DESCRIPTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace serrate::python {

/// Writes the module of the entry function as JSON, with numbers for its values
/// and with its axes resolved against the mesh.
mlir::LogicalResult writeDescription(mlir::func::FuncOp entry,
                                     llvm::raw_ostream &os);

} // namespace serrate::python

#endif // SERRATE_PYTHON_EXTENSION_DESCRIPTION_H
