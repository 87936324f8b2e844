//===- JaggedCuts.h - What the names after `by` denote ----------*- C++ -*-===//
//
// Jagged values are cut where their rows are, so a sharding has to say whose
// rows. It does so by a name, which an argument or a `serrate.rows` binds:
//
//   %named = serrate.rows "j0" %offsets : tensor<5xi32>
//   ... serrate.constrain %values : tensor<?xf32> to <@mesh, [{x} by j0]>
//
// With the offsets [0, 3, 3, 4, 9] and x = 2, each device has two rows, and so
// one has the values 0 to 2 and the other 3 to 8.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_JAGGEDCUTS_H
#define SERRATE_LIB_ANALYSIS_JAGGEDCUTS_H

#include "IR/OpList.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Dominance.h"
#include "llvm/ADT/MapVector.h"

namespace serrate {

/// The value that some offsets come from, past the ops that only annotate or
/// move them, the cumsum that makes them from lengths, and the slice that takes
/// them from a matrix.
struct RowSource {
  static RowSource of(mlir::Value offsets);

  bool operator==(const RowSource &) const = default;

  mlir::Value root;
  bool isLengths = false;
  /// Which row of the root it is, if that is a matrix.
  std::optional<int64_t> key;
};

/// Skips the ops whose result equals their operand.
mlir::Value skipIdentities(mlir::Value value);

/// Whether some op takes the value, a copy of it or a row of it, as offsets.
bool isUsedAsOffsets(mlir::Value value);

/// Whether `size` is known to be that of a dimension, plus `extra`.
bool isSizeOf(mlir::OpFoldResult size, mlir::Value tensor, int64_t dim,
              int64_t extra = 0);

/// If the value is a slice that takes one whole row of a matrix, its number.
mlir::OpFoldResult matchKey(mlir::Value value);

/// A way to cut a jagged dimension, for any axes: cut the source's rows, by the
/// cut `within` if there is one and else into chunks, and take their entries.
struct JaggedCut {
  RowSource source;
  mlir::StringAttr within;
  /// The argument or `serrate.rows` result that has the name; for a cut that
  /// has no binder yet, the offsets to bind.
  mlir::Value binder;
  bool isBound = false;
  /// Nothing has said yet whether the rows lie within another cut.
  bool isOpen = false;
  /// The signature can name it, so that the caller can do the cutting.
  bool isArgument = false;
};

/// The cuts of one function.
class JaggedCuts {
public:
  /// Reads the binders. Reports a name that is bound twice.
  mlir::LogicalResult read(mlir::func::FuncOp function, const OpList &ops);

  const JaggedCut *find(mlir::StringAttr name) const;
  bool empty() const { return cuts.empty(); }

  /// The name of the cut of these offsets; a new one if they have none.
  mlir::StringAttr getName(mlir::Value offsets, mlir::StringAttr within);

  /// What `getName` would say, without binding anything. For a cut that has no
  /// name yet it is the empty one, which no other cut has.
  mlir::StringAttr foreseeName(mlir::Value offsets,
                               mlir::StringAttr within) const;

  /// Whether the offsets are known before `op`, or with null at the function's
  /// caller.
  bool isAvailable(mlir::StringAttr name, mlir::Operation *op) const;
  bool isAvailable(const Sharding &sharding, mlir::Operation *op) const;

  /// Reports why an annotation's cuts are not available.
  mlir::LogicalResult verify(const Sharding &sharding, mlir::Operation *op,
                             ErrorEmitter emitError);

  auto begin() const { return cuts.begin(); }
  auto end() const { return cuts.end(); }

  /// Adds a cut's name to the attributes of its argument.
  static void describe(mlir::StringAttr name, const JaggedCut &cut,
                       mlir::NamedAttrList &attributes);

private:
  JaggedCut &add(mlir::StringAttr name, JaggedCut cut);
  bool canLieWithin(mlir::StringAttr name, mlir::StringAttr within) const;

  mlir::func::FuncOp function;
  llvm::MapVector<mlir::StringAttr, JaggedCut> cuts;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::StringAttr, 1>> byRoot;
  unsigned nextNumber = 0;
  std::shared_ptr<mlir::DominanceInfo> dominance =
      std::make_shared<mlir::DominanceInfo>();
};

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_JAGGEDCUTS_H
