module {
  serrate.mesh @mesh <rows = 3, columns = 2>
  func.func @main(
      %arg0: tensor<1x216x216x3xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {rows}, {columns}, {}]>},
      %arg1: tensor<3x3x3x128xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}, {}, {}]>},
      %arg2: tensor<5x5x128x128xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}, {}, {}]>},
      %arg3: tensor<3x3x256x2xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}, {}, {}]>})
      -> (
      tensor<1x216x216x2xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {rows}, {columns}, {}]>}) {
    %cst = arith.constant dense<0.000000e+00> : tensor<1x108x108x128xf32>
    %cst_0 = arith.constant dense<1.166400e+04> : tensor<1x1x1x128xf32>
    %cst_1 = arith.constant 0xFF800000 : f32
    %cst_2 = arith.constant dense<0.000000e+00> : tensor<1x216x216x128xf32>
    %cst_3 = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<1x216x216x128xf32>
    %1 = linalg.fill ins(%cst_3 : f32) outs(%0 : tensor<1x216x216x128xf32>) -> tensor<1x216x216x128xf32>
    %padded = tensor.pad %arg0 low[0, 1, 1, 0] high[0, 1, 1, 0] {
    ^bb0(%arg4: index, %arg5: index, %arg6: index, %arg7: index):
      tensor.yield %cst_3 : f32
    } : tensor<1x216x216x3xf32> to tensor<1x218x218x3xf32>
    %2 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%padded, %arg1 : tensor<1x218x218x3xf32>, tensor<3x3x3x128xf32>) outs(%1 : tensor<1x216x216x128xf32>) -> tensor<1x216x216x128xf32>
    %mapped = linalg.map { arith.maximumf } ins(%2, %cst_2 : tensor<1x216x216x128xf32>, tensor<1x216x216x128xf32>) outs(%0 : tensor<1x216x216x128xf32>)
    %3 = tensor.empty() : tensor<2x2xf32>
    %4 = tensor.empty() : tensor<1x108x108x128xf32>
    %5 = linalg.fill ins(%cst_1 : f32) outs(%4 : tensor<1x108x108x128xf32>) -> tensor<1x108x108x128xf32>
    %6 = linalg.pooling_nhwc_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%mapped, %3 : tensor<1x216x216x128xf32>, tensor<2x2xf32>) outs(%5 : tensor<1x108x108x128xf32>) -> tensor<1x108x108x128xf32>
    %7 = linalg.fill ins(%cst_3 : f32) outs(%4 : tensor<1x108x108x128xf32>) -> tensor<1x108x108x128xf32>
    %padded_4 = tensor.pad %6 low[0, 2, 2, 0] high[0, 2, 2, 0] {
    ^bb0(%arg4: index, %arg5: index, %arg6: index, %arg7: index):
      tensor.yield %cst_3 : f32
    } : tensor<1x108x108x128xf32> to tensor<1x112x112x128xf32>
    %8 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%padded_4, %arg2 : tensor<1x112x112x128xf32>, tensor<5x5x128x128xf32>) outs(%7 : tensor<1x108x108x128xf32>) -> tensor<1x108x108x128xf32>
    %9 = tensor.empty() : tensor<1x128xf32>
    %10 = linalg.fill ins(%cst_3 : f32) outs(%9 : tensor<1x128xf32>) -> tensor<1x128xf32>
    %reduced = linalg.reduce { arith.addf } ins(%8 : tensor<1x108x108x128xf32>) outs(%10 : tensor<1x128xf32>) dimensions = [1, 2] 
    %11 = tensor.empty() : tensor<1x1x1x128xf32>
    %broadcasted = linalg.broadcast ins(%reduced : tensor<1x128xf32>) outs(%11 : tensor<1x1x1x128xf32>) dimensions = [1, 2] 
    %mapped_5 = linalg.map { arith.divf } ins(%broadcasted, %cst_0 : tensor<1x1x1x128xf32>, tensor<1x1x1x128xf32>) outs(%11 : tensor<1x1x1x128xf32>)
    %collapsed = tensor.collapse_shape %mapped_5 [[0], [1, 2, 3]] : tensor<1x1x1x128xf32> into tensor<1x128xf32>
    %broadcasted_6 = linalg.broadcast ins(%collapsed : tensor<1x128xf32>) outs(%4 : tensor<1x108x108x128xf32>) dimensions = [1, 2] 
    %mapped_7 = linalg.map { arith.subf } ins(%8, %broadcasted_6 : tensor<1x108x108x128xf32>, tensor<1x108x108x128xf32>) outs(%4 : tensor<1x108x108x128xf32>)
    %mapped_8 = linalg.map { arith.maximumf } ins(%mapped_7, %cst : tensor<1x108x108x128xf32>, tensor<1x108x108x128xf32>) outs(%4 : tensor<1x108x108x128xf32>)
    %12 = tensor.empty() : tensor<1x108x2x108x128xf32>
    %broadcasted_9 = linalg.broadcast ins(%mapped_8 : tensor<1x108x108x128xf32>) outs(%12 : tensor<1x108x2x108x128xf32>) dimensions = [2] 
    %collapsed_10 = tensor.collapse_shape %broadcasted_9 [[0], [1, 2], [3], [4]] : tensor<1x108x2x108x128xf32> into tensor<1x216x108x128xf32>
    %13 = tensor.empty() : tensor<1x216x108x2x128xf32>
    %broadcasted_11 = linalg.broadcast ins(%collapsed_10 : tensor<1x216x108x128xf32>) outs(%13 : tensor<1x216x108x2x128xf32>) dimensions = [3] 
    %collapsed_12 = tensor.collapse_shape %broadcasted_11 [[0], [1], [2, 3], [4]] : tensor<1x216x108x2x128xf32> into tensor<1x216x216x128xf32>
    %concat = tensor.concat dim(3) %mapped, %collapsed_12 : (tensor<1x216x216x128xf32>, tensor<1x216x216x128xf32>) -> tensor<1x216x216x256xf32>
    %14 = tensor.empty() : tensor<1x216x216x2xf32>
    %15 = linalg.fill ins(%cst_3 : f32) outs(%14 : tensor<1x216x216x2xf32>) -> tensor<1x216x216x2xf32>
    %padded_13 = tensor.pad %concat low[0, 1, 1, 0] high[0, 1, 1, 0] {
    ^bb0(%arg4: index, %arg5: index, %arg6: index, %arg7: index):
      tensor.yield %cst_3 : f32
    } : tensor<1x216x216x256xf32> to tensor<1x218x218x256xf32>
    %16 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%padded_13, %arg3 : tensor<1x218x218x256xf32>, tensor<3x3x256x2xf32>) outs(%15 : tensor<1x216x216x2xf32>) -> tensor<1x216x216x2xf32>
    return %16 : tensor<1x216x216x2xf32>
  }
}
