//===- LoopRevisions.cpp - What loops should carry ------------------------===//

#include "Propagation/LoopRevisions.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

bool splitCarried(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  if (graph.flows.empty())
    return false;
  std::vector<Layout> demands(graph.tensors.size());
  DenseMap<int, Layout> finer;
  auto addDemand = [&](const TensorNode &tensor, Layout layout) {
    Layout &demand = demands[graph.idOf(tensor)];
    demand = demand ? graph.layouts.meet(demand, layout) : layout;
  };
  for (const Node &node : llvm::reverse(graph.nodes)) {
    if (graph.isDeferred(node))
      continue;
    if (node.kind == Node::FlowTarget &&
        isa<BlockArgument>(graph.resultOf(node).value)) {
      Layout have = solution.layoutOf(graph.resultOf(node));
      Layout demand = demands[node.firstResult];
      if (demand && solution.cuts.isAvailable(*demand, node.op) &&
          graph.layouts.extend(have, demand) != have)
        hints.carried[node.flow] = finer[node.flow] =
            graph.layouts.extend(have, demand);
    }
    for (const Use &use : graph.usesOf(node)) {
      const TensorNode &tensor = graph.tensorOf(use);
      bool isPassedOn = node.kind == Node::FlowSource &&
                        graph.nodes[tensor.producer].flow == node.flow;
      if (!use.isShapeOnly() && !isPassedOn)
        solution.forEachSource(
            tensor, finer.lookup_or(node.flow, solution.shownNeedOf(node, use)),
            addDemand);
    }
  }
  return !finer.empty();
}

/// The layout of a pending tensor in a loop that this one is made from, in a
/// few steps of which each has one user.
static Layout findPending(const Solution &solution, const TensorNode &tensor,
                          Operation *loop, int steps) {
  const Graph &graph = solution.getGraph();
  const Node &node = graph.nodes[tensor.producer];
  if (node.kind != Node::Ruled || tensor.useCount != 1 || steps == 0 ||
      !loop->isAncestor(node.op))
    return nullptr;
  if (!solution.layoutOf(tensor)->partial.empty())
    return solution.layoutOf(tensor);
  for (const Use &use : graph.usesOf(node))
    if (Layout found =
            findPending(solution, graph.tensorOf(use), loop, steps - 1))
      return found;
  return nullptr;
}

bool carryPending(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  size_t known = hints.carriedPending.size();
  auto forEachSource = [&](function_ref<Layout(const Node &)> find) {
    for (const Node &node : graph.nodes)
      if (node.kind == Node::FlowSource &&
          isa<LoopLikeOpInterface>(graph.flows[node.flow].op))
        if (Layout pending = find(node))
          hints.carriedPending.try_emplace(node.flow, pending);
  };
  if (graph.flows.empty())
    return false;
  constexpr int maxSteps = 4;
  forEachSource([&](const Node &node) {
    return findPending(solution, graph.operandOf(node),
                       graph.flows[node.flow].op, maxSteps);
  });
  // A while loop passes it on from its condition to its body.
  forEachSource([&](const Node &node) {
    const Node &from = graph.nodes[graph.operandOf(node).producer];
    return from.kind == Node::FlowTarget
               ? hints.carriedPending.lookup(from.flow)
               : nullptr;
  });
  return hints.carriedPending.size() > known;
}

/// What a loop carries, other than tensors of which it only writes slices.
static double countStateBytes(scf::ForOp loop) {
  double bytes = 0;
  for (Value state : loop.getRegionIterArgs())
    if (auto type = dyn_cast<RankedTensorType>(state.getType());
        type &&
        !llvm::all_of(state.getUsers(), llvm::IsaPred<tensor::InsertSliceOp>))
      bytes += getShardBytes(type);
  return bytes;
}

bool splitAcrossSlices(const Solution &solution, Hints &hints) {
  const Graph &graph = solution.getGraph();
  bool found = false;
  if (graph.flows.empty())
    return false;
  for (const Node &node : graph.nodes) {
    auto slice = dyn_cast_if_present<tensor::ExtractSliceOp>(node.op);
    auto loop = slice ? dyn_cast<scf::ForOp>(slice->getParentOp()) : nullptr;
    if (!loop || node.kind != Node::Ruled ||
        !loop.isDefinedOutsideOfLoop(slice.getSource()))
      continue;
    const TensorNode &source = graph.operandOf(node);
    Sharding moved = *solution.layoutOf(source);
    ArrayRef<int64_t> shape = source.type.planned.getShape();
    if (shape.size() < 2 || slice.getStaticSizes()[0] != 1 ||
        moved.dims[0].isWhole() || !moved.dims[1].isChunked() ||
        !moved.partial.empty())
      continue;
    SmallVector<Axis, 2> axes = std::exchange(moved.dims[0], {}).axes;
    moved.dims[1].axes.append(axes);
    // Else it is cheaper for the devices to take turns, and pass the state on.
    if (shape[1] >= getGroupSize(moved.dims[1].axes) &&
        countStateBytes(loop) * static_cast<double>(getGroupSize(axes)) >
            getShardBytes(source.type, moved.dims))
      found |=
          hints.offers.try_emplace(graph.idOf(source), graph.layouts.get(moved))
              .second;
  }
  return found;
}

} // namespace serrate
