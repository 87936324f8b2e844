// A callback that builds the local form may have left an attribute alone on purpose, so that is only a
// warning. The attribute that it changes gets none.

// RUN: serrate-capi-test < %s | FileCheck %s --implicit-check-not="'groups'"

// CHECK: 'my.group_norm' is split along a size of 24, which its attribute 'channels' seems to hold too.
// CHECK-SAME: The op's local form keeps it unchanged.
serrate.mesh @mesh <model = 2>
func.func @main(%x: tensor<8x24xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {model}]>},
                %unused: tensor<8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}]>})
    -> tensor<8x24xf32> {
  %0 = "my.group_norm"(%x) {groups = 6, channels = 24} : (tensor<8x24xf32>) -> tensor<8x24xf32>
  return %0 : tensor<8x24xf32>
}
