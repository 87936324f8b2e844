//===- Jit.h - From a module to machine code --------------------*- C++ -*-===//
//
// Every function here reports a failure as a diagnostic on the module.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_JIT_H
#define SERRATE_LIB_LOWERING_JIT_H

#include "Lowering/Options.h"
#include "serrate/Lowering/Passes.h"
#include "serrate/Runtime/Runtime.h"

#include "mlir/IR/BuiltinOps.h"

#include <memory>
#include <string>

namespace serrate {

struct CodegenOptions {
  /// Without it code compiles far sooner, and its loops run slowly.
  bool optimize = true;
  /// An LLVM processor name, such as "x86-64-v3". Empty means this machine.
  std::string cpu;
  /// Whether CUDA kernels become cubins as well as PTX, which takes the
  /// toolkit. Otherwise the driver compiles them when it loads them.
  bool makesCubins = false;
};

/// Machine code in this process, which lives as long as some copy of this.
struct JitProgram {
  /// May run on several threads at once, each with its own context.
  SerrateEntryPoint entry = nullptr;
  std::shared_ptr<void> code;
};

/// What --serrate-lower does, in place and without a pass manager. It loads the
/// dialects that it needs. With `profiles`, the code calls
/// serrate_profile_mark.
mlir::LogicalResult lowerToLlvm(mlir::ModuleOp module, Target target,
                                bool profiles = false,
                                const CallOptions &calls = {});

/// Compiles a lowered module, in which it replaces any GPU kernels by their
/// image. Runtime calls resolve to this process's symbols.
mlir::FailureOr<JitProgram> jitCompile(mlir::ModuleOp lowered,
                                       llvm::StringRef function = "main",
                                       const CodegenOptions &options = {});

/// The bytes of a position-independent object file for a lowered module. It
/// exports `serrate_entry_<name>` for each public function, and needs the
/// runtime, libm and libc.
mlir::FailureOr<std::string> emitObject(mlir::ModuleOp lowered,
                                        const CodegenOptions &options = {});

} // namespace serrate

#endif // SERRATE_LIB_LOWERING_JIT_H
