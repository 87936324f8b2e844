// RUN: serrate-opt %s --serrate-join-reshapes | FileCheck %s

// CHECK-LABEL: @through_one_dimension
// CHECK-NEXT: tensor.expand_shape %arg0 {{.*}} into tensor<5x4x2x3xf32>
// CHECK-NEXT: tensor.collapse_shape {{.*}} into tensor<5x8x3xf32>
func.func @through_one_dimension(%a: tensor<5x4x6xf32>) -> tensor<5x8x3xf32> {
  %0 = tensor.collapse_shape %a [[0, 1, 2]] : tensor<5x4x6xf32> into tensor<120xf32>
  %1 = tensor.expand_shape %0 [[0, 1, 2]] output_shape [5, 8, 3] : tensor<120xf32> into tensor<5x8x3xf32>
  return %1 : tensor<5x8x3xf32>
}

// CHECK-LABEL: @there_and_back
// CHECK-NEXT: return %arg0
func.func @there_and_back(%a: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %flat = tensor.collapse_shape %a [[0, 1]] : tensor<4x6xf32> into tensor<24xf32>
  %0 = tensor.expand_shape %flat [[0, 1]] output_shape [4, 6] : tensor<24xf32> into tensor<4x6xf32>
  return %0 : tensor<4x6xf32>
}

// CHECK-LABEL: @general_reshape
// CHECK-NEXT: tensor.expand_shape %arg0 {{\[}}[0], [1, 2]]
// CHECK-NEXT: return
func.func @general_reshape(%a: tensor<4x6xf32>, %shape: tensor<3xindex>) -> tensor<4x2x3xf32> {
  %0 = tensor.reshape %a(%shape) : (tensor<4x6xf32>, tensor<3xindex>) -> tensor<4x2x3xf32>
  return %0 : tensor<4x2x3xf32>
}

// CHECK-LABEL: @row_of_offsets
// CHECK-NEXT: tensor.extract_slice %arg0[1, 0] [1, 5] [1, 1] : tensor<3x5xi32> to tensor<5xi32>
// CHECK-NEXT: return
func.func @row_of_offsets(%a: tensor<3x5xi32>) -> tensor<5xi32> {
  %row = tensor.extract_slice %a[1, 0] [1, 5] [1, 1] : tensor<3x5xi32> to tensor<1x5xi32>
  %0 = tensor.collapse_shape %row [[0, 1]] : tensor<1x5xi32> into tensor<5xi32>
  return %0 : tensor<5xi32>
}
