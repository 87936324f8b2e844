//===- UpdateRows.cpp - A step on only the rows that it changes -----------===//
//
//   %g = serrate.scatter sum %updates into %zeros[%ids]
//   %new = linalg.sub %table, %g
//
// becomes, with the distinct ids and each id's slot among those,
//
//   %g = serrate.scatter sum %updates into %few_zeros[%slots]
//   %rows = linalg.sub (serrate.gather %table[%distinct]), %g
//   %new = tensor.scatter %rows into %table[%distinct]
//
// It runs after partitioning, on each device's own rows, so it sends nothing.
//
//===----------------------------------------------------------------------===//

#include "Analysis/RowPatch.h"
#include "IR/KeyRuns.h"
#include "Transforms/Hoist.h"
#include "Transforms/RewritePass.h"
#include "Transforms/UntouchedRows.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_UPDATEROWSPASS
#include "serrate/Passes.h.inc"

namespace {

/// The ops that share one set of touched rows.
class TableUpdate {
  using Size = Expander::Size;
  using Values = Expander::Values;

public:
  TableUpdate(func::FuncOp function, ArrayRef<Operation *> touchedOps,
              UntouchedRows &untouched)
      : function(function), touched(touchedOps.begin(), touchedOps.end()),
        untouched(untouched), builder(function.getContext()),
        emit(builder, touchedOps[0]->getLoc()) {}

  /// Adds the ops that may now be dead to `leftovers`.
  bool rewrite(SmallVectorImpl<Operation *> &leftovers) {
    for (Operation *op : touched) {
      for (OpOperand &use : op->getUses())
        classify(use);
      if (std::optional<RowAccess> access = RowAccess::of(op))
        slots.try_emplace(access->ids->get());
      noteFactors(untouched.get(op->getResult(0)));
    }
    if (results.empty())
      return false;
    readers.insert(&function.front().back());
    SmallVector<Operation *> ordered(readers.getArrayRef());
    llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
    if (!obstacle && !hoistIds(ordered[0]))
      refuse(ordered[0], "this op reads it before all ids are known");
    if (obstacle) {
      emitRemark(obstacle->getLoc())
          << "every row of the table is computed, since " << reason;
      return false;
    }
    for (tensor::DimOp dim : sizeQueries)
      dim.getSourceMutable().assign(findSizeHolder(dim.getSource()));
    checkFactors();
    buildAll(ordered);
    llvm::append_range(leftovers, touched);
    llvm::append_range(leftovers, built);
    return true;
  }

private:
  void refuse(Operation *op, StringRef why) {
    if (!obstacle)
      std::tie(obstacle, reason) = std::pair(op, why);
  }

  bool isTouched(Value value) const {
    return touched.contains(value.getDefiningOp());
  }

  /// A tensor with the same sizes that needs no scatter, or null.
  Value findSizeHolder(Value tensor) const {
    while (tensor && isTouched(tensor)) {
      Operation *op = tensor.getDefiningOp();
      if (std::optional<RowAccess> access = RowAccess::of(op))
        tensor = access->table->get();
      else if (isa<linalg::LinalgOp, tensor::CastOp>(op))
        tensor = op->getOperands().back();
      else
        tensor = {};
    }
    return tensor;
  }

  void noteFactors(const Untouched &rest) {
    for (OpOperand *factor : rest.factors)
      factors.try_emplace(factor->get(), factor->getOwner()->getLoc());
  }

  bool addsNothing(Operation *sum, const RowWise &rows) {
    std::optional<Untouched> total = untouched.findKeptTotal(sum, rows);
    if (total)
      noteFactors(*total);
    return total.has_value();
  }

  void checkFactors() {
    builder.setInsertionPoint(&function.front().back());
    for (auto [factor, location] : factors) {
      Expander at(builder, location);
      // x - x is zero if x is finite, and else NaN.
      auto subtractItself = [](OpEmitter &inner, ValueRange x) -> Value {
        return inner.create<arith::SubFOp>(x[0], x[0]);
      };
      Type element = getElementTypeOrSelf(factor);
      Value total = factor;
      if (isa<TensorType>(total.getType())) {
        while (!shapeOf(total).empty())
          total = at.reduce(total, 0, Combiner::Sum, element, subtractItself);
        total = at.read(total, {});
      }
      total = subtractItself(at, total);
      at.require(
          at.create<arith::CmpFOp>(arith::CmpFPredicate::ORD, total, total),
          "a table's gradient is scaled by a NaN or an infinity, which would "
          "spoil all of the table's rows");
    }
  }

  void classify(OpOperand &use) {
    Operation *user = use.getOwner();
    std::optional<RowAccess> access = RowAccess::of(user);
    std::optional<RowWise> rows = RowWise::of(user, &use);
    bool isInBody = user->getBlock() == &function.front();
    if (auto dim = dyn_cast<tensor::DimOp>(user);
        dim && findSizeHolder(use.get())) {
      sizeQueries.push_back(dim);
    } else if (isInBody && access && access->table == &use) {
      slots.try_emplace(access->ids->get());
      if (!access->writes)
        readers.insert(user);
    } else if (rows && rows->keepsRows && touched.contains(user)) {
      return;
    } else if (isInBody && rows && !rows->keepsRows &&
               !touched.contains(user) && addsNothing(user, *rows)) {
      readers.insert(user);
    } else if (!classifyResult(use, use.get())) {
      refuse(user, "this op reads all of it");
    }
  }

  /// Whether the use only leads to results that update something.
  bool classifyResult(OpOperand &use, Value table) {
    Operation *user = use.getOwner();
    if (onlyReshapes(user) && !touched.contains(user)) {
      if (user->use_empty() ||
          !llvm::all_of(user->getUses(), [&](OpOperand &next) {
            return classifyResult(next, table);
          }))
        return false;
      results.insert({&use, table});
      return true;
    }
    if (user != &function.front().back())
      return false;
    Attribute base =
        function.getResultAttr(use.getOperandNumber(), updatesAttrName);
    if (!base)
      return false;
    Untouched rest = untouched.get(table);
    auto number = dyn_cast<IntegerAttr>(base);
    if (number
            ? !rest.same ||
                  skipReshapes(rest.same) !=
                      function.getArgument(number.getInt()) ||
                  getElementTypeOrSelf(rest.same) != getElementTypeOrSelf(table)
            : !rest.isZero())
      refuse(table.getDefiningOp(),
             "this op may change the rows that no id names");
    if (use.get() == table)
      results.insert({&use, table});
    return true;
  }

  bool hoistIds(Operation *anchor) {
    auto makers = llvm::map_to_vector(
        slots, [](auto &entry) { return entry.first.getDefiningOp(); });
    return hoistBefore(anchor, makers, [&](Operation *op) {
      return touched.contains(op) || readers.contains(op);
    });
  }

  Value flatten(Value ids) {
    auto rank = std::ssize(shapeOf(ids));
    if (rank == 0)
      return emit.addUnitDims(ids, 0);
    return builder.createOrFold<tensor::CollapseShapeOp>(
        emit.loc, ids,
        ArrayRef<ReassociationIndices>{llvm::to_vector<2>(llvm::seq(rank))});
  }

  Value shapeLike(Value flat, Value ids) {
    auto rank = std::ssize(shapeOf(ids));
    if (rank <= 1)
      return rank == 0 ? emit.dropUnitDims(flat, 0) : flat;
    return emit.create<tensor::ExpandShapeOp>(
        cast<ShapedType>(ids.getType()).clone(builder.getIndexType()), flat,
        ArrayRef<ReassociationIndices>{llvm::to_vector<2>(llvm::seq(rank))},
        emit.sizesOf(ids));
  }

  /// An id out of range gets the slot after the last, and so stays out of
  /// range.
  void numberRows() {
    Size rows = emit.sizesOf(RowAccess::of(touched[0])->table->get())[0];
    Values keys;
    for (Value ids : llvm::make_first_range(slots)) {
      Value flat = flatten(ids);
      keys.push_back(emit.mapVector(
          emit.sizesOf(flat)[0], flat, [&](Value, const Values &given) {
            Value id = emit.convert(given[0], builder.getIndexType());
            return emit.select(emit.isWithin(id, rows), id, rows);
          }));
    }
    Value all = builder.createOrFold<tensor::ConcatOp>(emit.loc, 0, keys);
    KeyRuns runs(emit, all, emit.fill(emit.index(1), emit.value(rows)));
    count = boundCount(emit, emit.readIndex(runs.runPosts, emit.index(0)),
                       emit.lesser(emit.sizesOf(all)[0], rows));
    distinct = runs.listRunKeys(emit, count);
    Value allSlots = runs.listSlots(emit);
    Size begin = emit.index(0);
    for (auto [entry, own] : llvm::zip_equal(slots, keys)) {
      Size size = emit.sizesOf(own)[0];
      entry.second =
          shapeLike(emit.cast(emit.slice(allSlots, begin, size), own.getType()),
                    entry.first);
      begin = emit.add(begin, size);
    }
  }

  /// The op on the touched rows of its tables.
  Value cloneOnRows(Operation *op, bool keepsRows, unsigned depth) {
    Values operands = op->getOperands();
    if (std::optional<RowAccess> access = RowAccess::of(op)) {
      operands[access->table->getOperandNumber()] =
          getRows(access->table->get(), depth);
      operands[access->ids->getOperandNumber()] =
          slots.lookup(access->ids->get());
    } else {
      auto *use = llvm::find_if(op->getOpOperands(), [&](OpOperand &each) {
        return isTouched(each.get());
      });
      RowWise rows = RowWise::of(op, keepsRows ? nullptr : use).value();
      for (OpOperand *each : rows.operands)
        operands[each->getOperandNumber()] = getRows(each->get(), depth);
    }
    auto type = cast<RankedTensorType>(op->getResult(0).getType());
    if (keepsRows) {
      SmallVector<int64_t> shape(type.getShape());
      shape[0] = ShapedType::kDynamic;
      type = type.clone(shape);
    }
    if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
      SmallVector<Size> sizes = expand.getMixedOutputShape();
      sizes[0] = count;
      return built
          .emplace_back(emit.create<tensor::ExpandShapeOp>(
              type, operands[0], expand.getReassociationIndices(), sizes))
          ->getResult(0);
    }
    Operation *clone = built.emplace_back(builder.clone(*op));
    clone->setOperands(operands);
    clone->getResult(0).setType(type);
    return clone->getResult(0);
  }

  Value getRows(Value table, unsigned depth) {
    if (Value known = rowsOf.lookup(table))
      return known;
    Operation *op = table.getDefiningOp();
    Value rows;
    if (isa_and_present<tensor::EmptyOp>(op)) {
      SmallVector<Size> sizes = emit.sizesOf(table);
      sizes[0] = count;
      rows = emit.empty(sizes, getElementTypeOrSelf(table));
    } else if (op && depth > 0 && RowWise::of(op)) {
      rows = cloneOnRows(op, /*keepsRows=*/true, depth - 1);
    } else {
      rows = markInBounds(emit.pickRows(table, distinct));
    }
    return rowsOf[table] = rows;
  }

  Value putBack(Value table) {
    Untouched rest = untouched.get(table);
    Value rows = rowsOf.lookup(table), base = rest.same;
    if (!base) {
      SmallVector<Size> sizes = emit.sizesOf(rows);
      sizes[0] = emit.sizesOf(RowAccess::of(touched[0])->table->get())[0];
      base = emit.fill(sizes, emit.zero(getElementTypeOrSelf(table)));
    }
    base = emit.cast(base, table.getType());
    return emit.create<tensor::ScatterOp>(
        table.getType(), rows, base, emit.addUnitDims(distinct, 1),
        ArrayRef<int64_t>{0}, /*unique=*/true);
  }

  /// `ordered` are the readers, and last the function's return.
  void buildAll(ArrayRef<Operation *> ordered) {
    constexpr unsigned depth = UntouchedRows::maxDepth;
    builder.setInsertionPoint(ordered[0]);
    numberRows();
    ArrayRef<Operation *> waiting = touched.getArrayRef();
    // Where the ops stand is asked before any is added, which takes less time.
    SmallVector<ArrayRef<Operation *>> before;
    for (Operation *reader : ordered) {
      before.push_back(waiting.take_while(
          [&](Operation *op) { return op->isBeforeInBlock(reader); }));
      waiting = waiting.drop_front(before.back().size());
    }
    for (auto [reader, ops] : llvm::zip_equal(ordered, before)) {
      builder.setInsertionPoint(reader);
      for (Operation *op : ops) {
        Value rows = cloneOnRows(op, /*keepsRows=*/true, depth);
        rowsOf[op->getResult(0)] = rows;
      }
      if (reader == ordered.back())
        break;
      reader->replaceAllUsesWith(
          ValueRange(cloneOnRows(reader, /*keepsRows=*/false, depth)));
      built.push_back(reader);
    }
    for (auto [use, table] : results)
      if (use->get() == table)
        use->set(putBack(table));
    // The reshapes of results must follow what they now read.
    for (OpOperand *use : llvm::reverse(llvm::make_first_range(results)))
      if (use->getOwner() != ordered.back())
        use->getOwner()->moveBefore(ordered.back());
  }

  func::FuncOp function;
  /// In program order. The first is a scatter.
  SetVector<Operation *> touched;
  UntouchedRows &untouched;
  OpBuilder builder;
  Expander emit;

  /// The other ops that need only the touched rows: lookups and sums.
  SetVector<Operation *> readers;
  /// The uses that lead to a result, each after those that it leads to.
  llvm::MapVector<OpOperand *, Value> results;
  SmallVector<tensor::DimOp> sizeQueries;
  /// What must be finite for the other rows to stay, and where it is used.
  llvm::MapVector<Value, Location> factors;
  Operation *obstacle = nullptr;
  StringRef reason;

  /// For each tensor of ids, their places among the `count` distinct ones.
  llvm::MapVector<Value, Value> slots;
  Value distinct, count;
  DenseMap<Value, Value> rowsOf;
  SmallVector<Operation *> built;
};

struct UpdateRowsPass : impl::UpdateRowsPassBase<UpdateRowsPass> {
  /// The scatters and the ops that follow from them row by row, in groups.
  static SmallVector<SmallVector<Operation *>>
  findUpdates(Block &block, UntouchedRows &untouched) {
    llvm::EquivalenceClasses<Operation *> classes;
    SmallVector<Operation *> ordered;
    for (Operation &op : block) {
      std::optional<RowAccess> access = RowAccess::of(&op);
      bool isScatter = access && access->writes;
      auto isTouched = [&](Value value) {
        return value.getDefiningOp() && classes.contains(value.getDefiningOp());
      };
      if (!isScatter && llvm::none_of(op.getOperands(), isTouched))
        continue;
      RowWise rows = isScatter ? RowWise{{access->table}}
                               : RowWise::of(&op).value_or(RowWise());
      for (OpOperand *use : rows.operands)
        if (isTouched(use->get()))
          classes.unionSets(use->get().getDefiningOp(), &op);
      if (isScatter)
        classes.insert(&op);
      // A sum over the rows of two tables needs the ids of both.
      for (OpOperand &use : op.getOpOperands())
        if (auto summed = RowWise::of(&op, &use);
            summed && isTouched(use.get()))
          for (OpOperand *other : summed->operands)
            if (isTouched(other->get()))
              classes.unionSets(use.get().getDefiningOp(),
                                other->get().getDefiningOp());
      if (!classes.contains(&op))
        continue;
      untouched.follow(&op);
      ordered.push_back(&op);
    }
    llvm::MapVector<Operation *, SmallVector<Operation *>> groups;
    for (Operation *op : ordered)
      groups[classes.getLeaderValue(op)].push_back(op);
    return llvm::to_vector(llvm::make_second_range(groups));
  }

  LogicalResult rewrite() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!function.getBody().hasOneBlock() ||
          llvm::none_of(llvm::seq(function.getNumResults()), [&](unsigned at) {
            return function.getResultAttr(at, updatesAttrName) != nullptr;
          }))
        continue;
      UntouchedRows untouched;
      SmallVector<Operation *> leftovers;
      for (const auto &ops : findUpdates(function.front(), untouched))
        if (TableUpdate(function, ops, untouched).rewrite(leftovers))
          noteChanges(1);
      if (!leftovers.empty() && failed(eraseDeadOps(leftovers)))
        return failure();
    }
    return success();
  }
};

} // namespace
} // namespace serrate
