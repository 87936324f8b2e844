//===- ConvertNotations.cpp - Placements and specs as shardings -----------===//

#include "Analysis/JaggedCuts.h"
#include "IR/DeclaredRule.h"
#include "IR/Stage.h"
#include "IR/Syntax.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_CONVERTNOTATIONSPASS
#include "serrate/Passes.h.inc"

/// Placements or a spec as a sharding, once the rank is known.
static Attribute toSharding(Attribute attr, Type type, Operation *user) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!isa_and_nonnull<PlacementsAttr, SpecAttr>(attr) || !tensor)
    return attr;
  Mesh mesh = Mesh::lookup(user, getMeshName(attr)).value();
  return mesh.toAttr(mesh.get(attr, tensor.getRank()));
}

static void convertSignature(func::FuncOp function) {
  auto convert = [&](ArrayAttr all, TypeRange types) {
    SmallVector<Attribute> dictionaries;
    for (auto [attr, type] :
         llvm::zip(all.getAsRange<DictionaryAttr>(), types)) {
      NamedAttrList list(attr);
      if (Attribute written = list.get(shardingAttrName))
        list.set(shardingAttrName, toSharding(written, type, function));
      dictionaries.push_back(list.getDictionary(function.getContext()));
    }
    return ArrayAttr::get(function.getContext(), dictionaries);
  };
  if (ArrayAttr all = function.getArgAttrsAttr())
    function.setArgAttrsAttr(convert(all, function.getArgumentTypes()));
  if (ArrayAttr all = function.getResAttrsAttr())
    function.setResAttrsAttr(convert(all, function.getResultTypes()));
}

/// Only its uses show that an argument holds offsets, not lengths, and a later
/// pass may remove the last of them.
static void markOffsets(func::FuncOp function) {
  if (function.isExternal())
    return;
  for (auto [index, argument] : llvm::enumerate(function.getArguments()))
    if (function.getArgAttr(index, rowsAttrName) &&
        !function.getArgAttr(index, lengthsAttrName) &&
        isUsedAsOffsets(argument))
      function.setArgAttr(index, offsetsAttrName,
                          UnitAttr::get(function.getContext()));
}

/// Propagation never looks inside an op that it does not know.
static LogicalResult refuseIfHidden(Operation *constraint) {
  Operation *parent = constraint->getParentOp();
  while (parent && parent->isRegistered())
    parent = parent->getParentOp();
  if (!parent)
    return success();
  return constraint->emitError()
         << "an annotation can't be followed inside the unregistered op '"
         << parent->getName() << "'; annotate its operands or results";
}

namespace {

struct ConvertNotationsPass
    : impl::ConvertNotationsPassBase<ConvertNotationsPass> {
  LogicalResult rewrite() override {
    // A printed rule would go stale once a later step has changed its op.
    bool hasRules = getAnalysis<OpList>().mayHaveAttribute(ruleAttrName);
    for (Operation *op : findAll([&](OperationName) { return hasRules; }))
      if (op->getDiscardableAttr(ruleAttrName) && !getDeclaredRule(op))
        op->removeDiscardableAttr(ruleAttrName);
    bool anyHidden = false;
    for (Operation *constraint : findAll(isNameOf<ConstrainOp>))
      anyHidden |= failed(refuseIfHidden(constraint));
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      DictionaryAttr written = function->getAttrDictionary();
      convertSignature(function);
      markOffsets(function);
      if (function->getAttrDictionary() != written)
        noteChange(function);
    }
    forEach(isNameOf<ConstrainOp, ReshardOp>, [&](Operation *op) {
      Attribute written = op->getAttr("sharding");
      Attribute sharding = toSharding(written, op->getResult(0).getType(), op);
      if (sharding == written)
        return;
      op->setAttr("sharding", sharding);
      noteChange(op);
    });
    return failure(anyHidden);
  }
};

} // namespace
} // namespace serrate
