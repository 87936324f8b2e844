// RUN: serrate-opt %s --serrate-raise-scatters | FileCheck %s

// CHECK-LABEL: @histogram
// CHECK-NOT: scf.for
// CHECK: serrate.scatter sum %{{.*}} into %arg0[%{{.*}}] dims [-1] index_dims [0]
func.func @histogram(%bins: tensor<9xf32>, %ids: tensor<6xindex>, %one: f32) -> tensor<9xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %0 = scf.for %i = %c0 to %c6 step %c1 iter_args(%t = %bins) -> tensor<9xf32> {
    %id = tensor.extract %ids[%i] : tensor<6xindex>
    %old = tensor.extract %t[%id] : tensor<9xf32>
    %new = arith.addf %old, %one : f32
    %next = tensor.insert %new into %t[%id] : tensor<9xf32>
    scf.yield %next : tensor<9xf32>
  }
  return %0 : tensor<9xf32>
}

// CHECK-LABEL: @subtraction_is_no_reduction
// CHECK: scf.for
// CHECK-NOT: serrate.scatter
func.func @subtraction_is_no_reduction(%bins: tensor<9xf32>, %ids: tensor<6xindex>, %one: f32) -> tensor<9xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %0 = scf.for %i = %c0 to %c6 step %c1 iter_args(%t = %bins) -> tensor<9xf32> {
    %id = tensor.extract %ids[%i] : tensor<6xindex>
    %old = tensor.extract %t[%id] : tensor<9xf32>
    %new = arith.subf %one, %old : f32
    %next = tensor.insert %new into %t[%id] : tensor<9xf32>
    scf.yield %next : tensor<9xf32>
  }
  return %0 : tensor<9xf32>
}
