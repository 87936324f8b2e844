// Annotations travel backward as wishes, and a slice that all uses take moves up.

// RUN: serrate-opt %s --serrate-propagate | FileCheck %s --implicit-check-not=serrate.reshard

serrate.mesh @mesh <x = 4, y = 2>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#columns = #serrate.sharding<@mesh, [{}, {x}]>
#whole = #serrate.sharding<@mesh, [{}, {}]>
!T = tensor<8x8xf32>

// CHECK-LABEL: @slice_moves_up_to_the_argument
// CHECK-SAME: %arg0: tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>}
func.func @slice_moves_up_to_the_argument(%a: !T) -> (!T {serrate.sharding = #rows}) {
  %e = tensor.empty() : !T
  %0 = linalg.exp ins(%a : !T) outs(%e : !T) -> !T
  %1 = serrate.transpose %0 [1, 0] : !T -> !T
  return %1 : !T
}

// CHECK-LABEL: @slice_stops_at_an_annotation
// CHECK: serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{x}, {}]>
// CHECK: linalg.exp {{.*}}<@mesh, [{x}, {}]>
func.func @slice_stops_at_an_annotation(%a: !T {serrate.sharding = #whole}) -> (!T {serrate.sharding = #rows}) {
  %e = tensor.empty() : !T
  %0 = linalg.exp ins(%a : !T) outs(%e : !T) -> !T
  return %0 : !T
}

// CHECK-LABEL: @slice_stays_if_uses_disagree
// CHECK: %[[EXP:.*]] = linalg.exp {{.*}}<@mesh, [{}, {}]>
// CHECK: serrate.reshard %[[EXP]] : tensor<8x8xf32> to <@mesh, [{x}, {}]>
// CHECK: serrate.reshard %[[EXP]] : tensor<8x8xf32> to <@mesh, [{}, {x}]>
func.func @slice_stays_if_uses_disagree(%a: !T) -> (!T {serrate.sharding = #rows}, !T {serrate.sharding = #columns}) {
  %e = tensor.empty() : !T
  %0 = linalg.exp ins(%a : !T) outs(%e : !T) -> !T
  return %0, %0 : !T, !T
}

// CHECK-LABEL: @common_part_of_two_slices_moves_up
// CHECK: linalg.exp {{.*}}<@mesh, [{x}, {}]>
// CHECK: serrate.reshard {{.*}} to <@mesh, [{x, y}, {}]>
// CHECK: serrate.reshard {{.*}} to <@mesh, [{x}, {y}]>
func.func @common_part_of_two_slices_moves_up(%a: !T {serrate.sharding = #rows})
    -> (!T {serrate.sharding = #serrate.sharding<@mesh, [{x, y}, {}]>}, !T {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>}) {
  %e = tensor.empty() : !T
  %0 = linalg.exp ins(%a : !T) outs(%e : !T) -> !T
  return %0, %0 : !T, !T
}

// CHECK-LABEL: @undecided_dimension_is_filled_in
// CHECK-SAME: %arg0: tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>}
func.func @undecided_dimension_is_filled_in(%a: !T {serrate.sharding = #serrate.sharding<@mesh, [{x}, ?]>})
    -> (!T {serrate.sharding = #serrate.sharding<@mesh, [?, {y}]>}) {
  return %a : !T
}

// A contraction grants a wish at once, since the split saves work.
// CHECK-LABEL: @contraction_takes_its_wish
// CHECK: serrate.reshard %arg0 : tensor<8x8xf32> to <@mesh, [{x}, {}]>
// CHECK: linalg.matmul {{.*}}<@mesh, [{x}, {}]>
// CHECK: serrate.reshard {{.*}} to <@mesh, [{}, {}]>
func.func @contraction_takes_its_wish(%a: !T {serrate.sharding = #whole}, %b: !T {serrate.sharding = #whole})
    -> (!T {serrate.sharding = #rows}, !T {serrate.sharding = #whole}) {
  %zero = arith.constant dense<0.0> : !T
  %0 = linalg.matmul ins(%a, %b : !T, !T) outs(%zero : !T) -> !T
  %1 = serrate.constrain %0 : !T to #rows
  return %1, %1 : !T, !T
}

// CHECK-LABEL: @small_operand_is_gathered_before_it_grows
// CHECK: serrate.reshard %arg0 : tensor<8xf32> to <@mesh, [{}]>
// CHECK: linalg.generic {{.*}}<@mesh, [{}, {}]>
func.func @small_operand_is_gathered_before_it_grows(%a: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}, %b: tensor<8xf32>)
    -> (!T {serrate.sharding = #whole}) {
  %e = tensor.empty() : !T
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%a, %b : tensor<8xf32>, tensor<8xf32>) outs(%e : !T) {
  ^bb0(%u: f32, %v: f32, %old: f32):
    %sum = arith.addf %u, %v : f32
    linalg.yield %sum : f32
  } -> !T
  return %0 : !T
}

// CHECK-LABEL: @even_reshape_takes_a_slice
// CHECK-SAME: %arg0: tensor<8x3xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}
func.func @even_reshape_takes_a_slice(%a: tensor<8x3xf32>) -> (tensor<24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}) {
  %0 = tensor.collapse_shape %a [[0, 1]] : tensor<8x3xf32> into tensor<24xf32>
  return %0 : tensor<24xf32>
}

// An uneven one would have to exchange.
// CHECK-LABEL: @uneven_reshape_takes_no_slice
// CHECK: tensor.collapse_shape {{.*}}<@mesh, [{}]>
// CHECK: serrate.reshard {{.*}} to <@mesh, [{x}]>
func.func @uneven_reshape_takes_no_slice(%a: tensor<3x8xf32> {serrate.sharding = #whole}) -> (tensor<24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}) {
  %0 = tensor.collapse_shape %a [[0, 1]] : tensor<3x8xf32> into tensor<24xf32>
  return %0 : tensor<24xf32>
}

// CHECK-LABEL: @reshape_deals_out_parts_of_an_axis
// CHECK: tensor.expand_shape {{.*}}<@mesh, [{x:(1)2}, {x:(2)2}]>
func.func @reshape_deals_out_parts_of_an_axis(%a: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}) -> tensor<2x4xf32> {
  %0 = tensor.expand_shape %a [[0, 1]] output_shape [2, 4] : tensor<8xf32> into tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @values_follow_their_rows
// CHECK-SAME: %arg0: tensor<?x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x} by j0, {}]>}
// CHECK: serrate.reshard {{.*}} : tensor<4xf32> to <@mesh, [{}]>
func.func @values_follow_their_rows(%values: tensor<?x4xf32>, %lengths: tensor<8xi32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>})
    -> (tensor<8x4xf32>, tensor<4xf32>) {
  %offsets = serrate.cumsum complete %lengths : tensor<8xi32> -> tensor<9xi32>
  %sums = serrate.segment_reduce sum %values offsets[%offsets] : tensor<?x4xf32>, tensor<9xi32> -> tensor<8x4xf32>
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %total = linalg.reduce { arith.addf } ins(%values : tensor<?x4xf32>) outs(%zero : tensor<4xf32>) dimensions = [0]
  return %sums, %total : tensor<8x4xf32>, tensor<4xf32>
}
