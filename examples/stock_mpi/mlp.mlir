// Two linear layers in the form that torch-mlir gives them. The mesh and the
// three annotations are all that has been added.
#each = affine_map<(d0, d1) -> (d0, d1)>
serrate.mesh @mesh <data = 2, model = 2>
func.func @main(%x: tensor<6x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>},
                %up: tensor<10x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}]>},
                %down: tensor<3x10xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>})
    -> tensor<6x3xf32> {
  %cst = arith.constant 0.0 : f32
  %0 = tensor.empty() : tensor<4x10xf32>
  %1 = linalg.transpose ins(%up : tensor<10x4xf32>) outs(%0 : tensor<4x10xf32>) permutation = [1, 0]
  %2 = tensor.empty() : tensor<6x10xf32>
  %3 = linalg.fill ins(%cst : f32) outs(%2 : tensor<6x10xf32>) -> tensor<6x10xf32>
  %4 = linalg.matmul ins(%x, %1 : tensor<6x4xf32>, tensor<4x10xf32>) outs(%3 : tensor<6x10xf32>) -> tensor<6x10xf32>
  %5 = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%4 : tensor<6x10xf32>) outs(%2 : tensor<6x10xf32>) {
  ^bb0(%in: f32, %out: f32):
    %tanh = math.tanh %in : f32
    linalg.yield %tanh : f32
  } -> tensor<6x10xf32>
  %6 = tensor.empty() : tensor<10x3xf32>
  %7 = linalg.transpose ins(%down : tensor<3x10xf32>) outs(%6 : tensor<10x3xf32>) permutation = [1, 0]
  %8 = tensor.empty() : tensor<6x3xf32>
  %9 = linalg.fill ins(%cst : f32) outs(%8 : tensor<6x3xf32>) -> tensor<6x3xf32>
  %10 = linalg.matmul ins(%5, %7 : tensor<6x10xf32>, tensor<10x3xf32>) outs(%9 : tensor<6x3xf32>) -> tensor<6x3xf32>
  return %10 : tensor<6x3xf32>
}
