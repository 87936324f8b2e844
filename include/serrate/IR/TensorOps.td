//===- TensorOps.td - Annotations and dense ops ------------*- tablegen -*-===//

#ifndef SERRATE_IR_TENSOROPS_TD
#define SERRATE_IR_TENSOROPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "serrate/IR/Attributes.td"

def Serrate_MeshOp : Serrate_Op<"mesh", [Symbol]> {
  let summary = "Names a grid of devices";
  let description = [{
    Devices are numbered row-major. Axis names are identifiers or strings. A
    mesh has at most 2^20 devices.

    ```mlir
    serrate.mesh @mesh <data = 2, model = 4>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrArrayAttr:$axis_names,
                       DenseI64ArrayAttr:$axis_sizes);
  let assemblyFormat =
    "$sym_name custom<MeshAxes>($axis_names, $axis_sizes) attr-dict";
  let hasVerifier = 1;
}

def Serrate_Reify : DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                              ["reifyResultShapes"]>;

// For an op that names a mesh, which it is then checked against.
def Serrate_UsesMesh : DeclareOpInterfaceMethods<SymbolUserOpInterface>;

// An op whose result has the type of its operand `input`.
class Serrate_SameTypeOp<string mnemonic, list<Trait> traits = []>
    : Serrate_Op<mnemonic, traits # [Pure, AllTypesMatch<["input", "result"]>,
                                     Serrate_Reify]> {
  let results = (outs AnyTensor:$result);
  let hasVerifier = 1;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::reifyResultShapes(
        ::mlir::OpBuilder &builder, ::mlir::ReifiedRankedShapedTypeDims &shapes) {
      if (!getInput().getType().hasRank())
        return ::mlir::failure();
      shapes.push_back(
          ::mlir::tensor::getMixedSizes(builder, getLoc(), getInput()));
      return ::mlir::success();
    }
  }];
}

// An op whose result's shape follows from its operands' shapes.
class Serrate_ShapedOp<string mnemonic, list<Trait> traits = []>
    : Serrate_Op<mnemonic, traits # [NoMemoryEffect, InferTensorTypeAdaptor,
                                     Serrate_Reify]> {
  let results = (outs AnyTensor:$result);
  let hasVerifier = 1;
  code extraDeclarations = "";
  let extraClassDeclaration = [{
    static bool isCompatibleReturnTypes(::mlir::TypeRange inferred,
                                        ::mlir::TypeRange declared) {
      return ::serrate::detail::areCompatibleTensors(inferred, declared);
    }
  }] # extraDeclarations;
}

// An op that only says how its result is sharded.
class Serrate_AnnotationOp<string mnemonic>
    : Serrate_SameTypeOp<mnemonic, [Serrate_UsesMesh]> {
  let assemblyFormat =
    "$input `:` type($input) `to` custom<Sharding>($sharding) attr-dict";
  let hasVerifier = 0;
  let hasFolder = 1;
}

def Serrate_ConstrainOp : Serrate_AnnotationOp<"constrain"> {
  let summary = "Requires a sharding of its result";
  let description = [{
    The identity on values. Other uses of the operand are not constrained.

    ```mlir
    %y = serrate.constrain %x : tensor<8x16xf32> to <@mesh, [{model}, ?]>
    ```
  }];
  let arguments = (ins AnyTensor:$input, Serrate_AnySharding:$sharding);
}

def Serrate_ReshardOp : Serrate_AnnotationOp<"reshard"> {
  let summary = "Changes a tensor's sharding";
  let description = [{
    The identity on values. Propagation inserts one for each change of layout,
    with its `reason`; partitioning turns it into slices and collectives.

    ```mlir
    %y = serrate.reshard %x : tensor<8x16xf32> to <@mesh, [{data}, ?]>
    ```
  }];
  let arguments = (ins AnyTensor:$input, Serrate_AnySharding:$sharding,
                       OptionalAttr<StrAttr>:$reason);
}

def Serrate_ShardingGroupOp : Serrate_Op<"sharding_group"> {
  let summary = "Gives tensors one sharding";
  let description = [{
    The tensors of a function that have the same `id` get the same sharding,
    whether or not data flows between them. They have one shape, and lie in one
    manual region or outside all. Groups that share a tensor are one group. A
    member with an annotation of its own keeps it, and its users get a copy in
    the group's sharding. Propagation removes the op.

    ```mlir
    serrate.sharding_group %x id 0 : tensor<8x16xf32>
    ```
  }];
  let arguments = (ins AnyTensor:$input, I64Attr:$id);
  let assemblyFormat = "$input `id` $id attr-dict `:` type($input)";
}

def Serrate_PropagationBarrierOp : Serrate_SameTypeOp<"propagation_barrier"> {
  let summary = "Lets shardings pass one way, or not at all";
  let description = [{
    The identity on values. With `forward`, the result may take the operand's
    sharding; with `backward`, the operand may take the result's; with `none`,
    neither. Where the two differ, the tensor is resharded. Propagation
    replaces the op with a constraint.

    ```mlir
    %y = serrate.propagation_barrier %x allow forward : tensor<8x16xf32>
    ```
  }];
  let arguments = (ins AnyTensor:$input, Serrate_Direction:$allowed);
  let assemblyFormat = "$input `allow` $allowed attr-dict `:` type($input)";
  let hasVerifier = 0;
}

def Serrate_ManualOp : Serrate_Op<"manual", [
    IsolatedFromAbove, RecursiveMemoryEffects, SingleBlock, Serrate_UsesMesh]> {
  let summary = "A region that is partitioned by hand along some axes";
  let description = [{
    The body sees each tensor's shard along the *manual* axes, and may use
    `serrate.coordinate` and collectives on them. The other axes are propagated
    through it as usual, and a nested region may make them manual too.

    `in` has a sharding for each operand, or `unit` for a scalar, and `out` one
    for each result. In a dimension the manual axes come first, and divide its
    static size. If a result's sharding lacks a manual axis, the body must give
    the same value all along that axis. A result may be `partial` on one.

    ```mlir
    %sum = serrate.manual(%x) on @mesh {data}
        in [<@mesh, [{data}, ?]>] out [<@mesh, [{}, ?]>] {
    ^bb0(%rows: tensor<4x16xf32>):
      %all = serrate.all_reduce sum %rows on @mesh {data} : tensor<4x16xf32>
      serrate.yield %all : tensor<4x16xf32>
    } : (tensor<8x16xf32>) -> tensor<4x16xf32>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, FlatSymbolRefAttr:$mesh,
                       Serrate_Axes:$axes, ArrayAttr:$in_shardings,
                       ArrayAttr:$out_shardings);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` `on` $mesh custom<Axes>($axes)
    `in` custom<Shardings>($in_shardings) `out` custom<Shardings>($out_shardings)
    attr-dict-with-keyword $body `:` functional-type($inputs, $outputs)
  }];
  let extraClassDeclaration = [{
    /// Those of this region and of the regions around it.
    ::llvm::SmallVector<Axis> getAllManualAxes(const Mesh &mesh);
    /// What the body sees of a sharding outside: it lacks the manual axes.
    Sharding getBodySharding(const Mesh &mesh, Sharding outside);
  }];
  let hasRegionVerifier = 1;
}

def Serrate_YieldOp : Serrate_Op<"yield", [
    Pure, Terminator, HasParent<"ManualOp">]> {
  let summary = "Ends a manual region";
  let description = [{
    The operands are the shards of the region's results.

    ```mlir
    serrate.yield %all : tensor<4x16xf32>
    ```
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Serrate_TransposeOp : Serrate_ShapedOp<"transpose", [AlwaysSpeculatable]> {
  let summary = "Permutes dimensions";
  let description = [{
    Dimension `i` of the result is dimension `permutation[i]` of the operand.
    Negative entries count from the end.

    ```mlir
    %t = serrate.transpose %x [-1, 0] : tensor<8x16xf32> -> tensor<16x8xf32>
    ```
  }];
  let arguments = (ins AnyTensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat =
    "$input $permutation attr-dict `:` type($input) `->` type($result)";
  let extraDeclarations = [{
    /// The permutation without negative entries.
    ::llvm::SmallVector<int64_t> getSourceDims();
  }];
  let hasFolder = 1;
}

def Serrate_IndexTensor : RankedTensorOf<[AnySignlessIntegerOrIndex]>;

def Serrate_GatherOp : Serrate_ShapedOp<"gather", [AlwaysSpeculatable]> {
  let summary = "Looks entries up in a table";
  let description = [{
    `dims` has one entry per dimension of the table: the result dimension that
    runs along it, or -1 if the next tensor of `indices` gives the position. The
    index tensors have one shape, and run along the result dimensions
    `index_dims`. A position out of range gives zero.

    ```mlir
    // rows[b, d] = table[ids[b], d]
    %rows = serrate.gather %table[%ids] dims [-1, 1] index_dims [0]
        : tensor<100x8xf32>, tensor<4xi32> -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$table,
                       Variadic<Serrate_IndexTensor>:$indices,
                       DenseI64ArrayAttr:$dims, DenseI64ArrayAttr:$index_dims);
  let assemblyFormat = [{
    $table `[` $indices `]` `dims` $dims `index_dims` $index_dims attr-dict
    `:` type($table) `,` type($indices) `->` type($result)
  }];
}

def Serrate_ScatterOp : Serrate_SameTypeOp<"scatter"> {
  let summary = "Combines updates into a table";
  let description = [{
    The reverse of `serrate.gather`: each update is combined into the entry of
    `input` that a gather would read for it. Those out of range are dropped.

    ```mlir
    %sums = serrate.scatter sum %rows into %table[%ids] dims [-1, 1] index_dims [0]
        : tensor<4x8xf32> into tensor<100x8xf32>, tensor<4xi32>
    ```
  }];
  let arguments = (ins Serrate_Combiner:$combiner, AnyRankedTensor:$updates,
                       AnyRankedTensor:$input,
                       Variadic<Serrate_IndexTensor>:$indices,
                       DenseI64ArrayAttr:$dims, DenseI64ArrayAttr:$index_dims);
  let assemblyFormat = [{
    $combiner $updates `into` $input `[` $indices `]` `dims` $dims
    `index_dims` $index_dims attr-dict
    `:` type($updates) `into` type($input) `,` type($indices)
  }];
}

def Serrate_ScanOp : Serrate_SameTypeOp<"scan"> {
  let summary = "Running reduction along one dimension";
  let description = [{
    Entry `i` combines the entries up to and including `i`, or with `reverse`
    those from `i` on. Integers wrap.

    ```mlir
    %running = serrate.scan sum %x along 1 : tensor<8x16xf32>
    ```
  }];
  let arguments = (ins Serrate_Combiner:$combiner, AnyRankedTensor:$input,
                       I64Attr:$dim, UnitAttr:$reverse);
  let assemblyFormat = [{
    $combiner $input `along` $dim (`reverse` $reverse^)? attr-dict
    `:` type($input)
  }];
}

#endif // SERRATE_IR_TENSOROPS_TD
