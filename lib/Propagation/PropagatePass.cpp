//===- PropagatePass.cpp - Giving every tensor a sharding -----------------===//

#include "IR/DeclaredRule.h"
#include "IR/ForeignAnnotations.h"
#include "IR/Stage.h"
#include "Propagation/Groups.h"
#include "Propagation/LocalCallees.h"
#include "Propagation/Priorities.h"
#include "Propagation/Rewrite.h"
#include "Propagation/SplitSequences.h"
#include "Transforms/WrittenAttention.h"
#include "serrate/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_PROPAGATEPASS
#include "serrate/Passes.h.inc"

namespace {

struct PropagatePass : impl::PropagatePassBase<PropagatePass> {
  using PropagatePassBase::PropagatePassBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<Notation> style = symbolizeNotation(notation);
    if (!style) {
      emitError(module.getLoc())
          << "unknown notation '" << notation.getValue()
          << "'; expected serrate, dtensor, paddle or jax";
      return signalPassFailure();
    }
    auto &ops = getAnalysis<OpList>();
    if (failed(refusePartitioned(module)) ||
        failed(refuseForeignAnnotations(ops)) || failed(recordTarget(module)))
      return signalPassFailure();
    DenseSet<StringAttr> called = ops.findCalledFunctions(module);
    LocalCallees callees(module);
    while (func::FuncOp function = callees.next())
      if (!function.isExternal() &&
          failed(propagate(function, called.contains(function.getNameAttr()),
                           *style, callees)))
        return signalPassFailure();
    callees.restoreNames();
    setStage(module, "propagated");
  }

  /// Options replace the fields that the module has.
  LogicalResult recordTarget(ModuleOp module) {
    Builder builder(module);
    NamedAttrList fields(module->getAttrOfType<DictionaryAttr>(targetAttrName));
    if (!collectives.empty()) {
      SmallVector<StringRef> names(collectives.begin(), collectives.end());
      llvm::erase(names, "none");
      fields.set("collectives", builder.getStrArrayAttr(names));
    }
    NamedAttrList costs;
    for (StringRef entry : axisCosts) {
      auto [axis, number] = entry.rsplit('=');
      double cost = 0;
      if (axis.empty() || number.getAsDouble(cost))
        return emitError(module.getLoc())
               << "expected a cost such as data=4, but got '" << entry << "'";
      costs.set(axis, builder.getF64FloatAttr(cost));
    }
    if (!costs.empty())
      fields.set("axis_costs", costs.getDictionary(&getContext()));
    if (staticShapes)
      fields.set("static_shapes", builder.getUnitAttr());
    if (strict)
      fields.set("strict", builder.getUnitAttr());
    if (fields.empty())
      return success();
    DictionaryAttr target = fields.getDictionary(&getContext());
    module->setAttr(targetAttrName, target);
    return verifyTarget(module, target, [&] {
      return emitError(module.getLoc()) << "in the target's options: ";
    });
  }

  LogicalResult propagate(func::FuncOp function, bool isCalled, Notation style,
                          LocalCallees &callees) {
    FailureOr<Mesh> mesh = Mesh::of(function);
    if (failed(mesh))
      return failure();
    auto &ops = getAnalysis<OpList>();
    FailureOr<ConstraintRoles> roles =
        convertToConstraints(function, *mesh, ops);
    if (failed(roles) || !mesh->getName())
      return roles;
    FailureOr<CostModel> model = CostModel::of(function, *mesh);
    if (failed(model))
      return failure();
    return solve({function, *mesh, *model, *roles, isCalled}, style, callees);
  }

  struct Problem {
    func::FuncOp function;
    const Mesh &mesh;
    const CostModel &model;
    const ConstraintRoles &roles;
    bool isCalled;
    bool mayFuse = true;
  };

  LogicalResult solve(Problem problem, Notation style, LocalCallees &callees) {
    SizeAnalysis sizes(problem.function);
    Graph graph(problem.function, problem.mesh, problem.model);
    if (failed(graph.build(sizes, getAnalysis<OpList>(), problem.roles,
                           problem.isCalled)))
      return failure();
    Solution solution = solveByPriorities(graph);
    if (std::exchange(problem.mayFuse, false)) {
      FailureOr<size_t> fused =
          fuseAttention(getOperation(), findSplitSequences(solution));
      if (failed(fused))
        return failure();
      if (*fused > 0) {
        getAnalysisManager().invalidate({});
        return solve(problem, style, callees);
      }
    }
    Explainer explainer(solution, style);
    for (const Node &node : graph.nodes) {
      if (explain)
        explainer.remarkOnDecision(node);
      if (failed(explainer.reportMissingRule(node)))
        return failure();
    }
    if (failed(callees.redirectCalls(solution)))
      return failure();
    writeDecisions(solution, explainer);
    return success();
  }
};

} // namespace
} // namespace serrate
