// RUN: serrate-opt --serrate-spmd %s | FileCheck %s
// RUN: serrate run %s --check

serrate.mesh @mesh <x = 2>

// CHECK-LABEL: func.func @main(%arg0: tensor<4x3xf32>
// CHECK: linalg.reduce
// CHECK: serrate.all_reduce
func.func @main(%a: tensor<4x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>})
    -> (tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>}) {
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %sums = linalg.reduce { arith.addf } ins(%a : tensor<4x6xf32>) outs(%zeros : tensor<4xf32>)
      dimensions = [1]
  return %sums : tensor<4xf32>
}
