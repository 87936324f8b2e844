// RUN: serrate-opt --serrate-lower=target=cpu --split-input-file %s \
// RUN:   | FileCheck %s --implicit-check-not="llvm.call @serrate_allocate" \
// RUN:     --implicit-check-not="llvm.call @serrate_free" --implicit-check-not="llvm.call @kernel"

// The transpose and the zeros fold into gemm. What follows is one loop, in place, though the
// sum has three readers.
// CHECK-LABEL: llvm.func @serrate_entry_layer
// CHECK: %[[PRODUCT:.*]] = llvm.call @serrate_allocate
// CHECK: llvm.call @serrate_cpu_gemm({{.*}}, %[[PRODUCT]], %{{[0-9]+}})
// CHECK: llvm.call @kernel.{{.*}}%[[PRODUCT]]
// CHECK: llvm.store %[[PRODUCT]]
func.func @layer(%x: tensor<8x4xf32>, %w: tensor<6x4xf32>, %bias: tensor<6xf32>) -> tensor<8x6xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x6xf32>
  %t = serrate.transpose %w [1, 0] : tensor<6x4xf32> -> tensor<4x6xf32>
  %product = linalg.matmul ins(%x, %t : tensor<8x4xf32>, tensor<4x6xf32>) outs(%zeros : tensor<8x6xf32>) -> tensor<8x6xf32>
  %biases = linalg.broadcast ins(%bias : tensor<6xf32>) outs(%zeros : tensor<8x6xf32>) dimensions = [0]
  %sum = arith.addf %product, %biases : tensor<8x6xf32>
  %square = arith.mulf %sum, %sum : tensor<8x6xf32>
  %gate = math.tanh %square : tensor<8x6xf32>
  %r = arith.mulf %sum, %gate : tensor<8x6xf32>
  return %r : tensor<8x6xf32>
}

// -----
// A producer runs inside its reduction, whose sum may be reordered.
// CHECK-LABEL: llvm.func @serrate_entry_norms
// CHECK: llvm.call @serrate_allocate
// CHECK: llvm.call @kernel
// CHECK: llvm.fmul
// CHECK-NEXT: llvm.fadd {{.*}}fastmath<reassoc>
func.func @norms(%x: tensor<8x64xf32>) -> tensor<8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %squares = arith.mulf %x, %x : tensor<8x64xf32>
  %r = linalg.reduce { arith.addf } ins(%squares : tensor<8x64xf32>) outs(%zeros : tensor<8xf32>) dimensions = [1]
  return %r : tensor<8xf32>
}

// -----
// Offsets are freed right after their last use. Collectives stay, used or not, and reduce in place.
serrate.mesh @mesh <data = 2>
// CHECK-LABEL: llvm.func @serrate_entry_pad
// CHECK: %[[OFFSETS:.*]] = llvm.call @serrate_allocate
// CHECK: llvm.call @serrate_cpu_cumsum
// CHECK: llvm.call @serrate_allocate
// CHECK: llvm.call @serrate_cpu_jagged_to_padded
// CHECK: llvm.call @serrate_free(%arg0, %[[OFFSETS]])
// CHECK: llvm.call @serrate_all_reduce
// CHECK: %[[UNUSED:.*]] = llvm.call @serrate_allocate
// CHECK: llvm.call @serrate_all_gather
// CHECK: llvm.call @serrate_free(%arg0, %[[UNUSED]])
func.func @pad(%lengths: tensor<4xi32>, %values: tensor<?xf32>, %zero: f32) -> tensor<4x3xf32> {
  %offsets = serrate.cumsum complete %lengths : tensor<4xi32> -> tensor<5xi32>
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [3] padding %zero
      : tensor<?xf32>, tensor<5xi32> -> tensor<4x3xf32>
  %sum = serrate.all_reduce sum %padded on @mesh {data} : tensor<4x3xf32>
  %unused = serrate.all_gather %sum on @mesh {data} dim 0 : tensor<4x3xf32> -> tensor<8x3xf32>
  return %sum : tensor<4x3xf32>
}
