//===- Propagate.cpp - Giving every tensor a sharding ---------------------===//

#include "Propagation/Propagate.h"

#include "IR/DeclaredRule.h"
#include "IR/Stage.h"
#include "Propagation/Groups.h"
#include "Propagation/LocalCallees.h"
#include "Propagation/Priorities.h"
#include "Propagation/Rewrite.h"
#include "Propagation/SplitSequences.h"
#include "Transforms/WrittenAttention.h"

using namespace mlir;

namespace serrate {
namespace {

class Propagator {
public:
  Propagator(ModuleOp module, AnalysisManager analyses,
             const PropagationOptions &options)
      : module(module), analyses(analyses), options(options), callees(module) {}

  LogicalResult run(const DenseSet<StringAttr> &called) {
    while (func::FuncOp function = callees.next())
      if (!function.isExternal() &&
          failed(propagate(function, called.contains(function.getNameAttr()))))
        return failure();
    callees.restoreNames();
    setStage(module, "propagated");
    return success();
  }

private:
  struct Problem {
    func::FuncOp function;
    const Mesh &mesh;
    const CostModel &model;
    const ConstraintRoles &roles;
    bool isCalled;
    bool mayFuse = true;
  };

  LogicalResult propagate(func::FuncOp function, bool isCalled) {
    FailureOr<Mesh> mesh = Mesh::of(function);
    if (failed(mesh))
      return failure();
    FailureOr<ConstraintRoles> roles =
        convertToConstraints(function, *mesh, analyses.getAnalysis<OpList>());
    if (failed(roles) || !mesh->getName())
      return roles;
    FailureOr<CostModel> model = CostModel::of(function, *mesh);
    if (failed(model))
      return failure();
    return solve({function, *mesh, *model, *roles, isCalled});
  }

  LogicalResult solve(Problem problem) {
    SizeAnalysis sizes(problem.function);
    Graph graph(problem.function, problem.mesh, problem.model);
    if (failed(graph.build(sizes, analyses.getAnalysis<OpList>(), problem.roles,
                           problem.isCalled)))
      return failure();
    Solution solution = solveByPriorities(graph);
    if (std::exchange(problem.mayFuse, false)) {
      FailureOr<size_t> fused =
          fuseAttention(module, findSplitSequences(solution));
      if (failed(fused))
        return failure();
      if (*fused > 0) {
        analyses.invalidate({});
        return solve(problem);
      }
    }
    if (options.improve && !problem.isCalled &&
        !problem.function->hasAttr(localOfAttrName))
      options.improve(solution, sizes);
    Explainer explainer(solution, options.notation);
    for (const Node &node : graph.nodes) {
      if (options.explains)
        explainer.remarkOnDecision(node);
      if (failed(explainer.reportMissingRule(node)))
        return failure();
    }
    if (failed(callees.redirectCalls(solution)))
      return failure();
    writeDecisions(solution, explainer);
    return success();
  }

  ModuleOp module;
  AnalysisManager analyses;
  const PropagationOptions &options;
  LocalCallees callees;
};

} // namespace

LogicalResult propagateModule(ModuleOp module, AnalysisManager analyses,
                              const PropagationOptions &options) {
  DenseSet<StringAttr> called =
      analyses.getAnalysis<OpList>().findCalledFunctions(module);
  return Propagator(module, analyses, options).run(called);
}

} // namespace serrate
