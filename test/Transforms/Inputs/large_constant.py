"""Prints a product with a constant weight of 64 KiB, which only the result's sharding splits."""

weight = [[(row * 7 + column) % 11 / 8 for column in range(128)] for row in range(128)]
print(f"""
serrate.mesh @mesh <model = 4>
func.func @main(%x: tensor<1x128xf32>)
    -> (tensor<1x128xf32> {{serrate.sharding = #serrate.sharding<@mesh, [{{}}, {{model}}]>}}) {{
  %w = arith.constant dense<{weight}> : tensor<128x128xf32>
  %empty = tensor.empty() : tensor<128x128xf32>
  %t = linalg.transpose ins(%w : tensor<128x128xf32>)
                        outs(%empty : tensor<128x128xf32>) permutation = [1, 0]
  %zero = arith.constant dense<0.0> : tensor<1x128xf32>
  %y = linalg.matmul ins(%x, %t : tensor<1x128xf32>, tensor<128x128xf32>)
                     outs(%zero : tensor<1x128xf32>) -> tensor<1x128xf32>
  return %y : tensor<1x128xf32>
}}""")
