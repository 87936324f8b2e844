//===- Lifetimes.h - Who reads a tensor, and until when ---------*- C++ -*-===//
//
//   %a = exp %x          demand(%a) is Once: both readers end in the loop of %c
//   %b = add %a, %y      demand(%b) is Once
//   %c = mul %a, %b      demand(%c) is Memory, and %a and %b end here
//   %d = neg %c          dead, so it keeps nothing alive
//   %e = matmul %c, %w
//   return %e
//
// MLIR's `Liveness` tells which values outlive a block. Within a block it takes
// a dead op for a reader, and says nothing of how a tensor is read, so one
// backward sweep does that part.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_LIFETIMES_H
#define SERRATE_LIB_ANALYSIS_LIFETIMES_H

#include "mlir/Analysis/Liveness.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Operation.h"

namespace serrate {

/// How a tensor is read.
enum class Demand : std::uint8_t {
  /// By one loop nest, at one position per trip, however many ops lie between.
  Once,
  /// By several, each of which could compute it again.
  Shared,
  /// By something that needs it in memory.
  Memory
};

class Lifetimes {
public:
  /// `liveness` is needed only if the block's region has other blocks.
  explicit Lifetimes(mlir::Block &block,
                     const mlir::Liveness *liveness = nullptr);

  /// In order, without the terminator.
  auto liveOps() const { return llvm::reverse(backwardOps); }
  /// The op of this block that is, or holds, the value's last use; or null.
  mlir::Operation *lastUser(mlir::Value value) const {
    return uses.lookup(value).last;
  }
  /// The tensors whose last user is `op`, wherever they are defined.
  llvm::ArrayRef<mlir::Value> endingAt(mlir::Operation *op) const;
  Demand demand(mlir::Value value) const { return uses.lookup(value).demand; }
  /// The number of uses that read the tensor's elements.
  unsigned countReads(mlir::Value value) const {
    return uses.lookup(value).reads;
  }

private:
  /// A loop nest, and the way in which it addresses the tensor.
  using Path = std::pair<const void *, mlir::AffineMap>;
  struct Readers {
    mlir::Operation *last = nullptr;
    Path path = {};
    unsigned reads = 0;
    Demand demand = Demand::Once;
    /// Whether it would be computed only as a result is delivered.
    bool isDelivered = false;
  };

  Readers &noteLastUser(mlir::Value value, mlir::Operation *user);
  void noteUse(mlir::OpOperand &use, mlir::Operation *user);
  std::optional<Path> pathOf(mlir::OpOperand &use) const;
  Path pathThrough(mlir::Operation *elementwise) const;

  llvm::SmallVector<mlir::Operation *> backwardOps;
  llvm::DenseMap<mlir::Value, Readers> uses;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value, 2>> ends;
};

/// Whether `op` holds no other use of the value than one.
bool isUsedOnceIn(mlir::Value value, mlir::Operation *op);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_LIFETIMES_H
