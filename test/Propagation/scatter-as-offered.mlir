// Both axes of the weight's columns go to the sum, and a reduce-scatter returns them to the columns.

// RUN: serrate plan %s --json | FileCheck %s
// RUN: serrate-opt %s --serrate-propagate | FileCheck %s --check-prefix=RESULT
// RUN: %if runtime %{ serrate run %s --check %}

// CHECK: "bytes_sent":{{ ?}}7168,
// RESULT: -> (tensor<64x32xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {z, y}]>})
serrate.mesh @mesh <x = 2, y = 2, z = 2>
!A = tensor<64x128xf32>
!W = tensor<128x32xf32>
!R = tensor<64x32xf32>
func.func @main(%a: !A {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y, z}]>},
                %w: !W {serrate.sharding = #serrate.sharding<@mesh, [{x}, {z, y}]>}) -> !R {
  %zero = arith.constant dense<0.0> : !R
  %0 = linalg.matmul ins(%a, %w : !A, !W) outs(%zero : !R) -> !R
  return %0 : !R
}
