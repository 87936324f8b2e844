//===- Contraction.cpp - Ops that add up products -------------------------===//

#include "Analysis/Contraction.h"

#include "Analysis/AttentionPlan.h"
#include "IR/DeclaredRule.h"
#include "IR/DeviceForm.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {
namespace {

/// The two scalars that a body multiplies, and what else it does.
struct SummedProduct {
  Value left, right;
  bool isSubtracted = false;
  /// Whether the product goes straight into the sum, with no cast, scale or
  /// mask on the way.
  bool isDirect = true;
};

class BodyMatcher {
public:
  explicit BodyMatcher(LinalgOp op)
      : body(op.getBlock()), sum(op.getRegionOutputArgs().front()) {}

  std::optional<SummedProduct> match() {
    return matchStep(body->back().getOperand(0)) ? std::optional(found)
                                                 : std::nullopt;
  }

private:
  bool varies(Value value) const {
    return value.getParentBlock() == body && !matchPattern(value, m_Constant());
  }

  Value skipCasts(Value value) {
    while (varies(value) &&
           isa_and_present<CastOpInterface>(value.getDefiningOp()) &&
           value.getDefiningOp()->getNumOperands() == 1) {
      value = value.getDefiningOp()->getOperand(0);
      found.isDirect = false;
    }
    return value;
  }

  /// The op of the body that computes the value, casts aside.
  Operation *sourceOf(Value value) {
    value = skipCasts(value);
    return varies(value) ? value.getDefiningOp() : nullptr;
  }

  /// Given one value that `isOther` accepts, the other one.
  static Value besides(ValueRange pair, function_ref<bool(Value)> isOther) {
    return isOther(pair[0]) ? pair[1] : isOther(pair[1]) ? pair[0] : Value();
  }

  /// Whether `next` is the sum with one more product in it.
  bool matchStep(Value next) {
    auto isSum = [&](Value value) { return skipCasts(value) == sum; };
    Operation *step = sourceOf(next);
    while (isa_and_present<arith::SelectOp>(step)) {
      Value unmasked = besides(step->getOperands().drop_front(), isSum);
      step = unmasked ? sourceOf(unmasked) : nullptr;
      found.isDirect = false;
    }
    if (!step)
      return false;
    if (isa<math::FmaOp>(step))
      return isSum(step->getOperand(2)) && matchFactors(step);
    if (isa<arith::SubFOp, arith::SubIOp, complex::SubOp>(step)) {
      found.isSubtracted = true;
      return isSum(step->getOperand(0)) && matchTerm(step->getOperand(1));
    }
    if (!isa<arith::AddFOp, arith::AddIOp, complex::AddOp, arith::OrIOp>(step))
      return false;
    Value term = besides(step->getOperands(), isSum);
    if (!term || !isa<arith::OrIOp>(step))
      return term && matchTerm(term);
    Operation *both = sourceOf(term);
    return isa_and_present<arith::AndIOp>(both) && matchFactors(both);
  }

  bool matchTerm(Value term) {
    auto isFixed = [&](Value value) { return !varies(value); };
    while (Operation *op = term ? sourceOf(term) : nullptr) {
      if (isa<arith::NegFOp>(op)) {
        found.isSubtracted ^= true;
        term = op->getOperand(0);
        continue;
      }
      bool multiplies = isa<arith::MulFOp, arith::MulIOp, complex::MulOp>(op);
      if (multiplies && matchFactors(op))
        return true;
      if (!multiplies && !isa<arith::SelectOp>(op))
        return false;
      term = besides(op->getOperands().take_back(2), isFixed);
      found.isDirect = false;
    }
    return false;
  }

  bool matchFactors(Operation *product) {
    found.left = product->getOperand(0);
    found.right = product->getOperand(1);
    return varies(found.left) && varies(found.right);
  }

  Block *body;
  Value sum;
  SummedProduct found;
};

} // namespace

static std::optional<SummedProduct> matchBody(LinalgOp op) {
  if (op.getNumDpsInits() != 1 || op.getNumReductionLoops() == 0)
    return std::nullopt;
  return BodyMatcher(op).match();
}

bool isMatrixProduct(LinalgOp op) {
  if (op.getNumDpsInputs() != 2 || op->getNumResults() != 1)
    return false;
  std::optional<SummedProduct> product = matchBody(op);
  if (!product || !product->isDirect ||
      !isa<FloatType>(product->left.getType()) || !isMemoryEffectFree(op) ||
      !op.getIndexingMapsArray().back().isProjectedPermutation())
    return false;
  auto unextended = [](Value value) {
    auto extension = value.getDefiningOp<arith::ExtFOp>();
    return extension ? extension.getIn() : value;
  };
  std::array factors{unextended(product->left), unextended(product->right)};
  return llvm::is_contained(factors, op.getBlock()->getArgument(0)) &&
         llvm::is_contained(factors, op.getBlock()->getArgument(1));
}

bool subtractsProducts(LinalgOp op) {
  return matchBody(op).value_or(SummedProduct()).isSubtracted;
}

Volume countPoints(LinalgOp op, ArrayRef<size_t> loops) {
  SmallVector<Extent> sizes(op.getNumLoops());
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray()))
    for (auto [dim, index] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        if (Extent &size = sizes[loop.getPosition()];
            !size.tensor ||
            !cast<ShapedType>(operand.getType()).isDynamicDim(dim))
          size = {operand, static_cast<unsigned>(dim)};
  Volume points;
  for (size_t loop : loops)
    if (sizes[loop].tensor)
      points.multiplyBy(sizes[loop]);
  return points;
}

/// The product of the sizes of some factors.
static Volume multiplyFactors(Operation *op, const Rule &rule,
                              llvm::SmallBitVector factors) {
  Volume volume;
  auto isLeft = [&](unsigned factor) { return factors.test(factor); };
  for (auto [operand, tensor] : llvm::zip(op->getOperands(), rule.operands))
    for (auto [number, dim] : llvm::enumerate(tensor.dims)) {
      if (dim.factors.empty() || dim.resized ||
          !llvm::all_of(dim.factors, isLeft))
        continue;
      volume.multiplyBy({operand, static_cast<unsigned>(number)});
      for (unsigned factor : dim.factors)
        factors.reset(factor);
    }
  for (unsigned factor : factors.set_bits()) {
    // That of a resized factor only tells which splits are even.
    int64_t size = rule.factors[factor].size;
    for (auto [type, tensor] : llvm::zip(op->getResultTypes(), rule.results))
      for (auto [number, dim] : llvm::enumerate(tensor.dims))
        if (dim == DimRule(factor))
          size = cast<ShapedType>(type).getDimSize(number);
    if (ShapedType::isStatic(size))
      volume.factor *= static_cast<double>(size);
  }
  return volume;
}

/// Two flops are one multiply-add.
static SmallVector<Volume, 1> countStated(Operation *op, const Rule &rule) {
  SmallVector<Volume, 1> products;
  for (const FlopTerm &term : rule.flops) {
    Volume volume{static_cast<double>(term.count) / 2};
    // A factor may come several times, as in the `nnn` of a factorization.
    for (SmallVector<unsigned, 4> left = term.factors; !left.empty();) {
      llvm::SmallBitVector once(rule.factors.size());
      for (unsigned factor : std::exchange(left, {}))
        if (once.test(factor))
          left.push_back(factor);
        else
          once.set(factor);
      volume = volume * multiplyFactors(op, rule, once);
    }
    if (term.count != 0)
      products.push_back(volume);
  }
  return products;
}

static SmallVector<Volume, 1> countByRule(Operation *op) {
  // Serrate's own rules for these dialects describe no contraction.
  bool isDeclared = getDeclaredRule(op) != nullptr;
  Rule rule;
  if (op->getNumOperands() == 0 ||
      (!isDeclared && llvm::is_contained<StringRef>(
                          {"arith", "math", "tensor", "scf", "func", "serrate"},
                          op->getName().getDialectNamespace())) ||
      failed(findRule(op, rule)))
    return {};
  if (!rule.flops.empty())
    return countStated(op, rule);
  if (!isDeclared && rule.work != Work::Contraction)
    return {};

  auto factorsOf = [&](ArrayRef<TensorRule> tensors) {
    llvm::SmallBitVector factors(rule.factors.size());
    for (const TensorRule &tensor : tensors)
      for (const DimRule &dim : tensor.dims)
        for (unsigned factor : dim.factors)
          factors.set(factor);
    return factors;
  };
  auto isSummed = [&](unsigned factor) {
    Combiner combiner = rule.factors[factor].combiner;
    return combiner == Combiner::Sum || combiner == Combiner::Avg;
  };
  SmallVector<Volume, 1> products;
  llvm::SmallBitVector held(rule.factors.size());
  for (ArrayRef<TensorRule> rest = rule.operands; !rest.empty();) {
    llvm::SmallBitVector next = factorsOf(rest.consume_front());
    llvm::SmallBitVector needed = factorsOf(rest) | factorsOf(rule.results);
    llvm::SmallBitVector contracted = held & next & ~needed;
    if (llvm::any_of(contracted.set_bits(), isSummed))
      products.push_back(multiplyFactors(op, rule, held | next));
    held = (held | next) & needed;
  }
  return products;
}

/// A product for each pair of factors and for each value.
static SmallVector<Volume, 1> countProducts(const Attention &attention) {
  SmallVector<Volume, 1> products;
  auto add = [&](const Lettered &operand, char letter) {
    products.push_back(countLetters(attention, attention.batch + "qk"));
    products.back().multiplyBy(
        {operand.tensor, static_cast<unsigned>(operand.letters.find(letter))});
  };
  for (size_t at = 0; at < attention.factors.size(); at += 2)
    add(attention.factors[at], 'd');
  for (const Lettered &value : attention.values)
    add(value, 'e');
  return products;
}

bool isContraction(Operation *op) {
  if (isa<AttentionOp>(op))
    return true;
  if (auto structured = dyn_cast<LinalgOp>(op))
    return matchBody(structured).has_value();
  return !countByRule(op).empty();
}

/// Whether there is a contraction in the op's regions, or in what it calls.
static bool holdsContraction(Operation *outer) {
  SetVector<Operation *> holders;
  holders.insert(outer);
  for (size_t next = 0; next < holders.size(); ++next) {
    Operation *holder = holders[next];
    WalkResult search = holder->walk([&](Operation *op) {
      if (auto call = dyn_cast<CallOpInterface>(op))
        if (Operation *callee = call.resolveCallable())
          holders.insert(callee);
      return op != holder && op != outer && isContraction(op)
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    });
    if (search.wasInterrupted())
      return true;
  }
  return false;
}

SmallVector<Volume, 1> countMultiplyAdds(Operation *op) {
  if (auto attention = dyn_cast<AttentionOp>(op))
    return countProducts(Attention(attention));
  if (auto structured = dyn_cast<LinalgOp>(op)) {
    if (!matchBody(structured))
      return {};
    return {countPoints(structured, llvm::to_vector(llvm::seq<size_t>(
                                        structured.getNumLoops())))};
  }
  SmallVector<Volume, 1> products = countByRule(op);
  if (!products.empty() && holdsContraction(op))
    products.clear();
  return products;
}

} // namespace serrate
