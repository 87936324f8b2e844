//===- Passes.h - Registration, the stages and their pipeline ---*- C++ -*-===//

#ifndef SERRATE_PASSES_H
#define SERRATE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace serrate {

#define GEN_PASS_DECL
#include "serrate/Passes.h.inc"

/// Adds Serrate's dialect, the upstream dialects that it shards, and their
/// rules.
void registerDialects(mlir::DialectRegistry &registry);

/// Makes the stages and `serrate-spmd` available by name.
void registerPasses();

/// Of the four stages, only propagation has options; see docs/passes.md.
using SpmdPipelineOptions = PropagatePassOptions;

/// Adds all four stages to a pass manager on modules.
void buildSpmdPipeline(mlir::OpPassManager &manager,
                       const SpmdPipelineOptions &options = {});

} // namespace serrate

#endif // SERRATE_PASSES_H
