//===- DeclaredRule.h - Rules written as text -------------------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_DECLAREDRULE_H
#define SERRATE_LIB_IR_DECLAREDRULE_H

#include "serrate/IR/Rule.h"

#include "mlir/IR/DialectInterface.h"

#include <functional>

namespace serrate {

inline constexpr llvm::StringLiteral ruleAttrName = "serrate.rule";
/// On a copy of a function that takes shards: the name of the original.
inline constexpr llvm::StringLiteral localOfAttrName = "serrate.local_of";

inline mlir::StringAttr getDeclaredRule(mlir::Operation *op) {
  return llvm::dyn_cast_or_null<mlir::StringAttr>(
      op->getDiscardableAttr(ruleAttrName));
}

/// Reads a rule such as "mk,kn->mn" for an op, or for a function's calls.
/// docs/embedding.md gives the grammar.
mlir::LogicalResult parseRule(llvm::StringRef text, mlir::Operation *op,
                              Rule &rule, ErrorEmitter emitError);

/// The rules that the C API has given to ops by name. An interface of the
/// dialect, so that they live as long as their context.
struct CallbackRules : mlir::DialectInterface::Base<CallbackRules> {
  explicit CallbackRules(mlir::Dialect *dialect) : Base(dialect) {}

  struct Callbacks {
    /// The rule's text, or null.
    std::function<mlir::StringAttr(mlir::Operation *)> describe;
    /// May be empty.
    std::function<mlir::LogicalResult(mlir::Operation *, LocalForm &)> build;
  };
  llvm::DenseMap<mlir::StringAttr, Callbacks> byName;
};

/// The local form that goes with the rule that `findRule` found.
mlir::LogicalResult buildLocalForm(mlir::Operation *op, LocalForm &form);

} // namespace serrate

#endif // SERRATE_LIB_IR_DECLAREDRULE_H
