//===- ChoiceModel.h - A graph as the solver's problem ----------*- C++ -*-===//
//
// Each node is a variable, whose choices are its alternatives, and each use an
// edge that costs a reshard. But the uses of one tensor may share a reshard. So
// a tensor with several gets a variable for its *copy*, which lies between
// them:
//
//   %w ---- copy ---- forward matmul       The copy is either %w itself, or has
//             `------ backward matmul      another layout and takes memory.
//
// Repeated nodes share a variable, and their costs add up. So do the nodes of a
// flow, and an argument with the result that updates it.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_CHOICEMODEL_H
#define SERRATE_LIB_PROPAGATION_CHOICEMODEL_H

#include "Propagation/Footprints.h"
#include "Solver/Problem.h"

#include <map>

namespace serrate {

class ChoiceModel {
public:
  /// The variables' choices deal out `axes` anew. Choice 0 changes nothing.
  ChoiceModel(const Solution &solution, Footprints &footprints,
              llvm::ArrayRef<Axis> axes);

  /// The problem that holds the memory to `limit` at these nodes alone.
  solver::ChoiceProblem getProblem(llvm::ArrayRef<int> times,
                                   double limit) const;

  struct HighestUsage {
    int time = 0;
    double bytes = 0;
  };
  /// Without choices, each buffer is as small as it can be.
  HighestUsage findPeak(const solver::Choices *choices) const;

  void apply(const solver::Choices &choices, Solution &solution) const;

private:
  /// What each choice of a variable has or needs of one tensor.
  struct Port {
    size_t variable;
    /// The number of its list of layouts.
    size_t list;
    int node;
  };
  /// So many bytes, times the choice's entry in a list of shares.
  struct Holding {
    size_t variable, shares;
    double bytes;
    int begin, end;
  };

  void addVariables(const AlternativeLister &lister);
  Port makePort(const Node &node, std::vector<Layout> layouts);
  Port getProducerPort(const TensorNode &tensor);
  std::vector<llvm::SmallVector<Port, 1>> findReaders();
  void addReshards();
  void addEdge(Port from, Port to, SizedType type, double runs, size_t same);
  void addHoldings();

  const Solution &solution;
  const Graph &graph;
  Footprints &footprints;

  /// By node; unset for a deferred one.
  std::vector<size_t> variableOf;
  /// By variable, for those of nodes. Those of copies follow.
  std::vector<llvm::SmallVector<Alternative, 0>> alternatives;
  solver::ChoiceProblem problem;
  std::map<std::pair<size_t, size_t>, size_t> edgeNumbers;
  std::vector<std::vector<Layout>> lists;
  std::map<std::vector<Layout>, size_t> listNumbers;
  std::vector<std::vector<double>> shareLists;
  std::vector<Holding> holdings;
};

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_CHOICEMODEL_H
