// RUN: serrate-opt %s --serrate-spmd | FileCheck %s
// RUN: %if runtime %{ serrate run %s --check %}

// CHECK: linalg.matmul
// CHECK-NOT: linalg.matmul
// CHECK: serrate.reduce_scatter
// CHECK: linalg.matmul
// CHECK: serrate.reduce_scatter
serrate.mesh @mesh <x = 4>
#rows = #serrate.placements<@mesh, [Shard(0)]>
#columns = #serrate.placements<@mesh, [Shard(1)]>
// The last device gets no row of either result.
!sum = tensor<5x3xf32>
func.func @main(%a: tensor<5x40xf32> {serrate.sharding = #columns}, %b: tensor<40x3xf32> {serrate.sharding = #rows},
                %c: tensor<40x3xf32> {serrate.sharding = #rows}) -> (!sum {serrate.sharding = #rows}, !sum {serrate.sharding = #rows}) {
  %zeros = arith.constant dense<0.0> : !sum
  %0 = linalg.matmul ins(%a, %b : tensor<5x40xf32>, tensor<40x3xf32>) outs(%zeros : !sum) -> !sum
  %1 = linalg.matmul ins(%a, %c : tensor<5x40xf32>, tensor<40x3xf32>) outs(%zeros : !sum) -> !sum
  return %0, %1 : !sum, !sum
}
