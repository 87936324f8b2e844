//===- Compile.cpp - `serrate compile` ------------------------------------===//

#include "Execution/Executable.h"
#include "Execution/SharedLibrary.h"
#include "IR/HostOp.h"
#include "SharedFlags.h"
#include "Source/Progress.h"
#include "Source/Source.h"
#include "TargetOption.h"

using namespace mlir;
using namespace serrate;
namespace cl = llvm::cl;

static int compileLibrary();

static cli::Command command(
    "compile", "Write a shared library and its C header",
    "The library needs Serrate's runtime, and no LLVM. Linking it takes a C\n"
    "compiler.\n\n"
    "EXAMPLES:\n"
    "  serrate compile examples/jagged_pooling.mlir -o libpooling.so\n"
    "  serrate compile model.mlir -o libmodel.so --cpu x86-64-v3\n",
    compileLibrary);

static cl::opt<std::string> path(cl::Positional, cl::sub(command),
                                 cl::desc("FILE"));
static cl::opt<std::string> output("o", cl::sub(command),
                                   cl::value_desc("LIB.so"),
                                   cl::desc("The library to write"));
static cl::alias longOutput("output", cl::aliasopt(output),
                            cl::desc("The same as -o"));
static cl::opt<std::string>
    header("header", cl::sub(command), cl::value_desc("FILE.h"),
           cl::desc("The header to write (default: NAME.h beside libNAME.so)"));
static cl::opt<std::string>
    name("name", cl::sub(command), cl::value_desc("NAME"),
         cl::desc("The library exports NAME_program (default: from -o)"));
static cl::opt<std::string> entry = cli::makeEntryOption(command);
static cli::SharedFlags sharedFlags(command);
static cl::opt<Target> target = cli::makeTargetOption(command);
static cl::opt<std::string>
    cpu("cpu", cl::sub(command), cl::value_desc("NAME"),
        cl::desc("The oldest processor that must run it, such as x86-64-v3 "
                 "(default: this one)"));
static cl::opt<std::string>
    compiler("cc", cl::sub(command), cl::value_desc("PROGRAM"), cl::init("cc"),
             cl::desc("The C compiler that links it (default: cc)"));
static cl::opt<bool> asJson("json", cl::sub(command),
                            cl::desc("Print one JSON object"));

static int compileLibrary() {
  if (path.empty() || output.empty())
    return cli::reportError(Twine(path.empty() ? "FILE" : "-o LIB.so") +
                            " is missing; see 'serrate compile --help'");
  LibraryOptions options{
      output, header.empty() ? getDefaultHeaderPath(output) : header,
      name.empty() ? getDefaultName(output) : name, compiler};
  if (!isValidName(options.name))
    return cli::reportError("--name must be a letter followed by letters, "
                            "digits and underscores");
  if (options.headerPath == options.libraryPath ||
      wouldOverwrite(options.headerPath, options.libraryPath) ||
      wouldOverwrite(options.libraryPath, path) ||
      wouldOverwrite(options.headerPath, path))
    return cli::reportError(
        "the program, the library and its header must be three files");

  std::optional<Progress> progress(cli::canShowProgress(path));
  std::unique_ptr<Source> source =
      Source::load(path, Progress::errs(), cli::getIfGiven(entry));
  if (!source)
    return 1;
  if (llvm::Error error = sharedFlags.applyTo(source->getModule())) {
    progress.reset();
    return cli::reportError(toString(std::move(error)));
  }
  auto refuseOpaque = [](func::CallOp call) -> WalkResult {
    if (!getHostOpNumber(call))
      return WalkResult::advance();
    return emitError(call.getLoc())
           << call.getCallee() << " is an opaque op, which only the Python "
           << "program that imported it can run";
  };
  if (source->getModule().walk(refuseOpaque).wasInterrupted())
    return 1;
  FailureOr<Interface> interface = lowerSharded(source->getModule(), {target});
  if (failed(interface))
    return 1;
  FailureOr<std::string> object =
      emitObject(source->getModule(), {.cpu = cpu, .makesCubins = true});
  if (failed(object))
    return 1;
  // The linker prints its own errors.
  progress.reset();
  OutputFiles files;
  if (llvm::Error error = writeLibrary(*interface, *object, options, files))
    return cli::reportError(toString(std::move(error)));

  if (asJson) {
    llvm::json::OStream json(llvm::outs(), 2);
    json.object([&] {
      json.attribute("version", 1);
      for (const auto &[key, file] : {std::pair("library", options.libraryPath),
                                      {"header", options.headerPath}})
        json.attribute(
            key, llvm::json::isUTF8(file) ? file : llvm::json::fixUTF8(file));
      json.attribute("symbol", options.name + "_program");
      json.attribute("devices", interface->signature.deviceCount);
      json.attribute("abi_version", SERRATE_ABI_VERSION);
    });
    llvm::outs() << "\n";
  }
  // A command that fails, even in its report, leaves no library.
  llvm::Error error = flushStandardOutput();
  if (!error)
    error = files.commit();
  return error ? cli::reportError(toString(std::move(error))) : 0;
}
