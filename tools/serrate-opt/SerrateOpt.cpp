//===- SerrateOpt.cpp - mlir-opt with Serrate -----------------------------===//

#include "serrate/Passes.h"
#ifdef SERRATE_HAS_LOWERING
#include "serrate/Lowering/Passes.h"
#endif

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  serrate::registerDialects(registry);
  serrate::registerPasses();
#ifdef SERRATE_HAS_LOWERING
  serrate::registerSerrateLoweringPasses();
#endif
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Serrate's optimizer driver\n", registry));
}
