//===- BalanceRows.cpp - Jagged rows, dealt out by their work -------------===//
//
// Most ops give the same results for rows in any order, as their rules show.
// The pass follows the rows and their tokens through such ops. It gathers what
// enters them into the new order, and what leaves them back into the old one,
// and propagation makes routes of those gathers.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Contraction.h"
#include "Analysis/JaggedCuts.h"
#include "IR/Attention.h"
#include "IR/DeclaredRule.h"
#include "IR/DeviceForm.h"
#include "IR/Target.h"
#include "Transforms/DealtRows.h"
#include "Transforms/Hoist.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_BALANCEROWSPASS
#include "serrate/Passes.h.inc"

/// Whether the op can tell where along the factor an entry lies. A rule does
/// not say that, since a local form may add its shard's offset.
static bool readsPositions(Operation *op, const Rule &rule, unsigned factor) {
  if (getDeclaredRule(op))
    return false;
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return op
        ->walk([&](linalg::IndexOp index) {
          return index.getDim() == factor ? WalkResult::interrupt()
                                          : WalkResult::advance();
        })
        .wasInterrupted();
  // The factors of a lookup's entries come before those that it indexes.
  if (isa<GatherOp, ScatterOp>(op))
    return factor >=
           shapeOf(isa<GatherOp>(op) ? op->getResult(0) : op->getOperand(0))
               .size();
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return !pad.getConstantPaddingValue();
  if (isa<AttentionOp, PoolOp, UnpoolOp>(op))
    return false;
  return op->getNumRegions() != 0 ||
         rule.factors[factor].kind != FactorKind::Parallel ||
         isa<CollectiveOpInterface, tensor::GatherOp, tensor::ScatterOp>(op) ||
         !isa_and_present<SerrateDialect, arith::ArithDialect,
                          math::MathDialect, linalg::LinalgDialect,
                          tensor::TensorDialect>(op->getDialect());
}

/// Whether reordering the operands along the factor only reorders the results.
static bool takesAnyOrder(Operation *op, const Rule &rule, unsigned factor) {
  auto isListed = [&](const Strategy &strategy) {
    return llvm::is_contained(strategy.factors, factor);
  };
  return !rule.isControlFlow &&
         rule.factors[factor].kind <= FactorKind::Reduced &&
         !rule.factors[factor].even &&
         llvm::none_of(rule.strategies, isListed) &&
         !readsPositions(op, rule, factor);
}

namespace {

/// A dimension that runs over the rows, or with `offsets` over their tokens.
struct RowDim {
  bool operator==(const RowDim &) const = default;

  unsigned dim = 0;
  Value offsets;
};

/// An op that takes the rows in any order.
struct RowOp {
  /// By the numbers of operands and of results.
  SmallVector<std::pair<unsigned, RowDim>, 4> operands, results;
  SmallVector<std::pair<unsigned, Value>, 1> offsets;
  /// Whether it works on tokens. Padding is cheaper to leave where it is.
  bool isOnTokens = false;
};

/// Balances one set of rows.
class RowBalancer {
  using Order = DealtRows::Order;
  using TensorDim = std::pair<Value, unsigned>;

public:
  RowBalancer(func::FuncOp function, const Mesh &mesh,
              DenseSet<Operation *> &visited)
      : function(function), mesh(mesh), visited(visited) {}

  /// Follows the rows of a jagged op. Returns whether it has reordered them.
  FailureOr<bool> run(Operation *seed, const Rule &rule, unsigned factor,
                      StringRef name) {
    visit(seed, rule, factor, Value());
    while (!pending.empty()) {
      auto [value, label] = pending.pop_back_val();
      follow(value, label);
    }
    chooseRegion();
    RowWorkloads work = weigh();
    if (llvm::none_of(llvm::make_second_range(work), [](RowWork each) {
          return each.perToken + each.perPair > 0;
        }))
      return false;
    SmallVector<Axis, 2> axes = findAxes();
    if (getGroupSize(axes) == 1)
      return refuse(seed, "no annotation splits them");
    auto makers = llvm::map_to_vector(
        work, [](auto &entry) { return entry.first.getDefiningOp(); });
    if (!hoistBefore(region[0], makers,
                     [&](Operation *op) { return region.contains(op); }))
      return refuse(seed, "their lengths are known only after work on them");
    JaggedCuts cuts;
    if (failed(cuts.read(function, OpList(function))))
      return failure();
    OpBuilder builder(region[0]);
    Expander emit(builder, NameLoc::get(builder.getStringAttr("balancing"),
                                        seed->getLoc()));
    DealtRows dealt(emit, mesh, axes, cuts, work, name);
    for (Operation *op : region)
      takeNewOrder(op, dealt, emit);
    return true;
  }

private:
  static bool refuse(Operation *seed, StringRef reason) {
    emitRemark(seed->getLoc())
        << "these rows are not balanced, since " << reason;
    return false;
  }

  /// The first value that has been seen to hold these offsets.
  Value findFirst(Value offsets) {
    RowSource source = RowSource::of(offsets);
    for (Value known : allOffsets)
      if (RowSource::of(known) == source)
        return known;
    return allOffsets.emplace_back(offsets);
  }

  /// Without jagged dimensions of its own, the factor runs over `tokens`.
  std::optional<RowOp> describe(Operation *op, const Rule &rule,
                                unsigned factor, Value tokens) {
    RowOp described;
    auto list = [&](ArrayRef<TensorRule> tensors, auto &dims) {
      for (auto [number, tensor] : llvm::enumerate(tensors)) {
        for (auto [index, dim] : llvm::enumerate(tensor.dims)) {
          if (!llvm::is_contained(dim.factors, factor) || tensor.shapeOnly)
            continue;
          if (dim.factors.size() > 1 || dim.resized ||
              (!dims.empty() && dims.back().first == number))
            return false;
          if (dim.fenceposts) {
            if (dim.rowsOf >= 0 || tensor.dims.size() != 1 ||
                tensors.data() != rule.operands.data())
              return false;
            described.offsets.emplace_back(number,
                                           findFirst(op->getOperand(number)));
            continue;
          }
          Value offsets =
              dim.rowsOf < 0 ? tokens : findFirst(op->getOperand(dim.rowsOf));
          dims.emplace_back(number,
                            RowDim{static_cast<unsigned>(index), offsets});
          described.isOnTokens |= offsets != nullptr;
        }
      }
      return true;
    };
    if (!list(rule.operands, described.operands) ||
        !list(rule.results, described.results) ||
        (!described.offsets.empty() && (tokens || !described.isOnTokens)))
      return std::nullopt;
    described.isOnTokens &= !isa<JaggedToPaddedOp, PaddedToJaggedOp>(op);
    return described;
  }

  void visit(Operation *op, const Rule &rule, unsigned factor, Value tokens) {
    std::optional<RowOp> described;
    if (takesAnyOrder(op, rule, factor))
      described = describe(op, rule, factor, tokens);
    if (!described || !visited.insert(op).second)
      return;
    SmallVector<TensorDim> dims;
    auto reach = [&](Value value, RowDim label) {
      dims.emplace_back(value, label.dim);
      if (!equalSizes.contains(dims.back()))
        pending.emplace_back(value, label);
      equalSizes.insert(dims.back());
      if (described->offsets.empty())
        equalSizes.unionSets(dims[0], dims.back());
    };
    for (auto [number, label] : described->operands)
      reach(op->getOperand(number), label);
    for (auto [number, label] : described->results)
      reach(op->getResult(number), label);
    ops[op] = *described;
  }

  void follow(Value value, RowDim label) {
    reached.emplace_back(value, label.dim);
    auto enter = [&](Operation *op, bool isResult, unsigned number) {
      Rule rule;
      if (op->getBlock() != &function.front() || visited.contains(op) ||
          failed(findRule(op, rule)))
        return;
      ArrayRef<TensorRule> tensors =
          isResult ? ArrayRef(rule.results) : ArrayRef(rule.operands);
      if (number >= tensors.size() ||
          label.dim >= tensors[number].dims.size() || tensors[number].shapeOnly)
        return;
      const DimRule &dim = tensors[number].dims[label.dim];
      if (dim.factors.size() != 1 || dim.fenceposts)
        return;
      if (dim.rowsOf < 0)
        visit(op, rule, dim.factors[0], label.offsets);
      else if (findFirst(op->getOperand(dim.rowsOf)) == label.offsets)
        visit(op, rule, dim.factors[0], Value());
    };
    if (auto result = dyn_cast<OpResult>(value))
      enter(result.getOwner(), true, result.getResultNumber());
    for (OpOperand &use : value.getUses())
      enter(use.getOwner(), false, use.getOperandNumber());
  }

  /// The ops on tokens, and those that lie between two of them.
  void chooseRegion() {
    SmallVector<Operation *> later;
    DenseSet<Operation *> isLater, isNeeded;
    for (Operation &op : function.front()) {
      auto found = ops.find(&op);
      if (found == ops.end())
        continue;
      const RowOp &described = found->second;
      if (described.offsets.empty() &&
          llvm::all_of(described.operands, [&](auto entry) {
            return isUniform(op.getOperand(entry.first), entry.second.dim);
          })) {
        for (auto [number, label] : described.results)
          uniform.insert({op.getResult(number), label.dim});
      } else if (described.isOnTokens ||
                 llvm::any_of(described.operands, [&](auto entry) {
                   return isLater.contains(
                       op.getOperand(entry.first).getDefiningOp());
                 })) {
        isLater.insert(&op);
        later.push_back(&op);
      }
    }
    for (Operation *op : llvm::reverse(later))
      if (ops[op].isOnTokens || isNeeded.contains(op)) {
        isNeeded.insert(op);
        for (auto [number, label] : ops[op].operands)
          isNeeded.insert(op->getOperand(number).getDefiningOp());
      }
    for (Operation *op : later)
      if (isNeeded.contains(op))
        region.insert(op);
  }

  bool isUniform(Value tensor, unsigned dim) const {
    return uniform.contains({tensor, dim}) ||
           tensor.getDefiningOp<tensor::EmptyOp>() || getSplatValue(tensor);
  }

  static void addAttention(AttentionOp op, RowWork &work) {
    Attention attention(op);
    auto sizeOf = [](Value tensor, size_t dim) {
      return static_cast<double>(std::max<int64_t>(shapeOf(tensor)[dim], 1));
    };
    double each = 0;
    for (const Lettered &factor : attention.factors)
      each += sizeOf(factor.tensor, factor.letters.find('d')) / 2;
    for (const Lettered &value : attention.values)
      each += sizeOf(value.tensor, value.letters.find('e'));
    for (char letter : attention.batch + "qk")
      if (letter != 'b' &&
          !(StringRef("qk").contains(letter) && attention.isJagged(letter)))
        each *= std::apply(sizeOf, attention.findDim(letter));
    (attention.isJagged('q') && attention.isJagged('k') ? work.perPair
                                                        : work.perToken) +=
        each;
  }

  /// A dynamic size other than the tokens' counts as 1.
  RowWorkloads weigh() {
    RowWorkloads work;
    for (Operation *op : region) {
      const RowOp &described = ops[op];
      for (Value offsets : llvm::make_second_range(described.offsets))
        work[offsets];
      for (auto [number, label] :
           llvm::concat<const std::pair<unsigned, RowDim>>(described.operands,
                                                           described.results))
        if (label.offsets)
          work[label.offsets];
      if (auto attention = dyn_cast<AttentionOp>(op);
          attention && !described.offsets.empty()) {
        addAttention(attention, work[described.offsets[0].second]);
        continue;
      }
      const auto *tokens = llvm::find_if(
          described.operands, [](auto entry) { return entry.second.offsets; });
      if (tokens == described.operands.end())
        continue;
      auto count = static_cast<double>(std::max<int64_t>(
          shapeOf(op->getOperand(tokens->first))[tokens->second.dim], 1));
      double &perToken = work[tokens->second.offsets].perToken;
      for (const Volume &product : countMultiplyAdds(op))
        perToken += product.factor / count;
    }
    return work;
  }

  /// The axes that an annotation on the value gives one of its dimensions.
  SmallVector<Axis, 2> readAxes(Value value, unsigned dim) const {
    SmallVector<Attribute> written;
    if (auto argument = dyn_cast<BlockArgument>(value))
      written.push_back(getSharding(argument));
    else if (isa<ConstrainOp, ReshardOp>(value.getDefiningOp()))
      written.push_back(value.getDefiningOp()->getAttr("sharding"));
    for (OpOperand &use : value.getUses())
      if (isa<ConstrainOp>(use.getOwner()))
        written.push_back(use.getOwner()->getAttr("sharding"));
      else if (isa<func::ReturnOp>(use.getOwner()))
        written.push_back(func::FuncOp(function).getResultAttr(
            use.getOperandNumber(), shardingAttrName));
    for (Attribute attr : written)
      if (auto sharding = dyn_cast_or_null<ShardingAttr>(attr);
          sharding && dim < sharding.getDims().size())
        if (Split split = mesh.get(sharding.getDims()[dim]);
            !split.isWhole() && split.owners.empty())
          return split.axes;
    return {};
  }

  /// From the offsets, the rows or the tokens, or else from what makes the
  /// offsets.
  SmallVector<Axis, 2> findAxes() const {
    SetVector<TensorDim> places;
    for (Value offsets : allOffsets) {
      RowSource source = RowSource::of(offsets);
      places.insert({source.root, source.key ? 1 : 0});
    }
    places.insert_range(reached);
    for (size_t next = 0; next < places.size(); ++next) {
      auto [value, dim] = places[next];
      if (SmallVector<Axis, 2> axes = readAxes(value, dim); !axes.empty())
        return axes;
      if (Operation *op = value.getDefiningOp();
          op && !ops.contains(op) && dim == 0)
        for (Value operand : op->getOperands())
          if (isa<RankedTensorType>(operand.getType()))
            places.insert({operand, 0});
    }
    return {};
  }

  Value reorder(Value tensor, RowDim label, Order order, DealtRows &dealt,
                Expander &emit) {
    TensorDim leader = label.offsets
                           ? equalSizes.getLeaderValue({tensor, label.dim})
                           : TensorDim();
    Value &known = sources[{leader, label.offsets, static_cast<int>(order)}];
    if (!known)
      known = dealt.listSources(order, label.offsets,
                                emit.sizesOf(tensor)[label.dim]);
    return dealt.reorder(tensor, label.dim, known, order, label.offsets);
  }

  bool takesAsItIs(OpOperand &use, RowDim label) const {
    Operation *user = use.getOwner();
    return isa<tensor::DimOp>(user) ||
           (region.contains(user) &&
            llvm::is_contained(ops.at(user).operands,
                               std::pair(use.getOperandNumber(), label)));
  }

  void takeNewOrder(Operation *op, DealtRows &dealt, Expander &emit) {
    const RowOp &described = ops.at(op);
    emit.builder.setInsertionPoint(op);
    for (auto [number, offsets] : described.offsets)
      op->setOperand(number, emit.cast(dealt.getOffsets(offsets),
                                       op->getOperand(number).getType()));
    for (auto [number, label] : described.operands) {
      Value operand = op->getOperand(number);
      if (isUniform(operand, label.dim) || inNewOrder.contains(operand))
        continue;
      Value &copy = copies[{operand, label.dim, label.offsets}];
      equalSizes.insert({operand, label.dim});
      if (!copy)
        copy = reorder(operand, label, Order::New, dealt, emit);
      op->setOperand(number, copy);
    }
    emit.builder.setInsertionPointAfter(op);
    for (auto [number, label] : described.results) {
      Value result = op->getResult(number);
      inNewOrder.insert(result);
      SmallVector<OpOperand *> others;
      for (OpOperand &use : result.getUses())
        if (!takesAsItIs(use, label))
          others.push_back(&use);
      Value old = others.empty()
                      ? Value()
                      : reorder(result, label, Order::Old, dealt, emit);
      for (OpOperand *use : others)
        use->set(old);
    }
  }

  func::FuncOp function;
  const Mesh &mesh;
  DenseSet<Operation *> &visited;

  SmallVector<Value> allOffsets;
  SmallVector<std::pair<Value, RowDim>> pending;
  SmallVector<TensorDim> reached;
  llvm::EquivalenceClasses<TensorDim> equalSizes;
  DenseMap<Operation *, RowOp> ops;
  /// Dimensions along which all entries are equal, and so in any order.
  DenseSet<TensorDim> uniform;
  /// The ops that run in the new order, as the program has them.
  SetVector<Operation *> region;

  DenseSet<Value> inNewOrder;
  DenseMap<std::tuple<TensorDim, Value, int>, Value> sources;
  DenseMap<std::tuple<Value, unsigned, Value>, Value> copies;
};

struct BalanceRowsPass : impl::BalanceRowsPassBase<BalanceRowsPass> {
  static FailureOr<size_t> balance(func::FuncOp function, const Mesh &mesh) {
    // Attention comes first, since it has the most to gain.
    SetVector<Operation *> seeds;
    seeds.insert_range(function.front().getOps<AttentionOp>());
    seeds.insert_range(llvm::make_pointer_range(function.front()));
    DenseSet<Operation *> visited;
    size_t balanced = 0;
    for (Operation *op : seeds) {
      Rule rule;
      if (!isa_and_present<SerrateDialect>(op->getDialect()) ||
          visited.contains(op) || failed(findRule(op, rule)))
        continue;
      const auto *offsets =
          llvm::find_if(rule.operands, [](const TensorRule &tensor) {
            return tensor.dims.size() == 1 && tensor.dims[0].fenceposts &&
                   tensor.dims[0].factors.size() == 1;
          });
      if (offsets == rule.operands.end())
        continue;
      FailureOr<bool> hasReordered =
          RowBalancer(function, mesh, visited)
              .run(op, rule, offsets->dims[0].factors[0],
                   "balanced" + std::to_string(balanced) + "_");
      if (failed(hasReordered))
        return failure();
      balanced += *hasReordered ? 1 : 0;
    }
    return balanced;
  }

  LogicalResult rewrite() override {
    ModuleOp module = getOperation();
    if (!isSwitchedOn(module, "balance"))
      return success();
    // The rows must not be dealt out again if this stage runs twice.
    NamedAttrList fields(module->getAttrOfType<DictionaryAttr>(targetAttrName));
    fields.erase("balance");
    module->setAttr(targetAttrName, fields.getDictionary(&getContext()));
    for (auto function : module.getOps<func::FuncOp>()) {
      FailureOr<Mesh> mesh = Mesh::of(function);
      if (failed(mesh))
        return failure();
      if (!function.getBody().hasOneBlock() || mesh->getDeviceCount() == 1)
        continue;
      FailureOr<size_t> balanced = balance(function, *mesh);
      if (failed(balanced))
        return failure();
      noteChanges(*balanced);
    }
    return success();
  }
};

} // namespace
} // namespace serrate
