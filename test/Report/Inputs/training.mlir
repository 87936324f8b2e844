// One collective in each phase of a training step.
#split = #serrate.sharding<@mesh, [{x}]>
#backward = loc(fused<{phase = "backward"}>["layer"("model.py":3:0)])
serrate.mesh @mesh <x = 2>
func.func @main(%x: tensor<8xf32> {serrate.sharding = #split})
    -> (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) {
  %0 = math.exp %x : tensor<8xf32> loc("layer"("model.py":3:0))
  %1 = serrate.constrain %0 : tensor<8xf32> to <@mesh, [{}]> loc("layer"("model.py":3:0))
  %2 = math.sin %x : tensor<8xf32> loc(#backward)
  %3 = serrate.constrain %2 : tensor<8xf32> to <@mesh, [{}]> loc(#backward)
  %4 = math.cos %x : tensor<8xf32> loc("step.py":9:0)
  %5 = serrate.constrain %4 : tensor<8xf32> to <@mesh, [{}]> loc("step.py":9:0)
  return %1, %3, %5 : tensor<8xf32>, tensor<8xf32>, tensor<8xf32>
}
