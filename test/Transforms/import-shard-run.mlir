// The shard dialect's annotations decide the plan. The last device's shard is empty.

// REQUIRES: runtime
// RUN: serrate run %s --check
// RUN: serrate plan %s | FileCheck %s

// CHECK: 1 all_reduce {axis0}
// CHECK-NOT: all_gather

shard.grid @grid(shape = 4)

func.func @main(%x: tensor<2x5xf32>, %w: tensor<5x3xf32>) -> tensor<2x3xf32> {
  %columns = shard.sharding @grid split_axes = [[], [0]] : !shard.sharding
  %split = shard.shard %x to %columns : tensor<2x5xf32>
  %zero = arith.constant dense<0.0> : tensor<2x3xf32>
  %y = linalg.matmul ins(%split, %w : tensor<2x5xf32>, tensor<5x3xf32>)
                     outs(%zero : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}
