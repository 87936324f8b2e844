// RUN: serrate-opt --serrate-lower='layouts=-,0?:1,1:0' --split-input-file %s \
// RUN:   | FileCheck %s --implicit-check-not="llvm.call @serrate_allocate" \
// RUN:     --implicit-check-not="llvm.call @kernel"
// RUN: not serrate-opt --serrate-lower=layouts=0:0 --split-input-file %s 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TWICE
// RUN: not serrate-opt --serrate-lower='target=cuda layouts=0:1' --split-input-file %s 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CUDA

// TWICE: error: the layout of argument 0 must name each of its dimensions once
// CUDA: error: only the CPU takes layouts and interruptions

// Some columns of one weight, and another that is transposed, go to gemm where they lie. The
// stride of the first comes from a fourth argument, and goes into gemm's descriptor.
// CHECK-LABEL: llvm.func @serrate_entry_main
// CHECK: %[[X:.*]] = llvm.load %{{.*}} : !llvm.ptr -> !llvm.ptr
// CHECK: %[[UP:.*]] = llvm.load %{{.*}} : !llvm.ptr -> !llvm.ptr
// CHECK: %[[DOWN:.*]] = llvm.load %{{.*}} : !llvm.ptr -> !llvm.ptr
// CHECK: %[[STRIDES:.*]] = llvm.load %{{.*}} : !llvm.ptr -> !llvm.ptr
// CHECK: %[[STRIDE:.*]] = llvm.load %[[STRIDES]]
// CHECK: %[[HIDDEN:.*]] = llvm.call @serrate_allocate
// CHECK: llvm.store %[[STRIDE]]
// CHECK: llvm.call @serrate_cpu_gemm({{.*}}, %[[X]], %[[UP]], %[[HIDDEN]],
// CHECK: llvm.call @serrate_allocate
// CHECK: llvm.call @serrate_cpu_gemm({{.*}}, %[[HIDDEN]], %[[DOWN]],
func.func @main(%x: tensor<8x4xf32>, %up: tensor<4x6xf32>, %down: tensor<6x6xf32>) -> tensor<8x6xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x6xf32>
  %h = linalg.matmul ins(%x, %up : tensor<8x4xf32>, tensor<4x6xf32>) outs(%zeros : tensor<8x6xf32>) -> tensor<8x6xf32>
  %y = linalg.matmul ins(%h, %down : tensor<8x6xf32>, tensor<6x6xf32>) outs(%zeros : tensor<8x6xf32>) -> tensor<8x6xf32>
  return %y : tensor<8x6xf32>
}

// -----
// An argument that each trip of a loop would copy is copied once, before the loop.
// CHECK-LABEL: llvm.func @serrate_entry_main
// CHECK: llvm.call @serrate_allocate
// CHECK: llvm.call @kernel
// CHECK: llvm.udiv
// CHECK: llvm.call @serrate_allocate
func.func @main(%count: index, %table: tensor<4x6xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %total = scf.for %i = %c0 to %count step %c1 iter_args(%sum = %zero) -> f32 {
    %flat = tensor.collapse_shape %table [[0, 1]] : tensor<4x6xf32> into tensor<24xf32>
    %entry = tensor.extract %flat[%i] : tensor<24xf32>
    %next = arith.addf %sum, %entry : f32
    scf.yield %next : f32
  }
  return %total : f32
}
