//===- Sizes.cpp - Each device's sizes, without running -------------------===//

#include "Analysis/Sizes.h"

#include "IR/ExampleShape.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/CastInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "mlir/Interfaces/ShapedOpInterfaces.h"

using namespace mlir;

namespace serrate::report {

int64_t elementBytes(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (auto complex = dyn_cast<ComplexType>(element))
    return 2 * elementBytes(complex.getElementType());
  if (element.isIntOrFloat())
    return llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
  return sizeof(int64_t);
}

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

static bool isDynamicTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

Fact Sizes::get(Value value) {
  if (auto found = facts.find(value); found != facts.end())
    return found->second;
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  if (!tensor)
    return {nullptr};
  return llvm::map_to_vector<4>(tensor.getShape(), [&](int64_t size) {
    return ShapedType::isDynamic(size) ? nullptr : arena.constant(size);
  });
}

PerDevice Sizes::number(OpFoldResult value) {
  if (auto attr = dyn_cast<Attribute>(value))
    return arena.constant(cast<IntegerAttr>(attr).getValue().getSExtValue());
  return get(cast<Value>(value)).front();
}

PerDevice Sizes::bytes(Value tensor) {
  Fact factors = get(tensor);
  factors.push_back(arena.constant(elementBytes(tensor.getType())));
  return arena.product(factors);
}

void Sizes::appendWindow(const DimCut &cut,
                         SmallVectorImpl<PerDevice> &numbers) {
  if (!cut.window)
    return;
  auto [rows, scale, offset, halo, divisor] = *cut.window;
  for (OpFoldResult part : {rows, scale, offset, halo, divisor})
    numbers.push_back(number(part));
}

PerDevice Sizes::rangeOf(const DimCut &cut, PerDevice size, bool wantsLength) {
  static const char ends[2] = {};
  SmallVector<PerDevice> operands = {size};
  appendWindow(cut, operands);
  PerDevice range = arena.map(
      {&ends[wantsLength], mesh.toAttr(cut.split).getAsOpaquePointer()},
      operands, toLayout(cut.split.axes),
      [&](int64_t device, ArrayRef<int64_t> numbers) {
        int64_t whole = numbers.consume_front();
        layout::Range own = toLayoutCut(cut, numbers).rangeOf(whole, device);
        return wantsLength ? own.size() : own.begin;
      });
  bool isJagged = cut.split.rows && getGroupSize(cut.split.axes) > 1;
  return isJagged ? arena.asEstimate(range) : range;
}

Fact Sizes::shardShape(Attribute globalType, Attribute sharding,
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
                        : rangeOf({mesh.get(split)}, arena.constant(size),
                                  /*wantsLength=*/true));
  return shape;
}

/// Fills in the sizes of `tensor` that are not yet known.
void Sizes::refine(Value tensor, ArrayRef<PerDevice> shape) {
  if (!isDynamicTensor(tensor.getType()))
    return;
  Fact fact = get(tensor);
  if (fact.size() != shape.size())
    return;
  for (auto [known, size] : llvm::zip_equal(fact, shape))
    known = known ? known : size;
  set(tensor, fact);
}

void Sizes::enter(FunctionOpInterface function) {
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

/// Range inference is exact on ranges of one number, and all of `arith` has it.
static std::optional<int64_t> applyInteger(InferIntRangeInterface op,
                                           ArrayRef<int64_t> numbers) {
  SmallVector<IntegerValueRange> ranges;
  for (auto [type, number] : llvm::zip_equal(op->getOperandTypes(), numbers))
    ranges.push_back(ConstantIntRanges::constant(
        APInt(ConstantIntRanges::getStorageBitwidth(type), number,
              /*isSigned=*/true, /*implicitTrunc=*/true)));
  std::optional<APInt> result;
  op.inferResultRangesFromOptional(
      ranges, [&](Value, const IntegerValueRange &range) {
        if (!range.isUninitialized())
          result = range.getValue().getConstantValue();
      });
  return result ? result->trySExtValue() : std::nullopt;
}

PerDevice Sizes::integerResult(Operation *op) {
  if (APInt value; matchPattern(op->getResult(0), m_ConstantInt(&value)))
    return arena.constant(value.getSExtValue());

  if (auto dim = dyn_cast<ShapedDimOpInterface>(op)) {
    Fact shape = get(dim.getShapedValue());
    std::optional<uint64_t> index = uniformValue(number(dim.getDimension()));
    return index && *index < shape.size() ? shape[*index] : nullptr;
  }

  if (auto coordinate = dyn_cast<CoordinateOp>(op)) {
    layout::Axes axes = toLayout(mesh.get(coordinate.getAxes()));
    return arena.map({coordinate.getAxes().getAsOpaquePointer()}, {}, axes,
                     [&](int64_t device, ArrayRef<int64_t>) {
                       return layout::indexInGroup(axes, device);
                     });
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

/// The interface answers by building ops, which are evaluated and taken away.
void Sizes::reifyShapes(Operation *op) {
  Operation *previous = op->getPrevNode(), *next = op->getNextNode();
  OpBuilder builder(op);
  ReifiedRankedShapedTypeDims shapes;
  bool isReified = succeeded(reifyResultShapes(builder, op, shapes));

  SmallVector<Operation *> built;
  for (Operation *current = previous ? previous->getNextNode()
                                     : &op->getBlock()->front();
       current != next; current = current->getNextNode())
    if (current != op)
      built.push_back(current);
  for (Operation *helper : built)
    evaluate(helper);

  auto isShaped = [](Value value) { return isa<ShapedType>(value.getType()); };
  if (isReified)
    for (auto [result, shape] :
         llvm::zip(llvm::make_filter_range(op->getResults(), isShaped), shapes))
      refine(result, llvm::map_to_vector(shape, [&](OpFoldResult size) {
               return size ? number(size) : nullptr;
             }));

  for (Operation *helper : llvm::reverse(built)) {
    for (Value result : helper->getResults())
      forget(result);
    helper->erase();
  }
}

void Sizes::evaluateShapes(Operation *op) {
  if (auto destination = dyn_cast<DestinationStyleOpInterface>(op)) {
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
}

void Sizes::evaluate(Operation *op) {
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

} // namespace serrate::report
