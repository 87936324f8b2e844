// RUN: serrate-opt %s --serrate-look-up-tokens | FileCheck %s
// CHECK: %[[PADDED:.*]] = linalg.broadcast
// CHECK-COUNT-2: serrate.padded_to_jagged {{.*}} : tensor<5x4xi64>, tensor<6xi64> -> tensor<14xi64>
// CHECK: serrate.gather %[[PADDED]]

// One row is empty, one is too long, a token is in no row, and the last device has no row.
// RUN: %python -c "import numpy as n; n.savez('%t.npz', n.int64([3, 0, 6, 1, 3]), n.float32(range(40)).reshape(5, 8))"
// RUN: serrate run %s --inputs %t.npz --check
// RUN: serrate-opt %s --serrate-spmd | grep serrate.gather

serrate.mesh @mesh <data = 4>
func.func @main(%lengths: tensor<5xi64> {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>},
                %ofRow: tensor<5x8xf32>) -> tensor<14x8xf32> {
  %offsets = serrate.cumsum complete %lengths : tensor<5xi64> -> tensor<6xi64>
  %empty = tensor.empty() : tensor<5x4x8xf32>
  %padded = linalg.broadcast ins(%ofRow : tensor<5x8xf32>) outs(%empty : tensor<5x4x8xf32>) dimensions = [1]
  %tokens = serrate.padded_to_jagged %padded offsets [%offsets] total 14
      : tensor<5x4x8xf32>, tensor<6xi64> -> tensor<14x8xf32>
  return %tokens : tensor<14x8xf32>
}

// Upstream has no constant of an unsigned type, so these tokens can't be masked.
// CHECK-LABEL: @unsigned_tokens
// CHECK: serrate.jagged_select {{.*}} -> tensor<14x8xui8>
func.func @unsigned_tokens(%offsets: tensor<6xi64>, %values: tensor<14x8xui8>) -> tensor<14x8xui8> {
  %kept = serrate.jagged_select %values offsets [%offsets] into [%offsets] width 2 total 14
      : tensor<14x8xui8>, tensor<6xi64>, tensor<6xi64> -> tensor<14x8xui8>
  return %kept : tensor<14x8xui8>
}
