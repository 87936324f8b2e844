//===- Builders.cpp - Shorthand for the ops that stages emit --------------===//

#include "IR/Builders.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace serrate {

static APFloat getFloatIdentity(Combiner combiner,
                                const llvm::fltSemantics &semantics) {
  switch (combiner) {
  case Combiner::Product:
    return APFloat::getOne(semantics);
  case Combiner::Max:
  case Combiner::Min:
    return APFloat::getInf(semantics, combiner == Combiner::Max);
  case Combiner::MaxNum:
  case Combiner::MinNum:
    return APFloat::getQNaN(semantics);
  default:
    return APFloat::getZero(semantics);
  }
}

static APInt getIntegerIdentity(Combiner combiner, unsigned width) {
  switch (combiner) {
  case Combiner::Product:
    return APInt(width, 1);
  case Combiner::Max:
    return APInt::getSignedMinValue(width);
  case Combiner::Min:
    return APInt::getSignedMaxValue(width);
  case Combiner::UMin:
  case Combiner::And:
    return APInt::getAllOnes(width);
  default:
    return APInt::getZero(width);
  }
}

TypedAttr getIdentity(Combiner combiner, Type element) {
  if (auto type = dyn_cast<FloatType>(element))
    return FloatAttr::get(type,
                          getFloatIdentity(combiner, type.getFloatSemantics()));
  unsigned width = element.isIndex() ? IndexType::kInternalStorageBitWidth
                                     : element.getIntOrFloatBitWidth();
  return IntegerAttr::get(element, getIntegerIdentity(combiner, width));
}

std::optional<Combiner> getCombiner(Operation *scalarOp) {
  if (scalarOp->getNumResults() != 1)
    return std::nullopt;
  // On one bit, every integer combiner is one of the logical ones.
  bool isBit = scalarOp->getResult(0).getType().isInteger(1);
  auto is = [&](Combiner wide, Combiner bit) {
    return [=](Operation *) { return isBit ? bit : wide; };
  };
  using enum Combiner;
  return TypeSwitch<Operation *, std::optional<Combiner>>(scalarOp)
      .Case<arith::AddFOp, arith::AddIOp>(is(Sum, Xor))
      .Case<arith::MulFOp, arith::MulIOp>(is(Product, And))
      .Case<arith::MaximumFOp, arith::MaxSIOp>(is(Max, And))
      .Case<arith::MinimumFOp, arith::MinSIOp>(is(Min, Or))
      .Case<arith::MaxNumFOp>(is(MaxNum, MaxNum))
      .Case<arith::MinNumFOp>(is(MinNum, MinNum))
      .Case<arith::MaxUIOp>(is(UMax, Or))
      .Case<arith::MinUIOp>(is(UMin, And))
      .Case<arith::AndIOp>(is(And, And))
      .Case<arith::OrIOp>(is(Or, Or))
      .Case<arith::XOrIOp>(is(Xor, Xor))
      .Default(std::nullopt);
}

TypedAttr getSplatValue(Value value) {
  constexpr int maxSteps = 8;
  for (int step = 0; step < maxSteps; ++step) {
    Operation *op = value.getDefiningOp();
    TypedAttr constant;
    if (!op)
      return {};
    if (matchPattern(op, m_Constant(&constant))) {
      if (auto splat = dyn_cast<SplatElementsAttr>(constant))
        return splat.getSplatValue<TypedAttr>();
      return isa<ShapedType>(constant.getType()) ? TypedAttr() : constant;
    }
    if (isa<tensor::SplatOp, tensor::CastOp, tensor::CollapseShapeOp,
            tensor::ExpandShapeOp>(op)) {
      value = op->getOperand(0);
      continue;
    }
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (!structured || op->getNumResults() != 1)
      return {};
    value = structured.getBlock()->getTerminator()->getOperand(0);
    // Most bodies compute, which is far cheaper to see than their maps are.
    Operation *scalarOp = value.getDefiningOp();
    if (scalarOp && scalarOp->getNumOperands() != 0)
      return {};
    bool writesEachOnce =
        isa<linalg::FillOp, linalg::MapOp, linalg::BroadcastOp,
            linalg::TransposeOp>(op) ||
        (structured.getNumReductionLoops() == 0 &&
         structured.getIndexingMapsArray().back().isPermutation());
    if (!writesEachOnce)
      return {};
    if (auto input = dyn_cast<BlockArgument>(value);
        input && input.getOwner() == structured.getBlock())
      value = op->getOperand(input.getArgNumber());
  }
  return {};
}

bool isIdentity(Value value, Combiner combiner) {
  TypedAttr splat = getSplatValue(value);
  return splat && splat.getType().isIntOrIndexOrFloat() &&
         splat == getIdentity(combiner, splat.getType());
}

using Size = OpEmitter::Size;

Value OpEmitter::value(Size size) {
  return getValueOrCreateConstantIndexOp(builder, loc, size);
}

template <typename Op>
static Size fold(OpEmitter &emit, Size a, Size b) {
  return getAsOpFoldResult(
      emit.builder.createOrFold<Op>(emit.loc, emit.value(a), emit.value(b)));
}

Size OpEmitter::add(Size a, Size b) { return fold<arith::AddIOp>(*this, a, b); }

Size OpEmitter::subtract(Size a, Size b) {
  return fold<arith::SubIOp>(*this, a, b);
}

Size OpEmitter::multiply(Size a, Size b) {
  return fold<arith::MulIOp>(*this, a, b);
}

Size OpEmitter::clamp(Size size, Size limit) {
  return fold<arith::MinSIOp>(
      *this, fold<arith::MaxSIOp>(*this, size, index(0)), limit);
}

Value OpEmitter::equal(Size a, Size b) {
  return builder.createOrFold<arith::CmpIOp>(loc, arith::CmpIPredicate::eq,
                                             value(a), value(b));
}

Value OpEmitter::less(Size a, Size b) {
  return builder.createOrFold<arith::CmpIOp>(loc, arith::CmpIPredicate::slt,
                                             value(a), value(b));
}

Value OpEmitter::convert(Value scalar, Type type) {
  return getValueOrCreateCastToIndexLike(builder, loc, type, scalar);
}

Value OpEmitter::identity(Combiner combiner, Type element) {
  return create<arith::ConstantOp>(getIdentity(combiner, element));
}

template <typename FloatOp, typename IntegerOp = FloatOp>
static Value binary(OpEmitter &emit, Value a, Value b) {
  if (isa<FloatType>(a.getType()))
    return emit.create<FloatOp>(a, b);
  return emit.create<IntegerOp>(a, b);
}

Value OpEmitter::combine(Combiner combiner, Value a, Value b) {
  using namespace arith;
  switch (combiner) {
  case Combiner::Sum:
  case Combiner::Avg:
    return binary<AddFOp, AddIOp>(*this, a, b);
  case Combiner::Product:
    return binary<MulFOp, MulIOp>(*this, a, b);
  case Combiner::Max:
    return binary<MaximumFOp, MaxSIOp>(*this, a, b);
  case Combiner::Min:
    return binary<MinimumFOp, MinSIOp>(*this, a, b);
  case Combiner::MaxNum:
  case Combiner::UMax:
    return binary<MaxNumFOp, MaxUIOp>(*this, a, b);
  case Combiner::MinNum:
  case Combiner::UMin:
    return binary<MinNumFOp, MinUIOp>(*this, a, b);
  case Combiner::And:
    return binary<AndIOp>(*this, a, b);
  case Combiner::Or:
    return binary<OrIOp>(*this, a, b);
  case Combiner::Xor:
    return binary<XOrIOp>(*this, a, b);
  }
  llvm_unreachable("unknown combiner");
}

SmallVector<Size> OpEmitter::sizesOf(Value tensor) {
  return tensor::getMixedSizes(builder, loc, tensor);
}

Value OpEmitter::cast(Value tensor, Type type) {
  if (tensor.getType() == type)
    return tensor;
  return create<tensor::CastOp>(type, tensor);
}

Value OpEmitter::empty(Sizes sizes, Type element) {
  return create<tensor::EmptyOp>(sizes, element);
}

Value OpEmitter::fill(Sizes sizes, Value scalar) {
  return create<linalg::FillOp>(scalar, empty(sizes, scalar.getType()))
      .getResult(0);
}

/// The verifiers refuse a static offset at the end, even for an empty slice.
static SmallVector<Size> hideEnds(OpEmitter &emit, OpEmitter::Sizes offsets,
                                  Value tensor) {
  SmallVector<Size> begins(offsets);
  for (auto [begin, size] :
       llvm::zip(begins, cast<ShapedType>(tensor.getType()).getShape()))
    if (getConstantIntValue(begin) == size)
      begin = emit.value(begin);
  return begins;
}

Value OpEmitter::slice(Value tensor, Sizes offsets, Sizes sizes,
                       Sizes strides) {
  SmallVector<Size> ones(sizes.size(), index(1));
  return builder.createOrFold<tensor::ExtractSliceOp>(
      loc, tensor, hideEnds(*this, offsets, tensor), sizes,
      strides.empty() ? Sizes(ones) : strides);
}

Value OpEmitter::insertSlice(Value part, Value tensor, Sizes offsets,
                             Sizes strides) {
  if (llvm::is_contained(mlir::cast<ShapedType>(part.getType()).getShape(), 0))
    return tensor;
  SmallVector<Size> ones(offsets.size(), index(1));
  SmallVector<Size> begins = hideEnds(*this, offsets, tensor);
  return create<tensor::InsertSliceOp>(part, tensor, begins, sizesOf(part),
                                       strides.empty() ? Sizes(ones) : strides);
}

/// Groups each of `units` with the next other dimension, or the last one.
static SmallVector<ReassociationIndices>
groupUnitDims(int64_t rank, ArrayRef<int64_t> units) {
  SmallVector<ReassociationIndices> groups;
  ReassociationIndices pending;
  for (int64_t dim = 0; dim < rank; ++dim) {
    pending.push_back(dim);
    if (!llvm::is_contained(units, dim))
      groups.push_back(std::exchange(pending, {}));
  }
  if (!groups.empty())
    groups.back().append(pending);
  return groups;
}

Value OpEmitter::addUnitDims(Value tensor, ArrayRef<int64_t> dims) {
  if (dims.empty())
    return tensor;
  SmallVector<Size> sizes = sizesOf(tensor);
  auto type = mlir::cast<RankedTensorType>(tensor.getType());
  SmallVector<int64_t> shape(type.getShape());
  for (int64_t dim : dims) {
    sizes.insert(sizes.begin() + dim, index(1));
    shape.insert(shape.begin() + dim, 1);
  }
  return create<tensor::ExpandShapeOp>(
      type.clone(shape), tensor,
      groupUnitDims(static_cast<int64_t>(shape.size()), dims), sizes);
}

Value OpEmitter::dropUnitDims(Value tensor, ArrayRef<int64_t> dims) {
  if (dims.empty())
    return tensor;
  auto type = mlir::cast<RankedTensorType>(tensor.getType());
  SmallVector<int64_t> shape(type.getShape());
  for (int64_t dim : dims)
    shape[dim] = 1;
  return create<tensor::CollapseShapeOp>(cast(tensor, type.clone(shape)),
                                         groupUnitDims(type.getRank(), dims));
}

static Value createGeneric(OpEmitter &emit, ValueRange inputs, Value init,
                           ArrayRef<AffineMap> maps,
                           ArrayRef<utils::IteratorType> iterators,
                           OpEmitter::Body body) {
  auto buildBody = [&](OpBuilder &nested, Location loc, ValueRange arguments) {
    OpEmitter inner(nested, loc);
    inner.create<linalg::YieldOp>(body(inner, arguments));
  };
  return emit
      .create<linalg::GenericOp>(init.getType(), inputs, init, maps, iterators,
                                 buildBody)
      .getResult(0);
}

Value OpEmitter::map(Sizes sizes, Type element, ValueRange inputs,
                     ArrayRef<AffineMap> maps, Body body) {
  SmallVector<AffineMap> allMaps(maps);
  allMaps.resize(inputs.size() + 1,
                 builder.getMultiDimIdentityMap(sizes.size()));
  SmallVector<utils::IteratorType> iterators(sizes.size(),
                                             utils::IteratorType::parallel);
  return createGeneric(*this, inputs, empty(sizes, element), allMaps, iterators,
                       body);
}

Value OpEmitter::reduce(Value input, unsigned dim, Combiner combiner,
                        Type element, Body body) {
  SmallVector<Size> sizes = sizesOf(input);
  AffineMap all = builder.getMultiDimIdentityMap(sizes.size());
  SmallVector<utils::IteratorType> iterators(sizes.size(),
                                             utils::IteratorType::parallel);
  iterators[dim] = utils::IteratorType::reduction;
  sizes.erase(sizes.begin() + dim);
  return createGeneric(*this, input, fill(sizes, identity(combiner, element)),
                       {all, all.dropResult(dim)}, iterators,
                       [&](OpEmitter &inner, ValueRange arguments) {
                         return inner.combine(combiner, arguments[1],
                                              body(inner, arguments));
                       });
}

Value OpEmitter::combineAlong(Value tensor, unsigned dim, Combiner combiner,
                              Value operand) {
  SmallVector<Size> sizes = sizesOf(tensor);
  AffineMap all = builder.getMultiDimIdentityMap(sizes.size());
  Type element = getElementTypeOrSelf(tensor);
  return map(sizes, element, {tensor, operand}, {all, all.dropResult(dim)},
             [&](OpEmitter &inner, ValueRange arguments) {
               Value other = arguments[1];
               if (other.getType() != element)
                 other = inner.convert(other, element);
               return inner.combine(combiner, other, arguments[0]);
             });
}

} // namespace serrate
