//===- LookupOps.td - Sorts, searches and bags -------------*- tablegen -*-===//

#ifndef SERRATE_IR_LOOKUPOPS_TD
#define SERRATE_IR_LOOKUPOPS_TD

include "serrate/IR/JaggedOps.td"

def Serrate_Ordered : RankedTensorOf<[F16, BF16, F32, F64, I8, I16, I32, I64, Index]>;
def Serrate_Numbers
    : RankedTensorOf<[F16, BF16, F32, F64, AnySignlessIntegerOrIndex]>;
def Serrate_IndexVector : 1DTensorOf<[AnySignlessIntegerOrIndex]>;
def Serrate_OffsetVector : 1DTensorOf<[I32, I64]>;

class Serrate_LookupOp<string mnemonic, list<Trait> traits = []>
    : Serrate_Op<mnemonic, traits # [NoMemoryEffect, Serrate_Reify]> {
  let hasVerifier = 1;
}

def Serrate_SortOp : Serrate_LookupOp<"sort"> {
  let summary = "Sorts along one dimension";
  let description = [{
    Gives the sorted entries, and the position that each came from. Equal entries
    keep their order, also when `descending`. Integers are signed, the two zeros
    are equal, and NaNs are the largest. With `first`, only so many entries are
    given; it is a run-time error if there are fewer.

    ```mlir
    %best, %order = serrate.sort %x along 1 descending first %k
        : tensor<8x16xf32> -> tensor<8x2xf32>, tensor<8x2xi64>
    ```
  }];
  let arguments = (ins Serrate_Ordered:$input, I64Attr:$dim, UnitAttr:$descending,
                       Optional<Index>:$first);
  let results = (outs Serrate_Ordered:$sorted, RankedTensorOf<[I64]>:$order);
  let assemblyFormat = [{
    $input `along` $dim (`descending` $descending^)? (`first` $first^)? attr-dict
    `:` type($input) `->` type($sorted) `,` type($order)
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "unsigned":$dim,
      CArg<"bool", "false">:$descending, CArg<"::mlir::Value", "{}">:$first)>];
}

def Serrate_SearchOp : Serrate_LookupOp<"search",
    [AllElementTypesMatch<["bounds", "values"]>]> {
  let summary = "Finds where values belong among sorted bounds";
  let description = [{
    For each value, the number of bounds that are less, or with `right` not
    greater, by a binary search along the bounds' last dimension. Any dimensions
    before that are also the values', which then have one more. A NaN among the
    values comes last. One among bounds that are split is a run-time error.

    ```mlir
    %places = serrate.search %bounds for %values right
        : tensor<9xf32>, tensor<4x5xf32> -> tensor<4x5xi64>
    ```
  }];
  let arguments = (ins Serrate_Ordered:$bounds, Serrate_Ordered:$values,
                       UnitAttr:$right);
  let results = (outs RankedTensorOf<[I64]>:$result);
  let assemblyFormat = [{
    $bounds `for` $values (`right` $right^)? attr-dict
    `:` type($bounds) `,` type($values) `->` type($result)
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$bounds, "::mlir::Value":$values,
                                 "bool":$right)>];
}

def Serrate_RepeatRowsOp : Serrate_LookupOp<"repeat_rows",
    [AllElementTypesMatch<["input", "result"]>, AllRanksMatch<["input", "result"]>]> {
  let summary = "Gives each value the entry of its jagged row";
  let description = [{
    With offsets `[0, 3, 3, 5]`, `[a, b, c]` gives `[a, a, a, c, c]`. Entries in
    no row are zero. It is the gradient of a `segment_reduce` that sums.

    ```mlir
    %tokens = serrate.repeat_rows %means offsets [%offsets] total %n
        : tensor<32x8xf32>, tensor<33xi32> -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Serrate_Numbers:$input, Serrate_OffsetVector:$offsets,
                       Index:$total);
  let results = (outs Serrate_Numbers:$result);
  let assemblyFormat = [{
    $input `offsets` ` ` `[` $offsets `]` `total` $total attr-dict
    `:` type($input) `,` type($offsets) `->` type($result)
  }];
}

def Serrate_PoolOp : Serrate_LookupOp<"pool", [AllRanksMatch<["table", "result"]>]> {
  let summary = "Sums a table's rows for each bag of ids";
  let description = [{
    Bag `b` has the ids from `offsets[b]` up to `offsets[b + 1]`. Each row is
    multiplied by its id's weight, if there are any. An id out of range adds
    nothing. The weights have the result's type, which may be a wider float than
    the table's.

    ```mlir
    %bags = serrate.pool %table[%ids] offsets [%offsets]
        : tensor<100x8xf32>, tensor<?xi64>, tensor<33xi64> -> tensor<32x8xf32>
    ```
  }];
  let arguments = (ins Serrate_Numbers:$table, Serrate_IndexVector:$ids,
                       Serrate_OffsetVector:$offsets,
                       Optional<Serrate_Numbers>:$weights);
  let results = (outs Serrate_Numbers:$result);
  let assemblyFormat = [{
    $table `[` $ids `]` `offsets` ` ` `[` $offsets `]` (`weights` $weights^)? attr-dict
    `:` type($table) `,` type($ids) `,` type($offsets) (`,` type($weights)^)?
    `->` type($result)
  }];
}

def Serrate_UnpoolOp : Serrate_LookupOp<"unpool", [AllTypesMatch<["table", "result"]>,
    AllRanksMatch<["table", "bags"]>, AllElementTypesMatch<["table", "bags"]>]> {
  let summary = "Adds each bag's entry to the table's rows of its ids";
  let description = [{
    The reverse of `serrate.pool`, and so its gradient.

    ```mlir
    %sums = serrate.unpool %bags into %table[%ids] offsets [%offsets]
        : tensor<32x8xf32> into tensor<100x8xf32>, tensor<?xi64>, tensor<33xi64>
    ```
  }];
  let arguments = (ins Serrate_Numbers:$table, Serrate_IndexVector:$ids,
                       Serrate_OffsetVector:$offsets, Serrate_Numbers:$bags,
                       Optional<Serrate_Numbers>:$weights);
  let results = (outs Serrate_Numbers:$result);
  let assemblyFormat = [{
    $bags `into` $table `[` $ids `]` `offsets` ` ` `[` $offsets `]`
    (`weights` $weights^)? attr-dict `:` type($bags) `into` type($table) `,`
    type($ids) `,` type($offsets) (`,` type($weights)^)?
  }];
}

#endif // SERRATE_IR_LOOKUPOPS_TD
