//===- Detailer.h - Works out a plan's details ------------------*- C++ -*-===//

#ifndef SERRATE_REPORT_DETAILER_H
#define SERRATE_REPORT_DETAILER_H

#include "Cost/Memory.h"
#include "Cost/ProgramCost.h"
#include "Report/Provenance.h"
#include "serrate/IR/Notation.h"

namespace serrate::report {

/// Fills in the tensors and their layouts.
void describeTensors(const Provenance &provenance, const Mesh &mesh,
                     Notation notation, Details &details);

CollectiveDetails traceCollective(CollectiveOpInterface op,
                                  const Provenance &provenance);

MemoryDetails describeMemory(mlir::FunctionOpInterface function,
                             const Provenance &provenance,
                             const ProgramCost &cost, SizeAnalysis &sizes);

} // namespace serrate::report

#endif // SERRATE_REPORT_DETAILER_H
