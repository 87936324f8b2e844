//===- Attention.cpp - The rule of attention ------------------------------===//
//
// A batch letter may be split if every result has it. AttentionForms.h says how
// the queries and the keys are.
//
//===----------------------------------------------------------------------===//

#include "Analysis/AttentionPlan.h"
#include "Rules/AttentionForms.h"
#include "Rules/Rules.h"

using namespace mlir;

namespace serrate {
namespace {

struct AttentionRule : RuleFor<AttentionRule, AttentionOp> {
  LogicalResult describeRule(Operation *op, Rule &rule) const {
    Attention attention(cast<AttentionOp>(op));
    size_t offsets = llvm::range_size(attention.getOperands());
    // With offsets, the rows come first, as in every jagged rule.
    llvm::SmallDenseMap<char, unsigned> factors;
    for (char letter : attention.batch + "qk")
      factors[letter] = rule.addFactor(getKind(attention, letter));
    auto describe = [&](const Lettered &each) {
      TensorRule tensor;
      for (char letter : each.letters) {
        DimRule &dim = tensor.dims.emplace_back();
        if (llvm::isUpper(letter)) {
          dim = factors['b'];
          dim.rowsOf = static_cast<int16_t>(offsets);
        } else if (letter != '_' && (letter != 'k' || attention.offsets ||
                                     isOfKeys(attention, each))) {
          dim = factors[letter];
        }
      }
      return tensor;
    };
    for (auto [at, factor] : llvm::enumerate(attention.factors)) {
      if (at % 2 == 0)
        factors['d'] = rule.addFactor(FactorKind::Whole);
      rule.operands.push_back(describe(factor));
    }
    for (auto [at, result] : llvm::enumerate(attention.results)) {
      if (at < attention.values.size()) {
        factors['e'] = rule.addFactor(FactorKind::Whole);
        rule.operands.push_back(describe(attention.values[at]));
      }
      rule.results.push_back(describe(result));
      describeSizes(attention, at, rule);
    }
    for (const Lettered &read : attention.reads)
      rule.operands.push_back(describe(read));
    if (attention.offsets) {
      TensorRule &posts = rule.operands.emplace_back(TensorRule{factors['b']});
      posts.dims[0].fenceposts = posts.local = true;
    }
    rule.work = Work::Contraction;
    if (!attention.offsets)
      offerStrategies(attention, rule);
    return success();
  }

  static bool canPassKeys(const Attention &attention) {
    return llvm::all_of(
        attention.body.getOps<AcrossKeysOp>(),
        [](AcrossKeysOp op) { return isa<FloatType>(op.getType()); });
  }

  static bool canSwap(const Attention &attention) {
    return findSpareLetter(attention, 1, [](char) { return 1; }) != 0;
  }

  static FactorKind getKind(const Attention &attention, char letter) {
    if (letter == 'k')
      return !attention.offsets &&
                     (canPassKeys(attention) || canSwap(attention))
                 ? FactorKind::Shifted
                 : FactorKind::Whole;
    if (letter == 'q' && attention.isJagged('q'))
      return FactorKind::Whole;
    if (attention.isInAllResults(letter))
      return FactorKind::Parallel;
    return letter == 'q' && !attention.offsets ? FactorKind::Reduced
                                               : FactorKind::Whole;
  }

  static void offerStrategies(const Attention &attention, Rule &rule) {
    Strategy strategy{
        .factors = {getFactor(attention, 'q'), getFactor(attention, 'k')},
        .sharesAxes = true,
        .needsSharedAxes = true};
    if (canSwap(attention))
      rule.strategies.emplace_back(strategy).name = headsStrategy;
    strategy.savesMemory = true;
    if (canPassKeys(attention))
      rule.strategies.emplace_back(strategy).name = ringStrategy;
  }

  void estimateCosts(Operation *op, const Candidate &candidate,
                     StrategyCosts &costs) const {
    Attention attention(cast<AttentionOp>(op));
    SmallVector<Axis, 2> axes =
        candidate.getSplit(getFactor(attention, 'q')).axes;
    int64_t devices = getGroupSize(axes);
    bool isRing = candidate.getStrategy() == ringStrategy;
    auto countPieces = [&](char letter) {
      return getGroupSize(
          candidate.getSplit(getFactor(attention, letter)).axes);
    };
    char spare = 0;
    if (candidate.getStrategy() == headsStrategy) {
      spare = findSpareLetter(attention, devices, countPieces);
      auto [tensor, dim] = attention.findDim(spare);
      int64_t size = std::max<int64_t>(candidate.getShape(tensor)[dim], 1);
      int64_t pieces = devices * countPieces(spare);
      // Some devices would wait for those that have more heads.
      costs.turns = llvm::divideCeilSigned(llvm::alignTo(size, pieces), size);
    } else if (!isRing && !mirrorsQueries(attention, axes)) {
      return;
    }
    auto others = static_cast<double>(devices - 1);
    DenseSet<Value> counted;
    for (const Lettered &each :
         llvm::concat<const Lettered>(attention.factors, attention.values,
                                      attention.reads, attention.results)) {
      bool isSplit = each.has('q') || isOfKeys(attention, each);
      if (!isSplit || findFirstPosition(each) ||
          !counted.insert(each.tensor).second)
        continue;
      double bytes = candidate.getShardBytes(each.tensor), sent = 0;
      if (spare)
        sent = bytes * others / (each.has(spare) ? others + 1 : 1);
      else if (isRing && !each.has('q'))
        sent = bytes * others *
               static_cast<double>(
                   each.has('d') ? AttentionPlan(attention).sweeps.size() : 1);
      else if (!isRing && each.has('q'))
        sent = bytes / 2;
      costs.sends.push_back({axes, sent});
      costs.scratchBytes += isRing ? bytes * !each.has('q') : sent;
    }
  }

  /// Those of a result's tokens, and of its positions in a row.
  static void describeSizes(const Attention &attention, unsigned result,
                            Rule &rule) {
    Operation *op = attention.op;
    for (auto [dim, letter] :
         llvm::enumerate(attention.results[result].letters)) {
      SizeSum size{result, static_cast<unsigned>(dim)};
      if (llvm::isUpper(letter)) {
        auto operands = op->getOperands();
        unsigned tokens =
            llvm::find(operands, attention.findDim(letter).first) -
            operands.begin();
        size.terms.push_back({tokens, 0});
      } else if ((letter == 'q' || letter == 'k') &&
                 attention.isJagged(letter)) {
        size.terms.push_back({op->getNumOperands() - 1, std::nullopt});
      } else if (letter == 'k') {
        auto [tensor, along] = attention.findDim('k');
        size.terms.push_back(
            {static_cast<unsigned>(llvm::find(op->getOperands(), tensor) -
                                   op->operand_begin()),
             along});
      } else {
        continue;
      }
      rule.sizes.push_back(size);
    }
  }

  LogicalResult buildLocalForm(Operation *op, LocalForm &form) const {
    Attention attention(cast<AttentionOp>(op));
    if (attention.offsets)
      checkShardOfOffsets(
          DeviceForm::of(form), op->getLoc(), attention.offsets,
          form.getGlobalSize(
              attention.findDim(attention.isJagged('q') ? 'Q' : 'K').first, 0));
    const Split &queries = form.getSplit(getFactor(attention, 'q'));
    if (form.getStrategy() == headsStrategy)
      buildOnHeads(attention, DeviceForm::of(form));
    else if (form.getStrategy() == ringStrategy)
      buildRing(attention, DeviceForm::of(form));
    else if (queries.isChunked() && mirrorsQueries(attention, queries.axes))
      buildMirrored(attention, DeviceForm::of(form));
    else
      form.cloneOp();
    return success();
  }
};

} // namespace

void registerAttentionRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, SerrateDialect *) {
    AttentionOp::attachInterface<AttentionRule>(*context);
  });
}

} // namespace serrate
