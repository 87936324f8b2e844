// RUN: serrate-opt %s --canonicalize | FileCheck %s

serrate.mesh @mesh <x = 2, one = 1>

// CHECK-LABEL: @repeated_annotation
// CHECK-NEXT: serrate.constrain %arg0
// CHECK-NEXT: return
func.func @repeated_annotation(%a: tensor<4xf32>) -> tensor<4xf32> {
  %first = serrate.constrain %a : tensor<4xf32> to <@mesh, [{x}]>
  %0 = serrate.constrain %first : tensor<4xf32> to <@mesh, [{x}]>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @different_annotations
// CHECK-COUNT-2: serrate.reshard
func.func @different_annotations(%a: tensor<4xf32>) -> tensor<4xf32> {
  %first = serrate.reshard %a : tensor<4xf32> to <@mesh, [{x}]>
  %0 = serrate.reshard %first : tensor<4xf32> to <@mesh, [{}]>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @identity_transpose
// CHECK-NEXT: return %arg0
func.func @identity_transpose(%a: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = serrate.transpose %a [0, -1] : tensor<2x3xf32> -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @inverse_transposes
// CHECK-NEXT: return %arg0
func.func @inverse_transposes(%a: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
  %first = serrate.transpose %a [1, 2, 0] : tensor<2x2x2xf32> -> tensor<2x2x2xf32>
  %0 = serrate.transpose %first [2, 0, 1] : tensor<2x2x2xf32> -> tensor<2x2x2xf32>
  return %0 : tensor<2x2x2xf32>
}

// CHECK-LABEL: @transposes_that_do_not_cancel
// CHECK-COUNT-2: serrate.transpose
func.func @transposes_that_do_not_cancel(%a: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
  %first = serrate.transpose %a [1, 2, 0] : tensor<2x2x2xf32> -> tensor<2x2x2xf32>
  %0 = serrate.transpose %first [1, 2, 0] : tensor<2x2x2xf32> -> tensor<2x2x2xf32>
  return %0 : tensor<2x2x2xf32>
}

// CHECK-LABEL: @only_coordinate
// CHECK-NEXT: arith.constant 0 : index
func.func @only_coordinate() -> index {
  %0 = serrate.coordinate on @mesh {one}
  return %0 : index
}

// CHECK-LABEL: @group_of_one
// CHECK-NEXT: return %arg0
func.func @group_of_one(%a: tensor<4xf32>) -> tensor<4xf32> {
  %sum = serrate.all_reduce sum %a on @mesh {one} : tensor<4xf32>
  %0 = serrate.all_gather %sum on @mesh {one} dim 0 : tensor<4xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @unused_collective
// CHECK-NEXT: serrate.all_reduce
// CHECK-NEXT: return
func.func @unused_collective(%a: tensor<4xf32>) -> tensor<4xf32> {
  %unused = serrate.all_gather %a on @mesh {x} dim 0 : tensor<4xf32> -> tensor<8xf32>
  %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
  return %0 : tensor<4xf32>
}
