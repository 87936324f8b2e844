// Padding and then unpadding keeps each token in its place, so only a mask goes through a kernel.
// RUN: serrate-opt %s --serrate-spmd | FileCheck %s
// CHECK: %[[KEPT:.*]] = serrate.jagged_select {{.*}} width 4 {{.*}} -> tensor<?xi1>
// CHECK: linalg.generic {{.*}} ins(%[[KEPT]], %{{.*}} : tensor<?xi1>, tensor<?x8xf32>)
// CHECK: arith.select

// One row is empty, one is too long, a token is in no row, and the last device has no row. The
// tokens that are cleared hold NaN.
// RUN: %python -c "import numpy as n; x = n.float32(range(112)).reshape(14, 8); y = -x; \
// RUN:   x[[7, 8, 13]] = n.nan; y[[7, 8, 13]] = 0; \
// RUN:   n.savez('%t.npz', arg0=n.int64([3, 0, 6, 1, 3]), arg1=x, result0=y)"
// RUN: serrate run %s --inputs %t.npz --expect %t.npz

serrate.mesh @mesh <data = 4>
func.func @main(%lengths: tensor<5xi64> {serrate.rows = "j", serrate.sharding = #serrate.sharding<@mesh, [{data}]>},
                %values: tensor<14x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data} by j, {}]>})
    -> tensor<14x8xf32> {
  %offsets = serrate.cumsum complete %lengths : tensor<5xi64> -> tensor<6xi64>
  %one = arith.constant 1.0 : f32
  %negated = arith.negf %values : tensor<14x8xf32>
  %padded = serrate.jagged_to_padded %negated offsets [%offsets] widths [4] padding %one
      : tensor<14x8xf32>, tensor<6xi64> -> tensor<5x4x8xf32>
  %tokens = serrate.padded_to_jagged %padded offsets [%offsets] total 14
      : tensor<5x4x8xf32>, tensor<6xi64> -> tensor<14x8xf32>
  return %tokens : tensor<14x8xf32>
}
