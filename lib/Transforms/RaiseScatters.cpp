//===- RaiseScatters.cpp - Loops that combine values into a table ---------===//

#include "Transforms/Outliner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using linalg::GenericOp;

namespace serrate {

#define GEN_PASS_DEF_RAISESCATTERSPASS
#include "serrate/Passes.h.inc"

namespace {

/// `for ... { if (guard) table[position] = combine(table[position], update) }`
struct ScatterLoops {
  static std::optional<ScatterLoops> match(scf::ForOp outermost) {
    ScatterLoops found;
    Value table =
        outermost.getNumResults() == 1 ? outermost.getInitArgs()[0] : Value();
    Operation *op = outermost;
    while (table && isa<RankedTensorType>(table.getType()) &&
           op->getNumResults() == 1) {
      if (auto insert = dyn_cast<tensor::InsertOp>(op))
        return found.matchUpdate(insert, table) ? std::optional(found)
                                                : std::nullopt;
      Block *body = found.enter(op, table);
      if (!body)
        break;
      op = body->getTerminator()->getOperand(0).getDefiningOp();
      if (!op || op->getBlock() != body || !op->hasOneUse())
        break;
      for (Operation &other : body->without_terminator()) {
        if (&other != op &&
            (other.getNumRegions() != 0 || !isMemoryEffectFree(&other)))
          return std::nullopt;
        if (&other != op)
          found.ops.push_back(&other);
      }
    }
    return std::nullopt;
  }

  Block *enter(Operation *op, Value &table) {
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      if (guard || !llvm::hasSingleElement(*branch.elseBlock()) ||
          branch.elseYield().getOperand(0) != table)
        return nullptr;
      guard = branch.getCondition();
      return branch.thenBlock();
    }
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop || guard || loop.getInitArgs()[0] != table ||
        (!loops.empty() &&
         (!table.hasOneUse() ||
          !loops[0].isDefinedOutsideOfLoop(loop.getUpperBound()))) ||
        !isZeroInteger(loop.getLowerBound()) || !isOneInteger(loop.getStep()) ||
        !loop.getInductionVar().getType().isIndex())
      return nullptr;
    loops.push_back(loop);
    table = loop.getRegionIterArg(0);
    return loop.getBody();
  }

  bool matchUpdate(tensor::InsertOp insert, Value table) {
    Operation *step = insert.getScalar().getDefiningOp();
    std::optional<Combiner> kind = step ? getCombiner(step) : std::nullopt;
    if (!kind || insert.getDest() != table || !step->hasOneUse() ||
        !table.hasNUses(guard ? 3 : 2))
      return false;
    for (unsigned side : {0, 1}) {
      auto old = step->getOperand(side).getDefiningOp<tensor::ExtractOp>();
      if (!old || old.getTensor() != table || !old->hasOneUse() ||
          !llvm::equal(old.getIndices(), insert.getIndices()))
        continue;
      combiner = *kind;
      update = step->getOperand(1 - side);
      position = insert.getIndices();
      llvm::erase(ops, step);
      llvm::erase(ops, old.getOperation());
      return llvm::all_of(ops,
                          [&](Operation *op) { return isSafeUnguarded(op); });
    }
    return false;
  }

  bool isSafeUnguarded(Operation *op) {
    if (!isa<scf::IfOp>(op->getParentOp()))
      return true;
    auto extract = dyn_cast<tensor::ExtractOp>(op);
    if (!extract)
      return isSpeculatable(op);
    auto fits = [&](Value index, int64_t size) {
      scf::ForOp loop = scf::getForInductionVarOwner(index);
      std::optional<int64_t> last =
          getConstantIntValue(loop ? loop.getUpperBound() : index);
      return last && *last >= 0 && *last + (loop ? 0 : 1) <= size;
    };
    return llvm::all_of_zip(extract.getIndices(),
                            extract.getTensor().getType().getShape(), fits);
  }

  SmallVector<scf::ForOp> loops;
  /// The scalar computation, in order.
  SmallVector<Operation *> ops;
  Value guard, update;
  ValueRange position;
  Combiner combiner = Combiner::Sum;
};

} // namespace

static Value raiseScatter(scf::ForOp loop) {
  std::optional<ScatterLoops> nest = ScatterLoops::match(loop);
  if (!nest)
    return {};
  // A scaffold holds the scalar computation, so that its parts can be outlined.
  OpBuilder builder(loop);
  OpEmitter emit(builder, loop.getLoc());
  SmallVector<OpFoldResult> extents;
  for (scf::ForOp level : nest->loops)
    extents.push_back(
        emit.clamp(level.getUpperBound(),
                   emit.index(std::numeric_limits<int64_t>::max())));
  SmallVector<Value> scalars{nest->update};
  llvm::append_range(scalars, nest->position);
  scalars.push_back(nest->guard ? nest->guard : nest->update);
  auto buildBody = [&](OpEmitter &inner, ValueRange) {
    IRMapping mapping;
    for (auto [dim, level] : llvm::enumerate(nest->loops))
      mapping.map(level.getInductionVar(), inner.create<linalg::IndexOp>(dim));
    for (Operation *op : nest->ops)
      inner.builder.clone(*op, mapping);
    for (Value &scalar : scalars)
      scalar = mapping.lookupOrDefault(scalar);
    return scalars[0];
  };
  auto scaffold = emit.map(extents, nest->update.getType(), {}, {}, buildBody)
                      .getDefiningOp<GenericOp>();
  Operation *end = scaffold.getBody()->getTerminator();
  end->setOperands(scalars);
  [[maybe_unused]] LogicalResult raised = raiseExtractsInPlace(scaffold);
  assert(succeeded(raised) && "no read is guarded");

  Outliner outliner(scaffold);
  Value table = loop.getInitArgs()[0];
  Value guard = nest->guard ? end->getOperands().back() : Value();
  auto access =
      outliner.describe(table, end->getOperands().drop_front().drop_back(),
                        false, guard ? ValueRange(guard) : ValueRange());
  Value result;
  if (access && !access->indexed.empty()) {
    auto inner = OpBuilder::atBlockTerminator(scaffold.getBody());
    OpEmitter inBody(inner, loop.getLoc());
    SmallVector<Value> indices;
    for (auto [index, dim] : access->indexed) {
      Value guarded = guard ? inBody.create<arith::SelectOp>(
                                  guard, index, inBody.value(inBody.index(-1)))
                            : index;
      indices.push_back(outliner.outlinePositions(guarded, access->indexLoops,
                                                  table, dim, !guard));
    }
    Value updates = outliner.outline(
        end->getOperand(0), llvm::SmallBitVector(extents.size(), true));
    result = emit.create<ScatterOp>(
        nest->combiner, updates, table, indices, access->dims,
        llvm::to_vector_of<int64_t>(access->indexLoops.set_bits()));
  }
  scaffold.erase();
  return result;
}

namespace {

struct RaiseScattersPass : impl::RaiseScattersPassBase<RaiseScattersPass> {
  LogicalResult rewrite() override {
    forEach<scf::ForOp>(
        [&](scf::ForOp loop) { replace(loop, raiseScatter(loop)); });
    return success();
  }
};

} // namespace
} // namespace serrate
