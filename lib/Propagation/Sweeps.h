//===- Sweeps.h - Deciding every layout -------------------------*- C++ -*-===//

#ifndef SERRATE_LIB_PROPAGATION_SWEEPS_H
#define SERRATE_LIB_PROPAGATION_SWEEPS_H

#include "Propagation/Graph.h"

namespace serrate {

/// Gives each tensor its `layout` and each use its `need`.
void decideLayouts(Graph &graph);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_SWEEPS_H
