//===- ProvenanceTracker.h - Tensors through partitioning -------*- C++ -*-===//
//
// Partitioning forgets the global types and shardings of intermediate tensors,
// so they are recorded before it. While it runs, each op's location carries the
// number of its record, which so passes to the local ops that are made for it:
//
//   %y = serrate.reshard %x ...    loc(7)   record 7: tensor<8xf32>, [{}]
//   %y = serrate.all_gather %x ... loc(7)   was made for record 7
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_SOURCE_PROVENANCETRACKER_H
#define SERRATE_LIB_SOURCE_PROVENANCETRACKER_H

#include "Report/Provenance.h"
#include "serrate/IR/Sharding.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace serrate {

class ProvenanceTracker {
public:
  /// Before propagation, which fills in what the annotations leave open.
  void noteAnnotations(mlir::FunctionOpInterface function);

  /// Before partitioning. Of a partitioned function, only the signature counts.
  void record(mlir::FunctionOpInterface function, const Mesh &mesh,
              bool isPartitioned);

  /// After partitioning: gives the ops their own locations back.
  void finish(mlir::FunctionOpInterface function);

  const report::Provenance &getProvenance() const { return provenance; }

private:
  class Recorder;

  llvm::SmallVector<mlir::Attribute> argumentAnnotations;
  report::Provenance provenance;
};

} // namespace serrate

#endif // SERRATE_LIB_SOURCE_PROVENANCETRACKER_H
