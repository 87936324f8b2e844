//===- WrittenAttention.cpp - Finding attention that is written out -------===//

#include "Transforms/WrittenAttention.h"

#include "Analysis/Contraction.h"
#include "Analysis/Formula.h"
#include "Analysis/LinalgBody.h"
#include "Analysis/PaddedDims.h"
#include "Transforms/LoopLetters.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

using Kind = ScoreTerm::Kind;

/// Far more than any attention has. It bounds the depth of recursion.
constexpr size_t maxTerms = 1024;

static bool isArithmetic(Type type) {
  return type.isF16() || type.isBF16() || type.isF32() || type.isF64();
}

static bool addsProducts(LinalgOp op) {
  return isMatrixProduct(op) && !subtractsProducts(op) &&
         llvm::all_of(op->getOperandTypes(), [](Type type) {
           return isa<TensorType>(type) &&
                  isArithmetic(getElementTypeOrSelf(type));
         });
}

/// The combiner of a body that ends in `combine(running, term)`.
static std::optional<Combiner> findCombiner(LinalgOp op) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  if (!matchCombiner(op) ||
      !(element.isSignlessInteger() || isArithmetic(element)))
    return std::nullopt;
  return getCombiner(op.getBlock()->back().getOperand(0).getDefiningOp());
}

bool WrittenAttention::nameLoops() {
  StringRef spare = "bhgijlmnoprstuvwxyzacf";
  seedLoops = nameLoopsBy(seed, nullptr, "");
  if (seedLoops.size() > spare.size())
    return false;
  for (auto [loop, letter] : llvm::enumerate(seedLoops))
    letter = letter == unnamed ? spare[loop] : letter;
  std::string depth = findSummed(seed, seedLoops);
  char key = depth.size() == 1 ? flood(/*knowsKeys=*/false) : 0;
  std::array sides{spell(seed, seed->getOpOperand(0), seedLoops),
                   spell(seed, seed->getOpOperand(1), seedLoops)};
  if (!key || sides[0].has(key) == sides[1].has(key))
    return false;
  if (sides[0].has(key))
    std::swap(sides[0], sides[1]);
  // Beside the queries there may be a group of heads that share their keys.
  char query = 0;
  uint64_t longest = 0;
  for (auto [letter, size] :
       llvm::zip_equal(sides[0].letters, getRankedShape(sides[0].tensor)))
    if (letter != '_' && !sides[1].has(letter) &&
        static_cast<uint64_t>(size) >= longest) {
      query = letter;
      longest = size;
    }
  for (char &letter : seedLoops)
    if (letter != '_')
      letter = letter == key     ? 'k'
               : letter == query ? 'q'
               : letter == depth[0]
                   ? 'd'
                   : std::exchange(spare, spare.drop_front())[0];
  return query != 0;
}

void WrittenAttention::addSum(LinalgOp op, OpOperand &weights,
                              std::string loops) {
  if (!isIdentity(getOutput(op).get(), Combiner::Sum) ||
      !isArithmetic(getElementTypeOrSelf(op->getResult(0))))
    return;
  if (llvm::count(loops, unnamed) == 1 && addsProducts(op)) {
    llvm::replace(loops, unnamed, 'e');
    Lettered result = spellResult(op, loops);
    Lettered value =
        spell(op, op->getOpOperand(1 - weights.getOperandNumber()), loops);
    if (value.has('e') && result.has('e') && value.has('q') != value.has('k') &&
        result.has('q') == value.has('k') && result.has('k') == value.has('q'))
      exits.push_back({result, nullptr, skipMoves(value), op, loops});
  } else if (!llvm::is_contained(loops, unnamed) &&
             findCombiner(op) == Combiner::Sum) {
    Lettered result = spellResult(op, loops);
    exits.push_back(
        {result, nullptr, {}, op, loops, result.has('q') && !result.has('k')});
  }
}

char WrittenAttention::flood(bool knowsKeys) {
  SmallVector<Lettered> scores{spellResult(seed, seedLoops)};
  DenseSet<Operation *> visited;
  // A gradient sums over the queries too, but later.
  std::pair<Operation *, char> firstSum;
  for (size_t at = 0; at < scores.size() && at < maxTerms; ++at) {
    Lettered each = scores[at];
    if (knowsKeys)
      followsScores.insert(each.tensor);
    for (OpOperand &use : each.tensor.getUses()) {
      Operation *user = use.getOwner();
      if (user->getBlock() != seed->getBlock() || user->getNumResults() != 1 ||
          visited.contains(user))
        continue;
      if (auto letters = reshapeLetters(user, user->getResult(0), each.letters))
        scores.push_back({user->getResult(0), *letters});
      LinalgOp op = asScalarLoops(user);
      std::string loops = op && op.payloadUsesValueFromOperand(&use)
                              ? nameLoopsBy(op, &use, each.letters)
                              : "";
      if (loops.empty())
        continue;
      visited.insert(user);
      std::string summed = findSummed(op, loops);
      bool isNamed = !llvm::is_contained(loops, unnamed);
      if (summed.empty() && isNamed)
        scores.push_back(spellResult(op, loops));
      else if (!knowsKeys && summed.size() == 1 && summed[0] != unnamed &&
               !(spell(seed, seed->getOpOperand(0), seedLoops).has(summed[0]) &&
                 spell(seed, seed->getOpOperand(1), seedLoops)
                     .has(summed[0])) &&
               (!firstSum.first || user->isBeforeInBlock(firstSum.first)))
        firstSum = {user, summed[0]};
      else if (knowsKeys && summed == "k" && isNamed && findCombiner(op))
        reductions[user->getResult(0)] = loops;
      else if (knowsKeys && !summed.empty())
        addSum(op, use, loops);
    }
  }
  return firstSum.second;
}

void WrittenAttention::addInputs(ScoreTerm &term) {
  for (OpOperand &operand : term.op->getOpOperands()) {
    bool isRead = isa<TensorType>(operand.get().getType()) &&
                  term.op.payloadUsesValueFromOperand(&operand) &&
                  !(term.kind == Kind::Summand && term.op.isDpsInit(&operand));
    term.inputs.push_back(isRead ? getTerm(spell(term.op, operand, term.loops))
                                 : nullptr);
    term.needsScores |= isRead && term.inputs.back()->needsScores;
  }
}

/// Returns false if the op's result is to be read.
bool WrittenAttention::describe(ScoreTerm &term, LinalgOp op) {
  term.op = op;
  term.loops = nameLoopsBy(op, &getOutput(op), term.of.letters);
  bool isScoreShaped = term.of.has('q') && term.of.has('k');
  if (term.loops.size() != op.getNumLoops())
    return false;
  if (auto *found = reductions.find(term.of.tensor);
      found != reductions.end()) {
    // A transposed copy would give it the letters of other dimensions.
    if (spellResult(op, found->second).letters != term.of.letters)
      return false;
    term.kind = Kind::AcrossKeys;
    term.loops = found->second;
    addInputs(term);
    return true;
  }
  if (llvm::count(term.loops, unnamed) == 1 && isScoreShaped &&
      addsProducts(op)) {
    llvm::replace(term.loops, unnamed, 'd');
    for (OpOperand *input : op.getDpsInputOperands())
      term.factors.push_back(skipMoves(spell(op, *input, term.loops)));
    if (term.factors[0].has('k'))
      std::swap(term.factors[0], term.factors[1]);
    if (term.factors[0].has('k') || term.factors[1].has('q') ||
        !term.factors[0].has('d') || !term.factors[1].has('d') ||
        !term.factors[0].has('q') || !term.factors[1].has('k'))
      return false;
    term.kind = Kind::Score;
    term.needsScores = true;
    if (!isIdentity(getOutput(op).get(), Combiner::Sum))
      term.inputs.push_back(getTerm(spell(op, getOutput(op), term.loops)));
    return true;
  }
  // A costly bias that the heads share is better computed once.
  bool isShared = !llvm::all_of(seedLoops, [&](char letter) {
    return letter == '_' || letter == 'd' || term.of.has(letter);
  });
  bool isCheap = !isShared || estimateInstructions(op) < lookupInstructions;
  if (llvm::is_contained(term.loops, unnamed) ||
      !(followsScores.contains(term.of.tensor) || onlyMoves(op) ||
        (isCheap && (isScoreShaped || op.getNumDpsInputs() == 0))))
    return false;
  term.kind = Kind::Computed;
  addInputs(term);
  return true;
}

const ScoreTerm *WrittenAttention::getTerm(const Lettered &tensor) {
  std::unique_ptr<ScoreTerm> &slot = terms[{
      tensor.tensor, StringAttr::get(seed->getContext(), tensor.letters)}];
  if (slot)
    return slot.get();
  slot = std::make_unique<ScoreTerm>(ScoreTerm{.of = tensor});
  ScoreTerm &term = *slot;
  Operation *op = tensor.tensor.getDefiningOp();
  if (!op || op->getNumOperands() == 0 || terms.size() > maxTerms ||
      getSplatValue(tensor.tensor))
    return &term;
  if (auto letters = reshapeLetters(op, op->getOperand(0), tensor.letters)) {
    term.kind = Kind::Computed;
    term.inputs.push_back(getTerm({op->getOperand(0), *letters}));
    term.needsScores = term.inputs[0]->needsScores;
  } else if (LinalgOp loops = asScalarLoops(op);
             loops && !describe(term, loops)) {
    term = {.of = tensor};
  }
  return &term;
}

const ScoreTerm *WrittenAttention::getSummand(LinalgOp op, StringRef loops) {
  auto made = std::make_unique<ScoreTerm>(
      ScoreTerm{Kind::Summand, spellResult(op, loops), op, loops.str()});
  addInputs(*made);
  return (terms[{op->getResult(0), nullptr}] = std::move(made)).get();
}

/// What other ops read of a query's values is a result too. If they read a
/// score, the scores would be stored anyway.
bool WrittenAttention::findOtherExits() {
  for (auto &[result, loops] : reductions)
    getTerm(spellResult(result.getDefiningOp<LinalgOp>(), loops));
  DenseSet<Operation *> inside;
  for (const ScoreExit &exit : exits)
    inside.insert(exit.op);
  for (const auto &term : getTerms())
    if (term->kind != Kind::Read)
      inside.insert(term->of.tensor.getDefiningOp());
  // An op that is inside may still take a tensor as a factor or as a value.
  DenseSet<Value> multiplied, added;
  for (const ScoreExit &exit : exits)
    multiplied.insert(exit.value.tensor);
  for (const auto &term : getTerms())
    for (const Lettered &factor : term->factors)
      multiplied.insert(factor.tensor);
  for (const auto &term : getTerms()) {
    Value tensor = term->of.tensor;
    if (term->kind == Kind::Read && followsScores.contains(tensor))
      return false;
    if (!term->needsScores || term->kind == Kind::Summand ||
        (!multiplied.contains(tensor) &&
         llvm::all_of(tensor.getUsers(), [&](Operation *user) {
           auto size = dyn_cast<tensor::DimOp>(user);
           return inside.contains(user) || isOpTriviallyDead(user) ||
                  (size && size.getConstantIndex());
         })))
      continue;
    if (term->of.has('k') || !term->of.has('q') ||
        !added.insert(tensor).second ||
        !isArithmetic(getElementTypeOrSelf(tensor)))
      return false;
    exits.push_back({term->of, term.get()});
  }
  return true;
}

std::unique_ptr<WrittenAttention> WrittenAttention::find(Operation *seed) {
  auto product = dyn_cast<LinalgOp>(seed);
  if (!product || product.getNumDpsInputs() != 2 || !addsProducts(product) ||
      !asScalarLoops(seed))
    return nullptr;
  std::unique_ptr<WrittenAttention> found(new WrittenAttention(product));
  if (!found->nameLoops())
    return nullptr;
  found->flood(/*knowsKeys=*/true);
  if (llvm::none_of(found->exits, [](auto &exit) { return exit.value.tensor; }))
    return nullptr;

  SmallVector<Value> ofQueries(llvm::make_first_range(found->reductions));
  for (size_t at = 0; at < ofQueries.size() && at < maxTerms; ++at)
    if (Value each = ofQueries[at]; found->followsScores.insert(each).second)
      for (Operation *user : each.getUsers())
        if (isElementwise(user))
          ofQueries.push_back(user->getResult(0));

  for (ScoreExit &exit : found->exits) {
    if (!exit.value.tensor) {
      exit.weight = found->getSummand(exit.op, exit.loops);
      continue;
    }
    Lettered first = spell(exit.op, exit.op->getOpOperand(0), exit.loops);
    exit.weight = found->getTerm(
        first.has('e') ? spell(exit.op, exit.op->getOpOperand(1), exit.loops)
                       : first);
  }
  found->seedTerm = found->getTerm(spellResult(product, found->seedLoops));
  if (!found->findOtherExits() || found->seedTerm->kind != Kind::Score)
    return nullptr;
  llvm::sort(found->exits, [](const ScoreExit &a, const ScoreExit &b) {
    return a.result.tensor.getDefiningOp()->isBeforeInBlock(
        b.result.tensor.getDefiningOp());
  });
  return found;
}

bool WrittenAttention::isWorthFusing() const {
  LinalgOp op = seed;
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  // A dynamic size is the largest of all.
  auto sizeOf = [&](char letter) {
    return static_cast<uint64_t>(ranges[seedLoops.find(letter)]);
  };
  bool hasMask = false, hasGradient = false;
  for (const auto &term : getTerms()) {
    hasMask |= term->of.has('k') && !term->needsScores &&
               !isa<FloatType>(getElementTypeOrSelf(term->of.tensor));
    hasGradient |= term->kind == Kind::Score && term->op != op;
  }
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  bool hasBatch = llvm::any_of(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
    return llvm::all_of(maps,
                        [&](auto map) { return map.isFunctionOfDim(loop); });
  });
  // A classifier's gradient weighs the very matrix that has made its scores.
  const ScoreExit &first =
      *llvm::find_if(exits, [](auto &exit) { return exit.value.tensor; });
  ScoreTerms weights;
  collectTerms(first.weight, weights);
  bool hasSoftmax =
      first.result.has('q') &&
      (hasBatch || first.value.tensor != seedTerm->factors[1].tensor) &&
      llvm::any_of(weights, [](const ScoreTerm *term) {
        return term->kind == Kind::AcrossKeys &&
               isMaximum(findCombiner(term->op));
      });
  int signs = int{hasMask} + int{hasBatch} + int{sizeOf('q') == sizeOf('k')};
  // A few queries are products with vectors, which pack nothing. A gradient
  // computes the scores again, which does not pay for short rows.
  constexpr uint64_t maxDepth = 512, few = 8, shortRow = 64;
  return (hasSoftmax || signs >= 2) &&
         (sizeOf('d') <= maxDepth ||
          (hasSoftmax && ShapedType::isDynamic(ranges[seedLoops.find('d')]))) &&
         sizeOf('q') >= few && sizeOf('k') >= (hasGradient ? shortRow : few);
}

} // namespace serrate
