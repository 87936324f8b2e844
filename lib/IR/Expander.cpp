//===- Expander.cpp - Loops and arithmetic on single entries --------------===//

#include "IR/Expander.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace serrate {

using Size = Expander::Size;
using Values = Expander::Values;

Value Expander::atMost(Size a, Size b) {
  return builder.createOrFold<arith::CmpIOp>(loc, arith::CmpIPredicate::sle,
                                             value(a), value(b));
}

Value Expander::isWithin(Size position, Size size) {
  return builder.createOrFold<arith::CmpIOp>(loc, arith::CmpIPredicate::ult,
                                             value(position), value(size));
}

Value Expander::select(Value condition, Size a, Size b) {
  return builder.createOrFold<arith::SelectOp>(loc, condition, value(a),
                                               value(b));
}

Value Expander::zero(Type element) { return identity(Combiner::Sum, element); }

Value Expander::resize(Value scalar, Type type) {
  if (scalar.getType().isIntOrIndex() && type.isIntOrIndex())
    return convert(scalar, type);
  return convertScalarToDtype(builder, loc, scalar, type,
                              /*isUnsignedCast=*/false);
}

Value Expander::resizeAll(Value tensor, Type element) {
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return map(
      sizesOf(tensor), element, tensor, {},
      [&](OpEmitter &, ValueRange entry) { return resize(entry[0], element); });
}

Type Expander::widen(Type element) {
  bool isNarrow =
      isa<FloatType>(element) && element.getIntOrFloatBitWidth() < 32;
  return isNarrow ? builder.getF32Type() : element;
}

Type Expander::getTotalType(Combiner combiner, Type element) {
  bool rounds = combiner == Combiner::Sum || combiner == Combiner::Product;
  return rounds && element.isF32() ? builder.getF64Type() : widen(element);
}

void Expander::require(Value condition, StringRef message) {
  if (!matchPattern(condition, m_One()))
    create<cf::AssertOp>(condition, message);
}

Value Expander::read(Value tensor, ValueRange position) {
  return create<tensor::ExtractOp>(tensor, position);
}

Value Expander::readIndex(Value tensor, Sizes position) {
  return convert(
      read(tensor, getValueOrCreateConstantIndexOp(builder, loc, position)),
      builder.getIndexType());
}

SmallVector<Size> Expander::getResultSizes(Operation *op) {
  ReifiedRankedShapedTypeDims shapes;
  [[maybe_unused]] LogicalResult found = reifyResultShapes(builder, op, shapes);
  assert(succeeded(found) && "the op has ranked tensors");
  return shapes[0];
}

Value Expander::generate(Sizes sizes, Type element,
                         function_ref<Value(Values)> body) {
  return map(sizes, element, {}, {}, [&](OpEmitter &, ValueRange) {
    Values position;
    for (size_t dim = 0; dim < sizes.size(); ++dim)
      position.push_back(create<linalg::IndexOp>(dim));
    return body(position);
  });
}

Value Expander::ifElse(Value condition, function_ref<Value()> body,
                       Value otherwise) {
  auto branch = create<scf::IfOp>(otherwise.getType(), condition,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  create<scf::YieldOp>(body());
  builder.setInsertionPointToStart(branch.elseBlock());
  create<scf::YieldOp>(otherwise);
  return branch.getResult(0);
}

Values Expander::loop(Size begin, Size end, ValueRange initial,
                      function_ref<Values(Value, Values)> body) {
  Value first = value(begin), last = value(end), step = value(index(1));
  // The loop is in place while its body is built, which may look outward. But
  // bufferization must hear of the body's ops first.
  OpBuilder unheard = builder;
  unheard.setListener(nullptr);
  auto op = scf::ForOp::create(unheard, loc, first, last, step, initial,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(op.getBody());
  create<scf::YieldOp>(
      body(op.getInductionVar(), Values(op.getRegionIterArgs())));
  if (OpBuilder::Listener *listener = builder.getListener())
    listener->notifyOperationInserted(op, {});
  return op.getResults();
}

Value Expander::loopNest(Sizes sizes, Value tensor,
                         function_ref<Value(Values, Value)> body) {
  if (sizes.empty())
    return body({}, tensor);
  return loopNest(sizes.drop_back(), tensor, [&](Values outer, Value start) {
    outer.emplace_back();
    return loop(index(0), sizes.back(), start, [&](Value at, Values carried) {
      outer.back() = at;
      return Values{body(outer, carried[0])};
    })[0];
  });
}

Value Expander::mapVector(Size size, ValueRange inputs,
                          function_ref<Value(Value, Values)> body) {
  // The type of the result is known only once the body has been built.
  Region region;
  Block &block = region.emplaceBlock();
  for (Value input : inputs)
    block.addArgument(getElementTypeOrSelf(input), loc);
  Type element;
  {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(&block);
    Value entry =
        body(create<linalg::IndexOp>(0), Values(block.getArguments()));
    element = entry.getType();
    create<linalg::YieldOp>(entry);
  }
  block.addArgument(element, loc);
  Value vector = map(size, element, inputs, {},
                     [](OpEmitter &, ValueRange in) { return in.back(); });
  vector.getDefiningOp()->getRegion(0).takeBody(region);
  return vector;
}

static SmallVector<int64_t> getRowDims(Value table) {
  auto dims = llvm::to_vector(
      llvm::seq(llvm::cast<ShapedType>(table.getType()).getRank()));
  dims[0] = -1;
  return dims;
}

Value markInBounds(Value result, bool holds) {
  if (holds)
    result.getDefiningOp()->setDiscardableAttr(
        inBoundsAttrName, UnitAttr::get(result.getContext()));
  return result;
}

Value Expander::pickRows(Value table, Value positions) {
  return create<GatherOp>(table, positions, getRowDims(table),
                          ArrayRef<int64_t>{0});
}

Value Expander::combineRows(Combiner combiner, Value rows, Value table,
                            Value positions) {
  return create<ScatterOp>(combiner, rows, table, positions, getRowDims(table),
                           ArrayRef<int64_t>{0});
}

Value Expander::sliceAlong(Value tensor, unsigned dim, Size begin,
                           Size length) {
  SmallVector<Size> sizes = sizesOf(tensor), offsets(sizes.size(), index(0));
  offsets[dim] = begin;
  sizes[dim] = length;
  return slice(tensor, offsets, sizes);
}

Value Expander::findRows(Value offsets, Size total) {
  Value one = value(index(1));
  Value marks = combineRows(Combiner::Sum, fill(sizesOf(offsets), one),
                            fill(total, value(index(0))), offsets);
  Value begun = create<ScanOp>(Combiner::Sum, marks, 0, false);
  return mapVector(total, begun, [&](Value, const Values &count) {
    return value(subtract(count[0], one));
  });
}

std::pair<Size, Size> Expander::findChunk(Size size, ArrayRef<Axis> axes,
                                          Value number,
                                          ArrayRef<int32_t> owners) {
  Size begin = index(0), length = size;
  int64_t inner = getGroupSize(axes);
  for (Axis axis : axes) {
    inner /= axis.size;
    Value coordinate = apply<arith::DivUIOp>(number, index(inner));
    number = apply<arith::RemUIOp>(number, index(inner));
    if (!owners.empty()) {
      Size owner = index(owners.consume_front());
      begin = add(begin, select(less(owner, coordinate), length, index(0)));
      length = select(equal(owner, coordinate), length, index(0));
      continue;
    }
    Value piece = apply<arith::DivUIOp>(add(length, index(axis.size - 1)),
                                        index(axis.size));
    Value skipped = lesser(length, multiply(piece, coordinate));
    begin = add(begin, skipped);
    length = lesser(piece, subtract(length, skipped));
  }
  return {begin, length};
}

} // namespace serrate
