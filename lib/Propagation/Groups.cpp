//===- Groups.cpp - Groups and barriers, as constraints -------------------===//

#include "Propagation/Groups.h"

#include "serrate/IR/Ops.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace serrate {

/// What the user has said of this very tensor, if others can share it.
static std::optional<Sharding> findOwnAnnotation(Value value,
                                                 const Mesh &mesh) {
  Attribute written;
  if (Operation *op = value.getDefiningOp(); !op)
    written = getSharding(value);
  else if (isa<ConstrainOp, ReshardOp>(op))
    written = op->getAttr("sharding");
  if (!written)
    return std::nullopt;
  Sharding sharding =
      mesh.get(written, cast<ShapedType>(value.getType()).getRank());
  if (!llvm::all_of(sharding.dims, std::mem_fn(&Split::isChunked)))
    return std::nullopt;
  return Sharding{.dims = sharding.dims,
                  .replicatedAxes = sharding.replicatedAxes};
}

static Sharding undecidedLike(Value value) {
  return {SmallVector<Split, 4>(cast<ShapedType>(value.getType()).getRank(),
                                Split{.undecided = true})};
}

static LogicalResult checkMember(ShardingGroupOp member,
                                 ShardingGroupOp first) {
  TensorType type = member.getInput().getType();
  bool isAlike =
      succeeded(verifyCompatibleShape(type, first.getInput().getType()));
  if (isAlike &&
      member->getParentOfType<ManualOp>() == first->getParentOfType<ManualOp>())
    return success();
  InFlightDiagnostic error = member.emitOpError();
  if (isAlike)
    error << "joins tensors across the border of a manual region";
  else
    error << "joins tensors of different shapes: " << type << " and "
          << first.getInput().getType();
  error.attachNote(first.getLoc()) << "the group's first member is here";
  return error;
}

static LogicalResult convertGroups(ArrayRef<ShardingGroupOp> members,
                                   const Mesh &mesh, ConstraintRoles &roles) {
  llvm::IntEqClasses groups(members.size());
  std::map<uint64_t, unsigned> firstWithId;
  llvm::MapVector<Value, unsigned> firstWithValue;
  for (unsigned index = 0; index < members.size(); ++index) {
    ShardingGroupOp member = members[index];
    groups.join(index,
                firstWithId.try_emplace(member.getId(), index).first->second);
    groups.join(
        index,
        firstWithValue.try_emplace(member.getInput(), index).first->second);
  }
  // The first member with an annotation speaks for its group.
  DenseMap<unsigned, Sharding> annotations;
  for (auto [value, index] : firstWithValue) {
    unsigned group = groups.findLeader(index);
    if (failed(checkMember(members[index], members[group])))
      return failure();
    std::optional<Sharding> own = findOwnAnnotation(value, mesh);
    if (own && *own != undecidedLike(value))
      annotations.try_emplace(group, *own);
  }
  OpBuilder builder(mesh.getName().getContext());
  for (auto [value, index] : firstWithValue) {
    unsigned group = groups.findLeader(index);
    builder.setInsertionPointAfterValue(value);
    auto constraint = ConstrainOp::create(
        builder, members[index]->getLoc(), value,
        mesh.toAttr(annotations.lookup_or(group, undecidedLike(value))));
    value.replaceAllUsesExcept(constraint, constraint);
    roles[constraint].group = static_cast<int>(group);
  }
  return success();
}

FailureOr<ConstraintRoles> convertToConstraints(func::FuncOp function,
                                                const Mesh &mesh,
                                                const OpList &ops) {
  ConstraintRoles roles;
  if (!ops.mayHave<ShardingGroupOp>() && !ops.mayHave<PropagationBarrierOp>())
    return roles;
  SmallVector<ShardingGroupOp> members;
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (!isa<ShardingGroupOp, PropagationBarrierOp>(op))
      return success();
    Value value = op->getOperand(0);
    if (mesh.getName() && !isa<RankedTensorType>(value.getType()))
      return op->emitOpError() << "can't shard a tensor of unknown rank; "
                                  "--serrate-infer-shapes may find it";
    auto barrier = dyn_cast<PropagationBarrierOp>(op);
    if (!barrier) {
      members.push_back(cast<ShardingGroupOp>(op));
      return success();
    }
    if (mesh.getName()) {
      OpBuilder builder(op);
      value = ConstrainOp::create(builder, op->getLoc(), value,
                                  mesh.toAttr(undecidedLike(value)));
      roles[value.getDefiningOp()] = {
          none, barrier.getAllowed() == Direction::Forward,
          barrier.getAllowed() == Direction::Backward};
    }
    barrier.replaceAllUsesWith(value);
    barrier.erase();
    return success();
  });
  if (walk.wasInterrupted() ||
      (mesh.getName() && failed(convertGroups(members, mesh, roles))))
    return failure();
  for (ShardingGroupOp member : members)
    member.erase();
  return roles;
}

} // namespace serrate
