//===- ManualRegions.h - Layouts on both sides of a border ------*- C++ -*-===//
//
// Each tensor that enters or leaves a manual region has a node, whose
// annotation is the sharding outside. The body's tensors are already shards
// along the manual axes, so their layouts never have those:
//
//   outside   tensor<8x6xf32>  [{data, model}, {}]      manual on {data}
//   body      tensor<4x6xf32>  [{model}, {}]
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PROPAGATION_MANUALREGIONS_H
#define SERRATE_LIB_PROPAGATION_MANUALREGIONS_H

#include "Propagation/Graph.h"
#include "serrate/IR/Ops.h"

namespace serrate {

/// Checks that the body communicates only along manual axes.
mlir::LogicalResult checkManualBody(const Graph &graph, ManualOp region);
/// If `op` is in a region, checks that its annotation has only the other axes.
mlir::LogicalResult checkInManualBody(const Graph &graph, mlir::Operation *op,
                                      const Sharding &annotation,
                                      ErrorEmitter emitError);

// These take a `ManualEntry` or a `ManualExit`.

ManualOp regionOf(const Node &border);
Layout toBody(const Graph &graph, const Node &border, Layout outside);
Layout toOutside(const Graph &graph, const Node &border, Layout body);

/// Chunks of chunks are chunks only if all are even. So this drops the axes
/// that would cut a manual dimension unevenly.
Layout keepEvenAtBorder(const Graph &graph, const Node &border, Layout outside);

/// Whether the axis is out of reach at `op`, since a region around it has it.
bool isManualAt(mlir::Operation *op, const Mesh &mesh, Axis axis);

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_MANUALREGIONS_H
