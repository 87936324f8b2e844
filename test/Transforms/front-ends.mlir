// RUN: serrate-opt %s --serrate-normalize | FileCheck %s

serrate.mesh @mesh <x = 2, y = 2>

// CHECK-LABEL: @placements
// CHECK-SAME: #serrate.sharding<@mesh, [{}, {y, x}]>
// CHECK: to <@mesh, [{x}, {}], partial sum {y}>
func.func @placements(%a: tensor<4x4xf32> {serrate.sharding = #serrate.placements<@mesh, [_StridedShard(dim=1, sf=2), S(-1)]>}) -> tensor<4x4xf32> {
  %0 = serrate.constrain %a : tensor<4x4xf32> to #serrate.placements<@mesh, [Shard(0), Partial(sum)]>
  return %0 : tensor<4x4xf32>
}

// CHECK-NOT: @callee
func.func private @callee(%a: tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}) -> tensor<4xf32> {
  %0 = math.exp %a : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @caller
// CHECK: %[[A:.*]] = serrate.constrain %arg0 {{.*}} [{x}]>
// CHECK: linalg.generic {{.*}} ins(%[[A]]
func.func @caller(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @callee(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @through_one_dimension
// CHECK-NEXT: tensor.expand_shape %arg0 {{.*}} into tensor<5x4x2x3xf32>
// CHECK-NEXT: tensor.collapse_shape {{.*}} into tensor<5x8x3xf32>
func.func @through_one_dimension(%a: tensor<5x4x6xf32>) -> tensor<5x8x3xf32> {
  %0 = tensor.collapse_shape %a [[0, 1, 2]] : tensor<5x4x6xf32> into tensor<120xf32>
  %1 = tensor.expand_shape %0 [[0, 1, 2]] output_shape [5, 8, 3] : tensor<120xf32> into tensor<5x8x3xf32>
  return %1 : tensor<5x8x3xf32>
}

// CHECK-LABEL: @flattened_heads
// CHECK-NOT: _shape
// CHECK: linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK-NOT: _shape
// CHECK: return
func.func @flattened_heads(%q: tensor<2x4x5x3xf32>, %k: tensor<2x4x3x5xf32>) -> tensor<2x4x5x5xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x5x5xf32>
  %0 = tensor.collapse_shape %q [[0, 1], [2], [3]] : tensor<2x4x5x3xf32> into tensor<8x5x3xf32>
  %1 = tensor.collapse_shape %k [[0, 1], [2], [3]] : tensor<2x4x3x5xf32> into tensor<8x3x5xf32>
  %2 = linalg.batch_matmul ins(%0, %1 : tensor<8x5x3xf32>, tensor<8x3x5xf32>) outs(%zero : tensor<8x5x5xf32>) -> tensor<8x5x5xf32>
  %3 = tensor.expand_shape %2 [[0, 1], [2], [3]] output_shape [2, 4, 5, 5] : tensor<8x5x5xf32> into tensor<2x4x5x5xf32>
  return %3 : tensor<2x4x5x5xf32>
}

// CHECK-LABEL: @lookup
// CHECK: linalg.generic {{.*}} ins(%arg1 : tensor<6xi32>)
// CHECK: cf.assert
// CHECK: serrate.gather %arg0[%{{.*}}] dims [-1, 1] index_dims [0]
func.func @lookup(%table: tensor<9x4xf32>, %ids: tensor<6xi32>) -> tensor<6x4xf32> {
  %0 = tensor.generate {
  ^bb0(%i: index, %j: index):
    %id = tensor.extract %ids[%i] : tensor<6xi32>
    %row = arith.index_cast %id : i32 to index
    %entry = tensor.extract %table[%row, %j] : tensor<9x4xf32>
    tensor.yield %entry : f32
  } : tensor<6x4xf32>
  return %0 : tensor<6x4xf32>
}

// CHECK-LABEL: @histogram
// CHECK-NOT: scf.for
// CHECK: serrate.scatter sum %{{.*}} into %arg0[%{{.*}}] dims [-1] index_dims [0]
func.func @histogram(%bins: tensor<9xf32>, %ids: tensor<6xindex>, %one: f32) -> tensor<9xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %0 = scf.for %i = %c0 to %c6 step %c1 iter_args(%t = %bins) -> tensor<9xf32> {
    %id = tensor.extract %ids[%i] : tensor<6xindex>
    %old = tensor.extract %t[%id] : tensor<9xf32>
    %new = arith.addf %old, %one : f32
    %next = tensor.insert %new into %t[%id] : tensor<9xf32>
    scf.yield %next : tensor<9xf32>
  }
  return %0 : tensor<9xf32>
}

// CHECK-LABEL: @running_sum
// CHECK-NEXT: serrate.scan sum %arg0 along 0 : tensor<5xf32>
func.func @running_sum(%a: tensor<5xf32>) -> tensor<5xf32> {
  %zeros = arith.constant dense<0.0> : tensor<5xf32>
  %window = tensor.empty() : tensor<5xf32>
  %padded = tensor.pad %a low[4] high[0] {
  ^bb0(%i: index):
    %zero = arith.constant 0.0 : f32
    tensor.yield %zero : f32
  } : tensor<5xf32> to tensor<9xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i + k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%padded, %window : tensor<9xf32>, tensor<5xf32>) outs(%zeros : tensor<5xf32>) {
  ^bb0(%entry: f32, %unused: f32, %sum: f32):
    %next = arith.addf %sum, %entry : f32
    linalg.yield %next : f32
  } -> tensor<5xf32>
  return %0 : tensor<5xf32>
}
