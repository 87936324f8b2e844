//===- Bufferization.cpp - Serrate's ops under one-shot bufferization -----===//
//
// An op that computes is expanded, and upstream bufferizes what it becomes. A
// collective stays, reads contiguous memrefs, and allocates its results:
//
//   %sum = serrate.all_reduce sum %x on @mesh {model} : memref<8xf32>
//
//===----------------------------------------------------------------------===//

#include "Export/Expand.h"
#include "IR/Attention.h"
#include "IR/LookupExpansion.h"

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::bufferization;

namespace serrate {

static MemRefType getContiguousType(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return MemRefType::get(tensor.getShape(), tensor.getElementType());
}

static LogicalResult bufferizeCollective(Operation *op, RewriterBase &rewriter,
                                         const BufferizationOptions &options,
                                         BufferizationState &state) {
  SmallVector<Value> operands = op->getOperands();
  for (Value &operand : operands) {
    if (!isa<TensorType>(operand.getType()))
      continue;
    FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
    if (succeeded(buffer))
      buffer = castOrReallocMemRefValue(
          rewriter, *buffer, getContiguousType(operand.getType()), options);
    if (failed(buffer))
      return failure();
    operand = *buffer;
  }
  Operation *onBuffers = op->clone();
  onBuffers->setOperands(operands);
  for (Value result : onBuffers->getResults())
    result.setType(getContiguousType(result.getType()));
  replaceOpWithBufferizedValues(rewriter, op,
                                rewriter.insert(onBuffers)->getResults());
  return success();
}

namespace {

/// Every such op only reads its operands, and gives results in new buffers.
template <typename Op>
struct BufferModel
    : BufferizableOpInterface::ExternalModel<BufferModel<Op>, Op> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  bool bufferizesToAllocation(Operation *, Value) const { return true; }
  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }
  FailureOr<BufferLikeType> getBufferType(Operation *op, Value value,
                                          const BufferizationOptions &,
                                          const BufferizationState &,
                                          SmallVector<Value> &) const {
    if (!isa<RankedTensorType>(value.getType()))
      return op->emitOpError() << "needs a result of known rank";
    return cast<BufferLikeType>(getContiguousType(value.getType()));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    if (isa<CollectiveOpInterface>(op))
      return bufferizeCollective(op, rewriter, options, state);
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      expandAttention(rewriter, attention, /*maxScores=*/0);
      return success();
    }
    if (isBagOp(op) || isSortOrSearch(op))
      return op->emitOpError() << "must be expanded first; run "
                                  "--serrate-expand-lookups";
    if (!isExpandable(op))
      return op->emitOpError() << "needs tensors of known rank, that hold "
                                  "floats or signless integers";
    rewriter.replaceOp(op, expand(op, rewriter));
    return success();
  }
};

template <typename... Ops>
void attachBufferModels(MLIRContext &context) {
  (Ops::template attachInterface<BufferModel<Ops>>(context), ...);
}

} // namespace

void registerBufferization(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, SerrateDialect *, BufferizationDialect *) {
        context->loadDialect<cf::ControlFlowDialect, linalg::LinalgDialect,
                             scf::SCFDialect>();
        attachBufferModels<AllReduceOp, ReduceScatterOp, AllGatherOp,
                           AllToAllOp, PermuteOp, ExchangeOp, RouteOp,
                           ShardRangeOp, CheckOffsetsOp, TransposeOp, GatherOp,
                           ScatterOp, ScanOp, CumsumOp, JaggedToPaddedOp,
                           PaddedToJaggedOp, SegmentReduceOp, PositionsOp,
                           JaggedSelectOp, JaggedConcatOp, AttentionOp, SortOp,
                           SearchOp, RepeatRowsOp, PoolOp, UnpoolOp>(*context);
      });
}

} // namespace serrate
