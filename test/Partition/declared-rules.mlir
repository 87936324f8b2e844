// RUN: serrate-opt %s --allow-unregistered-dialect --serrate-spmd | FileCheck %s
// RUN: serrate-opt %s --allow-unregistered-dialect --serrate-normalize --serrate-propagate \
// RUN:   | serrate-opt --allow-unregistered-dialect --serrate-partition | FileCheck %s

serrate.mesh @mesh <x = 2, y = 2>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#columns = #serrate.sharding<@mesh, [{}, {y}]>
#both = #serrate.sharding<@mesh, [{x}, {y}]>

// CHECK-LABEL: @reduces
// CHECK: "my.pool"(%arg0, %arg1) : (tensor<4x6xf32>, f32) -> tensor<4xf32>
// CHECK: serrate.all_reduce max %{{.*}} on @mesh {y}
func.func @reduces(%a: tensor<8x12xf32> {serrate.sharding = #both}, %s: f32) -> tensor<8xf32> {
  %0 = "my.pool"(%a, %s) {serrate.rule = "...k -> ...; max"} : (tensor<8x12xf32>, f32) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @whole
// CHECK: serrate.all_gather %arg0 on @mesh {y} dim 1
// CHECK: "my.sort"({{.*}}) : (tensor<4x12xf32>) -> tensor<4x12xf32>
// CHECK: "my.top"({{.*}}) : (tensor<4x12xf32>) -> tensor<4x3xf32>
func.func @whole(%a: tensor<8x12xf32> {serrate.sharding = #both}) -> tensor<8x3xf32> {
  %0 = "my.sort"(%a) {serrate.rule = "ij->ij; whole j"} : (tensor<8x12xf32>) -> tensor<8x12xf32>
  %1 = "my.top"(%0) {serrate.rule = "i_->i_"} : (tensor<8x12xf32>) -> tensor<8x3xf32>
  return %1 : tensor<8x3xf32>
}

// Four heads can be shared, but three can't.
// CHECK-LABEL: @merged
// CHECK: "my.heads"(%arg0) : (tensor<8x6xf32>) -> tensor<8x2x3xf32>
// CHECK: "my.heads"({{.*}}) : (tensor<8x12xf32>) -> tensor<8x3x4xf32>
func.func @merged(%a: tensor<8x12xf32> {serrate.sharding = #columns})
    -> (tensor<8x4x3xf32>, tensor<8x3x4xf32>) {
  %0 = "my.heads"(%a) {serrate.rule = "b(hd)->bhd"} : (tensor<8x12xf32>) -> tensor<8x4x3xf32>
  %1 = "my.heads"(%a) {serrate.rule = "b(hd)->bhd"} : (tensor<8x12xf32>) -> tensor<8x3x4xf32>
  return %0, %1 : tensor<8x4x3xf32>, tensor<8x3x4xf32>
}

// CHECK-LABEL: @overrides
// CHECK: serrate.all_gather %arg0 on @mesh {y} dim 1
// CHECK: math.exp %{{.*}} : tensor<4x12xf32>
func.func @overrides(%a: tensor<8x12xf32> {serrate.sharding = #both}) -> tensor<8x12xf32> {
  %0 = math.exp %a {serrate.rule = "i_->i_"} : tensor<8x12xf32>
  return %0 : tensor<8x12xf32>
}

func.func private @once(tensor<8x12xf32>) -> tensor<8x12xf32> attributes {serrate.rule = "ij->ij"}
func.func private @twice(%a: tensor<8x12xf32>) -> tensor<8x12xf32> attributes {serrate.rule = "ij->ij"} {
  %0 = "my.kernel"(%a) : (tensor<8x12xf32>) -> tensor<8x12xf32>
  return %0 : tensor<8x12xf32>
}

// CHECK-LABEL: @calls
// CHECK: call @once(%arg0) : (tensor<4x12xf32>) -> tensor<4x12xf32>
// CHECK: call @twice_local(%{{.*}}) : (tensor<4x12xf32>) -> tensor<4x12xf32>
// CHECK: call @twice_local_0(%arg1) : (tensor<8x6xf32>) -> tensor<8x6xf32>
// CHECK: func.func private @once(tensor<4x12xf32> {serrate.global_type = tensor<8x12xf32>, serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>})
// CHECK: func.func private @twice_local({{.*}} attributes {serrate.local_of = "twice"}
// CHECK-NEXT: "my.kernel"(%arg0) : (tensor<4x12xf32>)
func.func @calls(%a: tensor<8x12xf32> {serrate.sharding = #rows},
                 %b: tensor<8x12xf32> {serrate.sharding = #columns})
    -> (tensor<8x12xf32>, tensor<8x12xf32>) {
  %0 = call @once(%a) : (tensor<8x12xf32>) -> tensor<8x12xf32>
  %1 = call @twice(%0) : (tensor<8x12xf32>) -> tensor<8x12xf32>
  %2 = call @twice(%b) : (tensor<8x12xf32>) -> tensor<8x12xf32>
  return %1, %2 : tensor<8x12xf32>, tensor<8x12xf32>
}
