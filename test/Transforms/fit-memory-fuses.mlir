// RUN: serrate-opt %s --serrate-spmd=memory-limit=20kB | FileCheck %s
// RUN: %if runtime %{ serrate run %s --memory-limit 20kB --check %}

// Two loops read the exponentials, so they are stored, unless each loop computes its own.
// CHECK: math.exp
// CHECK: serrate.recomputed
// CHECK: math.exp
serrate.mesh @mesh <x = 4>
!table = tensor<5x4000xf32>
func.func @main(%a: tensor<5xf32> {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>}, %b: tensor<4000xf32>)
    -> (tensor<5xf32>, tensor<5xf32>) {
  %empty = tensor.empty() : !table
  %table = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
                           iterator_types = ["parallel", "parallel"]} ins(%a, %b : tensor<5xf32>, tensor<4000xf32>) outs(%empty : !table) {
  ^bb0(%row: f32, %column: f32, %unused: f32):
    %product = arith.mulf %row, %column : f32
    %exp = math.exp %product : f32
    linalg.yield %exp : f32
  } -> !table
  %zeros = arith.constant dense<0.0> : tensor<5xf32>
  %sums = linalg.reduce {arith.addf} ins(%table : !table) outs(%zeros : tensor<5xf32>) dimensions = [1]
  %peaks = linalg.reduce {arith.maximumf} ins(%table : !table) outs(%zeros : tensor<5xf32>) dimensions = [1]
  return %sums, %peaks : tensor<5xf32>, tensor<5xf32>
}
