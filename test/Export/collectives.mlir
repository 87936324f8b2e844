// RUN: split-file %s %t
// RUN: serrate-opt %t/all.mlir --serrate-export --canonicalize --cse | mlir-opt \
// RUN:   | FileCheck %s --implicit-check-not=serrate

// CHECK-DAG: shard.grid @mesh(shape = 2x4) {spmd.axis_names = ["x", "y"], sym_visibility = "private"}
// CHECK-DAG: shard.grid @mesh_4x2(shape = 4x2)

// CHECK-LABEL: @even
// CHECK-SAME: spmd.global_type = tensor<8x8xf32>, spmd.sharding = "[{y}, {}], partial sum {x}"
// CHECK-SAME: spmd.split_axes = {{\[}}["y"], []]
// CHECK: shard.all_reduce %arg0 on @mesh grid_axes = [0] {spmd.reason = "why"}
// CHECK: shard.all_gather %{{.*}} on @mesh grid_axes = [1] gather_axis = 0 : tensor<2x8xf32> -> tensor<8x8xf32>
// CHECK: shard.reduce_scatter %{{.*}} on @mesh grid_axes = [1, 0] scatter_axis = 1 : tensor<8x8xf32> -> tensor<8x1xf32>
// CHECK: shard.all_to_all %{{.*}} on @mesh_4x2 grid_axes = [1] split_axis = 0 concat_axis = 1

// CHECK-LABEL: @uneven_pieces_are_padded
// CHECK: shard.reduce_scatter {{.*}} : tensor<12xf32> -> tensor<3xf32>
// CHECK: shard.all_gather {{.*}} : tensor<3xf32> -> tensor<12xf32>

// CHECK-LABEL: @reductions_that_mpi_has
// CHECK: shard.all_reduce {{.*}} : tensor<2xf32> -> tensor<2xf32>
// CHECK: arith.divf
// CHECK: arith.truncf
// CHECK: arith.cmpf uno
// CHECK: shard.all_reduce {{.*}} reduction = max : tensor<2xi32> -> tensor<2xi32>
// CHECK: shard.all_reduce {{.*}} reduction = bitwise_or : tensor<2xi8> -> tensor<2xi8>

// CHECK-LABEL: @permute_is_a_gather
// CHECK: shard.all_gather {{.*}} : tensor<1x3xf32> -> tensor<8x3xf32>
// CHECK: shard.process_linear_index on @mesh

//--- all.mlir
module attributes {serrate.stage = "partitioned"} {
serrate.mesh @mesh <x = 2, y = 4>
func.func @even(%a: tensor<2x8xf32> {serrate.global_type = tensor<8x8xf32>,
    serrate.sharding = #serrate.sharding<@mesh, [{y}, {}], partial sum {x}>}) -> tensor<4x2xf32> {
  %0 = serrate.all_reduce sum %a on @mesh {x} {reason = "why"} : tensor<2x8xf32>
  %1 = serrate.all_gather %0 on @mesh {y} dim 0 : tensor<2x8xf32> -> tensor<8x8xf32>
  %2 = serrate.reduce_scatter sum %1 on @mesh {y, x} dim 1 : tensor<8x8xf32> -> tensor<8x1xf32>
  %3 = serrate.all_to_all %2 on @mesh {y:(2)2} split 0 concat 1 : tensor<8x1xf32> -> tensor<4x2xf32>
  return %3 : tensor<4x2xf32>
}
func.func @uneven_pieces_are_padded(%a: tensor<10xf32>, %own: index) -> tensor<10xf32> {
  %0 = serrate.reduce_scatter sum %a on @mesh {y} dim 0 sizes [%own] : tensor<10xf32> -> tensor<?xf32>
  %1 = serrate.all_gather %0 on @mesh {y} dim 0 : tensor<?xf32> -> tensor<10xf32>
  return %1 : tensor<10xf32>
}
func.func @reductions_that_mpi_has(%a: tensor<2xbf16>, %b: tensor<2xf32>, %c: tensor<2xi1>)
    -> (tensor<2xbf16>, tensor<2xf32>, tensor<2xi1>) {
  %0 = serrate.all_reduce avg %a on @mesh {x} : tensor<2xbf16>
  %1 = serrate.all_reduce max %b on @mesh {x} : tensor<2xf32>
  %2 = serrate.all_reduce or %c on @mesh {x} : tensor<2xi1>
  return %0, %1, %2 : tensor<2xbf16>, tensor<2xf32>, tensor<2xi1>
}
func.func @permute_is_a_gather(%a: tensor<3xf32>) -> tensor<3xf32> {
  %0 = serrate.permute %a on @mesh from {x, y} to {y, x} : tensor<3xf32> -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
}

// Kept as they are, collectives take memrefs, and upstream frees what they give.
// RUN: serrate-opt %t/all.mlir --one-shot-bufferize=bufferize-function-boundaries \
// RUN:   --buffer-deallocation-pipeline | serrate-opt | FileCheck %s --check-prefix=KEPT
// KEPT: %[[SUM:.*]] = serrate.all_reduce sum %{{.*}} : memref<2x8xf32>
// KEPT: serrate.all_gather %[[SUM]] {{.*}} : memref<2x8xf32> -> memref<8x8xf32>
// KEPT: memref.dealloc %[[SUM]]

// With all-reduces alone, upstream's lowering to MPI applies, and gets only what it does right.
// RUN: serrate-opt %t/mpi.mlir --serrate-export=mpi=OpenMPI | FileCheck %s --check-prefix=MPI
// MPI: module attributes {mpi.dlti = #dlti.map<"MPI:Implementation" = "OpenMPI">}
// MPI-LABEL: @outer
// MPI: shard.all_reduce %arg0 on @mesh_2x12 grid_axes = [0] : tensor<5xf32>
// MPI-LABEL: @middle
// MPI: shard.all_reduce %{{.*}} on @mesh grid_axes = [1, 0] : tensor<2x5xf32>
// MPI-LABEL: @dynamic
// MPI: shard.all_reduce %{{.*}} on @mesh grid_axes = [0, 1, 2] reduction = max : tensor<i64>
// MPI: scf.for
// MPI: shard.all_reduce {{.*}} : tensor<65536xf32>

//--- mpi.mlir
module attributes {serrate.stage = "partitioned"} {
serrate.mesh @mesh <x = 2, y = 3, z = 4>
func.func @outer(%a: tensor<5xf32>) -> tensor<5xf32> {
  %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<5xf32>
  return %0 : tensor<5xf32>
}
func.func @middle(%a: tensor<5xf32>) -> tensor<5xf32> {
  %0 = serrate.all_reduce sum %a on @mesh {y} : tensor<5xf32>
  return %0 : tensor<5xf32>
}
func.func @dynamic(%a: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %0 = serrate.all_reduce sum %a on @mesh {y, z} : tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}
}

// RUN: not serrate-opt %t/all.mlir --serrate-export=collectives=none 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: all.mlir:5:{{.*}} error: the target has no all_reduce
// RUN: not serrate-opt %t/all.mlir --serrate-export=collectives=shift 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: error: in the target's options: {{.*}}shift
// RUN: not serrate-opt %t/all.mlir --serrate-export=mpi=LAM 2>&1 | FileCheck %s --check-prefix=KIND
// KIND: error: unknown MPI 'LAM'; expected OpenMPI or MPICH
// RUN: serrate-opt %t/errors.mlir --serrate-export --split-input-file --verify-diagnostics

//--- errors.mlir
// expected-error @below {{the module is not partitioned; run --serrate-spmd first}}
module {}

// -----
module attributes {serrate.stage = "partitioned"} {
func.func @main(%a: tensor<*xi32>) -> tensor<*xi32> {
  // expected-error @below {{can't export 'serrate.cumsum': its tensors must have a known rank}}
  %0 = serrate.cumsum inclusive %a : tensor<*xi32> -> tensor<*xi32>
  return %0 : tensor<*xi32>
}
}
