// RUN: serrate-opt %s --allow-unregistered-dialect --serrate-spmd | FileCheck %s
// RUN: serrate-opt %s --allow-unregistered-dialect --serrate-normalize --serrate-propagate \
// RUN:   | serrate-opt --allow-unregistered-dialect --serrate-partition | FileCheck %s

serrate.mesh @mesh <x = 2, y = 2>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#columns = #serrate.sharding<@mesh, [{}, {y}]>
#both = #serrate.sharding<@mesh, [{x}, {y}]>
#fine = #serrate.sharding<@mesh, [{x, y}]>
!M = tensor<8x12xf32>

// CHECK-LABEL: @only_in_results
// CHECK-NEXT: "stablehlo.broadcast_in_dim"(%arg0) {{.*}} -> tensor<4x12xf32>
// CHECK-NEXT: "my.repeat"(%arg0) : (tensor<12xf32>) -> tensor<4x12xf32>
// CHECK-NEXT: "stablehlo.constant"() <{value = dense<1.000000e+00> : tensor<4x6xf32>}> : () -> tensor<4x6xf32>
// CHECK-NEXT: return
func.func @only_in_results(%v: tensor<12xf32>)
    -> (!M {serrate.sharding = #rows}, !M {serrate.sharding = #rows}, !M {serrate.sharding = #both}) {
  %0 = "stablehlo.broadcast_in_dim"(%v) <{broadcast_dimensions = array<i64: 1>}> {serrate.rule = "j->ij"} : (tensor<12xf32>) -> !M
  %1 = "my.repeat"(%v) {serrate.rule = "j->ij; split i"} : (tensor<12xf32>) -> !M
  %2 = "stablehlo.constant"() <{value = dense<1.0> : !M}> {serrate.rule = "->ij"} : () -> !M
  return %0, %1, %2 : !M, !M, !M
}

// Nothing says that the first two are alike along i, and no type could tell the third its size.
// CHECK-LABEL: @made_whole
// CHECK-DAG: "my.one_hot"(%arg0) : (tensor<12xf32>) -> tensor<8x12xf32>
// CHECK-DAG: "stablehlo.iota"() {{.*}} -> tensor<8x12xf32>
// CHECK-DAG: "my.broadcast"(%arg0) : (tensor<12xf32>) -> tensor<7x12xf32>
func.func @made_whole(%v: tensor<12xf32>)
    -> (!M {serrate.sharding = #rows}, !M {serrate.sharding = #rows}, tensor<7x12xf32> {serrate.sharding = #rows}) {
  %0 = "my.one_hot"(%v) {serrate.rule = "j->ij"} : (tensor<12xf32>) -> !M
  %1 = "stablehlo.iota"() <{iota_dimension = 0}> {serrate.rule = "->ij"} : () -> !M
  %2 = "my.broadcast"(%v) {serrate.rule = "j->ij"} : (tensor<12xf32>) -> tensor<7x12xf32>
  return %0, %1, %2 : !M, !M, tensor<7x12xf32>
}

// CHECK-LABEL: @minor
// CHECK-NEXT: "stablehlo.reshape"(%arg0) : (tensor<3xf32>) -> tensor<1x3xf32>
// CHECK-NEXT: "my.heads"(%arg0) : (tensor<3xf32>) -> tensor<1x3xf32>
// CHECK-NEXT: serrate.all_gather
// CHECK-NEXT: "my.group_norm"({{.*}}) : (tensor<6xf32>) -> tensor<1x6xf32>
func.func @minor(%v: tensor<12xf32> {serrate.sharding = #fine}) -> (tensor<2x6xf32>, tensor<2x6xf32>, tensor<2x6xf32>) {
  %0 = "stablehlo.reshape"(%v) {serrate.rule = "(hd)->hd"} : (tensor<12xf32>) -> tensor<2x6xf32>
  %1 = "my.heads"(%v) {serrate.rule = "(hd)->hd; split d"} : (tensor<12xf32>) -> tensor<2x6xf32>
  %2 = "my.group_norm"(%v) {serrate.rule = "(hd)->hd"} : (tensor<12xf32>) -> tensor<2x6xf32>
  return %0, %1, %2 : tensor<2x6xf32>, tensor<2x6xf32>, tensor<2x6xf32>
}

// A piece of k is no box of the result while j is whole.
// CHECK-LABEL: @minor_below_whole
// CHECK: "stablehlo.reshape"({{.*}}) : (tensor<8x12xf32>) -> tensor<2x48xf32>
func.func @minor_below_whole(%m: !M {serrate.sharding = #columns}) -> tensor<2x48xf32> {
  %0 = "stablehlo.reshape"(%m) {serrate.rule = "(ij)k->i(jk)"} : (!M) -> tensor<2x48xf32>
  return %0 : tensor<2x48xf32>
}

// CHECK-LABEL: @resized
// CHECK: "my.pool"(%arg0) : (tensor<4x6xf32>) -> tensor<4x2xf32>
// CHECK-NEXT: %[[ALL:.*]] = serrate.all_gather %arg0 on @mesh {y} dim 1
// CHECK-NEXT: %[[PADDED:.*]] = "my.pad"(%[[ALL]]) : (tensor<4x12xf32>) -> tensor<4x14xf32>
// CHECK: tensor.extract_slice %[[PADDED]]{{.*}} to tensor<4x7xf32>
// CHECK-NEXT: "my.reverse"(%[[ALL]])
func.func @resized(%m: !M {serrate.sharding = #both}) -> (tensor<8x4xf32>, tensor<8x14xf32>, !M) {
  %0 = "my.pool"(%m) {serrate.rule = "ij->ij'; split j"} : (!M) -> tensor<8x4xf32>
  %1 = "my.pad"(%m) {serrate.rule = "ij->ij'"} : (!M) -> tensor<8x14xf32>
  %2 = "my.reverse"(%m) {serrate.rule = "ij->ij; shifted j"} : (!M) -> !M
  return %0, %1, %2 : tensor<8x4xf32>, tensor<8x14xf32>, !M
}

// CHECK-LABEL: @attributes
// CHECK-NEXT: "stablehlo.slice"(%arg0) <{limit_indices = array<i64: 4, 4>, start_indices = array<i64: 0, 0>
// CHECK-NEXT: "my.crop"(%arg0) {config = {ends = [4, 8]}, kinds = [unit, unit, unit, unit, unit, unit, unit, unit], my.note = 8 : i64, seed = 8 : i64}
// CHECK-NEXT: "my.view"(%arg0) <{shape = dense<[48, 1]> : tensor<2xi32>}>
// CHECK-NEXT: "my.norm"(%arg1) <{groups = 3 : i32}> : (tensor<8x6xf32>)
func.func @attributes(%m: !M {serrate.sharding = #rows}, %n: !M {serrate.sharding = #columns})
    -> (tensor<8x4xf32>, tensor<8x8xf32>, tensor<96x1xf32>, !M) {
  %0 = "stablehlo.slice"(%m) <{start_indices = array<i64: 0, 0>, limit_indices = array<i64: 8, 4>, strides = array<i64: 1, 1>}>
      {serrate.rule = "i_->i_"} : (!M) -> tensor<8x4xf32>
  %1 = "my.crop"(%m) {config = {ends = [8, 8]}, kinds = [unit, unit, unit, unit, unit, unit, unit, unit], seed = 8, my.note = 8,
      serrate.rule = "i_->i_; config=i_; seed=_"} : (!M) -> tensor<8x8xf32>
  %2 = "my.view"(%m) <{shape = dense<[96, 1]> : tensor<2xi32>}> {serrate.rule = "ij->(ij)_; shape=(ij)_"} : (!M) -> tensor<96x1xf32>
  %3 = "my.norm"(%n) <{groups = 6 : i32}> {serrate.rule = "n(gc)->n(gc); groups=g"} : (!M) -> !M
  return %0, %1, %2, %3 : tensor<8x4xf32>, tensor<8x8xf32>, tensor<96x1xf32>, !M
}

// All devices share one attribute, so it can't follow uneven shards.
// CHECK-LABEL: @uneven_attribute
// CHECK: "my.crop"({{.*}}) {end = 7 : i64} : (tensor<7x2xf32>)
func.func @uneven_attribute(%m: tensor<7x2xf32> {serrate.sharding = #rows}) -> tensor<7x2xf32> {
  %0 = "my.crop"(%m) {end = 7, serrate.rule = "ij->ij; end=i"} : (tensor<7x2xf32>) -> tensor<7x2xf32>
  return %0 : tensor<7x2xf32>
}

// These twos are dimension numbers and windows, though the size that is split is 2 as well.
// CHECK-LABEL: @not_sizes
// CHECK-NEXT: "my.transpose"(%arg0) <{permutation = array<i64: 2, 0, 1>}> : (tensor<1x4x4xf32>)
// CHECK-NEXT: "my.pool"(%arg0) <{dimension = 2 : i64, strides = array<i64: 2, 2>, window = array<i64: 1, 2, 2>}> : (tensor<1x4x4xf32>)
func.func @not_sizes(%t: tensor<2x4x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}, {}]>})
    -> (tensor<4x2x4xf32>, tensor<2x2x2xf32>) {
  %0 = "my.transpose"(%t) <{permutation = array<i64: 2, 0, 1>}> {serrate.rule = "ijk->kij"} : (tensor<2x4x4xf32>) -> tensor<4x2x4xf32>
  %1 = "my.pool"(%t) <{dimension = 2, strides = array<i64: 2, 2>, window = array<i64: 1, 2, 2>}>
      {serrate.rule = "i__->i__"} : (tensor<2x4x4xf32>) -> tensor<2x2x2xf32>
  return %0, %1 : tensor<4x2x4xf32>, tensor<2x2x2xf32>
}

// The initial value counts on the first device only.
// CHECK-LABEL: @region_adds
// CHECK: serrate.coordinate on @mesh {y}
// CHECK: %[[ONCE:.*]] = linalg.generic
// CHECK: "stablehlo.reduce"(%arg0, %[[ONCE]])
// CHECK: (tensor<4x6xf32>, tensor<f32>) -> tensor<4xf32>
// CHECK-NEXT: serrate.all_reduce sum
func.func @region_adds(%m: !M {serrate.sharding = #both}, %start: tensor<f32>) -> tensor<8xf32> {
  %0 = "stablehlo.reduce"(%m, %start) <{dimensions = array<i64: 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = "stablehlo.add"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%sum) : (tensor<f32>) -> ()
  }) {serrate.rule = "ij,->i"} : (!M, tensor<f32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// A region that does not add is not summed by default.
// CHECK-LABEL: @region_selects
// CHECK: serrate.all_gather %arg0 on @mesh {y}
// CHECK: (tensor<4x12xf32>, tensor<f32>) -> tensor<4xf32>
// CHECK: (tensor<4x6xf32>, tensor<f32>) -> tensor<4xf32>
// CHECK-NEXT: serrate.all_reduce max
func.func @region_selects(%m: !M {serrate.sharding = #both}, %start: tensor<f32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = "stablehlo.reduce"(%m, %start) <{dimensions = array<i64: 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %larger = "stablehlo.maximum"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%larger) : (tensor<f32>) -> ()
  }) {serrate.rule = "ij,->i"} : (!M, tensor<f32>) -> tensor<8xf32>
  %1 = "my.fold"(%m, %start) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %larger = "stablehlo.maximum"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%larger) : (tensor<f32>) -> ()
  }) {serrate.rule = "ij,+->i; max"} : (!M, tensor<f32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}
