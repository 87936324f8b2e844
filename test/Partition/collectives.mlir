// RUN: serrate-opt %s --serrate-spmd | FileCheck %s
// RUN: serrate-opt %s --serrate-normalize | serrate-opt --serrate-infer-shapes \
// RUN:   | serrate-opt --serrate-propagate | serrate-opt --serrate-partition | FileCheck %s

// CHECK: serrate.stage = "partitioned"
serrate.mesh @mesh <x = 2, y = 2>
!t = tensor<8x8xf32>

// CHECK-LABEL: @by_name
// CHECK-SAME: %arg0: tensor<4x4xf32> {serrate.global_type = tensor<8x8xf32>, serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>}
func.func @by_name(%a: !t {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>}) -> !t {
  // CHECK: serrate.permute %arg0 on @mesh from {x, y} to {y, x}
  %0 = serrate.reshard %a : !t to <@mesh, [{y}, {x}]>
  // CHECK: serrate.all_to_all %{{.*}} on @mesh {x} split 0 concat 1 {{.*}} -> tensor<2x8xf32>
  %1 = serrate.reshard %0 : !t to <@mesh, [{y, x}, {}]>
  // CHECK: serrate.all_gather %{{.*}} on @mesh {x} dim 0 {{.*}} -> tensor<4x8xf32>
  %2 = serrate.reshard %1 : !t to <@mesh, [{y}, {}]>
  // CHECK: serrate.exchange %{{.*}} from [{y}, {}] to [{x}, {}] spread {x}
  %3 = serrate.reshard %2 : !t to <@mesh, [{x}, {}]>
  return %3 : !t
}

// CHECK-LABEL: @slice_then_scatter
// CHECK: tensor.extract_slice {{.*}} to tensor<4x8xf32>
// CHECK: serrate.reduce_scatter max %{{.*}} on @mesh {y} dim 1 {{.*}} -> tensor<4x4xf32>
func.func @slice_then_scatter(%a: !t {serrate.sharding = #serrate.sharding<@mesh, [{}, {}], partial max {y}>})
    -> (!t {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>}) {
  return %a : !t
}

// CHECK-LABEL: @uneven_and_dynamic
// CHECK-SAME: %arg0: tensor<?x?xf32>
// CHECK-SAME: %[[SIZE:arg1]]: index {serrate.size_of = array<i64: 0, 1>}
// CHECK: return %[[SIZE]]
func.func @uneven_and_dynamic(%a: tensor<5x?xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>}) -> index {
  %c1 = arith.constant 1 : index
  %0 = tensor.dim %a, %c1 : tensor<5x?xf32>
  return %0 : index
}

#pending = #serrate.sharding<@mesh, [{}], partial sum {x}>

// CHECK-LABEL: @small_reductions_travel_together
// CHECK: serrate.all_reduce sum %arg0, %arg1 on @mesh {x} {reason = "2 reductions in one
// CHECK-NOT: serrate.all_reduce
func.func @small_reductions_travel_together(%a: tensor<8xf32> {serrate.sharding = #pending}, %b: tensor<3xf32> {serrate.sharding = #pending}) -> (tensor<8xf32>, tensor<3xf32>) {
  %0 = math.exp %a : tensor<8xf32>
  %1 = math.exp %b : tensor<3xf32>
  return %0, %1 : tensor<8xf32>, tensor<3xf32>
}
