// Pending f16 sums and carries are held in f32. Inputs/awkward_numbers.py executes them.

// RUN: serrate-opt %s --serrate-spmd | serrate-opt | FileCheck %s

serrate.mesh @mesh <x = 2>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#columns = #serrate.sharding<@mesh, [{}, {x}]>
#pending = #serrate.sharding<@mesh, [{}, {}], partial sum {x}>
!H = tensor<4x4xf16>
!B = tensor<4x4xbf16>

// CHECK-LABEL: @matmul
// CHECK: %[[TERM:.*]] = linalg.matmul ins({{.*}} : tensor<4x2xf16>, tensor<2x4xf16>) {{.*}} -> tensor<4x4xf32>
// CHECK: %[[SUM:.*]] = serrate.all_reduce sum %[[TERM]]
// CHECK: linalg.generic {{.*}} ins(%[[SUM]] : tensor<4x4xf32>)
// CHECK: arith.truncf
func.func @matmul(%a: !H {serrate.sharding = #columns}, %b: !H) -> !H {
  %zero = arith.constant dense<0.0> : !H
  %0 = linalg.matmul ins(%a, %b : !H, !H) outs(%zero : !H) -> !H
  return %0 : !H
}

// CHECK-LABEL: @bf16_stays
// CHECK-NOT: f32
// CHECK: serrate.all_reduce sum {{.*}}xbf16>
func.func @bf16_stays(%a: !B {serrate.sharding = #columns}, %b: !B) -> !B {
  %zero = arith.constant dense<0.0> : !B
  %0 = linalg.matmul ins(%a, %b : !B, !B) outs(%zero : !B) -> !B
  return %0 : !B
}

// The entries are extended, and not the table.
// CHECK-LABEL: @lookup
// CHECK: serrate.gather {{.*}} : tensor<2x4xf16>, {{.*}} -> tensor<4x4xf16>
// CHECK: serrate.all_reduce sum {{.*}}xf32>
func.func @lookup(%table: !H {serrate.sharding = #rows}, %ids: tensor<4xi32>) -> !H {
  %0 = serrate.gather %table[%ids] dims [-1, 1] index_dims [0] : !H, tensor<4xi32> -> !H
  return %0 : !H
}

// Extending loses nothing, so the terms pass it.
// CHECK-LABEL: @extended
// CHECK-NOT: serrate.all_reduce
// CHECK: linalg.reduce
// CHECK: serrate.all_reduce sum {{.*}}tensor<4xf32>
func.func @extended(%a: !H {serrate.sharding = #pending}) -> tensor<4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %wide = arith.extf %a : !H to tensor<4x4xf32>
  %0 = linalg.reduce { arith.addf } ins(%wide : tensor<4x4xf32>) outs(%zero : tensor<4xf32>) dimensions = [0]
  return %0 : tensor<4xf32>
}

// A signature keeps its types, and terms that don't fit them are refused.
// CHECK-LABEL: @signature
// CHECK-SAME: (%{{.*}}: tensor<4x4xf16> {{.*}}) -> (tensor<4x4xf16>
// CHECK: linalg.add ins({{.*}} : tensor<4x4xf32>, tensor<4x4xf32>)
// CHECK: cf.assert {{.*}} too large for f16
// CHECK-NOT: serrate.all_reduce
func.func @signature(%a: !H {serrate.sharding = #pending}, %b: !H {serrate.sharding = #pending})
    -> (!H {serrate.sharding = #pending}) {
  %out = tensor.empty() : !H
  %0 = linalg.add ins(%a, %b : !H, !H) outs(%out : !H) -> !H
  return %0 : !H
}

// CHECK-LABEL: @running_sum
// CHECK: serrate.scan sum {{.*}} : tensor<2x4xf32>
// CHECK: serrate.all_gather {{.*}}xf32>
func.func @running_sum(%a: !H {serrate.sharding = #rows}) -> !H {
  %0 = serrate.scan sum %a along 0 : !H
  return %0 : !H
}

// CHECK-LABEL: @running_product
// CHECK: scf.for
// CHECK: serrate.scan product {{.*}} : tensor<3x4xf64>
// CHECK: serrate.exchange {{.*}}xf64>
// CHECK: serrate.scan product {{.*}} : tensor<3x4xf64>
func.func @running_product(%a: !H {serrate.sharding = #rows}) -> !H {
  %0 = serrate.scan product %a along 0 : !H
  return %0 : !H
}
