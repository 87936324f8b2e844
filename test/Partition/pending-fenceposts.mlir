// REQUIRES: runtime
// RUN: serrate run %s --check

// Neighbours may hold different terms of the fencepost that they share.
module attributes {serrate.target = {collectives = ["all_reduce"]}} {
  serrate.mesh @mesh <x = 3, y = 3>
  func.func @main(%x: tensor<13x9xi32>
      {serrate.sharding = #serrate.sharding<@mesh, [{}, {x} fenceposts], partial sum {y}>})
      -> (tensor<13x9xi32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}], partial sum {y}>}) {
    return %x : tensor<13x9xi32>
  }
}
