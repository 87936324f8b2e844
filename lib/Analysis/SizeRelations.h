//===- SizeRelations.h - Sizes as expressions over symbols ------*- C++ -*-===//

#ifndef SERRATE_LIB_ANALYSIS_SIZERELATIONS_H
#define SERRATE_LIB_ANALYSIS_SIZERELATIONS_H

#include "serrate/IR/Rule.h"

#include <map>

namespace serrate {

/// An unknown plus a constant. Sums and products of unknowns get a symbol each,
/// the same wherever they recur.
struct SymbolicSize {
  /// Zero for a constant.
  int symbol = 0;
  int64_t offset = 0;

  bool isConstant() const { return symbol == 0; }
  auto operator<=>(const SymbolicSize &) const = default;
};

/// The part of `SizeAnalysis` that relates the sizes in a function, through its
/// ops' rules. If `%lengths` has `B` entries, its complete cumsum has `B + 1`.
class SizeRelations {
public:
  /// Stops at sizes that can't agree, and reports them unless `isQuiet`.
  mlir::LogicalResult run(mlir::Block &body, bool isQuiet);

  SymbolicSize getSize(mlir::Value tensor, unsigned dim);
  SymbolicSize getIndex(mlir::Value index);

private:
  struct Symbol {
    SymbolicSize equals;
    /// How deep in control flow it was introduced.
    int depth;
  };
  using Sizes = llvm::SmallVector<SymbolicSize>;

  SymbolicSize newSymbol();
  SymbolicSize find(SymbolicSize size);
  SymbolicSize lookup(mlir::Value value, int dim);
  bool unify(SymbolicSize a, SymbolicSize b);
  SymbolicSize sum(Sizes terms);
  SymbolicSize product(Sizes factors);
  SymbolicSize name(bool isProduct, Sizes parts);

  mlir::LogicalResult visit(mlir::Block &block);
  void visitIndex(mlir::Operation *op);
  mlir::LogicalResult visitControlFlow(mlir::Operation *op, const Rule &rule);
  mlir::LogicalResult visitFactors(mlir::Operation *op, const Rule &rule);

  std::vector<Symbol> symbols{{{}, 0}};
  llvm::DenseMap<std::pair<mlir::Value, int>, SymbolicSize> sizes;
  std::map<std::pair<bool, Sizes>, SymbolicSize> composites;
  int depth = 0;
  bool reports = false;
};

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_SIZERELATIONS_H
