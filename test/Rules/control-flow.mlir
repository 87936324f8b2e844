// Loops and branches that have no rule of their own, only upstream's interfaces.

// REQUIRES: runtime
// RUN: serrate-opt %s --serrate-spmd | FileCheck %s
// RUN: serrate plan %s | FileCheck %s --check-prefix=PLAN
// RUN: serrate run %s --check
// RUN: sed 's/^!M = .*/!M = tensor<1x6xf32>/' %s | serrate run - --check
// RUN: sed 's/^!M = .*/!M = tensor<7x6xf32>/; s/0 to 5/0 to 1/' %s | serrate run - --check
// RUN: sed 's/0 to 5/0 to 0/' %s | serrate run - --check

serrate.mesh @mesh <x = 2, y = 2>
#both = #serrate.sharding<@mesh, [{x}, {y}]>
!M = tensor<8x6xf32>

// CHECK-LABEL: func.func @main
// CHECK-NOT: serrate.all_gather
// CHECK: affine.for {{.*}} -> (tensor<4x3xf32>)
// CHECK: scf.execute_region -> tensor<4x3xf32>
// CHECK: serrate.reduce_scatter
// CHECK: affine.if {{.*}} -> tensor<4x3xf32>
// CHECK-NOT: serrate.all_gather
// CHECK: return

// The collective runs once in each trip.
// PLAN: 1 reduce_scatter {y} 4x3xf32 5 240
// PLAN-NOT: all_gather
func.func @main(%m: !M {serrate.sharding = #both},
                %w: tensor<6x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{y}, {}]>}) -> !M {
  %result = affine.for %i = 0 to 5 iter_args(%carried = %m) -> !M {
    %mixed = scf.execute_region -> !M {
      %zeros = arith.constant dense<0.0> : !M
      %product = linalg.matmul ins(%carried, %w : !M, tensor<6x6xf32>) outs(%zeros : !M) -> !M
      %split = serrate.constrain %product : !M to #both
      scf.yield %split : !M
    }
    %next = affine.if affine_set<(i) : (i mod 2 == 0)>(%i) -> !M {
      %bounded = math.tanh %mixed : !M
      affine.yield %bounded : !M
    } else {
      affine.yield %mixed : !M
    }
    affine.yield %next : !M
  }
  return %result : !M
}
