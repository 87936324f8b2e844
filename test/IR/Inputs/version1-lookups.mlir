module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 2>
  func.func @main(%table: tensor<8x4xf32>, %ids: tensor<6xi64>, %offsets: tensor<3xi64>, %weights: tensor<6xf32>,
                  %counts: tensor<2xi64>, %n: index) -> (tensor<8x4xf32>, tensor<?x4xf32>, tensor<?xi64>) {
    %sorted, %order = serrate.sort %ids along 0 descending first %n : tensor<6xi64> -> tensor<?xi64>, tensor<?xi64>
    %places = serrate.search %sorted for %ids right : tensor<?xi64>, tensor<6xi64> -> tensor<6xi64>
    %bags = serrate.pool %table[%ids] offsets [%offsets] weights %weights
        : tensor<8x4xf32>, tensor<6xi64>, tensor<3xi64>, tensor<6xf32> -> tensor<2x4xf32>
    %sums = serrate.unpool %bags into %table[%ids] offsets [%offsets] weights %weights
        : tensor<2x4xf32> into tensor<8x4xf32>, tensor<6xi64>, tensor<3xi64>, tensor<6xf32>
    %tokens = serrate.repeat_rows %bags offsets [%offsets] total %n : tensor<2x4xf32>, tensor<3xi64> -> tensor<?x4xf32>
    %arrived = serrate.route %places on @mesh {x} send %counts : tensor<2xi64> receive %counts : tensor<2xi64>
        sizes [%n] : tensor<6xi64> -> tensor<?xi64>
    return %sums, %tokens, %arrived : tensor<8x4xf32>, tensor<?x4xf32>, tensor<?xi64>
  }
}
