// RUN: serrate-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics --serrate-normalize

// expected-error @below {{takes no device_ids}}
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2], device_ids=[1, 0]>}> : () -> ()

// -----
// expected-error @below {{can't read a missing attribute}}
"sdy.mesh"() <{sym_name = "mesh"}> : () -> ()

// -----
// expected-error @below {{with a name of its own}}
"sdy.mesh"() <{mesh = #sdy.mesh<["x"=2]>}> : () -> ()

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
// expected-error @below {{expected an attribute of Shardy's}}
func.func private @f(tensor<8xf32> {sdy.sharding = "x"})

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
// expected-error @below {{'?' must come last}}
func.func private @f(tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{?, "x"}]>})

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
// expected-error @below {{takes no priority}}
func.func private @f(tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}p1]>})

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
// expected-error @below {{expected a number from 2}}
func.func private @f(tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x":(1)0}]>})

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
// expected-error @below {{expected 'unreduced'}}
func.func private @f(tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}], other={"x"}>})

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
// expected-error @below {{has 2 dimensions, but the tensor has rank 1}}
func.func private @f(tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>})

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
serrate.mesh @own <x = 2>
// expected-error @below {{can't have both}}
func.func private @f(tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}]>, serrate.sharding = #serrate.sharding<@own, [{}]>})

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{as many shardings as values}}
  %0 = math.exp %x {sdy.sharding = #sdy.sharding_per_value<[]>} : tensor<8xf32>
  return
}

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{takes one tensor}}
  %0 = "sdy.reshard"() : () -> tensor<8xf32>
  return
}

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{needs an integer group_id}}
  "sdy.sharding_group"(%x) : (tensor<8xf32>) -> ()
  return
}

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{needs an allowed_direction}}
  %0 = "sdy.propagation_barrier"(%x) <{allowed_direction = 3 : i32}> : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{ends in 'sdy.return'}}
  "sdy.named_computation"() ({}) : () -> ()
  return
}

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{must have the types of its body}}
  "sdy.named_computation"(%x) ({ "sdy.return"() : () -> () }) : (tensor<8xf32>) -> ()
  return
}

// -----
"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=2]>}> : () -> ()
func.func @f(%x: tensor<8xf32>) {
  %0 = "sdy.manual_computation"(%x) <{manual_axes = #sdy<manual_axes{"x"}>,
      in_shardings = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>,
      out_shardings = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>}> ({
  ^bb0(%part: tensor<4xf32>):
    // expected-error @below {{is read only by serrate.from_stablehlo}}
    %1 = "stablehlo.all_reduce"(%part) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}>
        : (tensor<4xf32>) -> tensor<4xf32>
    "sdy.return"(%part) : (tensor<4xf32>) -> ()
  }) : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----
// expected-error @below {{must have static sizes}}
shard.grid @grid(shape = ?)

// -----
shard.grid @grid(shape = 2)
func.func @f(%x: tensor<8xf32>) {
  %s = shard.sharding @grid split_axes = [[0]] halo_sizes = [1, 1] : !shard.sharding
  // expected-error @below {{without halo_sizes}}
  %0 = shard.shard %x to %s : tensor<8xf32>
  return
}

// -----
shard.grid @grid(shape = 2)
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{can't read 'shard.all_reduce'}}
  %0 = shard.all_reduce %x on @grid grid_axes = [0] : tensor<8xf32> -> tensor<8xf32>
  return
}
