module {
  serrate.mesh @mesh <data = 3, model = 2>
  func.func @main(
      %arg0: tensor<6x12x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {data}, {}]>},
      %arg1: tensor<128x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg2: tensor<256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}]>})
      -> (
      tensor<6x12x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {data}, {model}]>}) {
    %cst = arith.constant dense<1.000000e+00> : tensor<12x64xf32>
    %cst_0 = arith.constant 0.000000e+00 : f32
    %c5 = arith.constant 5 : index
    %c1 = arith.constant 1 : index
    %c6 = arith.constant 6 : index
    %c0 = arith.constant 0 : index
    %cst_1 = arith.constant dense<0.000000e+00> : tensor<12x64xf32>
    %cst_2 = arith.constant dense<0.000000e+00> : tensor<6x12x64xf32>
    %0:3 = scf.for %arg3 = %c0 to %c6 step %c1 iter_args(%arg4 = %cst_1, %arg5 = %cst_1, %arg6 = %cst_2) -> (tensor<12x64xf32>, tensor<12x64xf32>, tensor<6x12x64xf32>) {
      %1 = arith.index_cast %arg3 : index to i32
      %2 = arith.index_cast %1 : i32 to index
      %3 = arith.maxsi %2, %c0 : index
      %4 = arith.minsi %3, %c5 : index
      %extracted_slice = tensor.extract_slice %arg0[%4, 0, 0] [1, 12, 64] [1, 1, 1] : tensor<6x12x64xf32> to tensor<1x12x64xf32>
      %collapsed = tensor.collapse_shape %extracted_slice [[0, 1], [2]] : tensor<1x12x64xf32> into tensor<12x64xf32>
      %concat = tensor.concat dim(1) %collapsed, %arg4 : (tensor<12x64xf32>, tensor<12x64xf32>) -> tensor<12x128xf32>
      %5 = tensor.empty() : tensor<12x256xf32>
      %6 = linalg.fill ins(%cst_0 : f32) outs(%5 : tensor<12x256xf32>) -> tensor<12x256xf32>
      %7 = linalg.matmul ins(%concat, %arg1 : tensor<12x128xf32>, tensor<128x256xf32>) outs(%6 : tensor<12x256xf32>) -> tensor<12x256xf32>
      %8 = tensor.empty() : tensor<1x256xf32>
      %broadcasted = linalg.broadcast ins(%arg2 : tensor<256xf32>) outs(%8 : tensor<1x256xf32>) dimensions = [0] 
      %collapsed_3 = tensor.collapse_shape %broadcasted [[0, 1]] : tensor<1x256xf32> into tensor<256xf32>
      %broadcasted_4 = linalg.broadcast ins(%collapsed_3 : tensor<256xf32>) outs(%5 : tensor<12x256xf32>) dimensions = [0] 
      %mapped = linalg.map { arith.addf } ins(%7, %broadcasted_4 : tensor<12x256xf32>, tensor<12x256xf32>) outs(%5 : tensor<12x256xf32>)
      %extracted_slice_5 = tensor.extract_slice %mapped[0, 0] [12, 64] [1, 1] : tensor<12x256xf32> to tensor<12x64xf32>
      %extracted_slice_6 = tensor.extract_slice %mapped[0, 64] [12, 64] [1, 1] : tensor<12x256xf32> to tensor<12x64xf32>
      %extracted_slice_7 = tensor.extract_slice %mapped[0, 128] [12, 64] [1, 1] : tensor<12x256xf32> to tensor<12x64xf32>
      %extracted_slice_8 = tensor.extract_slice %mapped[0, 192] [12, 64] [1, 1] : tensor<12x256xf32> to tensor<12x64xf32>
      %9 = tensor.empty() : tensor<12x64xf32>
      %mapped_9 = linalg.map { arith.negf } ins(%extracted_slice_6 : tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_10 = linalg.map { math.exp } ins(%mapped_9 : tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_11 = linalg.map { arith.addf } ins(%cst, %mapped_10 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_12 = linalg.map { arith.divf } ins(%cst, %mapped_11 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_13 = linalg.map { arith.mulf } ins(%mapped_12, %arg5 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_14 = linalg.map { arith.negf } ins(%extracted_slice_5 : tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_15 = linalg.map { math.exp } ins(%mapped_14 : tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_16 = linalg.map { arith.addf } ins(%cst, %mapped_15 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_17 = linalg.map { arith.divf } ins(%cst, %mapped_16 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_18 = linalg.map { math.tanh } ins(%extracted_slice_7 : tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_19 = linalg.map { arith.mulf } ins(%mapped_17, %mapped_18 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_20 = linalg.map { arith.addf } ins(%mapped_13, %mapped_19 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_21 = linalg.map { arith.negf } ins(%extracted_slice_8 : tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_22 = linalg.map { math.exp } ins(%mapped_21 : tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_23 = linalg.map { arith.addf } ins(%cst, %mapped_22 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_24 = linalg.map { arith.divf } ins(%cst, %mapped_23 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_25 = linalg.map { math.tanh } ins(%mapped_20 : tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %mapped_26 = linalg.map { arith.mulf } ins(%mapped_24, %mapped_25 : tensor<12x64xf32>, tensor<12x64xf32>) outs(%9 : tensor<12x64xf32>)
      %10 = tensor.empty() : tensor<1x12x64xf32>
      %broadcasted_27 = linalg.broadcast ins(%mapped_26 : tensor<12x64xf32>) outs(%10 : tensor<1x12x64xf32>) dimensions = [0] 
      %inserted_slice = tensor.insert_slice %broadcasted_27 into %arg6[%4, 0, 0] [1, 12, 64] [1, 1, 1] : tensor<1x12x64xf32> into tensor<6x12x64xf32>
      scf.yield %mapped_26, %mapped_20, %inserted_slice : tensor<12x64xf32>, tensor<12x64xf32>, tensor<6x12x64xf32>
    }
    return %0#2 : tensor<6x12x64xf32>
  }
}
