// Where a pending reduction stops sinking. pending-factors.mlir has products and quotients.

// RUN: serrate-opt %s --serrate-propagate | FileCheck %s --implicit-check-not=serrate.reshard

serrate.mesh @mesh <x = 4>
#sum = #serrate.sharding<@mesh, [{}, {}], partial sum {x}>
#max = #serrate.sharding<@mesh, [{}, {}], partial max {x}>
!T = tensor<8x8xf32>

// CHECK-LABEL: @any_reduction_passes_a_copy
// CHECK: serrate.transpose {{.*}}partial max {x}
// CHECK: serrate.reshard
func.func @any_reduction_passes_a_copy(%a: !T {serrate.sharding = #max}) -> !T {
  %0 = serrate.transpose %a [1, 0] : !T -> !T
  return %0 : !T
}

// CHECK-LABEL: @only_a_sum_passes_arithmetic
// CHECK: serrate.reshard %arg0
// CHECK: linalg.negf
func.func @only_a_sum_passes_arithmetic(%a: !T {serrate.sharding = #max}) -> !T {
  %e = tensor.empty() : !T
  %0 = linalg.negf ins(%a : !T) outs(%e : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @not_past_a_second_use
// CHECK: %[[SUM:.*]] = serrate.reshard %arg0
// CHECK: linalg.negf {{.*}} ins(%[[SUM]]
func.func @not_past_a_second_use(%a: !T {serrate.sharding = #sum}) -> (!T, !T) {
  %e = tensor.empty() : !T
  %0 = linalg.negf ins(%a : !T) outs(%e : !T) -> !T
  return %0, %a : !T, !T
}

// CHECK-LABEL: @not_into_a_larger_tensor
// CHECK: serrate.reshard %arg0
// CHECK: arith.extf
func.func @not_into_a_larger_tensor(%a: !T {serrate.sharding = #sum}) -> tensor<8x8xf64> {
  %e = tensor.empty() : tensor<8x8xf64>
  %0 = linalg.map { arith.extf } ins(%a : !T) outs(%e : tensor<8x8xf64>)
  return %0 : tensor<8x8xf64>
}

// CHECK-LABEL: @not_through_rounding
// CHECK: serrate.reshard %arg0
// CHECK: arith.truncf
func.func @not_through_rounding(%a: !T {serrate.sharding = #sum}) -> tensor<8x8xbf16> {
  %e = tensor.empty() : tensor<8x8xbf16>
  %0 = linalg.map { arith.truncf } ins(%a : !T) outs(%e : tensor<8x8xbf16>)
  return %0 : tensor<8x8xbf16>
}

// CHECK-LABEL: @into_the_initial_value_of_a_sum
// CHECK: linalg.matmul {{.*}}partial sum {x}{{.*}} outs(%arg2
// CHECK: serrate.reshard
func.func @into_the_initial_value_of_a_sum(%a: !T {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>}, %b: !T, %c: !T {serrate.sharding = #sum}) -> !T {
  %0 = linalg.matmul ins(%a, %b : !T, !T) outs(%c : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @resolved_towards_the_wish
// CHECK: serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{x}, {}]>
// CHECK: linalg.exp
func.func @resolved_towards_the_wish(%a: !T {serrate.sharding = #sum}) -> (!T {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}) {
  %e = tensor.empty() : !T
  %0 = linalg.exp ins(%a : !T) outs(%e : !T) -> !T
  return %0 : !T
}
