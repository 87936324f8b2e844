//===- Planner.h - From an annotated module to its plan ---------*- C++ -*-===//

#ifndef SERRATE_LIB_SOURCE_PLANNER_H
#define SERRATE_LIB_SOURCE_PLANNER_H

#include "Report/Plan.h"
#include "Source/ProvenanceTracker.h"

namespace serrate {

struct PlanOptions {
  Notation notation = Notation::DTensor;
  /// Whether to fill `Plan::details`, which only the picture needs.
  bool isDetailed = false;
  /// Gives the `host` hardware, for so many devices, this machine's figures.
  Hardware (*measureHost)(Hardware fixed, int64_t devices) = nullptr;
};

/// Partitions a module in place, and keeps what a plan needs of the earlier
/// stages. From then on the module may be cloned, but must not change.
class Planner {
public:
  explicit Planner(mlir::ModuleOp module) : module(module) {}

  /// Runs the stages that are missing, once. Remarks go to the plan, and other
  /// diagnostics to the context's handlers.
  mlir::LogicalResult partition();

  /// Plans the entry function, after partitioning if that has not been done.
  mlir::FailureOr<report::Plan> plan(const PlanOptions &options = {});

private:
  mlir::LogicalResult recordStages();
  Figure countPaddedFlops();

  mlir::ModuleOp module;
  /// The module as it was given, if it may have lost some padding since.
  mlir::OwningOpRef<mlir::ModuleOp> padded;
  std::optional<mlir::LogicalResult> outcome;
  std::vector<report::Remark> remarks;
  ProvenanceTracker tracker;
};

} // namespace serrate

#endif // SERRATE_LIB_SOURCE_PLANNER_H
