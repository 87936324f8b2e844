//===- StaleAttributes.h - Sizes that a rule forgot -------------*- C++ -*-===//
//
// A device's op has smaller types, but the same attributes unless its rule says
// otherwise. With i in two pieces, and a rule that mentions none of them:
//
//   "my.crop"(%x) {serrate.rule = "i_->i_", ...} : (tensor<8x16xf32>) -> ...
//
//   ends = [8, 4]    an error, since it has the split size in that size's place
//   last = 7         a warning, since it may have been computed from that size
//   axis = 1         nothing
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PARTITION_STALEATTRIBUTES_H
#define SERRATE_LIB_PARTITION_STALEATTRIBUTES_H

#include "IR/SizeAttributes.h"

namespace serrate {

/// Reports each attribute of `op` that the rule does not mention, that one of
/// the device's ops in `built` still has, and that may hold a size which the
/// device has less of. Fails if one of the reports is an error.
mlir::LogicalResult
reportStaleAttributes(mlir::Operation *op, const Rule &rule,
                      PieceCounter countPieces,
                      llvm::iterator_range<mlir::Block::iterator> built);

} // namespace serrate

#endif // SERRATE_LIB_PARTITION_STALEATTRIBUTES_H
