// RUN: serrate-opt %s --serrate-unflatten | FileCheck %s

// CHECK-LABEL: @flattened_heads
// CHECK-NOT: _shape
// CHECK: linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK-NOT: _shape
// CHECK: return
func.func @flattened_heads(%q: tensor<2x4x5x3xf32>, %k: tensor<2x4x3x5xf32>) -> tensor<2x4x5x5xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x5x5xf32>
  %0 = tensor.collapse_shape %q [[0, 1], [2], [3]] : tensor<2x4x5x3xf32> into tensor<8x5x3xf32>
  %1 = tensor.collapse_shape %k [[0, 1], [2], [3]] : tensor<2x4x3x5xf32> into tensor<8x3x5xf32>
  %2 = linalg.batch_matmul ins(%0, %1 : tensor<8x5x3xf32>, tensor<8x3x5xf32>) outs(%zero : tensor<8x5x5xf32>) -> tensor<8x5x5xf32>
  %3 = tensor.expand_shape %2 [[0, 1], [2], [3]] output_shape [2, 4, 5, 5] : tensor<8x5x5xf32> into tensor<2x4x5x5xf32>
  return %3 : tensor<2x4x5x5xf32>
}

// CHECK-LABEL: @collapse_moves_past_elementwise_ops
// CHECK-NOT: _shape
// CHECK: math.exp
// CHECK: tensor.collapse_shape {{.*}} tensor<2x4x5xf32> into tensor<8x5xf32>
func.func @collapse_moves_past_elementwise_ops(%x: tensor<2x4x3xf32>, %w: tensor<3x5xf32>) -> tensor<8x5xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x5xf32>
  %empty = tensor.empty() : tensor<8x5xf32>
  %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x4x3xf32> into tensor<8x3xf32>
  %product = linalg.matmul ins(%flat, %w : tensor<8x3xf32>, tensor<3x5xf32>) outs(%zero : tensor<8x5xf32>) -> tensor<8x5xf32>
  %0 = linalg.exp ins(%product : tensor<8x5xf32>) outs(%empty : tensor<8x5xf32>) -> tensor<8x5xf32>
  return %0 : tensor<8x5xf32>
}

// CHECK-LABEL: @no_contraction
// CHECK: tensor.collapse_shape
// CHECK-NEXT: linalg.exp
func.func @no_contraction(%x: tensor<2x4xf32>) -> tensor<8xf32> {
  %empty = tensor.empty() : tensor<8xf32>
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x4xf32> into tensor<8xf32>
  %0 = linalg.exp ins(%flat : tensor<8xf32>) outs(%empty : tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// An annotation has the rank of its op's result, so that op stays as it is.
// CHECK-LABEL: @annotated_transpose
// CHECK: linalg.transpose
// CHECK: linalg.batch_matmul
serrate.mesh @mesh <x = 2>
func.func @annotated_transpose(%q: tensor<6x5x4xf32>, %k: tensor<3x2x8x4xf32>, %init: tensor<6x5x8xf32>) -> tensor<6x5x8xf32> {
  %keys = tensor.collapse_shape %k [[0, 1], [2], [3]] : tensor<3x2x8x4xf32> into tensor<6x8x4xf32>
  %empty = tensor.empty() : tensor<6x4x8xf32>
  %0 = linalg.transpose ins(%keys : tensor<6x8x4xf32>) outs(%empty : tensor<6x4x8xf32>) permutation = [0, 2, 1]
      {serrate.shardings = [#serrate.sharding<@mesh, [{}, {}, {x}]>]}
  %1 = linalg.batch_matmul ins(%q, %0 : tensor<6x5x4xf32>, tensor<6x4x8xf32>) outs(%init : tensor<6x5x8xf32>) -> tensor<6x5x8xf32>
  return %1 : tensor<6x5x8xf32>
}
