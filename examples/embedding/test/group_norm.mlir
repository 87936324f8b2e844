serrate.mesh @mesh <data = 2, model = 2>

func.func private @project(tensor<8x24xf32>, tensor<24x6xf32>) -> tensor<8x6xf32>
    attributes {serrate.rule = "mk,kn->mn"}

// The result wants a reduce_scatter, which this back end lacks.
// CHECK-LABEL: func.func @main(%arg0: tensor<4x12xf32>
// CHECK: toy.group_norm %arg0 {groups = 3 : i64} : tensor<4x12xf32>
// CHECK: call @project({{.*}} : (tensor<4x12xf32>, tensor<12x6xf32>) -> tensor<4x6xf32>
// CHECK: toy.all_reduce %{{.*}} {combiner = "sum", replica_groups = dense<{{\[}}[0, 1], [2, 3]]>
// CHECK: tensor.extract_slice {{.*}} to tensor<4x3xf32>
func.func @main(
    %x: tensor<8x24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {model}]>},
    %w: tensor<24x6xf32>)
    -> (tensor<8x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {model}]>}) {
  %normal = toy.group_norm %x {groups = 6} : tensor<8x24xf32> -> tensor<8x24xf32>
  %y = call @project(%normal, %w) : (tensor<8x24xf32>, tensor<24x6xf32>) -> tensor<8x6xf32>
  return %y : tensor<8x6xf32>
}

// Two devices can't share three groups.
// CHECK-LABEL: func.func @three_groups
// CHECK: toy.all_gather %arg0 {dim = 1 : i64, replica_groups = dense<{{\[}}[0, 2], [1, 3]]>
// CHECK: toy.group_norm %{{.*}} {groups = 3 : i64} : tensor<8x24xf32>
func.func @three_groups(
    %x: tensor<8x24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {data}]>})
    -> tensor<8x24xf32> {
  %normal = toy.group_norm %x {groups = 3} : tensor<8x24xf32> -> tensor<8x24xf32>
  return %normal : tensor<8x24xf32>
}
