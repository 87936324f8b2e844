//===- StorageWalker.h - The walk behind StorageAnalysis --------*- C++ -*-===//
//
// Each tensor is bound to the outline of a formula, from its definition to its
// last use. Outlines share ownership of their buffers, so a buffer is freed
// when the last of them goes, and may be overwritten while only one is left.
// Storage.cpp walks blocks and control flow, and StorageOfOps.cpp the other
// ops.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_STORAGEWALKER_H
#define SERRATE_LIB_ANALYSIS_STORAGEWALKER_H

#include "Analysis/Lifetimes.h"
#include "Analysis/Storage.h"
#include "serrate/IR/Ops.h"

namespace serrate {

class StorageWalker {
public:
  StorageWalker(StorageAnalysis &storage, mlir::SymbolTableCollection &symbols)
      : storage(storage), symbols(symbols) {}

  std::vector<MemoryEvent> walk(mlir::FunctionOpInterface function,
                                llvm::ArrayRef<ArgumentLayout> layouts);

private:
  using Outline = FormulaOutline;
  using Outlines = llvm::SmallVector<Outline, 2>;
  struct BlockScope {
    mlir::Block *block = nullptr;
    const Lifetimes *lifetimes = nullptr;
    /// The tensors from outside whose lives end in the block.
    mlir::ValueRange adopted;
    mlir::Operation *op = nullptr;
  };

  // Values. A scalar is a splat of rank 0.
  Outline get(mlir::Value value);
  /// As `get`, but unbinds a value that has no other use to come.
  Outline consume(mlir::Value value);
  void bind(mlir::Value value, Outline outline);
  llvm::SmallVector<mlir::Value> ending() const;

  // Buffers. Each has as many elements as `like`, and by default of its type.
  BufferRef allocate(Volume bytes);
  Outline allocate(mlir::Value like);
  Outline allocate(llvm::ArrayRef<int64_t> sizes, Volume elements,
                   mlir::Type element);
  Outline borrow(mlir::Value value, bool isResident);
  /// An exclusive tensor of the same elements, in one of its buffers if it can.
  Outline own(Outline source, mlir::Value like, mlir::Type element = {});
  Outline contiguous(Outline source, mlir::Value like);
  static Outline convert(Outline source, mlir::Type from, mlir::Type to);
  /// Records that the current op reads or writes a tensor.
  void traverse(const Outline &tensor, Volume elements,
                bool startsKernel = false);

  // Blocks and control flow.
  Outlines walkBlock(mlir::Block &block, mlir::ValueRange adopted = {},
                     const mlir::Liveness *liveness = nullptr);
  void walkRegion(mlir::Region &region, bool ownsArguments = true);
  void visit(mlir::Operation *op);
  void settle(mlir::Value value);
  void send(Outlines tensors, mlir::ValueRange values);
  void receive(mlir::ValueRange values);
  void visitChoice(mlir::Operation *op);
  void visitOpaque(mlir::Operation *op);

  // Ops that hold no control flow. Those that return false have done nothing.
  bool visitKnown(mlir::Operation *op);
  std::optional<Outline> visitView(mlir::Operation *op);
  std::optional<Outline> visitUpdate(mlir::Operation *op);
  Outline reshape(mlir::OpOperand &use, Outline source,
                  llvm::ArrayRef<int64_t> sizes);
  Outline generate(mlir::Operation *op, unsigned instructions);
  void captureBody(mlir::Operation *op, Outline &result);
  Outline visitGather(GatherOp gather);
  Outline visitScatter(ScatterOp scatter);
  void visitAllReduce(AllReduceOp reduce);
  void visitAttention(AttentionOp op);
  void visitStructured(mlir::linalg::LinalgOp op);
  /// An operand whose elements the op reads many times each.
  Outline reread(mlir::OpOperand &use);
  Outline inLoopSpace(mlir::OpOperand &use, mlir::AffineMap map,
                      llvm::ArrayRef<int64_t> loops);
  void visitGemm(mlir::linalg::LinalgOp op, const GemmPlan &plan,
                 llvm::ArrayRef<Outline> inputs);

  StorageAnalysis &storage;
  mlir::SymbolTableCollection &symbols;
  std::vector<MemoryEvent> events;
  llvm::DenseMap<mlir::Value, Outline> outlines;
  BlockScope scope;
  /// What the current op reads, if it is a collective.
  Outlines sent;
};

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_STORAGEWALKER_H
