// Reductions along the middle axis of a mesh, of shards that are uneven and empty, of more than one
// slab on only some devices, with a NaN on one device, and of types that MPI lacks.
//> x = rng.normal(size=(3, 5, 1)).astype("f")
//> x[0, 4, 0] = x[2, 0, 0] = np.nan
//> long = rng.integers(-9, 9, (3, 2, 40000)).astype("f")
//> inputs = [x, x.astype("e"), x > 1, (x[..., ::-1] > 0).astype("b") - np.int8(1), long]
#split = #serrate.sharding<@mesh, [{a}, {b}, {c}]>
#rows = #serrate.sharding<@mesh, [{a}, {b}, {}]>
serrate.mesh @mesh <a = 2, b = 2, c = 2>
func.func @main(%x: tensor<3x5x1xf32> {serrate.sharding = #split},
                %halves: tensor<3x5x1xf16> {serrate.sharding = #split},
                %flags: tensor<3x5x1xi1> {serrate.sharding = #split},
                %bytes: tensor<3x5x1xi8> {serrate.sharding = #split},
                %long: tensor<?x2x40000xf32> {serrate.sharding = #rows})
    -> (tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xf16>,
        tensor<3x1xi1>, tensor<3x1xi8>, tensor<?x40000xf32>, tensor<3x1xf32>) {
  %low = arith.constant dense<-9.0> : tensor<3x1xf32>
  %high = arith.constant dense<9.0> : tensor<3x1xf32>
  %max = linalg.reduce { arith.maximumf } ins(%x : tensor<3x5x1xf32>) outs(%low : tensor<3x1xf32>) dimensions = [1]
  %min = linalg.reduce { arith.minimumf } ins(%x : tensor<3x5x1xf32>) outs(%high : tensor<3x1xf32>) dimensions = [1]
  %maxnum = linalg.reduce { arith.maxnumf } ins(%x : tensor<3x5x1xf32>) outs(%low : tensor<3x1xf32>) dimensions = [1]
  %minnum = linalg.reduce { arith.minnumf } ins(%x : tensor<3x5x1xf32>) outs(%high : tensor<3x1xf32>) dimensions = [1]
  %lowest = arith.constant dense<-9.0> : tensor<3x1xf16>
  %half = linalg.reduce { arith.maximumf } ins(%halves : tensor<3x5x1xf16>) outs(%lowest : tensor<3x1xf16>) dimensions = [1]
  %short = arith.truncf %x : tensor<3x5x1xf32> to tensor<3x5x1xbf16>
  %highest = arith.constant dense<9.0> : tensor<3x1xbf16>
  %least = linalg.reduce { arith.minimumf } ins(%short : tensor<3x5x1xbf16>) outs(%highest : tensor<3x1xbf16>) dimensions = [1]
  %widened = arith.extf %least : tensor<3x1xbf16> to tensor<3x1xf32>
  %false = arith.constant dense<false> : tensor<3x1xi1>
  %any = linalg.reduce { arith.ori } ins(%flags : tensor<3x5x1xi1>) outs(%false : tensor<3x1xi1>) dimensions = [1]
  %none = arith.constant dense<0> : tensor<3x1xi8>
  %umax = linalg.reduce { arith.maxui } ins(%bytes : tensor<3x5x1xi8>) outs(%none : tensor<3x1xi8>) dimensions = [1]
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %long, %c0 : tensor<?x2x40000xf32>
  %zeros = tensor.splat %zero[%rows] : tensor<?x40000xf32>
  %sums = linalg.reduce { arith.addf } ins(%long : tensor<?x2x40000xf32>) outs(%zeros : tensor<?x40000xf32>) dimensions = [1]
  return %max, %min, %maxnum, %minnum, %half, %any, %umax, %sums, %widened
      : tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xf16>,
        tensor<3x1xi1>, tensor<3x1xi8>, tensor<?x40000xf32>, tensor<3x1xf32>
}
