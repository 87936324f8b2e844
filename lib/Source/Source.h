//===- Source.h - A program read from a file --------------------*- C++ -*-===//

#ifndef SERRATE_LIB_SOURCE_SOURCE_H
#define SERRATE_LIB_SOURCE_SOURCE_H

#include "Source/EntryChoice.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

#include <memory>

namespace serrate {

/// Runs those of the first `count` sharding stages that `module` has not been
/// through.
mlir::LogicalResult runStages(mlir::ModuleOp module, size_t count);

/// Normalizes `module` and infers its shapes, unless that has been done.
mlir::LogicalResult inferShapes(mlir::ModuleOp module);

/// Runs those of the four sharding stages that `module` has not been through.
mlir::LogicalResult partitionModule(mlir::ModuleOp module);

/// A verified module with its context. For as long as this lives, diagnostics
/// are printed with the lines that they point at.
class Source {
public:
  /// Reads text or bytecode; "-" is standard input. `entry` is as for
  /// `chooseEntry`. Null after an error.
  static std::unique_ptr<Source> load(llvm::StringRef path,
                                      llvm::raw_ostream &diagnostics,
                                      std::optional<llvm::StringRef> entry);
  static std::unique_ptr<Source> load(std::unique_ptr<llvm::MemoryBuffer> file,
                                      llvm::raw_ostream &diagnostics,
                                      std::optional<llvm::StringRef> entry);

  mlir::MLIRContext &getContext() { return context; }
  mlir::ModuleOp getModule() { return *module; }
  mlir::func::FuncOp getEntry() { return *findEntry(*module); }

  /// For each argument of the entry, the name in its location, or else the `x`
  /// of `%x` in the text. It is empty if there is neither.
  std::vector<std::string> getArgumentNames();

private:
  explicit Source(llvm::raw_ostream &diagnostics);

  mlir::LogicalResult parse(std::unique_ptr<llvm::MemoryBuffer> file);
  llvm::StringRef getTextAt(mlir::Location location);

  mlir::MLIRContext context;
  llvm::SourceMgr files;
  mlir::SourceMgrDiagnosticHandler handler;
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

} // namespace serrate

#endif // SERRATE_LIB_SOURCE_SOURCE_H
