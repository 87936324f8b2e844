// REQUIRES: runtime
// RUN: serrate-opt %s --serrate-spmd | FileCheck %s --implicit-check-not=serrate.exchange
// RUN: serrate run %s --check

// A scan along values that are cut by rows moves none of them. One of the four
// devices has no row.
serrate.mesh @mesh <data = 4>

// CHECK-LABEL: func.func @main
// CHECK-DAG: serrate.scan sum %{{.*}} along 0 : tensor<?x2xi32>
// CHECK-DAG: serrate.scan max %{{.*}} along 0 {{.*}}: tensor<?x2xi32>
// CHECK-DAG: serrate.all_gather {{.*}} -> tensor<4x2xi32>
func.func @main(
    %lengths: tensor<3xi64> {serrate.rows = "users"},
    %values: tensor<?x2xi32> {serrate.sharding = #serrate.sharding<@mesh, [{data} by users, {}]>})
    -> (tensor<3x2xi32>, tensor<3x2xi32>) {
  %offsets = serrate.cumsum complete %lengths : tensor<3xi64> -> tensor<4xi64>
  %sums = serrate.scan sum %values along 0 : tensor<?x2xi32>
  %peaks = serrate.scan max %values along 0 reverse : tensor<?x2xi32>
  %a = serrate.segment_reduce sum %sums offsets [%offsets]
      : tensor<?x2xi32>, tensor<4xi64> -> tensor<3x2xi32>
  %b = serrate.segment_reduce sum %peaks offsets [%offsets]
      : tensor<?x2xi32>, tensor<4xi64> -> tensor<3x2xi32>
  return %a, %b : tensor<3x2xi32>, tensor<3x2xi32>
}
