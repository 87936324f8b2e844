// RUN: rm -rf %t && split-file %s %t
// DEFINE: %{remove} = serrate-opt --serrate-set-options=values=hardware=host --serrate-remove-padding

// RUN: %{remove} %t/product.mlir | FileCheck %s --check-prefix=TOKENS
// TOKENS: arith.minsi {{.*}} {serrate.bounded}
// TOKENS: linalg.generic {{.*}} : tensor<?x4xf32>, tensor<4x2xf32>) outs({{.*}} : tensor<?x2xf32>)

// RUN: %{remove} %t/attention.mlir | FileCheck %s --check-prefix=ROWS
// ROWS: call @rows({{.*}} {serrate.rule = "a,abc,{{.*}}"}
// ROWS: func.func private @rows
// ROWS: scf.for
// ROWS: linalg.generic {{.*}} outs({{.*}} : tensor<?x?xf32>)

// RUN: %{remove} %t/read.mlir --verify-diagnostics | FileCheck %s --check-prefix=KEPT
// RUN: serrate-opt %t/product.mlir --serrate-remove-padding | FileCheck %s --check-prefix=KEPT
// RUN: serrate-opt %t/product.mlir --serrate-spmd='hardware=host keep-padding' | FileCheck %s --check-prefix=KEPT
// KEPT: func.func
// KEPT-NOT: serrate.bounded

// Five rows on 4 devices leave the last with none.
// RUN: serrate run %t/product.mlir --hardware host --check
// RUN: serrate run %t/attention.mlir --hardware host --check

// A plan takes each row to be full.
// RUN: sed 's/data = 4/data = 5/' %t/attention.mlir > %t/even.mlir
// RUN: serrate plan %t/even.mlir --hardware host --json | FileCheck %s --check-prefix=PLAN
// PLAN: "contraction_flops":576,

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
