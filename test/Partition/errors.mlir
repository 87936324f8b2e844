// RUN: serrate-opt %s --serrate-partition --split-input-file --verify-diagnostics

serrate.mesh @mesh <x = 2>
func.func @dropped_attribute(%a: tensor<4x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}) -> tensor<4x4xf32> {
  // expected-error @below {{needs result 0 sharded as [{}, {x}], but it is [{}, {}]; run --serrate-propagate}}
  %0 = serrate.transpose %a [1, 0] : tensor<4x4xf32> -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----
serrate.mesh @mesh <x = 2>
#pending = #serrate.sharding<@mesh, [{}], partial sum {x}>
func.func @not_linear(%a: tensor<4xf32> {serrate.sharding = #pending}, %e: tensor<4xf32>) -> (tensor<4xf32> {serrate.sharding = #pending}) {
  // expected-error @below {{needs operand 0 sharded as [{}], but it is [{}], partial sum {x}}}
  %0 = linalg.exp {serrate.shardings = [#pending]} ins(%a : tensor<4xf32>) outs(%e : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----
serrate.mesh @mesh <x = 2>
// expected-error @below {{is undecided; run --serrate-propagate first}}
func.func @undecided(%a: tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [?]>}) {
  return
}

// -----
// expected-error @below {{the module is already partitioned}}
module attributes {serrate.stage = "partitioned"} {
}
