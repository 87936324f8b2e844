//===- Attention.cpp - The rule of attention ------------------------------===//
//
// A letter may be split if every result has it. Each device has all the keys.
//
//===----------------------------------------------------------------------===//

#include "IR/Attention.h"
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
      factors[letter] =
          rule.addFactor(attention.isInAllResults(letter) && letter != 'k' &&
                                 !(letter == 'q' && attention.isJagged('q'))
                             ? FactorKind::Parallel
                             : FactorKind::Whole);
    auto describe = [&](const Lettered &each) {
      TensorRule tensor;
      for (char letter : each.letters) {
        DimRule &dim = tensor.dims.emplace_back();
        if (llvm::isUpper(letter)) {
          dim = factors['b'];
          dim.rowsOf = static_cast<int16_t>(offsets);
        } else if (letter != '_') {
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
    return success();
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
