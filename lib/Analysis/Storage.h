//===- Storage.h - What a device keeps in memory ----------------*- C++ -*-===//
//
// The one model of memory. It decides which tensors are fused into their
// readers, which are views, and which are stored. The lowering does as it says,
// and the cost model adds up the buffers that follow from it:
//
//   %h = linalg.matmul %x, %w       allocates a
//   %s = linalg.add %h, %bias       fused into %r
//   %r = linalg.max %s, %zeros      overwrites a, which nothing else reads
//   %t = serrate.transpose %r       a view of a
//   %y = linalg.matmul %t, %v       allocates b, and then frees a
//
// The lowering knows the strides of a run, and so may spare a copy that is
// counted here. It never makes one that is not.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_STORAGE_H
#define SERRATE_LIB_ANALYSIS_STORAGE_H

#include "Analysis/GemmPlan.h"
#include "Analysis/Volume.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace serrate {

/// What a thread needs for each entry of a line that it sorts.
inline constexpr int64_t sortScratchBytes = 32;

/// A sum of up to this many terms loses only a few units in its last place. A
/// longer one takes more care, and more memory.
inline constexpr int64_t shortSumTerms = 32;

struct StoredDimension {
  size_t dimension;
  /// Whether the caller gives its stride. If not, the stride is the size times
  /// the stride of the next stored dimension, or 1 for the last.
  bool hasGivenStride = false;
};

/// The dimensions of an argument as they lie in memory, the outermost first.
/// With `?` for a given stride, these are layouts of a matrix:
///
///   0:1    row-major
///   1:0    the transpose of a row-major matrix
///   0?:1   some columns of a wider row-major matrix
///
/// An empty layout stands for the row-major one.
using ArgumentLayout = std::vector<StoredDimension>;

/// A scalar has one element. An unranked tensor counts as one dimension.
Volume countElements(mlir::Value value);
Volume countBytes(mlir::Value value);

/// Whether each trip of some loop would copy the tensor if it is not
/// contiguous.
bool isNeededWholeInLoop(mlir::Value tensor);

/// Whether the slice takes all of a dimension of its source, in order.
bool takesWholeDimension(mlir::tensor::ExtractSliceOp slice, unsigned dim);

/// What happens to a function's buffers, in order. A loop's body comes once,
/// and the branches of a choice one after another.
struct MemoryEvent {
  enum class Kind : uint8_t {
    Allocate,
    Free,
    /// The callee `op` runs, with buffers of its own.
    Call,
    /// The collective `op` runs, with scratch memory of its own.
    Communicate,
    /// It keeps that memory until this, if it is in flight.
    Land,
    /// `op`, of the function's own region, starts.
    Start
  };
  Kind kind;
  unsigned buffer = 0;
  mlir::Operation *op = nullptr;
};

struct PlannedBuffer {
  Volume bytes;
  /// Null for an argument.
  mlir::Operation *maker;
  /// A constant, which is there from start to end.
  bool isResident = false;
};

/// What one execution of an op does outside BLAS and the network. The work of a
/// fused op is charged to the op that stores or reduces its result.
struct Workload {
  int kernels = 0;
  /// Read and written.
  double bytes = 0;
  double instructions = 0;
};

class StorageAnalysis {
public:
  using SizeOf = llvm::function_ref<double(Extent)>;

  StorageAnalysis() = default;
  explicit StorageAnalysis(bool isForGpu) : isForGpu(isForGpu) {}

  /// Analyses a function and those that it calls, unless that has been done.
  /// `layouts` are those of its leading arguments.
  void add(mlir::FunctionOpInterface function,
           llvm::ArrayRef<ArgumentLayout> layouts = {});

  /// False for an op whose results nothing needs, which is never run.
  bool isLive(mlir::Operation *op) const { return live.contains(op); }
  /// Whether a tensor stays a formula, which its readers compute.
  bool isFused(mlir::Value tensor) const { return fused.contains(tensor); }
  /// Whether a reshape, or an op that reads each element many times, first
  /// stores its operand in a row-major buffer.
  bool isCopied(mlir::OpOperand &use) const { return copied.contains(&use); }
  /// Null for an op that is not handed to BLAS.
  const GemmPlan *getGemmPlan(mlir::Operation *op) const;

  llvm::ArrayRef<MemoryEvent> getEvents(mlir::Operation *function) const;
  llvm::ArrayRef<PlannedBuffer> getBuffers() const { return buffers; }
  Workload getWorkload(mlir::Operation *op, SizeOf sizeOf) const;

private:
  friend class StorageWalker;

  /// One loop nest's pass over one tensor.
  struct Traversal {
    Volume elements;
    float instructions;
    /// The buffers that it touches, each with the bytes of an element.
    llvm::SmallVector<std::pair<unsigned, unsigned>, 2> buffers;
    bool startsKernel;
  };

  bool isForGpu = false;
  llvm::DenseSet<mlir::Operation *> live;
  llvm::DenseSet<mlir::Value> fused;
  llvm::DenseSet<mlir::OpOperand *> copied;
  llvm::DenseMap<mlir::Operation *, std::unique_ptr<GemmPlan>> gemmPlans;
  llvm::DenseMap<mlir::Operation *, std::vector<MemoryEvent>> events;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<Traversal, 0>> traversals;
  std::vector<PlannedBuffer> buffers;
};

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_STORAGE_H
