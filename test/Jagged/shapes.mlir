// RUN: serrate-opt --serrate-infer-shapes %s | FileCheck %s
// RUN: serrate-opt --resolve-ranked-shaped-type-result-dims --canonicalize %s \
// RUN:   | FileCheck %s --check-prefix=SIZES

// CHECK-LABEL: @unranked
func.func @unranked(%lengths: tensor<4xi32>, %keyed: tensor<3x0xi64>, %values: tensor<?x2x8xf16>, %flat: tensor<9xi8>)
    -> (tensor<*xi64>, tensor<*xf16>, tensor<*xi8>, tensor<*xi32>, tensor<*xf16>) {
  %zero = arith.constant 0.0 : f16
  // CHECK: serrate.cumsum {{.*}} -> tensor<5xi32>
  %offsets = serrate.cumsum complete %lengths : tensor<4xi32> -> tensor<*xi32>
  // CHECK: serrate.cumsum {{.*}} -> tensor<3x1xi64>
  %empty = serrate.cumsum complete %keyed : tensor<3x0xi64> -> tensor<*xi64>
  // CHECK: serrate.jagged_to_padded {{.*}} -> tensor<4x6x2x8xf16>
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [6] padding %zero
      : tensor<?x2x8xf16>, tensor<*xi32> -> tensor<*xf16>
  // CHECK: serrate.padded_to_jagged {{.*}} -> tensor<?x2x8xf16>
  %back = serrate.padded_to_jagged %padded offsets [%offsets] : tensor<*xf16>, tensor<*xi32> -> tensor<*xf16>
  // CHECK: serrate.segment_reduce {{.*}} -> tensor<4xi8>
  %pooled = serrate.segment_reduce max %flat offsets [%offsets] : tensor<9xi8>, tensor<*xi32> -> tensor<*xi8>
  // CHECK: serrate.positions {{.*}} -> tensor<9xi32>
  %positions = serrate.positions offsets [%offsets] total 9 : tensor<*xi32> -> tensor<*xi32>
  // CHECK: serrate.jagged_select {{.*}} -> tensor<7x2x8xf16>
  %picked = serrate.jagged_select %back offsets [%offsets] into [%offsets] total 7
      : tensor<*xf16>, tensor<*xi32>, tensor<*xi32> -> tensor<*xf16>
  // CHECK: serrate.jagged_concat {{.*}} -> tensor<20x2x8xf16>
  %joined = serrate.jagged_concat %picked offsets [%offsets] with %back offsets [%offsets] into [%offsets] total 20
      : tensor<*xf16>, tensor<*xi32>, tensor<*xf16>, tensor<*xi32>, tensor<*xi32> -> tensor<*xf16>
  return %empty, %joined, %pooled, %positions, %padded
      : tensor<*xi64>, tensor<*xf16>, tensor<*xi8>, tensor<*xi32>, tensor<*xf16>
}

// The number of rows also follows backward, from the padded tensor to the lengths.
// CHECK-LABEL: @related
// CHECK: serrate.segment_reduce {{.*}} -> tensor<4x8xf32>
func.func @related(%lengths: tensor<?xi32>, %padded: tensor<4x6x8xf32>) -> tensor<?x?xf32> {
  %offsets = serrate.cumsum complete %lengths : tensor<?xi32> -> tensor<?xi32>
  %values = serrate.padded_to_jagged %padded offsets [%offsets] : tensor<4x6x8xf32>, tensor<?xi32> -> tensor<?x?xf32>
  %sums = serrate.segment_reduce sum %values offsets [%offsets] : tensor<?x?xf32>, tensor<?xi32> -> tensor<?x?xf32>
  return %sums : tensor<?x?xf32>
}

// SIZES-LABEL: @symbolic
// SIZES-SAME: (%[[LENGTHS:.*]]: tensor<?xi32>, %[[VALUES:.*]]: tensor<?x?xf32>, %[[WIDTH:.*]]: index)
// SIZES-NOT: serrate.
// SIZES-DAG: %[[ROWS:.*]] = tensor.dim %[[LENGTHS]]
// SIZES-DAG: %[[INNER:.*]] = tensor.dim %[[VALUES]]
// SIZES-NOT: serrate.
// SIZES: return %[[ROWS]], %[[WIDTH]], %[[INNER]]
func.func @symbolic(%lengths: tensor<?xi32>, %values: tensor<?x?xf32>, %width: index) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %offsets = serrate.cumsum complete %lengths : tensor<?xi32> -> tensor<?xi32>
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [%width] padding %zero
      : tensor<?x?xf32>, tensor<?xi32> -> tensor<?x?x?xf32>
  %rows = tensor.dim %padded, %c0 : tensor<?x?x?xf32>
  %columns = tensor.dim %padded, %c1 : tensor<?x?x?xf32>
  %inner = tensor.dim %padded, %c2 : tensor<?x?x?xf32>
  return %rows, %columns, %inner : index, index, index
}
