//===- EntryChoice.h - Which function is the program ------------*- C++ -*-===//

#ifndef SERRATE_LIB_SOURCE_ENTRYCHOICE_H
#define SERRATE_LIB_SOURCE_ENTRYCHOICE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace serrate {

/// @main, or else the only public function. It has a body.
mlir::FailureOr<mlir::func::FuncOp> findEntry(mlir::ModuleOp module);

/// Makes the function called `name`, or the default one, the only public
/// function and the one that `findEntry` gives. Erases the functions and
/// globals that it does not need.
mlir::LogicalResult chooseEntry(mlir::ModuleOp module,
                                std::optional<llvm::StringRef> name);

/// `@forward`
std::string describeFunction(mlir::func::FuncOp function);

} // namespace serrate

#endif // SERRATE_LIB_SOURCE_ENTRYCHOICE_H
