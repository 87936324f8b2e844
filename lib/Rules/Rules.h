//===- Rules.h - The built-in rules -----------------------------*- C++ -*-===//

#ifndef SERRATE_LIB_RULES_RULES_H
#define SERRATE_LIB_RULES_RULES_H

#include "IR/Builders.h"
#include "IR/DeviceForm.h"
#include "Rules/Sends.h"

namespace serrate {

/// Each attaches one family's rules to its ops.
void registerLinalgRules(mlir::DialectRegistry &registry);
void registerReshapeRules(mlir::DialectRegistry &registry);
void registerSliceRules(mlir::DialectRegistry &registry);
void registerBasicRules(mlir::DialectRegistry &registry);
void registerCollectiveRules(mlir::DialectRegistry &registry);
void registerIndexingRules(mlir::DialectRegistry &registry);
void registerJaggedRules(mlir::DialectRegistry &registry);
void registerAttentionRules(mlir::DialectRegistry &registry);
void registerBagRules(mlir::DialectRegistry &registry);
void registerSortRules(mlir::DialectRegistry &registry);

/// The base of a rule for `Op`.
template <typename Model, typename Op>
using RuleFor = RuleOpInterface::ExternalModel<Model, Op>;

inline int64_t rankOf(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType()).getRank();
}

/// A dimension that has the factor's axes, but its own size.
inline DimRule resized(unsigned factor) {
  DimRule dim(factor);
  dim.resized = true;
  return dim;
}

/// Every jagged rule makes its rows the first factor.
inline constexpr unsigned rowFactor = 0;

/// The dimension that holds the entries of the rows of operand `offsets`.
inline DimRule entriesOf(unsigned offsets) {
  DimRule dim(rowFactor);
  dim.rowsOf = static_cast<int16_t>(offsets);
  return dim;
}

inline TensorRule offsetsOver(DimRule rows) {
  rows.fenceposts = true;
  TensorRule offsets{rows};
  offsets.local = true;
  return offsets;
}

/// The window of `rows` entries that starts at `offset`.
inline Window windowAt(OpEmitter &emit, mlir::OpFoldResult rows,
                       mlir::OpFoldResult offset) {
  return {rows, emit.index(1), offset, emit.index(0), emit.index(1)};
}

/// A kernel would check only local offsets, and name local entries. `limit` is
/// the global size of what they index, or null.
void checkShardOfOffsets(DeviceForm &form, mlir::Location loc,
                         mlir::Value offsets, mlir::OpFoldResult limit);

/// The local sizes of an operand or result.
llvm::SmallVector<mlir::OpFoldResult> getLocalSizes(LocalForm &form,
                                                    mlir::Value original);

} // namespace serrate

#endif // SERRATE_LIB_RULES_RULES_H
