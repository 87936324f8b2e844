//===- Check.cpp - One program, sharded against unsharded -----------------===//

#include "Fuzz/Check.h"

#include "Arrays/ArrayFile.h"
#include "Execution/Executable.h"
#include "IR/ExampleShape.h"
#include "IR/LayoutBridge.h"
#include "IR/Target.h"
#include "Report/Plan.h"
#include "serrate/IR/Ops.h"
#include "serrate/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace serrate::fuzz {

using Module = OwningOpRef<ModuleOp>;

static MLIRContext *getContext() {
  static MLIRContext *context = [] {
    DialectRegistry registry;
    registerDialects(registry);
    auto *created = new MLIRContext(registry, MLIRContext::Threading::DISABLED);
    created->printOpOnDiagnostic(false);
    created->loadAllAvailableDialects();
    return created;
  }();
  return context;
}

static Module parse(StringRef text) {
  return parseSourceString<ModuleOp>(text, getContext());
}

static std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os);
  return text;
}

static std::vector<Array> makeInputs(const Program &program) {
  std::vector<Array> arrays;
  for (const Input &input : program.inputs) {
    auto element = llvm::StringSwitch<SerrateElementType>(input.element)
                       .Case("f64", SERRATE_F64)
                       .Case("f32", SERRATE_F32)
                       .Case("f16", SERRATE_F16)
                       .Case("bf16", SERRATE_BF16)
                       .Case("i1", SERRATE_I1)
                       .Case("i8", SERRATE_I8)
                       .Case("i16", SERRATE_I16)
                       .Case("i32", SERRATE_I32)
                       .Default(SERRATE_I64);
    arrays.push_back(cantFail(Array::allocate({element, input.shape})));
    for (auto [position, value] : llvm::enumerate(input.values))
      arrays.back().setNumber(static_cast<int64_t>(position), value);
  }
  return arrays;
}

Program optimizeUpstream(Program program) {
  ScopedDiagnosticHandler silence(getContext(), [](Diagnostic &) {});
  PassManager manager(getContext());
  if (program.text.size() % 2 == 0)
    manager.addPass(createLinalgGeneralizeNamedOpsPass());
  manager.addPass(createCanonicalizerPass());
  manager.addPass(createCSEPass());
  if (program.text.size() % 3 == 0)
    manager.addPass(createLinalgElementwiseOpFusionPass());
  Module module = parse(program.text);
  if (program.growsInLoop || !module || failed(manager.run(*module)))
    return program;
  // Offsets whose last use has gone would be read as lengths.
  std::string text = print(*module);
  if (StringRef(text).count("offsets [") ==
      StringRef(program.text).count("offsets ["))
    program.text = text;
  return program;
}

/// Those of the signature, and of the manual regions.
static std::vector<Attribute> listShardings(ModuleOp module) {
  std::vector<Attribute> shardings;
  auto main = module.lookupSymbol<func::FuncOp>("main");
  for (unsigned index : llvm::seq(main.getNumArguments()))
    shardings.push_back(main.getArgAttr(index, shardingAttrName));
  for (unsigned index : llvm::seq(main.getNumResults()))
    shardings.push_back(main.getResultAttr(index, shardingAttrName));
  main.walk([&](ManualOp op) {
    llvm::append_range(shardings, op.getInShardings());
    llvm::append_range(shardings, op.getOutShardings());
  });
  return shardings;
}

static bool keepsAnnotation(Attribute before, Attribute after,
                            const Mesh &mesh) {
  auto attr = dyn_cast_if_present<ShardingAttr>(before);
  if (!attr)
    return true;
  Sharding written = mesh.get(attr, std::ssize(attr.getDims()));
  Sharding decided = mesh.get(after, std::ssize(attr.getDims()));
  for (auto [wanted, split] : llvm::zip_equal(written.dims, decided.dims)) {
    // Each device's piece lies within the one that the annotation gives it.
    auto pieceOf = [](const Split &cut, int64_t device) {
      return layout::indexInGroup(toLayout(cut.axes), device);
    };
    int64_t finer = getGroupSize(split.axes) / getGroupSize(wanted.axes);
    if (split.undecided || split.priority != 0 || finer == 0 ||
        (!wanted.undecided && split.axes != wanted.axes) ||
        llvm::any_of(llvm::seq(mesh.getDeviceCount()), [&](int64_t device) {
          return pieceOf(split, device) / finer != pieceOf(wanted, device);
        }))
      return false;
  }
  return decided.partial == written.partial && decided.replicatedAxes.empty() &&
         llvm::none_of(written.replicatedAxes,
                       [&](Axis axis) { return decided.uses(axis); });
}

/// The pass manager verifies each stage's output.
/// A null value removes the field.
static void setTargetField(ModuleOp module, StringRef field, Attribute value) {
  NamedAttrList fields(module->getAttrOfType<DictionaryAttr>(targetAttrName));
  if (value)
    fields.set(field, value);
  else
    fields.erase(field);
  module->setAttr(targetAttrName, fields.getDictionary(getContext()));
}

static Verdict::Kind runStages(Module &module, bool roundTrips) {
  std::unique_ptr<Pass> stages[] = {
      createNormalizePass(), createInferShapesPass(), createPropagatePass(),
      createPartitionPass()};
  for (std::unique_ptr<Pass> &stage : stages) {
    PassManager manager(getContext());
    bool propagates = stage->getArgument() == "serrate-propagate";
    std::vector<Attribute> written = listShardings(*module);
    manager.addPass(std::move(stage));
    if (failed(manager.run(*module)))
      return Verdict::DoesNotCompile;
    Mesh mesh = *Mesh::of(module->lookupSymbol("main"));
    if (propagates && !llvm::equal(written, listShardings(*module),
                                   [&](Attribute before, Attribute after) {
                                     return keepsAnnotation(before, after,
                                                            mesh);
                                   }))
      return Verdict::BreaksAnnotation;
    if (propagates)
      setTargetField(*module, "memory_limit", {});
    if (roundTrips && !(module = parse(print(*module))))
      return Verdict::DoesNotRoundTrip;
  }
  return Verdict::Agrees;
}

static llvm::Error compareWithAnswer(const Program &program,
                                     const Array &result) {
  Array answer = cantFail(Array::allocate(result.getType()));
  for (auto [position, value] : llvm::enumerate(*program.answer))
    answer.setNumber(static_cast<int64_t>(position), value);
  return compareArrays(result, answer, {program.tolerance, 0});
}

static Verdict compareWithPlan(const report::Plan &plan, const Execution &run,
                               const Program &program, Target target) {
  auto differ = [](StringRef figure, double planned, double actual) {
    return Verdict{Verdict::PlanDiffers,
                   llvm::formatv("the plan's {0} are {1}, but the run's {2}",
                                 figure, planned, actual)};
  };
  if (Figure sent = plan.communication.bytesSent; sent && sent != run.bytesSent)
    return differ("bytes sent", *sent, run.bytesSent);
  // A plan counts the flops of jagged shards as if they were evenly filled, and
  // those of attention as the CPU runs it.
  if (Figure flops = plan.contractionFlops;
      flops && flops != run.contractionFlops && program.hasKnownFlops &&
      (target == Target::Cpu ||
       !StringRef(program.text).contains("serrate.attention")) &&
      !StringRef(program.text).contains("offsets") &&
      !StringRef(program.text).contains("serrate.rows"))
    return differ("flops", *flops, run.contractionFlops);
  auto peak = static_cast<double>(run.peakBytes);
  if (target == Target::Cpu && plan.peakBytes && plan.peakBytes < peak)
    return differ("peak bytes", *plan.peakBytes, peak);
  return {};
}

static Verdict compareRuns(const Program &program, const Executable &sharded,
                           const Executable &reference,
                           const report::Plan &plan) {
  MemoryArrays inputs(makeInputs(program));
  RunOptions options{.threadsPerDevice = 1, .terms = runtime::Terms::Mixed};
  Execution wanted, actual;
  std::string unshardedError =
      toString(execute(reference, inputs, options).moveInto(wanted));
  std::string shardedError =
      toString(execute(sharded, inputs, options).moveInto(actual));
  // It has found that it can't do without the padding.
  if (StringRef(shardedError).contains("--keep-padding"))
    return {Verdict::BothFail, shardedError};
  if (!unshardedError.empty() || !shardedError.empty())
    return {unshardedError.empty() || shardedError.empty()
                ? Verdict::OnlyOneFails
                : Verdict::BothFail,
            shardedError.empty() ? "unsharded: " + unshardedError
                                 : "sharded: " + shardedError};
  MemoryArrays expected(wanted.results);
  if (program.answer) {
    for (const Execution *run : {&wanted, &actual})
      if (llvm::Error error = compareWithAnswer(program, run->results[0]))
        return {Verdict::MissesAnswer,
                (run == &wanted ? "the unsharded result " : "the result ") +
                    toString(std::move(error))};
  } else if (llvm::Error difference = compareResults(
                 sharded, actual.results, expected,
                 program.isExact ? Tolerance{0, 0} : Tolerance{})) {
    return {Verdict::Differs, toString(std::move(difference))};
  }
  return compareWithPlan(plan, actual, program, sharded.target);
}

/// Lets the plan know the sizes that are dynamic.
static void giveExampleShapes(ModuleOp module, const Program &program) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  for (auto [argument, input] : llvm::zip(main.getArguments(), program.inputs))
    if (auto type = dyn_cast<RankedTensorType>(argument.getType());
        type && !type.hasStaticShape())
      main.setArgAttr(argument.getArgNumber(), exampleShapeAttrName,
                      DenseI64ArrayAttr::get(getContext(), input.shape));
}

/// A route must save some thousand bytes, so here each byte counts as many.
static void allowRoutes(ModuleOp module) {
  allowAllOps(module);
  Builder builder(module);
  NamedAttrList costs;
  for (MeshOp mesh : module.getOps<MeshOp>())
    for (StringRef axis : mesh.getAxisNames().getAsValueRange<StringAttr>())
      costs.set(axis, builder.getF64FloatAttr(1024));
  setTargetField(module, "axis_costs", costs.getDictionary(getContext()));
}

/// On real hardware, such small tensors are best left whole. Here arithmetic is
/// slow, and `draw` decides how dear the network is, and whether the search
/// must save all the memory that it can.
static void askForSearch(ModuleOp module, size_t draw) {
  Builder builder(module);
  std::string hardware = llvm::formatv(
      R"({{"flops": {{"f32": 1e3}, "memory": {{"size": 1e9, "bandwidth": 1e4},)"
      R"("launch_overhead": 1e-9,)"
      R"("network": [{{"bandwidth": 1e{0}, "latency": 1e-6}]})",
      3 + draw % 4);
  setTargetField(module, "search", builder.getUnitAttr());
  setTargetField(module, "hardware", builder.getStringAttr(hardware));
  if (draw % 7 < 2)
    setTargetField(module, "memory_limit", builder.getStringAttr("1"));
}

/// Nothing fits a limit of one byte, so all that can be is made again.
static LogicalResult remakeAll(ModuleOp module) {
  setTargetField(module, "memory_limit", StringAttr::get(getContext(), "1"));
  {
    ScopedDiagnosticHandler silence(getContext(), [](Diagnostic &) {});
    PassManager manager(getContext());
    manager.addPass(createFitMemoryPass());
    std::ignore = manager.run(module);
  }
  setTargetField(module, "memory_limit", {});
  return verify(module);
}

/// All of `--serrate-export` but its last step, which only renames ops.
static LogicalResult prepareForExport(ModuleOp module) {
  PassManager manager(getContext());
  manager.addPass(createRegularizeCollectivesPass());
  manager.addPass(createExpandOpsPass());
  return manager.run(module);
}

Verdict check(const Program &program, CheckOptions options) {
  std::string errors;
  ScopedDiagnosticHandler handler(getContext(), [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && errors.empty())
      errors = diagnostic.str();
  });
  Module module = parse(program.text);
  if (!module)
    return {Verdict::Invalid, errors};
  CompileOptions compiling{.codegen = {.optimize = options.optimizes}};
  FailureOr<Executable> reference = compileReference(*module, compiling);
  if (failed(reference))
    return {Verdict::DoesNotCompile, "unsharded: " + errors};
  if (program.text.size() % 4 != 0 || options.searches)
    giveExampleShapes(*module, program);
  if (options.hasAllOps)
    allowRoutes(*module);
  if (options.searches)
    askForSearch(*module, program.text.size());
  if (Verdict::Kind kind = runStages(module, options.roundTrips))
    return {kind, errors};
  if (program.text.size() % 3 == 0 && failed(remakeAll(*module)))
    return {Verdict::DoesNotCompile, "under a memory limit: " + errors};
  if (program.text.size() % 5 == 0 && failed(prepareForExport(*module)))
    return {Verdict::DoesNotCompile, "for export: " + errors};
  compiling.target = options.usesCuda ? Target::Cuda : Target::Cpu;
  FailureOr<Executable> sharded = compileSharded(*module, compiling);
  if (failed(sharded))
    return {Verdict::DoesNotCompile, errors};
  auto main = module->lookupSymbol<func::FuncOp>("main");
  SizeAnalysis sizes(main);
  report::Plan plan = report::makePlan(
      main, *CostModel::of(main, sizes.getMesh()), Notation::Serrate);
  return compareRuns(program, *sharded, *reference, plan);
}

namespace {

/// Applies the change with a given number, among all that could be made.
class Simplifier {
public:
  Simplifier(func::FuncOp main, int64_t number) : main(main), left(number) {}

  bool apply() {
    return dropResult() || returnEarlierValue() || bypassOp() ||
           dropAnnotation();
  }

private:
  bool isChosen() { return left-- == 0; }

  void setResults(ValueRange values, ArrayRef<DictionaryAttr> attrs) {
    main.front().back().setOperands(values);
    main.setType(FunctionType::get(getContext(), main.getArgumentTypes(),
                                   values.getTypes()));
    main.setAllResultAttrs(attrs);
  }

  bool dropResult() {
    SmallVector<Value> values(main.front().back().getOperands());
    SmallVector<DictionaryAttr> attrs;
    main.getAllResultAttrs(attrs);
    for (size_t i = 0; i < values.size() && values.size() > 1; ++i) {
      if (!isChosen())
        continue;
      values.erase(values.begin() + i);
      attrs.erase(attrs.begin() + i);
      setResults(values, attrs);
      return true;
    }
    return false;
  }

  /// Not the contents of `tensor.empty`, which are undefined.
  static bool isComputed(Value value) {
    return isa<TensorType>(value.getType()) &&
           !isa_and_nonnull<tensor::EmptyOp>(value.getDefiningOp());
  }

  bool returnEarlierValue() {
    Operation &exit = main.front().back();
    for (Operation &op : main.front())
      for (Value value : op.getResults())
        if (isComputed(value) && !value.use_empty() &&
            !llvm::is_contained(exit.getOperands(), value) && isChosen()) {
          setResults(value, DictionaryAttr::get(getContext()));
          return true;
        }
    return false;
  }

  bool bypassOp() {
    auto bypass = [&](Operation *op) {
      for (Value result : op->getResults())
        for (Value operand : op->getOperands())
          if (isComputed(operand) && operand.getType() == result.getType() &&
              !result.use_empty() && isChosen()) {
            result.replaceAllUsesWith(operand);
            return WalkResult::interrupt();
          }
      return WalkResult::advance();
    };
    return main.walk(bypass).wasInterrupted();
  }

  bool dropAnnotation() {
    auto name = StringAttr::get(getContext(), shardingAttrName);
    for (unsigned i = 0; i < main.getNumResults(); ++i)
      if (main.getResultAttr(i, name) && isChosen())
        return main.removeResultAttr(i, name) != nullptr;
    for (unsigned i = 0; i < main.getNumArguments(); ++i)
      if (main.getArgAttr(i, name) && isChosen())
        return main.removeArgAttr(i, name) != nullptr;
    return false;
  }

  func::FuncOp main;
  int64_t left;
};

} // namespace

static void removeUnused(func::FuncOp main, std::vector<Input> &inputs) {
  main->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->use_empty() && op->getNumResults() > 0 && !isa<RowsOp>(op))
      op->erase();
  });
  for (unsigned i = main.getNumArguments(); i-- > 0;)
    if (main.getArgument(i).use_empty() && !main.getArgAttr(i, rowsAttrName) &&
        succeeded(main.eraseArgument(i)))
      inputs.erase(inputs.begin() + i);
}

Program shrink(Program program,
               function_ref<bool(const Program &)> stillFails) {
  ScopedDiagnosticHandler silence(getContext(), [](Diagnostic &) {});
  // Change -1 only removes what is unused.
  for (int64_t change = -1;;) {
    Module module = parse(program.text);
    auto main = module ? module->lookupSymbol<func::FuncOp>("main") : nullptr;
    if (!main || (change >= 0 && !Simplifier(main, change).apply()))
      return program;
    Program smaller = program;
    removeUnused(main, smaller.inputs);
    smaller.text = print(*module);
    // Each change must shorten the text, or two could undo each other for ever.
    bool isKept = (change < 0 || smaller.text.size() < program.text.size()) &&
                  stillFails(smaller);
    if (isKept)
      program = smaller;
    if (!isKept || change < 0)
      ++change;
  }
}

llvm::Error save(const Program &program, const std::string &stem) {
  if (llvm::Error error =
          llvm::writeToOutput(stem + ".mlir", [&](raw_ostream &os) {
            os << program.text;
            return llvm::Error::success();
          }))
    return error;
  return writeArrayFile(stem + ".npz", "arg", makeInputs(program));
}

} // namespace serrate::fuzz
