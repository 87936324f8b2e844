//===- Network.h - Costs without a limit, node by node ----------*- C++ -*-===//

#ifndef SERRATE_LIB_SOLVER_NETWORK_H
#define SERRATE_LIB_SOLVER_NETWORK_H

#include "Solver/Problem.h"

#include <array>
#include <memory>
#include <optional>
#include <span>

namespace serrate::solver {

/// A copy shares the tables of its original, so it is cheap to make. All read
/// those of their problem, which must outlive them.
class Network {
public:
  explicit Network(const ChoiceProblem &problem);

  /// The costs between two nodes that are left.
  struct PairCosts {
    size_t other(size_t node) const { return from + to - node; }

    size_t from, to;
    const double *costs;
    bool isLive = true;
  };

  size_t countNodes() const { return degrees.size(); }
  size_t countChoices(size_t node) const {
    return starts[node + 1] - starts[node];
  }
  bool isLeft(size_t node) const { return !isGone[node]; }
  size_t getDegree(size_t node) const { return degrees[node]; }
  std::span<double> costsOf(size_t node) {
    return {&costs[starts[node]], countChoices(node)};
  }
  const std::vector<PairCosts> &getLinks() const { return links; }
  /// How many costs have been read since it was made.
  int64_t getWork() const { return work; }

  /// Removes each node whose choice follows from a neighbour's, since only one
  /// is allowed with each of those.
  void mergeFollowers();
  /// Adds to the cost of each choice its usage times its node's price. No node
  /// but a follower may have been removed yet.
  void addPrices(const ChoiceProblem &problem,
                 const std::vector<double> &prices);
  /// Removes nodes with at most two neighbours, while there are any. That loses
  /// no solution: the neighbours take over the least cost for each of theirs.
  void eliminate() { eliminateExcept({}); }
  /// The same for those whose costs no price changes, which is then done once
  /// for all copies.
  void eliminateUnpriced(const ChoiceProblem &problem);
  /// Removes a node by deciding it.
  void fix(size_t node, size_t choice);
  /// From the choices of the nodes that are left, finds those of all others.
  void complete(Choices &choices) const;

private:
  /// A link's costs as one of its nodes sees them.
  struct SideView {
    double operator()(size_t own, size_t theirs) const {
      return costs[own * ownStride + theirs * otherStride];
    }

    size_t other;
    const double *costs;
    size_t ownStride, otherStride;
  };
  struct Removal {
    size_t node;
    /// The numbers of the links that it had, or else its choice if it was
    /// fixed.
    std::array<size_t, 2> links;
    size_t linkCount;
    std::optional<size_t> choice;
  };
  struct Follower {
    size_t node, leader;
    /// By the leader's choice.
    Choices choices;
  };

  SideView view(size_t link, size_t node) const;
  double *makeTable(size_t size, double value);
  void connect(size_t from, size_t to, const double *table);
  /// Gives the numbers of the links that it had.
  std::vector<size_t> detach(size_t node);
  void eliminate(size_t node);
  void eliminateExcept(const std::vector<bool> &stays);
  bool tryToFollow(size_t node, size_t link);

  std::vector<double> costs;
  std::vector<size_t> starts, degrees;
  std::vector<bool> isGone;
  std::vector<PairCosts> links;
  /// With those that are no longer live.
  std::vector<std::vector<size_t>> linksOf;
  std::vector<std::shared_ptr<std::vector<double>>> tables;
  /// Nodes whose degree has fallen.
  std::vector<size_t> pending;
  std::vector<Removal> removals;
  std::shared_ptr<std::vector<Follower>> followers =
      std::make_shared<std::vector<Follower>>();
  int64_t work = 0;
};

} // namespace serrate::solver

#endif // SERRATE_LIB_SOLVER_NETWORK_H
