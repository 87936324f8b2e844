// RUN: serrate-opt %s --split-input-file --verify-diagnostics

func.func @f(%q: tensor<4x3xf32>, %k: tensor<5x3xf32>, %v: tensor<5x2xf32>) {
  // expected-error @below {{needs letters for each factor}}
  %r = serrate.attention "qd,kd->qe" factors(%q, %k) values(%v) {
  ^bb0(%s: f32):
    serrate.weights %s : f32
  } : (tensor<4x3xf32>, tensor<5x3xf32>, tensor<5x2xf32>) -> tensor<4x2xf32>
  return
}

// -----
func.func @f(%q: tensor<4x3xf32>, %k: tensor<5x3xf32>, %v: tensor<5x2xf32>) {
  // expected-error @below {{has a tensor 'qdh' of rank 2}}
  %r = serrate.attention "qdh,kd,ke->qe" factors(%q, %k) values(%v) {
  ^bb0(%s: f32):
    serrate.weights %s : f32
  } : (tensor<4x3xf32>, tensor<5x3xf32>, tensor<5x2xf32>) -> tensor<4x2xf32>
  return
}

// -----
func.func @f(%q: tensor<4x3xf32>, %k: tensor<5x3xf32>, %v: tensor<5x2xf32>) {
  // expected-error @below {{has a tensor 'kd' that needs q}}
  %r = serrate.attention "kd,kd,ke->qe" factors(%q, %k) values(%v) {
  ^bb0(%s: f32):
    serrate.weights %s : f32
  } : (tensor<4x3xf32>, tensor<5x3xf32>, tensor<5x2xf32>) -> tensor<4x2xf32>
  return
}

// -----
func.func @f(%q: tensor<4x3xf32>, %k: tensor<5x3xf32>, %v: tensor<5x2xf32>) {
  // expected-error @below {{whose e has size 3, but must have size 2}}
  %r = serrate.attention "qd,kd,ke->qe" factors(%q, %k) values(%v) {
  ^bb0(%s: f32):
    serrate.weights %s : f32
  } : (tensor<4x3xf32>, tensor<5x3xf32>, tensor<5x2xf32>) -> tensor<4x3xf32>
  return
}

// -----
func.func @f(%q: tensor<4x3xf32>, %k: tensor<5x3xf32>, %v: tensor<5x2xf32>) {
  // expected-error @below {{takes offsets and a width}}
  %r = serrate.attention "Qd,kd,ke->Qe" factors(%q, %k) values(%v) {
  ^bb0(%s: f32):
    serrate.weights %s : f32
  } : (tensor<4x3xf32>, tensor<5x3xf32>, tensor<5x2xf32>) -> tensor<4x2xf32>
  return
}

// -----
func.func @f(%q: tensor<4x3xf32>, %k: tensor<5x3xf32>, %v: tensor<5x2xf32>) {
  // expected-error @below {{needs an argument for each pair of factors}}
  %r = serrate.attention "qd,kd,ke->qe" factors(%q, %k) values(%v) {
  ^bb0(%s: f32, %t: f32):
    serrate.weights %s : f32
  } : (tensor<4x3xf32>, tensor<5x3xf32>, tensor<5x2xf32>) -> tensor<4x2xf32>
  return
}

// -----
func.func @f(%q: tensor<4x3xf32>, %k: tensor<5x3xf32>, %v: tensor<5x2xf32>) {
  // expected-error @below {{needs results as wide as their terms}}
  %r = serrate.attention "qd,kd,ke->qe" factors(%q, %k) values(%v) {
  ^bb0(%s: f32):
    serrate.weights %s : f32
  } : (tensor<4x3xf32>, tensor<5x3xf32>, tensor<5x2xf32>) -> tensor<4x2xf16>
  return
}

// -----
func.func @f(%q: tensor<4x3xf32>, %k: tensor<5x3xf32>, %v: tensor<5x2xf32>) {
  %r = serrate.attention "qd,kd,ke->qe" factors(%q, %k) values(%v) {
  ^bb0(%s: f32):
    // expected-error @below {{can't combine 'f32' by xor}}
    %t = serrate.across_keys xor %s : f32
    serrate.weights %s : f32
  } : (tensor<4x3xf32>, tensor<5x3xf32>, tensor<5x2xf32>) -> tensor<4x2xf32>
  return
}

// -----
func.func @f(%q: tensor<4x3xf32>, %k: tensor<5x3xf32>, %v: tensor<5x2xf32>) {
  %r = serrate.attention "qd,kd,ke->qe" factors(%q, %k) values(%v) {
  ^bb0(%s: f32):
    // expected-error @below {{can't be in an attention}}
    %t = tensor.splat %s : tensor<2xf32>
    serrate.weights %s : f32
  } : (tensor<4x3xf32>, tensor<5x3xf32>, tensor<5x2xf32>) -> tensor<4x2xf32>
  return
}
