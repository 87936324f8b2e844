// RUN: %python %S/Inputs/against_numpy.py %s %t

// Values with several readers, and buffers that are overwritten in place.
//> for n in (0, 1, 37):
//>     x, b = normal(n, n), normal(n)
//>     e = np.exp(x + b)
//>     check([x, b], [e * e.T + e, x, x, e.T, (e > 1) * 1.0])
#id = affine_map<(i, j) -> (i, j)>
func.func @main(%x: tensor<?x?xf32>, %b: tensor<?xf32>)
    -> (tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf64>) {
  %wide = linalg.broadcast ins(%b : tensor<?xf32>) outs(%x : tensor<?x?xf32>) dimensions = [0]
  %sum = linalg.add ins(%x, %wide : tensor<?x?xf32>, tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) -> tensor<?x?xf32>
  %e = math.exp %sum : tensor<?x?xf32>
  %t = serrate.transpose %e [-1, 0] : tensor<?x?xf32> -> tensor<?x?xf32>
  %r = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}
      ins(%t : tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) {
  ^bb0(%in: f32, %out: f32):
    %p = math.fma %in, %out, %out : f32
    linalg.yield %p : f32
  } -> tensor<?x?xf32>
  %one = arith.constant 1.0 : f32
  %ones = linalg.fill ins(%one : f32) outs(%x : tensor<?x?xf32>) -> tensor<?x?xf32>
  %mask = arith.cmpf ogt, %e, %ones : tensor<?x?xf32>
  %m = arith.uitofp %mask : tensor<?x?xi1> to tensor<?x?xf64>
  return %r, %x, %x, %t, %m : tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf64>
}

// -----
// A buffer that is read in two orders is not overwritten.
//> x = normal(101, 101)
//> check([x], [x @ x + (x @ x).T], atol=1e-4)
func.func @main(%x: tensor<101x101xf32>) -> tensor<101x101xf32> {
  %zero = arith.constant dense<0.0> : tensor<101x101xf32>
  %p = linalg.matmul ins(%x, %x : tensor<101x101xf32>, tensor<101x101xf32>) outs(%zero : tensor<101x101xf32>) -> tensor<101x101xf32>
  %t = linalg.transpose ins(%p : tensor<101x101xf32>) outs(%zero : tensor<101x101xf32>) permutation = [1, 0]
  %r = arith.addf %p, %t : tensor<101x101xf32>
  return %r : tensor<101x101xf32>
}

// -----
// Integers at their limits.
//> least = -2**31
//> a = np.array([7, -7, 7, -7, 6, least, least, 0, -1], np.int32)
//> b = np.array([2, 2, -2, -2, 3, -1, 40, 5, 32], np.int32)
//> x, y, u, v = a.astype(int), b.astype(int), a.astype(int) % 2**32, b.astype(int) % 2**32
//> wrapped = [np.trunc(x / y).astype(int), np.fmod(x, y), x // y, -(-x // y), -(-u // v),
//>     x << np.minimum(v, 32), x >> np.minimum(v, 32), u >> np.minimum(v, 32), (x * y) >> 32,
//>     np.array([49, 49, 0, 0, 216, 0, 0, 0, 1])]
//> check([a, b], [w.astype(np.int32) for w in wrapped])
//> fails([a, b * 0], "integer division by zero")
!t = tensor<9xi32>
func.func @main(%a: !t, %b: !t) -> (!t, !t, !t, !t, !t, !t, !t, !t, !t, !t) {
  %0 = arith.divsi %a, %b : !t
  %1 = arith.remsi %a, %b : !t
  %2 = arith.floordivsi %a, %b : !t
  %3 = arith.ceildivsi %a, %b : !t
  %4 = arith.ceildivui %a, %b : !t
  %5 = arith.shli %a, %b : !t
  %6 = arith.shrsi %a, %b : !t
  %7 = arith.shrui %a, %b : !t
  %low, %8 = arith.mulsi_extended %a, %b : !t
  %9 = math.ipowi %a, %b : !t
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9 : !t, !t, !t, !t, !t, !t, !t, !t, !t, !t
}

// -----
// Half types round after every op, and conversions to integers saturate.
//> def bf16(x):
//>     bits = x.view(np.uint32).astype(np.uint64)
//>     rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).astype(np.uint32)
//>     return np.where(np.isnan(x), x, rounded.view(np.float32))
//> x = np.concatenate([normal(99) * 50, np.float32([np.nan, np.inf, -3e38, 1.00390625, 1e-7])])
//> h, b = x.astype(np.float16), bf16(x)
//> clipped = np.clip(np.nan_to_num(x), -128, 127).astype(np.int8)
//> check([x], [h * h + h, bf16(bf16(b * b) + b), clipped], rtol=0, atol=0)
func.func @main(%x: tensor<?xf32>) -> (tensor<?xf16>, tensor<?xf32>, tensor<?xi8>) {
  %h = arith.truncf %x : tensor<?xf32> to tensor<?xf16>
  %h2 = arith.mulf %h, %h : tensor<?xf16>
  %h3 = arith.addf %h2, %h : tensor<?xf16>
  %b = arith.truncf %x : tensor<?xf32> to tensor<?xbf16>
  %b2 = arith.mulf %b, %b : tensor<?xbf16>
  %b3 = arith.addf %b2, %b : tensor<?xbf16>
  %wide = arith.extf %b3 : tensor<?xbf16> to tensor<?xf32>
  %i = arith.fptosi %x : tensor<?xf32> to tensor<?xi8>
  return %h3, %wide, %i : tensor<?xf16>, tensor<?xf32>, tensor<?xi8>
}

// -----
// The inlined functions are within 3 units in the last place, over all of f32.
//> import math
//> sweep = np.arange(0, 2**32, 4099).astype(np.uint32).view(np.float32)
//> edges = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 88.72, 88.73, -103.9, 1e-45])
//> x = np.concatenate([sweep, edges, np.linspace(-6, 6, 200001, dtype=np.float32)])
//> functions = [np.exp, np.expm1, np.tanh, np.log, np.log1p, np.vectorize(math.erf)]
//> for function, actual in zip(functions, results_of([x]), strict=True):
//>     exact = function(x.astype(np.float64))
//>     rounded = exact.astype(np.float32)
//>     finite = np.isfinite(rounded)
//>     np.testing.assert_array_equal(actual[~finite], rounded[~finite])
//>     assert (np.signbit(actual) == np.signbit(rounded))[finite].all(), function
//>     ulps = (np.abs(actual - exact) / np.spacing(np.abs(rounded)))[finite]
//>     assert ulps.max() <= 3, (function, ulps.max(), x[finite][ulps.argmax()])
!t = tensor<?xf32>
func.func @main(%x: !t) -> (!t, !t, !t, !t, !t, !t) {
  %0 = math.exp %x : !t
  %1 = math.expm1 %x : !t
  %2 = math.tanh %x : !t
  %3 = math.log %x : !t
  %4 = math.log1p %x : !t
  %5 = math.erf %x : !t
  return %0, %1, %2, %3, %4, %5 : !t, !t, !t, !t, !t, !t
}

// -----
//> x, y = np.abs(normal(9, dtype=float)) * 1e3, normal(9, dtype=float)
//> n = integers(-3, 4, 9)
//> results = [np.sin(x), np.arctan2(y, x), x**y, 1 / np.sqrt(x), np.rint(x), y**n, np.fmod(x, y)]
//> check([x, y, n], results + [np.isfinite(np.exp(x))], rtol=1e-14, atol=0)
!t = tensor<9xf64>
func.func @main(%x: !t, %y: !t, %n: tensor<9xi32>) -> (!t, !t, !t, !t, !t, !t, !t, tensor<9xi1>) {
  %0 = math.sin %x : !t
  %1 = math.atan2 %y, %x : !t
  %2 = math.powf %x, %y : !t
  %3 = math.rsqrt %x : !t
  %4 = math.roundeven %x : !t
  %5 = math.fpowi %y, %n : !t, tensor<9xi32>
  %6 = arith.remf %x, %y : !t
  %e = math.exp %x : !t
  %7 = math.isfinite %e : !t
  return %0, %1, %2, %3, %4, %5, %6, %7 : !t, !t, !t, !t, !t, !t, !t, tensor<9xi1>
}

// -----
// Lookups, indices, maps that are not linear, and an assertion in a body.
//> table, ids = normal(3), np.int64([2, 0, 1, 1, 0, 2])
//> i = np.arange(6)
//> check([table, ids], [table[ids] * table[i // 2] + i])
//> fails([table, ids + 1], "index 3 is out of bounds for dimension 0, of size 3")
//> fails([table, ids - 1], "100% of ids are {} positive")
//> fails([table[:2], ids % 2], "index 2 is out of bounds")
func.func @main(%table: tensor<?xf32>, %ids: tensor<6xi64>) -> tensor<6xf32> {
  %negated = arith.negf %table : tensor<?xf32>
  %empty = tensor.empty() : tensor<6xf32>
  %r = linalg.generic {iterator_types = ["parallel"], indexing_maps = [
      affine_map<(i) -> (i)>, affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i)>]}
      ins(%ids, %negated : tensor<6xi64>, tensor<?xf32>) outs(%empty : tensor<6xf32>) {
  ^bb0(%id: i64, %scale: f32, %out: f32):
    %zero = arith.constant 0 : i64
    %ok = arith.cmpi sge, %id, %zero : i64
    cf.assert %ok, "100% of ids are {} positive"
    %at = arith.index_cast %id : i64 to index
    %found = tensor.extract %negated[%at] : tensor<?xf32>
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %f = arith.sitofp %n : i32 to f32
    %value = math.fma %found, %scale, %f : f32
    linalg.yield %value : f32
  } -> tensor<6xf32>
  return %r : tensor<6xf32>
}
