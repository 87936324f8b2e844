// Ops of a dialect that Serrate does not know, with rules as text. See docs/rules.md.
serrate.mesh @mesh <data = 2>

func.func @main(%x: tensor<8x16xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>},
                %bias: tensor<16xf32>) -> tensor<8x4xf32> {
  %wide = "stablehlo.broadcast_in_dim"(%bias) <{broadcast_dimensions = array<i64: 1>}>
      {serrate.rule = "j->ij"} : (tensor<16xf32>) -> tensor<8x16xf32>
  %sum = "stablehlo.add"(%x, %wide)
      {serrate.rule = "...,...->..."} : (tensor<8x16xf32>, tensor<8x16xf32>) -> tensor<8x16xf32>
  %first = "stablehlo.slice"(%sum)
      <{start_indices = array<i64: 0, 0>, limit_indices = array<i64: 8, 4>, strides = array<i64: 1, 1>}>
      {serrate.rule = "i_->i_"} : (tensor<8x16xf32>) -> tensor<8x4xf32>
  return %first : tensor<8x4xf32>
}
