//===- LiftConstants.cpp - Split constants as arguments -------------------===//
//
// Every device would hold all of %w in
//
//   %w = arith.constant dense<...> : tensor<64x64xf32>
//   %part = serrate.reshard %w : tensor<64x64xf32> to <@mesh, [{}, {model}]>
//
// so %part becomes an argument with that sharding, and with the constant as its
// `serrate.value`.
//
//===----------------------------------------------------------------------===//

#include "IR/Stage.h"
#include "IR/Target.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_LIFTCONSTANTSPASS
#include "serrate/Passes.h.inc"

/// The sharding that `user` takes of its operand, if that is a fixed box.
static ShardingAttr getFixedSplit(Operation *user, const Mesh &mesh) {
  auto attr = isa<ReshardOp, ConstrainOp>(user)
                  ? user->getAttrOfType<ShardingAttr>("sharding")
                  : nullptr;
  if (!attr || attr.getMesh() != mesh.getName())
    return {};
  Sharding sharding = mesh.get(attr, attr.getDims().size());
  bool isFixed = llvm::all_of(sharding.dims, [](const Split &split) {
    return split.isChunked() && !split.undecided;
  });
  bool isSplit = llvm::any_of(sharding.dims, [](const Split &split) {
    return getGroupSize(split.axes) > 1;
  });
  return isFixed && isSplit && sharding.partial.empty() && !sharding.local
             ? attr
             : nullptr;
}

static bool isLarge(arith::ConstantOp constant, int64_t leastBytes) {
  auto type = dyn_cast<RankedTensorType>(constant.getType());
  if (!type || !type.getElementType().isIntOrIndexOrFloat() ||
      isa<SplatElementsAttr>(constant.getValue()))
    return false;
  unsigned bits =
      type.getElementType().isIndex() ? 64 : type.getElementTypeBitWidth();
  return type.getNumElements() >=
         llvm::divideCeilSigned(leastBytes, int64_t{(bits + 7) / 8});
}

/// Returns how many of the constants were lifted.
static size_t lift(func::FuncOp function, const Mesh &mesh,
                   ArrayRef<arith::ConstantOp> constants) {
  Builder builder(function);
  SmallVector<DictionaryAttr> attrs;
  function.getAllArgAttrs(attrs);
  size_t lifted = 0;
  for (arith::ConstantOp constant : constants) {
    SmallVector<Operation *> users(constant->getUsers());
    if (users.empty() || !llvm::all_of(users, [&](Operation *user) {
          return getFixedSplit(user, mesh);
        }))
      continue;
    DenseMap<Attribute, Value> arguments;
    for (Operation *user : llvm::reverse(users)) {
      ShardingAttr sharding = getFixedSplit(user, mesh);
      Value &argument = arguments[sharding];
      if (!argument) {
        argument =
            function.front().addArgument(constant.getType(), constant.getLoc());
        attrs.push_back(
            builder.getDictionaryAttr({{shardingAttrName, sharding},
                                       {valueAttrName, constant.getValue()}}));
      }
      user->getResult(0).replaceAllUsesWith(argument);
      user->erase();
    }
    constant.erase();
    ++lifted;
  }
  if (lifted != 0) {
    function.setType(builder.getFunctionType(
        function.front().getArgumentTypes(), function.getResultTypes()));
    function.setAllArgAttrs(attrs);
  }
  return lifted;
}

namespace {

struct LiftConstantsPass : impl::LiftConstantsPassBase<LiftConstantsPass> {
  LogicalResult rewrite() override {
    ModuleOp module = getOperation();
    if (failed(refusePartitioned(module)))
      return failure();
    int64_t leastBytes = 4096;
    if (auto given = getOption<StringAttr>(module, "lift_constants");
        given &&
        (given.getValue().getAsInteger(10, leastBytes) || leastBytes < 0))
      return emitError(module.getLoc())
             << "lift-constants takes a number of bytes, but got " << given;

    llvm::MapVector<func::FuncOp, SmallVector<arith::ConstantOp>> candidates;
    for (Operation *op : findAll(isNameOf<arith::ConstantOp>))
      if (auto constant = cast<arith::ConstantOp>(op);
          isLarge(constant, leastBytes))
        if (auto function = dyn_cast<func::FuncOp>(
                op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>()))
          candidates[function].push_back(constant);
    if (candidates.empty())
      return success();
    DenseSet<StringAttr> called =
        getAnalysis<OpList>().findCalledFunctions(module);
    size_t lifted = 0;
    for (auto &[function, constants] : candidates) {
      if (called.contains(function.getNameAttr()))
        continue;
      FailureOr<Mesh> mesh = Mesh::of(function);
      if (failed(mesh))
        return failure();
      lifted += lift(function, *mesh, constants);
    }
    noteChanges(lifted);
    return success();
  }
};

} // namespace
} // namespace serrate
