// RUN: serrate-opt %s --serrate-propagate=explain --verify-diagnostics | FileCheck %s
// RUN: serrate-opt %s --serrate-propagate='explain notation=paddle' 2>&1 >/dev/null | FileCheck %s --check-prefix=PADDLE

serrate.mesh @mesh <x = 2, y = 3>

// CHECK-LABEL: @forward
// CHECK-SAME: -> (tensor<5x2x4x3xf32> {serrate.sharding = #serrate.sharding<@mesh, [{y}, {}, {x}, {}]>})
// CHECK-NOT: serrate.reshard
func.func @forward(%a: tensor<2x3x4x5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}, {x}, {y}]>}) -> tensor<5x2x4x3xf32> {
  // PADDLE: dims_mapping=[-1, -1, 0, 1] -> dims_mapping=[1, -1, 0, -1]
  // expected-remark @below {{serrate.transpose with permutation = [-1, 0, -2, 1]: [{}, {}, {x}, {y}] -> [{y}, {}, {x}, {}]}}
  %0 = serrate.transpose %a [-1, 0, -2, 1] : tensor<2x3x4x5xf32> -> tensor<5x2x4x3xf32>
  return %0 : tensor<5x2x4x3xf32>
}

// CHECK-LABEL: @reverse
// CHECK-SAME: %arg0: tensor<4x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>}
// CHECK-NOT: serrate.reshard
// expected-remark @below {{argument 0 takes [{x}, {y}] from its uses}}
func.func @reverse(%a: tensor<4x6xf32>) -> (tensor<6x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{y}, {x}]>}) {
  %empty = tensor.empty() : tensor<6x4xf32>
  // expected-remark @below {{linalg.transpose with permutation = [1, 0]}}
  %0 = linalg.transpose ins(%a : tensor<4x6xf32>) outs(%empty : tensor<6x4xf32>) permutation = [1, 0]
  return %0 : tensor<6x4xf32>
}

// CHECK-LABEL: @pending
// CHECK: serrate.transpose {{.*}} [{}, {x}], partial sum {y}>]
// CHECK: serrate.reshard {{.*}} to <@mesh, [{}, {x}]>
func.func @pending(%a: tensor<4x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}], partial sum {y}>}) -> tensor<6x4xf32> {
  // expected-remark @below {{-> [{}, {x}], partial sum {y}}}
  %0 = serrate.transpose %a [1, 0] : tensor<4x6xf32> -> tensor<6x4xf32>
  return %0 : tensor<6x4xf32>
}
