// RUN: serrate-opt %s --serrate-propagate --split-input-file --verify-diagnostics | FileCheck %s

serrate.mesh @mesh <x = 4>
#pending = #serrate.sharding<@mesh, [{}], partial sum {x}>
#rows = #serrate.sharding<@mesh, [{x}, {}]>

// CHECK-LABEL: @pending_sums_sink
// CHECK: linalg.add {{.*}} partial sum {x}
// CHECK: linalg.mul {{.*}} partial sum {x}
// CHECK: serrate.reshard {{.*}}reason = "linalg.add at choices.mlir:{{.*}} needs operand 0 as [{}], but it is [{}], partial sum {x}, following the annotation of argument 0 at choices.mlir
// CHECK-NOT: serrate.reshard
func.func @pending_sums_sink(%a: tensor<8xf32> {serrate.sharding = #pending}, %b: tensor<8xf32> {serrate.sharding = #pending}, %c: tensor<8xf32>) -> tensor<8xf32> {
  %e = tensor.empty() : tensor<8xf32>
  %0 = linalg.add ins(%a, %b : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  %half = arith.constant dense<0.5> : tensor<8xf32>
  %1 = linalg.mul ins(%0, %half : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  %2 = linalg.add ins(%1, %c : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  return %2 : tensor<8xf32>
}

// CHECK-LABEL: @broadcast_is_resharded_at_its_source
// CHECK: serrate.reshard %arg1 : tensor<8xf32> to <@mesh, [{}]>
// CHECK-NOT: serrate.reshard
func.func @broadcast_is_resharded_at_its_source(%a: tensor<64x8xf32> {serrate.sharding = #rows}, %bias: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}) -> tensor<64x8xf32> {
  %e = tensor.empty() : tensor<64x8xf32>
  %0 = linalg.broadcast ins(%bias : tensor<8xf32>) outs(%e : tensor<64x8xf32>) dimensions = [0]
  %1 = linalg.add ins(%a, %0 : tensor<64x8xf32>, tensor<64x8xf32>) outs(%e : tensor<64x8xf32>) -> tensor<64x8xf32>
  return %1 : tensor<64x8xf32>
}

// One constant, two layouts, and one gather of the weight for both uses.
// CHECK-LABEL: @sharing
// CHECK: serrate.reshard %arg1
// CHECK: arith.constant {{.*}} [{x}, {}]>]
// CHECK-NOT: serrate.reshard
// CHECK: arith.constant {{.*}} [{}, {}]>]
func.func @sharing(%a: tensor<64x8xf32> {serrate.sharding = #rows}, %w: tensor<8x8xf32> {serrate.sharding = #rows}) -> (tensor<64x8xf32>, tensor<64x8xf32>) {
  %zero = arith.constant dense<0.0> : tensor<64x8xf32>
  %0 = linalg.matmul ins(%a, %w : tensor<64x8xf32>, tensor<8x8xf32>) outs(%zero : tensor<64x8xf32>) -> tensor<64x8xf32>
  %1 = linalg.matmul ins(%0, %w : tensor<64x8xf32>, tensor<8x8xf32>) outs(%zero : tensor<64x8xf32>) -> tensor<64x8xf32>
  return %1, %zero : tensor<64x8xf32>, tensor<64x8xf32>
}

// An unannotated result follows the annotated one.
// CHECK-LABEL: @one_of_two_results
// CHECK-SAME: %arg0: tensor<8x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}
// CHECK-NOT: serrate.reshard
func.func @one_of_two_results(%a: tensor<8x4xf32>) -> (tensor<8x4xf32> {serrate.sharding = #rows}, tensor<4x8xf32>) {
  %0 = serrate.transpose %a [1, 0] : tensor<8x4xf32> -> tensor<4x8xf32>
  return %a, %0 : tensor<8x4xf32>, tensor<4x8xf32>
}

// To gather the ids would be cheaper here, but the matmul would then all-reduce the whole batch.
// CHECK-LABEL: @embedding_keeps_the_batch_split
// CHECK: serrate.reshard %arg1 : tensor<16x8xf32> to <@mesh, [{}, {}]>
// CHECK: serrate.gather {{.*}}<@mesh, [{x}, {}]>
// CHECK: serrate.reshard %arg2 : tensor<8x8xf32> to <@mesh, [{}, {}]>
// CHECK-NOT: serrate.reshard
func.func @embedding_keeps_the_batch_split(
    %ids: tensor<64xi32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>},
    %table: tensor<16x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>},
    %w: tensor<8x8xf32> {serrate.sharding = #rows}) -> tensor<64x8xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x8xf32>
  %0 = serrate.gather %table[%ids] dims [-1, 1] index_dims [0] : tensor<16x8xf32>, tensor<64xi32> -> tensor<64x8xf32>
  %1 = linalg.matmul ins(%0, %w : tensor<64x8xf32>, tensor<8x8xf32>) outs(%zero : tensor<64x8xf32>) -> tensor<64x8xf32>
  return %1 : tensor<64x8xf32>
}

// CHECK-LABEL: @no_rule
// CHECK: serrate.reshard %arg0 : tensor<8x4xf32> to <@mesh, [{}, {}]>
func.func @no_rule(%a: tensor<8x4xf32> {serrate.sharding = #rows}) -> tensor<8x4xi32> {
  // expected-remark @below {{'tensor.bitcast' has no sharding rule, so it runs on whole operands; each device sends 96 bytes for them}}
  %0 = tensor.bitcast %a : tensor<8x4xf32> to tensor<8x4xi32>
  return %0 : tensor<8x4xi32>
}

// A device's bytes are 3/4 of 5.
// CHECK-LABEL: @remarks_have_whole_bytes
func.func @remarks_have_whole_bytes(%a: tensor<5x1xi8> {serrate.sharding = #rows}) -> tensor<5x1xui8> {
  // expected-remark @below {{each device sends 4 bytes for them}}
  %0 = tensor.bitcast %a : tensor<5x1xi8> to tensor<5x1xui8>
  return %0 : tensor<5x1xui8>
}

// The result's split moves up to the argument, and the check of that follows.
// CHECK-LABEL: @checks_follow
// CHECK-SAME: %arg0: tensor<8xi1> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>
// CHECK-NOT: serrate.reshard
// CHECK: return
func.func @checks_follow(%a: tensor<8xi1>) -> (tensor<8xi1> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}) {
  %e = tensor.empty() : tensor<8xi1>
  %checked = linalg.map ins(%a : tensor<8xi1>) outs(%e : tensor<8xi1>) (%holds: i1, %old: i1) {
    cf.assert %holds, "an element is false"
    linalg.yield %holds : i1
  }
  %copy = linalg.copy ins(%a : tensor<8xi1>) outs(%e : tensor<8xi1>) -> tensor<8xi1>
  return %copy : tensor<8xi1>
}

// -----
serrate.mesh @a <x = 2>
serrate.mesh @b <x = 2>
// expected-error @below {{a function uses one mesh, but this one uses @a and @b}}
func.func @two_meshes(%x: tensor<4xf32> {serrate.sharding = #serrate.sharding<@a, [{x}]>}, %y: tensor<4xf32> {serrate.sharding = #serrate.sharding<@b, [{x}]>}) {
  return
}
