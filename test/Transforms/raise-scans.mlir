// RUN: serrate-opt %s --serrate-raise-scans | FileCheck %s

// CHECK-LABEL: @running_sum
// CHECK-NEXT: serrate.scan sum %arg0 along 0 : tensor<5xf32>
func.func @running_sum(%a: tensor<5xf32>) -> tensor<5xf32> {
  %zeros = arith.constant dense<0.0> : tensor<5xf32>
  %window = tensor.empty() : tensor<5xf32>
  %padded = tensor.pad %a low[4] high[0] {
  ^bb0(%i: index):
    %zero = arith.constant 0.0 : f32
    tensor.yield %zero : f32
  } : tensor<5xf32> to tensor<9xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i + k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%padded, %window : tensor<9xf32>, tensor<5xf32>) outs(%zeros : tensor<5xf32>) {
  ^bb0(%entry: f32, %unused: f32, %sum: f32):
    %next = arith.addf %sum, %entry : f32
    linalg.yield %next : f32
  } -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @from_the_end
// CHECK-NEXT: serrate.scan sum %arg0 along 0 reverse : tensor<5xf32>
func.func @from_the_end(%a: tensor<5xf32>) -> tensor<5xf32> {
  %zeros = arith.constant dense<0.0> : tensor<5xf32>
  %window = tensor.empty() : tensor<5xf32>
  %padded = tensor.pad %a low[0] high[4] {
  ^bb0(%i: index):
    %zero = arith.constant 0.0 : f32
    tensor.yield %zero : f32
  } : tensor<5xf32> to tensor<9xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i + k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%padded, %window : tensor<9xf32>, tensor<5xf32>) outs(%zeros : tensor<5xf32>) {
  ^bb0(%entry: f32, %unused: f32, %sum: f32):
    %next = arith.addf %sum, %entry : f32
    linalg.yield %next : f32
  } -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @padded_with_ones
// CHECK-NOT: serrate.scan
func.func @padded_with_ones(%a: tensor<5xf32>) -> tensor<5xf32> {
  %zeros = arith.constant dense<0.0> : tensor<5xf32>
  %window = tensor.empty() : tensor<5xf32>
  %padded = tensor.pad %a low[4] high[0] {
  ^bb0(%i: index):
    %zero = arith.constant 1.0 : f32
    tensor.yield %zero : f32
  } : tensor<5xf32> to tensor<9xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i + k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%padded, %window : tensor<9xf32>, tensor<5xf32>) outs(%zeros : tensor<5xf32>) {
  ^bb0(%entry: f32, %unused: f32, %sum: f32):
    %next = arith.addf %sum, %entry : f32
    linalg.yield %next : f32
  } -> tensor<5xf32>
  return %0 : tensor<5xf32>
}
