// Two features of 8 users: the items that each clicked, and the topics that each follows. Both are
// looked up in tables whose rows are split over `model`, and pooled for each user.
//
// One cumsum serves both keys. Each key's ids are cut where its own rows are, so no id moves.
serrate.mesh @mesh <data = 2, model = 2>

func.func @main(
    %lengths: tensor<2x8xi32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {data}]>},
    %clicks: tensor<30xi32>,
    %topics: tensor<12xi32>,
    %click_table: tensor<100x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}]>},
    %topic_table: tensor<10x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}]>})
    -> (tensor<8x4xf32>, tensor<8x4xf32>) {
  %offsets = serrate.cumsum complete %lengths : tensor<2x8xi32> -> tensor<2x9xi32>
  %click_offsets = tensor.extract_slice %offsets[0, 0] [1, 9] [1, 1] : tensor<2x9xi32> to tensor<9xi32>
  %topic_offsets = tensor.extract_slice %offsets[1, 0] [1, 9] [1, 1] : tensor<2x9xi32> to tensor<9xi32>

  %click_vectors = tensor.generate {
  ^bb0(%i: index, %j: index):
    %id = tensor.extract %clicks[%i] : tensor<30xi32>
    %row = arith.index_cast %id : i32 to index
    %entry = tensor.extract %click_table[%row, %j] : tensor<100x4xf32>
    tensor.yield %entry : f32
  } : tensor<30x4xf32>
  %topic_vectors = tensor.generate {
  ^bb0(%i: index, %j: index):
    %id = tensor.extract %topics[%i] : tensor<12xi32>
    %row = arith.index_cast %id : i32 to index
    %entry = tensor.extract %topic_table[%row, %j] : tensor<10x4xf32>
    tensor.yield %entry : f32
  } : tensor<12x4xf32>

  %clicked = serrate.segment_reduce sum %click_vectors offsets [%click_offsets]
      : tensor<30x4xf32>, tensor<9xi32> -> tensor<8x4xf32>
  %followed = serrate.segment_reduce mean %topic_vectors offsets [%topic_offsets]
      : tensor<12x4xf32>, tensor<9xi32> -> tensor<8x4xf32>
  return %clicked, %followed : tensor<8x4xf32>, tensor<8x4xf32>
}
