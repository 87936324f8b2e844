// RUN: %python %S/Inputs/against_numpy.py %s %t

// Large enough to be packed in parts.
//> x, w = normal(3, 81, 80, 24), normal(3, 2, 24, 5)
//> windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(1, 2))[:, ::2, :, :, :, ::2]
//> check([x, w], [1 + np.einsum("nhwcij,ijcf->nhwf", windows, w)], atol=1e-4)
func.func @main(%x: tensor<3x81x80x24xf32>, %w: tensor<3x2x24x5xf32>) -> tensor<3x40x78x5xf32> {
  %ones = arith.constant dense<1.0> : tensor<3x40x78x5xf32>
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
      ins(%x, %w : tensor<3x81x80x24xf32>, tensor<3x2x24x5xf32>) outs(%ones : tensor<3x40x78x5xf32>) -> tensor<3x40x78x5xf32>
  return %r : tensor<3x40x78x5xf32>
}

// -----
//> for n in (0, 2):
//>     x, w, y = normal(n, 3, 6, 7), normal(4, 3, 2, 3), normal(n, 4, 5, 5)
//>     windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3), axis=(2, 3))
//>     check([x, w, y], [y + np.einsum("nchwij,fcij->nfhw", windows, w)])
func.func @main(%x: tensor<?x3x?x7xf32>, %w: tensor<4x3x2x3xf32>, %y: tensor<?x4x?x5xf32>) -> tensor<?x4x?x5xf32> {
  %r = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<?x3x?x7xf32>, tensor<4x3x2x3xf32>)
      outs(%y : tensor<?x4x?x5xf32>) -> tensor<?x4x?x5xf32>
  return %r : tensor<?x4x?x5xf32>
}

// -----
//> x, w, s, k = normal(2, 6, 19), normal(3, 19), normal(9), normal(4)
//> windows = np.lib.stride_tricks.sliding_window_view(x, 3, axis=1)
//> check([x, w, s, k], [np.einsum("nwci,ic->nwc", windows, w), np.correlate(s, k)])
func.func @main(%x: tensor<2x6x19xf32>, %w: tensor<3x19xf32>, %s: tensor<9xf32>, %k: tensor<4xf32>)
    -> (tensor<2x4x19xf32>, tensor<6xf32>) {
  %zeros = arith.constant dense<0.0> : tensor<2x4x19xf32>
  %depthwise = linalg.depthwise_conv_1d_nwc_wc ins(%x, %w : tensor<2x6x19xf32>, tensor<3x19xf32>)
      outs(%zeros : tensor<2x4x19xf32>) -> tensor<2x4x19xf32>
  %none = arith.constant dense<0.0> : tensor<6xf32>
  %plain = linalg.conv_1d ins(%s, %k : tensor<9xf32>, tensor<4xf32>) outs(%none : tensor<6xf32>) -> tensor<6xf32>
  return %depthwise, %plain : tensor<2x4x19xf32>, tensor<6xf32>
}
