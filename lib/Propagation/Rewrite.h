//===- Rewrite.h - Writing the decisions into the IR ------------*- C++ -*-===//
//
//   before                           after
//   %y = linalg.matmul %a, %w        %whole = serrate.reshard %w to [{}, {}]
//                                        {reason = "..."}
//                                    %y = linalg.matmul %a, %whole {
//                                        shardings = [[{x}, {}]],
//                                        strategy = <plain, [{x}, {}, {}]>}
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_REWRITE_H
#define SERRATE_LIB_PROPAGATION_REWRITE_H

#include "Propagation/Explainer.h"

namespace serrate {

/// Annotates the ops and the signature, inserts reshards and binders, and makes
/// deferred tensors where they are needed.
void writeDecisions(const Solution &solution, Explainer &explainer);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_REWRITE_H
