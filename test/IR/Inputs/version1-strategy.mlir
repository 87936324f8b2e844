serrate.mesh @mesh <data = 2>
#split = #serrate.sharding<@mesh, [{data}]>
func.func @main(%x: tensor<7xf32> {serrate.sharding = #split}) -> (tensor<7xf32> {serrate.sharding = #split}) {
  %y = serrate.scan sum %x along 0 {serrate.shardings = [#split], serrate.strategy = #serrate.strategy<carry, [{data}]>} : tensor<7xf32>
  return %y : tensor<7xf32>
}
