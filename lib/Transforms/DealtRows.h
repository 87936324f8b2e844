//===- DealtRows.h - An order of rows that evens out the work ---*- C++ -*-===//
//
// Every device works out the same order from all the lengths. The heaviest row
// goes first, each to the device that has the least work if it then fills up
// with the lightest rows. On 2 devices, rows that cost 1 2 3 9 become 9 1 |
// 3 2.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_DEALTROWS_H
#define SERRATE_LIB_TRANSFORMS_DEALTROWS_H

#include "Analysis/JaggedCuts.h"
#include "IR/Expander.h"

#include "llvm/ADT/MapVector.h"

namespace serrate {

/// A row of n tokens takes `perToken * n + perPair * n * n` multiply-adds.
struct RowWork {
  double perToken = 0, perPair = 0;
};

/// By offsets. All of those have the same rows.
using RowWorkloads = llvm::MapVector<mlir::Value, RowWork>;

/// Emits the ops that deal the rows out, and that move tensors between the two
/// orders. Each device keeps its number of rows.
class DealtRows {
public:
  DealtRows(Expander &emit, const Mesh &mesh, llvm::ArrayRef<Axis> axes,
            const JaggedCuts &cuts, const RowWorkloads &work,
            llvm::StringRef name);

  enum class Order : uint8_t { Old, New };

  /// These offsets, for the rows in their new order.
  mlir::Value getOffsets(mlir::Value offsets) const {
    return jagged.at(offsets).offsets;
  }

  /// For each of `total` tokens in this order, where it is in the other. With
  /// no offsets, for each row.
  mlir::Value listSources(Order order, mlir::Value offsets,
                          Expander::Size total);

  /// A tensor in this order along `dim`, from one in the other.
  mlir::Value reorder(mlir::Value tensor, unsigned dim, mlir::Value sources,
                      Order order, mlir::Value offsets);

private:
  struct Tokens {
    mlir::Value offsets;
    mlir::StringAttr oldCut, newCut;
    /// By row, in each order: how far its tokens lie from their other places.
    mlir::Value oldShifts, newShifts;
  };

  mlir::Value constrain(mlir::Value tensor, unsigned dim, const Split &split);
  mlir::Value findPlaces(mlir::Value work);
  Tokens placeTokens(mlir::Value whole, mlir::Value lengths,
                     mlir::StringAttr oldCut, mlir::StringAttr newCut);

  Expander &emit;
  const Mesh &mesh;
  Split chunks;
  Expander::Size rows;
  /// For each row in one order, its place in the other.
  mlir::Value newPlaces, oldPlaces;
  llvm::DenseMap<mlir::Value, Tokens> jagged;
};

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_DEALTROWS_H
