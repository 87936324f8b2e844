// DEFINE: %{attribute} =
// DEFINE: %{refused} = sed 's/^ *..ATTRIBUTE/%{attribute}/' %s \
// DEFINE:   | not serrate-opt --allow-unregistered-dialect --serrate-spmd 2>&1 | FileCheck %s

// REDEFINE: %{attribute} = <{held = array<i64: 8, 4>}>
// RUN: %{refused}
// REDEFINE: %{attribute} = <{held = 8 : i32}>
// RUN: %{refused}
// REDEFINE: %{attribute} = <{held = {ends = [3, 5, 8]}}>
// RUN: %{refused}
// REDEFINE: %{attribute} = <{held = dense<0.5> : tensor<8xf32>}>
// RUN: %{refused}
// REDEFINE: %{attribute} = <{held = tensor<8x4xf32>}>
// RUN: %{refused}
// REDEFINE: %{attribute} = <{held = #my.shape<8x4>}>
// RUN: %{refused}
// REDEFINE: %{attribute} = <{held = "8x4"}>
// RUN: %{refused}
// REDEFINE: %{attribute} = <{held = [tensor<8x4xf32>]}>
// RUN: %{refused}
// REDEFINE: %{attribute} = <{held = [{shape = #my.shape<8x4>}]}>
// RUN: %{refused}

// CHECK: :[[@LINE+4]]:8: error: 'my.crop' is split along a size of 8, which its attribute 'held' seems to hold too.
// CHECK-SAME: add "; held=" to the op's rule, with a letter or '_' for each of its numbers. If it must stay as it is, add "; held=_"
serrate.mesh @mesh <x = 2>
func.func @main(%a: tensor<8x16xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}) -> tensor<8x4xf32> {
  %0 = "my.crop"(%a)
      //ATTRIBUTE
      {serrate.rule = "i_->i_"} : (tensor<8x16xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}
