// RUN: serrate-opt %s --serrate-spmd | FileCheck %s
// RUN: sed 's/^module/module attributes {serrate.target = {schedules}}/' %s | serrate-opt --serrate-spmd | FileCheck %s --check-prefix=OWN
// RUN: %if runtime %{ serrate run %s --entry gathers --check %}
// RUN: %if runtime %{ serrate run %s --entry scatters --check %}
// RUN: %if runtime %{ serrate run %s --entry in_turn --check %}
// RUN: %if stand-in && cuda-toolkit %{ %on_stand_in serrate run %s --entry gathers --target cuda --check %}

// A limit that leaves no room leaves the collectives as they are.
// RUN: serrate plan %s --entry gathers --memory-limit 1kB | FileCheck %s --check-prefix=OWN
// OWN-NOT: in one

#vector = #serrate.sharding<@mesh, [{x}]>
#columns = #serrate.sharding<@mesh, [{}, {x}]>
#whole = #serrate.sharding<@mesh, [{}]>
#pending = #serrate.sharding<@mesh, [{}], partial sum {x}>
!v = tensor<8xf32>
!m = tensor<3x12xf32>

module {
serrate.mesh @mesh <x = 4>

// The uneven vector, of which the last device has nothing, travels alone.
// CHECK-LABEL: @gathers
// CHECK: %[[ROW:.*]] = tensor.concat dim(1) {{.*}} -> tensor<1x15xf32>
// CHECK: serrate.all_gather %[[ROW]] on @mesh {x} dim 0 {{.*}}4 gathers in one{{.*}} -> tensor<4x15xf32>
// CHECK: serrate.transpose {{.*}} -> tensor<3x4x3xf32>
// CHECK: serrate.all_gather {{.*}} -> tensor<3xf32>
// CHECK-NOT: all_gather
func.func @gathers(%a: !v {serrate.sharding = #vector}, %b: !v {serrate.sharding = #vector}, %c: !v {serrate.sharding = #vector},
                   %m: !m {serrate.sharding = #columns}, %odd: tensor<3xf32> {serrate.sharding = #vector})
    -> (!v {serrate.sharding = #whole}, !v {serrate.sharding = #whole}, !v {serrate.sharding = #whole},
        !m {serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>}, tensor<3xf32> {serrate.sharding = #whole}) {
  %e = math.exp %c : !v
  return %a, %b, %e, %m, %odd : !v, !v, !v, !m, tensor<3xf32>
}

// What reads a result at once waits with it.
// CHECK-LABEL: @scatters
// CHECK: serrate.reduce_scatter sum {{.*}}4 reduce-scatters in one{{.*}} : tensor<4x15xf32> -> tensor<1x15xf32>
// CHECK-NOT: reduce_scatter
// CHECK: math.exp
func.func @scatters(%a: !v {serrate.sharding = #pending}, %b: !v {serrate.sharding = #pending}, %c: !v {serrate.sharding = #pending},
                    %m: !m {serrate.sharding = #serrate.sharding<@mesh, [{}, {}], partial sum {x}>})
    -> (!v {serrate.sharding = #vector}, !v {serrate.sharding = #vector}, !v {serrate.sharding = #vector}, !m {serrate.sharding = #columns}) {
  %e = math.exp %a : !v
  return %e, %b, %c, %m : !v, !v, !v, !m
}

// Each gather needs the one before it.
// CHECK-LABEL: @in_turn
// CHECK-COUNT-4: serrate.all_gather {{.*}} -> tensor<8xf32>
func.func @in_turn(%x: !v {serrate.sharding = #vector}) -> (!v {serrate.sharding = #whole}) {
  %whole0 = serrate.constrain %x : !v to #whole
  %split0 = serrate.constrain %whole0 : !v to #vector
  %next0 = math.sin %split0 : !v
  %whole1 = serrate.constrain %next0 : !v to #whole
  %split1 = serrate.constrain %whole1 : !v to #vector
  %next1 = math.sin %split1 : !v
  %whole2 = serrate.constrain %next1 : !v to #whole
  %split2 = serrate.constrain %whole2 : !v to #vector
  %next2 = math.sin %split2 : !v
  return %next2 : !v
}
}
