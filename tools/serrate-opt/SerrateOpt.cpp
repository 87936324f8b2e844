//===- SerrateOpt.cpp - mlir-opt with Serrate -----------------------------===//

#include "IR/Nesting.h"
#include "serrate/Passes.h"
#ifdef SERRATE_HAS_LOWERING
#include "serrate/Lowering/Passes.h"
#endif

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ToolOutputFile.h"
#include "llvm/Support/WithColor.h"

static bool refuseDeepBrackets(llvm::MemoryBufferRef input) {
  const char *deep = mlir::isBytecode(input)
                         ? nullptr
                         : serrate::findDeepBracket(input.getBuffer());
  if (!deep)
    return false;
  llvm::SourceMgr files;
  files.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(input, false), {});
  auto [line, column] =
      files.getLineAndColumn(llvm::SMLoc::getFromPointer(deep));
  llvm::errs() << input.getBufferIdentifier() << ":" << line << ":" << column
               << ": error: brackets nest more than " << serrate::maxNesting
               << " deep\n";
  return true;
}

static int run(int argc, char **argv, mlir::DialectRegistry &registry) {
  auto [inputPath, outputPath] = mlir::registerAndParseCLIOptions(
      argc, argv, "Serrate's optimizer driver\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(
        mlir::MlirOptMain(argc, argv, inputPath, outputPath, registry));

  llvm::InitLLVM initLlvm(argc, argv);
  std::string error;
  auto input = mlir::openInputFile(inputPath, &error);
  if (input && refuseDeepBrackets(*input))
    return 1;
  auto output = input ? mlir::openOutputFile(outputPath, &error) : nullptr;
  if (!output) {
    llvm::WithColor::error(llvm::errs(), "serrate-opt") << error << "\n";
    return 1;
  }
  if (failed(
          mlir::MlirOptMain(output->os(), std::move(input), registry, config)))
    return 1;
  output->keep();
  return 0;
}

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
  return serrate::runOnLargeStack([&] { return run(argc, argv, registry); });
}
