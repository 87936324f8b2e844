//===- Jit.cpp - From a module to machine code ----------------------------===//

#include "Lowering/Jit.h"

#include "Lowering/Cuda/Image.h"
#include "Lowering/SplitFunctions.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <dlfcn.h>

#include <atomic>
#include <map>

using namespace llvm;

namespace serrate {

/// Kernels are loop nests over distinct buffers, already fused, so a few passes
/// do what -O2 would. Equal kernels, as of a model's layers, are merged first.
constexpr StringLiteral pipeline =
    "mergefunc,inferattrs,function(early-cse,simplifycfg,"
    "instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm,simple-loop-unswitch<nontrivial>),simplifycfg,"
    "loop(indvars,loop-idiom,loop-deletion),early-cse<memssa>,"
    "instcombine<no-verify-fixpoint>,simplifycfg,loop-load-elim,loop-vectorize,"
    "instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))";

static Expected<std::unique_ptr<TargetMachine>>
createMachine(const CodegenOptions &options) {
  static const bool isMissing =
      InitializeNativeTarget() || InitializeNativeTargetAsmPrinter();
  if (isMissing)
    return createStringError("this LLVM has no back end for this machine");
  Expected<orc::JITTargetMachineBuilder> builder =
      orc::JITTargetMachineBuilder::detectHost();
  if (!builder)
    return builder.takeError();
  builder->setRelocationModel(Reloc::PIC_).setCodeModel(CodeModel::Small);
  builder->setCodeGenOptLevel(options.optimize ? CodeGenOptLevel::Default
                                               : CodeGenOptLevel::None);
  Expected<std::unique_ptr<TargetMachine>> host =
      builder->createTargetMachine();
  if (!host || options.cpu.empty())
    return host;
  if (!(*host)->getMCSubtargetInfo()->isCPUStringValid(options.cpu))
    return createStringError("unknown processor '" + options.cpu + "'");
  return builder->setCPU(options.cpu).setFeatures("").createTargetMachine();
}

/// Making a machine costs more than compiling a small program with it.
static Expected<TargetMachine &> machineFor(const CodegenOptions &options) {
  thread_local std::map<std::pair<bool, std::string>,
                        std::unique_ptr<TargetMachine>>
      machines;
  std::unique_ptr<TargetMachine> &machine =
      machines[{options.optimize, options.cpu}];
  if (!machine)
    if (Error error = createMachine(options).moveInto(machine))
      return error;
  return *machine;
}

static Error optimize(Module &module, TargetMachine &machine) {
  for (Function &function : module)
    function.addFnAttr("prefer-vector-width", "512");
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassInstrumentationCallbacks callbacks;
  OptNoneInstrumentation skipsOptNone(/*DebugLogging=*/false);
  skipsOptNone.registerCallbacks(callbacks);
  PassBuilder builder(&machine, {}, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline))
    return error;
  passes.run(module, modules);
  return Error::success();
}

static Expected<std::unique_ptr<MemoryBuffer>>
compile(mlir::ModuleOp lowered, const CodegenOptions &options) {

  Expected<TargetMachine &> machine = machineFor(options);
  if (!machine)
    return machine.takeError();
  if (Error error = lowering::embedKernels(lowered, options.makesCubins))
    return error;
  mlir::DialectRegistry registry;
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
  lowered.getContext()->appendDialectRegistry(registry);

  LLVMContext context;
  context.setDiscardValueNames(true);
  // LLVM would print why it has not vectorised a loop that asks for that.
  struct WithoutRemarks : DiagnosticHandler {
    bool handleDiagnostics(const DiagnosticInfo &info) override {
      return isa<DiagnosticInfoOptimizationBase>(info);
    }
  };
  context.setDiagnosticHandler(std::make_unique<WithoutRemarks>());
  std::unique_ptr<Module> module =
      mlir::translateModuleToLLVMIR(lowered, context, "serrate");
  if (!module)
    return createStringError("the module is not in the LLVM dialect");
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  lowering::splitLongFunctions(*module);
  if (options.optimize)
    if (Error error = optimize(*module, *machine))
      return error;

  return orc::SimpleCompiler(*machine)(*module);
}

static mlir::LogicalResult report(mlir::ModuleOp module, Error error) {
  return mlir::emitError(module.getLoc())
         << "cannot make machine code: " << toString(std::move(error));
}

/// Inside a privately loaded library, such as a Python extension, the runtime
/// is not among the process's global symbols.
static void searchOwnDependencies(orc::LLJIT &linker) {
  Dl_info own;
  if (!dladdr(pipeline.data(), &own))
    return;
  if (void *handle = dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
    linker.getProcessSymbolsJITDylib()->addGenerator(
        std::make_unique<orc::DynamicLibrarySearchGenerator>(
            sys::DynamicLibrary(handle),
            linker.getDataLayout().getGlobalPrefix()));
}

/// Why this thread's object could not be linked. A look-up reports only which
/// symbols it then lacked, and the session would print the cause itself.
static thread_local std::string linkFailure;

/// One linker serves every program. It is never destroyed, since a program may
/// outlive any static.
static Expected<orc::LLJIT &> sharedLinker() {
  static std::string failure;
  static orc::LLJIT *linker = []() -> orc::LLJIT * {
    Expected<std::unique_ptr<orc::LLJIT>> created =
        orc::LLJITBuilder()
            .setPlatformSetUp(orc::setUpInactivePlatform)
            .create();
    if (created) {
      searchOwnDependencies(**created);
      (*created)->getExecutionSession().setErrorReporter(
          [](Error error) { linkFailure = toString(std::move(error)); });
      return created->release();
    }
    failure = toString(created.takeError());
    return nullptr;
  }();
  if (!linker)
    return createStringError(failure);
  return *linker;
}

static Expected<JitProgram> link(std::unique_ptr<MemoryBuffer> object,
                                 StringRef function) {
  Expected<orc::LLJIT &> linker = sharedLinker();
  if (!linker)
    return linker.takeError();
  static std::atomic<uint64_t> programCount = 0;
  Expected<orc::JITDylib &> library =
      linker->createJITDylib(std::to_string(programCount++));
  if (!library)
    return library.takeError();
  std::shared_ptr<orc::JITDylib> code(&*library, [](orc::JITDylib *unused) {
    orc::ExecutionSession &session = unused->getExecutionSession();
    consumeError(session.removeJITDylib(*unused));
    session.getSymbolStringPool()->clearDeadEntries();
  });
  if (Error error = linker->addObjectFile(*library, std::move(object)))
    return error;
  Expected<orc::ExecutorAddr> entry =
      linker->lookup(*library, ("serrate_entry_" + function).str());
  if (!entry) {
    std::string symptom = toString(entry.takeError());
    return createStringError(
        linkFailure.empty() ? symptom : std::exchange(linkFailure, ""));
  }
  return JitProgram{entry->toPtr<SerrateEntryPoint>(), std::move(code)};
}

mlir::FailureOr<JitProgram> jitCompile(mlir::ModuleOp lowered,
                                       StringRef function,
                                       const CodegenOptions &options) {
  Expected<std::unique_ptr<MemoryBuffer>> object = compile(lowered, options);
  if (!object)
    return report(lowered, object.takeError());
  Expected<JitProgram> program = link(std::move(*object), function);
  if (!program)
    return report(lowered, program.takeError());
  return std::move(*program);
}

mlir::FailureOr<std::string> emitObject(mlir::ModuleOp lowered,
                                        const CodegenOptions &options) {
  Expected<std::unique_ptr<MemoryBuffer>> object = compile(lowered, options);
  if (!object)
    return report(lowered, object.takeError());
  return (*object)->getBuffer().str();
}

} // namespace serrate
