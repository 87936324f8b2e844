// Shardy's annotations decide the plan, with uneven and empty shards, and the results are right.

// REQUIRES: runtime
// RUN: serrate run %s --check
// RUN: serrate plan %s | FileCheck %s

// CHECK: 4 devices
// CHECK: 1 all_reduce
// CHECK-NOT: all_gather

"sdy.mesh"() <{sym_name = "mesh", mesh = #sdy.mesh<["x"=4]>}> : () -> ()

func.func @main(%x: tensor<1x5xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x":(1)2}, {"x":(2)2}]>},
                %w: tensor<5x3xf32>, %v: tensor<8xf32>) -> (tensor<1x3xf32>, tensor<8xf32>) {
  %zero = arith.constant dense<0.0> : tensor<1x3xf32>
  %y = linalg.matmul {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x":(1)2}, {}]>]>}
      ins(%x, %w : tensor<1x5xf32>, tensor<5x3xf32>) outs(%zero : tensor<1x3xf32>) -> tensor<1x3xf32>
  %powers = "sdy.manual_computation"(%v) <{manual_axes = #sdy<manual_axes{"x"}>,
      in_shardings = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>,
      out_shardings = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>}> ({
  ^bb0(%part: tensor<2xf32>):
    %own = math.exp %part : tensor<2xf32>
    "sdy.return"(%own) : (tensor<2xf32>) -> ()
  }) : (tensor<8xf32>) -> tensor<8xf32>
  return %y, %powers : tensor<1x3xf32>, tensor<8xf32>
}
