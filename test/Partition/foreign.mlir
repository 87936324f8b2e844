// Other dialects' attributes, tensors' encodings and locations go through all four stages.
// RUN: serrate-opt %s --serrate-spmd --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not='loc(unknown)'

// CHECK: module attributes {my.module
module attributes {my.module} {
// CHECK: serrate.mesh {{.*}} {my.mesh}
serrate.mesh @mesh <x = 2> {my.mesh}

// CHECK-LABEL: @encodings(%arg0: tensor<4x6xf32, "tiled"> {my.argument
// CHECK-SAME: -> (tensor<6x8xf32, "tiled"> {my.result
// CHECK-SAME: attributes {my.function}
// CHECK: linalg.generic {{.*}}{my.exp}
// CHECK: } -> tensor<4x6xf32, "tiled"> loc("exp")
// CHECK: linalg.transpose {{.*}} outs(%{{.*}} : tensor<6x4xf32, "tiled">) {{.*}}{my.transpose} loc("transpose")
// CHECK: serrate.all_gather {{.*}} -> tensor<6x8xf32, "tiled">
func.func @encodings(
    %a: tensor<8x6xf32, "tiled"> {my.argument, serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>})
    -> (tensor<6x8xf32, "tiled"> {my.result, serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>})
    attributes {my.function} {
  %0 = math.exp %a {my.exp} : tensor<8x6xf32, "tiled"> loc("exp")
  %empty = tensor.empty() : tensor<6x8xf32, "tiled">
  %1 = linalg.transpose ins(%0 : tensor<8x6xf32, "tiled">) outs(%empty : tensor<6x8xf32, "tiled">)
      permutation = [1, 0] {my.transpose} loc("transpose")
  return %1 : tensor<6x8xf32, "tiled">
}

// CHECK-LABEL: @encoded_views
// CHECK: tensor.expand_shape {{.*}} into tensor<4x2x3xf32, "tiled">
// CHECK: tensor.extract_slice {{.*}} to tensor<4x2xf32, "tiled">
// CHECK: tensor.concat {{.*}} -> tensor<4x12xf32, "tiled">
func.func @encoded_views(
    %a: tensor<8x6xf32, "tiled"> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>})
    -> (tensor<8x2x3xf32, "tiled">, tensor<8x2xf32, "tiled">, tensor<8x12xf32, "tiled">) {
  %0 = tensor.expand_shape %a [[0], [1, 2]] output_shape [8, 2, 3]
      : tensor<8x6xf32, "tiled"> into tensor<8x2x3xf32, "tiled">
  %1 = tensor.extract_slice %a[0, 1] [8, 2] [1, 1] : tensor<8x6xf32, "tiled"> to tensor<8x2xf32, "tiled">
  %2 = tensor.concat dim(1) %a, %a : (tensor<8x6xf32, "tiled">, tensor<8x6xf32, "tiled">) -> tensor<8x12xf32, "tiled">
  return %0, %1, %2 : tensor<8x2x3xf32, "tiled">, tensor<8x2xf32, "tiled">, tensor<8x12xf32, "tiled">
}

// CHECK-LABEL: @rebuilt
// CHECK-DAG: {my.exp
// CHECK-DAG: {my.softmax
// CHECK-DAG: {my.expand{{.*}} loc("expand")
// CHECK-DAG: {my.slice{{.*}} loc("slice")
// CHECK-DAG: {my.pad
// CHECK-DAG: {my.concat{{.*}} loc("concat")
// CHECK-DAG: {my.insert{{.*}} loc("insert")
// CHECK-DAG: {my.cumsum{{.*}} loc("cumsum")
func.func @rebuilt(%a: tensor<8x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>},
                   %n: tensor<8xi32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}, %zero: f32)
    -> (tensor<8x2x3xf32>, tensor<10x2xf32>, tensor<8x12xf32>, tensor<9xi32>) {
  %0 = math.exp %a {my.exp} : tensor<8x6xf32>
  %1 = linalg.softmax {my.softmax} dimension(1) ins(%0 : tensor<8x6xf32>) outs(%0 : tensor<8x6xf32>) -> tensor<8x6xf32>
  %2 = tensor.expand_shape %1 [[0], [1, 2]] output_shape [8, 2, 3] {my.expand}
      : tensor<8x6xf32> into tensor<8x2x3xf32> loc("expand")
  %3 = tensor.extract_slice %1[0, 1] [8, 2] [1, 1] {my.slice} : tensor<8x6xf32> to tensor<8x2xf32> loc("slice")
  %4 = tensor.pad %3 low[1, 0] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } {my.pad} : tensor<8x2xf32> to tensor<10x2xf32>
  %5 = tensor.concat dim(1) %a, %1 {my.concat} : (tensor<8x6xf32>, tensor<8x6xf32>) -> tensor<8x12xf32> loc("concat")
  %6 = tensor.insert_slice %3 into %5[0, 3] [8, 2] [1, 1] {my.insert} : tensor<8x2xf32> into tensor<8x12xf32> loc("insert")
  %7 = serrate.cumsum complete %n {my.cumsum} : tensor<8xi32> -> tensor<9xi32> loc("cumsum")
  return %2, %4, %6, %7 : tensor<8x2x3xf32>, tensor<10x2xf32>, tensor<8x12xf32>, tensor<9xi32>
}
}
