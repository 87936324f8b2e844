//===- Rewrite.h - Writing the decisions into the IR ------------*- C++ -*-===//

#ifndef SERRATE_LIB_PROPAGATION_REWRITE_H
#define SERRATE_LIB_PROPAGATION_REWRITE_H

#include "Propagation/Explainer.h"

namespace serrate {

/// Annotates the ops and the signature, inserts reshards and binders, and makes
/// deferred tensors where they are needed.
void writeDecisions(Graph &graph, Explainer &explainer);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_REWRITE_H
