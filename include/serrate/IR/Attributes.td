//===- Attributes.td - The dialect and its attributes ------*- tablegen -*-===//

#ifndef SERRATE_IR_ATTRIBUTES_TD
#define SERRATE_IR_ATTRIBUTES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Serrate_Dialect : Dialect {
  let name = "serrate";
  let cppNamespace = "::serrate";
  let summary = "Meshes, shardings, jagged tensors and collectives";
  let description = [{
    Dense computation stays in `linalg`, `tensor`, `arith`, `math`, `scf` and
    `func`. This dialect adds the annotations that say how tensors are spread
    over devices, the ops on jagged tensors, and the collectives that
    partitioning inserts.

    | Attribute | On | Meaning |
    | --- | --- | --- |
    | `serrate.sharding` | argument, result | A sharding or placements |
    | `serrate.rows` | argument | Names the jagged cut of these offsets or lengths; a list names each row of a matrix |
    | `serrate.lengths` | argument | With `serrate.rows`: it holds lengths, not offsets |
    | `serrate.offsets` | argument | With `serrate.rows`, until propagation: it holds offsets. With neither, it holds lengths unless an op or its sharding takes it for offsets |
    | `serrate.within` | argument | With `serrate.rows`: the cut of its own rows |
    | `serrate.example_shape` | argument | A global shape at which to [plan](commands.md#dynamic-sizes) its dynamic sizes |
    | `serrate.in_flight` | collective | It may [go on](memory.md#overlap) during so many of the contractions that follow it, but not past the first use of its result. A back end may ignore this |
    | `serrate.recomputed` | op | It makes a value again, to [save memory](memory.md#checkpoints). The attribute keeps `--cse` from merging the two |
    | `serrate.updates` | result | The number of the argument that it replaces, or `"zeros"`. If it differs from that only in the rows of some ids, [just those are computed](routing.md#updating-a-table) |
    | `serrate.rule` | op, function | A [rule as text](rules.md), such as `"mk,kn->mn"` |
    | `serrate.host_op` | call | Numbers an [opaque op](pytorch.md#opaque-ops), which its front end runs. The call's last operands are the sizes of its results, with -1 for one that depends on data |
    | `serrate.target` | module | [What the back end can run](embedding.md#the-target), and at what cost |
    | `serrate.local_of` | function | After propagation, the function that this is a copy of, for shards |
    | `serrate.shardings` | op | After propagation, one sharding per result (`unit` for a scalar) |
    | `serrate.strategy` | op | After propagation, how an op that is split is to run |
    | `serrate.global_type` | argument, result | After partitioning, the type of the whole tensor |
    | `serrate.size_of` | argument | After partitioning, the global size of `[argument, dimension]` |
    | `serrate.value` | argument | The [constant](importing.md#constants) that it was lifted from, whole |
    | `serrate.bounded` | `arith.minsi` | Its second operand is a bound, which plans take for the result. With a number `n`, they expect the bound divided by `n`. It is on counts of [tokens](padding.md) and of [routed](routing.md) entries |
    | `serrate.in_bounds` | A gather, a scatter or a `segment_reduce` of a device's program | Its indices are in range for any input, and its offsets rise from 0 to the number of values, so a back end need not test them. The partitioner sets it on what it has computed itself |
    | `serrate.stage` | module | `normalized`, `inferred`, `propagated` or `partitioned` |
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::tensor::TensorDialect",
  ];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

class Serrate_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::serrate";
}

// Each is named as its op is, and as `serrate.target` lists it.
def Serrate_CollectiveKind : Serrate_Enum<"CollectiveKind", "collective", [
  I32EnumAttrCase<"AllReduce", 0, "all_reduce">,
  I32EnumAttrCase<"ReduceScatter", 1, "reduce_scatter">,
  I32EnumAttrCase<"AllGather", 2, "all_gather">,
  I32EnumAttrCase<"AllToAll", 3, "all_to_all">,
  I32EnumAttrCase<"Permute", 4, "permute">,
  I32EnumAttrCase<"Exchange", 5, "exchange">,
  I32EnumAttrCase<"Route", 6, "route">,
]> {
  let genSpecializedAttr = 0;
}

def Serrate_Combiner : Serrate_Enum<"Combiner", "way to combine values", [
  I32EnumAttrCase<"Sum", 0, "sum">,
  I32EnumAttrCase<"Avg", 1, "avg">,
  I32EnumAttrCase<"Max", 2, "max">,
  I32EnumAttrCase<"Min", 3, "min">,
  I32EnumAttrCase<"Product", 4, "product">,
  I32EnumAttrCase<"MaxNum", 5, "maxnum">,
  I32EnumAttrCase<"MinNum", 6, "minnum">,
  I32EnumAttrCase<"UMax", 7, "umax">,
  I32EnumAttrCase<"UMin", 8, "umin">,
  I32EnumAttrCase<"And", 9, "and">,
  I32EnumAttrCase<"Or", 10, "or">,
  I32EnumAttrCase<"Xor", 11, "xor">,
]>;

def Serrate_CumsumKind : Serrate_Enum<"CumsumKind", "kind of prefix sum", [
  I32EnumAttrCase<"Complete", 0, "complete">,
  I32EnumAttrCase<"Inclusive", 1, "inclusive">,
  I32EnumAttrCase<"Exclusive", 2, "exclusive">,
]>;

def Serrate_SegmentKind : Serrate_Enum<"SegmentKind", "reduction of a row", [
  I32EnumAttrCase<"Sum", 0, "sum">,
  I32EnumAttrCase<"Max", 1, "max">,
  I32EnumAttrCase<"Min", 2, "min">,
  I32EnumAttrCase<"Mean", 3, "mean">,
]>;

def Serrate_Direction : Serrate_Enum<"Direction", "way that shardings pass", [
  I32EnumAttrCase<"None", 0, "none">,
  I32EnumAttrCase<"Forward", 1, "forward">,
  I32EnumAttrCase<"Backward", 2, "backward">,
]>;

class Serrate_Attr<string name, string keyword>
    : AttrDef<Serrate_Dialect, name> {
  let mnemonic = keyword;
  let hasCustomAssemblyFormat = 1;
}

def Serrate_AxisAttr : Serrate_Attr<"Axis", "axis"> {
  let summary = "A mesh axis, or a part of one";
  let description = [{
    `model` is a whole axis. `model:(2)4` is the part of size 4 that follows a
    major part of size 2: a device's coordinate on it is its coordinate on
    `model`, divided by `size(model) / 8`, modulo 4.
  }];
  let parameters = (ins
    AttrParameter<"::mlir::StringAttr", "the axis's name in the mesh">:$name,
    AttrParameter<"int64_t", "the size of the parts before this one">:$preSize,
    AttrParameter<"int64_t", "the part's size; 0 for the whole axis">:$size
  );
}

def Serrate_SplitAttr : Serrate_Attr<"Split", "split"> {
  let summary = "How one dimension is split";
  let description = [{
    | Syntax | Meaning |
    | --- | --- |
    | `{}` | Every device has the whole dimension |
    | `?` or `{?}` | Left to propagation |
    | `{data, model}` | Split by `data`, then each piece by `model`. Of n entries split k ways, piece i is `[i*c, min(n, (i+1)*c))` with `c = ceil(n/k)` |
    | `{data, ?}` | *Open*: split by `data`, and by any minor axes that propagation adds |
    | `{data}p1` | With a *priority*. Lower numbers spread first, and the default is 0 |
    | `{model = 2, data}` | Coordinate 2 of `model` is the *owner*: it gets all, and the other pieces are empty. Axes with owners come first |
    | `{data} by j0` | Cut where the rows of the jagged cut `j0` are cut |
    | `{data} fenceposts` | n + 1 entries cut as n rows; each shard has both its ends |
  }];
  let parameters = (ins
    ArrayRefParameter<"AxisAttr", "major to minor">:$axes,
    AttrParameter<"::mlir::StringAttr", "the jagged cut, or null">:$rows,
    "bool":$fenceposts,
    AttrParameter<"bool", "whether propagation may add axes">:$undecided,
    "int32_t":$priority,
    ArrayRefParameter<"int32_t", "a coordinate for each of the first axes">:$owners
  );
  let skipDefaultBuilders = 1;
  let builders = [
    AttrBuilder<(ins "::llvm::ArrayRef<AxisAttr>":$axes,
                     "::mlir::StringAttr":$rows, "bool":$fenceposts,
                     "bool":$undecided, CArg<"int32_t", "0">:$priority,
                     CArg<"::llvm::ArrayRef<int32_t>", "{}">:$owners), [{
      return $_get($_ctxt, axes, rows, fenceposts, undecided, priority, owners);
    }]>];
}

def Serrate_ShardingAttr : Serrate_Attr<"Sharding", "sharding"> {
  let summary = "How a tensor is spread over a mesh";
  let description = [{
    One split per dimension. Axes that appear nowhere hold replicas.

    With `partial`, the tensor is the combination of the shards along those
    axes: `sum`, `avg` (unweighted), `max`, `min` or `product`. `max` and `min`
    are signed and propagate NaN. Reductions may also leave `maxnum`, `minnum`,
    `umax`, `umin`, `and`, `or` or `xor` pending, each with its `arith` meaning.

    With `local`, which names the axes of the last dimension, each shard lacks
    the sum of the last entries of the shards before it.

    Propagation never splits the tensor by a `replicated` axis. The shardings
    that it writes have no open dimensions, priorities or `replicated` axes.

    ```mlir
    #serrate.sharding<@mesh, [{data, ?}, ?], replicated {model}>
    #serrate.sharding<@mesh, [{data}, ?], partial sum {model}>
    #serrate.sharding<@mesh, [{data} fenceposts], local {data}>
    ```
  }];
  let parameters = (ins
    "::mlir::FlatSymbolRefAttr":$mesh,
    ArrayRefParameter<"SplitAttr", "one per dimension">:$dims,
    "Combiner":$combiner,
    ArrayRefParameter<"AxisAttr", "axes of a pending reduction">:$partial,
    ArrayRefParameter<"AxisAttr", "axes of a pending prefix sum">:$local,
    ArrayRefParameter<"AxisAttr", "axes that never split it">:$replicated
  );
  let skipDefaultBuilders = 1;
  let builders = [
    AttrBuilder<(ins "::mlir::FlatSymbolRefAttr":$mesh,
                     "::llvm::ArrayRef<SplitAttr>":$dims, "Combiner":$combiner,
                     "::llvm::ArrayRef<AxisAttr>":$partial,
                     "::llvm::ArrayRef<AxisAttr>":$local,
                     CArg<"::llvm::ArrayRef<AxisAttr>", "{}">:$replicated), [{
      return $_get($_ctxt, mesh, dims, combiner, partial, local, replicated);
    }]>];
}

def Serrate_StrategyAttr : Serrate_Attr<"Strategy", "strategy"> {
  let summary = "How an op runs on a mesh";
  let description = [{
    One of the strategies that the op's rule offers, and one split for each of
    the rule's factors. With `plain`, each device runs the op on its shards.
    Unlike a sharding, a strategy may give one axis to two factors.

    ```mlir
    #serrate.strategy<plain, [{data}, {}, {model} ]>
    #serrate.strategy<carry, [{}, {model} ]>
    ```
  }];
  let parameters = (ins
    "::mlir::StringAttr":$kind,
    ArrayRefParameter<"SplitAttr", "one per factor">:$factors
  );
}

def Serrate_PlacementAttr : Serrate_Attr<"Placement", "placement"> {
  let summary = "What one mesh axis does, in DTensor's notation";
  let description = [{
    `Shard(dim=0)`, `Shard(0)` or `S(0)`; `Replicate()` or `R`; `Partial(sum)`,
    `Partial()` or `P(sum)`; `_StridedShard(dim=0, sf=2)`, which shards after
    later axes whose sizes multiply to `sf`. Negative dimensions count from the
    end. `On(2)` puts the whole tensor at coordinate 2, and leaves the first
    dimension of the other shards empty. Letter case does not matter.
  }];
  let parameters = (ins
    AttrParameter<"std::optional<int64_t>", "the sharded dimension">:$dim,
    "int64_t":$splitFactor,
    AttrParameter<"std::optional<Combiner>", "what is pending">:$partial,
    AttrParameter<"std::optional<int32_t>", "the coordinate of `On`">:$owner
  );
}

def Serrate_PlacementsAttr : Serrate_Attr<"Placements", "placements"> {
  let summary = "A sharding as one DTensor placement per mesh axis";
  let description = [{
    Accepted wherever a sharding is, and normalised to one.

    ```mlir
    #serrate.placements<@mesh, [Shard(dim=0), Partial(sum)]>
    ```
  }];
  let parameters = (ins
    "::mlir::FlatSymbolRefAttr":$mesh,
    ArrayRefParameter<"PlacementAttr", "one per mesh axis">:$placements
  );
}

def Serrate_SpecAttr : Serrate_Attr<"Spec", "spec"> {
  let summary = "A sharding as JAX's PartitionSpec or Paddle's dims_mapping";
  let description = [{
    Accepted wherever a sharding is, and normalised to one. A `PartitionSpec`
    names its axes, and leaves whole the dimensions that it does not list. A
    `dims_mapping` numbers them, with -1 for none. Either may also be written
    inside `#serrate.placements` or `#serrate.sharding`.

    ```mlir
    #serrate.spec<@mesh, PartitionSpec("data", None, unreduced={"model"})>
    #serrate.spec<@mesh, dims_mapping=[0, -1], partial(sum)=[1]>
    ```
  }];
  let parameters = (ins
    "::mlir::FlatSymbolRefAttr":$mesh,
    AttrParameter<"bool", "whether the axes are numbers, not names">:$isMapping,
    ArrayRefParameter<"::mlir::ArrayAttr",
                      "each dimension's axes; null if undecided">:$dims,
    "Combiner":$combiner,
    AttrParameter<"::mlir::ArrayAttr", "axes of a pending reduction">:$partial
  );
}

def Serrate_AnySharding : AnyAttrOf<[
  Serrate_ShardingAttr, Serrate_PlacementsAttr, Serrate_SpecAttr]>;
def Serrate_Axes : TypedArrayAttrBase<Serrate_AxisAttr, "mesh axes">;
def Serrate_Splits : TypedArrayAttrBase<Serrate_SplitAttr, "splits">;

class Serrate_Op<string mnemonic, list<Trait> traits = []>
    : Op<Serrate_Dialect, mnemonic, traits>;

#endif // SERRATE_IR_ATTRIBUTES_TD
