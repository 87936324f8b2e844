//===- Footprints.cpp - The time and memory of a node ---------------------===//

#include "Propagation/Footprints.h"

#include "Analysis/Contraction.h"

using namespace mlir;

namespace serrate {

Footprints::Footprints(const Graph &graph, SizeAnalysis &sizes)
    : graph(graph), sizes(sizes) {
  storage.add(graph.function);
  int end = static_cast<int>(graph.nodes.size()), now = 0;
  DenseMap<Operation *, int> nodeOf;
  for (const Node &node : graph.nodes)
    if (node.kind == Node::Argument)
      lifespans.push_back(
          {graph.idOf(node), getShardBytes(graph.resultOf(node).type), 0, end});
    else if (node.resultCount > 0 && !graph.isDeferred(node))
      nodeOf.try_emplace(node.op, graph.idOf(node));
  DenseMap<unsigned, size_t> open;
  for (const MemoryEvent &event : storage.getEvents(graph.function)) {
    if (event.kind == MemoryEvent::Kind::Start) {
      now = nodeOf.lookup_or(event.op, now);
    } else if (event.kind == MemoryEvent::Kind::Allocate && end > 0) {
      const PlannedBuffer &buffer = storage.getBuffers()[event.buffer];
      open[event.buffer] = lifespans.size();
      lifespans.push_back({nodeOf.lookup_or(buffer.maker, now),
                           buffer.bytes.evaluate([&](Extent each) {
                             return sizes.getPlannedSize(each);
                           }),
                           now, end});
    } else if (auto found = open.find(event.buffer);
               event.kind == MemoryEvent::Kind::Free && found != open.end()) {
      lifespans[found->second].end = now + 1;
    }
  }
  llvm::erase_if(lifespans, [&](const Lifespan &each) {
    return graph.nodes[each.node].resultCount == 0 ||
           graph.isDeferred(graph.nodes[each.node]);
  });
}

static double getShare(const TensorNode &tensor, Layout layout) {
  return getShardBytes(tensor.type, layout->dims) /
         std::max(getShardBytes(tensor.type), 1.0);
}

double Footprints::getHeldShare(const Node &node,
                                const Alternative &alternative) const {
  // A pending sum is scattered as soon as it is complete.
  Layout layout = alternative.results[0];
  return getShare(graph.resultOf(node), layout) /
         static_cast<double>(getGroupSize(layout->partial));
}

double Footprints::getSeconds(const Solution &solution, const Node &node,
                              const Alternative &alternative) const {
  if (!storage.isLive(node.op))
    return 0;
  double wholeBytes = 0, ownBytes = 0, unevenness = 1;
  auto add = [&](const TensorNode &tensor, Layout layout) {
    wholeBytes += getShardBytes(tensor.type);
    ownBytes += getShardBytes(tensor.type, layout->dims);
    double scaled = getShare(tensor, layout);
    for (const Split &split : layout->dims)
      scaled *= static_cast<double>(getGroupSize(split.getDividingAxes()));
    unevenness = std::max(unevenness, scaled);
  };
  for (auto [use, need] : llvm::zip(graph.usesOf(node), alternative.needs))
    if (!use.isShapeOnly() && !graph.tensorOf(use).isDeferred())
      add(graph.tensorOf(use), need);
  for (auto [result, layout] :
       llvm::zip(graph.resultsOf(node), alternative.results))
    add(result, layout);
  StrategyCosts own = solution.getOwnCosts(node, alternative.choice);
  double share =
      unevenness * static_cast<double>(own.turns) /
      static_cast<double>(countSharingDevices(*alternative.choice.assignment));

  auto sizeOf = [&](Extent each) { return sizes.getPlannedSize(each); };
  Workload work = storage.getWorkload(node.op, sizeOf);
  Computation computation{.flops = own.flops,
                          .bytes =
                              work.bytes * ownBytes / std::max(wholeBytes, 1.0),
                          .elementwiseFlops = work.instructions * share,
                          .launches = work.kernels};
  if (node.useCount > 0)
    computation.element = graph.operandOf(node).type.type.getElementType();
  if (node.rule->work == Work::Contraction) {
    computation.elementwiseFlops = 0;
    for (const Volume &products : countMultiplyAdds(node.op))
      computation.flops += 2 * products.evaluate(sizeOf) * share;
  }
  return graph.model.compute(computation).seconds() +
         graph.model.sends(own).seconds();
}

double Footprints::getSeconds(SizedType type, Layout from, Layout to) {
  if (from == to)
    return 0;
  auto [entry, isNew] = reshards.try_emplace({type, from, to}, 0);
  if (!isNew)
    return entry->second;
  double sending = graph.model.reshard(type, *from, *to).seconds();
  // A slice is a view. Anything else stores what might have been fused.
  bool isStored = sending > 0 || !to->partial.empty();
  double bytes =
      getShardBytes(type, from->dims) + getShardBytes(type, to->dims);
  constexpr double leastSeconds = 1e-8;
  return entry->second =
             sending + (isStored
                            ? graph.model.compute({.bytes = bytes}).seconds()
                            : leastSeconds);
}

} // namespace serrate
