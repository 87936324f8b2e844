// RUN: %python %S/Inputs/against_numpy.py %s %t

// A softmax with a bias that the heads share. Only keys that it hides from a whole block are skipped.
//> def expect(q, k, v, bias):
//>     logits = q @ k.swapaxes(1, 2) + bias
//>     powers = np.exp(logits - logits.max(2, keepdims=True, initial=-np.inf))
//>     return [powers / powers.sum(2, keepdims=True) @ v]
//> for queries, keys in [(1, 1), (7, 15), (100, 35), (0, 3), (3, 0)]:
//>     given = [normal(2, queries, 3), normal(2, keys, 3), normal(2, keys, 5), normal(queries, keys)]
//>     check(given, expect(*given))
//> given = [normal(2, 4, 3), normal(2, 40, 3), normal(2, 40, 5), normal(4, 40)]
//> given[3][:, :3] = given[3][:, 20:] = -np.inf
//> check(given, expect(*given), flops=2 * 2 * 4 * 17 * 8)
//> # A query whose keys are all low gives weight to those that would be skipped.
//> given[3] = np.maximum(given[3], -1e30)
//> given[3][1] = -1e30
//> check(given, expect(*given), flops=2 * 2 * 4 * 40 * 8)
//> fails([normal(2, 4, 3), normal(2, 9, 3), normal(2, 8, 5), normal(4, 9)], "")
func.func @main(%q: tensor<2x?x3xf32>, %k: tensor<2x?x3xf32>, %v: tensor<2x?x5xf32>, %bias: tensor<?x?xf32>)
    -> tensor<2x?x5xf32> {
  %out = serrate.attention "hqd,hkd,hke,qk->hqe" factors(%q, %k) values(%v) reads(%bias) skips {
  ^bb0(%score: f32, %b: f32):
    %logit = arith.addf %score, %b : f32
    %peak = serrate.across_keys max %logit : f32
    %shifted = arith.subf %logit, %peak : f32
    %power = math.exp %shifted : f32
    %total = serrate.across_keys sum %power : f32
    %weight = arith.divf %power, %total : f32
    serrate.weights %weight : f32
  } : (tensor<2x?x3xf32>, tensor<2x?x3xf32>, tensor<2x?x5xf32>, tensor<?x?xf32>) -> tensor<2x?x5xf32>
  return %out : tensor<2x?x5xf32>
}

// -----
// Each kind of result, as in a gradient, from halves. The heads share their keys.
//> q, k, g, v = (normal(*x, dtype=np.float16) for x in [(2, 99, 3), (18, 3), (2, 99, 4), (18, 4)])
//> wide = [x.astype(np.float64) for x in (q, k, g, v)]
//> weights = (wide[0] @ wide[1].T) * (wide[2] @ wide[3].T)
//> sums = [weights @ wide[1], np.einsum("hqk,hqe->ek", weights, wide[0]), weights.sum(0), weights.max(2)]
//> check([q, k, g, v], sums, rtol=1e-4, atol=1e-3)
func.func @main(%q: tensor<2x99x3xf16>, %k: tensor<18x3xf16>, %g: tensor<2x99x4xf16>, %v: tensor<18x4xf16>)
    -> (tensor<2x99x3xf32>, tensor<3x18xf32>, tensor<99x18xf32>, tensor<2x99xf32>) {
  %r:4 = serrate.attention "hqd,kd,hqd,kd,ke,hqe->hqe,ek,qk,hq" factors(%q, %k, %g, %v) values(%k, %q) {
  ^bb0(%first: f32, %second: f32):
    %weight = arith.mulf %first, %second : f32
    %peak = serrate.across_keys max %weight : f32
    serrate.weights %weight, %weight, %weight, %peak : f32, f32, f32, f32
  } : (tensor<2x99x3xf16>, tensor<18x3xf16>, tensor<2x99x4xf16>, tensor<18x4xf16>, tensor<18x3xf16>, tensor<2x99x3xf16>)
      -> (tensor<2x99x3xf32>, tensor<3x18xf32>, tensor<99x18xf32>, tensor<2x99xf32>)
  return %r#0, %r#1, %r#2, %r#3 : tensor<2x99x3xf32>, tensor<3x18xf32>, tensor<99x18xf32>, tensor<2x99xf32>
}

// -----
// By offsets: a token in no row, an empty row, and a row that is cut off at the width.
//> x, scales, expected = normal(12, 2), normal(4), np.zeros((12, 2))
//> for begin, length in [(1, 3), (4, 4), (10, 1)]:
//>     row = x[begin : begin + length]
//>     expected[begin : begin + length] = row @ row.T * scales[:length] @ row
//> check([x, scales, np.int32([1, 4, 4, 10, 11])], [expected], flops=2 * (9 + 16 + 1) * 4)
//> check([x[:0], scales, np.int32([0])], [x[:0]], flops=0)
//> fails([x, scales, np.int32([0, 13])], "passes the end")
func.func @main(%x: tensor<?x2xf32>, %scales: tensor<4xf32>, %offsets: tensor<?xi32>) -> tensor<?x2xf32> {
  %width = arith.constant 4 : index
  %out = serrate.attention "Qd,Kd,Ke,k->Qe" factors(%x, %x) values(%x) reads(%scales) offsets [%offsets] width %width {
  ^bb0(%score: f32, %scale: f32):
    %weight = arith.mulf %score, %scale : f32
    serrate.weights %weight : f32
  } : (tensor<?x2xf32>, tensor<?x2xf32>, tensor<?x2xf32>, tensor<4xf32>, tensor<?xi32>, index) -> tensor<?x2xf32>
  return %out : tensor<?x2xf32>
}

// -----
// A causal mask over several blocks and tiles. The keys' sums take each block's own range.
//> q, k, v = normal(2, 200, 17), normal(2, 210, 17), normal(2, 210, 66)
//> for lead in (10, -100):
//>     mask = np.tri(200, 210, lead, bool) & ~np.tri(200, 210, lead - 70, bool)
//>     weights = np.where(mask, q.astype(np.float64) @ k.swapaxes(1, 2), 0)
//>     sums = [weights @ v, weights.swapaxes(1, 2) @ q, weights.sum((0, 1)), weights.sum()[None]]
//>     blocks = [mask[first : first + 96] for first in (0, 96, 192)]
//>     scores = sum(len(block) * block.any(0).sum() for block in blocks)
//>     check([q, k, v, mask], sums, rtol=1e-4, atol=2e-3, flops=2 * 2 * scores * (17 + 66 + 17))
func.func @main(%q: tensor<2x200x17xf32>, %k: tensor<2x210x17xf32>, %v: tensor<2x210x66xf32>, %mask: tensor<200x210xi1>)
    -> (tensor<2x200x66xf32>, tensor<2x210x17xf32>, tensor<210xf32>, tensor<1xf32>) {
  %r:4 = serrate.attention "hqd,hkd,hke,hqe,qk->hqe,hke,k,_" factors(%q, %k) values(%v, %q) reads(%mask) skips {
  ^bb0(%score: f32, %isVisible: i1):
    %zero = arith.constant 0.0 : f32
    %weight = arith.select %isVisible, %score, %zero : f32
    serrate.weights %weight, %weight, %weight, %weight : f32, f32, f32, f32
  } : (tensor<2x200x17xf32>, tensor<2x210x17xf32>, tensor<2x210x66xf32>, tensor<2x200x17xf32>, tensor<200x210xi1>)
      -> (tensor<2x200x66xf32>, tensor<2x210x17xf32>, tensor<210xf32>, tensor<1xf32>)
  return %r#0, %r#1, %r#2, %r#3 : tensor<2x200x66xf32>, tensor<2x210x17xf32>, tensor<210xf32>, tensor<1xf32>
}

// -----
// Values so wide that a GPU takes the heads in several chunks, the last one short.
//> q, k, v = (normal(*shape, dtype=np.float64) for shape in [(5, 3, 2), (4, 2), (4, 4100)])
//> check([q, k, v], [q @ k.T @ v, (q @ k.T).sum(0)], rtol=1e-12, atol=1e-12)
func.func @main(%q: tensor<?x3x2xf64>, %k: tensor<4x2xf64>, %v: tensor<4x4100xf64>)
    -> (tensor<?x3x4100xf64>, tensor<3x4xf64>) {
  %r:2 = serrate.attention "hqd,kd,ke->hqe,qk" factors(%q, %k) values(%v) {
  ^bb0(%score: f64):
    serrate.weights %score, %score : f64, f64
  } : (tensor<?x3x2xf64>, tensor<4x2xf64>, tensor<4x4100xf64>) -> (tensor<?x3x4100xf64>, tensor<3x4xf64>)
  return %r#0, %r#1 : tensor<?x3x4100xf64>, tensor<3x4xf64>
}

// -----
// A sum over all rows, by position. A short row's infinity doesn't reach the positions past it.
//> x, v = normal(4, 2), normal(4, 1)
//> v[0] = np.inf
//> expected = x[1:] @ x[1:].T @ v[1:]
//> expected[0] = np.inf
//> check([x, v, np.int32([0, 1, 4])], [expected], flops=2 * (1 + 9) * 3)
//> fails([x, v, np.int32([0, 1 << 30, -5])], "offsets")
func.func @main(%x: tensor<4x2xf32>, %v: tensor<4x1xf32>, %offsets: tensor<3xi32>) -> tensor<3x1xf32> {
  %width = arith.constant 3 : index
  %out = serrate.attention "Qd,Kd,Ke->qe" factors(%x, %x) values(%v) offsets [%offsets] width %width {
  ^bb0(%score: f32):
    serrate.weights %score : f32
  } : (tensor<4x2xf32>, tensor<4x2xf32>, tensor<4x1xf32>, tensor<3xi32>, index) -> tensor<3x1xf32>
  return %out : tensor<3x1xf32>
}

// -----
// A mask that fails is an error, and no key is then read out of bounds.
//> x, divisors = normal(40, 2), np.ones(40, np.int32)
//> check([x, divisors], [x @ x.T @ x], rtol=1e-4, atol=1e-4, flops=2 * 40 * 40 * 4)
//> for key in (0, 5, 33):
//>     fails([x, np.int32(np.arange(40) != key)], "division by zero")
func.func @main(%x: tensor<40x2xf32>, %divisors: tensor<40xi32>) -> tensor<40x2xf32> {
  %out = serrate.attention "qd,kd,ke,k->qe" factors(%x, %x) values(%x) reads(%divisors) skips {
  ^bb0(%score: f32, %divisor: i32):
    %seven = arith.constant 7 : i32
    %zero = arith.constant 0.0 : f32
    %quotient = arith.divsi %seven, %divisor : i32
    %isVisible = arith.cmpi eq, %quotient, %seven : i32
    %weight = arith.select %isVisible, %score, %zero : f32
    serrate.weights %weight : f32
  } : (tensor<40x2xf32>, tensor<40x2xf32>, tensor<40x2xf32>, tensor<40xi32>) -> tensor<40x2xf32>
  return %out : tensor<40x2xf32>
}
