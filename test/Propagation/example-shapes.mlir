// Example shapes decide which operand moves. A dynamic size without one counts as large.

// RUN: serrate-opt %s --serrate-normalize --serrate-propagate | FileCheck %s

serrate.mesh @mesh <x = 4>
#rows = #serrate.sharding<@mesh, [{x}, {}]>
#columns = #serrate.sharding<@mesh, [{}, {x}]>
!Tokens = tensor<?x256xf32>
!Weight = tensor<256x256xf32>

func.func private @layer(%tokens: !Tokens, %w: !Weight) -> !Tokens {
  %c0 = arith.constant 0 : index
  %count = tensor.dim %tokens, %c0 : !Tokens
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%count] : !Tokens
  %0 = linalg.matmul ins(%tokens, %w : !Tokens, !Weight) outs(%zeros : !Tokens) -> !Tokens
  return %0 : !Tokens
}

// CHECK-LABEL: @few_tokens_move
// CHECK: serrate.reshard {{.*}} : tensor<?x256xf32> to <@mesh, [{}, {}]>
// CHECK: linalg.matmul {{.*}}<@mesh, [{}, {x}]>
func.func @few_tokens_move(%tokens: !Tokens {serrate.sharding = #rows, serrate.example_shape = array<i64: 8, 256>}, %w: !Weight {serrate.sharding = #columns}) -> !Tokens {
  %0 = call @layer(%tokens, %w) : (!Tokens, !Weight) -> !Tokens
  return %0 : !Tokens
}

// CHECK-LABEL: @many_tokens_stay
// CHECK: serrate.reshard %arg1 : tensor<256x256xf32> to <@mesh, [{}, {}]>
func.func @many_tokens_stay(%tokens: !Tokens {serrate.sharding = #rows, serrate.example_shape = array<i64: 512, 256>}, %w: !Weight {serrate.sharding = #columns}) -> !Tokens {
  %0 = call @layer(%tokens, %w) : (!Tokens, !Weight) -> !Tokens
  return %0 : !Tokens
}

// CHECK-LABEL: @unknown_tokens_stay
// CHECK: serrate.reshard %arg1 : tensor<256x256xf32> to <@mesh, [{}, {}]>
func.func @unknown_tokens_stay(%tokens: !Tokens {serrate.sharding = #rows}, %w: !Weight {serrate.sharding = #columns}) -> !Tokens {
  %0 = call @layer(%tokens, %w) : (!Tokens, !Weight) -> !Tokens
  return %0 : !Tokens
}
