// The product overflows f32 before it meets the zero. It must then be zero, and not NaN.
// REQUIRES: runtime
// RUN: serrate-opt %s --serrate-spmd --serrate-expand-ops -o %t.mlir
// RUN: not grep serrate.scan %t.mlir
// RUN: serrate run %t.mlir | FileCheck %s
// CHECK: result0: bfloat16[4] = {{.*}}, inf, 0, 0

serrate.mesh @mesh <x = 2>
func.func @main() -> (tensor<4xbf16> {serrate.sharding = #serrate.sharding<@mesh, [{}]>}) {
  %x = arith.constant dense<[1.0e30, 1.0e30, 0.0, 2.0]> : tensor<4xbf16>
  %y = serrate.scan product %x along 0 : tensor<4xbf16>
  return %y : tensor<4xbf16>
}
