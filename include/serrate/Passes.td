//===- Passes.td - The four stages -------------------------*- tablegen -*-===//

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

def NormalizePass : Serrate_Stage<"serrate-normalize"> {
  let summary = "Turns what front ends emit into what rules can read";
  let description = [{
    - Rewrites placements as shardings.
    - Inlines calls, keeping the callees' annotations as constraints.
    - Decomposes aggregates such as `linalg.softmax`.
    - Joins chains of reshapes, and undoes flattening around a contraction.
    - Turns `tensor.extract` in linalg bodies into operands or `serrate.gather`.
    - Raises scatter loops and windowed running sums.
    - Fuses padding into a reduction over the width, or into unpadding.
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

def PropagatePass : Serrate_Stage<"serrate-propagate"> {
  let summary = "Gives every tensor a sharding";
  let description = [{
    Afterwards every argument and result has a `serrate.sharding`, every op with
    tensor results has `serrate.shardings`, and every change of layout is a
    `serrate.reshard` that holds its reason. An op with no rule runs on whole
    operands; if that costs communication, a remark says how much.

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
    type, and turns reshards into slices and collectives. Independent small
    all-reduces on the same axes become one. A collective that `serrate.target`
    forbids is built from those that it allows.
  }];
}

#endif // SERRATE_PASSES_TD
