//===- AttentionPlan.cpp - How an attention runs --------------------------===//

#include "Analysis/AttentionPlan.h"

#include "Analysis/PaddedElement.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace serrate {

using Hides = KeyMask::Hides;

Volume countLetters(const Attention &attention, StringRef letters) {
  Volume volume;
  auto multiply = [&](char letter) {
    auto [tensor, dim] = attention.findDim(letter);
    volume.multiplyBy({tensor, dim});
  };
  char inTokens = 0;
  for (char letter : letters)
    if ((letter == 'q' || letter == 'k') && attention.isJagged(letter) &&
        letters.contains('b'))
      inTokens = letter;
  for (char letter : letters)
    if (letter == inTokens)
      multiply(llvm::toUpper(letter));
    else if ((letter == 'q' || letter == 'k') && attention.isJagged(letter))
      volume.extents.push_back({attention.width});
    else if (letter != 'b' || !attention.offsets)
      multiply(letter);
    else if (!inTokens)
      volume.multiplyBy({attention.offsets, 0});
  return volume;
}

SmallVector<size_t> getResultLayout(const Attention &attention, size_t result) {
  StringRef letters = attention.results[result].letters;
  auto layout = llvm::to_vector(llvm::seq(letters.size()));
  if (size_t columns = letters.find('e'); columns != StringRef::npos)
    std::rotate(layout.begin() + columns, layout.begin() + columns + 1,
                layout.end());
  return layout;
}

/// The ops that compute the values, in order, but none that `isKnown` accepts.
static SmallVector<Operation *> findSteps(Block &body, ValueRange values,
                                          function_ref<bool(Value)> isKnown) {
  DenseSet<Operation *> needed;
  auto need = [&](ValueRange some) {
    for (Value value : some)
      if (!isKnown(value))
        needed.insert(value.getDefiningOp());
  };
  need(values);
  SmallVector<Operation *> steps;
  for (Operation &step : llvm::reverse(body))
    if (needed.contains(&step)) {
      steps.push_back(&step);
      need(step.getOperands());
    }
  std::ranges::reverse(steps);
  return steps;
}

/// The division that makes weights of a softmax's powers. As none of those is
/// above 1, their products with the values can be summed first.
static arith::DivFOp findNormalization(const Attention &attention) {
  if (attention.results.size() != 1 || attention.values.size() != 1 ||
      !llvm::all_of(attention.batch + 'q', [&](char letter) {
        return attention.isInAllResults(letter);
      }))
    return {};
  auto division = attention.getWeights()[0].getDefiningOp<arith::DivFOp>();
  auto power =
      division ? division.getLhs().getDefiningOp<math::ExpOp>() : nullptr;
  auto shifted =
      power ? power.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
  auto isReducedBy = [](Value term, bool wantsPeak) {
    return llvm::any_of(term.getUsers(), [&](Operation *user) {
      auto across = dyn_cast<AcrossKeysOp>(user);
      return across && isMaximum(across.getCombiner()) == wantsPeak;
    });
  };
  bool fits = shifted && division.getType() == attention.getProductType() &&
              attention.varying.contains(power) &&
              !attention.varying.contains(division.getRhs()) &&
              isReducedBy(shifted.getLhs(), true) && isReducedBy(power, false);
  return fits ? division : nullptr;
}

void AttentionPlan::scheduleSweeps(const Attention &attention, Reuse reuse) {
  // How many sweeps must be over before a value is known.
  DenseMap<Value, size_t> levels;
  sweeps.resize(1);
  for (Operation &step : attention.body.without_terminator()) {
    size_t level = 0;
    for (Value operand : step.getOperands())
      level = std::max(level, levels.lookup(operand));
    if (auto across = dyn_cast<AcrossKeysOp>(step)) {
      sweeps.resize(std::max(sweeps.size(), level + 2));
      sweeps[level++].reductions.push_back(across);
    } else if (!attention.varying.contains(step.getResult(0))) {
      sweeps[level].before.push_back(&step);
    }
    for (Value result : step.getResults())
      levels[result] = level;
  }
  weights = attention.getWeights();
  weighingSweep = sweeps.size() - 1;
  if (arith::DivFOp division = findNormalization(attention);
      division && reuse == Reuse::Keep &&
      levels[division.getLhs()] + 1 == weighingSweep) {
    weights = {division.getLhs()};
    divisor = division.getRhs();
    --weighingSweep;
  }
  DenseSet<Value> earlier;
  for (Sweep &sweep : sweeps) {
    SmallVector<Value> wanted =
        llvm::map_to_vector(sweep.reductions, [](AcrossKeysOp op) -> Value {
          return op.getTerm();
        });
    if (&sweep == &sweeps[weighingSweep])
      wanted.append(weights);
    sweep.steps = findSteps(attention.body, wanted, [&](Value value) {
      if (earlier.contains(value))
        kept.insert(value);
      return earlier.contains(value) || !attention.varying.contains(value);
    });
    if (reuse == Reuse::Keep)
      for (Operation *step : sweep.steps)
        earlier.insert_range(step->getResults());
  }
}

static bool isHiding(const KeyMask &mask, const PaddedElement &element) {
  auto number = dyn_cast_if_present<FloatAttr>(element.constant);
  if (mask.hides == Hides::IfLow)
    return number && number.getValueAsDouble() <= KeyMask::low;
  Builder builder(mask.value.getContext());
  return element.constant &&
         areSameConstant(element.constant,
                         mask.hides == Hides::IfTrue
                             ? builder.getBoolAttr(true)
                             : builder.getZeroAttr(mask.value.getType()));
}

void AttentionPlan::tryMask(const Attention &attention, KeyMask mask) {
  Builder builder(attention.op);
  PaddedElement assumed{.kind = PaddedElement::Low, .ceiling = KeyMask::low};
  if (mask.hides != Hides::IfLow)
    assumed =
        PaddedElement::of(mask.hides == Hides::IfTrue
                              ? builder.getBoolAttr(true)
                              : builder.getZeroAttr(mask.value.getType()));
  assumed.isFromMask = true;
  KnownElements known;
  known.set(mask.value, assumed);
  SmallVector<std::pair<Value, double>> peaks;
  for (Operation &step : attention.body.without_terminator()) {
    auto across = dyn_cast<AcrossKeysOp>(step);
    if (!across) {
      if (mask.value.getDefiningOp() != &step)
        known.evaluate(&step);
      continue;
    }
    PaddedElement term = known.get(across.getTerm());
    // Minus infinity is also neutral to a maximum that passes over NaNs.
    Combiner combiner =
        isMaximum(across.getCombiner()) ? Combiner::Max : across.getCombiner();
    if (std::optional<double> ceiling = term.getCeiling();
        ceiling && isMaximum(across.getCombiner()))
      peaks.emplace_back(across, getLeastPeak(*ceiling));
    else if (!areSameConstant(term.constant,
                              getIdentity(combiner, across.getType())))
      return;
  }
  for (auto [at, weight] : llvm::enumerate(attention.getWeights()))
    if (!attention.isOfQuery(at) &&
        !areSameConstant(known.get(weight).constant,
                         builder.getZeroAttr(weight.getType())))
      return;
  // A later value that hides all that this one does is enough.
  if (llvm::any_of(masks, [&](const KeyMask &later) {
        return isHiding(later, known.get(later.value));
      }))
    return;
  masks.push_back(mask);
  needsAKey |= known.needsAnEntry;
  for (auto [peak, least] : peaks) {
    double &bound = leastPeaks.try_emplace(peak, least).first->second;
    bound = std::max(bound, least);
  }
}

AttentionPlan::AttentionPlan(const Attention &attention, Reuse reuse)
    : strips(std::max(attention.factors.size() / 2, attention.results.size())) {
  scheduleSweeps(attention, reuse);
  SmallVector<Value> candidates(attention.body.getArguments());
  for (Operation &step : attention.body)
    llvm::append_range(candidates, step.getResults());
  for (Value value : llvm::reverse(candidates)) {
    if (!attention.skips || !attention.varying.contains(value) ||
        attention.scored.contains(value))
      continue;
    bool isFloat = isa<FloatType>(value.getType());
    if (isFloat || value.getType().isInteger(1)) {
      tryMask(attention, {value, Hides::IfZero});
      tryMask(attention, {value, isFloat ? Hides::IfLow : Hides::IfTrue});
    }
  }

  SmallVector<Value> used = llvm::map_to_vector(
      masks, [](const KeyMask &mask) { return mask.value; });
  maskSteps = findSteps(attention.body, used, [](Value) { return false; });
  for (Operation *step : maskSteps)
    llvm::append_range(used, step->getOperands());
  auto entries =
      attention.body.getArguments().take_back(attention.reads.size());
  for (char letter : attention.batch)
    if ((letter == 'b' && attention.offsets) ||
        llvm::any_of(llvm::zip(attention.reads, entries), [&](auto read) {
          return std::get<0>(read).has(letter) &&
                 llvm::is_contained(used, std::get<1>(read));
        }))
      maskBatch += letter;
}

int64_t AttentionPlan::getBlockHeight(const Attention &attention) {
  Volume queries = countLetters(attention, "q");
  return queries.extents.empty() ? static_cast<int64_t>(std::clamp<double>(
                                       queries.factor, 1, blockQueries))
                                 : blockQueries;
}

OpFoldResult findFirstPosition(const Lettered &read) {
  Value tensor = read.tensor;
  while (auto retyped = tensor.getDefiningOp<tensor::CastOp>())
    tensor = retyped.getSource();
  auto source = tensor.getDefiningOp<linalg::LinalgOp>();
  if (!source || (read.letters != "q" && read.letters != "k") ||
      source.getNumLoops() != 1 || source->getNumResults() != 1 ||
      !source.getIndexingMapsArray().back().isIdentity())
    return {};
  if (PaddedElement each = evaluateBody(source, {});
      each.kind == PaddedElement::Position)
    return Builder(source).getIndexAttr(each.shift);
  auto sum =
      source.getBlock()->back().getOperand(0).getDefiningOp<arith::AddIOp>();
  if (sum && sum.getLhs().getDefiningOp<linalg::IndexOp>() &&
      sum.getRhs().getParentBlock() != source.getBlock())
    return sum.getRhs();
  return {};
}

/// The body's arguments that are positions, and which reads they come from.
static SmallVector<std::pair<Value, Lettered>>
listPositions(const Attention &attention) {
  SmallVector<std::pair<Value, Lettered>> positions;
  for (auto [read, entry] : llvm::zip(
           attention.reads,
           attention.body.getArguments().take_back(attention.reads.size())))
    if (findFirstPosition(read))
      positions.emplace_back(entry, read);
  return positions;
}

bool AttentionPlan::isCausal(const Attention &attention) const {
  enum Loop : uint8_t { Query, Key };
  KnownElements known;
  for (const auto &[entry, read] : listPositions(attention))
    known.set(entry, PaddedElement{.kind = PaddedElement::Position}.along(
                         read.has('k') ? Key : Query));
  for (Operation *step : maskSteps)
    known.evaluate(step, {.order = std::pair(Key, Query)});
  return llvm::any_of(masks, [&](const KeyMask &mask) {
    return isHiding(mask, known.get(mask.value));
  });
}

bool AttentionPlan::isOnlyCausal(const Attention &attention) const {
  DenseSet<Value> ofQueries;
  for (const auto &[entry, read] : listPositions(attention))
    if (read.has('q'))
      ofQueries.insert(entry);
  int comparisons = 0;
  for (Operation *step : maskSteps) {
    if (llvm::none_of(step->getOperands(),
                      [&](Value each) { return ofQueries.contains(each); }))
      continue;
    if (!isa<arith::CmpIOp>(step))
      ofQueries.insert_range(step->getResults());
    else if (attention.varying.contains(step->getResult(0)))
      ++comparisons;
  }
  return comparisons == 1 && isCausal(attention);
}

int64_t AttentionPlan::countCausalScores(int64_t queries, int64_t keys,
                                         int64_t lead) {
  // The whole blocks that end before the keys do. The others take all that is
  // left.
  int64_t blocks = std::clamp<int64_t>(keys - lead, 0, queries) / blockQueries;
  return blocks * (blocks + 1) / 2 * blockQueries * blockQueries +
         blocks * blockQueries * lead +
         (queries - blocks * blockQueries) * std::min(queries + lead, keys);
}

bool AttentionPlan::keepsKeysPacked(const Attention &attention) {
  Volume queries = countLetters(attention, "q");
  return !attention.offsets &&
         (!queries.extents.empty() || queries.factor > 2 * blockQueries);
}

SmallVector<Volume>
AttentionPlan::countScratchBytes(const Attention &attention) const {
  int64_t perKey = std::ssize(kept) * 8 +
                   static_cast<int64_t>(strips) * getBlockHeight(attention) *
                       bytesPerElement(attention.getProductType());
  SmallVector<Volume> bytes{
      countLetters(attention, "k") * Volume{static_cast<double>(perKey)},
      Volume{static_cast<double>(perKey * 2 * vectorLanes)}};
  for (const Lettered &matrix :
       llvm::concat<const Lettered>(attention.factors, attention.values)) {
    if (!matrix.has('k') || !keepsKeysPacked(attention))
      continue;
    // Either dimension may be the one that is rounded up to whole panels.
    Volume entry{
        static_cast<double>(bytesPerElement(attention.getProductType()))};
    Volume keys = countLetters(attention, "k"), depth;
    depth.multiplyBy({matrix.tensor, static_cast<unsigned>(
                                         matrix.letters.find_first_of("de"))});
    bytes.append(
        {keys * depth * entry,
         (matrix.has('d') ? depth : keys) * Volume{panelEntries} * entry,
         Volume{panelEntries} * entry});
  }
  if (masks.empty())
    return bytes;
  // The first and the last key of each block.
  Volume ranges = countLetters(attention, maskBatch) * Volume{16};
  bytes.push_back(ranges);
  bytes.push_back(ranges * countLetters(attention, "q") *
                  Volume{1.0 / blockQueries});
  return bytes;
}

} // namespace serrate
