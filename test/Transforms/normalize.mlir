// RUN: serrate-opt %s --serrate-normalize | FileCheck %s
// RUN: serrate-opt %s --serrate-normalize --mlir-print-ir-after-all 2>&1 | FileCheck %s --check-prefix=STEPS
// RUN: serrate-opt %s --serrate-normalize --stats 2>&1 | FileCheck %s --check-prefix=STATS

// STEPS: IR Dump After InlineCallsPass
// STEPS: IR Dump After GeneralizePass
// STEPS: IR Dump After FusePaddingPass
// STEPS: IR Dump After NormalizePass

// STATS: 1 serrate-generalize{{ +}}- Changes made
// STATS: 1 serrate-raise-gathers{{ +}}- Changes made
// STATS-NOT: disabled

// CHECK: serrate.stage = "normalized"

func.func private @lookup(%table: tensor<9x4xf32>, %ids: tensor<6xi32>) -> tensor<6x4xf32> {
  %0 = tensor.generate {
  ^bb0(%i: index, %j: index):
    %id = tensor.extract %ids[%i] : tensor<6xi32>
    %row = arith.index_cast %id : i32 to index
    %entry = tensor.extract %table[%row, %j] : tensor<9x4xf32>
    tensor.yield %entry : f32
  } : tensor<6x4xf32>
  return %0 : tensor<6x4xf32>
}

// Each step sees the ops that the earlier ones made.
// CHECK-LABEL: @main
// CHECK-NOT: call
// CHECK: serrate.gather %arg0
func.func @main(%table: tensor<9x4xf32>, %ids: tensor<6xi32>) -> tensor<6x4xf32> {
  %0 = call @lookup(%table, %ids) : (tensor<9x4xf32>, tensor<6xi32>) -> tensor<6x4xf32>
  return %0 : tensor<6x4xf32>
}
