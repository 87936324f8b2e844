// RUN: %python %S/Inputs/against_numpy.py %s %t

// Reshapes of views, whether or not their strides allow one.
//> for n in (0, 1, 5):
//>     x = normal(n, 3, 4)
//>     t = x.transpose(1, 0, 2)
//>     check([x], [t.reshape(3, n * 4), x[:, 1, ::2].reshape(n * 2), -x.reshape(n * 2, 6), np.int64(n)])
func.func @main(%x: tensor<?x3x4xf32>) -> (tensor<3x?xf32>, tensor<?xf32>, tensor<?x6xf32>, index) {
  %c0 = arith.constant 0 : index
  %c6 = arith.constant 6 : index
  %n = tensor.dim %x, %c0 : tensor<?x3x4xf32>
  %t = serrate.transpose %x [1, 0, 2] : tensor<?x3x4xf32> -> tensor<3x?x4xf32>
  %merged = tensor.collapse_shape %t [[0], [1, 2]] : tensor<3x?x4xf32> into tensor<3x?xf32>
  %slice = tensor.extract_slice %x[0, 1, 0] [%n, 1, 2] [1, 1, 2] : tensor<?x3x4xf32> to tensor<?x2xf32>
  %flat = tensor.collapse_shape %slice [[0, 1]] : tensor<?x2xf32> into tensor<?xf32>
  %rows = affine.apply affine_map<()[n] -> (n * 2)>()[%n]
  %shape = tensor.from_elements %rows, %c6 : tensor<2xindex>
  %negated = arith.negf %x : tensor<?x3x4xf32>
  %reshaped = tensor.reshape %negated(%shape) : (tensor<?x3x4xf32>, tensor<2xindex>) -> tensor<?x6xf32>
  return %merged, %flat, %reshaped, %n : tensor<3x?xf32>, tensor<?xf32>, tensor<?x6xf32>, index
}

// -----
// Slices with any stride, and an insertion that overlaps its source.
//> x = np.arange(10, dtype=np.int16)
//> for begin, size, step in ((1, 3, 3), (9, 10, -1), (10, 0, 1), (2, 8, 1)):
//>     part = 2 * x[begin + step * np.arange(size)]
//>     check([x, np.int64(begin), np.int64(size), np.int64(step)], [np.concatenate([part, 2 * x[size:]])])
//> for begin, size, step in ((8, 3, 1), (-1, 2, 1), (1, 3, -1), (0, 5, 2**62)):
//>     fails([x, np.int64(begin), np.int64(size), np.int64(step)], f"a slice of {size} from {begin} by {step} is out of bounds")
//> fails([x, np.int64(0), np.int64(-1), np.int64(1)], "a size is negative: -1")
func.func @main(%x: tensor<10xi16>, %begin: index, %size: index, %step: index) -> tensor<10xi16> {
  %twice = arith.addi %x, %x : tensor<10xi16>
  %part = tensor.extract_slice %twice[%begin] [%size] [%step] : tensor<10xi16> to tensor<?xi16>
  %r = tensor.insert_slice %part into %twice[0] [%size] [1] : tensor<?xi16> into tensor<10xi16>
  return %r : tensor<10xi16>
}

// -----
//> for rows in (0, 2):
//>     x = integers(0, 9, rows, 3, dtype=np.int64)
//>     padded = np.add.outer(np.arange(rows + 3), np.arange(4))
//>     padded[2:-1, 1:] = x
//>     check([x, np.int64(2)], [padded, np.concatenate([x, np.full((2, 3), 7), x])])
//> fails([x, np.int64(-1)], "cannot pad by -1")
func.func @main(%x: tensor<?x3xi64>, %low: index) -> (tensor<?x4xi64>, tensor<?x3xi64>) {
  %padded = tensor.pad %x low[%low, 1] high[1, 0] {
  ^bb0(%i: index, %j: index):
    %sum = arith.addi %i, %j : index
    %value = arith.index_cast %sum : index to i64
    tensor.yield %value : i64
  } : tensor<?x3xi64> to tensor<?x4xi64>
  %seven = arith.constant 7 : i64
  %sevens = tensor.splat %seven[%low] : tensor<?x3xi64>
  %joined = tensor.concat dim(0) %x, %sevens, %x : (tensor<?x3xi64>, tensor<?x3xi64>, tensor<?x3xi64>) -> tensor<?x3xi64>
  return %padded, %joined : tensor<?x4xi64>, tensor<?x3xi64>
}

// -----
//> check([], [[True, False, True], np.float16([1.5, -2]), [1, 2], np.zeros((0, 2)), [1, 9], [0, 0, 1], np.float32(0.5)])
func.func @main() -> (tensor<3xi1>, tensor<2xf16>, tensor<2xi32>, tensor<0x2xf32>, tensor<2xi32>, tensor<3xindex>, f32) {
  %flags = arith.constant dense<[true, false, true]> : tensor<3xi1>
  %halves = arith.constant dense<[1.5, -2.0]> : tensor<2xf16>
  %blob = arith.constant dense_resource<blob> : tensor<2xi32>
  %none = arith.constant dense<> : tensor<0x2xf32>
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9 : i32
  %changed = tensor.insert %nine into %blob[%c1] : tensor<2xi32>
  %generated = tensor.generate {
  ^bb0(%i: index):
    %half = affine.apply affine_map<(i) -> (i floordiv 2)>(%i)
    tensor.yield %half : index
  } : tensor<3xindex>
  %scalar = arith.constant 0.5 : f32
  return %flags, %halves, %blob, %none, %changed, %generated, %scalar
      : tensor<3xi1>, tensor<2xf16>, tensor<2xi32>, tensor<0x2xf32>, tensor<2xi32>, tensor<3xindex>, f32
}
{-# dialect_resources: { builtin: { blob: "0x040000000100000002000000" } } #-}

// -----
// Sizes that come from data are checked when the program runs.
//> x = normal(4)
//> check([x, np.int64(4), np.int64(4)], [x, np.zeros(4)])
//> fails([x, np.int64(3), np.int64(4)], "has size 3, but must have size 4")
//> fails([x, np.int64(4), np.int64(2**62)], "memory")
func.func @main(%x: tensor<4xf32>, %n: index, %m: index) -> (tensor<4xf32>, tensor<?xf32>) {
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%n] : tensor<?xf32>
  %r = linalg.add ins(%x, %zeros : tensor<4xf32>, tensor<?xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  %many = tensor.splat %zero[%m] : tensor<?xf32>
  return %r, %many : tensor<4xf32>, tensor<?xf32>
}

// -----
//> x = normal(5, 4)
//> check([x], [np.pad(x, ((0, 1), (0, 0))).reshape(3, 2, 4).transpose(0, 2, 1), x])
func.func @main(%x: tensor<5x4xf32>) -> (tensor<3x4x2xf32>, tensor<5x4xf32>) {
  %zero = arith.constant 0.0 : f32
  %tiles = tensor.empty() : tensor<3x4x2xf32>
  %packed = linalg.pack %x padding_value(%zero : f32) inner_dims_pos = [0] inner_tiles = [2] into %tiles
      : tensor<5x4xf32> -> tensor<3x4x2xf32>
  %plain = tensor.empty() : tensor<5x4xf32>
  %back = linalg.unpack %packed inner_dims_pos = [0] inner_tiles = [2] into %plain : tensor<3x4x2xf32> -> tensor<5x4xf32>
  return %packed, %back : tensor<3x4x2xf32>, tensor<5x4xf32>
}

// -----
//> x, at = normal(4, 3, 5), np.int32([[3, 0], [1, 4]])
//> negated = x.copy()
//> negated[at[:, 0], :, at[:, 1]] *= -1
//> check([x, at], [x[at[:, 0], :, at[:, 1]], negated])
//> fails([x, at + 1], "index 4 is out of bounds for dimension 0, of size 4")
func.func @main(%x: tensor<4x3x5xf32>, %at: tensor<2x2xi32>) -> (tensor<2x3xf32>, tensor<4x3x5xf32>) {
  %rows = tensor.gather %x[%at] gather_dims([0, 2]) : (tensor<4x3x5xf32>, tensor<2x2xi32>) -> tensor<2x3xf32>
  %slices = tensor.gather %x[%at] gather_dims([0, 2]) : (tensor<4x3x5xf32>, tensor<2x2xi32>) -> tensor<2x1x3x1xf32>
  %negated = arith.negf %slices : tensor<2x1x3x1xf32>
  %r = tensor.scatter %negated into %x[%at] scatter_dims([0, 2]) unique
      : (tensor<2x1x3x1xf32>, tensor<4x3x5xf32>, tensor<2x2xi32>) -> tensor<4x3x5xf32>
  return %rows, %r : tensor<2x3xf32>, tensor<4x3x5xf32>
}
