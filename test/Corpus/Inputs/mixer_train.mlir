#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d3, d2)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d2, d0)>
#map4 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map7 = affine_map<(d0, d1, d2) -> (d1, d2)>
#map8 = affine_map<(d0, d1, d2, d3) -> (d2, d3, d0)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d2, d3, d1)>
#map10 = affine_map<(d0, d1, d2, d3) -> (d0, d1)>
#map11 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
module {
  serrate.mesh @mesh <replica = 2, fsdp = 2, model = 2>
  func.func @main(
      %arg0: tensor<8x24x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{replica, fsdp}, {}, {}]>},
      %arg1: tensor<8xi32> {serrate.sharding = #serrate.sharding<@mesh, [{replica, fsdp}]>},
      %arg2: tensor<64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>},
      %arg3: tensor<24x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{fsdp}, {model}]>},
      %arg4: tensor<64x24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {fsdp}]>},
      %arg5: tensor<64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>},
      %arg6: tensor<64x128xf32> {serrate.sharding = #serrate.sharding<@mesh, [{fsdp}, {model}]>},
      %arg7: tensor<128x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {fsdp}]>},
      %arg8: tensor<64x10xf32> {serrate.sharding = #serrate.sharding<@mesh, [{fsdp}, {}]>})
      -> (
      tensor<f32> {serrate.sharding = #serrate.sharding<@mesh, []>},
      tensor<64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>},
      tensor<24x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{fsdp}, {model}]>},
      tensor<64x24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {fsdp}]>},
      tensor<64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>},
      tensor<64x128xf32> {serrate.sharding = #serrate.sharding<@mesh, [{fsdp}, {model}]>},
      tensor<128x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {fsdp}]>},
      tensor<64x10xf32> {serrate.sharding = #serrate.sharding<@mesh, [{fsdp}, {}]>}) {
    %cst = arith.constant dense<1.000000e-01> : tensor<64x10xf32>
    %cst_0 = arith.constant dense<1.000000e-01> : tensor<128x64xf32>
    %cst_1 = arith.constant dense<1.000000e-01> : tensor<64x128xf32>
    %cst_2 = arith.constant dense<1.000000e-01> : tensor<64x24xf32>
    %cst_3 = arith.constant dense<1.000000e-01> : tensor<24x64xf32>
    %cst_4 = arith.constant dense<1.000000e-01> : tensor<64xf32>
    %cst_5 = arith.constant -1.000000e+00 : f32
    %cst_6 = arith.constant dense<0xFF800000> : tensor<8xf32>
    %cst_7 = arith.constant dense<2.400000e+01> : tensor<8x64xf32>
    %cst_8 = arith.constant dense<5.000000e-01> : tensor<8x24x128xf32>
    %cst_9 = arith.constant dense<1.000000e+00> : tensor<8x24x128xf32>
    %cst_10 = arith.constant dense<0.797884583> : tensor<8x24x128xf32>
    %cst_11 = arith.constant dense<4.471500e-02> : tensor<8x24x128xf32>
    %cst_12 = arith.constant dense<3.000000e+00> : tensor<8x24x128xf32>
    %cst_13 = arith.constant dense<-5.000000e-01> : tensor<8x24x1xf32>
    %cst_14 = arith.constant dense<5.000000e-01> : tensor<8x64x64xf32>
    %cst_15 = arith.constant dense<1.000000e+00> : tensor<8x64x64xf32>
    %cst_16 = arith.constant dense<0.797884583> : tensor<8x64x64xf32>
    %cst_17 = arith.constant dense<4.471500e-02> : tensor<8x64x64xf32>
    %cst_18 = arith.constant dense<3.000000e+00> : tensor<8x64x64xf32>
    %cst_19 = arith.constant dense<9.99999974E-6> : tensor<8x24x1xf32>
    %cst_20 = arith.constant dense<6.400000e+01> : tensor<8x24x1xf32>
    %cst_21 = arith.constant 8.000000e+00 : f32
    %cst_22 = arith.constant 0xFF800000 : f32
    %cst_23 = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<8x24x64xf32>
    %mapped = linalg.map { arith.mulf } ins(%arg0, %arg0 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %1 = tensor.empty() : tensor<8x24xf32>
    %2 = linalg.fill ins(%cst_23 : f32) outs(%1 : tensor<8x24xf32>) -> tensor<8x24xf32>
    %reduced = linalg.reduce { arith.addf } ins(%mapped : tensor<8x24x64xf32>) outs(%2 : tensor<8x24xf32>) dimensions = [2] 
    %3 = tensor.empty() : tensor<8x24x1xf32>
    %broadcasted = linalg.broadcast ins(%reduced : tensor<8x24xf32>) outs(%3 : tensor<8x24x1xf32>) dimensions = [2] 
    %mapped_24 = linalg.map { arith.divf } ins(%broadcasted, %cst_20 : tensor<8x24x1xf32>, tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %mapped_25 = linalg.map { arith.addf } ins(%mapped_24, %cst_19 : tensor<8x24x1xf32>, tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %mapped_26 = linalg.map { math.rsqrt } ins(%mapped_25 : tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %collapsed = tensor.collapse_shape %mapped_26 [[0], [1, 2]] : tensor<8x24x1xf32> into tensor<8x24xf32>
    %broadcasted_27 = linalg.broadcast ins(%collapsed : tensor<8x24xf32>) outs(%0 : tensor<8x24x64xf32>) dimensions = [2] 
    %mapped_28 = linalg.map { arith.mulf } ins(%arg0, %broadcasted_27 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %4 = tensor.empty() : tensor<1x1x64xf32>
    %broadcasted_29 = linalg.broadcast ins(%arg2 : tensor<64xf32>) outs(%4 : tensor<1x1x64xf32>) dimensions = [0, 1] 
    %collapsed_30 = tensor.collapse_shape %broadcasted_29 [[0, 1, 2]] : tensor<1x1x64xf32> into tensor<64xf32>
    %broadcasted_31 = linalg.broadcast ins(%collapsed_30 : tensor<64xf32>) outs(%0 : tensor<8x24x64xf32>) dimensions = [0, 1] 
    %mapped_32 = linalg.map { arith.mulf } ins(%mapped_28, %broadcasted_31 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %5 = tensor.empty() : tensor<8x64x24xf32>
    %transposed = linalg.transpose ins(%mapped_32 : tensor<8x24x64xf32>) outs(%5 : tensor<8x64x24xf32>) permutation = [0, 2, 1] 
    %6 = tensor.empty() : tensor<8x64x64xf32>
    %7 = linalg.fill ins(%cst_23 : f32) outs(%6 : tensor<8x64x64xf32>) -> tensor<8x64x64xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%transposed, %arg3 : tensor<8x64x24xf32>, tensor<24x64xf32>) outs(%7 : tensor<8x64x64xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<8x64x64xf32>
    %mapped_33 = linalg.map { arith.mulf } ins(%8, %8 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_34 = linalg.map { arith.mulf } ins(%mapped_33, %8 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_35 = linalg.map { arith.mulf } ins(%cst_18, %mapped_33 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_36 = linalg.map { arith.mulf } ins(%cst_17, %mapped_34 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_37 = linalg.map { arith.addf } ins(%8, %mapped_36 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_38 = linalg.map { arith.mulf } ins(%cst_16, %mapped_37 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_39 = linalg.map { math.tanh } ins(%mapped_38 : tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_40 = linalg.map { arith.subf } ins(%cst_15, %mapped_39 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_41 = linalg.map { arith.addf } ins(%cst_15, %mapped_39 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_42 = linalg.map { arith.mulf } ins(%cst_14, %mapped_41 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_43 = linalg.map { arith.mulf } ins(%8, %mapped_42 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %9 = linalg.fill ins(%cst_23 : f32) outs(%5 : tensor<8x64x24xf32>) -> tensor<8x64x24xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%mapped_43, %arg4 : tensor<8x64x64xf32>, tensor<64x24xf32>) outs(%9 : tensor<8x64x24xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<8x64x24xf32>
    %transposed_44 = linalg.transpose ins(%10 : tensor<8x64x24xf32>) outs(%0 : tensor<8x24x64xf32>) permutation = [0, 2, 1] 
    %mapped_45 = linalg.map { arith.addf } ins(%arg0, %transposed_44 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %mapped_46 = linalg.map { arith.mulf } ins(%mapped_45, %mapped_45 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %reduced_47 = linalg.reduce { arith.addf } ins(%mapped_46 : tensor<8x24x64xf32>) outs(%2 : tensor<8x24xf32>) dimensions = [2] 
    %broadcasted_48 = linalg.broadcast ins(%reduced_47 : tensor<8x24xf32>) outs(%3 : tensor<8x24x1xf32>) dimensions = [2] 
    %mapped_49 = linalg.map { arith.divf } ins(%broadcasted_48, %cst_20 : tensor<8x24x1xf32>, tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %mapped_50 = linalg.map { arith.addf } ins(%mapped_49, %cst_19 : tensor<8x24x1xf32>, tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %mapped_51 = linalg.map { math.rsqrt } ins(%mapped_50 : tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %mapped_52 = linalg.map { arith.divf } ins(%mapped_51, %mapped_50 : tensor<8x24x1xf32>, tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %mapped_53 = linalg.map { arith.mulf } ins(%cst_13, %mapped_52 : tensor<8x24x1xf32>, tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %collapsed_54 = tensor.collapse_shape %mapped_51 [[0], [1, 2]] : tensor<8x24x1xf32> into tensor<8x24xf32>
    %broadcasted_55 = linalg.broadcast ins(%collapsed_54 : tensor<8x24xf32>) outs(%0 : tensor<8x24x64xf32>) dimensions = [2] 
    %mapped_56 = linalg.map { arith.mulf } ins(%mapped_45, %broadcasted_55 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %broadcasted_57 = linalg.broadcast ins(%arg5 : tensor<64xf32>) outs(%4 : tensor<1x1x64xf32>) dimensions = [0, 1] 
    %collapsed_58 = tensor.collapse_shape %broadcasted_57 [[0, 1, 2]] : tensor<1x1x64xf32> into tensor<64xf32>
    %broadcasted_59 = linalg.broadcast ins(%collapsed_58 : tensor<64xf32>) outs(%0 : tensor<8x24x64xf32>) dimensions = [0, 1] 
    %mapped_60 = linalg.map { arith.mulf } ins(%mapped_56, %broadcasted_59 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %11 = tensor.empty() : tensor<8x24x128xf32>
    %12 = linalg.fill ins(%cst_23 : f32) outs(%11 : tensor<8x24x128xf32>) -> tensor<8x24x128xf32>
    %13 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%mapped_60, %arg6 : tensor<8x24x64xf32>, tensor<64x128xf32>) outs(%12 : tensor<8x24x128xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<8x24x128xf32>
    %mapped_61 = linalg.map { arith.mulf } ins(%13, %13 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_62 = linalg.map { arith.mulf } ins(%mapped_61, %13 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_63 = linalg.map { arith.mulf } ins(%cst_12, %mapped_61 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_64 = linalg.map { arith.mulf } ins(%cst_11, %mapped_62 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_65 = linalg.map { arith.addf } ins(%13, %mapped_64 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_66 = linalg.map { arith.mulf } ins(%cst_10, %mapped_65 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_67 = linalg.map { math.tanh } ins(%mapped_66 : tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_68 = linalg.map { arith.subf } ins(%cst_9, %mapped_67 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_69 = linalg.map { arith.addf } ins(%cst_9, %mapped_67 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_70 = linalg.map { arith.mulf } ins(%cst_8, %mapped_69 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_71 = linalg.map { arith.mulf } ins(%13, %mapped_70 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %14 = linalg.fill ins(%cst_23 : f32) outs(%0 : tensor<8x24x64xf32>) -> tensor<8x24x64xf32>
    %15 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%mapped_71, %arg7 : tensor<8x24x128xf32>, tensor<128x64xf32>) outs(%14 : tensor<8x24x64xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<8x24x64xf32>
    %mapped_72 = linalg.map { arith.addf } ins(%mapped_45, %15 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %16 = tensor.empty() : tensor<8x64xf32>
    %17 = linalg.fill ins(%cst_23 : f32) outs(%16 : tensor<8x64xf32>) -> tensor<8x64xf32>
    %reduced_73 = linalg.reduce { arith.addf } ins(%mapped_72 : tensor<8x24x64xf32>) outs(%17 : tensor<8x64xf32>) dimensions = [1] 
    %mapped_74 = linalg.map { arith.divf } ins(%reduced_73, %cst_7 : tensor<8x64xf32>, tensor<8x64xf32>) outs(%16 : tensor<8x64xf32>)
    %18 = tensor.empty() : tensor<8x10xf32>
    %19 = linalg.fill ins(%cst_23 : f32) outs(%18 : tensor<8x10xf32>) -> tensor<8x10xf32>
    %20 = linalg.matmul ins(%mapped_74, %arg8 : tensor<8x64xf32>, tensor<64x10xf32>) outs(%19 : tensor<8x10xf32>) -> tensor<8x10xf32>
    %21 = tensor.empty() : tensor<8xf32>
    %22 = linalg.fill ins(%cst_22 : f32) outs(%21 : tensor<8xf32>) -> tensor<8xf32>
    %reduced_75 = linalg.reduce { arith.maximumf } ins(%20 : tensor<8x10xf32>) outs(%22 : tensor<8xf32>) dimensions = [1] 
    %mapped_76 = linalg.map { arith.maximumf } ins(%cst_6, %reduced_75 : tensor<8xf32>, tensor<8xf32>) outs(%21 : tensor<8xf32>)
    %23 = tensor.empty() : tensor<8x1xf32>
    %broadcasted_77 = linalg.broadcast ins(%mapped_76 : tensor<8xf32>) outs(%23 : tensor<8x1xf32>) dimensions = [1] 
    %collapsed_78 = tensor.collapse_shape %broadcasted_77 [[0, 1]] : tensor<8x1xf32> into tensor<8xf32>
    %broadcasted_79 = linalg.broadcast ins(%collapsed_78 : tensor<8xf32>) outs(%18 : tensor<8x10xf32>) dimensions = [1] 
    %mapped_80 = linalg.map { arith.subf } ins(%20, %broadcasted_79 : tensor<8x10xf32>, tensor<8x10xf32>) outs(%18 : tensor<8x10xf32>)
    %mapped_81 = linalg.map { math.exp } ins(%mapped_80 : tensor<8x10xf32>) outs(%18 : tensor<8x10xf32>)
    %24 = linalg.fill ins(%cst_23 : f32) outs(%21 : tensor<8xf32>) -> tensor<8xf32>
    %reduced_82 = linalg.reduce { arith.addf } ins(%mapped_81 : tensor<8x10xf32>) outs(%24 : tensor<8xf32>) dimensions = [1] 
    %broadcasted_83 = linalg.broadcast ins(%reduced_82 : tensor<8xf32>) outs(%23 : tensor<8x1xf32>) dimensions = [1] 
    %mapped_84 = linalg.map { math.log } ins(%broadcasted_83 : tensor<8x1xf32>) outs(%23 : tensor<8x1xf32>)
    %collapsed_85 = tensor.collapse_shape %mapped_84 [[0, 1]] : tensor<8x1xf32> into tensor<8xf32>
    %broadcasted_86 = linalg.broadcast ins(%collapsed_85 : tensor<8xf32>) outs(%18 : tensor<8x10xf32>) dimensions = [1] 
    %mapped_87 = linalg.map { arith.subf } ins(%mapped_80, %broadcasted_86 : tensor<8x10xf32>, tensor<8x10xf32>) outs(%18 : tensor<8x10xf32>)
    %25 = tensor.empty() : tensor<8x1xi32>
    %broadcasted_88 = linalg.broadcast ins(%arg1 : tensor<8xi32>) outs(%25 : tensor<8x1xi32>) dimensions = [1] 
    %26 = tensor.empty() : tensor<1x10xi32>
    %mapped_89 = linalg.map outs(%26 : tensor<1x10xi32>)
      (%init: i32) {
        %54 = linalg.index 1 : index
        %55 = arith.index_cast %54 : index to i64
        %56 = arith.trunci %55 : i64 to i32
        linalg.yield %56 : i32
      }
    %collapsed_90 = tensor.collapse_shape %broadcasted_88 [[0, 1]] : tensor<8x1xi32> into tensor<8xi32>
    %27 = tensor.empty() : tensor<8x10xi32>
    %broadcasted_91 = linalg.broadcast ins(%collapsed_90 : tensor<8xi32>) outs(%27 : tensor<8x10xi32>) dimensions = [1] 
    %collapsed_92 = tensor.collapse_shape %mapped_89 [[0, 1]] : tensor<1x10xi32> into tensor<10xi32>
    %broadcasted_93 = linalg.broadcast ins(%collapsed_92 : tensor<10xi32>) outs(%27 : tensor<8x10xi32>) dimensions = [0] 
    %28 = tensor.empty() : tensor<8x10xi1>
    %mapped_94 = linalg.map { arith.cmpi {predicate = 0 : i64} } ins(%broadcasted_91, %broadcasted_93 : tensor<8x10xi32>, tensor<8x10xi32>) outs(%28 : tensor<8x10xi1>)
    %mapped_95 = linalg.map { arith.uitofp } ins(%mapped_94 : tensor<8x10xi1>) outs(%18 : tensor<8x10xf32>)
    %mapped_96 = linalg.map { arith.mulf } ins(%mapped_87, %mapped_95 : tensor<8x10xf32>, tensor<8x10xf32>) outs(%18 : tensor<8x10xf32>)
    %reduced_97 = linalg.reduce { arith.addf } ins(%mapped_96 : tensor<8x10xf32>) outs(%24 : tensor<8xf32>) dimensions = [1] 
    %29 = tensor.empty() : tensor<f32>
    %30 = linalg.fill ins(%cst_23 : f32) outs(%29 : tensor<f32>) -> tensor<f32>
    %reduced_98 = linalg.reduce { arith.addf } ins(%reduced_97 : tensor<8xf32>) outs(%30 : tensor<f32>) dimensions = [0] 
    %mapped_99 = linalg.map ins(%reduced_98 : tensor<f32>) outs(%29 : tensor<f32>)
      (%in: f32, %init: f32) {
        %54 = arith.divf %in, %cst_21 : f32
        linalg.yield %54 : f32
      }
    %mapped_100 = linalg.map { arith.negf } ins(%mapped_99 : tensor<f32>) outs(%29 : tensor<f32>)
    %mapped_101 = linalg.map outs(%29 : tensor<f32>)
      (%init: f32) {
        linalg.yield %cst_5 : f32
      }
    %mapped_102 = linalg.map ins(%mapped_101 : tensor<f32>) outs(%29 : tensor<f32>)
      (%in: f32, %init: f32) {
        %54 = arith.divf %in, %cst_21 : f32
        linalg.yield %54 : f32
      }
    %broadcasted_103 = linalg.broadcast ins(%mapped_102 : tensor<f32>) outs(%18 : tensor<8x10xf32>) dimensions = [0, 1] 
    %mapped_104 = linalg.map { arith.mulf } ins(%broadcasted_103, %mapped_95 : tensor<8x10xf32>, tensor<8x10xf32>) outs(%18 : tensor<8x10xf32>)
    %mapped_105 = linalg.map { arith.negf } ins(%mapped_104 : tensor<8x10xf32>) outs(%18 : tensor<8x10xf32>)
    %reduced_106 = linalg.reduce { arith.addf } ins(%mapped_105 : tensor<8x10xf32>) outs(%24 : tensor<8xf32>) dimensions = [1] 
    %expanded = tensor.expand_shape %reduced_106 [[0, 1]] output_shape [8, 1] : tensor<8xf32> into tensor<8x1xf32>
    %mapped_107 = linalg.map { arith.divf } ins(%expanded, %broadcasted_83 : tensor<8x1xf32>, tensor<8x1xf32>) outs(%23 : tensor<8x1xf32>)
    %reduced_108 = linalg.reduce { arith.addf } ins(%mapped_107 : tensor<8x1xf32>) outs(%24 : tensor<8xf32>) dimensions = [1] 
    %broadcasted_109 = linalg.broadcast ins(%reduced_108 : tensor<8xf32>) outs(%18 : tensor<8x10xf32>) dimensions = [1] 
    %mapped_110 = linalg.map { arith.mulf } ins(%broadcasted_109, %mapped_81 : tensor<8x10xf32>, tensor<8x10xf32>) outs(%18 : tensor<8x10xf32>)
    %mapped_111 = linalg.map { arith.addf } ins(%mapped_104, %mapped_110 : tensor<8x10xf32>, tensor<8x10xf32>) outs(%18 : tensor<8x10xf32>)
    %31 = tensor.empty() : tensor<10x64xf32>
    %32 = linalg.fill ins(%cst_23 : f32) outs(%31 : tensor<10x64xf32>) -> tensor<10x64xf32>
    %33 = linalg.generic {indexing_maps = [#map3, #map4, #map5], iterator_types = ["parallel", "parallel", "reduction"]} ins(%mapped_111, %mapped_74 : tensor<8x10xf32>, tensor<8x64xf32>) outs(%32 : tensor<10x64xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<10x64xf32>
    %34 = tensor.empty() : tensor<64x10xf32>
    %transposed_112 = linalg.transpose ins(%33 : tensor<10x64xf32>) outs(%34 : tensor<64x10xf32>) permutation = [1, 0] 
    %35 = linalg.generic {indexing_maps = [#map6, #map7, #map5], iterator_types = ["parallel", "parallel", "reduction"]} ins(%mapped_111, %arg8 : tensor<8x10xf32>, tensor<64x10xf32>) outs(%17 : tensor<8x64xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<8x64xf32>
    %mapped_113 = linalg.map { arith.divf } ins(%35, %cst_7 : tensor<8x64xf32>, tensor<8x64xf32>) outs(%16 : tensor<8x64xf32>)
    %broadcasted_114 = linalg.broadcast ins(%mapped_113 : tensor<8x64xf32>) outs(%0 : tensor<8x24x64xf32>) dimensions = [1] 
    %36 = tensor.empty() : tensor<64x128xf32>
    %37 = linalg.fill ins(%cst_23 : f32) outs(%36 : tensor<64x128xf32>) -> tensor<64x128xf32>
    %38 = linalg.generic {indexing_maps = [#map8, #map9, #map10], iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%broadcasted_114, %mapped_71 : tensor<8x24x64xf32>, tensor<8x24x128xf32>) outs(%37 : tensor<64x128xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<64x128xf32>
    %39 = tensor.empty() : tensor<128x64xf32>
    %transposed_115 = linalg.transpose ins(%38 : tensor<64x128xf32>) outs(%39 : tensor<128x64xf32>) permutation = [1, 0] 
    %40 = linalg.generic {indexing_maps = [#map, #map11, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%broadcasted_114, %arg7 : tensor<8x24x64xf32>, tensor<128x64xf32>) outs(%12 : tensor<8x24x128xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<8x24x128xf32>
    %mapped_116 = linalg.map { arith.mulf } ins(%13, %40 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_117 = linalg.map { arith.mulf } ins(%40, %mapped_70 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_118 = linalg.map { arith.mulf } ins(%cst_8, %mapped_116 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_119 = linalg.map { arith.mulf } ins(%mapped_118, %mapped_68 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_120 = linalg.map { arith.mulf } ins(%mapped_119, %mapped_67 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_121 = linalg.map { arith.addf } ins(%mapped_119, %mapped_120 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_122 = linalg.map { arith.mulf } ins(%cst_10, %mapped_121 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_123 = linalg.map { arith.addf } ins(%mapped_117, %mapped_122 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_124 = linalg.map { arith.mulf } ins(%cst_11, %mapped_122 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_125 = linalg.map { arith.mulf } ins(%mapped_124, %mapped_63 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %mapped_126 = linalg.map { arith.addf } ins(%mapped_123, %mapped_125 : tensor<8x24x128xf32>, tensor<8x24x128xf32>) outs(%11 : tensor<8x24x128xf32>)
    %41 = linalg.fill ins(%cst_23 : f32) outs(%39 : tensor<128x64xf32>) -> tensor<128x64xf32>
    %42 = linalg.generic {indexing_maps = [#map8, #map9, #map10], iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%mapped_126, %mapped_60 : tensor<8x24x128xf32>, tensor<8x24x64xf32>) outs(%41 : tensor<128x64xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<128x64xf32>
    %transposed_127 = linalg.transpose ins(%42 : tensor<128x64xf32>) outs(%36 : tensor<64x128xf32>) permutation = [1, 0] 
    %43 = linalg.generic {indexing_maps = [#map, #map11, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%mapped_126, %arg6 : tensor<8x24x128xf32>, tensor<64x128xf32>) outs(%14 : tensor<8x24x64xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<8x24x64xf32>
    %mapped_128 = linalg.map { arith.mulf } ins(%mapped_56, %43 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %44 = tensor.empty() : tensor<64xf32>
    %45 = linalg.fill ins(%cst_23 : f32) outs(%44 : tensor<64xf32>) -> tensor<64xf32>
    %reduced_129 = linalg.reduce { arith.addf } ins(%mapped_128 : tensor<8x24x64xf32>) outs(%45 : tensor<64xf32>) dimensions = [0, 1] 
    %expanded_130 = tensor.expand_shape %reduced_129 [[0, 1, 2]] output_shape [1, 1, 64] : tensor<64xf32> into tensor<1x1x64xf32>
    %mapped_131 = linalg.map { arith.mulf } ins(%43, %broadcasted_59 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %reduced_132 = linalg.reduce { arith.addf } ins(%expanded_130 : tensor<1x1x64xf32>) outs(%45 : tensor<64xf32>) dimensions = [0, 1] 
    %mapped_133 = linalg.map { arith.mulf } ins(%mapped_45, %mapped_131 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %reduced_134 = linalg.reduce { arith.addf } ins(%mapped_133 : tensor<8x24x64xf32>) outs(%2 : tensor<8x24xf32>) dimensions = [2] 
    %expanded_135 = tensor.expand_shape %reduced_134 [[0], [1, 2]] output_shape [8, 24, 1] : tensor<8x24xf32> into tensor<8x24x1xf32>
    %mapped_136 = linalg.map { arith.mulf } ins(%mapped_131, %broadcasted_55 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %mapped_137 = linalg.map { arith.addf } ins(%broadcasted_114, %mapped_136 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %mapped_138 = linalg.map { arith.mulf } ins(%expanded_135, %mapped_53 : tensor<8x24x1xf32>, tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %mapped_139 = linalg.map { arith.divf } ins(%mapped_138, %cst_20 : tensor<8x24x1xf32>, tensor<8x24x1xf32>) outs(%3 : tensor<8x24x1xf32>)
    %reduced_140 = linalg.reduce { arith.addf } ins(%mapped_139 : tensor<8x24x1xf32>) outs(%2 : tensor<8x24xf32>) dimensions = [2] 
    %broadcasted_141 = linalg.broadcast ins(%reduced_140 : tensor<8x24xf32>) outs(%0 : tensor<8x24x64xf32>) dimensions = [2] 
    %mapped_142 = linalg.map { arith.mulf } ins(%mapped_45, %broadcasted_141 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %mapped_143 = linalg.map { arith.addf } ins(%mapped_137, %mapped_142 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %mapped_144 = linalg.map { arith.mulf } ins(%broadcasted_141, %mapped_45 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %mapped_145 = linalg.map { arith.addf } ins(%mapped_143, %mapped_144 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %transposed_146 = linalg.transpose ins(%mapped_145 : tensor<8x24x64xf32>) outs(%5 : tensor<8x64x24xf32>) permutation = [0, 2, 1] 
    %46 = tensor.empty() : tensor<24x64xf32>
    %47 = linalg.fill ins(%cst_23 : f32) outs(%46 : tensor<24x64xf32>) -> tensor<24x64xf32>
    %48 = linalg.generic {indexing_maps = [#map8, #map9, #map10], iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%transposed_146, %mapped_43 : tensor<8x64x24xf32>, tensor<8x64x64xf32>) outs(%47 : tensor<24x64xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<24x64xf32>
    %49 = tensor.empty() : tensor<64x24xf32>
    %transposed_147 = linalg.transpose ins(%48 : tensor<24x64xf32>) outs(%49 : tensor<64x24xf32>) permutation = [1, 0] 
    %50 = linalg.generic {indexing_maps = [#map, #map11, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%transposed_146, %arg4 : tensor<8x64x24xf32>, tensor<64x24xf32>) outs(%7 : tensor<8x64x64xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<8x64x64xf32>
    %mapped_148 = linalg.map { arith.mulf } ins(%8, %50 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_149 = linalg.map { arith.mulf } ins(%50, %mapped_42 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_150 = linalg.map { arith.mulf } ins(%cst_14, %mapped_148 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_151 = linalg.map { arith.mulf } ins(%mapped_150, %mapped_40 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_152 = linalg.map { arith.mulf } ins(%mapped_151, %mapped_39 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_153 = linalg.map { arith.addf } ins(%mapped_151, %mapped_152 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_154 = linalg.map { arith.mulf } ins(%cst_16, %mapped_153 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_155 = linalg.map { arith.addf } ins(%mapped_149, %mapped_154 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_156 = linalg.map { arith.mulf } ins(%cst_17, %mapped_154 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_157 = linalg.map { arith.mulf } ins(%mapped_156, %mapped_35 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %mapped_158 = linalg.map { arith.addf } ins(%mapped_155, %mapped_157 : tensor<8x64x64xf32>, tensor<8x64x64xf32>) outs(%6 : tensor<8x64x64xf32>)
    %51 = linalg.fill ins(%cst_23 : f32) outs(%49 : tensor<64x24xf32>) -> tensor<64x24xf32>
    %52 = linalg.generic {indexing_maps = [#map8, #map9, #map10], iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%mapped_158, %transposed : tensor<8x64x64xf32>, tensor<8x64x24xf32>) outs(%51 : tensor<64x24xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<64x24xf32>
    %transposed_159 = linalg.transpose ins(%52 : tensor<64x24xf32>) outs(%46 : tensor<24x64xf32>) permutation = [1, 0] 
    %53 = linalg.generic {indexing_maps = [#map, #map11, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%mapped_158, %arg3 : tensor<8x64x64xf32>, tensor<24x64xf32>) outs(%9 : tensor<8x64x24xf32>) {
    ^bb0(%in: f32, %in_179: f32, %out: f32):
      %54 = arith.mulf %in, %in_179 : f32
      %55 = arith.addf %out, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<8x64x24xf32>
    %transposed_160 = linalg.transpose ins(%53 : tensor<8x64x24xf32>) outs(%0 : tensor<8x24x64xf32>) permutation = [0, 2, 1] 
    %mapped_161 = linalg.map { arith.mulf } ins(%mapped_28, %transposed_160 : tensor<8x24x64xf32>, tensor<8x24x64xf32>) outs(%0 : tensor<8x24x64xf32>)
    %reduced_162 = linalg.reduce { arith.addf } ins(%mapped_161 : tensor<8x24x64xf32>) outs(%45 : tensor<64xf32>) dimensions = [0, 1] 
    %expanded_163 = tensor.expand_shape %reduced_162 [[0, 1, 2]] output_shape [1, 1, 64] : tensor<64xf32> into tensor<1x1x64xf32>
    %reduced_164 = linalg.reduce { arith.addf } ins(%expanded_163 : tensor<1x1x64xf32>) outs(%45 : tensor<64xf32>) dimensions = [0, 1] 
    %mapped_165 = linalg.map { arith.mulf } ins(%cst_4, %reduced_164 : tensor<64xf32>, tensor<64xf32>) outs(%44 : tensor<64xf32>)
    %mapped_166 = linalg.map { arith.subf } ins(%arg2, %mapped_165 : tensor<64xf32>, tensor<64xf32>) outs(%44 : tensor<64xf32>)
    %mapped_167 = linalg.map { arith.mulf } ins(%cst_3, %transposed_159 : tensor<24x64xf32>, tensor<24x64xf32>) outs(%46 : tensor<24x64xf32>)
    %mapped_168 = linalg.map { arith.subf } ins(%arg3, %mapped_167 : tensor<24x64xf32>, tensor<24x64xf32>) outs(%46 : tensor<24x64xf32>)
    %mapped_169 = linalg.map { arith.mulf } ins(%cst_2, %transposed_147 : tensor<64x24xf32>, tensor<64x24xf32>) outs(%49 : tensor<64x24xf32>)
    %mapped_170 = linalg.map { arith.subf } ins(%arg4, %mapped_169 : tensor<64x24xf32>, tensor<64x24xf32>) outs(%49 : tensor<64x24xf32>)
    %mapped_171 = linalg.map { arith.mulf } ins(%cst_4, %reduced_132 : tensor<64xf32>, tensor<64xf32>) outs(%44 : tensor<64xf32>)
    %mapped_172 = linalg.map { arith.subf } ins(%arg5, %mapped_171 : tensor<64xf32>, tensor<64xf32>) outs(%44 : tensor<64xf32>)
    %mapped_173 = linalg.map { arith.mulf } ins(%cst_1, %transposed_127 : tensor<64x128xf32>, tensor<64x128xf32>) outs(%36 : tensor<64x128xf32>)
    %mapped_174 = linalg.map { arith.subf } ins(%arg6, %mapped_173 : tensor<64x128xf32>, tensor<64x128xf32>) outs(%36 : tensor<64x128xf32>)
    %mapped_175 = linalg.map { arith.mulf } ins(%cst_0, %transposed_115 : tensor<128x64xf32>, tensor<128x64xf32>) outs(%39 : tensor<128x64xf32>)
    %mapped_176 = linalg.map { arith.subf } ins(%arg7, %mapped_175 : tensor<128x64xf32>, tensor<128x64xf32>) outs(%39 : tensor<128x64xf32>)
    %mapped_177 = linalg.map { arith.mulf } ins(%cst, %transposed_112 : tensor<64x10xf32>, tensor<64x10xf32>) outs(%34 : tensor<64x10xf32>)
    %mapped_178 = linalg.map { arith.subf } ins(%arg8, %mapped_177 : tensor<64x10xf32>, tensor<64x10xf32>) outs(%34 : tensor<64x10xf32>)
    return %mapped_100, %mapped_166, %mapped_168, %mapped_170, %mapped_172, %mapped_174, %mapped_176, %mapped_178 : tensor<f32>, tensor<64xf32>, tensor<24x64xf32>, tensor<64x24xf32>, tensor<64xf32>, tensor<64x128xf32>, tensor<128x64xf32>, tensor<64x10xf32>
  }
}
