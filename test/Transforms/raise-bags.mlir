// RUN: serrate-opt %s --serrate-raise-bags | FileCheck %s
// RUN: serrate-opt %s --serrate-raise-bags --serrate-expand-lookups | FileCheck %s --check-prefix=EXPANDED
// RUN: %if runtime %{ serrate run %s --check %}
// RUN: %if runtime %{ serrate-opt %s --serrate-raise-bags | serrate run - --check %}
// EXPANDED: serrate.gather
// EXPANDED: serrate.segment_reduce sum
// EXPANDED-NOT: serrate.pool

!table = tensor<11x2xf32>
!entries = tensor<17x2xf32>
!bags = tensor<5x2xf32>
#all = affine_map<(i, j) -> (i, j)>
module attributes {serrate.target = {ops = ["route"]}} {
serrate.mesh @mesh <x = 4>
func.func @main(%table: !table {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>}, %ids: tensor<17xi32>,
                %weights: tensor<17xf32>, %offsets: tensor<6xi32>) -> (!bags, !bags, !bags) {
  %rows = serrate.gather %table[%ids] dims [-1, 1] index_dims [0] : !table, tensor<17xi32> -> !entries
  %weighed = linalg.generic {indexing_maps = [#all, affine_map<(i, j) -> (i)>, #all], iterator_types = ["parallel", "parallel"]}
      ins(%rows, %weights : !entries, tensor<17xf32>) outs(%rows : !entries) {
  ^bb0(%entry: f32, %weight: f32, %unused: f32):
    %product = arith.mulf %entry, %weight : f32
    linalg.yield %product : f32
  } -> !entries
  // CHECK: serrate.pool %arg0[%arg1] offsets [%arg3] weights %arg2
  %sums = serrate.segment_reduce sum %weighed offsets [%offsets] : !entries, tensor<6xi32> -> !bags
  // CHECK: serrate.segment_reduce max
  %peaks = serrate.segment_reduce max %rows offsets [%offsets] : !entries, tensor<6xi32> -> !bags
  // CHECK: %[[FLAT:.*]] = tensor.collapse_shape {{.*}} into tensor<17xi32>
  // CHECK: serrate.pool %arg0[%[[FLAT]]]
  %matrix = tensor.expand_shape %ids [[0, 1]] output_shape [17, 1] : tensor<17xi32> into tensor<17x1xi32>
  %nested = serrate.gather %table[%matrix] dims [-1, 2] index_dims [0, 1] : !table, tensor<17x1xi32> -> tensor<17x1x2xf32>
  %flat = tensor.collapse_shape %nested [[0, 1], [2]] : tensor<17x1x2xf32> into !entries
  %plain = serrate.segment_reduce sum %flat offsets [%offsets] : !entries, tensor<6xi32> -> !bags
  return %sums, %peaks, %plain : !bags, !bags, !bags
}
}
