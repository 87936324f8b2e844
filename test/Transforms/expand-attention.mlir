// RUN: serrate-opt %s --serrate-expand-attention | FileCheck %s --implicit-check-not=serrate.attention
// CHECK: serrate.jagged_to_padded
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<5x3x?x?xf32>)
// CHECK: serrate.padded_to_jagged

// RUN: serrate-opt %s --serrate-expand-attention=max-scores=40 > %t.mlir
// RUN: FileCheck %s --check-prefix=BLOCKS < %t.mlir
// BLOCKS: scf.for
// BLOCKS: tensor.insert_slice

// The op is split by rows and heads, with uneven and empty shards, and no values move.
// RUN: %python -c "import numpy as n; n.savez('%t.in.npz', n.int64([7, 0, 2, 5, 1]), n.float32(n.sin(range(204))).reshape(17, 3, 4))"
// RUN: serrate run %s --inputs %t.in.npz --check --output %t.npz
// RUN: serrate plan %s | FileCheck %s --check-prefix=PLAN
// PLAN: 1 all_gather {data} 4xi64
// PLAN-NOT: {{^}}2

// Each expansion, before and after partitioning, gives the op's results.
// RUN: serrate run %t.mlir --inputs %t.in.npz --expect %t.npz
// RUN: serrate-opt %s --serrate-spmd > %t.mlir && serrate run %t.mlir --inputs %t.in.npz --expect %t.npz

serrate.mesh @mesh <data = 4, model = 2>
!tokens = tensor<17x3x4xf32>
func.func @main(%lengths: tensor<5xi64> {serrate.sharding = #serrate.sharding<@mesh, [{data}]>},
                %x: !tokens {serrate.sharding = #serrate.sharding<@mesh, [?, {model}, {}]>}) -> (!tokens, !tokens) {
  %width = arith.constant 5 : index
  %offsets = serrate.cumsum complete %lengths : tensor<5xi64> -> tensor<6xi64>
  %r:2 = serrate.attention "Qhd,Khd,Khe,Qhe->Qhe,Khe" factors(%x, %x) values(%x, %x) offsets [%offsets] width %width {
  ^bb0(%score: f32):
    %peak = serrate.across_keys max %score : f32
    %weight = arith.subf %score, %peak : f32
    serrate.weights %weight, %score : f32, f32
  } : (!tokens, !tokens, !tokens, !tokens, tensor<6xi64>, index) -> (!tokens, !tokens)
  return %r#0, %r#1 : !tokens, !tokens
}
