// RUN: rm -rf %t && split-file %s %t
// DEFINE: %{remove} = serrate-opt --serrate-remove-padding

// RUN: %{remove} %t/product.mlir | FileCheck %s --check-prefix=TOKENS
// TOKENS: %[[OFFSETS:.*]] = serrate.cumsum
// TOKENS-NOT: serrate.cumsum
// TOKENS: linalg.generic {{.*}} : tensor<?x4xf32>, tensor<4x2xf32>) outs({{.*}} : tensor<?x2xf32>)
// TOKENS: serrate.jagged_to_padded {{.*}} offsets [%[[OFFSETS]]]

// RUN: %{remove} %t/attention.mlir | FileCheck %s --check-prefix=ATTENTION
// ATTENTION: serrate.attention "Qd,Kd,Ke->Qe" {{.*}} offsets

// A softmax under -1e9 skips the padded keys, and checks that its peaks are not low.
// RUN: %{remove} %t/low.mlir | FileCheck %s --check-prefix=LOW
// LOW: arith.minsi {{.*}} {serrate.bounded}
// LOW: serrate.segment_reduce max
// LOW: cf.assert {{.*}} use --keep-padding
// RUN: sed 's/-1.0e9/-1.0e2/' %t/low.mlir | %{remove} | FileCheck %s --check-prefix=WEAK
// WEAK: linalg.reduce { arith.maximumf } ins({{.*}} : tensor<5x6x2xf32>)
// WEAK-NOT: cf.assert

// Scores that are returned need a row loop.
// RUN: sed -e 's/return %result : tensor<5x6x4xf32>/return %%scores : tensor<5x6x6xf32>/' \
// RUN:   -e 's/^    -> tensor<5x6x4xf32>/    -> tensor<5x6x6xf32>/' %t/attention.mlir > %t/scores.mlir
// RUN: %{remove} %t/scores.mlir | FileCheck %s --check-prefix=ROWS
// ROWS: call @rows({{.*}} {serrate.rule = "a,abc,{{.*}}"}
// ROWS: func.func private @rows
// ROWS: scf.for
// ROWS: linalg.generic {{.*}} outs({{.*}} : tensor<?x?xf32>)

// RUN: %{remove} %t/read.mlir --verify-diagnostics | FileCheck %s --check-prefix=KEPT
// RUN: serrate-opt %t/low.mlir --serrate-spmd=keep-padding | FileCheck %s --check-prefix=KEPT
// RUN: serrate-opt %t/low.mlir --serrate-spmd=collectives=all_reduce | FileCheck %s --check-prefix=KEPT
// KEPT: func.func
// KEPT-NOT: serrate.bounded

// Five rows on 4 devices leave the last with none.
// RUN: serrate run %t/product.mlir --check
// RUN: serrate run %t/attention.mlir --check
// RUN: serrate run %t/scores.mlir --check
// RUN: serrate run %t/low.mlir --check

// A plan takes the 20 values to fill the rows evenly.
// RUN: sed 's/data = 4/data = 5/' %t/attention.mlir | serrate plan - | FileCheck %s --check-prefix=PLAN
// PLAN: bytes sent 32
// PLAN: contraction flops 256
// PLAN-NEXT: saved on padding 320

//--- low.mlir
serrate.mesh @mesh <data = 4>
#all = affine_map<(b, w, n) -> (b, w, n)>
#position = affine_map<(b, w, n) -> (b, w)>
#row = affine_map<(b, w, n) -> (b, n)>
func.func @main(%x: tensor<5x6x4xf32>, %weight: tensor<4x2xf32>,
                %mask: tensor<5x6xi1> {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>})
    -> tensor<5x2xf32> {
  %low = arith.constant -1.0e9 : f32
  %zeros = arith.constant dense<0.0> : tensor<5x6x2xf32>
  %scores = linalg.contract
      indexing_maps = [affine_map<(b, w, n, k) -> (b, w, k)>, affine_map<(b, w, n, k) -> (k, n)>,
                       affine_map<(b, w, n, k) -> (b, w, n)>]
      ins(%x, %weight : tensor<5x6x4xf32>, tensor<4x2xf32>) outs(%zeros : tensor<5x6x2xf32>) -> tensor<5x6x2xf32>
  %logits = linalg.generic {indexing_maps = [#all, #position, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scores, %mask : tensor<5x6x2xf32>, tensor<5x6xi1>) outs(%zeros : tensor<5x6x2xf32>) {
  ^bb0(%score: f32, %kept: i1, %unused: f32):
    %logit = arith.select %kept, %score, %low : f32
    linalg.yield %logit : f32
  } -> tensor<5x6x2xf32>
  %least = arith.constant dense<0xFF800000> : tensor<5x2xf32>
  %peaks = linalg.reduce { arith.maximumf } ins(%logits : tensor<5x6x2xf32>) outs(%least : tensor<5x2xf32>) dimensions = [1]
  %none = arith.constant dense<0.0> : tensor<5x2xf32>
  %totals = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%logits, %peaks : tensor<5x6x2xf32>, tensor<5x2xf32>) outs(%none : tensor<5x2xf32>) {
  ^bb0(%logit: f32, %peak: f32, %sum: f32):
    %shifted = arith.subf %logit, %peak : f32
    %power = math.exp %shifted : f32
    %next = arith.addf %sum, %power : f32
    linalg.yield %next : f32
  } -> tensor<5x2xf32>
  return %totals : tensor<5x2xf32>
}

//--- product.mlir
serrate.mesh @mesh <data = 4>
func.func @main(%values: tensor<?x4xf32> {serrate.example_shape = array<i64: 20, 4>},
                %lengths: tensor<5xi64> {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>},
                %weight: tensor<4x2xf32>) -> tensor<?x2xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %offsets = serrate.cumsum complete %lengths : tensor<5xi64> -> tensor<6xi64>
  %one = arith.constant 1.0 : f32
  %total = tensor.dim %values, %c0 : tensor<?x4xf32>
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [6] padding %zero
      : tensor<?x4xf32>, tensor<6xi64> -> tensor<5x6x4xf32>
  %bias = tensor.splat %one : tensor<5x6x2xf32>
  %product = linalg.contract
      indexing_maps = [affine_map<(b, w, n, k) -> (b, w, k)>, affine_map<(b, w, n, k) -> (k, n)>,
                       affine_map<(b, w, n, k) -> (b, w, n)>]
      ins(%padded, %weight : tensor<5x6x4xf32>, tensor<4x2xf32>) outs(%bias : tensor<5x6x2xf32>) -> tensor<5x6x2xf32>
  %result = serrate.padded_to_jagged %product offsets [%offsets] total %total
      : tensor<5x6x2xf32>, tensor<6xi64> -> tensor<?x2xf32>
  return %result : tensor<?x2xf32>
}

//--- attention.mlir
serrate.mesh @mesh <data = 4>
func.func @main(%values: tensor<?x4xf32> {serrate.example_shape = array<i64: 20, 4>},
                %lengths: tensor<5xi64> {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>})
    -> tensor<5x6x4xf32> {
  %zero = arith.constant 0.0 : f32
  %offsets = serrate.cumsum complete %lengths : tensor<5xi64> -> tensor<6xi64>
  %x = serrate.jagged_to_padded %values offsets [%offsets] widths [6] padding %zero
      : tensor<?x4xf32>, tensor<6xi64> -> tensor<5x6x4xf32>
  %squares = tensor.splat %zero : tensor<5x6x6xf32>
  %scores = linalg.contract
      indexing_maps = [affine_map<(b, q, k, d) -> (b, q, d)>, affine_map<(b, q, k, d) -> (b, k, d)>,
                       affine_map<(b, q, k, d) -> (b, q, k)>]
      ins(%x, %x : tensor<5x6x4xf32>, tensor<5x6x4xf32>) outs(%squares : tensor<5x6x6xf32>) -> tensor<5x6x6xf32>
  %zeros = tensor.splat %zero : tensor<5x6x4xf32>
  %result = linalg.batch_matmul ins(%scores, %x : tensor<5x6x6xf32>, tensor<5x6x4xf32>)
      outs(%zeros : tensor<5x6x4xf32>) -> tensor<5x6x4xf32>
  return %result : tensor<5x6x4xf32>
}

//--- read.mlir
func.func @main(%x: tensor<5x6x4xf32>, %offsets: tensor<6xi64>, %weight: tensor<5x4x2xf32>,
                %init: tensor<5x6x2xf32>, %sums: tensor<5x2xf32>) -> (tensor<?x2xf32>, tensor<5x2xf32>) {
  %product = linalg.batch_matmul ins(%x, %weight : tensor<5x6x4xf32>, tensor<5x4x2xf32>)
      outs(%init : tensor<5x6x2xf32>) -> tensor<5x6x2xf32>
  %result = serrate.padded_to_jagged %product offsets [%offsets]
      : tensor<5x6x2xf32>, tensor<6xi64> -> tensor<?x2xf32>
  // expected-remark @below {{padding is computed, because this op reads it}}
  %all = linalg.reduce { arith.addf } ins(%product : tensor<5x6x2xf32>) outs(%sums : tensor<5x2xf32>) dimensions = [1]
  return %result, %all : tensor<?x2xf32>, tensor<5x2xf32>
}
