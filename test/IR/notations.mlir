// RUN: serrate-opt %s --split-input-file --verify-diagnostics --serrate-normalize | FileCheck %s
// RUN: serrate-opt %s --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=KEPT

serrate.mesh @mesh <data = 2, model = 3>

// CHECK-LABEL: @any_case
// CHECK-SAME: <@mesh, [{data}, {}]>
// CHECK-SAME: <@mesh, [{}, {model}], partial max {data}>
func.func private @any_case(
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, [shard(0), REPLICATE()]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, (partial('MAX'), dist.Shard(DIM=1),)>})

// CHECK-LABEL: @partition_spec
// CHECK-SAME: <@mesh, [{data}, {}]>
// CHECK-SAME: <@mesh, [{model, data}, ?]>
// CHECK-SAME: <@mesh, [{}, {}], partial sum {model}>
// CHECK-SAME: <@mesh, [{}, {}]>
// KEPT-LABEL: @partition_spec
// KEPT-SAME: #serrate.spec<@mesh, PartitionSpec("data")>
// KEPT-SAME: #serrate.spec<@mesh, PartitionSpec(("model", "data"), UNCONSTRAINED)>
// KEPT-SAME: #serrate.spec<@mesh, PartitionSpec(None, unreduced={"model"})>
func.func private @partition_spec(
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, P('data')>},
  tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, PartitionSpec(("model", 'data'), P.UNCONSTRAINED)>},
  tensor<8x8xf32> {serrate.sharding = #serrate.spec<@mesh, partitionspec(none, unreduced={'model'})>},
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, P()>})

// CHECK-LABEL: @dims_mapping
// CHECK-SAME: <@mesh, [{}, {data}]>
// CHECK-SAME: <@mesh, [{model, data}, {}]>
// CHECK-SAME: <@mesh, [{data}, {}], partial min {model}>
// KEPT-LABEL: @dims_mapping
// KEPT-SAME: #serrate.spec<@mesh, dims_mapping=[-1, 0]>
// KEPT-SAME: #serrate.spec<@mesh, dims_mapping={{\[\[}}1, 0], -1]>
// KEPT-SAME: #serrate.spec<@mesh, dims_mapping=[0, -1], partial(min)=[1]>
func.func private @dims_mapping(
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, [-1, 0]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, dims_mapping: [[1, 0], -1]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, dims_mapping=[0, -1], partial(min)=[1]>})

// CHECK-LABEL: @in_ops
func.func @in_ops(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  // CHECK: serrate.constrain {{.*}} to <@mesh, [{}, {model}]>
  %0 = serrate.constrain %x : tensor<8x8xf32> to <@mesh, P(None, "model")>
  // CHECK: serrate.constrain {{.*}} to <@mesh, [{model}, {}]>
  %1 = serrate.constrain %0 : tensor<8x8xf32> to #serrate.placements<@mesh, P('model')>
  return %1 : tensor<8x8xf32>
}

// -----
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{MLIR takes no single quotes here}}
  %0 = serrate.constrain %x : tensor<8xf32> to <@mesh, P('x')>
  return
}

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{the dims_mapping has mesh axis 1, but the mesh has only 1}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, dims_mapping=[1]>})

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{the sharding has 2 dimensions, but the tensor has rank 1}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, P(None, 'x')>})

// -----
// expected-error @below {{expected the number of a mesh axis, or -1}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, dims_mapping=[-2]>})

// -----
serrate.mesh @mesh <x = 2, y = 3>
// CHECK-LABEL: @owners
// CHECK-SAME: <@mesh, [{y = 2, x}, {}]>
// CHECK-SAME: <@mesh, [{x = 1, y = 0}]>
// CHECK-SAME: <@mesh, [{}, {y = 1}]>
// KEPT-LABEL: @owners
// KEPT-SAME: On(2)
func.func private @owners(
  tensor<4x4xf32> {serrate.sharding = #serrate.placements<@mesh, [Shard(0), on(2)]>},
  tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, [On(1), On(0)]>},
  tensor<4x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {y = 1}]>})

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{has no coordinate 2; they run from 0 to 1}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, [On(2)]>})

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{On needs a dimension that it can leave empty, but the tensor has rank 0}}
func.func private @f(tensor<f32> {serrate.sharding = #serrate.placements<@mesh, [On(0)]>})

// -----
// expected-error @below {{an axis with an owner must come first}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x, y = 1}]>})

// -----
// expected-error @below {{a dimension with an owner can't be open}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x = 1, ?}]>})
