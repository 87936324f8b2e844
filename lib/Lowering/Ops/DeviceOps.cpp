//===- DeviceOps.cpp - Coordinates, ranges and collectives ----------------===//

#include "Analysis/Flights.h"
#include "Lowering/Core/Lowering.h"
#include "Lowering/Ops/RoutedRows.h"

#include "serrate/IR/Ops.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace serrate::lowering {

static_assert(int(Combiner::Sum) == SERRATE_SUM &&
                  int(Combiner::Xor) == SERRATE_XOR,
              "the dialect and the runtime number their combiners alike");

SerrateElementType floatTypeCode(Type element) {
  if (isHalf(element))
    return element.isF16() ? SERRATE_F16 : SERRATE_BF16;
  return element.isF32() ? SERRATE_F32 : SERRATE_F64;
}

SerrateElementType elementTypeCode(Lowering &lowering, Operation *op,
                                   Type element) {
  if (isa<FloatType>(element))
    return floatTypeCode(element);
  for (auto [width, code] :
       {std::pair(1U, SERRATE_I1), std::pair(8U, SERRATE_I8),
        std::pair(16U, SERRATE_I16), std::pair(32U, SERRATE_I32),
        std::pair(64U, SERRATE_I64)})
    if (registerType(element).isInteger(width))
      return code;
  lowering.fail(op) << " on " << element;
  return SERRATE_I8;
}

namespace {

/// The lowering of one op. It keeps the operands alive until the call.
class DeviceCall {
public:
  DeviceCall(Lowering &lowering, Operation *op, Mesh mesh)
      : lowering(lowering), emitter(lowering.emitter), mesh(std::move(mesh)),
        op(op) {}

  void lower(CoordinateOp coordinate);
  void lower(ShardRangeOp range);
  void lower(AllReduceOp reduce);
  void lower(ReduceScatterOp scatter);
  void lower(AllGatherOp gather);
  void lower(AllToAllOp transpose);
  void lower(PermuteOp permute);
  void lower(ExchangeOp exchange);
  void lower(RouteOp route);

private:
  Value number(const Index &index) { return emitter.value(index); }
  Value code(int64_t value) { return emitter.integer(emitter.i32, value); }
  void call(StringRef collective, ValueRange operands);
  Value axisList(ArrayAttr axes);
  Value cutList(ArrayRef<DimCut> cuts);
  /// The size of this device's chunk.
  Index chunkOf(const Index &size, ArrayAttr axes);
  std::pair<Value, Value> rangeOf(const Index &size, Value cut);
  Tensor allocateResult(Value result, Type element, const Indices &sizes);
  template <typename OpT>
  void prepare(OpT collective);
  /// Fails at run time unless both have `shape`, but for the given chunks.
  void expectShapes(const Indices &shape, ArrayAttr axes,
                    std::optional<size_t> inputChunk,
                    std::optional<size_t> outputChunk);

  Lowering &lowering;
  Emitter &emitter;
  Mesh mesh;
  Operation *op;
  Tensor input, output;
  SmallVector<Tensor, 0> held;
};

} // namespace

static void appendAxes(Indices &entries, ArrayRef<Axis> axes) {
  entries.push_back(std::ssize(axes));
  for (Axis axis : axes)
    entries.append({axis.stride, axis.size});
}

void DeviceCall::call(StringRef collective, ValueRange operands) {
  if (Flights::takesOff(op)) {
    emitter.callExternal("serrate_overlap_next", {}, emitter.context);
    lowering.buffersInFlight = held;
    lowering.buffersInFlight.append({input, output});
  }
  StringRef prefix =
      emitter.home == Place::Device ? "serrate_cuda_" : "serrate_";
  emitter.callRuntime(prefix + collective, operands);
}

Value DeviceCall::axisList(ArrayAttr axes) {
  Indices entries;
  appendAxes(entries, axes ? mesh.get(axes) : SmallVector<Axis>());
  return emitter.array(entries);
}

Value DeviceCall::cutList(ArrayRef<DimCut> cuts) {
  Indices entries;
  for (const DimCut &cut : cuts) {
    Indices fields(SERRATE_CUT_AXES);
    fields[SERRATE_CUT_FLAGS] =
        (cut.split.fenceposts ? SERRATE_CUT_IS_FENCEPOSTS : 0) +
        (cut.window ? SERRATE_CUT_HAS_WINDOW : 0) +
        (cut.split.owners.empty() ? 0 : SERRATE_CUT_HAS_OWNERS);
    if (cut.counts) {
      Tensor &counts = held.emplace_back(
          contiguous(emitter, lowering.tensor(cut.counts), Place::Host));
      lowering.expectSize(counts, 0, getGroupSize(cut.split.axes),
                          "the counts");
      fields[SERRATE_CUT_COUNTS] = Index::of(emitter.make<LLVM::PtrToIntOp>(
          emitter.i64, addressOf(emitter, counts)));
    }
    if (const std::optional<Window> &window = cut.window) {
      fields[SERRATE_CUT_ROWS] = lowering.index(window->rows);
      fields[SERRATE_CUT_SCALE] = lowering.index(window->scale);
      fields[SERRATE_CUT_OFFSET] = lowering.index(window->offset);
      fields[SERRATE_CUT_HALO] = lowering.index(window->halo);
      Index divisor = fields[SERRATE_CUT_DIVISOR] =
          lowering.index(window->divisor);
      emitter.require(emitter.compare(Predicate::slt, 0, divisor),
                      "a window's divisor is {}, and must be positive",
                      divisor);
    }
    entries.append(fields);
    appendAxes(entries, cut.split.axes);
    if (!cut.split.owners.empty())
      entries.push_back(std::ssize(cut.split.owners));
    llvm::append_range(entries, cut.split.owners);
  }
  return emitter.array(entries);
}

std::pair<Value, Value> DeviceCall::rangeOf(const Index &size, Value cut) {
  emitter.require(emitter.compare(Predicate::sle, 0, size),
                  "a size is negative: {}", size);
  Value range = emitter.slots(2);
  emitter.callExternal("serrate_shard_range", {},
                       {emitter.context, number(size), cut, range});
  return {emitter.load(range, emitter.i64, 0),
          emitter.load(range, emitter.i64, 1)};
}

Index DeviceCall::chunkOf(const Index &size, ArrayAttr axes) {
  DimCut cut;
  cut.split.axes = llvm::to_vector<2>(mesh.get(axes));
  int64_t pieces = getGroupSize(cut.split.axes);
  if (std::optional<int64_t> known = size.constant();
      known && *known % pieces == 0)
    return *known / pieces;
  return Index::of(rangeOf(size, cutList(cut)).second);
}

Tensor DeviceCall::allocateResult(Value result, Type element,
                                  const Indices &sizes) {
  for (const Index &size : sizes)
    emitter.require(emitter.compare(Predicate::sle, 0, size),
                    "a size is negative: {}", size);
  Tensor made = allocate(emitter, element, sizes);
  lowering.bind(result, made);
  return made;
}

template <typename OpT>
void DeviceCall::prepare(OpT collective) {
  input = contiguous(emitter, lowering.tensor(collective.getInput()));
  output = allocateResult(collective, input.element,
                          lowering.indices(getMixedValues(
                              collective.getType().getShape(),
                              collective.getSizes(), op->getContext())));
}

void DeviceCall::expectShapes(const Indices &shape, ArrayAttr axes,
                              std::optional<size_t> inputChunk,
                              std::optional<size_t> outputChunk) {
  for (auto [d, size] : llvm::enumerate(shape)) {
    lowering.expectSize(input, d, d == inputChunk ? chunkOf(size, axes) : size,
                        "the operand");
    lowering.expectSize(
        output, d, d == outputChunk ? chunkOf(size, axes) : size, "the result");
  }
}

void DeviceCall::lower(CoordinateOp coordinate) {
  lowering.bind(coordinate, number(lowerCoordinate(
                                emitter, mesh.get(coordinate.getAxes()))));
}

void DeviceCall::lower(ShardRangeOp range) {
  auto [begin, length] =
      rangeOf(lowering.index(range.getSize()), cutList(range.getCut()));
  lowering.bind(range.getBegin(), begin);
  lowering.bind(range.getLength(), length);
}

void DeviceCall::lower(AllReduceOp reduce) {
  Indices descriptor;
  Values inputs, outputs;
  for (auto [source, result] :
       llvm::zip_equal(reduce.getInputs(), reduce.getOutputs())) {
    Tensor from = contiguous(emitter, lowering.consume(source));
    Tensor to =
        from.isExclusive() ? from : allocate(emitter, from.element, from.sizes);
    descriptor.append({product(from.sizes),
                       elementTypeCode(lowering, op, from.element),
                       static_cast<int64_t>(reduce.getCombiner())});
    inputs.push_back(addressOf(emitter, from));
    outputs.push_back(addressOf(emitter, to));
    held.append({from, to});
    lowering.bind(result, to);
  }
  call("all_reduce", {axisList(reduce.getAxes()), number(std::ssize(inputs)),
                      emitter.array(descriptor), emitter.pointerArray(inputs),
                      emitter.pointerArray(outputs)});
}

void DeviceCall::lower(ReduceScatterOp scatter) {
  prepare(scatter);
  Indices shape = input.sizes;
  expectShapes(shape, scatter.getAxes(), std::nullopt, scatter.getDim());
  call("reduce_scatter",
       {axisList(scatter.getAxes()),
        code(elementTypeCode(lowering, op, input.element)),
        code(static_cast<int64_t>(scatter.getCombiner())),
        number(std::ssize(shape)), emitter.array(shape),
        number(scatter.getDimAttr().getInt()), addressOf(emitter, input),
        addressOf(emitter, output)});
}

void DeviceCall::lower(AllGatherOp gather) {
  prepare(gather);
  Indices shape = output.sizes;
  expectShapes(shape, gather.getAxes(), gather.getDim(), std::nullopt);
  call("all_gather",
       {axisList(gather.getAxes()), number(elementBytes(input.element)),
        number(std::ssize(shape)), emitter.array(shape),
        number(gather.getDimAttr().getInt()), addressOf(emitter, input),
        addressOf(emitter, output)});
}

void DeviceCall::lower(AllToAllOp transpose) {
  prepare(transpose);
  int64_t joined = transpose.getConcatDimAttr().getInt();
  int64_t split = transpose.getSplitDimAttr().getInt();
  Indices shape = input.sizes;
  shape[joined] = output.sizes[joined];
  expectShapes(shape, transpose.getAxes(), joined, split);
  call("all_to_all",
       {axisList(transpose.getAxes()), number(elementBytes(input.element)),
        number(std::ssize(shape)), emitter.array(shape), number(joined),
        number(split), addressOf(emitter, input), addressOf(emitter, output)});
}

void DeviceCall::lower(PermuteOp permute) {
  prepare(permute);
  auto bytes = [&](const Tensor &tensor) {
    return number(product(tensor.sizes) * elementBytes(tensor.element));
  };
  call("permute", {axisList(permute.getFromAttr()),
                   axisList(permute.getToAttr()), addressOf(emitter, input),
                   bytes(input), addressOf(emitter, output), bytes(output)});
}

void DeviceCall::lower(ExchangeOp exchange) {
  prepare(exchange);
  Indices shape = lowering.indices(exchange.getMixedShape());
  SmallVector<DimCut> from = exchange.getFrom(), to = exchange.getTo();
  auto lengthOf = [&](const Index &size, const DimCut &cut) {
    return cut.split.isWhole() && !cut.window
               ? size
               : Index::of(rangeOf(size, cutList(cut)).second);
  };
  for (auto [d, size] : llvm::enumerate(shape)) {
    lowering.expectSize(input, d, lengthOf(size, from[d]), "the operand");
    lowering.expectSize(output, d, lengthOf(size, to[d]), "the result");
  }
  call("exchange",
       {number(elementBytes(input.element)), number(std::ssize(shape)),
        emitter.array(shape), cutList(from), cutList(to),
        axisList(exchange.getSpreadAttr()), addressOf(emitter, input),
        addressOf(emitter, output)});
}

void DeviceCall::lower(RouteOp route) {
  auto onHost = [&](Value counts) {
    Tensor all = contiguous(emitter, lowering.tensor(counts), Place::Host);
    lowering.expectSize(all, 0, getGroupSize(mesh.get(route.getAxes())),
                        "the counts");
    return all;
  };
  SmallVector<RoutedRows, 1> leaving, arriving;
  for (auto [at, result] : llvm::enumerate(route.getOutputs())) {
    Tensor from = contiguous(emitter, lowering.tensor(route.getInputs()[at]));
    Tensor to = allocateResult(result, from.element,
                               lowering.indices(route.getMixedSizes(at)));
    for (size_t d = 1; d < from.rank(); ++d)
      lowering.expectSize(to, d, from.sizes[d], "the result");
    leaving.push_back({from, onHost(route.getSent()[at])});
    arriving.push_back({to, onHost(route.getReceived()[at])});
  }
  auto send = [&](const RoutedRows &from, const RoutedRows &to) {
    call("route",
         {axisList(route.getAxes()),
          number(from.getWidth() * elementBytes(from.rows.element)),
          addressOf(emitter, from.counts), addressOf(emitter, from.rows),
          number(from.rows.sizes[0]), addressOf(emitter, to.counts),
          addressOf(emitter, to.rows), number(to.rows.sizes[0])});
  };
  if (leaving.size() == 1)
    return send(leaving[0], arriving[0]);
  RoutedRows from = allocateMessage(emitter, leaving);
  RoutedRows to = allocateMessage(emitter, arriving);
  packMessage(emitter, leaving, from);
  send(from, to);
  unpackMessage(emitter, arriving, to);
}

Index lowerCoordinate(Emitter &emitter, ArrayRef<Axis> axes) {
  Value device = emitter.callExternal("serrate_device_index", emitter.i64,
                                      emitter.context);
  Index result = 0;
  for (Axis axis : axes) {
    Value major =
        emitter.make<LLVM::UDivOp>(device, emitter.value(axis.stride));
    result =
        result * axis.size +
        Index::of(emitter.make<LLVM::URemOp>(major, emitter.value(axis.size)));
  }
  return result;
}

bool lowerDeviceOp(Lowering &lowering, Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<CoordinateOp, ShardRangeOp, AllReduceOp, ReduceScatterOp,
            AllGatherOp, AllToAllOp, PermuteOp, ExchangeOp, RouteOp>(
          [&](auto typed) {
            std::optional<Mesh> mesh = Mesh::lookup(op, typed.getMeshAttr());
            if (mesh)
              DeviceCall(lowering, op, *mesh).lower(typed);
            return mesh.has_value();
          })
      .Default(false);
}

} // namespace serrate::lowering
