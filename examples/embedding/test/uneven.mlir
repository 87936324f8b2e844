serrate.mesh @mesh <data = 2>

// CHECK-NOT: func.func
func.func @main(
    // expected-error @+1 {{the target takes only static shapes}}
    %x: tensor<7xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}]>}) -> tensor<7xf32> {
  return %x : tensor<7xf32>
}
