//===- ProgramCost.cpp - What a partitioned function costs ----------------===//

#include "Cost/ProgramCost.h"

#include "Analysis/AttentionPlan.h"
#include "Analysis/Contraction.h"
#include "Analysis/Flights.h"
#include "Cost/Memory.h"
#include "Layout/Exchange.h"

#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace serrate {

/// An exchange is costed pair by pair; past this many, that would take minutes.
static constexpr int64_t maxExchangePairs = int64_t{1} << 30;

static PerDevice totalBytes(ValueRange tensors, SizeAnalysis &sizes) {
  static const char identity = 0;
  auto parts = llvm::map_to_vector(
      tensors, [&](Value tensor) { return sizes.bytes(tensor); });
  return sizes.getArena().map(
      {&identity}, parts, {}, [](int64_t, ArrayRef<int64_t> numbers) {
        std::optional<int64_t> sum = 0;
        for (int64_t number : numbers)
          sum = sum ? llvm::checkedAdd(*sum, number) : std::nullopt;
        return sum;
      });
}

static PerDevice leavingBytes(PermuteOp op, SizeAnalysis &sizes) {
  layout::Axes from = toLayout(sizes.getMesh().get(op.getFrom()));
  layout::Axes to = toLayout(sizes.getMesh().get(op.getTo()));
  return sizes.getArena().map(
      {op.getFrom().getAsOpaquePointer(), op.getTo().getAsOpaquePointer()},
      {sizes.bytes(op.getInput())}, from,
      [&](int64_t device, ArrayRef<int64_t> bytes) {
        bool stays = layout::indexInGroup(from, device) ==
                     layout::indexInGroup(to, device);
        return stays ? 0 : bytes.front();
      });
}

static PerDevice leavingBytes(AllToAllOp op, SizeAnalysis &sizes) {
  Fact kept = sizes.get(op.getInput());
  kept[op.getSplitDim()] = sizes.get(op.getResult())[op.getSplitDim()];
  kept.push_back(sizes.getArena().constant(bytesPerElement(op.getType())));
  static const char identity = 0;
  return sizes.getArena().map(
      {&identity}, {sizes.bytes(op.getInput()), sizes.getArena().product(kept)},
      {}, [](int64_t, ArrayRef<int64_t> bytes) { return bytes[0] - bytes[1]; });
}

/// As `toLayoutCut`, but with equally long rows: 100 entries in 10 rows lie on
/// 4 devices as 30, 30, 30 and 10.
static layout::Cut fillEvenly(const DimCut &cut, int64_t size,
                              ArrayRef<int64_t> &numbers, SizeAnalysis &sizes) {
  layout::Cut even = toLayoutCut(cut, numbers);
  Count rows = cut.split.rows ? sizes.countRows(cut.split.rows) : Count();
  if (rows > 0 && !even.window && !even.fenceposts)
    even.window = {.rows = *rows, .scale = size, .divisor = *rows};
  return even;
}

static PerDevice leavingBytes(ExchangeOp op, SizeAnalysis &sizes) {
  const Mesh &mesh = sizes.getMesh();
  PerDeviceArena &arena = sizes.getArena();
  SmallVector<DimCut> from = op.getFrom(), to = op.getTo();
  SmallVector<OpFoldResult> shape = op.getMixedShape();

  auto operands = llvm::map_to_vector(
      shape, [&](OpFoldResult size) { return sizes.number(size); });
  if (!arena.product(operands))
    return nullptr;
  SmallVector<const void *> identity = {
      op.getSpreadAttr().getAsOpaquePointer()};
  int64_t pieces = 1;
  bool isJagged = false;
  for (const DimCut &cut : from)
    pieces *= getGroupSize(cut.split.axes);
  for (const DimCut &cut : llvm::concat<DimCut>(from, to)) {
    isJagged |= cut.split.rows && getGroupSize(cut.split.axes) > 1;
    identity.push_back(mesh.toAttr(cut.split).getAsOpaquePointer());
    identity.push_back(cut.window ? &mesh : nullptr);
    sizes.appendWindow(cut, operands);
  }
  auto isUniform = [](PerDevice number) {
    return number && number->values.size() == 1;
  };
  if (!llvm::all_of(operands, isUniform) ||
      pieces * mesh.getDeviceCount() > maxExchangePairs)
    return nullptr;

  std::vector<int64_t> sent;
  auto countAll = [&](ArrayRef<int64_t> numbers) {
    layout::Exchange exchange;
    exchange.shape = numbers.take_front(shape.size());
    numbers = numbers.drop_front(shape.size());
    for (auto [cut, size] : llvm::zip_equal(from, exchange.shape))
      exchange.from.push_back(fillEvenly(cut, size, numbers, sizes));
    for (auto [cut, size] : llvm::zip_equal(to, exchange.shape))
      exchange.to.push_back(fillEvenly(cut, size, numbers, sizes));
    if (op.getSpreadAttr())
      exchange.spread = toLayout(mesh.get(op.getSpreadAttr()));
    sent = exchange.elementsSent(mesh.getDeviceCount());
    arena.addWork(pieces * mesh.getDeviceCount() / 16);
  };
  layout::Axes everyDevice = {{1, mesh.getDeviceCount()}};
  PerDevice elements = arena.map(identity, operands, everyDevice,
                                 [&](int64_t device, ArrayRef<int64_t> all) {
                                   if (sent.empty())
                                     countAll(all);
                                   return sent[device];
                                 });
  if (isJagged)
    elements = arena.asEstimate(elements);
  return arena.product(
      {elements, arena.constant(bytesPerElement(op.getType()))});
}

/// Where pieces are uneven, an all-to-all is no share of its operand. So it
/// counts as an exchange does, by what leaves the device.
static CollectiveKind getCountedKind(CollectiveOpInterface op) {
  return isa<AllToAllOp>(op) ? CollectiveKind::Exchange : op.getKind();
}

/// The bytes that `getTrafficPerByte` is for.
static PerDevice payloadBytes(CollectiveOpInterface op, SizeAnalysis &sizes) {
  if (getGroupSize(op.getGroup()) == 1)
    return sizes.getArena().constant(0);
  switch (op.getKind()) {
  case CollectiveKind::AllReduce:
  case CollectiveKind::ReduceScatter:
  case CollectiveKind::AllGather:
    return totalBytes(op.getPayload(), sizes);
  case CollectiveKind::AllToAll:
    return leavingBytes(cast<AllToAllOp>(*op), sizes);
  case CollectiveKind::Permute:
    return leavingBytes(cast<PermuteOp>(*op), sizes);
  case CollectiveKind::Exchange:
    return leavingBytes(cast<ExchangeOp>(*op), sizes);
  case CollectiveKind::Route:
    return sizes.getArena().asEstimate(totalBytes(op.getPayload(), sizes));
  }
  llvm_unreachable("unknown collective");
}

/// An attention's rows are taken to be evenly filled.
static PerDevice getExtent(Operation *op, Extent extent, SizeAnalysis &sizes) {
  PerDevice size = sizes.get(extent.tensor)[extent.dim];
  auto jagged = dyn_cast<AttentionOp>(op);
  if (!jagged || extent.tensor != jagged.getWidth())
    return size;
  Attention attention(jagged);
  Value tokens = attention.findDim(attention.isJagged('k') ? 'K' : 'Q').first;
  static const char identity = 0;
  return sizes.getArena().map(
      {&identity},
      {size, sizes.get(tokens)[0], sizes.get(attention.offsets)[0]}, {},
      [](int64_t, ArrayRef<int64_t> numbers) {
        int64_t rows = std::max<int64_t>(numbers[2] - 1, 1);
        return std::min(numbers[0], (numbers[1] + rows - 1) / rows);
      });
}

static PerDevice evaluate(Operation *op, const Volume &volume,
                          SizeAnalysis &sizes) {
  Fact factors{volume.factor < 0x1p63 ? sizes.getArena().constant(
                                            static_cast<int64_t>(volume.factor))
                                      : nullptr};
  for (Extent extent : volume.extents)
    factors.push_back(getExtent(op, extent, sizes));
  PerDevice all = sizes.getArena().product(factors);
  auto fused = dyn_cast<AttentionOp>(op);
  if (!fused || fused.getOffsets())
    return all;
  Attention attention(fused);
  if (!AttentionPlan(attention).isCausal(attention))
    return all;
  auto sizeOf = [&](char letter) {
    auto [tensor, dim] = attention.findDim(letter);
    return sizes.get(tensor)[dim];
  };
  auto firstOf = [&](StringRef letter) {
    for (const Lettered &read : attention.reads)
      if (OpFoldResult first = findFirstPosition(read);
          first && read.letters == letter)
        return sizes.number(first);
    return PerDevice();
  };
  static const char identity = 0;
  return sizes.getArena().map(
      {&identity}, {all, sizeOf('q'), sizeOf('k'), firstOf("q"), firstOf("k")},
      {}, [](int64_t, ArrayRef<int64_t> n) {
        if (n[0] == 0 || n[3] < n[4])
          return n[0];
        return n[0] / n[1] / n[2] *
               AttentionPlan::countCausalScores(n[1], n[2], n[3] - n[4]);
      });
}

/// Each call of the host's BLAS rearranges its operands and its result, which
/// is most of the time of a thin product.
static double countPackedElements(linalg::LinalgOp op, const GemmPlan &gemm,
                                  StorageAnalysis::SizeOf sizeOf) {
  double elements = countElements(op->getResult(0)).evaluate(sizeOf);
  double calls = countPoints(op, gemm.peeled).evaluate(sizeOf);
  for (auto [input, map] : llvm::zip(gemm.inputs, op.getIndexingMapsArray())) {
    // What all calls share, as a convolution's weights, stays in the cache.
    constexpr double cachedShare = 0.25;
    bool isShared = llvm::none_of(
        gemm.peeled, [&](size_t loop) { return map.isFunctionOfDim(loop); });
    elements += countPoints(op, input.layout).evaluate(sizeOf) *
                (isShared ? 1 + (calls - 1) * cachedShare : calls);
  }
  return elements;
}

/// Notes what one run of an op computes. A collective, too, may copy its data.
static Figure meterComputation(Operation *op, const CostModel &model,
                               const StorageAnalysis &storage,
                               SizeAnalysis &sizes, Tally &tally) {
  bool isKnown = true;
  auto largest = [&](PerDevice number) {
    isKnown &= number != nullptr;
    return number ? static_cast<double>(number->largest) : 0;
  };
  auto sizeOf = [&](Extent each) {
    return largest(getExtent(op, each, sizes));
  };
  Workload work = storage.getWorkload(op, sizeOf);
  Computation computation{.bytes = work.bytes,
                          .elementwiseFlops = work.instructions,
                          .launches = work.kernels};
  for (const Volume &products : countMultiplyAdds(op)) {
    PerDevice multiplyAdds = evaluate(op, products, sizes);
    tally.addRuns(op, multiplyAdds, 1);
    computation.flops += 2 * largest(multiplyAdds);
    computation.element = getElementTypeOrSelf(op->getOperand(0));
  }
  if (auto product = dyn_cast<linalg::LinalgOp>(op);
      product && computation.flops > 0) {
    // A product that is not for BLAS, such as one of integers, is among the
    // instructions too. The host runs it so, and a GPU has kernels for it.
    const GemmPlan *gemm = storage.getGemmPlan(op);
    if (!gemm)
      (model.isForHost() ? computation.flops : computation.elementwiseFlops) =
          0;
    else if (model.isForHost())
      computation.elementwiseFlops +=
          hostPackingFlops * countPackedElements(product, *gemm, sizeOf);
  }
  Figure seconds =
      isKnown ? Figure(model.compute(computation).seconds()) : std::nullopt;
  tally.addSeconds(seconds);
  return seconds;
}

/// The first device on which the weighted sum is largest, and that sum.
template <typename Weight>
static std::pair<int64_t, Weight>
findBusiest(const llvm::MapVector<PerDevice, Weight> &terms, int64_t devices) {
  Weight common{};
  SmallVector<std::pair<PerDevice, Weight>> varying;
  for (auto [amount, weight] : terms) {
    if (amount->values.size() == 1)
      common += weight * amount->largest;
    else
      varying.emplace_back(amount, weight);
  }

  std::pair<int64_t, Weight> busiest{0, common};
  for (int64_t device = 0; device < devices && !varying.empty(); ++device) {
    Weight sum = common;
    for (auto [amount, weight] : varying)
      sum += weight * amount->on(device);
    if (busiest.second < sum)
      busiest = {device, sum};
  }
  return busiest;
}

static Figure countFlops(const Tally &tally, int64_t devices) {
  llvm::MapVector<PerDevice, double> terms;
  for (auto [run, count] : tally.runs) {
    auto [op, multiplyAdds] = run;
    if (isa<CollectiveOpInterface>(op))
      continue;
    if (!multiplyAdds || !count)
      return std::nullopt;
    terms[multiplyAdds] += 2 * static_cast<double>(*count);
  }
  return findBusiest(terms, devices).second;
}

/// Whether the bytes are known, and few enough for `Traffic` to stay exact.
static bool isCountable(PerDevice payload, Count count, bool takesEstimates) {
  if (!payload || (payload->isEstimate && !takesEstimates))
    return false;
  return payload->largest == 0 ||
         (count &&
          static_cast<double>(payload->largest) * static_cast<double>(*count) <
              0x1p64);
}

using CollectiveCosts = llvm::MapVector<Operation *, CollectiveCost>;

/// Fills in one of the figures of bytes, and returns its total.
static Figure countBytes(const Tally &tally, int64_t devices,
                         Figure Communication::*figure,
                         CollectiveCosts &collectives) {
  using layout::Traffic;
  bool takesEstimates = figure == &Communication::expectedBytesSent;
  llvm::MapVector<PerDevice, Traffic> terms;
  SmallVector<std::tuple<Operation *, PerDevice, Traffic>> countable;
  bool isKnown = !tally.isPartial;
  for (auto [run, count] : tally.runs) {
    auto op = dyn_cast<CollectiveOpInterface>(run.first);
    if (op && isCountable(run.second, count, takesEstimates)) {
      Traffic weight =
          getTrafficPerByte(getCountedKind(op), getGroupSize(op.getGroup())) *
          count.value_or(0);
      terms[run.second] += weight;
      countable.emplace_back(op, run.second, weight);
    } else if (op) {
      collectives[op].communication.*figure = std::nullopt;
      isKnown = false;
    }
  }

  auto [device, total] = findBusiest(terms, devices);
  DenseMap<Operation *, Traffic> sent;
  for (auto [op, payload, weight] : countable)
    if (Figure &bytes = collectives[op].communication.*figure)
      bytes = std::round((sent[op] += weight * payload->on(device)).bytes());
  return isKnown ? Figure(std::round(total.bytes())) : std::nullopt;
}

static Figure plus(Figure a, Figure b) {
  return a && b ? Figure(*a + *b) : std::nullopt;
}

Communication &Communication::operator+=(const Communication &other) {
  bytesSent = plus(bytesSent, other.bytesSent);
  expectedBytesSent = plus(expectedBytesSent, other.expectedBytesSent);
  seconds = plus(seconds, other.seconds);
  return *this;
}

/// The time for which collectives run beside computing. `computing` has each
/// live op's least time for one run.
static double
countHiddenSeconds(const CollectiveCosts &collectives,
                   const DenseMap<Operation *, double> &computing) {
  llvm::MapVector<Block *, double> runs;
  for (const auto &[op, each] : collectives)
    if (Flights::takesOff(op) && each.count > 0 && each.communication.seconds)
      runs[op->getBlock()] = static_cast<double>(each.count.value_or(0));
  double hidden = 0;
  for (auto [block, count] : runs) {
    Flights flights;
    std::deque<double> ends;
    double now = 0, saved = 0;
    for (Operation &op : *block) {
      if (!computing.contains(&op) && op.getNextNode())
        continue;
      for (size_t landed = flights.landBefore(&op); landed > 0; --landed) {
        saved -= std::max(ends.front() - now, 0.0);
        now = std::max(now, ends.front());
        ends.pop_front();
      }
      now += computing.lookup(&op);
      if (!Flights::takesOff(&op))
        continue;
      double own =
          collectives.lookup(&op).communication.seconds.value_or(0) / count;
      ends.push_back(std::max(now, ends.empty() ? 0 : ends.back()) + own);
      saved += own;
    }
    hidden += std::max(saved, 0.0) * count;
  }
  return hidden;
}

ProgramCost countCosts(const CostModel &model, SizeAnalysis &sizes) {
  ProgramCost cost;
  DenseMap<Operation *, double> computing;
  cost.storage.add(sizes.getFunction());
  cost.tally = sizes.follow([&](Operation *op, Tally &tally) {
    if (auto collective = dyn_cast<CollectiveOpInterface>(op))
      tally.addRuns(op, payloadBytes(collective, sizes), 1);
    if (!cost.storage.isLive(op))
      return;
    double seconds =
        meterComputation(op, model, cost.storage, sizes, tally).value_or(0);
    double &least = computing.try_emplace(op, seconds).first->second;
    least = std::min(least, seconds);
  });
  const Tally &tally = cost.tally;
  FunctionOpInterface function = sizes.getFunction();
  cost.peakBytes = cost.expectedPeakBytes =
      peakBytes(function, cost.storage, tally);
  if (sizes.getArena().hasEstimates()) {
    Tally worst = tally;
    cost.peakBytes = followToWorstPeak(sizes, cost.storage, worst);
  }

  CollectiveCosts collectives;
  Communication &all = cost.communication;
  for (auto [run, count] : tally.runs) {
    auto op = dyn_cast<CollectiveOpInterface>(run.first);
    if (!op)
      continue;
    CollectiveCost &each = collectives.try_emplace(op, op).first->second;
    each.count = each.count && count ? llvm::checkedAdd(*each.count, *count)
                                     : std::nullopt;
    Figure seconds;
    if (PerDevice payload = run.second; payload && count)
      seconds = model
                    .collective(getCountedKind(op), op.getGroup(),
                                static_cast<double>(payload->largest))
                    .seconds() *
                static_cast<double>(*count);
    each.communication.seconds = plus(each.communication.seconds, seconds);
    all.seconds = plus(all.seconds, seconds);
  }
  int64_t devices = sizes.getMesh().getDeviceCount();
  for (auto figure :
       {&Communication::bytesSent, &Communication::expectedBytesSent})
    all.*figure = countBytes(tally, devices, figure, collectives);
  llvm::append_range(cost.collectives, llvm::make_second_range(collectives));

  if (tally.isPartial) {
    all.seconds = std::nullopt;
    return cost;
  }
  cost.contractionFlops = countFlops(tally, devices);
  cost.computeSeconds = tally.seconds;
  cost.seconds = plus(cost.computeSeconds, all.seconds);
  if (cost.seconds) {
    // The host's cores do the sending too.
    cost.hiddenSeconds =
        model.isForHost() ? 0 : countHiddenSeconds(collectives, computing);
    *cost.seconds -= cost.hiddenSeconds.value_or(0);
  }
  return cost;
}

} // namespace serrate
