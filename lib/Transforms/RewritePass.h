//===- RewritePass.h - What the rewrites have in common ---------*- C++ -*-===//
//
// Each rewrite changes few of a model's ops. So the rewrites don't each walk
// the module. They share an `OpList`, and `forEach` keeps it up to date.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_TRANSFORMS_REWRITEPASS_H
#define SERRATE_LIB_TRANSFORMS_REWRITEPASS_H

#include "IR/Builders.h"
#include "IR/OpList.h"
#include "serrate/IR/Ops.h"
#include "serrate/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace serrate {

/// Whether this is the name of one of `Ops`, which may also be interfaces.
template <typename... Ops>
bool isNameOf(mlir::OperationName name) {
  auto matches = [&]<typename Op>() {
    if constexpr (requires { Op::getInterfaceID(); })
      return name.hasInterface<Op>();
    else
      return name.getTypeID() == mlir::TypeID::get<Op>();
  };
  return (matches.template operator()<Ops>() || ...);
}

/// The base of each `Serrate_Rewrite` in Passes.td.
class RewritePass : public mlir::OperationPass<mlir::ModuleOp> {
public:
  /// The pipeline that a stage runs. MLIR verifies the module once, after the
  /// stage, and not after each of these, which would take longer than they do.
  static mlir::OpPassManager
  buildSteps(llvm::ArrayRef<std::unique_ptr<mlir::Pass> (*)()> steps);

protected:
  using OperationPass::OperationPass;
  using NameFilter = llvm::function_ref<bool(mlir::OperationName)>;

  /// Changes the IR within `forEach`, or else calls `noteChanges`.
  virtual mlir::LogicalResult rewrite() = 0;

  /// Visits the ops in program order, but none in a scalar body or an unknown
  /// op, and none with a declared rule. `visit` may change its op, build new
  /// ops just before it, and call `replace`.
  void forEach(NameFilter filter,
               llvm::function_ref<void(mlir::Operation *)> visit);
  template <typename Op>
  void forEach(llvm::function_ref<void(Op)> visit) {
    forEach(isNameOf<Op>, [&](mlir::Operation *op) { visit(Op(op)); });
  }

  /// The ops in program order, wherever they are but in a scalar body.
  llvm::SmallVector<mlir::Operation *> findAll(NameFilter filter);

  /// Replaces the op that is being visited, unless the value is null. Once the
  /// visit ends, the op is erased with all that only it needed.
  void replace(mlir::Operation *op, mlir::ValueRange values);

  /// Counts a change that `forEach` can follow, for `--stats`.
  void noteChange(mlir::Operation *op);
  /// Counts changes of any other kind, after which the ops are listed again.
  void noteChanges(size_t count);

  /// For a pass that remembers ops.
  virtual void forget(mlir::Operation *erased) {}

private:
  void runOnOperation() final;

  bool isStep = false, isVisitedReplaced = false;
  size_t changes = 0;
};

/// Has MLIR erase those of `ops` that are dead, and then what only they needed.
/// They lie in one function. The patterns apply to each op that is looked at.
mlir::LogicalResult
eraseDeadOps(llvm::ArrayRef<mlir::Operation *> ops,
             const mlir::FrozenRewritePatternSet &patterns = {},
             mlir::RewriterBase::Listener *listener = nullptr);

/// A `linalg.generic` with the op's body, before the op.
mlir::linalg::GenericOp
cloneAsGeneric(mlir::linalg::LinalgOp op, mlir::ValueRange inputs,
               mlir::ValueRange inits, llvm::ArrayRef<mlir::AffineMap> maps,
               llvm::ArrayRef<mlir::utils::IteratorType> iterators);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_REWRITEPASS_H
