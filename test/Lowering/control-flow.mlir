// RUN: %python %S/Inputs/against_numpy.py %s %t

// Carried tensors that start alike, swap places, and are read after the loop.
//> for trips in (-1, 0, 1, 6):
//>     x = normal(3)
//>     a = b = c = -x
//>     for _ in range(trips):
//>         a, b, c = b, a + b, b
//>     check([x, np.int64(trips)], [a, b, c, -x])
!t = tensor<?xf32>
func.func @main(%x: !t, %trips: index) -> (!t, !t, !t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = arith.negf %x : !t
  %r:3 = scf.for %i = %c0 to %trips step %c1 iter_args(%a = %start, %b = %start, %c = %start) -> (!t, !t, !t) {
    %sum = arith.addf %a, %b : !t
    scf.yield %b, %sum, %b : !t, !t, !t
  }
  return %r#0, %r#1, %r#2, %start : !t, !t, !t, !t
}

// -----
// A histogram of a million values, which a copy per trip would not finish.
//> ids = integers(-5, 100005, 1000000)
//> check([ids], [np.bincount(ids[(ids >= 0) & (ids < 100000)], minlength=100000)])
!bins = tensor<100000xi32>
func.func @main(%ids: tensor<1000000xi32>) -> !bins {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %count = arith.constant 1000000 : index
  %limit = arith.constant 100000 : index
  %zeros = arith.constant dense<0> : !bins
  %r = scf.for %i = %c0 to %count step %c1 iter_args(%bins = %zeros) -> !bins {
    %id = tensor.extract %ids[%i] : tensor<1000000xi32>
    %at = arith.index_cast %id : i32 to index
    %inside = arith.cmpi ult, %at, %limit : index
    %next = scf.if %inside -> !bins {
      %old = tensor.extract %bins[%at] : !bins
      %new = arith.addi %old, %one : i32
      %updated = tensor.insert %new into %bins[%at] : !bins
      scf.yield %updated : !bins
    } else {
      scf.yield %bins : !bins
    }
    scf.yield %next : !bins
  }
  return %r : !bins
}

// -----
// A tensor that grows, and a switch.
//> x = normal(3)
//> for choice, result in ((2, -np.tile(x, 8)), (5, x), (0, np.tile(x, 8))):
//>     check([x, np.int64(choice)], [result])
!t = tensor<?xf32>
func.func @main(%x: !t, %choice: index) -> !t {
  %c0 = arith.constant 0 : index
  %c20 = arith.constant 20 : index
  %grown = scf.while (%now = %x) : (!t) -> !t {
    %size = tensor.dim %now, %c0 : !t
    %small = arith.cmpi slt, %size, %c20 : index
    scf.condition(%small) %now : !t
  } do {
  ^bb0(%now: !t):
    %twice = tensor.concat dim(0) %now, %now : (!t, !t) -> !t
    scf.yield %twice : !t
  }
  %r = scf.index_switch %choice -> !t
  case 2 {
    %negated = arith.negf %grown : !t
    scf.yield %negated : !t
  }
  case 5 {
    scf.yield %x : !t
  }
  default {
    scf.yield %grown : !t
  }
  return %r : !t
}

// -----
//> x = normal(4)
//> check([x, np.int32(5)], [x * 32, np.int32(15)])
//> fails([x, np.int32(-1)], "calls are nested more than 4096 deep")
func.func private @double(%x: tensor<?xf32>, %n: i32) -> (tensor<?xf32>, i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %done = arith.cmpi eq, %n, %zero : i32
  %r:2 = scf.if %done -> (tensor<?xf32>, i32) {
    scf.yield %x, %zero : tensor<?xf32>, i32
  } else {
    %less = arith.subi %n, %one : i32
    %half, %sum = func.call @double(%x, %less) : (tensor<?xf32>, i32) -> (tensor<?xf32>, i32)
    %whole = arith.addf %half, %half : tensor<?xf32>
    %more = arith.addi %sum, %n : i32
    scf.yield %whole, %more : tensor<?xf32>, i32
  }
  return %r#0, %r#1 : tensor<?xf32>, i32
}
func.func @main(%x: tensor<?xf32>, %n: i32) -> (tensor<?xf32>, i32) {
  %r:2 = call @double(%x, %n) : (tensor<?xf32>, i32) -> (tensor<?xf32>, i32)
  return %r#0, %r#1 : tensor<?xf32>, i32
}

// -----
// The last step would overflow the counter.
//> check([np.int8(50)], [np.int32(5)])
//> fails([np.int8(0)], "the step of a loop is 0, and must be positive")
func.func @main(%step: i8) -> i32 {
  %begin = arith.constant -100 : i8
  %end = arith.constant 127 : i8
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %trips = scf.for %i = %begin to %end step %step iter_args(%n = %zero) -> i32 : i8 {
    %next = arith.addi %n, %one : i32
    scf.yield %next : i32
  }
  return %trips : i32
}
