//===- TokenAttention.cpp - Padded attention on the rows' own tokens ------===//

#include "Transforms/Unpadder.h"
#include "Transforms/WrittenAttention.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

RowLayout AttentionCut::getLayout(const Lettered &tensor) const {
  RowLayout layout;
  if (tensor.has(row))
    layout.row = tensor.letters.find(row);
  for (char letter : widths)
    if (layout.row && tensor.has(letter) && tensor.has('q') != tensor.has('k'))
      layout.widths.push_back(tensor.letters.find(letter));
  return layout;
}

static PaddedDims findLetters(StringRef letters, char row, char width) {
  return {static_cast<unsigned>(letters.find(row)),
          static_cast<unsigned>(letters.find(width))};
}

/// For a sum over the rows, such as the gradient of a bias that they share.
static bool sumsZeros(const PaddingAnalysis &analysis, const ScoreExit &exit,
                      char row, char letter) {
  LinalgOp op = exit.op;
  if (!op || op.getNumDpsInputs() != 1 ||
      op.getBlock()->getOperations().size() != 2 || !exit.weight->inputs[0])
    return false;
  const Lettered &terms = exit.weight->inputs[0]->of;
  Attribute zero = Builder(op).getZeroAttr(getElementTypeOrSelf(terms.tensor));
  return areSameConstant(
      analysis.getConstant(terms.tensor,
                           findLetters(terms.letters, row, letter)),
      zero);
}

/// Whether all results stay right without the padding of the queries or keys.
static bool canCut(const PaddingAnalysis &analysis,
                   const WrittenAttention &written, char row, char letter) {
  auto isCut = [&](LinalgOp op, StringRef loops) {
    return llvm::is_contained(analysis.getCuts(op),
                              findLetters(loops, row, letter));
  };
  const ScoreTerm &seed = written.getSeed();
  if (!isCut(seed.op, seed.loops) || !seed.factors[letter == 'k'].has(row))
    return false;
  for (const auto &term : written.getTerms())
    if (letter == 'k' && term->kind == ScoreTerm::Kind::AcrossKeys &&
        !isCut(term->op, term->loops))
      return false;
  return llvm::all_of(written.exits, [&](const ScoreExit &exit) {
    const Lettered &result = exit.result;
    if (!result.has(row))
      return sumsZeros(analysis, exit, row, letter);
    if (!result.has(letter))
      return !exit.op || isCut(exit.op, exit.loops);
    PaddedDims dims = findLetters(result.letters, row, letter);
    Attribute constant = analysis.getConstant(result.tensor, dims);
    // Only tokens are padded again, with any filler.
    return analysis.isUnread(result.tensor, dims) ||
           (constant &&
            (result.has('q') != result.has('k') ||
             areSameConstant(constant, Builder(result.tensor.getContext())
                                           .getZeroAttr(getElementTypeOrSelf(
                                               result.tensor)))));
  });
}

/// Whether the op would read no padding of this tensor that others may skip.
static bool staysRight(const PaddingAnalysis &analysis, const AttentionCut &cut,
                       const Lettered &operand) {
  ArrayRef<int64_t> shape =
      cast<ShapedType>(operand.tensor.getType()).getShape();
  for (auto [letter, size] : llvm::zip_equal(operand.letters, shape))
    if (letter != '_' && size == 1)
      return false;
  return llvm::all_of(analysis.getUnread(operand.tensor), [&](PaddedDims dims) {
    return operand.letters[dims.row] == cut.row &&
           llvm::is_contained(cut.widths, operand.letters[dims.width]);
  });
}

static std::optional<AttentionCut> findCut(const PaddingAnalysis &analysis,
                                           const WrittenAttention &written) {
  const ScoreTerm &seed = written.getSeed();
  AttentionCut cut{seed.loops[analysis.getCuts(seed.op)[0].row], ""};
  // With keys that all rows share, it is a perceptron, which tokens suit
  // better.
  if (StringRef("qkd").contains(cut.row) || !seed.factors[1].has(cut.row))
    return std::nullopt;
  for (char letter : {'q', 'k'})
    if (canCut(analysis, written, cut.row, letter))
      cut.widths += letter;
  SmallVector<Lettered> operands;
  for (const ScoreExit &exit : written.exits)
    if (exit.value.tensor)
      operands.push_back(exit.value);
  for (const auto &term : written.getTerms()) {
    operands.append(term->factors);
    if (term->kind == ScoreTerm::Kind::Read && !getSplatValue(term->of.tensor))
      operands.push_back(term->of);
  }
  if (cut.widths.empty() || !llvm::all_of(operands, [&](const Lettered &each) {
        return staysRight(analysis, cut, each);
      }))
    return std::nullopt;
  return cut;
}

void raisePaddedAttention(Unpadder &unpadder, Block &body) {
  PaddingAnalysis &analysis = unpadder.analysis;
  DenseSet<Operation *> taken;
  for (Operation *seed : llvm::to_vector(llvm::make_pointer_range(body))) {
    auto written = analysis.getCuts(seed).empty() || taken.contains(seed)
                       ? nullptr
                       : WrittenAttention::find(seed);
    std::optional<AttentionCut> cut =
        written ? findCut(analysis, *written) : std::nullopt;
    if (!cut)
      continue;
    auto raised = written->raise(/*skips=*/true);
    if (raised.empty())
      continue;
    for (auto &[op, replaced] : raised) {
      unpadder.attentions[op] = *cut;
      for (auto [old, result] : llvm::zip_equal(replaced, op.getResults())) {
        analysis.carryOver(old, result);
        old.replaceAllUsesWith(result);
        taken.insert(old.getDefiningOp());
      }
    }
    for (const auto &term : written->getTerms())
      if (term->needsScores)
        taken.insert(term->of.tensor.getDefiningOp());
  }
  if (taken.empty())
    return;
  std::array<Operation *, 3> wanted{unpadder.lengths.getDefiningOp(),
                                    analysis.width.first.getDefiningOp(),
                                    analysis.firstPadding};
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op) && !llvm::is_contained(wanted, &op)) {
      op.dropAllReferences();
      op.moveBefore(&unpadder.retired, unpadder.retired.end());
    }
}

SmallVector<Value>
buildOnOffsets(OpEmitter &emit, const Unpadder &unpadder, AttentionOp op,
               Value offsets, Value width,
               function_ref<Value(Value, const RowLayout &)> getTokens) {
  AttentionCut cut = unpadder.attentions.lookup(op);
  AttentionParts parts = Attention(op);
  parts.offsets = offsets;
  parts.width = width;
  // Gives the shape that the tensor then has.
  auto respell = [&](Lettered &each, const RowLayout &layout) {
    auto shape =
        llvm::to_vector(cast<ShapedType>(each.tensor.getType()).getShape());
    if (!layout.widths.empty()) {
      std::string letters(1, llvm::toUpper(each.letters[layout.widths[0]]));
      SmallVector<int64_t> sizes{ShapedType::kDynamic};
      for (unsigned dim : findLargeDims(each.tensor))
        if (dim != layout.row && dim != layout.widths[0]) {
          letters += each.letters[dim];
          sizes.push_back(shape[dim]);
        }
      each.letters = letters;
      shape = sizes;
    }
    for (char &letter : each.letters)
      letter = letter == cut.row ? 'b' : letter == 'b' ? cut.row : letter;
    return shape;
  };
  auto take = [&](Lettered &each, const RowLayout &layout) {
    respell(each, layout);
    if (!layout.widths.empty())
      each.tensor = getTokens(each.tensor, layout);
  };
  for (Lettered &each : llvm::concat<Lettered>(parts.factors, parts.values))
    take(each, cut.getLayout(each));
  // The op finds a mask's entries where they are, without a copy.
  for (Lettered &each : parts.reads)
    take(each, unpadder.layouts.contains(each.tensor) ? cut.getLayout(each)
                                                      : RowLayout());
  SmallVector<Type> types;
  // A result that lacked the rows would keep them from being split.
  SmallVector<size_t> summed;
  for (auto [at, each] : llvm::enumerate(parts.results)) {
    bool hasRows = each.has(cut.row);
    SmallVector<int64_t> shape = respell(each, cut.getLayout(each));
    if (!hasRows) {
      summed.push_back(at);
      each.letters.insert(0, "b");
      shape.insert(shape.begin(),
                   cast<ShapedType>(unpadder.lengths.getType()).getDimSize(0));
    }
    types.push_back(cast<ShapedType>(each.tensor.getType()).clone(shape));
  }
  AttentionOp built = parts.build(emit, types);
  emit.builder.cloneRegionBefore(op.getRegion(), built.getRegion(),
                                 built.getRegion().end());
  SmallVector<Value> results(built.getResults());
  for (size_t at : summed)
    results[at] = emit.reduce(
        results[at], 0, Combiner::Sum, getElementTypeOrSelf(types[at]),
        [](OpEmitter &, ValueRange terms) { return terms[0]; });
  return results;
}

} // namespace serrate
