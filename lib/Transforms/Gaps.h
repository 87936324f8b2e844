//===- Gaps.h - Tensors that can be dropped and made again ------*- C++ -*-===//
//
//   %w = serrate.all_gather %shard        %w = serrate.all_gather %shard
//   %y = linalg.matmul %x, %w             %y = linalg.matmul %x, %w
//   ...                            ->     ...
//                                         %v = serrate.all_gather %shard
//   %d = linalg.matmul %e, %w             %d = linalg.matmul %e, %v
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_GAPS_H
#define SERRATE_LIB_TRANSFORMS_GAPS_H

#include "Analysis/Lifetimes.h"
#include "Analysis/SizeAnalysis.h"
#include "Analysis/Storage.h"

#include "llvm/ADT/SetVector.h"

namespace serrate {

/// A tensor that is made again, for all its reads from some op on.
struct Remake {
  /// The numbers of that op, and of the tensor's maker.
  size_t before, maker;
  /// The maker, the views and fused ops that follow from it, and those of its
  /// sources that are made again too.
  llvm::SmallVector<mlir::Operation *> ops;
  /// The tensor, and the results of those views and fused ops.
  llvm::SmallVector<mlir::Value> values;
};

/// A stretch of a block in which a stored tensor need not be in memory.
struct Gap {
  /// What that takes. The best come first.
  enum class Effort : uint8_t { MakingItLater, Sending, Computing } effort;
  /// The numbers of the ops before and after the stretch.
  size_t from, to;
  /// What it frees meanwhile, less what must stay for it.
  double bytes;
  llvm::SmallVector<Remake, 1> remakes;
};

class GapRemaker {
public:
  GapRemaker(mlir::Block &block, const StorageAnalysis &storage,
             SizeAnalysis &sizes);

  size_t countOps() const { return ops.size(); }
  /// For an op in a region, the number of the op around it.
  size_t numberOf(mlir::Operation *op) const;

  std::vector<Gap> findGaps() const;
  /// Changes the block, after which this object is of no more use.
  void remake(llvm::ArrayRef<Gap> gaps);

private:
  /// Whether its results only stand for its operands, and so keep them alive.
  bool passesOn(mlir::Operation *op) const;
  bool canRemake(mlir::Operation *op) const;
  double bytesOf(mlir::Value tensor) const;
  void addGaps(mlir::Operation *maker, std::vector<Gap> &gaps) const;
  double countKept(mlir::Operation *op, size_t until, int depth,
                   llvm::SetVector<mlir::Operation *> &remade) const;

  mlir::Block &block;
  const StorageAnalysis &storage;
  SizeAnalysis &sizes;
  Lifetimes lifetimes;
  std::vector<mlir::Operation *> ops;
  llvm::DenseMap<mlir::Operation *, size_t> numbers;
  llvm::DenseSet<mlir::Operation *> allocating;
  llvm::DenseMap<mlir::Value, size_t> lastReads;
};

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_GAPS_H
