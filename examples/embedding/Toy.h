//===- Toy.h - The toy dialect ----------------------------------*- C++ -*-===//

#ifndef TOY_H
#define TOY_H

#include "serrate/IR/Rule.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "ToyDialect.h.inc"

#define GET_OP_CLASSES
#include "ToyOps.h.inc"

#endif // TOY_H
