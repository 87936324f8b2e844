// RUN: serrate-opt %s --serrate-inline-calls | FileCheck %s

serrate.mesh @mesh <x = 2, y = 2>


// CHECK-NOT: @annotated
func.func private @annotated(%a: tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>})
    -> (tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{y}]>}) {
  %0 = math.exp %a : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @annotations_become_constraints
// CHECK-NEXT: %[[A:.*]] = serrate.constrain %arg0 {{.*}} [{x}]>
// CHECK-NEXT: %[[EXP:.*]] = math.exp %[[A]]
// CHECK-NEXT: %[[RESULT:.*]] = serrate.constrain %[[EXP]] {{.*}} [{y}]>
// CHECK-NEXT: return %[[RESULT]]
func.func @annotations_become_constraints(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @annotated(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @recursive(%arg0: tensor<4xf32>)
// CHECK-NEXT: %[[A:.*]] = serrate.constrain %arg0 {{.*}} [{x}]>
// CHECK-NEXT: call @recursive(%[[A]])
func.func @recursive(%a: tensor<4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{x}]>}) -> tensor<4xf32> {
  %0 = call @recursive(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

func.func private @ruled(%a: tensor<4xf32>) -> tensor<4xf32> attributes {serrate.rule = "i->i"} {
  %0 = math.exp %a : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @call_takes_the_rule
// CHECK-NEXT: call @ruled(%arg0) {serrate.rule = "i->i"}
func.func @call_takes_the_rule(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @ruled(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
