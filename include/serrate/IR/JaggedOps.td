//===- JaggedOps.td - Ops on values and offsets ------------*- tablegen -*-===//

#ifndef SERRATE_IR_JAGGEDOPS_TD
#define SERRATE_IR_JAGGEDOPS_TD

include "serrate/IR/TensorOps.td"

def Serrate_Offsets : TensorOf<[I32, I64]>;

def Serrate_RowsOp : Serrate_SameTypeOp<"rows"> {
  let summary = "Names the jagged cut of some offsets";
  let description = [{
    The identity on values. From here on, `{axes} by j0` cuts a dimension where
    these offsets' rows are cut. With `within`, those rows are themselves cut by
    another name.

    ```mlir
    %named = serrate.rows "j0" %offsets : tensor<33xi32>
    ```
  }];
  let arguments = (ins StrAttr:$name, Serrate_Offsets:$input,
                       OptionalAttr<StrAttr>:$within);
  let assemblyFormat =
    "$name (`within` $within^)? $input attr-dict `:` type($input)";
}

def Serrate_CumsumOp : Serrate_ShapedOp<"cumsum", [AttrSizedOperandSegments]> {
  let summary = "Prefix sums along the last dimension";
  let description = [{
    Of `[3, 0, 2]`, `complete` is `[0, 3, 3, 5]`, `inclusive` is `[3, 3, 5]` and
    `exclusive` is `[0, 3, 3]`. The operand has rank 1 or 2, and each row starts
    again at zero. A sum that overflows its type is a run-time error.

    In partitioned programs, `after` holds for each row the sum of the earlier
    shards and `at` the shard's global position. They leave the result as it is,
    and make the overflow check and its message those of the whole tensor.

    ```mlir
    %offsets = serrate.cumsum complete %lengths : tensor<32xi32> -> tensor<33xi32>
    ```
  }];
  let arguments = (ins Serrate_CumsumKind:$kind, Serrate_Offsets:$input,
                       Optional<RankedTensorOf<[I64]>>:$bases,
                       Variadic<Index>:$origin);
  let assemblyFormat = [{
    $kind $input (`after` $bases^ `at` ` ` `[` $origin `]`)? attr-dict
    `:` type($input) (`,` type($bases)^)? `->` type($result)
  }];
}

def Serrate_JaggedToPaddedOp : Serrate_ShapedOp<"jagged_to_padded", [
    AttrSizedOperandSegments,
    TypesMatchWith<"the padding has the values' element type", "values",
                   "padding", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Lays jagged rows out as a dense tensor";
  let description = [{
    `result[b, j] = values[offsets[b] + j]` where row `b` has an entry `j`, and
    `padding` elsewhere. A row longer than the width loses its end. There are
    one to five levels, outermost first, each with its offsets and its width;
    the entries of one level are the rows of the next. Values have any number
    of trailing dimensions.

    Offsets that decrease, are negative or pass the end of what they index are
    run-time errors, here and in every other jagged op.

    ```mlir
    %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [12] padding %zero
        : tensor<?x8xf32>, tensor<33xi32> -> tensor<32x12x8xf32>
    ```
  }];
  let arguments = (ins AnyTensor:$values, Variadic<Serrate_Offsets>:$offsets,
                       Variadic<Index>:$widths,
                       DenseI64ArrayAttr:$static_widths, AnyType:$padding);
  let assemblyFormat = [{
    $values `offsets` ` ` `[` $offsets `]`
    `widths` custom<DynamicIndexList>($widths, $static_widths)
    `padding` $padding attr-dict
    `:` type($values) `,` type($offsets) `->` type($result)
  }];
  let extraDeclarations = [{
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedWidths();
  }];
}

// A jagged result has `total` values, or as many as its last offset says.
defvar Serrate_Total = (ins Optional<Index>:$total,
                            OptionalAttr<I64Attr>:$static_total);
defvar Serrate_TotalFormat =
    "``custom<OptionalSize>(\"\\\"total\\\"\", $total, $static_total)";
defvar Serrate_TotalMethod = [{
  /// Null if the op has no `total`.
  ::mlir::OpFoldResult getMixedTotal() {
    return getTotal() ? ::mlir::OpFoldResult(getTotal()) : getStaticTotalAttr();
  }
}];

defvar Serrate_Width = (ins Optional<Index>:$width,
                            OptionalAttr<I64Attr>:$static_width);
defvar Serrate_WidthFormat =
    "``custom<OptionalSize>(\"\\\"width\\\"\", $width, $static_width)";
defvar Serrate_WidthMethod = [{
  /// Null if the op has no `width`.
  ::mlir::OpFoldResult getMixedWidth() {
    return getWidth() ? ::mlir::OpFoldResult(getWidth()) : getStaticWidthAttr();
  }
}];

def Serrate_PaddedToJaggedOp
    : Serrate_ShapedOp<"padded_to_jagged", [AttrSizedOperandSegments]> {
  let summary = "Packs the rows of a dense tensor";
  let description = [{
    The reverse of `serrate.jagged_to_padded`. The result has `total` entries,
    or without it as many as the last offset says. Entries with no source, in no
    row or past the width, are zero.

    ```mlir
    %jagged = serrate.padded_to_jagged %padded offsets [%offsets] total 160
        : tensor<32x12x8xf32>, tensor<33xi32> -> tensor<160x8xf32>
    ```
  }];
  let arguments = !con((ins AnyTensor:$padded,
                            Variadic<Serrate_Offsets>:$offsets), Serrate_Total);
  let assemblyFormat = !strconcat("$padded `offsets` ` ` `[` $offsets `]`",
    Serrate_TotalFormat,
    "attr-dict `:` type($padded) `,` type($offsets) `->` type($result)");
  let extraDeclarations = Serrate_TotalMethod;
}

def Serrate_SegmentReduceOp : Serrate_ShapedOp<"segment_reduce"> {
  let summary = "Reduces each jagged row";
  let description = [{
    `sum`, `max`, `min` or `mean` of each row, or with `width` of its first
    entries. An empty row gives zero for `sum` and `mean`, and for `max` and
    `min` the lowest and highest value (an infinity for floats). Integers are
    signed, and their mean is rounded toward zero.

    ```mlir
    %bags = serrate.segment_reduce sum %values offsets [%offsets]
        : tensor<?x8xf32>, tensor<33xi32> -> tensor<32x8xf32>
    ```
  }];
  let arguments = !con((ins Serrate_SegmentKind:$kind, AnyTensor:$values,
                            Serrate_Offsets:$offsets), Serrate_Width);
  let assemblyFormat = !strconcat("$kind $values `offsets` ` ` `[` $offsets `]`",
    Serrate_WidthFormat,
    "attr-dict `:` type($values) `,` type($offsets) `->` type($result)");
  let extraDeclarations = Serrate_WidthMethod;
}

def Serrate_PositionsOp : Serrate_ShapedOp<"positions"> {
  let summary = "Each value's position within its row";
  let description = [{
    Offsets `[0, 3, 3, 5]` give `[0, 1, 2, 0, 1]`. Entries in no row are zero.

    ```mlir
    %positions = serrate.positions offsets [%offsets] total 160
        : tensor<33xi32> -> tensor<160xi32>
    ```
  }];
  let arguments = !con((ins Serrate_Offsets:$offsets), Serrate_Total);
  let assemblyFormat = !strconcat("`offsets` ` ` `[` $offsets `]`", Serrate_TotalFormat,
    "attr-dict `:` type($offsets) `->` type($result)");
  let extraDeclarations = Serrate_TotalMethod;
}

def Serrate_JaggedSelectOp
    : Serrate_ShapedOp<"jagged_select", [AttrSizedOperandSegments]> {
  let summary = "Copies rows, or parts of rows, to new offsets";
  let description = [{
    Fills the rows that `into` describes:
    `result[into[b] + j] = values[offsets[rows[b]] + starts[b] + j]`.
    Without `rows`, row `b` comes from row `b`; without `starts`, from its
    beginning. An entry is zero if its source is outside that row, or if `j` is
    not below `width`. An entry of `rows` that names no row is a run-time error.
    Offsets, `rows` and `starts` have one element type.

    This selects rows, and with `starts` it splits each row.

    ```mlir
    %picked = serrate.jagged_select %values offsets [%offsets] into [%picked_offsets] rows %ids
        : tensor<?x8xf32>, tensor<33xi32>, tensor<5xi32> rows tensor<4xi32> -> tensor<?x8xf32>
    ```
  }];
  let arguments = !con((ins AnyTensor:$values, Serrate_Offsets:$offsets,
                            Serrate_Offsets:$into,
                            Optional<Serrate_Offsets>:$rows,
                            Optional<Serrate_Offsets>:$starts),
                       Serrate_Width, Serrate_Total);
  let assemblyFormat = !strconcat([{
    $values `offsets` ` ` `[` $offsets `]` `into` ` ` `[` $into `]`
    (`rows` $rows^)? (`starts` $starts^)?
  }], Serrate_WidthFormat, Serrate_TotalFormat, [{
    attr-dict `:` type($values) `,` type($offsets) `,` type($into)
    (`rows` type($rows)^)? (`starts` type($starts)^)? `->` type($result)
  }]);
  let extraDeclarations = !strconcat(Serrate_WidthMethod, Serrate_TotalMethod);
}

def Serrate_JaggedConcatOp : Serrate_ShapedOp<"jagged_concat"> {
  let summary = "Joins two jagged tensors row by row";
  let description = [{
    Row `b` of the result is row `b` of `first`, then row `b` of `second`.
    `into` holds the result's offsets: the complete cumsum of the summed
    lengths. Anything else is a run-time error.

    ```mlir
    %joined = serrate.jagged_concat %a offsets [%a_offsets] with %b offsets [%b_offsets] into [%offsets]
        : tensor<?x8xf32>, tensor<33xi32>, tensor<?x8xf32>, tensor<33xi32>, tensor<33xi32> -> tensor<?x8xf32>
    ```
  }];
  let arguments = !con((ins AnyTensor:$first, Serrate_Offsets:$first_offsets,
                            AnyTensor:$second, Serrate_Offsets:$second_offsets,
                            Serrate_Offsets:$into), Serrate_Total);
  let assemblyFormat = !strconcat([{
    $first `offsets` ` ` `[` $first_offsets `]`
    `with` $second `offsets` ` ` `[` $second_offsets `]`
    `into` ` ` `[` $into `]`
  }], Serrate_TotalFormat, [{
    attr-dict `:` type($first) `,` type($first_offsets) `,` type($second) `,`
    type($second_offsets) `,` type($into) `->` type($result)
  }]);
  let extraDeclarations = Serrate_TotalMethod;
}

#endif // SERRATE_IR_JAGGEDOPS_TD
