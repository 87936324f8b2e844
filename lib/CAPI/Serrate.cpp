//===- Serrate.cpp - The C API of the passes ------------------------------===//

#include "serrate-c/Serrate.h"

#include "IR/Builders.h"
#include "IR/DeclaredRule.h"
#include "serrate/IR/Ops.h"
#include "serrate/Passes.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"

using namespace mlir;
using namespace serrate;

DEFINE_C_API_PTR_METHODS(SerrateLocalForm, serrate::LocalForm)

void serrate_register_dialects(MlirDialectRegistry registry) {
  registerDialects(*unwrap(registry));
}

void serrate_register_passes() { registerPasses(); }

static SmallVector<std::string> splitList(const char *list) {
  SmallVector<StringRef> parts;
  StringRef(list).split(parts, ',', -1, /*KeepEmpty=*/false);
  return llvm::map_to_vector(parts,
                             [](StringRef part) { return part.trim().str(); });
}

void serrate_build_spmd_pipeline(MlirOpPassManager manager,
                                 const SerrateSpmdOptions *options) {
  SpmdPipelineOptions converted;
  if (options) {
    converted.explain = options->explain;
    if (options->notation)
      converted.notation = options->notation;
    converted.collectives = splitList(options->collectives);
    converted.axisCosts = splitList(options->axisCosts);
    converted.staticShapes = options->staticShapes;
    converted.strict = options->strict;
  }
  buildSpmdPipeline(*unwrap(manager), converted);
}

MlirAttribute serrate_get_sharding(MlirValue value) {
  return wrap(getSharding(unwrap(value)));
}

static MlirAttribute wrapAxes(ShardingAttr owner, ArrayRef<AxisAttr> axes) {
  return wrap(
      ArrayAttr::get(owner.getContext(), llvm::to_vector_of<Attribute>(axes)));
}

MlirAttribute serrate_get_split_axes(MlirAttribute sharding, intptr_t dim) {
  auto attr = dyn_cast_or_null<ShardingAttr>(unwrap(sharding));
  if (!attr || dim < 0 || dim >= std::ssize(attr.getDims()))
    return {};
  return wrapAxes(attr, attr.getDims()[dim].getAxes());
}

MlirAttribute serrate_get_partial_axes(MlirAttribute sharding) {
  auto attr = dyn_cast_or_null<ShardingAttr>(unwrap(sharding));
  return attr ? wrapAxes(attr, attr.getPartial()) : MlirAttribute{};
}

MlirStringRef serrate_get_axis_name(MlirAttribute axis) {
  auto attr = dyn_cast_or_null<AxisAttr>(unwrap(axis));
  return wrap(attr ? attr.getName().getValue() : StringRef());
}

MlirAttribute serrate_get_replica_groups(MlirOperation collective) {
  auto op = dyn_cast<CollectiveOpInterface>(unwrap(collective));
  std::optional<Mesh> mesh =
      op ? Mesh::lookup(op, op.getMeshAttr()) : std::nullopt;
  if (!mesh)
    return {};
  auto groups = mesh->getReplicaGroups(op.getGroup());
  SmallVector<int64_t> devices;
  for (const std::vector<int64_t> &group : groups)
    llvm::append_range(devices, group);
  auto type = RankedTensorType::get({std::ssize(groups), std::ssize(groups[0])},
                                    IntegerType::get(op.getContext(), 64));
  return wrap(DenseElementsAttr::get(type, ArrayRef(devices)));
}

void serrate_register_rule(MlirContext context, MlirStringRef opName,
                           SerrateRuleCallbacks callbacks) {
  MLIRContext *owner = unwrap(context);
  CallbackRules::Callbacks &entry =
      owner->getOrLoadDialect<SerrateDialect>()
          ->getRegisteredInterface<CallbackRules>()
          ->byName[StringAttr::get(owner, unwrap(opName))];
  entry = {[callbacks](Operation *op) {
    return dyn_cast_or_null<StringAttr>(
        unwrap(callbacks.describe(wrap(op), callbacks.userData)));
  }};
  if (callbacks.buildLocalForm)
    entry.build = [callbacks](Operation *op, LocalForm &form) {
      LogicalResult status = unwrap(
          callbacks.buildLocalForm(wrap(op), wrap(&form), callbacks.userData));
      if (failed(status))
        op->emitOpError() << "has a rule that could not build its local form";
      return status;
    };
}

MlirOperation serrate_form_clone_op(SerrateLocalForm form) {
  return wrap(unwrap(form)->cloneOp());
}

void serrate_form_insert(SerrateLocalForm form, MlirOperation op) {
  unwrap(form)->getBuilder().insert(unwrap(op));
}

MlirValue serrate_form_get_operand(SerrateLocalForm form, intptr_t index) {
  return wrap(unwrap(form)->getOperand(index));
}

MlirType serrate_form_get_result_type(SerrateLocalForm form, intptr_t index) {
  return wrap(unwrap(form)->getResultType(index));
}

void serrate_form_set_result(SerrateLocalForm form, intptr_t index,
                             MlirValue local) {
  unwrap(form)->setResult(index, unwrap(local));
}

int64_t serrate_form_get_piece_count(SerrateLocalForm form, MlirValue original,
                                     intptr_t dim) {
  return getGroupSize(
      unwrap(form)->getSharding(unwrap(original)).dims[dim].axes);
}

void serrate_form_get_range(SerrateLocalForm form, MlirValue original,
                            intptr_t dim, MlirValue *begin, MlirValue *length) {
  OpEmitter emit(unwrap(form)->getBuilder(), unwrap(original).getLoc());
  ShardRange range = unwrap(form)->getRange(unwrap(original), dim);
  *begin = wrap(emit.value(range.begin));
  *length = wrap(emit.value(range.length));
}
