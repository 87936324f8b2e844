// Grouped queries, as Llama's code writes them: the heads of keys and values are repeated, and the
// keys are then transposed. Both products must get the same loops, or the attention isn't found.
// RUN: serrate-opt %s --serrate-decompose -o %t.mlir
// RUN: serrate-opt %t.mlir --serrate-unflatten | FileCheck %s --check-prefix=APART
// APART-NOT: tensor.expand_shape {{.*}}x100x100xf32>
// APART: linalg.generic {{.*}} outs({{.*}} : tensor<3x2x100x100xf32>)
// APART-NOT: tensor.expand_shape {{.*}}x100x100xf32>
// APART: return

// The bias keeps its own shape.
// RUN: serrate-opt %t.mlir --serrate-unflatten --serrate-fuse-attention | FileCheck %s
// CHECK: serrate.attention "bhqd,bhkd,bhke,qk->bhqe" {{.*}} reads(%arg3)

// Three heads on 2 devices are uneven, and on 4 the last has none.
// RUN: serrate run %t.mlir --check --profile | FileCheck %s --check-prefix=FUSED
// RUN: sed 's/x = 2/x = 4/' %t.mlir | serrate run - --check
// RUN: %if stand-in && cuda-toolkit %{ %on_stand_in serrate run %t.mlir --target cuda --check %}
// FUSED: serrate.attention

serrate.mesh @mesh <x = 2>
func.func @main(%q: tensor<6x100x4xf32>, %k: tensor<3x100x4xf32> {serrate.sharding = #serrate.placements<@mesh, [Shard(0)]>},
    %v: tensor<3x100x4xf32>, %bias: tensor<100x100xf32>) -> tensor<6x100x4xf32> {
  %apart = tensor.empty() : tensor<3x2x100x4xf32>
  %k2 = linalg.broadcast ins(%k : tensor<3x100x4xf32>) outs(%apart : tensor<3x2x100x4xf32>) dimensions = [1]
  %v2 = linalg.broadcast ins(%v : tensor<3x100x4xf32>) outs(%apart : tensor<3x2x100x4xf32>) dimensions = [1]
  %keys = tensor.collapse_shape %k2 [[0, 1], [2], [3]] : tensor<3x2x100x4xf32> into tensor<6x100x4xf32>
  %values = tensor.collapse_shape %v2 [[0, 1], [2], [3]] : tensor<3x2x100x4xf32> into tensor<6x100x4xf32>
  %wide = tensor.empty() : tensor<6x4x100xf32>
  %transposed = linalg.transpose ins(%keys : tensor<6x100x4xf32>) outs(%wide : tensor<6x4x100xf32>) permutation = [0, 2, 1]
  %square = tensor.empty() : tensor<6x100x100xf32>
  %biases = linalg.broadcast ins(%bias : tensor<100x100xf32>) outs(%square : tensor<6x100x100xf32>) dimensions = [0]
  %scores = linalg.batch_matmul ins(%q, %transposed : tensor<6x100x4xf32>, tensor<6x4x100xf32>) outs(%biases : tensor<6x100x100xf32>) -> tensor<6x100x100xf32>
  %weights = linalg.softmax dimension(2) ins(%scores : tensor<6x100x100xf32>) outs(%square : tensor<6x100x100xf32>) -> tensor<6x100x100xf32>
  %zero = arith.constant dense<0.0> : tensor<6x100x4xf32>
  %out = linalg.batch_matmul ins(%weights, %values : tensor<6x100x100xf32>, tensor<6x100x4xf32>) outs(%zero : tensor<6x100x4xf32>) -> tensor<6x100x4xf32>
  return %out : tensor<6x100x4xf32>
}
