// Open dimensions, priorities and replicated axes. None is left afterwards.

// RUN: serrate-opt %s --serrate-normalize --serrate-propagate | FileCheck %s --implicit-check-not=serrate.reshard \
// RUN:   --implicit-check-not='?' --implicit-check-not='}p' --implicit-check-not='replicated {'

serrate.mesh @mesh <x = 2, y = 2, z = 4>
#xy = #serrate.sharding<@mesh, [{x, y}]>
#yx = #serrate.sharding<@mesh, [{y, x}]>
#open = #serrate.sharding<@mesh, [{x, ?}]>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#later_rows = #serrate.sharding<@mesh, [{x}p1, {}]>
#columns = #serrate.sharding<@mesh, [{}, {x}]>
#later_columns = #serrate.sharding<@mesh, [{}, {x}p2]>
!V = tensor<8xf32>
!T = tensor<8x8xf32>

// CHECK-LABEL: @an_argument_gains_axes
// CHECK-SAME: %arg1: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x, y}]>}
func.func @an_argument_gains_axes(%a: !V {serrate.sharding = #xy}, %b: !V {serrate.sharding = #open}) -> !V {
  %0 = arith.addf %a, %b : !V
  return %0 : !V
}

// CHECK-LABEL: @a_constraint_and_a_result_gain_axes
// CHECK-SAME: -> (tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x, y}]>})
// CHECK: serrate.constrain %arg0 : tensor<8xf32> to <@mesh, [{x, y}]>
func.func @a_constraint_and_a_result_gain_axes(%a: !V {serrate.sharding = #xy}) -> (!V {serrate.sharding = #open}) {
  %0 = serrate.constrain %a : !V to #open
  return %0 : !V
}

// CHECK-LABEL: @axes_pass_backward_through_it
// CHECK-SAME: %arg0: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x, y}]>}
func.func @axes_pass_backward_through_it(%a: !V) -> (!V {serrate.sharding = #xy}) {
  %0 = serrate.constrain %a : !V to #open
  %1 = math.exp %0 : !V
  return %1 : !V
}

// CHECK-LABEL: @a_part_of_an_axis_gains_the_rest
// CHECK-SAME: -> (tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{z, x}]>})
func.func @a_part_of_an_axis_gains_the_rest(%a: !V {serrate.sharding = #serrate.sharding<@mesh, [{z, x}]>})
    -> (!V {serrate.sharding = #serrate.sharding<@mesh, [{z:(1)2, ?}]>}) {
  return %a : !V
}

// CHECK-LABEL: @its_own_axes_stay_first
// CHECK: serrate.reshard %arg0 : tensor<8xf32> to <@mesh, [{x}]>
func.func @its_own_axes_stay_first(%a: !V {serrate.sharding = #yx}) -> (!V {serrate.sharding = #open}) {
  return %a : !V
}

// CHECK-LABEL: @a_replicated_axis_stays_off_an_argument
// CHECK-SAME: %arg1: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}
// CHECK: serrate.reshard %arg1 : tensor<8xf32> to <@mesh, [{x, y}]>
func.func @a_replicated_axis_stays_off_an_argument(
    %a: !V {serrate.sharding = #xy}, %b: !V {serrate.sharding = #serrate.sharding<@mesh, [?], replicated {y}>}) -> !V {
  %0 = arith.addf %a, %b : !V
  return %0 : !V
}

// CHECK-LABEL: @and_off_a_constraint
// CHECK: serrate.reshard %arg0 : tensor<8xf32> to <@mesh, [{x}]>
func.func @and_off_a_constraint(%a: !V {serrate.sharding = #xy}) -> !V {
  %0 = serrate.constrain %a : !V to <@mesh, [{?}], replicated {y}>
  return %0 : !V
}

// CHECK-LABEL: @the_lower_priority_spreads_first
// CHECK: serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{}, {x}]>
func.func @the_lower_priority_spreads_first(%a: !T {serrate.sharding = #later_rows}, %b: !T {serrate.sharding = #columns}) -> !T {
  %0 = arith.addf %a, %b : !T
  return %0 : !T
}

// CHECK-LABEL: @whichever_operand_has_it
// CHECK: serrate.reshard %arg1 : tensor<8x8xf32> to <@mesh, [{x}, {}]>
func.func @whichever_operand_has_it(%a: !T {serrate.sharding = #later_rows}, %b: !T {serrate.sharding = #later_columns}) -> !T {
  %0 = arith.addf %a, %b : !T
  return %0 : !T
}

// CHECK-LABEL: @also_from_a_result
// CHECK: serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{}, {x}]>
// CHECK: math.exp
func.func @also_from_a_result(%a: !T {serrate.sharding = #later_rows}) -> (!T {serrate.sharding = #columns}) {
  %0 = math.exp %a : !T
  return %0 : !T
}

// CHECK-LABEL: @and_between_two_results
// CHECK-SAME: %arg0: tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>}
// CHECK: serrate.reshard {{.*}} to <@mesh, [{x}, {}]>
func.func @and_between_two_results(%a: !T)
    -> (!T {serrate.sharding = #serrate.sharding<@mesh, [{x}p1, ?]>}, !T {serrate.sharding = #columns}) {
  %0 = math.exp %a : !T
  return %0, %0 : !T, !T
}

// CHECK-LABEL: @a_later_priority_takes_what_is_left
// CHECK-SAME: %arg2: tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>}
func.func @a_later_priority_takes_what_is_left(
    %a: !T {serrate.sharding = #serrate.sharding<@mesh, [{x}, ?]>},
    %b: !T {serrate.sharding = #serrate.sharding<@mesh, [?, {y}p7]>}, %c: !T) -> !T {
  %0 = arith.addf %a, %c : !T
  %1 = arith.addf %0, %b : !T
  return %1 : !T
}
