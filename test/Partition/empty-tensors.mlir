// REQUIRES: runtime
// RUN: serrate run %s --check

// A shard is copied into a box, though another dimension has no entries.
serrate.mesh @mesh <x = 3>
func.func @main(%x: tensor<5x0xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>})
    -> (tensor<10x0xf32>, tensor<8x0xf32>,
        tensor<5x0xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {}], partial sum {x}>}) {
  %zero = arith.constant 0.0 : f32
  %twice = tensor.concat dim(0) %x, %x : (tensor<5x0xf32>, tensor<5x0xf32>) -> tensor<10x0xf32>
  %padded = tensor.pad %x low[3, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<5x0xf32> to tensor<8x0xf32>
  return %twice, %padded, %x : tensor<10x0xf32>, tensor<8x0xf32>, tensor<5x0xf32>
}
