//===- Overlap.cpp - Collectives that start early and end late ------------===//

#include "Transforms/Overlap.h"

#include "Analysis/Contraction.h"
#include "Analysis/Flights.h"
#include "IR/Builders.h"

using namespace mlir;

namespace serrate {

/// Zero unless the op is a contraction that takes longer than its launch.
static double estimateContraction(Operation *op, SizeAnalysis &sizes,
                                  const CostModel &model) {
  Computation computation{.launches = 0};
  for (const Volume &products : countMultiplyAdds(op)) {
    computation.element = getElementTypeOrSelf(op->getOperand(0));
    computation.flops += 2 * products.evaluate([&](Extent extent) {
      return sizes.getPlannedSize(extent);
    });
  }
  double seconds =
      computation.flops > 0 ? model.compute(computation).seconds() : 0;
  return seconds > model.getHardware().launchOverhead ? seconds : 0;
}

namespace {

class Overlapper {
public:
  Overlapper(Agenda &agenda, const CostModel &model)
      : agenda(agenda), model(model), idleSeconds(agenda.size()),
        contractionsBefore(agenda.size() + 1), isBarrier(agenda.size()) {
    for (size_t at = 0; at < agenda.size(); ++at) {
      Operation *op = agenda[at];
      isBarrier[at] = groundsFlights(op) || isa<RouteOp>(op);
      bool contracts = !isBarrier[at] && isContraction(op);
      contractionsBefore[at + 1] = contractionsBefore[at] + (contracts ? 1 : 0);
      if (contracts)
        idleSeconds[at] = estimateContraction(op, agenda.sizes, model);
    }
    // One that has no contraction between its operand and its use must be
    // awaited at once, and so must all that are before it in the queue.
    for (size_t at = 0; at < agenda.size(); ++at)
      if (isa<CollectiveOpInterface>(agenda[at]))
        isBarrier[at] = isBarrier[at] ||
                        contractionsBefore[findStart(at, 0).earliest] ==
                            contractionsBefore[agenda.findFirstUse(agenda[at])];
  }

  size_t run(bool onlyAsks) {
    size_t marked = 0;
    for (size_t at = 0; at < agenda.size(); ++at) {
      if (!isBarrier[at] && isa<CollectiveOpInterface>(agenda[at])) {
        if (!overlap(at, onlyAsks))
          isBarrier[at] = true;
        else if (++marked; onlyAsks)
          break;
      }
      if (isBarrier[at])
        floor = at + 1;
    }
    return marked;
  }

private:
  /// So that no weight is gathered long before its use.
  static constexpr size_t maxContractions = 8;

  Agenda::Start findStart(size_t at, size_t from) const {
    // Sizes that the data gives may rely on the checks before them.
    Operation *op = agenda[at];
    if (llvm::any_of(op->getOperandTypes(), isDynamicTensor) ||
        llvm::any_of(op->getResultTypes(), isDynamicTensor))
      return {at, {op}};
    return agenda.findStart(op, from);
  }

  bool overlap(size_t at, bool onlyAsks) {
    auto op = cast<CollectiveOpInterface>(agenda[at]);
    double input = agenda.bytesOf(op->getOperands()),
           output = agenda.bytesOf(op->getResults());
    // A reduction has scratch memory of at most its operand's size.
    double held = isa<AllReduceOp, ReduceScatterOp>(op) ? 2 * input : input;
    double left = model
                      .collective(op.getKind(), op.getGroup(),
                                  agenda.bytesOf(op.getPayload()))
                      .seconds();
    SmallVector<size_t> beside;
    // Returns whether the flight may grow by the op with this number.
    auto passes = [&](size_t other, double bytes) {
      if (left <= 0 || beside.size() == maxContractions ||
          !agenda.hasRoom(other, other + 1, bytes))
        return false;
      if (idleSeconds[other] > 0) {
        beside.push_back(other);
        left -= idleSeconds[other];
      }
      return true;
    };
    // To end late costs nothing if the result is not needed yet.
    size_t end = at + 1, use = agenda.findFirstUse(op);
    for (size_t next = at + 1; next < use && !isBarrier[next] &&
                               isNear(at, next) && passes(next, held);
         ++next)
      end = !beside.empty() && beside.back() == next ? next + 1 : end;
    Agenda::Start start = findStart(at, floor);
    size_t begin = at;
    for (size_t next = at; next-- > start.earliest && isNear(next, at) &&
                           passes(next, held + output);)
      begin = !beside.empty() && beside.back() == next ? next : begin;
    if (beside.empty() || onlyAsks)
      return !beside.empty();

    for (size_t other : beside)
      idleSeconds[other] = other == beside.back() ? std::max(-left, 0.0) : 0;
    agenda.takeRoom(begin, at, held + output);
    agenda.takeRoom(at + 1, end, held);
    if (begin < at) {
      agenda.moveUp(start, agenda[begin]);
      floor = begin;
    }
    op->setDiscardableAttr(
        inFlightAttrName,
        Builder(op).getI64IntegerAttr(static_cast<int64_t>(
            contractionsBefore[end] - contractionsBefore[begin])));
    return true;
  }

  bool isNear(size_t first, size_t last) const {
    return contractionsBefore[last] - contractionsBefore[first] <=
           2 * maxContractions;
  }

  Agenda &agenda;
  const CostModel &model;
  /// By op: its time in which the network has nothing to do yet.
  std::vector<double> idleSeconds;
  std::vector<size_t> contractionsBefore;
  std::vector<bool> isBarrier;
  /// No collective moves above this, so those that move keep their order.
  size_t floor = 0;
};

} // namespace

size_t overlapCollectives(Agenda &agenda, const CostModel &model,
                          bool onlyAsks) {
  return Overlapper(agenda, model).run(onlyAsks);
}

} // namespace serrate
