//===- RowPatch.cpp - A result as the rows in which it is new -------------===//

#include "Analysis/RowPatch.h"

#include "Analysis/Delivery.h"
#include "IR/Expander.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace serrate {

bool onlyReshapes(Operation *op) {
  return isa_and_present<tensor::CastOp, tensor::ExpandShapeOp,
                         tensor::CollapseShapeOp>(op);
}

Value skipReshapes(Value tensor) {
  while (onlyReshapes(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

static bool updatesItsBase(func::FuncOp function, unsigned position,
                           tensor::ScatterOp put) {
  Value base = skipReshapes(put.getDest());
  Attribute wanted = function.getResultAttr(position, updatesAttrName);
  if (auto number = dyn_cast_or_null<IntegerAttr>(wanted))
    return base == function.getArgument(number.getInt()) &&
           llvm::all_of(std::array{shardingAttrName, globalTypeAttrName},
                        [&](StringRef name) {
                          return function.getArgAttr(number.getInt(), name) ==
                                 function.getResultAttr(position, name);
                        });
  return wanted && isIdentity(base, Combiner::Sum);
}

/// The sharding of the rows, if the shards' rows are all of the tensor's rows.
static std::optional<Sharding> shardRows(const Mesh &mesh, Sharding sharding,
                                         Value result, tensor::ScatterOp put) {
  if (!findReplicaAxes(mesh, sharding) || !sharding.partial.empty() ||
      sharding.local || sharding.dims.empty() || sharding.dims[0].fenceposts)
    return std::nullopt;
  while (auto cast = result.getDefiningOp<tensor::CastOp>())
    result = cast.getSource();
  if (result != put.getResult()) {
    if (!llvm::all_of(llvm::drop_begin(sharding.dims),
                      std::mem_fn(&Split::isWhole)))
      return std::nullopt;
    sharding.dims.resize(put.getDestType().getRank());
  }
  sharding.dims[0] = {sharding.dims[0].axes};
  return sharding;
}

void returnRowPatches(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return;
  Operation *exit = &function.front().back();
  Mesh mesh = Mesh::of(function).value_or(Mesh());
  OpBuilder builder(exit);
  Expander emit(builder, exit->getLoc());
  SmallVector<Value> results = exit->getOperands();
  SmallVector<DictionaryAttr> attributes;
  function.getAllResultAttrs(attributes);
  auto describe = [&](Value local, const Sharding &sharding) {
    if (sharding.isReplicated())
      return builder.getDictionaryAttr({});
    auto type = cast<RankedTensorType>(local.getType());
    Type global =
        type.clone(SmallVector<int64_t>(type.getRank(), ShapedType::kDynamic));
    return builder.getDictionaryAttr(
        {{shardingAttrName, mesh.toAttr(sharding)},
         {globalTypeAttrName, TypeAttr::get(global)}});
  };
  for (auto [position, result] : llvm::enumerate(exit->getOperands())) {
    auto put = skipReshapes(result).getDefiningOp<tensor::ScatterOp>();
    if (!put || put.getScatterDims() != ArrayRef<int64_t>{0} ||
        put.getIndicesType().getRank() != 2 ||
        put.getSourceType().getRank() != put.getDestType().getRank() ||
        !updatesItsBase(function, position, put))
      continue;
    int64_t rank = std::ssize(shapeOf(result));
    Attribute written = attributes[position].get(shardingAttrName);
    std::optional<Sharding> sharding = shardRows(
        mesh, written ? mesh.get(written, rank) : Sharding::replicated(rank),
        result, put);
    if (!sharding)
      continue;
    // Replicas may have computed different rows that stay as they were.
    Value isFirst = emit.equal(emit.index(0), emit.index(0));
    if (SmallVector<Axis> unused = findReplicaAxes(mesh, *sharding).value();
        !unused.empty()) {
      sharding->dims[0].axes.append(unused);
      isFirst = emit.equal(emit.create<CoordinateOp>(builder.getIndexType(),
                                                     mesh.getName(),
                                                     mesh.toAttr(unused))
                               .getResult(),
                           emit.index(0));
    }
    auto countRows = [&](Value tensor) {
      return emit.select(isFirst, emit.sizesOf(tensor)[0], emit.index(0));
    };
    Value count = countRows(put.getSource());
    auto keep = [&](Value rows) {
      return emit.sliceAlong(rows, 0, emit.index(0), count);
    };
    results[position] = keep(put.getSource());
    NamedAttrList described(describe(results[position], *sharding));
    Value base = put.getDest();
    while (auto cast = base.getDefiningOp<tensor::CastOp>())
      base = cast.getSource();
    if (auto table = dyn_cast<BlockArgument>(base);
        table && isa<IntegerAttr>(attributes[position].get(updatesAttrName)))
      described.push_back(
          deliverAsRows(builder, table.getArgNumber(), std::ssize(results)));
    attributes[position] = described.getDictionary(function.getContext());
    SmallVector<Value> numbers{
        emit.value(emit.index(static_cast<int64_t>(position))), count,
        countRows(put.getDest())};
    for (Value added : {keep(emit.dropUnitDims(put.getIndices(), 1)),
                        Value(emit.create<tensor::FromElementsOp>(numbers))}) {
      results.push_back(added);
      attributes.push_back(describe(added, Sharding{{sharding->dims[0]}}));
    }
  }
  exit->setOperands(results);
  function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                           exit->getOperandTypes()));
  function.setAllResultAttrs(attributes);
}

} // namespace serrate
