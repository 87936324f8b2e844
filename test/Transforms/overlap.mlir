// RUN: serrate-opt %s --serrate-spmd | FileCheck %s
// RUN: serrate plan %s | FileCheck %s --check-prefix=PLAN
// RUN: serrate plan %s --hardware host | FileCheck %s --check-prefix=NONE
// RUN: %if runtime && !sanitizers %{ serrate run %s --check %}
// RUN: %if mpi && !sanitizers %{ %mpirun -n 2 serrate run %s --comm mpi --check %}
// RUN: %if stand-in && cuda-toolkit && !sanitizers %{ %on_stand_in serrate run %s --target cuda --check %}

// PLAN: Estimated time on h100: {{.*}} communicating, {{.*}} us of them at once)
// NONE: Estimated time on {{.*}} communicating)

serrate.mesh @mesh <x = 2>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
!x = tensor<8193x256xf32>
!w = tensor<256x256xf32>

// The second weight comes during the first product. The gradient leaves during
// the last. Nothing is there to hide the first gather.
// CHECK: serrate.all_gather %arg1
// CHECK-NOT: in_flight
// CHECK: serrate.all_gather %arg2 {{.*}}serrate.in_flight = 1
// CHECK: linalg.matmul
// CHECK: linalg.matmul
// CHECK: serrate.reduce_scatter {{.*}}serrate.in_flight = 1
// CHECK: linalg.matmul
func.func @main(%x: !x {serrate.sharding = #rows}, %v: !w {serrate.sharding = #rows}, %w: !w {serrate.sharding = #rows})
    -> (!x {serrate.sharding = #rows}, !w {serrate.sharding = #rows}) {
  %h_zeros = arith.constant dense<0.0> : !x
  %h = linalg.matmul ins(%x, %v : !x, !w) outs(%h_zeros : !x) -> !x
  %y_zeros = arith.constant dense<0.0> : !x
  %y = linalg.matmul ins(%h, %w : !x, !w) outs(%y_zeros : !x) -> !x
  %turned = serrate.transpose %x [1, 0] : !x -> tensor<256x8193xf32>
  %g_zeros = arith.constant dense<0.0> : !w
  %g = linalg.matmul ins(%turned, %y : tensor<256x8193xf32>, !x) outs(%g_zeros : !w) -> !w
  %z_zeros = arith.constant dense<0.0> : !x
  %z = linalg.matmul ins(%y, %w : !x, !w) outs(%z_zeros : !x) -> !x
  return %z, %g : !x, !w
}
