//===- Selection.cpp - Reductions that pick one of their terms ------------===//

#include "Analysis/Selection.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace serrate {

/// The operands of which an op returns one; none for other ops.
static ValueRange getCandidates(Operation *op) {
  if (isa_and_nonnull<arith::SelectOp>(op))
    return op->getOperands().drop_front();
  if (isa_and_nonnull<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
                      arith::MinNumFOp, arith::MaxSIOp, arith::MinSIOp>(op))
    return op->getOperands();
  return {};
}

bool Selection::findTerms(Block &body) {
  for (auto [accumulator, result] : llvm::zip(accumulators, yielded)) {
    llvm::SetVector<Value> candidates;
    candidates.insert(result);
    SmallVector<Value> leaves;
    for (size_t next = 0; next < candidates.size(); ++next) {
      Value value = candidates[next];
      ValueRange sources = value.getParentBlock() == &body
                               ? getCandidates(value.getDefiningOp())
                               : ValueRange();
      candidates.insert_range(sources);
      if (sources.empty() && value != accumulator)
        leaves.push_back(value);
    }
    if (leaves.size() != 1 || result.getType().isInteger(1) ||
        llvm::is_contained(terms, leaves[0]))
      return false;
    terms.push_back(leaves[0]);
  }
  return true;
}

bool Selection::findSteps(Block &body) {
  // Which output a value is a candidate for; -1 for a condition.
  DenseMap<Value, int> outputs;
  for (auto [index, accumulator, term] : llvm::enumerate(accumulators, terms))
    outputs[accumulator] = outputs[term] = static_cast<int>(index);
  if (outputs.size() != 2 * terms.size())
    return false;
  auto isKnown = [&](Value value) { return outputs.contains(value); };
  for (Operation &op : body.without_terminator()) {
    bool isTerm = op.getNumResults() == 1 && isKnown(op.getResult(0));
    bool isStep = !isTerm && op.getNumOperands() >= 2 &&
                  llvm::all_of(op.getOperands(), isKnown);
    int output = isStep ? outputs[op.getOperands().back()] : 0;
    isStep =
        isStep && outputs[op.getOperand(op.getNumOperands() - 2)] == output;
    auto integers = dyn_cast<arith::CmpIOp>(op);
    if (isStep && output >= 0 && !getCandidates(&op).empty()) {
      outputs[op.getResult(0)] = output;
    } else if (isStep &&
               (output < 0 ? isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp,
                                 arith::SelectOp>(op)
                           : isa<arith::CmpFOp>(op) ||
                                 (integers && integers.getPredicate() <=
                                                  arith::CmpIPredicate::sge))) {
      outputs[op.getResult(0)] = -1;
    } else {
      // Anything else belongs to the terms, and must not see running values.
      if (op.getNumRegions() != 0 ||
          llvm::any_of(op.getOperands(), [&](Value operand) {
            return isKnown(operand) && !llvm::is_contained(terms, operand);
          }))
        return false;
      continue;
    }
    steps.push_back(&op);
  }
  return llvm::all_of(yielded, isKnown);
}

static double evaluateStep(Operation *op, ArrayRef<double> operands) {
  APFloat a(operands[0]), b(operands[1]);
  auto integer = [](double value) {
    return APInt(64, static_cast<uint64_t>(value));
  };
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return applyCmpPredicate(compare.getPredicate(), a, b) ? 1 : 0;
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return applyCmpPredicate(compare.getPredicate(), integer(operands[0]),
                             integer(operands[1]))
               ? 1
               : 0;
  if (isa<arith::SelectOp>(op))
    return operands[operands[0] != 0 ? 1 : 2];
  switch (*getCombiner(op)) {
  case Combiner::Xor:
    return operands[0] != operands[1] ? 1 : 0;
  case Combiner::Max:
  case Combiner::Or:
    return llvm::maximum(a, b).convertToDouble();
  case Combiner::MaxNum:
    return llvm::maxnum(a, b).convertToDouble();
  case Combiner::MinNum:
    return llvm::minnum(a, b).convertToDouble();
  default:
    return llvm::minimum(a, b).convertToDouble();
  }
}

Selection::State Selection::evaluate(const State &running,
                                     const State &term) const {
  llvm::SmallDenseMap<Value, double, 32> values;
  for (size_t index = 0; index < terms.size(); ++index) {
    values[accumulators[index]] = running[index];
    values[terms[index]] = term[index];
  }
  auto valueOf = [&](Value value) { return values.at(value); };
  for (Operation *step : steps)
    values[step->getResult(0)] = evaluateStep(
        step, llvm::map_to_vector<3>(step->getOperands(), valueOf));
  return llvm::map_to_vector<2>(yielded, valueOf);
}

bool Selection::isMergeable() const {
  std::vector<State> states{{}};
  for (Value term : terms) {
    SmallVector<double> samples{1, 2, 3};
    if (isa<FloatType>(term.getType()))
      samples.push_back(NAN);
    std::vector<State> longer;
    for (const State &state : states)
      for (double sample : samples)
        longer.emplace_back(state).push_back(sample);
    states = longer;
  }
  auto same = [](const State &a, const State &b) {
    return llvm::equal(a, b, [](double x, double y) {
      return x == y || (std::isnan(x) && std::isnan(y));
    });
  };
  // A selection makes one of these states from any two of them.
  std::vector<size_t> table;
  for (const State &a : states) {
    for (const State &b : states) {
      State ab = evaluate(a, b);
      table.push_back(
          llvm::find_if(states, [&](const State &s) { return same(s, ab); }) -
          states.begin());
      if (table.back() == states.size())
        return false;
    }
  }
  auto join = [&](size_t a, size_t b) { return table[a * states.size() + b]; };
  // Every device starts from the initial value, so meeting it again must change
  // nothing; and terms may be combined among themselves first.
  for (size_t a = 0; a < states.size(); ++a) {
    for (size_t b = 0; b < states.size(); ++b) {
      if (join(a, a) != a || join(join(a, b), a) != join(a, b))
        return false;
      for (size_t c = 0; c < states.size(); ++c)
        if (join(join(a, b), c) != join(a, join(b, c)))
          return false;
    }
  }
  return true;
}

std::optional<Selection> Selection::match(linalg::LinalgOp op) {
  constexpr unsigned maxOutputs = 2;
  Block &body = *op.getBlock();
  Selection found;
  llvm::append_range(found.accumulators, op.getRegionOutputArgs());
  llvm::append_range(found.yielded, body.getTerminator()->getOperands());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (found.yielded.size() > maxOutputs ||
      !llvm::all_equal(ArrayRef(maps).take_back(found.yielded.size())) ||
      !found.findTerms(body) || !found.findSteps(body) || !found.isMergeable())
    return std::nullopt;
  return found;
}

ValueRange Selection::merge(OpEmitter &emit, ValueRange pieces,
                            ValueRange inits) const {
  unsigned rank = cast<ShapedType>(pieces[0].getType()).getRank();
  AffineMap all = emit.builder.getMultiDimIdentityMap(rank);
  SmallVector<AffineMap> maps(pieces.size(), all);
  maps.append(inits.size(), all.dropResult(0));
  SmallVector<utils::IteratorType> iterators(rank,
                                             utils::IteratorType::parallel);
  iterators[0] = utils::IteratorType::reduction;
  auto buildBody = [&](OpBuilder &builder, Location loc, ValueRange arguments) {
    IRMapping mapping;
    mapping.map(terms, arguments.take_front(terms.size()));
    mapping.map(accumulators, arguments.drop_front(terms.size()));
    for (Operation *step : steps)
      builder.clone(*step, mapping);
    linalg::YieldOp::create(builder, loc,
                            llvm::map_to_vector(yielded, [&](Value value) {
                              return mapping.lookup(value);
                            }));
  };
  return emit
      .create<linalg::GenericOp>(inits.getTypes(), pieces, inits, maps,
                                 iterators, buildBody)
      .getResults();
}

} // namespace serrate
