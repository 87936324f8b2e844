//===- SerrateLspServer.cpp - mlir-lsp-server with Serrate ----------------===//

#include "Support/Limits.h"
#include "serrate/Passes.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  serrate::registerDialects(registry);
  auto serve = [&] {
    return failed(mlir::MlirLspServerMain(argc, argv, registry)) ? 1 : 0;
  };
  return serrate::finishCommand("serrate-lsp-server",
                                serrate::runOnLargeStack(serve));
}
