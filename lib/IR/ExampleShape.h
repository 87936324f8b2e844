//===- ExampleShape.h - The sizes at which to plan --------------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_EXAMPLESHAPE_H
#define SERRATE_LIB_IR_EXAMPLESHAPE_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace serrate {

/// On an argument with dynamic sizes: a global shape that it may have. Only
/// plans and seeded inputs read it.
inline constexpr llvm::StringLiteral exampleShapeAttrName =
    "serrate.example_shape";

inline mlir::DenseI64ArrayAttr
getExampleShape(mlir::FunctionOpInterface function, unsigned argument) {
  return function.getArgAttrOfType<mlir::DenseI64ArrayAttr>(
      argument, exampleShapeAttrName);
}

inline bool hasExampleShapes(mlir::FunctionOpInterface function) {
  return llvm::any_of(llvm::seq(function.getNumArguments()), [&](unsigned at) {
    return static_cast<bool>(getExampleShape(function, at));
  });
}

} // namespace serrate

#endif // SERRATE_LIB_IR_EXAMPLESHAPE_H
