//===- Plan.cpp - `serrate plan` ------------------------------------------===//

#include "Arrays/Array.h"
#include "Execution/HostHardware.h"
#include "NotationOption.h"
#include "Report/Html.h"
#include "SharedFlags.h"
#include "Source/Planner.h"
#include "Source/Progress.h"
#include "Source/Source.h"
#include "Support/Files.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace serrate;
using llvm::Error;
using llvm::Expected;
namespace cl = llvm::cl;

static int showPlan();

static cli::Command command(
    "plan", "Show shardings, collectives and their causes, without running",
    "The file holds an annotated program, or the output of any of\n"
    "serrate-opt's stages up to --serrate-partition; - is standard input.\n\n"
    "EXAMPLES:\n"
    "  serrate plan examples/megatron_mlp.mlir --notation jax\n"
    "  serrate plan examples/megatron_mlp.mlir --html plan.html\n"
    "  serrate plan examples/jagged_pooling.mlir --json\n",
    showPlan);

static cl::list<std::string> words(cl::Positional, cl::sub(command),
                                   cl::desc("FILE"));
static cl::opt<std::string> entry = cli::makeEntryOption(command);
static cli::SharedFlags sharedFlags(command);
static cl::opt<Notation> notation = cli::makeNotationOption(command);
static cl::opt<bool> asJson("json", cl::sub(command),
                            cl::desc("Print one JSON object"));
static cl::opt<std::string>
    html("html", cl::sub(command), cl::ValueOptional, cl::value_desc("PAGE"),
         cl::desc("Draw the plan as one self-contained page"));
static cl::opt<std::string>
    output("o", cl::sub(command), cl::value_desc("FILE"),
           cl::desc("Write to a file, not to standard output"));
static cl::alias longOutput("output", cl::aliasopt(output),
                            cl::desc("The same as -o"));

namespace {

/// An empty one is not written, and "-" is a standard stream.
struct Files {
  std::string program, page, report;
};

} // namespace

static bool isPageName(StringRef path) {
  return path.ends_with_insensitive(".html") ||
         path.ends_with_insensitive(".htm");
}

/// The word after --html is the page only if another is left for the program.
static Expected<Files> sortWords() {
  if (words.empty())
    return makeError("FILE is missing; see 'serrate plan --help'");
  Files files{words.front(), html};
  if (words.size() == 1)
    return files;
  if (words.size() == 2 && html.getNumOccurrences() > 0 && html.empty()) {
    files = {words[0], words[1]};
    bool isPageFirst = isPageName(words[0]) != isPageName(words[1])
                           ? isPageName(words[0])
                           : words.getPosition(0) == html.getPosition() + 1;
    if (isPageFirst)
      std::swap(files.program, files.page);
    if (files.page.empty())
      return makeError("--html needs a file name");
    return files;
  }
  return makeError("a plan is of one program, but '{0}' and '{1}' were given",
                   words[0], words[1]);
}

static Error checkDestination(StringRef path, StringRef program) {
  if (path.empty() || path == "-")
    return Error::success();
  if (wouldOverwrite(path, program))
    return makeError("the plan would overwrite its program, '{0}'", path);
  if (path.ends_with(".mlir") || path.ends_with(".mlirbc"))
    return makeError("'{0}' is a name for a program, not for its plan", path);
  return Error::success();
}

static Expected<Files> chooseFiles() {
  Expected<Files> files = sortWords();
  if (!files)
    return files;
  if (output.getNumOccurrences() > 0 && output.empty())
    return makeError("-o needs a file name");
  std::string destination = output.empty() ? "-" : output.getValue();
  if (!files->page.empty()) {
    files->report = asJson || !output.empty() ? destination : "";
  } else if (html.getNumOccurrences() > 0 || (isPageName(output) && !asJson)) {
    files->page = destination;
    files->report = asJson ? "-" : "";
    if (output.empty() && llvm::outs().is_displayed())
      return makeError("name the page to write, as in '--html plan.html'");
  } else {
    files->report = destination;
  }

  if (files->page == files->report ||
      wouldOverwrite(files->page, files->report))
    return makeError("the page needs a file of its own, as in "
                     "'--html plan.html'");
  for (StringRef path : {files->page, files->report})
    if (Error error = checkDestination(path, files->program))
      return error;
  return files;
}

static Error writePlan(const report::Plan &plan, StringRef title,
                       const Files &files) {
  OutputFiles outputs;
  if (!files.page.empty())
    if (Error error = outputs.add(files.page, [&](raw_ostream &os) {
          writeHtml(plan, title, os);
          return Error::success();
        }))
      return error;
  if (!files.report.empty())
    if (Error error = outputs.add(files.report, [&](raw_ostream &os) {
          asJson ? writeJson(plan, os) : writeText(plan, os);
          return Error::success();
        }))
      return error;
  return outputs.commit();
}

/// Also gives the title of its page.
static FailureOr<report::Plan> makePlan(const Files &files,
                                        std::string &title) {
  Progress progress(cli::canShowProgress(files.program));
  std::unique_ptr<Source> source =
      Source::load(files.program, Progress::errs(), cli::getIfGiven(entry));
  if (!source)
    return failure();
  if (Error error = sharedFlags.applyTo(source->getModule())) {
    llvm::WithColor::error(Progress::errs(), "serrate")
        << toString(std::move(error)) << "\n";
    return failure();
  }
  title = files.program == "-" ? describeFunction(source->getEntry())
                               : llvm::sys::path::filename(files.program).str();
  return Planner(source->getModule())
      .plan({.notation = notation,
             .isDetailed = !files.page.empty(),
             .measureHost = measureHost});
}

static int showPlan() {
  Expected<Files> files = chooseFiles();
  if (!files)
    return cli::reportError(toString(files.takeError()));
  std::string title;
  FailureOr<report::Plan> plan = makePlan(*files, title);
  if (failed(plan))
    return 1;
  if (Error error = writePlan(*plan, title, *files))
    return cli::reportError(toString(std::move(error)));
  if (files->report.empty() && files->page != "-" &&
      llvm::errs().is_displayed())
    llvm::errs() << "Wrote " << files->page << "; open it in a browser.\n";
  return 0;
}
