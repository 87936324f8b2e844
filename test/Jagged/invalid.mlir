// RUN: serrate-opt --serrate-spmd --split-input-file --verify-diagnostics %s

func.func @rank(%l: tensor<2x2x2xi32>) {
  // expected-error @below {{a cumsum takes rank 1 or 2}}
  %o = serrate.cumsum complete %l : tensor<2x2x2xi32> -> tensor<2x2x3xi32>
  return
}

// -----
func.func @floats(%l: tensor<2xf32>) {
  // expected-error @below {{32-bit signless integer or 64-bit signless integer}}
  %o = serrate.cumsum complete %l : tensor<2xf32> -> tensor<3xf32>
  return
}

// -----
func.func @result(%l: tensor<4xi32>) {
  // expected-error @below {{tensor<5xi32>}}
  %o = serrate.cumsum complete %l : tensor<4xi32> -> tensor<4xi32>
  return
}

// -----
func.func @levels(%v: tensor<4xf32>, %o: tensor<?xi32>, %p: f32) {
  // expected-error @below {{expected 1 to 5 jagged levels, but got 6}}
  %r = serrate.jagged_to_padded %v offsets [%o, %o, %o, %o, %o, %o] widths [1, 1, 1, 1, 1, 1] padding %p
      : tensor<4xf32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32> -> tensor<*xf32>
  return
}

// -----
func.func @widths(%v: tensor<4xf32>, %o: tensor<3xi32>, %p: f32) {
  // expected-error @below {{expected one width per offsets tensor (1), but got 2}}
  %r = serrate.jagged_to_padded %v offsets [%o] widths [1, 1] padding %p : tensor<4xf32>, tensor<3xi32> -> tensor<*xf32>
  return
}

// -----
func.func @negative(%v: tensor<4xf32>, %o: tensor<3xi32>, %p: f32) {
  // expected-error @below {{a width must not be negative, but is -1}}
  %r = serrate.jagged_to_padded %v offsets [%o] widths [-1] padding %p : tensor<4xf32>, tensor<3xi32> -> tensor<*xf32>
  return
}

// -----
func.func @mixed(%d: tensor<2x2x2xf32>, %a: tensor<3xi32>, %b: tensor<5xi64>) {
  // expected-error @below {{all offsets must have one element type}}
  %r = serrate.padded_to_jagged %d offsets [%a, %b] : tensor<2x2x2xf32>, tensor<3xi32>, tensor<5xi64> -> tensor<?xf32>
  return
}

// -----
func.func @lengths_for_offsets(%d: tensor<4x2xf32>, %o: tensor<4xi32>) {
  // expected-error @below {{the operands disagree on the number of rows: 4 and 3}}
  %r = serrate.padded_to_jagged %d offsets [%o] : tensor<4x2xf32>, tensor<4xi32> -> tensor<?xf32>
  return
}

// -----
func.func @no_entries(%o: tensor<0xi32>) {
  // expected-error @below {{offsets need at least one entry}}
  %r = serrate.positions offsets [%o] : tensor<0xi32> -> tensor<?xi32>
  return
}

// -----
func.func @join(%a: tensor<4x2xf32>, %b: tensor<4x3xf32>, %o: tensor<3xi32>) {
  // expected-error @below {{can't join the rows of}}
  %r = serrate.jagged_concat %a offsets [%o] with %b offsets [%o] into [%o]
      : tensor<4x2xf32>, tensor<3xi32>, tensor<4x3xf32>, tensor<3xi32>, tensor<3xi32> -> tensor<?x2xf32>
  return
}

// -----
// expected-error @below {{a 1-D tensor of i32 or i64 (2-D for a list of names)}}
func.func @one_name_for_keys(%l: tensor<2x4xi32> {serrate.rows = "j0"}) {
  return
}

// -----
// expected-error @below {{serrate.rows names 3 keys, but the type is 'tensor<2x4xi32>'}}
func.func @too_many_keys(%l: tensor<2x4xi32> {serrate.rows = ["a", "b", "c"]}) {
  return
}

// -----
serrate.mesh @mesh <data = 2>
// expected-error @below {{the jagged cut "j0" is not bound}}
func.func @unbound(%v: tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data} by j0]>}) {
  return
}

// -----
serrate.mesh @mesh <data = 2>
func.func @twice(%o: tensor<3xi32> {serrate.rows = "j0", serrate.sharding = #serrate.sharding<@mesh, [{data}]>})
    -> tensor<3xi32> {
  // expected-error @below {{the jagged cut "j0" is bound twice}}
  %r = serrate.rows "j0" %o : tensor<3xi32>
  return %r : tensor<3xi32>
}
