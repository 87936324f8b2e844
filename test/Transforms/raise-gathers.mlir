// RUN: serrate-opt %s --serrate-generalize --serrate-raise-gathers | FileCheck %s

// CHECK-LABEL: @lookup
// CHECK: linalg.generic {{.*}} ins(%arg1 : tensor<6xi32>)
// CHECK: cf.assert
// CHECK: serrate.gather %arg0[%{{.*}}] dims [-1, 1] index_dims [0]
func.func @lookup(%table: tensor<9x4xf32>, %ids: tensor<6xi32>) -> tensor<6x4xf32> {
  %0 = tensor.generate {
  ^bb0(%i: index, %j: index):
    %id = tensor.extract %ids[%i] : tensor<6xi32>
    %row = arith.index_cast %id : i32 to index
    %entry = tensor.extract %table[%row, %j] : tensor<9x4xf32>
    tensor.yield %entry : f32
  } : tensor<6x4xf32>
  return %0 : tensor<6x4xf32>
}

// CHECK-LABEL: @affine_read_becomes_an_operand
// CHECK-NOT: serrate.gather
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<4x6xf32>)
// CHECK-NOT: tensor.extract
func.func @affine_read_becomes_an_operand(%a: tensor<4x6xf32>) -> tensor<6x4xf32> {
  %0 = tensor.generate {
  ^bb0(%i: index, %j: index):
    %entry = tensor.extract %a[%j, %i] : tensor<4x6xf32>
    tensor.yield %entry : f32
  } : tensor<6x4xf32>
  return %0 : tensor<6x4xf32>
}

// CHECK-LABEL: @start_known_at_run_time
// CHECK: %[[PART:.*]] = tensor.extract_slice %arg0[%{{.*}}] [4] [1]
// CHECK: linalg.generic {{.*}} ins(%[[PART]] :
func.func @start_known_at_run_time(%a: tensor<9xf32>, %start: index) -> tensor<4xf32> {
  %0 = tensor.generate {
  ^bb0(%i: index):
    %at = arith.addi %start, %i : index
    %entry = tensor.extract %a[%at] : tensor<9xf32>
    tensor.yield %entry : f32
  } : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @guarded_read
// CHECK: %[[PADDED:.*]] = tensor.pad %arg0 low[0] high[2]
// CHECK: linalg.generic {{.*}} ins(%[[PADDED]] :
// CHECK-NOT: scf.if
// CHECK: arith.select
func.func @guarded_read(%a: tensor<3xf32>, %other: f32) -> tensor<5xf32> {
  %c3 = arith.constant 3 : index
  %0 = tensor.generate {
  ^bb0(%i: index):
    %inside = arith.cmpi ult, %i, %c3 : index
    %entry = scf.if %inside -> f32 {
      %read = tensor.extract %a[%i] : tensor<3xf32>
      scf.yield %read : f32
    } else {
      scf.yield %other : f32
    }
    tensor.yield %entry : f32
  } : tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @size_leaves_the_body
// CHECK: tensor.dim %arg0
// CHECK-NEXT: linalg.generic
func.func @size_leaves_the_body(%a: tensor<?xf32>) -> tensor<5xindex> {
  %c0 = arith.constant 0 : index
  %0 = tensor.generate {
  ^bb0(%i: index):
    %size = tensor.dim %a, %c0 : tensor<?xf32>
    tensor.yield %size : index
  } : tensor<5xindex>
  return %0 : tensor<5xindex>
}
