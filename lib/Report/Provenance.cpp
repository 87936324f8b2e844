//===- Provenance.cpp - Where each tensor's layout came from --------------===//

#include "Report/Provenance.h"

#include "Cost/Tally.h"
#include "IR/ExampleShape.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

namespace serrate::report {

static uint32_t maskOf(ArrayRef<Axis> axes) {
  uint32_t mask = 0;
  for (Axis axis : axes)
    mask |= 1U << axis.meshAxis;
  return mask;
}

static std::optional<int64_t> getRank(Type type) {
  auto ranked = dyn_cast<RankedTensorType>(type);
  return ranked ? std::optional(ranked.getRank()) : std::nullopt;
}

static Location tag(size_t tensor, Location location) {
  return OpaqueLoc::get(tensor, TypeID::get<Provenance>(), location);
}

static OpaqueLoc getTag(Location location) {
  auto found = dyn_cast<OpaqueLoc>(location);
  bool isOurs =
      found && found.getUnderlyingTypeID() == TypeID::get<Provenance>();
  return isOurs ? found : nullptr;
}

class Provenance::Recorder {
public:
  Recorder(std::vector<TensorOrigin> &tensors, const Mesh &mesh)
      : tensors(tensors), mesh(mesh) {}

  /// Finds the global shapes that follow from the examples.
  void evaluate(FunctionOpInterface function) {
    tallyFunction(function, sizes.emplace(mesh));
  }

  void addArgument(BlockArgument argument, DictionaryAttr attrs,
                   Attribute annotation, DenseI64ArrayAttr example) {
    numbers[argument] = static_cast<int>(tensors.size());
    TensorOrigin &tensor = addToSignature(
        TensorRole::Argument, argument.getLoc(), argument.getType(), attrs);
    if (example && example.size() == getRank(tensor.type))
      tensor.type =
          cast<RankedTensorType>(tensor.type).clone(example.asArrayRef());
    tensor.annotated = tensor.explained =
        getAxes(annotation, tensor.type).used & tensor.used;
    argument.setLoc(tag(tensors.size() - 1, argument.getLoc()));
  }

  void addResult(Operation *exit, Value returned, Type type,
                 DictionaryAttr attrs) {
    addToSignature(TensorRole::Result, exit->getLoc(),
                   returned ? getType(returned) : type, attrs);
    offer(returned, tensors.back());
  }

  void addIntermediates(Region &region) {
    for (Operation &op : region.getOps())
      addIntermediates(&op);
  }

private:
  struct AxisMasks {
    uint32_t used = 0, pending = 0;
  };

  Type getType(Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!sizes || !type || type.hasStaticShape())
      return value.getType();
    auto shape = llvm::map_to_vector(sizes->get(value), [](PerDevice size) {
      Count known = uniformValue(size);
      return known >= 0 ? *known : ShapedType::kDynamic;
    });
    return type.clone(shape);
  }

  AxisMasks getAxes(Attribute attr, Type type) {
    auto ranked = dyn_cast<RankedTensorType>(type);
    if (!attr || !ranked)
      return {};
    auto [known, isNew] = masks.try_emplace({attr, ranked.getRank()});
    if (isNew) {
      Sharding sharding = mesh.get(attr, ranked.getRank());
      known->second.used = known->second.pending = maskOf(sharding.partial);
      for (const Split &split : sharding.dims)
        known->second.used |= maskOf(split.axes);
    }
    return known->second;
  }

  TensorOrigin &add(TensorRole role, Location location, Type type,
                    Attribute sharding) {
    auto [used, pending] = getAxes(sharding, type);
    tensors.push_back({role, location, "", type, sharding, used, pending});
    tensors.back().causes.assign(mesh.getAxisSizes().size(), noTensor);
    return tensors.back();
  }

  TensorOrigin &addToSignature(TensorRole role, Location location, Type type,
                               DictionaryAttr attrs) {
    if (!attrs)
      return add(role, location, type, nullptr);
    auto global = attrs.getAs<TypeAttr>(globalTypeAttrName);
    if (global && getRank(global.getValue()) == getRank(type))
      type = global.getValue();
    return add(role, location, type, attrs.get(shardingAttrName));
  }

  /// Takes `operand` as the cause of the axes for which it is the best so far:
  /// a pending one explains what is pending, and else one that an annotation
  /// led to.
  void offer(Value operand, TensorOrigin &result) {
    int number = numbers.lookup_or(operand, noTensor);
    if (number == noTensor)
      return;
    const TensorOrigin &source = tensors[number];
    for (auto [axis, cause] : llvm::enumerate(result.causes)) {
      uint32_t bit = 1U << axis;
      auto merit = [&](const TensorOrigin &tensor) {
        return std::pair(tensor.pending & result.pending & bit,
                         tensor.explained & bit);
      };
      if ((source.used & result.used & ~result.annotated & bit) == 0 ||
          (cause != noTensor && merit(source) <= merit(tensors[cause])))
        continue;
      cause = number;
      result.explained = (result.explained & ~bit) | (source.explained & bit);
    }
  }

  void alias(ValueRange arguments, ValueRange passed) {
    for (auto [argument, value] : llvm::zip(arguments, passed))
      numbers.insert({argument, numbers.lookup_or(value, noTensor)});
  }

  void enterRegions(Operation *op) {
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
      alias(loop.getRegionIterArgs(), loop.getInits());
    for (Region &region : op->getRegions()) {
      if (auto loop = dyn_cast<scf::WhileOp>(op);
          loop && &region == &loop.getAfter())
        alias(loop.getAfterArguments(), loop.getConditionOp().getArgs());
      addIntermediates(region);
    }
  }

  void addIntermediates(Operation *op) {
    bool isControlFlow = isa<RegionBranchOpInterface>(op);
    if (isControlFlow)
      enterRegions(op);
    if (isa<tensor::EmptyOp>(op))
      return;

    size_t first = tensors.size();
    for (OpResult result : op->getResults()) {
      if (!isa<RankedTensorType>(result.getType()))
        continue;
      Attribute sharding = getSharding(result);
      if (!sharding && isa<ConstrainOp, ReshardOp>(op))
        sharding = op->getAttr("sharding");
      TensorOrigin &tensor = add(TensorRole::Intermediate, op->getLoc(),
                                 getType(result), sharding);
      tensor.op = op->getName().getStringRef();
      if (isa<ConstrainOp>(op))
        tensor.annotated = tensor.explained = tensor.used;
      if (isa<ConstrainOp, ReshardOp>(op))
        tensor.before = numbers.lookup_or(op->getOperand(0), noTensor);
      findCauses(op, result, isControlFlow);
      numbers[result] = static_cast<int>(tensors.size() - 1);
    }
    if (first != tensors.size())
      op->setLoc(tag(first, op->getLoc()));
  }

  void findCauses(Operation *op, OpResult result, bool isControlFlow) {
    TensorOrigin &tensor = tensors.back();
    if (isControlFlow) {
      size_t fromEnd = op->getNumResults() - result.getResultNumber();
      for (Region &region : op->getRegions()) {
        if (region.empty())
          continue;
        OperandRange passed = region.back().back().getOperands();
        if (passed.size() >= fromEnd)
          offer(passed[passed.size() - fromEnd], tensor);
      }
      return;
    }
    for (Value operand : op->getOperands())
      offer(operand, tensor);
    // A gather reads its table in its body.
    if (tensor.explained != tensor.used)
      op->walk(
          [&](tensor::ExtractOp read) { offer(read.getTensor(), tensor); });
  }

  std::vector<TensorOrigin> &tensors;
  const Mesh &mesh;
  std::optional<Sizes> sizes;
  DenseMap<Value, int> numbers;
  DenseMap<std::pair<Attribute, int64_t>, AxisMasks> masks;
};

void Provenance::noteAnnotations(FunctionOpInterface function) {
  for (unsigned index : llvm::seq(function.getNumArguments()))
    argumentAnnotations.push_back(function.getArgAttr(index, shardingAttrName));
}

void Provenance::record(FunctionOpInterface function, const Mesh &mesh,
                        bool isPartitioned) {
  functionName = function.getNameAttr();
  Recorder recorder(tensors, mesh);
  if (!isPartitioned && hasExampleShapes(function))
    recorder.evaluate(function);
  for (auto [index, argument] : llvm::enumerate(function.getArguments()))
    if (!function.getArgAttr(index, sizeOfAttrName))
      recorder.addArgument(argument, function.getArgAttrDict(index),
                           argumentAnnotations[index],
                           getExampleShape(function, index));
  if (!isPartitioned)
    recorder.addIntermediates(function.getFunctionBody());
  Operation *exit = &function.getFunctionBody().back().back();
  bool isTraced = !isPartitioned && exit->hasTrait<OpTrait::ReturnLike>();
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    recorder.addResult(exit, isTraced ? exit->getOperand(index) : Value(), type,
                       function.getResultAttrDict(index));
}

void Provenance::finish(FunctionOpInterface function) {
  function->walk([&](Block *block) {
    for (BlockArgument argument : block->getArguments())
      if (OpaqueLoc found = getTag(argument.getLoc()))
        argument.setLoc(found.getFallbackLocation());
    for (Operation &op : *block) {
      if (OpaqueLoc found = getTag(op.getLoc())) {
        op.setLoc(found.getFallbackLocation());
        if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
          madeFor[&op] = static_cast<int>(found.getUnderlyingLocation());
      }
    }
  });
}

int Provenance::find(Value value) const {
  if (Operation *op = value.getDefiningOp())
    return find(op);
  auto argument = cast<BlockArgument>(value);
  unsigned number = argument.getArgNumber();
  auto function =
      dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  bool isRecorded = function && function.getNameAttr() == functionName &&
                    number < tensors.size() &&
                    tensors[number].role == TensorRole::Argument;
  return isRecorded ? static_cast<int>(number) : noTensor;
}

} // namespace serrate::report
