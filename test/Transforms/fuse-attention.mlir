// RUN: serrate-opt %s --serrate-decompose --serrate-fuse-attention | FileCheck %s
// CHECK: %[[OUT:.*]] = serrate.attention "bqd,bkd,bke,q,k->bqe" factors(%arg0, %arg1) values(%arg2) {{.*}} skips
// CHECK: arith.select
// CHECK: serrate.across_keys max
// CHECK: serrate.across_keys sum
// CHECK-NOT: 3x200x200
// CHECK: return %[[OUT]]

// Three rows on 4 devices leave the last with none. Blocks of 96, 96 and 8 queries take 96, 192 and 200 keys.
// RUN: serrate run %s --check --json | FileCheck %s --check-prefix=FLOPS
// RUN: serrate plan %s --json | FileCheck %s --check-prefix=FLOPS
// FLOPS: "contraction_flops":{{ ?}}467968,
// RUN: serrate run %s --keep-padding --check --json | FileCheck %s --check-prefix=ALL
// ALL: "contraction_flops":{{ ?}}640000,

// The queries may be split too.
// RUN: sed 's/Shard(0)/Shard(1)/' %s > %t.mlir && serrate run %t.mlir --check

// Another back end gets the op only if it asks for it.
// RUN: serrate-opt %s --serrate-spmd | FileCheck %s --check-prefix=WRITTEN
// WRITTEN: func.func
// WRITTEN-NOT: serrate.attention

serrate.mesh @mesh <data = 4>
!heads = tensor<3x200x4xf32>
!scores = tensor<3x200x200xf32>
#all = affine_map<(b, q, k) -> (b, q, k)>
func.func @main(%q: !heads {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>}, %k: !heads, %v: !heads) -> !heads {
  %low = arith.constant -1.0e9 : f32
  %zeros = arith.constant dense<0.0> : !scores
  %scores = linalg.contract
      indexing_maps = [affine_map<(b, q, k, d) -> (b, q, d)>, affine_map<(b, q, k, d) -> (b, k, d)>,
                       affine_map<(b, q, k, d) -> (b, q, k)>]
      ins(%q, %k : !heads, !heads) outs(%zeros : !scores) -> !scores
  %logits = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scores : !scores) outs(%zeros : !scores) {
  ^bb0(%score: f32, %unused: f32):
    %query = linalg.index 1 : index
    %key = linalg.index 2 : index
    %seen = arith.cmpi sle, %key, %query : index
    %logit = arith.select %seen, %score, %low : f32
    linalg.yield %logit : f32
  } -> !scores
  %weights = linalg.softmax dimension(2) ins(%logits : !scores) outs(%zeros : !scores) -> !scores
  %none = arith.constant dense<0.0> : !heads
  %out = linalg.batch_matmul ins(%weights, %v : !scores, !heads) outs(%none : !heads) -> !heads
  return %out : !heads
}
