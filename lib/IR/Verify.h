//===- Verify.h - Checks that the dialect's ops share -----------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_VERIFY_H
#define SERRATE_LIB_IR_VERIFY_H

#include "serrate/IR/Ops.h"

namespace serrate {

/// The mesh of this name; reports an unknown one.
mlir::FailureOr<Mesh> requireMesh(mlir::Operation *user,
                                  mlir::FlatSymbolRefAttr name,
                                  ErrorEmitter emitError);

/// Checks a sharding or placements against the type that it annotates.
mlir::LogicalResult verifySharding(mlir::Operation *user, mlir::Attribute attr,
                                   mlir::Type type, ErrorEmitter emitError);

/// Checks that the combiner means something on the element type.
mlir::LogicalResult verifyCombiner(Combiner combiner, mlir::Type element,
                                   ErrorEmitter emitError);

/// Checks an op's operands by inferring its result, and the result against it.
mlir::LogicalResult verifyInferredShape(mlir::Operation *op);

} // namespace serrate

#endif // SERRATE_LIB_IR_VERIFY_H
