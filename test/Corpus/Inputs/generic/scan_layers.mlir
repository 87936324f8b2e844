#map = affine_map<(d0, d1) -> (d1)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (0, d1)>
#map3 = affine_map<(d0, d1) -> ()>
module {
  serrate.mesh @mesh <data = 2, model = 2>
  func.func @main(
      %arg0: tensor<128x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>},
      %arg1: tensor<3x64x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}, {model}]>},
      %arg2: tensor<3x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg3: tensor<3x256x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}, {}]>},
      %arg4: tensor<3x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>})
      -> (
      tensor<128x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>}) {
    %cst = arith.constant 0.000000e+00 : f32
    %c2 = arith.constant 2 : index
    %cst_0 = arith.constant dense<4.471500e-02> : tensor<f32>
    %cst_1 = arith.constant dense<0.797884583> : tensor<f32>
    %cst_2 = arith.constant dense<1.000000e+00> : tensor<f32>
    %cst_3 = arith.constant dense<5.000000e-01> : tensor<f32>
    %c0 = arith.constant 0 : index
    %c3 = arith.constant 3 : index
    %c1 = arith.constant 1 : index
    %0 = scf.for %arg5 = %c0 to %c3 step %c1 iter_args(%arg6 = %arg0) -> (tensor<128x64xf32>) {
      %1 = arith.index_cast %arg5 : index to i32
      %2 = arith.index_cast %1 : i32 to index
      %3 = arith.maxsi %2, %c0 : index
      %4 = arith.minsi %3, %c2 : index
      %extracted_slice = tensor.extract_slice %arg4[%4, 0] [1, 64] [1, 1] : tensor<3x64xf32> to tensor<1x64xf32>
      %collapsed = tensor.collapse_shape %extracted_slice [[0, 1]] : tensor<1x64xf32> into tensor<64xf32>
      %extracted_slice_4 = tensor.extract_slice %arg2[%4, 0] [1, 256] [1, 1] : tensor<3x256xf32> to tensor<1x256xf32>
      %collapsed_5 = tensor.collapse_shape %extracted_slice_4 [[0, 1]] : tensor<1x256xf32> into tensor<256xf32>
      %extracted_slice_6 = tensor.extract_slice %arg3[%4, 0, 0] [1, 256, 64] [1, 1, 1] : tensor<3x256x64xf32> to tensor<1x256x64xf32>
      %collapsed_7 = tensor.collapse_shape %extracted_slice_6 [[0, 1], [2]] : tensor<1x256x64xf32> into tensor<256x64xf32>
      %extracted_slice_8 = tensor.extract_slice %arg1[%4, 0, 0] [1, 64, 256] [1, 1, 1] : tensor<3x64x256xf32> to tensor<1x64x256xf32>
      %collapsed_9 = tensor.collapse_shape %extracted_slice_8 [[0, 1], [2]] : tensor<1x64x256xf32> into tensor<64x256xf32>
      %5 = tensor.empty() : tensor<128x256xf32>
      %6 = linalg.fill ins(%cst : f32) outs(%5 : tensor<128x256xf32>) -> tensor<128x256xf32>
      %7 = linalg.matmul ins(%arg6, %collapsed_9 : tensor<128x64xf32>, tensor<64x256xf32>) outs(%6 : tensor<128x256xf32>) -> tensor<128x256xf32>
      %8 = tensor.empty() : tensor<1x256xf32>
      %9 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel"]} ins(%collapsed_5 : tensor<256xf32>) outs(%8 : tensor<1x256xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<1x256xf32>
      %10 = linalg.generic {indexing_maps = [#map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<1x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<128x256xf32>
      %11 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%7, %10 : tensor<128x256xf32>, tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.addf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %12 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%11, %11 : tensor<128x256xf32>, tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.mulf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %13 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%12, %11 : tensor<128x256xf32>, tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.mulf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %14 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_0 : tensor<f32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<128x256xf32>
      %15 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%14, %13 : tensor<128x256xf32>, tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.mulf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %16 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%11, %15 : tensor<128x256xf32>, tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.addf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %17 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_1 : tensor<f32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<128x256xf32>
      %18 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%17, %16 : tensor<128x256xf32>, tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.mulf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %19 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%18 : tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %out: f32):
        %33 = math.tanh %in : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %20 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_2 : tensor<f32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<128x256xf32>
      %21 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%20, %19 : tensor<128x256xf32>, tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.addf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %22 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_3 : tensor<f32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<128x256xf32>
      %23 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%22, %21 : tensor<128x256xf32>, tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.mulf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %24 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%11, %23 : tensor<128x256xf32>, tensor<128x256xf32>) outs(%5 : tensor<128x256xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.mulf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x256xf32>
      %25 = tensor.empty() : tensor<128x64xf32>
      %26 = linalg.fill ins(%cst : f32) outs(%25 : tensor<128x64xf32>) -> tensor<128x64xf32>
      %27 = linalg.matmul ins(%24, %collapsed_7 : tensor<128x256xf32>, tensor<256x64xf32>) outs(%26 : tensor<128x64xf32>) -> tensor<128x64xf32>
      %28 = tensor.empty() : tensor<1x64xf32>
      %29 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel"]} ins(%collapsed : tensor<64xf32>) outs(%28 : tensor<1x64xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<1x64xf32>
      %30 = linalg.generic {indexing_maps = [#map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%29 : tensor<1x64xf32>) outs(%25 : tensor<128x64xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<128x64xf32>
      %31 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%27, %30 : tensor<128x64xf32>, tensor<128x64xf32>) outs(%25 : tensor<128x64xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.addf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x64xf32>
      %32 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%arg6, %31 : tensor<128x64xf32>, tensor<128x64xf32>) outs(%25 : tensor<128x64xf32>) {
      ^bb0(%in: f32, %in_10: f32, %out: f32):
        %33 = arith.addf %in, %in_10 : f32
        linalg.yield %33 : f32
      } -> tensor<128x64xf32>
      scf.yield %32 : tensor<128x64xf32>
    }
    return %0 : tensor<128x64xf32>
  }
}
