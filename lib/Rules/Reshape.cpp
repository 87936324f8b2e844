//===- Reshape.cpp - Merging and splitting dimensions ---------------------===//
//
// The factors are the dimensions of the expanded side. When they split evenly,
// each device reshapes its own shard. Otherwise only a group's major factor is
// split, and the two sides disagree on where the pieces end: 3 x 2 on two
// devices holds elements [0, 4) and [4, 6), but 6 splits at 3. An exchange
// moves the difference.
//
//===----------------------------------------------------------------------===//

#include "Rules/Fetch.h"
#include "Rules/Rules.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

using Groups = ArrayRef<ReassociationIndices>;

static void describeReshape(Rule &rule, ArrayRef<int64_t> shape, Groups groups,
                            TensorRule &expanded, TensorRule &collapsed) {
  expanded.dims.resize(shape.size());
  for (const ReassociationIndices &group : groups) {
    DimRule &merged = collapsed.dims.emplace_back();
    for (int64_t dim : group) {
      if (shape[dim] == 1 && group.size() > 1)
        continue;
      expanded.dims[dim] = rule.addFactor(FactorKind::Parallel, shape[dim]);
      merged.factors.push_back(expanded.dims[dim].factors[0]);
    }
  }
  rule.work = Work::Copy;
}

/// Where the expanded side's shards lie in the collapsed dimensions.
static SmallVector<DimCut> getMergedCuts(DeviceForm &form, OpEmitter &emit,
                                         Value expanded, Value collapsed,
                                         Groups groups) {
  SmallVector<DimCut> cuts = form.getCuts(collapsed);
  ArrayRef<int64_t> shape = shapeOf(expanded);
  const Sharding &sharding = form.getSharding(expanded);
  for (auto [cut, group] : llvm::zip_equal(cuts, groups)) {
    auto factors = llvm::filter_to_vector(
        group, [&](int64_t dim) { return shape[dim] != 1; });
    if (factors.size() < 2 || cut.split.isWhole())
      continue;
    int64_t major = factors[0];
    if (!cut.split.owners.empty() ||
        (ShapedType::isStatic(shape[major]) &&
         shape[major] % getGroupSize(sharding.dims[major].axes) == 0))
      continue;
    cut.split = sharding.dims[major];
    cut.window =
        windowAt(emit, form.getGlobalSize(expanded, major), emit.index(0));
    for (int64_t minor : llvm::drop_begin(factors))
      cut.window->scale =
          emit.multiply(cut.window->scale, form.getGlobalSize(expanded, minor));
  }
  return cuts;
}

namespace {

struct CollapseRule : RuleFor<CollapseRule, tensor::CollapseShapeOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<tensor::CollapseShapeOp>(base);
    describeReshape(rule, op.getSrcType().getShape(),
                    op.getReassociationIndices(), rule.operands.emplace_back(),
                    rule.results.emplace_back());
    return success();
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<tensor::CollapseShapeOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    auto groups = op.getReassociationIndices();
    Shard merged;
    merged.local =
        emit.create<tensor::CollapseShapeOp>(form.getOperand(0), groups);
    merged.cuts = getMergedCuts(form, emit, op.getSrc(), op, groups);
    for (unsigned dim = 0; dim < groups.size(); ++dim)
      merged.shape.push_back(form.getGlobalSize(op, dim));
    form.setResult(0, form.move(merged, form.getCuts(op)));
    return success();
  }
};

struct ExpandRule : RuleFor<ExpandRule, tensor::ExpandShapeOp> {
  LogicalResult describeRule(Operation *base, Rule &rule) const {
    auto op = cast<tensor::ExpandShapeOp>(base);
    describeReshape(rule, op.getResultType().getShape(),
                    op.getReassociationIndices(), rule.results.emplace_back(),
                    rule.operands.emplace_back());
    if (!op.getResultType().hasStaticShape())
      for (auto [dim, size] : llvm::enumerate(op.getMixedOutputShape()))
        rule.setSize(op, dim, size);
    return success();
  }

  LogicalResult buildLocalForm(Operation *base, LocalForm &localForm) const {
    auto op = cast<tensor::ExpandShapeOp>(base);
    DeviceForm &form = DeviceForm::of(localForm);
    OpEmitter emit(form.getBuilder(), op.getLoc());
    auto groups = op.getReassociationIndices();
    Value merged =
        form.move(locate(form, emit, op.getSrc()),
                  getMergedCuts(form, emit, op, op.getSrc(), groups));
    RankedTensorType type = form.getResultType(0);
    merged = emit.cast(
        merged, tensor::CollapseShapeOp::inferCollapsedType(type, groups));
    SmallVector<OpFoldResult> sizes = getLocalSizes(form, op);
    for (auto [size, declared] : llvm::zip(sizes, type.getShape()))
      if (ShapedType::isDynamic(declared))
        size = emit.value(size);
    form.setResult(
        0, emit.create<tensor::ExpandShapeOp>(type, merged, groups, sizes));
    return success();
  }
};

} // namespace

void registerReshapeRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    tensor::CollapseShapeOp::attachInterface<CollapseRule>(*context);
    tensor::ExpandShapeOp::attachInterface<ExpandRule>(*context);
  });
}

} // namespace serrate
