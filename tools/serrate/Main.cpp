//===- Main.cpp - Picks and runs a subcommand of `serrate` ----------------===//

#include "Command.h"
#include "Source/Progress.h"
#include "Support/Limits.h"
#include "Version.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/WithColor.h"

#include <map>

using namespace llvm;
using namespace serrate::cli;

static std::map<StringRef, Command *> &commands() {
  static std::map<StringRef, Command *> byName;
  return byName;
}

Command::Command(StringRef name, StringRef summary, StringRef details,
                 int (*execute)())
    : SubCommand(name, summary), details(details), execute(execute) {
  commands()[name] = this;
}

int serrate::cli::reportError(const Twine &message) {
  WithColor::error(Progress::errs(), "serrate") << message << "\n";
  return 1;
}

bool serrate::cli::canShowProgress(StringRef program) {
  return program != "-" || !sys::Process::StandardInIsUserInput();
}

static void printVersion(raw_ostream &os) {
  os << "Serrate " SERRATE_VERSION ", on MLIR " LLVM_VERSION_STRING "\n";
}

static void printUsage(raw_ostream &os) {
  os << "Serrate compiles a tensor program with a few sharding annotations "
        "into one\nthat every device of a mesh runs.\n\n"
        "Usage: serrate COMMAND [options]\n\nCommands:\n";
  for (auto [name, command] : commands())
    os << "  " << left_justify(name, 9) << command->getDescription() << "\n";
  os << "\n'serrate COMMAND --help' describes a command; 'serrate --version' "
        "prints the version.\n";
}

static int reportUnknownCommand(StringRef given) {
  std::string hint = "'serrate --help' lists the commands";
  if (sys::fs::is_regular_file(given))
    hint = ("did you mean 'serrate plan " + given + "'?").str();
  for (StringRef name : make_first_range(commands()))
    if (name.edit_distance(given) <= 2)
      hint = ("did you mean '" + name + "'?").str();
  return reportError("unknown command '" + given + "'; " + hint);
}

static int reportUnknownOption(const Command &command, StringRef given) {
  std::string hint = ("See 'serrate " + command.getName() + " --help'.").str();
  unsigned nearest = 3;
  for (StringRef name : make_first_range(command.OptionsMap))
    if (unsigned distance = name.edit_distance(given);
        name.size() > 1 && distance < nearest) {
      nearest = distance;
      hint = ("Did you mean '--" + name + "'?").str();
    }
  for (auto [name, other] : commands())
    if (other->OptionsMap.contains(given))
      hint = ("'serrate " + name + "' has.").str();
  return reportError(command.getName() + " has no option '--" + given + "'. " +
                     hint);
}

/// LLVM would read an unknown `--html` as `-h -t -m -l`, and print the help.
static int checkLongOptions(const Command &command,
                            ArrayRef<const char *> arguments) {
  bool isValue = false;
  for (StringRef argument : arguments) {
    if (argument == "--")
      break;
    if (std::exchange(isValue, false) || !argument.starts_with("-"))
      continue;
    StringRef name = argument.ltrim('-').split('=').first;
    cl::Option *option = command.OptionsMap.lookup(name);
    if (!option)
      option = cl::SubCommand::getTopLevel().OptionsMap.lookup(name);
    if (!option && argument.starts_with("--"))
      return reportUnknownOption(command, name);
    isValue = option && !argument.contains('=') &&
              option->getValueExpectedFlag() == cl::ValueRequired;
  }
  return 0;
}

static int dispatch(SmallVector<const char *> arguments) {
  if (arguments.size() < 2) {
    printUsage(errs());
    return 1;
  }
  if (arguments.size() > 2 && StringRef(arguments[1]) == "help")
    arguments = {arguments[0], arguments[2], "--help"};

  StringRef name = arguments[1];
  if (is_contained({"--help", "-h", "help"}, name)) {
    printUsage(outs());
    return 0;
  }
  if (is_contained({"--version", "version"}, name)) {
    printVersion(outs());
    return 0;
  }
  auto found = commands().find(name);
  if (found == commands().end())
    return reportUnknownCommand(name);

  Command &command = *found->second;
  std::string details = ("\n" + command.details).str();
  cl::extrahelp epilogue(details);
  cl::SetVersionPrinter(printVersion);
  if (int status = checkLongOptions(command, ArrayRef(arguments).drop_front(2)))
    return status;
  if (!cl::ParseCommandLineOptions(arguments.size(), arguments.data(), "",
                                   &errs())) {
    errs() << "'serrate " << name << " --help' describes the options.\n";
    return 1;
  }
  return command.execute();
}

int main(int argc, char **argv) {
  InitLLVM initLlvm(argc, argv);
  setBugReportMsg("This is a bug in Serrate. Please report it, with the input "
                  "and the trace below.\n");
  serrate::reportLimitsAsErrors("serrate");
  auto run = [&] { return dispatch({argv, argv + argc}); };
  return serrate::finishCommand("serrate", serrate::runOnLargeStack(run));
}
