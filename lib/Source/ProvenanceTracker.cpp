//===- ProvenanceTracker.cpp - Tensors through partitioning ---------------===//

#include "Source/ProvenanceTracker.h"

#include "Analysis/SizeAnalysis.h"
#include "IR/ControlFlow.h"
#include "IR/ExampleShape.h"
#include "IR/Locations.h"
#include "IR/Stage.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace serrate::report;

namespace serrate {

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
  return OpaqueLoc::get(tensor, TypeID::get<ProvenanceTracker>(), location);
}

static OpaqueLoc getTag(Location location) {
  auto found = dyn_cast<OpaqueLoc>(location);
  bool isOurs =
      found && found.getUnderlyingTypeID() == TypeID::get<ProvenanceTracker>();
  return isOurs ? found : nullptr;
}

class ProvenanceTracker::Recorder {
public:
  Recorder(std::vector<TensorOrigin> &tensors, const Mesh &mesh)
      : tensors(tensors), mesh(mesh) {}

  /// Finds the global shapes that follow from the examples.
  void evaluate(FunctionOpInterface function) { sizes.emplace(function); }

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
    return sizes && isa<RankedTensorType>(value.getType())
               ? sizes->getExampleType(value)
               : value.getType();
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
    if (isControlFlow(op))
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
      findCauses(op, result);
      numbers[result] = static_cast<int>(tensors.size() - 1);
    }
    if (first != tensors.size())
      op->setLoc(tag(first, op->getLoc()));
  }

  void findCauses(Operation *op, OpResult result) {
    TensorOrigin &tensor = tensors.back();
    if (isControlFlow(op)) {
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
  std::optional<SizeAnalysis> sizes;
  DenseMap<Value, int> numbers;
  DenseMap<std::pair<Attribute, int64_t>, AxisMasks> masks;
};

/// Importers mark only the backward pass. What comes after its last op is the
/// optimizer, and all else is the forward pass. To resolve a pending gradient
/// is still part of the pass that made it.
static void assignPhases(MutableArrayRef<TensorOrigin> tensors) {
  auto isBackward = [](const TensorOrigin &tensor) {
    return tensor.role == TensorRole::Intermediate &&
           noteOf(tensor.location, "phase") == "backward";
  };
  if (llvm::none_of(tensors, isBackward))
    return;
  Phase otherwise = Phase::Optimizer;
  for (TensorOrigin &tensor : llvm::reverse(tensors)) {
    if (isBackward(tensor)) {
      tensor.phase = Phase::Backward;
      otherwise = Phase::Forward;
    } else if (tensor.role == TensorRole::Intermediate) {
      tensor.phase = otherwise;
    }
  }
  for (TensorOrigin &tensor : tensors)
    if (tensor.before != noTensor &&
        tensors[tensor.before].role == TensorRole::Intermediate &&
        tensors[tensor.before].pending != 0)
      tensor.phase = tensors[tensor.before].phase;
}

void ProvenanceTracker::noteAnnotations(FunctionOpInterface function) {
  for (unsigned index : llvm::seq(function.getNumArguments()))
    argumentAnnotations.push_back(function.getArgAttr(index, shardingAttrName));
}

void ProvenanceTracker::record(FunctionOpInterface function, const Mesh &mesh,
                               bool isPartitioned) {
  Recorder recorder(provenance.tensors, mesh);
  if (!isPartitioned && hasExampleShapes(function))
    recorder.evaluate(function);
  for (auto [index, argument] : llvm::enumerate(function.getArguments()))
    if (!isAddedArgument(function, index))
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
  assignPhases(provenance.tensors);
}

void ProvenanceTracker::finish(FunctionOpInterface function) {
  for (auto [argument, tensor] :
       llvm::zip(function.getArguments(), provenance.tensors))
    if (tensor.role == TensorRole::Argument)
      provenance.arguments[argument] =
          static_cast<int>(argument.getArgNumber());
  function->walk([&](Block *block) {
    for (BlockArgument argument : block->getArguments())
      if (OpaqueLoc found = getTag(argument.getLoc()))
        argument.setLoc(found.getFallbackLocation());
    for (Operation &op : *block) {
      if (OpaqueLoc found = getTag(op.getLoc())) {
        op.setLoc(found.getFallbackLocation());
        if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
          provenance.madeFor[&op] =
              static_cast<int>(found.getUnderlyingLocation());
      }
    }
  });
}

} // namespace serrate
