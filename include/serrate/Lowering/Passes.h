//===- Passes.h - The pass that lowers to LLVM ------------------*- C++ -*-===//

#ifndef SERRATE_LOWERING_PASSES_H
#define SERRATE_LOWERING_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

#include <cstdint>

namespace serrate {

enum class Target : std::uint8_t { Cpu, Cuda };

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "serrate/Lowering/Passes.h.inc"

} // namespace serrate

#endif // SERRATE_LOWERING_PASSES_H
