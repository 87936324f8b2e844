module attributes {serrate.stage = "partitioned", serrate.target = {schedules, search}} {
  serrate.mesh @mesh <x = 2>
  func.func @main(%x: tensor<4xf32>) -> tensor<8xf32> {
    %whole = serrate.all_gather %x on @mesh {x} dim 0 {serrate.in_flight = 2} : tensor<4xf32> -> tensor<8xf32>
    return %whole : tensor<8xf32>
  }
}
