//===- Compile.cpp - From an annotated module to an executable ------------===//

#include "Analysis/RowPatch.h"
#include "Cost/Memory.h"
#include "Execution/Executable.h"
#include "Execution/Unshard.h"
#include "Runtime/Elements.h"
#include "Source/Progress.h"
#include "Source/Source.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace serrate;

/// Narrow values that are only read, as weights often are, lose nothing.
static SerrateElementType findNarrowestFloat(ModuleOp module) {
  SerrateElementType narrowest = SERRATE_F64;
  module.walk([&](Operation *op) {
    StringRef dialect = op->getName().getDialectNamespace();
    if (op->getNumOperands() == 0 ||
        !llvm::is_contained({"arith", "math", "serrate"}, dialect))
      return;
    for (Type type : op->getResultTypes())
      if (auto element = getRuntimeType(getElementTypeOrSelf(type));
          element && runtime::isFloat(*element))
        narrowest = getLessPrecise(narrowest, *element);
  });
  return narrowest;
}

static FailureOr<Interface> lower(ModuleOp module,
                                  const CompileOptions &options) {
  FailureOr<Interface> interface = describeMain(module);
  if (failed(interface))
    return failure();
  func::FuncOp entry = *findMain(module);
  for (auto [number, details] : llvm::enumerate(interface->results))
    details.delivery = Delivery::of(entry, number);
  // The name becomes a symbol of the machine code, and of the C that links it.
  if (entry.getName() != "main" &&
      failed(SymbolTable(module).rename(entry, "main")))
    return entry.emitError("cannot rename the entry function");
  Progress::setStage("Lowering");
  if (failed(
          lowerToLlvm(module, options.target, options.profiles, options.calls)))
    return failure();
  // It is what every caller does next.
  Progress::setStage("Making machine code");
  return interface;
}

Figure serrate::findPeak(func::FuncOp function,
                         ArrayRef<ArgumentLayout> layouts) {
  SizeAnalysis sizes(function);
  StorageAnalysis storage;
  storage.add(function, layouts);
  Tally tally = sizes.follow();
  return followToWorstPeak(sizes, storage, tally);
}

FailureOr<Interface> serrate::lowerSharded(ModuleOp module,
                                           const CompileOptions &options) {
  if (failed(findMain(module)) || failed(partitionModule(module)))
    return failure();
  func::FuncOp main = *findMain(module);
  if (options.updatesArguments)
    returnRowPatches(main);
  if (options.delivers) {
    Figure before = findPeak(main, options.calls.layouts);
    planDeliveries(main, options.updatesArguments);
    if (findPeak(main, options.calls.layouts) > before)
      storeBeforeDelivering(main);
  }
  return lower(module, options);
}

static FailureOr<Executable>
compile(ModuleOp module, const CompileOptions &options,
        function_ref<FailureOr<Interface>(ModuleOp, const CompileOptions &)>
            lowerCopy) {
  OwningOpRef<ModuleOp> copy = module.clone();
  FailureOr<Interface> interface = lowerCopy(*copy, options);
  if (failed(interface))
    return failure();
  FailureOr<JitProgram> program = jitCompile(*copy, "main", options.codegen);
  if (failed(program))
    return failure();
  return Executable{std::move(*interface), options.target,
                    findNarrowestFloat(module), std::move(*program),
                    options.calls};
}

FailureOr<Executable> serrate::compileSharded(ModuleOp module,
                                              const CompileOptions &options) {
  return compile(module, options, lowerSharded);
}

FailureOr<Executable> serrate::compileReference(ModuleOp module,
                                                const CompileOptions &options) {
  if (isPartitioned(module))
    return emitError(module.getLoc(),
                     "this program is partitioned already, so there is no "
                     "unsharded one to check it against");
  return compile(
      module, options,
      [](ModuleOp copy, const CompileOptions &same) -> FailureOr<Interface> {
        if (failed(unshard(copy)))
          return failure();
        return lower(copy, same);
      });
}
