// RUN: serrate-opt %s --serrate-generalize | FileCheck %s

// CHECK-LABEL: @elementwise
// CHECK: linalg.generic {{.*}} ins(%arg1, %arg2 :
// CHECK-NEXT: ^bb0(%[[A:.*]]: f32, %[[B:.*]]: f32, %{{.*}}: f32)
// CHECK-NEXT: arith.select %arg0, %[[A]], %[[B]] : f32
func.func @elementwise(%choice: i1, %a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.select %choice, %a, %b : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @generate
// CHECK: linalg.generic
// CHECK: %[[J:.*]] = linalg.index 1
// CHECK-NEXT: linalg.yield %[[J]]
func.func @generate() -> tensor<2x3xindex> {
  %0 = tensor.generate {
  ^bb0(%i: index, %j: index):
    tensor.yield %j : index
  } : tensor<2x3xindex>
  return %0 : tensor<2x3xindex>
}

// CHECK-LABEL: @in_a_branch
// CHECK: scf.if
// CHECK: linalg.generic {{.*}} attrs = {other.note}
func.func @in_a_branch(%choice: i1, %a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = scf.if %choice -> tensor<4xf32> {
    %1 = math.exp %a {other.note} : tensor<4xf32>
    scf.yield %1 : tensor<4xf32>
  } else {
    scf.yield %a : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @scalars_and_declared_rules_stay
// CHECK-NOT: linalg.generic
func.func @scalars_and_declared_rules_stay(%a: tensor<4xf32>, %b: f32) -> (tensor<4xf32>, f32) {
  %0 = math.exp %a {serrate.rule = "i->i"} : tensor<4xf32>
  %1 = math.exp %b : f32
  return %0, %1 : tensor<4xf32>, f32
}
