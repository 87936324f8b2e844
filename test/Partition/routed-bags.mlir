// RUN: serrate-opt %s --serrate-spmd | FileCheck %s
// RUN: serrate run %s --check

module attributes {serrate.target = {ops = ["route", "sort"]}} {
  serrate.mesh @mesh <x = 3>

  // The user's offsets are checked once, for the pool and its reverse. The ids that arrive and
  // their offsets need no check.
  // CHECK-LABEL: @main
  // CHECK: serrate.check_offsets
  // CHECK-NOT: serrate.check_offsets
  // CHECK: serrate.route
  // CHECK: serrate.gather %arg0{{.*}}serrate.in_bounds
  // CHECK: serrate.segment_reduce {{.*}}serrate.in_bounds
  // CHECK-NOT: serrate.check_offsets
  func.func @main(
      %table: tensor<5000x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>},
      %ids: tensor<2000xi64>,
      %lengths: tensor<1000xi64> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>})
      -> (tensor<1000x64xf32>, tensor<5000x64xf32>) {
    %offsets = serrate.cumsum complete %lengths : tensor<1000xi64> -> tensor<1001xi64>
    %sums = serrate.pool %table[%ids] offsets [%offsets]
        : tensor<5000x64xf32>, tensor<2000xi64>, tensor<1001xi64> -> tensor<1000x64xf32>
    %gradient = serrate.unpool %sums into %table[%ids] offsets [%offsets]
        : tensor<1000x64xf32> into tensor<5000x64xf32>, tensor<2000xi64>, tensor<1001xi64>
    return %sums, %gradient : tensor<1000x64xf32>, tensor<5000x64xf32>
  }
}
