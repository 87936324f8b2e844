// The type in which a running sum is kept. long-sums.mlir executes these.

// RUN: serrate-opt %s --serrate-lower --split-input-file | FileCheck %s

// CHECK-LABEL: @serrate_entry_long
// CHECK: %[[TERM:.*]] = llvm.fadd {{.*}} : f32
// CHECK: %[[WIDE:.*]] = llvm.fpext %[[TERM]] : f32 to f64
// CHECK: llvm.fadd %{{.*}}, %[[WIDE]] {fastmathFlags = #llvm.fastmath<reassoc>} : f64
// CHECK: llvm.fptrunc {{.*}} : f64 to f32
func.func @long(%x: tensor<33xf32>, %start: tensor<f32>) -> tensor<f32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<33xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}

// -----
// CHECK-LABEL: @serrate_entry_short
// CHECK-NOT: f64
// CHECK: llvm.fadd {{.*}} : f32
// CHECK-NOT: f64
func.func @short(%x: tensor<32xf32>, %start: tensor<f32>) -> tensor<f32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<32xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}
