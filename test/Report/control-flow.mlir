// Loops, branches and calls multiply what is in them. Each all-reduce here sends 16 bytes a time.
// RUN: split-file %s %t

// RUN: serrate plan %t/known.mlir | FileCheck %s --check-prefix=KNOWN
// KNOWN:      1 all_reduce {x} 4xf32 3000000000 48,000,000,000 nested
// KNOWN-NEXT: 2 all_reduce {x} 4xf32 10 160 triangle
// KNOWN-NEXT: 3 all_reduce {x} 4xf32 3 48 while
// KNOWN-NEXT: 4 all_reduce {x} 4xf32 2 32 callee
// KNOWN-EMPTY:
// KNOWN:      bytes sent 48,000,000,240

//--- known.mlir
module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 2>
  func.func @main(%a: tensor<4xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c5 = arith.constant 5 : index
    %billion = arith.constant 1000000000 : index
    scf.for %i = %c0 to %c5 step %c2 {
      scf.for %j = %c0 to %billion step %c1 {
        %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32> loc("nested")
      }
    }
    scf.for %i = %c0 to %c5 step %c1 {
      scf.for %j = %c0 to %i step %c1 {
        %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32> loc("triangle")
      }
    }
    %last = scf.while (%n = %c1) : (index) -> index {
      %more = arith.cmpi slt, %n, %c5 : index
      scf.condition(%more) %n : index
    } do {
    ^bb0(%n: index):
      %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32> loc("while")
      %doubled = arith.muli %n, %c2 : index
      scf.yield %doubled : index
    }
    %never = arith.cmpi eq, %last, %c5 : index
    scf.if %never {
      %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
    }
    call @reduce(%a) : (tensor<4xf32>) -> ()
    call @reduce(%a) : (tensor<4xf32>) -> ()
    return
  }
  func.func private @reduce(%a: tensor<4xf32>) {
    %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32> loc("callee")
    return
  }
}

// Iteration i needs row i everywhere, and its owner sends it. Device 0 owns three of the five.
// RUN: serrate plan %t/moving.mlir | FileCheck %s --check-prefix=MOVING
// MOVING: 1 exchange {x} 1x8xi16 5 48

//--- moving.mlir
module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 2>
  func.func @main(%a: tensor<3x8xi16>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : index
    scf.for %i = %c0 to %c5 step %c1 {
      %row = serrate.exchange %a on @mesh shape [6, 8]
          from [{x}, {}] to [{} window [1, 1, %i, 0, 1], {}] : tensor<3x8xi16> -> tensor<1x8xi16>
    }
    return
  }
}

// This one uses up the budget of steps, which takes minutes under the sanitizers.
// RUN: %if !sanitizers %{ serrate plan %t/unknown.mlir | FileCheck %s --check-prefix=UNKNOWN %} %else %{ true %}
// UNKNOWN:      1 all_reduce {x} 4xf32 ? ?
// UNKNOWN-NEXT: 2 all_reduce {x} 4xf32 ? ?
// UNKNOWN-NEXT: 3 all_reduce {x} 4xf32 ? ?
// UNKNOWN:      bytes sent ?
// UNKNOWN-NEXT: contraction flops 0
// The argument, the result, and room for the terms of both devices.
// UNKNOWN-NEXT: peak bytes 64

//--- unknown.mlir
module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 2>
  func.func @main(%a: tensor<4xf32>, %n: index, %flag: i1) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %true = arith.constant true
    scf.for %i = %c0 to %n step %c1 {
      %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
    }
    scf.if %flag {
      %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
    }
    scf.while : () -> () {
      scf.condition(%true)
    } do {
      %0 = serrate.all_reduce sum %a on @mesh {x} : tensor<4xf32>
      scf.yield
    }
    return
  }
}

// RUN: serrate plan %t/recursive.mlir --json | FileCheck %s --check-prefix=RECURSIVE
// RECURSIVE: "bytes_sent":null,"contraction_flops":null,"peak_bytes":null

//--- recursive.mlir
module attributes {serrate.stage = "partitioned"} {
  func.func @main(%flag: i1) {
    scf.if %flag {
      func.call @main(%flag) : (i1) -> ()
    }
    return
  }
}
