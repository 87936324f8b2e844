// Ops that are alike share one rule. In each case the second op differs from the first in one thing only,
// and must get a rule of its own.

// RUN: serrate-opt %s --serrate-propagate | FileCheck %s

serrate.mesh @mesh <x = 2>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
!M = tensor<4x4xf32>
!V = tensor<4xf32>

// CHECK-LABEL: @property
func.func @property(%m: !M {serrate.sharding = #rows}, %v: !V, %w: !V) -> (!V, !V) {
  // CHECK: linalg.reduce {{.*}}serrate.shardings = [#serrate.sharding<@mesh, [{x}]>]
  %0 = linalg.reduce { arith.addf } ins(%m : !M) outs(%w : !V) dimensions = [1]
  // CHECK: linalg.reduce {{.*}}partial sum {x}
  %1 = linalg.reduce { arith.addf } ins(%m : !M) outs(%v : !V) dimensions = [0]
  return %0, %1 : !V, !V
}

// CHECK-LABEL: @op_in_the_body
func.func @op_in_the_body(%m: !M {serrate.sharding = #rows}, %v: !V) -> (!V, !V) {
  // CHECK: linalg.reduce {{.*}}partial sum {x}
  %0 = linalg.reduce { arith.addf } ins(%m : !M) outs(%v : !V) dimensions = [0]
  // CHECK: linalg.reduce {{.*}}partial max {x}
  %1 = linalg.reduce { arith.maximumf } ins(%m : !M) outs(%v : !V) dimensions = [0]
  return %0, %1 : !V, !V
}

// CHECK-LABEL: @operands_in_the_body
func.func @operands_in_the_body(%m: !M {serrate.sharding = #rows}, %v: !V) -> (!V, !V) {
  // CHECK: linalg.reduce {{.*}}partial sum {x}
  %0 = linalg.reduce ins(%m : !M) outs(%v : !V) dimensions = [0] (%in: f32, %sum: f32) {
    %next = arith.subf %sum, %in : f32
    linalg.yield %next : f32
  }
  // CHECK: linalg.reduce
  // CHECK-NOT: partial
  // CHECK: linalg.yield
  %1 = linalg.reduce ins(%m : !M) outs(%v : !V) dimensions = [0] (%in: f32, %sum: f32) {
    %next = arith.subf %in, %sum : f32
    linalg.yield %next : f32
  }
  return %0, %1 : !V, !V
}

// CHECK-LABEL: @declared_rule
func.func @declared_rule(%m: !M {serrate.sharding = #rows}, %e: !M) -> (!M, !M) {
  // CHECK: linalg.exp {{.*}}serrate.shardings = [#serrate.sharding<@mesh, [{x}, {}]>]
  %0 = linalg.exp ins(%m : !M) outs(%e : !M) -> !M
  // CHECK: linalg.exp {{.*}}serrate.shardings = [#serrate.sharding<@mesh, [{}, {}]>]
  %1 = linalg.exp {serrate.rule = "ij->ij; whole i"} ins(%m : !M) outs(%e : !M) -> !M
  return %0, %1 : !M, !M
}

// CHECK-LABEL: @types
func.func @types(%a: tensor<4x6xf32> {serrate.sharding = #rows},
                 %b: tensor<1x24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>})
    -> (tensor<24xf32>, tensor<24xf32>) {
  // CHECK-NOT: serrate.reshard
  // CHECK: return
  %0 = tensor.collapse_shape %a [[0, 1]] : tensor<4x6xf32> into tensor<24xf32>
  %1 = tensor.collapse_shape %b [[0, 1]] : tensor<1x24xf32> into tensor<24xf32>
  return %0, %1 : tensor<24xf32>, tensor<24xf32>
}
