// What moves between an even split and a jagged one depends on the lengths. With equal lengths, a
// run sends what the plan expects: 10 rows of 10 lie as 30, 30, 30 and 10, and are wanted in 25s.
// REQUIRES: runtime
// RUN: serrate plan %s --json > %t
// RUN: %python -c "import numpy as n; n.savez(r'%t.npz', n.full(10, 10, 'i'), n.ones((100, 2), 'f'))"
// RUN: serrate run %s --inputs %t.npz --json >> %t
// RUN: FileCheck %s < %t
// CHECK: {"version":1,"bytes_sent":null,
// CHECK-SAME: "at_example_shapes":false,"expected_bytes_sent":[[BYTES:[0-9]+]],{{.*}}"seconds":{{[0-9]}}
// CHECK: "bytes_sent": [[BYTES]],

// RUN: serrate plan %s | FileCheck %s --check-prefix=TEXT
// TEXT: bytes sent ? depends on the inputs
// TEXT-NEXT: if evenly filled 144

serrate.mesh @mesh <data = 4>
func.func @main(
    %lengths: tensor<10xi32> {serrate.sharding = #serrate.sharding<@mesh, [{data}]>,
                              serrate.rows = "rows", serrate.lengths},
    %values: tensor<100x2xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data} by "rows", {}]>})
    -> (tensor<100x2xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>}) {
  return %values : tensor<100x2xf32>
}
