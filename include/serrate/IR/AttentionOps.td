//===- AttentionOps.td - Work on scores that are not stored *- tablegen -*-===//

#ifndef SERRATE_IR_ATTENTIONOPS_TD
#define SERRATE_IR_ATTENTIONOPS_TD

include "serrate/IR/JaggedOps.td"

def Serrate_FloatTensor : RankedTensorOf<[F16, BF16, F32, F64]>;

def Serrate_AttentionOp : Serrate_Op<"attention", [
    AttrSizedOperandSegments, NoMemoryEffect, SingleBlock, Serrate_Reify]> {
  let summary = "Attention, or its gradient, without a matrix of scores";
  let description = [{
    Each pair of `factors` gives a score for every query and key. The body takes
    those scores, and then an entry of each of `reads`. It yields a weight for
    each of `values`, whose weighted sums are the first results. A gradient has
    two pairs and three values.

    `letters` names the dimensions of these operands and of the results:

    | Letter | Dimension |
    | --- | --- |
    | `q`, `k` | The queries and the keys. The first of a pair of factors has `q`, and the second `k`. A value has one of them, and its result the other |
    | `d` | What a pair of factors sums over |
    | `e` | The columns of a value and of its result |
    | `_` | A dimension of size 1 |
    | `Q`, `K` | With `offsets`, as a first dimension: the queries or keys of all rows, end to end. The rows are `b` |
    | Any other from `a` to `z` | A batch, such as the heads. An operand that lacks it is the same all along it |

    The body may yield more, for results of their own, such as a bias's
    gradient. Every result is summed over the letters that it lacks, but one with
    queries and no keys takes a value that is the same for all keys, once.

    If `Q` or `K` is used, each row has only its own queries or keys, and is cut
    off at `width`. `q` or `k` is then a position in the row, in a dimension of
    that width. A result is zero outside the rows.

    With `skips`, a key's value need not be read where a mask makes its weight 0.

    ```mlir
    %out = serrate.attention "hqd,hkd,hke,qk->hqe" factors(%q, %k) values(%v) reads(%bias) {
    ^bb0(%score: f32, %b: f32):
      %logit = arith.addf %score, %b : f32
      %peak = serrate.across_keys max %logit : f32
      %shifted = arith.subf %logit, %peak : f32
      %power = math.exp %shifted : f32
      %total = serrate.across_keys sum %power : f32
      %weight = arith.divf %power, %total : f32
      serrate.weights %weight : f32
    } : (tensor<4x9x8xf32>, tensor<4x7x8xf32>, tensor<4x7x8xf32>, tensor<9x7xf32>) -> tensor<4x9x8xf32>
    ```
  }];
  let arguments = (ins StrAttr:$letters, Variadic<Serrate_FloatTensor>:$factors,
                       Variadic<Serrate_FloatTensor>:$values,
                       Variadic<AnyRankedTensor>:$reads,
                       Optional<RankedTensorOf<[I32, I64]>>:$offsets,
                       Optional<Index>:$width, UnitAttr:$skips);
  let results = (outs Variadic<Serrate_FloatTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $letters `factors` `(` $factors `)` `values` `(` $values `)`
    (`reads` `(` $reads^ `)`)? (`offsets` ` ` `[` $offsets^ `]`)?
    (`width` $width^)? (`skips` $skips^)? attr-dict-with-keyword $region
    `:` functional-type(operands, results)
  }];
  let hasRegionVerifier = 1;
}

def Serrate_AcrossKeysOp : Serrate_Op<"across_keys", [
    NoMemoryEffect, HasParent<"AttentionOp">,
    AllTypesMatch<["term", "result"]>]> {
  let summary = "Combines a value over all keys of the same query";
  let description = [{
    It takes any combiner of its type but `avg`. Halves are combined in f32.

    ```mlir
    %peak = serrate.across_keys max %logit : f32
    ```
  }];
  let arguments = (ins Serrate_Combiner:$combiner,
                       AnyTypeOf<[AnySignlessInteger, F16, BF16, F32, F64]>:$term);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$combiner $term attr-dict `:` type($term)";
  let hasVerifier = 1;
}

def Serrate_WeightsOp : Serrate_Op<"weights", [
    Pure, Terminator, HasParent<"AttentionOp">]> {
  let summary = "Ends the body of an attention";
  let description = [{
    It has one operand for each result.

    ```mlir
    serrate.weights %weight : f32
    ```
  }];
  let arguments = (ins Variadic<AnyFloat>:$weights);
  let assemblyFormat = "$weights attr-dict `:` type($weights)";
}

#endif // SERRATE_IR_ATTENTIONOPS_TD
