//===- Propagate.h - Giving every tensor a sharding -------------*- C++ -*-===//

#ifndef SERRATE_LIB_PROPAGATION_PROPAGATE_H
#define SERRATE_LIB_PROPAGATION_PROPAGATE_H

#include "Propagation/Solution.h"
#include "serrate/IR/Notation.h"

#include "mlir/Pass/AnalysisManager.h"

namespace serrate {

struct PropagationOptions {
  /// Whether each decision gets a remark, and how those write shardings.
  bool explains = false;
  Notation notation = Notation::Serrate;
  /// May change the sweeps' solution of a function that nothing calls.
  llvm::function_ref<void(Solution &, SizeAnalysis &)> improve = nullptr;
};

/// What `serrate-propagate` does once the module has its target.
mlir::LogicalResult propagateModule(mlir::ModuleOp module,
                                    mlir::AnalysisManager analyses,
                                    const PropagationOptions &options = {});

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_PROPAGATE_H
