// RUN: serrate-opt %s --serrate-spmd --verify-diagnostics | FileCheck %s
// RUN: %if runtime %{ serrate run %s --entry descend --check %}
// RUN: %if runtime %{ serrate run %s --entry decay --check %}
// RUN: %if runtime %{ serrate run %s --entry scale --check %}
// RUN: %if runtime %{ serrate run %s --entry weigh --check %}
// RUN: %if stand-in && cuda-toolkit %{ %on_stand_in serrate run %s --entry descend --target cuda --check %}

// The last two devices have no rows.
serrate.mesh @mesh <x = 4>
#rows = #serrate.sharding<@mesh, [{x:(1)2 = 0, x:(2)2}, {}]>
!table = tensor<1001x3xf32>
!updates = tensor<7x3xf32>

// CHECK-LABEL: @descend
// CHECK: serrate.scatter sum {{.*}} into tensor<?x3xf32>
// CHECK: %[[OLD:.*]] = serrate.gather %arg0
// CHECK: ins(%[[OLD]],
// CHECK: %[[NEW:.*]] = tensor.scatter %{{.*}} into %arg0
// CHECK: return %[[NEW]]
func.func @descend(%table: !table {serrate.sharding = #rows}, %ids: tensor<7xi32>, %updates: !updates)
    -> (!table {serrate.sharding = #rows, serrate.updates = 0}) {
  %zeros = arith.constant dense<0.0> : !table
  %gradient = serrate.scatter sum %updates into %zeros[%ids] dims [-1, 1] index_dims [0] : !updates into !table, tensor<7xi32>
  %new = arith.subf %table, %gradient : !table
  return %new : !table
}

// CHECK-LABEL: @decay
// CHECK-NOT: tensor.scatter
func.func @decay(%table: !table {serrate.sharding = #rows}, %ids: tensor<7xi32>, %updates: !updates)
    -> (!table {serrate.sharding = #rows, serrate.updates = 0}) {
  %zeros = arith.constant dense<0.0> : !table
  %gradient = serrate.scatter sum %updates into %zeros[%ids] dims [-1, 1] index_dims [0] : !updates into !table, tensor<7xi32>
  %total = arith.addf %gradient, %table : !table
  // expected-remark @below {{every row of the table is computed, since this op may change the rows that no id names}}
  %new = arith.subf %table, %total : !table
  return %new : !table
}

// Zero times a rate that is not finite would change every row.
// CHECK-LABEL: @scale
// CHECK: cf.assert %{{.*}}, "a table's gradient is scaled by a NaN or an infinity
// CHECK: tensor.scatter
func.func @scale(%table: !table {serrate.sharding = #rows}, %ids: tensor<7xi32>, %updates: !updates, %rates: tensor<3xf32>)
    -> (!table {serrate.sharding = #rows, serrate.updates = 0}) {
  %zeros = arith.constant dense<0.0> : !table
  %gradient = serrate.scatter sum %updates into %zeros[%ids] dims [-1, 1] index_dims [0] : !updates into !table, tensor<7xi32>
  %wide = linalg.broadcast ins(%rates : tensor<3xf32>) outs(%zeros : !table) dimensions = [0]
  %step = arith.mulf %gradient, %wide : !table
  %new = arith.subf %table, %step : !table
  return %new : !table
}

// No run could check a whole table at little cost.
// CHECK-LABEL: @weigh
// CHECK-NOT: tensor.scatter
func.func @weigh(%table: !table {serrate.sharding = #rows}, %ids: tensor<7xi32>, %updates: !updates)
    -> (!table {serrate.sharding = #rows, serrate.updates = 0}) {
  %zeros = arith.constant dense<0.0> : !table
  %gradient = serrate.scatter sum %updates into %zeros[%ids] dims [-1, 1] index_dims [0] : !updates into !table, tensor<7xi32>
  %step = arith.mulf %gradient, %table : !table
  // expected-remark @below {{every row of the table is computed, since this op may change the rows that no id names}}
  %new = arith.subf %table, %step : !table
  return %new : !table
}
