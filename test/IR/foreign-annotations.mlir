// DEFINE: %{opt} = serrate-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics
// RUN: %{opt} --serrate-spmd
// RUN: %{opt} --serrate-propagate

// expected-error @below {{can't read 'sdy.mesh', another system's annotation; declare the devices with 'serrate.mesh}}
"sdy.mesh"() <{mesh = #sdy.mesh<["x"=2]>, sym_name = "mesh"}> : () -> ()
func.func @shardy(
    // expected-error @below {{can't read 'sdy.sharding' on argument 0, another system's annotation; instead, write}}
    %x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<8xf32> {
  // expected-error @below {{can't read 'sdy.sharding_constraint'}}
  %y = "sdy.sharding_constraint"(%x) <{sharding = #sdy.sharding<@mesh, [{}]>}> : (tensor<8xf32>) -> tensor<8xf32>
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
// expected-error @below {{can't read 'shard.grid'}}
shard.grid @grid(shape = 2)
func.func @upstream(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{can't read 'shard.sharding'}}
  %s = shard.sharding @grid split_axes = [[0]] : !shard.sharding
  // expected-error @below {{can't read 'shard.shard'}}
  %y = shard.shard %x to %s : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----
// These say nothing about shards.
module attributes {mhlo.num_partitions = 1 : i32} {
  func.func @main(%x: tensor<8xf32> {mhlo.layout_mode = "default", mhlo.sharding = ""}) {
    return
  }
}
