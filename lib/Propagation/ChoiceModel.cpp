//===- ChoiceModel.cpp - A graph as the solver's problem ------------------===//

#include "Propagation/ChoiceModel.h"

#include "Propagation/Repeats.h"
#include "Propagation/Sweeps.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace serrate {

/// The solver takes a cost of 1 to be small.
static constexpr double costPerSecond = 1e9;

ChoiceModel::ChoiceModel(const Solution &solution, Footprints &footprints,
                         ArrayRef<Axis> axes)
    : solution(solution), graph(solution.getGraph()), footprints(footprints),
      variableOf(graph.nodes.size()) {
  addVariables(AlternativeLister(solution, axes));
  addReshards();
  addHoldings();
}

/// The argument that an undecided result is the new value of. The next call
/// takes the one for the other, so they must lie alike.
static std::optional<int> findUpdatedArgument(const Graph &graph,
                                              const Node &node) {
  if (node.kind != Node::Annotated || node.resultCount > 0 ||
      node.annotation !=
          graph.layouts.undecided(graph.operandOf(node).getRank()))
    return std::nullopt;
  func::FuncOp function = graph.function;
  auto number = function.getResultAttrOfType<IntegerAttr>(
      graph.uses[node.firstUse].operand->getOperandNumber(), updatesAttrName);
  if (!number)
    return std::nullopt;
  auto found =
      llvm::partition_point(graph.tensors, [&](const TensorNode &each) {
        auto argument = dyn_cast<BlockArgument>(each.value);
        return graph.nodes[each.producer].kind == Node::Argument &&
               argument.getArgNumber() < number.getInt();
      });
  if (found == graph.tensors.end() ||
      found->value != function.getArgument(number.getInt()) ||
      found->type.type != graph.operandOf(node).type.type)
    return std::nullopt;
  return found->producer;
}

void ChoiceModel::addVariables(const AlternativeLister &lister) {
  std::vector<int> firsts = findRepeats(solution, lister);
  DenseMap<int, int> firstOfFlow;
  auto offered = [&](const TensorNode &tensor) {
    return tensor.isDeferred()
               ? SmallVector<Layout>()
               : llvm::to_vector<6>(lists[getProducerPort(tensor).list]);
  };
  // By a variable's first node, how often all its nodes run.
  llvm::MapVector<int, double> runs;
  std::vector<int> owners;
  for (const Node &node : graph.nodes) {
    if (graph.isDeferred(node))
      continue;
    int id = graph.idOf(node), first = firsts[id];
    if (node.flow != none)
      first = firstOfFlow.try_emplace(node.flow, id).first->second;
    else if (std::optional<int> argument = findUpdatedArgument(graph, node);
             argument &&
             llvm::all_of(
                 solution.layoutOf(graph.resultOf(graph.nodes[*argument]))
                     ->dims,
                 [](const Split &split) { return !split.fenceposts; }))
      first = *argument;
    else if (node.kind == Node::Annotated && node.resultCount == 0)
      first = id;
    if (first == id) {
      alternatives.push_back(lister.list(node, offered));
      owners.push_back(id);
    }
    variableOf[id] = first == id ? alternatives.size() - 1 : variableOf[first];
    runs[owners[variableOf[id]]] +=
        node.kind == Node::Ruled ? countRuns(node.op->getParentRegion()) : 0;
  }
  for (auto [id, count] : runs) {
    std::vector<double> &costs = problem.nodes.emplace_back().costs;
    // Of two that are as good, the solution's own stays.
    for (const Alternative &each : alternatives[variableOf[id]])
      costs.push_back((costs.empty() ? 0 : 1) +
                      (count == 0 ? 0
                                  : count * costPerSecond *
                                        footprints.getSeconds(
                                            solution, graph.nodes[id], each)));
  }
}

ChoiceModel::Port ChoiceModel::makePort(const Node &node,
                                        std::vector<Layout> layouts) {
  auto [entry, isNew] = listNumbers.try_emplace(layouts, lists.size());
  if (isNew)
    lists.push_back(std::move(layouts));
  return {variableOf[graph.idOf(node)], entry->second, graph.idOf(node)};
}

ChoiceModel::Port ChoiceModel::getProducerPort(const TensorNode &tensor) {
  const Node &node = graph.nodes[tensor.producer];
  std::vector<Layout> layouts;
  for (const Alternative &each : alternatives[variableOf[tensor.producer]])
    layouts.push_back(each.results[graph.idOf(tensor) - node.firstResult]);
  return makePort(node, std::move(layouts));
}

/// By tensor. What reads a deferred tensor reads its sources.
std::vector<SmallVector<ChoiceModel::Port, 1>> ChoiceModel::findReaders() {
  std::vector<SmallVector<Port, 1>> readers(graph.tensors.size());
  for (const Node &node : graph.nodes) {
    if (graph.isDeferred(node))
      continue;
    size_t variable = variableOf[graph.idOf(node)];
    for (auto [at, use] : llvm::enumerate(graph.usesOf(node))) {
      const TensorNode &tensor = graph.tensorOf(use);
      if (use.isShapeOnly() || tensor.isConstant)
        continue;
      SmallVector<std::pair<int, std::vector<Layout>>, 1> sources;
      for (auto [each, cost] : llvm::zip_equal(alternatives[variable],
                                               problem.nodes[variable].costs)) {
        Layout need = each.needs[at];
        size_t next = 0;
        solution.forEachSource(tensor, need,
                               [&](const TensorNode &source, Layout layout) {
                                 if (next == sources.size())
                                   sources.push_back({graph.idOf(source), {}});
                                 sources[next++].second.push_back(layout);
                               });
        if (tensor.isDeferred())
          cost +=
              costPerSecond * footprints.getSeconds(
                                  tensor.type,
                                  solution.getResultLayout(
                                      graph.nodes[tensor.producer], tensor,
                                      solution.getDeferredChoice(tensor, need)),
                                  need);
      }
      for (auto &[source, layouts] : sources)
        readers[source].push_back(makePort(node, std::move(layouts)));
    }
  }
  return readers;
}

/// The first `same` choices of `to` take the tensor only as it is.
void ChoiceModel::addEdge(Port from, Port to, SizedType type, double runs,
                          size_t same) {
  const std::vector<Layout> &given = lists[from.list], &needed = lists[to.list];
  auto getCost = [&](size_t row, size_t column) {
    if (column < same && given[row] != needed[column])
      return solver::forbidden;
    return runs * costPerSecond *
           footprints.getSeconds(type, given[row], needed[column]);
  };
  if (from.variable == to.variable) {
    for (auto [at, cost] : llvm::enumerate(problem.nodes[to.variable].costs))
      cost += getCost(at, at);
    return;
  }
  auto [entry, isNew] = edgeNumbers.try_emplace({from.variable, to.variable},
                                                problem.edges.size());
  if (isNew)
    problem.edges.push_back(
        {from.variable, to.variable,
         std::vector<double>(given.size() * needed.size())});
  for (auto [at, cost] : llvm::enumerate(problem.edges[entry->second].costs))
    cost += getCost(at / needed.size(), at % needed.size());
}

void ChoiceModel::addReshards() {
  std::vector<SmallVector<Port, 1>> readers = findReaders();
  using Key = std::tuple<size_t, size_t, SizedType>;
  llvm::MapVector<std::pair<Key, std::tuple<size_t, size_t, size_t>>, double>
      edges;
  auto connect = [&](Port from, Port to, const TensorNode &tensor,
                     size_t same = 0) {
    edges[{{from.variable, from.list, tensor.type},
           {to.variable, to.list, same}}] +=
        countRuns(Value(tensor.value).getParentRegion());
  };
  llvm::MapVector<Key, SmallVector<const TensorNode *>> shared;
  for (auto [tensor, ports] : llvm::zip_equal(graph.tensors, readers)) {
    if (ports.empty())
      continue;
    Port from = getProducerPort(tensor);
    if (ports.size() == 1)
      connect(from, ports[0], tensor);
    else
      shared[{from.variable, from.list, tensor.type}].push_back(&tensor);
  }
  for (const auto &[key, tensors] : shared) {
    auto [variable, list, type] = key;
    SetVector<Layout> own(llvm::from_range, lists[list]), copied;
    DenseSet<size_t> seen;
    for (const TensorNode *tensor : tensors)
      for (Port reader : readers[graph.idOf(*tensor)])
        if (seen.insert(reader.list).second)
          copied.insert_range(lists[reader.list]);
    std::vector<Layout> layouts(own.begin(), own.end());
    std::vector<double> &shares = shareLists.emplace_back(own.size());
    for (Layout layout : copied) {
      layouts.push_back(layout);
      shares.push_back(getShardBytes(type, layout->dims));
    }
    Port copy = makePort(graph.nodes[0], std::move(layouts));
    copy.variable = problem.nodes.size();
    problem.nodes.push_back({std::vector<double>(shares.size())});
    for (const TensorNode *tensor : tensors) {
      ArrayRef<Port> ports = readers[graph.idOf(*tensor)];
      connect({variable, list, 0}, copy, *tensor, own.size());
      for (Port reader : ports)
        connect(copy, reader, *tensor);
      holdings.push_back({copy.variable, shareLists.size() - 1, 1,
                          ports.front().node, ports.back().node + 1});
    }
  }
  for (auto [key, runs] : edges) {
    auto [variable, list, type] = key.first;
    auto [reader, readerList, same] = key.second;
    addEdge({variable, list, 0}, {reader, readerList, 0}, type, runs, same);
  }
}

void ChoiceModel::addHoldings() {
  DenseMap<size_t, size_t> sharesOf;
  for (auto [node, bytes, begin, end] : footprints.getLifespans()) {
    size_t variable = variableOf[node];
    auto [entry, isNew] = sharesOf.try_emplace(variable, shareLists.size());
    if (isNew) {
      std::vector<double> &shares = shareLists.emplace_back();
      for (const Alternative &each : alternatives[variable])
        shares.push_back(footprints.getHeldShare(graph.nodes[node], each));
    }
    holdings.push_back({variable, entry->second, bytes, begin, end});
  }
}

solver::ChoiceProblem ChoiceModel::getProblem(ArrayRef<int> times,
                                              double limit) const {
  // The solver counts in whole numbers, whose sum must not overflow.
  constexpr double unitsInLimit = 1e9;
  solver::ChoiceProblem limited = problem;
  limited.limit = static_cast<int64_t>(unitsInLimit);
  for (auto [moment, time] : llvm::enumerate(times)) {
    llvm::MapVector<std::pair<size_t, size_t>, double> held;
    for (const Holding &each : holdings)
      if (each.begin <= time && time < each.end)
        held[{each.variable, each.shares}] += each.bytes;
    // A variable has one usage, so each moment gets one that follows it.
    for (auto [key, bytes] : held) {
      ArrayRef<double> shares = shareLists[key.second];
      solver::Edge &tie = limited.edges.emplace_back(solver::Edge{
          key.first, limited.nodes.size(),
          std::vector(shares.size() * shares.size(), solver::forbidden)});
      solver::ChoiceNode &follower = limited.nodes.emplace_back();
      follower.costs.resize(shares.size());
      follower.begin = static_cast<int64_t>(moment);
      follower.end = follower.begin + 1;
      for (auto [at, share] : llvm::enumerate(shares)) {
        tie.costs[at * shares.size() + at] = 0;
        follower.usages.push_back(static_cast<int64_t>(
            std::min(bytes * share / limit, 2.0) * unitsInLimit));
      }
    }
  }
  for (solver::ChoiceNode &node : limited.nodes)
    node.usages.resize(node.costs.size());
  return limited;
}

ChoiceModel::HighestUsage
ChoiceModel::findPeak(const solver::Choices *choices) const {
  std::vector<double> changes(graph.nodes.size() + 1);
  for (const Holding &each : holdings) {
    ArrayRef<double> shares = shareLists[each.shares];
    double bytes = each.bytes * (choices ? shares[(*choices)[each.variable]]
                                         : *llvm::min_element(shares));
    changes[each.begin] += bytes;
    changes[each.end] -= bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  auto most = llvm::max_element(changes);
  return {static_cast<int>(most - changes.begin()), *most};
}

void ChoiceModel::apply(const solver::Choices &choices,
                        Solution &changed) const {
  for (const Node &node : graph.nodes) {
    if (graph.isDeferred(node)) {
      offerDeferred(changed, node);
      continue;
    }
    size_t variable = variableOf[graph.idOf(node)];
    const Alternative &taken = alternatives[variable][choices[variable]];
    if (node.kind == Node::Ruled)
      changed.setChoice(node, taken.choice);
    for (auto [use, need] : llvm::zip(graph.usesOf(node), taken.needs))
      changed.setNeed(use, use.isShapeOnly()
                               ? changed.layoutOf(graph.tensorOf(use))
                               : need);
    for (auto [result, layout] :
         llvm::zip(graph.resultsOf(node), taken.results))
      changed.setLayout(result, layout);
  }
  findCopies(changed);
}

} // namespace serrate
