//===- Compilation.cpp - A program, as the Python package sees it ---------===//

#include "Compilation.h"

#include "Description.h"
#include "Execution/Executable.h"
#include "Execution/HostHardware.h"
#include "IR/Syntax.h"
#include "Pipeline/Options.h"
#include "Report/Html.h"
#include "Source/Planner.h"
#include "Source/Progress.h"
#include "Source/Source.h"
#include "Support/Limits.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/Path.h"

#include <malloc.h>

using namespace mlir;
using namespace serrate;
using namespace serrate::python;
using llvm::Error;
using llvm::Expected;

constexpr size_t shardingStages = 4;

Expected<std::string> python::readSharding(StringRef text,
                                           ArrayRef<std::string> axisNames,
                                           ArrayRef<int64_t> axisSizes,
                                           std::optional<int64_t> rank) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<SerrateDialect>();
  std::string cause;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { cause = diagnostic.str(); });
  auto emit = [&] { return emitError(UnknownLoc::get(&context)); };
  if (!rank) {
    if (!parseShardingText(text, &context, emit))
      return llvm::createStringError(cause);
    return "";
  }
  auto names = llvm::map_to_vector(axisNames, [&](StringRef name) {
    return StringAttr::get(&context, name);
  });
  Mesh mesh(FlatSymbolRefAttr::get(&context, "mesh"), names, axisSizes);
  FailureOr<Sharding> sharding = parsePlacements(text, mesh, *rank, emit);
  if (failed(sharding))
    return llvm::createStringError(cause);
  return llvm::formatv("{0}", Attribute(mesh.toAttr(*sharding))).str();
}

Expected<std::string> python::readOption(StringRef option) {
  return resolveOption(option);
}

struct Compilation::State {
  /// Runs `step`, and makes an error of what it reports if it fails.
  Error attempt(function_ref<LogicalResult()> step) {
    Progress progress;
    diagnostics.clear();
    Expected<int> status =
        runOnLargeStack([&] { return failed(step()) ? 1 : 0; });
    if (!status || *status == 0)
      return status.takeError();
    return llvm::createStringError(StringRef(diagnostics).rtrim());
  }

  LogicalResult partition();

  std::string title;
  std::string diagnostics;
  llvm::raw_string_ostream diagnosticStream{diagnostics};
  std::unique_ptr<Source> source;
  OwningOpRef<ModuleOp> partitioned;
  std::vector<std::string> argumentNames;
  std::optional<Planner> planner;
  /// By notation, and by whether it has the details that a picture needs.
  std::map<std::pair<Notation, bool>, std::optional<report::Plan>> plans;
  std::shared_ptr<const Executable> executable;
};

LogicalResult Compilation::State::partition() {
  ModuleOp module = source->getModule();
  func::FuncOp main = source->getEntry();
  for (size_t index : llvm::seq(getGlobalArgumentTypes(main).size())) {
    auto named = dyn_cast<NameLoc>(main.getArgument(index).getLoc());
    argumentNames.push_back(named ? named.getName().str()
                                  : "argument " + std::to_string(index));
  }

  partitioned = module.clone();
  return planner.emplace(*partitioned).partition();
}

Compilation::Compilation() : state(std::make_unique<State>()) {}
Compilation::~Compilation() = default;

Expected<std::unique_ptr<Compilation>>
Compilation::create(StringRef contents, StringRef name,
                    std::optional<StringRef> entry,
                    ArrayRef<std::string> options) {
  std::unique_ptr<Compilation> compilation(new Compilation());
  State &state = *compilation->state;
  state.title = llvm::sys::path::filename(name);
  if (Error error = state.attempt([&]() -> LogicalResult {
        state.source =
            Source::load(llvm::MemoryBuffer::getMemBufferCopy(contents, name),
                         state.diagnosticStream, entry);
        if (!state.source)
          return failure();
        if (Error refused = setOptions(state.source->getModule(), options)) {
          state.diagnostics = toString(std::move(refused));
          return failure();
        }
        return state.partition();
      }))
    return error;
  return compilation;
}

Expected<std::string> Compilation::writePlan(StringRef notationName,
                                             PlanFormat format) {
  std::optional<Notation> notation = symbolizeNotation(notationName);
  if (!notation)
    return makeError("there is no notation '{0}'", notationName);
  std::string text;
  llvm::raw_string_ostream os(text);
  bool isPicture = format == PlanFormat::Html || format == PlanFormat::Frame;
  if (Error error = state->attempt([&] {
        std::optional<report::Plan> &plan =
            state->plans[{*notation, isPicture}];
        if (!plan)
          plan = state->planner->plan({*notation, isPicture, measureHost});
        if (!plan)
          return failure();
        if (format == PlanFormat::Text)
          report::writeText(*plan, os);
        else if (format == PlanFormat::Json)
          report::writeJson(*plan, os);
        else if (format == PlanFormat::Html)
          report::writeHtml(*plan, state->title, os);
        else
          report::writeHtmlFrame(*plan, state->title, os);
        return success();
      }))
    return error;
  return text;
}

Expected<std::string> Compilation::print(size_t stages) {
  std::string text;
  if (Error error = state->attempt([&] {
        OwningOpRef<ModuleOp> copy = stages < shardingStages
                                         ? state->source->getModule().clone()
                                         : state->partitioned->clone();
        if (stages > shardingStages ? failed(lowerSharded(*copy, {}))
                                    : failed(runStages(*copy, stages)))
          return failure();
        llvm::raw_string_ostream os(text);
        copy->print(os, OpPrintingFlags().enableDebugInfo().assumeVerified());
        return success();
      }))
    return error;
  return text;
}

Expected<std::string> Compilation::describe() {
  std::string text;
  if (Error error = state->attempt([&]() -> LogicalResult {
        FailureOr<func::FuncOp> main = findMain(*state->partitioned);
        if (failed(main))
          return failure();
        llvm::raw_string_ostream os(text);
        return writeDescription(*main, os);
      }))
    return error;
  return text;
}

std::string Compilation::describeEntry() const {
  return describeFunction(state->source->getEntry());
}

ArrayRef<std::string> Compilation::getArgumentNames() const {
  return state->argumentNames;
}

Error Compilation::checkShapes(ArrayRef<std::vector<int64_t>> shapes) {
  ModuleOp module = state->source->getModule();
  bool isDynamic =
      llvm::any_of(state->source->getEntry().getArgumentTypes(), [](Type type) {
        return isa<TensorType>(type) &&
               !cast<TensorType>(type).hasStaticShape();
      });
  if (!isDynamic || isPartitioned(module))
    return Error::success();
  // A call reports an argument that is wrong in itself, and more plainly.
  for (auto [type, shape] :
       llvm::zip_equal(state->source->getEntry().getArgumentTypes(), shapes))
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        tensor && failed(verifyCompatibleShape(tensor.getShape(), shape)))
      return Error::success();
  std::vector<ArrayType> types;
  std::string listed;
  for (auto [name, shape] : llvm::zip_equal(state->argumentNames, shapes)) {
    types.push_back({.shape = shape});
    listed += llvm::formatv("{0}{1} is {2}", listed.empty() ? "" : ", ", name,
                            runtime::formatShape(shape));
  }
  if (Error error = state->attempt(
          [&] { return success(bool(specialize(module, types))); }))
    return makeError("the shapes don't fit together: {0}\n{1}", listed,
                     toString(std::move(error)));
  return Error::success();
}

Error Compilation::compile(Session::Arguments examples, bool updatesArguments) {
  if (state->executable)
    return Error::success();
  return state->attempt([&]() -> LogicalResult {
    FailureOr<Interface> interface = describeMain(*state->partitioned);
    if (failed(interface))
      return failure();
    CompileOptions options{.delivers = true,
                           .updatesArguments = updatesArguments};
    if (Error error = Session::fitTo(*interface, state->argumentNames, examples)
                          .moveInto(options.calls)) {
      state->diagnostics = toString(std::move(error));
      return failure();
    }
    // An op may copy a strided shard where the plan has a view. If that passes
    // the limit, the devices get the packed shards that the plan is for.
    if (std::optional<double> limit = findMemoryLimit(*state->partitioned);
        limit &&
        findPeak(*findMain(*state->partitioned), options.calls.layouts) > limit)
      for (ArgumentLayout &layout : options.calls.layouts)
        layout = getRowMajorLayout(layout.size());
    // The compiler's memory then does not come on top of an earlier program's.
    Session::releaseIdleMemory();
    FailureOr<Executable> made = compileSharded(*state->partitioned, options);
    if (succeeded(made))
      state->executable = std::make_shared<Executable>(std::move(*made));
    // The C library would keep what the compiler has freed, beside the tensors.
    malloc_trim(0);
    return made;
  });
}

Expected<std::unique_ptr<Session>> Compilation::startSession() const {
  if (!state->executable)
    return makeError("the program has not been compiled");
  return Session::create(state->executable, state->argumentNames);
}
