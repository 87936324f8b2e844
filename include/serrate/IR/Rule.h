//===- Rule.h - How an op's dimensions relate -------------------*- C++ -*-===//
//
// A rule names an op's factors, like the letters of an einsum, and says which
// of them make up each dimension. A matmul is `mk, kn -> mn` with k reduced:
//
//   unsigned m = rule.addFactor(), n = rule.addFactor();
//   unsigned k = rule.addReducedFactor(Combiner::Sum);
//   rule.operands = {{m, k}, {k, n}};
//   rule.results = {{m, n}};
//
// To shard the op is to give each factor some mesh axes. With {data} on m and
// {model} on k, the operands must be [{data}, {model}] and [{model}, {}], and
// the result is [{data}, {}] with a sum pending over {model}.
//
// That is the *plain* strategy, which every rule has. A rule may offer others,
// which split some factors by communicating. A scan along j offers
//
//   rule.strategies.push_back({"carry", {j}});
//
// Propagation weighs each by `RuleOpInterface::estimateCosts`, and writes its
// choice on the op, with the axes of each factor:
//
//   serrate.strategy = #serrate.strategy<carry, [{}, {model}]>
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_IR_RULE_H
#define SERRATE_IR_RULE_H

#include "serrate/IR/Sharding.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"

namespace serrate {

enum class FactorKind : uint8_t {
  /// Its pieces are independent.
  Parallel,
  /// Splitting it leaves a reduction pending in the results that lack it.
  Reduced,
  /// It can be split, but the local form communicates to do so.
  Shifted,
  /// It can't be split.
  Whole,
};

struct Factor {
  FactorKind kind = FactorKind::Parallel;
  Combiner combiner = Combiner::Sum;
  /// Needed only where the factor is `even`, or shares a dimension with others.
  int64_t size = mlir::ShapedType::kDynamic;
  /// It is split only into equal pieces of `size`, so never if that is dynamic.
  bool even = false;

  bool operator==(const Factor &) const = default;
};

/// The factors of one dimension, major to minor; its size is their product. A
/// dimension with no factors stays whole. If there are several, make them
/// `even`: an uneven piece of one is not a chunk of the dimension.
struct DimRule {
  DimRule() = default;
  DimRule(unsigned factor) : factors{factor} {}

  llvm::SmallVector<unsigned, 2> factors;
  /// If not negative, the dimension holds the entries of this operand's jagged
  /// rows, and is cut where they are. Its size is its own.
  int16_t rowsOf = -1;
  /// The dimension has the factor's axes, but a size of its own.
  bool resized = false;
  /// The dimension has one more entry than it has rows.
  bool fenceposts = false;

  bool operator==(const DimRule &) const = default;
};

struct TensorRule {
  TensorRule() = default;
  TensorRule(std::initializer_list<DimRule> dims) : dims(dims) {}

  llvm::SmallVector<DimRule, 4> dims;
  /// The operand is the initial value of a reduction, and so counts once.
  bool accumulator = false;
  /// Only the operand's shape is read, so any sharding will do.
  bool shapeOnly = false;
  /// The tensor is `local` when its last dimension is split.
  bool local = false;

  bool operator==(const TensorRule &) const = default;
};

/// The size of a result's dimension: a constant plus some operands' sizes.
struct SizeSum {
  struct Term {
    unsigned operand;
    /// A dimension of that operand; none if the operand is itself an index.
    std::optional<unsigned> dim;
  };
  unsigned result = 0;
  unsigned dim = 0;
  int64_t constant = 0;
  llvm::SmallVector<Term, 2> terms;
};

/// An attribute or property whose numbers are sizes. In `LocalForm::cloneOp`,
/// each is divided by the number of pieces that its factors are in, so make
/// those factors `even`. With {data = 2} on i, the entries `i_` turn
/// `limits = [8, 4]` into `limits = [4, 4]`.
struct SizeAttribute {
  mlir::StringAttr name;
  /// One for each number. A number without factors stays as it is.
  llvm::SmallVector<DimRule, 4> entries;
};

/// A number of flops, times the sizes of some factors.
struct FlopTerm {
  int64_t count = 1;
  llvm::SmallVector<unsigned, 4> factors;
};

/// Values that control flow passes on unchanged, and that share one sharding:
/// a loop's initial and yielded values, its block argument and its result.
struct Flow {
  llvm::SmallVector<mlir::OpOperand *, 2> sources;
  llvm::SmallVector<mlir::Value, 2> targets;
};

/// What it costs to run an op, for the choice between shardings.
enum class Work : uint8_t {
  /// It only rearranges or repeats elements, so it may run once per layout.
  Copy,
  /// It is elementwise and pure, so on constants it may run once per layout.
  Cheap,
  Ordinary,
  /// Its work is never repeated on replicas to save communication.
  Contraction,
};

inline constexpr llvm::StringLiteral plainStrategyName = "plain";

/// Another way to run an op than the same op on smaller types.
struct Strategy {
  /// A literal, which the IR and `LocalForm::getStrategy` show.
  llvm::StringRef name;
  /// The factors that it splits by communicating. Those that are `Reduced`
  /// leave nothing pending, and those that are `Shifted` are not split plainly.
  llvm::SmallVector<unsigned, 2> factors;
  /// Whether those factors may use the same axes as the others, as keys do
  /// that pass round a ring of queries. No one tensor has an axis twice.
  bool sharesAxes = false;
  /// Whether it serves only where each axis of those factors splits another
  /// factor too, which may be one of them. Nothing stays pending on those axes.
  /// Its `Parallel` factors may still be split plainly.
  bool needsSharedAxes = false;
  /// Whether it is a last resort, for an op that would else not fit in memory.
  bool savesMemory = false;
  /// Whether the data decides what it sends. It then uses `serrate.route`.
  bool followsData = false;

  bool operator==(const Strategy &) const = default;
};

struct Rule {
  llvm::SmallVector<Factor, 6> factors;
  /// One entry for each operand and result; those of scalars are empty, and may
  /// be left off the end.
  llvm::SmallVector<TensorRule, 3> operands;
  llvm::SmallVector<TensorRule, 1> results;
  /// The sizes of result dimensions that don't follow from factors. Those that
  /// are static may be left out.
  llvm::SmallVector<SizeSum, 0> sizes;
  llvm::SmallVector<SizeAttribute, 0> attributes;
  /// The op's flops are their sum. With none, they are those of the einsum.
  llvm::SmallVector<FlopTerm, 0> flops;
  /// For control flow, in place of factors. The ops in its regions are then
  /// sharded like any others. An op that implements `RegionBranchOpInterface`
  /// or `LoopLikeOpInterface` gets these without a rule of its own.
  llvm::SmallVector<Flow, 0> flows;
  /// Those besides the plain one. Of two that cost the same, the first wins.
  llvm::SmallVector<Strategy, 0> strategies;
  bool isControlFlow = false;
  Work work = Work::Ordinary;

  unsigned addFactor(FactorKind kind = FactorKind::Parallel,
                     int64_t size = mlir::ShapedType::kDynamic) {
    factors.push_back({kind, Combiner::Sum, size});
    return factors.size() - 1;
  }
  unsigned addReducedFactor(Combiner combiner) {
    factors.push_back({FactorKind::Reduced, combiner});
    return factors.size() - 1;
  }

  /// A tensor with a new parallel factor for each dimension.
  TensorRule addParallelFactors(int64_t rank);

  /// Records that a dimension of the first result has `size`, which is a
  /// constant or an operand of `op`.
  void setSize(mlir::Operation *op, unsigned dim, mlir::OpFoldResult size);
};

/// An op under a strategy that is being weighed.
class Candidate {
public:
  virtual ~Candidate() = default;

  virtual llvm::StringRef getStrategy() const = 0;
  virtual const Split &getSplit(unsigned factor) const = 0;

  /// The global shape of an operand or result, with no size left dynamic.
  virtual llvm::ArrayRef<int64_t> getShape(mlir::Value tensor) const = 0;
  /// The bytes of the largest shard of an operand or result.
  virtual double getShardBytes(mlir::Value tensor) const = 0;
  /// Whether each device has all of an operand's dimension anyway.
  virtual bool hasWhole(mlir::Value operand, unsigned dim) const = 0;
};

/// What a strategy spends on the busiest device, besides the op's own work on
/// its shards.
struct StrategyCosts {
  struct Send {
    llvm::SmallVector<Axis, 2> axes;
    /// What a device sends in each round.
    double bytes = 0;
    int64_t rounds = 1;
  };
  llvm::SmallVector<Send, 1> sends;
  /// How many devices do their work one after another, not at once.
  int64_t turns = 1;
  double flops = 0;
  /// What it holds that is neither an operand nor a result.
  double scratchBytes = 0;
};

/// One device's part of a dimension.
struct ShardRange {
  mlir::OpFoldResult begin;
  mlir::OpFoldResult length;
};

/// What a rule uses to build the ops that one device runs in place of its op.
/// Values and numbers that name operands and results are those of the original
/// op, which keeps its global types; the values returned are local.
class LocalForm {
public:
  virtual ~LocalForm() = default;

  virtual mlir::OpBuilder &getBuilder() = 0;
  virtual const Mesh &getMesh() const = 0;

  /// The name of one of the rule's strategies, or `plainStrategyName`.
  virtual llvm::StringRef getStrategy() const = 0;
  /// How a factor of the op's rule is split.
  virtual const Split &getSplit(unsigned factor) const = 0;
  virtual const Sharding &getSharding(mlir::Value original) = 0;

  /// This device's shard of an operand, or its copy of a scalar.
  virtual mlir::Value getOperand(unsigned index) = 0;
  virtual mlir::RankedTensorType getResultType(unsigned index) = 0;

  virtual mlir::OpFoldResult getGlobalSize(mlir::Value original,
                                           unsigned dim) = 0;
  virtual ShardRange getRange(mlir::Value original, unsigned dim) = 0;

  /// Copies the op with local operands and result types, and makes the copy's
  /// results this op's. The caller may then change it.
  virtual mlir::Operation *cloneOp() = 0;

  /// The value's type may differ from `getResultType` in which sizes it knows.
  virtual void setResult(unsigned index, mlir::Value local) = 0;
};

} // namespace serrate

#include "serrate/IR/Rule.h.inc"

#endif // SERRATE_IR_RULE_H
