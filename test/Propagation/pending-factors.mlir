// A pending sum sinks through a product or a quotient only if that can't magnify a term.

// RUN: serrate-opt %s --serrate-propagate | FileCheck %s

serrate.mesh @mesh <x = 4>
#pending = #serrate.sharding<@mesh, [{}], partial sum {x}>
#matrix = #serrate.sharding<@mesh, [{}, {}], partial sum {x}>
!T = tensor<8xf32>

// CHECK-LABEL: @unknown_factor
// CHECK: serrate.reshard %arg0
// CHECK: linalg.mul
func.func @unknown_factor(%a: !T {serrate.sharding = #pending}, %b: !T) -> !T {
  %0 = linalg.mul ins(%a, %b : !T, !T) outs(%b : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @unknown_divisor
// CHECK: serrate.reshard %arg0
// CHECK: linalg.div
func.func @unknown_divisor(%a: !T {serrate.sharding = #pending}, %b: !T) -> !T {
  %0 = linalg.div ins(%a, %b : !T, !T) outs(%b : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @large_constant
// CHECK: serrate.reshard %arg0
// CHECK: linalg.mul
func.func @large_constant(%a: !T {serrate.sharding = #pending}, %out: !T) -> !T {
  %b = arith.constant dense<[1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, -1.0e30]> : !T
  %0 = linalg.mul ins(%a, %b : !T, !T) outs(%out : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @small_divisor
// CHECK: serrate.reshard %arg0
// CHECK: linalg.div
func.func @small_divisor(%a: !T {serrate.sharding = #pending}, %out: !T) -> !T {
  %b = arith.constant dense<1.0e-30> : !T
  %0 = linalg.div ins(%a, %b : !T, !T) outs(%out : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @mean
// CHECK: linalg.div {{.*}} partial sum {x}
func.func @mean(%a: !T {serrate.sharding = #pending}, %out: !T) -> !T {
  %b = arith.constant dense<64.0> : !T
  %0 = linalg.div ins(%a, %b : !T, !T) outs(%out : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @count_of_at_least_one
// CHECK: linalg.div {{.*}} partial sum {x}
func.func @count_of_at_least_one(%a: !T {serrate.sharding = #pending}, %count: !T) -> !T {
  %one = arith.constant dense<1.0> : !T
  %b = linalg.max ins(%count, %one : !T, !T) outs(%count : !T) -> !T
  %0 = linalg.div ins(%a, %b : !T, !T) outs(%count : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @inverted_mask
// CHECK: linalg.mul {{.*}} partial sum {x}
func.func @inverted_mask(%a: !T {serrate.sharding = #pending}, %mask: tensor<8xi1>, %out: !T) -> !T {
  %one = arith.constant dense<1.0> : !T
  %hidden = linalg.map { arith.uitofp } ins(%mask : tensor<8xi1>) outs(%out : !T)
  %b = linalg.sub ins(%one, %hidden : !T, !T) outs(%out : !T) -> !T
  %0 = linalg.mul ins(%a, %b : !T, !T) outs(%out : !T) -> !T
  return %0 : !T
}

// Integers wrap, so their terms always add up.
// CHECK-LABEL: @integers
// CHECK: linalg.mul {{.*}} partial sum {x}
func.func @integers(%a: tensor<8xi32> {serrate.sharding = #pending}, %b: tensor<8xi32>) -> tensor<8xi32> {
  %0 = linalg.mul ins(%a, %b : tensor<8xi32>, tensor<8xi32>) outs(%b : tensor<8xi32>) -> tensor<8xi32>
  return %0 : tensor<8xi32>
}

// Before a sum, a reduce-scatter does for an all-reduce.
// CHECK-LABEL: @product_is_summed
// CHECK: serrate.reshard %arg0 : tensor<64x8xf32> to <@mesh, [{x}, {}]>
// CHECK: linalg.reduce {{.*}} partial sum {x}
func.func @product_is_summed(%a: tensor<64x8xf32> {serrate.sharding = #matrix}, %b: tensor<64x8xf32>) -> !T {
  %zero = arith.constant dense<0.0> : !T
  %0 = linalg.mul ins(%a, %b : tensor<64x8xf32>, tensor<64x8xf32>) outs(%b : tensor<64x8xf32>) -> tensor<64x8xf32>
  %1 = linalg.reduce { arith.addf } ins(%0 : tensor<64x8xf32>) outs(%zero : !T) dimensions = [0]
  return %1 : !T
}
