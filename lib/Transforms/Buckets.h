//===- Buckets.h - Several small gathers or scatters as one -----*- C++ -*-===//
//
// Each collective pays a latency, however little it sends. For a gather, the
// shards are flattened and joined into one row. Gathering those rows gives a
// matrix with a row for each device, and each tensor is cut from its columns:
//
//   2x3, 4  ->  1x10  -- all_gather -->  4x10  ->  8x3, 16
//
// A reduce-scatter goes the other way. A bucket of gathers stands where the
// first one stood, and one of reduce-scatters where the last one did.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_BUCKETS_H
#define SERRATE_LIB_TRANSFORMS_BUCKETS_H

#include "Transforms/Agenda.h"

namespace serrate {

/// Whether the block has enough small collectives for `fillBuckets` to try.
bool mayFillBuckets(mlir::Block &block);

/// Returns how many collectives there are fewer. The agenda is then of no more
/// use.
size_t fillBuckets(Agenda &agenda, double maxBucketBytes);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_BUCKETS_H
