//===- Toy.cpp - The toy dialect, and its sharding rule -------------------===//

#include "Toy.h"

#include "ToyDialect.cpp.inc"

#define GET_OP_CLASSES
#include "ToyOps.cpp.inc"

void toy::ToyDialect::initialize() {
  addOperations<GroupNormOp, RepeatOp, YieldOp, AllReduceOp, AllGatherOp>();
}

/// Factors are numbered in the order in which they are added.
enum : unsigned { RowFactor, GroupFactor, ChannelFactor };

/// Rows and groups are independent, but a group must stay on one device.
mlir::LogicalResult toy::GroupNormOp::describeRule(serrate::Rule &rule) {
  auto groups = static_cast<int64_t>(getGroups());
  int64_t channels = getType().getDimSize(1);
  if (channels % groups != 0)
    return mlir::failure();
  rule.addFactor();
  rule.addFactor(serrate::FactorKind::Parallel, groups);
  rule.addFactor(serrate::FactorKind::Whole, channels / groups);
  rule.factors[GroupFactor].even = true;

  serrate::DimRule grouped;
  grouped.factors = {GroupFactor, ChannelFactor};
  serrate::TensorRule tensor{serrate::DimRule(RowFactor), grouped};
  rule.operands = {tensor};
  rule.results = {tensor};
  // `buildLocalForm` sees to this attribute.
  rule.attributes.push_back({getGroupsAttrName(), {}});
  return mlir::success();
}

/// Smaller types are not enough: a device also has fewer groups.
mlir::LogicalResult toy::GroupNormOp::buildLocalForm(serrate::LocalForm &form) {
  int64_t pieces = serrate::getGroupSize(form.getSplit(GroupFactor).axes);
  llvm::cast<GroupNormOp>(form.cloneOp()).setGroups(getGroups() / pieces);
  return mlir::success();
}

llvm::SmallVector<mlir::Region *> toy::RepeatOp::getLoopRegions() {
  return {&getBodyRegion()};
}

mlir::Block::BlockArgListType toy::RepeatOp::getRegionIterArgs() {
  return getBodyRegion().getArguments();
}

std::optional<llvm::MutableArrayRef<mlir::OpOperand>>
toy::RepeatOp::getYieldedValuesMutable() {
  return getBodyRegion().front().back().getOpOperands();
}

std::optional<mlir::ResultRange> toy::RepeatOp::getLoopResults() {
  return getOutputs();
}

/// A plan counts the body's collectives this many times.
std::optional<llvm::APInt> toy::RepeatOp::getStaticTripCount() {
  return getTimesAttr().getValue();
}
