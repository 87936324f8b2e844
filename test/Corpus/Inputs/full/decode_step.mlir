#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d0, d2, d1, d3)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d0, d3, d1, d2)>
module {
  serrate.mesh @mesh <context = 4, model = 2>
  func.func @main(
      %arg0: tensor<32xi32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>},
      %arg1: tensor<50304x4096xf32> {serrate.sharding = #serrate.sharding<@mesh, [{context, model}, {}]>},
      %arg2: tensor<32x2048x32x128xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {context}, {model}, {}]>},
      %arg3: tensor<32x2048x32x128xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {context}, {model}, {}]>},
      %arg4: tensor<4096x4096xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg5: tensor<4096x4096xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg6: tensor<4096x4096xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg7: tensor<4096x4096xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}]>})
      -> (
      tensor<32xi32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>},
      tensor<32x2048x32x128xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {context}, {model}, {}]>},
      tensor<32x2048x32x128xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {context}, {model}, {}]>}) {
    %cst = arith.constant dense<0xFF800000> : tensor<32x32xf32>
    %cst_0 = arith.constant dense<1025> : tensor<2048xi32>
    %cst_1 = arith.constant dense<50304> : tensor<32xi32>
    %c0_i32 = arith.constant 0 : i32
    %cst_2 = arith.constant 0xFF800000 : f32
    %cst_3 = arith.constant -1.000000e+09 : f32
    %cst_4 = arith.constant 0.000000e+00 : f32
    %c50303 = arith.constant 50303 : index
    %c0 = arith.constant 0 : index
    %cst_5 = arith.constant dense<0> : tensor<32xi32>
    %0 = tensor.empty() : tensor<32xi1>
    %mapped = linalg.map { arith.cmpi {predicate = 2 : i64} } ins(%arg0, %cst_5 : tensor<32xi32>, tensor<32xi32>) outs(%0 : tensor<32xi1>)
    %1 = tensor.empty() : tensor<32xi32>
    %mapped_6 = linalg.map { arith.addi {overflowFlags = #arith.overflow<none>} } ins(%arg0, %cst_1 : tensor<32xi32>, tensor<32xi32>) outs(%1 : tensor<32xi32>)
    %mapped_7 = linalg.map { arith.select } ins(%mapped, %mapped_6, %arg0 : tensor<32xi1>, tensor<32xi32>, tensor<32xi32>) outs(%1 : tensor<32xi32>)
    %2 = tensor.empty() : tensor<32x1xi32>
    %broadcasted = linalg.broadcast ins(%mapped_7 : tensor<32xi32>) outs(%2 : tensor<32x1xi32>) dimensions = [1] 
    %3 = tensor.empty() : tensor<32x4096xf32>
    %4 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%3 : tensor<32x4096xf32>) {
    ^bb0(%out: f32):
      %32 = linalg.index 0 : index
      %33 = linalg.index 1 : index
      %extracted = tensor.extract %broadcasted[%32, %c0] : tensor<32x1xi32>
      %34 = arith.index_cast %extracted : i32 to index
      %35 = arith.maxsi %34, %c0 : index
      %36 = arith.minsi %35, %c50303 : index
      %extracted_31 = tensor.extract %arg1[%36, %33] : tensor<50304x4096xf32>
      linalg.yield %extracted_31 : f32
    } -> tensor<32x4096xf32>
    %5 = linalg.fill ins(%cst_4 : f32) outs(%3 : tensor<32x4096xf32>) -> tensor<32x4096xf32>
    %6 = linalg.matmul ins(%4, %arg4 : tensor<32x4096xf32>, tensor<4096x4096xf32>) outs(%5 : tensor<32x4096xf32>) -> tensor<32x4096xf32>
    %7 = linalg.matmul ins(%4, %arg5 : tensor<32x4096xf32>, tensor<4096x4096xf32>) outs(%5 : tensor<32x4096xf32>) -> tensor<32x4096xf32>
    %expanded = tensor.expand_shape %7 [[0], [1, 2, 3]] output_shape [32, 1, 32, 128] : tensor<32x4096xf32> into tensor<32x1x32x128xf32>
    %8 = linalg.matmul ins(%4, %arg6 : tensor<32x4096xf32>, tensor<4096x4096xf32>) outs(%5 : tensor<32x4096xf32>) -> tensor<32x4096xf32>
    %expanded_8 = tensor.expand_shape %8 [[0], [1, 2, 3]] output_shape [32, 1, 32, 128] : tensor<32x4096xf32> into tensor<32x1x32x128xf32>
    %inserted_slice = tensor.insert_slice %expanded into %arg2[0, 1025, 0, 0] [32, 1, 32, 128] [1, 1, 1, 1] : tensor<32x1x32x128xf32> into tensor<32x2048x32x128xf32>
    %inserted_slice_9 = tensor.insert_slice %expanded_8 into %arg3[0, 1025, 0, 0] [32, 1, 32, 128] [1, 1, 1, 1] : tensor<32x1x32x128xf32> into tensor<32x2048x32x128xf32>
    %expanded_10 = tensor.expand_shape %6 [[0], [1, 2]] output_shape [32, 32, 128] : tensor<32x4096xf32> into tensor<32x32x128xf32>
    %9 = tensor.empty() : tensor<32x32x2048xf32>
    %10 = linalg.fill ins(%cst_4 : f32) outs(%9 : tensor<32x32x2048xf32>) -> tensor<32x32x2048xf32>
    %11 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%expanded_10, %inserted_slice : tensor<32x32x128xf32>, tensor<32x2048x32x128xf32>) outs(%10 : tensor<32x32x2048xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %32 = arith.mulf %in, %in_31 : f32
      %33 = arith.addf %out, %32 : f32
      linalg.yield %33 : f32
    } -> tensor<32x32x2048xf32>
    %12 = tensor.empty() : tensor<2048xi32>
    %mapped_11 = linalg.map outs(%12 : tensor<2048xi32>)
      (%init: i32) {
        %32 = linalg.index 0 : index
        %33 = arith.index_cast %32 : index to i64
        %34 = arith.trunci %33 : i64 to i32
        linalg.yield %34 : i32
      }
    %13 = tensor.empty() : tensor<2048xi1>
    %mapped_12 = linalg.map { arith.cmpi {predicate = 3 : i64} } ins(%mapped_11, %cst_0 : tensor<2048xi32>, tensor<2048xi32>) outs(%13 : tensor<2048xi1>)
    %14 = tensor.empty() : tensor<f32>
    %mapped_13 = linalg.map outs(%14 : tensor<f32>)
      (%init: f32) {
        linalg.yield %cst_3 : f32
      }
    %15 = tensor.empty() : tensor<32x32x2048xi1>
    %broadcasted_14 = linalg.broadcast ins(%mapped_12 : tensor<2048xi1>) outs(%15 : tensor<32x32x2048xi1>) dimensions = [0, 1] 
    %broadcasted_15 = linalg.broadcast ins(%mapped_13 : tensor<f32>) outs(%9 : tensor<32x32x2048xf32>) dimensions = [0, 1, 2] 
    %mapped_16 = linalg.map { arith.select } ins(%broadcasted_14, %11, %broadcasted_15 : tensor<32x32x2048xi1>, tensor<32x32x2048xf32>, tensor<32x32x2048xf32>) outs(%9 : tensor<32x32x2048xf32>)
    %16 = tensor.empty() : tensor<32x32xf32>
    %17 = linalg.fill ins(%cst_2 : f32) outs(%16 : tensor<32x32xf32>) -> tensor<32x32xf32>
    %reduced = linalg.reduce { arith.maximumf } ins(%mapped_16 : tensor<32x32x2048xf32>) outs(%17 : tensor<32x32xf32>) dimensions = [2] 
    %mapped_17 = linalg.map { arith.maximumf } ins(%cst, %reduced : tensor<32x32xf32>, tensor<32x32xf32>) outs(%16 : tensor<32x32xf32>)
    %18 = tensor.empty() : tensor<32x32x1xf32>
    %broadcasted_18 = linalg.broadcast ins(%mapped_17 : tensor<32x32xf32>) outs(%18 : tensor<32x32x1xf32>) dimensions = [2] 
    %collapsed = tensor.collapse_shape %broadcasted_18 [[0], [1, 2]] : tensor<32x32x1xf32> into tensor<32x32xf32>
    %broadcasted_19 = linalg.broadcast ins(%collapsed : tensor<32x32xf32>) outs(%9 : tensor<32x32x2048xf32>) dimensions = [2] 
    %mapped_20 = linalg.map { arith.subf } ins(%mapped_16, %broadcasted_19 : tensor<32x32x2048xf32>, tensor<32x32x2048xf32>) outs(%9 : tensor<32x32x2048xf32>)
    %mapped_21 = linalg.map { math.exp } ins(%mapped_20 : tensor<32x32x2048xf32>) outs(%9 : tensor<32x32x2048xf32>)
    %19 = linalg.fill ins(%cst_4 : f32) outs(%16 : tensor<32x32xf32>) -> tensor<32x32xf32>
    %reduced_22 = linalg.reduce { arith.addf } ins(%mapped_21 : tensor<32x32x2048xf32>) outs(%19 : tensor<32x32xf32>) dimensions = [2] 
    %broadcasted_23 = linalg.broadcast ins(%reduced_22 : tensor<32x32xf32>) outs(%18 : tensor<32x32x1xf32>) dimensions = [2] 
    %collapsed_24 = tensor.collapse_shape %broadcasted_23 [[0], [1, 2]] : tensor<32x32x1xf32> into tensor<32x32xf32>
    %broadcasted_25 = linalg.broadcast ins(%collapsed_24 : tensor<32x32xf32>) outs(%9 : tensor<32x32x2048xf32>) dimensions = [2] 
    %mapped_26 = linalg.map { arith.divf } ins(%mapped_21, %broadcasted_25 : tensor<32x32x2048xf32>, tensor<32x32x2048xf32>) outs(%9 : tensor<32x32x2048xf32>)
    %20 = tensor.empty() : tensor<32x32x128xf32>
    %21 = linalg.fill ins(%cst_4 : f32) outs(%20 : tensor<32x32x128xf32>) -> tensor<32x32x128xf32>
    %22 = linalg.generic {indexing_maps = [#map1, #map4, #map3], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%mapped_26, %inserted_slice_9 : tensor<32x32x2048xf32>, tensor<32x2048x32x128xf32>) outs(%21 : tensor<32x32x128xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %32 = arith.mulf %in, %in_31 : f32
      %33 = arith.addf %out, %32 : f32
      linalg.yield %33 : f32
    } -> tensor<32x32x128xf32>
    %collapsed_27 = tensor.collapse_shape %22 [[0], [1, 2]] : tensor<32x32x128xf32> into tensor<32x4096xf32>
    %23 = linalg.matmul ins(%collapsed_27, %arg7 : tensor<32x4096xf32>, tensor<4096x4096xf32>) outs(%5 : tensor<32x4096xf32>) -> tensor<32x4096xf32>
    %mapped_28 = linalg.map { arith.addf } ins(%4, %23 : tensor<32x4096xf32>, tensor<32x4096xf32>) outs(%3 : tensor<32x4096xf32>)
    %24 = tensor.empty() : tensor<4096x50304xf32>
    %transposed = linalg.transpose ins(%arg1 : tensor<50304x4096xf32>) outs(%24 : tensor<4096x50304xf32>) permutation = [1, 0] 
    %25 = tensor.empty() : tensor<32x50304xf32>
    %26 = linalg.fill ins(%cst_4 : f32) outs(%25 : tensor<32x50304xf32>) -> tensor<32x50304xf32>
    %27 = linalg.matmul ins(%mapped_28, %transposed : tensor<32x4096xf32>, tensor<4096x50304xf32>) outs(%26 : tensor<32x50304xf32>) -> tensor<32x50304xf32>
    %28 = tensor.empty() : tensor<32x50304xi32>
    %mapped_29 = linalg.map outs(%28 : tensor<32x50304xi32>)
      (%init: i32) {
        %32 = linalg.index 1 : index
        %33 = arith.index_cast %32 : index to i64
        %34 = arith.trunci %33 : i64 to i32
        linalg.yield %34 : i32
      }
    %29 = tensor.empty() : tensor<32xf32>
    %30 = linalg.fill ins(%cst_2 : f32) outs(%29 : tensor<32xf32>) -> tensor<32xf32>
    %31 = linalg.fill ins(%c0_i32 : i32) outs(%1 : tensor<32xi32>) -> tensor<32xi32>
    %reduced_30:2 = linalg.reduce ins(%27, %mapped_29 : tensor<32x50304xf32>, tensor<32x50304xi32>) outs(%30, %31 : tensor<32xf32>, tensor<32xi32>) dimensions = [1] 
      (%in: f32, %in_31: i32, %init: f32, %init_32: i32) {
        %32 = arith.cmpf ogt, %init, %in : f32
        %33 = arith.cmpf une, %init, %init : f32
        %34 = arith.ori %32, %33 : i1
        %35 = arith.cmpf oeq, %init, %in : f32
        %36 = arith.cmpi slt, %init_32, %in_31 : i32
        %37 = arith.andi %35, %36 : i1
        %38 = arith.ori %34, %37 : i1
        %39 = arith.select %34, %init, %in : f32
        %40 = arith.select %38, %init_32, %in_31 : i32
        linalg.yield %39, %40 : f32, i32
      }
    return %reduced_30#1, %inserted_slice, %inserted_slice_9 : tensor<32xi32>, tensor<32x2048x32x128xf32>, tensor<32x2048x32x128xf32>
  }
}
