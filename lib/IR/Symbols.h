//===- Symbols.h - Look-ups that see through unknown ops --------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_SYMBOLS_H
#define SERRATE_LIB_IR_SYMBOLS_H

#include "mlir/IR/SymbolTable.h"

namespace serrate {

// MLIR's own look-ups give up at an unregistered op with one region, in case it
// is a symbol table. Such an op is nearly always a reduction, a scan or a sort,
// so these take it for an ordinary op.

/// The symbol of this name in the nearest symbol table around `user`.
template <typename Op>
Op lookupSymbolFrom(mlir::Operation *user, mlir::FlatSymbolRefAttr name) {
  mlir::Operation *table =
      user->hasTrait<mlir::OpTrait::SymbolTable>()
          ? user
          : user->getParentWithTrait<mlir::OpTrait::SymbolTable>();
  return llvm::dyn_cast_or_null<Op>(
      table ? mlir::SymbolTable::lookupSymbolIn(table, name) : nullptr);
}

/// Visits each reference to a symbol from `root` or from an op within it.
inline void forEachSymbolUse(
    mlir::Operation *root,
    llvm::function_ref<void(mlir::Operation *user, mlir::StringAttr name)>
        visit) {
  root->walk([&](mlir::Operation *op) {
    op->getAttrDictionary().walk([&](mlir::SymbolRefAttr reference) {
      visit(op, reference.getRootReference());
    });
  });
}

inline bool isSymbolUsed(mlir::StringAttr symbol, mlir::Operation *root) {
  bool isUsed = false;
  forEachSymbolUse(root, [&](mlir::Operation *, mlir::StringAttr name) {
    isUsed |= name == symbol;
  });
  return isUsed;
}

} // namespace serrate

#endif // SERRATE_LIB_IR_SYMBOLS_H
