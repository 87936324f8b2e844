//===- Tally.cpp - What happens in one execution --------------------------===//

#include "Analysis/SizeAnalysis.h"
#include "IR/HostOp.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"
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
      if (!isa<RegionBranchOpInterface, FunctionOpInterface>(
              region.getParentOp()))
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

  void recordSize(Value value, Tally &tally) {
    auto type = dyn_cast<TensorType>(value.getType());
    if (!type || type.hasStaticShape())
      return;
    auto boundsOf = [](PerDevice size) {
      return Tally::Bounds{size ? Count(size->largest) : std::nullopt, size};
    };
    addBounds(tally.sizes, value, boundsOf(sizes.bytes(value)));
    for (auto [dim, size] : llvm::enumerate(sizes.get(value)))
      if (!type.hasRank() || type.isDynamicDim(dim))
        addBounds(tally.extents, std::pair<Value, unsigned>(value, dim),
                  boundsOf(size));
  }

  void visit(Operation *op, Tally &tally) {
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp, CallOpInterface>(op) &&
        !getHostOpNumber(op)) {
      CallTally outcome =
          llvm::TypeSwitch<Operation *, CallTally>(op)
              .Case<scf::ForOp, scf::WhileOp, scf::IfOp, CallOpInterface>(
                  [&](auto control) { return follow(control); });
      forget(op->getResults());
      set(op->getResults(), outcome.results);
      for (Value result : op->getResults())
        sizes.refineByRelations(result, op->getOperands());
      tally.add(outcome.tally, 1);
      return;
    }

    sizes.evaluate(op);
    if (!isa<linalg::LinalgOp>(op))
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

  Count tripCount(scf::ForOp loop) {
    Count first = uniformValue(sizes.number(loop.getLowerBound()));
    Count end = uniformValue(sizes.number(loop.getUpperBound()));
    Count step = uniformValue(sizes.number(loop.getStep()));
    if (!first || !end || !step || *step <= 0 ||
        (loop.getUnsignedCmp() && (*first < 0 || *end < 0)))
      return std::nullopt;
    Count span = llvm::checkedSub(*end, *first);
    if (!span)
      return std::nullopt;
    return *span <= 0 ? 0 : (*span - 1) / *step + 1;
  }

  CallTally follow(scf::ForOp loop) {
    Count trips = tripCount(loop);
    CallTally summary{Tally(), get(loop.getInitArgs())};
    if (trips == 0)
      return summary;

    auto iterate = [&](PerDevice index, const Facts &carried, Tally &tally) {
      sizes.set(loop.getInductionVar(), {index});
      set(loop.getRegionIterArgs(), carried);
      return visit(*loop.getBody(), tally);
    };
    Tally body =
        settle(summary.results, loop.getRegionIterArgs(), [&](Tally &tally) {
          return iterate(nullptr, summary.results, tally);
        });
    summary.tally.add(body, trips);
    size_t unknowns = body.countUnknowns();
    if (!trips || *trips > maxSteps || unknowns == 0)
      return summary;

    int64_t first = *uniformValue(sizes.number(loop.getLowerBound()));
    int64_t step = *uniformValue(sizes.number(loop.getStep()));
    CallTally exact{Tally(), get(loop.getInitArgs())};
    for (int64_t trip = 0; trip < *trips; ++trip) {
      if (!hasBudget() ||
          (trip == 1 && exact.tally.countUnknowns() >= unknowns))
        return summary;
      exact.results = iterate(sizes.getArena().constant(first + trip * step),
                              exact.results, exact.tally);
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

  CallTally follow(scf::IfOp branch) {
    auto take = [&](Region &region) {
      CallTally outcome;
      if (!region.empty())
        outcome.results = visit(region.front(), outcome.tally);
      return outcome;
    };
    if (Count condition = uniformValue(sizes.number(branch.getCondition())))
      return take(*condition ? branch.getThenRegion() : branch.getElseRegion());

    CallTally first = take(branch.getThenRegion());
    CallTally second = take(branch.getElseRegion());
    CallTally either{Tally(), first.results};
    keepCommon(either.results, second.results);
    either.tally.add(first.tally, std::nullopt);
    either.tally.add(second.tally, std::nullopt);
    PerDevice taken = sizes.number(branch.getCondition());
    if (taken && first.tally.seconds && second.tally.seconds)
      either.tally.seconds =
          std::max(first.tally.seconds, second.tally.seconds);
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
