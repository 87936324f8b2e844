// Partitioning builds the strategy that is written on an op, once it has checked it.

// RUN: serrate-opt %s --serrate-partition --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not=serrate.strategy

serrate.mesh @mesh <x = 4>
#split = #serrate.sharding<@mesh, [{x}]>
#whole = #serrate.sharding<@mesh, []>
#maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>]

// The tensors are the same in the first three, so only the strategy can tell them apart.
// CHECK-LABEL: @merge
// CHECK-NOT: scf.for
// CHECK: serrate.all_gather
func.func @merge(%a: tensor<8xi32> {serrate.sharding = #split}, %start: tensor<i32>) -> tensor<i32> {
  %0 = linalg.generic {indexing_maps = #maps, iterator_types = ["reduction"]} ins(%a : tensor<8xi32>) outs(%start : tensor<i32>)
      attrs = {serrate.shardings = [#whole], serrate.strategy = #serrate.strategy<merge, [{x}]>} {
  ^bb0(%value: i32, %best: i32):
    %wins = arith.cmpi sgt, %value, %best : i32
    %larger = arith.select %wins, %value, %best : i32
    linalg.yield %larger : i32
  } -> tensor<i32>
  return %0 : tensor<i32>
}

// CHECK-LABEL: @relay
// CHECK: scf.for
// CHECK: serrate.exchange
func.func @relay(%a: tensor<8xi32> {serrate.sharding = #split}, %start: tensor<i32>) -> tensor<i32> {
  %0 = linalg.generic {indexing_maps = #maps, iterator_types = ["reduction"]} ins(%a : tensor<8xi32>) outs(%start : tensor<i32>)
      attrs = {serrate.shardings = [#whole], serrate.strategy = #serrate.strategy<relay, [{x}]>} {
  ^bb0(%value: i32, %best: i32):
    %wins = arith.cmpi sgt, %value, %best : i32
    %larger = arith.select %wins, %value, %best : i32
    linalg.yield %larger : i32
  } -> tensor<i32>
  return %0 : tensor<i32>
}

// CHECK-LABEL: @none_is_written
// CHECK-NOT: scf.for
// CHECK: serrate.all_gather
func.func @none_is_written(%a: tensor<8xi32> {serrate.sharding = #split}, %start: tensor<i32>) -> tensor<i32> {
  %0 = linalg.generic {indexing_maps = #maps, iterator_types = ["reduction"]} ins(%a : tensor<8xi32>) outs(%start : tensor<i32>)
      attrs = {serrate.shardings = [#whole]} {
  ^bb0(%value: i32, %best: i32):
    %wins = arith.cmpi sgt, %value, %best : i32
    %larger = arith.select %wins, %value, %best : i32
    linalg.yield %larger : i32
  } -> tensor<i32>
  return %0 : tensor<i32>
}

// Run plainly, this scan would be wrong. Nor do the factors fit.
// CHECK-LABEL: @stale
// CHECK-COUNT-2: serrate.all_gather
func.func @stale(%a: tensor<8xf32> {serrate.sharding = #split}) -> (tensor<8xf32> {serrate.sharding = #split}) {
  %0 = serrate.scan sum %a along 0 {serrate.shardings = [#split], serrate.strategy = #serrate.strategy<plain, [{x}]>} : tensor<8xf32>
  %1 = serrate.scan sum %0 along 0 {serrate.shardings = [#split], serrate.strategy = #serrate.strategy<carry, [{}, {x} by j0]>} : tensor<8xf32>
  return %1 : tensor<8xf32>
}

// -----
serrate.mesh @mesh <x = 4>
#split = #serrate.sharding<@mesh, [{x}]>
func.func @not_offered(%a: tensor<8xf32> {serrate.sharding = #split}) {
  // expected-error @below {{in serrate.strategy: the op's rule does not offer "carry", but only plain, relay}}
  %0 = serrate.scan product %a along 0 {serrate.shardings = [#split], serrate.strategy = #serrate.strategy<carry, [{x}]>} : tensor<8xf32>
  return
}

// -----
serrate.mesh @mesh <x = 4>
#split = #serrate.sharding<@mesh, [{x}]>
func.func @unknown_axis(%a: tensor<8xf32> {serrate.sharding = #split}) {
  // expected-error-re @below {{in serrate.strategy: {{.*}}"y"}}
  %0 = serrate.scan sum %a along 0 {serrate.shardings = [#split], serrate.strategy = #serrate.strategy<carry, [{y}]>} : tensor<8xf32>
  return
}

// -----
serrate.mesh @mesh <x = 4>
#split = #serrate.sharding<@mesh, [{x}]>
func.func @shardings_were_dropped(%a: tensor<8xf32> {serrate.sharding = #split}) {
  // expected-error @below {{needs result 0 sharded as [{x}], but it is [{}]}}
  %0 = serrate.scan sum %a along 0 {serrate.strategy = #serrate.strategy<carry, [{x}]>} : tensor<8xf32>
  return
}

// -----
func.func @not_a_strategy(%a: tensor<8xf32>) {
  // expected-error @below {{in serrate.strategy: expected a strategy, such as}}
  %0 = serrate.scan sum %a along 0 {serrate.strategy = "carry"} : tensor<8xf32>
  return
}
