#map = affine_map<(d0) -> ()>
#map1 = affine_map<(d0) -> (d0)>
#map2 = affine_map<(d0, d1) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d2, d1)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1)>
module {
  serrate.mesh @mesh <data = 2, model = 4>
  func.func @main(
      %arg0: tensor<32xi32> {serrate.sharding = #serrate.sharding<@mesh, [{data}]>},
      %arg1: tensor<160xi32>,
      %arg2: tensor<160x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}]>})
      -> (
      tensor<32x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>}) {
    %cst = arith.constant 0.000000e+00 : f32
    %c159 = arith.constant 159 : index
    %c0 = arith.constant 0 : index
    %cst_0 = arith.constant dense<160> : tensor<i32>
    %cst_1 = arith.constant dense<0> : tensor<i32>
    %0 = serrate.cumsum complete %arg0 : tensor<32xi32> -> tensor<33xi32>
    %1 = tensor.empty() : tensor<160xi32>
    %2 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%cst_1 : tensor<i32>) outs(%1 : tensor<160xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<160xi32>
    %3 = tensor.empty() : tensor<160xi1>
    %4 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel"]} ins(%arg1, %2 : tensor<160xi32>, tensor<160xi32>) outs(%3 : tensor<160xi1>) {
    ^bb0(%in: i32, %in_2: i32, %out: i1):
      %16 = arith.cmpi slt, %in, %in_2 : i32
      linalg.yield %16 : i1
    } -> tensor<160xi1>
    %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%cst_0 : tensor<i32>) outs(%1 : tensor<160xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<160xi32>
    %6 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel"]} ins(%arg1, %5 : tensor<160xi32>, tensor<160xi32>) outs(%1 : tensor<160xi32>) {
    ^bb0(%in: i32, %in_2: i32, %out: i32):
      %16 = arith.addi %in, %in_2 : i32
      linalg.yield %16 : i32
    } -> tensor<160xi32>
    %7 = linalg.generic {indexing_maps = [#map1, #map1, #map1, #map1], iterator_types = ["parallel"]} ins(%4, %6, %arg1 : tensor<160xi1>, tensor<160xi32>, tensor<160xi32>) outs(%1 : tensor<160xi32>) {
    ^bb0(%in: i1, %in_2: i32, %in_3: i32, %out: i32):
      %16 = arith.select %in, %in_2, %in_3 : i32
      linalg.yield %16 : i32
    } -> tensor<160xi32>
    %8 = tensor.empty() : tensor<160x1xi32>
    %9 = linalg.generic {indexing_maps = [#map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%7 : tensor<160xi32>) outs(%8 : tensor<160x1xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<160x1xi32>
    %10 = tensor.empty() : tensor<160x8xf32>
    %11 = linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel"]} outs(%10 : tensor<160x8xf32>) {
    ^bb0(%out: f32):
      %16 = linalg.index 0 : index
      %17 = linalg.index 1 : index
      %extracted = tensor.extract %9[%16, %c0] : tensor<160x1xi32>
      %18 = arith.index_cast %extracted : i32 to index
      %19 = arith.maxsi %18, %c0 : index
      %20 = arith.minsi %19, %c159 : index
      %extracted_2 = tensor.extract %arg2[%20, %17] : tensor<160x8xf32>
      linalg.yield %extracted_2 : f32
    } -> tensor<160x8xf32>
    %padding_12 = arith.constant 0.000000e+00 : f32
    %12 = serrate.jagged_to_padded %11 offsets [%0] widths [12] padding %padding_12 : tensor<160x8xf32>, tensor<33xi32> -> tensor<32x12x8xf32>
    %13 = tensor.empty() : tensor<32x8xf32>
    %14 = linalg.fill ins(%cst : f32) outs(%13 : tensor<32x8xf32>) -> tensor<32x8xf32>
    %15 = linalg.generic {indexing_maps = [#map4, #map5], iterator_types = ["parallel", "parallel", "reduction"]} ins(%12 : tensor<32x12x8xf32>) outs(%14 : tensor<32x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %16 = arith.addf %out, %in : f32
      linalg.yield %16 : f32
    } -> tensor<32x8xf32>
    return %15 : tensor<32x8xf32>
  }
}
