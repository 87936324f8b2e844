//===- Tally.cpp - What happens in one execution --------------------------===//

#include "Analysis/SizeAnalysis.h"
#include "IR/ControlFlow.h"
#include "IR/HostOp.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate {

void Tally::addRuns(Operation *op, PerDevice amount, Count times) {
  Count &total = runs.try_emplace({op, amount}, 0).first->second;
  total = total && times ? llvm::checkedAdd(*total, *times) : std::nullopt;
}

void Tally::addSeconds(Figure more) {
  seconds = seconds && more ? Figure(*seconds + *more) : std::nullopt;
}

void Tally::Bounds::merge(Bounds other) {
  largest = largest && other.largest ? std::max(largest, other.largest)
                                     : std::nullopt;
  if (exact != other.exact)
    exact = nullptr;
}

template <typename Key>
static void addBounds(DenseMap<Key, Tally::Bounds> &known, const Key &key,
                      Tally::Bounds bounds) {
  known.try_emplace(key, bounds).first->second.merge(bounds);
}

void Tally::add(const Tally &other, Count times) {
  for (auto [key, count] : other.runs)
    addRuns(key.first, key.second,
            count && times ? llvm::checkedMul(*count, *times) : std::nullopt);
  if (other.seconds != 0)
    addSeconds(other.seconds && times
                   ? Figure(*other.seconds * static_cast<double>(*times))
                   : std::nullopt);
  for (auto [tensor, bytes] : other.sizes)
    addBounds(sizes, tensor, bytes);
  for (auto [dimension, size] : other.extents)
    addBounds(extents, dimension, size);
  isPartial |= other.isPartial;
}

size_t Tally::countUnknowns() const {
  return llvm::count_if(
             runs, [](auto run) { return !run.first.second || !run.second; }) +
         llvm::count_if(extents,
                        [](auto size) { return !size.second.largest; }) +
         (seconds ? 0 : 1);
}

using Facts = std::vector<Fact>;

/// Forgets in `facts` whatever `other` does not confirm. True if any was lost.
static bool keepCommon(Facts &facts, const Facts &other) {
  bool changed = false;
  for (auto [fact, otherFact] : llvm::zip(facts, other))
    for (auto [number, otherNumber] : llvm::zip(fact, otherFact))
      if (number && number != otherNumber) {
        number = nullptr;
        changed = true;
      }
  return changed;
}

/// A loop is first visited once, knowing only what all its iterations share.
/// If that leaves a cost unknown it is followed iteration by iteration, for as
/// long as the budget lasts.
class ControlFlowWalker {
public:
  ControlFlowWalker(SizeAnalysis &sizes, Meter meter)
      : sizes(sizes), meter(meter) {}

  /// Returns what is known of the terminator's operands.
  Facts visit(Block &block, Tally &tally) {
    llvm::SaveAndRestore nested(depth, depth + 1);
    for (Value argument : block.getArguments())
      recordSize(argument, tally);
    for (Operation &op : block) {
      ++steps;
      visit(&op, tally);
      if (meter)
        meter(&op, tally);
      for (Value result : op.getResults())
        recordSize(result, tally);
    }
    return block.empty() ? Facts() : get(block.back().getOperands());
  }

  /// For regions that run in ways that are not known.
  void visitAnyOrder(Region &region, Tally &tally) {
    for (Block &block : region) {
      for (Value argument : block.getArguments())
        sizes.forget(argument);
      Tally inner;
      visit(block, inner);
      // The body of an op such as a pad is part of that op's time.
      if (Operation *owner = region.getParentOp();
          !isControlFlow(owner) && !isa<FunctionOpInterface>(owner))
        inner.seconds = 0;
      tally.add(inner, std::nullopt);
    }
  }

private:
  static constexpr int64_t maxSteps = 2'000'000;
  static constexpr int64_t tableEntriesPerStep = 16;

  /// A tally, with what is known of the results.
  struct CallTally {
    Tally tally;
    Facts results;
  };

  static CallTally unfollowed() {
    CallTally outcome;
    outcome.tally.isPartial = true;
    return outcome;
  }

  bool hasBudget() const {
    return steps + sizes.getArena().work() / tableEntriesPerStep < maxSteps;
  }

  Facts get(ValueRange values) {
    Facts facts;
    for (Value value : values)
      facts.push_back(sizes.get(value));
    return facts;
  }

  void set(ValueRange values, const Facts &facts) {
    for (auto [value, fact] : llvm::zip(values, facts))
      sizes.set(value, fact);
  }

  /// What the types alone say.
  Facts forget(ValueRange values) {
    for (Value value : values)
      sizes.forget(value);
    return get(values);
  }

  Facts visit(Block &block, const Facts &arguments, Tally &tally) {
    set(block.getArguments(), arguments);
    return visit(block, tally);
  }

  static Tally::Bounds boundsOf(PerDevice size) {
    return {size ? Count(size->largest) : std::nullopt, size};
  }

  void recordSize(Value value, Tally &tally) {
    auto type = dyn_cast<TensorType>(value.getType());
    if (!type || type.hasStaticShape())
      return;
    addBounds(tally.sizes, value, boundsOf(sizes.bytes(value)));
    for (auto [dim, size] : llvm::enumerate(sizes.get(value)))
      if (!type.hasRank() || type.isDynamicDim(dim))
        addBounds(tally.extents, std::pair<Value, unsigned>(value, dim),
                  boundsOf(size));
  }

  /// Nothing if the order in which the op runs its regions is not known.
  std::optional<CallTally> tryToFollow(Operation *op) {
    if (auto call = dyn_cast<CallOpInterface>(op); call && !getHostOpNumber(op))
      return follow(call);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      return follow(loop);
    Rule rule;
    if (!isControlFlow(op) || failed(describeControlFlow(op, rule)))
      return std::nullopt;
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
      return isCounted(loop) ? std::optional(follow(loop)) : std::nullopt;
    auto branch = cast<RegionBranchOpInterface>(op);
    return isChoice(branch) ? std::optional(follow(branch)) : std::nullopt;
  }

  void visit(Operation *op, Tally &tally) {
    if (std::optional<CallTally> outcome = tryToFollow(op)) {
      forget(op->getResults());
      set(op->getResults(), outcome->results);
      for (Value result : op->getResults())
        sizes.refineByRelations(result, op->getOperands());
      tally.add(outcome->tally, 1);
      return;
    }

    sizes.evaluate(op);
    if (auto attention = dyn_cast<AttentionOp>(op);
        attention && attention.getWidth())
      addBounds(tally.extents,
                std::pair<Value, unsigned>(attention.getWidth(), 0),
                boundsOf(sizes.number(attention.getWidth())));
    if (!isa<linalg::LinalgOp, AttentionOp>(op))
      for (Region &region : op->getRegions())
        visitAnyOrder(region, tally);
  }

  /// Repeats `iteration` until `carried` holds only what none of them changes,
  /// and returns the tally of the last.
  Tally settle(Facts &carried, ValueRange arguments,
               function_ref<Facts(Tally &)> iteration) {
    // With nothing known one visit is enough, which bounds deeply nested loops.
    if (!hasBudget())
      carried = forget(arguments);
    Tally tally;
    while (keepCommon(carried, iteration(tally)))
      tally = Tally();
    return tally;
  }

  /// Whether each trip runs the loop's one body, and yields what the next trip
  /// takes, or what the loop returns.
  static bool isCounted(LoopLikeOpInterface loop) {
    size_t carried = loop.getRegionIterArgs().size();
    return loop->getNumRegions() == 1 && !loop->getRegion(0).empty() &&
           loop->getNumResults() == carried &&
           loop.getInits().size() == carried &&
           loop.getYieldedValues().size() == carried;
  }

  Count getBound(std::optional<OpFoldResult> bound) {
    return bound ? uniformValue(sizes.number(*bound)) : std::nullopt;
  }

  Count tripCount(LoopLikeOpInterface loop) {
    if (std::optional<APInt> trips = loop.getStaticTripCount();
        trips && trips->getActiveBits() < 64)
      return static_cast<int64_t>(trips->getZExtValue());
    Count first = getBound(loop.getSingleLowerBound());
    Count end = getBound(loop.getSingleUpperBound());
    Count step = getBound(loop.getSingleStep());
    auto scfLoop = dyn_cast<scf::ForOp>(*loop);
    if (!first || !end || !step || *step <= 0 ||
        (scfLoop && scfLoop.getUnsignedCmp() && (*first < 0 || *end < 0)))
      return std::nullopt;
    Count span = llvm::checkedSub(*end, *first);
    if (!span)
      return std::nullopt;
    return *span <= 0 ? 0 : (*span - 1) / *step + 1;
  }

  CallTally follow(LoopLikeOpInterface loop) {
    Count trips = tripCount(loop);
    CallTally summary{Tally(), get(loop.getInits())};
    if (trips == 0)
      return summary;

    Block &block = loop->getRegion(0).front();
    std::optional<Value> counter = loop.getSingleInductionVar();
    auto iterate = [&](PerDevice index, const Facts &carried, Tally &tally) {
      forget(block.getArguments());
      if (counter)
        sizes.set(*counter, {index});
      set(loop.getRegionIterArgs(), carried);
      visit(block, tally);
      return get(loop.getYieldedValues());
    };
    Tally body =
        settle(summary.results, loop.getRegionIterArgs(), [&](Tally &tally) {
          return iterate(nullptr, summary.results, tally);
        });
    summary.tally.add(body, trips);
    size_t unknowns = body.countUnknowns();
    if (!trips || *trips > maxSteps || unknowns == 0)
      return summary;

    Count first = getBound(loop.getSingleLowerBound());
    Count step = getBound(loop.getSingleStep());
    CallTally exact{Tally(), get(loop.getInits())};
    for (int64_t trip = 0; trip < *trips; ++trip) {
      if (!hasBudget() ||
          (trip == 1 && exact.tally.countUnknowns() >= unknowns))
        return summary;
      PerDevice index = first && step
                            ? sizes.getArena().constant(*first + trip * *step)
                            : nullptr;
      exact.results = iterate(index, exact.results, exact.tally);
    }
    return exact;
  }

  CallTally follow(scf::WhileOp loop) {
    // The condition comes first among the operands of its terminator.
    auto test = [&](const Facts &carried, Facts &passed, Tally &tally) {
      passed = visit(*loop.getBeforeBody(), carried, tally);
      Count condition = uniformValue(passed.front().front());
      passed.erase(passed.begin());
      return condition;
    };

    CallTally summary;
    Facts carried = get(loop.getInits());
    Tally body = settle(carried, loop.getBeforeArguments(), [&](Tally &tally) {
      test(carried, summary.results, tally);
      return visit(*loop.getAfterBody(), summary.results, tally);
    });
    summary.tally.add(body, std::nullopt);
    if (summary.tally.countUnknowns() == 0)
      return summary;

    CallTally exact;
    carried = get(loop.getInits());
    while (hasBudget()) {
      Count condition = test(carried, exact.results, exact.tally);
      if (!condition)
        break;
      if (*condition == 0)
        return exact;
      carried = visit(*loop.getAfterBody(), exact.results, exact.tally);
    }
    return summary;
  }

  /// Whether the op runs at most one of its regions, once.
  static bool isChoice(RegionBranchOpInterface branch) {
    return llvm::all_of(branch->getRegions(), [&](Region &region) {
      SmallVector<RegionSuccessor, 1> next;
      branch.getSuccessorRegions(region, next);
      return region.empty() || (next.size() == 1 && next[0].isParent());
    });
  }

  CallTally take(RegionBranchOpInterface branch, RegionSuccessor way) {
    CallTally outcome;
    Facts passed = get(branch.getEntrySuccessorOperands(way));
    if (Region *region = way.getSuccessor(); region && !region->empty()) {
      forget(region->getArguments());
      set(way.getSuccessorInputs(), passed);
      visit(region->front(), outcome.tally);
      RegionSuccessor exit(branch, branch->getResults());
      passed =
          get(cast<RegionBranchTerminatorOpInterface>(region->front().back())
                  .getSuccessorOperands(exit));
    }
    outcome.results = passed;
    return outcome;
  }

  CallTally follow(RegionBranchOpInterface branch) {
    SmallVector<Attribute> constants;
    bool isDecided = true;
    for (Value operand : branch->getOperands()) {
      Type type = operand.getType();
      PerDevice number = type.isIntOrIndex() ? sizes.number(operand) : nullptr;
      isDecided &= number != nullptr;
      Count value = uniformValue(number);
      constants.push_back(value ? IntegerAttr::get(type, *value) : nullptr);
    }
    SmallVector<RegionSuccessor, 2> ways;
    branch.getEntrySuccessorRegions(constants, ways);
    if (ways.size() == 1)
      return take(branch, ways[0]);

    CallTally either;
    Figure longest = 0;
    for (const RegionSuccessor &way : ways) {
      CallTally taken = take(branch, way);
      if (&way == ways.begin())
        either.results = taken.results;
      keepCommon(either.results, taken.results);
      either.tally.add(taken.tally, std::nullopt);
      longest = longest && taken.tally.seconds
                    ? std::max(longest, taken.tally.seconds)
                    : std::nullopt;
    }
    // Each device takes its own way, and the others wait for the slowest.
    if (isDecided && longest)
      either.tally.seconds = longest;
    return either;
  }

  CallTally follow(CallOpInterface call) {
    auto callee = dyn_cast_if_present<FunctionOpInterface>(
        call.resolveCallableInTable(&symbols));
    if (!callee || depth > maxCallDepth ||
        llvm::is_contained(callStack, callee))
      return unfollowed();
    if (callee.isExternal())
      return CallTally();

    Facts arguments = hasBudget() ? get(call.getArgOperands())
                                  : forget(callee.getArguments());
    auto [known, isNew] = calls.try_emplace({callee.getOperation(), arguments});
    CallTally &outcome = known->second;
    if (isNew) {
      callStack.push_back(callee);
      if (Region &body = callee.getFunctionBody(); body.hasOneBlock())
        outcome.results = visit(body.front(), arguments, outcome.tally);
      else
        visitAnyOrder(body, outcome.tally);
      callStack.pop_back();
    }
    return outcome;
  }

  SizeAnalysis &sizes;
  Meter meter;
  int64_t steps = 0;
  size_t depth = 0;
  SymbolTableCollection symbols;
  SmallVector<FunctionOpInterface> callStack;
  std::map<std::pair<Operation *, Facts>, CallTally> calls;
};

Tally SizeAnalysis::follow(Meter meter) {
  Tally tally;
  enter();
  ControlFlowWalker walker(*this, meter);
  if (Region &body = function.getFunctionBody(); body.hasOneBlock())
    walker.visit(body.front(), tally);
  else
    walker.visitAnyOrder(body, tally);
  return tally;
}

} // namespace serrate
