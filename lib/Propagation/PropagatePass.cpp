//===- PropagatePass.cpp - Giving every tensor a sharding -----------------===//

#include "IR/Stage.h"
#include "Propagation/Rewrite.h"
#include "Propagation/Sweeps.h"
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
    if (failed(refusePartitioned(module)))
      return signalPassFailure();
    DenseSet<StringAttr> called = findCalledFunctions(module);
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal() &&
          failed(propagate(function, called.contains(function.getNameAttr()),
                           *style)))
        return signalPassFailure();
    setStage(module, "propagated");
  }

  LogicalResult propagate(func::FuncOp function, bool isCalled,
                          Notation style) {
    FailureOr<Mesh> mesh = Mesh::of(function);
    if (failed(mesh) || !mesh->getName())
      return mesh;
    Graph graph(function, *mesh);
    if (failed(graph.build()))
      return failure();
    // A call has no rule, so it passes and gets whole tensors.
    if (isCalled)
      for (Node &node : graph.nodes)
        if (node.kind == Node::Argument ||
            (node.kind == Node::Pinned && node.resultCount == 0))
          node.pin = graph.layouts.fill(
              node.pin, graph.layouts.whole(node.pin->dims.size()));
    decideLayouts(graph);
    Explainer explainer(graph, style);
    for (const Node &node : graph.nodes) {
      if (explain)
        explainer.remarkOnDecision(node);
      explainer.remarkOnMissingRule(node);
    }
    writeDecisions(graph, explainer);
    return success();
  }
};

} // namespace
} // namespace serrate
