module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 2, y = 2>
  func.func @main(%table: tensor<?x4xf32> {serrate.global_type = tensor<8x4xf32>, serrate.sharding = #serrate.sharding<@mesh, [{x = 1, y}, {}]>},
                  %counts: tensor<2xi64>, %n: index)
      -> (tensor<?x4xf32> {serrate.updates = 0 : i64}, tensor<?x4xf32> {serrate.updates = "zeros"}) {
    %arrived:2 = serrate.route %table, %table on @mesh {x} send %counts, %counts : tensor<2xi64>, tensor<2xi64>
        receive %counts, %counts : tensor<2xi64>, tensor<2xi64> sizes [%n, %n]
        : tensor<?x4xf32>, tensor<?x4xf32> -> tensor<?x4xf32>, tensor<?x4xf32>
    return %arrived#0, %arrived#1 : tensor<?x4xf32>, tensor<?x4xf32>
  }
  func.func private @placed(tensor<8x4xf32> {serrate.sharding = #serrate.placements<@mesh, [On(1), Shard(1)]>})
}
