//===- DeviceBuilder.cpp - Emitting ranges and collectives ----------------===//

#include "Sharding/DeviceBuilder.h"

#include "IR/LayoutBridge.h"
#include "Layout/Exchange.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace serrate {

bool DeviceBuilder::isVisible(Value value) const {
  if (!value)
    return false;
  Region *region = builder.getInsertionBlock()->getParent();
  while (region && region != value.getParentRegion() &&
         !region->getParentOp()->hasTrait<OpTrait::IsIsolatedFromAbove>())
    region = region->getParentRegion();
  return region == value.getParentRegion();
}

Value DeviceBuilder::getCoordinate(ArrayRef<Axis> axes) {
  ArrayAttr attr = mesh.toAttr(axes);
  Value &coordinate = coordinates[attr];
  if (!isVisible(coordinate))
    coordinate =
        create<CoordinateOp>(builder.getIndexType(), mesh.getName(), attr);
  return coordinate;
}

/// The cut, if it does not depend on any value.
static std::optional<layout::Cut> getConstantCut(const DimCut &cut) {
  if (cut.split.rows)
    return std::nullopt;
  layout::Cut constant = toLayout(cut.split);
  if (const std::optional<Window> &window = cut.window) {
    auto fields =
        getConstantIntValues({window->rows, window->scale, window->offset,
                              window->halo, window->divisor});
    if (!fields)
      return std::nullopt;
    const SmallVector<int64_t> &f = *fields;
    constant.window = {f[0], f[1], f[2], f[3], f[4]};
  }
  return constant;
}

static bool holdsInEveryPiece(layout::AxesRef axes,
                              function_ref<bool(int64_t device)> test) {
  return llvm::all_of(llvm::seq(layout::groupSize(axes)), [&](int64_t piece) {
    return test(layout::groupMember(axes, 0, piece));
  });
}

static std::optional<int64_t> getCommonLength(int64_t size,
                                              const layout::Cut &cut) {
  int64_t length = cut.rangeOf(size, 0).size();
  bool common =
      cut.window || !cut.owners.empty()
          ? holdsInEveryPiece(cut.axes,
                              [&](int64_t device) {
                                return cut.rangeOf(size, device).size() ==
                                       length;
                              })
          : layout::isEven(cut.fenceposts ? size - 1 : size, cut.axes);
  return common ? std::optional(length) : std::nullopt;
}

ShardRange DeviceBuilder::getRange(Size size, const DimCut &cut) {
  if (cut.split.isWhole() && !cut.window)
    return {index(0), size};
  std::optional<int64_t> knownSize = getConstantIntValue(size);
  std::optional<layout::Cut> known = getConstantCut(cut);
  if (knownSize && known && cut.split.isWhole()) {
    layout::Range range = known->rangeOf(*knownSize, 0);
    return {index(range.begin), index(range.size())};
  }
  std::tuple key(size.getOpaqueValue(), Attribute(mesh.toAttr(cut.split)),
                 cut.counts);
  if (auto found = ranges.find(key);
      !cut.window && found != ranges.end() &&
      isVisible(llvm::cast<Value>(found->second.begin)))
    return found->second;

  auto op = create<ShardRangeOp>(mesh, value(size), cut);
  ShardRange range{op.getBegin(), op.getLength()};
  if (knownSize && known)
    if (std::optional<int64_t> length = getCommonLength(*knownSize, *known))
      range.length = index(*length);
  if (!cut.window)
    ranges[key] = range;
  return range;
}

static bool isSameCut(const DimCut &a, const DimCut &b) {
  return a.split == b.split && !a.window && !b.window;
}

/// Whether every device's range of `to` lies within its range of `from`.
static bool covers(OpFoldResult size, const DimCut &from, const DimCut &to) {
  if (!from.window &&
      (from.split.isWhole() || (!to.window && isPrefix(from.split, to.split))))
    return true;
  std::optional<int64_t> knownSize = getConstantIntValue(size);
  std::optional<layout::Cut> held = getConstantCut(from);
  std::optional<layout::Cut> needed = getConstantCut(to);
  if (!knownSize || !held || !needed ||
      !isPrefix(Split{from.split.axes}, Split{to.split.axes}))
    return false;
  return holdsInEveryPiece(needed->axes, [&](int64_t device) {
    layout::Range range = needed->rangeOf(*knownSize, device);
    return intersect(range, held->rangeOf(*knownSize, device)).size() ==
           range.size();
  });
}

/// Replicas take turns at sending, which on uneven pieces may burden one more
/// than if each served its own receivers.
static bool isWorseSpread(const Shard &shard, ArrayRef<DimCut> to,
                          ArrayRef<Axis> spread, const Mesh &mesh) {
  constexpr int64_t maxDevices = 1024;
  auto shape = getConstantIntValues(shard.shape);
  if (!shape || mesh.getDeviceCount() > maxDevices)
    return false;
  layout::Exchange exchange;
  exchange.shape.assign(shape->begin(), shape->end());
  for (auto [held, needed] : llvm::zip_equal(shard.cuts, to)) {
    std::optional<layout::Cut> before = getConstantCut(held),
                               after = getConstantCut(needed);
    if (!before || !after)
      return false;
    exchange.from.push_back(*before);
    exchange.to.push_back(*after);
  }
  auto countMost = [&] {
    return std::ranges::max(exchange.elementsSent(mesh.getDeviceCount()));
  };
  int64_t unspread = countMost();
  exchange.spread = toLayout(spread);
  return countMost() > unspread;
}

std::pair<RankedTensorType, SmallVector<Value>>
DeviceBuilder::describeResult(const Shard &shard, Sizes sizes) {
  auto [shape, dynamic] = decomposeMixedValues(sizes);
  return {llvm::cast<RankedTensorType>(shard.local.getType()).clone(shape),
          dynamic};
}

Value DeviceBuilder::move(const Shard &shard, ArrayRef<DimCut> to,
                          ArrayRef<Axis> spread) {
  if (llvm::equal(shard.cuts, to, isSameCut))
    return shard.local;
  SmallVector<Size> sizes = sizesOf(shard.local);
  SmallVector<Size> offsets(sizes.size(), index(0));
  // A dimension that stays as it is need not widen the exchange's group.
  Shard from = shard;
  SmallVector<DimCut> wanted(to);
  bool isLocal = true;
  for (auto [dim, size] : llvm::enumerate(shard.shape)) {
    if (isSameCut(shard.cuts[dim], to[dim])) {
      if (isa<Attribute>(sizes[dim])) {
        from.shape[dim] = sizes[dim];
        from.cuts[dim] = wanted[dim] = {};
      }
      continue;
    }
    ShardRange needed = getRange(size, to[dim]);
    sizes[dim] = needed.length;
    isLocal = isLocal && covers(size, shard.cuts[dim], to[dim]);
    if (!isLocal)
      continue;
    offsets[dim] = needed.begin;
    if (!shard.cuts[dim].split.isWhole() || shard.cuts[dim].window) {
      ShardRange held = getRange(size, shard.cuts[dim]);
      offsets[dim] = clamp(subtract(needed.begin, held.begin), held.length);
    }
  }
  if (isLocal)
    return slice(shard.local, offsets, sizes);
  if (!spread.empty() && isWorseSpread(from, wanted, spread, mesh))
    spread = {};
  auto [type, dynamic] = describeResult(shard, sizes);
  return create<ExchangeOp>(type, shard.local, mesh, from.shape, from.cuts,
                            wanted, spread, dynamic, reason);
}

Value DeviceBuilder::allReduce(Value local, ArrayRef<Axis> axes,
                               Combiner combiner) {
  return create<AllReduceOp>(
             local.getType(), local, mesh.getName(), mesh.toAttr(axes),
             CombinerAttr::get(loc.getContext(), combiner), reason)
      .getResult(0);
}

Value DeviceBuilder::collective(const ReshardStep &step, const Shard &shard,
                                ArrayRef<DimCut> to) {
  SmallVector<Size> sizes = sizesOf(shard.local);
  SmallVector<Axis> sources, targets;
  for (auto [dim, cut] : llvm::enumerate(to)) {
    if (isSameCut(shard.cuts[dim], cut))
      continue;
    sizes[dim] = getRange(shard.shape[dim], cut).length;
    sources.append(shard.cuts[dim].split.axes);
    targets.append(cut.split.axes);
  }
  auto [type, dynamic] = describeResult(shard, sizes);
  ArrayAttr axes = mesh.toAttr(step.axes);
  FlatSymbolRefAttr name = mesh.getName();
  IntegerAttr splitDim = builder.getI64IntegerAttr(step.splitDim);
  IntegerAttr joinDim = builder.getI64IntegerAttr(step.joinDim);
  switch (step.kind) {
  case ReshardStep::ReduceScatter:
    return create<ReduceScatterOp>(
        type, shard.local, name, axes,
        CombinerAttr::get(loc.getContext(), step.from.combiner), splitDim,
        dynamic, reason);
  case ReshardStep::AllGather:
    return create<AllGatherOp>(type, shard.local, name, axes, joinDim, dynamic,
                               reason);
  case ReshardStep::AllToAll:
    return create<AllToAllOp>(type, shard.local, name, axes, splitDim, joinDim,
                              dynamic, reason);
  case ReshardStep::Permute:
    return create<PermuteOp>(type, shard.local, name, mesh.toAttr(sources),
                             mesh.toAttr(targets), dynamic, reason);
  default:
    llvm_unreachable("not a collective that changes the shape");
  }
}

Value DeviceBuilder::gatherPieces(Value local, ArrayRef<Axis> axes) {
  return joinPieces(addUnitDims(local, 0), 0, axes);
}

Value DeviceBuilder::joinPieces(Value local, unsigned dim,
                                ArrayRef<Axis> axes) {
  if (axes.empty())
    return local;
  SmallVector<Size> sizes = sizesOf(local);
  sizes[dim] = multiply(sizes[dim], index(getGroupSize(axes)));
  auto [type, dynamic] = describeResult({local}, sizes);
  return create<AllGatherOp>(type, local, mesh.getName(), mesh.toAttr(axes),
                             builder.getI64IntegerAttr(dim), dynamic, reason);
}

Value DeviceBuilder::swapRows(Value local, ArrayRef<Axis> axes) {
  local = addUnitDims(local, 1);
  SmallVector<Size> sizes = sizesOf(local);
  std::swap(sizes[0], sizes[1]);
  auto [type, dynamic] = describeResult({local}, sizes);
  return dropUnitDims(
      create<AllToAllOp>(type, local, mesh.getName(), mesh.toAttr(axes),
                         builder.getI64IntegerAttr(0),
                         builder.getI64IntegerAttr(1), dynamic, reason),
      0);
}

Value DeviceBuilder::broadcast(Value tensor, ArrayRef<Axis> axes, Size sender) {
  // Seen as a tensor with one entry per device, all need the sender's entry.
  Shard all{addUnitDims(tensor, 0), sizesOf(tensor), {}};
  all.shape.insert(all.shape.begin(), index(getGroupSize(axes)));
  all.cuts.resize(all.shape.size());
  SmallVector<DimCut> wanted = all.cuts;
  all.cuts[0].split.axes.assign(axes.begin(), axes.end());
  wanted[0].window = {index(1), index(1), sender, index(0), index(1)};
  return cast(dropUnitDims(move(all, wanted), 0), tensor.getType());
}

Value DeviceBuilder::route(Value rows, ArrayRef<Axis> axes, Value sent,
                           Value received, Size total) {
  SmallVector<Size> sizes = sizesOf(rows);
  sizes[0] = total;
  auto [type, dynamic] = describeResult({rows}, sizes);
  dynamic.insert(dynamic.begin(), {rows, sent, received});
  return create<RouteOp>(type, dynamic, mesh.getName(), mesh.toAttr(axes),
                         reason)
      .getResult(0);
}

Expander::Values DeviceBuilder::once(std::vector<const void *> key,
                                     function_ref<Values()> build) {
  Values &known = built[std::move(key)];
  if (known.empty() || !llvm::all_of(known, [&](Value each) {
        return !each || isVisible(each);
      }))
    known = build();
  return known;
}

Value DeviceBuilder::combineEarlier(Value pieces, ArrayRef<Axis> axes,
                                    Combiner combiner, bool reverse) {
  Value own = getCoordinate(axes);
  Type element = getElementTypeOrSelf(pieces);
  return reduce(pieces, 0, combiner, element,
                [&](OpEmitter &inner, ValueRange entry) {
                  Value piece = inner.create<linalg::IndexOp>(0);
                  return inner.create<arith::SelectOp>(
                      reverse ? inner.less(own, piece) : inner.less(piece, own),
                      entry[0], inner.identity(combiner, element));
                });
}

Value DeviceBuilder::countOnce(Value local, ArrayRef<Axis> axes,
                               Combiner combiner) {
  using enum Combiner;
  if (axes.empty() || !llvm::is_contained({Sum, Product, Xor}, combiner) ||
      isIdentity(local, combiner))
    return local;
  Type element = getElementTypeOrSelf(local);
  Value isFirst = equal(getCoordinate(axes), index(0));
  Value neutral = identity(combiner, element);
  Value masked =
      map(sizesOf(local), element, local, {},
          [&](OpEmitter &inner, ValueRange entry) {
            return inner.create<arith::SelectOp>(isFirst, entry[0], neutral);
          });
  return cast(masked, local.getType());
}

Value DeviceBuilder::surround(const Shard &shard, ArrayRef<DimCut> to,
                              Combiner combiner) {
  SmallVector<Size> offsets, sizes;
  for (auto [size, inner, outer] :
       llvm::zip_equal(shard.shape, shard.cuts, to)) {
    ShardRange box = getRange(size, outer);
    offsets.push_back(subtract(getRange(size, inner).begin, box.begin));
    sizes.push_back(box.length);
  }
  Value neutral = identity(combiner, getElementTypeOrSelf(shard.local));
  return insertSlice(shard.local, fill(sizes, neutral), offsets);
}

Value DeviceBuilder::pickEntries(Value local, Size position) {
  unsigned last = llvm::cast<ShapedType>(local.getType()).getRank() - 1;
  Type wide = builder.getI64Type();
  Value wanted = value(position);
  return reduce(local, last, Combiner::Sum, wide,
                [&](OpEmitter &inner, ValueRange entry) {
                  Value here = inner.create<linalg::IndexOp>(last);
                  return inner.create<arith::SelectOp>(
                      inner.equal(here, wanted), inner.convert(entry[0], wide),
                      inner.identity(Combiner::Sum, wide));
                });
}

} // namespace serrate
