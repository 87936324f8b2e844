// A weight that is a constant, as torch-mlir exports it, split by columns.

serrate.mesh @mesh <model = 2>

func.func @main(%x: tensor<8x2xf32>) -> tensor<8x4xf32> {
  %w = arith.constant dense<[[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]> : tensor<2x4xf32>
  %columns = serrate.constrain %w : tensor<2x4xf32> to <@mesh, [{}, {model}]>
  %zero = arith.constant dense<0.0> : tensor<8x4xf32>
  %y = linalg.matmul ins(%x, %columns : tensor<8x2xf32>, tensor<2x4xf32>)
                     outs(%zero : tensor<8x4xf32>) -> tensor<8x4xf32>
  return %y : tensor<8x4xf32>
}
