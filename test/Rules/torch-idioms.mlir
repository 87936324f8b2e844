// What torch-mlir emits for an embedding and attention scores with a dynamic batch: an assertion in
// a body, a resource constant, casts, tensor.reshape, and batch and heads merged for the matmul.

// REQUIRES: runtime
// RUN: serrate run %s --check --json | FileCheck %s

// CHECK: "bytes_sent": 0,

#all = affine_map<(b, s, d) -> (b, s, d)>
serrate.mesh @mesh <data = 2, model = 2>

func.func @main(
    %ids: tensor<?x5xi64> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>},
    %table: tensor<64x8xf32>,
    %weight: tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>})
    -> (tensor<?x4x5x5xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {model}, {}, {}]>}) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %two = arith.constant 2 : i64
  %four = arith.constant 4 : i64
  %five = arith.constant 5 : i64
  %zero = arith.constant 0.0 : f32
  %scale = arith.constant dense_resource<scale> : tensor<2xf32>
  %batch = tensor.dim %ids, %c0 : tensor<?x5xi64>
  %empty = tensor.empty(%batch) : tensor<?x5x8xf32>
  %x = linalg.generic {indexing_maps = [affine_map<(b, s, d) -> (b, s)>, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%ids : tensor<?x5xi64>) outs(%empty : tensor<?x5x8xf32>) {
  ^bb0(%id: i64, %out: f32):
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 2 : index
    %inside = arith.cmpi slt, %row, %c64 : index
    cf.assert %inside, "index must be smaller than dim size"
    %entry = tensor.extract %table[%row, %column] : tensor<64x8xf32>
    linalg.yield %entry : f32
  } -> tensor<?x5x8xf32>

  %tokens = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x5x8xf32> into tensor<?x8xf32>
  %count = tensor.dim %tokens, %c0 : tensor<?x8xf32>
  %flat_empty = tensor.empty(%count) : tensor<?x8xf32>
  %flat_zero = linalg.fill ins(%zero : f32) outs(%flat_empty : tensor<?x8xf32>) -> tensor<?x8xf32>
  %projected = linalg.matmul ins(%tokens, %weight : tensor<?x8xf32>, tensor<8x8xf32>) outs(%flat_zero : tensor<?x8xf32>) -> tensor<?x8xf32>
  %batch_i64 = arith.index_cast %batch : index to i64
  %shape = tensor.from_elements %batch_i64, %five, %four, %two : tensor<4xi64>
  %heads = tensor.reshape %projected(%shape) : (tensor<?x8xf32>, tensor<4xi64>) -> tensor<?x5x4x2xf32>
  %q_empty = tensor.empty(%batch) : tensor<?x4x5x2xf32>
  %q = linalg.generic {
      indexing_maps = [affine_map<(b, h, s, d) -> (b, s, h, d)>, affine_map<(b, h, s, d) -> (d)>, affine_map<(b, h, s, d) -> (b, h, s, d)>],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%heads, %scale : tensor<?x5x4x2xf32>, tensor<2xf32>) outs(%q_empty : tensor<?x4x5x2xf32>) {
  ^bb0(%a: f32, %b: f32, %out: f32):
    %product = arith.mulf %a, %b : f32
    linalg.yield %product : f32
  } -> tensor<?x4x5x2xf32>
  %k_empty = tensor.empty(%batch) : tensor<?x4x2x5xf32>
  %k = linalg.transpose ins(%heads : tensor<?x5x4x2xf32>) outs(%k_empty : tensor<?x4x2x5xf32>) permutation = [0, 2, 3, 1]

  %q3 = tensor.collapse_shape %q [[0, 1], [2], [3]] : tensor<?x4x5x2xf32> into tensor<?x5x2xf32>
  %k3 = tensor.collapse_shape %k [[0, 1], [2], [3]] : tensor<?x4x2x5xf32> into tensor<?x2x5xf32>
  %c4 = arith.constant 4 : index
  %merged = arith.muli %batch, %c4 : index
  %s_empty = tensor.empty(%merged) : tensor<?x5x5xf32>
  %s_zero = linalg.fill ins(%zero : f32) outs(%s_empty : tensor<?x5x5xf32>) -> tensor<?x5x5xf32>
  %s3 = linalg.batch_matmul ins(%q3, %k3 : tensor<?x5x2xf32>, tensor<?x2x5xf32>) outs(%s_zero : tensor<?x5x5xf32>) -> tensor<?x5x5xf32>
  %scores = tensor.expand_shape %s3 [[0, 1], [2], [3]] output_shape [%batch, 4, 5, 5] : tensor<?x5x5xf32> into tensor<?x4x5x5xf32>
  %any = tensor.cast %scores : tensor<?x4x5x5xf32> to tensor<?x?x?x?xf32>
  %back = tensor.cast %any : tensor<?x?x?x?xf32> to tensor<?x4x5x5xf32>
  %result = linalg.softmax dimension(3) ins(%back : tensor<?x4x5x5xf32>) outs(%scores : tensor<?x4x5x5xf32>) -> tensor<?x4x5x5xf32>
  return %result : tensor<?x4x5x5xf32>
}

{-#
  dialect_resources: { builtin: { scale: "0x040000000000003F00000040" } }
#-}
