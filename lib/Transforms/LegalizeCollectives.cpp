//===- LegalizeCollectives.cpp - Keeping to what the target can run -------===//
//
// Every collective is a gather or a reduction over its group, and then a slice.
// Gathers and reductions can in turn be built from each other, so any one
// collective other than `permute` is enough for every program. On a target that
// has only `all_reduce`,
//
//   %part = serrate.reduce_scatter sum %x on @mesh {model} dim 0 ...
//
// becomes
//
//   %sum = serrate.all_reduce sum %x on @mesh {model} ...
//   %part = tensor.extract_slice %sum[%begin] [%length] [1] ...
//
//===----------------------------------------------------------------------===//

#include "Sharding/DeviceBuilder.h"
#include "Sharding/TargetInfo.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_LEGALIZECOLLECTIVESPASS
#include "serrate/Passes.h.inc"

static DimCut chunksOver(ArrayRef<Axis> axes) {
  return {Split{SmallVector<Axis, 2>(axes)}};
}

static bool isPlain(const DimCut &cut) {
  return cut.split.isChunked() && !cut.window;
}

namespace {

class Legalizer : DeviceBuilder {
public:
  Legalizer(OpBuilder &builder, CollectiveOpInterface op, const Mesh &mesh,
            const TargetInfo &target)
      : DeviceBuilder(builder, op.getLoc(), mesh), target(target) {
    std::string text =
        op.getReasonAttr() ? op.getReasonAttr().str() + "; " : "";
    reason = builder.getStringAttr(text + "the target has no " +
                                   op->getName().stripDialect());
  }

  bool canMove() const {
    return target.allows(CollectiveKind::AllGather) ||
           target.allows(CollectiveKind::AllToAll) ||
           target.allows(CollectiveKind::Exchange);
  }
  bool canReduce() const {
    return target.allows(CollectiveKind::AllReduce) ||
           target.allows(CollectiveKind::ReduceScatter);
  }

  using DeviceBuilder::cast;

  Value replace(CollectiveOpInterface op, unsigned result) {
    switch (op.getKind()) {
    case CollectiveKind::AllReduce:
      return reduceOver(op->getOperand(result), op.getGroup(),
                        llvm::cast<AllReduceOp>(*op).getCombiner());
    case CollectiveKind::ReduceScatter:
      return rebuild(llvm::cast<ReduceScatterOp>(*op));
    case CollectiveKind::AllGather:
      return rebuild(llvm::cast<AllGatherOp>(*op));
    case CollectiveKind::AllToAll:
      return rebuild(llvm::cast<AllToAllOp>(*op));
    case CollectiveKind::Permute:
      return rebuild(llvm::cast<PermuteOp>(*op));
    case CollectiveKind::Exchange:
      return rebuild(llvm::cast<ExchangeOp>(*op));
    case CollectiveKind::Route:
      return rebuild(llvm::cast<RouteOp>(*op), result);
    }
    llvm_unreachable("unknown collective");
  }

private:
  template <typename Op>
  SmallVector<Size> getResultSizes(Op op) {
    return getMixedValues(op.getType().getShape(), op.getSizes(), builder);
  }

  /// A tensor seen as the group's whole, of which a device has only some `dim`.
  Shard asShard(Value local, unsigned dim, Size size, ArrayRef<Axis> axes) {
    Shard shard{local, sizesOf(local)};
    shard.cuts.resize(shard.shape.size());
    shard.shape[dim] = size;
    shard.cuts[dim] = chunksOver(axes);
    return shard;
  }

  static SmallVector<DimCut> cutsAlong(size_t rank, unsigned dim,
                                       ArrayRef<Axis> axes) {
    SmallVector<DimCut> cuts(rank);
    cuts[dim] = chunksOver(axes);
    return cuts;
  }

  Value rebuild(ReduceScatterOp op) {
    Value whole = reduceOver(op.getInput(), op.getGroup(), op.getCombiner());
    Shard shard = asShard(whole, op.getDim(), sizesOf(whole)[op.getDim()], {});
    return move(shard,
                cutsAlong(shard.cuts.size(), op.getDim(), op.getGroup()));
  }

  Value rebuild(AllGatherOp op) {
    return gather(op.getInput(), op.getDim(), getResultSizes(op)[op.getDim()],
                  op.getGroup());
  }

  Value rebuild(AllToAllOp op) {
    unsigned joined = op.getConcatDim();
    Shard shard = asShard(op.getInput(), joined, getResultSizes(op)[joined],
                          op.getGroup());
    return recut(shard,
                 cutsAlong(shard.cuts.size(), op.getSplitDim(), op.getGroup()));
  }

  Value rebuild(PermuteOp op) {
    Shard shard = asShard(addUnitDims(op.getInput(), 0), 0,
                          index(getGroupSize(op.getGroup())), op.getGroup());
    return dropUnitDims(
        recut(shard, cutsAlong(shard.cuts.size(), 0, mesh.get(op.getTo()))), 0);
  }

  Value rebuild(ExchangeOp op) {
    return recut({op.getInput(), op.getMixedShape(), op.getFrom()}, op.getTo());
  }

  /// Every device sends every other as many rows as any two exchange.
  Value rebuild(RouteOp op, unsigned result) {
    SmallVector<Axis> axes = op.getGroup();
    Type wide = builder.getI64Type();
    Value most = reduce(op.getSent()[result], 0, Combiner::Max, wide,
                        [](OpEmitter &, ValueRange count) { return count[0]; });
    Value room = readIndex(reduceOver(most, axes, Combiner::Max), {});
    Value padded = padRows(op.getInputs()[result], op.getSent()[result], room);

    Size devices = index(getGroupSize(axes));
    Shard all = asShard(addUnitDims(padded, 0), 0, devices, axes);
    ReshardStep step{ReshardStep::AllToAll};
    step.axes.assign(axes.begin(), axes.end());
    step.splitDim = 1;
    step.joinDim = 0;
    SmallVector<DimCut> wanted = cutsAlong(all.cuts.size(), 1, axes);
    Value arrived = target.allows(CollectiveKind::AllToAll)
                        ? collective(step, all, wanted)
                        : recut(all, wanted);
    auto [senders, places] =
        locateRows(op.getReceived()[result], op.getMixedSizes(result)[0]);
    SmallVector<int64_t> dims{-1, -1};
    llvm::append_range(
        dims, llvm::seq<int64_t>(1, std::ssize(op.getMixedSizes(result))));
    return create<GatherOp>(arrived, ValueRange{senders, places}, dims,
                            ArrayRef<int64_t>{0});
  }

  /// For each of `total` rows, whose they are by `counts`, and which of those.
  std::pair<Value, Value> locateRows(Value counts, Size total) {
    Type wide = builder.getI64Type();
    Value ends = create<ScanOp>(Combiner::Sum, counts, 0, false);
    Value offsets = create<tensor::ConcatOp>(
        0, ValueRange{fill(index(1), zero(wide)), ends});
    Value devices = findRows(offsets, total);
    return {devices, mapVector(total, pickRows(offsets, devices),
                               [&](Value row, const Values &begin) {
                                 return value(subtract(
                                     row, convert(begin[0], row.getType())));
                               })};
  }

  /// The rows for each device, each padded to `room` rows.
  Value padRows(Value rows, Value counts, Value room) {
    Value ends = create<ScanOp>(Combiner::Sum, counts, 0, false);
    Size total = multiply(room, sizesOf(counts)[0]);
    Value divisor = apply<arith::MaxSIOp>(room, index(1));
    Value before = mapVector(total, {}, [&](Value row, const Values &) {
      return value(subtract(apply<arith::DivUIOp>(row, divisor), index(1)));
    });
    return pickRows(rows, mapVector(total, pickRows(ends, before),
                                    [&](Value row, const Values &begin) {
                                      return value(add(
                                          convert(begin[0], row.getType()),
                                          apply<arith::RemUIOp>(row, divisor)));
                                    }));
  }

  /// As `move`, but without an exchange unless that is allowed.
  Value recut(Shard shard, ArrayRef<DimCut> to) {
    if (target.allows(CollectiveKind::Exchange))
      return move(shard, to);
    for (auto [dim, cut] : llvm::enumerate(shard.cuts)) {
      const DimCut &next = to[dim];
      if (!cut.window && (cut.split.isWhole() ||
                          (!next.window && isPrefix(cut.split, next.split))))
        continue;
      if (!isPlain(cut)) {
        shard.local = gatherRanges(shard.local, dim, shard.shape[dim], cut);
        cut = {};
        continue;
      }
      DimCut coarse = cut;
      while (!coarse.split.isWhole() &&
             (next.window || !isPrefix(coarse.split, next.split)))
        coarse.split.axes.pop_back();
      shard.local =
          gather(shard.local, dim, getRange(shard.shape[dim], coarse).length,
                 ArrayRef(cut.split.axes).drop_front(coarse.split.axes.size()));
      cut = coarse;
    }
    return move(shard, to);
  }

  /// `count` copies along a new first dimension.
  Value repeat(Value local, int64_t count) {
    SmallVector<Size> sizes = sizesOf(local);
    sizes.insert(sizes.begin(), index(count));
    return map(sizes, getElementTypeOrSelf(local), local,
               builder.getMultiDimIdentityMap(sizes.size()).dropResult(0),
               [](OpEmitter &, ValueRange entry) { return entry[0]; });
  }

  /// Joins the chunks of a dimension of `size` entries.
  Value gather(Value local, unsigned dim, Size size, ArrayRef<Axis> axes) {
    if (!canMove())
      return gatherRanges(local, dim, size, chunksOver(axes));
    ReshardStep step{ReshardStep::AllGather};
    step.axes.assign(axes.begin(), axes.end());
    step.joinDim = dim;
    if (target.allows(CollectiveKind::AllGather) ||
        target.allows(CollectiveKind::Exchange)) {
      Shard shard = asShard(local, dim, size, axes);
      SmallVector<DimCut> whole(shard.cuts.size());
      return target.allows(CollectiveKind::AllGather)
                 ? collective(step, shard, whole)
                 : move(shard, whole);
    }
    step.kind = ReshardStep::AllToAll;
    step.joinDim = dim + 1;
    Shard copies =
        asShard(repeat(local, getGroupSize(axes)), dim + 1, size, axes);
    return dropUnitDims(
        collective(step, copies, cutsAlong(copies.cuts.size(), 0, axes)), 0);
  }

  /// A fencepost counts only where a piece begins with it. Its two copies may
  /// differ, as terms of a pending reduction.
  Value hideSharedPost(Value local, unsigned dim, ArrayRef<Axis> axes,
                       TypedAttr neutral) {
    SmallVector<Size> sizes = sizesOf(local);
    Value shared = create<arith::SelectOp>(
        equal(getCoordinate(axes), index(getGroupSize(axes) - 1)),
        value(index(-1)), value(subtract(sizes[dim], index(1))));
    return map(sizes, neutral.getType(), local, {},
               [&](OpEmitter &inner, ValueRange entry) {
                 Value here = inner.create<linalg::IndexOp>(dim);
                 return inner.create<arith::SelectOp>(
                     inner.equal(here, shared),
                     inner.create<arith::ConstantOp>(neutral), entry[0]);
               });
  }

  /// Joins the ranges of any cut: each device puts its own among values that
  /// the reduction ignores.
  Value gatherRanges(Value local, unsigned dim, Size size, const DimCut &cut) {
    Type element = getElementTypeOrSelf(local);
    Combiner combiner = element.isInteger(1) ? Combiner::Or : Combiner::Sum;
    TypedAttr neutral = getIdentity(combiner, element);
    // Adding -0.0 keeps the sign of either zero.
    if (isa<FloatType>(element))
      neutral = builder.getFloatAttr(element, -0.0);
    if (cut.split.fenceposts)
      local = hideSharedPost(local, dim, cut.split.axes, neutral);
    SmallVector<Size> wholeSizes = sizesOf(local);
    SmallVector<Size> offsets(wholeSizes.size(), index(0));
    wholeSizes[dim] = size;
    offsets[dim] = getRange(size, cut).begin;
    Value placed = insertSlice(
        local, fill(wholeSizes, create<arith::ConstantOp>(neutral)), offsets);
    return cut.split.isWhole() ? placed
                               : reduceOver(placed, cut.split.axes, combiner);
  }

  Value scatter(Value local, unsigned dim, ArrayRef<Axis> axes,
                Combiner combiner) {
    ReshardStep step{ReshardStep::ReduceScatter};
    step.from.combiner = combiner;
    step.axes.assign(axes.begin(), axes.end());
    step.splitDim = dim;
    Shard shard = asShard(local, dim, sizesOf(local)[dim], {});
    return collective(step, shard, cutsAlong(shard.cuts.size(), dim, axes));
  }

  Value reduceOver(Value local, ArrayRef<Axis> axes, Combiner combiner) {
    if (target.allows(CollectiveKind::AllReduce))
      return allReduce(local, axes, combiner);
    int64_t count = getGroupSize(axes);
    if (!target.allows(CollectiveKind::ReduceScatter))
      return combinePieces(gather(addUnitDims(local, 0), 0, index(count), axes),
                           count, combiner);
    for (auto [dim, size] :
         llvm::enumerate(llvm::cast<ShapedType>(local.getType()).getShape()))
      if (canMove() && ShapedType::isStatic(size) && size % count == 0)
        return gather(scatter(local, dim, axes, combiner), dim, index(size),
                      axes);
    return dropUnitDims(scatter(repeat(local, count), 0, axes, combiner), 0);
  }

  /// Like the collectives, accumulates narrow floats in f32.
  Value combinePieces(Value pieces, int64_t count, Combiner combiner) {
    Type element = getElementTypeOrSelf(pieces);
    bool isNarrow =
        isa<FloatType>(element) && element.getIntOrFloatBitWidth() < 32;
    Type wide = isNarrow ? builder.getF32Type() : element;
    Value total = reduce(pieces, 0, combiner, wide,
                         [&](OpEmitter &inner, ValueRange entry) -> Value {
                           if (!isNarrow)
                             return entry[0];
                           return inner.create<arith::ExtFOp>(wide, entry[0]);
                         });
    if (!isNarrow && combiner != Combiner::Avg)
      return total;
    return map(sizesOf(total), element, total, {},
               [&](OpEmitter &inner, ValueRange entry) {
                 Value result = entry[0];
                 if (combiner == Combiner::Avg)
                   result = inner.create<arith::DivFOp>(
                       result,
                       inner.create<arith::ConstantOp>(builder.getFloatAttr(
                           wide, static_cast<double>(count))));
                 if (isNarrow)
                   result = inner.create<arith::TruncFOp>(element, result);
                 return result;
               });
  }

  const TargetInfo &target;
};

} // namespace

/// Sharing out the senders is not worth crossing a dearer axis for.
static void narrowSpread(ExchangeOp op, const Mesh &mesh,
                         const TargetInfo &target) {
  if (!op.getSpreadAttr())
    return;
  double cost = 0;
  for (const DimCut &cut : op.getFrom())
    cost = std::max(cost, target.getCost(cut.split.axes));
  SmallVector<Axis> spread = mesh.get(op.getSpreadAttr());
  llvm::erase_if(spread,
                 [&](Axis axis) { return target.getCost(axis) > cost; });
  op.setSpreadAttr(spread.empty() ? ArrayAttr() : mesh.toAttr(spread));
}

static LogicalResult legalize(CollectiveOpInterface op, const Mesh &mesh,
                              const TargetInfo &target) {
  if (auto exchange = dyn_cast<ExchangeOp>(op.getOperation()))
    narrowSpread(exchange, mesh, target);
  if (target.allows(op.getKind()))
    return success();
  OpBuilder builder(op);
  Legalizer legalizer(builder, op, mesh, target);
  if ((!legalizer.canMove() && !legalizer.canReduce()) ||
      !getElementTypeOrSelf(op->getOperand(0)).isSignlessIntOrIndexOrFloat()) {
    InFlightDiagnostic error = emitError(op.getLoc());
    error << "the target has no " << op->getName().stripDialect()
          << ", nor collectives to build one from for "
          << op->getOperand(0).getType();
    if (StringAttr reason = op.getReasonAttr())
      error.attachNote() << reason.getValue();
    return error;
  }
  for (OpResult result : op->getResults())
    result.replaceAllUsesWith(legalizer.cast(
        legalizer.replace(op, result.getResultNumber()), result.getType()));
  op.erase();
  return success();
}

namespace {

struct LegalizeCollectivesPass
    : impl::LegalizeCollectivesPassBase<LegalizeCollectivesPass> {
  LogicalResult rewrite() override {
    if (!getOperation()->hasAttr(targetAttrName))
      return success();
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      FailureOr<Mesh> mesh = Mesh::of(function);
      if (failed(mesh))
        return failure();
      if (!mesh->getName())
        continue;
      TargetInfo target = TargetInfo::of(function, *mesh);
      SmallVector<CollectiveOpInterface> collectives;
      function.walk([&](CollectiveOpInterface op) {
        if (!target.allows(op.getKind()) ||
            (target.hasCosts() && isa<ExchangeOp>(*op)))
          collectives.push_back(op);
      });
      noteChanges(collectives.size());
      for (CollectiveOpInterface op : collectives)
        if (failed(legalize(op, *mesh, target)))
          return failure();
    }
    return success();
  }
};

} // namespace
} // namespace serrate
