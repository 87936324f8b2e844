// RUN: split-file %s %t

// Each of these sums 8 products, however it is spelled, and the run executes as many.
// RUN: serrate plan %t/spellings.mlir --json | FileCheck %s --check-prefix=SPELLINGS
// RUN: serrate run %t/spellings.mlir --json | tr -d ' ' | FileCheck %s --check-prefix=SPELLINGS
// SPELLINGS: "contraction_flops":96,

//--- spellings.mlir
#dot = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
        iterator_types = ["reduction"]}
!v = tensor<8xf32>
!s = tensor<f32>
func.func @main(%x: !v, %y: !v, %start: !s, %scale: f32) -> !s {
  %zero = arith.constant 0.0 : f32
  %subtracted = linalg.generic #dot ins(%x, %y : !v, !v) outs(%start : !s) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.subf %sum, %product : f32
    linalg.yield %next : f32
  } -> !s
  %negated = linalg.generic #dot ins(%x, %y : !v, !v) outs(%subtracted : !s) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %term = arith.negf %product : f32
    %next = arith.addf %term, %sum : f32
    linalg.yield %next : f32
  } -> !s
  %fused = linalg.generic #dot ins(%x, %y : !v, !v) outs(%negated : !s) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %next = math.fma %a, %b, %sum : f32
    linalg.yield %next : f32
  } -> !s
  %scaled = linalg.generic #dot ins(%x, %y : !v, !v) outs(%fused : !s) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %term = arith.mulf %scale, %product : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !s
  %masked = linalg.generic #dot ins(%x, %y : !v, !v) outs(%scaled : !s) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %counts = arith.cmpf ogt, %a, %zero : f32
    %product = arith.mulf %a, %b : f32
    %term = arith.select %counts, %product, %zero : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !s
  %skipped = linalg.generic #dot ins(%x, %y : !v, !v) outs(%masked : !s) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %counts = arith.cmpf ogt, %a, %zero : f32
    %product = arith.mulf %a, %b : f32
    %more = arith.addf %sum, %product : f32
    %next = arith.select %counts, %more, %sum : f32
    linalg.yield %next : f32
  } -> !s
  // This one subtracts the sum, and so is no contraction.
  %alternating = linalg.generic #dot ins(%x, %y : !v, !v) outs(%skipped : !s) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.subf %product, %sum : f32
    linalg.yield %next : f32
  } -> !s
  return %alternating : !s
}

// A declared rule counts on each device's shards, of 4 rows. The product does 4*6*10
// multiply-adds, the bias adds none, and the chain does 4*6*10 + 4*10*2. A maximum sums nothing.
// RUN: serrate plan %t/rules.mlir --json | FileCheck %s --check-prefix=RULES
// RULES: "contraction_flops":1120,

//--- rules.mlir
serrate.mesh @mesh <x = 2>
func.func private @linear(tensor<8x6xf32>, tensor<6x10xf32>, tensor<10xf32>) -> tensor<8x10xf32>
    attributes {serrate.rule = "mk,kn,n->mn"}
func.func private @chain(tensor<8x6xf32>, tensor<6x10xf32>, tensor<10x2xf32>) -> tensor<8x2xf32>
    attributes {serrate.rule = "bd,dh,he->be"}
func.func private @tropical(tensor<8x6xf32>, tensor<6x10xf32>) -> tensor<8x10xf32>
    attributes {serrate.rule = "mk,kn->mn; max"}
func.func @main(%x: tensor<8x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>},
                %w: tensor<6x10xf32>, %b: tensor<10xf32>, %v: tensor<10x2xf32>)
    -> (tensor<8x10xf32>, tensor<8x2xf32>, tensor<8x10xf32>) {
  %0 = call @linear(%x, %w, %b)
      : (tensor<8x6xf32>, tensor<6x10xf32>, tensor<10xf32>) -> tensor<8x10xf32>
  %1 = call @chain(%x, %w, %v)
      : (tensor<8x6xf32>, tensor<6x10xf32>, tensor<10x2xf32>) -> tensor<8x2xf32>
  %2 = call @tropical(%x, %w) : (tensor<8x6xf32>, tensor<6x10xf32>) -> tensor<8x10xf32>
  return %0, %1, %2 : tensor<8x10xf32>, tensor<8x2xf32>, tensor<8x10xf32>
}

// The sizes that a rule states follow the shard.
// RUN: serrate-opt %t/heads.mlir --serrate-spmd | FileCheck %s --check-prefix=HEADS-IR
// HEADS-IR: serrate.rule = "q(hd),k(hd)->hqk; h=2"
// RUN: serrate plan %t/heads.mlir --json | FileCheck %s --check-prefix=HEADS
// HEADS: "contraction_flops":240,

//--- heads.mlir
serrate.mesh @mesh <x = 2>
func.func private @scores(tensor<3x16xf32>, tensor<5x16xf32>) -> tensor<4x3x5xf32>
    attributes {serrate.rule = "q(hd),k(hd)->hqk; h=4"}
func.func @main(%q: tensor<3x16xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>},
                %k: tensor<5x16xf32>) -> tensor<4x3x5xf32> {
  %0 = call @scores(%q, %k) : (tensor<3x16xf32>, tensor<5x16xf32>) -> tensor<4x3x5xf32>
  return %0 : tensor<4x3x5xf32>
}

// A callee's own contraction counts in place of its rule, and not as well. The shards have 2, 2,
// 1 and no rows, so the most is 2*6*6.
// RUN: serrate plan %t/body.mlir --json | FileCheck %s --check-prefix=BODY
// RUN: serrate run %t/body.mlir --check --json | tr -d ' ' | FileCheck %s --check-prefix=BODY
// BODY: "contraction_flops":144,

//--- body.mlir
serrate.mesh @mesh <x = 4>
func.func private @product(%a: tensor<?x6xf32>, %b: tensor<6x6xf32>) -> tensor<?x6xf32>
    attributes {serrate.rule = "mk,kn->mn; whole k n"} {
  %c = linalg.matmul ins(%a, %b : tensor<?x6xf32>, tensor<6x6xf32>) outs(%a : tensor<?x6xf32>)
      -> tensor<?x6xf32>
  return %c : tensor<?x6xf32>
}
func.func @main(%x: tensor<?x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>,
                                     serrate.example_shape = array<i64: 5, 6>},
                %w: tensor<6x6xf32>) -> tensor<?x6xf32> {
  %0 = call @product(%x, %w) : (tensor<?x6xf32>, tensor<6x6xf32>) -> tensor<?x6xf32>
  return %0 : tensor<?x6xf32>
}
