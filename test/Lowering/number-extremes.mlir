// A minnum or maxnum reduction sees every term, and skips NaN.

// RUN: %python -c "import numpy as n; a = n.ones((3, 7), 'f'); a[0, 1] = n.nan; a[2, 4] = -7; a[1, 5] = 9; n.savez('%t.npz', arg0=a)"
// RUN: serrate run %s --inputs %t.npz | FileCheck %s

// CHECK: result0: float32[3] = 0, 0, -7
// CHECK: result1: float32[3] = 1, 9, 1
func.func @main(%a: tensor<3x7xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %zero = arith.constant dense<0.0> : tensor<3xf32>
  %low = linalg.reduce { arith.minnumf } ins(%a : tensor<3x7xf32>) outs(%zero : tensor<3xf32>) dimensions = [1]
  %high = linalg.reduce { arith.maxnumf } ins(%a : tensor<3x7xf32>) outs(%zero : tensor<3xf32>) dimensions = [1]
  return %low, %high : tensor<3xf32>, tensor<3xf32>
}
