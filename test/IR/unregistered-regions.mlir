// MLIR takes an unregistered op with one region for a possible symbol table, and finds no symbol
// from it or past it.

// RUN: serrate-opt %s --allow-unregistered-dialect --serrate-spmd 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

// RUN: sed 's|^    // MORE|%c = serrate.constrain %x : tensor<8x16xf32> to <@mesh, [{}, {}]>|' %s \
// RUN:   | not serrate-opt --allow-unregistered-dialect --serrate-spmd 2>&1 \
// RUN:   | FileCheck %s --check-prefix=HIDDEN
// HIDDEN: error: an annotation can't be followed inside the unregistered op 'my.sort'

serrate.mesh @mesh <data = 2>

// CHECK-NOT: @inlined
func.func private @inlined(%x: tensor<8xf32>) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}

// CHECK-NOT: func.func private @ruled
func.func private @ruled(%x: tensor<8xf32>) -> tensor<8xf32> attributes {serrate.rule = "i->i"} {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: func.func @main
// CHECK-NOT: serrate.all_gather
// CHECK: "my.reduce"
// CHECK: (tensor<4x16xf32>) -> tensor<4xf32>
// CHECK: serrate.all_gather
// CHECK: "my.sort"
// CHECK: func.func private @ruled(%{{[^:]*}}: tensor<4xf32>
// REMARK: remark: {{.*}}my.sort
func.func @main(%x: tensor<8x16xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>}) -> tensor<8xf32> {
  %sums = "my.reduce"(%x) ({
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    "my.yield"(%s) : (f32) -> ()
  }) {serrate.rule = "ij->i"} : (tensor<8x16xf32>) -> tensor<8xf32>
  %same = call @inlined(%sums) : (tensor<8xf32>) -> tensor<8xf32>
  %powers = call @ruled(%same) : (tensor<8xf32>) -> tensor<8xf32>
  %sorted = "my.sort"(%powers) ({
  ^bb0(%a: f32, %b: f32):
    // MORE
    "my.yield"(%a) : (f32) -> ()
  }) : (tensor<8xf32>) -> tensor<8xf32>
  return %sorted : tensor<8xf32>
}
