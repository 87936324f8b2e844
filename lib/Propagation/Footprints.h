//===- Footprints.h - The time and memory of a node -------------*- C++ -*-===//
//
// Only a partitioned program has exact costs. The search needs them for each
// alternative of each node, so it asks the same analyses about the program for
// one device, and scales their answers by the size of the shards.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_FOOTPRINTS_H
#define SERRATE_LIB_PROPAGATION_FOOTPRINTS_H

#include "Analysis/Storage.h"
#include "Propagation/Alternatives.h"

namespace serrate {

class Footprints {
public:
  Footprints(const Graph &graph, SizeAnalysis &sizes);

  /// A buffer of the whole program, which shrinks with a node's first result.
  struct Lifespan {
    int node;
    double bytes;
    /// The nodes from which on, and before which, it is there.
    int begin, end;
  };
  llvm::ArrayRef<Lifespan> getLifespans() const { return lifespans; }
  /// The share of such a buffer that a device holds.
  double getHeldShare(const Node &node, const Alternative &alternative) const;

  /// For one run of a ruled node, with what it sends itself.
  double getSeconds(const Solution &solution, const Node &node,
                    const Alternative &alternative) const;
  double getSeconds(SizedType type, Layout from, Layout to);

private:
  const Graph &graph;
  SizeAnalysis &sizes;
  StorageAnalysis storage;
  std::vector<Lifespan> lifespans;
  llvm::DenseMap<std::tuple<SizedType, Layout, Layout>, double> reshards;
};

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_FOOTPRINTS_H
