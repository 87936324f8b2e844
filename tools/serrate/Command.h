//===- Command.h - The subcommands of `serrate` -----------------*- C++ -*-===//

#ifndef SERRATE_TOOLS_SERRATE_COMMAND_H
#define SERRATE_TOOLS_SERRATE_COMMAND_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/CommandLine.h"

namespace serrate::cli {

/// A subcommand. Defining one at file scope adds it to the program; its options
/// follow it, with `llvm::cl::sub(command)`.
struct Command : llvm::cl::SubCommand {
  /// `summary` is one line, `details` ends the command's --help, and `execute`
  /// returns the exit code.
  Command(llvm::StringRef name, llvm::StringRef summary,
          llvm::StringRef details, int (*execute)());

  llvm::StringRef details;
  int (*execute)();
};

/// Prints an error that has no place in a file, and returns the exit code.
int reportError(const llvm::Twine &message);

/// `--entry`, for a command that takes a program.
inline llvm::cl::opt<std::string> makeEntryOption(Command &command) {
  namespace cl = llvm::cl;
  return cl::opt<std::string>(
      "entry", cl::sub(command), cl::value_desc("NAME"),
      cl::desc("The function (default: @main, or else the only public one)"));
}

inline std::optional<llvm::StringRef>
getIfGiven(const llvm::cl::opt<std::string> &option) {
  if (option.getNumOccurrences() == 0)
    return std::nullopt;
  return option.getValue();
}

/// Not while the program is being typed in.
bool canShowProgress(llvm::StringRef program);

} // namespace serrate::cli

#endif // SERRATE_TOOLS_SERRATE_COMMAND_H
