//===- ControlFlow.cpp - Functions, calls, loops and branches -------------===//
//
// A tensor crosses an edge as a pointer to contiguous elements, followed by its
// dynamic sizes. Function arguments are borrowed. Everything else that crosses
// is exclusive and changes owner, so who frees a buffer is always known.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Core/Lowering.h"

#include "IR/HostOp.h"
#include "IR/Stage.h"
#include "Lowering/Ops/Deliveries.h"
#include "Lowering/Ops/HostCall.h"
#include "serrate/Runtime/Runtime.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::lowering {

/// Far below what a thread's stack holds.
constexpr int64_t maxCallDepth = 4096;

static Place placeAcross(const Emitter &emitter, Type type) {
  return crossesOnHost(type) ? Place::Host : emitter.home;
}

static SmallVector<Type> edgeTypes(Emitter &emitter, TypeRange types) {
  SmallVector<Type> flat;
  for (Type type : types) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    flat.push_back(tensor ? emitter.pointer : registerType(type));
    if (tensor)
      flat.append(tensor.getNumDynamicDims(), emitter.i64);
  }
  return flat;
}

static void appendDynamicSizes(Emitter &emitter, const Tensor &tensor,
                               RankedTensorType type, Values &flat) {
  for (auto [size, declared] : llvm::zip_equal(tensor.sizes, type.getShape()))
    if (ShapedType::isDynamic(declared))
      flat.push_back(emitter.value(size));
}

/// Gives up the items, to go across an edge.
static Values send(Emitter &emitter, MutableArrayRef<Item> items,
                   TypeRange types) {
  Values flat;
  for (auto [item, type] : llvm::zip_equal(items, types)) {
    if (item.scalar) {
      flat.push_back(emitter.narrow(item.scalar, type));
      continue;
    }
    Tensor owned =
        own(emitter, std::move(item.tensor), placeAcross(emitter, type));
    flat.push_back(owned.leaves[0].buffer->release());
    appendDynamicSizes(emitter, owned, cast<RankedTensorType>(type), flat);
  }
  return flat;
}

static Values sendOperands(Lowering &lowering, ValueRange operands) {
  Items items;
  for (Value operand : operands)
    items.push_back(isa<TensorType>(operand.getType())
                        ? Item{{}, lowering.consume(operand)}
                        : Item{lowering.scalar(operand), {}});
  return send(lowering.emitter, items, operands.getTypes());
}

static Values sendResults(Lowering &lowering, Block &block,
                          ValueRange adopted = {}) {
  Items items = lowering.lowerBlock(block, adopted);
  return send(lowering.emitter, items, block.back().getOperandTypes());
}

static void receive(Lowering &lowering, ValueRange flat, ValueRange sources,
                    Ownership ownership = Ownership::Owned) {
  Emitter &emitter = lowering.emitter;
  auto next = flat.begin();
  for (Value source : sources) {
    Value first = *next++;
    auto type = dyn_cast<RankedTensorType>(source.getType());
    if (!type) {
      lowering.bind(source, first);
      continue;
    }
    Indices sizes;
    for (int64_t size : type.getShape())
      sizes.push_back(ShapedType::isDynamic(size) ? Index::of(*next++) : size);
    lowering.bind(source,
                  Tensor::wrap(emitter, type.getElementType(), sizes, first,
                               ownership, placeAcross(emitter, type)));
  }
}

static void lowerFor(Lowering &lowering, scf::ForOp op) {
  Emitter &emitter = lowering.emitter;
  bool isSigned = !op.getUnsignedCmp();
  Value lower = lowering.scalar(op.getLowerBound());
  Type type = lower.getType();
  auto wide = [&](Value bound) {
    return Index::of(
        emitter.resize(lowering.scalar(bound), emitter.i64, isSigned));
  };
  Index begin = wide(op.getLowerBound()), end = wide(op.getUpperBound());
  Index step = wide(op.getStep());
  emitter.require(emitter.compare(Predicate::slt, 0, step),
                  "the step of a loop is {}, and must be positive", step);

  // Counting trips keeps the last step from overflowing past the bound.
  Value runs =
      emitter.compare(isSigned ? Predicate::slt : Predicate::ult, begin, end);
  Value span = emitter.value(end - begin - 1);
  Index trips =
      Index::of(emitter.make<LLVM::UDivOp>(span, emitter.value(step)));
  Value count = emitter.value(trips + 1);
  count = emitter.select(runs, count, emitter.zero(emitter.i64));

  Values results = emitter.loop(
      Index::of(count), sendOperands(lowering, op.getInitArgs()),
      [&](const Index &trip, ValueRange carried) {
        // A kernel's counted loops are short, and a check would keep them from
        // being vectorised.
        if (!emitter.isInKernel())
          emitter.stopIfInterrupted();
        lowering.bind(
            op.getInductionVar(),
            emitter.resize(emitter.value(begin + trip * step), type, false));
        receive(lowering, carried, op.getRegionIterArgs());
        return sendResults(lowering, *op.getBody());
      });
  receive(lowering, results, op.getResults());
}

static void lowerWhile(Lowering &lowering, scf::WhileOp op) {
  Emitter &emitter = lowering.emitter;
  Values initial = sendOperands(lowering, op.getInits());
  Block *before = emitter.newBlock(TypeRange(initial));
  emitter.make<LLVM::BrOp>(initial, before);

  emitter.builder.setInsertionPointToEnd(before);
  receive(lowering, before->getArguments(), op.getBeforeArguments());
  Values tested = sendResults(lowering, *op.getBeforeBody());
  ValueRange forwarded = ValueRange(tested).drop_front();
  Block *after = emitter.newBlock(), *exit = emitter.newBlock();
  emitter.make<LLVM::CondBrOp>(tested[0], after, exit);

  emitter.builder.setInsertionPointToEnd(after);
  emitter.stopIfInterrupted();
  receive(lowering, forwarded, op.getAfterArguments());
  emitter.make<LLVM::BrOp>(sendResults(lowering, *op.getAfterBody()), before);

  emitter.builder.setInsertionPointToEnd(exit);
  receive(lowering, forwarded, op.getResults());
}

/// Runs the first region whose condition holds, or else the last. The region
/// that runs takes over the exclusive tensors that end here, and so can update
/// them in place.
static void lowerChoice(Lowering &lowering, Operation *op,
                        ArrayRef<Value> conditions,
                        ArrayRef<Region *> regions) {
  Emitter &emitter = lowering.emitter;
  Values adopted;
  SmallVector<Tensor, 0> released;
  for (Value value : lowering.ending()) {
    Tensor tensor = lowering.unbind(value);
    if (!tensor.isExclusive()) {
      lowering.bind(value, std::move(tensor));
      continue;
    }
    tensor.leaves[0].buffer->release();
    adopted.push_back(value);
    released.push_back(tensor);
  }

  auto run = [&](Region &region) {
    for (auto [value, tensor] : llvm::zip_equal(adopted, released)) {
      const Buffer &buffer = *tensor.leaves[0].buffer;
      lowering.bind(value, Tensor::wrap(emitter, tensor.element, tensor.sizes,
                                        buffer.pointer, Ownership::Owned,
                                        buffer.place));
    }
    if (!region.empty())
      return sendResults(lowering, region.front(), adopted);
    for (Value value : adopted)
      lowering.unbind(value);
    return Values();
  };

  Block *join = emitter.newBlock(edgeTypes(emitter, op->getResultTypes()));
  for (auto [condition, region] : llvm::zip(conditions, regions)) {
    Block *taken = emitter.newBlock(), *next = emitter.newBlock();
    emitter.make<LLVM::CondBrOp>(condition, taken, next);
    emitter.builder.setInsertionPointToEnd(taken);
    emitter.make<LLVM::BrOp>(run(*region), join);
    emitter.builder.setInsertionPointToEnd(next);
  }
  emitter.make<LLVM::BrOp>(run(*regions.back()), join);
  emitter.builder.setInsertionPointToEnd(join);
  receive(lowering, join->getArguments(), op->getResults());
}

static void lowerSwitch(Lowering &lowering, scf::IndexSwitchOp op) {
  Values conditions;
  for (int64_t label : op.getCases())
    conditions.push_back(lowering.emitter.compare(
        Predicate::eq, lowering.index(op.getArg()), label));
  auto regions = llvm::to_vector(llvm::make_pointer_range(op.getCaseRegions()));
  regions.push_back(&op.getDefaultRegion());
  lowerChoice(lowering, op, conditions, regions);
}

/// A callee takes the context, the depth, slots for its results, and then its
/// arguments.
static void lowerCall(Lowering &lowering, func::CallOp op) {
  Emitter &emitter = lowering.emitter;
  auto source = lowering.symbols.lookupNearestSymbolFrom<func::FuncOp>(
      op, op.getCalleeAttr());
  if (source.isExternal())
    return void(lowering.fail(op) << ": @" << op.getCallee() << " has no body");

  SmallVector<Type> resultTypes = edgeTypes(emitter, op.getResultTypes());
  Value slots = emitter.slots(std::ssize(resultTypes));
  emitter.require(
      emitter.compare(Predicate::slt, lowering.callDepth, maxCallDepth),
      "calls are nested more than " + Twine(maxCallDepth) + " deep");
  Values operands{emitter.context, emitter.value(lowering.callDepth + 1),
                  slots};
  SmallVector<Tensor, 0> borrowed;
  for (Value operand : op.getOperands()) {
    auto type = dyn_cast<RankedTensorType>(operand.getType());
    if (!type) {
      operands.push_back(lowering.scalar(operand));
      continue;
    }
    borrowed.push_back(contiguous(emitter, lowering.tensor(operand),
                                  placeAcross(emitter, type)));
    operands.push_back(addressOf(emitter, borrowed.back()));
    appendDynamicSizes(emitter, borrowed.back(), type, operands);
  }

  LLVM::LLVMFuncOp &callee = lowering.callees[{source, emitter.home}];
  if (!callee) {
    callee = emitter.declare("function." + Twine(lowering.callees.size()),
                             llvm::to_vector(ValueRange(operands).getTypes()),
                             LLVM::Linkage::Internal);
    lowering.pendingCallees.emplace_back(source, emitter.home);
  }
  emitter.checkStatus(emitter.make<LLVM::CallOp>(callee, operands).getResult());
  Values results;
  for (Type type : resultTypes)
    results.push_back(emitter.load(
        emitter.address(slots, emitter.i64, std::ssize(results)), type, 0));
  receive(lowering, results, op.getResults());
}

static void defineCallee(Lowering &lowering, Lowering::Callee callee) {
  Emitter &emitter = lowering.emitter;
  auto source = cast<func::FuncOp>(callee.first);
  llvm::SaveAndRestore there(emitter.home, callee.second);
  lowering.totals.clear();
  emitter.location = source.getLoc();
  emitter.define(lowering.callees.lookup(callee), [&](ValueRange arguments) {
    lowering.callDepth = Index::of(arguments[0]);
    emitter.stopIfInterrupted();
    receive(lowering, arguments.drop_front(2), source.getArguments(),
            Ownership::Borrowed);
    int64_t slot = 0;
    for (Value result : sendResults(lowering, source.front()))
      emitter.store(result, emitter.address(arguments[1], emitter.i64, slot++),
                    result.getType(), 0);
  });
}

bool lowerControlFlow(Lowering &lowering, Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    lowerFor(lowering, loop);
  else if (auto loop = dyn_cast<scf::WhileOp>(op))
    lowerWhile(lowering, loop);
  else if (auto choice = dyn_cast<scf::IfOp>(op))
    lowerChoice(lowering, op, lowering.scalar(choice.getCondition()),
                {&choice.getThenRegion(), &choice.getElseRegion()});
  else if (auto choice = dyn_cast<scf::IndexSwitchOp>(op))
    lowerSwitch(lowering, choice);
  else if (isa<scf::ExecuteRegionOp>(op))
    lowerChoice(lowering, op, {}, &op->getRegion(0));
  else if (auto call = dyn_cast<func::CallOp>(op))
    (getHostOpNumber(call) ? lowerHostCall : lowerCall)(lowering, call);
  else
    return false;
  return true;
}

static void readArgument(Lowering &lowering, Value descriptors,
                         BlockArgument source, size_t position) {
  Emitter &emitter = lowering.emitter;
  Descriptor fields(position);
  Value data = emitter.load(descriptors, emitter.pointer, fields.data);
  auto type = dyn_cast<RankedTensorType>(source.getType());
  if (!type)
    return lowering.bind(source, emitter.load(data, source.getType(), 0));

  auto field = [&](const Index &number) {
    return Index::of(emitter.load(descriptors, emitter.i64, number));
  };
  Value fits =
      emitter.compare(Predicate::eq, field(fields.rank), type.getRank());
  Indices sizes;
  for (int64_t declared : type.getShape()) {
    Index given = field(fields.shape + std::ssize(sizes));
    bool isDynamic = ShapedType::isDynamic(declared);
    fits = emitter.both(
        fits, isDynamic ? emitter.compare(Predicate::sle, 0, given)
                        : emitter.compare(Predicate::eq, given, declared));
    sizes.push_back(isDynamic ? given : declared);
  }
  std::string message;
  llvm::raw_string_ostream(message)
      << "argument " << source.getArgNumber() << " is not a " << type;
  emitter.require(fits, message);
  if (emitter.home == Place::Device)
    emitter.callRuntime("serrate_cuda_check_argument",
                        {emitter.value(source.getArgNumber()), data});
  lowering.bind(source, Tensor::wrap(emitter, type.getElementType(), sizes,
                                     data, Ownership::Borrowed, emitter.home));
}

/// Turns an argument that has been read as row-major into a view with `layout`.
static Tensor applyLayout(Lowering &lowering, BlockArgument source,
                          const ArgumentLayout &layout,
                          function_ref<Index()> readStride) {
  Tensor tensor = lowering.unbind(source);
  Index stride = 1;
  for (auto [dimension, hasGivenStride] : llvm::reverse(layout)) {
    if (hasGivenStride)
      stride = readStride();
    tensor.leaves[0].access.strides[dimension] = stride;
    stride = stride * tensor.sizes[dimension];
  }
  lowering.bind(source, isNeededWholeInLoop(source)
                            ? contiguous(lowering.emitter, tensor)
                            : tensor);
  return tensor;
}

void lowerEntryPoint(Lowering &lowering, func::FuncOp function,
                     ArrayRef<ArgumentLayout> layouts) {
  Emitter &emitter = lowering.emitter;
  emitter.location = function.getLoc();
  LLVM::LLVMFuncOp entry =
      emitter.declare("serrate_entry_" + function.getName(),
                      {emitter.pointer, emitter.pointer, emitter.pointer},
                      LLVM::Linkage::External);
  emitter.define(entry, [&](ValueRange arguments) {
    lowering.callDepth = 0;
    lowering.totals.clear();
    size_t given = 0;
    for (auto [index, source] : llvm::enumerate(function.getArguments())) {
      if (function.getArgAttr(index, valueAttrName))
        lowering.bind(source, lowerLiftedConstant(lowering, function, index));
      else
        readArgument(lowering, arguments[0], source, given++);
    }
    Value strides;
    int64_t stridesRead = 0;
    auto readStride = [&] {
      if (!strides)
        strides =
            emitter.load(arguments[0], emitter.pointer, Descriptor(given).data);
      return Index::of(emitter.load(strides, emitter.i64, stridesRead++));
    };
    SmallVector<Tensor, 0> inPlace(function.getNumArguments());
    for (auto [source, layout, tensor] :
         llvm::zip(function.getArguments(), layouts, inPlace))
      if (!layout.empty())
        tensor = applyLayout(lowering, source, layout, readStride);
    returnResults(lowering, function, inPlace,
                  lowering.lowerBlock(function.front()), arguments[1]);
    if (emitter.target == Target::Cuda)
      emitter.callRuntime("serrate_cuda_synchronize", {});
    emitter.location = function.front().back().getLoc();
    if (lowering.profiles)
      emitter.markProfile(func::ReturnOp::getOperationName());
  });
  while (!lowering.pendingCallees.empty())
    defineCallee(lowering, lowering.pendingCallees.pop_back_val());
}

} // namespace serrate::lowering
