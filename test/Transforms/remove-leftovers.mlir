// RUN: serrate-opt %s --serrate-remove-leftovers | FileCheck %s

serrate.mesh @mesh <x = 2, y = 2>

// CHECK-LABEL: @unused_collective
// CHECK-NEXT: serrate.all_reduce max
// CHECK-NEXT: return
func.func @unused_collective(%a: tensor<4xf32>) -> tensor<4xf32> {
  %exp = math.exp %a : tensor<4xf32>
  %sum = serrate.all_reduce sum %exp on @mesh {x} : tensor<4xf32>
  %unused = math.log %sum : tensor<4xf32>
  %0 = serrate.all_reduce max %a on @mesh {x} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @one_of_each_index_constant
// CHECK-NEXT: %[[ONE:.*]] = arith.constant 1 : index
// CHECK-NEXT: scf.if
// CHECK-NEXT: arith.addi %arg0, %[[ONE]]
func.func @one_of_each_index_constant(%n: index, %choice: i1) -> index {
  %one = arith.constant 1 : index
  %0 = scf.if %choice -> index {
    %again = arith.constant 1 : index
    %unused = arith.constant 2 : index
    %sum = arith.addi %n, %again : index
    scf.yield %sum : index
  } else {
    scf.yield %one : index
  }
  return %0 : index
}

// CHECK-LABEL: @checks_stay
// CHECK-NEXT: serrate.check_offsets
func.func @checks_stay(%offsets: tensor<5xi32>, %base: i64, %origin: index) {
  serrate.check_offsets %offsets after %base at %origin : tensor<5xi32>
  return
}
