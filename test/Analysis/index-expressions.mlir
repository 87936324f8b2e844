// A read at a regular index becomes an operand, and any other stays a gather.

// REQUIRES: runtime
// RUN: serrate-opt %s --serrate-normalize | FileCheck %s
// RUN: serrate run %s --entry expand --check | FileCheck %s --check-prefix=FREE
// RUN: serrate run %s --entry tables --check | FileCheck %s --check-prefix=FREE
// RUN: serrate run %s --entry strided --check
// RUN: serrate run %s --entry irregular --check
// RUN: serrate run %s --entry broadcast --check

// FREE: Bytes sent by the busiest device: 0

serrate.mesh @mesh <data = 4>
#rows = #serrate.sharding<@mesh, [{data}, {}]>
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// The size is that of %x, though it is taken from another tensor and passes a select.
// CHECK-LABEL: @expand
// CHECK-NOT: serrate.gather
func.func @expand(%x: tensor<?x2xf32> {serrate.sharding = #rows, serrate.example_shape = array<i64: 5, 2>})
    -> (tensor<?x2xf32> {serrate.sharding = #rows}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %other = math.exp %x : tensor<?x2xf32>
  %n = tensor.dim %x, %c0 : tensor<?x2xf32>
  %m = tensor.dim %other, %c0 : tensor<?x2xf32>
  %wide = arith.index_cast %m : index to i64
  %negative = arith.cmpi slt, %wide, %zero : i64
  %asked = arith.index_cast %wide : i64 to index
  %size = arith.select %negative, %n, %asked : index
  %empty = tensor.empty(%size) : tensor<?x2xf32>
  %y = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]} outs(%empty : tensor<?x2xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %single = arith.cmpi eq, %n, %c1 : index
    %at = arith.select %single, %c0, %i : index
    %entry = tensor.extract %x[%at, %j] : tensor<?x2xf32>
    linalg.yield %entry : f32
  } -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// Here %x really has one row, and the result has those of %like.
// CHECK-LABEL: @broadcast
// CHECK: serrate.gather
func.func @broadcast(%x: tensor<?x2xf32> {serrate.sharding = #rows, serrate.example_shape = array<i64: 1, 2>},
                     %like: tensor<?x2xf32> {serrate.sharding = #rows, serrate.example_shape = array<i64: 5, 2>})
    -> tensor<?x2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?x2xf32>
  %y = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]} outs(%like : tensor<?x2xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %single = arith.cmpi eq, %n, %c1 : index
    %at = arith.select %single, %c0, %i : index
    %entry = tensor.extract %x[%at, %j] : tensor<?x2xf32>
    linalg.yield %entry : f32
  } -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// The rows are a constant with negative entries wrapped, and the columns a reshaped and clamped iota.
// CHECK-LABEL: @tables
// CHECK-NOT: serrate.gather
func.func @tables(%x: tensor<5x2xf32> {serrate.sharding = #rows}) -> (tensor<5x2xf32> {serrate.sharding = #rows}) {
  %zero = arith.constant 0 : i32
  %five = arith.constant 5 : i32
  %last = arith.constant 1 : index
  %ids = arith.constant dense<[-5, -4, -3, -2, -1]> : tensor<5xi32>
  %iota = tensor.generate {
  ^bb0(%k: index):
    tensor.yield %k : index
  } : tensor<2xindex>
  %columns = tensor.expand_shape %iota [[0, 1]] output_shape [1, 2] : tensor<2xindex> into tensor<1x2xindex>
  %empty = tensor.empty() : tensor<5x2xf32>
  %y = linalg.generic {indexing_maps = [#row, affine_map<(i, j) -> (0, j)>, #each], iterator_types = ["parallel", "parallel"]}
      ins(%ids, %columns : tensor<5xi32>, tensor<1x2xindex>) outs(%empty : tensor<5x2xf32>) {
  ^bb0(%id: i32, %column: index, %out: f32):
    %negative = arith.cmpi slt, %id, %zero : i32
    %wrapped = arith.addi %id, %five : i32
    %chosen = arith.select %negative, %wrapped, %id : i32
    %i = arith.index_cast %chosen : i32 to index
    %j = arith.minsi %column, %last : index
    %entry = tensor.extract %x[%i, %j] : tensor<5x2xf32>
    linalg.yield %entry : f32
  } -> tensor<5x2xf32>
  return %y : tensor<5x2xf32>
}

// CHECK-LABEL: @strided
// CHECK-NOT: serrate.gather
func.func @strided(%x: tensor<9x2xf32> {serrate.sharding = #rows}) -> tensor<3x2xf32> {
  %ids = arith.constant dense<[[7, 8], [4, 5], [1, 2]]> : tensor<3x2xindex>
  %empty = tensor.empty() : tensor<3x2xf32>
  %y = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3x2xindex>) outs(%empty : tensor<3x2xf32>) {
  ^bb0(%id: index, %out: f32):
    %j = linalg.index 1 : index
    %entry = tensor.extract %x[%id, %j] : tensor<9x2xf32>
    linalg.yield %entry : f32
  } -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// An uneven constant, an integer that wraps, and a clamp that takes effect.
// CHECK-LABEL: @irregular
// CHECK-COUNT-3: serrate.gather
func.func @irregular(%x: tensor<200x2xf32> {serrate.sharding = #rows}) -> tensor<4x2xf32> {
  %c2 = arith.constant 2 : index
  %c100 = arith.constant 100 : i8
  %ids = arith.constant dense<[0, 1, 2, 4]> : tensor<4xindex>
  %empty = tensor.empty() : tensor<4x2xf32>
  %y = linalg.generic {indexing_maps = [#row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<4xindex>) outs(%empty : tensor<4x2xf32>) {
  ^bb0(%id: index, %out: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %byte = arith.index_cast %i : index to i8
    %product = arith.muli %byte, %c100 : i8
    %signed = arith.index_cast %product : i8 to index
    %c56 = arith.constant 56 : index
    %wrapped = arith.addi %signed, %c56 : index
    %clamped = arith.minsi %i, %c2 : index
    %a = tensor.extract %x[%id, %j] : tensor<200x2xf32>
    %b = tensor.extract %x[%wrapped, %j] : tensor<200x2xf32>
    %c = tensor.extract %x[%clamped, %j] : tensor<200x2xf32>
    %ab = arith.addf %a, %b : f32
    %sum = arith.addf %ab, %c : f32
    linalg.yield %sum : f32
  } -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
}
