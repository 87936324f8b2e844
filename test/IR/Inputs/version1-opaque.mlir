serrate.mesh @mesh <data = 2>
func.func private @mylib.scale(tensor<7xf32>, index) -> tensor<7xf32>
func.func @main(%x: tensor<7xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}]>}) -> tensor<7xf32> {
  %size = arith.constant 7 : index
  %y = call @mylib.scale(%x, %size) {serrate.host_op = 0, serrate.rule = "i->i"}
      : (tensor<7xf32>, index) -> tensor<7xf32>
  return %y : tensor<7xf32>
}
