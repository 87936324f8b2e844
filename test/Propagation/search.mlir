// RUN: serrate-opt %s --serrate-set-options=values=search,hardware=%S/Inputs/slow.json --serrate-normalize --serrate-propagate --verify-diagnostics | FileCheck %s
// RUN: serrate plan %s --entry mlp --search --hardware %S/Inputs/slow.json | FileCheck %s --check-prefix=PLAN
// RUN: %if runtime %{ serrate run %s --entry mlp --search --hardware %S/Inputs/slow.json --check %}
// RUN: %if runtime %{ serrate run %s --entry uneven --search --hardware %S/Inputs/slow.json --check %}
// RUN: %if runtime %{ serrate run %s --entry annotated --search --hardware %S/Inputs/slow.json --check %}
// RUN: %if runtime %{ serrate run %s --entry update --search --hardware %S/Inputs/slow.json --check %}

// PLAN: all_reduce
// PLAN-NEXT: as search has chosen
// PLAN: placements = {
// PLAN-NEXT: "arg0": "[Replicate()]",
// PLAN-NEXT: "arg1": "[Shard(dim=1)]",
// PLAN-NEXT: "arg2": "[Shard(dim=0)]",
// PLAN-NEXT: }

serrate.mesh @mesh <x = 4>
#whole = #serrate.sharding<@mesh, [{}, {}]>

// Megatron's plan, from no annotation of a weight.
// CHECK-LABEL: @mlp
// CHECK-SAME: tensor<8x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>}
// CHECK-SAME: tensor<64x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}
// expected-remark-re @below {{search has changed the shardings of 2 of 3 arguments and 3 of 3 ops. The estimated time goes from {{.*}} s to {{.*}} s}}
func.func @mlp(%x: tensor<2x8xf32> {serrate.sharding = #whole}, %up: tensor<8x64xf32>, %down: tensor<64x8xf32>)
    -> (tensor<2x8xf32> {serrate.sharding = #whole}) {
  %h_zeros = arith.constant dense<0.0> : tensor<2x64xf32>
  %h = linalg.matmul ins(%x, %up : tensor<2x8xf32>, tensor<8x64xf32>) outs(%h_zeros : tensor<2x64xf32>) -> tensor<2x64xf32>
  %a = math.tanh %h : tensor<2x64xf32>
  %y_zeros = arith.constant dense<0.0> : tensor<2x8xf32>
  %y = linalg.matmul ins(%a, %down : tensor<2x64xf32>, tensor<64x8xf32>) outs(%y_zeros : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// The last device gets no row.
// CHECK-LABEL: @uneven
// CHECK-SAME: tensor<5x3xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}
// expected-remark @below {{search has changed the shardings of 1 of 2 arguments}}
func.func @uneven(%x: tensor<5x3xf32>, %w: tensor<3x3xf32>) -> tensor<5x3xf32> {
  %y_zeros = arith.constant dense<0.0> : tensor<5x3xf32>
  %y = linalg.matmul ins(%x, %w : tensor<5x3xf32>, tensor<3x3xf32>) outs(%y_zeros : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %y : tensor<5x3xf32>
}

// The ops share the work, but the annotated tensors lie as they must.
// CHECK-LABEL: @annotated
// CHECK-SAME: [{}, {}]>}, %{{.*}} [{}, {}]>}) -> (tensor<32x32xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>})
// CHECK: linalg.matmul {{.*}}serrate.strategy
// CHECK: serrate.constrain {{.*}} to <@mesh, [{}, {}]>
// expected-remark @below {{search has changed the shardings of 0 of 2 arguments}}
func.func @annotated(%x: tensor<32x32xf32> {serrate.sharding = #whole},
                     %w: tensor<32x32xf32> {serrate.sharding = #serrate.sharding<@mesh, [?, ?], replicated {x}>})
    -> (tensor<32x32xf32> {serrate.sharding = #whole}) {
  %y_zeros = arith.constant dense<0.0> : tensor<32x32xf32>
  %y = linalg.matmul ins(%x, %w : tensor<32x32xf32>, tensor<32x32xf32>) outs(%y_zeros : tensor<32x32xf32>) -> tensor<32x32xf32>
  %held = serrate.constrain %y : tensor<32x32xf32> to #whole
  return %held : tensor<32x32xf32>
}

// The next call takes the result for the argument, so it is gathered.
// CHECK-LABEL: @update
// CHECK-SAME: -> (tensor<32x32xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>, serrate.updates = 0
// expected-remark @below {{search has changed}}
func.func @update(%x: tensor<32x32xf32> {serrate.sharding = #whole}) -> (tensor<32x32xf32> {serrate.updates = 0}) {
  %y_zeros = arith.constant dense<0.0> : tensor<32x32xf32>
  %y = linalg.matmul ins(%x, %x : tensor<32x32xf32>, tensor<32x32xf32>) outs(%y_zeros : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %y : tensor<32x32xf32>
}

// expected-remark @below {{search has found no better plan than propagation's}}
func.func @already_best(%x: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// expected-remark @below {{it depends on the data, or on an argument that has no example shape}}
func.func @unknown(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
