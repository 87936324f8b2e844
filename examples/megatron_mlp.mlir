// A two-layer perceptron, split as in Megatron-LM: the first weight by columns and the second by
// rows. The batch is split too. Serrate finds that one all-reduce, at the end, is enough.
serrate.mesh @mesh <data = 2, model = 2>

func.func @main(
    %x: tensor<32x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>},
    %up: tensor<64x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
    %down: tensor<256x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}]>})
    -> tensor<32x64xf32> {
  %wide_zeros = arith.constant dense<0.0> : tensor<32x256xf32>
  %hidden = linalg.matmul ins(%x, %up : tensor<32x64xf32>, tensor<64x256xf32>)
                          outs(%wide_zeros : tensor<32x256xf32>) -> tensor<32x256xf32>
  %active = linalg.map { arith.maximumf }
      ins(%hidden, %wide_zeros : tensor<32x256xf32>, tensor<32x256xf32>)
      outs(%hidden : tensor<32x256xf32>)

  %zeros = arith.constant dense<0.0> : tensor<32x64xf32>
  %y = linalg.matmul ins(%active, %down : tensor<32x256xf32>, tensor<256x64xf32>)
                     outs(%zeros : tensor<32x64xf32>) -> tensor<32x64xf32>
  return %y : tensor<32x64xf32>
}
