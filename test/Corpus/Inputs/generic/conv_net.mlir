#map = affine_map<(d0, d1, d2, d3) -> (d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map2 = affine_map<(d0, d1, d2, d3) -> (0, 0, 0, d3)>
#map3 = affine_map<(d0, d1, d2, d3) -> ()>
module {
  serrate.mesh @mesh <data = 2, model = 2>
  func.func @main(
      %arg0: tensor<4x12x12x3xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}, {}, {}]>},
      %arg1: tensor<3x3x3x16xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}, {}, {model}]>},
      %arg2: tensor<16xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}]>},
      %arg3: tensor<3x3x16x32xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}, {model}, {}]>},
      %arg4: tensor<288x10xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>})
      -> (
      tensor<4x10xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>}) {
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant 0.000000e+00 : f32
    %cst_1 = arith.constant dense<0.000000e+00> : tensor<f32>
    %0 = tensor.empty() : tensor<4x12x12x16xf32>
    %1 = linalg.fill ins(%cst_0 : f32) outs(%0 : tensor<4x12x12x16xf32>) -> tensor<4x12x12x16xf32>
    %padded = tensor.pad %arg0 low[0, 1, 1, 0] high[0, 1, 1, 0] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst_0 : f32
    } : tensor<4x12x12x3xf32> to tensor<4x14x14x3xf32>
    %2 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%padded, %arg1 : tensor<4x14x14x3xf32>, tensor<3x3x3x16xf32>) outs(%1 : tensor<4x12x12x16xf32>) -> tensor<4x12x12x16xf32>
    %3 = tensor.empty() : tensor<1x1x1x16xf32>
    %4 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg2 : tensor<16xf32>) outs(%3 : tensor<1x1x1x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x1x1x16xf32>
    %5 = linalg.generic {indexing_maps = [#map2, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%4 : tensor<1x1x1x16xf32>) outs(%0 : tensor<4x12x12x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x12x12x16xf32>
    %6 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%2, %5 : tensor<4x12x12x16xf32>, tensor<4x12x12x16xf32>) outs(%0 : tensor<4x12x12x16xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %21 = arith.addf %in, %in_3 : f32
      linalg.yield %21 : f32
    } -> tensor<4x12x12x16xf32>
    %7 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_1 : tensor<f32>) outs(%0 : tensor<4x12x12x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x12x12x16xf32>
    %8 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%6, %7 : tensor<4x12x12x16xf32>, tensor<4x12x12x16xf32>) outs(%0 : tensor<4x12x12x16xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %21 = arith.maximumf %in, %in_3 : f32
      linalg.yield %21 : f32
    } -> tensor<4x12x12x16xf32>
    %9 = tensor.empty() : tensor<2x2xf32>
    %10 = tensor.empty() : tensor<4x6x6x16xf32>
    %11 = linalg.fill ins(%cst : f32) outs(%10 : tensor<4x6x6x16xf32>) -> tensor<4x6x6x16xf32>
    %12 = linalg.pooling_nhwc_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%8, %9 : tensor<4x12x12x16xf32>, tensor<2x2xf32>) outs(%11 : tensor<4x6x6x16xf32>) -> tensor<4x6x6x16xf32>
    %13 = tensor.empty() : tensor<4x3x3x32xf32>
    %14 = linalg.fill ins(%cst_0 : f32) outs(%13 : tensor<4x3x3x32xf32>) -> tensor<4x3x3x32xf32>
    %padded_2 = tensor.pad %12 low[0, 0, 0, 0] high[0, 1, 1, 0] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst_0 : f32
    } : tensor<4x6x6x16xf32> to tensor<4x7x7x16xf32>
    %15 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%padded_2, %arg3 : tensor<4x7x7x16xf32>, tensor<3x3x16x32xf32>) outs(%14 : tensor<4x3x3x32xf32>) -> tensor<4x3x3x32xf32>
    %16 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_1 : tensor<f32>) outs(%13 : tensor<4x3x3x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x3x3x32xf32>
    %17 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%15, %16 : tensor<4x3x3x32xf32>, tensor<4x3x3x32xf32>) outs(%13 : tensor<4x3x3x32xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %21 = arith.maximumf %in, %in_3 : f32
      linalg.yield %21 : f32
    } -> tensor<4x3x3x32xf32>
    %collapsed = tensor.collapse_shape %17 [[0], [1, 2, 3]] : tensor<4x3x3x32xf32> into tensor<4x288xf32>
    %18 = tensor.empty() : tensor<4x10xf32>
    %19 = linalg.fill ins(%cst_0 : f32) outs(%18 : tensor<4x10xf32>) -> tensor<4x10xf32>
    %20 = linalg.matmul ins(%collapsed, %arg4 : tensor<4x288xf32>, tensor<288x10xf32>) outs(%19 : tensor<4x10xf32>) -> tensor<4x10xf32>
    return %20 : tensor<4x10xf32>
  }
}
