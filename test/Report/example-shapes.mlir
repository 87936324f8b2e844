// A dynamic program is planned at its example shapes: as the static one is, and as it runs.
// RUN: split-file %s %t
// RUN: serrate plan %t/dynamic.mlir | FileCheck %s
// RUN: serrate-opt --serrate-spmd %t/dynamic.mlir | serrate plan - | FileCheck %s
// RUN: sed -e 's/?/7/g' -e 's/, serrate.example_shape = [^}]*//' -e 's/empty(%%n)/empty()/' \
// RUN:   %t/dynamic.mlir | serrate plan - | FileCheck %s --check-prefix=SAME
// CHECK: Sizes are dynamic; this plan is for the example inputs.
// CHECK: arg0 7x6xf32 [Shard(dim=0), Shard(dim=1)] 4x3xf32
// CHECK: result0 7x5xf32 [Shard(dim=0), Replicate()] 4x5xf32
// CHECK: 1 all_reduce {model} 4x5xf32 1 80
// CHECK: bytes sent 80
// CHECK: contraction flops 120
// CHECK: peak bytes 348
// SAME: bytes sent 80
// SAME: contraction flops 120
// SAME: peak bytes 348

// RUN: %python -c "import numpy as n; n.savez(r'%t/in.npz', arg0=n.ones((7, 6), 'f'), arg1=n.ones((6, 5), 'f'))"
// RUN: serrate run %t/dynamic.mlir --inputs %t/in.npz --json | FileCheck %s --check-prefix=RUNS
// RUNS: "bytes_sent":{{ ?}}80,

// RUN: serrate plan %t/dynamic.mlir --json | FileCheck %s --check-prefix=JSON
// JSON: "at_example_shapes":true

// RUN: serrate-opt %t/invalid.mlir --split-input-file --verify-diagnostics

//--- dynamic.mlir
serrate.mesh @mesh <data = 2, model = 2>
func.func @main(
    %x: tensor<?x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {model}]>, serrate.example_shape = array<i64: 7, 6>},
    %w: tensor<6x5xf32>) -> tensor<?x5xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : tensor<?x6xf32>
  %empty = tensor.empty(%n) : tensor<?x5xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x5xf32>) -> tensor<?x5xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x6xf32>, tensor<6x5xf32>)
                     outs(%zeros : tensor<?x5xf32>) -> tensor<?x5xf32>
  return %y : tensor<?x5xf32>
}

//--- invalid.mlir
// expected-error @+1 {{argument 0: serrate.example_shape is array<i64: 7, 5>, which is not a shape of 'tensor<?x6xf32>'}}
func.func @size(%x: tensor<?x6xf32> {serrate.example_shape = array<i64: 7, 5>}) { return }

// -----
// expected-error @+1 {{which is not a shape of 'tensor<?x6xf32>'}}
func.func @rank(%x: tensor<?x6xf32> {serrate.example_shape = array<i64: 7>}) { return }

// -----
// expected-error @+1 {{which is not a shape of 'f32'}}
func.func @scalar(%x: f32 {serrate.example_shape = array<i64>}) { return }

// -----
// expected-error @+1 {{serrate.example_shape must hold sizes}}
func.func @negative(%x: tensor<?xf32> {serrate.example_shape = array<i64: -1>}) { return }
