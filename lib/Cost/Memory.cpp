//===- Memory.cpp - The most bytes that are live at once ------------------===//

#include "Cost/Memory.h"

#include "Analysis/Flights.h"
#include "Layout/Scratch.h"
#include "serrate/IR/Ops.h"

#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

using namespace mlir;

namespace serrate {
namespace {

/// Plays a function's events with one set of sizes.
class MemoryReplay {
public:
  /// Is shown each event, with the bytes that it adds and the total then.
  using Observer = function_ref<void(const MemoryEvent &, double, double)>;

  MemoryReplay(const StorageAnalysis &storage, const Tally &tally,
               std::optional<int64_t> device)
      : storage(storage), tally(tally), device(device),
        isKnown(!tally.isPartial) {}

  Figure ifKnown(double bytes) const {
    return isKnown ? Figure(bytes) : std::nullopt;
  }

  double bytesOf(const Volume &bytes) {
    return std::ceil(bytes.evaluate([&](Extent each) { return sizeOf(each); }));
  }
  double bytesOf(Value tensor) { return bytesOf(countBytes(tensor)); }

  /// Without the arguments, which are the caller's, and without constants.
  double play(Operation *function, Observer observe = nullptr) {
    llvm::SaveAndRestore nested(depth, depth + 1);
    double live = 0, peak = 0;
    for (const MemoryEvent &event : storage.getEvents(function)) {
      double lasting = 0, passing = 0;
      switch (event.kind) {
      case MemoryEvent::Kind::Allocate:
        lasting = bytesOf(storage.getBuffers()[event.buffer].bytes);
        break;
      case MemoryEvent::Kind::Free:
        lasting = -bytesOf(storage.getBuffers()[event.buffer].bytes);
        break;
      case MemoryEvent::Kind::Call:
        passing = ofCallee(event.op);
        break;
      case MemoryEvent::Kind::Communicate:
        (Flights::takesOff(event.op) ? lasting : passing) =
            scratchOf(cast<CollectiveOpInterface>(event.op));
        break;
      case MemoryEvent::Kind::Land:
        lasting = -scratchOf(cast<CollectiveOpInterface>(event.op));
        break;
      case MemoryEvent::Kind::Start:
        break;
      }
      live += lasting;
      peak = std::max(peak, live + passing);
      if (observe)
        observe(event, lasting + passing, live + passing);
    }
    return peak;
  }

private:
  double sizeOf(Extent extent) {
    // A tensor that the tally lacks is in code that never runs.
    bool isRanked = !isa<UnrankedTensorType>(extent.tensor.getType());
    Tally::Bounds size = isRanked
                             ? tally.extents.lookup({extent.tensor, extent.dim})
                             : tally.sizes.lookup(extent.tensor);
    Count count = device && size.exact ? size.exact->on(*device) : size.largest;
    isKnown &= count.has_value();
    auto number = static_cast<double>(count.value_or(0));
    return isRanked ? number
                    : number / static_cast<double>(
                                   bytesPerElement(extent.tensor.getType()));
  }

  double ofCallee(Operation *callee) {
    if (!callees.try_emplace(callee, 0).second || depth > maxCallDepth)
      return callees[callee];
    double peak = play(callee);
    return callees[callee] = peak;
  }

  /// What a collective needs between processes, where it needs the most.
  double scratchOf(CollectiveOpInterface op) {
    int64_t members = getGroupSize(op.getGroup());
    switch (op.getKind()) {
    case CollectiveKind::AllReduce: {
      layout::AllReduceScratch scratch(members);
      for (Value input : op.getPayload()) {
        auto bytes = static_cast<int64_t>(std::min(bytesOf(input), 0x1p62));
        if (cast<TensorType>(input.getType()).hasStaticShape())
          scratch.add(bytes);
        else
          scratch.addAtMost(bytes);
      }
      return static_cast<double>(scratch.getBytes());
    }
    case CollectiveKind::ReduceScatter:
      return static_cast<double>(members) * bytesOf(op->getResult(0));
    case CollectiveKind::AllGather:
    case CollectiveKind::AllToAll:
    case CollectiveKind::Permute:
    case CollectiveKind::Exchange:
    case CollectiveKind::Route:
      return 0;
    }
    llvm_unreachable("unknown collective");
  }

  const StorageAnalysis &storage;
  const Tally &tally;
  std::optional<int64_t> device;
  bool isKnown;
  size_t depth = 0;
  DenseMap<Operation *, double> callees;
};

} // namespace

Figure peakBytes(FunctionOpInterface function, const StorageAnalysis &storage,
                 const Tally &tally, std::optional<int64_t> device) {
  MemoryReplay replay(storage, tally, device);
  double bytes = replay.play(function);
  for (Value argument : function.getArguments())
    if (isa<TensorType>(argument.getType()))
      bytes += replay.bytesOf(argument);
  for (const PlannedBuffer &buffer : storage.getBuffers())
    if (buffer.isResident)
      bytes += replay.bytesOf(buffer.bytes);
  return replay.ifKnown(bytes);
}

Figure followToWorstPeak(SizeAnalysis &sizes, const StorageAnalysis &storage,
                         Tally &tally) {
  Figure even = peakBytes(sizes.getFunction(), storage, tally);
  if (!even || !sizes.getArena().hasEstimates())
    return even;
  Tally fullest = sizes.followFullestShards();
  Figure most = peakBytes(sizes.getFunction(), storage, fullest);
  if (most && most <= even)
    return even;
  tally = std::move(fullest);
  return most;
}

std::optional<MemoryTrace> traceMemory(FunctionOpInterface function,
                                       const StorageAnalysis &storage,
                                       const Tally &tally) {
  MemoryReplay replay(storage, tally, std::nullopt);
  MemoryTrace trace;
  double resident = 0;
  for (const PlannedBuffer &buffer : storage.getBuffers()) {
    if (!buffer.isResident)
      continue;
    trace.liveAtPeak.emplace_back(buffer.maker, replay.bytesOf(buffer.bytes));
    resident += trace.liveAtPeak.back().second;
  }

  double peak = replay.play(function);
  Operation *current = nullptr;
  std::map<unsigned, double> live;
  llvm::SmallMapVector<Operation *, double, 4> scratches;
  bool hasPeaked = false;
  replay.play(function, [&](const MemoryEvent &event, double added,
                            double total) {
    if (event.kind == MemoryEvent::Kind::Start)
      current = event.op;
    else if (event.kind == MemoryEvent::Kind::Free)
      live.erase(event.buffer);
    else if (event.kind == MemoryEvent::Kind::Land)
      scratches.erase(event.op);
    if (added <= 0)
      return;
    if (trace.steps.empty() || trace.steps.back().first != current)
      trace.steps.emplace_back(current, 0);
    double &step = trace.steps.back().second;
    step = std::max(step, resident + total);
    bool passes = false;
    if (event.kind == MemoryEvent::Kind::Allocate)
      live[event.buffer] = added;
    else if (Flights::takesOff(event.op))
      scratches[event.op] = added;
    else
      passes = true;
    if (total < peak || std::exchange(hasPeaked, true))
      return;
    for (auto [buffer, bytes] : live)
      trace.liveAtPeak.emplace_back(storage.getBuffers()[buffer].maker, bytes);
    llvm::append_range(trace.liveAtPeak, scratches);
    if (passes)
      trace.liveAtPeak.emplace_back(current, added);
  });
  return replay.ifKnown(peak) ? std::optional(std::move(trace)) : std::nullopt;
}

} // namespace serrate
