//===- Schedule.h - What to keep, and for how long --------------*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_CORE_SCHEDULE_H
#define SERRATE_LIB_LOWERING_CORE_SCHEDULE_H

#include "mlir/IR/Block.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseMap.h"

namespace serrate::lowering {

/// How a tensor is read.
enum class Demand : std::uint8_t {
  /// By one loop nest, at one position per trip, however many ops lie between.
  Once,
  /// By several, each of which could compute it again.
  Shared,
  /// By something that needs it in memory.
  Memory
};

/// One backward sweep over a block, which finds its dead ops, each tensor's
/// last reader, and the tensors that are worth storing.
class Schedule {
public:
  explicit Schedule(mlir::Block &block);

  /// In order, without the terminator.
  auto liveOps() const { return llvm::reverse(backwardOps); }
  /// The op of this block that is, or holds, the value's last use; or null.
  mlir::Operation *lastUser(mlir::Value value) const {
    return lastUsers.lookup(value);
  }
  /// The tensors whose last user is `op`, wherever they are defined.
  llvm::ArrayRef<mlir::Value> endingAt(mlir::Operation *op) const;
  Demand demand(mlir::Value value) const {
    return readers.lookup(value).demand;
  }

private:
  /// A loop nest, and the way in which it addresses the tensor.
  using Path = std::pair<const void *, mlir::AffineMap>;
  struct Readers {
    Demand demand = Demand::Once;
    Path path = {};
  };

  void noteUse(mlir::OpOperand &use, mlir::Operation *user);
  std::optional<Path> pathOf(mlir::OpOperand &use) const;
  Path pathThrough(mlir::Operation *elementwise) const;

  llvm::SmallVector<mlir::Operation *> backwardOps;
  llvm::DenseMap<mlir::Value, mlir::Operation *> lastUsers;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value, 2>> ends;
  llvm::DenseMap<mlir::Value, Readers> readers;
};

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CORE_SCHEDULE_H
