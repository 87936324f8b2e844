// RUN: serrate-opt %s --serrate-propagate | FileCheck %s
// RUN: %if runtime %{ serrate run %s --check %}

// By itself the lookup would rather keep the split of the columns than gather the table. But a product
// would then have to gather the tokens.
// CHECK: serrate.reshard %arg1 : tensor<512x32xf32> to <@mesh, [{}, {}]>
// CHECK: serrate.gather {{.*}}<@mesh, [{x}, {y}, {}]>
// CHECK-NOT: serrate.reshard {{.*}} : tensor<3x255x32xf32>
serrate.mesh @mesh <x = 2, y = 4>
#rows = #serrate.sharding<@mesh, [{x, y}, {}]>
!tokens = tensor<3x255x32xf32>
!weight = tensor<32x32xf32>
#maps = [affine_map<(b, s, j, k) -> (b, s, k)>, affine_map<(b, s, j, k) -> (j, k)>, affine_map<(b, s, j, k) -> (b, s, j)>]
func.func @main(%ids: tensor<3x255xi32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>},
                %table: tensor<512x32xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {y}]>}, %w: !weight {serrate.sharding = #rows}) -> !tokens {
  %zeros = arith.constant dense<0.0> : !tokens
  %0 = serrate.gather %table[%ids] dims [-1, 2] index_dims [0, 1] : tensor<512x32xf32>, tensor<3x255xi32> -> !tokens
  %1 = linalg.contract indexing_maps = #maps ins(%0, %w : !tokens, !weight) outs(%zeros : !tokens) -> !tokens
  %2 = linalg.contract indexing_maps = #maps ins(%1, %w : !tokens, !weight) outs(%zeros : !tokens) -> !tokens
  return %2 : !tokens
}
