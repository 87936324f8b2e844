// Offsets stay offsets when the only op that read them is removed, by Serrate
// or by a pass between two stages.
// RUN: serrate-opt %s --serrate-convert-notations | FileCheck %s --check-prefix=MARKED
// RUN: serrate-opt %s --serrate-spmd | FileCheck %s
// RUN: serrate-opt %s --serrate-normalize --canonicalize --serrate-infer-shapes --canonicalize \
// RUN:   --serrate-propagate --canonicalize --serrate-partition | FileCheck %s
// RUN: serrate run %s --check

// MARKED: %arg0: tensor<8xi64> {serrate.offsets, serrate.rows = "j0"}
// CHECK: func.func @main(%arg0: tensor<{{.}}xi64> {serrate.global_type = tensor<8xi64>, serrate.rows = "j0",
serrate.mesh @mesh <x = 4>
func.func @main(%offsets: tensor<8xi64> {serrate.rows = "j0"},
                %values: tensor<14xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x} by j0]>})
    -> tensor<14xf32> {
  %zero = arith.constant 0.0 : f32
  %unused = serrate.jagged_to_padded %values offsets [%offsets] widths [2] padding %zero
      : tensor<14xf32>, tensor<8xi64> -> tensor<7x2xf32>
  %doubled = arith.addf %values, %values : tensor<14xf32>
  return %doubled : tensor<14xf32>
}
