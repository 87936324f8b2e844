// RUN: serrate-capi-test < %s | FileCheck %s

// CHECK: %[[BEGIN:[a-z_0-9]+]], %{{.*}} = serrate.shard_range on @mesh size %{{.*}} cut [{data}]
// CHECK: "my.mask_at"(%arg0, %[[BEGIN]], %c4) : (tensor<4x12xf32>, index, index)
// CHECK: "my.group_norm"(%{{.*}}) {groups = 3 : i64} : (tensor<4x12xf32>)
// CHECK: "my.dot"(%{{.*}}) : (tensor<4x12xf32>, tensor<12x6xf32>) -> tensor<4x6xf32>
// CHECK: serrate.reduce_scatter sum
// CHECK: serrate.all_gather
// CHECK: sharding: #serrate.sharding<@mesh, [{model}, {}]>
// CHECK-NEXT: axis: model
// CHECK-NEXT: no such dimension: null
// CHECK-NEXT: partial: []
// CHECK-COUNT-2: groups: dense<{{\[}}[0, 1], [2, 3]]> : tensor<2x2xi64>
serrate.mesh @mesh <data = 2, model = 2>
func.func @main(%x: tensor<8x24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {model}]>},
                %w: tensor<24x6xf32>) -> tensor<8x6xf32> {
  %0 = "my.mask"(%x) : (tensor<8x24xf32>) -> tensor<8x24xf32>
  %1 = "my.group_norm"(%0) {groups = 6} : (tensor<8x24xf32>) -> tensor<8x24xf32>
  %2 = "my.dot"(%1, %w) : (tensor<8x24xf32>, tensor<24x6xf32>) -> tensor<8x6xf32>
  return %2 : tensor<8x6xf32>
}
