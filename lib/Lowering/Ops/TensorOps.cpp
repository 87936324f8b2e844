//===- TensorOps.cpp - The tensor dialect, and constants ------------------===//

#include "Analysis/Delivery.h"
#include "IR/LayoutBridge.h"
#include "IR/Stage.h"
#include "Lowering/Core/Lowering.h"
#include "Lowering/Core/Scalars.h"
#include "Lowering/Ops/Deliveries.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace serrate::lowering {

static Indices staticSizes(ShapedType type) {
  return Indices(type.getShape().begin(), type.getShape().end());
}

/// The elements as memory holds them, in `storage` if they must be unpacked.
static std::optional<ArrayRef<char>> bytesOf(TypedAttr value,
                                             SmallVectorImpl<char> &storage) {
  auto type = cast<ShapedType>(value.getType());
  int64_t size = elementBytes(type.getElementType());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    if (!blob || std::ssize(blob->getData()) != size * type.getNumElements())
      return std::nullopt;
    return blob->getData();
  }
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!dense)
    return std::nullopt;
  if (isa<FloatType>(type.getElementType()))
    return dense.getRawData();
  storage.resize(size * type.getNumElements());
  for (auto [number, element] : llvm::enumerate(dense.getValues<APInt>()))
    llvm::StoreIntToMemory(element.zext(8 * size),
                           reinterpret_cast<uint8_t *>(&storage[number * size]),
                           size);
  return storage;
}

static Tensor lowerConstant(Lowering &lowering, arith::ConstantOp op) {
  Emitter &emitter = lowering.emitter;
  auto type = cast<ShapedType>(op.getType());
  Type element = type.getElementType();
  if (auto splat = dyn_cast<SplatElementsAttr>(op.getValue()))
    return Tensor::splat(
        element, staticSizes(type),
        emitConstant(emitter, splat.getSplatValue<TypedAttr>()));
  SmallVector<char> storage;
  std::optional<ArrayRef<char>> bytes = bytesOf(op.getValue(), storage);
  if (!bytes) {
    lowering.fail(op) << ": it needs dense data for each of its "
                      << type.getNumElements() << " elements";
    return {};
  }
  StringRef contents(bytes->data(), bytes->size());
  Tensor result = Tensor::wrap(emitter, element, staticSizes(type),
                               emitter.global(contents, 64),
                               Ownership::Borrowed, Place::Host);
  if (emitter.target == Target::Cuda)
    result.leaves[0].buffer->digest = llvm::xxh3_64bits(contents);
  return result;
}

/// Appends a box of a row-major array.
static void appendBox(std::string &to, ArrayRef<char> array,
                      ArrayRef<int64_t> shape, ArrayRef<layout::Range> box) {
  if (box.empty() || array.empty()) {
    llvm::append_range(to, array);
    return;
  }
  size_t stride = array.size() / shape.front();
  if (box.size() == 1)
    to.append(array.data() + box[0].begin * stride, box[0].size() * stride);
  else
    for (int64_t row = box[0].begin; row < box[0].end; ++row)
      appendBox(to, array.slice(row * stride, stride), shape.drop_front(),
                box.drop_front());
}

/// The shards lie one after another in read-only data, so a device reads, or
/// uploads, only the bytes of its own. A table has each one's place and sizes.
Tensor lowerLiftedConstant(Lowering &lowering, func::FuncOp function,
                           unsigned index) {
  Emitter &emitter = lowering.emitter;
  auto value = function.getArgAttrOfType<ElementsAttr>(index, valueAttrName);
  auto local = dyn_cast<RankedTensorType>(function.getArgumentTypes()[index]);
  ArrayRef<int64_t> shape = value.getShapedType().getShape();
  Sharding sharding = Sharding::replicated(std::ssize(shape));
  if (auto attr =
          function.getArgAttrOfType<ShardingAttr>(index, shardingAttrName);
      attr && function.getArgAttr(index, globalTypeAttrName))
    sharding =
        Mesh::lookup(function, attr.getMesh())->get(attr, std::ssize(shape));
  SmallVector<char> storage;
  std::optional<ArrayRef<char>> bytes = bytesOf(value, storage);
  Type element = value.getElementType();
  int64_t size = elementBytes(element);
  if (!bytes || std::ssize(*bytes) != size * value.getNumElements() ||
      !sharding.partial.empty() || sharding.local ||
      !llvm::all_of(sharding.dims, std::mem_fn(&Split::isChunked)) ||
      local != sharding.getLocalType(RankedTensorType::get(shape, element))) {
    lowering.fail(function) << ": argument " << index
                            << " needs dense data for each of its elements, "
                               "and the type of a plain shard of them";
    return Tensor::splat(element, Indices(shape.size(), 0),
                         emitter.zero(registerType(element)));
  }

  SmallVector<Axis> axes;
  for (const Split &split : sharding.dims)
    llvm::append_range(axes, split.axes);
  std::vector<layout::Cut> cuts = toLayout(sharding);
  constexpr unsigned alignment = 64;
  std::string packed;
  std::vector<int64_t> table;
  for (int64_t shard = 0; shard < getGroupSize(axes); ++shard) {
    int64_t device = 0, rest = shard;
    for (Axis axis : llvm::reverse(axes))
      device += std::exchange(rest, rest / axis.size) % axis.size * axis.stride;
    layout::Box box = layout::boxOf(shape, cuts, device);
    size_t start = llvm::alignTo(packed.size(), alignment);
    packed.resize(start);
    appendBox(packed, *bytes, shape, box);
    table.push_back(static_cast<int64_t>(start));
    for (layout::Range range : box)
      table.push_back(range.size());
  }

  Value entries = emitter.global(
      {reinterpret_cast<const char *>(table.data()), 8 * table.size()}, 8);
  Index entry = lowerCoordinate(emitter, axes) * (std::ssize(shape) + 1);
  auto read = [&](int64_t field) {
    return Index::of(emitter.load(entries, emitter.i64, entry + field));
  };
  Indices sizes;
  for (int64_t declared : local.getShape())
    sizes.push_back(ShapedType::isStatic(declared)
                        ? declared
                        : read(std::ssize(sizes) + 1));
  Value data = emitter.address(emitter.global(packed, alignment),
                               emitter.builder.getI8Type(), read(0));
  Tensor result = Tensor::wrap(emitter, element, sizes, data,
                               Ownership::Borrowed, Place::Host);
  if (emitter.home == Place::Host)
    return result;
  result.leaves[0].buffer->digest = llvm::xxh3_64bits(packed);
  return upload(emitter, std::move(result));
}

static Indices checkedSizes(Emitter &emitter, Indices sizes) {
  for (const Index &size : sizes)
    emitter.require(emitter.compare(Predicate::sle, 0, size),
                    "a size is negative: {}", size);
  return sizes;
}

static Indices declaredSizes(Lowering &lowering, RankedTensorType type,
                             ValueRange dynamicSizes) {
  return checkedSizes(lowering.emitter,
                      lowering.indices(getMixedValues(
                          type.getShape(), dynamicSizes, type.getContext())));
}

/// The tensor whose elements the op's region computes from their position.
static Tensor generate(Lowering &lowering, Operation *op,
                       const Indices &sizes) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  SmallVector<Tensor, 0> coordinates;
  for (size_t d = 0; d < sizes.size(); ++d)
    coordinates.push_back(Tensor::iota(op->getContext(), sizes, d));
  return Tensor::map(element, sizes, coordinates, estimateInstructions(op),
                     [body = lowering.bodyOf(op)](ArrayRef<Value> position) {
                       return body(position)[0];
                     });
}

static Tensor lowerFromElements(Lowering &lowering, tensor::FromElementsOp op) {
  Emitter &emitter = lowering.emitter;
  Type element = op.getType().getElementType();
  Indices sizes = staticSizes(op.getType());
  if (op.getElements().size() == 1)
    return Tensor::splat(element, sizes, lowering.scalar(op.getElements()[0]));
  Tensor result = allocate(emitter, element, sizes, Place::Host);
  int64_t offset = 0;
  for (Value source : op.getElements())
    emitter.store(lowering.scalar(source), addressOf(emitter, result), element,
                  offset++);
  return result;
}

static Tensor reshapeContiguous(Lowering &lowering, Operation *op,
                                Tensor tensor, Indices sizes) {
  Tensor result = lowering.storage.isCopied(op->getOpOperand(0))
                      ? own(lowering.emitter, std::move(tensor))
                      : contiguous(lowering.emitter, std::move(tensor));
  result.leaves[0].access.strides = Access::rowMajor(sizes).strides;
  result.sizes = std::move(sizes);
  return result;
}

static Tensor lowerCollapse(Lowering &lowering, tensor::CollapseShapeOp op) {
  Tensor source = lowering.consume(op.getSrc());
  Indices sizes;
  SmallVector<size_t> innermost;
  bool isView = !lowering.storage.isCopied(op.getSrcMutable());
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    sizes.push_back(
        product(ArrayRef(source.sizes).slice(group.front(), group.size())));
    size_t outer = group.front();
    for (size_t d : llvm::drop_begin(group)) {
      if (source.sizes[d] == 1)
        continue;
      isView &= source.sizes[outer] == 1 || source.canMerge(outer, d);
      outer = d;
    }
    innermost.push_back(outer);
  }
  if (!isView)
    return reshapeContiguous(lowering, op, std::move(source), sizes);
  Tensor result = source.pick(innermost);
  result.sizes = sizes;
  return result;
}

static Tensor lowerExpand(Lowering &lowering, tensor::ExpandShapeOp op) {
  Tensor source = lowering.tensor(op.getSrc());
  Indices sizes = checkedSizes(lowering.emitter,
                               lowering.indices(op.getMixedOutputShape()));
  SmallVector<Access> coordinates;
  for (auto [d, group] : llvm::enumerate(op.getReassociationIndices())) {
    ArrayRef<Index> parts = ArrayRef(sizes).slice(group.front(), group.size());
    lowering.expectSize(source, d, product(parts), "the reshaped tensor");
    Access &access = coordinates.emplace_back(0, Indices(sizes.size()));
    llvm::copy(Access::rowMajor(parts).strides, &access.strides[group.front()]);
  }
  return source.view(sizes, coordinates);
}

static Tensor lowerReshape(Lowering &lowering, tensor::ReshapeOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor shape = lowering.tensor(op.getShape());
  std::optional<int64_t> rank = shape.sizes[0].constant();
  if (!rank || *rank > maxRank) {
    lowering.fail(op) << ": its rank must be static, and at most " << maxRank;
    return {};
  }
  if (shape.hasLeafIn(Place::Device))
    shape = own(emitter, std::move(shape), Place::Host);
  Indices sizes;
  for (int64_t d = 0; d < *rank; ++d)
    sizes.push_back(Index::of(
        emitter.resize(read(emitter, shape, Index(d))[0], emitter.i64, true)));
  Tensor source = lowering.consume(op.getSource());
  Index before = product(source.sizes);
  Index after = product(checkedSizes(emitter, sizes));
  emitter.require(emitter.compare(Predicate::eq, before, after),
                  "cannot reshape {} elements into {}", {before, after});
  return reshapeContiguous(lowering, op, std::move(source), sizes);
}

/// The slice that `op` names, without its dropped dimensions.
template <typename SliceOp>
static Tensor sliceOf(Lowering &lowering, SliceOp op, const Tensor &whole) {
  Emitter &emitter = lowering.emitter;
  Indices offsets = lowering.indices(op.getMixedOffsets());
  Indices sizes = checkedSizes(emitter, lowering.indices(op.getMixedSizes()));
  Indices strides = lowering.indices(op.getMixedStrides());
  SmallVector<Access> coordinates;
  SmallVector<size_t> kept;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (size_t d = 0; d < whole.rank(); ++d) {
    Index span = (sizes[d] - 1) * strides[d];
    if (!span.constant() && strides[d] != 1)
      span = Index::of(
          emitter.intrinsic("smul.fix.sat", {emitter.value(sizes[d] - 1),
                                             emitter.value(strides[d]),
                                             emitter.zero(emitter.i32)}));
    Value fits = emitter.compare(Predicate::ult, offsets[d], whole.sizes[d]);
    fits = emitter.both(fits, emitter.compare(Predicate::ult, offsets[d] + span,
                                              whole.sizes[d]));
    emitter.require(
        emitter.either(fits, emitter.compare(Predicate::eq, sizes[d], 0)),
        "a slice of {} from {} by {} is out of bounds for dimension " +
            Twine(d) + ", of size {}",
        {sizes[d], offsets[d], strides[d], whole.sizes[d]});
    Access &access =
        coordinates.emplace_back(offsets[d], Indices(whole.rank()));
    access.strides[d] = strides[d];
    if (!dropped[d])
      kept.push_back(d);
  }
  return whole.view(sizes, coordinates).pick(kept);
}

/// A copy of `source` if it reads `target`, which is about to be updated.
static Tensor detach(Emitter &emitter, Tensor source, const Tensor &target) {
  if (source.sharesBufferWith(target))
    return own(emitter, std::move(source));
  return source;
}

static Tensor lowerInsertSlice(Lowering &lowering, tensor::InsertSliceOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor result = lowering.consume(op.getDest());
  Tensor source = detach(emitter, lowering.consume(op.getSource()), result);
  std::optional<bool> isShared = findEarlyWrite(op);
  bool isInArgument = isShared && result.isMemory() &&
                      result.leaves[0].buffer->ownership == Ownership::Borrowed;
  if (!isInArgument)
    result = own(emitter, std::move(result));
  Tensor slice = sliceOf(lowering, op, result);
  for (auto [d, size] : llvm::enumerate(slice.sizes))
    lowering.expectSize(source, d, size, "the inserted tensor");
  if (isInArgument)
    keepOldEntries(emitter, slice, *isShared);
  assign(emitter, slice, source);
  return result;
}

static Tensor lowerInsert(Lowering &lowering, tensor::InsertOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor result = own(emitter, lowering.consume(op.getDest()));
  Indices position = lowering.indices(op.getIndices());
  checkBounds(emitter, result, position);
  Tensor element = result.pick({});
  element.leaves[0].access.offset = result.leaves[0].access.at(position);
  assign(emitter, element, lowering.tensor(op.getScalar()));
  return result;
}

static Tensor lowerPad(Lowering &lowering, tensor::PadOp op) {
  Emitter &emitter = lowering.emitter;
  Tensor source = lowering.tensor(op.getSource());
  Indices low = lowering.indices(op.getMixedLowPad());
  Indices high = lowering.indices(op.getMixedHighPad());
  Indices sizes;
  for (size_t d = 0; d < source.rank(); ++d) {
    for (const Index &amount : {low[d], high[d]})
      emitter.require(emitter.compare(Predicate::ule, amount, maxElements),
                      "cannot pad by {}", amount);
    sizes.push_back(low[d] + source.sizes[d] + high[d]);
  }
  Tensor result = allocate(emitter, source.element, sizes);
  // Each dimension in turn gives up its two borders, which leaves the source.
  Tensor inner = result, padding = generate(lowering, op, result.sizes);
  for (size_t d = 0; d < source.rank(); ++d) {
    Index end = low[d] + source.sizes[d];
    assign(emitter, inner.slice(d, 0, low[d]), padding.slice(d, 0, low[d]));
    assign(emitter, inner.slice(d, end, high[d]),
           padding.slice(d, end, high[d]));
    inner = inner.slice(d, low[d], source.sizes[d]);
    padding = padding.slice(d, low[d], source.sizes[d]);
  }
  assign(emitter, inner, source);
  return result;
}

static Tensor lowerConcat(Lowering &lowering, tensor::ConcatOp op) {
  Emitter &emitter = lowering.emitter;
  size_t along = op.getDim();
  Indices sizes = lowering.tensor(op.getInputs()[0]).sizes;
  sizes[along] = 0;
  for (Value input : op.getInputs())
    sizes[along] =
        emitter.atom(sizes[along]) + lowering.tensor(input).sizes[along];
  Tensor result = allocate(emitter, op.getType().getElementType(), sizes);
  Index begin = 0;
  for (auto [number, input] : llvm::enumerate(op.getInputs())) {
    Tensor part = lowering.tensor(input);
    for (size_t d = 0; d < sizes.size(); ++d)
      if (d != along)
        lowering.expectSize(part, d, sizes[d], "operand " + Twine(number));
    assign(emitter, result.slice(along, begin, part.sizes[along]), part);
    begin = emitter.atom(begin) + part.sizes[along];
  }
  return result;
}

static Tensor lowerBitcast(Lowering &lowering, tensor::BitcastOp op) {
  Tensor source = lowering.tensor(op.getSource());
  Type element = op.getType().getElementType();
  return Tensor::map(
      element, source.sizes, source, 0,
      [&emitter = lowering.emitter, element](ArrayRef<Value> bits) {
        return emitter.make<LLVM::BitcastOp>(registerType(element), bits[0]);
      });
}

static Value lowerDim(Lowering &lowering, tensor::DimOp op) {
  Emitter &emitter = lowering.emitter;
  Indices sizes = lowering.tensor(op.getSource()).sizes;
  Index dimension = lowering.index(op.getIndex());
  std::optional<int64_t> known = dimension.constant();
  if (known && *known >= 0 && *known < std::ssize(sizes))
    return emitter.value(sizes[*known]);
  emitter.require(emitter.compare(Predicate::ult, dimension, std::ssize(sizes)),
                  "a tensor of rank {} has no dimension {}",
                  {std::ssize(sizes), dimension});
  return emitter.load(emitter.array(sizes), emitter.i64, dimension);
}

static Value lowerExtract(Lowering &lowering, tensor::ExtractOp op) {
  Tensor source = lowering.tensor(op.getTensor());
  Indices position = lowering.indices(op.getIndices());
  checkBounds(lowering.emitter, source, position);
  return read(lowering.emitter, source, position)[0];
}

static std::optional<Tensor> lowerToTensor(Lowering &lowering, Operation *op) {
  auto with = [&](auto *lower) {
    return [&lowering, lower](auto typed) { return lower(lowering, typed); };
  };
  return llvm::TypeSwitch<Operation *, std::optional<Tensor>>(op)
      .Case<arith::ConstantOp>(with(lowerConstant))
      .Case<tensor::BitcastOp>(with(lowerBitcast))
      .Case<tensor::CollapseShapeOp>(with(lowerCollapse))
      .Case<tensor::ConcatOp>(with(lowerConcat))
      .Case<tensor::ExpandShapeOp>(with(lowerExpand))
      .Case<tensor::FromElementsOp>(with(lowerFromElements))
      .Case<tensor::InsertOp>(with(lowerInsert))
      .Case<tensor::InsertSliceOp>(with(lowerInsertSlice))
      .Case<tensor::PadOp>(with(lowerPad))
      .Case<tensor::ReshapeOp>(with(lowerReshape))
      .Case([&](tensor::CastOp cast) {
        return lowering.tensor(cast.getSource());
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        Tensor source = lowering.tensor(slice.getSource());
        for (size_t d = 0; d < source.rank(); ++d)
          if (!takesWholeDimension(slice, d))
            source.markAsPart();
        return sliceOf(lowering, slice, source);
      })
      .Case([&](tensor::EmptyOp empty) {
        // Zeros make a run repeatable, and cost nothing unless they are read.
        Type element = empty.getType().getElementType();
        Indices sizes =
            declaredSizes(lowering, empty.getType(), empty.getDynamicSizes());
        return Tensor::splat(element, sizes,
                             lowering.emitter.zero(registerType(element)));
      })
      .Case([&](tensor::SplatOp splat) {
        Indices sizes =
            declaredSizes(lowering, splat.getType(), splat.getDynamicSizes());
        return lowering.tensor(splat.getInput()).view(sizes, {});
      })
      .Case([&](tensor::GenerateOp generated) {
        return generate(lowering, generated,
                        declaredSizes(lowering, generated.getType(),
                                      generated.getDynamicExtents()));
      })
      .Default(std::nullopt);
}

bool lowerTensorOp(Lowering &lowering, Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    lowering.bind(dim, lowerDim(lowering, dim));
  } else if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    lowering.bind(extract, lowerExtract(lowering, extract));
  } else if (auto rank = dyn_cast<tensor::RankOp>(op)) {
    lowering.bind(rank, lowering.emitter.value(std::ssize(
                            lowering.tensor(rank.getTensor()).sizes)));
  } else if (std::optional<Tensor> result = lowerToTensor(lowering, op)) {
    lowering.bind(op->getResult(0), std::move(*result));
  } else {
    return false;
  }
  return true;
}

} // namespace serrate::lowering
