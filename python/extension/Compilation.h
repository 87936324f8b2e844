//===- Compilation.h - A program, as the Python package sees it -*- C++ -*-===//
//
// This keeps MLIR, which is built without exceptions, away from nanobind.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_PYTHON_EXTENSION_COMPILATION_H
#define SERRATE_PYTHON_EXTENSION_COMPILATION_H

#include "Execution/Session.h"

namespace serrate::python {

enum class PlanFormat : uint8_t { Text, Json, Html, Frame };

/// The attribute for a tensor of this rank that `text` gives, in any notation.
/// Without a rank it only checks the syntax, and gives an empty string.
llvm::Expected<std::string> readSharding(llvm::StringRef text,
                                         llvm::ArrayRef<std::string> axisNames,
                                         llvm::ArrayRef<int64_t> axisSizes,
                                         std::optional<int64_t> rank);

/// As `serrate::resolveOption`.
llvm::Expected<std::string> readOption(llvm::StringRef option);

/// A module and its partitioned form. Diagnostics become errors. One caller
/// uses it at a time.
class Compilation {
public:
  /// Reads text or bytecode, which messages call `name`, and partitions it.
  static llvm::Expected<std::unique_ptr<Compilation>>
  create(llvm::StringRef contents, llvm::StringRef name,
         std::optional<llvm::StringRef> entry,
         llvm::ArrayRef<std::string> options);
  ~Compilation();

  llvm::Expected<std::string> writePlan(llvm::StringRef notation,
                                        PlanFormat format);

  /// The IR after so many stages. The fifth is the lowering.
  llvm::Expected<std::string> print(size_t stages);

  /// The partitioned module, as `writeDescription` gives it.
  llvm::Expected<std::string> describe();

  /// `@main`
  std::string describeEntry() const;
  llvm::ArrayRef<std::string> getArgumentNames() const;

  /// Compiled code trusts that dynamic sizes agree where the program needs it.
  llvm::Error checkShapes(llvm::ArrayRef<std::vector<int64_t>> shapes);

  /// Makes the machine code, unless that has been done. It reads arguments with
  /// the strides of the examples in place. Their elements are not read here.
  llvm::Error compile(Session::Arguments examples, bool updatesArguments);

  /// For a program that has been compiled. This may run beside any other use.
  llvm::Expected<std::unique_ptr<Session>> startSession() const;

private:
  struct State;

  Compilation();

  std::unique_ptr<State> state;
};

} // namespace serrate::python

#endif // SERRATE_PYTHON_EXTENSION_COMPILATION_H
