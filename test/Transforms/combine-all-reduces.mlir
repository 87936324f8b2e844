// RUN: serrate-opt %s --serrate-combine-all-reduces | FileCheck %s

serrate.mesh @mesh <x = 2, y = 2>

// CHECK-LABEL: @user_waits_too
// CHECK-NEXT: %[[BOTH:.*]]:2 = serrate.all_reduce sum %arg0, %arg1 on @mesh {x}
// CHECK-NEXT: math.exp %[[BOTH]]#0
func.func @user_waits_too(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %first = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
  %exp = math.exp %first : tensor<4xf32>
  %second = serrate.all_reduce sum %b on @mesh {x} : tensor<4xf32>
  %0 = arith.addf %exp, %second : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @dependent
// CHECK-COUNT-2: serrate.all_reduce
func.func @dependent(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %first = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
  %second = serrate.all_reduce sum %first on @mesh {x} : tensor<4xf32>
  %0 = arith.addf %first, %second : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @other_axes
// CHECK-COUNT-2: serrate.all_reduce
func.func @other_axes(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %first = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
  %second = serrate.all_reduce sum %b on @mesh {y} : tensor<4xf32>
  %0 = arith.addf %first, %second : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @other_reduction
// CHECK-COUNT-2: serrate.all_reduce
func.func @other_reduction(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %first = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
  %second = serrate.all_reduce max %b on @mesh {x} : tensor<4xf32>
  %0 = arith.addf %first, %second : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @large
// CHECK-COUNT-2: serrate.all_reduce
func.func @large(%a: tensor<1000000xf32>, %b: tensor<1000000xf32>) -> tensor<1000000xf32> {
  %first = serrate.all_reduce sum %a on @mesh {x} : tensor<1000000xf32>
  %second = serrate.all_reduce sum %b on @mesh {x} : tensor<1000000xf32>
  %0 = arith.addf %first, %second : tensor<1000000xf32>
  return %0 : tensor<1000000xf32>
}
