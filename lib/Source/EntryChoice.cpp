//===- EntryChoice.cpp - Which function is the program --------------------===//

#include "Source/EntryChoice.h"

#include "IR/Symbols.h"
#include "serrate/IR/Ops.h"

using namespace mlir;
using namespace serrate;
using func::FuncOp;

std::string serrate::describeFunction(FuncOp function) {
  std::string text;
  llvm::raw_string_ostream(text) << FlatSymbolRefAttr::get(function);
  return text;
}

static SmallVector<FuncOp> findDefinitions(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<FuncOp>(), [](FuncOp function) {
    return !function.isExternal();
  });
}

static std::string list(ArrayRef<FuncOp> functions) {
  constexpr size_t shown = 8;
  return llvm::join(
             llvm::map_to_vector(functions.take_front(shown), describeFunction),
             ", ") +
         (functions.size() > shown ? ", ..." : "");
}

FailureOr<FuncOp> serrate::findEntry(ModuleOp module) {
  auto main = module.lookupSymbol<FuncOp>("main");
  if (main && !main.isExternal())
    return main;
  SmallVector<FuncOp> all = findDefinitions(module);
  SmallVector<FuncOp> exported = llvm::filter_to_vector(
      all, [](FuncOp function) { return function.isPublic(); });
  if (exported.size() == 1)
    return exported.front();
  if (all.empty())
    return emitError(module.getLoc(), "there is no function with a body");
  return emitError(module.getLoc())
         << "there is no function @main, and "
         << (exported.empty() ? "none" : "more than one")
         << " is public; choose one of "
         << list(exported.empty() ? all : exported)
         << " with --entry, or entry= in Python";
}

static FailureOr<FuncOp> findNamed(ModuleOp module, StringRef name) {
  name.consume_front("@");
  SmallVector<FuncOp> all = findDefinitions(module);
  for (FuncOp function : all)
    if (function.getName() == name)
      return function;
  return emitError(module.getLoc())
         << "there is no function named '" << name << "' with a body"
         << (all.empty() ? "" : "; the module has " + list(all));
}

/// Exporters leave globals that nothing reads, such as torch-mlir's seed.
static void eraseUnusedSymbols(SymbolTable &symbols, FuncOp entry) {
  SmallVector<Operation *> pending{entry};
  llvm::SetVector<Operation *> candidates;
  for (Operation &op : *entry->getBlock()) {
    if (&op == entry || isa<MeshOp>(op))
      continue;
    if (isa<SymbolOpInterface>(op))
      candidates.insert(&op);
    else
      pending.push_back(&op);
  }
  DenseSet<Operation *> used;
  while (!pending.empty() && used.size() < candidates.size())
    forEachSymbolUse(pending.pop_back_val(), [&](Operation *, StringAttr name) {
      Operation *symbol = symbols.lookup(name);
      if (symbol && candidates.contains(symbol) && used.insert(symbol).second)
        pending.push_back(symbol);
    });
  for (Operation *symbol : candidates)
    if (!used.contains(symbol))
      symbols.erase(symbol);
}

LogicalResult serrate::chooseEntry(ModuleOp module,
                                   std::optional<StringRef> name) {
  FailureOr<FuncOp> entry = name ? findNamed(module, *name) : findEntry(module);
  if (failed(entry))
    return failure();
  SymbolTable symbols(module);
  eraseUnusedSymbols(symbols, *entry);
  for (auto function : module.getOps<FuncOp>())
    function.setPrivate();
  entry->setPublic();
  Operation *main = symbols.lookup("main");
  if (main && main != *entry && failed(symbols.renameToUnique(main, {})))
    return main->emitError("cannot rename @main, which is not the entry");
  return success();
}
