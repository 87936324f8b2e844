// Example shapes decide what moves. The rows and the weight's columns are both split by `x`, so one
// of the two is gathered: a few rows cost less than the weight, and many rows cost more.
// REQUIRES: runtime
// RUN: split-file %s %t
// DEFINE: %{few} = sed 's/ROWS/4/g' %t/product.mlir
// RUN: %{few} | serrate plan - | FileCheck %s --check-prefix=FEW
// RUN: %{few} | serrate-opt --serrate-spmd | serrate plan - | FileCheck %s --check-prefix=FEW
// RUN: %{few} | serrate run - --check | FileCheck %s --check-prefix=RUNS
// FEW: bytes sent 512
// RUNS: Bytes sent by the busiest device: 512

// RUN: sed 's/ROWS/1000/g' %t/product.mlir | serrate plan - | FileCheck %s --check-prefix=MANY
// MANY: bytes sent 8,192

// The sizes pass through an op that has only a rule.
// RUN: serrate plan %t/derived.mlir | FileCheck %s --check-prefix=DERIVED
// DERIVED: 1 all_gather {x} 8x64xf32 1 1,024
// DERIVED-NOT: all_gather

//--- product.mlir
serrate.mesh @mesh <x = 2>
func.func @main(
    %rows: tensor<?x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>, serrate.example_shape = array<i64: ROWS, 64>},
    %weight: tensor<64x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>}) -> tensor<?x64xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %rows, %c0 : tensor<?x64xf32>
  %zeros = tensor.splat %zero[%n] : tensor<?x64xf32>
  %y = linalg.matmul ins(%rows, %weight : tensor<?x64xf32>, tensor<64x64xf32>)
                     outs(%zeros : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

//--- derived.mlir
serrate.mesh @mesh <x = 2>
func.func @main(
    %a: tensor<?x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>, serrate.example_shape = array<i64: 8, 64>},
    %weight: tensor<64x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>}) -> tensor<?x64xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = "my.op"(%a) {serrate.rule = "ij->ij"} : (tensor<?x64xf32>) -> tensor<?x64xf32>
  %n = tensor.dim %rows, %c0 : tensor<?x64xf32>
  %zeros = tensor.splat %zero[%n] : tensor<?x64xf32>
  %y = linalg.matmul ins(%rows, %weight : tensor<?x64xf32>, tensor<64x64xf32>)
                     outs(%zeros : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}
