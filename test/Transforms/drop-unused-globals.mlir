// RUN: serrate-opt %s --serrate-drop-unused-globals --allow-unregistered-dialect | FileCheck %s

// CHECK: serrate.mesh @unused_mesh
serrate.mesh @unused_mesh <x = 2> {sym_visibility = "private"}

// CHECK-NOT: @seed
ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>

// CHECK: ml_program.global public @exported
ml_program.global public @exported(dense<0> : tensor<i64>) : tensor<i64>

// CHECK: ml_program.global private @read
ml_program.global private @read(dense<0> : tensor<i64>) : tensor<i64>

// CHECK-LABEL: @reads_inside_an_unknown_op
func.func @reads_inside_an_unknown_op() {
  "other.scope"() ({
    "other.load"() {global = @read} : () -> ()
  }) : () -> ()
  return
}
