// RUN: serrate run %s --profile --repeat=3 | FileCheck %s
// RUN: serrate run %s --profile --json | FileCheck %s --check-prefix=JSON
// RUN: serrate run %s --json | FileCheck %s --check-prefix=PLAIN

// CHECK: Time by op
// JSON: "profile": [
// PLAIN-NOT: "profile"
// The argument, and one buffer with its header.
// PLAIN: "peak_bytes": 32768,
// PLAIN-NOT: "profile"
func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  // CHECK-DAG: ms {{.*}}% linalg.matmul {{.*}}profile.mlir:[[@LINE+2]]:
  // JSON-DAG: "op": "linalg.matmul"
  %product = linalg.matmul ins(%x, %x : tensor<64x64xf32>, tensor<64x64xf32>) outs(%zeros : tensor<64x64xf32>) -> tensor<64x64xf32>
  %fused = arith.negf %product : tensor<64x64xf32>
  // CHECK-DAG: ms {{.*}}% {{.*}}profile.mlir:[[@LINE+1]]:
  %r = math.exp %fused : tensor<64x64xf32>
  return %r : tensor<64x64xf32>
}
