// RUN: serrate-opt %s | serrate-opt | FileCheck %s
// RUN: serrate-opt %s --mlir-print-op-generic | serrate-opt | FileCheck %s
// RUN: serrate-opt %s --emit-bytecode | serrate-opt | FileCheck %s

// CHECK: serrate.mesh @mesh <data = 2, model = 4>
serrate.mesh @mesh <data = 2, "model" = 4>
// CHECK: serrate.mesh @odd <"tensor parallel" = 3>
serrate.mesh @odd <"tensor parallel" = 3>

// CHECK-LABEL: @shardings
// CHECK-SAME: #serrate.sharding<@mesh, [{data, model}, ?]>
// CHECK-SAME: #serrate.sharding<@mesh, [{model:(1)2}, {model:(2)2}]>
// CHECK-SAME: #serrate.sharding<@mesh, [{data}, {}], partial max {model}>
// CHECK-SAME: #serrate.sharding<@mesh, [{data} by j0 fenceposts], local {data}>
// CHECK-SAME: #serrate.sharding<@odd, [{"tensor parallel"}]>
// CHECK-SAME: #serrate.placements<@mesh, [Shard(dim=-1), Partial(sum)]>
// CHECK-SAME: #serrate.placements<@mesh, [_StridedShard(dim=0, sf=4), Shard(dim=0)]>
func.func private @shardings(
  tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data, model}, ?]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model:(1)2}, {model:(2)2}]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}], partial max {model}>},
  tensor<9xi32> {serrate.sharding = #serrate.sharding<@mesh, [{data} fenceposts by j0], local {data}>},
  tensor<9xi32> {serrate.sharding = #serrate.sharding<@odd, [{"tensor parallel"}]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, [S(-1), P(sum)]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, [_StridedShard(0, split_factor=4), Shard(0)]>})

// CHECK-LABEL: @dense
func.func @dense(%x: tensor<8x16xf32>, %ids: tensor<4xi32>, %any: tensor<*xf32>) {
  // CHECK: serrate.constrain %{{.*}} : tensor<8x16xf32> to <@mesh, [{}, {model}]>
  %0 = serrate.constrain %x : tensor<8x16xf32> to <@mesh, [{}, {model}]>
  // CHECK: serrate.constrain %{{.*}} to #serrate.placements<@mesh, [Replicate(), Shard(dim=1)]>
  %1 = serrate.constrain %x : tensor<8x16xf32> to <@mesh, [R, Shard(dim=1)]>
  // CHECK: serrate.reshard %{{.*}} to <@mesh, [{data}, {}]> {reason = "why"}
  %2 = serrate.reshard %x : tensor<8x16xf32> to #serrate.sharding<@mesh, [{data}, {}]> {reason = "why"}
  // CHECK: serrate.transpose %{{.*}} [-1, 0] : tensor<*xf32> -> tensor<*xf32>
  %3 = serrate.transpose %any [-1, 0] : tensor<*xf32> -> tensor<*xf32>
  // CHECK: serrate.gather %{{.*}}[%{{.*}}] dims [-1, 1] index_dims [0] : tensor<8x16xf32>, tensor<4xi32> -> tensor<4x16xf32>
  %4 = serrate.gather %x[%ids] dims [-1, 1] index_dims [0] : tensor<8x16xf32>, tensor<4xi32> -> tensor<4x16xf32>
  // CHECK: serrate.scatter sum %{{.*}} into %{{.*}}[%{{.*}}] dims [-1, 1] index_dims [0] : tensor<4x16xf32> into tensor<8x16xf32>, tensor<4xi32>
  %5 = serrate.scatter sum %4 into %x[%ids] dims [-1, 1] index_dims [0] : tensor<4x16xf32> into tensor<8x16xf32>, tensor<4xi32>
  // CHECK: serrate.scan max %{{.*}} along 1 reverse : tensor<8x16xf32>
  %6 = serrate.scan max %x along 1 reverse : tensor<8x16xf32>
  return
}

// CHECK-LABEL: @jagged
func.func @jagged(%lengths: tensor<4xi32>, %v: tensor<?x8xf32>, %zero: f32, %n: index) {
  // CHECK: serrate.cumsum complete %{{.*}} : tensor<4xi32> -> tensor<5xi32>
  %o = serrate.cumsum complete %lengths : tensor<4xi32> -> tensor<5xi32>
  // CHECK: serrate.rows "j1" within "j0" %{{.*}} : tensor<5xi32>
  %named = serrate.rows "j1" within "j0" %o : tensor<5xi32>
  // CHECK: serrate.jagged_to_padded %{{.*}} offsets [%{{.*}}, %{{.*}}] widths [12, %{{.*}}] padding %{{.*}} : tensor<?x8xf32>, tensor<5xi32>, tensor<5xi32> -> tensor<4x12x?x8xf32>
  %p = serrate.jagged_to_padded %v offsets [%o, %named] widths [12, %n] padding %zero : tensor<?x8xf32>, tensor<5xi32>, tensor<5xi32> -> tensor<4x12x?x8xf32>
  // CHECK: serrate.padded_to_jagged %{{.*}} offsets [%{{[0-9]}}] total 160 : tensor<4x12x?x8xf32>, tensor<5xi32> -> tensor<160x?x8xf32>
  %0 = serrate.padded_to_jagged %p offsets [%o] total 160 : tensor<4x12x?x8xf32>, tensor<5xi32> -> tensor<160x?x8xf32>
  // CHECK: serrate.padded_to_jagged %{{.*}} offsets [%{{[0-9]}}] : tensor
  %1 = serrate.padded_to_jagged %p offsets [%o] : tensor<4x12x?x8xf32>, tensor<5xi32> -> tensor<?x?x8xf32>
  // CHECK: serrate.segment_reduce mean %{{.*}} offsets [%{{.*}}] width 3 : tensor<?x8xf32>, tensor<5xi32> -> tensor<4x8xf32>
  %2 = serrate.segment_reduce mean %v offsets [%o] width 3 : tensor<?x8xf32>, tensor<5xi32> -> tensor<4x8xf32>
  // CHECK: serrate.positions offsets [%{{.*}}] total %{{.*}} : tensor<5xi32> -> tensor<?xi32>
  %3 = serrate.positions offsets [%o] total %n : tensor<5xi32> -> tensor<?xi32>
  // CHECK: serrate.jagged_select %{{.*}} offsets [%{{.*}}] into [%{{.*}}] rows %{{.*}} starts %{{.*}} width 2 total 9 : tensor<?x8xf32>, tensor<5xi32>, tensor<5xi32> rows tensor<4xi32> starts tensor<4xi32> -> tensor<9x8xf32>
  %4 = serrate.jagged_select %v offsets [%o] into [%o] rows %lengths starts %lengths width 2 total 9 : tensor<?x8xf32>, tensor<5xi32>, tensor<5xi32> rows tensor<4xi32> starts tensor<4xi32> -> tensor<9x8xf32>
  // CHECK: serrate.jagged_concat %{{.*}} offsets [%{{.*}}] with %{{.*}} offsets [%{{.*}}] into [%{{.*}}] : tensor<?x8xf32>, tensor<5xi32>, tensor<?x8xf32>, tensor<5xi32>, tensor<5xi32> -> tensor<?x8xf32>
  %5 = serrate.jagged_concat %v offsets [%o] with %v offsets [%o] into [%named] : tensor<?x8xf32>, tensor<5xi32>, tensor<?x8xf32>, tensor<5xi32>, tensor<5xi32> -> tensor<?x8xf32>
  return
}

// CHECK-LABEL: @devices
func.func @devices(%x: tensor<8x16xf32>, %n: index, %counts: tensor<2xi64>, %o: tensor<5xi32>, %base: i64, %bases: tensor<i64>) {
  // CHECK: serrate.coordinate on @mesh {data, model}
  %0 = serrate.coordinate on @mesh {data, model}
  // CHECK: serrate.shard_range on @mesh size %{{.*}} cut [{data} by j0 counts %{{.*}} : tensor<2xi64>]
  %begin, %length = serrate.shard_range on @mesh size %n cut [{data} by j0 counts %counts : tensor<2xi64>]
  // CHECK: serrate.check_offsets %{{.*}} after %{{.*}} at %{{.*}} limit %{{.*}} : tensor<5xi32>
  serrate.check_offsets %o after %base at %begin limit %n : tensor<5xi32>
  // CHECK: serrate.cumsum inclusive %{{.*}} after %{{.*}} at [%{{.*}}] : tensor<5xi32>, tensor<i64> -> tensor<5xi32>
  %1 = serrate.cumsum inclusive %o after %bases at [%begin] : tensor<5xi32>, tensor<i64> -> tensor<5xi32>
  // CHECK: serrate.all_reduce sum %{{.*}}, %{{.*}} on @mesh {model} : tensor<8x16xf32>, tensor<8x16xf32>
  %2:2 = serrate.all_reduce sum %x, %x on @mesh {model} : tensor<8x16xf32>, tensor<8x16xf32>
  // CHECK: serrate.reduce_scatter max %{{.*}} on @mesh {model} dim 1 : tensor<8x16xf32> -> tensor<8x4xf32>
  %3 = serrate.reduce_scatter max %x on @mesh {model} dim 1 : tensor<8x16xf32> -> tensor<8x4xf32>
  // CHECK: serrate.all_gather %{{.*}} on @mesh {model} dim 1 sizes [%{{.*}}] : tensor<8x16xf32> -> tensor<8x?xf32>
  %4 = serrate.all_gather %x on @mesh {model} dim 1 sizes [%n] : tensor<8x16xf32> -> tensor<8x?xf32>
  // CHECK: serrate.all_to_all %{{.*}} on @mesh {model} split 1 concat 0 : tensor<8x16xf32> -> tensor<32x4xf32>
  %5 = serrate.all_to_all %x on @mesh {model} split 1 concat 0 : tensor<8x16xf32> -> tensor<32x4xf32>
  // CHECK: serrate.permute %{{.*}} on @mesh from {data, model} to {model, data} : tensor
  %6 = serrate.permute %x on @mesh from {data, model} to {model, data} : tensor<8x16xf32> -> tensor<8x16xf32>
  // CHECK: serrate.exchange %{{.*}} on @mesh shape [16, 16] from [{data}, {}] to [{model} window [4, 1, %{{.*}}, 2, 1], {}] spread {model} sizes [%{{.*}}] : tensor<8x16xf32> -> tensor<?x16xf32>
  %7 = serrate.exchange %x on @mesh shape [16, 16] from [{data}, {}] to [{model} window [4, 1, %n, 2, 1], {}] spread {model} sizes [%n] : tensor<8x16xf32> -> tensor<?x16xf32>
  return
}
