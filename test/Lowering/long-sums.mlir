// Long sums keep their digits. One running f32 would miss each of these by 1e-4 or more.

// RUN: %python %S/Inputs/against_numpy.py %s %t

// Along rows, along columns that fill more than one strip, and along everything.
//> for m, n in ((30000, 3), (3, 30000), (40, 2050), (0, 2)):
//>     x = np.full((m, n), 0.1, "f4")
//>     wide = x.astype("f8")
//>     check([x], [wide.sum(1), wide.sum(0), wide.sum()], rtol=1e-6, atol=0)
func.func @main(%x: tensor<?x?xf32>) -> (tensor<?xf32>, tensor<?xf32>, tensor<f32>) {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %r = tensor.splat %zero[%m] : tensor<?xf32>
  %c = tensor.splat %zero[%n] : tensor<?xf32>
  %a = tensor.splat %zero : tensor<f32>
  %rows = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32>) outs(%r : tensor<?xf32>) dimensions = [1]
  %columns = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32>) outs(%c : tensor<?xf32>) dimensions = [0]
  %all = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32>) outs(%a : tensor<f32>) dimensions = [0, 1]
  return %rows, %columns, %all : tensor<?xf32>, tensor<?xf32>, tensor<f32>
}

// -----
// A masked sum beside a maximum, and outputs that keep different loops. A body that reads its
// running sum, here to stop at 100, must see the true one.
//> x = np.full((20000, 2), 0.1, "f4")
//> x[::2, 0] = -1
//> wide = x.astype("f8")
//> check([x], [np.maximum(wide, 0).sum(0), x.max(0), wide.sum(1), np.float32(100)], 1e-6, 0)
#all = affine_map<(i, j) -> (i, j)>
#rows = affine_map<(i, j) -> (i)>
#columns = affine_map<(i, j) -> (j)>
func.func @main(%x: tensor<20000x2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<20000xf32>, tensor<f32>) {
  %zero = arith.constant 0.0 : f32
  %limit = arith.constant 100.0 : f32
  %c = tensor.splat %zero : tensor<2xf32>
  %r = tensor.splat %zero : tensor<20000xf32>
  %a = tensor.splat %zero : tensor<f32>
  %out:3 = linalg.generic {indexing_maps = [#all, #columns, #columns, #rows], iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<20000x2xf32>) outs(%c, %c, %r : tensor<2xf32>, tensor<2xf32>, tensor<20000xf32>) {
  ^bb0(%term: f32, %sum: f32, %max: f32, %row: f32):
    %counts = arith.cmpf ogt, %term, %zero : f32
    %more = arith.addf %sum, %term : f32
    %0 = arith.select %counts, %more, %sum : f32
    %1 = arith.maximumf %max, %term : f32
    %2 = arith.addf %row, %term : f32
    linalg.yield %0, %1, %2 : f32, f32, f32
  } -> (tensor<2xf32>, tensor<2xf32>, tensor<20000xf32>)
  %capped = linalg.reduce ins(%x : tensor<20000x2xf32>) outs(%a : tensor<f32>) dimensions = [0, 1]
    (%term: f32, %sum: f32) {
      %size = math.absf %term : f32
      %more = arith.addf %sum, %size : f32
      %0 = arith.minimumf %more, %limit : f32
      linalg.yield %0 : f32
    }
  return %out#0, %out#1, %out#2, %capped : tensor<2xf32>, tensor<2xf32>, tensor<20000xf32>, tensor<f32>
}

// -----
// Scans along either dimension, and a product that leaves the range of f32 and comes back.
//> for m, n in ((20000, 2), (2, 20000), (0, 3)):
//>     x = np.full((m, n), 0.1, "f4")
//>     wide = x.astype("f8")
//>     factors = np.array([2.0**100, 2.0**100, 2.0**-100, 0] + [2.0**100] * 60, "f4")
//>     products = [2.0**100, np.inf, 2.0**100] + [0] * 61
//>     check([x, factors], [wide.cumsum(0), wide[:, ::-1].cumsum(1)[:, ::-1], products], 4e-7, 0)
func.func @main(%x: tensor<?x?xf32>, %factors: tensor<64xf32>) -> (tensor<?x?xf32>, tensor<?x?xf32>, tensor<64xf32>) {
  %down = serrate.scan sum %x along 0 : tensor<?x?xf32>
  %back = serrate.scan sum %x along 1 reverse : tensor<?x?xf32>
  %products = serrate.scan product %factors along 0 : tensor<64xf32>
  return %down, %back, %products : tensor<?x?xf32>, tensor<?x?xf32>, tensor<64xf32>
}

// -----
// Scatters into small and large tables, with most updates in one row, and some outside.
//> for count, rows in ((40000, 3), (33, 2), (1100, 100000), (0, 2), (50, 0)):
//>     ids = np.where(rng.random(count) < 0.9, 1, integers(-1, rows + 1, count)).astype("i4")
//>     updates, table = np.full((count, 2), 0.1, "f4"), np.ones((rows, 2), "f4")
//>     inside = (ids >= 0) & (ids < rows)
//>     sums = table.astype("f8")
//>     np.add.at(sums, ids[inside], updates[inside])
//>     check([updates, table, ids], [sums, sums.T], rtol=1e-6, atol=0)
func.func @main(%updates: tensor<?x2xf32>, %table: tensor<?x2xf32>, %ids: tensor<?xi32>) -> (tensor<?x2xf32>, tensor<2x?xf32>) {
  %rows = serrate.scatter sum %updates into %table[%ids] dims [-1, 1] index_dims [0]
      : tensor<?x2xf32> into tensor<?x2xf32>, tensor<?xi32>
  %u = serrate.transpose %updates [1, 0] : tensor<?x2xf32> -> tensor<2x?xf32>
  %t = serrate.transpose %table [1, 0] : tensor<?x2xf32> -> tensor<2x?xf32>
  %columns = serrate.scatter sum %u into %t[%ids] dims [0, -1] index_dims [1]
      : tensor<2x?xf32> into tensor<2x?xf32>, tensor<?xi32>
  return %rows, %columns : tensor<?x2xf32>, tensor<2x?xf32>
}
