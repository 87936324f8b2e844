//===- Projection.cpp - Between tensors' and factors' shardings -----------===//

#include "Sharding/Projection.h"

#include "IR/DeclaredRule.h"
#include "Sharding/Halves.h"
#include "Sharding/Reshard.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace serrate {

/// Deals axes out to factors so that all pieces are even: each factor takes
/// what divides it, and the next begins only when it is fully split.
static bool dealEvenly(const Rule &rule, ArrayRef<unsigned> factors,
                       ArrayRef<Axis> axes, Sharding &assignment) {
  int64_t left = rule.factors[factors[0]].size;
  for (Axis axis : axes) {
    while (true) {
      while (left == 1 && factors.size() > 1 && axis.size > 1) {
        factors = factors.drop_front();
        left = rule.factors[factors[0]].size;
      }
      if (ShapedType::isDynamic(left))
        return false;
      auto &taken = assignment.dims[factors[0]].axes;
      if (left % axis.size == 0) {
        taken.push_back(axis);
        left /= axis.size;
        break;
      }
      if (left == 1 || axis.size % left != 0)
        return false;
      auto major = static_cast<int32_t>(std::exchange(left, 1));
      axis.size /= major;
      taken.push_back({axis.meshAxis, axis.stride * axis.size, major});
    }
  }
  return true;
}

/// Drops the axes that would give an `even` factor unequal pieces.
static void keepEven(const Factor &factor, Split &split) {
  if (!factor.even)
    return;
  split.rows = {};
  split.owners.clear();
  while (!split.isWhole() && (ShapedType::isDynamic(factor.size) ||
                              factor.size % getGroupSize(split.axes) != 0))
    split.axes.pop_back();
}

static bool takesOwners(const Rule &rule, unsigned factor);

/// Owners go to the major factor, if the other axes divide evenly.
static void deal(const Rule &rule, ArrayRef<unsigned> factors,
                 const Split &split, Sharding &assignment) {
  ArrayRef<Axis> axes = split.axes;
  auto clear = [&] {
    for (unsigned factor : factors)
      assignment.dims[factor] = {};
  };
  clear();
  if (!split.owners.empty() && takesOwners(rule, factors[0]) &&
      dealEvenly(rule, factors, split.getDividingAxes(), assignment)) {
    Split &major = assignment.dims[factors[0]];
    major.axes.insert(major.axes.begin(), axes.begin(),
                      axes.begin() + split.owners.size());
    major.owners = split.owners;
  } else if (clear(); !dealEvenly(rule, factors, axes, assignment)) {
    clear();
    assignment.dims[factors[0]].axes.assign(axes.begin(), axes.end());
    keepEven(rule.factors[factors[0]], assignment.dims[factors[0]]);
  }
  // Below a factor that stays whole, no split is a box.
  for (unsigned factor : factors.drop_until([&](unsigned factor) {
         return rule.factors[factor].kind == FactorKind::Whole;
       }))
    assignment.dims[factor] = {};
}

/// The axes of a dimension with several factors. Parts of an axis that meet
/// between two factors join again.
static Split joinAxes(const DimRule &dim, const Sharding &assignment) {
  Split joined;
  if (!dim.factors.empty())
    joined.owners = assignment.dims[dim.factors[0]].owners;
  SmallVector<Axis, 2> &axes = joined.axes;
  for (unsigned factor : dim.factors) {
    for (auto [position, axis] :
         llvm::enumerate(assignment.dims[factor].axes)) {
      if (position == 0 && axes.size() > joined.owners.size() &&
          axes.back().meshAxis == axis.meshAxis &&
          axes.back().stride == axis.stride * axis.size)
        axes.back() = {axis.meshAxis, axis.stride,
                       axis.size * axes.back().size};
      else
        axes.push_back(axis);
    }
  }
  return joined;
}

static void forEachSharedDim(const Rule &rule,
                             function_ref<void(const DimRule &)> visit) {
  for (const TensorRule &tensor :
       llvm::concat<const TensorRule>(rule.operands, rule.results))
    for (const DimRule &dim : tensor.dims)
      if (dim.factors.size() > 1)
        visit(dim);
}

bool sharesDimension(const Rule &rule, unsigned factor) {
  bool shares = false;
  forEachSharedDim(rule, [&](const DimRule &dim) {
    shares |= llvm::is_contained(dim.factors, factor);
  });
  return shares;
}

/// Whether each entry of every result lies where the same entry of every
/// operand does. A scan is such an op: it sends only totals, so any cut will
/// do.
static bool runsThroughAllTensors(const Rule &rule, unsigned factor) {
  auto hasAlone = [&](const TensorRule &tensor) {
    return llvm::is_contained(tensor.dims, DimRule(factor));
  };
  return !rule.results.empty() && llvm::all_of(rule.operands, hasAlone) &&
         llvm::all_of(rule.results, hasAlone);
}

static bool isResized(const Rule &rule, unsigned factor) {
  return llvm::any_of(rule.operands, [&](const TensorRule &tensor) {
    return llvm::any_of(tensor.dims, [&](const DimRule &dim) {
      return dim.resized && dim.factors[0] == factor;
    });
  });
}

/// Windows and merged dimensions follow chunks, and no other cut.
static bool takesJaggedCut(const Rule &rule, unsigned factor) {
  return (rule.factors[factor].kind != FactorKind::Shifted ||
          runsThroughAllTensors(rule, factor)) &&
         !sharesDimension(rule, factor) && !isResized(rule, factor);
}

/// A jagged cut follows the chunks of its rows, so those can't have an owner.
/// Of the strategies, only a route asks where its pieces lie.
static bool takesOwners(const Rule &rule, unsigned factor) {
  auto isJagged = [&](const TensorRule &tensor) {
    return llvm::any_of(tensor.dims, [&](const DimRule &dim) {
      return llvm::is_contained(dim.factors, factor) &&
             (dim.rowsOf >= 0 || dim.fenceposts || tensor.local);
    });
  };
  auto needsChunks = [&](const Strategy &strategy) {
    return !strategy.followsData &&
           llvm::is_contained(strategy.factors, factor);
  };
  bool isMinor = false;
  forEachSharedDim(rule, [&](const DimRule &dim) {
    isMinor |= llvm::is_contained(ArrayRef(dim.factors).drop_front(), factor);
  });
  return rule.factors[factor].kind <= FactorKind::Reduced && !isMinor &&
         !rule.factors[factor].even && !isResized(rule, factor) &&
         llvm::none_of(rule.strategies, needsChunks) &&
         llvm::none_of(rule.operands, isJagged) &&
         llvm::none_of(rule.results, isJagged);
}

bool crossesShards(const Rule &rule, unsigned factor, const Split &split) {
  auto [kind, combiner, size, even] = rule.factors[factor];
  if (split.isWhole())
    return false;
  return kind == FactorKind::Shifted ||
         (kind == FactorKind::Reduced && isResized(rule, factor)) ||
         (split.owners.empty() &&
          (ShapedType::isDynamic(size) ||
           size % getGroupSize(split.axes) != 0) &&
          sharesDimension(rule, factor));
}

bool shareAxes(const Split &a, const Split &b) {
  return llvm::any_of(a.axes, [&](Axis axis) {
    return llvm::any_of(b.axes,
                        [&](Axis other) { return axis.conflictsWith(other); });
  });
}

static bool lists(const Strategy *strategy, unsigned factor) {
  return strategy && llvm::is_contained(strategy->factors, factor);
}

bool mayShareAxes(const Rule &rule, const Strategy *strategy, unsigned a,
                  unsigned b) {
  if (lists(strategy, b))
    std::swap(a, b);
  if (!lists(strategy, a) || !strategy->sharesAxes)
    return false;
  // An axis can't both split a result and be pending in it.
  if (!strategy->needsSharedAxes &&
      (lists(strategy, b) || (rule.factors[b].kind == FactorKind::Reduced &&
                              rule.factors[a].kind != FactorKind::Reduced)))
    return false;
  return llvm::none_of(
      llvm::concat<const TensorRule>(rule.operands, rule.results),
      [&](const TensorRule &tensor) {
        return hasFactor(tensor, a) && hasFactor(tensor, b);
      });
}

bool fits(const Rule &rule, const Strategy *strategy,
          const Sharding &assignment) {
  bool isUsed = !strategy;
  for (auto [factor, split] : llvm::enumerate(assignment.dims)) {
    if (split.isWhole())
      continue;
    isUsed |= lists(strategy, factor);
    FactorKind kind = rule.factors[factor].kind;
    if (kind != FactorKind::Reduced && !lists(strategy, factor) &&
        llvm::any_of(rule.strategies, [&](const Strategy &other) {
          return lists(&other, factor) &&
                 (kind != FactorKind::Parallel || !other.needsSharedAxes);
        }))
      return false;
    auto isShared = [&](Axis axis) {
      return llvm::count_if(assignment.dims, [&](const Split &each) {
               return llvm::is_contained(each.axes, axis);
             }) > 1;
    };
    if (lists(strategy, factor) && strategy->needsSharedAxes &&
        !llvm::all_of(split.axes, isShared))
      return false;
    for (unsigned earlier = 0; earlier < factor; ++earlier)
      if (shareAxes(split, assignment.dims[earlier]) &&
          !mayShareAxes(rule, strategy, earlier, factor))
        return false;
  }
  return isUsed;
}

bool isLegal(const Rule &rule, const Sharding &assignment) {
  if (assignment.dims.size() != rule.factors.size())
    return false;
  for (auto [factor, split] : llvm::enumerate(assignment.dims)) {
    auto isInTensor = [&](const TensorRule &tensor) {
      return hasFactor(tensor, factor);
    };
    if (!split.isWhole() &&
        (rule.factors[factor].kind == FactorKind::Whole ||
         (split.rows && !takesJaggedCut(rule, factor)) ||
         (!split.owners.empty() && !takesOwners(rule, factor)) ||
         (llvm::none_of(rule.operands, isInTensor) &&
          llvm::none_of(rule.results, isInTensor))))
      return false;
  }
  Sharding legal = assignment;
  legalize(rule, legal);
  return legal == assignment;
}

Sharding dropResolved(const Rule &rule, const Strategy *strategy,
                      const TensorRule &result, const Sharding &assignment) {
  auto isResolved = [&](Axis axis) {
    return strategy && llvm::any_of(strategy->factors, [&](unsigned listed) {
             return llvm::is_contained(assignment.dims[listed].axes, axis);
           });
  };
  Sharding kept = assignment;
  for (auto [factor, split] : llvm::enumerate(kept.dims))
    if (rule.factors[factor].kind == FactorKind::Reduced &&
        !hasFactor(result, factor) &&
        (lists(strategy, factor) || (strategy && strategy->needsSharedAxes))) {
      llvm::erase_if(split.axes, isResolved);
      split.rows = {};
      split.owners.clear();
    }
  return kept;
}

/// A reshape has no factor for a dimension of size 1.
static bool splitsUnitOfReshape(const Rule &rule, const TensorRule &tensor,
                                const Sharding &sharding) {
  return rule.work == Work::Copy && rule.operands.size() == 1 &&
         llvm::any_of(llvm::zip(tensor.dims, sharding.dims),
                      [](auto pair) {
                        auto [dim, split] = pair;
                        return dim.factors.empty() && !split.isWhole();
                      }) &&
         llvm::all_of(rule.factors, [](const Factor &factor) {
           return factor.kind == FactorKind::Parallel;
         });
}

/// A split dimension of size 1 leaves all with one owner. If a reshape drops
/// that dimension, the first one that stays takes the owner over, and nothing
/// moves.
static Sharding keepOwnersOfUnits(const Rule &rule, const TensorRule &tensor,
                                  Sharding sharding) {
  const auto *kept = llvm::find_if(
      tensor.dims, [](const DimRule &dim) { return !dim.factors.empty(); });
  if (kept == tensor.dims.end() || !takesOwners(rule, kept->factors[0]))
    return sharding;
  Split &heir = sharding.dims[kept - tensor.dims.begin()];
  for (auto [dim, split] : llvm::zip(tensor.dims, sharding.dims)) {
    if (!dim.factors.empty() || split.rows || heir.rows || split.fenceposts ||
        heir.fenceposts)
      continue;
    split.owners.resize(split.axes.size());
    heir.axes.insert(heir.axes.begin(), split.axes.begin(), split.axes.end());
    heir.owners.insert(heir.owners.begin(), split.owners.begin(),
                       split.owners.end());
  }
  return sharding;
}

Sharding project(const Rule &rule, const TensorRule &tensor,
                 const Sharding &given) {
  Sharding assignment = Sharding::replicated(rule.factors.size());
  std::optional<Sharding> moved;
  if (splitsUnitOfReshape(rule, tensor, given))
    moved = keepOwnersOfUnits(rule, tensor, given);
  for (auto [dim, split] :
       llvm::zip(tensor.dims, (moved ? *moved : given).dims)) {
    if (dim.factors.empty() || split.isWhole())
      continue;
    if (dim.factors.size() > 1) {
      deal(rule, dim.factors, split, assignment);
      continue;
    }
    unsigned factor = dim.factors[0];
    FactorKind kind = rule.factors[factor].kind;
    if (kind == FactorKind::Whole)
      continue;
    assignment.dims[factor].axes = split.axes;
    // A cut of n entries does not fit the n - 1 rows between them.
    if (dim.fenceposts && !split.fenceposts)
      continue;
    if (split.rows && dim.rowsOf < 0 && takesJaggedCut(rule, factor))
      assignment.dims[factor].rows = split.rows;
    if (!split.owners.empty() && takesOwners(rule, factor))
      assignment.dims[factor].owners = split.owners;
    keepEven(rule.factors[factor], assignment.dims[factor]);
  }
  return assignment;
}

void legalize(const Rule &rule, Sharding &assignment) {
  for (auto [factor, split] : llvm::zip(rule.factors, assignment.dims))
    keepEven(factor, split);
  forEachSharedDim(rule, [&](const DimRule &dim) {
    deal(rule, dim.factors, joinAxes(dim, assignment), assignment);
  });
  // Where a factor is in two such dimensions, as j is in "(ij)k->i(jk)", to
  // deal out one may spoil the other. A minor factor then gives up its axes.
  for (bool changed = true; std::exchange(changed, false);)
    forEachSharedDim(rule, [&](const DimRule &dim) {
      bool maySplit = true;
      for (unsigned factor : dim.factors) {
        Split &split = assignment.dims[factor];
        if (!maySplit && !split.isWhole()) {
          split = {};
          changed = true;
        }
        maySplit &=
            getGroupSize(split.getDividingAxes()) == rule.factors[factor].size;
      }
    });
}

static StringAttr getRows(const Rule &rule, const DimRule &dim,
                          const Split &split, CutNamer nameCut) {
  if (dim.rowsOf < 0)
    return split.rows;
  const DimRule &rows = rule.operands[dim.rowsOf].dims[0];
  return nameCut(dim.rowsOf, getRows(rule, rows, split, nameCut));
}

Sharding apply(const Rule &rule, const TensorRule &tensor,
               const Sharding &assignment, bool isResult, CutNamer nameCut) {
  Sharding sharding = Sharding::replicated(tensor.dims.size());
  for (auto [dim, split] : llvm::zip(tensor.dims, sharding.dims)) {
    split = joinAxes(dim, assignment);
    if (split.isWhole() || dim.factors.size() > 1)
      continue;
    split.rows = getRows(rule, dim, assignment.dims[dim.factors[0]], nameCut);
    split.fenceposts = dim.fenceposts;
  }
  sharding.local = tensor.local && !sharding.dims.back().isWhole();
  if (!isResult)
    return sharding;
  sharding.partial = assignment.partial;
  sharding.combiner = assignment.combiner;
  for (auto [index, factor, split] :
       llvm::enumerate(rule.factors, assignment.dims)) {
    if (factor.kind != FactorKind::Reduced || split.isWhole() ||
        hasFactor(tensor, index))
      continue;
    sharding.partial.append(split.axes);
    sharding.combiner = factor.combiner;
  }
  llvm::sort(sharding.partial, inMeshOrder);
  return sharding;
}

/// Whether all that the op does is to combine these two operands.
static bool onlyCombines(Operation *op, Combiner combiner,
                         ArrayRef<unsigned> operands) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  if (!loops || loops.getNumReductionLoops() != 0 || operands.size() != 2 ||
      op->getNumResults() != 1 || getDeclaredRule(op))
    return false;
  Operation *step = loops.getBlock()->back().getOperand(0).getDefiningOp();
  return step && getCombiner(step) == combiner &&
         combiner != Combiner::Product &&
         llvm::hasNItems(*loops.getBlock(), 2) &&
         llvm::all_of(operands, [&](unsigned operand) {
           return operand < loops.getNumDpsInputs() &&
                  llvm::is_contained(step->getOperands(),
                                     loops.getBlock()->getArgument(operand));
         });
}

bool passesPending(Operation *op, const Rule &rule, Combiner combiner,
                   ArrayRef<unsigned> operands) {
  if (rule.work == Work::Copy)
    return operands.size() == 1 && operands[0] == 0;
  if (combiner != Combiner::Sum)
    return onlyCombines(op, combiner, operands);
  auto interface = dyn_cast<RuleOpInterface>(op);
  return interface && !getDeclaredRule(op) && interface.isLinearIn(operands);
}

bool passesPendingSafely(Operation *op, const Rule &rule, Combiner combiner,
                         ArrayRef<unsigned> operands) {
  if (!passesPending(op, rule, combiner, operands))
    return false;
  auto isF16 = [&](unsigned operand) {
    return getElementTypeOrSelf(op->getOperand(operand)).isF16();
  };
  if (llvm::any_of(operands, isF16) && !canComputeWide(op))
    return false;
  return rule.work == Work::Copy || combiner != Combiner::Sum ||
         cast<RuleOpInterface>(op).keepsTermsFinite(operands);
}

std::optional<Sharding> merge(const Sharding &a, const Sharding &b) {
  Sharding merged = a;
  for (auto [split, other] : llvm::zip_equal(merged.dims, b.dims)) {
    if (isPrefix(other, split))
      continue;
    if (!isPrefix(split, other) ||
        llvm::any_of(llvm::drop_begin(other.axes, split.axes.size()),
                     [&](Axis axis) { return merged.uses(axis); }))
      return std::nullopt;
    split = other;
  }
  return merged;
}

} // namespace serrate
