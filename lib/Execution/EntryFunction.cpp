//===- EntryFunction.cpp - What a program takes and gives -----------------===//

#include "Execution/EntryFunction.h"

#include "IR/ExampleShape.h"
#include "IR/LayoutBridge.h"
#include "IR/Stage.h"
#include "Runtime/Comm/Combine.h"
#include "Runtime/Elements.h"
#include "Source/Source.h"
#include "serrate/IR/Notation.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace serrate;
using runtime::Port;

namespace {

Type getGlobalType(Type type, DictionaryAttr attributes) {
  auto global =
      attributes ? attributes.getAs<TypeAttr>(globalTypeAttrName) : nullptr;
  return global ? global.getValue() : type;
}

bool isSupported(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return (isa<TensorType>(type) || type.isIntOrIndexOrFloat()) &&
         getRuntimeType(getElementTypeOrSelf(type)) &&
         (!tensor || tensor.getRank() <= SERRATE_MAX_RANK);
}

const Float8Format *getFloat8Format(Type type) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  return element ? Float8Format::of(element.getFloatSemantics()) : nullptr;
}

InFlightDiagnostic reportUnsupported(func::FuncOp main, Location location,
                                     StringRef kind, size_t index, Type type) {
  return emitError(location)
         << kind << " " << index << " of " << describeFunction(main) << " is "
         << type
         << ", but a program can take and return only scalars and tensors of "
            "up to "
         << SERRATE_MAX_RANK
         << " dimensions, of f64, f32, f16, bf16, f8, index, or integers of 1, "
            "8, "
            "16, 32 or 64 bits";
}

/// Reads a signature, and checks what the runtime relies on: a partitioned
/// program may have been written by hand.
class InterfaceReader {
public:
  InterfaceReader(func::FuncOp main, const Mesh &mesh, bool isPartitioned)
      : main(main), mesh(mesh), isPartitioned(isPartitioned) {}

  FailureOr<Interface> read() {
    interface.function = describeFunction(main);
    signature.deviceCount = mesh.getDeviceCount();
    size_t given = getGlobalArgumentTypes(main).size();
    for (size_t index = 0; index < given; ++index) {
      if (auto rows = main.getArgAttrOfType<StringAttr>(index, rowsAttrName))
        rowHolders[rows] = {index, std::nullopt};
      if (auto keys = main.getArgAttrOfType<ArrayAttr>(index, rowsAttrName))
        for (auto [key, name] : llvm::enumerate(keys.getAsRange<StringAttr>()))
          rowHolders[name] = {index, key};
    }
    for (size_t index = 0; index < given; ++index)
      if (failed(readPort(false, index)))
        return failure();
    for (size_t index = 0; index < main.getNumResults(); ++index)
      if (failed(readPort(true, index)))
        return failure();
    for (size_t index = given; index < main.getNumArguments(); ++index)
      if (!main.getArgAttr(index, valueAttrName) && failed(readSize(index)))
        return failure();
    // Other rows may lie within a cut that only the program can work out.
    for (const Port &port : signature.arguments)
      for (const runtime::PortDimension &dim : port.dims)
        for (auto holder = dim.rowsArgument; holder;
             holder = signature.arguments[*holder].withinArgument)
          if (failed(readRows(*holder)))
            return failure();
    return interface;
  }

private:
  InFlightDiagnostic emitError(bool isResult, size_t index) {
    return mlir::emitError(isResult ? main.getLoc()
                                    : main.getArgument(index).getLoc())
           << (isResult ? "result " : "argument ") << index << " of "
           << interface.function << " ";
  }

  LogicalResult readPort(bool isResult, size_t index) {
    DictionaryAttr attributes =
        isResult ? main.getResultAttrDict(index) : main.getArgAttrDict(index);
    Type local =
        (isResult ? main.getResultTypes() : main.getArgumentTypes())[index];
    Type global = getGlobalType(local, attributes);
    if (!isSupported(global))
      return reportUnsupported(main, main.getLoc(),
                               isResult ? "result" : "argument", index, global);
    if (isa<UnrankedTensorType>(global) || isa<UnrankedTensorType>(local))
      return emitError(isResult, index) << "has no known rank";

    Type element = getElementTypeOrSelf(global);
    auto tensor = dyn_cast<RankedTensorType>(global);
    Port &port =
        (isResult ? signature.results : signature.arguments).emplace_back();
    port.type = *getRuntimeType(element);
    PortDetails &details =
        (isResult ? interface.results : interface.arguments).emplace_back();
    details.isScalar = !tensor;
    details.isUnsigned = element.isUnsignedInteger() && port.type != SERRATE_I1;
    details.float8 = getFloat8Format(element);
    llvm::raw_string_ostream(details.text) << global;
    if (!tensor)
      return success();

    Sharding sharding = Sharding::replicated(tensor.getRank());
    if (Attribute attr = isPartitioned && attributes
                             ? attributes.get(shardingAttrName)
                             : nullptr) {
      FailureOr<Sharding> resolved = mesh.resolve(
          attr, tensor.getRank(), [&] { return emitError(isResult, index); });
      if (failed(resolved))
        return failure();
      sharding = *resolved;
      details.text += ", " + toString(sharding, mesh);
    }
    RankedTensorType shard = sharding.getLocalType(tensor);
    if (!isa<RankedTensorType>(local) ||
        element != getElementTypeOrSelf(local) ||
        failed(verifyCompatibleShape(local, shard)))
      return emitError(isResult, index)
             << "is " << local << ", but its global type and sharding make "
             << shard;

    port.partial = toLayout(sharding.partial);
    port.combiner = static_cast<SerrateCombiner>(sharding.combiner);
    port.isLocal = sharding.local;
    if (!runtime::canCombine(port.type, port.combiner))
      return emitError(isResult, index)
             << "can't be partial " << stringifyCombiner(sharding.combiner)
             << " with elements of " << element;
    for (auto [dim, split] : llvm::enumerate(sharding.dims)) {
      runtime::PortDimension &entry = port.dims.emplace_back();
      if (!tensor.isDynamicDim(dim))
        entry.size = tensor.getDimSize(dim);
      entry.axes = toLayout(split.axes);
      entry.fenceposts = split.fenceposts;
      entry.owners = toLayout(split).owners;
      if (split.rows && !split.fenceposts)
        interface.jaggedDimensions.push_back(
            {isResult, index, dim, split.rows.str()});
      if (split.rows && !isResult &&
          failed(
              findRows(index, split.rows, entry.rowsArgument, entry.rowsKey)))
        return failure();
    }
    return success();
  }

  LogicalResult findRows(size_t user, StringAttr name,
                         std::optional<int64_t> &holder,
                         std::optional<int64_t> &key) {
    auto found = rowHolders.find(name);
    if (found == rowHolders.end())
      return emitError(false, user)
             << "is cut by " << name << ", which no argument names with "
             << rowsAttrName;
    // The verifier has checked that it holds i32 or i64, in the right rank.
    std::tie(holder, key) = found->second;
    return success();
  }

  LogicalResult readRows(size_t index) {
    Port &port = signature.arguments[index];
    port.holdsLengths = main.getArgAttr(index, lengthsAttrName) != nullptr;
    auto within = main.getArgAttrOfType<StringAttr>(index, withinAttrName);
    if (within &&
        failed(findRows(index, within, port.withinArgument, port.withinKey)))
      return failure();
    // The links made so far have no cycle, so a new one passes through here.
    for (auto outer = port.withinArgument; outer;
         outer = signature.arguments[*outer].withinArgument)
      if (*outer == static_cast<int64_t>(index))
        return emitError(false, index) << "has rows that lie within themselves";
    return success();
  }

  LogicalResult readSize(size_t index) {
    auto of = main.getArgAttrOfType<DenseI64ArrayAttr>(index, sizeOfAttrName);
    auto isIn = [](int64_t position, const auto &list) {
      return position >= 0 && position < std::ssize(list);
    };
    if (!main.getArgumentTypes()[index].isIndex() || !of || of.size() != 2 ||
        !isIn(of[0], signature.arguments) ||
        !isIn(of[1], signature.arguments[of[0]].dims))
      return emitError(false, index)
             << "must be an index whose " << sizeOfAttrName
             << " names an earlier argument and one of its dimensions";
    signature.sizes.push_back({of[0], of[1]});
    return success();
  }

  func::FuncOp main;
  const Mesh &mesh;
  bool isPartitioned;
  Interface interface;
  runtime::Signature &signature = interface.signature;
  DenseMap<StringAttr, std::pair<int64_t, std::optional<int64_t>>> rowHolders;
};

/// Gives arguments narrower types, which the body sees through a cast.
void refineArguments(func::FuncOp main,
                     function_ref<Type(TensorType, size_t)> refine) {
  main.getContext()->loadDialect<tensor::TensorDialect>();
  OpBuilder builder(main.getBody());
  for (BlockArgument argument : main.getArguments()) {
    auto type = dyn_cast<TensorType>(argument.getType());
    Type refined = type ? refine(type, argument.getArgNumber()) : nullptr;
    if (!refined || refined == type)
      continue;
    argument.setType(refined);
    // The example need not be a shape of the narrower type.
    main.removeArgAttr(argument.getArgNumber(), exampleShapeAttrName);
    auto cast =
        tensor::CastOp::create(builder, argument.getLoc(), type, argument);
    argument.replaceAllUsesExcept(cast, cast);
  }
  main.setType(builder.getFunctionType(main.front().getArgumentTypes(),
                                       main.getResultTypes()));
  // What was inferred from the old types is no longer all that follows.
  main->getParentOp()->removeAttr(stageAttrName);
}

} // namespace

std::optional<SerrateElementType> serrate::getRuntimeType(Type element) {
  if (element.isF64())
    return SERRATE_F64;
  if (element.isF32())
    return SERRATE_F32;
  if (element.isF16())
    return SERRATE_F16;
  if (element.isBF16())
    return SERRATE_BF16;
  // The lowering only moves these, so bytes stand for them.
  if (isa<FloatType>(element) && element.getIntOrFloatBitWidth() == 8)
    return SERRATE_I8;
  if (element.isIndex())
    return SERRATE_I64;
  if (element.isInteger(1))
    return SERRATE_I1;
  for (auto type : {SERRATE_I8, SERRATE_I16, SERRATE_I32, SERRATE_I64})
    if (element.isInteger(8 * runtime::getElementBytes(type)))
      return type;
  return std::nullopt;
}

FailureOr<func::FuncOp> serrate::findMain(ModuleOp module) {
  FailureOr<func::FuncOp> found = findEntry(module);
  if (failed(found))
    return failure();
  func::FuncOp main = *found;
  for (auto [index, type] : llvm::enumerate(main.getArgumentTypes()))
    if (!isSupported(type))
      return reportUnsupported(main, main.getArgument(index).getLoc(),
                               "argument", index, type);
  return main;
}

bool serrate::isPartitioned(ModuleOp module) {
  auto stage = module->getAttrOfType<StringAttr>(stageAttrName);
  return stage && stage == "partitioned";
}

FailureOr<Interface> serrate::describeMain(ModuleOp module) {
  FailureOr<func::FuncOp> main = findMain(module);
  if (failed(main))
    return failure();
  FailureOr<Mesh> mesh = isPartitioned(module) ? Mesh::of(*main) : Mesh();
  if (failed(mesh))
    return failure();
  return InterfaceReader(*main, *mesh, isPartitioned(module)).read();
}

SmallVector<Type> serrate::getGlobalArgumentTypes(func::FuncOp main) {
  SmallVector<Type> types;
  for (auto [index, type] : llvm::enumerate(main.getArgumentTypes())) {
    if (isAddedArgument(main, index))
      break;
    types.push_back(getGlobalType(type, main.getArgAttrDict(index)));
  }
  return types;
}

llvm::Expected<std::vector<ArrayType>>
serrate::matchInputs(func::FuncOp main, ArraySource &inputs) {
  std::vector<ArrayType> types;
  for (auto [index, type] : llvm::enumerate(getGlobalArgumentTypes(main))) {
    llvm::Expected<ArrayType> given = inputs.getType(index);
    if (!given)
      return given.takeError();
    if (!isSupported(type))
      return makeError("no array can hold argument {0}, {1}", index, type);
    auto tensor = dyn_cast<RankedTensorType>(type);
    bool fits =
        tensor
            ? succeeded(verifyCompatibleShape(tensor.getShape(), given->shape))
            : isa<UnrankedTensorType>(type) || given->shape.empty();
    ArrayType wanted{.element = *getRuntimeType(getElementTypeOrSelf(type)),
                     .float8 = getFloat8Format(type)};
    if (!fits || !given->hasElementsOf(wanted))
      return makeError("{0} is {1}, but argument {2} of {3} is {4}{5}",
                       inputs.getName(index), given->toString(), index,
                       describeFunction(main), type,
                       fits ? "; convert it to " + wanted.getDtypeName() : "");
    types.push_back(*given);
  }
  return types;
}

LogicalResult serrate::bindRanks(ModuleOp module, ArrayRef<ArrayType> inputs) {
  func::FuncOp main = *findMain(module);
  if (!isPartitioned(module) &&
      llvm::any_of(main.getArgumentTypes(), llvm::IsaPred<UnrankedTensorType>))
    refineArguments(main, [&](TensorType type, size_t index) -> Type {
      if (type.hasRank())
        return type;
      return type.clone(SmallVector<int64_t>(inputs[index].shape.size(),
                                             ShapedType::kDynamic));
    });
  // An annotation can only now be held against its argument's rank.
  return verify(main);
}

OwningOpRef<ModuleOp> serrate::specialize(ModuleOp module,
                                          ArrayRef<ArrayType> inputs) {
  OwningOpRef<ModuleOp> copy = module.clone();
  refineArguments(*findMain(*copy), [&](TensorType type, size_t index) -> Type {
    return index < inputs.size() ? type.clone(inputs[index].shape) : Type();
  });
  if (failed(inferShapes(*copy)))
    return nullptr;
  return copy;
}
