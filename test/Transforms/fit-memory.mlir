// RUN: serrate-opt %s --serrate-spmd=memory-limit=1GB | FileCheck %s --check-prefixes=CHECK,ROOMY
// RUN: serrate-opt %s --serrate-spmd=memory-limit=33kB --cse | FileCheck %s --check-prefixes=CHECK,TIGHT
// RUN: not serrate-opt %s --serrate-spmd=memory-limit=1kB 2>&1 | FileCheck %s --check-prefix=ERROR
// RUN: %if runtime %{ serrate run %s --memory-limit 33kB --check %}
// RUN: %if stand-in && cuda-toolkit %{ %on_stand_in serrate run %s --memory-limit 33kB --target cuda --check %}

// A limit also holds for a program that has been partitioned without it.
// RUN: %if runtime %{ serrate-opt %s --serrate-spmd | serrate plan - --memory-limit 33kB | FileCheck %s --check-prefix=PLAN %}
// PLAN: again, to stay within the memory limit

// CHECK: serrate.all_gather %arg1
// CHECK: serrate.all_gather %arg2
// ROOMY-NOT: serrate.all_gather
// TIGHT: serrate.all_gather %arg1 {{.*}}serrate.recomputed
// ERROR: error: the program does not fit the memory limit of 1.00 kB; the least that was found is {{.*}} kB on a device.
// ERROR-SAME: the largest other tensors are 14.89 kB for serrate.all_gather of tensor<61x61xf32> at fit-memory.mlir:
serrate.mesh @mesh <x = 4>
#rows = #serrate.placements<@mesh, [Shard(0)]>
#whole = #serrate.placements<@mesh, [Replicate()]>
!weight = tensor<61x61xf32>
// The last device has no row.
!x = tensor<5x61xf32>
func.func @main(%x: !x {serrate.sharding = #rows}, %first: !weight {serrate.sharding = #rows},
                %second: !weight {serrate.sharding = #rows}) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %u = serrate.constrain %first : !weight to #whole
  %0 = linalg.matmul ins(%x, %u : !x, !weight) outs(%zeros : !x) -> !x
  %v = serrate.constrain %second : !weight to #whole
  %1 = linalg.matmul ins(%0, %v : !x, !weight) outs(%zeros : !x) -> !x
  %2 = linalg.matmul ins(%1, %u : !x, !weight) outs(%zeros : !x) -> !x
  return %2 : !x
}
