// Canonicalization builds ops without shardings, merges constants that have different ones, and drops a
// loop's results.

// REQUIRES: runtime
// RUN: serrate-opt %s --serrate-normalize --serrate-infer-shapes --serrate-propagate --canonicalize --cse \
// RUN:   --serrate-partition -o %t.mlir
// RUN: FileCheck %s --implicit-check-not='on @mesh {{.*}}reason' < %t.mlir
// RUN: serrate run %s --check --output %t.npz
// RUN: serrate run %t.mlir --expect %t.npz

// CHECK: func.func @main
// CHECK: tensor.collapse_shape %arg0 {{.*}} tensor<2x1x8xf32> into tensor<16xf32>

serrate.mesh @mesh <data = 2, model = 4>

func.func @main(%x: tensor<4x1x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}, {}]>},
                %a: tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}]>},
                %b: tensor<5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}]>})
    -> (tensor<32xf32>, tensor<5xf32>, tensor<5xf32>) {
  %rows = tensor.collapse_shape %x [[0], [1, 2]] : tensor<4x1x8xf32> into tensor<4x8xf32>
  %empty = tensor.empty() : tensor<4x8xf32>
  %copy = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                          iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<4x8xf32>) outs(%empty : tensor<4x8xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<4x8xf32>
  %flat = tensor.collapse_shape %copy [[0, 1]] : tensor<4x8xf32> into tensor<32xf32>
  %y = math.exp %flat : tensor<32xf32>
  %two = arith.constant dense<2.0> : tensor<5xf32>
  %first = arith.addf %a, %two : tensor<5xf32>
  %second = arith.mulf %b, %two : tensor<5xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %same, %squared = scf.for %i = %c0 to %c3 step %c1 iter_args(%kept = %first, %power = %second)
      -> (tensor<5xf32>, tensor<5xf32>) {
    %next = arith.mulf %power, %power : tensor<5xf32>
    scf.yield %kept, %next : tensor<5xf32>, tensor<5xf32>
  }
  return %y, %same, %squared : tensor<32xf32>, tensor<5xf32>, tensor<5xf32>
}
