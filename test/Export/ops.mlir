// Each computing op becomes upstream's. The fuzzer and numbers.test run what they become.
// RUN: serrate-opt %s --serrate-expand-ops --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not='= serrate.{{[^c]|cu}}'
// RUN: serrate-opt %s --serrate-export | mlir-opt --one-shot-bufferize=bufferize-function-boundaries \
// RUN:   | FileCheck %s --check-prefix=BUFFERS --implicit-check-not=serrate --implicit-check-not=tensor
// RUN: serrate-opt %s --one-shot-bufferize=bufferize-function-boundaries \
// RUN:   | FileCheck %s --check-prefix=BUFFERS --implicit-check-not=tensor
// BUFFERS: func.func @range

!values = tensor<?x2xf32>
!offsets = tensor<5xi32>
module attributes {serrate.stage = "partitioned"} {
serrate.mesh @mesh <x = 2, y = 3>

// CHECK-LABEL: @transpose
// CHECK: linalg.transpose {{.*}} permutation = [1, 0] {my.note}
func.func @transpose(%x: !values) -> tensor<2x?xf32> {
  %0 = serrate.transpose %x [-1, 0] {my.note} : !values -> tensor<2x?xf32>
  return %0 : tensor<2x?xf32>
}

// CHECK-LABEL: @gather
// CHECK-SAME: (%[[TABLE:.*]]: tensor<?x2xf32>, %[[IDS:.*]]: tensor<5xi32>)
// CHECK: linalg.generic
// CHECK: tensor.extract %[[IDS]]
// CHECK: %[[EXISTS:.*]] = arith.cmpi ult
// CHECK: scf.if %[[EXISTS]]
// CHECK: tensor.extract %[[TABLE]]
func.func @gather(%table: !values, %ids: !offsets) -> tensor<5x2xf32> {
  %0 = serrate.gather %table[%ids] dims [-1, 1] index_dims [0] : !values, !offsets -> tensor<5x2xf32>
  return %0 : tensor<5x2xf32>
}

// CHECK-LABEL: @scatter_sums_halves_in_f32
// CHECK: arith.extf
// CHECK: scf.for
// CHECK: scf.if
// CHECK: arith.addf {{.*}} : f32
// CHECK: tensor.insert
// CHECK: arith.truncf
func.func @scatter_sums_halves_in_f32(%table: tensor<3xf16>, %ids: !offsets, %updates: tensor<5xf16>)
    -> tensor<3xf16> {
  %0 = serrate.scatter sum %updates into %table[%ids] dims [-1] index_dims [0]
      : tensor<5xf16> into tensor<3xf16>, !offsets
  return %0 : tensor<3xf16>
}

// CHECK-LABEL: @scan
// CHECK: scf.for %[[TRIP:.*]] = {{.*}} iter_args
// CHECK: %[[AT:.*]] = arith.subi %c4, %[[TRIP]]
// CHECK: %[[TOTAL:.*]] = arith.maxsi
// CHECK: tensor.insert %[[TOTAL]] into %{{.*}}[%[[AT]]]
func.func @scan(%x: !offsets) -> !offsets {
  %0 = serrate.scan max %x along 0 reverse : !offsets
  return %0 : !offsets
}

// CHECK-LABEL: @running_product
// CHECK: arith.mulf {{.*}} : f64
func.func @running_product(%x: tensor<5xbf16>) -> tensor<5xbf16> {
  %0 = serrate.scan product %x along 0 : tensor<5xbf16>
  return %0 : tensor<5xbf16>
}

// CHECK-LABEL: @cumsum
// CHECK: scf.for
// CHECK: cf.assert %{{.*}}, "the cumsum overflows"
func.func @cumsum(%lengths: tensor<4xi32>) -> !offsets {
  %0 = serrate.cumsum complete %lengths : tensor<4xi32> -> !offsets
  return %0 : !offsets
}

// CHECK-LABEL: @pad_and_unpad
// CHECK: cf.assert %{{.*}}, "the offsets are negative or decrease"
// CHECK: cf.assert %{{.*}}, "the offsets pass the end"
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<4x3x2xf32>)
// CHECK: scf.while
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<?x2xf32>)
func.func @pad_and_unpad(%values: !values, %offsets: !offsets, %zero: f32) -> !values {
  %0 = serrate.jagged_to_padded %values offsets [%offsets] widths [3] padding %zero
      : !values, !offsets -> tensor<4x3x2xf32>
  %1 = serrate.padded_to_jagged %0 offsets [%offsets] : tensor<4x3x2xf32>, !offsets -> !values
  return %1 : !values
}

// CHECK-LABEL: @rows
// CHECK: cf.assert %{{.*}}, "a selected row does not exist"
// CHECK: cf.assert %{{.*}}, "the result's offsets are not those of the joined rows"
// CHECK: arith.divf
func.func @rows(%values: !values, %offsets: !offsets, %into: !offsets, %ids: tensor<4xi32>)
    -> (tensor<4x2xf32>, tensor<?xi32>) {
  %0 = serrate.jagged_select %values offsets [%offsets] into [%offsets] rows %ids
      : !values, !offsets, !offsets rows tensor<4xi32> -> !values
  %1 = serrate.jagged_concat %0 offsets [%offsets] with %values offsets [%offsets] into [%into]
      : !values, !offsets, !values, !offsets, !offsets -> !values
  %2 = serrate.segment_reduce mean %1 offsets [%into] width 2 : !values, !offsets -> tensor<4x2xf32>
  %3 = serrate.positions offsets [%into] : !offsets -> tensor<?xi32>
  return %2, %3 : tensor<4x2xf32>, tensor<?xi32>
}

// 10 entries lie in pieces of 4, so a piece begins at min(4 * y, 10).
// CHECK-LABEL: @range
// CHECK: %[[Y:.*]] = serrate.coordinate on @mesh {y}
// CHECK: %[[SKIPPED:.*]] = arith.muli %[[Y]], %c4
// CHECK: %[[BEGIN:.*]] = arith.minsi %[[SKIPPED]], %c10
// CHECK: return %[[BEGIN]]
func.func @range(%counts: tensor<2xi64>) -> (index, index) {
  %ten = arith.constant 10 : index
  %begin, %length = serrate.shard_range on @mesh size %ten cut [{y}]
  %0:2 = serrate.shard_range on @mesh size %ten cut [{x} by j0 counts %counts : tensor<2xi64>]
  return %begin, %0#1 : index, index
}
}
