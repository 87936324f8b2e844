//===- Memory.cpp - The most bytes that are live at once ------------------===//

#include "Cost/Tally.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::report {

/// Whether the result is the first operand's buffer under another name.
static bool isView(Operation *op) {
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ReshapeOp, tensor::BitcastOp, RowsOp, ConstrainOp,
             ReshardOp>(op);
}

/// Whether the result needs no storage until something is written over it.
static bool isUniform(Operation *op) {
  SplatElementsAttr splat;
  return isa<tensor::EmptyOp, tensor::SplatOp, linalg::FillOp>(op) ||
         matchPattern(op, m_Constant(&splat));
}

static bool hasControlFlow(Operation *op) {
  return op->getNumRegions() > 0 && !isa<linalg::LinalgOp>(op);
}

/// The last op of the value's own block that needs it, or null.
static Operation *lastUser(Value value) {
  Operation *last = nullptr;
  for (Operation *user : value.getUsers()) {
    Operation *op = value.getParentBlock()->findAncestorOpInBlock(*user);
    if (!op)
      return &value.getParentBlock()->back();
    if (!last || last->isBeforeInBlock(op))
      last = op;
  }
  return last;
}

namespace {

/// The buffers of one block. Bytes are doubles, which can't overflow.
class Buffers {
public:
  double liveBytes() const { return live; }

  void allocate(Value value, double bytes) {
    bufferOf[value] = buffers.size();
    buffers.push_back({value.getDefiningOp(), bytes, 1});
    live += bytes;
  }

  /// Makes `view` a name of the buffer of `source`, if this block owns it.
  void share(Value view, Value source) {
    if (auto found = bufferOf.find(source); found != bufferOf.end()) {
      size_t buffer = found->second;
      ++buffers[buffer].names;
      bufferOf[view] = buffer;
    }
  }

  void release(Value value) {
    auto found = bufferOf.find(value);
    if (found == bufferOf.end())
      return;
    if (LiveBuffer &buffer = buffers[found->second]; --buffer.names == 0)
      live -= buffer.bytes;
    bufferOf.erase(found);
  }

  std::vector<std::pair<Operation *, double>> listLive() const {
    std::vector<std::pair<Operation *, double>> list;
    for (const LiveBuffer &buffer : buffers)
      if (buffer.names > 0)
        list.emplace_back(buffer.maker, buffer.bytes);
    return list;
  }

private:
  struct LiveBuffer {
    Operation *maker;
    double bytes;
    int64_t names;
  };

  std::vector<LiveBuffer> buffers;
  DenseMap<Value, size_t> bufferOf;
  double live = 0;
};

class Peak {
public:
  /// Is shown each op of the function's own block, with the buffers that it
  /// finds and the bytes that it adds to them.
  using Observer = function_ref<void(Operation *, const Buffers &, double)>;

  Peak(const Tally &tally, std::optional<int64_t> device,
       Observer observer = nullptr)
      : tally(tally), device(device), observer(observer) {}

  std::optional<double> of(FunctionOpInterface function) {
    double bytes = ofBody(function);
    for (Value argument : function.getArguments())
      bytes += bytesOf(argument);
    return isKnown ? std::optional(bytes) : std::nullopt;
  }

private:
  double bytesOf(Value value) {
    auto type = dyn_cast<TensorType>(value.getType());
    if (!type)
      return 0;
    if (type.hasStaticShape()) {
      auto bytes = static_cast<double>(elementBytes(type));
      for (int64_t size : type.getShape())
        bytes *= static_cast<double>(size);
      return bytes;
    }
    // A tensor that is absent is in code that never runs.
    Tally::TensorBytes size = tally.sizes.lookup(value);
    Count bytes = device && size.exact ? size.exact->on(*device) : size.largest;
    isKnown &= bytes.has_value();
    return static_cast<double>(bytes.value_or(0));
  }

  /// Without the arguments, which are the caller's.
  double ofBody(FunctionOpInterface function) {
    if (!bodies.try_emplace(function, 0).second || depth > maxCallDepth)
      return bodies[function];
    double bytes = 0;
    for (Block &block : function.getFunctionBody())
      bytes += ofBlock(block, /*ownsArguments=*/!block.isEntryBlock());
    return bodies[function] = bytes;
  }

  /// What an op needs while it runs, its results included.
  double ofOp(Operation *op) {
    double bytes = 0;
    for (Value result : op->getResults())
      bytes += bytesOf(result);
    if (auto call = dyn_cast<CallOpInterface>(op))
      if (auto callee = dyn_cast_if_present<FunctionOpInterface>(
              call.resolveCallableInTable(&symbols)))
        bytes = std::max(bytes, ofBody(callee));
    if (hasControlFlow(op))
      for (Region &region : op->getRegions())
        for (Block &block : region)
          bytes = std::max(bytes, ofBlock(block, /*ownsArguments=*/true));
    return bytes;
  }

  /// The operands whose buffers an op may take over, if they die at it.
  static ValueRange overwritable(Operation *op) {
    if (auto destination = dyn_cast<DestinationStyleOpInterface>(op))
      return destination.getDpsInits();
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
      return loop.getInits();
    return {};
  }

  static bool isUsedOnceIn(Value value, Operation *op) {
    return llvm::count_if(value.getUsers(), [&](Operation *user) {
             return op->isAncestor(user);
           }) == 1;
  }

  double ofBlock(Block &block, bool ownsArguments) {
    llvm::SaveAndRestore nested(depth, depth + 1);
    Buffers buffers;
    DenseMap<Operation *, SmallVector<Value, 2>> dying;
    DenseSet<Value> unstored;
    auto dieAtLastUse = [&](Value value, Operation *otherwise) {
      Operation *last = lastUser(value);
      dying[last ? last : otherwise].push_back(value);
    };
    if (ownsArguments && !block.empty())
      for (Value argument : block.getArguments()) {
        buffers.allocate(argument, bytesOf(argument));
        dieAtLastUse(argument, &block.front());
      }

    double peak = buffers.liveBytes();
    auto reach = [&](Operation &op, double added) {
      peak = std::max(peak, buffers.liveBytes() + added);
      if (observer && depth == 1)
        observer(&op, buffers, added);
    };
    for (Operation &op : block) {
      for (Value result : op.getResults())
        if (isa<TensorType>(result.getType()))
          dieAtLastUse(result, &op);
      SmallVector<Value, 2> dead = dying.lookup(&op);
      dying.erase(&op);

      if (isUniform(&op) ||
          (isView(&op) && unstored.contains(op.getOperand(0)))) {
        unstored.insert_range(op.getResults());
      } else if (isView(&op)) {
        buffers.share(op.getResult(0), op.getOperand(0));
      } else if (op.hasTrait<OpTrait::IsTerminator>()) {
        for (Value operand : op.getOperands())
          if (unstored.contains(operand))
            buffers.allocate(operand, bytesOf(operand));
        reach(op, 0);
      } else {
        for (Value operand : overwritable(&op))
          if (llvm::is_contained(dead, operand) && isUsedOnceIn(operand, &op))
            buffers.release(operand);
        if (double bytes = ofOp(&op); bytes > 0)
          reach(op, bytes);
        for (Value result : op.getResults())
          if (isa<TensorType>(result.getType()))
            buffers.allocate(result, bytesOf(result));
      }
      for (Value value : dead)
        buffers.release(value);
    }
    return peak;
  }

  const Tally &tally;
  std::optional<int64_t> device;
  Observer observer;
  bool isKnown = true;
  size_t depth = 0;
  SymbolTableCollection symbols;
  DenseMap<Operation *, double> bodies;
};

} // namespace

std::optional<double> peakBytes(FunctionOpInterface function,
                                const Tally &tally,
                                std::optional<int64_t> device) {
  return tally.isPartial ? std::nullopt : Peak(tally, device).of(function);
}

std::optional<MemoryTrace> traceMemory(FunctionOpInterface function,
                                       const Tally &tally) {
  MemoryTrace trace;
  auto addStep = [&](Operation *op, const Buffers &buffers, double added) {
    trace.steps.emplace_back(op, buffers.liveBytes() + added);
  };
  if (tally.isPartial || !Peak(tally, std::nullopt, addStep).of(function))
    return std::nullopt;

  auto highest = llvm::max_element(trace.steps, llvm::less_second());
  auto listLive = [&](Operation *op, const Buffers &buffers, double added) {
    if (op != highest->first)
      return;
    trace.liveAtPeak = buffers.listLive();
    trace.liveAtPeak.emplace_back(op, added);
  };
  Peak(tally, std::nullopt, listLive).of(function);
  return trace;
}

} // namespace serrate::report
