//===- Layout.cpp - `serrate layout` --------------------------------------===//

#include "IR/LayoutBridge.h"
#include "NotationOption.h"
#include "Report/Shards.h"

using namespace mlir;
using namespace serrate;
namespace cl = llvm::cl;

static int showLayout();

static cli::Command command(
    "layout", "Show each device's local shape and global offset",
    "Devices are numbered row-major. As in DTensor, the offset along an empty\n"
    "dimension is that dimension's global size.\n\n"
    "EXAMPLES:\n"
    "  serrate layout --shape 10,4 --mesh 2,2 --placements "
    "'Shard(0),Shard(0)'\n"
    "  serrate layout --shape 8,6 --mesh data=2,model=3 --sharding '[{model}, "
    "{data}]'\n",
    showLayout);

static cl::opt<std::string> shapeText("shape", cl::sub(command),
                                      cl::value_desc("sizes"),
                                      cl::desc("The global shape: 10,4"));
static cl::opt<std::string>
    meshText("mesh", cl::sub(command), cl::value_desc("axes"),
             cl::desc("The mesh: 2,4 or data=2,model=4"));
static cl::opt<std::string> placementsText(
    "placements", cl::sub(command), cl::value_desc("list"),
    cl::desc("For each mesh axis, Shard(dim), Replicate() or Partial(sum); or "
             "a PartitionSpec or dims_mapping"));
static cl::opt<std::string>
    shardingText("sharding", cl::sub(command), cl::value_desc("list"),
                 cl::desc("Instead, the axes of each dimension: [{data}, {}]"));
static cl::opt<Notation> notation = cli::makeNotationOption(command);
static cl::opt<bool> asJson("json", cl::sub(command),
                            cl::desc("Print one JSON object"));

static constexpr size_t maxListLength = 32;
static constexpr int64_t maxSize = int64_t{1} << 62;

static LogicalResult reject(const cl::Option &option, const Twine &message) {
  cli::reportError("--" + option.ArgStr + ": " + message);
  return failure();
}

/// Splits `a, b`, which may be written as a Python tuple or list, or `2x4`.
static FailureOr<SmallVector<StringRef>>
splitList(const cl::opt<std::string> &option) {
  StringRef text = StringRef(option).trim();
  if ((text.starts_with("(") && text.ends_with(")")) ||
      (text.starts_with("[") && text.ends_with("]")))
    text = text.drop_front().drop_back().trim();
  bool isProduct = text.find_first_not_of("0123456789x") == StringRef::npos;
  SmallVector<StringRef> items;
  while (!text.empty()) {
    if (items.size() == maxListLength)
      return reject(option, "more than " + Twine(maxListLength) + " entries");
    auto [item, rest] = text.split(isProduct ? 'x' : ',');
    items.push_back(item.trim());
    text = rest.trim();
  }
  return items;
}

static FailureOr<int64_t> parseSize(const cl::Option &option, StringRef text,
                                    int64_t least, int64_t most) {
  int64_t size = 0;
  if (text.getAsInteger(10, size) || size < least || size > most)
    return reject(option, "expected a size from " + Twine(least) + " to " +
                              Twine(most) + ", but got '" + text + "'");
  return size;
}

static LogicalResult parseShape(report::TensorLayout &tensor) {
  FailureOr<SmallVector<StringRef>> items = splitList(shapeText);
  if (failed(items))
    return failure();
  for (StringRef item : *items) {
    FailureOr<int64_t> size = parseSize(shapeText, item, 0, maxSize);
    if (failed(size))
      return failure();
    tensor.shape.push_back(*size);
  }
  return success();
}

static LogicalResult parseMesh(report::TensorLayout &tensor) {
  FailureOr<SmallVector<StringRef>> items = splitList(meshText);
  if (failed(items))
    return failure();
  if (items->empty())
    return reject(meshText, "expected at least one axis");

  int64_t devices = 1;
  for (auto [index, item] : llvm::enumerate(*items)) {
    std::string name = "axis" + std::to_string(index);
    StringRef sizeText = item;
    if (item.contains('=')) {
      name = item.rsplit('=').first.trim();
      sizeText = item.rsplit('=').second.trim();
    }
    if (name.empty())
      return reject(meshText, "expected a name before '=' in '" + item + "'");
    if (llvm::is_contained(tensor.axisNames, name))
      return reject(meshText, "two axes are named '" + name + "'");
    FailureOr<int64_t> size =
        parseSize(meshText, sizeText, 1, layout::maxDevices);
    if (failed(size))
      return failure();
    devices *= *size;
    if (devices > layout::maxDevices)
      return reject(meshText,
                    "more than " + Twine(layout::maxDevices) + " devices");
    tensor.axisNames.push_back(name);
    tensor.axisSizes.push_back(*size);
  }
  return success();
}

static FailureOr<Sharding> parseSharding(const Mesh &mesh, int64_t rank,
                                         MLIRContext &context) {
  const cl::opt<std::string> &option =
      placementsText.getNumOccurrences() ? placementsText : shardingText;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    cli::reportError("--" + option.ArgStr + ": " + diagnostic.str());
    return success();
  });
  auto emit = [&] { return emitError(UnknownLoc::get(&context)); };
  FailureOr<Sharding> sharding = parsePlacements(option, mesh, rank, emit);
  if (failed(sharding))
    return failure();
  for (auto [dim, split] : llvm::enumerate(sharding->dims)) {
    if (split.undecided)
      return emit() << "dimension " << dim << " is undecided";
    if (split.rows)
      return emit() << "dimension " << dim
                    << " is cut by rows, so its shards depend on the data";
  }
  return sharding;
}

static int showLayout() {
  for (const cl::Option *option : {&shapeText, &meshText})
    if (!option->getNumOccurrences())
      return cli::reportError("--" + option->ArgStr +
                              " is missing; see 'serrate layout --help'");
  if (!placementsText.getNumOccurrences() == !shardingText.getNumOccurrences())
    return cli::reportError("give either --placements or --sharding");

  report::TensorLayout tensor;
  if (failed(parseShape(tensor)) || failed(parseMesh(tensor)))
    return 1;

  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<SerrateDialect>();
  auto names = llvm::map_to_vector(tensor.axisNames, [&](StringRef name) {
    return StringAttr::get(&context, name);
  });
  Mesh mesh(FlatSymbolRefAttr::get(&context, "mesh"), names, tensor.axisSizes);
  FailureOr<Sharding> sharding =
      parseSharding(mesh, std::ssize(tensor.shape), context);
  if (failed(sharding))
    return 1;

  tensor.cuts = toLayout(*sharding);
  tensor.sharding = toString(*sharding, mesh, notation);
  if (asJson)
    report::writeJson(tensor, llvm::outs());
  else
    report::writeText(tensor, llvm::outs());
  return 0;
}
