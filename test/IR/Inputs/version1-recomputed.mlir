module attributes {serrate.target = {memory_limit = "80000000000"}} {
  func.func @main(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
    %first = math.exp %x : tensor<8xf32>
    %again = math.exp %x {serrate.recomputed} : tensor<8xf32>
    return %first, %again : tensor<8xf32>, tensor<8xf32>
  }
}
