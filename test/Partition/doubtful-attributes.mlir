// An attribute that may go stale, but can't be known to, gets a warning. Those that are refused are in
// stale-attributes.mlir.

// RUN: serrate-opt %s --allow-unregistered-dialect --serrate-spmd --split-input-file --verify-diagnostics -o /dev/null

serrate.mesh @mesh <x = 2>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
!T = tensor<8x6xf32>
func.func @derived_from_a_size(%a: !T {serrate.sharding = #rows}) -> !T {
  // expected-warning @below {{'my.op' is split along a size of 8, on which its attribute 'last' may depend. If the attribute must follow the shard, add "; last="}}
  %0 = "my.op"(%a) {serrate.rule = "ij->ij", last = 7} : (!T) -> !T
  // expected-warning @below {{attribute 'elements' may depend}}
  %1 = "my.op"(%0) {serrate.rule = "ij->ij", elements = 48} : (!T) -> !T
  // expected-warning @below {{attribute 'count' may depend}}
  %2 = "my.op"(%1) {serrate.rule = "ij->ij", count = 8.0} : (!T) -> !T
  // expected-warning @below {{attribute 'map' may depend}}
  %3 = "my.op"(%2) {serrate.rule = "ij->ij", map = affine_map<(i) -> (7 - i)>} : (!T) -> !T
  return %3 : !T
}

func.func @perhaps_a_coincidence(%a: !T {serrate.sharding = #rows}) -> !T {
  // expected-warning @below {{attribute 'pad_to' may depend}}
  %0 = "my.op"(%a) {serrate.rule = "ij->ij", pad_to = 8} : (!T) -> !T
  // expected-warning @below {{attribute 'reversed_shape' may depend}}
  %1 = "my.op"(%0) {serrate.rule = "ij->ij", reversed_shape = [6, 8]} : (!T) -> !T
  // expected-warning @below {{attribute 'config' may depend}}
  %2 = "my.op"(%1) {serrate.rule = "ij->ij", config = "{\"rows\": 8}"} : (!T) -> !T
  return %2 : !T
}

func.func @size_of_one(%a: tensor<1x6xf32> {serrate.sharding = #rows}) -> tensor<1x6xf32> {
  // expected-warning @below {{split along a size of 1, on which its attribute 'rows' may depend}}
  %0 = "my.op"(%a) {serrate.rule = "ij->ij", rows = 1, strides = [1, 1]} : (tensor<1x6xf32>) -> tensor<1x6xf32>
  return %0 : tensor<1x6xf32>
}

func.func @dynamic_size(%a: tensor<?x6xf32> {serrate.sharding = #rows}) -> tensor<?x6xf32> {
  // expected-warning @below {{split along a dynamic size, on which its attribute 'rows' may depend}}
  %0 = "my.op"(%a) {serrate.rule = "ij->ij", rows = 20, window = [1, 3]} : (tensor<?x6xf32>) -> tensor<?x6xf32>
  return %0 : tensor<?x6xf32>
}

func.func @notes_of_others(%a: !T {serrate.sharding = #rows}, %e: !T) -> !T {
  // expected-warning @below {{attribute 'other.shape' seems to hold too. If the attribute must follow}}
  %0 = "my.op"(%a) {serrate.rule = "ij->ij", other.shape = [8, 6]} : (!T) -> !T
  // expected-warning @below {{attribute 'other.shape' seems to hold too. Each device keeps it unchanged}}
  %1 = linalg.exp {other.shape = [8, 6], other.layer = 7} ins(%0 : !T) outs(%e : !T) -> !T
  return %1 : !T
}

func.func @control_flow(%a: !T {serrate.sharding = #rows}) -> !T {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  // expected-warning @below {{'scf.for' is split along a size of 8, which its attribute 'other.shape' seems to hold too}}
  %0 = scf.for %i = %c0 to %c8 step %c1 iter_args(%x = %a) -> !T {
    %y = math.exp %x : !T
    scf.yield %y : !T
  } {other.shape = [8, 6], other.times = 8}
  return %0 : !T
}

func.func @nothing_to_say(%a: !T {serrate.sharding = #rows}) -> !T {
  %0 = "my.op"(%a) {serrate.rule = "ij->ij", axis = 1, columns = 6, epsilon = 1.0e-5, mode = "f8", taps = 3}
      : (!T) -> !T
  %1 = "my.op"(%0) {serrate.rule = "ij->ij; last=_; config=_; other.shape=ij",
                    last = 7, config = "8x6", other.shape = [8, 6]} : (!T) -> !T
  return %1 : !T
}

// -----
serrate.mesh @mesh <x = 2>
func.func @shape_with_a_one(%a: tensor<1x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>})
    -> tensor<1x6xf32> {
  // expected-error @below {{split along a size of 1, which its attribute 'shape' seems to hold too}}
  %0 = "my.op"(%a) {serrate.rule = "ij->ij", shape = [1, 6]} : (tensor<1x6xf32>) -> tensor<1x6xf32>
  return %0 : tensor<1x6xf32>
}
