// RUN: %python %S/Inputs/against_numpy.py %s %t --threads=3

//> x, scale = integers(-9, 9, 1001, 777), np.int32(3)
//> check([x, scale], [(x * 3).T, (x * 3).sum(1), (x * 3).sum(0)])
func.func @main(%x: tensor<1001x777xi32>, %scale: i32) -> (tensor<777x1001xi32>, tensor<1001xi32>, tensor<777xi32>) {
  %scales = tensor.splat %scale : tensor<1001x777xi32>
  %y = arith.muli %x, %scales : tensor<1001x777xi32>
  %t = serrate.transpose %y [1, 0] : tensor<1001x777xi32> -> tensor<777x1001xi32>
  %z0 = arith.constant dense<0> : tensor<1001xi32>
  %rows = linalg.reduce { arith.addi } ins(%y : tensor<1001x777xi32>) outs(%z0 : tensor<1001xi32>) dimensions = [1]
  %z1 = arith.constant dense<0> : tensor<777xi32>
  %columns = linalg.reduce { arith.addi } ins(%y : tensor<1001x777xi32>) outs(%z1 : tensor<777xi32>) dimensions = [0]
  return %t, %rows, %columns : tensor<777x1001xi32>, tensor<1001xi32>, tensor<777xi32>
}

// -----
// A loop that may fail stays on one thread.
//> for n in (0, 2, 300001):
//>     x = integers(1, 99, n)
//>     check([x], [x * x, x * 0 + 1])
//> fails([x - 1], "integer division by zero")
func.func @main(%x: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
  %squares = arith.muli %x, %x : tensor<?xi32>
  %ones = arith.divsi %x, %x : tensor<?xi32>
  return %squares, %ones : tensor<?xi32>, tensor<?xi32>
}
