//===- LocalCallees.h - Functions that are called on shards -----*- C++ -*-===//

#ifndef SERRATE_LIB_PROPAGATION_LOCALCALLEES_H
#define SERRATE_LIB_PROPAGATION_LOCALCALLEES_H

#include "Propagation/Solution.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/SymbolTable.h"

#include <deque>

namespace serrate {

/// A call with a rule passes shards. This gives it a copy of its callee that is
/// annotated with their shardings, and that partitioning gives local types.
class LocalCallees {
public:
  explicit LocalCallees(mlir::ModuleOp module);

  /// The functions to propagate, then null. Copies come up as they are made; a
  /// function that only copies have replaced is erased instead.
  mlir::func::FuncOp next();

  /// Redirects the calls of a function whose layouts are decided.
  mlir::LogicalResult redirectCalls(const Solution &solution);

  /// A function's only copy takes its name.
  void restoreNames();

private:
  mlir::LogicalResult redirect(const Solution &solution, const Node &node);

  struct Callee {
    /// As it was before propagation.
    mlir::OwningOpRef<mlir::func::FuncOp> body;
    llvm::DenseMap<mlir::Attribute, mlir::func::FuncOp> copies;
  };

  mlir::ModuleOp module;
  mlir::SymbolTable symbols;
  llvm::MapVector<mlir::StringAttr, Callee> callees;
  std::deque<mlir::func::FuncOp> pending;
};

} // namespace serrate

#endif // SERRATE_LIB_PROPAGATION_LOCALCALLEES_H
