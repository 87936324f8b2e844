//===- Lookups.cpp - Element accesses as operands, gathers and scatters ---===//

#include "Normalize/Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using linalg::GenericOp;

namespace serrate {

/// The value as a linear function of the loops; null if it is none.
static AffineExpr matchAffine(Value value, Block *body, int budget = 8) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return std::abs(static_cast<double>(*constant)) < 1e9
               ? getAffineConstantExpr(*constant, value.getContext())
               : AffineExpr();
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != body || budget == 0)
    return {};
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return getAffineDimExpr(index.getDim(), op->getContext());
  if (!isa<arith::IndexCastOp, arith::AddIOp, arith::SubIOp, arith::MulIOp>(
          op) ||
      !(value.getType().isIndex() || value.getType().isInteger(64)))
    return {};
  AffineExpr a = matchAffine(op->getOperand(0), body, budget - 1);
  if (!a || isa<arith::IndexCastOp>(op))
    return a;
  AffineExpr b = matchAffine(op->getOperand(1), body, budget - 1);
  if (!b)
    return {};
  if (!isa<arith::MulIOp>(op))
    return isa<arith::AddIOp>(op) ? a + b : a - b;
  return isa<AffineConstantExpr>(a) || isa<AffineConstantExpr>(b)
             ? a * b
             : AffineExpr();
}

namespace {

/// Takes computations out of a `linalg.generic`, as tensors of their own.
class Outliner {
public:
  explicit Outliner(GenericOp op)
      : op(op), builder(op), emit(builder, op.getLoc()) {
    for (Range range :
         cast<linalg::LinalgOp>(*op).createLoopRanges(builder, op.getLoc()))
      extents.push_back(isa<Value>(range.size)
                            ? getAsOpFoldResult(cast<Value>(range.size))
                            : range.size);
  }

  /// What some scalars are computed from.
  struct Slice {
    llvm::SmallBitVector loops;
    SmallVector<Operation *> ops;
    llvm::SetVector<unsigned> inputs;
  };

  /// Fails if they depend on an output or on an effect.
  std::optional<Slice> slice(ValueRange scalars) {
    Slice found{llvm::SmallBitVector(op.getNumLoops())};
    llvm::SetVector<Value> values(scalars.begin(), scalars.end());
    for (size_t next = 0; next < values.size(); ++next) {
      Value value = values[next];
      if (value.getParentBlock() != op.getBody())
        continue;
      if (auto argument = dyn_cast<BlockArgument>(value)) {
        if (argument.getArgNumber() >= op.getNumDpsInputs())
          return std::nullopt;
        AffineMap map = op.getIndexingMapsArray()[argument.getArgNumber()];
        found.inputs.insert(argument.getArgNumber());
        for (unsigned loop = 0; loop < map.getNumDims(); ++loop)
          if (map.isFunctionOfDim(loop))
            found.loops.set(loop);
        continue;
      }
      Operation *source = value.getDefiningOp();
      if (source->getNumRegions() != 0 || !isMemoryEffectFree(source))
        return std::nullopt;
      if (auto index = dyn_cast<linalg::IndexOp>(source))
        found.loops.set(index.getDim());
      if (!llvm::is_contained(found.ops, source))
        found.ops.push_back(source);
      values.insert_range(source->getOperands());
    }
    llvm::sort(found.ops, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });
    return found;
  }

  /// A tensor with the scalar at each point of `loops`. With a `limit`, values
  /// outside `[0, limit)` are a run-time error.
  Value outline(Value scalar, const llvm::SmallBitVector &loops,
                OpFoldResult limit = {}, Type narrowed = {}) {
    Slice parts = *slice(scalar);
    SmallVector<OpFoldResult> sizes;
    for (unsigned loop : loops.set_bits())
      sizes.push_back(extents[loop]);
    SmallVector<Value> inputs;
    SmallVector<AffineMap> maps;
    for (unsigned input : parts.inputs) {
      inputs.push_back(op.getOperand(input));
      maps.push_back(compressDims(op.getIndexingMapsArray()[input], ~loops));
    }
    Value bound = limit ? emit.value(limit) : Value();
    auto buildBody = [&](Emitter &inner, ValueRange arguments) {
      IRMapping mapping;
      for (auto [input, argument] : llvm::zip(parts.inputs, arguments))
        mapping.map(op.getBody()->getArgument(input), argument);
      for (Operation *part : parts.ops)
        if (auto index =
                dyn_cast<linalg::IndexOp>(inner.builder.clone(*part, mapping)))
          index.setDim(positionOf(index.getDim(), loops));
      Value result = mapping.lookupOrDefault(scalar);
      if (bound)
        inner.create<cf::AssertOp>(
            inner.create<arith::CmpIOp>(arith::CmpIPredicate::ult, result,
                                        bound),
            "the index is out of bounds");
      return narrowed ? inner.convert(result, narrowed) : result;
    };
    return emit.map(sizes, narrowed ? narrowed : scalar.getType(), inputs, maps,
                    buildBody);
  }

  /// Positions in one dimension of a table. They may have to travel, so they
  /// are as narrow as the table allows.
  Value outlinePositions(Value position, const llvm::SmallBitVector &loops,
                         Value table, unsigned dim, bool checked) {
    int64_t size = cast<ShapedType>(table.getType()).getDimSize(dim);
    bool isSmall = ShapedType::isStatic(size) && llvm::isInt<32>(size);
    return outline(position, loops,
                   checked ? emit.sizesOf(table)[dim] : OpFoldResult(),
                   isSmall ? builder.getI32Type() : Type());
  }

  static int64_t positionOf(unsigned loop, const llvm::SmallBitVector &loops) {
    return llvm::count_if(loops.set_bits(),
                          [&](unsigned other) { return other < loop; });
  }

  /// The loop that a position runs along, from end to end of the dimension. A
  /// longer dimension is cut down to the loop if `table` may change.
  std::optional<unsigned> matchLoop(Value position, Value &table, unsigned dim,
                                    bool mayCut) {
    auto loop =
        dyn_cast_or_null<AffineDimExpr>(matchAffine(position, op.getBody()));
    if (!loop)
      return std::nullopt;
    SmallVector<OpFoldResult> sizes = emit.sizesOf(table);
    OpFoldResult extent = extents[loop.getPosition()];
    std::optional<int64_t> have = getConstantIntValue(sizes[dim]);
    std::optional<int64_t> need = getConstantIntValue(extent);
    if (have && have == need)
      return loop.getPosition();
    if (!mayCut || (have && need && *have < *need))
      return std::nullopt;
    sizes[dim] = extent;
    table = emit.slice(
        table, SmallVector<OpFoldResult>(sizes.size(), emit.index(0)), sizes);
    return loop.getPosition();
  }

  /// Slices the table of a read at `start + loop` or `start - loop`, where
  /// `start` is known only at run time, so that the read is at `loop`.
  void sliceFromStart(tensor::ExtractOp extract) {
    for (auto [dim, index] : llvm::enumerate(extract.getIndicesMutable())) {
      std::optional<Slice> parts = slice(index.get());
      if (!parts || !parts->inputs.empty() || parts->loops.count() != 1 ||
          matchAffine(index.get(), op.getBody()))
        continue;
      std::optional<int64_t> step = getStep(index.get(), parts->ops);
      if (step != 1 && step != -1)
        continue;
      IRMapping atStart;
      for (Operation *part : parts->ops)
        if (isa<linalg::IndexOp>(part))
          atStart.map(part->getResult(0), emit.value(emit.index(0)));
        else
          builder.clone(*part, atStart);
      unsigned loop = parts->loops.find_first();
      SmallVector<OpFoldResult> sizes = emit.sizesOf(extract.getTensor());
      SmallVector<OpFoldResult> offsets(sizes.size(), emit.index(0));
      SmallVector<OpFoldResult> strides(sizes.size(), emit.index(1));
      sizes[dim] = extents[loop];
      strides[dim] = emit.index(*step);
      offsets[dim] = builder.createOrFold<arith::SelectOp>(
          emit.loc, emit.equal(sizes[dim], offsets[dim]),
          emit.value(offsets[dim]), atStart.lookup(index.get()));
      extract.getTensorMutable().assign(
          emit.slice(extract.getTensor(), offsets, sizes, strides));
      OpBuilder inBody(extract);
      index.set(linalg::IndexOp::create(inBody, extract.getLoc(), loop));
    }
  }

  /// By how much a value grows with the only loop that `ops` read.
  static std::optional<int64_t> getStep(Value value,
                                        ArrayRef<Operation *> ops) {
    constexpr size_t maxOps = 32;
    if (ops.size() > maxOps)
      return std::nullopt;
    DenseMap<Value, int64_t> steps;
    for (Operation *part : ops) {
      auto operands =
          llvm::map_to_vector(part->getOperands(), [&](Value operand) {
            return steps.lookup(operand);
          });
      if (isa<linalg::IndexOp>(part))
        steps[part->getResult(0)] = 1;
      else if (isa<arith::AddIOp, arith::SubIOp>(part))
        steps[part->getResult(0)] =
            operands[0] +
            (isa<arith::AddIOp>(part) ? operands[1] : -operands[1]);
      else if (llvm::any_of(operands, [](int64_t step) { return step != 0; }))
        return std::nullopt;
    }
    return steps.lookup(value);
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

  /// How a table is read or written at `position`.
  struct Access {
    Value table;
    /// Per dimension, the loop along it or -1.
    SmallVector<int64_t> dims;
    /// The positions in the other dimensions, and the loops that they vary
    /// with.
    SmallVector<std::pair<Value, unsigned>> indexed;
    llvm::SmallBitVector indexLoops, loops;
  };

  std::optional<Access> describe(Value table, ValueRange position, bool mayCut,
                                 ValueRange alsoRead = {}) {
    if (!slice(position))
      return std::nullopt;
    Access access{table};
    access.loops.resize(extents.size());
    SmallVector<Value> scalars(alsoRead);
    for (auto [dim, index] : llvm::enumerate(position)) {
      std::optional<unsigned> loop =
          matchLoop(index, access.table, dim, mayCut);
      if (loop && !access.loops.test(*loop)) {
        access.loops.set(*loop);
        access.dims.push_back(*loop);
        continue;
      }
      access.dims.push_back(-1);
      access.indexed.emplace_back(index, dim);
      scalars.push_back(index);
    }
    access.indexLoops = slice(scalars)->loops;
    access.loops |= access.indexLoops;
    return access;
  }

  /// Pads and cuts the table of a guarded read at `loop + constant`, so that
  /// the
  /// read is at `loop` and always in bounds.
  void alignWithLoops(tensor::ExtractOp extract) {
    Value table = extract.getTensor();
    for (auto [dim, index] : llvm::enumerate(extract.getIndicesMutable())) {
      AffineExpr expr = matchAffine(index.get(), op.getBody());
      int64_t shift = 0;
      if (auto sum = dyn_cast_or_null<AffineBinaryOpExpr>(expr);
          sum && sum.getKind() == AffineExprKind::Add &&
          isa<AffineConstantExpr>(sum.getRHS())) {
        shift = cast<AffineConstantExpr>(sum.getRHS()).getValue();
        expr = sum.getLHS();
      }
      auto loop = dyn_cast_or_null<AffineDimExpr>(expr);
      if (!loop)
        continue;
      SmallVector<OpFoldResult> sizes = emit.sizesOf(table);
      OpFoldResult extent = extents[loop.getPosition()];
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
      index.set(linalg::IndexOp::create(inBody, extract.getLoc(),
                                        loop.getPosition()));
    }
    extract.getTensorMutable().assign(table);
  }

  /// An operand, and its map, whose elements are what `extract` reads. A read
  /// that was guarded may be out of bounds where its value is not used.
  std::pair<Value, AffineMap> raise(tensor::ExtractOp extract,
                                    bool wasGuarded) {
    if (wasGuarded)
      alignWithLoops(extract);
    else
      sliceFromStart(extract);
    std::optional<Access> access =
        describe(extract.getTensor(), extract.getIndices(), true);
    if (!access)
      return {};
    SmallVector<AffineExpr> exprs;
    for (auto [dim, index] : llvm::enumerate(extract.getIndices())) {
      AffineExpr expr = matchAffine(index, op.getBody());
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

  GenericOp op;
  OpBuilder builder;
  Emitter emit;
  SmallVector<OpFoldResult> extents;
};

} // namespace

static void setInputs(GenericOp op, ValueRange inputs,
                      ArrayRef<AffineMap> maps) {
  op.getInputsMutable().assign(inputs);
  op.setIndexingMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
}

static void dropUnusedInputs(GenericOp op) {
  for (Operation &scalarOp :
       llvm::make_early_inc_range(llvm::reverse(*op.getBody())))
    if (isOpTriviallyDead(&scalarOp))
      scalarOp.erase();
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

/// Fails if a read that was guarded has to stay.
static LogicalResult raiseExtractsInPlace(GenericOp op,
                                          DenseSet<Operation *> guarded = {}) {
  Outliner outliner(op);
  Block &body = *op.getBody();
  for (auto extract :
       llvm::make_early_inc_range(body.getOps<tensor::ExtractOp>())) {
    if (extract.getTensor().getParentBlock() == &body)
      continue;
    auto [operand, map] = outliner.raise(extract, guarded.contains(extract));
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

Operation *raiseExtracts(linalg::LinalgOp op) {
  if (llvm::none_of(*op.getBlock(),
                    llvm::IsaPred<tensor::ExtractOp, scf::IfOp>) ||
      !op.hasPureTensorSemantics())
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

Value raiseScatter(scf::ForOp loop) {
  std::optional<ScatterLoops> nest = ScatterLoops::match(loop);
  if (!nest)
    return {};
  // A scaffold holds the scalar computation, so that its parts can be outlined.
  OpBuilder builder(loop);
  Emitter emit(builder, loop.getLoc());
  SmallVector<OpFoldResult> extents;
  for (scf::ForOp level : nest->loops)
    extents.push_back(
        emit.clamp(level.getUpperBound(),
                   emit.index(std::numeric_limits<int64_t>::max())));
  SmallVector<Value> scalars{nest->update};
  llvm::append_range(scalars, nest->position);
  scalars.push_back(nest->guard ? nest->guard : nest->update);
  auto buildBody = [&](Emitter &inner, ValueRange) {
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
    Emitter inBody(inner, loop.getLoc());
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

} // namespace serrate
