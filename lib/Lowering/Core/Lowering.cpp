//===- Lowering.cpp - The walk over a source program ----------------------===//

#include "Lowering/Core/Lowering.h"

#include "Analysis/Flights.h"
#include "Lowering/Core/Scalars.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::lowering {

InFlightDiagnostic Lowering::fail(Operation *op) {
  InFlightDiagnostic diagnostic = emitError(op->getLoc());
  if (std::exchange(failed, true))
    diagnostic.abandon();
  return std::move(diagnostic) << "cannot lower '" << op->getName() << "'";
}

Value Lowering::scalar(Value source) {
  return emitter.narrow(scalars.at(source), source.getType());
}

Index Lowering::index(OpFoldResult source) {
  if (auto value = dyn_cast<Value>(source))
    return Index::of(emitter.resize(scalar(value), emitter.i64, true));
  return cast<IntegerAttr>(cast<Attribute>(source)).getInt();
}

Indices Lowering::indices(ArrayRef<OpFoldResult> sources) {
  return llvm::map_to_vector<0>(
      sources, [&](OpFoldResult source) { return index(source); });
}

Indices Lowering::indices(ValueRange sources) {
  return llvm::map_to_vector<0>(sources,
                                [&](Value source) { return index(source); });
}

Tensor Lowering::tensor(Value source) {
  if (isa<TensorType>(source.getType()))
    return tensors.at(source);
  return Tensor::splat(source.getType(), {}, scalar(source));
}

Values Lowering::ending() const {
  return llvm::filter_to_vector(
      scope.lifetimes->endingAt(scope.op), [&](Value value) {
        return value.getParentBlock() == scope.block ||
               llvm::is_contained(scope.adopted, value);
      });
}

Tensor Lowering::consume(Value source) {
  Tensor result = tensor(source);
  if (llvm::is_contained(ending(), source) && isUsedOnceIn(source, scope.op))
    tensors.erase(source);
  return result;
}

Tensor Lowering::unbind(Value source) {
  Tensor result = tensors.at(source);
  tensors.erase(source);
  return result;
}

void Lowering::bind(Value source, Value scalar) { scalars[source] = scalar; }

void Lowering::expectSize(Tensor &tensor, size_t dimension, const Index &size,
                          const Twine &what) {
  emitter.require(emitter.compare(Predicate::eq, tensor.sizes[dimension], size),
                  "dimension " + Twine(dimension) + " of " + what +
                      " has size {}, but must have size {}",
                  {tensor.sizes[dimension], size});
  tensor.refine(dimension, size);
}

void Lowering::bind(Value source, Tensor tensor) {
  if (auto type = dyn_cast<RankedTensorType>(source.getType())) {
    if (type.getRank() != static_cast<int64_t>(tensor.rank())) {
      fail(source.getDefiningOp() ? source.getDefiningOp()
                                  : source.getParentBlock()->getParentOp())
          << ": a tensor of rank " << tensor.rank() << " is not a " << type;
      return bindPlaceholder(source);
    }
    for (auto [d, size] : llvm::enumerate(type.getShape()))
      if (ShapedType::isStatic(size))
        expectSize(tensor, d, size, "the result");
  }
  for (Index &size : tensor.sizes)
    size = emitter.atom(size);
  tensors[source] = std::move(tensor);
}

void Lowering::bindPlaceholder(Value source) {
  Type element = getElementTypeOrSelf(source);
  Value zero = emitter.zero(registerType(element));
  if (!isa<TensorType>(source.getType()))
    return bind(source, zero);
  Indices sizes;
  if (auto type = dyn_cast<RankedTensorType>(source.getType()))
    for (int64_t size : type.getShape())
      sizes.push_back(std::max<int64_t>(size, 0));
  tensors[source] = Tensor::splat(element, sizes, zero);
}

void Lowering::settle(Value source) {
  if (!isa<TensorType>(source.getType()))
    return;
  Tensor tensor = unbind(source);
  // A kernel can't compute later what only the host can.
  if (tensor.formula &&
      (!storage.isFused(source) || residence.needsHost(scope.op)))
    tensor = own(emitter, std::move(tensor));
  if (scope.lifetimes->lastUser(source))
    tensors[source] = std::move(tensor);
}

void Lowering::lowerAndSettle(Operation *op) {
  lowerOp(op);
  for (Value value : ending())
    tensors.erase(value);
  for (Value result : op->getResults())
    settle(result);
}

bool Lowering::lowerOnHost(Operation *op) {
  bool mustMove = residence.needsHost(op);
  if (emitter.home == Place::Host || failed ||
      (!mustMove && !residence.computesSizes(op)))
    return false;
  SmallVector<Value> inputs = getTensorInputs(op);
  auto isOnDevice = [&](Value input) {
    return tensors.at(input).hasLeafIn(Place::Device);
  };
  // Sizes come to the host before devices share them, and no sooner.
  if (!mustMove && !isa<AllGatherOp, AllReduceOp>(op) &&
      llvm::any_of(inputs, isOnDevice))
    return false;

  SmallVector<std::pair<Value, Tensor>, 0> originals;
  for (Value input : inputs) {
    Tensor tensor = tensors.at(input);
    // A formula may read buffers that are not among its leaves.
    if (mustMove && tensor.formula && !tensor.formula->splat)
      tensor = own(emitter, std::move(tensor));
    if (!tensor.hasLeafIn(Place::Device))
      continue;
    originals.emplace_back(input, unbind(input));
    tensors[input] = own(emitter, std::move(tensor), Place::Host);
  }
  llvm::SaveAndRestore there(emitter.home, Place::Host);
  lowerAndSettle(op);
  for (auto &[input, original] : originals)
    if (tensors.contains(input))
      tensors[input] = std::move(original);
  return true;
}

Items Lowering::lowerBlock(Block &block, ValueRange adopted) {
  Lifetimes lifetimes(block);
  llvm::SaveAndRestore outerScope(scope, Scope{&block, &lifetimes, adopted});
  llvm::SaveAndRestore outerLocation(emitter.location);
  for (ValueRange incoming : {ValueRange(block.getArguments()), adopted})
    for (Value value : incoming)
      if (!lifetimes.lastUser(value))
        tensors.erase(value);

  Flights flights;
  std::deque<SmallVector<Tensor, 0>> inFlight;
  auto enter = [&](Operation *op) {
    scope.op = op;
    if (!isa<UnknownLoc>(op->getLoc()))
      emitter.location = op->getLoc();
    if (size_t landed = flights.landBefore(op)) {
      emitter.callRuntime("serrate_await", emitter.value(static_cast<int64_t>(
                                               inFlight.size() - landed)));
      for (; landed > 0; --landed)
        inFlight.pop_front();
    }
  };
  for (Operation *op : lifetimes.liveOps()) {
    enter(op);
    llvm::SaveAndRestore released(emitter.slotsInUse());
    unsigned workBefore = emitter.workCount;
    if (!lowerOnHost(op))
      lowerAndSettle(op);
    if (Flights::takesOff(op))
      inFlight.push_back(std::exchange(buffersInFlight, {}));
    // A mark on each trip of a scalar loop would cost more than the trip.
    bool isOuterLoop =
        isa<LoopLikeOpInterface>(op) && isa<func::FuncOp>(op->getParentOp());
    if (profiles && (emitter.workCount != workBefore || isOuterLoop))
      emitter.markProfile(op->getName().getStringRef());
  }

  enter(&block.back());
  Items results;
  for (Value operand : block.back().getOperands())
    results.push_back(isa<TensorType>(operand.getType())
                          ? Item{{}, tensor(operand)}
                          : Item{scalars.at(operand), {}});
  for (Value value : ending())
    tensors.erase(value);
  return results;
}

Lowering::Body Lowering::bodyOf(Operation *op, Precision wanted) {
  SmallVector<std::pair<Value, Tensor>, 0> captured;
  SetVector<Value> outer;
  getUsedValuesDefinedAbove(op->getRegions(), outer);
  for (Value value : outer)
    if (isa<TensorType>(value.getType()))
      captured.emplace_back(value, tensor(value));

  return [this, op, wanted, captured](ArrayRef<Value> operands) {
    Block &block = op->getRegion(0).front();
    for (auto [argument, operand] : llvm::zip(block.getArguments(), operands))
      bind(argument, operand);
    llvm::SaveAndRestore outerPosition(
        position, operands.drop_front(block.getNumArguments()));
    llvm::SaveAndRestore outerPrecision(precision, wanted);
    Values rebound;
    for (const auto &[value, tensor] : captured)
      if (tensors.try_emplace(value, tensor).second)
        rebound.push_back(value);
    Values results;
    for (const Item &item : lowerBlock(block))
      results.push_back(item.scalar);
    for (Value value : rebound)
      tensors.erase(value);
    return results;
  };
}

Values Lowering::emitScalar(Operation *op, ArrayRef<Value> operands) {
  Values results = isa<math::MathDialect>(op->getDialect())
                       ? emitMath(emitter, op, operands)
                       : emitArith(emitter, op, operands);
  if (results.empty()) {
    fail(op);
    for (Value result : op->getResults())
      results.push_back(
          emitter.zero(registerType(getElementTypeOrSelf(result))));
  }
  if (precision == Precision::Declared)
    for (auto [value, result] : llvm::zip_equal(results, op->getResults()))
      value = emitter.narrow(value, getElementTypeOrSelf(result));
  return results;
}

/// Whether `op` is the step of a reduction: it alone reads an accumulator, and
/// gives the next value of it.
static bool accumulates(Operation *op) {
  auto reduction = dyn_cast<linalg::LinalgOp>(op->getParentOp());
  if (!reduction || reduction.getNumReductionLoops() == 0 ||
      !isa<arith::AddFOp, arith::MulFOp>(op) || !op->hasOneUse())
    return false;
  OpOperand &use = *op->use_begin();
  if (!isa<linalg::YieldOp>(use.getOwner()))
    return false;
  Value accumulator = reduction.getRegionOutputArgs()[use.getOperandNumber()];
  return accumulator.hasOneUse() && *accumulator.user_begin() == op;
}

/// An arith or math op on tensors.
void Lowering::lowerElementwise(Operation *op) {
  SmallVector<Tensor, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(tensor(operand));
  Indices sizes = operands.back().sizes;
  for (const Tensor &operand : operands)
    for (auto [size, given] : llvm::zip(sizes, operand.sizes))
      if (given.constant())
        size = given;
  for (auto [number, operand] : llvm::enumerate(operands)) {
    if (!isa<TensorType>(op->getOperand(number).getType()))
      operand = operand.view(sizes, {});
    if (operand.rank() != sizes.size())
      return void(fail(op) << ": its operands differ in rank");
    for (auto [d, size] : llvm::enumerate(sizes))
      expectSize(operand, d, size, "operand " + Twine(number));
  }
  for (OpResult result : op->getResults())
    bind(result,
         Tensor::map(getElementTypeOrSelf(result), sizes, operands,
                     estimateInstructions(op),
                     [this, op, result](ArrayRef<Value> elements) {
                       llvm::SaveAndRestore at(emitter.location, op->getLoc());
                       llvm::SaveAndRestore own(precision, Precision::Declared);
                       return emitScalar(op,
                                         elements)[result.getResultNumber()];
                     }));
}

bool Lowering::lowerScalarOp(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (isa<TensorType>(constant.getType()))
      return false;
    bind(constant, emitConstant(emitter, constant.getValue()));
  } else if (isa_and_present<arith::ArithDialect, math::MathDialect>(
                 op->getDialect())) {
    if (isa<TensorType>(op->getResult(0).getType())) {
      lowerElementwise(op);
      return true;
    }
    Values results =
        emitScalar(op, llvm::map_to_vector(op->getOperands(), [&](Value value) {
                     return scalars.at(value);
                   }));
    if (auto step = results[0].getDefiningOp<LLVM::FastmathFlagsInterface>();
        step && accumulates(op))
      step->setAttr(step.getFastmathAttrName(),
                    LLVM::FastmathFlagsAttr::get(op->getContext(),
                                                 LLVM::FastmathFlags::reassoc));
    for (auto [result, value] : llvm::zip_equal(op->getResults(), results))
      bind(result, value);
  } else if (isa<affine::AffineApplyOp, affine::AffineMinOp,
                 affine::AffineMaxOp>(op)) {
    AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
    Indices operands = indices(op->getOperands());
    Value result;
    for (AffineExpr expression : map.getResults()) {
      Value next = emitter.value(
          emitAffine(emitter, expression, operands, map.getNumDims()));
      StringRef choice = isa<affine::AffineMinOp>(op) ? "smin" : "smax";
      result = result ? emitter.intrinsic(choice, {result, next}) : next;
    }
    bind(op->getResult(0), result);
  } else if (auto coordinate = dyn_cast<linalg::IndexOp>(op)) {
    bind(coordinate, position[coordinate.getDim()]);
  } else if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
    emitter.require(scalar(assertion.getArg()), assertion.getMsg());
  } else if (auto poison = dyn_cast<ub::PoisonOp>(op)) {
    bindPlaceholder(poison);
  } else {
    return false;
  }
  return true;
}

/// The runtime counts the products that are handed to gemm by itself, and an
/// attention those that it does not skip.
void Lowering::countProducts(Operation *op) {
  if (failed || storage.getGemmPlan(op) || isa<AttentionOp>(op))
    return;
  for (const Volume &products : countMultiplyAdds(op)) {
    Index count = static_cast<int64_t>(std::min(products.factor, 0x1p62));
    for (auto [operand, dimension] : products.extents)
      count = count * tensor(operand).sizes[dimension];
    emitter.callExternal("serrate_count_multiply_adds", {},
                         {emitter.context, emitter.value(count)});
  }
}

void Lowering::lowerOp(Operation *op) {
  countProducts(op);
  bool isKnown = failed || lowerScalarOp(op) || lowerLinalgOp(*this, op) ||
                 lowerTensorOp(*this, op) || lowerControlFlow(*this, op) ||
                 lowerIndexedOp(*this, op) || lowerJaggedOp(*this, op) ||
                 lowerAttention(*this, op) || lowerSortOrSearch(*this, op) ||
                 lowerDeviceOp(*this, op);
  if (!isKnown)
    fail(op);
  if (failed)
    for (Value result : op->getResults())
      bindPlaceholder(result);
}

} // namespace serrate::lowering
