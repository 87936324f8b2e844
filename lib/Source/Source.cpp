//===- Source.cpp - A program read from a file ----------------------------===//

#include "Source/Source.h"

#include "IR/ForeignAnnotations.h"
#include "IR/Locations.h"
#include "IR/Stage.h"
#include "IR/Target.h"
#include "Source/Progress.h"
#include "Support/Files.h"
#include "Support/Nesting.h"
#include "serrate/IR/Attributes.h"
#include "serrate/Passes.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/Verifier.h"
#include "mlir/InitAllDialects.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace serrate;
using llvm::MemoryBuffer;

/// Bytecode has no brackets, and is read without recursion.
static Operation *findDeepOp(ModuleOp module) {
  SmallVector<std::pair<Operation *, unsigned>> pending{{module, 0}};
  while (!pending.empty()) {
    auto [op, depth] = pending.pop_back_val();
    if (depth == maxNesting)
      return op;
    for (Region &region : op->getRegions())
      for (Operation &child : region.getOps())
        if (child.getNumRegions() > 0)
          pending.push_back({&child, depth + 1});
  }
  return nullptr;
}

/// MLIR can't read the custom syntax of a dialect that it lacks, and would
/// advise only to register the dialect.
static LogicalResult adviseOnForeignOp(Diagnostic &diagnostic) {
  std::string message = diagnostic.str();
  StringRef name = StringRef(message).split("not found for custom op '").second;
  name = name.split('\'').first;
  if (isForeignAnnotation(name))
    diagnostic.attachNote()
        << "Serrate can't read '" << name << "', another system's annotation; "
        << (name.starts_with("sdy.")
                ? "print the module with --mlir-print-op-generic"
                : getReplacementAdvice(name));
  if (name.starts_with("sdy.") || name.starts_with("stablehlo."))
    diagnostic.attachNote() << "for StableHLO, as JAX writes it, use Python's "
                               "serrate.from_stablehlo";
  return failure();
}

Source::Source(raw_ostream &diagnostics)
    : context(MLIRContext::Threading::DISABLED),
      handler(files, &context, diagnostics) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  // Other compilers' ops can be planned.
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
}

LogicalResult Source::parse(std::unique_ptr<MemoryBuffer> file) {
  const char *deep =
      isBytecode(*file) ? nullptr : findDeepBracket(file->getBuffer());
  StringRef name = file->getBufferIdentifier();
  files.AddNewSourceBuffer(std::move(file), {});
  if (deep) {
    auto [line, column] = files.getLineAndColumn(SMLoc::getFromPointer(deep));
    return emitError(FileLineColLoc::get(&context, name, line, column))
           << "brackets nest more than " << maxNesting << " deep";
  }
  ScopedDiagnosticHandler advice(&context, adviseOnForeignOp);
  module = parseSourceFile<ModuleOp>(
      files, ParserConfig(&context, /*verifyAfterParse=*/false));
  if (!module)
    return failure();
  if (Operation *op = findDeepOp(*module))
    return emitError(op->getLoc())
           << "regions nest more than " << maxNesting << " deep";
  // The unsharded program that `run --check` compiles needs these too.
  PassManager imports(&context);
  imports.addPass(createImportAnnotationsPass());
  imports.addPass(createConvertTosaPass());
  if (failed(verify(*module)) || failed(imports.run(*module)))
    return failure();
  // Conversions such as TOSA's leave constants of their own dialect behind.
  module->walk([](Operation *op) {
    if (op->hasTrait<OpTrait::ConstantLike>() && op->use_empty())
      op->erase();
  });
  return success();
}

/// Why a file is plainly no program; empty if it may be one.
static StringRef findMistake(StringRef path, StringRef contents) {
  if (llvm::is_contained(
          {".py", ".ipynb", ".pt", ".pt2", ".pth", ".safetensors"},
          llvm::sys::path::extension(path)))
    return "it is not MLIR; a model comes in through Python's "
           "serrate.from_torch or serrate.from_jax";
  if (contents.starts_with("PK\x03\x04") || contents.starts_with("\x93NUMPY"))
    return "it holds arrays, not a program";
  return "";
}

std::unique_ptr<Source> Source::load(StringRef path, raw_ostream &diagnostics,
                                     std::optional<StringRef> entry) {
  Progress::setStage("Reading");
  auto file = MemoryBuffer::getFileOrSTDIN(path);
  std::string problem = file ? findMistake(path, (*file)->getBuffer()).str()
                             : file.getError().message();
  if (!problem.empty()) {
    llvm::WithColor::error(diagnostics, "serrate")
        << "cannot read '" << path << "': " << problem << "\n";
    return nullptr;
  }
  return load(std::move(*file), diagnostics, entry);
}

std::unique_ptr<Source> Source::load(std::unique_ptr<MemoryBuffer> file,
                                     raw_ostream &diagnostics,
                                     std::optional<StringRef> entry) {
  std::unique_ptr<Source> source(new Source(diagnostics));
  if (failed(source->parse(dropByteOrderMark(std::move(file)))) ||
      failed(chooseEntry(source->getModule(), entry)))
    return nullptr;
  return source;
}

/// The rest of the program's text from a place in it; empty for other places.
StringRef Source::getTextAt(Location location) {
  auto place = dyn_cast<FileLineColLoc>(location);
  const MemoryBuffer &file = *files.getMemoryBuffer(files.getMainFileID());
  if (!place || place.getFilename() != file.getBufferIdentifier() ||
      place.getColumn() == 0 || isBytecode(file))
    return "";
  SMLoc line =
      files.FindLocForLineAndColumn(files.getMainFileID(), place.getLine(), 1);
  if (!line.isValid())
    return "";
  return file.getBuffer().substr(line.getPointer() - file.getBufferStart() +
                                 place.getColumn() - 1);
}

std::vector<std::string> Source::getArgumentNames() {
  std::vector<std::string> names;
  for (BlockArgument argument : getEntry().getArguments()) {
    StringRef name = nameOf(argument.getLoc());
    if (StringRef text = getTextAt(argument.getLoc()); text.consume_front("%"))
      name = text.take_while([](char character) {
        return llvm::isAlnum(character) ||
               StringRef("$._-").contains(character);
      });
    names.push_back(name.str());
  }
  return names;
}

LogicalResult serrate::runStages(ModuleOp module, size_t count) {
  struct NamedPass {
    StringRef name, activity;
    std::unique_ptr<Pass> (*create)();
  };
  const NamedPass stages[] = {
      {"normalized", "Normalizing", createNormalizePass},
      {"inferred", "Inferring shapes", createInferShapesPass},
      {"propagated", "Propagating shardings", createPropagatePass},
      {"partitioned", "Partitioning", createPartitionPass}};
  size_t next = 0;
  if (auto reached = module->getAttrOfType<StringAttr>(stageAttrName))
    for (auto [index, stage] : llvm::enumerate(stages))
      next = reached == stage.name ? index + 1 : next;
  for (; next < count; ++next) {
    bool searches =
        stages[next].name == "propagated" && isSwitchedOn(module, "search");
    Progress::setStage(searches ? "Searching for the fastest plan"
                                : stages[next].activity);
    PassManager manager(module.getContext());
    if (stages[next].name != "imported")
      allowAllOps(module);
    if (stages[next].name == "partitioned")
      manager.addPass(createLiftConstantsPass());
    manager.addPass(stages[next].create());
    if (failed(manager.run(module)))
      return failure();
  }
  return success();
}

LogicalResult serrate::inferShapes(ModuleOp module) {
  return runStages(module, 2);
}

LogicalResult serrate::partitionModule(ModuleOp module) {
  if (getStage(module) != "partitioned" ||
      !getOption<StringAttr>(module, "memory_limit"))
    return runStages(module, 4);
  // The limit may be a new one.
  PassManager manager(module.getContext());
  manager.addPass(createFitMemoryPass());
  return manager.run(module);
}
