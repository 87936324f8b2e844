//===- Planner.cpp - From an annotated module to its plan -----------------===//

#include "Source/Planner.h"

#include "IR/Stage.h"
#include "IR/Target.h"
#include "Pipeline/Options.h"
#include "Source/Progress.h"
#include "Source/Source.h"
#include "serrate/IR/Ops.h"

using namespace mlir;

namespace serrate {

LogicalResult Planner::recordStages() {
  if (!module->hasAttr(stageAttrName) && !isSwitchedOn(module, "keep_padding"))
    padded = module.clone();
  if (failed(inferShapes(module)))
    return failure();
  WalkResult found = module.walk([](Operation *op) {
    return isa<AttentionOp, JaggedSelectOp, PaddedToJaggedOp>(op)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  if (!found.wasInterrupted())
    padded = nullptr;
  FailureOr<func::FuncOp> main = findEntry(module);
  if (failed(main))
    return failure();
  tracker.noteAnnotations(*main);
  if (failed(runStages(module, /*count=*/3)))
    return failure();

  FailureOr<Mesh> mesh = Mesh::of(*main);
  if (failed(mesh))
    return failure();
  tracker.record(*main, *mesh, getStage(module) == "partitioned");
  LogicalResult partitioned = partitionModule(module);
  tracker.finish(*main);
  return partitioned;
}

LogicalResult Planner::partition() {
  if (outcome)
    return *outcome;
  ScopedDiagnosticHandler handler(
      module.getContext(), [&](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
          return failure();
        remarks.push_back({report::describeLocation(diagnostic.getLocation()),
                           diagnostic.str()});
        return success();
      });
  return outcome.emplace(recordStages());
}

Figure Planner::countPaddedFlops() {
  OwningOpRef<ModuleOp> copy = padded->clone();
  // The user has not asked for this program, nor for its remarks.
  ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &) {});
  llvm::cantFail(setOptions(*copy, {"keep-padding"}));
  FailureOr<report::Plan> plan = Planner(*copy).plan();
  return succeeded(plan) ? plan->contractionFlops : std::nullopt;
}

FailureOr<report::Plan> Planner::plan(const PlanOptions &options) {
  if (failed(partition()))
    return failure();
  Progress::setStage("Counting bytes");
  func::FuncOp main = *findEntry(module);
  Mesh mesh = *Mesh::of(main);
  FailureOr<CostModel> model = CostModel::of(main, mesh);
  if (failed(model))
    return failure();
  if (model->isForHost() && options.measureHost)
    model->setHardware(
        options.measureHost(model->getHardware(), mesh.getDeviceCount()));
  report::Plan plan =
      report::makePlan(main, *model, options.notation, &tracker.getProvenance(),
                       options.isDetailed);
  plan.remarks = remarks;
  plan.paddedFlops = padded ? countPaddedFlops() : plan.contractionFlops;
  return plan;
}

} // namespace serrate
