// What an op sends by itself counts, and the strategy that wins is written on it.

// RUN: serrate-opt %s --serrate-propagate | FileCheck %s --implicit-check-not=serrate.reshard
// RUN: serrate-opt %s --serrate-propagate=explain 2>&1 >/dev/null | FileCheck %s --check-prefix=EXPLAIN
// DEFINE: %{check} = serrate run %s --check --entry
// RUN: %{check} scan_carries && %{check} short_scan_gathers && %{check} product_is_relayed
// RUN: %{check} maximum_with_index_merges && %{check} unknown_reduction_is_relayed
// RUN: %{check} halo_counts && %{check} reversal_counts && %{check} carry_counts

serrate.mesh @mesh <x = 4>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#columns = #serrate.sharding<@mesh, [{}, {x}]>
!T = tensor<8x16xf32>

// Ops that split nothing have no strategy.
// CHECK-LABEL: @plain
// CHECK: linalg.exp {serrate.shardings = [#serrate.sharding<@mesh, [{}, {}]>]} ins
// CHECK: linalg.matmul {{.*}}serrate.strategy = #serrate.strategy<plain, [{x}, {}, {}]>
func.func @plain(%a: tensor<8x8xf32> {serrate.sharding = #rows}, %b: !T) -> !T {
  %zero = arith.constant dense<0.0> : !T
  %0 = linalg.exp ins(%b : !T) outs(%zero : !T) -> !T
  %1 = linalg.matmul ins(%a, %0 : tensor<8x8xf32>, !T) outs(%zero : !T) -> !T
  return %1 : !T
}

// CHECK-LABEL: @scan_carries
// CHECK: serrate.scan {{.*}}needs a carry between the shards along {x}{{.*}}#serrate.strategy<carry, [{}, {x}]>
// EXPLAIN: serrate.scan {{.*}}; its carry strategy sends about 96 bytes, holds 128 more, adds 96 flops{{$}}
func.func @scan_carries(%a: !T {serrate.sharding = #columns}) -> !T {
  %0 = serrate.scan sum %a along 1 : !T
  return %0 : !T
}

// Three totals would be far more than the tensor itself.
// CHECK-LABEL: @short_scan_gathers
// CHECK: serrate.reshard %arg0 : tensor<8x1xf32> to <@mesh, [{}, {}]>
func.func @short_scan_gathers(%a: tensor<8x1xf32> {serrate.sharding = #columns}) -> tensor<8x1xf32> {
  %0 = serrate.scan sum %a along 1 : tensor<8x1xf32>
  return %0 : tensor<8x1xf32>
}

// CHECK-LABEL: @product_is_relayed
// CHECK: #serrate.strategy<relay, [{}, {x}]>
// EXPLAIN: serrate.scan {{.*}}; its relay strategy sends about 192 bytes, holds 64 more, takes 4 turns
func.func @product_is_relayed(%a: !T {serrate.sharding = #columns}) -> !T {
  %0 = serrate.scan product %a along 1 : !T
  return %0 : !T
}

#reduce = {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}

// A relay would send as much, but the devices would take turns.
// CHECK-LABEL: @maximum_with_index_merges
// CHECK: #serrate.strategy<merge, [{}, {x}]>
func.func @maximum_with_index_merges(%a: tensor<8x15xi64> {serrate.sharding = #columns}) -> tensor<8xi32> {
  %lowest = arith.constant dense<-1000> : tensor<8xi64>
  %first = arith.constant dense<0> : tensor<8xi32>
  %0:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%a : tensor<8x15xi64>) outs(%lowest, %first : tensor<8xi64>, tensor<8xi32>) {
  ^bb0(%value: i64, %best: i64, %where: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %wins = arith.cmpi sgt, %value, %best : i64
    %larger = arith.select %wins, %value, %best : i64
    %place = arith.select %wins, %here, %where : i32
    linalg.yield %larger, %place : i64, i32
  } -> (tensor<8xi64>, tensor<8xi32>)
  return %0#1 : tensor<8xi32>
}

// CHECK-LABEL: @unknown_reduction_is_relayed
// CHECK: #serrate.strategy<relay, [{}, {x}]>
func.func @unknown_reduction_is_relayed(%a: tensor<8x5xf32> {serrate.sharding = #columns}, %start: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.generic #reduce ins(%a : tensor<8x5xf32>) outs(%start : tensor<8xf32>) {
  ^bb0(%value: f32, %running: f32):
    %next = arith.subf %value, %running : f32
    linalg.yield %next : f32
  } -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// Either operand could move for the same bytes, but a split of the columns has a halo too.
// CHECK-LABEL: @halo_counts
// CHECK: serrate.reshard %arg0 : tensor<8x16xf32> to <@mesh, [{x}, {}]>
func.func @halo_counts(%a: !T {serrate.sharding = #columns}, %start: tensor<8x12xf32> {serrate.sharding = #rows}) -> tensor<8x12xf32> {
  %window = arith.constant dense<0.0> : tensor<5xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, j + k)>, affine_map<(i, j, k) -> (k)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %window : !T, tensor<5xf32>) outs(%start : tensor<8x12xf32>) {
  ^bb0(%value: f32, %unused: f32, %best: f32):
    %larger = arith.maximumf %value, %best : f32
    linalg.yield %larger : f32
  } -> tensor<8x12xf32>
  return %0 : tensor<8x12xf32>
}

// To reverse split columns moves all of them, and the result must then move again.
// CHECK-LABEL: @reversal_counts
// CHECK: serrate.reshard %arg0 : tensor<8x16xf32> to <@mesh, [{x}, {}]>
// CHECK: tensor.extract_slice
func.func @reversal_counts(%a: !T {serrate.sharding = #columns}) -> (tensor<8x15xf32> {serrate.sharding = #rows}) {
  %0 = tensor.extract_slice %a[0, 15] [8, 15] [1, -1] : !T to tensor<8x15xf32>
  return %0 : tensor<8x15xf32>
}

// The operand or the result must move. If it is the operand, no carry is needed.
// CHECK-LABEL: @carry_counts
// CHECK: serrate.reshard %arg0 : tensor<8x16xf32> to <@mesh, [{x}, {}]>
// CHECK: #serrate.strategy<plain, [{x}, {}]>
func.func @carry_counts(%a: !T {serrate.sharding = #columns}) -> (!T {serrate.sharding = #rows}) {
  %0 = serrate.scan sum %a along 1 : !T
  return %0 : !T
}
