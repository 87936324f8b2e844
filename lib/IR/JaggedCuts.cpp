//===- JaggedCuts.cpp - What the names after `by` denote ------------------===//

#include "IR/JaggedCuts.h"

#include "IR/DeviceForm.h"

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

RowSource RowSource::of(Value offsets) {
  Value root = skipIdentities(offsets);
  auto cumsum = root.getDefiningOp<CumsumOp>();
  if (cumsum && cumsum.getKind() == CumsumKind::Complete &&
      cumsum.getInput().getType().hasRank())
    return {skipIdentities(cumsum.getInput()), true};
  return {root, false};
}

/// Whether some op takes the argument, or a copy of it, as offsets.
static bool isUsedAsOffsets(Value argument) {
  SmallVector<Value> copies{argument};
  while (!copies.empty()) {
    for (OpOperand &use : copies.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      Rule rule;
      if (isa<RowsOp>(user) || (succeeded(findRule(user, rule)) &&
                                rule.operands[use.getOperandNumber()].local))
        return true;
      if (user->getNumResults() == 1 &&
          skipIdentities(user->getResult(0)) == argument)
        copies.push_back(user->getResult(0));
    }
  }
  return false;
}

static SplitAttr getWrittenSplit(Value vector) {
  ShardingAttr sharding = getSharding(vector);
  return sharding && sharding.getDims().size() == 1 ? sharding.getDims()[0]
                                                    : SplitAttr();
}

JaggedCut &JaggedCuts::add(StringAttr name, JaggedCut cut) {
  auto &names = byRoot[cut.source.root];
  auto argument = dyn_cast<BlockArgument>(cut.source.root);
  cut.isArgument =
      names.empty() && argument && argument.getOwner() == &function.front();
  names.push_back(name);
  return cuts[name] = cut;
}

LogicalResult JaggedCuts::read(func::FuncOp op) {
  function = op;
  auto bind = [&](StringAttr name, StringAttr within, Value binder,
                  RowSource source) -> LogicalResult {
    if (cuts.contains(name))
      return emitError(binder.getLoc())
             << "the jagged cut " << name << " is bound twice";
    SplitAttr split = getWrittenSplit(binder);
    if (!within && split && isa<BlockArgument>(binder))
      within = split.getRows();
    add(name, {source, within, binder, true, !within});
    return success();
  };
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    auto name = function.getArgAttrOfType<StringAttr>(index, rowsAttrName);
    if (!name)
      continue;
    SplitAttr split = getWrittenSplit(argument);
    bool isLengths =
        function.getArgAttr(index, lengthsAttrName) ||
        !((split && split.getFenceposts()) || isUsedAsOffsets(argument));
    if (failed(bind(
            name, function.getArgAttrOfType<StringAttr>(index, withinAttrName),
            argument, {argument, isLengths})))
      return failure();
  }
  WalkResult bound = function.walk([&](RowsOp rows) -> WalkResult {
    return bind(rows.getNameAttr(), rows.getWithinAttr(), rows,
                RowSource::of(rows));
  });
  if (bound.wasInterrupted())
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
  return success();
}

const JaggedCut *JaggedCuts::find(StringAttr name) const {
  const auto *found = cuts.find(name);
  return found == cuts.end() ? nullptr : &found->second;
}

StringAttr JaggedCuts::getName(Value offsets, StringAttr within) {
  // A name on the offsets themselves goes before others for the same rows.
  RowSource source = RowSource::of(offsets);
  SmallVector<StringAttr> names(byRoot.lookup(source.root));
  if (auto rows = offsets.getDefiningOp<RowsOp>())
    names.insert(names.begin(), rows.getNameAttr());
  auto liesWithin = [&](StringAttr inner, StringAttr name) {
    while (inner && inner != name)
      inner = cuts[inner].within;
    return inner != nullptr;
  };
  for (StringAttr name : names) {
    JaggedCut &cut = cuts[name];
    if (cut.source != source)
      continue;
    if (std::exchange(cut.isOpen, false) && !liesWithin(within, name))
      cut.within = within;
    if (cut.within == within)
      return name;
  }
  StringAttr name;
  do
    name = StringAttr::get(function.getContext(), "j" + Twine(nextNumber++));
  while (cuts.contains(name));
  add(name, {source, within, offsets});
  return name;
}

bool JaggedCuts::isAvailable(StringAttr name, Operation *op) {
  for (; name; name = cuts[name].within) {
    const JaggedCut &cut = cuts[name];
    if (!cut.isArgument &&
        (!op || !dominance.properlyDominates(cut.source.root, op)))
      return false;
  }
  return true;
}

bool JaggedCuts::isAvailable(const Sharding &sharding, Operation *op) {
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
  attributes.set(rowsAttrName, name);
  if (cut.source.isLengths)
    attributes.set(lengthsAttrName, UnitAttr::get(name.getContext()));
  if (cut.within)
    attributes.set(withinAttrName, cut.within);
}

} // namespace serrate
