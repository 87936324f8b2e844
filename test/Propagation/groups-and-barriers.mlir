// RUN: serrate-opt %s --serrate-normalize --serrate-propagate | FileCheck %s --implicit-check-not=serrate.reshard \
// RUN:   --implicit-check-not=serrate.sharding_group --implicit-check-not=serrate.propagation_barrier
// RUN: %if runtime %{ serrate run %s --check %}

serrate.mesh @mesh <x = 2, y = 2>
#x = #serrate.sharding<@mesh, [{x}]>
#y = #serrate.sharding<@mesh, [{y}]>
!V = tensor<5xf32>

// CHECK-LABEL: @no_data_need_flow
// CHECK-SAME: %arg0: tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}
// CHECK: arith.constant {serrate.shardings = [#serrate.sharding<@mesh, [{x}]>]
func.func @no_data_need_flow(%a: !V, %b: !V {serrate.sharding = #x}) -> (!V, !V) {
  %zero = arith.constant dense<0.0> : !V
  serrate.sharding_group %a id 4 : !V
  serrate.sharding_group %zero id 4 : !V
  %0 = math.exp %b : !V
  serrate.sharding_group %0 id 4 : !V
  return %a, %zero : !V, !V
}

// CHECK-LABEL: @groups_that_share_a_tensor_are_one
// CHECK-SAME: %arg0: tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{y}]>}
func.func @groups_that_share_a_tensor_are_one(%a: !V, %b: !V, %c: !V) -> (!V {serrate.sharding = #y}) {
  serrate.sharding_group %a id 0 : !V
  serrate.sharding_group %b id 0 : !V
  serrate.sharding_group %b id -1 : !V
  serrate.sharding_group %c id -1 : !V
  return %c : !V
}

// CHECK-LABEL: @a_member_keeps_its_annotation
// CHECK-SAME: %arg1: tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{y}]>}
// CHECK: serrate.reshard %arg1 : tensor<5xf32> to <@mesh, [{x}]>
func.func @a_member_keeps_its_annotation(%a: !V {serrate.sharding = #x}, %b: !V {serrate.sharding = #y}) -> !V {
  serrate.sharding_group %a id 0 : !V
  serrate.sharding_group %b id 0 : !V
  return %b : !V
}

// CHECK-LABEL: @forward_passes_forward
// CHECK-SAME: -> (tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>})
func.func @forward_passes_forward(%a: !V {serrate.sharding = #x}) -> !V {
  %0 = serrate.propagation_barrier %a allow forward : !V
  return %0 : !V
}

// CHECK-LABEL: @but_not_backward
// CHECK-SAME: %arg0: tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>}
// CHECK: serrate.reshard %arg0 : tensor<5xf32> to <@mesh, [{x}]>
func.func @but_not_backward(%a: !V) -> (!V {serrate.sharding = #x}) {
  %0 = serrate.propagation_barrier %a allow forward : !V
  return %0 : !V
}

// CHECK-LABEL: @backward_passes_backward
// CHECK-SAME: %arg0: tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}
func.func @backward_passes_backward(%a: !V) -> (!V {serrate.sharding = #x}) {
  %0 = serrate.propagation_barrier %a allow backward : !V
  return %0 : !V
}

// CHECK-LABEL: @but_not_forward
// CHECK: serrate.reshard %arg0 : tensor<5xf32> to <@mesh, [{}]>
func.func @but_not_forward(%a: !V {serrate.sharding = #x}) -> !V {
  %0 = serrate.propagation_barrier %a allow backward : !V
  return %0 : !V
}

// CHECK-LABEL: @main
// CHECK-SAME: %arg1: tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>}, %arg2: tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x, y}]>}
// CHECK: serrate.reshard {{.*}} to <@mesh, [{}]>
// CHECK: serrate.reshard %arg1 : tensor<5xf32> to <@mesh, [{y}]>
func.func @main(%a: !V {serrate.sharding = #serrate.sharding<@mesh, [{x, y}]>}, %b: !V, %c: !V) -> (!V, !V {serrate.sharding = #y}, !V) {
  serrate.sharding_group %a id 0 : !V
  serrate.sharding_group %c id 0 : !V
  %0 = serrate.propagation_barrier %a allow none : !V
  %1 = serrate.propagation_barrier %b allow none : !V
  %2 = math.exp %c : !V
  return %0, %1, %2 : !V, !V, !V
}
