// RUN: serrate-opt %s --serrate-spmd | FileCheck %s
// RUN: %if runtime %{ serrate run %s --entry heads --check %}
// RUN: %if runtime %{ serrate run %s --entry uneven --check %}
// RUN: %if runtime %{ serrate run %s --entry two_heads_each --check %}

serrate.mesh @mesh <x = 8>
#pending = #serrate.sharding<@mesh, [{}, {}, {}, {}], partial sum {x}>
#parts = #serrate.sharding<@mesh, [{}, {x:(1)2}, {x:(2)2}, {x:(4)2}]>

// CHECK-LABEL: @heads
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape %arg0 {{.*}} into tensor<3x24xf32>
// CHECK-NEXT: serrate.reduce_scatter sum %[[FLAT]] on @mesh {x} dim 1 {{.*}} -> tensor<3x3xf32>
// CHECK-NOT: reduce_scatter
func.func @heads(%x: tensor<3x2x2x6xf32> {serrate.sharding = #pending}) -> (tensor<3x2x2x6xf32> {serrate.sharding = #parts}) {
  return %x : tensor<3x2x2x6xf32>
}

// The last pieces are uneven, and some are empty.
// CHECK-LABEL: @uneven
// CHECK: serrate.reduce_scatter {{.*}} {x:(1)4} dim 1
// CHECK: serrate.reduce_scatter {{.*}} {x:(4)2} dim 3
func.func @uneven(%x: tensor<3x2x2x1xf32> {serrate.sharding = #pending}) -> (tensor<3x2x2x1xf32> {serrate.sharding = #parts}) {
  return %x : tensor<3x2x2x1xf32>
}

// A device's entries are no chunk of the first two dimensions together.
// CHECK-LABEL: @two_heads_each
// CHECK: serrate.reduce_scatter {{.*}} {x:(1)2} dim 1
// CHECK: serrate.reduce_scatter {{.*}} {x:(2)4} dim 2
func.func @two_heads_each(%x: tensor<3x4x2x6xf32> {serrate.sharding = #pending}) -> (tensor<3x4x2x6xf32> {serrate.sharding = #parts}) {
  return %x : tensor<3x4x2x6xf32>
}
