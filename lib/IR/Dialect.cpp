//===- Dialect.cpp - Registration, and the checks of annotations ----------===//

#include "IR/DeclaredRule.h"
#include "IR/ExampleShape.h"
#include "IR/HostOp.h"
#include "IR/Stage.h"
#include "IR/Symbols.h"
#include "IR/Syntax.h"
#include "IR/Target.h"
#include "IR/Verify.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace serrate;

#include "serrate/IR/Dialect.cpp.inc"
#include "serrate/IR/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "serrate/IR/Attributes.cpp.inc"

namespace {

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

/// Attributes are stored as their text, so the version covers the ops' layout.
struct Bytecode : BytecodeDialectInterface {
  explicit Bytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  static constexpr uint64_t currentVersion = 1;

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(currentVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version > currentVersion) {
      reader.emitError() << "this file has version " << version
                         << " of the serrate dialect, but this build reads "
                            "versions up to "
                         << currentVersion << "; use a newer Serrate";
      return nullptr;
    }
    return std::make_unique<DialectVersion>();
  }
};

} // namespace

void SerrateDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "serrate/IR/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "serrate/IR/Ops.cpp.inc"
      >();
  addInterfaces<Inliner, Bytecode, CallbackRules>();
}

Operation *SerrateDialect::materializeConstant(OpBuilder &builder,
                                               Attribute value, Type type,
                                               Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

FailureOr<Mesh> serrate::requireMesh(Operation *user, FlatSymbolRefAttr name,
                                     ErrorEmitter emitError) {
  if (std::optional<Mesh> mesh = Mesh::lookup(user, name))
    return *mesh;
  auto op = lookupSymbolFrom<MeshOp>(user, name);
  if (op && failed(op->getName().verifyInvariants(op)))
    return failure();
  return emitError() << "unknown mesh " << name
                     << "; declare it with 'serrate.mesh'";
}

LogicalResult serrate::verifyCombiner(Combiner combiner, Type element,
                                      ErrorEmitter emitError) {
  bool isFloat = isa<FloatType>(element);
  bool applies = isFloat || element.isIntOrIndex();
  if (llvm::is_contained({Combiner::MaxNum, Combiner::MinNum, Combiner::Avg},
                         combiner))
    applies = isFloat;
  else if (combiner >= Combiner::UMax)
    applies = element.isIntOrIndex();
  if (!applies)
    return emitError() << "the reduction '" << stringifyCombiner(combiner)
                       << "' is not defined on " << element;
  return success();
}

/// A partitioned function keeps its annotations when it is bufferized.
static bool isBufferized(Operation *function, Type type) {
  auto module = function->getParentOfType<ModuleOp>();
  return isa<MemRefType>(type) && module && getStage(module) == "partitioned";
}

LogicalResult serrate::verifySharding(Operation *user, Attribute attr,
                                      Type type, ErrorEmitter emitError) {
  auto written = dyn_cast<ShardingAttr>(attr);
  FlatSymbolRefAttr meshName = getMeshName(attr);
  if (!meshName)
    return emitError()
           << "expected #serrate.sharding or #serrate.placements, but got "
           << attr;
  auto tensor = dyn_cast<ShapedType>(type);
  if (!isa<TensorType>(type) && !isBufferized(user, type))
    return emitError() << "only tensors have shardings, but the type is "
                       << type;
  FailureOr<Mesh> mesh = requireMesh(user, meshName, emitError);
  if (failed(mesh))
    return failure();
  // Other notations are checked once shape inference has found the rank.
  if (!tensor.hasRank() && !written)
    return success();
  int64_t rank = tensor.hasRank()
                     ? tensor.getRank()
                     : static_cast<int64_t>(written.getDims().size());
  FailureOr<Sharding> sharding = mesh->resolve(attr, rank, emitError);
  if (failed(sharding))
    return failure();
  Type element = tensor.getElementType();
  if (sharding->local && !element.isInteger(32) && !element.isInteger(64))
    return emitError() << "only i32 and i64 tensors can be 'local', but the "
                          "element type is "
                       << element;
  for (auto [dim, split] : llvm::enumerate(sharding->dims))
    if (split.fenceposts && tensor.hasRank() && tensor.getDimSize(dim) == 0)
      return emitError() << "'fenceposts' needs at least one entry, but "
                            "dimension "
                         << dim << " has none";
  if (sharding->partial.empty())
    return success();
  return verifyCombiner(sharding->combiner, element, emitError);
}

static LogicalResult verifyHostOp(Operation *op, Attribute attr,
                                  ErrorEmitter emitError) {
  auto number = dyn_cast<IntegerAttr>(attr);
  if (!number || !number.getType().isSignlessInteger(64))
    return emitError() << "expected a number of type i64";
  if (op->getName().getStringRef() != "func.call" ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return emitError() << "only a call whose results are ranked tensors can "
                          "be an opaque op";
  size_t count = countResultSizes(op);
  if (op->getNumOperands() < count ||
      !llvm::all_of(op->getOperands().take_back(count).getTypes(),
                    llvm::IsaPred<IndexType>))
    return emitError() << "the last operands must be the " << count
                       << " sizes of the results, of type index";
  return success();
}

LogicalResult SerrateDialect::verifyOperationAttribute(Operation *op,
                                                       NamedAttribute attr) {
  auto emitError = [&] {
    return op->emitError() << "in " << attr.getName().getValue() << ": ";
  };
  if (attr.getName() == stageAttrName) {
    auto stage = dyn_cast<StringAttr>(attr.getValue());
    if (!stage ||
        !llvm::is_contained<StringRef>(
            {"normalized", "inferred", "propagated", "partitioned"}, stage))
      return emitError() << "unknown stage " << attr.getValue();
    return success();
  }
  if ((attr.getName() == reasonAttrName || attr.getName() == localOfAttrName) &&
      isa<StringAttr>(attr.getValue()))
    return success();
  if (attr.getName() == boundedAttrName &&
      (isa<UnitAttr>(attr.getValue()) ||
       getConstantIntValue(attr.getValue()) > 0))
    return success();
  if ((attr.getName() == recomputedAttrName ||
       attr.getName() == inBoundsAttrName) &&
      isa<UnitAttr>(attr.getValue()))
    return success();
  if (attr.getName() == inFlightAttrName) {
    if (isa<CollectiveOpInterface>(op) && !isa<RouteOp>(op) &&
        getConstantIntValue(attr.getValue()) > 0)
      return success();
    return emitError() << "expected a positive number of contractions, on a "
                          "collective other than a route";
  }
  if (attr.getName() == targetAttrName)
    return verifyTarget(op, attr.getValue(), emitError);
  if (attr.getName() == strategyAttrName) {
    if (isa<StrategyAttr>(attr.getValue()))
      return success();
    return emitError() << "expected a strategy, such as "
                          "#serrate.strategy<plain, [{data}, {}]>";
  }
  if (attr.getName() == hostOpAttrName)
    return verifyHostOp(op, attr.getValue(), emitError);
  if (attr.getName() == ruleAttrName) {
    auto text = dyn_cast<StringAttr>(attr.getValue());
    if (!text)
      return emitError() << "expected a string, such as \"mk,kn->mn\"";
    // Dialects verify their attributes before the op has verified itself.
    if (op->isRegistered() && failed(op->getName().verifyInvariants(op)))
      return failure();
    Rule rule;
    return parseRule(text, op, rule, emitError);
  }
  if (attr.getName() == shardingAttrName)
    return emitError() << "this annotates arguments and results of functions; "
                          "for other values use 'serrate.constrain'";
  if (attr.getName() != shardingsAttrName)
    return op->emitError() << "unknown attribute " << attr.getName();

  auto shardings = dyn_cast<ArrayAttr>(attr.getValue());
  if (!shardings || shardings.size() != op->getNumResults()) {
    // Canonicalization drops a loop's unused results, and keeps its attributes.
    // Partitioning then works the shardings out again.
    if (auto module = op->getParentOfType<ModuleOp>();
        shardings && module && getStage(module) == "propagated")
      return success();
    return emitError() << "expected an array with one entry per result";
  }
  for (auto [sharding, type] : llvm::zip(shardings, op->getResultTypes()))
    if ((isa<RankedTensorType>(type) || !isa<UnitAttr>(sharding)) &&
        failed(verifySharding(op, sharding, type, emitError)))
      return failure();
  return success();
}

/// The attributes that arguments and results have in common.
static LogicalResult verifySignatureAttribute(Operation *op, Type type,
                                              NamedAttribute attr,
                                              ErrorEmitter emitError) {
  if (attr.getName() == globalTypeAttrName) {
    auto global = dyn_cast<TypeAttr>(attr.getValue());
    if (!global || !isa<RankedTensorType>(global.getValue()))
      return emitError() << attr.getName() << " must be a ranked tensor type";
    return success();
  }
  if (attr.getName() != shardingAttrName)
    return emitError() << "unknown attribute " << attr.getName();
  return verifySharding(op, attr.getValue(), type, emitError);
}

static LogicalResult verifyExampleShape(Attribute attr, Type type,
                                        ErrorEmitter emitError) {
  auto shape = dyn_cast<DenseI64ArrayAttr>(attr);
  if (!shape ||
      llvm::any_of(shape.asArrayRef(), [](int64_t size) { return size < 0; }))
    return emitError() << exampleShapeAttrName
                       << " must hold sizes, such as array<i64: 3, 7>";
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor ||
      failed(verifyCompatibleShape(shape.asArrayRef(), tensor.getShape())))
    return emitError() << exampleShapeAttrName << " is " << attr
                       << ", which is not a shape of " << type;
  return success();
}

LogicalResult SerrateDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                       unsigned index,
                                                       NamedAttribute attr) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return success();
  Type type = function.getArgumentTypes()[index];
  auto emitError = [&] {
    return op->emitError() << "argument " << index << ": ";
  };
  StringRef name = attr.getName();
  if (name == sizeOfAttrName) {
    auto place = dyn_cast<DenseI64ArrayAttr>(attr.getValue());
    ShapedType sized;
    if (place && place.size() == 2 && place[0] >= 0 && place[0] < index)
      sized = dyn_cast<ShapedType>(function.getArgumentTypes()[place[0]]);
    if (!sized || !sized.hasRank() || place[1] < 0 ||
        place[1] >= sized.getRank() || !type.isIndex())
      return emitError() << name
                         << " must be on an index, and name a "
                            "dimension of an earlier argument";
    return success();
  }
  if (name == valueAttrName) {
    auto value = dyn_cast<ElementsAttr>(attr.getValue());
    auto global =
        function.getArgAttrOfType<TypeAttr>(index, globalTypeAttrName);
    if (!value || value.getType() != (global ? global.getValue() : type))
      return emitError() << name << " must be a constant of the global type";
    if (index + 1 < function.getNumArguments() &&
        !isAddedArgument(function, index + 1))
      return emitError() << "an argument with " << name
                         << " must follow those that are given inputs";
    return success();
  }
  if (name == exampleShapeAttrName) {
    auto global =
        function.getArgAttrOfType<TypeAttr>(index, globalTypeAttrName);
    return verifyExampleShape(attr.getValue(),
                              global ? global.getValue() : type, emitError);
  }
  if (name != rowsAttrName && name != withinAttrName &&
      name != lengthsAttrName && name != offsetsAttrName)
    return verifySignatureAttribute(op, type, attr, emitError);

  Attribute names = function.getArgAttr(index, rowsAttrName);
  if (!names)
    return emitError() << name << " needs " << rowsAttrName;
  if (name == offsetsAttrName && function.getArgAttr(index, lengthsAttrName))
    return emitError() << "it can't hold both offsets and lengths";
  if (name == withinAttrName && !isa<StringAttr>(attr.getValue()))
    return emitError() << name << " must be a string, such as \"j0\"";
  auto keys = dyn_cast<ArrayAttr>(names);
  if (keys ? !llvm::all_of(keys, llvm::IsaPred<StringAttr>)
           : !isa<StringAttr>(names))
    return emitError() << rowsAttrName
                       << " must be a string, such as \"j0\", or a list with "
                          "one for each key";
  auto tensor = dyn_cast<ShapedType>(type);
  Type element = getElementTypeOrSelf(type);
  if ((!isa<TensorType>(type) && !isBufferized(op, type)) ||
      (tensor.hasRank() && tensor.getRank() != (keys ? 2 : 1)) ||
      (!element.isInteger(32) && !element.isInteger(64)))
    return emitError() << rowsAttrName
                       << " needs offsets or lengths, a 1-D tensor of i32 or "
                          "i64 (2-D for a list of names), but the type is "
                       << type;
  // A partitioned argument may hold only some of the keys.
  if (keys && tensor.hasRank() && !tensor.isDynamicDim(0) &&
      std::ssize(keys) > tensor.getDimSize(0) &&
      !function.getArgAttr(index, globalTypeAttrName))
    return emitError() << rowsAttrName << " names " << keys.size()
                       << " keys, but the type is " << type;
  return success();
}

LogicalResult SerrateDialect::verifyRegionResultAttribute(Operation *op,
                                                          unsigned,
                                                          unsigned index,
                                                          NamedAttribute attr) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return success();
  if (attr.getName() == updatesAttrName) {
    auto number = dyn_cast<IntegerAttr>(attr.getValue());
    if (number ? number.getValue().ult(function.getNumArguments())
               : attr.getValue() == StringAttr::get(getContext(), "zeros"))
      return success();
    return op->emitError()
           << "result " << index << ": " << updatesAttrName
           << " must be the number of an argument, or \"zeros\"";
  }
  return verifySignatureAttribute(
      op, function.getResultTypes()[index], attr,
      [&] { return op->emitError() << "result " << index << ": "; });
}
