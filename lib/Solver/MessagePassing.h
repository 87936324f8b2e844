//===- MessagePassing.h - Choices for the nodes left ------------*- C++ -*-===//
//
// This is Kolmogorov's sequential tree-reweighted message passing (TRW-S). Each
// node in turn tells its neighbours what their choices would cost it. It passes
// on only a share of what it has heard, so that no cost counts twice round a
// cycle.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_SOLVER_MESSAGEPASSING_H
#define SERRATE_LIB_SOLVER_MESSAGEPASSING_H

#include "Solver/Network.h"

namespace serrate::solver {

/// It keeps its messages, so a network with the same links and slightly other
/// costs needs only a few more sweeps.
class MessagePassing {
public:
  /// Sets the choices of the nodes that are left. Returns the work done.
  int64_t run(Network &network, int sweeps, Choices &choices);

private:
  void prepare(const Network &network);
  /// Sends the node's messages to its later neighbours, or to its earlier ones.
  void send(Network &network, size_t node, bool isForward);
  size_t decide(Network &network, size_t node, const Choices &choices);

  /// By node, the numbers of its links.
  std::vector<std::vector<size_t>> linksOf;
  /// By link: the last message, by the choices of the node that has got it.
  std::vector<std::vector<double>> messages;
  std::vector<double> beliefs, offers;
  int64_t work = 0;
};

} // namespace serrate::solver

#endif // SERRATE_LIB_SOLVER_MESSAGEPASSING_H
