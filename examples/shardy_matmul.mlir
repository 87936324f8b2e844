// A product whose inner dimension is split, annotated for Shardy.

"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["data"=2, "model"=2]>}> : () -> ()

func.func @main(
    %x: tensor<8x32xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"data"}, {"model"}]>},
    %w: tensor<32x16xf32>) -> tensor<8x16xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x16xf32>
  %y = linalg.matmul ins(%x, %w : tensor<8x32xf32>, tensor<32x16xf32>)
                     outs(%zero : tensor<8x16xf32>) -> tensor<8x16xf32>
  %summed = "sdy.sharding_constraint"(%y) <{sharding = #sdy.sharding<@mesh, [{"data"}, {}]>}>
      : (tensor<8x16xf32>) -> tensor<8x16xf32>
  return %summed : tensor<8x16xf32>
}
