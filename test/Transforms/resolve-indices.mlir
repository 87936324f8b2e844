// RUN: serrate-opt %s --serrate-resolve-indices | FileCheck %s
// RUN: %if runtime %{ serrate run %s --check %}

serrate.mesh @mesh <x = 4>
!table = tensor<9x2xf32>
func.func @main(%x: !table {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>}, %columns: tensor<9xi32>)
    -> (tensor<12x2xf32>, tensor<8x2xf32>, tensor<9xf32>, !table, tensor<4x2xf32>) {
  // CHECK: tensor.extract_slice %arg0[0, 0] [4, 2]
  // CHECK: tensor.concat dim(0)
  %mirror = arith.constant dense<[3, 2, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<12xi32>
  %0 = serrate.gather %x[%mirror] dims [-1, 1] index_dims [0] : !table, tensor<12xi32> -> tensor<12x2xf32>

  // CHECK: tensor.collapse_shape {{.*}} tensor<4x2x2xf32> into tensor<8x2xf32>
  %twice = arith.constant dense<[2, 2, 3, 3, 4, 4, 5, 5]> : tensor<8xi32>
  %1 = serrate.gather %x[%twice] dims [-1, 1] index_dims [0] : !table, tensor<8xi32> -> tensor<8x2xf32>

  // CHECK: serrate.gather %arg0[%arg1] dims [0, -1]
  %own = arith.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<9xi32>
  %2 = serrate.gather %x[%own, %columns] dims [-1, -1] index_dims [0] : !table, tensor<9xi32>, tensor<9xi32> -> tensor<9xf32>

  // CHECK: tensor.pad {{.*}} low[1, 0] high[0, 0]
  // CHECK-NOT: serrate.scatter
  %later = arith.constant dense<[1, 2, 3, 4, 5, 6, 7, 8]> : tensor<8xi32>
  %3 = serrate.scatter max %1 into %x[%later] dims [-1, 1] index_dims [0] : tensor<8x2xf32> into !table, tensor<8xi32>

  // CHECK: serrate.gather {{.*}} -> tensor<4x2xf32>
  %irregular = arith.constant dense<[7, 0, 4, 2]> : tensor<4xi32>
  %4 = serrate.gather %x[%irregular] dims [-1, 1] index_dims [0] : !table, tensor<4xi32> -> tensor<4x2xf32>
  return %0, %1, %2, %3, %4 : tensor<12x2xf32>, tensor<8x2xf32>, tensor<9xf32>, !table, tensor<4x2xf32>
}
