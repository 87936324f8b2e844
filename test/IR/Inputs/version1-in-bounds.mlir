func.func @main(%table: tensor<8x4xf32>, %order: tensor<8xi64>) -> tensor<8x4xf32> {
  %rows = serrate.gather %table[%order] dims [-1, 1] index_dims [0] {serrate.in_bounds} : tensor<8x4xf32>, tensor<8xi64> -> tensor<8x4xf32>
  return %rows : tensor<8x4xf32>
}
