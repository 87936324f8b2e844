//===- ParserFuzzer.cpp - libFuzzer's way into the parsers ----------------===//
//
// --parser=attribute, placements or npy chooses one. What a parser accepts must
// also print, and read back the same.
//
//===----------------------------------------------------------------------===//

#include "Driver/Npy.h"
#include "serrate/IR/Notation.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace serrate;

static void require(bool holds, const char *claim) {
  if (!holds)
    llvm::reportFatalInternalError(Twine("it is not so that ") + claim);
}

static MLIRContext *getContext() {
  static MLIRContext *context = [] {
    auto *created = new MLIRContext(MLIRContext::Threading::DISABLED);
    created->loadDialect<SerrateDialect, func::FuncDialect>();
    created->getDiagEngine().registerHandler([](Diagnostic &) {});
    return created;
  }();
  return context;
}

static Mesh getMesh() {
  Builder builder(getContext());
  return {FlatSymbolRefAttr::get(getContext(), "mesh"),
          {builder.getStringAttr("x"), builder.getStringAttr("y"),
           builder.getStringAttr("z z")},
          {2, 12, 1}};
}

static void printEveryWay(const Sharding &sharding) {
  Mesh mesh = getMesh();
  for (Notation notation :
       {Notation::Serrate, Notation::DTensor, Notation::Paddle, Notation::Jax})
    require(!toString(sharding, mesh, notation).empty(), "a sharding prints");
  require(mesh.get(mesh.toAttr(sharding), 2) == sharding,
          "a sharding survives as an attribute");
}

static Attribute readAnnotation(const Twine &attribute) {
  auto module = parseSourceString<ModuleOp>(
      ("serrate.mesh @mesh <x = 2, y = 12, \"z z\" = 1>\n"
       "func.func private @f(tensor<7x?xi32> {serrate.sharding = " +
       attribute + "})")
          .str(),
      getContext());
  return module ? module->lookupSymbol<func::FuncOp>("f").getArgAttr(
                      0, shardingAttrName)
                : nullptr;
}

static void fuzzAttribute(StringRef text) {
  Attribute attr = readAnnotation("#serrate." + text);
  if (!attr)
    return;
  std::string printed;
  llvm::raw_string_ostream(printed) << attr;
  require(readAnnotation(printed) == attr, "an attribute reads back");
  printEveryWay(getMesh().get(attr, 2));
}

static void fuzzPlacements(StringRef text) {
  FailureOr<Sharding> sharding = parsePlacements(text, getMesh(), 2, [] {
    return emitError(UnknownLoc::get(getContext()));
  });
  if (succeeded(sharding))
    printEveryWay(*sharding);
}

static void fuzzNpy(StringRef bytes) {
  Array array;
  if (errorToBool(parseNpy(bytes).moveInto(array)))
    return;
  StringRef data(array.getData(), array.getBytes());
  Array again =
      cantFail(parseNpy(formatNpyHeader(array.getType()) + data.str()));
  require(again.getType().toString() == array.getType().toString() &&
              StringRef(again.getData(), again.getBytes()) == data,
          "an array reads back");
}

static void (*fuzz)(StringRef) = nullptr;

// NOLINTBEGIN(readability-identifier-naming): libFuzzer gives the names.
extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  for (StringRef flag : ArrayRef(*argv, *argc))
    if (flag.consume_front("--parser="))
      fuzz = llvm::StringSwitch<decltype(fuzz)>(flag)
                 .Case("attribute", fuzzAttribute)
                 .Case("placements", fuzzPlacements)
                 .Case("npy", fuzzNpy)
                 .Default(nullptr);
  if (!fuzz)
    llvm::reportFatalUsageError("pass --parser=attribute, placements or npy");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  fuzz({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
