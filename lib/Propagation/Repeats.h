//===- Repeats.h - Nodes that play the same part ----------------*- C++ -*-===//
//
// The search makes one decision for all layers of a model. Two nodes play the
// same part if they look alike, and so do their neighbours, and theirs in turn
// (colour refinement). A layer near either end of the model thus stands alone.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_REPEATS_H
#define SERRATE_LIB_PROPAGATION_REPEATS_H

#include "Propagation/Alternatives.h"

namespace serrate {

/// For each node, the first that plays the same part, and so has the same
/// alternatives. In a small graph, each node stands for itself.
std::vector<int> findRepeats(const Solution &solution,
                             const AlternativeLister &lister);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_REPEATS_H
