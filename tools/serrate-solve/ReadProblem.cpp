//===- ReadProblem.cpp - A problem in the format of the IOPDDL contest ----===//

#include "ReadProblem.h"

#include "Support/Nesting.h"

#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace serrate {
namespace {

/// A whole number that is not negative.
struct Amount {
  int64_t value = 0;
};

bool fromJSON(const json::Value &value, Amount &amount, json::Path path) {
  amount.value = value.getAsInteger().value_or(-1);
  if (amount.value < 0)
    path.report("expected a whole number from 0 to 2^63 - 1");
  return amount.value >= 0;
}

using Lists = std::vector<std::vector<Amount>>;

struct NodeLists {
  Lists intervals, costs, usages;
};

bool fromJSON(const json::Value &value, NodeLists &nodes, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("intervals", nodes.intervals) &&
         object.map("costs", nodes.costs) && object.map("usages", nodes.usages);
}

struct EdgeLists {
  Lists nodes, costs;
};

bool fromJSON(const json::Value &value, EdgeLists &edges, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("nodes", edges.nodes) &&
         object.map("costs", edges.costs);
}

struct ProblemLists {
  NodeLists nodes;
  EdgeLists edges;
  std::optional<Amount> limit;
};

bool fromJSON(const json::Value &value, ProblemLists &problem,
              json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("nodes", problem.nodes) &&
         object.map("edges", problem.edges) &&
         object.map("usage_limit", problem.limit);
}

struct File {
  ProblemLists problem;
};

bool fromJSON(const json::Value &value, File &file, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("problem", file.problem);
}

} // namespace

/// Frees the list.
static std::vector<double> takeCosts(std::vector<Amount> &list) {
  std::vector<double> costs;
  costs.reserve(list.size());
  for (Amount cost : std::exchange(list, {}))
    costs.push_back(static_cast<double>(cost.value));
  return costs;
}

static Error takeNodes(NodeLists &lists, solver::ChoiceProblem &problem) {
  if (!all_equal(
          {lists.intervals.size(), lists.costs.size(), lists.usages.size()}))
    return createStringError(
        "the nodes need as many intervals as lists of costs and of usages");
  std::optional<int64_t> total = 0;
  for (auto [number, interval, costs, usages] :
       enumerate(lists.intervals, lists.costs, lists.usages)) {
    if (costs.empty() || costs.size() != usages.size())
      return createStringError("node %zu has %zu costs and %zu usages, but "
                               "needs one of each for one choice or more",
                               number, costs.size(), usages.size());
    if (interval.size() != 2 || interval[0].value > interval[1].value)
      return createStringError("node %zu needs an interval of a start and an "
                               "end that is not before it",
                               number);
    solver::ChoiceNode &node = problem.nodes.emplace_back();
    node.costs = takeCosts(costs);
    node.begin = interval[0].value;
    node.end = interval[1].value;
    for (Amount usage : usages)
      node.usages.push_back(usage.value);
    if (total = checkedAdd(*total, *max_element(node.usages)); !total)
      return createStringError(
          "the largest usages add up to more than 2^63 - 1");
  }
  return Error::success();
}

static Error takeEdges(EdgeLists &lists, solver::ChoiceProblem &problem) {
  if (lists.nodes.size() != lists.costs.size())
    return createStringError(
        "the edges need as many pairs of nodes as lists of costs");
  for (auto [number, ends, costs] : enumerate(lists.nodes, lists.costs)) {
    if (ends.size() != 2 ||
        std::max(ends[0].value, ends[1].value) >= std::ssize(problem.nodes))
      return createStringError("edge %zu needs two nodes, numbered below %zu",
                               number, problem.nodes.size());
    solver::Edge &edge = problem.edges.emplace_back(
        ends[0].value, ends[1].value, takeCosts(costs));
    size_t pairs = problem.nodes[edge.from].costs.size() *
                   problem.nodes[edge.to].costs.size();
    if (edge.costs.size() != pairs)
      return createStringError(
          "edge %zu has %zu costs, but its nodes have %zu pairs of choices",
          number, edge.costs.size(), pairs);
  }
  return Error::success();
}

Expected<solver::ChoiceProblem> readProblem(StringRef text) {
  if (findDeepBracket(text))
    return createStringError("brackets nest more than %u deep", maxNesting);
  Expected<File> file = json::parse<File>(text);
  if (!file)
    return file.takeError();
  solver::ChoiceProblem problem;
  if (Error error = takeNodes(file->problem.nodes, problem))
    return error;
  if (Error error = takeEdges(file->problem.edges, problem))
    return error;
  problem.limit = file->problem.limit.value_or(Amount{problem.limit}).value;
  return problem;
}

} // namespace serrate
