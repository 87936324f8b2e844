//===- ShardMap.cpp - Where each of a function's values is ---------------===//

#include "Partition/ShardMap.h"

#include "IR/Locations.h"
#include "IR/Stage.h"
#include "Sharding/Halves.h"
#include "serrate/IR/Notation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate {

StringAttr ShardMap::getFirstName(StringAttr name) {
  auto isSameCut = [&](StringAttr a, StringAttr b) {
    for (; a && b && cuts.find(a)->source == cuts.find(b)->source;
         b = cuts.find(b)->within)
      a = cuts.find(a)->within;
    return a == b;
  };
  for (const auto &[other, candidate] : cuts)
    if (isSameCut(other, name))
      return other;
  return name;
}

StringAttr ShardMap::getCutName(Value offsets, StringAttr within) {
  RowSource source = RowSource::of(offsets);
  for (const auto &[name, cut] : cuts)
    if (cut.source == source && getFirstName(cut.within) == within)
      return getFirstName(name);
  return {};
}

FailureOr<const Sharding *> ShardMap::read(Attribute attr, Value original,
                                           Operation *at) {
  int64_t rank = cast<RankedTensorType>(original.getType()).getRank();
  auto emitError = [&] { return mlir::emitError(original.getLoc()); };
  const Sharding *&known = parsed[{attr, rank}];
  bool hasCuts = known && llvm::any_of(known->dims, [](const Split &split) {
                   return split.rows != nullptr;
                 });
  if (known && !hasCuts)
    return known;
  FailureOr<Sharding> sharding = attr ? emit.mesh.resolve(attr, rank, emitError)
                                      : Sharding::replicated(rank);
  if (failed(sharding) || failed(cuts.verify(*sharding, at, emitError)))
    return failure();
  for (Split &split : sharding->dims) {
    if (split.undecided)
      return emitError() << "the sharding " << attr
                         << " is undecided; run --serrate-propagate first";
    split.rows = getFirstName(split.rows);
    split.priority = 0;
  }
  sharding->replicatedAxes.clear();
  dropUnitAxes(*sharding);
  if (!known)
    known = &storage.emplace_back(*sharding);
  return known;
}

FailureOr<const Sharding *> ShardMap::read(StrategyAttr attr,
                                           ErrorEmitter emitError) {
  const Sharding *&known = parsed[{attr, 0}];
  if (known)
    return known;
  Sharding assignment;
  for (SplitAttr written : attr.getFactors()) {
    // One at a time, since two factors may have the same axis.
    FailureOr<Sharding> alone = emit.mesh.resolve(
        ShardingAttr::get(attr.getContext(), emit.mesh.getName(), written,
                          Combiner::Sum, {}, {}),
        1, emitError);
    if (failed(alone))
      return failure();
    Split &split = assignment.dims.emplace_back(alone->dims[0]);
    if (cuts.find(split.rows))
      split.rows = getFirstName(split.rows);
    split.fenceposts = split.undecided = false;
  }
  dropUnitAxes(assignment);
  return known = &storage.emplace_back(assignment);
}

LogicalResult ShardMap::refuseStale(Operation *op, const Twine &problem) {
  stale.found = true;
  if (!stale.willBeRepaired)
    op->emitOpError() << problem << "; run --serrate-propagate on this module";
  return failure();
}

LogicalResult ShardMap::refuseMismatch(Operation *user, const Twine &what,
                                       const Sharding &found,
                                       const Sharding &needed) {
  return refuseStale(user, "needs " + what + " sharded as " +
                               toString(needed, emit.mesh) + ", but it is " +
                               toString(found, emit.mesh));
}

bool ShardMap::isSpread(Value original) const {
  const Sharding *sharding = shardings.lookup(original);
  return sharding && !sharding->isReplicated();
}

Type ShardMap::getDeclaredLocalType(Value original) {
  if (!isSpread(original))
    return original.getType();
  return getSharding(original).getLocalType(
      cast<RankedTensorType>(original.getType()));
}

Type ShardMap::getLocalType(Value original) {
  if (!isSpread(original))
    return original.getType();
  return getHeldType(cast<RankedTensorType>(getDeclaredLocalType(original)),
                     getSharding(original));
}

void ShardMap::setLocal(Value original, Value local) {
  Type type = getLocalType(original);
  Value cast =
      emit.cast(convertFloats(emit, local, getElementTypeOrSelf(type)), type);
  if (Value base = knownBases.lookup(local))
    knownBases[cast] = base;
  locals.map(original, cast);
}

void ShardMap::setGlobalSize(Value original, unsigned dim, OpFoldResult size) {
  if (cast<ShapedType>(original.getType()).isDynamicDim(dim))
    sizes[{original, dim}] = size;
}

OpFoldResult ShardMap::getGlobalSize(Value original, unsigned dim) {
  int64_t declared = cast<ShapedType>(original.getType()).getDimSize(dim);
  if (ShapedType::isStatic(declared))
    return emit.index(declared);
  OpFoldResult size = sizes.lookup({original, dim});
  if (size && (isa<Attribute>(size) || emit.isVisible(cast<Value>(size))))
    return size;

  size = emit.builder.createOrFold<tensor::DimOp>(emit.loc,
                                                  locals.lookup(original), dim);
  const Split &split = getSharding(original).dims[dim];
  if (!split.isWhole()) {
    // Only control flow, which may change a size, leaves it unknown.
    Type wide = emit.builder.getI64Type();
    Value total =
        emit.allReduce(emit.fill({}, emit.convert(emit.value(size), wide)),
                       split.axes, Combiner::Sum);
    size = emit.convert(emit.create<tensor::ExtractOp>(total, ValueRange()),
                        emit.builder.getIndexType());
    if (split.fenceposts)
      size = emit.subtract(size, emit.index(getGroupSize(split.axes) - 1));
  }
  return sizes[{original, dim}] = size;
}

StringAttr ShardMap::describeCut(const Split &split, const JaggedCut &cut) {
  std::string text;
  llvm::raw_string_ostream os(text);
  Value root = cut.source.root;
  os << "the jagged cut " << split.rows.getValue()
     << " needs one total per device along " << toString(split.axes, emit.mesh)
     << ", to place and check the "
     << (cut.source.isLengths ? "lengths" : "offsets") << " of ";
  if (auto argument = dyn_cast<BlockArgument>(root))
    os << describeArgument(argument) << atLine(root.getLoc());
  else
    os << root.getDefiningOp()->getName() << at(root.getLoc());
  return emit.builder.getStringAttr(text);
}

DimCut ShardMap::getCut(const Split &split) {
  if (!split.rows)
    return {split};
  if (Value counts = measured.lookup(emit.mesh.toAttr(split));
      emit.isVisible(counts))
    return {split, std::nullopt, counts};
  const JaggedCut &cut = *cuts.find(split.rows);
  Split rows{split.axes, getFirstName(cut.within)};
  // Whichever op comes first, it is the cut that needs the totals.
  Value root = cut.source.root;
  llvm::SaveAndRestore place(emit.loc, root.getLoc());
  llvm::SaveAndRestore reason(emit.reason, describeCut(split, cut));
  return {split, std::nullopt, getPieceSums(cut.source, rows).all};
}

/// The caller may have cut some offsets by rows that can be worked out only
/// from those very offsets. The sizes of their shards break that circle.
void ShardMap::measureCuts(Value argument, const Sharding &wanted) {
  for (auto [dim, split] : llvm::enumerate(getSharding(argument).dims)) {
    if (!split.rows || split.rows == wanted.dims[dim].rows)
      continue;
    Value &counts = measured[emit.mesh.toAttr(split)];
    if (emit.isVisible(counts))
      continue;
    OpFoldResult count =
        emit.subtract(emit.sizesOf(locals.lookup(argument))[dim],
                      emit.index(split.fenceposts ? 1 : 0));
    counts = emit.gatherPieces(
        emit.fill({},
                  emit.convert(emit.value(count), emit.builder.getI64Type())),
        split.axes);
  }
}

PieceSums ShardMap::getPieceSums(RowSource source, Split rows) {
  Sharding sharding = Sharding::replicated(source.key ? 2 : 1);
  sharding.local = rows.fenceposts = !source.isLengths;
  sharding.dims.back() = rows;
  auto getLocal = [&] {
    if (isa<BlockArgument>(source.root))
      measureCuts(source.root, sharding);
    return reshard(source.root, sharding);
  };
  PieceSums found = getPieceSums(source, sharding, getLocal, source.isLengths);
  if (!source.key)
    return found;
  // One gather serves all keys. Ranges are remembered by the value of `all`.
  PieceSums &own = keySums[{found.all, *source.key}];
  if (emit.isVisible(own.all))
    return own;
  OpFoldResult key = emit.index(*source.key), one = emit.index(1);
  Value column = emit.slice(found.all, {emit.index(0), key},
                            {emit.sizesOf(found.all)[0], one});
  return own = {emit.dropUnitDims(column, 1),
                emit.dropUnitDims(emit.slice(found.before, key, one), 0)};
}

SmallVector<DimCut> ShardMap::getCuts(const Sharding &sharding) {
  return llvm::map_to_vector(sharding.dims,
                             [&](const Split &split) { return getCut(split); });
}

Shard ShardMap::getShard(Value original) {
  Shard shard{locals.lookup(original), {}, getCuts(getSharding(original))};
  for (unsigned dim = 0; dim < shard.cuts.size(); ++dim)
    shard.shape.push_back(getGlobalSize(original, dim));
  return shard;
}

PieceSums ShardMap::getPieceSums(RowSource source, const Sharding &sharding,
                                 function_ref<Value()> getLocal,
                                 bool localIsLengths) {
  // Lengths and their prefix sums have the same totals, so one gather serves a
  // cumsum, the cut that follows it and the offsets' return to true values.
  Sharding pieces{sharding.dims};
  if (source.isLengths)
    pieces.dims.back().fenceposts = false;
  std::tuple key(source.root, static_cast<int>(source.isLengths),
                 Attribute(emit.mesh.toAttr(pieces)));
  if (PieceSums known = sums.lookup(key); emit.isVisible(known.all))
    return known;

  Value local = getLocal();
  Type wide = emit.builder.getI64Type();
  unsigned last = sharding.dims.size() - 1;
  Value totals =
      localIsLengths
          ? emit.reduce(local, last, Combiner::Sum, wide,
                        [&](OpEmitter &inner, ValueRange length) {
                          return inner.convert(length[0], wide);
                        })
          : emit.pickEntries(
                local, emit.subtract(emit.sizesOf(local)[last], emit.index(1)));
  ArrayRef<Axis> axes = sharding.dims.back().axes;
  PieceSums found{emit.gatherPieces(totals, axes), knownBases.lookup(local)};
  if (!found.before)
    found.before = emit.combineEarlier(found.all, axes, Combiner::Sum);
  return sums[key] = found;
}

PieceSums ShardMap::getPieceSums(Value original, bool isLengths) {
  const Sharding &sharding = getSharding(original);
  RowSource source{skipIdentities(original), isLengths};
  // To `of`, all that is not a cumsum is offsets.
  if (RowSource keyed = RowSource::of(original);
      keyed.key && !sharding.dims[0].isWhole() &&
      (isLengths ? !keyed.isLengths : sharding.dims[0].fenceposts)) {
    keyed.isLengths |= isLengths;
    return getPieceSums(keyed, sharding.dims[0]);
  }
  auto cumsum = source.root.getDefiningOp<CumsumOp>();
  CumsumKind matching = sharding.dims.back().fenceposts ? CumsumKind::Complete
                                                        : CumsumKind::Inclusive;
  if (!isLengths && cumsum && cumsum.getKind() == matching)
    source = {skipIdentities(cumsum.getInput()), true};
  return getPieceSums(
      source, sharding, [&] { return locals.lookup(original); }, isLengths);
}

/// Takes from each shard the true value of the entry before it, which with
/// fenceposts is its own first.
Value ShardMap::makeLocal(const Shard &shard) {
  unsigned last = shard.cuts.size() - 1;
  const DimCut &cut = shard.cuts[last];
  Value leading = shard.local;
  Value hasBase = emit.less(emit.index(0), emit.getCoordinate(cut.split.axes));
  if (!cut.split.fenceposts) {
    SmallVector<DimCut> shifted(shard.cuts);
    shifted[last].window = {shard.shape[last], emit.index(1), emit.index(-1),
                            emit.index(0), emit.index(1)};
    leading = emit.move(shard, shifted);
    hasBase =
        emit.less(emit.index(0), emit.getRange(shard.shape[last], cut).begin);
  }
  Value position = emit.create<arith::SelectOp>(
      hasBase, emit.value(emit.index(0)), emit.value(emit.index(-1)));
  Value base = emit.pickEntries(leading, position);
  Type wide = emit.builder.getI64Type();
  Value negated = emit.map(emit.sizesOf(base), wide, base, {},
                           [&](OpEmitter &inner, ValueRange entry) {
                             return inner.create<arith::SubIOp>(
                                 inner.identity(Combiner::Sum, wide), entry[0]);
                           });
  Value local = emit.combineAlong(shard.local, last, Combiner::Sum, negated);
  if (cut.split.fenceposts)
    knownBases[local] = base;
  return local;
}

Value ShardMap::gatherOnce(Value original, const Sharding &to) {
  Value &local = gathers[{original, emit.mesh.toAttr(to)}];
  if (!emit.isVisible(local)) {
    auto type = cast<RankedTensorType>(original.getType());
    local = emit.cast(reshard(original, to),
                      getHeldType(to.getLocalType(type), to));
  }
  return local;
}

Value ShardMap::reshard(Value original, const Sharding &to) {
  auto type = cast<RankedTensorType>(original.getType());
  auto steps = planReshard(type.getShape(), getSharding(original), to);
  if (steps.empty())
    return locals.lookup(original);
  Shard shard = getShard(original);
  for (const ReshardStep &step : steps) {
    shard.cuts = getCuts(step.from);
    switch (step.kind) {
    case ReshardStep::ResolveLocal:
      shard.local =
          emit.combineAlong(shard.local, shard.cuts.size() - 1, Combiner::Sum,
                            getPieceSums(original, false).before);
      break;
    case ReshardStep::Slice:
    case ReshardStep::Exchange:
      shard.local = emit.move(shard, getCuts(step.to), step.axes);
      break;
    case ReshardStep::AllReduce:
      shard.local = emit.allReduce(shard.local, step.axes, step.from.combiner);
      break;
    case ReshardStep::Surround:
      shard.local = emit.surround(shard, getCuts(step.to), step.to.combiner);
      break;
    case ReshardStep::MakePartial:
      shard.local = emit.countOnce(shard.local, step.axes, step.to.combiner);
      break;
    case ReshardStep::MakeLocal:
      shard.local = makeLocal(shard);
      break;
    default:
      shard.local = emit.collective(step, shard, getCuts(step.to));
    }
    shard.local = convertFloats(emit, shard.local,
                                getHeldType(type, step.to).getElementType());
  }
  return shard.local;
}

} // namespace serrate
