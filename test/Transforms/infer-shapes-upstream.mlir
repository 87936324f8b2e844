// RUN: serrate-opt %s --serrate-normalize --serrate-infer-shapes | FileCheck %s

// Upstream's patterns would leave each of these invalid.

// CHECK-LABEL: @identity_transpose
// CHECK-SAME: -> tensor<3xf32>
func.func @identity_transpose(%x: tensor<?xf32>, %part: tensor<1xf32>) -> tensor<?xf32> {
  %three = arith.constant 3 : index
  %init = tensor.empty(%three) : tensor<?xf32>
  %same = linalg.transpose ins(%x : tensor<?xf32>) outs(%init : tensor<?xf32>) permutation = [0]
  %y = tensor.insert_slice %part into %same[2] [1] [1] : tensor<1xf32> into tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @size_turns_out_to_be_one
// CHECK-NOT: tensor<3x1xi32>
func.func @size_turns_out_to_be_one(%part: tensor<?x3xi32>)
    -> tensor<1x3x2xi32> {
  %one = arith.constant 1 : index
  %init = tensor.empty(%one) : tensor<?x3x2xi32>
  %y = tensor.insert_slice %part into %init[0, 0, 0] [%one, 3, 1] [1, 1, 1]
      : tensor<?x3xi32> into tensor<?x3x2xi32>
  %known = tensor.cast %y : tensor<?x3x2xi32> to tensor<1x3x2xi32>
  return %known : tensor<1x3x2xi32>
}

// CHECK-LABEL: @softmax_into_another_type
// CHECK-SAME: -> tensor<4xf32>
func.func @softmax_into_another_type(%x: tensor<4xf32>, %init: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.softmax dimension(0) ins(%x : tensor<4xf32>) outs(%init : tensor<?xf32>)
      -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @number_for_a_dynamic_size
// CHECK: output_shape [4, %arg1, %arg2]
// CHECK-SAME: into tensor<4x?x?xf32>
func.func @number_for_a_dynamic_size(%x: tensor<4x?xf32>, %m: index, %n: index) -> tensor<?x?x?xf32> {
  %unknown = tensor.cast %x : tensor<4x?xf32> to tensor<?x?xf32>
  %y = tensor.expand_shape %unknown [[0], [1, 2]] output_shape [4, %m, %n]
      : tensor<?x?xf32> into tensor<?x?x?xf32>
  return %y : tensor<?x?x?xf32>
}
