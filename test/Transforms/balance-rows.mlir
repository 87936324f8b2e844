// RUN: serrate-opt %s --serrate-spmd=balance | FileCheck %s
// RUN: serrate-opt %s --serrate-spmd | FileCheck %s --check-prefix=PLAIN
// RUN: %if runtime %{ serrate plan %s --balance | FileCheck %s --check-prefix=PLAN %}
// RUN: %if runtime %{ serrate run %s --balance --check %}
// RUN: %if mpi && !sanitizers %{ %mpirun -n 4 serrate run %s --balance --comm mpi --check %}
// RUN: %if stand-in && cuda-toolkit %{ %on_stand_in serrate run %s --balance --target cuda --check %}

// The product and the sums take the new order. The scan over rows needs the old.
// CHECK: serrate.stage = "partitioned"
// CHECK-NOT: balance{{[,}]}}
// CHECK: scf.for
// CHECK: linalg.matmul
// CHECK: serrate.segment_reduce
// CHECK: serrate.gather
// CHECK: serrate.scan max
// PLAIN-NOT: scf.for
// PLAN: route {x} ?x64xf32
// PLAN: balancing
serrate.mesh @mesh <x = 4>
!tokens = tensor<301x64xf32>
func.func @main(%lengths: tensor<5xi32> {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>}, %x: !tokens,
                %weights: tensor<64x64xf32>) -> tensor<5x64xf32> {
  %offsets = serrate.cumsum complete %lengths : tensor<5xi32> -> tensor<6xi32>
  %zeros = arith.constant dense<0.0> : !tokens
  %y = linalg.matmul ins(%x, %weights : !tokens, tensor<64x64xf32>) outs(%zeros : !tokens) -> !tokens
  %sums = serrate.segment_reduce sum %y offsets [%offsets] : !tokens, tensor<6xi32> -> tensor<5x64xf32>
  %peaks = serrate.scan max %sums along 0 : tensor<5x64xf32>
  return %peaks : tensor<5x64xf32>
}
