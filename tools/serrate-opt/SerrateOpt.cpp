//===- SerrateOpt.cpp - mlir-opt with Serrate -----------------------------===//

#include "Support/Files.h"
#include "Support/Limits.h"
#include "Support/Nesting.h"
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
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Debug.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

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

static llvm::Expected<int> optimize(llvm::StringRef inputPath,
                                    llvm::StringRef outputPath,
                                    mlir::DialectRegistry &registry,
                                    const mlir::MlirOptMainConfig &config) {
  std::string problem;
  auto input = mlir::openInputFile(inputPath, &problem);
  if (!input)
    return llvm::createStringError(problem);
  input = serrate::dropByteOrderMark(std::move(input));
  if (refuseDeepBrackets(*input))
    return 1;
  serrate::OutputFiles output;
  bool hasFailed = false;
  if (llvm::Error error = output.add(outputPath, [&](llvm::raw_ostream &os) {
        hasFailed =
            failed(mlir::MlirOptMain(os, std::move(input), registry, config));
        return llvm::Error::success();
      }))
    return error;
  if (hasFailed)
    return 1;
  if (llvm::Error error = output.commit())
    return error;
  return 0;
}

/// An LLVM that was built without assertions has no `--debug-only`, though
/// Serrate's own code has its `LLVM_DEBUG`.
static void addDebugOption() {
#ifndef NDEBUG
  if (llvm::cl::getRegisteredOptions().contains("debug-only"))
    return;
  static std::vector<std::string> names;
  static llvm::cl::list<std::string> option(
      "debug-only", llvm::cl::CommaSeparated, llvm::cl::value_desc("pass"),
      llvm::cl::desc("Print what these of Serrate's passes do"),
      llvm::cl::callback([](const std::string &name) {
        names.push_back(name);
        auto types = llvm::map_to_vector(
            names, [](const std::string &each) { return each.c_str(); });
        llvm::setCurrentDebugTypes(types.data(), types.size());
        llvm::DebugFlag = true;
      }));
#endif
}

/// Such an LLVM would also answer `--stats` by saying that it has none.
static void printStatistics() {
  if (!llvm::AreStatisticsEnabled())
    return;
  llvm::PrintStatistics(llvm::errs());
  llvm::ResetStatistics();
  llvm::cl::getRegisteredOptions().lookup("stats")->reset();
}

static llvm::Expected<int> run(int argc, char **argv,
                               mlir::DialectRegistry &registry) {
  auto [inputPath, outputPath] = mlir::registerAndParseCLIOptions(
      argc, argv, "Serrate's optimizer driver\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  // These read no program, and must not wait for one.
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(mlir::MlirOptMain(
        llvm::outs(), llvm::MemoryBuffer::getMemBuffer(""), registry, config));
  llvm::Expected<int> status =
      optimize(inputPath, outputPath, registry, config);
  printStatistics();
  return status;
}

int main(int argc, char **argv) {
  llvm::InitLLVM initLlvm(argc, argv);
  serrate::reportLimitsAsErrors("serrate-opt");
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  serrate::registerDialects(registry);
  serrate::registerPasses();
#ifdef SERRATE_HAS_LOWERING
  serrate::registerSerrateLoweringPasses();
#endif
  addDebugOption();
  auto runHere = [&] { return run(argc, argv, registry); };
  return serrate::finishCommand("serrate-opt",
                                serrate::runOnLargeStack(runHere));
}
