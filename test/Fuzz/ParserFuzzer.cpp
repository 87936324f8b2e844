//===- ParserFuzzer.cpp - libFuzzer's way into the parsers ----------------===//
//
// --parser=attribute, placements, npy or safetensors chooses one. What a parser
// accepts must also print, and read back the same.
//
//===----------------------------------------------------------------------===//

#include "Arrays/Archive.h"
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

static std::optional<Sharding> readPlacements(StringRef text) {
  return parsePlacements(text, getMesh(), 2, [] {
    return emitError(UnknownLoc::get(getContext()));
  });
}

static void printEveryWay(const Sharding &sharding) {
  Mesh mesh = getMesh();
  for (Notation notation :
       {Notation::Serrate, Notation::DTensor, Notation::Paddle, Notation::Jax})
    require(
        readPlacements(toString(sharding, mesh, notation)) == sharding ||
            // An axis of size 1 has no place in DTensor's order of axes.
            (notation == Notation::DTensor && sharding.uses(mesh.getAxis(2))),
        "a sharding reads back in every notation");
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
  if (std::optional<Sharding> sharding = readPlacements(text))
    printEveryWay(*sharding);
}

static void requireSame(const Array &array, const Array &again) {
  require(again.getType().toString() == array.getType().toString() &&
              StringRef(again.getData(), again.getBytes()) ==
                  StringRef(array.getData(), array.getBytes()),
          "an array reads back");
}

static void fuzzNpy(StringRef bytes) {
  Array array;
  if (errorToBool(parseNpy(bytes).moveInto(array)))
    return;
  std::string data(array.getData(), array.getBytes());
  requireSame(array,
              cantFail(parseNpy(formatNpyHeader(array.getType()) + data)));
}

static void fuzzSafetensors(StringRef bytes) {
  auto readEntry = [](Archive &archive, size_t entry, Array &array) {
    return archive.visit(entry, true,
                         [&](ByteReader read, const NpyHeader &header) {
                           return readNpyArray(read, header).moveInto(array);
                         });
  };
  std::unique_ptr<Archive> archive;
  if (errorToBool(openSafetensors(bytes).moveInto(archive)))
    return;
  for (size_t entry : llvm::seq(archive->getNames().size())) {
    Array array, again;
    if (errorToBool(readEntry(*archive, entry, array)))
      continue;
    std::string written;
    llvm::raw_string_ostream os(written);
    writeSafetensors(os, "result", array);
    cantFail(readEntry(*cantFail(openSafetensors(written)), 0, again));
    requireSame(array, again);
  }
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
                 .Case("safetensors", fuzzSafetensors)
                 .Default(nullptr);
  if (!fuzz)
    llvm::reportFatalUsageError(
        "pass --parser=attribute, placements, npy or safetensors");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  fuzz({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
