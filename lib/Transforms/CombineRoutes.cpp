//===- CombineRoutes.cpp - One route for many tables ----------------------===//
//
// A lookup sends counts, then ids, then rows, and each step needs the one
// before. The *depth* of a step is the length of the longest such chain that
// ends in it. Steps of one depth don't depend on each other, so they can be one
// collective.
//
//===----------------------------------------------------------------------===//

#include "IR/Expander.h"
#include "Transforms/Hoist.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/MapVector.h"

#include <map>

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_COMBINEROUTESPASS
#include "serrate/Passes.h.inc"

/// For a collective on a few counts, how many leading dimensions it works on.
static std::optional<int64_t> findCountedDims(Operation *op) {
  constexpr int64_t maxCounts = 1 << 14;
  if (!isa<AllGatherOp, AllToAllOp>(op))
    return std::nullopt;
  for (Value value : {op->getOperand(0), Value(op->getResult(0))})
    if (auto type = dyn_cast<RankedTensorType>(value.getType());
        !type || !type.getElementType().isInteger(64) ||
        !type.hasStaticShape() || type.getNumElements() > maxCounts)
      return std::nullopt;
  if (auto swap = dyn_cast<AllToAllOp>(op))
    return std::max(swap.getSplitDim(), swap.getConcatDim()) + 1;
  return cast<AllGatherOp>(op).getDim() + 1;
}

/// Equal for collectives that can become one, and null for any other op.
static Attribute describeTransfer(Operation *op) {
  std::optional<int64_t> dims = findCountedDims(op);
  if (!dims && !(isa<RouteOp>(op) && isa<TensorType>(op->getResultTypes()[0])))
    return {};
  Builder builder(op);
  NamedAttrList fields(cast<DictionaryAttr>(op->getPropertiesAsAttribute()));
  fields.erase("reason");
  fields.set("element", TypeAttr::get(getElementTypeOrSelf(op->getResult(0))));
  if (dims) {
    fields.set("from", builder.getIndexArrayAttr(
                           shapeOf(op->getOperand(0)).take_front(*dims)));
    fields.set("to", builder.getIndexArrayAttr(
                         shapeOf(op->getResult(0)).take_front(*dims)));
  }
  return fields.getDictionary(op->getContext());
}

static StringAttr joinReasons(ArrayRef<Operation *> ops) {
  StringAttr first = cast<CollectiveOpInterface>(ops[0]).getReasonAttr();
  return StringAttr::get(ops[0]->getContext(),
                         (first ? first.getValue() + "; " : Twine()) + "and " +
                             Twine(ops.size() - 1) + " more with it");
}

static void joinRoutes(ArrayRef<Operation *> ops) {
  SmallVector<Value> operands, results;
  for (auto list : {&RouteOp::getInputs, &RouteOp::getSent,
                    &RouteOp::getReceived, &RouteOp::getSizes})
    for (Operation *op : ops)
      llvm::append_range(operands, (cast<RouteOp>(op).*list)());
  for (Operation *op : ops)
    llvm::append_range(results, op->getResults());
  auto first = cast<RouteOp>(ops[0]);
  OpBuilder builder(first);
  auto joined = RouteOp::create(
      builder, first.getLoc(), ValueRange(results).getTypes(), operands,
      first.getMeshAttr(), first.getAxes(), joinReasons(ops));
  for (auto [old, result] : llvm::zip_equal(results, joined.getResults()))
    old.replaceAllUsesWith(result);
}

/// The operands lie side by side, along one dimension after the counted ones.
static void joinCounts(ArrayRef<Operation *> ops, int64_t dims) {
  OpBuilder builder(ops[0]);
  Expander emit(builder, ops[0]->getLoc());
  auto groupRest = [&](Value tensor) {
    SmallVector<ReassociationIndices> groups;
    for (int64_t dim = 0; dim < dims; ++dim)
      groups.push_back({dim});
    groups.push_back(llvm::to_vector<2>(
        llvm::seq<int64_t>(dims, std::ssize(shapeOf(tensor)))));
    return groups;
  };
  SmallVector<Value> columns;
  for (Operation *op : ops) {
    Value input = op->getOperand(0);
    columns.push_back(std::ssize(shapeOf(input)) == dims
                          ? emit.addUnitDims(input, dims)
                          : builder.createOrFold<tensor::CollapseShapeOp>(
                                emit.loc, input, groupRest(input)));
  }
  Value all = emit.create<tensor::ConcatOp>(dims, columns);
  SmallVector<int64_t> shape(shapeOf(ops[0]->getResult(0)).take_front(dims));
  shape.push_back(shapeOf(all).back());
  Operation *joined = builder.clone(*ops[0]);
  joined->setOperand(0, all);
  joined->setAttr("reason", joinReasons(ops));
  joined->getResult(0).setType(cast<ShapedType>(all.getType()).clone(shape));
  int64_t begin = 0;
  for (auto [op, column] : llvm::zip_equal(ops, columns)) {
    Value old = op->getResult(0);
    int64_t width = shapeOf(column).back();
    Value own = emit.sliceAlong(joined->getResult(0), dims, emit.index(begin),
                                emit.index(width));
    begin += width;
    old.replaceAllUsesWith(
        std::ssize(shapeOf(old)) == dims
            ? emit.dropUnitDims(own, dims)
            : builder.createOrFold<tensor::ExpandShapeOp>(
                  emit.loc, old.getType(), own, groupRest(old)));
  }
}

namespace {

class RouteCombiner {
public:
  /// Returns how many collectives there are fewer.
  size_t run(Block &block) {
    if (llvm::hasNItemsOrLess(block.getOps<RouteOp>(), 1))
      return 0;
    for (Operation &op : block)
      measure(&op);
    size_t saved = 0;
    for (auto &[depth, kinds] : batches)
      for (auto &[kind, batch] : kinds) {
        // An earlier batch may have moved some.
        llvm::sort(batch, std::mem_fn(&Operation::isBeforeInBlock));
        for (ArrayRef<Operation *> rest = batch; !rest.empty();) {
          size_t count = gather(rest, depth);
          join(rest.take_front(count));
          rest = rest.drop_front(count);
          saved += count - 1;
        }
      }
    return saved;
  }

private:
  void measure(Operation *op) {
    unsigned depth = 0;
    op->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        depth = std::max(depth, depths.lookup(operand.getDefiningOp()));
    });
    if (Attribute kind = describeTransfer(op))
      batches[++depth][kind].push_back(op);
    depths[op] = depth;
  }

  /// Computes the operands of as many as it can before the first, and returns
  /// their number. Checks go along, so that bad data is still reported first.
  size_t gather(ArrayRef<Operation *> batch, unsigned depth) {
    Operation *anchor = batch[0];
    for (auto [count, op] : llvm::drop_begin(llvm::enumerate(batch))) {
      SmallVector<Operation *> needed;
      for (Operation *between = batch[count - 1]; between != op;
           between = between->getNextNode())
        if (isa<CheckOffsetsOp, cf::AssertOp>(between) &&
            depths.lookup(between) < depth)
          needed.push_back(between);
      for (Value operand : op->getOperands())
        needed.push_back(operand.getDefiningOp());
      if (!hoistBefore(anchor, needed))
        return count;
    }
    return batch.size();
  }

  static void join(ArrayRef<Operation *> batch) {
    if (batch.size() == 1)
      return;
    if (std::optional<int64_t> dims = findCountedDims(batch[0]))
      joinCounts(batch, *dims);
    else
      joinRoutes(batch);
    for (Operation *op : batch)
      op->erase();
  }

  DenseMap<Operation *, unsigned> depths;
  std::map<unsigned, llvm::MapVector<Attribute, SmallVector<Operation *>>>
      batches;
};

struct CombineRoutesPass : impl::CombineRoutesPassBase<CombineRoutesPass> {
  LogicalResult rewrite() override {
    SetVector<Block *> blocks;
    for (Operation *route : findAll(isNameOf<RouteOp>))
      blocks.insert(route->getBlock());
    size_t combined = 0;
    for (Block *block : blocks)
      combined += RouteCombiner().run(*block);
    noteChanges(combined);
    return success();
  }
};

} // namespace
} // namespace serrate
