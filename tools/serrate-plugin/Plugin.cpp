//===- Plugin.cpp - Serrate's dialect and passes for stock mlir-opt -------===//

#include "serrate/Passes.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

/// Either flag is enough for the passes, and both may be given.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, serrate::registerPasses);
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Serrate", SERRATE_VERSION,
          [](mlir::DialectRegistry *registry) {
            serrate::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Serrate", SERRATE_VERSION,
          registerPassesOnce};
}
