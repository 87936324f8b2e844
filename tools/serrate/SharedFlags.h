//===- SharedFlags.h - The options that every entry has ---------*- C++ -*-===//

#ifndef SERRATE_TOOLS_SERRATE_SHAREDFLAGS_H
#define SERRATE_TOOLS_SERRATE_SHAREDFLAGS_H

#include "Command.h"
#include "Pipeline/Options.h"

#include <deque>

namespace serrate::cli {

/// Gives a command a flag for each of `sharedOptions`.
class SharedFlags {
public:
  explicit SharedFlags(Command &command) {
    namespace cl = llvm::cl;
    for (const SharedOption &each : sharedOptions)
      flags.emplace_back(llvm::StringRef(each.flag), cl::sub(command),
                         cl::desc(each.help), cl::value_desc(each.valueName),
                         each.valueName.empty() ? cl::ValueDisallowed
                                                : cl::ValueRequired);
  }

  llvm::Error applyTo(mlir::ModuleOp module) const {
    return setOptions(module, listGivenOptions(flags));
  }

private:
  /// Help would otherwise show a switch as taking a `<string>`.
  struct Parser : llvm::cl::parser<std::string> {
    explicit Parser(llvm::cl::Option &flag) : parser(flag), flag(flag) {}
    llvm::StringRef getValueName() const override { return flag.ValueStr; }

    llvm::cl::Option &flag;
  };

  std::deque<llvm::cl::opt<std::string, false, Parser>> flags;
};

} // namespace serrate::cli

#endif // SERRATE_TOOLS_SERRATE_SHAREDFLAGS_H
