// RUN: serrate-opt --serrate-lower=interruptible --split-input-file %s \
// RUN:   | FileCheck %s --implicit-check-not="llvm.load volatile"
// A compiled library must load with any runtime of its ABI, so by default there are no checks.
// RUN: serrate-opt --serrate-lower --split-input-file %s | not grep -e interrupt_flag -e volatile

// Each trip of a loop reads the flag, and so does each call.
// CHECK-LABEL: llvm.func @serrate_entry_main
// CHECK: %[[FLAG:.*]] = llvm.call @serrate_interrupt_flag
// CHECK: llvm.load volatile %[[FLAG]] atomic monotonic
// CHECK-LABEL: llvm.func internal @function
// CHECK: %[[OWN:.*]] = llvm.call @serrate_interrupt_flag
// CHECK: llvm.load volatile %[[OWN]] atomic monotonic
func.func @main(%count: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %count step %c1 {
    func.call @step() : () -> ()
  }
  return
}
func.func private @step() {
  return
}

// -----
// A kernel only returns, so threads can still share it. Its caller then fails.
// CHECK-LABEL: llvm.func @serrate_entry_main
// CHECK: %[[FLAG:.*]] = llvm.call @serrate_interrupt_flag
// CHECK: llvm.call @serrate_cpu_parallel_for
// CHECK-NEXT: llvm.load volatile %[[FLAG]]
// CHECK: llvm.call @serrate_fail
// CHECK-LABEL: llvm.func internal @kernel
// CHECK: llvm.load volatile
// CHECK-NOT: llvm.call @serrate_fail
func.func @main(%x: tensor<1000000xf32>) -> tensor<1000000xf32> {
  %empty = tensor.empty() : tensor<1000000xf32>
  %y = linalg.map ins(%x : tensor<1000000xf32>) outs(%empty : tensor<1000000xf32>) (%start: f32, %_: f32) {
    %one = arith.constant 1.0 : f32
    %small = scf.while (%a = %start) : (f32) -> f32 {
      %above = arith.cmpf ogt, %a, %one : f32
      scf.condition(%above) %a : f32
    } do {
    ^bb0(%a: f32):
      %next = arith.subf %a, %one : f32
      scf.yield %next : f32
    }
    linalg.yield %small : f32
  }
  return %y : tensor<1000000xf32>
}
