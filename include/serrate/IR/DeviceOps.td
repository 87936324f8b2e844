//===- DeviceOps.td - Ops of partitioned programs ----------*- tablegen -*-===//

#ifndef SERRATE_IR_DEVICEOPS_TD
#define SERRATE_IR_DEVICEOPS_TD

include "serrate/IR/TensorOps.td"

def Serrate_CoordinateOp : Serrate_Op<"coordinate", [Pure, Serrate_UsesMesh]> {
  let summary = "This device's index along some axes";
  let description = [{
    The first axis is the major one.

    ```mlir
    %index = serrate.coordinate on @mesh {data, model}
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$mesh, Serrate_Axes:$axes);
  let results = (outs Index:$result);
  let assemblyFormat = "`on` $mesh custom<Axes>($axes) attr-dict";
  let hasFolder = 1;
}

def Serrate_Windows : TypedArrayAttrBase<DenseI64ArrayAttr, "windows">;
def Serrate_Counts : AnyTypeOf<[1DTensorOf<[I64]>, MemRefRankOf<[I64], [1]>],
                               "1D tensor or memref of i64">;

def Serrate_ShardRangeOp
    : Serrate_Op<"shard_range", [Pure, AttrSizedOperandSegments,
                                 Serrate_UsesMesh]> {
  let summary = "This device's range of a dimension";
  let description = [{
    Gives the first index and the length of this device's part of a dimension
    of `size` entries. A *cut* is a split, as in a sharding, followed by:

    - `counts %c : type`, if it is `by` rows: the number of rows in each piece.
      The last piece runs to the end.
    - `window [rows, scale, offset, halo, divisor]`, to follow the chunks of
      another dimension, of `rows` entries. Its chunk `[b, e)` stands for the
      indices from `b * scale + offset` up to `e * scale + offset + halo`, both
      divided by `divisor`, rounded up and clipped to the dimension. With a
      negative scale it stands for the span of `i * scale + offset`. An empty
      chunk stays empty.

    ```mlir
    %begin, %length = serrate.shard_range on @mesh size %n cut [{data} fenceposts]
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$mesh, Index:$size,
                       Serrate_Splits:$splits, Serrate_Windows:$static_windows,
                       Variadic<Index>:$windows,
                       Variadic<Serrate_Counts>:$counts);
  let results = (outs Index:$begin, Index:$length);
  let assemblyFormat = [{
    `on` $mesh `size` $size `cut`
    custom<Cuts>($splits, $static_windows, $windows, $counts, type($counts))
    attr-dict
  }];
  let builders = [OpBuilder<(ins "const Mesh &":$mesh, "::mlir::Value":$size,
                                 "const DimCut &":$cut)>];
  let extraClassDeclaration = "DimCut getCut();";
  let hasVerifier = 1;
}

def Serrate_CheckOffsetsOp : Serrate_Op<"check_offsets"> {
  let summary = "Fails if a shard of offsets is invalid";
  let description = [{
    A run-time error if an entry plus `base` is negative, less than the one
    before it, or greater than `limit`. The message counts entries from
    `origin`.

    ```mlir
    serrate.check_offsets %offsets after %base at %origin limit %total : tensor<5xi32>
    ```
  }];
  let arguments = (ins RankedTensorOf<[I32, I64], [HasAnyRankOfPred<[1]>]>:$offsets,
                       I64:$base, Index:$origin, Optional<Index>:$limit);
  let assemblyFormat = [{
    $offsets `after` $base `at` $origin (`limit` $limit^)? attr-dict
    `:` type($offsets)
  }];
}

def Serrate_CollectiveOpInterface : OpInterface<"CollectiveOpInterface"> {
  let cppNamespace = "::serrate";
  let description = [{
    Communication. Every device runs the same collectives in the same order,
    even if its shard is empty.
  }];
  let methods = [
    InterfaceMethod<"The mesh.", "::mlir::FlatSymbolRefAttr", "getMeshAttr">,
    InterfaceMethod<"The axes along which devices take part together.",
                    "::llvm::SmallVector<::serrate::Axis>", "getGroup">,
    InterfaceMethod<"Why the collective is there, or null.",
                    "::mlir::StringAttr", "getReasonAttr">,
    InterfaceMethod<"Which collective it is. A switch on this has no default.",
                    "::serrate::CollectiveKind", "getKind">,
    InterfaceMethod<[{
        The tensors that its traffic is proportional to: the operands, or the
        result if that is the larger.
      }], "::mlir::ValueRange", "getPayload">,
    InterfaceMethod<"Whether all devices of the group get the same results.",
                    "bool", "hasSharedResults">,
  ];
}

def Serrate_Network : Resource<"::serrate::NetworkResource">;

// Bufferization leaves a collective as it is, but on contiguous memrefs.
def Serrate_Payload : AnyTypeOf<[AnyRankedTensor, AnyMemRef],
                                "ranked tensor or memref", "::mlir::ShapedType">;

// No method of the interface has a default, so a new collective that leaves one
// out does not link.
class Serrate_Collective<string mnemonic, list<Trait> traits = []>
    : Serrate_Op<mnemonic, traits # [
        MemoryEffects<[MemWrite<Serrate_Network>]>, Serrate_UsesMesh,
        DeclareOpInterfaceMethods<Serrate_CollectiveOpInterface>]> {
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

// `sizes` holds the dynamic sizes of the result.
class Serrate_SizedCollective<string mnemonic, dag ownArguments, string format,
                              list<Trait> traits = []>
    : Serrate_Collective<mnemonic, traits # [
        AllElementTypesMatch<["input", "result"]>,
        AllRanksMatch<["input", "result"]>, Serrate_Reify]> {
  let arguments = !con((ins Arg<Serrate_Payload, "", [MemRead]>:$input,
                            FlatSymbolRefAttr:$mesh),
                       ownArguments,
                       (ins Variadic<Index>:$sizes, OptionalAttr<StrAttr>:$reason));
  let results = (outs Res<Serrate_Payload, "", [MemAlloc]>:$result);
  let assemblyFormat = format # [{
    (`sizes` ` ` `[` $sizes^ `]`)? attr-dict `:` type($input) `->` type($result)
  }];
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::reifyResultShapes(
        ::mlir::OpBuilder &builder, ::mlir::ReifiedRankedShapedTypeDims &shapes) {
      shapes.push_back(
          ::mlir::getMixedValues(getType().getShape(), getSizes(), builder));
      return ::mlir::success();
    }
  }];
}

def Serrate_AllReduceOp : Serrate_Collective<"all_reduce", [Serrate_Reify,
    RangedTypesMatchWith<"results have the operands' types", "inputs",
                         "outputs", "$_self">]> {
  let summary = "Combines tensors across a group";
  let description = [{
    Each device gets the combination of its group's operands. Several tensors of
    one element type travel together.

    ```mlir
    %sum = serrate.all_reduce sum %x on @mesh {model} : tensor<8x16xf32>
    ```
  }];
  let arguments = (ins Arg<Variadic<Serrate_Payload>, "", [MemRead]>:$inputs,
                       FlatSymbolRefAttr:$mesh, Serrate_Axes:$axes,
                       Serrate_Combiner:$combiner, OptionalAttr<StrAttr>:$reason);
  let results = (outs Res<Variadic<Serrate_Payload>, "", [MemAlloc]>:$outputs);
  let assemblyFormat = [{
    $combiner $inputs `on` $mesh custom<Axes>($axes) attr-dict `:` type($inputs)
  }];
}

def Serrate_ReduceScatterOp : Serrate_SizedCollective<"reduce_scatter",
    (ins Serrate_Axes:$axes, Serrate_Combiner:$combiner, I64Attr:$dim),
    "$combiner $input `on` $mesh custom<Axes>($axes) `dim` $dim"> {
  let summary = "Combines a tensor across a group, and splits it";
  let description = [{
    Each device gets its chunk of `dim` of the combination.

    ```mlir
    %part = serrate.reduce_scatter sum %x on @mesh {model} dim 1
        : tensor<8x16xf32> -> tensor<8x4xf32>
    ```
  }];
}

def Serrate_AllGatherOp : Serrate_SizedCollective<"all_gather",
    (ins Serrate_Axes:$axes, I64Attr:$dim),
    "$input `on` $mesh custom<Axes>($axes) `dim` $dim"> {
  let summary = "Joins the chunks of a dimension";
  let description = [{
    Each operand is its device's chunk of the result's `dim`. Here and in the
    other collectives, `sizes` gives the dynamic sizes of the result.

    ```mlir
    %whole = serrate.all_gather %x on @mesh {model} dim 1
        : tensor<8x16xf32> -> tensor<8x64xf32>
    ```
  }];
}

def Serrate_AllToAllOp : Serrate_SizedCollective<"all_to_all",
    (ins Serrate_Axes:$axes, I64Attr:$split_dim, I64Attr:$concat_dim),
    "$input `on` $mesh custom<Axes>($axes) `split` $split_dim `concat` $concat_dim"> {
  let summary = "Moves a split from one dimension to another";
  let description = [{
    Joins the chunks of the `concat` dimension, and keeps this device's chunk of
    the `split` dimension.

    ```mlir
    %moved = serrate.all_to_all %x on @mesh {model} split 1 concat 0
        : tensor<8x16xf32> -> tensor<32x4xf32>
    ```
  }];
}

def Serrate_PermuteOp : Serrate_SizedCollective<"permute",
    (ins Serrate_Axes:$from, Serrate_Axes:$to),
    "$input `on` $mesh `from` custom<Axes>($from) `to` custom<Axes>($to)"> {
  let summary = "Passes whole shards between devices";
  let description = [{
    `from` and `to` order the same axes. The device whose index over `from` is
    `i` sends its shard to the one whose index over `to` is `i`.

    ```mlir
    %passed = serrate.permute %x on @mesh from {data, model} to {model, data}
        : tensor<8x16xf32> -> tensor<8x16xf32>
    ```
  }];
}

def Serrate_ExchangeOp : Serrate_SizedCollective<"exchange",
    (ins Variadic<Index>:$shape, DenseI64ArrayAttr:$static_shape,
         Serrate_Splits:$from_splits, Serrate_Windows:$from_static_windows,
         Variadic<Index>:$from_windows,
         Arg<Variadic<Serrate_Counts>, "", [MemRead]>:$from_counts,
         Serrate_Splits:$to_splits, Serrate_Windows:$to_static_windows,
         Variadic<Index>:$to_windows,
         Arg<Variadic<Serrate_Counts>, "", [MemRead]>:$to_counts,
         OptionalAttr<Serrate_Axes>:$spread),
    [{
      $input `on` $mesh `shape` custom<DynamicIndexList>($shape, $static_shape)
      `from` custom<Cuts>($from_splits, $from_static_windows, $from_windows,
                          $from_counts, type($from_counts))
      `to` custom<Cuts>($to_splits, $to_static_windows, $to_windows,
                        $to_counts, type($to_counts))
      (`spread` custom<Axes>($spread)^)?
    }], [AttrSizedOperandSegments]> {
  let summary = "Gives each device the box it needs";
  let description = [{
    An all-to-all with varying sizes. `from` and `to` hold one cut per dimension
    of a tensor of the global `shape`; see `serrate.shard_range`. Each device
    receives only the elements that it lacks.

    Among replicas, the sender has the receiver's coordinates. Along the
    `spread` axes its index is instead the receiver's, plus the number of the
    receiver's piece of `from`, minus that of its own, which shares out the work.

    ```mlir
    %halo = serrate.exchange %x on @mesh shape [16, 16]
        from [{}, {data} ] to [{}, {data} window [14, 1, 0, 2, 1]]
        : tensor<16x8xf32> -> tensor<16x9xf32>
    ```
  }];
  let builders = [OpBuilder<(ins
    "::mlir::Type":$type, "::mlir::Value":$input, "const Mesh &":$mesh,
    "::llvm::ArrayRef<::mlir::OpFoldResult>":$shape,
    "::llvm::ArrayRef<DimCut>":$from, "::llvm::ArrayRef<DimCut>":$to,
    "::llvm::ArrayRef<Axis>":$spread, "::mlir::ValueRange":$sizes,
    "::mlir::StringAttr":$reason)>];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedShape();
    ::llvm::SmallVector<DimCut> getFrom();
    ::llvm::SmallVector<DimCut> getTo();
  }];
}

def Serrate_RouteOp : Serrate_Collective<"route", [Serrate_Reify]> {
  let summary = "Sends rows to devices that the data has chosen";
  let description = [{
    The operand's rows are in the order of their receivers, and `send` says how
    many go to each device of the group. The result's are in the order of their
    senders, and `receive` says how many come from each. With the counts swapped,
    a second route takes answers back. Several tensors of one element type travel
    together, each with counts of its own.

    ```mlir
    %asked = serrate.route %ids on @mesh {data} send %out : tensor<4xi64>
        receive %in : tensor<4xi64> sizes [%n] : tensor<64xi64> -> tensor<?xi64>
    ```
  }];
  // The tensors, the counts to send, those to receive, and the dynamic sizes.
  let arguments = (ins Arg<Variadic<AnyType>, "", [MemRead]>:$all_operands,
                       FlatSymbolRefAttr:$mesh, Serrate_Axes:$axes,
                       OptionalAttr<StrAttr>:$reason);
  let results = (outs Res<Variadic<Serrate_Payload>, "", [MemAlloc]>:$outputs);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    ::mlir::OperandRange getInputs() { return getList(0); }
    ::mlir::OperandRange getSent() { return getList(1); }
    ::mlir::OperandRange getReceived() { return getList(2); }
    ::mlir::OperandRange getSizes() {
      return getAllOperands().drop_front(size_t{3} * getNumResults());
    }
    /// All sizes of one result.
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedSizes(unsigned result);

  private:
    ::mlir::OperandRange getList(size_t number) {
      return getAllOperands().slice(number * getNumResults(), getNumResults());
    }
  }];
}

#endif // SERRATE_IR_DEVICEOPS_TD
