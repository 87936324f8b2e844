//===- RaiseGathers.cpp - Reads in a body as operands and gathers ---------===//
//
// A table that a body reads with `tensor.extract` is no operand, so no rule can
// split it. A lookup such as
//
//   %rows = linalg.generic ... ins(%ids) { ... tensor.extract %table[%id, %j] }
//
// is taken apart into the positions, the gather, and what is left of the body:
//
//   %checked = linalg.generic ... ins(%ids) { ... cf.assert ... }
//   %entries = serrate.gather %table[%checked] dims [-1, 1] index_dims [0]
//   %rows = linalg.generic ... ins(%entries)
//
// A read at an affine function of the loops just becomes an operand.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Outliner.h"

#include "Analysis/IndexExpression.h"
#include "Analysis/SizeAnalysis.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using linalg::GenericOp;

namespace serrate {

#define GEN_PASS_DEF_RAISEGATHERSPASS
#include "serrate/Passes.h.inc"

namespace {

/// Turns the reads in a body into operands.
class Raiser : public Outliner {
public:
  using Outliner::Outliner;

  /// An operand, and its map, whose elements are what `extract` reads. A read
  /// that was guarded may be out of bounds where its value is not used.
  std::pair<Value, AffineMap> raise(tensor::ExtractOp extract,
                                    bool wasGuarded) {
    if (wasGuarded)
      alignWithLoops(extract);
    else
      sliceFromStart(extract);
    std::optional<TableAccess> access =
        describe(extract.getTensor(), extract.getIndices(), true);
    if (!access)
      return {};
    SmallVector<AffineExpr> exprs;
    for (auto [dim, index] : llvm::enumerate(extract.getIndices())) {
      AffineExpr expr = findAffine(index);
      int64_t size = cast<ShapedType>(access->table.getType()).getDimSize(dim);
      bool fits = access->dims[dim] >= 0 ||
                  (expr && !isa<AffineDimExpr>(expr) && isInBounds(expr, size));
      exprs.push_back(fits ? expr : AffineExpr());
    }
    if (!llvm::is_contained(exprs, AffineExpr()))
      return {access->table,
              AffineMap::get(extents.size(), 0, exprs, op.getContext())};

    SmallVector<Value> indices;
    for (auto [index, dim] : access->indexed)
      indices.push_back(outlinePositions(index, access->indexLoops,
                                         access->table, dim, !wasGuarded));
    for (int64_t &dim : access->dims)
      dim = dim < 0 ? dim : positionOf(dim, access->loops);
    SmallVector<int64_t> indexDims;
    for (unsigned loop : access->indexLoops.set_bits())
      indexDims.push_back(positionOf(loop, access->loops));
    Value entries =
        emit.create<GatherOp>(access->table, indices, access->dims, indexDims);
    return {entries, builder.getMultiDimIdentityMap(extents.size())
                         .dropResults(~access->loops)};
  }

private:
  /// Pads and cuts the table of a guarded read at `loop + constant`, so that
  /// the read is at `loop` and always in bounds.
  void alignWithLoops(tensor::ExtractOp extract) {
    Value table = extract.getTensor();
    for (auto [dim, index] : llvm::enumerate(extract.getIndicesMutable())) {
      std::optional<IndexExpression> at = findIndexExpression(index.get(), op);
      std::optional<unsigned> loop = at ? at->getOnlyLoop() : std::nullopt;
      if (!loop || !at->start || at->steps[*loop] != 1)
        continue;
      int64_t shift = *at->start;
      SmallVector<OpFoldResult> sizes = emit.sizesOf(table);
      OpFoldResult extent = extents[*loop];
      if (shift == 0 && isEqualConstantIntOrValue(sizes[dim], extent))
        continue;
      SmallVector<OpFoldResult> zeros(sizes.size(), emit.index(0));
      SmallVector<OpFoldResult> begin = zeros, low = zeros, high = zeros;
      begin[dim] = emit.clamp(emit.index(shift), sizes[dim]);
      low[dim] = emit.clamp(emit.index(-shift), extent);
      OpFoldResult room = emit.subtract(extent, low[dim]);
      sizes[dim] = emit.clamp(emit.subtract(sizes[dim], begin[dim]), room);
      high[dim] = emit.subtract(room, sizes[dim]);
      table = emit.create<tensor::PadOp>(
          Type(), emit.slice(table, begin, sizes), low, high,
          emit.identity(Combiner::Sum, extract.getType()));
      OpBuilder inBody(extract);
      index.set(linalg::IndexOp::create(inBody, extract.getLoc(), *loop));
    }
    extract.getTensorMutable().assign(table);
  }

  /// Slices the table of a read at `start + loop` or `start - loop`, where
  /// `start` is known only at run time, so that the read is at `loop`.
  void sliceFromStart(tensor::ExtractOp extract) {
    for (auto [dim, index] : llvm::enumerate(extract.getIndicesMutable())) {
      std::optional<IndexExpression> at = findIndexExpression(index.get(), op);
      if (!at || at->start || !at->getOnlyLoop())
        continue;
      unsigned loop = *at->getOnlyLoop();
      std::optional<Slice> parts = slice(index.get());
      if (std::abs(at->steps[loop]) != 1 || !parts || !parts->inputs.empty())
        continue;
      IRMapping atStart;
      for (Operation *part : parts->ops)
        if (isa<linalg::IndexOp>(part))
          atStart.map(part->getResult(0), emit.value(emit.index(0)));
        else
          builder.clone(*part, atStart);
      SmallVector<OpFoldResult> sizes = emit.sizesOf(extract.getTensor());
      SmallVector<OpFoldResult> offsets(sizes.size(), emit.index(0));
      SmallVector<OpFoldResult> strides(sizes.size(), emit.index(1));
      sizes[dim] = extents[loop];
      strides[dim] = emit.index(at->steps[loop]);
      offsets[dim] = builder.createOrFold<arith::SelectOp>(
          emit.loc, emit.equal(sizes[dim], offsets[dim]),
          emit.value(offsets[dim]), atStart.lookup(index.get()));
      extract.getTensorMutable().assign(
          emit.slice(extract.getTensor(), offsets, sizes, strides));
      OpBuilder inBody(extract);
      index.set(linalg::IndexOp::create(inBody, extract.getLoc(), loop));
    }
  }

  /// Whether `expr` is known to stay within `[0, size)`.
  bool isInBounds(AffineExpr expr, int64_t size) {
    SmallVector<std::optional<int64_t>> lows(extents.size(), 0), highs;
    for (OpFoldResult extent : extents) {
      std::optional<int64_t> known = getConstantIntValue(extent);
      highs.push_back(known && *known > 0 ? std::optional(*known - 1)
                                          : std::nullopt);
    }
    auto bound = [&](bool upper) {
      return getBoundForAffineExpr(expr, extents.size(), 0, lows, highs, upper);
    };
    return ShapedType::isStatic(size) && bound(false).value_or(-1) >= 0 &&
           bound(true).value_or(size) < size;
  }
};

} // namespace

static void setInputs(GenericOp op, ValueRange inputs,
                      ArrayRef<AffineMap> maps) {
  op.getInputsMutable().assign(inputs);
  op.setIndexingMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
}

static void dropUnusedInputs(GenericOp op) {
  IRRewriter rewriter(op);
  // It fails only to say that nothing was dead.
  std::ignore = runRegionDCE(rewriter, op.getRegion());
  SmallVector<Value> inputs = op.getInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  // Otherwise an input may be all that gives a loop its extent.
  if (!maps.back().isPermutation())
    return;
  for (size_t input = inputs.size(); input-- > 0;) {
    if (!op.getBody()->getArgument(input).use_empty())
      continue;
    op.getBody()->eraseArgument(input);
    inputs.erase(inputs.begin() + input);
    maps.erase(maps.begin() + input);
  }
  setInputs(op, inputs, maps);
}

/// Turns the branches around reads into selects, as long as that is harmless
/// but for the reads, and collects those. A concat may arrive in this form.
static void flattenBranches(GenericOp op, DenseSet<Operation *> &guarded) {
  op.walk([&](scf::IfOp branch) {
    if (branch.getNumResults() == 0)
      return;
    SmallVector<Operation *> ops;
    for (Block *block : {branch.thenBlock(), branch.elseBlock()})
      llvm::append_range(ops,
                         llvm::make_pointer_range(block->without_terminator()));
    auto isRead = [](Operation *inner) {
      return isa<tensor::ExtractOp>(inner) &&
             inner->getResult(0).getType().isSignlessIntOrIndexOrFloat();
    };
    if (llvm::none_of(ops, isRead) || !llvm::all_of(ops, [&](Operation *inner) {
          return isRead(inner) ||
                 (isPure(inner) && inner->getNumRegions() == 0);
        }))
      return;
    for (Operation *inner : ops) {
      inner->moveBefore(branch);
      if (isRead(inner))
        guarded.insert(inner);
    }
    OpBuilder builder(branch);
    for (auto [result, yes, no] :
         llvm::zip(branch.getResults(), branch.thenYield().getOperands(),
                   branch.elseYield().getOperands()))
      result.replaceAllUsesWith(arith::SelectOp::create(
          builder, branch.getLoc(), branch.getCondition(), yes, no));
    branch.erase();
  });
}

LogicalResult raiseExtractsInPlace(GenericOp op,
                                   DenseSet<Operation *> guarded) {
  Raiser raiser(op);
  Block &body = *op.getBody();
  for (auto extract :
       llvm::make_early_inc_range(body.getOps<tensor::ExtractOp>())) {
    if (extract.getTensor().getParentBlock() == &body)
      continue;
    auto [operand, map] = raiser.raise(extract, guarded.contains(extract));
    if (!operand)
      continue;
    SmallVector<Value> inputs = op.getInputs();
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    maps.insert(maps.begin() + inputs.size(), map);
    extract.replaceAllUsesWith(body.insertArgument(
        inputs.size(), extract.getType(), extract.getLoc()));
    guarded.erase(extract);
    extract.erase();
    inputs.push_back(operand);
    setInputs(op, inputs, maps);
  }
  return success(guarded.empty());
}

/// A size asked for in the body would keep the tensor whole.
static bool hoistSizes(linalg::LinalgOp op) {
  Operation *previous = op->getPrevNode();
  for (auto size :
       llvm::make_early_inc_range(op.getBlock()->getOps<tensor::DimOp>()))
    if (llvm::none_of(size->getOperands(), [&](Value operand) {
          return operand.getParentBlock() == op.getBlock();
        }))
      size->moveBefore(op);
  return op->getPrevNode() != previous;
}

static Operation *raiseExtracts(linalg::LinalgOp op) {
  if (llvm::none_of(*op.getBlock(),
                    llvm::IsaPred<tensor::ExtractOp, scf::IfOp>) ||
      op->getNumResults() == 0 || !op.hasPureTensorSemantics())
    return nullptr;
  GenericOp generic =
      cloneAsGeneric(op, op.getDpsInputs(), op.getDpsInits(),
                     op.getIndexingMapsArray(), op.getIteratorTypesArray());
  DenseSet<Operation *> guarded;
  flattenBranches(generic, guarded);
  if (failed(raiseExtractsInPlace(generic, guarded))) {
    generic.erase();
    return nullptr;
  }
  dropUnusedInputs(generic);
  return generic;
}

namespace {

struct RaiseGathersPass : impl::RaiseGathersPassBase<RaiseGathersPass> {
  /// Takes out the selects that only sizes decide. The sizes are related once,
  /// so this comes before any tensor is replaced.
  void skipSelects() {
    std::optional<SizeAnalysis> sizes;
    forEach<linalg::LinalgOp>([&](linalg::LinalgOp op) {
      if (op.getBlock()->getOps<tensor::ExtractOp>().empty())
        return;
      auto function = op->getParentOfType<func::FuncOp>();
      if (!sizes || sizes->getFunction() != function)
        sizes.emplace(function);
      for (auto select : op.getBlock()->getOps<arith::SelectOp>()) {
        if (Value selected = findSelectedValue(select, op, *sizes)) {
          select.replaceAllUsesWith(selected);
          noteChange(op);
        }
      }
    });
  }

  LogicalResult rewrite() override {
    if (getAnalysis<OpList>().mayHave<tensor::DimOp>())
      skipSelects();
    forEach<linalg::LinalgOp>([&](linalg::LinalgOp op) {
      if (llvm::none_of(
              *op.getBlock(),
              llvm::IsaPred<tensor::ExtractOp, tensor::DimOp, scf::IfOp>))
        return;
      if (hoistSizes(op))
        noteChange(op);
      if (Operation *raised = raiseExtracts(op))
        replace(op, raised->getResults());
    });
    return success();
  }
};

} // namespace
} // namespace serrate
