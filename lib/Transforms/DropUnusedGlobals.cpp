//===- DropUnusedGlobals.cpp - Globals that nothing reads -----------------===//
//
// torch-mlir declares a seed that most models never read, and that a back end
// may be unable to lower. Upstream's `symbol-dce` would also drop meshes, and
// fails on an unregistered op with a region.
//
//===----------------------------------------------------------------------===//

#include "IR/Symbols.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_DROPUNUSEDGLOBALSPASS
#include "serrate/Passes.h.inc"

namespace {

struct DropUnusedGlobalsPass
    : impl::DropUnusedGlobalsPassBase<DropUnusedGlobalsPass> {
  LogicalResult rewrite() override {
    ModuleOp module = getOperation();
    DenseMap<StringAttr, Operation *> unused;
    for (auto symbol : module.getOps<SymbolOpInterface>())
      if (symbol.isPrivate() && symbol->getNumRegions() == 0 &&
          !isa<MeshOp>(*symbol))
        unused[symbol.getNameAttr()] = symbol;
    if (unused.empty())
      return success();
    forEachSymbolUse(module,
                     [&](Operation *, StringAttr name) { unused.erase(name); });
    for (Operation *global : llvm::make_second_range(unused))
      global->erase();
    noteChanges(unused.size());
    return success();
  }
};

} // namespace
} // namespace serrate
