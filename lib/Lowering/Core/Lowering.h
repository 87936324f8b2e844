//===- Lowering.h - The walk over a source program --------------*- C++ -*-===//
//
// The source is only read. Each of its scalars is bound to an LLVM value and
// each tensor to a Tensor, from its definition to its last use. Which tensors
// are fused and which are stored is decided beforehand, by Analysis/Storage.h.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_CORE_LOWERING_H
#define SERRATE_LIB_LOWERING_CORE_LOWERING_H

#include "Analysis/Contraction.h"
#include "Analysis/Lifetimes.h"
#include "Lowering/Core/Tensor.h"
#include "Lowering/Cuda/Residence.h"
#include "Lowering/Options.h"
#include "serrate/IR/Sharding.h"
#include "serrate/Runtime/Runtime.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace serrate::lowering {

inline constexpr int64_t maxRank = SERRATE_MAX_RANK;
/// Of one tensor, so that no count of bytes overflows.
inline constexpr int64_t maxElements = int64_t{1} << 56;

/// A scalar, or else a tensor.
struct Item {
  mlir::Value scalar;
  Tensor tensor;
};
using Items = llvm::SmallVector<Item, 1>;

/// Whether results of a half type are rounded, or stay in f32.
enum class Precision : std::uint8_t { Declared, Accumulating };

class Lowering {
public:
  Lowering(mlir::ModuleOp output, Target target, bool profiles)
      : emitter(output, target), profiles(profiles),
        storage(target == Target::Cuda) {}

  mlir::Value scalar(mlir::Value source);
  Index index(mlir::OpFoldResult source);
  Indices indices(llvm::ArrayRef<mlir::OpFoldResult> sources);
  Indices indices(mlir::ValueRange sources);
  /// A scalar source gives a splat of rank 0.
  Tensor tensor(mlir::Value source);
  /// As `tensor`, but unbinds a value that has no other use to come, so that
  /// its buffer can be reused.
  Tensor consume(mlir::Value source);
  Tensor unbind(mlir::Value source);
  /// The tensors of this block that end at the current op.
  Values ending() const;

  void bind(mlir::Value source, mlir::Value scalar);
  /// Checks the tensor against the static sizes of the source's type.
  void bind(mlir::Value source, Tensor tensor);
  /// Fails at run time unless the dimension has that size.
  void expectSize(Tensor &tensor, size_t dimension, const Index &size,
                  const llvm::Twine &what);

  /// Lowers a block whose arguments are bound, and gives its terminator's
  /// operands. The block also ends the life of the `adopted` tensors.
  Items lowerBlock(mlir::Block &block, mlir::ValueRange adopted = {});
  /// Computes one element of a structured op, given its block arguments and
  /// then its position. It may run after the op's operands have been unbound.
  using Body = std::function<Values(llvm::ArrayRef<mlir::Value>)>;
  Body bodyOf(mlir::Operation *op, Precision precision = Precision::Declared);

  /// An arith or math op, on one element of each operand.
  Values emitScalar(mlir::Operation *op, llvm::ArrayRef<mlir::Value> operands);

  /// Reports an error. What is emitted from then on is thrown away.
  mlir::InFlightDiagnostic fail(mlir::Operation *op);
  bool hasFailed() const { return failed; }

  Emitter emitter;
  const bool profiles;
  StorageAnalysis storage;
  mlir::SymbolTableCollection symbols;
  Residence residence;
  /// The functions that are called, each with its home, and those of them yet
  /// to be lowered.
  using Callee = std::pair<mlir::Operation *, Place>;
  llvm::DenseMap<Callee, mlir::LLVM::LLVMFuncOp> callees;
  llvm::SmallVector<Callee> pendingCallees;
  /// The last entries of offsets that have come from the GPU, each with the
  /// block in which it is known from then on.
  llvm::DenseMap<mlir::Value, std::pair<mlir::Block *, Index>> totals;
  /// What the current op reads and writes, if it is a collective that goes on.
  llvm::SmallVector<Tensor, 0> buffersInFlight;
  /// How many calls are open.
  Index callDepth;

private:
  struct Scope {
    mlir::Block *block = nullptr;
    const Lifetimes *lifetimes = nullptr;
    mlir::ValueRange adopted;
    mlir::Operation *op = nullptr;
  };

  void lowerAndSettle(mlir::Operation *op);
  /// Returns false, having done nothing, for an op that stays on the GPU.
  bool lowerOnHost(mlir::Operation *op);
  void lowerOp(mlir::Operation *op);
  void countProducts(mlir::Operation *op);
  bool lowerScalarOp(mlir::Operation *op);
  void lowerElementwise(mlir::Operation *op);
  void bindPlaceholder(mlir::Value source);
  void settle(mlir::Value source);

  llvm::DenseMap<mlir::Value, mlir::Value> scalars;
  llvm::DenseMap<mlir::Value, Tensor> tensors;
  Scope scope;
  /// Of the element whose body is being lowered.
  llvm::ArrayRef<mlir::Value> position;
  Precision precision = Precision::Declared;
  bool failed = false;
};

// One for each family of ops. Each returns false for an op that isn't its own.
bool lowerControlFlow(Lowering &lowering, mlir::Operation *op);
bool lowerTensorOp(Lowering &lowering, mlir::Operation *op);
bool lowerLinalgOp(Lowering &lowering, mlir::Operation *op);
bool lowerIndexedOp(Lowering &lowering, mlir::Operation *op);
bool lowerJaggedOp(Lowering &lowering, mlir::Operation *op);
bool lowerAttention(Lowering &lowering, mlir::Operation *op);
bool lowerSortOrSearch(Lowering &lowering, mlir::Operation *op);
bool lowerDeviceOp(Lowering &lowering, mlir::Operation *op);

/// Fails unless contiguous offsets rise, from at least 0 to at most `total`.
void checkOffsets(Emitter &emitter, const Tensor &offsets, const Index &total);

/// This device's position among those that differ along `axes`.
Index lowerCoordinate(Emitter &emitter, llvm::ArrayRef<Axis> axes);

/// This device's shard of an argument that has a `serrate.value`.
Tensor lowerLiftedConstant(Lowering &lowering, mlir::func::FuncOp function,
                           unsigned index);

/// Emits `serrate_entry_<name>`, and the functions that it calls.
void lowerEntryPoint(Lowering &lowering, mlir::func::FuncOp function,
                     llvm::ArrayRef<ArgumentLayout> layouts);

/// The two `inputs` are indexed by the op's loops.
void lowerGemm(Lowering &lowering, mlir::linalg::LinalgOp op,
               const GemmPlan &plan, llvm::ArrayRef<Tensor> inputs);

SerrateElementType floatTypeCode(mlir::Type element);
/// Fails `op` if the runtime can't compute on `element`.
SerrateElementType elementTypeCode(Lowering &lowering, mlir::Operation *op,
                                   mlir::Type element);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CORE_LOWERING_H
