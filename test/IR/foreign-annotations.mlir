// DEFINE: %{opt} = serrate-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics
// RUN: %{opt} --serrate-spmd
// RUN: %{opt} --serrate-propagate

func.func @shardy(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{can't read 'sdy.all_slice', another system's annotation; instead, write}}
  %y = "sdy.all_slice"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----
// expected-error @below {{can't read 'mhlo.sharding' on result 0}}
func.func @xla(%x: tensor<8xf32>) -> (tensor<8xf32> {mhlo.sharding = "{devices=[2]0,1}"}) {
  // expected-error @below {{can't read 'xla.sdy.sharding'}}
  %y = math.exp %x {mhlo.frontend_attributes = {xla.sdy.sharding = "<@mesh, [{}]>"}} : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----
func.func @on_a_structured_op(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{can't read 'mhlo.sharding'}}
  %y = linalg.exp {mhlo.sharding = "{replicated}"} ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----
// These say nothing about shards.
module attributes {mhlo.num_partitions = 1 : i32} {
  func.func @main(%x: tensor<8xf32> {mhlo.layout_mode = "default", mhlo.sharding = ""}) {
    return
  }
}
