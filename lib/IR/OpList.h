//===- OpList.h - A module's ops, listed once -------------------*- C++ -*-===//
//
// A model has hundreds of thousands of ops, so a walk over it is dear even if
// it finds nothing. The stages share this analysis, and ask it instead.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_IR_OPLIST_H
#define SERRATE_LIB_IR_OPLIST_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/BitVector.h"

namespace serrate {

/// The ops outside scalar bodies, in program order. Each has the number of its
/// name beside it, so that a search touches only the ops that it finds.
struct OpList {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(OpList)

  explicit OpList(mlir::Operation *root) { append(root); }

  void append(mlir::Operation *root) {
    auto name = names.try_emplace(root->getName(), names.size()).first;
    entries.emplace_back(root, name->second);
    for (mlir::NamedAttribute attr : root->getRawDictionaryAttrs())
      attributeNames.insert(attr.getName());
    if (root->getNumRegions() == 0 ||
        root->hasTrait<mlir::DestinationStyleOpInterface::Trait>())
      return;
    for (mlir::Region &region : root->getRegions())
      for (mlir::Operation &op : region.getOps())
        append(&op);
  }

  /// The numbers of the names that pass.
  llvm::BitVector
  select(llvm::function_ref<bool(mlir::OperationName)> filter) const {
    llvm::BitVector selected(names.size());
    for (auto [name, number] : names)
      selected[number] = filter(name);
    return selected;
  }

  /// These two also hold for an op that has been erased since.
  template <typename Op>
  bool mayHave() const {
    return llvm::any_of(names, [](const auto &entry) {
      return entry.first.getTypeID() == mlir::TypeID::get<Op>();
    });
  }
  bool mayHaveAttribute(llvm::StringRef name) const {
    return llvm::is_contained(attributeNames, name);
  }

  /// The names of the module's functions that are called.
  llvm::DenseSet<mlir::StringAttr>
  findCalledFunctions(mlir::ModuleOp module) const {
    llvm::DenseSet<mlir::StringAttr> called;
    // With other functions, a scalar body may call one too.
    if (mayHave<mlir::func::CallOp>() ||
        !llvm::hasSingleElement(module.getOps<mlir::func::FuncOp>()))
      module.walk([&](mlir::func::CallOp call) {
        called.insert(call.getCalleeAttr().getAttr());
      });
    return called;
  }

  llvm::DenseMap<mlir::OperationName, unsigned> names;
  llvm::DenseSet<mlir::StringAttr> attributeNames;
  std::vector<std::pair<mlir::Operation *, unsigned>> entries;
};

} // namespace serrate

#endif // SERRATE_LIB_IR_OPLIST_H
