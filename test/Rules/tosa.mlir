// TOSA as it is: every op is converted to one with a rule, and nothing is gathered.

// REQUIRES: runtime
// RUN: serrate run %s --check
// RUN: serrate plan %s 2>&1 | FileCheck %s
// RUN: serrate-opt %s --serrate-spmd=strict | FileCheck %s --implicit-check-not='= tosa.'

// CHECK-NOT: remark
// CHECK-NOT: all_gather

serrate.mesh @mesh <data = 2, model = 2>

func.func @main(
    %image: tensor<3x8x8x3xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}, {}, {}]>},
    %k1: tensor<6x3x3x3xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {}, {}, {}]>},
    %b1: tensor<6xf32>, %k2: tensor<4x1x1x6xf32>, %b2: tensor<4xf32>,
    %depthwise: tensor<3x3x6x1xf32>, %w: tensor<3x8x5xf32>, %ids: tensor<3x2xi32>)
    -> (tensor<3x4x5xf32>, tensor<3x4xi32>, tensor<3x2x5xf32>, tensor<3x10x8xf32>) {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %0 = tosa.conv2d %image, %k1, %b1, %zero, %zero {acc_type = f32, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}
      : (tensor<3x8x8x3xf32>, tensor<6x3x3x3xf32>, tensor<6xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3x8x8x6xf32>
  %1 = tosa.depthwise_conv2d %0, %depthwise, %b1, %zero, %zero {acc_type = f32, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}
      : (tensor<3x8x8x6xf32>, tensor<3x3x6x1xf32>, tensor<6xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3x8x8x6xf32>
  %2 = tosa.max_pool2d %1 {kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>} : (tensor<3x8x8x6xf32>) -> tensor<3x4x4x6xf32>
  %3 = tosa.avg_pool2d %2, %zero, %zero {acc_type = f32, kernel = array<i64: 3, 3>, stride = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>}
      : (tensor<3x4x4x6xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3x4x4x6xf32>
  %4 = tosa.conv2d %3, %k2, %b2, %zero, %zero {acc_type = f32, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}
      : (tensor<3x4x4x6xf32>, tensor<4x1x1x6xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3x4x4x4xf32>
  %5 = tosa.sigmoid %4 : (tensor<3x4x4x4xf32>) -> tensor<3x4x4x4xf32>
  %shape = tosa.const_shape {values = dense<[3, 8, 8]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %6 = tosa.reshape %5, %shape : (tensor<3x4x4x4xf32>, !tosa.shape<3>) -> tensor<3x8x8xf32>
  %7 = tosa.reverse %6 {axis = 1 : i32} : (tensor<3x8x8xf32>) -> tensor<3x8x8xf32>
  %8 = tosa.reduce_sum %7 {axis = 2 : i32} : (tensor<3x8x8xf32>) -> tensor<3x8x1xf32>
  %9 = tosa.mul %7, %8, %shift : (tensor<3x8x8xf32>, tensor<3x8x1xf32>, tensor<1xi8>) -> tensor<3x8x8xf32>
  %start = tosa.const_shape {values = dense<[0, 2, 0]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %size = tosa.const_shape {values = dense<[3, 4, 8]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %10 = tosa.slice %9, %start, %size : (tensor<3x8x8xf32>, !tosa.shape<3>, !tosa.shape<3>) -> tensor<3x4x8xf32>
  %11 = tosa.matmul %10, %w, %zero, %zero : (tensor<3x4x8xf32>, tensor<3x8x5xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3x4x5xf32>
  %12 = tosa.argmax %11 {axis = 2 : i32} : (tensor<3x4x5xf32>) -> tensor<3x4xi32>
  %rows = tosa.clamp %ids {min_val = 0 : i32, max_val = 3 : i32} : (tensor<3x2xi32>) -> tensor<3x2xi32>
  %13 = tosa.gather %11, %rows : (tensor<3x4x5xf32>, tensor<3x2xi32>) -> tensor<3x2x5xf32>
  %14 = tosa.concat %10, %10 {axis = 1 : i32} : (tensor<3x4x8xf32>, tensor<3x4x8xf32>) -> tensor<3x8x8xf32>
  %padding = tosa.const_shape {values = dense<[0, 0, 1, 1, 0, 0]> : tensor<6xindex>} : () -> !tosa.shape<6>
  %15 = tosa.pad %14, %padding, %zero : (tensor<3x8x8xf32>, !tosa.shape<6>, tensor<1xf32>) -> tensor<3x10x8xf32>
  return %11, %12, %13, %15 : tensor<3x4x5xf32>, tensor<3x4xi32>, tensor<3x2x5xf32>, tensor<3x10x8xf32>
}
