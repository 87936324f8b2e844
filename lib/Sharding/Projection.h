//===- Projection.h - Between tensors' and factors' shardings ---*- C++ -*-===//
//
// An *assignment* is a `Sharding` with one entry per factor of a rule. Its
// `partial` holds the pending axes that pass through the op.
//
// A reshape of 8 into 2 x 4 has the factors (a = 2, b = 4). Projecting [{x}],
// for x = 4, gives a the major half of x and b the minor half; applying that to
// the result gives [{x:(1)2}, {x:(2)2}].
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_SHARDING_PROJECTION_H
#define SERRATE_LIB_SHARDING_PROJECTION_H

#include "serrate/IR/Rule.h"

namespace serrate {

/// The assignment that a tensor's sharding suggests.
Sharding project(const Rule &rule, const TensorRule &tensor,
                 const Sharding &sharding);

/// Moves axes to where the factors of each dimension make a box.
void legalize(const Rule &rule, Sharding &assignment);

/// Whether some dimension has several factors, and this is one of them.
bool sharesDimension(const Rule &rule, unsigned factor);

/// Whether, with a factor split so, a device reads entries that others hold:
/// through a window, or in a reshape whose pieces are uneven.
bool crossesShards(const Rule &rule, unsigned factor, const Split &split);

// Below, a null strategy is the plain one.

inline llvm::StringRef nameOf(const Strategy *strategy) {
  return strategy ? strategy->name : plainStrategyName;
}

/// Whether the two splits can't be independent of each other.
bool shareAxes(const Split &a, const Split &b);
bool mayShareAxes(const Rule &rule, const Strategy *strategy, unsigned a,
                  unsigned b);

/// Whether the strategy can run an assignment that is legal for its rule.
bool fits(const Rule &rule, const Strategy *strategy,
          const Sharding &assignment);

/// Whether an assignment from outside is one that the rule allows.
bool isLegal(const Rule &rule, const Sharding &assignment);

/// What to apply to a result: the assignment without the reductions that
/// the strategy resolves itself.
Sharding dropResolved(const Rule &rule, const Strategy *strategy,
                      const TensorRule &result, const Sharding &assignment);

/// The name of the cut of an operand's rows, which are cut by `within`.
using CutNamer = llvm::function_ref<mlir::StringAttr(unsigned operand,
                                                     mlir::StringAttr within)>;

/// The sharding that an assignment demands of an operand, leaving out what is
/// pending, or that it gives a result.
Sharding apply(const Rule &rule, const TensorRule &tensor,
               const Sharding &assignment, bool isResult, CutNamer nameCut);

/// Whether a reduction that is pending on these operands can stay so.
bool passesPending(mlir::Operation *op, const Rule &rule, Combiner combiner,
                   llvm::ArrayRef<unsigned> operands);

/// Whether, besides, no device's term can overflow or be divided by zero on the
/// way. `(2 + 0) / 0` is infinite, but `2 / 0 + 0 / 0` is NaN.
bool passesPendingSafely(mlir::Operation *op, const Rule &rule,
                         Combiner combiner, llvm::ArrayRef<unsigned> operands);

/// The assignment that agrees with both, if there is one.
std::optional<Sharding> merge(const Sharding &a, const Sharding &b);

} // namespace serrate

#endif // SERRATE_LIB_SHARDING_PROJECTION_H
