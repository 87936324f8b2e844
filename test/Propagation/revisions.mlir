// A revision sweeps a copy of the solution with hints, and is kept unless it sends more.
// choices.mlir has the one that keeps the batch's split.

// RUN: serrate-opt %s --serrate-propagate | FileCheck %s --implicit-check-not=serrate.reshard

serrate.mesh @mesh <x = 4>
#pending = #serrate.sharding<@mesh, [{}], partial sum {x}>
#split = #serrate.sharding<@mesh, [{x}]>
#whole = #serrate.sharding<@mesh, [{}]>
!T = tensor<8xf32>

// CHECK-LABEL: @pending_sums_are_joined
// CHECK: serrate.reshard %arg0 : tensor<8xf32> to <@mesh, [{}], partial sum {x}>
// CHECK-COUNT-2: linalg.add {{.*}}partial sum {x}
// CHECK: serrate.reshard {{.*}} to <@mesh, [{}]>
func.func @pending_sums_are_joined(%a: !T {serrate.sharding = #whole}, %p: !T {serrate.sharding = #pending}, %q: !T {serrate.sharding = #pending}) -> !T {
  %e = tensor.empty() : !T
  %0 = linalg.add ins(%a, %p : !T, !T) outs(%e : !T) -> !T
  %1 = linalg.add ins(%0, %q : !T, !T) outs(%e : !T) -> !T
  return %1 : !T
}

// The norm could take the gradient whole, but is then better off with its pieces.
// CHECK-LABEL: @a_gradient_is_scattered_for_all_users
// CHECK: serrate.reshard %arg0 : tensor<64xf32> to <@mesh, [{x}]>
// CHECK: linalg.reduce {{.*}}partial max {x}
// CHECK: serrate.reshard {{.*}} : tensor<f32>
func.func @a_gradient_is_scattered_for_all_users(%gradient: tensor<64xf32> {serrate.sharding = #pending}, %state: tensor<64xf32> {serrate.sharding = #split})
    -> (tensor<64xf32>, tensor<f32>) {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %norm = linalg.reduce { arith.maximumf } ins(%gradient : tensor<64xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  %0 = linalg.add ins(%gradient, %state : tensor<64xf32>, tensor<64xf32>) outs(%state : tensor<64xf32>) -> tensor<64xf32>
  return %0, %norm : tensor<64xf32>, tensor<f32>
}

// CHECK-LABEL: @an_argument_is_split_at_no_cost
// CHECK-SAME: %arg0: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}
// CHECK: linalg.exp {{.*}}<@mesh, [{x}]>
func.func @an_argument_is_split_at_no_cost(%a: !T, %b: !T {serrate.sharding = #split}) -> (!T, !T) {
  %e = tensor.empty() : !T
  %0 = linalg.exp ins(%a : !T) outs(%e : !T) -> !T
  %1 = linalg.add ins(%a, %b : !T, !T) outs(%e : !T) -> !T
  return %0, %1 : !T, !T
}

// CHECK-LABEL: @a_revision_that_costs_is_dropped
// CHECK-SAME: %arg0: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>}
// CHECK: serrate.reshard %arg0 : tensor<8xf32> to <@mesh, [{x}]>
func.func @a_revision_that_costs_is_dropped(%a: !T, %b: !T {serrate.sharding = #split}) -> (!T {serrate.sharding = #whole}, !T) {
  %e = tensor.empty() : !T
  %0 = linalg.add ins(%a, %b : !T, !T) outs(%e : !T) -> !T
  return %a, %0 : !T, !T
}
