// RUN: serrate-opt %s --serrate-combine-routes | FileCheck %s

serrate.mesh @mesh <x = 2, y = 2>
!counts = tensor<2xi64>
!rows = tensor<4xf32>

// The answer depends on the first route, and the last goes along another axis.
// CHECK-LABEL: @main
// CHECK: %[[BOTH:.*]]:2 = serrate.route %arg0, %arg1 on @mesh {x}
// CHECK: serrate.route %[[BOTH]]#0 on @mesh {x}
// CHECK: serrate.route %arg1 on @mesh {y}
func.func @main(%a: !rows, %b: !rows, %n: !counts) -> (!rows, !rows, !rows) {
  %first = serrate.route %a on @mesh {x} send %n : !counts receive %n : !counts : !rows -> !rows
  %answer = serrate.route %first on @mesh {x} send %n : !counts receive %n : !counts : !rows -> !rows
  %second = serrate.route %b on @mesh {x} send %n : !counts receive %n : !counts : !rows -> !rows
  %other = serrate.route %b on @mesh {y} send %n : !counts receive %n : !counts : !rows -> !rows
  return %answer, %second, %other : !rows, !rows, !rows
}
