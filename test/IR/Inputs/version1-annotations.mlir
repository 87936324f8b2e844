serrate.mesh @mesh <data = 2, model = 2, pipe = 2>
func.func @main(%x: tensor<8x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data, ?}, {model}p1], replicated {pipe}>}, %n: index) -> tensor<4x4xf32> {
  serrate.sharding_group %x id 3 : tensor<8x4xf32>
  %y = serrate.propagation_barrier %x allow backward : tensor<8x4xf32>
  %z = serrate.manual(%y, %n) on @mesh {data} in [<@mesh, [{data}, {?}p2]>, unit] out [<@mesh, [{}, ?]>] {
  ^bb0(%rows: tensor<4x4xf32>, %m: index):
    %sum = serrate.all_reduce sum %rows on @mesh {data} : tensor<4x4xf32>
    serrate.yield %sum : tensor<4x4xf32>
  } : (tensor<8x4xf32>, index) -> tensor<4x4xf32>
  return %z : tensor<4x4xf32>
}
