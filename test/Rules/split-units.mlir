// RUN: serrate-opt %s --serrate-spmd | FileCheck %s --implicit-check-not=all_gather
// RUN: %if runtime %{ serrate plan %s --json | FileCheck %s --check-prefix=PLAN %}
// RUN: %if runtime %{ serrate run %s --check %}

// A split dimension of size 1 leaves all with the first devices, also once it is gone.
// CHECK: serrate.sharding = #serrate.sharding<@mesh, [{x = 0, y}, {}, {}]>
// PLAN-NOT: "bytes_sent": {{[1-9]}}
serrate.mesh @mesh <x = 3, y = 2>
func.func @main(%x: tensor<1x12x5xf32> {serrate.sharding = #serrate.placements<@mesh, [Shard(0), Shard(1)]>}) -> tensor<2x6x5xf32> {
  %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<1x12x5xf32> into tensor<12x5xf32>
  %doubled = arith.addf %flat, %flat : tensor<12x5xf32>
  %0 = tensor.expand_shape %doubled [[0, 1], [2]] output_shape [2, 6, 5] : tensor<12x5xf32> into tensor<2x6x5xf32>
  return %0 : tensor<2x6x5xf32>
}
