//===- Passes.td - The four stages and their steps ---------*- tablegen -*-===//

#ifndef SERRATE_PASSES_TD
#define SERRATE_PASSES_TD

include "mlir/Pass/PassBase.td"

class Serrate_Stage<string argument> : Pass<argument, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::serrate::SerrateDialect",
    "::mlir::affine::AffineDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::scf::SCFDialect",
  ];
}

// One step of a stage. See lib/Transforms/RewritePass.h.
class Serrate_Rewrite<string argument> : Serrate_Stage<argument> {
  let baseClass = "::serrate::RewritePass";
}

def NormalizePass : Serrate_Stage<"serrate-normalize"> {
  let summary = "Turns what front ends emit into what rules can read";
  let description = [{
    Runs `--serrate-import-annotations`, `--serrate-convert-tosa`,
    `--serrate-inline-calls`, `--serrate-drop-unused-globals`,
    `--serrate-convert-notations`, `--serrate-generalize`,
    `--serrate-raise-gathers`, `--serrate-detach-inits`, `--serrate-raise-scans`,
    `--serrate-unflatten` with `--serrate-join-reshapes`,
    `--serrate-raise-scatters`, `--serrate-decompose`,
    `--serrate-remove-padding` and `--serrate-fuse-padding`, in that order. They
    leave an op that has a `serrate.rule` as it is.
  }];
}

def InferShapesPass : Serrate_Stage<"serrate-infer-shapes"> {
  let summary = "Refines types from shapes alone";
  let description = [{
    Relates all sizes through the ops' rules, without reading any data. Refines
    the types of values and of function results, with a `tensor.cast` where an
    upstream verifier needs one, and reports sizes that can't agree.
  }];
}

def SetOptionsPass : Pass<"serrate-set-options", "::mlir::ModuleOp"> {
  let summary = "Records options such as the hardware in the module";
  let description = [{
    Writes the [options of the commands](commands.md#options) into the module's
    `serrate.target`, where later passes and `serrate plan` read them. A
    hardware file is copied there. `--serrate-spmd` runs this pass first if it is
    given such an option, as in `--serrate-spmd=hardware=a100`.
  }];
  let dependentDialects = ["::serrate::SerrateDialect"];
  let options = [
    ListOption<"values", "values", "std::string",
               "The options, as in hardware=a100">,
  ];
}

def PropagatePass : Serrate_Stage<"serrate-propagate"> {
  let summary = "Gives every tensor a sharding";
  let description = [{
    Afterwards every argument and result has a `serrate.sharding`, every op with
    tensor results has `serrate.shardings`, every op that is split has a
    `serrate.strategy`, and every change of layout is a `serrate.reshard` that
    holds its reason. An op with no rule runs on whole operands; if that costs
    communication, a remark says how much.

    The options that describe the target are recorded in the module's
    `serrate.target`, which partitioning also obeys.
  }];
  let options = [
    Option<"explain", "explain", "bool", "false",
           "Emit a remark for each decision">,
    Option<"notation", "notation", "std::string", "\"serrate\"",
           "How remarks write shardings: serrate, dtensor, paddle or jax">,
    ListOption<"collectives", "collectives", "std::string",
               "The only collectives to use, or none">,
    ListOption<"axisCosts", "axis-costs", "std::string",
               "The cost of a byte along mesh axes, as in data=4; otherwise 1">,
    Option<"staticShapes", "static-shapes", "bool", "false",
           "Give every local tensor a static shape">,
    Option<"strict", "strict", "bool", "false",
           "Make a missing rule an error">,
  ];
}

def PartitionPass : Serrate_Stage<"serrate-partition"> {
  let summary = "Builds the program that every device runs";
  let description = [{
    Checks the shardings that propagation left, gives every tensor its local
    type, and turns reshards into slices and collectives. It starts with
    `--serrate-lift-constants` if the target has `lift_constants`. Afterwards it runs
    `--serrate-remove-leftovers`, `--serrate-legalize-collectives`,
    `--serrate-update-rows`, `--serrate-combine-routes`, `--serrate-join-scatters`,
    `--serrate-resolve-early`, `--serrate-combine-all-reduces`, `--serrate-look-up-tokens` and
    `--serrate-expand-lookups`. Then comes `--serrate-fuse-attention` if the
    target's `ops` has `attention`, and else `--serrate-expand-attention`. It ends
    with `--serrate-fit-memory` and `--serrate-schedule`.

    If other passes have dropped or spoiled shardings since propagation, it
    [propagates again](importing.md#passes-between-the-stages).
  }];
}

def ImportAnnotationsPass : Serrate_Rewrite<"serrate-import-annotations"> {
  let summary = "Turns the annotations of Shardy and of the shard dialect into Serrate's";
  let description = [{
    Shardy's must be in generic form. [Importing](importing.md) lists what each
    becomes. Any other sharding annotation is an error.
  }];
}

def ConvertTosaPass : Serrate_Rewrite<"serrate-convert-tosa"> {
  let summary = "Runs upstream's conversions of TOSA to linalg";
  let description = [{
    It does nothing to a module without TOSA ops. An op that has a
    `serrate.rule`, or that upstream can't convert, stays.
  }];
}

def LiftConstantsPass : Serrate_Rewrite<"serrate-lift-constants"> {
  let summary = "Makes an argument of each constant that is only used in shards";
  let description = [{
    It runs between propagation and partitioning. The new argument has the
    constant as its `serrate.value`. The target's `lift_constants` gives the
    least size in bytes, by default 4096. See [constants](importing.md#constants).
  }];
}

def InlineCallsPass : Serrate_Rewrite<"serrate-inline-calls"> {
  let summary = "Inlines calls, keeping the callees' annotations";
  let description = [{
    An annotation on a callee's signature becomes a `serrate.constrain`. Calls
    stay if they are recursive, have a `serrate.rule`, or if the callee is
    external, `no_inline` or has several blocks. A result of more than 20
    million ops is an error.
  }];
}

def DropUnusedGlobalsPass : Serrate_Rewrite<"serrate-drop-unused-globals"> {
  let summary = "Erases private globals that nothing refers to";
  let description = [{
    Meshes and functions stay.
  }];
}

def ConvertNotationsPass : Serrate_Rewrite<"serrate-convert-notations"> {
  let summary = "Rewrites placements and partition specs as shardings";
  let description = [{
    A `serrate.constrain` inside an unregistered op is an error, since
    propagation would not see it. A `serrate.rule` that restates its op's own is
    dropped. An argument with `serrate.rows` that is used as offsets is marked
    `serrate.offsets`, so that it stays so when those uses are removed.
  }];
}

def GeneralizePass : Serrate_Rewrite<"serrate-generalize"> {
  let summary = "Turns elementwise ops on tensors into linalg.generic";
  let description = [{
    This covers `tensor.generate`, and each op with MLIR's elementwise traits,
    such as those of `arith` and `math`.
  }];
}

def RaiseGathersPass : Serrate_Rewrite<"serrate-raise-gathers"> {
  let summary = "Turns reads in a linalg body into operands and gathers";
  let description = [{
    A `tensor.extract` at an affine function of the loops becomes an operand.
    Any other becomes a `serrate.gather`, after a check of its bounds. An
    `scf.if` that only guards a read becomes a select.
  }];
}

def DetachInitsPass : Serrate_Rewrite<"serrate-detach-inits"> {
  let summary = "Gives an empty tensor to each output that is only overwritten";
  let description = [{
    Otherwise the sharding of its old value would be tied to the result's.
  }];
}

def RaiseScansPass : Serrate_Rewrite<"serrate-raise-scans"> {
  let summary = "Turns windowed running reductions into serrate.scan";
  let description = [{
    The window must reach all earlier entries, or all later ones, through a
    `tensor.pad` with the reduction's identity. JAX writes `cumsum` so.
  }];
}

def JoinReshapesPass : Serrate_Rewrite<"serrate-join-reshapes"> {
  let summary = "Makes chains of reshapes merge as few dimensions as they can";
  let description = [{
    It also turns `tensor.reshape` into expansions and collapses, and a slice of
    one row of integers, with the collapse after it, into one slice.
  }];
}

def UnflattenPass : Serrate_Rewrite<"serrate-unflatten"> {
  let summary = "Undoes the merging of dimensions around a contraction";
  let description = [{
    A product over batch x heads gets one loop for each, so that either can be
    split. The collapse moves behind it, and behind elementwise ops that follow.
    A product also sees a collapse behind a transpose, such as that of keys whose
    heads are repeated. Reshapes are joined on the way, as by `--serrate-join-reshapes`.
  }];
}

def RaiseScattersPass : Serrate_Rewrite<"serrate-raise-scatters"> {
  let summary = "Turns loops that combine values into a table into serrate.scatter";
  let description = [{
    The loops count up from 0 in steps of 1, and may guard the update with one
    `scf.if`.
  }];
}

def DecomposePass : Serrate_Rewrite<"serrate-decompose"> {
  let summary = "Expands aggregates such as linalg.softmax into their parts";
  let description = [{
    It expands each op with `AggregatedOpInterface` that is not a structured op.
    A softmax of f16 is computed in f32.
  }];
}

def RemovePaddingPass : Serrate_Rewrite<"serrate-remove-padding"> {
  let summary = "Skips the work on padding that no result depends on";
  let description = [{
    [Padding](padding.md) says when it applies. It does nothing if the target
    has `keep_padding`, `static_shapes` or `collectives`.
  }];
}

def FusePaddingPass : Serrate_Rewrite<"serrate-fuse-padding"> {
  let summary = "Makes reductions and unpaddings of a padded tensor read its values";
  let description = [{
    The [jagged guide](jagged.md#padding-that-is-never-built) lists the cases.
  }];
}

def RemoveLeftoversPass : Serrate_Rewrite<"serrate-remove-leftovers"> {
  let summary = "Erases what nothing uses from a partitioned module";
  let description = [{
    That includes collectives. One of each index constant stays, at the start of
    its function.
  }];
}

def LookUpTokensPass : Serrate_Rewrite<"serrate-look-up-tokens"> {
  let summary = "Unpads a broadcast, a transpose or a lookup without storing it";
  let description = [{
    A gather reads each token where it lies. Partitioning runs this on the program
    of one device, where all those rows are at hand. A `jagged_select` that leaves
    each token in its place becomes a mask.
  }];
}

def FuseAttentionPass : Serrate_Rewrite<"serrate-fuse-attention"> {
  let summary = "Makes one op of attention that is written out, and one of its gradient";
  let description = [{
    [Attention](attention.md) says what it finds. It changes no sharding, since
    partitioning runs it on the program of one device.
  }];
}

def ExpandAttentionPass : Serrate_Rewrite<"serrate-expand-attention"> {
  let summary = "Writes `serrate.attention` out in simpler ops";
  let description = [{
    Jagged rows are padded to the width. With `max-scores`, a loop takes as
    many queries at a time as have at most that many scores.
  }];
  let options = [
    Option<"maxScores", "max-scores", "int64_t", "0",
           "The most scores to store at once, or 0 for all">,
  ];
}

def ResolveIndicesPass : Serrate_Rewrite<"serrate-resolve-indices"> {
  let summary = "Turns lookups at indices that need no input into regular ops";
  let description = [{
    An index that is its own position becomes a batch dimension. Others become
    slices if they lie in at most four runs, each of which ascends, descends,
    stays the same, repeats each entry, or is out of range. That takes static
    sizes.
  }];
}

def RaiseBagsPass : Serrate_Rewrite<"serrate-raise-bags"> {
  let summary = "Makes one op of a lookup and the sums of its bags, and one of their gradient";
  let description = [{
    The rows may be weighted on the way. A table's owner can then
    [pool before it answers](routing.md). It runs only for a target that can route.
  }];
}

def ExpandLookupsPass : Serrate_Rewrite<"serrate-expand-lookups"> {
  let summary = "Writes bags, sorts and searches in simpler ops";
  let description = [{
    A sort becomes a bitonic network. Sorts and searches stay if the target lists
    `sort` in its `ops`.
  }];
}

def LegalizeCollectivesPass : Serrate_Rewrite<"serrate-legalize-collectives"> {
  let summary = "Builds the collectives that the target lacks from those that it has";
  let description = [{
    It reads the module's [`serrate.target`](embedding.md#the-target). Any one
    collective other than `permute` is enough for every program.
  }];
}

def CombineAllReducesPass : Serrate_Rewrite<"serrate-combine-all-reduces"> {
  let summary = "Makes one all-reduce of several small ones";
  let description = [{
    They must not depend on each other, have at most 1 MiB each, and agree in
    their axes, reduction and element type.
  }];
}

def CombineRoutesPass : Serrate_Rewrite<"serrate-combine-routes"> {
  let summary = "Lets the lookups in many tables share their routes";
  let description = [{
    Routes along the same axes that don't depend on each other become one, and so
    do the gathers and all-to-alls of a few integers that lead to them.
  }];
}

def UpdateRowsPass : Serrate_Rewrite<"serrate-update-rows"> {
  let summary = "Computes only those rows of a table that a step changes";
  let description = [{
    For a result with `serrate.updates`. It follows a scatter through the ops that
    treat each row alone, and works out what they make of a row that no id names.
    If such a row stays as it was, the ops run on the distinct ids' rows only, and
    a `tensor.scatter` puts those back. Since zero times infinity is NaN, the run
    checks that what scales the other rows' zeros is finite. A remark says what has prevented this.
  }];
}

def JoinScattersPass : Serrate_Rewrite<"serrate-join-scatters"> {
  let summary = "Turns a chain of reduce-scatters into one";
  let description = [{
    If one leaves a dimension of size 1, and the next splits the dimension after
    it, a single reduce-scatter splits the two together.
  }];
}

def ResolveEarlyPass : Serrate_Rewrite<"serrate-resolve-early"> {
  let summary = "Scatters each pending sum as soon as it is complete";
  let description = [{
    A reduce-scatter moves up to the op that completes its operand. So the whole
    gradients of a training step don't pile up until the optimizer.
  }];
}

def SchedulePass : Serrate_Rewrite<"serrate-schedule"> {
  let summary = "Puts small collectives into buckets, and hides large ones";
  let description = [{
    Small gathers and reduce-scatters [travel as one](memory.md#buckets). A
    collective [starts early](memory.md#overlap) and gets `serrate.in_flight`, if
    contractions can then run beside it. Both stay within the memory limit. It
    does nothing if the target has `schedules`.
  }];
}

def FitMemoryPass : Serrate_Rewrite<"serrate-fit-memory"> {
  let summary = "Gathers and computes again, as far as the memory limit needs";
  let description = [{
    With the option [`memory-limit`](memory.md#a-memory-limit). It fails if the
    peak stays above that.
  }];
}

def BalanceRowsPass : Serrate_Rewrite<"serrate-balance-rows"> {
  let summary = "Reorders jagged rows so that all devices have the same work";
  let description = [{
    With the option [`balance`](routing.md#balance), which it then drops. The ops on
    tokens get them in the new order, and all other ops in the old one.
  }];
}

def ExportPass : Serrate_Stage<"serrate-export"> {
  let summary = "Turns a partitioned module into one of upstream's dialects alone";
  let description = [{
    Runs `--serrate-regularize-collectives` and `--serrate-expand-ops`, and turns
    the mesh, positions and collectives into those of the `shard` dialect. No op
    or attribute of Serrate's is left.
    [Exporting](exporting.md) describes the result, and how to run it under MPI.
  }];
  let dependentDialects = [
    "::mlir::DLTIDialect",
    "::mlir::affine::AffineDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::shard::ShardDialect",
    "::serrate::SerrateDialect",
  ];
  let options = [
    ListOption<"collectives", "collectives", "std::string",
               "The only collectives to use; by default, the target's">,
    Option<"mpi", "mpi", "std::string", "",
           "Names the MPI for upstream's lowering: OpenMPI or MPICH">,
  ];
}

def ExpandOpsPass : Serrate_Stage<"serrate-expand-ops"> {
  let summary = "Writes Serrate's computing ops in upstream's";
  let description = [{
    Gathers, scatters, scans, transposes, jagged ops and `shard_range` become
    `linalg`, `tensor`, `arith` and `scf` ops, and their checks `cf.assert`.
    Collectives and `coordinate` stay.
  }];
}

def RegularizeCollectivesPass : Serrate_Stage<"serrate-regularize-collectives"> {
  let summary = "Leaves only the collectives that the shard dialect has";
  let description = [{
    Uneven shards are padded, and each reduction gets one operand, of a type and
    a kind that MPI has. `permute` and `exchange` are built from the others.
    [Exporting](exporting.md#collectives) lists the cases.
  }];
  let options = [
    ListOption<"collectives", "collectives", "std::string",
               "The only collectives to use; by default, the target's">,
  ];
}

def PrintRulesPass : Pass<"serrate-print-rules", "::mlir::ModuleOp"> {
  let summary = "Writes each op's rule on it, as its serrate.rule";
  let description = [{
    A `linalg.matmul` gets `serrate.rule = "mk,kn->mn"`. The module means what
    it did before, since a rule that restates an op's own changes nothing. What
    [the syntax](rules.md) can't say follows in a comment.
    Control flow, and ops that have no rule, get no attribute.
  }];
  let dependentDialects = ["::serrate::SerrateDialect"];
}

#endif // SERRATE_PASSES_TD
