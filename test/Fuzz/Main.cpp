//===- Main.cpp - serrate-fuzz: sharded against unsharded -----------------===//

#include "Fuzz/Check.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>
#include <csignal>
#include <cstring>
#include <sys/wait.h>
#include <unistd.h>

using namespace serrate::fuzz;
namespace cl = llvm::cl;

static cl::OptionCategory category("Options");
static cl::opt<uint64_t> firstSeed("seed", cl::cat(category),
                                   cl::desc("The first program's seed"));
static cl::opt<uint64_t> programCount("programs", cl::init(100),
                                      cl::cat(category),
                                      cl::desc("How many programs to run"));
static cl::opt<uint64_t> maxFaults("max-faults", cl::init(5), cl::cat(category),
                                   cl::desc("Stop after this many faults"));
static cl::opt<std::string> folder("output", cl::cat(category),
                                   cl::desc("A folder for shrunk failures"));
namespace {
enum class Family : uint8_t { Mixed, Numbers, Padded, Attention, Tables };
} // namespace
static cl::opt<Family> family(
    "only", cl::cat(category), cl::desc("Write only one kind of program"),
    cl::values(
        clEnumValN(Family::Numbers, "numbers", "On awkward numbers"),
        clEnumValN(Family::Padded, "padded", "Padded models"),
        clEnumValN(Family::Tables, "tables", "With routes and row updates"),
        clEnumValN(Family::Attention, "attention", "On split sequences")));
static cl::opt<bool> verbose("verbose", cl::cat(category),
                             cl::desc("Also say why programs were left out"));
static cl::opt<bool> usesCuda("cuda", cl::cat(category),
                              cl::desc("Run the sharded forms on CUDA"));
static cl::opt<bool> searchesAll("search", cl::cat(category),
                                 cl::desc("Search for every program's plan"));
static cl::opt<bool> prints("print", cl::cat(category),
                            cl::desc("Print the first program, and stop"));
static cl::opt<bool>
    writes("write", cl::cat(category),
           cl::desc("Only write the programs and their inputs to the folder"));

constexpr unsigned secondsPerProgram = 120;

namespace {
/// Small enough for a pipe to pass in one piece.
struct Record {
  Verdict::Kind kind;
  std::array<char, 500> message;
};
} // namespace

std::vector<Verdict>
serrate::fuzz::runIsolated(uint64_t first, uint64_t count,
                           llvm::function_ref<Verdict(uint64_t)> judge) {
  std::array<int, 2> ends{};
  llvm::outs().flush();
  pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0)
    llvm::reportFatalUsageError("cannot start a process");
  Record record{};
  if (child == 0) {
    for (uint64_t number = first; number < first + count; ++number) {
      alarm(secondsPerProgram);
      Verdict verdict = judge(number);
      record = {verdict.kind, {}};
      verdict.message.copy(record.message.data(), record.message.size() - 1);
      if (write(ends[1], &record, sizeof record) < 0)
        break;
    }
    _exit(0);
  }
  close(ends[1]);
  std::vector<Verdict> verdicts;
  while (read(ends[0], &record, sizeof record) == sizeof record)
    verdicts.push_back({record.kind, record.message.data()});
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (verdicts.size() < count)
    verdicts.push_back({signal == SIGALRM ? Verdict::Hangs : Verdict::Crashes,
                        signal ? strsignal(signal) : "the process exits"});
  return verdicts;
}

static Family getFamily(uint64_t seed) {
  if (family != Family::Mixed)
    return family;
  if (seed % 7 == 6)
    return Family::Numbers;
  return seed % 14 == 3    ? Family::Padded
         : seed % 14 == 5  ? Family::Tables
         : seed % 28 == 10 ? Family::Attention
                           : Family::Mixed;
}

static Program getProgram(uint64_t seed) {
  constexpr std::array generators{generate, generateNumbers, generatePadded,
                                  generateAttention, generateTables};
  Program program = generators[llvm::to_underlying(getFamily(seed))](seed);
  return seed % 5 == 4 ? optimizeUpstream(program) : program;
}

static CheckOptions getOptions(uint64_t seed) {
  return {.optimizes = seed % 32 == 31 || getFamily(seed) == Family::Numbers,
          .roundTrips = seed % 4 == 0,
          .usesCuda = usesCuda,
          .hasAllOps = seed % 9 != 8,
          .searches = searchesAll || seed % 11 == 3};
}

/// Gives the path of its files, without their extensions.
static std::string saveInFolder(const Program &program, uint64_t seed) {
  std::string stem = llvm::formatv("{0}/{1}", folder, seed);
  llvm::ExitOnError exitOnError("serrate-fuzz: ");
  exitOnError(
      llvm::errorCodeToError(llvm::sys::fs::create_directories(folder)));
  exitOnError(save(program, stem));
  return stem;
}

static void report(uint64_t seed, Verdict verdict) {
  constexpr std::array kinds{"agrees",
                             "is invalid",
                             "fails on its inputs",
                             "does not compile",
                             "does not round-trip",
                             "does not keep an annotation",
                             "fails in only one form",
                             "differs",
                             "misses its answer",
                             "is planned wrongly",
                             "crashes",
                             "hangs"};
  llvm::outs() << llvm::formatv("seed {0} {1}: {2}\n", seed,
                                kinds[verdict.kind], verdict.message);
  if (!verdict.isFault() || folder.empty())
    return;
  auto stillFails = [&](const Program &smaller) {
    Verdict found = runIsolated(
        seed, 1, [&](uint64_t) { return check(smaller, getOptions(seed)); })[0];
    return found.kind == verdict.kind &&
           found.message.compare(0, 5, verdict.message, 0, 5) == 0;
  };
  Program program = getProgram(seed);
  // A smaller program would have another answer.
  if (verdict.kind != Verdict::Hangs && !program.answer)
    program = shrink(program, stillFails);
  std::string stem = saveInFolder(program, seed);
  llvm::outs() << llvm::formatv(
      "  serrate run {0}.mlir --inputs {0}.npz --check{1}\n", stem,
      usesCuda ? " --target cuda" : "");
}

int main(int argc, char **argv) {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(
      argc, argv, "Runs random programs, sharded against unsharded\n");
  if (prints) {
    llvm::outs() << getProgram(firstSeed).text;
    return 0;
  }
  constexpr uint64_t batchSize = 100;
  uint64_t seed = firstSeed, end = firstSeed + programCount;
  if (writes) {
    for (; seed < end; ++seed)
      saveInFolder(getProgram(seed), seed);
    return 0;
  }
  uint64_t agreed = 0, faults = 0;
  while (seed < end && faults < maxFaults) {
    for (const Verdict &verdict :
         runIsolated(seed, std::min(batchSize, end - seed), [](uint64_t own) {
           return check(getProgram(own), getOptions(own));
         })) {
      agreed += verdict.kind == Verdict::Agrees ? 1 : 0;
      faults += verdict.isFault() ? 1 : 0;
      if (verdict.isFault() || (verbose && verdict.kind != Verdict::Agrees))
        report(seed, verdict);
      ++seed;
    }
  }
  uint64_t total = seed - firstSeed, leftOut = total - agreed - faults;
  llvm::outs() << llvm::formatv(
      "{0} programs: {1} agree, {2} left out, {3} faults\n", total, agreed,
      leftOut, faults);
  // A generator that writes invalid programs would test nothing.
  return faults > 0 || leftOut > 2 + total / 20 ? 1 : 0;
}
