// The lengths that are seeded for a program that is already partitioned fit its values.

// RUN: serrate-opt %s --serrate-spmd | serrate run - | FileCheck %s
// RUN: serrate run %s --output %t.npz
// RUN: serrate-opt %s --serrate-spmd --canonicalize --cse | serrate run - --expect %t.npz

// CHECK: Tokens of j0 (arg1) per device:

serrate.mesh @mesh <data = 2>

func.func @main(%lengths: tensor<7xi32> {serrate.sharding = #serrate.sharding<@mesh, [{data}]>},
                %values: tensor<13x2xf32>) -> tensor<7x2xf32> {
  %offsets = serrate.cumsum complete %lengths : tensor<7xi32> -> tensor<8xi32>
  %sums = serrate.segment_reduce sum %values offsets [%offsets] : tensor<13x2xf32>, tensor<8xi32> -> tensor<7x2xf32>
  return %sums : tensor<7x2xf32>
}
