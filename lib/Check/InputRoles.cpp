//===- InputRoles.cpp - What a program expects of its inputs --------------===//

#include "Check/InputRoles.h"

#include "IR/Attention.h"
#include "IR/Stage.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace serrate;
using RoleKind = InputRole::RoleKind;
using Limit = std::optional<int64_t>;

namespace {

Limit toLimit(int64_t size) {
  return ShapedType::isDynamic(size) ? std::nullopt : Limit(size);
}

void tighten(Limit &limit, Limit other) {
  if (other && (!limit || *other < *limit))
    limit = other;
}

/// The values that the elements of `value` are taken or computed from, leaving
/// out those that only say which elements, or how many.
SmallVector<Value> getIngredients(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *parent = argument.getOwner()->getParentOp();
    if (auto loop = dyn_cast<LoopLikeOpInterface>(parent))
      if (OpOperand *init = loop.getTiedLoopInit(argument))
        return {init->get()};
    if (isa<linalg::LinalgOp, ManualOp>(parent) &&
        argument.getArgNumber() < parent->getNumOperands())
      return {parent->getOperand(argument.getArgNumber())};
    return {};
  }
  Operation *op = value.getDefiningOp();
  if (isa<tensor::DimOp, tensor::EmptyOp, PositionsOp>(op))
    return {};
  if (isa<tensor::ExtractOp, tensor::ExtractSliceOp, tensor::ExpandShapeOp,
          tensor::ReshapeOp, tensor::PadOp, GatherOp, JaggedToPaddedOp,
          PaddedToJaggedOp, SegmentReduceOp, JaggedSelectOp, RepeatRowsOp,
          PoolOp>(op))
    return {op->getOperand(0)};
  if (isa<CollectiveOpInterface>(op))
    return {op->getOperand(cast<OpResult>(value).getResultNumber())};
  if (isa<arith::SelectOp>(op))
    return op->getOperands().drop_front();
  if (op->getNumRegions() == 0)
    return op->getOperands();
  SmallVector<Value> yielded;
  unsigned result = cast<OpResult>(value).getResultNumber();
  for (Region &region : op->getRegions())
    if (region.hasOneBlock() && !region.front().empty() &&
        result < region.front().back().getNumOperands())
      yielded.push_back(region.front().back().getOperand(result));
  return yielded;
}

bool reduces(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return structured && structured.getNumReductionLoops() > 0;
}

class RoleFinder {
public:
  RoleFinder(func::FuncOp main, ArrayRef<ArrayType> inputs)
      : main(main), inputs(inputs), roles(main.getNumArguments()) {}

  std::vector<InputRole> find() {
    main.walk([&](Operation *op) {
      noteRows(op);
      noteIndices(op);
      noteFloats(op);
    });
    // With the smallest bound first, each value needs only one visit.
    llvm::sort(indexUses, llvm::less_first());
    DenseSet<Value> seen;
    for (auto [bound, indices] : indexUses)
      forEachSource(indices, seen, [&](InputRole &role) {
        if (role.kind == RoleKind::Plain)
          role.kind = RoleKind::Indices;
        if (role.kind == RoleKind::Indices)
          tighten(role.limit, bound);
      });
    measureCuts();
    for (auto [index, role] : llvm::enumerate(roles)) {
      if (Attribute names = main.getArgAttr(index, rowsAttrName))
        noteNamedRows(index, names);
      if (role.holdsRows() && !role.limit && looseLimits.contains(&role))
        role.limit = looseLimits[&role];
    }
    return std::move(roles);
  }

private:
  InputRole *getRole(Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument && argument.getOwner() == &main.front()
               ? &roles[argument.getArgNumber()]
               : nullptr;
  }

  /// An argument of a partitioned program is a shard, but it is seeded whole.
  Limit getSize(Value tensor, int64_t dim = 0) {
    auto type = dyn_cast<RankedTensorType>(tensor.getType());
    if (!type || dim >= type.getRank())
      return std::nullopt;
    if (getRole(tensor))
      return getWholeSize(cast<BlockArgument>(tensor).getArgNumber(), dim);
    if (auto transpose = tensor.getDefiningOp<linalg::TransposeOp>())
      return getSize(transpose.getInput(), transpose.getPermutation()[dim]);
    if (!type.isDynamicDim(dim))
      return type.getDimSize(dim);
    auto cast = tensor.getDefiningOp<tensor::CastOp>();
    return cast ? getSize(cast.getSource(), dim) : std::nullopt;
  }

  Limit getWholeSize(size_t argument, size_t dim) const {
    if (argument >= inputs.size() || dim >= inputs[argument].shape.size())
      return std::nullopt;
    return toLimit(inputs[argument].shape[dim]);
  }

  /// Finds how many values each named cut has room for. After partitioning,
  /// the signature is all that still says so of a jagged tensor.
  void measureCuts() {
    auto measure = [&](Attribute attr, ArrayRef<int64_t> shape) {
      auto sharding = dyn_cast_or_null<ShardingAttr>(attr);
      if (!sharding)
        return;
      for (auto [split, size] : llvm::zip(sharding.getDims(), shape))
        if (split.getRows() && ShapedType::isStatic(size))
          tighten(cutSizes[split.getRows()],
                  size - (split.getFenceposts() ? 1 : 0));
    };
    for (auto [index, input] : llvm::enumerate(inputs))
      measure(main.getArgAttr(index, shardingAttrName), input.shape);
    for (unsigned index : llvm::seq(main.getNumResults()))
      if (auto global =
              main.getResultAttrOfType<TypeAttr>(index, globalTypeAttrName))
        measure(main.getResultAttr(index, shardingAttrName),
                cast<ShapedType>(global.getValue()).getShape());
  }

  /// `names` is one cut's name, or a list with one for each key.
  void noteNamedRows(size_t index, Attribute names) {
    InputRole &role = roles[index];
    auto keys = dyn_cast<ArrayAttr>(names);
    // Partitioning marks all lengths. Before it, what is neither written nor
    // used as offsets is taken for lengths.
    auto sharding =
        main.getArgAttrOfType<ShardingAttr>(index, shardingAttrName);
    bool areOffsets = main.getArgAttr(index, globalTypeAttrName) ||
                      main.getArgAttr(index, offsetsAttrName) ||
                      role.kind == RoleKind::Offsets ||
                      (sharding && !sharding.getDims().empty() &&
                       sharding.getDims().back().getFenceposts());
    if (!role.holdsRows())
      role = {};
    role.kind = areOffsets && !main.getArgAttr(index, lengthsAttrName)
                    ? RoleKind::Offsets
                    : RoleKind::Lengths;
    role.isKeyed |= keys != nullptr;
    for (Attribute name : keys ? keys.getValue() : ArrayRef(names))
      tighten(role.limit, cutSizes.lookup(name));
  }

  /// Goes back through ops that keep integers integers and floats floats.
  void forEachSource(Value start, DenseSet<Value> &seen,
                     function_ref<void(InputRole &)> visit) {
    bool isFloat = isa<FloatType>(getElementTypeOrSelf(start));
    SmallVector<Value> pending{start};
    while (!pending.empty()) {
      Value value = pending.pop_back_val();
      Type element = getElementTypeOrSelf(value);
      if (isa<FloatType>(element) != isFloat || element.isInteger(1) ||
          !seen.insert(value).second)
        continue;
      Operation *op = value.getDefiningOp();
      if (InputRole *role = getRole(value))
        visit(*role);
      else if (!op || !(reduces(op) || isa<math::ExpOp, math::AbsFOp>(op)))
        pending.append(getIngredients(value));
    }
  }

  /// Goes back from `value` as long as each op has one ingredient.
  Value skipCopies(Value value) {
    while (!getRole(value)) {
      Operation *op = value.getDefiningOp();
      SmallVector<Value> ingredients = getIngredients(value);
      if (ingredients.size() != 1 ||
          (op && (isa<CumsumOp, ScanOp, GatherOp>(op) || reduces(op))))
        break;
      value = ingredients.front();
    }
    return value;
  }

  /// Returns the argument that `offsets` come straight from, if there is one.
  InputRole *addRows(Value offsets, Limit limit) {
    Value source = skipCopies(offsets);
    RoleKind kind = RoleKind::Offsets;
    bool isKeyed = false;
    // Front ends write a complete cumsum as a zero joined to an inclusive one.
    if (auto concat = source.getDefiningOp<tensor::ConcatOp>())
      source = skipCopies(concat.getInputs().back());
    else if (auto insert = source.getDefiningOp<tensor::InsertSliceOp>())
      source = skipCopies(insert.getSource());
    if (Operation *sum = source.getDefiningOp();
        isa_and_nonnull<CumsumOp, ScanOp>(sum)) {
      kind = RoleKind::Lengths;
      auto type = cast<TensorType>(sum->getOperand(0).getType());
      isKeyed = (type.hasRank() && type.getRank() > 1) ||
                sum->getOperand(0).getDefiningOp<tensor::ExtractSliceOp>();
      source = skipCopies(sum->getOperand(0));
    }
    if (InputRole *role = getRole(source)) {
      if (!role->holdsRows())
        *role = {.kind = kind, .isKeyed = isKeyed};
      tighten(role->limit, limit);
      return role;
    }
    // Rows that are computed fit if their ingredients leave room to spare.
    DenseSet<Value> seen;
    forEachSource(source, seen, [&](InputRole &role) {
      if (role.kind == RoleKind::Plain)
        role.kind = kind;
      if (limit)
        tighten(looseLimits[&role], *limit / 3);
    });
    return nullptr;
  }

  /// The number of values that an op's jagged result has room for.
  template <typename OpType>
  Limit getRoom(OpType op) {
    if (Limit size = getSize(op.getResult()))
      return size;
    if (!op.getTotal())
      return op.getStaticTotal();
    return getCount(op.getTotal());
  }

  /// The value of a scalar that counts values.
  Limit getCount(Value count) {
    Value total = skipCopies(count);
    if (InputRole *role = getRole(total)) {
      if (auto of = main.getArgAttrOfType<DenseI64ArrayAttr>(
              cast<BlockArgument>(total).getArgNumber(), sizeOfAttrName))
        return getWholeSize(of[0], of[1]);
      role->kind = RoleKind::Total;
      return seededTotal;
    }
    if (auto dim = total.getDefiningOp<tensor::DimOp>())
      return getSize(dim.getSource(), dim.getConstantIndex().value_or(0));
    return getConstantIntValue(total);
  }

  void addLevels(ValueRange levels, Limit values) {
    for (auto [outer, inner] : llvm::zip(levels, levels.drop_front())) {
      Limit entries = getSize(inner);
      addRows(outer, entries ? Limit(*entries - 1) : std::nullopt);
    }
    addRows(levels.back(), values);
  }

  void noteRows(Operation *any) {
    llvm::TypeSwitch<Operation *>(any)
        .Case([&](JaggedToPaddedOp op) {
          addLevels(op.getOffsets(), getSize(op.getValues()));
        })
        .Case([&](PaddedToJaggedOp op) {
          addLevels(op.getOffsets(), getRoom(op));
        })
        .Case([&](SegmentReduceOp op) {
          addRows(op.getOffsets(), getSize(op.getValues()));
        })
        .Case<PoolOp, UnpoolOp>([&](auto op) {
          addRows(op.getOffsets(), getSize(op.getIds()));
          addIndices(op.getIds(), getSize(op.getTable()));
        })
        .Case([&](RepeatRowsOp op) {
          addRows(op.getOffsets(), getCount(op.getTotal()));
        })
        .Case([&](AttentionOp op) {
          Attention attention(op);
          for (const Lettered &each : attention.getOperands())
            if (each.isTokens())
              addRows(op.getOffsets(), getSize(each.tensor));
        })
        .Case([&](PositionsOp op) { addRows(op.getOffsets(), getRoom(op)); })
        .Case([&](CheckOffsetsOp op) {
          addRows(op.getOffsets(),
                  op.getLimit() ? getCount(op.getLimit()) : std::nullopt);
        })
        .Case([&](RowsOp op) { addRows(op.getInput(), std::nullopt); })
        .Case([&](JaggedSelectOp op) {
          addRows(op.getOffsets(), getSize(op.getValues()));
          addRows(op.getInto(), getRoom(op));
          if (Limit entries = getSize(op.getOffsets()); entries && op.getRows())
            indexUses.push_back({*entries - 1, op.getRows()});
        })
        .Case([&](JaggedConcatOp op) {
          InputRole *first =
              addRows(op.getFirstOffsets(), getSize(op.getFirst()));
          InputRole *second =
              addRows(op.getSecondOffsets(), getSize(op.getSecond()));
          InputRole *joined = addRows(op.getInto(), getRoom(op));
          if (first && second && joined)
            joined->joins = {unsigned(first - roles.data()),
                             unsigned(second - roles.data())};
        });
  }

  void addIndices(Value indices, Limit bound) {
    if (bound)
      indexUses.push_back({*bound, indices});
  }

  void addLookup(Value table, ArrayRef<int64_t> dims, ValueRange indices) {
    for (auto [dim, along] : llvm::enumerate(dims)) {
      if (along >= 0 || indices.empty())
        continue;
      addIndices(indices.front(), getSize(table, dim));
      indices = indices.drop_front();
    }
  }

  void addSlice(Value whole, OffsetSizeAndStrideOpInterface slice) {
    for (auto [dim, offset] : llvm::enumerate(slice.getMixedOffsets())) {
      Limit size = getSize(whole, dim);
      if (auto start = dyn_cast<Value>(offset); start && size)
        addIndices(start, slice.isDynamicSize(dim)
                              ? 1
                              : *size - slice.getStaticSize(dim) + 1);
    }
  }

  void noteIndices(Operation *any) {
    auto addElement = [&](Value tensor, ValueRange indices) {
      for (auto [dim, index] : llvm::enumerate(indices))
        addIndices(index, getSize(tensor, dim));
    };
    llvm::TypeSwitch<Operation *>(any)
        .Case([&](GatherOp op) {
          addLookup(op.getTable(), op.getDims(), op.getIndices());
        })
        .Case([&](ScatterOp op) {
          addLookup(op.getInput(), op.getDims(), op.getIndices());
        })
        .Case([&](tensor::ExtractOp op) {
          addElement(op.getTensor(), op.getIndices());
        })
        .Case([&](tensor::InsertOp op) {
          addElement(op.getDest(), op.getIndices());
        })
        .Case([&](tensor::ExtractSliceOp op) { addSlice(op.getSource(), op); })
        .Case([&](tensor::InsertSliceOp op) { addSlice(op.getDest(), op); });
  }

  void addPositive(Value value) {
    forEachSource(value, positives,
                  [](InputRole &role) { role.isPositive = true; });
  }

  void noteFloats(Operation *op) {
    if (isa<math::SqrtOp, math::RsqrtOp, math::LogOp, math::Log2Op,
            math::Log10Op, math::Log1pOp, math::PowFOp>(op))
      addPositive(op->getOperand(0));
    if (isa<arith::DivFOp, arith::DivSIOp, arith::DivUIOp, arith::RemSIOp,
            arith::RemUIOp, arith::CeilDivSIOp, arith::CeilDivUIOp,
            arith::FloorDivSIOp>(op))
      addPositive(op->getOperand(1));

    auto contraction = dyn_cast<linalg::LinalgOp>(op);
    if (!reduces(op) || contraction.getNumDpsInputs() != 2)
      return;
    // A device of a partitioned program sums only its share of the terms.
    SmallVector<int64_t> ranges = contraction.getStaticLoopRanges();
    for (OpOperand *input : contraction.getDpsInputOperands())
      for (auto [dim, index] : llvm::enumerate(
               contraction.getMatchingIndexingMap(input).getResults()))
        if (auto loop = dyn_cast<AffineDimExpr>(index))
          ranges[loop.getPosition()] =
              std::max(ranges[loop.getPosition()],
                       getSize(input->get(), dim).value_or(0));
    int64_t terms = 1;
    for (auto [size, iterator] :
         llvm::zip(ranges, contraction.getIteratorTypesArray()))
      if (iterator == utils::IteratorType::reduction && size > 0)
        terms = llvm::SaturatingMultiply<uint32_t>(terms, size);
    SmallVector<Value> inputs = contraction.getDpsInputs();
    for (Value input : llvm::reverse(inputs)) {
      if (InputRole *role = getRole(skipCopies(input))) {
        role->fanIn = role->fanIn > 1 ? role->fanIn : terms;
        return;
      }
    }
  }

  func::FuncOp main;
  ArrayRef<ArrayType> inputs;
  std::vector<InputRole> roles;
  DenseMap<Attribute, Limit> cutSizes;
  DenseMap<InputRole *, Limit> looseLimits;
  SmallVector<std::pair<int64_t, Value>> indexUses;
  DenseSet<Value> positives;
};

} // namespace

std::vector<InputRole> serrate::findInputRoles(func::FuncOp main,
                                               ArrayRef<ArrayType> inputs) {
  return RoleFinder(main, inputs).find();
}
