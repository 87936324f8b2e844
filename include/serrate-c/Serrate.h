/*===- Serrate.h - The C API of the passes ------------------------*- C -*-===*\
|*                                                                            *|
|* To be used with MLIR's C API. Link Serrate::CAPI.                          *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef SERRATE_C_SERRATE_H
#define SERRATE_C_SERRATE_H

#include "mlir-c/IR.h"
#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Registration and the pipeline. */

/** Adds Serrate's dialect, the upstream ones that it shards, and the rules. */
MLIR_CAPI_EXPORTED void serrate_register_dialects(MlirDialectRegistry registry);

/** Makes the stages and `serrate-spmd` available to mlirParsePassPipeline. */
MLIR_CAPI_EXPORTED void serrate_register_passes(void);

/** Zero and null give the defaults. Lists are separated by commas. */
typedef struct SerrateSpmdOptions {
  bool explain;
  const char *notation;
  /** As in "all_reduce,all_gather", or "none". */
  const char *collectives;
  /** As in "data=4,model=1". */
  const char *axisCosts;
  bool staticShapes;
  bool strict;
} SerrateSpmdOptions;

/** Adds the four stages to a manager on modules. `options` may be null. */
MLIR_CAPI_EXPORTED void
serrate_build_spmd_pipeline(MlirOpPassManager manager,
                            const SerrateSpmdOptions *options);

/* Shardings. Axes are returned as an array attribute, major first. */

/** Of a function's argument or, after propagation, an op's result; or null. */
MLIR_CAPI_EXPORTED MlirAttribute serrate_get_sharding(MlirValue value);

/** The axes that split a dimension; null if there is no such dimension. */
MLIR_CAPI_EXPORTED MlirAttribute serrate_get_split_axes(MlirAttribute sharding,
                                                        intptr_t dim);

/** The axes over which a reduction is pending; null if it is no sharding. */
MLIR_CAPI_EXPORTED MlirAttribute
serrate_get_partial_axes(MlirAttribute sharding);

/** The name of the mesh axis that an element of such an array is, or is in. */
MLIR_CAPI_EXPORTED MlirStringRef serrate_get_axis_name(MlirAttribute axis);

/** The devices that take part together in a collective, as dense i64 elements
 * with a row for each group. Null for any other op. */
MLIR_CAPI_EXPORTED MlirAttribute
serrate_get_replica_groups(MlirOperation collective);

/* Rules. */

/** Valid during one call of `buildLocalForm`. Indices, and values named
 * `original`, are those of the op with global types. */
typedef struct SerrateLocalForm {
  void *ptr;
} SerrateLocalForm;

typedef struct SerrateRuleCallbacks {
  /** The op's rule as a string attribute, in the syntax of `serrate.rule`, or
   * null if it must run on whole operands. */
  MlirAttribute (*describe)(MlirOperation op, void *userData);
  /** Builds what one device runs. If null, that is the op on smaller types. */
  MlirLogicalResult (*buildLocalForm)(MlirOperation op, SerrateLocalForm form,
                                      void *userData);
  void *userData;
} SerrateRuleCallbacks;

/** Gives a rule to the ops of this name, registered or not, that have none. */
MLIR_CAPI_EXPORTED void serrate_register_rule(MlirContext context,
                                              MlirStringRef opName,
                                              SerrateRuleCallbacks callbacks);

/** Copies the op with local operands and result types, and makes the copy's
 * results this op's. The caller may then change it. */
MLIR_CAPI_EXPORTED MlirOperation serrate_form_clone_op(SerrateLocalForm form);

/** Appends a new op to the device's program, which then owns it. */
MLIR_CAPI_EXPORTED void serrate_form_insert(SerrateLocalForm form,
                                            MlirOperation op);

MLIR_CAPI_EXPORTED MlirValue serrate_form_get_operand(SerrateLocalForm form,
                                                      intptr_t index);
MLIR_CAPI_EXPORTED MlirType serrate_form_get_result_type(SerrateLocalForm form,
                                                         intptr_t index);
MLIR_CAPI_EXPORTED void
serrate_form_set_result(SerrateLocalForm form, intptr_t index, MlirValue local);

/** Into how many pieces a dimension of an operand or result is split. */
MLIR_CAPI_EXPORTED int64_t serrate_form_get_piece_count(SerrateLocalForm form,
                                                        MlirValue original,
                                                        intptr_t dim);

/** Index values for this device's part of that dimension. */
MLIR_CAPI_EXPORTED void serrate_form_get_range(SerrateLocalForm form,
                                               MlirValue original, intptr_t dim,
                                               MlirValue *begin,
                                               MlirValue *length);

#ifdef __cplusplus
}
#endif

#endif /* SERRATE_C_SERRATE_H */
