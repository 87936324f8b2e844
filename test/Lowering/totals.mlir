// The type in which a running sum is kept. long-sums.mlir executes these.

// RUN: serrate-opt %s --serrate-lower --split-input-file | FileCheck %s

// CHECK-LABEL: @serrate_entry_long
// CHECK-DAG: llvm.mlir.constant(512 : i64)
// CHECK-DAG: llvm.fadd {{.*}}reassoc{{.*}} : f32
// CHECK-DAG: llvm.fadd {{.*}} : f64
// CHECK-DAG: llvm.fptrunc {{.*}} : f64 to f32
func.func @long(%x: tensor<33xf32>, %start: tensor<f32>) -> tensor<f32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<33xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}

// -----
// A call keeps the loop scalar, so its blocks are short.
// CHECK-LABEL: @serrate_entry_scalar
// CHECK-NOT: llvm.mlir.constant(512 : i64)
// CHECK: llvm.fadd {{.*}} : f64
func.func @scalar(%x: tensor<33xf32>, %start: tensor<f32>) -> tensor<f32> {
  %sines = math.sin %x : tensor<33xf32>
  %sum = linalg.reduce { arith.addf } ins(%sines : tensor<33xf32>) outs(%start : tensor<f32>) dimensions = [0]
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
