//===- JaggedOps.cpp - Jagged ops as calls to the runtime's kernels -------===//
//
// The kernels check the offsets. The sizes that they take on trust are checked
// here.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Core/Lowering.h"
#include "Lowering/Cuda/Grid.h"

#include "serrate/IR/Ops.h"
#include "serrate/Runtime/Kernels.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace serrate::lowering {

static void callKernel(Emitter &emitter, StringRef op, ValueRange arguments) {
  if (emitter.home == Place::Host)
    return emitter.callRuntime("serrate_cpu_" + op, arguments);
  // An error in the data is reported later, so the runtime needs the location.
  Value where = emitter.locationText();
  emitter.callExternal(
      "serrate_cuda_set_location", {},
      {emitter.context,
       where ? where : emitter.make<LLVM::ZeroOp>(emitter.pointer)});
  emitter.callRuntime("serrate_cuda_" + op, arguments);
}

void checkOffsets(Emitter &emitter, const Tensor &offsets, const Index &total) {
  callKernel(emitter, "check_offsets",
             {addressOf(emitter, offsets), emitter.value(offsets.sizes[0]),
              emitter.value(elementBytes(offsets.element)), emitter.value(0),
              emitter.value(total), emitter.value(0)});
}

namespace {

/// Where a shard of offsets lies in the whole.
struct Origin {
  Index entry = 0;
  Index base = 0;
};

/// The lowering of one op. It keeps the operands alive until the call.
class KernelCall {
public:
  KernelCall(Lowering &lowering, Operation *op)
      : lowering(lowering), emitter(lowering.emitter), op(op) {}

  void lower(CumsumOp cumsum);
  void lower(CheckOffsetsOp check);
  void lower(JaggedToPaddedOp pad);
  void lower(PaddedToJaggedOp unpad);
  void lower(SegmentReduceOp reduce);
  void lower(PositionsOp positions);
  void lower(JaggedSelectOp select);
  void lower(JaggedConcatOp concat);

private:
  Tensor operand(Value source, size_t minRank, size_t maxRank = SIZE_MAX);
  Tensor offsetsOf(Value source);
  SmallVector<Tensor, 0> levelsOf(ValueRange sources);
  std::optional<Origin> originOf(Value offsets);
  Index limitOf(OpFoldResult width);
  Index totalOf(OpFoldResult total, Value source, const Tensor &offsets);
  /// Binds the op's result to it as well.
  Tensor allocateResult(Indices leading, ArrayRef<Index> trailing);

  void pass(Value value) { arguments.push_back(value); }
  void pass(const Index &number) { pass(emitter.value(number)); }
  void pass(const Tensor &tensor) {
    pass(tensor.element ? addressOf(emitter, tensor)
                        : emitter.make<LLVM::ZeroOp>(emitter.pointer));
  }
  /// As a count, then arrays of their addresses and of their sizes.
  void pass(const SmallVector<Tensor, 0> &levels);

  /// A tensor with no element type is passed as null.
  template <typename... Args>
  void call(const Args &...args) {
    (pass(args), ...);
    callKernel(emitter, op->getName().stripDialect(), arguments);
  }

  Lowering &lowering;
  Emitter &emitter;
  Operation *op;
  Values arguments;
};

} // namespace

static Index bytesOf(const Tensor &tensor) {
  return tensor.element ? elementBytes(tensor.element) : 8;
}

static ArrayRef<Index> after(const Tensor &tensor, size_t leading) {
  return ArrayRef(tensor.sizes).drop_front(leading);
}

/// The verifier could not check the rank of an unranked operand.
Tensor KernelCall::operand(Value source, size_t minRank, size_t maxRank) {
  if (!source)
    return {};
  Tensor tensor = lowering.tensor(source);
  if (tensor.rank() < minRank || tensor.rank() > maxRank) {
    lowering.fail(op) << ": an operand has rank " << tensor.rank();
    tensor = Tensor::splat(tensor.element, Indices(minRank, 1),
                           emitter.zero(registerType(tensor.element)));
  }
  return contiguous(emitter, std::move(tensor));
}

Tensor KernelCall::offsetsOf(Value source) {
  Tensor offsets = operand(source, 1, 1);
  emitter.require(emitter.compare(Predicate::slt, 0, offsets.sizes[0]),
                  "offsets must have at least one entry");
  return offsets;
}

SmallVector<Tensor, 0> KernelCall::levelsOf(ValueRange sources) {
  if (!llvm::all_equal(llvm::map_range(
          sources, [](Value source) { return getElementTypeOrSelf(source); })))
    lowering.fail(op) << ": its offsets differ in element type";
  return llvm::map_to_vector<0>(
      sources, [&](Value source) { return offsetsOf(source); });
}

/// A shard is checked before it is used, and the check says where it lies.
std::optional<Origin> KernelCall::originOf(Value offsets) {
  for (Operation *user : offsets.getUsers())
    if (auto check = dyn_cast<CheckOffsetsOp>(user);
        check && user->getBlock() == op->getBlock() &&
        user->isBeforeInBlock(op))
      return Origin{lowering.index(check.getOrigin()),
                    Index::of(lowering.scalar(check.getBase()))};
  return std::nullopt;
}

Index KernelCall::limitOf(OpFoldResult width) {
  if (!width)
    return SERRATE_UNLIMITED;
  Index limit = lowering.index(width);
  emitter.require(emitter.compare(Predicate::sle, 0, limit),
                  "a width is negative: {}", limit);
  return limit;
}

Index KernelCall::totalOf(OpFoldResult total, Value source,
                          const Tensor &offsets) {
  if (total) {
    Index given = lowering.index(total);
    emitter.require(emitter.compare(Predicate::sle, 0, given),
                    "the total is negative: {}", given);
    return given;
  }
  auto known = lowering.totals.find(source);
  if (known != lowering.totals.end() &&
      known->second.first->findAncestorOpInBlock(*op))
    return known->second.second;
  checkOffsets(emitter, offsets, SERRATE_UNLIMITED);
  Value last = read(emitter, offsets, offsets.sizes[0] - 1)[0];
  Index found = Index::of(emitter.resize(last, emitter.i64, true));
  if (emitter.home == Place::Device)
    lowering.totals[source] = {op->getBlock(), found};
  return found;
}

Tensor KernelCall::allocateResult(Indices leading, ArrayRef<Index> trailing) {
  llvm::append_range(leading, trailing);
  Tensor result = allocate(emitter, getElementTypeOrSelf(op->getResult(0)),
                           std::move(leading));
  lowering.bind(op->getResult(0), result);
  return result;
}

void KernelCall::pass(const SmallVector<Tensor, 0> &levels) {
  Values addresses;
  Indices counts;
  for (const Tensor &offsets : levels) {
    addresses.push_back(addressOf(emitter, offsets));
    counts.push_back(offsets.sizes[0]);
  }
  pass(Index(std::ssize(levels)));
  pass(emitter.pointerArray(addresses));
  pass(emitter.array(counts));
}

void KernelCall::lower(CumsumOp cumsum) {
  static_assert(int(CumsumKind::Complete) == SERRATE_CUMSUM_COMPLETE &&
                int(CumsumKind::Inclusive) == SERRATE_CUMSUM_INCLUSIVE &&
                int(CumsumKind::Exclusive) == SERRATE_CUMSUM_EXCLUSIVE);
  Tensor input = operand(cumsum.getInput(), 1, 2);
  Index rows = input.rank() == 2 ? input.sizes[0] : 1;
  Tensor bases = operand(cumsum.getBases(), 0);
  if (bases.element)
    emitter.require(emitter.compare(Predicate::eq, product(bases.sizes), rows),
                    "there are {} bases for {} rows",
                    {product(bases.sizes), rows});
  Indices origin(2);
  llvm::append_range(origin, lowering.indices(cumsum.getOrigin()));
  Indices sizes = input.sizes;
  sizes.back() = sizes.back() + (cumsum.getKind() == CumsumKind::Complete);
  call(Index(static_cast<int64_t>(cumsum.getKind())), input, rows,
       input.sizes.back(), bytesOf(input), bases, origin.end()[-2],
       origin.back(), allocateResult(sizes, {}));
}

void KernelCall::lower(CheckOffsetsOp check) {
  Tensor offsets = operand(check.getOffsets(), 1, 1);
  Index limit = check.getLimit() ? lowering.index(check.getLimit())
                                 : Index(SERRATE_UNLIMITED);
  call(offsets, offsets.sizes[0], bytesOf(offsets),
       lowering.scalar(check.getBase()), limit,
       lowering.scalar(check.getOrigin()));
}

void KernelCall::lower(JaggedToPaddedOp pad) {
  Tensor values = operand(pad.getValues(), 1);
  SmallVector<Tensor, 0> levels = levelsOf(pad.getOffsets());
  Indices leading{levels[0].sizes[0] - 1};
  for (OpFoldResult width : pad.getMixedWidths())
    leading.push_back(limitOf(width));
  Value padding = lowering.scalar(pad.getPadding());
  padding = emitter.make<LLVM::BitcastOp>(
      emitter.builder.getIntegerType(padding.getType().getIntOrFloatBitWidth()),
      padding);
  padding = emitter.resize(padding, emitter.i64, false);
  Value widths = emitter.array(ArrayRef(leading).drop_front());
  call(values, values.sizes[0], product(after(values, 1)), bytesOf(values),
       levels, widths, bytesOf(levels[0]), padding,
       allocateResult(leading, after(values, 1)));
}

void KernelCall::lower(PaddedToJaggedOp unpad) {
  SmallVector<Tensor, 0> levels = levelsOf(unpad.getOffsets());
  Tensor padded = operand(unpad.getPadded(), levels.size() + 1);
  lowering.expectSize(padded, 0, levels[0].sizes[0] - 1, "the padded tensor");
  Index total =
      totalOf(unpad.getMixedTotal(), unpad.getOffsets().back(), levels.back());
  ArrayRef<Index> inner = after(padded, levels.size() + 1);
  Value widths = emitter.array(after(padded, 1).take_front(levels.size()));
  call(padded, total, product(inner), bytesOf(padded), levels, widths,
       bytesOf(levels[0]), allocateResult({total}, inner));
}

void KernelCall::lower(SegmentReduceOp reduce) {
  constexpr std::array combiners{SERRATE_SUM, SERRATE_MAX, SERRATE_MIN,
                                 SERRATE_AVG};
  Tensor values = operand(reduce.getValues(), 1);
  Tensor offsets = offsetsOf(reduce.getOffsets());
  Index width = limitOf(reduce.getMixedWidth());
  call(Index(combiners[static_cast<size_t>(reduce.getKind())]),
       Index(elementTypeCode(lowering, op, values.element)), values,
       values.sizes[0], product(after(values, 1)), offsets, offsets.sizes[0],
       bytesOf(offsets), width,
       allocateResult({offsets.sizes[0] - 1}, after(values, 1)));
}

void KernelCall::lower(PositionsOp positions) {
  Tensor offsets = offsetsOf(positions.getOffsets());
  Index total =
      totalOf(positions.getMixedTotal(), positions.getOffsets(), offsets);
  Tensor result = allocateResult({total}, {});
  call(offsets, offsets.sizes[0], bytesOf(offsets), total, bytesOf(result),
       result);
}

/// Runs `check`, which writes nothing, on each of `count` entries.
static void checkEach(Emitter &emitter, const Index &count,
                      function_ref<void(const Index &)> check) {
  if (emitter.home == Place::Host)
    return emitter.loop(count, check);
  forEachThread(emitter, count, check);
}

/// The kernel would count the entries of a shard from zero.
static void checkRows(Emitter &emitter, const Tensor &rows, const Index &count,
                      const Origin &origin) {
  checkEach(emitter, rows.sizes[0], [&](const Index &at) {
    Index row = Index::of(
        emitter.resize(read(emitter, rows, at)[0], emitter.i64, true));
    emitter.require(
        emitter.compare(Predicate::ult, row, count),
        "entry {} of the selected rows is {}, but there are {} rows",
        {origin.entry + at, row, count});
  });
}

void KernelCall::lower(JaggedSelectOp select) {
  Tensor values = operand(select.getValues(), 1);
  Tensor offsets = offsetsOf(select.getOffsets());
  Tensor into = offsetsOf(select.getInto());
  Tensor rows = operand(select.getRows(), 1, 1);
  Tensor starts = operand(select.getStarts(), 1, 1);
  if (rows.element)
    lowering.expectSize(rows, 0, into.sizes[0] - 1, "the rows");
  else
    lowering.expectSize(into, 0, offsets.sizes[0], "the new offsets");
  if (starts.element)
    lowering.expectSize(starts, 0, into.sizes[0] - 1, "the starts");
  if (std::optional<Origin> origin = originOf(select.getInto());
      origin && rows.element)
    checkRows(emitter, rows, offsets.sizes[0] - 1, *origin);
  Index width = limitOf(select.getMixedWidth());
  Index total = totalOf(select.getMixedTotal(), select.getInto(), into);
  call(values, values.sizes[0], product(after(values, 1)), bytesOf(values),
       offsets, offsets.sizes[0], bytesOf(offsets), rows, bytesOf(rows), starts,
       bytesOf(starts), width, into, into.sizes[0], bytesOf(into), total,
       allocateResult({total}, after(values, 1)));
}

/// Fails unless the third offsets count the rows of the other two together.
static void checkJoinedOffsets(Emitter &emitter, ArrayRef<Tensor> offsets,
                               const Origin &origin) {
  auto entries = [&](const Index &at) {
    return llvm::map_to_vector(read(emitter, offsets, at), [&](Value entry) {
      return Index::of(emitter.resize(entry, emitter.i64, true));
    });
  };
  checkEach(emitter, offsets[0].sizes[0], [&](const Index &at) {
    auto start = entries(0), here = entries(at);
    Index joined = here[0] - start[0] + here[1] - start[1];
    emitter.require(
        emitter.compare(Predicate::eq, here[2], joined),
        "entry {} of the new offsets is {}, but the rows add up to {}",
        {origin.entry + at, origin.base + here[2], origin.base + joined});
  });
}

void KernelCall::lower(JaggedConcatOp concat) {
  Tensor first = operand(concat.getFirst(), 1);
  Tensor second = operand(concat.getSecond(), first.rank(), first.rank());
  for (size_t d = 1; d < first.rank(); ++d)
    lowering.expectSize(second, d, first.sizes[d], "the second values");
  SmallVector<Tensor, 0> offsets = levelsOf(
      {concat.getFirstOffsets(), concat.getSecondOffsets(), concat.getInto()});
  Index count = offsets[0].sizes[0];
  lowering.expectSize(offsets[1], 0, count, "the second offsets");
  lowering.expectSize(offsets[2], 0, count, "the new offsets");
  // Bad offsets are the better message, but those of shards are checked by now.
  std::optional<Origin> origin = originOf(concat.getInto());
  if (origin)
    checkJoinedOffsets(emitter, offsets, *origin);
  Index total = totalOf(concat.getMixedTotal(), concat.getInto(), offsets[2]);
  call(first, first.sizes[0], offsets[0], second, second.sizes[0], offsets[1],
       count, bytesOf(offsets[0]), product(after(first, 1)), bytesOf(first),
       total, allocateResult({total}, after(first, 1)));
  if (!origin)
    checkJoinedOffsets(emitter, offsets, {});
}

bool lowerJaggedOp(Lowering &lowering, Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<CumsumOp, CheckOffsetsOp, JaggedToPaddedOp, PaddedToJaggedOp,
            SegmentReduceOp, PositionsOp, JaggedSelectOp, JaggedConcatOp>(
          [&](auto typed) {
            KernelCall(lowering, op).lower(typed);
            return true;
          })
      .Default(false);
}

} // namespace serrate::lowering
