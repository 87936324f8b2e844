// Where the offers of its operands conflict, an op takes the candidate that sends least.

// RUN: serrate-opt %s --serrate-propagate --split-input-file | FileCheck %s --implicit-check-not=serrate.reshard

serrate.mesh @mesh <x = 4, y = 2>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#columns = #serrate.sharding<@mesh, [{}, {x}]>
#whole = #serrate.sharding<@mesh, [{}, {}]>
!T = tensor<8x8xf32>

// CHECK-LABEL: @offers_that_agree_are_merged
// CHECK: linalg.matmul {{.*}}<@mesh, [{x}, {y}]>
func.func @offers_that_agree_are_merged(%a: !T {serrate.sharding = #rows}, %b: !T {serrate.sharding = #serrate.sharding<@mesh, [{}, {y}]>}) -> !T {
  %zero = arith.constant dense<0.0> : !T
  %0 = linalg.matmul ins(%a, %b : !T, !T) outs(%zero : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @the_wish_breaks_a_tie
// CHECK: serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{}, {x}]>
// CHECK: linalg.add {{.*}}<@mesh, [{}, {x}]>
func.func @the_wish_breaks_a_tie(%a: !T {serrate.sharding = #rows}, %b: !T {serrate.sharding = #columns}) -> (!T {serrate.sharding = #columns}) {
  %e = tensor.empty() : !T
  %0 = linalg.add ins(%a, %b : !T, !T) outs(%e : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @a_copy_that_exists_is_free
// CHECK: %[[COPY:.*]] = serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{}, {x}]>
// CHECK: linalg.add {{.*}}<@mesh, [{}, {x}]>{{.*}} ins(%[[COPY]], %arg1
func.func @a_copy_that_exists_is_free(%a: !T {serrate.sharding = #rows}, %b: !T {serrate.sharding = #columns}) -> (!T, !T) {
  %copy = serrate.constrain %a : !T to #columns
  %e = tensor.empty() : !T
  %0 = linalg.add ins(%a, %b : !T, !T) outs(%e : !T) -> !T
  return %copy, %0 : !T, !T
}

// To gather the weight would send less, but each device would then do all the work.
// CHECK-LABEL: @a_contraction_is_never_repeated
// CHECK: serrate.reshard %arg0 : tensor<64x8xf32> to <@mesh, [{}, {x}]>
// CHECK: linalg.matmul {{.*}}partial sum {x}
// CHECK: serrate.reshard {{.*}} to <@mesh, [{}, {}]>
func.func @a_contraction_is_never_repeated(%a: tensor<64x8xf32> {serrate.sharding = #whole}, %w: !T {serrate.sharding = #rows}) -> tensor<64x8xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x8xf32>
  %0 = linalg.matmul ins(%a, %w : tensor<64x8xf32>, !T) outs(%zero : tensor<64x8xf32>) -> tensor<64x8xf32>
  return %0 : tensor<64x8xf32>
}

// y splits nothing, but can halve what is gathered of the weight.
// CHECK-LABEL: @an_idle_axis_shrinks_what_moves
// CHECK: serrate.reshard %arg1 : tensor<64x64xf32> to <@mesh, [{}, {y}]>
// CHECK: linalg.matmul {{.*}}<@mesh, [{x}, {y}]>
func.func @an_idle_axis_shrinks_what_moves(%a: tensor<512x64xf32> {serrate.sharding = #rows}, %w: tensor<64x64xf32> {serrate.sharding = #rows}) -> tensor<512x64xf32> {
  %zero = arith.constant dense<0.0> : tensor<512x64xf32>
  %0 = linalg.matmul ins(%a, %w : tensor<512x64xf32>, tensor<64x64xf32>) outs(%zero : tensor<512x64xf32>) -> tensor<512x64xf32>
  return %0 : tensor<512x64xf32>
}

// One gather serves both uses, though the slice is asked for first.
// CHECK-LABEL: @a_slice_is_taken_from_a_later_gather
// CHECK: %[[WHOLE:.*]] = serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{}, {}]>
// CHECK: serrate.reshard %[[WHOLE]] : tensor<8x8xf32> to <@mesh, [{}, {x}]>
func.func @a_slice_is_taken_from_a_later_gather(%a: !T {serrate.sharding = #rows}) -> (!T {serrate.sharding = #columns}, !T {serrate.sharding = #whole}) {
  return %a, %a : !T, !T
}

// -----
serrate.mesh @mesh <x = 4>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#columns = #serrate.sharding<@mesh, [{}, {x}]>
!T = tensor<8x8xf32>

// CHECK-LABEL: @the_smaller_operand_moves
// CHECK: serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{}, {}]>
// CHECK: linalg.matmul {{.*}}<@mesh, [{}, {x}]>
func.func @the_smaller_operand_moves(%a: !T {serrate.sharding = #rows}, %b: tensor<8x64xf32> {serrate.sharding = #columns}) -> tensor<8x64xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x64xf32>
  %0 = linalg.matmul ins(%a, %b : !T, tensor<8x64xf32>) outs(%zero : tensor<8x64xf32>) -> tensor<8x64xf32>
  return %0 : tensor<8x64xf32>
}

// -----
!T = tensor<8x8xf32>
module attributes {serrate.target = {axis_costs = {x = 10.0}}} {
  serrate.mesh @mesh <x = 2, y = 2>
  // CHECK-LABEL: @a_costly_axis_stays
  // CHECK: serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{x, y}, {}]>
  // CHECK: serrate.reshard %arg1 : tensor<8x8xf32> to <@mesh, [{x, y}, {}]>
  func.func @a_costly_axis_stays(%a: !T {serrate.sharding = #serrate.sharding<@mesh, [{y}, {}]>}, %b: !T {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}) -> !T {
    %e = tensor.empty() : !T
    %0 = linalg.add ins(%a, %b : !T, !T) outs(%e : !T) -> !T
    return %0 : !T
  }
}
