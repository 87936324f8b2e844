// RUN: serrate-opt %s --serrate-convert-tosa | FileCheck %s
// RUN: serrate-opt %s --serrate-spmd --verify-diagnostics -o /dev/null

serrate.mesh @mesh <data = 2>

// CHECK-LABEL: @converted
// CHECK-NOT: tosa.
// CHECK: arith.addf
// CHECK: tensor.collapse_shape
// CHECK-NOT: tosa.
func.func @converted(%x: tensor<8x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>}) -> tensor<32xf32> {
  %shape = tosa.const_shape {values = dense<32> : tensor<1xindex>} : () -> !tosa.shape<1>
  %0 = tosa.add %x, %x : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
  %1 = tosa.reshape %0, %shape : (tensor<8x4xf32>, !tosa.shape<1>) -> tensor<32xf32>
  return %1 : tensor<32xf32>
}

// A residual has its own batch, so no branch is needed to broadcast it. The ranks are inferred.
// CHECK-LABEL: @residual
// CHECK-NOT: {{scf.if|tosa\.}}
func.func @residual(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %0 = tosa.exp %x : (tensor<?x4xf32>) -> tensor<*xf32>
  %1 = tosa.add %x, %0 : (tensor<?x4xf32>, tensor<*xf32>) -> tensor<?x4xf32>
  %2 = tosa.add %1, %x : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return %2 : tensor<?x4xf32>
}

// CHECK-LABEL: @either_may_broadcast
// CHECK-COUNT-2: scf.if
func.func @either_may_broadcast(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = tosa.add %x, %y : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @kept
// CHECK: tosa.exp
// CHECK: tosa.custom
func.func @kept(%x: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}]>}) -> tensor<8xf32> {
  %0 = tosa.exp %x {serrate.rule = "i->i"} : (tensor<8xf32>) -> tensor<8xf32>
  // An operand that is repeated is gathered once.
  // expected-remark @below {{each device sends 16 bytes for them}}
  %1 = tosa.custom %0, %0 {operator_name = "f", domain_name = "d", implementation_attrs = ""}
      : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}
