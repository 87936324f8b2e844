//===- JoinScatters.cpp - One reduce-scatter for a chain of them ----------===//
//
// A weight of 8 heads on 64 devices has its gradient in the shape 8x128, where
// one part of the mesh axis splits the heads and another their rows. The first
// leaves each device one head, so the two dimensions are scattered as one:
//
//   8x128 -> 1x128 -> 1x16       becomes       8x128 -> 1024 -> 16 -> 1x16
//
//===----------------------------------------------------------------------===//

#include "IR/Builders.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_JOINSCATTERSPASS
#include "serrate/Passes.h.inc"

/// The reduce-scatter before `second`, if their dimensions make up one.
static ReduceScatterOp findFirstOfChain(ReduceScatterOp second) {
  auto first = second.getInput().getDefiningOp<ReduceScatterOp>();
  if (!first || !first->hasOneUse() ||
      first->getBlock() != second->getBlock() ||
      first.getCombiner() != second.getCombiner() ||
      first.getDim() >= second.getDim() ||
      // An integer mean would round only once.
      (first.getCombiner() == Combiner::Avg &&
       !isa<FloatType>(first.getType().getElementType())))
    return nullptr;
  ShapedType whole = first.getInput().getType(), piece = second.getType();
  bool isEven = whole.hasStaticShape() && piece.hasStaticShape() &&
                piece.getNumElements() > 0 &&
                piece.getNumElements() * getGroupSize(first.getGroup()) *
                        getGroupSize(second.getGroup()) ==
                    whole.getNumElements();
  ArrayRef<int64_t> major =
      piece.getShape().slice(first.getDim(), second.getDim() - first.getDim());
  return isEven && llvm::product_of(major) == 1 ? first : nullptr;
}

/// Parts of an axis that meet become one again.
static SmallVector<Axis> joinGroups(SmallVector<Axis> major,
                                    ArrayRef<Axis> minor) {
  for (Axis axis : minor) {
    if (Axis &last = major.back(); last.meshAxis == axis.meshAxis &&
                                   last.stride == axis.stride * axis.size)
      last = {axis.meshAxis, axis.stride, axis.size * last.size};
    else
      major.push_back(axis);
  }
  return major;
}

static void joinChain(ArrayRef<ReduceScatterOp> chain) {
  ReduceScatterOp first = chain.back(), last = chain.front();
  auto begin = static_cast<int64_t>(first.getDim()),
       end = static_cast<int64_t>(last.getDim());
  SmallVector<ReassociationIndices> groups;
  for (int64_t dim = 0; dim < last.getType().getRank(); ++dim)
    (dim > begin && dim <= end ? groups.back() : groups.emplace_back())
        .push_back(dim);
  SmallVector<Axis> axes = first.getGroup();
  for (ReduceScatterOp op : llvm::reverse(chain.drop_back()))
    axes = joinGroups(std::move(axes), op.getGroup());
  OpBuilder builder(last);
  OpEmitter emit(builder, first.getLoc());
  Value joined = emit.create<tensor::CollapseShapeOp>(first.getInput(), groups);
  auto scatter = cast<ReduceScatterOp>(builder.clone(*first));
  scatter.getInputMutable().assign(joined);
  scatter.setAxesAttr(
      Mesh::lookup(first, first.getMeshAttr()).value_or(Mesh()).toAttr(axes));
  scatter.getResult().setType(tensor::CollapseShapeOp::inferCollapsedType(
      cast<RankedTensorType>(last.getType()), groups));
  last.replaceAllUsesWith(
      emit.create<tensor::ExpandShapeOp>(last.getType(), scatter, groups)
          .getResult());
  for (ReduceScatterOp op : chain)
    op.erase();
}

namespace {

struct JoinScattersPass : impl::JoinScattersPassBase<JoinScattersPass> {
  LogicalResult rewrite() override {
    DenseSet<Operation *> joined;
    SmallVector<SmallVector<ReduceScatterOp>> chains;
    auto scatters = findAll(isNameOf<ReduceScatterOp>);
    for (Operation *op : llvm::reverse(scatters)) {
      SmallVector<ReduceScatterOp> chain;
      for (auto link = cast<ReduceScatterOp>(op);
           link && joined.insert(link).second; link = findFirstOfChain(link))
        chain.push_back(link);
      if (chain.size() > 1)
        chains.push_back(std::move(chain));
    }
    llvm::for_each(chains, joinChain);
    noteChanges(chains.size());
    return success();
  }
};

} // namespace
} // namespace serrate
