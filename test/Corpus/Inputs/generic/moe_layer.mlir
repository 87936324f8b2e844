#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d3, d2)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map5 = affine_map<(d0, d1) -> ()>
#map6 = affine_map<(d0, d1) -> (d0, d1)>
#map7 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map8 = affine_map<(d0, d1, d2) -> (0, 0, d2)>
#map9 = affine_map<(d0, d1, d2) -> ()>
#map10 = affine_map<(d0, d1, d2, d3) -> (d0, d1 + d3, d2)>
#map11 = affine_map<(d0, d1, d2, d3) -> (d3)>
#map12 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map13 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
#map14 = affine_map<(d0, d1, d2, d3) -> (0, 0, 0, d3)>
#map15 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d4, d1)>
#map16 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d4, d2, d3)>
#map17 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3)>
#map18 = affine_map<(d0, d1, d2, d3) -> (d1, d3, d0, d2)>
#map19 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d4)>
#map20 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d4, d3)>
#map21 = affine_map<(d0, d1, d2, d3) -> ()>
#map22 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d4, d3)>
#map23 = affine_map<(d0, d1, d2, d3, d4) -> (d4, d0, d3, d2)>
#map24 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2)>
module {
  serrate.mesh @mesh <expert = 4>
  func.func @main(
      %arg0: tensor<4x24x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{expert}, {}, {}]>},
      %arg1: tensor<64x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>},
      %arg2: tensor<8x64x128xf32> {serrate.sharding = #serrate.sharding<@mesh, [{expert}, {}, {}]>},
      %arg3: tensor<8x128x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{expert}, {}, {}]>})
      -> (
      tensor<4x24x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{expert}, {}, {}]>}) {
    %c0_i32 = arith.constant 0 : i32
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant 0.000000e+00 : f32
    %cst_1 = arith.constant dense<0> : tensor<i32>
    %cst_2 = arith.constant dense<1> : tensor<i32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_4 = arith.constant dense<0xFF800000> : tensor<f32>
    %0 = tensor.empty() : tensor<4x24x8xf32>
    %1 = linalg.fill ins(%cst_0 : f32) outs(%0 : tensor<4x24x8xf32>) -> tensor<4x24x8xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<4x24x64xf32>, tensor<64x8xf32>) outs(%1 : tensor<4x24x8xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.mulf %in, %in_5 : f32
      %71 = arith.addf %out, %70 : f32
      linalg.yield %71 : f32
    } -> tensor<4x24x8xf32>
    %3 = tensor.empty() : tensor<4x24xf32>
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<4x24xf32>) -> tensor<4x24xf32>
    %5 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "reduction"]} ins(%2 : tensor<4x24x8xf32>) outs(%4 : tensor<4x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      %70 = arith.maximumf %out, %in : f32
      linalg.yield %70 : f32
    } -> tensor<4x24xf32>
    %6 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel"]} ins(%cst_4 : tensor<f32>) outs(%3 : tensor<4x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24xf32>
    %7 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel"]} ins(%6, %5 : tensor<4x24xf32>, tensor<4x24xf32>) outs(%3 : tensor<4x24xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.maximumf %in, %in_5 : f32
      linalg.yield %70 : f32
    } -> tensor<4x24xf32>
    %8 = tensor.empty() : tensor<4x24x1xf32>
    %9 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7 : tensor<4x24xf32>) outs(%8 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x1xf32>
    %10 = linalg.generic {indexing_maps = [#map7, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9 : tensor<4x24x1xf32>) outs(%0 : tensor<4x24x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x8xf32>
    %11 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%2, %10 : tensor<4x24x8xf32>, tensor<4x24x8xf32>) outs(%0 : tensor<4x24x8xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.subf %in, %in_5 : f32
      linalg.yield %70 : f32
    } -> tensor<4x24x8xf32>
    %12 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%11 : tensor<4x24x8xf32>) outs(%0 : tensor<4x24x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %70 = math.exp %in : f32
      linalg.yield %70 : f32
    } -> tensor<4x24x8xf32>
    %13 = linalg.fill ins(%cst_0 : f32) outs(%3 : tensor<4x24xf32>) -> tensor<4x24xf32>
    %14 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "reduction"]} ins(%12 : tensor<4x24x8xf32>) outs(%13 : tensor<4x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      %70 = arith.addf %out, %in : f32
      linalg.yield %70 : f32
    } -> tensor<4x24xf32>
    %15 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%14 : tensor<4x24xf32>) outs(%8 : tensor<4x24x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x1xf32>
    %16 = linalg.generic {indexing_maps = [#map7, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15 : tensor<4x24x1xf32>) outs(%0 : tensor<4x24x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x8xf32>
    %17 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12, %16 : tensor<4x24x8xf32>, tensor<4x24x8xf32>) outs(%0 : tensor<4x24x8xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.divf %in, %in_5 : f32
      linalg.yield %70 : f32
    } -> tensor<4x24x8xf32>
    %18 = tensor.empty() : tensor<4x24x8xi32>
    %19 = linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel", "parallel"]} outs(%18 : tensor<4x24x8xi32>) {
    ^bb0(%out: i32):
      %70 = linalg.index 2 : index
      %71 = arith.index_cast %70 : index to i32
      linalg.yield %71 : i32
    } -> tensor<4x24x8xi32>
    %20 = tensor.empty() : tensor<4x24xi32>
    %21 = linalg.fill ins(%c0_i32 : i32) outs(%20 : tensor<4x24xi32>) -> tensor<4x24xi32>
    %22:2 = linalg.generic {indexing_maps = [#map3, #map3, #map4, #map4], iterator_types = ["parallel", "parallel", "reduction"]} ins(%17, %19 : tensor<4x24x8xf32>, tensor<4x24x8xi32>) outs(%4, %21 : tensor<4x24xf32>, tensor<4x24xi32>) {
    ^bb0(%in: f32, %in_5: i32, %out: f32, %out_6: i32):
      %70 = arith.cmpf ogt, %out, %in : f32
      %71 = arith.cmpf une, %out, %out : f32
      %72 = arith.ori %70, %71 : i1
      %73 = arith.cmpf oeq, %out, %in : f32
      %74 = arith.cmpi slt, %out_6, %in_5 : i32
      %75 = arith.andi %73, %74 : i1
      %76 = arith.ori %72, %75 : i1
      %77 = arith.select %72, %out, %in : f32
      %78 = arith.select %76, %out_6, %in_5 : i32
      linalg.yield %77, %78 : f32, i32
    } -> (tensor<4x24xf32>, tensor<4x24xi32>)
    %23 = tensor.empty() : tensor<4x24x1xi32>
    %24 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%22#1 : tensor<4x24xi32>) outs(%23 : tensor<4x24x1xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<4x24x1xi32>
    %25 = tensor.empty() : tensor<1x1x8xi32>
    %26 = linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel", "parallel"]} outs(%25 : tensor<1x1x8xi32>) {
    ^bb0(%out: i32):
      %70 = linalg.index 2 : index
      %71 = arith.index_cast %70 : index to i32
      linalg.yield %71 : i32
    } -> tensor<1x1x8xi32>
    %27 = linalg.generic {indexing_maps = [#map7, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%24 : tensor<4x24x1xi32>) outs(%18 : tensor<4x24x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<4x24x8xi32>
    %28 = linalg.generic {indexing_maps = [#map8, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%26 : tensor<1x1x8xi32>) outs(%18 : tensor<4x24x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<4x24x8xi32>
    %29 = tensor.empty() : tensor<4x24x8xi1>
    %30 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%27, %28 : tensor<4x24x8xi32>, tensor<4x24x8xi32>) outs(%29 : tensor<4x24x8xi1>) {
    ^bb0(%in: i32, %in_5: i32, %out: i1):
      %70 = arith.cmpi eq, %in, %in_5 : i32
      linalg.yield %70 : i1
    } -> tensor<4x24x8xi1>
    %31 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%30 : tensor<4x24x8xi1>) outs(%18 : tensor<4x24x8xi32>) {
    ^bb0(%in: i1, %out: i32):
      %70 = arith.extui %in : i1 to i32
      linalg.yield %70 : i32
    } -> tensor<4x24x8xi32>
    %32 = linalg.generic {indexing_maps = [#map9, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_1 : tensor<i32>) outs(%18 : tensor<4x24x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<4x24x8xi32>
    %padded = tensor.pad %31 low[0, 23, 0] high[0, 0, 0] {
    ^bb0(%arg4: index, %arg5: index, %arg6: index):
      tensor.yield %c0_i32 : i32
    } : tensor<4x24x8xi32> to tensor<4x47x8xi32>
    %33 = tensor.empty() : tensor<24xf32>
    %34 = linalg.generic {indexing_maps = [#map10, #map11, #map2], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%padded, %33 : tensor<4x47x8xi32>, tensor<24xf32>) outs(%32 : tensor<4x24x8xi32>) {
    ^bb0(%in: i32, %in_5: f32, %out: i32):
      %70 = arith.addi %out, %in : i32
      linalg.yield %70 : i32
    } -> tensor<4x24x8xi32>
    %35 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%34, %31 : tensor<4x24x8xi32>, tensor<4x24x8xi32>) outs(%18 : tensor<4x24x8xi32>) {
    ^bb0(%in: i32, %in_5: i32, %out: i32):
      %70 = arith.muli %in, %in_5 : i32
      linalg.yield %70 : i32
    } -> tensor<4x24x8xi32>
    %36 = linalg.generic {indexing_maps = [#map9, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_2 : tensor<i32>) outs(%18 : tensor<4x24x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<4x24x8xi32>
    %37 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%35, %36 : tensor<4x24x8xi32>, tensor<4x24x8xi32>) outs(%18 : tensor<4x24x8xi32>) {
    ^bb0(%in: i32, %in_5: i32, %out: i32):
      %70 = arith.subi %in, %in_5 : i32
      linalg.yield %70 : i32
    } -> tensor<4x24x8xi32>
    %38 = tensor.empty() : tensor<4x24x8x1xi32>
    %39 = linalg.generic {indexing_maps = [#map2, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%37 : tensor<4x24x8xi32>) outs(%38 : tensor<4x24x8x1xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<4x24x8x1xi32>
    %40 = tensor.empty() : tensor<1x1x1x6xi32>
    %41 = linalg.generic {indexing_maps = [#map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%40 : tensor<1x1x1x6xi32>) {
    ^bb0(%out: i32):
      %70 = linalg.index 3 : index
      %71 = arith.index_cast %70 : index to i32
      linalg.yield %71 : i32
    } -> tensor<1x1x1x6xi32>
    %42 = tensor.empty() : tensor<4x24x8x6xi32>
    %43 = linalg.generic {indexing_maps = [#map13, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%39 : tensor<4x24x8x1xi32>) outs(%42 : tensor<4x24x8x6xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<4x24x8x6xi32>
    %44 = linalg.generic {indexing_maps = [#map14, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%41 : tensor<1x1x1x6xi32>) outs(%42 : tensor<4x24x8x6xi32>) {
    ^bb0(%in: i32, %out: i32):
      linalg.yield %in : i32
    } -> tensor<4x24x8x6xi32>
    %45 = tensor.empty() : tensor<4x24x8x6xi1>
    %46 = linalg.generic {indexing_maps = [#map12, #map12, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%43, %44 : tensor<4x24x8x6xi32>, tensor<4x24x8x6xi32>) outs(%45 : tensor<4x24x8x6xi1>) {
    ^bb0(%in: i32, %in_5: i32, %out: i1):
      %70 = arith.cmpi eq, %in, %in_5 : i32
      linalg.yield %70 : i1
    } -> tensor<4x24x8x6xi1>
    %47 = tensor.empty() : tensor<4x24x8x6xf32>
    %48 = linalg.generic {indexing_maps = [#map12, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%46 : tensor<4x24x8x6xi1>) outs(%47 : tensor<4x24x8x6xf32>) {
    ^bb0(%in: i1, %out: f32):
      %70 = arith.uitofp %in : i1 to f32
      linalg.yield %70 : f32
    } -> tensor<4x24x8x6xf32>
    %49 = serrate.constrain %48 : tensor<4x24x8x6xf32> to <@mesh, [{expert}, {}, {}, {}]>
    %50 = tensor.empty() : tensor<4x64x8x6xf32>
    %51 = linalg.fill ins(%cst_0 : f32) outs(%50 : tensor<4x64x8x6xf32>) -> tensor<4x64x8x6xf32>
    %52 = linalg.generic {indexing_maps = [#map15, #map16, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%arg0, %49 : tensor<4x24x64xf32>, tensor<4x24x8x6xf32>) outs(%51 : tensor<4x64x8x6xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.mulf %in, %in_5 : f32
      %71 = arith.addf %out, %70 : f32
      linalg.yield %71 : f32
    } -> tensor<4x64x8x6xf32>
    %53 = tensor.empty() : tensor<8x4x6x64xf32>
    %54 = linalg.generic {indexing_maps = [#map18, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%52 : tensor<4x64x8x6xf32>) outs(%53 : tensor<8x4x6x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<8x4x6x64xf32>
    %55 = serrate.constrain %54 : tensor<8x4x6x64xf32> to <@mesh, [{expert}, {}, {}, {}]>
    %56 = tensor.empty() : tensor<8x4x6x128xf32>
    %57 = linalg.fill ins(%cst_0 : f32) outs(%56 : tensor<8x4x6x128xf32>) -> tensor<8x4x6x128xf32>
    %58 = linalg.generic {indexing_maps = [#map19, #map20, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%55, %arg2 : tensor<8x4x6x64xf32>, tensor<8x64x128xf32>) outs(%57 : tensor<8x4x6x128xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.mulf %in, %in_5 : f32
      %71 = arith.addf %out, %70 : f32
      linalg.yield %71 : f32
    } -> tensor<8x4x6x128xf32>
    %59 = linalg.generic {indexing_maps = [#map21, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_3 : tensor<f32>) outs(%56 : tensor<8x4x6x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<8x4x6x128xf32>
    %60 = linalg.generic {indexing_maps = [#map12, #map12, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%58, %59 : tensor<8x4x6x128xf32>, tensor<8x4x6x128xf32>) outs(%56 : tensor<8x4x6x128xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.maximumf %in, %in_5 : f32
      linalg.yield %70 : f32
    } -> tensor<8x4x6x128xf32>
    %61 = linalg.fill ins(%cst_0 : f32) outs(%53 : tensor<8x4x6x64xf32>) -> tensor<8x4x6x64xf32>
    %62 = linalg.generic {indexing_maps = [#map19, #map20, #map17], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%60, %arg3 : tensor<8x4x6x128xf32>, tensor<8x128x64xf32>) outs(%61 : tensor<8x4x6x64xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.mulf %in, %in_5 : f32
      %71 = arith.addf %out, %70 : f32
      linalg.yield %71 : f32
    } -> tensor<8x4x6x64xf32>
    %63 = tensor.empty() : tensor<4x24x8x1xf32>
    %64 = linalg.generic {indexing_maps = [#map2, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%17 : tensor<4x24x8xf32>) outs(%63 : tensor<4x24x8x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x8x1xf32>
    %65 = linalg.generic {indexing_maps = [#map13, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%64 : tensor<4x24x8x1xf32>) outs(%47 : tensor<4x24x8x6xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<4x24x8x6xf32>
    %66 = linalg.generic {indexing_maps = [#map12, #map12, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%49, %65 : tensor<4x24x8x6xf32>, tensor<4x24x8x6xf32>) outs(%47 : tensor<4x24x8x6xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.mulf %in, %in_5 : f32
      linalg.yield %70 : f32
    } -> tensor<4x24x8x6xf32>
    %67 = tensor.empty() : tensor<4x24x64xf32>
    %68 = linalg.fill ins(%cst_0 : f32) outs(%67 : tensor<4x24x64xf32>) -> tensor<4x24x64xf32>
    %69 = linalg.generic {indexing_maps = [#map22, #map23, #map24], iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]} ins(%66, %62 : tensor<4x24x8x6xf32>, tensor<8x4x6x64xf32>) outs(%68 : tensor<4x24x64xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %70 = arith.mulf %in, %in_5 : f32
      %71 = arith.addf %out, %70 : f32
      linalg.yield %71 : f32
    } -> tensor<4x24x64xf32>
    return %69 : tensor<4x24x64xf32>
  }
}
