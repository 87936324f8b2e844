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

inline bool hasFactor(const TensorRule &tensor, unsigned factor) {
  return llvm::any_of(tensor.dims, [&](const DimRule &dim) {
    return llvm::is_contained(dim.factors, factor);
  });
}

/// The rule that an op has from its interface or from the C API.
mlir::LogicalResult findOwnRule(mlir::Operation *op, Rule &rule);

/// That rule as text; null if there is none, or if no text would be accepted.
mlir::StringAttr printOwnRule(mlir::Operation *op);

/// Whether the text is what `printOwnRule` gives, or gave in an earlier
/// release.
bool restatesOwnRule(mlir::Operation *op, llvm::StringRef text);

/// The op's `serrate.rule`. One that only restates the op's own does not count,
/// so that the op keeps its own local form.
inline mlir::StringAttr getDeclaredRule(mlir::Operation *op) {
  auto text = llvm::dyn_cast_or_null<mlir::StringAttr>(
      op->getDiscardableAttr(ruleAttrName));
  return text && !restatesOwnRule(op, text) ? text : nullptr;
}

/// Reads a rule such as "mk,kn->mn" for an op, or for a function's calls.
/// docs/rules.md gives the grammar.
mlir::LogicalResult parseRule(llvm::StringRef text, mlir::Operation *op,
                              Rule &rule, ErrorEmitter emitError);

/// The rule's text for one device's copy of its op. Each size that it states,
/// as in "; h=8", is divided by the number of pieces that its factor is in.
std::string restateForShards(llvm::StringRef text,
                             llvm::function_ref<int64_t(unsigned)> countPieces);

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

/// Whether the rule that `findRule` found is only text, with no code for its
/// local form. A device then runs the same op on smaller types, and gathers its
/// operands first along any factor that is `Shifted`.
bool hasOnlyText(mlir::Operation *op);

/// The local form that goes with the rule that `findRule` found.
mlir::LogicalResult buildLocalForm(mlir::Operation *op, LocalForm &form);

/// What that local form spends.
void estimateCosts(mlir::Operation *op, const Rule &rule,
                   const Candidate &candidate, StrategyCosts &costs);

} // namespace serrate

#endif // SERRATE_LIB_IR_DECLAREDRULE_H
