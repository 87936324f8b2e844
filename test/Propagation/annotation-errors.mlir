// RUN: serrate-opt %s --split-input-file --verify-diagnostics --serrate-propagate

serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{'?' must come last}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{?, x}]>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{'fenceposts' can't follow an open dimension}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x, ?} fenceposts]>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{the last dimension of a 'local' tensor can't be open}}
func.func private @f(tensor<4xi32> {serrate.sharding = #serrate.sharding<@mesh, [{x, ?}], local {x}>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{has no axes to spread, so it takes no priority}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}p1]>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{expected a priority from p0 to p2147483647}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}p99999999999]>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{axis "x" is both replicated and used}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}], replicated {x}>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{axis "y" is both replicated and used}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{y:(2)2}], replicated {y}>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{axis "x" is both replicated and used}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}], replicated {x}, partial sum {x}>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{axis "x" is used more than once}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}], replicated {x, x}>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{unknown axis "z"}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}], replicated {z}>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{'replicated' is given twice}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}], replicated {x}, replicated {y}>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
// expected-error @below {{only a dimension's axes may end in '?'}}
func.func private @f(tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}], replicated {?}>})

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{needs one sharding in 'in'}}
  serrate.manual(%a) on @mesh {x} in [] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{needs one sharding in 'out'}}
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield %b : tensor<4xf32>
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{unknown axis "z"}}
  serrate.manual(%a) on @mesh {z} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{makes axis "x" manual, which it already is}}
  serrate.manual(%a) on @mesh {x, x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{operand 0: the body must have it as 'tensor<4xf32>', but has 'tensor<8xf32>'}}
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<8xf32>):
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{result 0: the body must have it as 'tensor<8xf32>'}}
  %0 = serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [<@mesh, [{}]>] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield %b : tensor<4xf32>
  } : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{dimension 0 must have its manual axes before its others}}
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{y, x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<6xf32>) {
  // expected-error @below {{its size 6 must divide into 8 equal pieces}}
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x, y}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<6xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<?xf32>) {
  // expected-error @below {{its size must be static}}
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<?xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{dimension 0 can't be cut by rows}}
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x} fenceposts]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{'partial' only on manual axes}}
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}], partial sum {y}>] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{has only a part of the manual axis}}
  serrate.manual(%a) on @mesh {y} in [<@mesh, [{y:(1)2}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{operand 0: expected #serrate.sharding}}
  serrate.manual(%a) on @mesh {x} in [unit] out [] {
  ^bb0(%b: tensor<4xf32>):
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: index) {
  // expected-error @below {{operand 0: only tensors have shardings}}
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: index):
    serrate.yield
  } : (index) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    // expected-error @below {{but only {x} is manual here}}
    %1 = serrate.all_reduce sum %b on @mesh {y} : tensor<4xf32>
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    // expected-error @below {{works along {y}, but}}
    %1 = serrate.coordinate on @mesh {x, y}
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    // expected-error @below {{names {x}, which is manual here}}
    %1 = serrate.constrain %b : tensor<4xf32> to <@mesh, [Shard(0), Replicate()]>
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    // expected-error @below {{makes axis "x" manual, which}}
    serrate.manual() on @mesh {x} in [] out [] {
      serrate.yield
    } : () -> ()
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    // expected-error @below {{is in a manual region, so it must be inlined}}
    func.call @g() : () -> ()
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}
func.func @g() {
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>, %rows: tensor<4xi32> {serrate.rows = "j0"}) {
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{x}]>] out [] {
  ^bb0(%b: tensor<4xf32>):
    // expected-error @below {{names the jagged cut "j0", which is bound outside}}
    %1 = serrate.constrain %b : tensor<4xf32> to <@mesh, [{y} by j0]>
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>, %b: tensor<4xf32>) {
  // expected-note @below {{first member is here}}
  serrate.sharding_group %a id 0 : tensor<8xf32>
  // expected-error @below {{joins tensors of different shapes}}
  serrate.sharding_group %b id 0 : tensor<4xf32>
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-note @below {{first member is here}}
  serrate.sharding_group %a id 0 : tensor<8xf32>
  serrate.manual(%a) on @mesh {x} in [<@mesh, [{}]>] out [] {
  ^bb0(%b: tensor<8xf32>):
    // expected-error @below {{joins tensors across the border of a manual region}}
    serrate.sharding_group %b id 0 : tensor<8xf32>
    serrate.yield
  } : (tensor<8xf32>) -> ()
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<*xf32>) {
  // expected-error @below {{can't shard a tensor of unknown rank}}
  %0 = serrate.propagation_barrier %a allow none : tensor<*xf32>
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  // expected-error @below {{expected string or keyword containing one of}}
  %0 = serrate.propagation_barrier %a allow both : tensor<8xf32>
  return
}

// -----
serrate.mesh @mesh <x = 2, y = 4>
func.func @f(%a: tensor<8xf32>) {
  %0 = tensor.generate {
  ^bb0(%i: index):
    // expected-error @below {{an annotation can't be followed inside 'tensor.generate'}}
    %1 = serrate.propagation_barrier %a allow none : tensor<8xf32>
    tensor.yield %i : index
  } : tensor<8xindex>
  return
}
