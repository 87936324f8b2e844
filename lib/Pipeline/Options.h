//===- Options.h - The options that every entry has -------------*- C++ -*-===//
//
// The commands, the pipeline and Python all pass `sharedOptions` as a list of
// `flag=value`, or of `flag` alone for a switch. `hardware=a100` gives
//
//   module attributes {serrate.target = {hardware = "a100"}}
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PIPELINE_OPTIONS_H
#define SERRATE_LIB_PIPELINE_OPTIONS_H

#include "IR/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace serrate {

/// Checks one option, and reads any file that it names. The result is an option
/// that means the same without that file.
llvm::Expected<std::string> resolveOption(llvm::StringRef option);

/// Options replace the fields that the module's target has.
llvm::Error setOptions(mlir::ModuleOp module,
                       llvm::ArrayRef<std::string> options);

/// Lists those that were given, of one `llvm::cl::opt<std::string>` for each of
/// `sharedOptions`.
std::vector<std::string> listGivenOptions(const auto &flags) {
  std::vector<std::string> given;
  for (const auto &flag : flags)
    if (flag.getNumOccurrences() > 0)
      given.push_back((flag.ArgStr + "=" + flag.getValue()).str());
  return given;
}

} // namespace serrate

#endif // SERRATE_LIB_PIPELINE_OPTIONS_H
