// What the model of memory decides, by the peak that follows. On one device and with static sizes,
// the plan and the run agree to the byte.

// RUN: split-file %s %t
// DEFINE: %{name} =
// DEFINE: %{check} = serrate plan %t/%{name}.mlir --json | FileCheck %s --check-prefix=%{name} && \
// DEFINE:     serrate run %t/%{name}.mlir --json | tr -d ' ' | FileCheck %s --check-prefix=%{name}

// A chain of elementwise ops takes no memory but its result: 1,024 + 1,024.
// REDEFINE: %{name} = fused
// RUN: %{check}
// fused: "peak_bytes":2048,

//--- fused.mlir
func.func @main(%x: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %a = math.exp %x : tensor<16x16xf32>
  %b = arith.addf %a, %x : tensor<16x16xf32>
  %c = arith.mulf %a, %b : tensor<16x16xf32>
  return %c : tensor<16x16xf32>
}

// The square overwrites the first product, and the second reads its transpose where it lies.
// REDEFINE: %{name} = in-place
// RUN: %{check}
// in-place: "peak_bytes":3072,

//--- in-place.mlir
!t = tensor<16x16xf32>
func.func @main(%x: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %h = linalg.matmul ins(%x, %x : !t, !t) outs(%zeros : !t) -> !t
  %square = arith.mulf %h, %h : !t
  %turned = linalg.transpose ins(%square : !t) outs(%zeros : !t) permutation = [1, 0]
  %y = linalg.matmul ins(%turned, %x : !t, !t) outs(%zeros : !t) -> !t
  return %y : !t
}

// A slice keeps all of its buffer alive, so the result is a copy of the row: 1,024 + 1,024 + 64.
// REDEFINE: %{name} = slice
// RUN: %{check}
// slice: "peak_bytes":2112,

//--- slice.mlir
module attributes {serrate.stage = "partitioned"} {
  func.func @main(%x: tensor<16x16xf32>) -> tensor<1x16xf32> {
    %sums = serrate.scan sum %x along 0 : tensor<16x16xf32>
    %row = tensor.extract_slice %sums[0, 0] [1, 16] [1, 1] : tensor<16x16xf32> to tensor<1x16xf32>
    return %row : tensor<1x16xf32>
  }
}

// Strides can't express a transpose that is flattened, so it is copied: 1,024 + 1,024 + 4.
// REDEFINE: %{name} = flattened
// RUN: %{check}
// flattened: "peak_bytes":2052,

//--- flattened.mlir
module attributes {serrate.stage = "partitioned"} {
  func.func @main(%x: tensor<16x16xf32>) -> tensor<f32> {
    %zero = arith.constant dense<0.0> : tensor<f32>
    %turned = linalg.transpose ins(%x : tensor<16x16xf32>) outs(%x : tensor<16x16xf32>)
        permutation = [1, 0]
    %flat = tensor.collapse_shape %turned [[0, 1]] : tensor<16x16xf32> into tensor<256xf32>
    %sum = linalg.reduce { arith.addf } ins(%flat : tensor<256xf32>) outs(%zero : tensor<f32>)
        dimensions = [0]
    return %sum : tensor<f32>
  }
}

// Halves are multiplied in f32: the argument, two packed copies of it, and the sums.
// REDEFINE: %{name} = halves
// RUN: %{check}
// halves: "peak_bytes":3584,

//--- halves.mlir
!t = tensor<16x16xbf16>
func.func @main(%x: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %x : !t, !t) outs(%zeros : !t) -> !t
  return %y : !t
}

// The arguments take 8,192 + 1,152 and the result 3,136. The windows are read where they lie.
// REDEFINE: %{name} = windows
// RUN: %{check}
// windows: "peak_bytes":12480,

//--- windows.mlir
!out = tensor<1x14x14x4xf32>
func.func @main(%x: tensor<1x16x16x8xf32>, %w: tensor<3x3x8x4xf32>) -> !out {
  %zeros = arith.constant dense<0.0> : !out
  %y = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x16x16x8xf32>, tensor<3x3x8x4xf32>)
      outs(%zeros : !out) -> !out
  return %y : !out
}

// The arguments take 992 + 248 + 160 and the result 160. A long sum also counts each of the 10
// rows in a byte, and queues 62 / 31 rows of 16 bytes, each with 16 more for its place.
// REDEFINE: %{name} = scatter
// RUN: %{check}
// scatter: "peak_bytes":1634,

//--- scatter.mlir
!table = tensor<10x4xf32>
func.func @main(%rows: tensor<62x4xf32>, %ids: tensor<62xi32>, %table: !table) -> !table {
  %sums = serrate.scatter sum %rows into %table[%ids] dims [-1, 1] index_dims [0]
      : tensor<62x4xf32> into !table, tensor<62xi32>
  return %sums : !table
}

// A loop copies an argument once and updates it in place. Its callee's result comes on top.
// REDEFINE: %{name} = loop
// RUN: %{check}
// loop: "peak_bytes":3072,

//--- loop.mlir
!t = tensor<256xf32>
module attributes {serrate.stage = "partitioned"} {
  func.func private @halve(%x: !t) -> !t {
    %half = arith.constant dense<0.5> : !t
    %y = arith.mulf %x, %half : !t
    return %y : !t
  }
  func.func @main(%x: !t) -> !t {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %end = scf.for %i = %c1 to %c4 step %c1 iter_args(%sum = %x) -> !t {
      %half = func.call @halve(%sum) : (!t) -> !t
      %next = arith.addf %sum, %half : !t
      scf.yield %next : !t
    }
    return %end : !t
  }
}
