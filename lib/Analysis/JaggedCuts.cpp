//===- JaggedCuts.cpp - What the names after `by` denote ------------------===//

#include "Analysis/JaggedCuts.h"

#include "IR/DeviceForm.h"
#include "IR/Stage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/CastInterfaces.h"

using namespace mlir;

namespace serrate {

Value skipIdentities(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    if (!isa<ConstrainOp, ReshardOp, RowsOp, CastOpInterface>(op) ||
        op->getNumOperands() != 1 ||
        !isa<RankedTensorType>(op->getOperand(0).getType()) ||
        getElementTypeOrSelf(op->getOperand(0)) != getElementTypeOrSelf(value))
      break;
    value = op->getOperand(0);
  }
  return value;
}

namespace {

/// A size, as a constant plus a dimension of a tensor or plus an index.
struct SizeExpression {
  static SizeExpression of(Value tensor, int64_t dim, int64_t extra) {
    while (true) {
      auto type = dyn_cast<RankedTensorType>(tensor.getType());
      if (!type || dim < 0 || dim >= type.getRank())
        return {tensor, dim, extra};
      if (!type.isDynamicDim(dim))
        return {{}, 0, type.getDimSize(dim) + extra};
      auto cumsum = tensor.getDefiningOp<CumsumOp>();
      if (!cumsum && tensor == skipIdentities(tensor))
        return {tensor, dim, extra};
      extra += cumsum && cumsum.getKind() == CumsumKind::Complete &&
               dim + 1 == type.getRank();
      tensor = tensor.getDefiningOp()->getOperand(0);
    }
  }

  static SizeExpression of(OpFoldResult size) {
    if (std::optional<int64_t> constant = getConstantIntValue(size))
      return {{}, 0, *constant};
    auto value = cast<Value>(size);
    int64_t extra = 0;
    if (Operation *op = value.getDefiningOp();
        isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op)) {
      std::optional<int64_t> step = getConstantIntValue(op->getOperand(1));
      if (step == 1 || step == -1) {
        extra = isa<arith::AddIOp>(op) ? *step : -*step;
        value = op->getOperand(0);
      }
    }
    auto dim = value.getDefiningOp<tensor::DimOp>();
    if (dim && dim.getConstantIndex())
      return of(dim.getSource(), *dim.getConstantIndex(), extra);
    return {value, 0, extra};
  }

  bool operator==(const SizeExpression &) const = default;

  Value source;
  int64_t dim;
  int64_t extra;
};

} // namespace

bool isSizeOf(OpFoldResult size, Value tensor, int64_t dim, int64_t extra) {
  SizeExpression wanted = SizeExpression::of(tensor, dim, extra);
  auto slice = dyn_cast_or_null<tensor::ExtractSliceOp>(
      wanted.source ? wanted.source.getDefiningOp() : nullptr);
  SizeExpression found = SizeExpression::of(size);
  if (found == wanted || !slice || slice.getType().getRank() != 1 ||
      slice.getSourceType().getRank() != 2 || slice.getStaticSizes()[0] != 1)
    return found == wanted;
  found.extra -= wanted.extra;
  return found == SizeExpression::of(slice.getMixedSizes()[1]);
}

OpFoldResult matchKey(Value value) {
  auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
  bool matches = slice && slice.getSourceType().getRank() == 2 &&
                 slice.getType().getRank() == 1 &&
                 slice.getStaticSizes()[0] == 1 &&
                 isZeroInteger(slice.getMixedOffsets()[1]) &&
                 isOneInteger(slice.getMixedStrides()[1]) &&
                 isSizeOf(slice.getMixedSizes()[1], slice.getSource(), 1);
  return matches ? slice.getMixedOffsets()[0] : OpFoldResult();
}

RowSource RowSource::of(Value offsets) {
  RowSource source{skipIdentities(offsets)};
  auto skipKey = [&] {
    OpFoldResult key = matchKey(source.root);
    if (!key || getConstantIntValue(key).value_or(-1) < 0)
      return;
    source.key = getConstantIntValue(key);
    source.root = skipIdentities(source.root.getDefiningOp()->getOperand(0));
  };
  skipKey();
  auto cumsum = source.root.getDefiningOp<CumsumOp>();
  if (cumsum && cumsum.getKind() == CumsumKind::Complete &&
      cumsum.getInput().getType().hasRank()) {
    source.root = skipIdentities(cumsum.getInput());
    source.isLengths = true;
    skipKey();
  }
  return source;
}

bool isUsedAsOffsets(Value value) {
  SmallVector<Value> copies{value};
  while (!copies.empty()) {
    for (OpOperand &use : copies.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      // The rules of these two ask this very question.
      if (isa<tensor::ExtractOp>(user))
        continue;
      if (auto slice = dyn_cast<tensor::ExtractSliceOp>(user)) {
        if (matchKey(slice) && isUsedAsOffsets(slice))
          return true;
        continue;
      }
      // With `rows` it needs them whole, so its rule does not show it.
      if (auto select = dyn_cast<JaggedSelectOp>(user);
          select && &use == &select.getOffsetsMutable())
        return true;
      Rule rule;
      if (isa<RowsOp>(user) ||
          (succeeded(findRule(user, rule)) && !rule.isControlFlow &&
           rule.operands[use.getOperandNumber()].local))
        return true;
      if (user->getNumResults() == 1 &&
          skipIdentities(user->getResult(0)) == value)
        copies.push_back(user->getResult(0));
    }
  }
  return false;
}

static SplitAttr getWrittenSplit(Value rows) {
  ShardingAttr sharding = getSharding(rows);
  return sharding && !sharding.getDims().empty() ? sharding.getDims().back()
                                                 : SplitAttr();
}

JaggedCut &JaggedCuts::add(StringAttr name, JaggedCut cut) {
  auto &names = byRoot[cut.source.root];
  auto argument = dyn_cast<BlockArgument>(cut.source.root);
  // The keys of one argument share all its attributes but their names.
  auto canShare = [&](StringAttr otherName) {
    const JaggedCut &other = cuts[otherName];
    return !other.isArgument ||
           (other.source.key != cut.source.key && other.within == cut.within &&
            other.source.isLengths == cut.source.isLengths);
  };
  constexpr int64_t maxNamedKeys = 1 << 20;
  cut.isArgument = argument && argument.getOwner() == &function.front() &&
                   cut.source.key.value_or(0) < maxNamedKeys &&
                   llvm::all_of(names, canShare);
  cut.isOpen &= !cut.source.key;
  names.push_back(name);
  return cuts[name] = cut;
}

/// An argument carries only one name, so those that the signature relies on
/// come first.
static SmallVector<RowsOp> listBinders(func::FuncOp function,
                                       const OpList &ops) {
  SmallVector<RowsOp> binders;
  if (ops.mayHave<RowsOp>())
    function.walk([&](RowsOp rows) { binders.push_back(rows); });
  if (binders.size() < 2)
    return binders;
  llvm::SetVector<StringAttr> needed;
  for (BlockArgument argument : function.getArguments()) {
    needed.insert(function.getArgAttrOfType<StringAttr>(argument.getArgNumber(),
                                                        withinAttrName));
    if (ShardingAttr sharding = getSharding(argument))
      for (SplitAttr split : sharding.getDims())
        needed.insert(split.getRows());
  }
  for (size_t next = 0; next < needed.size(); ++next)
    for (RowsOp rows : binders)
      if (rows.getNameAttr() == needed[next])
        needed.insert(rows.getWithinAttr());
  SmallVector<RowsOp> first, rest;
  for (RowsOp rows : binders)
    (needed.contains(rows.getNameAttr()) ? first : rest).push_back(rows);
  first.append(rest);
  return first;
}

LogicalResult JaggedCuts::read(func::FuncOp op, const OpList &ops) {
  function = op;
  // Propagation spells out each `within`, so then its absence means none.
  auto stage = op->getParentOp()->getAttrOfType<StringAttr>(stageAttrName);
  bool isDecided = stage && stage == "propagated";
  auto bind = [&](StringAttr name, StringAttr within, Value binder,
                  RowSource source) -> LogicalResult {
    if (cuts.contains(name))
      return emitError(binder.getLoc())
             << "the jagged cut " << name << " is bound twice";
    SplitAttr split = getWrittenSplit(binder);
    // Only as fenceposts does a cut of offsets count their rows.
    if (!within && split && isa<BlockArgument>(binder) && !isDecided &&
        (source.isLengths || split.getFenceposts()))
      within = split.getRows();
    add(name, {source, within, binder, true, !within});
    return success();
  };
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    Attribute names = function.getArgAttr(index, rowsAttrName);
    if (!names)
      continue;
    SplitAttr split = getWrittenSplit(argument);
    // Propagation marks all lengths, too.
    bool isLengths =
        function.getArgAttr(index, lengthsAttrName) ||
        !(isDecided || function.getArgAttr(index, offsetsAttrName) ||
          (split && split.getFenceposts()) || isUsedAsOffsets(argument));
    auto within = function.getArgAttrOfType<StringAttr>(index, withinAttrName);
    if (auto keys = dyn_cast<ArrayAttr>(names)) {
      for (auto [key, name] : llvm::enumerate(keys.getAsRange<StringAttr>()))
        if (!name.empty() &&
            failed(bind(name, within, argument, {argument, isLengths, key})))
          return failure();
    } else if (failed(bind(cast<StringAttr>(names), within, argument,
                           {argument, isLengths}))) {
      return failure();
    }
  }
  for (RowsOp rows : listBinders(function, ops))
    if (failed(bind(rows.getNameAttr(), rows.getWithinAttr(), rows,
                    RowSource::of(rows))))
      return failure();

  for (auto &[name, cut] : cuts) {
    size_t depth = 0;
    for (StringAttr outer = cut.within; outer; outer = find(outer)->within) {
      if (!find(outer))
        return emitError(cut.binder.getLoc())
               << "the jagged cut " << outer << " is not bound";
      if (++depth > cuts.size())
        return emitError(cut.binder.getLoc())
               << "the jagged cut " << name << " lies within itself";
    }
  }
  for (auto &[name, cut] : cuts)
    if (!isa<BlockArgument>(cut.binder) && !isAvailable(cut.within, nullptr))
      cut.isArgument = false;
  return success();
}

const JaggedCut *JaggedCuts::find(StringAttr name) const {
  const auto *found = cuts.find(name);
  return found == cuts.end() ? nullptr : &found->second;
}

bool JaggedCuts::canLieWithin(StringAttr name, StringAttr within) const {
  const JaggedCut &cut = *find(name);
  for (StringAttr outer = within; find(outer); outer = find(outer)->within)
    if (outer == name)
      return false;
  // The name may be in use anywhere, so it must stay known in the same places.
  Value root = cut.source.root;
  Operation *first = root.getDefiningOp();
  if (!first)
    first = &root.getParentBlock()->front();
  return isAvailable(within, cut.isArgument ? nullptr : first);
}

StringAttr JaggedCuts::foreseeName(Value offsets, StringAttr within) const {
  // A name on the offsets themselves goes before others for the same rows.
  RowSource source = RowSource::of(offsets);
  SmallVector<StringAttr> names(byRoot.lookup(source.root));
  if (auto rows = offsets.getDefiningOp<RowsOp>())
    names.insert(names.begin(), rows.getNameAttr());
  for (StringAttr name : names)
    if (const JaggedCut *cut = find(name);
        cut && cut->source == source &&
        (cut->within == within || (cut->isOpen && canLieWithin(name, within))))
      return name;
  return StringAttr::get(offsets.getContext());
}

StringAttr JaggedCuts::getName(Value offsets, StringAttr within) {
  StringAttr name = foreseeName(offsets, within);
  if (find(name)) {
    cuts[name].isOpen = false;
    cuts[name].within = within;
    return name;
  }
  do
    name = StringAttr::get(function.getContext(), "j" + Twine(nextNumber++));
  while (cuts.contains(name));
  bool isKnownToCaller = isAvailable(within, nullptr);
  add(name, {RowSource::of(offsets), within, offsets}).isArgument &=
      isKnownToCaller;
  return name;
}

bool JaggedCuts::isAvailable(StringAttr name, Operation *op) const {
  for (const JaggedCut *cut = find(name); cut; cut = find(cut->within))
    if (!cut->isArgument &&
        (!op || !dominance->properlyDominates(cut->source.root, op)))
      return false;
  return true;
}

bool JaggedCuts::isAvailable(const Sharding &sharding, Operation *op) const {
  return llvm::all_of(sharding.dims, [&](const Split &split) {
    return !split.rows || isAvailable(split.rows, op);
  });
}

LogicalResult JaggedCuts::verify(const Sharding &sharding, Operation *op,
                                 ErrorEmitter emitError) {
  for (const Split &split : sharding.dims) {
    if (!split.rows)
      continue;
    const JaggedCut *cut = find(split.rows);
    if (!cut)
      return emitError() << "the jagged cut " << split.rows
                         << " is not bound; put {serrate.rows = " << split.rows
                         << "} on its offsets or lengths, or use serrate.rows";
    if (isAvailable(split.rows, op))
      continue;
    if (op)
      return emitError() << "the offsets of the jagged cut " << split.rows
                         << " are not known yet at this point";
    return emitError() << "an argument can be cut by the rows of " << split.rows
                       << " only if their offsets or lengths are an argument "
                          "too";
  }
  return success();
}

void JaggedCuts::describe(StringAttr name, const JaggedCut &cut,
                          NamedAttrList &attributes) {
  Attribute names = name;
  if (cut.source.key) {
    SmallVector<Attribute> keys;
    if (auto known = dyn_cast_or_null<ArrayAttr>(attributes.get(rowsAttrName)))
      llvm::append_range(keys, known);
    auto key = static_cast<size_t>(*cut.source.key);
    keys.resize(std::max(keys.size(), key + 1),
                StringAttr::get(name.getContext()));
    keys[key] = name;
    names = ArrayAttr::get(name.getContext(), keys);
  }
  attributes.set(rowsAttrName, names);
  attributes.erase(offsetsAttrName);
  if (cut.source.isLengths)
    attributes.set(lengthsAttrName, UnitAttr::get(name.getContext()));
  if (cut.within)
    attributes.set(withinAttrName, cut.within);
}

} // namespace serrate
