// RUN: serrate-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{has a duplicate axis "x"}}
serrate.mesh @mesh <x = 2, x = 2>

// -----
// expected-error @below {{axis "x" must have a positive size, but has 0}}
serrate.mesh @mesh <x = 0>

// -----
// expected-error @below {{has more than 1048576 devices}}
serrate.mesh @mesh <x = 4294967296, y = 4294967296>

// -----
// expected-error @below {{argument 0: unknown mesh @mesh}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>})

// -----
serrate.mesh @mesh <x = 2, y = 2>
// expected-error @below {{unknown axis "z"; mesh @mesh has "x", "y"}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{z}]>})

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{result 0: the sharding has 2 dimensions, but the tensor has rank 1}}
func.func private @f() -> (tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>})

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{axis "x" is used more than once}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}], partial sum {x}>})

// -----
serrate.mesh @mesh <x = 6>
// expected-error @below {{axis "x" is used more than once: its parts overlap}}
func.func private @f(tensor<6x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x:(1)2}, {x:(3)2}]>})

// -----
serrate.mesh @mesh <x = 4>
// expected-error @below {{the part (1)3 does not divide axis "x" of size 4}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x:(1)3}]>})

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{only tensors have shardings}}
func.func private @f(f32 {serrate.sharding = #serrate.sharding<@mesh, []>})

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{the reduction 'avg' is not defined on 'i32'}}
func.func private @f(tensor<4xi32> {serrate.sharding = #serrate.sharding<@mesh, [{}], partial avg {x}>})

// -----
// expected-error @below {{expected a reduction such as sum, avg, max, min or product, but got 'mean'}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}], partial mean {x}>})

// -----
serrate.mesh @mesh <x = 2, y = 2>
// expected-error @below {{'local' must name exactly the axes of the last dimension}}
func.func private @f(tensor<5xi32> {serrate.sharding = #serrate.sharding<@mesh, [{x} fenceposts], local {y}>})

// -----
// expected-error @below {{'by' needs at least one axis to split on}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{} by j0]>})

// -----
serrate.mesh @mesh <x = 2, y = 2>
// expected-error @below {{expected one placement per mesh axis (2), but got 1}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, [R]>})

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{shards dimension -2, which is out of range for rank 1}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, [S(-2)]>})

// -----
serrate.mesh @mesh <x = 2, y = 2>
// expected-error @below {{has split factor 3, which is no order of mesh axes}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, [_StridedShard(0, sf=3), S(0)]>})

// -----
serrate.mesh @mesh <x = 2, y = 2>
// expected-error @below {{one kind of pending reduction, but these placements have sum and max}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, [P(sum), P(max)]>})

// -----
// expected-error @below {{unknown placement 'Split'}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.placements<@mesh, [Split(0)]>})

// -----
// expected-error @below {{unknown attribute "serrate.shardng"}}
func.func private @f(tensor<4xf32> {serrate.shardng = #serrate.sharding<@mesh, [{}]>})

// -----
func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{permutation entry -1 is repeated: dimension 1 appears twice}}
  %0 = serrate.transpose %x [1, -1] : tensor<2x3xf32> -> tensor<3x3xf32>
  return
}

// -----
func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{permutation entry -3 is out of range for rank 2}}
  %0 = serrate.transpose %x [-3, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  return
}

// -----
func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{has result type 'tensor<2x3xf32>', but its operands give 'tensor<3x2xf32>'}}
  %0 = serrate.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----
func.func @f(%x: tensor<2x3xf32>, %ids: tensor<4xi32>) {
  // expected-error @below {{dimension 0 has both size 4 and size 3}}
  %0 = serrate.gather %x[%ids] dims [-1, 0] index_dims [0] : tensor<2x3xf32>, tensor<4xi32> -> tensor<4xf32>
  return
}

// -----
serrate.mesh @mesh <x = 2>
func.func @f(%x: tensor<3xf32>) {
  // expected-error @below {{has 2 pieces of size 3 in dimension 0 of size 5}}
  %0 = serrate.all_gather %x on @mesh {x} dim 0 : tensor<3xf32> -> tensor<5xf32>
  return
}
