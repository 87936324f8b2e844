//===- Outliner.h - Parts of a body as tensors of their own -----*- C++ -*-===//
//
// A gather takes its positions as a tensor, but a front end computes them one
// at a time, inside a body that loops over (i, j):
//
//   %row = arith.addi %id, %one       // %id is entry i of %ids
//   %entry = tensor.extract %table[%row, %j]
//
// Outlining %row builds an op of its own, over just the loops that it needs:
//
//   %rows = linalg.generic ... ins(%ids) { arith.addi %id, %one }
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_OUTLINER_H
#define SERRATE_LIB_TRANSFORMS_OUTLINER_H

#include "Transforms/RewritePass.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallBitVector.h"

namespace serrate {

/// Turns the body's reads into operands. Fails if one of `guarded`, which may
/// be out of bounds, has to stay.
mlir::LogicalResult
raiseExtractsInPlace(mlir::linalg::GenericOp op,
                     llvm::DenseSet<mlir::Operation *> guarded = {});

/// Takes computations out of a `linalg.generic`, and builds them before it.
class Outliner {
public:
  using Loops = llvm::SmallBitVector;

  explicit Outliner(mlir::linalg::GenericOp op);

  /// What some scalars are computed from.
  struct Slice {
    Loops loops;
    llvm::SmallVector<mlir::Operation *> ops;
    llvm::SetVector<unsigned> inputs;
  };

  /// Fails if they depend on an output or on an effect.
  std::optional<Slice> slice(mlir::ValueRange scalars);

  /// A tensor with the scalar at each point of `loops`. With a `limit`, values
  /// outside `[0, limit)` are a run-time error.
  mlir::Value outline(mlir::Value scalar, const Loops &loops,
                      mlir::OpFoldResult limit = {}, mlir::Type narrowed = {});

  /// Positions in one dimension of a table. They may have to travel, so they
  /// are as narrow as the table allows.
  mlir::Value outlinePositions(mlir::Value position, const Loops &loops,
                               mlir::Value table, unsigned dim, bool checked);

  /// How a table is read or written at some position.
  struct TableAccess {
    mlir::Value table;
    /// Per dimension, the loop along it or -1.
    llvm::SmallVector<int64_t> dims;
    /// The positions in the other dimensions, each with its dimension.
    llvm::SmallVector<std::pair<mlir::Value, unsigned>> indexed;
    /// The loops that those positions vary with, and all that the access does.
    Loops indexLoops, loops;
  };

  /// With `mayCut`, a dimension that is longer than its loop is cut down to it.
  std::optional<TableAccess> describe(mlir::Value table,
                                      mlir::ValueRange position, bool mayCut,
                                      mlir::ValueRange alsoRead = {});

protected:
  /// The position as a linear function of the loops; null if it is none.
  mlir::AffineExpr findAffine(mlir::Value position);
  static int64_t positionOf(unsigned loop, const Loops &loops);

  mlir::linalg::GenericOp op;
  mlir::OpBuilder builder;
  OpEmitter emit;
  llvm::SmallVector<mlir::OpFoldResult> extents;

private:
  /// The loop that a position runs along, from end to end of the dimension.
  std::optional<unsigned> matchLoop(mlir::Value position, mlir::Value &table,
                                    unsigned dim, bool mayCut);
};

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_OUTLINER_H
