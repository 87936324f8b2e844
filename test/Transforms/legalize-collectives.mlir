// RUN: serrate-opt %s --serrate-legalize-collectives --split-input-file --verify-diagnostics | FileCheck %s

module attributes {serrate.target = {collectives = ["all_reduce"]}} {
serrate.mesh @mesh <x = 2, y = 2>

// CHECK-LABEL: @allowed
// CHECK-NEXT: serrate.all_reduce sum %arg0 on @mesh {x} :
func.func @allowed(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @reduce_scatter_from_all_reduce
// CHECK: %[[SUM:.*]] = serrate.all_reduce sum %arg0 {{.*}}the target has no reduce_scatter
// CHECK: tensor.extract_slice %[[SUM]]
func.func @reduce_scatter_from_all_reduce(%a: tensor<4xf32>) -> tensor<2xf32> {
  %0 = serrate.reduce_scatter sum %a on @mesh {x} dim 0 : tensor<4xf32> -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @all_gather_from_all_reduce
// CHECK: arith.constant -0.0
// CHECK: %[[PLACED:.*]] = tensor.insert_slice %arg0
// CHECK: serrate.all_reduce sum %[[PLACED]]
func.func @all_gather_from_all_reduce(%a: tensor<4xf32>) -> tensor<8xf32> {
  %0 = serrate.all_gather %a on @mesh {x} dim 0 : tensor<4xf32> -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
}

// -----

module attributes {serrate.target = {collectives = ["reduce_scatter", "all_gather"]}} {
serrate.mesh @mesh <x = 2, y = 2>

// CHECK-LABEL: @all_reduce_in_two_halves
// CHECK: %[[PART:.*]] = serrate.reduce_scatter sum %arg0
// CHECK: serrate.all_gather %[[PART]]
func.func @all_reduce_in_two_halves(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @all_to_all_from_all_gather
// CHECK: %[[WHOLE:.*]] = serrate.all_gather %arg0 on @mesh {x} dim 0
// CHECK: tensor.extract_slice %[[WHOLE]]
func.func @all_to_all_from_all_gather(%a: tensor<2x4xf32>) -> tensor<4x2xf32> {
  %0 = serrate.all_to_all %a on @mesh {x} split 1 concat 0 : tensor<2x4xf32> -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}
}

// -----

module attributes {serrate.target = {collectives = ["exchange"]}} {
serrate.mesh @mesh <x = 2, y = 2>

// CHECK-LABEL: @permute_from_exchange
// CHECK: serrate.exchange {{.*}} from [{x, y}, {}] to [{y, x}, {}]
func.func @permute_from_exchange(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = serrate.permute %a on @mesh from {x, y} to {y, x} : tensor<4xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
}

// -----

module attributes {serrate.target = {collectives = ["permute"]}} {
serrate.mesh @mesh <x = 2, y = 2>

func.func @nothing_to_build_from(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{the target has no all_reduce, nor collectives to build one from}}
  %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
  return %0 : tensor<4xf32>
}
}
