// RUN: serrate-opt %s --allow-unregistered-dialect --split-input-file --serrate-import-annotations \
// RUN:   | FileCheck %s --implicit-check-not=sdy. --implicit-check-not=shard.

// CHECK: serrate.mesh @mesh <a = 4, "b c" = 2, d = 2, e = 2>
// CHECK-NOT: serrate.mesh
"sdy.mesh"() <{sym_name = "none", mesh = #sdy.mesh<[]>}> : () -> ()
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["a"=4, "b c"=2, "d"=2, "e"=2]>}> : () -> ()
"sdy.mesh"() {sym_name = "same", mesh = #sdy.mesh<["a"=4, "b c"=2, "d"=2, "e"=2]>} : () -> ()

// CHECK-LABEL: @signature
// CHECK-SAME: <@mesh, [{a:(1)2, ?}p1, {"b c", a:(2)2}], partial sum {e}, replicated {d}>
// CHECK-SAME: %arg1: i32)
// CHECK-SAME: <@mesh, [?, ?]>
func.func @signature(
    %x: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@same,
        [{"a":(1)2, ?}p1, {"b c", "a":(2)2}], replicated={"d"}, unreduced={"e"}>},
    %n: i32 {sdy.sharding = #sdy.sharding<@mesh, []>})
    -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@none, [{?}, {?}]>}) {
  return %x : tensor<8x8xf32>
}

// CHECK-LABEL: @ops
// CHECK: %[[EXP:.*]] = math.exp
// CHECK: %[[OWN:.*]] = serrate.constrain %[[EXP]] {{.*}} [{a}]>
// CHECK: %[[FIRST:.*]] = serrate.constrain %[[OWN]] {{.*}} [{d}]>
// CHECK: %[[SECOND:.*]] = serrate.constrain %[[FIRST]] {{.*}} [{}]>
// CHECK: serrate.sharding_group %[[SECOND]] id 7
// CHECK: %[[LAST:.*]] = serrate.propagation_barrier %[[SECOND]] allow backward
// CHECK: return %[[LAST]], %[[OWN]]
func.func @ops(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = math.exp %x {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"a"}]>]>} : tensor<8xf32>
  %1 = "sdy.sharding_constraint"(%0) <{sharding = #sdy.sharding<@mesh, [{"d"}]>}> : (tensor<8xf32>) -> tensor<8xf32>
  %2 = "sdy.reshard"(%1) <{sharding = #sdy.sharding<@mesh, [{}]>}> : (tensor<8xf32>) -> tensor<8xf32>
  "sdy.sharding_group"(%2) <{group_id = 7 : i64}> : (tensor<8xf32>) -> ()
  %3 = "sdy.propagation_barrier"(%2) <{allowed_direction = 2 : i32}> : (tensor<8xf32>) -> tensor<8xf32>
  return %3, %0 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @unused_constraint_holds_for_its_operand
// CHECK: %[[X:.*]] = serrate.constrain %arg0 {{.*}} [{a}]>
// CHECK: math.exp %[[X]]
func.func @unused_constraint_holds_for_its_operand(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = math.exp %x : tensor<8xf32>
  %1 = "sdy.sharding_constraint"(%x) <{sharding = #sdy.sharding<@mesh, [{"a"}]>}> : (tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @regions
// CHECK: %[[IN:.*]] = serrate.constrain %arg0 {{.*}} [{a}]>
// CHECK: %[[OUT:.*]] = serrate.manual(%[[IN]]) on @mesh {a} in [<@mesh, [{a, ?}]>] out [<@mesh, [{a}]>]
// CHECK: serrate.yield %{{.*}} : tensor<2xf32>
// CHECK: %[[RESULT:.*]] = serrate.constrain %[[OUT]] {{.*}} [{d}]>
// CHECK: return %[[RESULT]]
func.func @regions(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = "sdy.named_computation"(%x) <{name = "layer",
      in_shardings = #sdy.sharding_per_value<[<@mesh, [{"a"}]>]>,
      out_shardings = #sdy.sharding_per_value<[<@mesh, [{"d"}]>]>}> ({
  ^bb0(%whole: tensor<8xf32>):
    %1 = "sdy.manual_computation"(%whole) <{manual_axes = #sdy<manual_axes{"a"}>,
        in_shardings = #sdy.sharding_per_value<[<@mesh, [{"a", ?}]>]>,
        out_shardings = #sdy.sharding_per_value<[<@mesh, [{"a"}]>]>}> ({
    ^bb0(%part: tensor<2xf32>):
      %2 = math.exp %part : tensor<2xf32>
      "sdy.return"(%2) : (tensor<2xf32>) -> ()
    }) : (tensor<8xf32>) -> tensor<8xf32>
    "sdy.return"(%1) : (tensor<8xf32>) -> ()
  }) : (tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----
// CHECK: serrate.mesh @mesh_ <x = 2>
// CHECK-LABEL: func.func @mesh(
// CHECK-SAME: <@mesh_, [{x}]>
func.func @mesh(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<mesh<["x"=2]>, [{"x"}]>}) {
  return
}

// -----
// CHECK: serrate.mesh @grid <axis0 = 2, axis1 = 3>
// CHECK-LABEL: @upstream
// CHECK-DAG: %[[X:.*]] = serrate.constrain %arg0 {{.*}} <@grid, [{axis1, axis0}, {}]>
// CHECK-DAG: serrate.constrain %arg1 : tensor<f32> to <@grid, []>
// CHECK: %[[USED:.*]] = serrate.constrain %[[X]] {{.*}} <@grid, [{}, {}]>
// CHECK: return %[[USED]], %[[X]]
shard.grid @grid(shape = 2x3)
func.func @upstream(%x: tensor<8x4xf32>, %s: tensor<f32>) -> (tensor<8x4xf32>, tensor<8x4xf32>) {
  %rows = shard.sharding @grid split_axes = [[1, 0]] : !shard.sharding
  %whole = shard.sharding @grid split_axes = [[]] : !shard.sharding
  %0 = shard.shard %x to %rows : tensor<8x4xf32>
  %1 = shard.shard %0 to %whole annotate_for_users : tensor<8x4xf32>
  %2 = shard.shard %s to %whole : tensor<f32>
  return %1, %x : tensor<8x4xf32>, tensor<8x4xf32>
}
