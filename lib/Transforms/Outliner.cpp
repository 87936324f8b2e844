//===- Outliner.cpp - Parts of a body as tensors of their own -------------===//

#include "Transforms/Outliner.h"

#include "Analysis/IndexExpression.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using linalg::GenericOp;

namespace serrate {

Outliner::Outliner(GenericOp op)
    : op(op), builder(op), emit(builder, op.getLoc()) {
  for (Range range :
       cast<linalg::LinalgOp>(*op).createLoopRanges(builder, op.getLoc()))
    extents.push_back(isa<Value>(range.size)
                          ? getAsOpFoldResult(cast<Value>(range.size))
                          : range.size);
}

std::optional<Outliner::Slice> Outliner::slice(ValueRange scalars) {
  Slice found{llvm::SmallBitVector(op.getNumLoops())};
  llvm::SetVector<Value> values(scalars.begin(), scalars.end());
  for (size_t next = 0; next < values.size(); ++next) {
    Value value = values[next];
    if (value.getParentBlock() != op.getBody())
      continue;
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      if (argument.getArgNumber() >= op.getNumDpsInputs())
        return std::nullopt;
      AffineMap map = op.getIndexingMapsArray()[argument.getArgNumber()];
      found.inputs.insert(argument.getArgNumber());
      for (unsigned loop = 0; loop < map.getNumDims(); ++loop)
        if (map.isFunctionOfDim(loop))
          found.loops.set(loop);
      continue;
    }
    Operation *source = value.getDefiningOp();
    if (source->getNumRegions() != 0 || !isMemoryEffectFree(source))
      return std::nullopt;
    if (auto index = dyn_cast<linalg::IndexOp>(source))
      found.loops.set(index.getDim());
    if (!llvm::is_contained(found.ops, source))
      found.ops.push_back(source);
    values.insert_range(source->getOperands());
  }
  llvm::sort(found.ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return found;
}

Value Outliner::outline(Value scalar, const llvm::SmallBitVector &loops,
                        OpFoldResult limit, Type narrowed) {
  Slice parts = *slice(scalar);
  SmallVector<OpFoldResult> sizes;
  for (unsigned loop : loops.set_bits())
    sizes.push_back(extents[loop]);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (unsigned input : parts.inputs) {
    inputs.push_back(op.getOperand(input));
    maps.push_back(compressDims(op.getIndexingMapsArray()[input], ~loops));
  }
  Value bound = limit ? emit.value(limit) : Value();
  auto buildBody = [&](OpEmitter &inner, ValueRange arguments) {
    IRMapping mapping;
    for (auto [input, argument] : llvm::zip(parts.inputs, arguments))
      mapping.map(op.getBody()->getArgument(input), argument);
    for (Operation *part : parts.ops)
      if (auto index =
              dyn_cast<linalg::IndexOp>(inner.builder.clone(*part, mapping)))
        index.setDim(positionOf(index.getDim(), loops));
    Value result = mapping.lookupOrDefault(scalar);
    if (bound)
      inner.create<cf::AssertOp>(
          inner.create<arith::CmpIOp>(arith::CmpIPredicate::ult, result, bound),
          "the index is out of bounds");
    return narrowed ? inner.convert(result, narrowed) : result;
  };
  return emit.map(sizes, narrowed ? narrowed : scalar.getType(), inputs, maps,
                  buildBody);
}

Value Outliner::outlinePositions(Value position,
                                 const llvm::SmallBitVector &loops, Value table,
                                 unsigned dim, bool checked) {
  int64_t size = cast<ShapedType>(table.getType()).getDimSize(dim);
  bool isSmall = ShapedType::isStatic(size) && llvm::isInt<32>(size);
  return outline(position, loops,
                 checked ? emit.sizesOf(table)[dim] : OpFoldResult(),
                 isSmall ? builder.getI32Type() : Type());
}

AffineExpr Outliner::findAffine(Value position) {
  std::optional<IndexExpression> index = findIndexExpression(position, op);
  return index ? index->toAffine(op.getContext()) : AffineExpr();
}

int64_t Outliner::positionOf(unsigned loop, const llvm::SmallBitVector &loops) {
  return llvm::count_if(loops.set_bits(),
                        [&](unsigned other) { return other < loop; });
}

std::optional<unsigned> Outliner::matchLoop(Value position, Value &table,
                                            unsigned dim, bool mayCut) {
  auto loop = dyn_cast_or_null<AffineDimExpr>(findAffine(position));
  if (!loop)
    return std::nullopt;
  SmallVector<OpFoldResult> sizes = emit.sizesOf(table);
  OpFoldResult extent = extents[loop.getPosition()];
  std::optional<int64_t> have = getConstantIntValue(sizes[dim]);
  std::optional<int64_t> need = getConstantIntValue(extent);
  if (have && have == need)
    return loop.getPosition();
  if (!mayCut || (have && need && *have < *need))
    return std::nullopt;
  sizes[dim] = extent;
  table = emit.slice(
      table, SmallVector<OpFoldResult>(sizes.size(), emit.index(0)), sizes);
  return loop.getPosition();
}

std::optional<Outliner::TableAccess> Outliner::describe(Value table,
                                                        ValueRange position,
                                                        bool mayCut,
                                                        ValueRange alsoRead) {
  if (!slice(position))
    return std::nullopt;
  TableAccess access{table};
  access.loops.resize(extents.size());
  SmallVector<Value> scalars(alsoRead);
  for (auto [dim, index] : llvm::enumerate(position)) {
    std::optional<unsigned> loop = matchLoop(index, access.table, dim, mayCut);
    if (loop && !access.loops.test(*loop)) {
      access.loops.set(*loop);
      access.dims.push_back(*loop);
      continue;
    }
    access.dims.push_back(-1);
    access.indexed.emplace_back(index, dim);
    scalars.push_back(index);
  }
  access.indexLoops = slice(scalars)->loops;
  access.loops |= access.indexLoops;
  return access;
}

} // namespace serrate
