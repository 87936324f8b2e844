// RUN: serrate-opt %s --serrate-infer-shapes --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @unranked
// CHECK-SAME: -> tensor<12x4x8xf32>
func.func @unranked(%lengths: tensor<4xi32>, %values: tensor<?x8xf32>, %zero: f32) -> tensor<*xf32> {
  // CHECK: serrate.cumsum {{.*}} -> tensor<5xi32>
  %o = serrate.cumsum complete %lengths : tensor<4xi32> -> tensor<*xi32>
  %c12 = arith.constant 12 : index
  // CHECK: serrate.jagged_to_padded {{.*}} -> tensor<4x12x8xf32>
  %p = serrate.jagged_to_padded %values offsets [%o] widths [%c12] padding %zero : tensor<?x8xf32>, tensor<*xi32> -> tensor<*xf32>
  %t = serrate.transpose %p [1, 0, -1] : tensor<*xf32> -> tensor<*xf32>
  return %t : tensor<*xf32>
}

// -----
// CHECK-LABEL: @through_upstream_ops
// CHECK-SAME: -> tensor<6x4xf32>
func.func @through_upstream_ops(%x: tensor<2x3x4xf32>) -> tensor<?x?xf32> {
  // CHECK-NOT: ?
  // CHECK: return
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %any = tensor.cast %x : tensor<2x3x4xf32> to tensor<?x?x?xf32>
  %flat = tensor.collapse_shape %any [[0, 1], [2]] : tensor<?x?x?xf32> into tensor<?x?xf32>
  %rows = tensor.dim %flat, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %flat, %c1 : tensor<?x?xf32>
  %empty = tensor.empty(%rows, %columns) : tensor<?x?xf32>
  %y = linalg.exp ins(%flat : tensor<?x?xf32>) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// -----
// A size that holds only in a branch says nothing outside it.
// CHECK-LABEL: @branch
// CHECK-SAME: -> tensor<?xf32>
func.func @branch(%x: tensor<?xf32>, %small: i1) -> tensor<?xf32> {
  %y = serrate.transpose %x [0] : tensor<?xf32> -> tensor<?xf32>
  scf.if %small {
    %four = tensor.cast %y : tensor<?xf32> to tensor<4xf32>
  }
  return %y : tensor<?xf32>
}

// -----
func.func @offsets_are_longer(%lengths: tensor<?xi32>) -> tensor<?xi32> {
  %o = serrate.cumsum complete %lengths : tensor<?xi32> -> tensor<?xi32>
  // expected-error @below {{dimension 0 of operand 1 is always 1 more than it must be}}
  %sum = linalg.add ins(%lengths, %o : tensor<?xi32>, tensor<?xi32>) outs(%lengths : tensor<?xi32>) -> tensor<?xi32>
  return %sum : tensor<?xi32>
}

// -----
func.func @two_sizes(%x: tensor<?xf32>) -> (tensor<4xf32>, tensor<5xf32>) {
  %four = tensor.cast %x : tensor<?xf32> to tensor<4xf32>
  // expected-error @below {{dimension 0 of its result is 5, but must be 4}}
  %five = tensor.cast %x : tensor<?xf32> to tensor<5xf32>
  return %four, %five : tensor<4xf32>, tensor<5xf32>
}

// -----

// Refining another type folds every tensor.dim, but the slice must still be seen to span its rows.
// CHECK-LABEL: @full_slice
// CHECK: %[[SQUARES:.*]] = linalg.mul
// CHECK: %[[ROWS:.*]] = tensor.dim %[[SQUARES]]
// CHECK: tensor.extract_slice %[[SQUARES]][0, 0] [%[[ROWS]], 2]
func.func @full_slice(%x: tensor<?x4xf32>, %y: tensor<3xf32>) -> (tensor<?x2xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x4xf32>
  %empty = tensor.empty(%rows) : tensor<?x4xf32>
  %squares = linalg.mul ins(%x, %x : tensor<?x4xf32>, tensor<?x4xf32>) outs(%empty : tensor<?x4xf32>) -> tensor<?x4xf32>
  %half = tensor.extract_slice %squares[0, 0] [%rows, 2] [1, 1] : tensor<?x4xf32> to tensor<?x2xf32>
  %any = tensor.cast %y : tensor<3xf32> to tensor<?xf32>
  %twice = linalg.add ins(%any, %any : tensor<?xf32>, tensor<?xf32>) outs(%any : tensor<?xf32>) -> tensor<?xf32>
  return %half, %twice : tensor<?x2xf32>, tensor<?xf32>
}

// -----
// The shared list of ops leaves out this loop's body, which alone has a dynamic size.
// CHECK-LABEL: @dynamic_only_in_a_forall
func.func @dynamic_only_in_a_forall(%x: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %0 = scf.forall (%i) in (1) shared_outs(%out = %x) -> tensor<4x2xf32> {
    // CHECK: serrate.transpose {{.*}} -> tensor<2x4xf32>
    %t = serrate.transpose %x [1, 0] : tensor<4x2xf32> -> tensor<?x?xf32>
  }
  return %0 : tensor<4x2xf32>
}
