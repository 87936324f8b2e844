//===- Occupancy.h - What a function holds, as it stands now ----*- C++ -*-===//

#ifndef SERRATE_LIB_TRANSFORMS_OCCUPANCY_H
#define SERRATE_LIB_TRANSFORMS_OCCUPANCY_H

#include "Cost/Memory.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace serrate {

struct Occupancy {
  explicit Occupancy(mlir::func::FuncOp function) : sizes(function) {
    storage.add(function);
    Tally tally = sizes.follow();
    peak = followToWorstPeak(sizes, storage, tally);
    trace = traceMemory(function, storage, tally).value_or(MemoryTrace());
    argumentBytes = peak.value_or(0);
    for (double bytes : llvm::make_second_range(trace.liveAtPeak))
      argumentBytes -= bytes;
  }

  SizeAnalysis sizes;
  StorageAnalysis storage;
  Figure peak;
  MemoryTrace trace;
  double argumentBytes = 0;
};

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_OCCUPANCY_H
