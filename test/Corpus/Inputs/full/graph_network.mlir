#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0 + d1)>
#map2 = affine_map<(d0, d1) -> (d1)>
#map3 = affine_map<(d0, d1) -> (d0)>
module {
  serrate.mesh @mesh <graph = 5>
  func.func @main(
      %arg0: tensor<10240x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{graph}, {}]>},
      %arg1: tensor<40960xi32> {serrate.sharding = #serrate.sharding<@mesh, [{graph}]>},
      %arg2: tensor<40960xi32> {serrate.sharding = #serrate.sharding<@mesh, [{graph}]>},
      %arg3: tensor<512x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>},
      %arg4: tensor<512x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>})
      -> (
      tensor<10240x256xf32> {serrate.sharding = #serrate.sharding<@mesh, [{graph}, {}]>},
      tensor<10240xf32> {serrate.sharding = #serrate.sharding<@mesh, [{graph}]>}) {
    %cst = arith.constant dense<0.000000e+00> : tensor<10240xf32>
    %cst_0 = arith.constant dense<0.000000e+00> : tensor<10240x256xf32>
    %cst_1 = arith.constant dense<10240> : tensor<40960xi32>
    %cst_2 = arith.constant 0.000000e+00 : f32
    %c10239 = arith.constant 10239 : index
    %c256 = arith.constant 256 : index
    %c40960 = arith.constant 40960 : index
    %c10240 = arith.constant 10240 : index
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %cst_3 = arith.constant dense<0> : tensor<40960xi32>
    %0 = tensor.empty() : tensor<40960xi1>
    %mapped = linalg.map { arith.cmpi {predicate = 2 : i64} } ins(%arg1, %cst_3 : tensor<40960xi32>, tensor<40960xi32>) outs(%0 : tensor<40960xi1>)
    %1 = tensor.empty() : tensor<40960xi32>
    %mapped_4 = linalg.map { arith.addi {overflowFlags = #arith.overflow<none>} } ins(%arg1, %cst_1 : tensor<40960xi32>, tensor<40960xi32>) outs(%1 : tensor<40960xi32>)
    %mapped_5 = linalg.map { arith.select } ins(%mapped, %mapped_4, %arg1 : tensor<40960xi1>, tensor<40960xi32>, tensor<40960xi32>) outs(%1 : tensor<40960xi32>)
    %2 = tensor.empty() : tensor<40960x1xi32>
    %broadcasted = linalg.broadcast ins(%mapped_5 : tensor<40960xi32>) outs(%2 : tensor<40960x1xi32>) dimensions = [1] 
    %3 = tensor.empty() : tensor<40960x256xf32>
    %4 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%3 : tensor<40960x256xf32>) {
    ^bb0(%out: f32):
      %17 = linalg.index 0 : index
      %18 = linalg.index 1 : index
      %extracted = tensor.extract %broadcasted[%17, %c0] : tensor<40960x1xi32>
      %19 = arith.index_cast %extracted : i32 to index
      %20 = arith.maxsi %19, %c0 : index
      %21 = arith.minsi %20, %c10239 : index
      %extracted_15 = tensor.extract %arg0[%21, %18] : tensor<10240x256xf32>
      linalg.yield %extracted_15 : f32
    } -> tensor<40960x256xf32>
    %mapped_6 = linalg.map { arith.cmpi {predicate = 2 : i64} } ins(%arg2, %cst_3 : tensor<40960xi32>, tensor<40960xi32>) outs(%0 : tensor<40960xi1>)
    %mapped_7 = linalg.map { arith.addi {overflowFlags = #arith.overflow<none>} } ins(%arg2, %cst_1 : tensor<40960xi32>, tensor<40960xi32>) outs(%1 : tensor<40960xi32>)
    %mapped_8 = linalg.map { arith.select } ins(%mapped_6, %mapped_7, %arg2 : tensor<40960xi1>, tensor<40960xi32>, tensor<40960xi32>) outs(%1 : tensor<40960xi32>)
    %broadcasted_9 = linalg.broadcast ins(%mapped_8 : tensor<40960xi32>) outs(%2 : tensor<40960x1xi32>) dimensions = [1] 
    %5 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%3 : tensor<40960x256xf32>) {
    ^bb0(%out: f32):
      %17 = linalg.index 0 : index
      %18 = linalg.index 1 : index
      %extracted = tensor.extract %broadcasted_9[%17, %c0] : tensor<40960x1xi32>
      %19 = arith.index_cast %extracted : i32 to index
      %20 = arith.maxsi %19, %c0 : index
      %21 = arith.minsi %20, %c10239 : index
      %extracted_15 = tensor.extract %arg0[%21, %18] : tensor<10240x256xf32>
      linalg.yield %extracted_15 : f32
    } -> tensor<40960x256xf32>
    %concat = tensor.concat dim(1) %4, %5 : (tensor<40960x256xf32>, tensor<40960x256xf32>) -> tensor<40960x512xf32>
    %6 = linalg.fill ins(%cst_2 : f32) outs(%3 : tensor<40960x256xf32>) -> tensor<40960x256xf32>
    %7 = linalg.matmul ins(%concat, %arg3 : tensor<40960x512xf32>, tensor<512x256xf32>) outs(%6 : tensor<40960x256xf32>) -> tensor<40960x256xf32>
    %mapped_10 = linalg.map { math.tanh } ins(%7 : tensor<40960x256xf32>) outs(%3 : tensor<40960x256xf32>)
    %8 = scf.for %arg5 = %c0 to %c40960 step %c1 iter_args(%arg6 = %cst_0) -> (tensor<10240x256xf32>) {
      %17 = scf.for %arg7 = %c0 to %c256 step %c1 iter_args(%arg8 = %arg6) -> (tensor<10240x256xf32>) {
        %extracted = tensor.extract %broadcasted_9[%arg5, %c0] : tensor<40960x1xi32>
        %18 = arith.index_cast %extracted : i32 to index
        %19 = arith.cmpi ult, %18, %c10240 : index
        %20 = scf.if %19 -> (tensor<10240x256xf32>) {
          %extracted_15 = tensor.extract %arg8[%18, %arg7] : tensor<10240x256xf32>
          %extracted_16 = tensor.extract %mapped_10[%arg5, %arg7] : tensor<40960x256xf32>
          %21 = arith.addf %extracted_15, %extracted_16 : f32
          %inserted = tensor.insert %21 into %arg8[%18, %arg7] : tensor<10240x256xf32>
          scf.yield %inserted : tensor<10240x256xf32>
        } else {
          scf.yield %arg8 : tensor<10240x256xf32>
        }
        scf.yield %20 : tensor<10240x256xf32>
      }
      scf.yield %17 : tensor<10240x256xf32>
    }
    %9 = tensor.empty() : tensor<10240x256xf32>
    %mapped_11 = linalg.map { arith.addf } ins(%arg0, %8 : tensor<10240x256xf32>, tensor<10240x256xf32>) outs(%9 : tensor<10240x256xf32>)
    %10 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%3 : tensor<40960x256xf32>) {
    ^bb0(%out: f32):
      %17 = linalg.index 0 : index
      %18 = linalg.index 1 : index
      %extracted = tensor.extract %broadcasted[%17, %c0] : tensor<40960x1xi32>
      %19 = arith.index_cast %extracted : i32 to index
      %20 = arith.maxsi %19, %c0 : index
      %21 = arith.minsi %20, %c10239 : index
      %extracted_15 = tensor.extract %mapped_11[%21, %18] : tensor<10240x256xf32>
      linalg.yield %extracted_15 : f32
    } -> tensor<40960x256xf32>
    %11 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%3 : tensor<40960x256xf32>) {
    ^bb0(%out: f32):
      %17 = linalg.index 0 : index
      %18 = linalg.index 1 : index
      %extracted = tensor.extract %broadcasted_9[%17, %c0] : tensor<40960x1xi32>
      %19 = arith.index_cast %extracted : i32 to index
      %20 = arith.maxsi %19, %c0 : index
      %21 = arith.minsi %20, %c10239 : index
      %extracted_15 = tensor.extract %mapped_11[%21, %18] : tensor<10240x256xf32>
      linalg.yield %extracted_15 : f32
    } -> tensor<40960x256xf32>
    %concat_12 = tensor.concat dim(1) %10, %11 : (tensor<40960x256xf32>, tensor<40960x256xf32>) -> tensor<40960x512xf32>
    %12 = linalg.matmul ins(%concat_12, %arg4 : tensor<40960x512xf32>, tensor<512x256xf32>) outs(%6 : tensor<40960x256xf32>) -> tensor<40960x256xf32>
    %mapped_13 = linalg.map { math.tanh } ins(%12 : tensor<40960x256xf32>) outs(%3 : tensor<40960x256xf32>)
    %13 = scf.for %arg5 = %c0 to %c40960 step %c1 iter_args(%arg6 = %cst_0) -> (tensor<10240x256xf32>) {
      %17 = scf.for %arg7 = %c0 to %c256 step %c1 iter_args(%arg8 = %arg6) -> (tensor<10240x256xf32>) {
        %extracted = tensor.extract %broadcasted_9[%arg5, %c0] : tensor<40960x1xi32>
        %18 = arith.index_cast %extracted : i32 to index
        %19 = arith.cmpi ult, %18, %c10240 : index
        %20 = scf.if %19 -> (tensor<10240x256xf32>) {
          %extracted_15 = tensor.extract %arg8[%18, %arg7] : tensor<10240x256xf32>
          %extracted_16 = tensor.extract %mapped_13[%arg5, %arg7] : tensor<40960x256xf32>
          %21 = arith.addf %extracted_15, %extracted_16 : f32
          %inserted = tensor.insert %21 into %arg8[%18, %arg7] : tensor<10240x256xf32>
          scf.yield %inserted : tensor<10240x256xf32>
        } else {
          scf.yield %arg8 : tensor<10240x256xf32>
        }
        scf.yield %20 : tensor<10240x256xf32>
      }
      scf.yield %17 : tensor<10240x256xf32>
    }
    %mapped_14 = linalg.map { arith.addf } ins(%mapped_11, %13 : tensor<10240x256xf32>, tensor<10240x256xf32>) outs(%9 : tensor<10240x256xf32>)
    %14 = tensor.empty() : tensor<10240xf32>
    %15 = linalg.fill ins(%cst_2 : f32) outs(%14 : tensor<10240xf32>) -> tensor<10240xf32>
    %reduced = linalg.reduce { arith.addf } ins(%mapped_14 : tensor<10240x256xf32>) outs(%15 : tensor<10240xf32>) dimensions = [1] 
    %padded = tensor.pad %reduced low[10239] high[0] {
    ^bb0(%arg5: index):
      tensor.yield %cst_2 : f32
    } : tensor<10240xf32> to tensor<20479xf32>
    %16 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "reduction"]} ins(%padded, %14 : tensor<20479xf32>, tensor<10240xf32>) outs(%cst : tensor<10240xf32>) {
    ^bb0(%in: f32, %in_15: f32, %out: f32):
      %17 = arith.addf %out, %in : f32
      linalg.yield %17 : f32
    } -> tensor<10240xf32>
    return %mapped_14, %16 : tensor<10240x256xf32>, tensor<10240xf32>
  }
}
