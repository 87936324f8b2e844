// A product whose sum along `model` is written by hand. Propagation splits its rows along `data`.
serrate.mesh @mesh <data = 2, model = 2>

func.func @main(%x: tensor<8x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, ?]>},
                %w: tensor<6x4xf32>) -> tensor<8x4xf32> {
  %y = serrate.manual(%x, %w) on @mesh {model}
      in [<@mesh, [?, {model}]>, <@mesh, [{model}, ?]>] out [<@mesh, [?, ?]>] {
  ^bb0(%left: tensor<8x3xf32>, %right: tensor<3x4xf32>):
    %zero = arith.constant dense<0.0> : tensor<8x4xf32>
    %term = linalg.matmul ins(%left, %right : tensor<8x3xf32>, tensor<3x4xf32>)
                          outs(%zero : tensor<8x4xf32>) -> tensor<8x4xf32>
    %sum = serrate.all_reduce sum %term on @mesh {model} : tensor<8x4xf32>
    serrate.yield %sum : tensor<8x4xf32>
  } : (tensor<8x6xf32>, tensor<6x4xf32>) -> tensor<8x4xf32>
  return %y : tensor<8x4xf32>
}
