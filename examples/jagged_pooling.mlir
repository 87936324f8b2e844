// Pools each user's recent events into one vector. The 22 events of 8 users are stored without
// padding: `lengths` says how many belong to each.
//
// Only the users are annotated. Serrate cuts the events where the users are cut, however uneven
// that is, so no event leaves its device.
serrate.mesh @mesh <data = 4>

func.func @main(
    %lengths: tensor<8xi32> {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>},
    %events: tensor<22x16xf32>,
    %weights: tensor<16x4xf32>) -> tensor<8x4xf32> {
  %zero = arith.constant 0.0 : f32

  %features_init = arith.constant dense<0.0> : tensor<22x4xf32>
  %features = linalg.matmul ins(%events, %weights : tensor<22x16xf32>, tensor<16x4xf32>)
                            outs(%features_init : tensor<22x4xf32>) -> tensor<22x4xf32>

  // One row for each user, cut off or padded to 6 events.
  %offsets = serrate.cumsum complete %lengths : tensor<8xi32> -> tensor<9xi32>
  %padded = serrate.jagged_to_padded %features offsets [%offsets] widths [6] padding %zero
      : tensor<22x4xf32>, tensor<9xi32> -> tensor<8x6x4xf32>

  %pooled_init = arith.constant dense<0.0> : tensor<8x4xf32>
  %pooled = linalg.reduce { arith.addf } ins(%padded : tensor<8x6x4xf32>)
                                         outs(%pooled_init : tensor<8x4xf32>) dimensions = [1]
  return %pooled : tensor<8x4xf32>
}
