// RUN: serrate-opt --serrate-lower=target=cuda --split-input-file --verify-diagnostics %s \
// RUN:   | FileCheck %s --implicit-check-not=serrate_cpu --implicit-check-not=serrate_cuda_copy

// CHECK-LABEL: llvm.func @serrate_entry_main
// CHECK: llvm.call @serrate_cuda_allocate
// CHECK: llvm.call @serrate_cuda_cumsum
// CHECK: llvm.call @serrate_cuda_jagged_to_padded
// CHECK: llvm.call @serrate_cuda_padded_to_jagged
// CHECK: llvm.call @serrate_cuda_free
// CHECK: llvm.call @serrate_cuda_synchronize
func.func @main(%lengths: tensor<4xi32>, %values: tensor<9x8xf32>) -> tensor<9x8xf32> {
  %zero = arith.constant 0.0 : f32
  %offsets = serrate.cumsum complete %lengths : tensor<4xi32> -> tensor<5xi32>
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [3] padding %zero
      : tensor<9x8xf32>, tensor<5xi32> -> tensor<4x3x8xf32>
  %back = serrate.padded_to_jagged %padded offsets [%offsets] total 9
      : tensor<4x3x8xf32>, tensor<5xi32> -> tensor<9x8xf32>
  return %back : tensor<9x8xf32>
}

// -----
func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @below {{cannot lower 'linalg.matmul' for CUDA}}
  %r = linalg.matmul ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}
