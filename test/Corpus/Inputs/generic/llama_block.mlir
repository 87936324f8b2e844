#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map2 = affine_map<(d0, d1, d2) -> ()>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map4 = affine_map<(d0, d1, d2) -> (d2)>
#map5 = affine_map<(d0, d1, d2) -> (0, 0, d2)>
#map6 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>
#map7 = affine_map<(d0, d1, d2, d3) -> (d3, d2)>
#map8 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d0, d2, d1, d3)>
#map10 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map11 = affine_map<(d0) -> (d0)>
#map12 = affine_map<(d0) -> ()>
#map13 = affine_map<(d0, d1) -> (d0)>
#map14 = affine_map<(d0, d1) -> (d0, d1)>
#map15 = affine_map<(d0, d1) -> (d1)>
#map16 = affine_map<(d0, d1) -> (d0, 0)>
#map17 = affine_map<(d0, d1) -> (0, d1)>
#map18 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map19 = affine_map<(d0, d1, d2, d3) -> (0, 0, d2, d3)>
#map20 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d3, d4)>
#map21 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map22 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3, d2)>
#map23 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d4)>
#map24 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d4, d3)>
#map25 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3)>
#map26 = affine_map<(d0, d1, d2, d3) -> ()>
#map27 = affine_map<() -> ()>
#map28 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  serrate.mesh @mesh <data = 2, model = 4>
  func.func @main(
      %arg0: tensor<4x24x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}, {}]>},
      %arg1: tensor<64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>},
      %arg2: tensor<64x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg3: tensor<64x32xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg4: tensor<64x32xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg5: tensor<64x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}]>},
      %arg6: tensor<64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>},
      %arg7: tensor<64x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg8: tensor<64x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
      %arg9: tensor<256x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}]>})
      -> (
      tensor<4x24x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}, {}]>}) {
    %c4 = arith.constant 4 : index
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant -1.000000e+09 : f32
    %cst_1 = arith.constant 0.000000e+00 : f32
    %cst_2 = arith.constant dense<1.000000e+00> : tensor<f32>
    %cst_3 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_4 = arith.constant dense<2.82842708> : tensor<f32>
    %cst_5 = arith.constant dense<1.000000e+04> : tensor<f32>
    %cst_6 = arith.constant dense<4.000000e+00> : tensor<f32>
    %cst_7 = arith.constant dense<9.99999974E-6> : tensor<f32>
    %cst_8 = arith.constant dense<6.400000e+01> : tensor<f32>
    %0 = tensor.empty() : tensor<4x24x64xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %arg0 : tensor<4x24x64xf32>, tensor<4x24x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x64xf32>
    %2 = tensor.empty() : tensor<4x24xf32>
    %3 = linalg.fill ins(%cst_1 : f32) outs(%2 : tensor<4x24xf32>) -> tensor<4x24xf32>
    %4 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%1 : tensor<4x24x64xf32>) outs(%3 : tensor<4x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = arith.addf %out, %in : f32
      linalg.yield %143 : f32
    } -> tensor<4x24xf32>
    %5 = tensor.empty() : tensor<4x24x1xf32>
    %6 = linalg.generic {indexing_maps = [#map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%4 : tensor<4x24xf32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x1xf32>
    %7 = linalg.generic {indexing_maps = [#map2, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_8 : tensor<f32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x1xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6, %7 : tensor<4x24x1xf32>, tensor<4x24x1xf32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.divf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x1xf32>
    %9 = linalg.generic {indexing_maps = [#map2, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_7 : tensor<f32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x1xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%8, %9 : tensor<4x24x1xf32>, tensor<4x24x1xf32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.addf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x1xf32>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10 : tensor<4x24x1xf32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = math.rsqrt %in : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x1xf32>
    %12 = linalg.generic {indexing_maps = [#map3, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%11 : tensor<4x24x1xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x64xf32>
    %13 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %12 : tensor<4x24x64xf32>, tensor<4x24x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x64xf32>
    %14 = tensor.empty() : tensor<1x1x64xf32>
    %15 = linalg.generic {indexing_maps = [#map4, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg1 : tensor<64xf32>) outs(%14 : tensor<1x1x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x1x64xf32>
    %16 = linalg.generic {indexing_maps = [#map5, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15 : tensor<1x1x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x64xf32>
    %17 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%13, %16 : tensor<4x24x64xf32>, tensor<4x24x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x64xf32>
    %18 = linalg.fill ins(%cst_1 : f32) outs(%0 : tensor<4x24x64xf32>) -> tensor<4x24x64xf32>
    %19 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%17, %arg2 : tensor<4x24x64xf32>, tensor<64x64xf32>) outs(%18 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      %144 = arith.addf %out, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<4x24x64xf32>
    %expanded = tensor.expand_shape %19 [[0], [1], [2, 3]] output_shape [4, 24, 8, 8] : tensor<4x24x64xf32> into tensor<4x24x8x8xf32>
    %20 = tensor.empty() : tensor<4x8x24x8xf32>
    %21 = linalg.generic {indexing_maps = [#map9, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded : tensor<4x24x8x8xf32>) outs(%20 : tensor<4x8x24x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24x8xf32>
    %22 = tensor.empty() : tensor<4xf32>
    %23 = linalg.generic {indexing_maps = [#map11], iterator_types = ["parallel"]} outs(%22 : tensor<4xf32>) {
    ^bb0(%out: f32):
      %143 = linalg.index 0 : index
      %144 = arith.index_cast %143 : index to i32
      %145 = arith.sitofp %144 : i32 to f32
      linalg.yield %145 : f32
    } -> tensor<4xf32>
    %24 = linalg.generic {indexing_maps = [#map11, #map11], iterator_types = ["parallel"]} ins(%23 : tensor<4xf32>) outs(%22 : tensor<4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = arith.negf %in : f32
      linalg.yield %143 : f32
    } -> tensor<4xf32>
    %25 = linalg.generic {indexing_maps = [#map12, #map11], iterator_types = ["parallel"]} ins(%cst_6 : tensor<f32>) outs(%22 : tensor<4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4xf32>
    %26 = linalg.generic {indexing_maps = [#map11, #map11, #map11], iterator_types = ["parallel"]} ins(%24, %25 : tensor<4xf32>, tensor<4xf32>) outs(%22 : tensor<4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.divf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4xf32>
    %27 = linalg.generic {indexing_maps = [#map12, #map11], iterator_types = ["parallel"]} ins(%cst_5 : tensor<f32>) outs(%22 : tensor<4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4xf32>
    %28 = linalg.generic {indexing_maps = [#map11, #map11, #map11], iterator_types = ["parallel"]} ins(%27, %26 : tensor<4xf32>, tensor<4xf32>) outs(%22 : tensor<4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = math.powf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4xf32>
    %29 = tensor.empty() : tensor<24xf32>
    %30 = linalg.generic {indexing_maps = [#map11], iterator_types = ["parallel"]} outs(%29 : tensor<24xf32>) {
    ^bb0(%out: f32):
      %143 = linalg.index 0 : index
      %144 = arith.index_cast %143 : index to i32
      %145 = arith.sitofp %144 : i32 to f32
      linalg.yield %145 : f32
    } -> tensor<24xf32>
    %31 = tensor.empty() : tensor<24x1xf32>
    %32 = linalg.generic {indexing_maps = [#map13, #map14], iterator_types = ["parallel", "parallel"]} ins(%30 : tensor<24xf32>) outs(%31 : tensor<24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<24x1xf32>
    %33 = tensor.empty() : tensor<1x4xf32>
    %34 = linalg.generic {indexing_maps = [#map15, #map14], iterator_types = ["parallel", "parallel"]} ins(%28 : tensor<4xf32>) outs(%33 : tensor<1x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x4xf32>
    %35 = tensor.empty() : tensor<24x4xf32>
    %36 = linalg.generic {indexing_maps = [#map16, #map14], iterator_types = ["parallel", "parallel"]} ins(%32 : tensor<24x1xf32>) outs(%35 : tensor<24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<24x4xf32>
    %37 = linalg.generic {indexing_maps = [#map17, #map14], iterator_types = ["parallel", "parallel"]} ins(%34 : tensor<1x4xf32>) outs(%35 : tensor<24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<24x4xf32>
    %38 = linalg.generic {indexing_maps = [#map14, #map14, #map14], iterator_types = ["parallel", "parallel"]} ins(%36, %37 : tensor<24x4xf32>, tensor<24x4xf32>) outs(%35 : tensor<24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<24x4xf32>
    %39 = linalg.generic {indexing_maps = [#map14, #map14], iterator_types = ["parallel", "parallel"]} ins(%38 : tensor<24x4xf32>) outs(%35 : tensor<24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = math.cos %in : f32
      linalg.yield %143 : f32
    } -> tensor<24x4xf32>
    %40 = linalg.generic {indexing_maps = [#map14, #map14], iterator_types = ["parallel", "parallel"]} ins(%38 : tensor<24x4xf32>) outs(%35 : tensor<24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = math.sin %in : f32
      linalg.yield %143 : f32
    } -> tensor<24x4xf32>
    %extracted_slice = tensor.extract_slice %21[0, 0, 0, 0] [4, 8, 24, 4] [1, 1, 1, 1] : tensor<4x8x24x8xf32> to tensor<4x8x24x4xf32>
    %extracted_slice_9 = tensor.extract_slice %21[0, 0, 0, 4] [4, 8, 24, 4] [1, 1, 1, 1] : tensor<4x8x24x8xf32> to tensor<4x8x24x4xf32>
    %41 = tensor.empty() : tensor<1x1x24x4xf32>
    %42 = linalg.generic {indexing_maps = [#map18, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%39 : tensor<24x4xf32>) outs(%41 : tensor<1x1x24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x1x24x4xf32>
    %43 = tensor.empty() : tensor<4x8x24x4xf32>
    %44 = linalg.generic {indexing_maps = [#map19, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%42 : tensor<1x1x24x4xf32>) outs(%43 : tensor<4x8x24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24x4xf32>
    %45 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice, %44 : tensor<4x8x24x4xf32>, tensor<4x8x24x4xf32>) outs(%43 : tensor<4x8x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x4xf32>
    %46 = linalg.generic {indexing_maps = [#map18, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%40 : tensor<24x4xf32>) outs(%41 : tensor<1x1x24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x1x24x4xf32>
    %47 = linalg.generic {indexing_maps = [#map19, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%46 : tensor<1x1x24x4xf32>) outs(%43 : tensor<4x8x24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24x4xf32>
    %48 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_9, %47 : tensor<4x8x24x4xf32>, tensor<4x8x24x4xf32>) outs(%43 : tensor<4x8x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x4xf32>
    %49 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%45, %48 : tensor<4x8x24x4xf32>, tensor<4x8x24x4xf32>) outs(%43 : tensor<4x8x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.subf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x4xf32>
    %50 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_9, %44 : tensor<4x8x24x4xf32>, tensor<4x8x24x4xf32>) outs(%43 : tensor<4x8x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x4xf32>
    %51 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice, %47 : tensor<4x8x24x4xf32>, tensor<4x8x24x4xf32>) outs(%43 : tensor<4x8x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x4xf32>
    %52 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%50, %51 : tensor<4x8x24x4xf32>, tensor<4x8x24x4xf32>) outs(%43 : tensor<4x8x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.addf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x4xf32>
    %53 = linalg.generic {indexing_maps = [#map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%20 : tensor<4x8x24x8xf32>) {
    ^bb0(%out: f32):
      %143 = linalg.index 0 : index
      %144 = linalg.index 1 : index
      %145 = linalg.index 2 : index
      %146 = linalg.index 3 : index
      %147 = arith.cmpi ult, %146, %c4 : index
      %148 = scf.if %147 -> (f32) {
        %extracted = tensor.extract %49[%143, %144, %145, %146] : tensor<4x8x24x4xf32>
        scf.yield %extracted : f32
      } else {
        %149 = arith.subi %146, %c4 : index
        %extracted = tensor.extract %52[%143, %144, %145, %149] : tensor<4x8x24x4xf32>
        scf.yield %extracted : f32
      }
      linalg.yield %148 : f32
    } -> tensor<4x8x24x8xf32>
    %54 = tensor.empty() : tensor<4x24x32xf32>
    %55 = linalg.fill ins(%cst_1 : f32) outs(%54 : tensor<4x24x32xf32>) -> tensor<4x24x32xf32>
    %56 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%17, %arg3 : tensor<4x24x64xf32>, tensor<64x32xf32>) outs(%55 : tensor<4x24x32xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      %144 = arith.addf %out, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<4x24x32xf32>
    %expanded_10 = tensor.expand_shape %56 [[0], [1], [2, 3]] output_shape [4, 24, 4, 8] : tensor<4x24x32xf32> into tensor<4x24x4x8xf32>
    %57 = tensor.empty() : tensor<4x4x24x8xf32>
    %58 = linalg.generic {indexing_maps = [#map9, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_10 : tensor<4x24x4x8xf32>) outs(%57 : tensor<4x4x24x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x4x24x8xf32>
    %extracted_slice_11 = tensor.extract_slice %58[0, 0, 0, 0] [4, 4, 24, 4] [1, 1, 1, 1] : tensor<4x4x24x8xf32> to tensor<4x4x24x4xf32>
    %extracted_slice_12 = tensor.extract_slice %58[0, 0, 0, 4] [4, 4, 24, 4] [1, 1, 1, 1] : tensor<4x4x24x8xf32> to tensor<4x4x24x4xf32>
    %59 = tensor.empty() : tensor<4x4x24x4xf32>
    %60 = linalg.generic {indexing_maps = [#map19, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%42 : tensor<1x1x24x4xf32>) outs(%59 : tensor<4x4x24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x4x24x4xf32>
    %61 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_11, %60 : tensor<4x4x24x4xf32>, tensor<4x4x24x4xf32>) outs(%59 : tensor<4x4x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x4x24x4xf32>
    %62 = linalg.generic {indexing_maps = [#map19, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%46 : tensor<1x1x24x4xf32>) outs(%59 : tensor<4x4x24x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x4x24x4xf32>
    %63 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_12, %62 : tensor<4x4x24x4xf32>, tensor<4x4x24x4xf32>) outs(%59 : tensor<4x4x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x4x24x4xf32>
    %64 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%61, %63 : tensor<4x4x24x4xf32>, tensor<4x4x24x4xf32>) outs(%59 : tensor<4x4x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.subf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x4x24x4xf32>
    %65 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_12, %60 : tensor<4x4x24x4xf32>, tensor<4x4x24x4xf32>) outs(%59 : tensor<4x4x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x4x24x4xf32>
    %66 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_11, %62 : tensor<4x4x24x4xf32>, tensor<4x4x24x4xf32>) outs(%59 : tensor<4x4x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x4x24x4xf32>
    %67 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%65, %66 : tensor<4x4x24x4xf32>, tensor<4x4x24x4xf32>) outs(%59 : tensor<4x4x24x4xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.addf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x4x24x4xf32>
    %68 = linalg.generic {indexing_maps = [#map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%57 : tensor<4x4x24x8xf32>) {
    ^bb0(%out: f32):
      %143 = linalg.index 0 : index
      %144 = linalg.index 1 : index
      %145 = linalg.index 2 : index
      %146 = linalg.index 3 : index
      %147 = arith.cmpi ult, %146, %c4 : index
      %148 = scf.if %147 -> (f32) {
        %extracted = tensor.extract %64[%143, %144, %145, %146] : tensor<4x4x24x4xf32>
        scf.yield %extracted : f32
      } else {
        %149 = arith.subi %146, %c4 : index
        %extracted = tensor.extract %67[%143, %144, %145, %149] : tensor<4x4x24x4xf32>
        scf.yield %extracted : f32
      }
      linalg.yield %148 : f32
    } -> tensor<4x4x24x8xf32>
    %69 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%17, %arg4 : tensor<4x24x64xf32>, tensor<64x32xf32>) outs(%55 : tensor<4x24x32xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      %144 = arith.addf %out, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<4x24x32xf32>
    %expanded_13 = tensor.expand_shape %69 [[0], [1], [2, 3]] output_shape [4, 24, 4, 8] : tensor<4x24x32xf32> into tensor<4x24x4x8xf32>
    %70 = linalg.generic {indexing_maps = [#map9, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_13 : tensor<4x24x4x8xf32>) outs(%57 : tensor<4x4x24x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x4x24x8xf32>
    %71 = tensor.empty() : tensor<4x4x2x24x8xf32>
    %72 = linalg.generic {indexing_maps = [#map20, #map21], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%68 : tensor<4x4x24x8xf32>) outs(%71 : tensor<4x4x2x24x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x4x2x24x8xf32>
    %collapsed = tensor.collapse_shape %72 [[0], [1, 2], [3], [4]] : tensor<4x4x2x24x8xf32> into tensor<4x8x24x8xf32>
    %73 = linalg.generic {indexing_maps = [#map20, #map21], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%70 : tensor<4x4x24x8xf32>) outs(%71 : tensor<4x4x2x24x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x4x2x24x8xf32>
    %collapsed_14 = tensor.collapse_shape %73 [[0], [1, 2], [3], [4]] : tensor<4x4x2x24x8xf32> into tensor<4x8x24x8xf32>
    %74 = tensor.empty() : tensor<4x8x8x24xf32>
    %75 = linalg.generic {indexing_maps = [#map22, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%collapsed : tensor<4x8x24x8xf32>) outs(%74 : tensor<4x8x8x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x8x24xf32>
    %76 = tensor.empty() : tensor<4x8x24x24xf32>
    %77 = linalg.fill ins(%cst_1 : f32) outs(%76 : tensor<4x8x24x24xf32>) -> tensor<4x8x24x24xf32>
    %78 = linalg.generic {indexing_maps = [#map23, #map24, #map25], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%53, %75 : tensor<4x8x24x8xf32>, tensor<4x8x8x24xf32>) outs(%77 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      %144 = arith.addf %out, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<4x8x24x24xf32>
    %79 = linalg.generic {indexing_maps = [#map26, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_4 : tensor<f32>) outs(%76 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24x24xf32>
    %80 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%78, %79 : tensor<4x8x24x24xf32>, tensor<4x8x24x24xf32>) outs(%76 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.divf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x24xf32>
    %81 = tensor.empty() : tensor<24xi32>
    %82 = linalg.generic {indexing_maps = [#map11], iterator_types = ["parallel"]} outs(%81 : tensor<24xi32>) {
    ^bb0(%out: i32):
      %143 = linalg.index 0 : index
      %144 = arith.index_cast %143 : index to i32
      linalg.yield %144 : i32
    } -> tensor<24xi32>
    %83 = tensor.empty() : tensor<24x1xi32>
    %84 = linalg.generic {indexing_maps = [#map13, #map14], iterator_types = ["parallel", "parallel"]} ins(%82 : tensor<24xi32>) outs(%83 : tensor<24x1xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<24x1xi32>
    %85 = tensor.empty() : tensor<1x24xi32>
    %86 = linalg.generic {indexing_maps = [#map15, #map14], iterator_types = ["parallel", "parallel"]} ins(%82 : tensor<24xi32>) outs(%85 : tensor<1x24xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<1x24xi32>
    %87 = tensor.empty() : tensor<24x24xi32>
    %88 = linalg.generic {indexing_maps = [#map16, #map14], iterator_types = ["parallel", "parallel"]} ins(%84 : tensor<24x1xi32>) outs(%87 : tensor<24x24xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<24x24xi32>
    %89 = linalg.generic {indexing_maps = [#map17, #map14], iterator_types = ["parallel", "parallel"]} ins(%86 : tensor<1x24xi32>) outs(%87 : tensor<24x24xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<24x24xi32>
    %90 = tensor.empty() : tensor<24x24xi1>
    %91 = linalg.generic {indexing_maps = [#map14, #map14, #map14], iterator_types = ["parallel", "parallel"]} ins(%88, %89 : tensor<24x24xi32>, tensor<24x24xi32>) outs(%90 : tensor<24x24xi1>) {
    ^bb0(%in: i32, %in_16: i32, %out: i1):
      %143 = arith.cmpi sge, %in, %in_16 : i32
      linalg.yield %143 : i1
    } -> tensor<24x24xi1>
    %92 = tensor.empty() : tensor<f32>
    %93 = linalg.generic {indexing_maps = [#map27], iterator_types = []} outs(%92 : tensor<f32>) {
    ^bb0(%out: f32):
      linalg.yield %cst_0 : f32
    } -> tensor<f32>
    %94 = tensor.empty() : tensor<4x8x24x24xi1>
    %95 = linalg.generic {indexing_maps = [#map18, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%91 : tensor<24x24xi1>) outs(%94 : tensor<4x8x24x24xi1>) {
    ^bb0(%in: i1, %out: i1):
      linalg.yield %in : i1
    } -> tensor<4x8x24x24xi1>
    %96 = linalg.generic {indexing_maps = [#map26, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%93 : tensor<f32>) outs(%76 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24x24xf32>
    %97 = linalg.generic {indexing_maps = [#map10, #map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%95, %80, %96 : tensor<4x8x24x24xi1>, tensor<4x8x24x24xf32>, tensor<4x8x24x24xf32>) outs(%76 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: i1, %in_16: f32, %in_17: f32, %out: f32):
      %143 = arith.select %in, %in_16, %in_17 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x24xf32>
    %98 = tensor.empty() : tensor<4x8x24xf32>
    %99 = linalg.fill ins(%cst : f32) outs(%98 : tensor<4x8x24xf32>) -> tensor<4x8x24xf32>
    %100 = linalg.generic {indexing_maps = [#map10, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%97 : tensor<4x8x24x24xf32>) outs(%99 : tensor<4x8x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = arith.maximumf %out, %in : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24xf32>
    %101 = linalg.generic {indexing_maps = [#map2, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_3 : tensor<f32>) outs(%98 : tensor<4x8x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24xf32>
    %102 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%101, %100 : tensor<4x8x24xf32>, tensor<4x8x24xf32>) outs(%98 : tensor<4x8x24xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.maximumf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24xf32>
    %103 = tensor.empty() : tensor<4x8x24x1xf32>
    %104 = linalg.generic {indexing_maps = [#map8, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%102 : tensor<4x8x24xf32>) outs(%103 : tensor<4x8x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24x1xf32>
    %105 = linalg.generic {indexing_maps = [#map28, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%104 : tensor<4x8x24x1xf32>) outs(%76 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24x24xf32>
    %106 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%97, %105 : tensor<4x8x24x24xf32>, tensor<4x8x24x24xf32>) outs(%76 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.subf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x24xf32>
    %107 = linalg.generic {indexing_maps = [#map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%106 : tensor<4x8x24x24xf32>) outs(%76 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = math.exp %in : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x24xf32>
    %108 = linalg.fill ins(%cst_1 : f32) outs(%98 : tensor<4x8x24xf32>) -> tensor<4x8x24xf32>
    %109 = linalg.generic {indexing_maps = [#map10, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%107 : tensor<4x8x24x24xf32>) outs(%108 : tensor<4x8x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = arith.addf %out, %in : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24xf32>
    %110 = linalg.generic {indexing_maps = [#map8, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%109 : tensor<4x8x24xf32>) outs(%103 : tensor<4x8x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24x1xf32>
    %111 = linalg.generic {indexing_maps = [#map28, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%110 : tensor<4x8x24x1xf32>) outs(%76 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x8x24x24xf32>
    %112 = linalg.generic {indexing_maps = [#map10, #map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%107, %111 : tensor<4x8x24x24xf32>, tensor<4x8x24x24xf32>) outs(%76 : tensor<4x8x24x24xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.divf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x8x24x24xf32>
    %113 = linalg.fill ins(%cst_1 : f32) outs(%20 : tensor<4x8x24x8xf32>) -> tensor<4x8x24x8xf32>
    %114 = linalg.generic {indexing_maps = [#map23, #map24, #map25], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%112, %collapsed_14 : tensor<4x8x24x24xf32>, tensor<4x8x24x8xf32>) outs(%113 : tensor<4x8x24x8xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      %144 = arith.addf %out, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<4x8x24x8xf32>
    %115 = tensor.empty() : tensor<4x24x8x8xf32>
    %116 = linalg.generic {indexing_maps = [#map9, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%114 : tensor<4x8x24x8xf32>) outs(%115 : tensor<4x24x8x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x8x8xf32>
    %collapsed_15 = tensor.collapse_shape %116 [[0], [1], [2, 3]] : tensor<4x24x8x8xf32> into tensor<4x24x64xf32>
    %117 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%collapsed_15, %arg5 : tensor<4x24x64xf32>, tensor<64x64xf32>) outs(%18 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      %144 = arith.addf %out, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<4x24x64xf32>
    %118 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %117 : tensor<4x24x64xf32>, tensor<4x24x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.addf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x64xf32>
    %119 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%118, %118 : tensor<4x24x64xf32>, tensor<4x24x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x64xf32>
    %120 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%119 : tensor<4x24x64xf32>) outs(%3 : tensor<4x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = arith.addf %out, %in : f32
      linalg.yield %143 : f32
    } -> tensor<4x24xf32>
    %121 = linalg.generic {indexing_maps = [#map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%120 : tensor<4x24xf32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x1xf32>
    %122 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%121, %7 : tensor<4x24x1xf32>, tensor<4x24x1xf32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.divf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x1xf32>
    %123 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%122, %9 : tensor<4x24x1xf32>, tensor<4x24x1xf32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.addf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x1xf32>
    %124 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%123 : tensor<4x24x1xf32>) outs(%5 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = math.rsqrt %in : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x1xf32>
    %125 = linalg.generic {indexing_maps = [#map3, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%124 : tensor<4x24x1xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x64xf32>
    %126 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%118, %125 : tensor<4x24x64xf32>, tensor<4x24x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x64xf32>
    %127 = linalg.generic {indexing_maps = [#map4, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg6 : tensor<64xf32>) outs(%14 : tensor<1x1x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x1x64xf32>
    %128 = linalg.generic {indexing_maps = [#map5, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%127 : tensor<1x1x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x64xf32>
    %129 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%126, %128 : tensor<4x24x64xf32>, tensor<4x24x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x64xf32>
    %130 = tensor.empty() : tensor<4x24x256xf32>
    %131 = linalg.fill ins(%cst_1 : f32) outs(%130 : tensor<4x24x256xf32>) -> tensor<4x24x256xf32>
    %132 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%129, %arg7 : tensor<4x24x64xf32>, tensor<64x256xf32>) outs(%131 : tensor<4x24x256xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      %144 = arith.addf %out, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<4x24x256xf32>
    %133 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%132 : tensor<4x24x256xf32>) outs(%130 : tensor<4x24x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = arith.negf %in : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x256xf32>
    %134 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%133 : tensor<4x24x256xf32>) outs(%130 : tensor<4x24x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %143 = math.exp %in : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x256xf32>
    %135 = linalg.generic {indexing_maps = [#map2, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_2 : tensor<f32>) outs(%130 : tensor<4x24x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x256xf32>
    %136 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%135, %134 : tensor<4x24x256xf32>, tensor<4x24x256xf32>) outs(%130 : tensor<4x24x256xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.addf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x256xf32>
    %137 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%135, %136 : tensor<4x24x256xf32>, tensor<4x24x256xf32>) outs(%130 : tensor<4x24x256xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.divf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x256xf32>
    %138 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%132, %137 : tensor<4x24x256xf32>, tensor<4x24x256xf32>) outs(%130 : tensor<4x24x256xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x256xf32>
    %139 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%129, %arg8 : tensor<4x24x64xf32>, tensor<64x256xf32>) outs(%131 : tensor<4x24x256xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      %144 = arith.addf %out, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<4x24x256xf32>
    %140 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%138, %139 : tensor<4x24x256xf32>, tensor<4x24x256xf32>) outs(%130 : tensor<4x24x256xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x256xf32>
    %141 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%140, %arg9 : tensor<4x24x256xf32>, tensor<256x64xf32>) outs(%18 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.mulf %in, %in_16 : f32
      %144 = arith.addf %out, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<4x24x64xf32>
    %142 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%118, %141 : tensor<4x24x64xf32>, tensor<4x24x64xf32>) outs(%0 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_16: f32, %out: f32):
      %143 = arith.addf %in, %in_16 : f32
      linalg.yield %143 : f32
    } -> tensor<4x24x64xf32>
    return %142 : tensor<4x24x64xf32>
  }
}
