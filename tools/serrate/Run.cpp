//===- Run.cpp - `serrate run` --------------------------------------------===//

#include "Arrays/ArrayFile.h"
#include "Check/SeededInputs.h"
#include "Execution/RunReport.h"
#include "SharedFlags.h"
#include "Source/Progress.h"
#include "Source/Source.h"
#include "Support/Files.h"
#include "TargetOption.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/WithColor.h"

#include <chrono>
#include <cmath>

using namespace mlir;
using namespace serrate;
using llvm::Error;
using llvm::Expected;
namespace cl = llvm::cl;

static int runProgram();

static cli::Command command(
    "run", "Compile a program and run it on every device of its mesh",
    "Arrays are whole, not shards, in an .npz or .safetensors file. They are\n"
    "called arg0, arg1, ..., or arr_0, arr_1, ..., or as the arguments are.\n"
    "Without --inputs, valid random ones are made. A difference found by\n"
    "--expect or --check makes the exit code 1.\n\n"
    "EXAMPLES:\n"
    "  serrate run examples/jagged_pooling.mlir --check\n"
    "  serrate run model.mlir --inputs in.npz --output out.npz\n"
    "  mpirun -n 8 serrate run model.mlir --comm mpi --repeat 20 --json\n",
    runProgram);

namespace {
enum class Transport : uint8_t { Threads, Mpi };
} // namespace

static cl::opt<std::string> path(cl::Positional, cl::sub(command),
                                 cl::desc("FILE"));
static cl::opt<std::string> entry = cli::makeEntryOption(command);
static cli::SharedFlags sharedFlags(command);
static cl::opt<std::string> inputsPath("inputs", cl::sub(command),
                                       cl::value_desc("FILE"),
                                       cl::desc("Read the arguments"));
static cl::opt<std::string>
    outputPath("output", cl::sub(command), cl::value_desc("FILE"),
               cl::desc("Write the results: result0, result1, ..."));
static cl::alias shortOutput("o", cl::aliasopt(outputPath),
                             cl::desc("The same as --output"));
static cl::opt<std::string>
    expectPath("expect", cl::sub(command), cl::value_desc("FILE"),
               cl::desc("Compare the results with result0, result1, ..."));
static cl::opt<bool>
    check("check", cl::sub(command),
          cl::desc("Compare the results with the unsharded program's"));
static cl::opt<double>
    relativeTolerance("rtol", cl::sub(command), cl::value_desc("X"),
                      cl::desc("Relative tolerance (default: by type)"));
static cl::opt<double>
    absoluteTolerance("atol", cl::sub(command), cl::value_desc("X"),
                      cl::desc("Absolute tolerance (default: by type)"));
static cl::opt<uint64_t>
    seed("seed", cl::sub(command), cl::value_desc("N"),
         cl::desc("The seed of random inputs (default: 0)"));
static cl::opt<int64_t>
    repeat("repeat", cl::sub(command), cl::value_desc("N"), cl::init(1),
           cl::desc("Execute N times, and report the median time"));
static cl::opt<int64_t>
    threads("threads", cl::sub(command), cl::value_desc("N"),
            cl::desc("Threads per device (default: its share of the cores)"));
static cl::opt<Transport> transport(
    "comm", cl::sub(command), cl::desc("How devices communicate"),
    cl::values(clEnumValN(Transport::Threads, "threads",
                          "Each is a thread of this process (default)"),
               clEnumValN(Transport::Mpi, "mpi", "Each is an MPI rank")));
static cl::opt<Target> target = cli::makeTargetOption(command);
static cl::opt<bool>
    profile("profile", cl::sub(command),
            cl::desc("Show the time that each op and collective takes"));
static cl::opt<bool> asJson("json", cl::sub(command),
                            cl::desc("Print one JSON object"));

static bool isGiven(const cl::Option &option) {
  return option.getNumOccurrences() > 0;
}

static Error checkOptions() {
  if (path.empty())
    return makeError("FILE is missing; see 'serrate run --help'");
  // An unset shell variable must not turn a comparison off.
  for (const cl::opt<std::string> *file :
       {&inputsPath, &outputPath, &expectPath})
    if (isGiven(*file) && file->empty())
      return makeError("--{0} needs a file name", file->ArgStr);
  if (repeat < 1 || repeat > 1000000)
    return makeError("--repeat must be between 1 and 1000000");
  if (isGiven(threads) && (threads < 1 || threads > 1024))
    return makeError("--threads must be between 1 and 1024");
  for (const cl::opt<double> *bound : {&relativeTolerance, &absoluteTolerance})
    if (!std::isfinite(*bound) || *bound < 0)
      return makeError("--{0} must be a number, 0 or more", bound->ArgStr);
  if (outputPath == "-")
    return makeError("--output needs a file, since the report goes to standard "
                     "output");
  if (wouldOverwrite(outputPath, path))
    return makeError("the results would overwrite their program, '{0}'",
                     outputPath.getValue());
  for (const cl::opt<std::string> *file : {&expectPath, &inputsPath})
    if (wouldOverwrite(outputPath, *file))
      return makeError("--output would overwrite '{0}', the file of --{1}; "
                       "give the results a file of their own",
                       file->getValue(), file->ArgStr);
  int pipes = (path == "-") + (inputsPath == "-") + (expectPath == "-");
  if (pipes > 1)
    return makeError("only one file can come from standard input");
  if (pipes > 0 && transport == Transport::Mpi)
    return makeError("every rank reads the files, so none can come from "
                     "standard input");
  return Error::success();
}

namespace {

/// The steps of a run. Every process takes the first two, and the root alone
/// the last.
class Run {
public:
  explicit Run(bool isRoot)
      : isRoot(isRoot), diagnostics(isRoot ? Progress::errs() : unprinted) {}

  Error prepare() {
    if (Error error = checkOptions())
      return error;
    Progress progress(isRoot && cli::canShowProgress(path));
    source = Source::load(path, diagnostics, cli::getIfGiven(entry));
    if (!source)
      return diagnosed();
    if (Error error = sharedFlags.applyTo(source->getModule()))
      return error;
    FailureOr<func::FuncOp> main = findMain(source->getModule());
    if (failed(main))
      return diagnosed();
    if (Error error = checkTarget(target))
      return error;
    if (Error error = inputsPath.empty() ? seedInputs() : openInputs(*main))
      return error;
    if (isRoot && !expectPath.empty())
      if (Error error = openExpected(*main))
        return error;

    auto start = std::chrono::steady_clock::now();
    sharded = compileSharded(source->getModule(),
                             {.target = target, .profiles = profile});
    compileTime = std::chrono::steady_clock::now() - start;
    if (failed(sharded))
      return diagnosed();
    if (isRoot && check &&
        failed(reference = compileReference(source->getModule())))
      return diagnosed();
    return Error::success();
  }

  Error execute(Cluster &cluster) {
    RunOptions options{.repeat = repeat,
                       .threadsPerDevice = threads,
                       .terms = check ? runtime::Terms::Mixed
                                      : runtime::Terms::Plain,
                       .cluster = &cluster};
    // The first execution on a GPU compiles the kernels and loads cuBLAS.
    options.warmsUp = target == Target::Cuda;
    // The results of many machines may not fit on one.
    options.joinsResults = transport == Transport::Threads || check ||
                           !outputPath.empty() || !expectPath.empty();
    return serrate::execute(*sharded, *inputs, options).moveInto(execution);
  }

  Error finish() {
    if (!outputPath.empty())
      if (Error error = writeArrayFile(outputPath, "result", execution.results))
        return error;
    RunReport report{sharded->interface, execution, repeat,
                     compileTime.count()};
    if (inputsPath.empty())
      report.seed = seed;
    Error differences = Error::success();
    if (expected) {
      std::string against = "against '" + expectPath + "'";
      if (inputsPath.empty() && !sharded->interface.arguments.empty())
        against += ", on seeded inputs since there is no --inputs";
      report.matchesExpected = compare(*expected, against, differences);
    }
    if (check) {
      Expected<Execution> unsharded = serrate::execute(*reference, *inputs);
      if (!unsharded)
        return joinErrors(std::move(differences),
                          makeError("only the unsharded program fails: {0}",
                                    toString(unsharded.takeError())));
      MemoryArrays results(unsharded->results);
      report.matchesUnsharded =
          compare(results, "against the unsharded program", differences);
      warnOfNonFinite();
    }
    if (asJson)
      report.writeJson(llvm::outs());
    else
      report.writeText(llvm::outs());
    llvm::outs().flush();
    return differences;
  }

private:
  /// The root's diagnostics have been printed, so its error has no message.
  Error diagnosed() const {
    return llvm::createStringError(StringRef(unprintedText).rtrim());
  }

  Error seedInputs() {
    inputs = makeSeededInputs(source->getModule(), seed);
    return inputs ? Error::success() : diagnosed();
  }

  Error openInputs(func::FuncOp main) {
    ModuleOp module = source->getModule();
    std::vector<ArrayType> types;
    ArrayNames names{"arg", source->getArgumentNames()};
    names.own.resize(getGlobalArgumentTypes(main).size());
    if (Error error = openArrayFile(inputsPath, names).moveInto(inputs))
      return error;
    if (Error error = matchInputs(main, *inputs).moveInto(types))
      return error;
    if (failed(bindRanks(module, types)))
      return diagnosed();
    bool isDynamic = llvm::any_of(main.getArgumentTypes(), [](Type type) {
      return isa<TensorType>(type) && !cast<TensorType>(type).hasStaticShape();
    });
    if (!isDynamic || isPartitioned(module))
      return Error::success();
    // The first tells a fault of the program from one of its inputs.
    OwningOpRef<ModuleOp> alone = module.clone();
    if (failed(inferShapes(*alone)))
      return diagnosed();
    if (specialize(module, types))
      return Error::success();
    std::string shapes;
    for (auto [index, type] : llvm::enumerate(types))
      shapes += llvm::formatv("{0}arg{1} is {2}", index > 0 ? ", " : "", index,
                              runtime::formatShape(type.shape));
    return makeError("the shapes in '{0}' don't fit together: {1}",
                     inputsPath.getValue(), shapes);
  }

  Error openExpected(func::FuncOp main) {
    ArrayNames names{"result", std::vector<std::string>(main.getNumResults())};
    // In a file that holds both, the arrays without names are the inputs.
    names.unnamed = llvm::sys::fs::equivalent(inputsPath, expectPath)
                        ? ArrayNames::Unnamed::AreOthers
                        : ArrayNames::Unnamed::MayBeOthers;
    return openArrayFile(expectPath, names).moveInto(expected);
  }

  bool compare(ArraySource &wanted, StringRef against, Error &differences) {
    Tolerance tolerance;
    if (isGiven(relativeTolerance))
      tolerance.relative = relativeTolerance;
    if (isGiven(absoluteTolerance))
      tolerance.absolute = absoluteTolerance;
    bool matches = true;
    llvm::handleAllErrors(
        compareResults(*sharded, execution.results, wanted, tolerance),
        [&](const llvm::ErrorInfoBase &error) {
          matches = false;
          differences =
              joinErrors(std::move(differences),
                         makeError("{0}: {1}", against, error.message()));
        });
    return matches;
  }

  void warnOfNonFinite() const {
    for (auto [index, result] : llvm::enumerate(execution.results))
      if (getNonFiniteShare(result) > 0.9)
        llvm::WithColor::warning(llvm::errs(), "serrate")
            << "result" << index
            << " is nearly all NaN or infinite, so comparing it shows little\n";
  }

  bool isRoot;
  std::string unprintedText;
  llvm::raw_string_ostream unprinted{unprintedText};
  raw_ostream &diagnostics;

  std::unique_ptr<Source> source;
  std::unique_ptr<ArraySource> inputs;
  std::unique_ptr<ArraySource> expected;
  FailureOr<Executable> sharded;
  FailureOr<Executable> reference;
  std::chrono::duration<double> compileTime{};
  Execution execution;
};

} // namespace

/// Returns the exit code.
static int report(Error errors, bool isRoot = true) {
  int code = errors ? 1 : 0;
  llvm::handleAllErrors(std::move(errors),
                        [&](const llvm::ErrorInfoBase &error) {
                          if (isRoot && !error.message().empty())
                            cli::reportError(error.message());
                        });
  return code;
}

static int runProgram() {
  std::unique_ptr<Cluster> cluster = createThreadCluster();
  if (transport == Transport::Mpi)
    if (Error error = createMpiCluster().moveInto(cluster))
      return report(std::move(error));
  bool isRoot = cluster->isRoot();
  Run run(isRoot);
  Error error = cluster->agree(run.prepare());
  if (!error)
    error = run.execute(*cluster);
  if (error || !isRoot)
    return report(std::move(error), isRoot);
  // Other ranks would spin while the root writes and compares.
  cluster.reset();
  return report(run.finish());
}
