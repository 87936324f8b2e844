//===- SizeAnalysis.cpp - How large each tensor is ------------------------===//

#include "Analysis/SizeAnalysis.h"

#include "Analysis/KnownIntegers.h"
#include "IR/Builders.h"
#include "IR/ExampleShape.h"
#include "IR/HostOp.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/CastInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "mlir/Interfaces/ShapedOpInterfaces.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace serrate {

layout::Cut toLayoutCut(const DimCut &cut, ArrayRef<int64_t> &numbers) {
  layout::Cut converted = toLayout(cut.split);
  if (cut.window) {
    converted.window = {numbers[0], numbers[1], numbers[2], numbers[3],
                        numbers[4]};
    numbers = numbers.drop_front(5);
  }
  return converted;
}

static bool isSmallInteger(Type type) {
  return type.isIntOrIndex() &&
         ConstantIntRanges::getStorageBitwidth(type) > 0 &&
         ConstantIntRanges::getStorageBitwidth(type) <= 64;
}

static RankedTensorType guessLarge(RankedTensorType type) {
  constexpr int64_t largeSize = 4096;
  if (type.hasStaticShape())
    return type;
  SmallVector<int64_t> shape(type.getShape());
  llvm::replace(shape, ShapedType::kDynamic, largeSize);
  return type.clone(shape);
}

SizedType::SizedType(RankedTensorType type)
    : type(type), planned(guessLarge(type)) {}

const Mesh &SizeAnalysis::getMesh() {
  if (!mesh)
    mesh = Mesh::of(function).value_or(Mesh());
  return *mesh;
}

LogicalResult SizeAnalysis::verify() {
  return (relations[function] = {}).run(function.front(), /*isQuiet=*/false);
}

SizeRelations &SizeAnalysis::getRelations(Operation *owner) {
  auto [entry, isNew] = relations.try_emplace(owner);
  // What was found before a conflict still holds.
  if (isNew)
    std::ignore =
        entry->second.run(owner->getRegion(0).front(), /*isQuiet=*/true);
  return entry->second;
}

RankedTensorType SizeAnalysis::getExampleType(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.hasStaticShape())
    return type;
  if (!isFollowed)
    follow();
  // The example inputs may never reach this tensor.
  refineByRelations(tensor, {});
  return type.clone(llvm::map_to_vector(get(tensor), [](PerDevice size) {
    return size && size->largest >= 0 ? size->largest : ShapedType::kDynamic;
  }));
}

double SizeAnalysis::getPlannedSize(Extent extent) {
  if (isa<RankedTensorType>(extent.tensor.getType()))
    return static_cast<double>(
        getSizedType(extent.tensor).planned.getDimSize(extent.dim));
  PerDevice known =
      extent.tensor.getType().isIndex() ? number(extent.tensor) : nullptr;
  return known ? static_cast<double>(known->largest) : 1;
}

SizedType SizeAnalysis::getSizedType(Value tensor) {
  return {cast<RankedTensorType>(tensor.getType()),
          guessLarge(getExampleType(tensor))};
}

Fact SizeAnalysis::get(Value value) {
  if (auto found = facts.find(value); found != facts.end())
    return found->second;
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  if (!tensor)
    return {nullptr};
  return llvm::map_to_vector<4>(tensor.getShape(), [&](int64_t size) {
    return ShapedType::isDynamic(size) ? nullptr : arena.constant(size);
  });
}

PerDevice SizeAnalysis::number(OpFoldResult value) {
  if (auto attr = dyn_cast<Attribute>(value))
    return arena.constant(cast<IntegerAttr>(attr).getValue().getSExtValue());
  return get(cast<Value>(value)).front();
}

PerDevice SizeAnalysis::bytes(Value tensor) {
  Fact factors = get(tensor);
  factors.push_back(arena.constant(bytesPerElement(tensor.getType())));
  return arena.product(factors);
}

void SizeAnalysis::appendWindow(const DimCut &cut,
                                SmallVectorImpl<PerDevice> &numbers) {
  if (!cut.window)
    return;
  auto [rows, scale, offset, halo, divisor] = *cut.window;
  for (OpFoldResult part : {rows, scale, offset, halo, divisor})
    numbers.push_back(number(part));
}

PerDevice SizeAnalysis::rangeOf(const DimCut &cut, PerDevice size,
                                bool wantsLength) {
  bool isJagged = cut.split.rows && getGroupSize(cut.split.axes) > 1;
  if (isJagged && fillsJaggedShards)
    return arena.asEstimate(wantsLength ? size : arena.constant(0));
  static const char ends[2] = {};
  SmallVector<PerDevice> operands = {size};
  appendWindow(cut, operands);
  PerDevice range = arena.map(
      {&ends[wantsLength], getMesh().toAttr(cut.split).getAsOpaquePointer()},
      operands, toLayout(cut.split.axes),
      [&](int64_t device, ArrayRef<int64_t> numbers) {
        int64_t whole = numbers.consume_front();
        layout::Range own = toLayoutCut(cut, numbers).rangeOf(whole, device);
        return wantsLength ? own.size() : own.begin;
      });
  return isJagged ? arena.asEstimate(range) : range;
}

Tally SizeAnalysis::followFullestShards() const {
  SizeAnalysis fullest(function);
  fullest.fillsJaggedShards = true;
  Tally tally = fullest.follow();
  // Only the largest sizes outlive the tables of that analysis.
  for (Tally::Bounds &size : llvm::make_second_range(tally.extents))
    size.exact = nullptr;
  for (Tally::Bounds &size : llvm::make_second_range(tally.sizes))
    size.exact = nullptr;
  return tally;
}

Fact SizeAnalysis::shardShape(Attribute globalType, Attribute sharding,
                              DenseI64ArrayAttr example) {
  auto typeAttr = dyn_cast_if_present<TypeAttr>(globalType);
  auto type = dyn_cast_if_present<RankedTensorType>(
      typeAttr ? typeAttr.getValue() : nullptr);
  auto attr = dyn_cast_if_present<ShardingAttr>(sharding);
  if (!type || !attr || type.getShape().size() != attr.getDims().size())
    return {};

  Fact shape;
  for (auto [size, split] : llvm::zip_equal(
           example ? example.asArrayRef() : type.getShape(), attr.getDims()))
    shape.push_back(ShapedType::isDynamic(size)
                        ? nullptr
                        : rangeOf({getMesh().get(split)}, arena.constant(size),
                                  /*wantsLength=*/true));
  return shape;
}

/// Fills in the sizes of `tensor` that are not yet known.
void SizeAnalysis::refine(Value tensor, ArrayRef<PerDevice> shape) {
  if (!isDynamicTensor(tensor.getType()))
    return;
  Fact fact = get(tensor);
  if (fact.size() != shape.size())
    return;
  for (auto [known, size] : llvm::zip_equal(fact, shape))
    known = known ? known : size;
  set(tensor, fact);
}

/// Fills in the sizes that the rules tie to a constant, to a size of one of the
/// `neighbours`, or to one of an argument.
void SizeAnalysis::refineByRelations(Value tensor, ValueRange neighbours) {
  Fact shape = get(tensor);
  Region *region = tensor.getParentRegion();
  if (!region || !isDynamicTensor(tensor.getType()) ||
      !llvm::is_contained(shape, nullptr))
    return;
  auto owner = region->getParentOfType<FunctionOpInterface>();
  SizeRelations &related = getRelations(owner);
  auto learn = [&](ValueRange values, SymbolValues &known) {
    for (Value value : values)
      if (isDynamicTensor(value.getType()))
        for (auto [dim, size] : llvm::enumerate(get(value)))
          if (auto [symbol, offset] = related.getSize(value, dim); size)
            known.try_emplace(symbol, size, offset);
  };
  if (!argumentSymbols && owner == function)
    learn(function.getArguments(), argumentSymbols.emplace());
  SymbolValues nearby{{0, {arena.constant(0), 0}}};
  learn(neighbours, nearby);

  static const char identity = 0;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    auto [symbol, offset] = related.getSize(tensor, dim);
    auto [other, otherOffset] = nearby.lookup(symbol);
    if (!other && owner == function)
      std::tie(other, otherOffset) = argumentSymbols->lookup(symbol);
    if (size || !other)
      continue;
    size =
        arena.map({&identity},
                  {other, arena.constant(otherOffset), arena.constant(offset)},
                  {}, [](int64_t, ArrayRef<int64_t> numbers) {
                    Count base = llvm::checkedSub(numbers[0], numbers[1]);
                    Count sum =
                        base ? llvm::checkedAdd(*base, numbers[2]) : base;
                    return sum >= 0 ? sum : std::nullopt;
                  });
  }
  set(tensor, shape);
}

Count SizeAnalysis::countRows(StringAttr cut) {
  for (unsigned index : llvm::seq(function.getNumArguments())) {
    Attribute names = function.getArgAttr(index, rowsAttrName);
    auto keys = dyn_cast_if_present<ArrayAttr>(names);
    auto global =
        function.getArgAttrOfType<TypeAttr>(index, globalTypeAttrName);
    auto type = dyn_cast<RankedTensorType>(
        global ? global.getValue() : function.getArgumentTypes()[index]);
    if ((keys ? !llvm::is_contained(keys, cut) : names != cut) || !type ||
        type.getRank() == 0 || function.getArgAttr(index, withinAttrName))
      continue;
    DenseI64ArrayAttr example = getExampleShape(function, index);
    int64_t entries = (example ? example.asArrayRef() : type.getShape()).back();
    if (ShapedType::isStatic(entries))
      return entries - (function.getArgAttr(index, lengthsAttrName) ? 0 : 1);
  }
  return std::nullopt;
}

void SizeAnalysis::enter() {
  isFollowed = true;
  auto constant = [&](int64_t size) { return arena.constant(size); };
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    DenseI64ArrayAttr example = getExampleShape(function, index);
    if (Attribute global = function.getArgAttr(index, globalTypeAttrName))
      refine(argument,
             shardShape(global, function.getArgAttr(index, shardingAttrName),
                        example));
    else if (example)
      refine(argument, llvm::map_to_vector(example.asArrayRef(), constant));

    auto place =
        function.getArgAttrOfType<DenseI64ArrayAttr>(index, sizeOfAttrName);
    example = place ? getExampleShape(function, place[0]) : nullptr;
    if (example && place[1] < example.size())
      set(argument, {constant(example[place[1]])});
  }
  for (Value argument : function.getArguments())
    refineByRelations(argument, {});
}

static std::optional<int64_t> applyAffine(Operation *op, AffineMap map,
                                          ArrayRef<int64_t> numbers) {
  Builder builder(op);
  auto operands = llvm::map_to_vector(
      numbers, [&](int64_t n) -> Attribute { return builder.getIndexAttr(n); });
  SmallVector<int64_t> results;
  map.partialConstantFold(operands, &results);
  if (results.empty())
    return std::nullopt;
  return isa<affine::AffineMaxOp>(op) ? *llvm::max_element(results)
                                      : *llvm::min_element(results);
}

PerDevice SizeAnalysis::integerResult(Operation *op) {
  if (APInt value; matchPattern(op->getResult(0), m_ConstantInt(&value)))
    return arena.constant(value.getSExtValue());

  if (auto dim = dyn_cast<ShapedDimOpInterface>(op)) {
    Fact shape = get(dim.getShapedValue());
    std::optional<uint64_t> index = uniformValue(number(dim.getDimension()));
    return index && *index < shape.size() ? shape[*index] : nullptr;
  }

  if (auto coordinate = dyn_cast<CoordinateOp>(op)) {
    layout::Axes axes = toLayout(getMesh().get(coordinate.getAxes()));
    return arena.map({coordinate.getAxes().getAsOpaquePointer()}, {}, axes,
                     [&](int64_t device, ArrayRef<int64_t>) {
                       return layout::indexInGroup(axes, device);
                     });
  }

  if (isa<arith::MinSIOp>(op) && op->hasAttr(boundedAttrName))
    if (PerDevice bound = number(op->getOperand(1))) {
      static const char identity = 0;
      auto shares = op->getAttrOfType<IntegerAttr>(boundedAttrName);
      PerDevice divisor =
          shares && !fillsJaggedShards ? number(shares) : arena.constant(1);
      return arena.asEstimate(arena.map(
          {&identity}, {bound, divisor}, {}, [](int64_t, ArrayRef<int64_t> n) {
            return llvm::divideCeilSigned(n[0], n[1]);
          }));
    }

  AffineMap map;
  if (isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(op))
    map = op->getAttrOfType<AffineMapAttr>("map").getValue();
  auto integerOp = dyn_cast<InferIntRangeInterface>(op);
  if ((!map && !integerOp) ||
      !llvm::all_of(op->getOperandTypes(), isSmallInteger))
    return nullptr;

  SmallVector<const void *> identity = {
      op->getName().getAsOpaquePointer(),
      op->getAttrDictionary().getAsOpaquePointer(),
      op->getResult(0).getType().getAsOpaquePointer()};
  SmallVector<PerDevice> operands;
  for (Value operand : op->getOperands()) {
    identity.push_back(operand.getType().getAsOpaquePointer());
    operands.push_back(number(operand));
  }
  return arena.map(identity, operands, {},
                   [&](int64_t, ArrayRef<int64_t> numbers) {
                     return map ? applyAffine(op, map, numbers)
                                : applyInteger(integerOp, numbers);
                   });
}

/// The interface answers by building ops, which go to a block of their own.
void SizeAnalysis::reifyShapes(Operation *op) {
  Block scratch;
  OpBuilder builder(op->getContext());
  builder.setInsertionPointToEnd(&scratch);
  ReifiedRankedShapedTypeDims shapes;
  bool isReified = succeeded(reifyResultShapes(builder, op, shapes));
  for (Operation &helper : scratch)
    evaluate(&helper);

  auto isShaped = [](Value value) { return isa<ShapedType>(value.getType()); };
  if (isReified)
    for (auto [result, shape] :
         llvm::zip(llvm::make_filter_range(op->getResults(), isShaped), shapes))
      refine(result, llvm::map_to_vector(shape, [&](OpFoldResult size) {
               return size ? number(size) : nullptr;
             }));

  for (Operation &helper : scratch)
    for (Value result : helper.getResults())
      forget(result);
}

void SizeAnalysis::evaluateShapes(Operation *op) {
  if (getHostOpNumber(op)) {
    forEachResultSize(op, [&](OpResult result, unsigned dim, OpOperand &size) {
      Fact shape(get(result).size(), nullptr);
      shape[dim] = number(size.get());
      if (uniformValue(shape[dim]) != -1)
        refine(result, shape);
    });
  } else if (auto destination = dyn_cast<DestinationStyleOpInterface>(op)) {
    for (auto [result, init] :
         llvm::zip(op->getResults(), destination.getDpsInits()))
      refine(result, get(init));
  } else if (isa<CastOpInterface>(op) || op->hasTrait<OpTrait::Elementwise>()) {
    for (Value operand : op->getOperands())
      if (isa<RankedTensorType>(operand.getType()))
        for (Value result : op->getResults())
          refine(result, get(operand));
  } else {
    reifyShapes(op);
  }
  for (Value result : op->getResults())
    refineByRelations(result, op->getOperands());
}

void SizeAnalysis::evaluate(Operation *op) {
  for (Value result : op->getResults())
    forget(result);

  if (auto range = dyn_cast<ShardRangeOp>(op)) {
    DimCut cut = range.getCut();
    PerDevice size = number(range.getSize());
    set(range.getBegin(), {rangeOf(cut, size, /*wantsLength=*/false)});
    set(range.getLength(), {rangeOf(cut, size, /*wantsLength=*/true)});
  } else if (llvm::any_of(op->getResultTypes(), isDynamicTensor)) {
    evaluateShapes(op);
  } else if (op->getNumResults() == 1 &&
             isSmallInteger(op->getResult(0).getType())) {
    PerDevice value = integerResult(op);
    set(op->getResult(0), {value});
  }
}

} // namespace serrate
