// RUN: %python %S/Inputs/against_numpy.py %s %t

// Along rows, columns and everything, with initial values that count once.
//> for m, n in ((5, 67), (0, 3), (3, 0), (1, 1)):
//>     x, r, c = normal(m, n), normal(m), normal(n)
//>     check([x, r, c], [r + (x * x).sum(1), np.maximum(c, x.max(0, initial=-9)), 2 + x.sum()])
//> x, r, c = normal(2, 70), normal(2), normal(70)
//> x[1, 33] = np.nan
//> check([x, r, c], [r + (x * x).sum(1), np.maximum(c, x.max(0)), np.nan])
func.func @main(%x: tensor<?x?xf32>, %r: tensor<?xf32>, %c: tensor<?xf32>)
    -> (tensor<?xf32>, tensor<?xf32>, tensor<f32>) {
  %squares = arith.mulf %x, %x : tensor<?x?xf32>
  %rows = linalg.reduce { arith.addf } ins(%squares : tensor<?x?xf32>) outs(%r : tensor<?xf32>) dimensions = [1]
  %columns = linalg.reduce { arith.maximumf } ins(%x : tensor<?x?xf32>) outs(%c : tensor<?xf32>) dimensions = [0]
  %two = arith.constant dense<2.0> : tensor<f32>
  %all = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32>) outs(%two : tensor<f32>) dimensions = [0, 1]
  return %rows, %columns, %all : tensor<?xf32>, tensor<?xf32>, tensor<f32>
}

// -----
// Argmax keeps the first of equals, and a body that doesn't commute keeps its order.
//> x = integers(0, 3, 4, 5, 6)
//> digits = x.transpose(1, 0, 2).reshape(5, 24) @ 3 ** np.arange(23, -1, -1)
//> check([x], [x.max(0), x.argmax(0), digits])
#all = affine_map<(i, j, k) -> (i, j, k)>
#kept = affine_map<(i, j, k) -> (j, k)>
func.func @main(%x: tensor<4x5x6xi32>) -> (tensor<5x6xi32>, tensor<5x6xindex>, tensor<5xi64>) {
  %lowest = arith.constant dense<-1> : tensor<5x6xi32>
  %first = arith.constant dense<0> : tensor<5x6xindex>
  %max, %at = linalg.generic {indexing_maps = [#all, #kept, #kept], iterator_types = ["reduction", "parallel", "parallel"]}
      ins(%x : tensor<4x5x6xi32>) outs(%lowest, %first : tensor<5x6xi32>, tensor<5x6xindex>) {
  ^bb0(%in: i32, %best: i32, %where: index):
    %i = linalg.index 0 : index
    %better = arith.cmpi sgt, %in, %best : i32
    %value = arith.select %better, %in, %best : i32
    %index = arith.select %better, %i, %where : index
    linalg.yield %value, %index : i32, index
  } -> (tensor<5x6xi32>, tensor<5x6xindex>)
  %zeros = arith.constant dense<0> : tensor<5xi64>
  %digits = linalg.reduce ins(%x : tensor<4x5x6xi32>) outs(%zeros : tensor<5xi64>) dimensions = [0, 2]
    (%in: i32, %sum: i64) {
      %three = arith.constant 3 : i64
      %shifted = arith.muli %sum, %three : i64
      %digit = arith.extsi %in : i32 to i64
      %next = arith.addi %shifted, %digit : i64
      linalg.yield %next : i64
    }
  return %max, %at, %digits : tensor<5x6xi32>, tensor<5x6xindex>, tensor<5xi64>
}

// -----
// In f16 a sum of ones would stop at 2048, and in bf16 at 256.
//> x = np.ones((4096, 2), np.float16)
//> check([x], [np.full(2, 4096), np.float32(8192), np.full((2, 2), 4096), x.cumsum(0, np.float32).astype(np.float16)])
func.func @main(%x: tensor<4096x2xf16>) -> (tensor<2xf16>, tensor<f32>, tensor<2x2xf16>, tensor<4096x2xf16>) {
  %z1 = arith.constant dense<0.0> : tensor<2xf16>
  %columns = linalg.reduce { arith.addf } ins(%x : tensor<4096x2xf16>) outs(%z1 : tensor<2xf16>) dimensions = [0]
  %wide = arith.extf %x : tensor<4096x2xf16> to tensor<4096x2xf32>
  %b = arith.truncf %wide : tensor<4096x2xf32> to tensor<4096x2xbf16>
  %z0 = arith.constant dense<0.0> : tensor<bf16>
  %all = linalg.reduce { arith.addf } ins(%b : tensor<4096x2xbf16>) outs(%z0 : tensor<bf16>) dimensions = [0, 1]
  %total = arith.extf %all : tensor<bf16> to tensor<f32>
  %t = serrate.transpose %x [1, 0] : tensor<4096x2xf16> -> tensor<2x4096xf16>
  %z2 = arith.constant dense<0.0> : tensor<2x2xf16>
  %product = linalg.matmul ins(%t, %x : tensor<2x4096xf16>, tensor<4096x2xf16>) outs(%z2 : tensor<2x2xf16>) -> tensor<2x2xf16>
  %running = serrate.scan sum %x along 0 : tensor<4096x2xf16>
  return %columns, %total, %product, %running : tensor<2xf16>, tensor<f32>, tensor<2x2xf16>, tensor<4096x2xf16>
}

// -----
//> x = normal(3, 40)
//> x[:, 5:9] = -np.inf
//> check([x], [np.exp(x) / np.exp(x).sum(1, keepdims=True)], atol=0)
func.func @main(%x: tensor<3x40xf32>) -> tensor<3x40xf32> {
  %empty = tensor.empty() : tensor<3x40xf32>
  %r = linalg.softmax dimension(1) ins(%x : tensor<3x40xf32>) outs(%empty : tensor<3x40xf32>) -> tensor<3x40xf32>
  return %r : tensor<3x40xf32>
}

// -----
//> x = normal(2, 7, 6, 3)
//> windows = np.lib.stride_tricks.sliding_window_view(x, (3, 2), axis=(1, 2))[:, ::2, ::2]
//> check([x], [windows.max((4, 5))])
//> fails([x[:, :6]], "indices 0 to 6 are out of bounds for dimension 1 of operand 0, of size 6")
func.func @main(%x: tensor<2x?x6x3xf32>) -> tensor<2x3x3x3xf32> {
  %window = tensor.empty() : tensor<3x2xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<2x3x3x3xf32>
  %r = linalg.pooling_nhwc_max {strides = dense<2> : vector<2xi64>, dilations = dense<1> : vector<2xi64>}
      ins(%x, %window : tensor<2x?x6x3xf32>, tensor<3x2xf32>) outs(%lowest : tensor<2x3x3x3xf32>) -> tensor<2x3x3x3xf32>
  return %r : tensor<2x3x3x3xf32>
}

// -----
// Positions out of range give zero, or are dropped.
//> table, ids = normal(5, 3), np.int32([4, -1, 0, 4, 5, 2])
//> inside = (ids >= 0) & (ids < 5)
//> rows = np.where(inside[:, None], table[ids % 5], 0)
//> sums = table.copy()
//> np.add.at(sums, ids[inside], rows[inside])
//> check([table, ids], [rows, sums, np.maximum.accumulate(table[:, ::-1], 1)[:, ::-1]])
func.func @main(%table: tensor<?x3xf32>, %ids: tensor<6xi32>) -> (tensor<6x3xf32>, tensor<?x3xf32>, tensor<?x3xf32>) {
  %rows = serrate.gather %table[%ids] dims [-1, 1] index_dims [0] : tensor<?x3xf32>, tensor<6xi32> -> tensor<6x3xf32>
  %sums = serrate.scatter sum %rows into %table[%ids] dims [-1, 1] index_dims [0]
      : tensor<6x3xf32> into tensor<?x3xf32>, tensor<6xi32>
  %running = serrate.scan max %table along 1 reverse : tensor<?x3xf32>
  return %rows, %sums, %running : tensor<6x3xf32>, tensor<?x3xf32>, tensor<?x3xf32>
}
