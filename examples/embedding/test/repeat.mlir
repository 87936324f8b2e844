serrate.mesh @mesh <data = 2, model = 2>

// The loop has no rule of its own. What it carries stays split, and its body communicates.
// CHECK-LABEL: func.func @main(%arg0: tensor<4x12xf32>
// CHECK: toy.repeat 3(%arg0)
// CHECK-NEXT: ^bb0(%[[X:.*]]: tensor<4x12xf32>):
// CHECK-NEXT: toy.group_norm %[[X]] {groups = 3 : i64}
// CHECK: toy.all_reduce
// CHECK: toy.yield %{{.*}} : tensor<4x12xf32>
// CHECK-NEXT: } : (tensor<4x12xf32>) -> tensor<4x12xf32>
func.func @main(
    %x: tensor<8x24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {model}]>},
    %w: tensor<24x24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}]>})
    -> tensor<8x24xf32> {
  %y = toy.repeat 3(%x) {
  ^bb0(%carried: tensor<8x24xf32>):
    %normal = toy.group_norm %carried {groups = 6} : tensor<8x24xf32> -> tensor<8x24xf32>
    %mixed = func.call @mix(%normal, %w) : (tensor<8x24xf32>, tensor<24x24xf32>) -> tensor<8x24xf32>
    %next = serrate.constrain %mixed : tensor<8x24xf32> to <@mesh, [{data}, {model}]>
    toy.yield %next : tensor<8x24xf32>
  } : (tensor<8x24xf32>) -> tensor<8x24xf32>
  return %y : tensor<8x24xf32>
}

func.func private @mix(tensor<8x24xf32>, tensor<24x24xf32>) -> tensor<8x24xf32>
    attributes {serrate.rule = "mk,kn->mn"}
