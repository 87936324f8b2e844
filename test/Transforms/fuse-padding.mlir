// RUN: serrate-opt %s --serrate-fuse-padding | FileCheck %s

// CHECK-LABEL: @sum
// CHECK-NOT: serrate.jagged_to_padded
// CHECK: serrate.segment_reduce sum %arg0 offsets [%arg1] width 3
func.func @sum(%values: tensor<?xf32>, %offsets: tensor<5xi32>, %init: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [3] padding %zero
      : tensor<?xf32>, tensor<5xi32> -> tensor<4x3xf32>
  %0 = linalg.reduce { arith.addf } ins(%padded : tensor<4x3xf32>) outs(%init : tensor<4xf32>) dimensions = [1]
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @elementwise_op_goes_first
// CHECK-NOT: serrate.jagged_to_padded
// CHECK: %[[EXP:.*]] = linalg.generic {{.*}} ins(%arg0 : tensor<?xf32>)
// CHECK: serrate.segment_reduce max %[[EXP]]
func.func @elementwise_op_goes_first(%values: tensor<?xf32>, %offsets: tensor<5xi32>, %init: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [3] padding %zero
      : tensor<?xf32>, tensor<5xi32> -> tensor<4x3xf32>
  %empty = tensor.empty() : tensor<4x3xf32>
  %exp = linalg.exp ins(%padded : tensor<4x3xf32>) outs(%empty : tensor<4x3xf32>) -> tensor<4x3xf32>
  %0 = linalg.reduce { arith.maximumf } ins(%exp : tensor<4x3xf32>) outs(%init : tensor<4xf32>) dimensions = [1]
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @product_is_padded
// CHECK: serrate.jagged_to_padded
func.func @product_is_padded(%values: tensor<?xf32>, %offsets: tensor<5xi32>, %init: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [3] padding %zero
      : tensor<?xf32>, tensor<5xi32> -> tensor<4x3xf32>
  %0 = linalg.reduce { arith.mulf } ins(%padded : tensor<4x3xf32>) outs(%init : tensor<4xf32>) dimensions = [1]
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @unpadding
// CHECK-NOT: serrate.jagged_to_padded
// CHECK: serrate.jagged_select %arg0 offsets [%arg1] into [%arg1] width 3
func.func @unpadding(%values: tensor<?xf32>, %offsets: tensor<5xi32>) -> tensor<?xf32> {
  %zero = arith.constant 0.0 : f32
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [3] padding %zero
      : tensor<?xf32>, tensor<5xi32> -> tensor<4x3xf32>
  %0 = serrate.padded_to_jagged %padded offsets [%offsets] : tensor<4x3xf32>, tensor<5xi32> -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @sizes_need_no_tensor
// CHECK-NOT: serrate.jagged_to_padded
// CHECK: return %{{.*}}, %arg3, %{{.*}} :
func.func @sizes_need_no_tensor(%values: tensor<?xf32>, %offsets: tensor<?xi32>, %init: tensor<?xf32>, %width: index)
    -> (tensor<?xf32>, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [%width] padding %zero
      : tensor<?xf32>, tensor<?xi32> -> tensor<?x?xf32>
  %rows = tensor.dim %padded, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %padded, %c1 : tensor<?x?xf32>
  %0 = linalg.reduce { arith.addf } ins(%padded : tensor<?x?xf32>) outs(%init : tensor<?xf32>) dimensions = [1]
  return %0, %columns, %rows : tensor<?xf32>, index, index
}
