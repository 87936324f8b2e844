//===- Incumbent.h - The best solution so far -------------------*- C++ -*-===//

#ifndef SERRATE_LIB_SOLVER_INCUMBENT_H
#define SERRATE_LIB_SOLVER_INCUMBENT_H

#include "Solver/Timeline.h"

namespace serrate::solver {

/// It is always within the limit, and its cost never rises.
class Incumbent {
public:
  Incumbent(const ChoiceProblem &problem, Choices first);

  const Choices &getChoices() const { return choices; }
  double getCost() const { return cost; }

  /// Takes over the parts of another solution that make it cheaper. The other
  /// need not be within the limit.
  void learnFrom(const Choices &other);

private:
  /// Nodes that differ between the two, and that edges connect. So each such
  /// part changes the cost by the same amount, whatever the others do.
  struct Part {
    /// Each with the choice that it does not have now.
    std::vector<std::pair<size_t, size_t>> nodes;
    /// What a flip would add.
    double cost = 0;
    bool isFlipped = false;
  };

  std::vector<Part> findParts(const Choices &other) const;
  void flip(Part &part);
  void takeWhatFits(std::vector<Part> &parts);
  bool makeRoom(std::vector<Part> &parts);

  const ChoiceProblem &problem;
  std::vector<std::vector<const Edge *>> edgesOf;
  Choices choices;
  Timeline timeline;
  double cost;
};

double sumCosts(const ChoiceProblem &problem, const Choices &choices,
                double ifForbidden = forbidden);

} // namespace serrate::solver

#endif // SERRATE_LIB_SOLVER_INCUMBENT_H
