// Reasons speak of the user's op and tensors, and a plan quotes them in its own notation.

// RUN: serrate-opt %s --serrate-propagate | FileCheck %s
// RUN: serrate plan %s | FileCheck %s --check-prefix=DTENSOR
// RUN: serrate-opt %s --serrate-spmd | serrate plan - --notation jax | FileCheck %s --check-prefix=JAX

// CHECK: "linear in up at model.py:3 needs its weight replicated, but it is [{x}, {}], following the annotations of up.weight and tokens"
// CHECK: "matmul at model.py:4 needs a view of down.weight replicated, but it is [{}, {x}],
// CHECK: "mul at model.py:5 needs the result of matmul at model.py:4 as [{}, {x}], but it is [{x}, {}],
// CHECK: "cumsum at model.py:6 needs a carry between the shards along {x},

// DTENSOR: linear in up at model.py:3 needs its weight replicated, but it is [Shard(dim=0)], following
// DTENSOR: as [Shard(dim=1)], but it is [Shard(dim=0)], following
// JAX: needs its weight replicated, but it is PartitionSpec('x', None), following

serrate.mesh @mesh <x = 4>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#columns = #serrate.sharding<@mesh, [{}, {x}]>
!X = tensor<256x8xf32>
!W = tensor<8x8xf32>
func.func @main(%x: !X {serrate.sharding = #rows} loc("tokens"),
                %up: !W {serrate.sharding = #rows} loc("up.weight"),
                %down: !W {serrate.sharding = #rows} loc("down.weight"),
                %gate: !X {serrate.sharding = #columns} loc("gate")) -> (!X {serrate.sharding = #columns}, !X) {
  %zero = arith.constant dense<0.0> : !X
  %0 = linalg.matmul ins(%x, %up : !X, !W) outs(%zero : !X) -> !X loc(fused<{op = "linear"}>["up"("model.py":3:0)])
  %t = serrate.transpose %down [1, 0] : !W -> !W loc(fused<{op = "T"}>["model.py":4:0])
  %1 = linalg.matmul ins(%0, %t : !X, !W) outs(%zero : !X) -> !X loc(fused<{op = "matmul"}>["model.py":4:0])
  %2 = linalg.mul ins(%gate, %1 : !X, !X) outs(%zero : !X) -> !X loc(fused<{op = "mul"}>["model.py":5:0])
  %3 = serrate.scan sum %gate along 1 : !X loc(fused<{op = "cumsum"}>["model.py":6:0])
  return %2, %3 : !X, !X
}
