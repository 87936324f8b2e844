// RUN: split-file %s %t

// A matmul of 2*3*4 and a convolution of 6*3 multiply-adds. A sum, a scaled sum, a maximum of
// products and an elementwise multiply-add are not contractions, and what is unused never runs.
// RUN: serrate plan %t/kinds.mlir | FileCheck %s --check-prefix=KINDS
// KINDS: contraction flops 84{{$}}

//--- kinds.mlir
#each = affine_map<(i) -> (i)>
#all = affine_map<(i) -> ()>
module attributes {serrate.stage = "partitioned"} {
  func.func @main(%a: tensor<2x3xi8>, %b: tensor<3x4xi8>, %c: tensor<2x4xi32>, %s: tensor<f32>,
                  %signal: tensor<8xf32>, %taps: tensor<3xf32>, %v: tensor<6xf32>, %scale: f32)
      -> (tensor<2x4xi32>, tensor<6xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<6xf32>) {
    %0 = linalg.matmul ins(%a, %b : tensor<2x3xi8>, tensor<3x4xi8>)
                       outs(%c : tensor<2x4xi32>) -> tensor<2x4xi32>
    %1 = linalg.conv_1d ins(%signal, %taps : tensor<8xf32>, tensor<3xf32>)
                        outs(%v : tensor<6xf32>) -> tensor<6xf32>
    %2 = linalg.reduce { arith.addf } ins(%v : tensor<6xf32>) outs(%s : tensor<f32>) dimensions = [0]
    %3 = linalg.generic {indexing_maps = [#each, #all], iterator_types = ["reduction"]}
        ins(%v : tensor<6xf32>) outs(%s : tensor<f32>) {
    ^bb0(%x: f32, %sum: f32):
      %product = arith.mulf %x, %scale : f32
      %next = arith.addf %sum, %product : f32
      linalg.yield %next : f32
    } -> tensor<f32>
    %4 = linalg.generic {indexing_maps = [#each, #all], iterator_types = ["reduction"]}
        ins(%v : tensor<6xf32>) outs(%s : tensor<f32>) {
    ^bb0(%x: f32, %best: f32):
      %product = arith.mulf %x, %x : f32
      %next = arith.maximumf %best, %product : f32
      linalg.yield %next : f32
    } -> tensor<f32>
    %5 = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
        ins(%v : tensor<6xf32>) outs(%v : tensor<6xf32>) {
    ^bb0(%x: f32, %y: f32):
      %product = arith.mulf %x, %x : f32
      %next = arith.addf %y, %product : f32
      linalg.yield %next : f32
    } -> tensor<6xf32>
    %unused = linalg.dot ins(%v, %v : tensor<6xf32>, tensor<6xf32>) outs(%s : tensor<f32>) -> tensor<f32>
    return %0, %1, %2, %3, %4, %5
        : tensor<2x4xi32>, tensor<6xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<6xf32>
  }
}

// Sizes pass through arithmetic, affine maps, pads and reshapes. The shards have 4, 4 and 2 rows,
// and each device pads by twice its coordinate, to 4, 6 and 6: 6 * 2 multiply-adds.
// RUN: serrate plan %t/sizes.mlir | FileCheck %s --check-prefix=SIZES
// SIZES: contraction flops 24{{$}}

//--- sizes.mlir
module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 3>
  func.func @main(%a: tensor<?x2xf32> {serrate.global_type = tensor<10x2xf32>,
                                       serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>},
                  %s: tensor<f32>, %zero: f32) -> tensor<f32> {
    %c0 = arith.constant 0 : index
    %c2 = arith.constant 2 : index
    %x = serrate.coordinate on @mesh {x}
    %scaled = affine.apply affine_map<(i) -> (i * 4 + 1)>(%x)
    %extra = arith.divui %scaled, %c2 : index
    %padded = tensor.pad %a low[0, 0] high[%extra, 0] {
    ^bb0(%i: index, %j: index):
      tensor.yield %zero : f32
    } : tensor<?x2xf32> to tensor<?x2xf32>
    %flat = tensor.collapse_shape %padded [[0, 1]] : tensor<?x2xf32> into tensor<?xf32>
    %length = tensor.dim %flat, %c0 : tensor<?xf32>
    %other = tensor.empty(%length) : tensor<?xf32>
    %dot = linalg.dot ins(%other, %other : tensor<?xf32>, tensor<?xf32>)
                      outs(%s : tensor<f32>) -> tensor<f32>
    return %dot : tensor<f32>
  }
}

// RUN: serrate plan %t/dynamic.mlir --json | FileCheck %s --check-prefix=DYNAMIC
// DYNAMIC: "bytes_sent":0,"contraction_flops":null,"peak_bytes":null

//--- dynamic.mlir
func.func @main(%a: tensor<?xf32>, %s: tensor<f32>) -> tensor<f32> {
  %dot = linalg.dot ins(%a, %a : tensor<?xf32>, tensor<?xf32>) outs(%s : tensor<f32>) -> tensor<f32>
  return %dot : tensor<f32>
}
