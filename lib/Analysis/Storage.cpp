//===- Storage.cpp - What a device keeps in memory ------------------------===//

#include "Analysis/Delivery.h"
#include "Analysis/Flights.h"
#include "Analysis/StorageWalker.h"
#include "IR/ControlFlow.h"

#include "IR/HostOp.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate {

using Event = MemoryEvent::Kind;
using Kind = FormulaOutline::Kind;

void StorageAnalysis::add(FunctionOpInterface function,
                          ArrayRef<ArgumentLayout> layouts) {
  SymbolTableCollection symbols;
  SmallVector<Operation *> pending{function};
  while (!pending.empty()) {
    auto next = cast<FunctionOpInterface>(pending.pop_back_val());
    if (events.contains(next))
      continue;
    std::vector<MemoryEvent> &own = events[next] =
        StorageWalker(*this, symbols).walk(next, std::exchange(layouts, {}));
    for (const MemoryEvent &event : own)
      if (event.kind == Event::Call)
        pending.push_back(event.op);
  }
}

const GemmPlan *StorageAnalysis::getGemmPlan(Operation *op) const {
  auto found = gemmPlans.find(op);
  return found == gemmPlans.end() ? nullptr : found->second.get();
}

ArrayRef<MemoryEvent> StorageAnalysis::getEvents(Operation *function) const {
  return events.at(function);
}

Workload StorageAnalysis::getWorkload(Operation *op, SizeOf sizeOf) const {
  Workload work;
  auto found = traversals.find(op);
  if (found == traversals.end())
    return work;
  for (const Traversal &traversal : found->second) {
    double elements = traversal.elements.evaluate(sizeOf);
    work.kernels += traversal.startsKernel ? 1 : 0;
    work.instructions += elements * traversal.instructions;
    // What is read many times, as a broadcast is, comes from the cache.
    for (auto [buffer, elementBytes] : traversal.buffers)
      work.bytes += std::min(elements * elementBytes,
                             buffers[buffer].bytes.evaluate(sizeOf));
  }
  return work;
}

static ArrayRef<int64_t> getStoredShape(Value value) {
  static constexpr int64_t unknown = ShapedType::kDynamic;
  auto type = dyn_cast<TensorType>(value.getType());
  if (!type)
    return {};
  return type.hasRank() ? type.getShape() : ArrayRef(unknown);
}

Volume countElements(Value value) {
  Volume elements;
  for (unsigned dim = 0; dim < getStoredShape(value).size(); ++dim)
    elements.multiplyBy({value, dim});
  return elements;
}

Volume countBytes(Value value) {
  return countElements(value) *
         Volume{static_cast<double>(bytesPerElement(value.getType()))};
}

FormulaOutline StorageWalker::get(Value value) {
  if (!isa<TensorType>(value.getType()))
    return {};
  auto found = outlines.find(value);
  return found == outlines.end() ? allocate(value) : found->second;
}

SmallVector<Value> StorageWalker::ending() const {
  return llvm::filter_to_vector(
      scope.lifetimes->endingAt(scope.op), [&](Value value) {
        return value.getParentBlock() == scope.block ||
               llvm::is_contained(scope.adopted, value);
      });
}

FormulaOutline StorageWalker::consume(Value value) {
  Outline result = get(value);
  if (llvm::is_contained(ending(), value) && isUsedOnceIn(value, scope.op))
    outlines.erase(value);
  return result;
}

void StorageWalker::bind(Value value, Outline outline) {
  if (auto type = dyn_cast<RankedTensorType>(value.getType())) {
    if (type.getShape().size() != outline.sizes.size())
      outline = allocate(value);
    for (auto [size, declared] : llvm::zip(outline.sizes, type.getShape()))
      if (ShapedType::isStatic(declared))
        size = declared;
  }
  outlines[value] = std::move(outline);
}

BufferRef StorageWalker::allocate(Volume bytes) {
  unsigned number = storage.buffers.size();
  storage.buffers.push_back({std::move(bytes), scope.op});
  events.push_back({Event::Allocate, number});
  return {new BufferHandle{number, true}, [this](const BufferHandle *handle) {
            events.push_back({Event::Free, handle->number});
            delete handle;
          }};
}

FormulaOutline StorageWalker::allocate(ArrayRef<int64_t> sizes, Volume elements,
                                       Type element) {
  int64_t bytes = bytesPerElement(element);
  elements.factor *= static_cast<double>(bytes);
  return Outline::rowMajor(sizes, allocate(std::move(elements)), bytes);
}

FormulaOutline StorageWalker::allocate(Value like) {
  return allocate(getStoredShape(like), countElements(like), like.getType());
}

FormulaOutline StorageWalker::borrow(Value value, bool isResident) {
  int64_t bytes = bytesPerElement(value.getType());
  auto handle = std::make_shared<BufferHandle>(storage.buffers.size(), false);
  storage.buffers.push_back(
      {countBytes(value), value.getDefiningOp(), isResident});
  return Outline::rowMajor(getStoredShape(value), std::move(handle), bytes);
}

void StorageWalker::traverse(const Outline &tensor, Volume elements,
                             bool startsKernel) {
  auto &traversal = storage.traversals[scope.op].emplace_back();
  traversal = {
      std::move(elements), tensor.distinctInstructions, {}, startsKernel};
  for (const LeafOutline &leaf : tensor.leaves)
    if (leaf.buffer)
      traversal.buffers.emplace_back(leaf.buffer->number, leaf.elementBytes);
  for (const auto &[buffer, elementBytes] : tensor.tables)
    traversal.buffers.emplace_back(buffer->number, elementBytes);
}

FormulaOutline StorageWalker::own(Outline tensor, Value like, Type element) {
  // A parameter may outlive the call, and this must not.
  Outline source = std::move(tensor);
  if (source.isExclusive())
    return source;
  element = element ? element : like.getType();
  Volume elements = countElements(like);
  traverse(source, elements);
  // An overwritten buffer is recorded as freed, and allocated again at once.
  LeafOutline *spare = llvm::find_if(source.leaves, [&](const auto &leaf) {
    return source.canOverwrite(leaf) &&
           leaf.elementBytes == bytesPerElement(element);
  });
  if (spare != source.leaves.end())
    spare->buffer.reset();
  Outline result = allocate(source.sizes, elements, element);
  traverse(result, elements, /*startsKernel=*/true);
  return result;
}

FormulaOutline StorageWalker::contiguous(Outline source, Value like) {
  return source.isContiguous() ? std::move(source)
                               : own(std::move(source), like);
}

FormulaOutline StorageWalker::convert(Outline source, Type from, Type to) {
  Outline moved = std::move(source);
  return from == to ? moved : Outline::map(moved.sizes, moved, 1);
}

/// Stores a new formula if its readers need that, or if it has grown too large.
void StorageWalker::settle(Value value) {
  auto found = outlines.find(value);
  if (found == outlines.end())
    return;
  Outline outline = std::move(found->second);
  outlines.erase(found);
  bool isRead = scope.lifetimes->lastUser(value) != nullptr;
  Demand demand = scope.lifetimes->demand(value);
  // Depth is recursion in the compiler, and each leaf keeps a buffer alive.
  constexpr unsigned maxDepth = 64, maxLeaves = 12;
  bool isWorthStoring =
      isRead && outline.kind == Kind::Computed &&
      (demand == Demand::Memory ||
       (demand == Demand::Shared && !outline.isCheap()) ||
       outline.depth > maxDepth || outline.leaves.size() > maxLeaves);
  // An assertion in a body runs whether or not anything reads the result.
  if (isWorthStoring ||
      (outline.kind != Kind::Memory && !isMemoryEffectFree(scope.op)))
    outline = own(std::move(outline), value);
  if (outline.kind != Kind::Memory)
    storage.fused.insert(value);
  if (demand == Demand::Once)
    outline.distinctInstructions /=
        static_cast<float>(std::max(scope.lifetimes->countReads(value), 1U));
  if (isRead)
    outlines[value] = std::move(outline);
}

StorageWalker::Outlines StorageWalker::walkBlock(Block &block,
                                                 ValueRange adopted,
                                                 const Liveness *liveness) {
  if (block.empty())
    return {};
  Lifetimes lifetimes(block, liveness);
  llvm::SaveAndRestore outer(scope, BlockScope{&block, &lifetimes, adopted});
  for (ValueRange incoming : {ValueRange(block.getArguments()), adopted})
    for (Value value : incoming)
      if (!lifetimes.lastUser(value))
        outlines.erase(value);

  Flights flights;
  std::deque<std::pair<Operation *, Outlines>> inFlight;
  auto enter = [&](Operation *op) {
    scope.op = op;
    for (size_t landed = flights.landBefore(op); landed > 0; --landed) {
      events.push_back({Event::Land, 0, inFlight.front().first});
      inFlight.pop_front();
    }
    if (isa<FunctionOpInterface>(block.getParentOp()))
      events.push_back({Event::Start, 0, op});
  };
  for (Operation *op : lifetimes.liveOps()) {
    enter(op);
    storage.live.insert(op);
    visit(op);
    if (Flights::takesOff(op)) {
      for (Value result : op->getResults())
        sent.push_back(get(result));
      inFlight.emplace_back(op, std::move(sent));
    }
    sent.clear();
    for (Value value : ending())
      outlines.erase(value);
    for (Value result : op->getResults())
      settle(result);
  }

  enter(&block.back());
  Outlines results;
  for (Value operand : block.back().getOperands())
    results.push_back(get(operand));
  for (Value value : ending())
    if (!liveness || !liveness->getLiveOut(&block).contains(value))
      outlines.erase(value);
  return results;
}

/// A tensor crosses into or out of a region in an exclusive buffer, which here
/// is freed, to be allocated again under the name that `receive` gives it. A
/// function's scalar results take a buffer too, and those that it delivers
/// none.
void StorageWalker::send(Outlines tensors, ValueRange values) {
  Outlines passed = std::move(tensors);
  bool returns = isa<func::ReturnOp>(scope.op);
  for (auto [number, outline, value] :
       llvm::zip(llvm::seq(values.size()), passed, values))
    if (returns ? !Delivery::of(scope.op->getParentOp(), number)
                : isa<TensorType>(value.getType()))
      outline = own(std::move(outline), value);
}

void StorageWalker::receive(ValueRange values) {
  for (Value value : values)
    if (isa<TensorType>(value.getType()))
      bind(value, allocate(value));
}

void StorageWalker::walkRegion(Region &region, bool ownsArguments) {
  std::optional<Liveness> liveness;
  if (!region.empty() && !region.hasOneBlock())
    liveness.emplace(region.getParentOp());
  for (Block &block : region) {
    if (ownsArguments || !block.isEntryBlock())
      receive(block.getArguments());
    Outlines results = walkBlock(block, {}, liveness ? &*liveness : nullptr);
    if (block.empty())
      continue;
    llvm::SaveAndRestore last(scope.op, &block.back());
    send(std::move(results), block.back().getOperands());
  }
}

/// The region that runs takes over the exclusive tensors that end here, and so
/// can update them in place.
void StorageWalker::visitChoice(Operation *op) {
  auto adopted = llvm::filter_to_vector(ending(), [&](Value value) {
    auto found = outlines.find(value);
    return found != outlines.end() && found->second.isExclusive();
  });
  for (Region &region : op->getRegions()) {
    for (Value value : adopted)
      outlines.erase(value);
    if (region.empty())
      continue;
    receive(adopted);
    send(walkBlock(region.front(), adopted),
         region.front().back().getOperands());
  }
  receive(op->getResults());
}

/// A kernel of the runtime, a collective, a call, or an op that is not known,
/// reads contiguous operands and writes new results.
void StorageWalker::visitOpaque(Operation *op) {
  Outlines held;
  for (Value operand : op->getOperands())
    if (isa<TensorType>(operand.getType()) || getHostOpNumber(op))
      held.push_back(contiguous(get(operand), operand));
  FunctionOpInterface callee;
  if (auto call = dyn_cast<CallOpInterface>(op))
    callee = dyn_cast_if_present<FunctionOpInterface>(
        call.resolveCallableInTable(&symbols));
  if (callee && !callee.isExternal()) {
    events.push_back({Event::Call, 0, callee});
    return receive(op->getResults());
  }

  receive(op->getResults());
  bool isFirst = true;
  for (ValueRange side : {ValueRange(op->getOperands()), {op->getResults()}})
    for (Value value : side)
      if (isa<TensorType>(value.getType()) && op->getNumRegions() == 0)
        traverse(get(value), countElements(value),
                 std::exchange(isFirst, false));
  if (auto sort = dyn_cast<SortOp>(op)) {
    Volume scratch{sortScratchBytes};
    scratch.multiplyBy({sort.getInput(), static_cast<unsigned>(sort.getDim())});
    held.push_back(
        allocate({}, scratch, IntegerType::get(op->getContext(), 8)));
  }
  // The lowering expands these into ops that keep two more copies at most.
  if (isa<linalg::SoftmaxOp, linalg::PackOp, linalg::UnPackOp, scf::ForallOp>(
          op))
    for (ValueRange side : {ValueRange(op->getOperands()), {op->getResults()}})
      for (Value value : side)
        if (isa<TensorType>(value.getType()))
          held.push_back(allocate({}, countElements(value),
                                  Float64Type::get(op->getContext())));
  // Several tensors travel in one message, and arrive in another.
  if (auto route = dyn_cast<RouteOp>(op); route && op->getNumResults() > 1)
    for (ValueRange side : {ValueRange(route.getInputs()), {op->getResults()}})
      for (Value value : side)
        held.push_back(allocate(value));
  if (isa<CollectiveOpInterface>(op)) {
    events.push_back({Event::Communicate, 0, op});
    sent = std::move(held);
    return;
  }
  for (Region &region : op->getRegions())
    walkRegion(region);
}

void StorageWalker::visit(Operation *op) {
  Rule rule;
  bool passesOn = isControlFlow(op) && succeeded(describeControlFlow(op, rule));
  if (passesOn &&
      (isa<LoopLikeOpInterface>(op) ||
       llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>))) {
    Outlines initial;
    for (Value operand : op->getOperands())
      initial.push_back(consume(operand));
    send(std::move(initial), op->getOperands());
    for (Region &region : op->getRegions())
      walkRegion(region);
    return receive(op->getResults());
  }
  if (passesOn)
    return visitChoice(op);
  if (!visitKnown(op))
    visitOpaque(op);
}

/// Makes a row-major argument a view with `layout`.
static void applyLayout(FormulaOutline &argument,
                        const ArgumentLayout &layout) {
  LeafOutline &leaf = argument.leaves[0];
  Distance stride{1};
  for (auto [dim, hasGivenStride] : llvm::reverse(layout)) {
    stride = hasGivenStride ? Distance::unknown() : stride;
    leaf.dims[dim] = {stride, stride.times(argument.sizes[dim])};
    stride = leaf.dims[dim].span;
  }
}

std::vector<MemoryEvent> StorageWalker::walk(FunctionOpInterface function,
                                             ArrayRef<ArgumentLayout> layouts) {
  for (auto [number, argument] : llvm::enumerate(function.getArguments())) {
    if (!isa<TensorType>(argument.getType()))
      continue;
    Outline outline = borrow(argument, /*isResident=*/false);
    if (number < layouts.size())
      applyLayout(outline, layouts[number]);
    if (!outline.isContiguous() && isNeededWholeInLoop(argument))
      outline = own(std::move(outline), argument);
    bind(argument, std::move(outline));
  }
  walkRegion(function.getFunctionBody(), /*ownsArguments=*/false);
  outlines.clear();
  return std::move(events);
}

bool isNeededWholeInLoop(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    if (isa<tensor::CastOp>(user))
      return isNeededWholeInLoop(user->getResult(0));
    return isa<func::CallOp, tensor::CollapseShapeOp, tensor::ReshapeOp>(
               user) &&
           user->getParentOfType<LoopLikeOpInterface>();
  });
}

} // namespace serrate
