// A value that control flow passes on has one sharding.

// RUN: serrate-opt %s --serrate-propagate | FileCheck %s --implicit-check-not=serrate.reshard

serrate.mesh @mesh <x = 4>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#whole = #serrate.sharding<@mesh, [{}, {}]>
!T = tensor<8x8xf32>

// CHECK-LABEL: @the_body_decides_what_a_loop_carries
// CHECK: %[[ZERO:.*]] = arith.constant {{.*}}<@mesh, [{x}, {}]>
// CHECK: scf.for {{.*}} = %[[ZERO]])
func.func @the_body_decides_what_a_loop_carries(%a: !T {serrate.sharding = #rows}, %n: index) -> !T {
  %zero = arith.constant dense<0.0> : !T
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %zero) -> !T {
    %1 = linalg.add ins(%sum, %a : !T, !T) outs(%sum : !T) -> !T
    scf.yield %1 : !T
  }
  return %0 : !T
}

// CHECK-LABEL: @a_wish_enters_a_loop
// CHECK-SAME: %arg0: tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}
func.func @a_wish_enters_a_loop(%a: !T, %n: index) -> (!T {serrate.sharding = #rows}) {
  %0 = scf.for %i = %n to %n step %n iter_args(%last = %a) -> !T {
    %1 = linalg.exp ins(%last : !T) outs(%last : !T) -> !T
    scf.yield %1 : !T
  }
  return %0 : !T
}

// CHECK-LABEL: @a_reshard_is_hoisted_out_of_a_loop
// CHECK: serrate.reshard %arg1 : tensor<8x8xf32> to <@mesh, [{}, {}]>
// CHECK: scf.for
func.func @a_reshard_is_hoisted_out_of_a_loop(%a: !T {serrate.sharding = #rows}, %w: !T {serrate.sharding = #rows}, %n: index) -> !T {
  %zero = arith.constant dense<0.0> : !T
  %0 = scf.for %i = %n to %n step %n iter_args(%last = %a) -> !T {
    %1 = linalg.matmul ins(%last, %w : !T, !T) outs(%zero : !T) -> !T
    scf.yield %1 : !T
  }
  return %0 : !T
}

// It would be resolved on every iteration.
// CHECK-LABEL: @a_pending_sum_enters_no_loop
// CHECK: serrate.reshard %arg0
// CHECK: scf.for
func.func @a_pending_sum_enters_no_loop(%a: !T {serrate.sharding = #serrate.sharding<@mesh, [{}, {}], partial sum {x}>}, %b: !T, %n: index) -> !T {
  %0 = scf.for %i = %n to %n step %n iter_args(%last = %b) -> !T {
    %e = tensor.empty() : !T
    %1 = linalg.negf ins(%a : !T) outs(%e : !T) -> !T
    scf.yield %1 : !T
  }
  return %0 : !T
}

// CHECK-LABEL: @branches_meet_in_the_finer_sharding
// CHECK: scf.if
// CHECK: serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{x}, {}]>
// CHECK: else
func.func @branches_meet_in_the_finer_sharding(%a: !T {serrate.sharding = #whole}, %b: !T {serrate.sharding = #rows}, %which: i1) -> !T {
  %0 = scf.if %which -> !T {
    scf.yield %a : !T
  } else {
    scf.yield %b : !T
  }
  return %0 : !T
}

// CHECK-LABEL: @a_size_needs_no_reshard
// CHECK: tensor.dim %arg0
func.func @a_size_needs_no_reshard(%a: tensor<?x8xf32> {serrate.sharding = #rows}, %dim: index) -> index {
  %0 = tensor.dim %a, %dim : tensor<?x8xf32>
  return %0 : index
}

// CHECK-LABEL: @what_is_said_inside_reaches_the_argument
// CHECK-SAME: %arg0: tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}
// CHECK: serrate.reshard {{.*}} to <@mesh, [{}, {}]>
// CHECK: serrate.reshard {{.*}} to <@mesh, [{x}, {}]>
func.func @what_is_said_inside_reaches_the_argument(%a: !T, %n: index) -> !T {
  %0 = scf.for %i = %n to %n step %n iter_args(%outer = %a) -> !T {
    %1 = linalg.exp ins(%outer : !T) outs(%outer : !T) -> !T
    %2 = scf.for %j = %n to %n step %n iter_args(%inner = %1) -> !T {
      %3 = serrate.constrain %inner : !T to #rows
      %4 = serrate.constrain %3 : !T to #whole
      scf.yield %4 : !T
    }
    scf.yield %2 : !T
  }
  return %0 : !T
}
