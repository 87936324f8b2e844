// RUN: serrate-opt %s --serrate-detach-inits | FileCheck %s

// CHECK-LABEL: @overwritten
// CHECK-NEXT: %[[EMPTY:.*]] = tensor.empty()
// CHECK-NEXT: linalg.exp ins(%arg0 : tensor<4xf32>) outs(%[[EMPTY]] :
func.func @overwritten(%a: tensor<4xf32>, %old: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.exp ins(%a : tensor<4xf32>) outs(%old : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @accumulated
// CHECK-NEXT: linalg.matmul {{.*}} outs(%arg1 :
func.func @accumulated(%a: tensor<4x4xf32>, %old: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%old : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// CHECK-LABEL: @only_the_diagonal_is_written
// CHECK-NEXT: linalg.generic {{.*}} outs(%arg1 :
func.func @only_the_diagonal_is_written(%a: tensor<4xf32>, %old: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
      ins(%a : tensor<4xf32>) outs(%old : tensor<4x4xf32>) {
  ^bb0(%entry: f32, %unused: f32):
    linalg.yield %entry : f32
  } -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
