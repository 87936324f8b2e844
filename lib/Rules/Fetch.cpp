//===- Fetch.cpp - Getting a box of a tensor to a device ------------------===//

#include "Rules/Fetch.h"

#include "Rules/OffsetSlices.h"
#include "Rules/Remaking.h"
#include "Rules/Rules.h"
#include "Sharding/DeviceBuilder.h"

using namespace mlir;

namespace serrate {

using Sizes = ArrayRef<OpFoldResult>;

bool coversDim(OffsetSizeAndStrideOpInterface op, Value whole, unsigned dim) {
  if (!isZeroInteger(op.getMixedOffsets()[dim]) ||
      !isOneInteger(op.getMixedStrides()[dim]))
    return false;
  if (!op.isDynamicSize(dim))
    return op.getStaticSize(dim) == shapeOf(whole)[dim];
  auto size = op.getDynamicSize(dim).getDefiningOp<tensor::DimOp>();
  return size && size.getSource() == whole && size.getConstantIndex() == dim;
}

SmallVector<OpFoldResult> getLocal(DeviceForm &form, Sizes sizes) {
  return llvm::map_to_vector(sizes, [&](OpFoldResult size) {
    return isa<Value>(size)
               ? getAsOpFoldResult(form.getLocal(cast<Value>(size)))
               : size;
  });
}

Value reverse(OpEmitter &emit, Value tensor, ArrayRef<unsigned> dims) {
  SmallVector<OpFoldResult> sizes = emit.sizesOf(tensor);
  return emit.map(
      sizes, getElementTypeOrSelf(tensor), {}, {},
      [&](OpEmitter &inner, ValueRange) {
        SmallVector<Value> position;
        for (auto [dim, size] : llvm::enumerate(sizes)) {
          OpFoldResult index = inner.create<linalg::IndexOp>(dim).getResult();
          if (llvm::is_contained(dims, dim))
            index = inner.subtract(inner.subtract(size, inner.index(1)), index);
          position.push_back(inner.value(index));
        }
        return inner.create<tensor::ExtractOp>(tensor, position);
      });
}

void shiftIndices(linalg::LinalgOp local, ArrayRef<Value> origins) {
  for (auto index : local.getBlock()->getOps<linalg::IndexOp>()) {
    if (!origins[index.getDim()])
      continue;
    OpBuilder builder(index->getNextNode());
    auto global = arith::AddIOp::create(builder, local.getLoc(), index,
                                        origins[index.getDim()]);
    index.getResult().replaceAllUsesExcept(global, global);
  }
}

Canvas::Canvas(DeviceForm &form, OpEmitter &emit, Value original,
               ArrayRef<DimCut> cuts)
    : form(form), emit(emit), cuts(cuts) {
  for (auto [dim, cut] : llvm::enumerate(cuts)) {
    shape.push_back(form.getGlobalSize(original, dim));
    ShardRange range = form.getRange(shape.back(), cut);
    begins.push_back(range.begin);
    sizes.push_back(range.length);
  }
}

Value Canvas::insert(Value box, Sizes sourceShape, Sizes offsets, Sizes strides,
                     function_ref<Value(ArrayRef<DimCut>)> getPart) {
  SmallVector<DimCut> wanted(cuts);
  SmallVector<OpFoldResult> at(cuts.size(), emit.index(0));
  for (auto [dim, cut] : llvm::enumerate(wanted)) {
    if (!offsets[dim])
      continue;
    at[dim] = offsets[dim];
    if (cut.split.isWhole() && !cut.window)
      continue;
    if (!cut.window)
      cut.window = windowAt(emit, shape[dim], emit.index(0));
    cut.window->offset = emit.subtract(cut.window->offset, offsets[dim]);
    cut.window->divisor = strides[dim];
    OpFoldResult first =
        emit.multiply(form.getRange(sourceShape[dim], cut).begin, strides[dim]);
    at[dim] = emit.clamp(
        emit.subtract(emit.add(first, offsets[dim]), begins[dim]), sizes[dim]);
  }
  return emit.insertSlice(getPart(wanted), box, at, strides);
}

Value Canvas::insert(Value box, const Shard &source, Sizes offsets,
                     Sizes strides) {
  return insert(
      box, source.shape, offsets, strides,
      [&](ArrayRef<DimCut> wanted) { return form.move(source, wanted); });
}

Value Canvas::insert(Value box, Value original, Sizes offsets) {
  SmallVector<OpFoldResult> whole;
  for (size_t dim = 0; dim < cuts.size(); ++dim)
    whole.push_back(form.getGlobalSize(original, dim));
  return insert(box, whole, offsets,
                SmallVector<OpFoldResult>(cuts.size(), emit.index(1)),
                [&](ArrayRef<DimCut> wanted) {
                  return fetch(form, emit, original, wanted);
                });
}

bool isPadded(tensor::PadOp op, unsigned dim) {
  return !isZeroInteger(op.getMixedLowPad()[dim]) ||
         !isZeroInteger(op.getMixedHighPad()[dim]);
}

Value buildPad(DeviceForm &form, OpEmitter &emit, tensor::PadOp op,
               ArrayRef<DimCut> cuts) {
  Canvas canvas(form, emit, op, cuts);
  Value padding = op.getConstantPaddingValue();
  padding = op->isAncestor(padding.getParentBlock()->getParentOp())
                ? emit.builder.clone(*padding.getDefiningOp())->getResult(0)
                : form.getLocal(padding);
  SmallVector<OpFoldResult> offsets = getLocal(form, op.getMixedLowPad());
  for (auto [dim, offset] : llvm::enumerate(offsets))
    if (!isPadded(op, dim))
      offset = nullptr;
  return canvas.insert(emit.fill(canvas.sizes, padding), op.getSource(),
                       offsets);
}

void takeStrided(DeviceForm &form, OpEmitter &emit, Shard &shard, unsigned dim,
                 OpFoldResult offset, OpFoldResult size, OpFoldResult stride) {
  DimCut &cut = shard.cuts[dim];
  SmallVector<OpFoldResult> sizes = emit.sizesOf(shard.local);
  SmallVector<OpFoldResult> offsets(sizes.size(), emit.index(0));
  SmallVector<OpFoldResult> strides(sizes.size(), emit.index(1));
  strides[dim] = stride;
  if (cut.split.isWhole()) {
    offsets[dim] = offset;
    sizes[dim] = size;
  } else {
    ShardRange held = form.getRange(shard.shape[dim], cut);
    cut.window =
        windowAt(emit, shard.shape[dim], emit.subtract(emit.index(0), offset));
    cut.window->divisor = stride;
    ShardRange kept = form.getRange(size, cut);
    OpFoldResult first = emit.add(offset, emit.multiply(kept.begin, stride));
    offsets[dim] = emit.clamp(emit.subtract(first, held.begin), held.length);
    sizes[dim] = kept.length;
  }
  shard.local = emit.slice(shard.local, offsets, sizes, strides);
  shard.shape[dim] = size;
}

Shard locate(DeviceForm &form, OpEmitter &emit, Value original) {
  original = form.skipRecut(original);
  auto slice = original.getDefiningOp<tensor::ExtractSliceOp>();
  if (!slice || !slice->hasOneUse() || slice.getDroppedDims().any() ||
      llvm::any_of(slice.getStaticStrides(),
                   [](int64_t stride) { return stride < 1; }) ||
      isOffsetSlice(slice))
    return form.getShard(original);
  Shard shard = form.getShard(slice.getSource());
  auto offsets = getLocal(form, slice.getMixedOffsets());
  auto sizes = getLocal(form, slice.getMixedSizes());
  auto strides = getLocal(form, slice.getMixedStrides());
  for (unsigned dim = 0; dim < sizes.size(); ++dim)
    if (!coversDim(slice, slice.getSource(), dim))
      takeStrided(form, emit, shard, dim, offsets[dim], sizes[dim],
                  strides[dim]);
  return shard;
}

/// Two ops that need the same box of a tensor share its exchange.
static Value moveOnce(DeviceForm &form, OpEmitter &emit, Value original,
                      ArrayRef<DimCut> cuts) {
  std::vector<const void *> identity{
      form.getLocal(original).getAsOpaquePointer()};
  for (const DimCut &cut : cuts) {
    identity.push_back(form.getMesh().toAttr(cut.split).getAsOpaquePointer());
    if (const std::optional<Window> &window = cut.window)
      for (OpFoldResult field : {window->rows, window->scale, window->offset,
                                 window->halo, window->divisor})
        identity.push_back(field.getOpaqueValue());
  }
  return form.getDeviceBuilder().once(std::move(identity), [&] {
    return Expander::Values{form.move(locate(form, emit, original), cuts)};
  })[0];
}

Value fetch(DeviceForm &form, OpEmitter &emit, Value original,
            ArrayRef<DimCut> cuts) {
  if (Value remade = remake(form, emit, original, cuts))
    return remade;
  // A padded convolution then exchanges only its halo.
  auto pad = original.getDefiningOp<tensor::PadOp>();
  if (pad && pad.getConstantPaddingValue() &&
      form.getSharding(pad).partial.empty())
    return buildPad(form, emit, pad, cuts);
  return moveOnce(form, emit, original, cuts);
}

} // namespace serrate
