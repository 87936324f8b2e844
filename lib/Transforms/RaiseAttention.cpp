//===- RaiseAttention.cpp - From terms and exits to attention ops ---------===//

#include "Transforms/WrittenAttention.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

using Kind = ScoreTerm::Kind;

void collectTerms(const ScoreTerm *term, ScoreTerms &terms) {
  if (!term || terms.contains(term))
    return;
  for (const ScoreTerm *input : term->inputs)
    collectTerms(input, terms);
  terms.insert(term);
}

static OpFoldResult getSize(OpEmitter &emit, const ScoreTerm &seed,
                            char letter) {
  for (const Lettered &factor : seed.factors)
    if (letter != '_' && factor.has(letter))
      return tensor::getMixedSize(
          emit.builder, emit.loc, factor.tensor,
          static_cast<int64_t>(factor.letters.find(letter)));
  return emit.index(1);
}

namespace {

/// The exits that become one op, at the place of the first.
class ExitGroup {
public:
  ExitGroup(const ScoreTerm &seed, const ScoreExit &first)
      : seed(seed), place(first.result.tensor.getDefiningOp()),
        isForward(isOfForwardPass(first)) {
    collectTerms(&seed, terms);
    add(first);
  }

  /// Adds the exit if all that it reads can be had in time.
  bool tryToAdd(const ScoreExit &exit) {
    // Whoever cuts a program in two needs the forward pass without a gradient.
    if (isOfForwardPass(exit) != isForward || !hoistInputs(exit))
      return false;
    add(exit);
    return true;
  }

  WrittenAttention::Raised build(bool skips) {
    OpBuilder builder(place);
    OpEmitter emit(builder, place->getLoc());
    Region region;
    body = &region.emplaceBlock();
    OpBuilder inBody(builder.getContext());
    inBody.setInsertionPointToEnd(body);
    OpEmitter inner(inBody, emit.loc);
    for (const ScoreTerm *term : terms)
      if (term->kind == Kind::Score) {
        parts.factors.append(term->factors);
        entries[term] =
            body->addArgument(getElementTypeOrSelf(term->of.tensor), emit.loc);
      }
    for (const ScoreTerm *term : terms) {
      Value entry = buildEntry(*term, emit, inner);
      entries[term] = entry;
    }

    SmallVector<Value> weights, replaced;
    for (const ScoreExit *exit : exits) {
      if (exit->value.tensor)
        parts.values.push_back(exit->value);
      parts.results.push_back(exit->result);
      replaced.push_back(exit->result.tensor);
      Value weight = entries[exit->weight];
      weights.push_back(exit->sumsKeys
                            ? inner.create<AcrossKeysOp>(Combiner::Sum, weight)
                            : weight);
    }
    inner.create<WeightsOp>(weights);
    for (Operation &step : llvm::make_early_inc_range(llvm::reverse(*body)))
      if (isOpTriviallyDead(&step))
        step.erase();
    parts.skips = skips;
    AttentionOp op = parts.build(emit, ValueRange(replaced).getTypes());
    op.getRegion().takeBody(region);
    return {op, replaced};
  }

private:
  bool isOfForwardPass(const ScoreExit &exit) const {
    ScoreTerms own;
    collectTerms(exit.weight, own);
    return exit.result.has('q') &&
           llvm::none_of(own, [&](const ScoreTerm *term) {
             return term->kind == Kind::Score && term != &seed;
           });
  }

  void add(const ScoreExit &exit) {
    // Those that have values come first.
    auto *others = llvm::find_if(
        exits, [](const ScoreExit *each) { return !each->value.tensor; });
    exits.insert(exit.value.tensor ? others : exits.end(), &exit);
    collectTerms(exit.weight, terms);
  }

  /// Moves only ops that sum nothing. So no exit, of this attention or of
  /// another, comes to depend on itself.
  bool hoistInputs(const ScoreExit &exit) {
    ScoreTerms own;
    collectTerms(exit.weight, own);
    SetVector<Value> needed;
    if (exit.value.tensor)
      needed.insert(exit.value.tensor);
    for (const ScoreTerm *term : own) {
      for (const Lettered &factor : term->factors)
        needed.insert(factor.tensor);
      if (term->kind == Kind::Read && !getSplatValue(term->of.tensor))
        needed.insert(term->of.tensor);
      if (!term->op)
        continue;
      getUsedValuesDefinedAbove(term->op->getRegions(), needed);
      for (Value operand : term->op->getOperands())
        if (!isa<TensorType>(operand.getType()))
          needed.insert(operand);
    }
    SetVector<Operation *> late;
    for (size_t at = 0; at < needed.size(); ++at) {
      Operation *op = needed[at].getDefiningOp();
      if (!op || op->getBlock() != place->getBlock() ||
          op->isBeforeInBlock(place))
        continue;
      auto loops = dyn_cast<LinalgOp>(op);
      if (op == place || !isMemoryEffectFree(op) ||
          llvm::any_of(exits,
                       [&](auto *other) {
                         return other->result.tensor == needed[at];
                       }) ||
          (loops ? loops.getNumReductionLoops() != 0
                 : op->getNumRegions() != 0))
        return false;
      late.insert(op);
      needed.insert_range(op->getOperands());
      getUsedValuesDefinedAbove(op->getRegions(), needed);
    }
    SmallVector<Operation *> moved = late.takeVector();
    llvm::sort(moved, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });
    for (Operation *op : moved)
      op->moveBefore(place);
    return true;
  }

  Value addRead(const Lettered &read) {
    parts.reads.push_back(read);
    return body->addArgument(getElementTypeOrSelf(read.tensor),
                             place->getLoc());
  }

  /// A position is read from a tensor that counts, which no back end stores.
  Value getPosition(char letter, OpEmitter &emit, OpEmitter &inner) {
    if (letter == '_')
      return inner.create<arith::ConstantIndexOp>(0);
    Value &position = positions[letter];
    if (!position)
      position = addRead({emit.map(getSize(emit, seed, letter),
                                   emit.builder.getIndexType(), {}, {},
                                   [](OpEmitter &at, ValueRange) {
                                     return at.create<linalg::IndexOp>(0);
                                   }),
                          std::string(1, letter)});
    return position;
  }

  Value buildEntry(const ScoreTerm &term, OpEmitter &emit, OpEmitter &inner) {
    if (term.kind == Kind::Read) {
      TypedAttr splat = getSplatValue(term.of.tensor);
      return isa_and_present<IntegerAttr, FloatAttr>(splat)
                 ? inner.create<arith::ConstantOp>(splat)
                 : addRead(term.of);
    }
    if (term.kind == Kind::Score)
      return term.inputs.empty()
                 ? entries[&term]
                 : inner.combine(Combiner::Sum, entries[term.inputs[0]],
                                 entries[&term]);
    LinalgOp op = term.op;
    if (!op)
      return entries[term.inputs[0]];

    Block &source = *op.getBlock();
    IRMapping mapping;
    for (auto [argument, operand, input] :
         llvm::zip(source.getArguments(), op->getOperands(), term.inputs))
      mapping.map(argument, input ? entries[input] : operand);
    Value yielded = source.back().getOperand(0);
    Operation *fold =
        term.kind == Kind::Computed ? nullptr : yielded.getDefiningOp();
    for (Operation &step : source.without_terminator())
      if (auto index = dyn_cast<linalg::IndexOp>(step))
        mapping.map(index.getResult(),
                    getPosition(term.loops[index.getDim()], emit, inner));
      else if (&step != fold)
        inner.builder.clone(step, mapping);
    if (!fold)
      return mapping.lookupOrDefault(yielded);

    Value running = op.getRegionOutputArgs()[0];
    Value summand = mapping.lookupOrDefault(
        fold->getOperand(fold->getOperand(0) == running ? 1 : 0));
    if (term.kind == Kind::Summand)
      return summand;
    Combiner combiner = getCombiner(fold).value_or(Combiner::Sum);
    Value combined = inner.create<AcrossKeysOp>(combiner, summand);
    return isIdentity(op.getDpsInits()[0], combiner)
               ? combined
               : inner.combine(combiner, mapping.lookup(running), combined);
  }

  const ScoreTerm &seed;
  Operation *place;
  bool isForward;
  SmallVector<const ScoreExit *> exits;
  ScoreTerms terms;
  AttentionParts parts;
  Block *body = nullptr;
  DenseMap<const ScoreTerm *, Value> entries;
  DenseMap<char, Value> positions;
};

} // namespace

SmallVector<WrittenAttention::Raised, 2> WrittenAttention::raise(bool skips) {
  const ScoreTerm &first = getSeed();
  std::vector<ExitGroup> groups;
  for (const ScoreExit &exit : exits)
    if (groups.empty() || !groups.back().tryToAdd(exit))
      groups.emplace_back(first, exit);
  // The forward pass and the gradient.
  if (groups.size() > 2)
    return {};
  for (const auto &term : getTerms()) {
    if (!term->needsScores)
      continue;
    for (Operation *user : llvm::to_vector(term->of.tensor.getUsers()))
      if (auto size = dyn_cast<tensor::DimOp>(user);
          size && size.getConstantIndex() && !size->use_empty()) {
        OpBuilder builder(size);
        OpEmitter emit(builder, size.getLoc());
        size.replaceAllUsesWith(emit.value(
            getSize(emit, first, term->of.letters[*size.getConstantIndex()])));
      }
  }
  return llvm::map_to_vector<2>(
      groups, [&](ExitGroup &group) { return group.build(skips); });
}

} // namespace serrate
