/* Shards the module on standard input through the C API alone. */

#include "serrate-c/Serrate.h"

#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/Diagnostics.h"

#include <stdio.h>

static MlirStringRef text(const char *string) {
  return mlirStringRefCreateFromCString(string);
}

static void print(MlirStringRef piece, void *unused) {
  fwrite(piece.data, 1, piece.length, stdout);
}

static void show(const char *label, MlirAttribute attr) {
  printf("%s: ", label);
  if (mlirAttributeIsNull(attr))
    printf("null");
  else
    mlirAttributePrint(attr, print, NULL);
  printf("\n");
}

static MlirAttribute describeFixed(MlirOperation op, void *rule) {
  return mlirStringAttrGet(mlirOperationGetContext(op), text(rule));
}

static MlirAttribute describeGroupNorm(MlirOperation op, void *unused) {
  char rule[64];
  MlirAttribute groups = mlirOperationGetAttributeByName(op, text("groups"));
  snprintf(rule, sizeof rule, "n(gc)->n(gc); g=%d",
           (int)mlirIntegerAttrGetValueInt(groups));
  return describeFixed(op, rule);
}

static MlirLogicalResult scaleGroups(MlirOperation op, SerrateLocalForm form,
                                     void *unused) {
  MlirAttribute groups = mlirOperationGetAttributeByName(op, text("groups"));
  int64_t pieces =
      serrate_form_get_piece_count(form, mlirOperationGetOperand(op, 0), 1);
  mlirOperationSetAttributeByName(
      serrate_form_clone_op(form), text("groups"),
      mlirIntegerAttrGet(mlirAttributeGetType(groups),
                         mlirIntegerAttrGetValueInt(groups) / pieces));
  return mlirLogicalResultSuccess();
}

/* Replaces the op with one that is told where its rows begin. */
static MlirLogicalResult passOffset(MlirOperation op, SerrateLocalForm form,
                                    void *unused) {
  MlirValue operands[3] = {serrate_form_get_operand(form, 0)};
  serrate_form_get_range(form, mlirOperationGetOperand(op, 0), 0, &operands[1],
                         &operands[2]);
  MlirType type = serrate_form_get_result_type(form, 0);
  MlirOperationState state =
      mlirOperationStateGet(text("my.mask_at"), mlirOperationGetLocation(op));
  mlirOperationStateAddOperands(&state, 3, operands);
  mlirOperationStateAddResults(&state, 1, &type);
  MlirOperation local = mlirOperationCreate(&state);
  serrate_form_insert(form, local);
  serrate_form_set_result(form, 0, mlirOperationGetResult(local, 0));
  return mlirLogicalResultSuccess();
}

static MlirWalkResult inspect(MlirOperation op, void *unused) {
  MlirAttribute groups = serrate_get_replica_groups(op);
  if (!mlirAttributeIsNull(groups))
    show("groups", groups);
  if (!mlirStringRefEqual(mlirIdentifierStr(mlirOperationGetName(op)),
                          text("func.func")))
    return MlirWalkResultAdvance;
  MlirBlock body = mlirRegionGetFirstBlock(mlirOperationGetRegion(op, 0));
  MlirAttribute sharding = serrate_get_sharding(mlirBlockGetArgument(body, 1));
  show("sharding", sharding);
  MlirStringRef axis = serrate_get_axis_name(
      mlirArrayAttrGetElement(serrate_get_split_axes(sharding, 0), 0));
  printf("axis: %.*s\n", (int)axis.length, axis.data);
  show("no such dimension", serrate_get_split_axes(sharding, 2));
  show("partial", serrate_get_partial_axes(sharding));
  return MlirWalkResultAdvance;
}

static MlirLogicalResult showDiagnostic(MlirDiagnostic diagnostic,
                                        void *unused) {
  mlirDiagnosticPrint(diagnostic, print, NULL);
  printf("\n");
  return mlirLogicalResultSuccess();
}

int main(void) {
  static char source[1 << 16];
  size_t length = fread(source, 1, sizeof source - 1, stdin);

  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  serrate_register_dialects(registry);
  serrate_register_passes();
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirContextSetAllowUnregisteredDialects(context, true);
  mlirContextAttachDiagnosticHandler(context, showDiagnostic, NULL, NULL);
  serrate_register_rule(
      context, text("my.dot"),
      (SerrateRuleCallbacks){describeFixed, NULL, "mk,kn->mn"});
  serrate_register_rule(
      context, text("my.mask"),
      (SerrateRuleCallbacks){describeFixed, passOffset, "ij->ij"});
  serrate_register_rule(
      context, text("my.group_norm"),
      (SerrateRuleCallbacks){describeGroupNorm, scaleGroups, NULL});

  MlirModule module =
      mlirModuleCreateParse(context, mlirStringRefCreate(source, length));
  if (mlirModuleIsNull(module))
    return 1;
  MlirOperation top = mlirModuleGetOperation(module);
  MlirPassManager manager = mlirPassManagerCreate(context);
  SerrateSpmdOptions options = {.collectives = "all_gather, reduce_scatter",
                                .staticShapes = true,
                                .strict = true};
  serrate_build_spmd_pipeline(mlirPassManagerGetAsOpPassManager(manager),
                              &options);
  if (mlirLogicalResultIsFailure(mlirPassManagerRunOnOp(manager, top)))
    return 1;
  mlirOperationPrint(top, print, NULL);
  mlirOperationWalk(top, inspect, NULL, MlirWalkPreOrder);

  mlirPassManagerDestroy(manager);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return 0;
}
