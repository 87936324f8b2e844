//===- Overlap.h - Collectives that start early and end late ----*- C++ -*-===//
//
//   %h = linalg.matmul %x, %v          %w = serrate.all_gather %shard
//   %w = serrate.all_gather %shard  ->      {serrate.in_flight = 1}
//   %y = linalg.matmul %h, %w          %h = linalg.matmul %x, %v
//                                      %y = linalg.matmul %h, %w
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_OVERLAP_H
#define SERRATE_LIB_TRANSFORMS_OVERLAP_H

#include "Cost/CostModel.h"
#include "Transforms/Agenda.h"

namespace serrate {

/// Moves collectives up, and marks them as in flight, until the contractions
/// beside each would take as long as it does. Returns how many it has marked.
/// With `onlyAsks` it changes nothing, and stops at the first.
size_t overlapCollectives(Agenda &agenda, const CostModel &model,
                          bool onlyAsks = false);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_OVERLAP_H
