// RUN: serrate-opt %s --split-input-file --verify-diagnostics

func.func @dimension(%x: tensor<4xf32>) {
  // expected-error @below {{can't sort dimension 1 of a tensor of rank 1}}
  %sorted, %order = serrate.sort %x along 1 : tensor<4xf32> -> tensor<4xf32>, tensor<4xi64>
  return
}

// -----

func.func @batch(%bounds: tensor<2x4xf32>, %x: tensor<3x5xf32>) {
  // expected-error @below {{needs values of type 'tensor<2x?xf32>', but has 'tensor<3x5xf32>'}}
  %0 = serrate.search %bounds for %x : tensor<2x4xf32>, tensor<3x5xf32> -> tensor<3x5xi64>
  return
}

// -----

func.func @rows(%x: tensor<4x2xf32>, %offsets: tensor<4xi32>, %n: index) {
  // expected-error @below {{needs entries for the rows of type 'tensor<3x2xf32>'}}
  %0 = serrate.repeat_rows %x offsets [%offsets] total %n : tensor<4x2xf32>, tensor<4xi32> -> tensor<?x2xf32>
  return
}

// -----

func.func @weights(%table: tensor<8x2xf32>, %ids: tensor<5xi32>, %offsets: tensor<4xi32>, %weights: tensor<6xf32>) {
  // expected-error @below {{needs weights of type 'tensor<5xf32>'}}
  %0 = serrate.pool %table[%ids] offsets [%offsets] weights %weights
      : tensor<8x2xf32>, tensor<5xi32>, tensor<4xi32>, tensor<6xf32> -> tensor<3x2xf32>
  return
}

// -----

serrate.mesh @mesh <x = 4>
func.func @counts(%x: tensor<8xf32>, %counts: tensor<3xi64>, %n: index) {
  // expected-error @below {{needs one count for each of its 4 devices}}
  %0 = serrate.route %x on @mesh {x} send %counts : tensor<3xi64> receive %counts : tensor<3xi64>
      sizes [%n] : tensor<8xf32> -> tensor<?xf32>
  return
}

// -----

serrate.mesh @mesh <x = 2>
func.func @elements(%a: tensor<8xf32>, %b: tensor<8xi32>, %counts: tensor<2xi64>) {
  // expected-error @below {{needs one element type}}
  %0:2 = serrate.route %a, %b on @mesh {x} send %counts, %counts : tensor<2xi64>, tensor<2xi64>
      receive %counts, %counts : tensor<2xi64>, tensor<2xi64> : tensor<8xf32>, tensor<8xi32> -> tensor<8xf32>, tensor<8xi32>
  return
}

// -----

// expected-error @below {{serrate.updates must be the number of an argument, or "zeros"}}
func.func private @base(tensor<8xf32>) -> (tensor<8xf32> {serrate.updates = 1})
