// REQUIRES: runtime
// RUN: serrate-opt %s --serrate-spmd=lift-constants=16 -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: serrate-opt %s --serrate-spmd | FileCheck %s --check-prefix=KEPT
// RUN: not serrate plan %s --lift-constants 1KB 2>&1 | FileCheck %s --check-prefix=BAD

// The back end supplies the shards, some of which are uneven or empty, in stored IR too.
// RUN: serrate run %s --lift-constants 16 --check --output %t.npz
// RUN: serrate run %t.mlir --expect %t.npz
// RUN: serrate-opt %s --serrate-propagate --serrate-set-options=values=lift-constants=16 --serrate-lift-constants \
// RUN:   | serrate run - --check
// RUN: %if stand-in %{ %on_stand_in serrate run %s --lift-constants 16 --check --target cuda %}

// By default a weight of 64 KiB is lifted, and is no argument of the plan.
// RUN: %python %S/Inputs/large_constant.py > %t.large.mlir
// RUN: serrate plan %t.large.mlir --json | %python -c "import json, sys; plan = json.load(sys.stdin); \
// RUN:   assert 16384 <= plan['peak_bytes'] < 20000 and len(plan['arguments']) == 1, plan"
// RUN: serrate run %t.large.mlir --check

// CHECK: func.func @main(%arg0: tensor<?x5xf32>
// CHECK-SAME: %arg1: tensor<?x5xf32> {{.*}} [{a, b}, {}]>, serrate.value = dense<{{\[\[}}1.0
// CHECK-SAME: %arg2: tensor<?x?xf32> {{.*}} [{b}, {a}]>, serrate.value = dense<{{\[\[}}1.0
// CHECK-SAME: %arg3: tensor<1xi32> {{.*}} serrate.value = dense_resource<ids>
// CHECK-SAME: %arg4: index {serrate.size_of
// CHECK-NOT: arith.constant dense<{{\[\[}}
// CHECK-DAG: arith.constant dense<[1, 2, 3]> : tensor<3xi8>
// CHECK-DAG: arith.constant dense<[4, 5, 7]> : tensor<3xi64>
// KEPT-NOT: serrate.value
// BAD: error: lift-constants takes a number of bytes, but got "1KB"

serrate.mesh @mesh <a = 2, b = 2>

func.func @main(%x: tensor<?x5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{a}, {}]>})
    -> (tensor<?x5xf32>, tensor<3x5xf32>, tensor<3x5xf32>, tensor<4xi32>, tensor<3xi8>, tensor<3xi64>,
        tensor<3xi64> {serrate.sharding = #serrate.sharding<@mesh, [{}]>}) {
  %w = arith.constant dense<[[1., 2., 3., 4., 5.], [6., 7., 8., 9., 10.], [11., 12., 13., 14., 15.]]> : tensor<3x5xf32>
  %rows = serrate.constrain %w : tensor<3x5xf32> to <@mesh, [{a, b}, {}]>
  %tiles = serrate.constrain %w : tensor<3x5xf32> to <@mesh, [{b}, {a}]>
  %ids = arith.constant dense_resource<ids> : tensor<4xi32>
  %own = serrate.constrain %ids : tensor<4xi32> to <@mesh, [{b, a}]>
  %small = arith.constant dense<[1, 2, 3]> : tensor<3xi8>
  %sliced = serrate.constrain %small : tensor<3xi8> to <@mesh, [{a}]>
  %whole = arith.constant dense<[4, 5, 7]> : tensor<3xi64>
  %part = serrate.constrain %whole : tensor<3xi64> to <@mesh, [{a}]>
  return %x, %rows, %tiles, %own, %sliced, %part, %whole
      : tensor<?x5xf32>, tensor<3x5xf32>, tensor<3x5xf32>, tensor<4xi32>, tensor<3xi8>, tensor<3xi64>, tensor<3xi64>
}

{-#
  dialect_resources: {builtin: {ids: "0x040000000B0000000C0000000D0000000E000000"}}
#-}
