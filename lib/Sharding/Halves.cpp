//===- Halves.cpp - Sums of f16 are held in f32 ---------------------------===//

#include "Sharding/Halves.h"

#include "IR/DeclaredRule.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

RankedTensorType getHeldType(RankedTensorType type, const Sharding &sharding) {
  using enum Combiner;
  bool isWide = type.getElementType().isF16() &&
                getGroupSize(sharding.partial) > 1 &&
                llvm::is_contained({Sum, Avg, Product}, sharding.combiner);
  return isWide ? cast<RankedTensorType>(
                      type.clone(Float32Type::get(type.getContext())))
                : type;
}

bool canComputeWide(Operation *op) {
  return isa<linalg::LinalgOp>(op) ||
         (isa_and_present<SerrateDialect, tensor::TensorDialect>(
              op->getDialect()) &&
          !getDeclaredRule(op));
}

Value convertFloats(OpEmitter &emit, Value value, Type element) {
  Type from = getElementTypeOrSelf(value);
  if (from == element)
    return value;
  bool extends = from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth();
  auto convert = [&](OpEmitter &inner, ValueRange scalar) {
    OpBuilder &builder = inner.builder;
    return extends ? builder.createOrFold<arith::ExtFOp>(inner.loc, element,
                                                         scalar[0])
                   : builder.createOrFold<arith::TruncFOp>(inner.loc, element,
                                                           scalar[0]);
  };
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type)
    return convert(emit, value);
  SmallVector<OpFoldResult> sizes = emit.sizesOf(value);
  Value converted;
  // Back ends gain from seeing that an initial value is empty, or is zero.
  if (value.getDefiningOp<tensor::EmptyOp>())
    converted = emit.empty(sizes, element);
  else if (TypedAttr splat = getSplatValue(value))
    converted = emit.fill(
        sizes,
        convert(emit, emit.create<arith::ConstantOp>(splat)->getResults()));
  else
    converted = emit.map(sizes, element, value, {}, convert);
  return emit.cast(converted, type.clone(element));
}

Value narrowTerms(OpEmitter &emit, Value terms, Type element) {
  Type wide = getElementTypeOrSelf(terms);
  if (wide == element)
    return terms;
  auto narrow = [&](OpEmitter &inner, ValueRange term) {
    Value rounded = convertFloats(inner, term[0], element);
    // Only a finite number differs from itself by zero.
    auto isFinite = [&](Value number) {
      return inner.create<arith::CmpFOp>(
          arith::CmpFPredicate::OEQ,
          inner.create<arith::SubFOp>(number, number),
          inner.identity(Combiner::Sum, number.getType()));
    };
    Value wasFinite = isFinite(term[0]);
    inner.create<cf::AssertOp>(
        inner.create<arith::CmpIOp>(arith::CmpIPredicate::eq, wasFinite,
                                    isFinite(rounded)),
        "a device's term of a partial f16 result is too large for f16; "
        "make the result f32, or do not leave it partial");
    return rounded;
  };
  return emit.cast(emit.map(emit.sizesOf(terms), element, terms, {}, narrow),
                   cast<RankedTensorType>(terms.getType()).clone(element));
}

/// Moves the arithmetic of a body to f32: that which reads a value in
/// `widened`, or with `widensAll`, all of it.
static void widenBody(OpEmitter &emit, Block &body, Type half,
                      DenseSet<Value> widened, bool widensAll) {
  Type f32 = emit.builder.getF32Type();
  auto isWidened = [&](Value value) { return widened.contains(value); };
  SmallVector<arith::ExtFOp> needless;
  for (Operation &op : body) {
    emit.builder.setInsertionPoint(&op);
    bool readsWidened = llvm::any_of(op.getOperands(), isWidened);
    if (auto extension = dyn_cast<arith::ExtFOp>(op);
        extension && readsWidened) {
      if (extension.getType() == f32)
        needless.push_back(extension);
      continue;
    }
    bool isArithmetic =
        op.hasTrait<OpTrait::Elementwise>() && !isa<CastOpInterface>(op);
    if (isa<linalg::YieldOp>(op) ||
        (isArithmetic && (widensAll || readsWidened))) {
      for (OpOperand &operand : op.getOpOperands())
        if (operand.get().getType() == half)
          operand.set(convertFloats(emit, operand.get(), f32));
      for (Value result : op.getResults())
        if (result.getType() == half && widened.insert(result).second)
          result.setType(f32);
      continue;
    }
    op.walk([&](Operation *user) {
      for (OpOperand &operand : user->getOpOperands())
        if (isWidened(operand.get()))
          operand.set(convertFloats(emit, operand.get(), half));
    });
  }
  for (arith::ExtFOp extension : needless) {
    extension.replaceAllUsesWith(extension.getIn());
    extension.erase();
  }
}

void widenStructured(OpEmitter &emit, linalg::LinalgOp op, Type half) {
  OpBuilder::InsertionGuard guard(emit.builder);
  emit.builder.setInsertionPoint(op);
  Type f32 = emit.builder.getF32Type();
  bool reduces = op.getNumReductionLoops() != 0;
  // A GPU multiplies halves fastest, so inputs stay as they are if they may.
  bool mixesTypes = reduces || isa<linalg::GenericOp, linalg::MapOp>(op);
  for (OpOperand &operand : op->getOpOperands())
    if (getElementTypeOrSelf(operand.get()) == half &&
        (op.isDpsInit(&operand) || !mixesTypes))
      operand.set(convertFloats(emit, operand.get(), f32));
  for (auto [result, init] :
       llvm::zip_equal(op->getResults(), op.getDpsInits()))
    result.setType(init.getType());

  DenseSet<Value> widened;
  for (auto [argument, operand] :
       llvm::zip(op.getBlock()->getArguments(), op->getOperands()))
    if (argument.getType() != getElementTypeOrSelf(operand) &&
        widened.insert(argument).second)
      argument.setType(f32);
  widenBody(emit, *op.getBlock(), half, widened, reduces);
}

Value decomposeSoftmax(linalg::SoftmaxOp op) {
  OpBuilder builder(op);
  OpEmitter emit(builder, op.getLoc());
  Type element = getElementTypeOrSelf(op.getInput());
  if (op->getNumResults() != 1 || !isa<FloatType>(element))
    return {};
  Value input = op.getInput(), output = op.getOutput();
  if (element.isF16()) {
    input = convertFloats(emit, input, builder.getF32Type());
    output = emit.empty(emit.sizesOf(input), builder.getF32Type());
  }
  // Upstream takes the output to have the very type of the input.
  auto whole = emit.create<linalg::SoftmaxOp>(
      input.getType(), input, emit.cast(output, input.getType()),
      op.getDimension());
  FailureOr<SmallVector<Value>> parts = whole.decomposeOperation(builder);
  whole.erase();
  if (failed(parts))
    return {};
  builder.setInsertionPoint(op);
  return emit.cast(convertFloats(emit, parts->front(), element),
                   op->getResult(0).getType());
}

} // namespace serrate
