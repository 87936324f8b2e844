// RUN: serrate-opt --serrate-lower --split-input-file --verify-diagnostics --allow-unregistered-dialect %s

func.func private @elsewhere(tensor<4xf32>) -> tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{cannot lower 'func.call': @elsewhere has no body}}
  %r = call @elsewhere(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----
// Only the first is reported, even from within a fused body.
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%in: f32, %out: f32) {
    // expected-error @below {{cannot lower 'vendor.step'}}
    %step = "vendor.step"(%in) : (f32) -> f32
    linalg.yield %step : f32
  }
  %r = "vendor.sort"(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----
// expected-error @below {{'tensor<4xcomplex<f32>>' is not supported}}
func.func @main(%x: tensor<4xcomplex<f32>>) {
  return
}

// -----
// expected-error @below {{'tensor<*xf32>' needs a rank here}}
func.func @main(%x: tensor<*xf32>) {
  return
}

// -----
func.func @main(%x: tensor<4xf32>) -> tensor<?x?xf32> {
  %unranked = tensor.cast %x : tensor<4xf32> to tensor<*xf32>
  // expected-error @below {{a tensor of rank 1 is not a 'tensor<?x?xf32>'}}
  %r = tensor.cast %unranked : tensor<*xf32> to tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----
// expected-error @below {{it branches between blocks}}
func.func @main() {
  cf.br ^next
^next:
  return
}

// -----
func.func @main() -> tensor<4xf32> {
  // expected-error @below {{it needs dense data for each of its 4 elements}}
  %elided = arith.constant dense_resource<__elided__> : tensor<4xf32>
  return %elided : tensor<4xf32>
}

// -----
// expected-error @below {{has more than 2^56 elements}}
func.func @main(%x: tensor<4294967296x4294967296xf32>) {
  return
}
