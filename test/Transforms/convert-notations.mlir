// RUN: serrate-opt %s --serrate-convert-notations --split-input-file --verify-diagnostics --allow-unregistered-dialect | FileCheck %s

serrate.mesh @mesh <x = 2, y = 2>

// CHECK-LABEL: @placements
// CHECK-SAME: #serrate.sharding<@mesh, [{}, {y, x}]>
// CHECK: to <@mesh, [{x}, {}], partial sum {y}>
func.func @placements(%a: tensor<4x4xf32> {serrate.sharding = #serrate.placements<@mesh, [_StridedShard(dim=1, sf=2), S(-1)]>}) -> tensor<4x4xf32> {
  %0 = serrate.constrain %a : tensor<4x4xf32> to #serrate.placements<@mesh, [Shard(0), Partial(sum)]>
  return %0 : tensor<4x4xf32>
}

// -----

serrate.mesh @mesh <x = 2, y = 2>

func.func @hidden(%a: tensor<4xf32>) {
  "other.scope"() ({
    // expected-error @below {{an annotation can't be followed inside the unregistered op 'other.scope'}}
    %0 = serrate.constrain %a : tensor<4xf32> to <@mesh, [{x}]>
    "other.yield"(%0) : (tensor<4xf32>) -> ()
  }) : () -> ()
  return
}
