// The bytes of each kind of collective, in programs that are already partitioned.
// RUN: split-file %s %t

// RUN: serrate plan %t/formulas.mlir | FileCheck %s --check-prefix=FORMULAS
// FORMULAS:      6 devices: x = 2, y = 3
// FORMULAS:      1 all_reduce {y} 2 tensors 1 389 {{.*}}formulas.mlir:5:
// FORMULAS-NEXT:   the sum is pending
// FORMULAS-NEXT: 2 all_gather {x} 12x12xf32 1 288
// FORMULAS-NEXT:   a "quoted"
// FORMULAS-NEXT: 3 reduce_scatter {x, y} 1x12xf32 1 240
// FORMULAS-NEXT: 4 all_to_all {y} 18x4xf32 1 192
// FORMULAS:      bytes sent 1,109

// RUN: serrate plan %t/formulas.mlir --json | %python -m json.tool | FileCheck %s --check-prefix=JSON
// JSON:      "version": 1,
// JSON-NEXT: "bytes_sent": 1109,
// JSON-NEXT: "contraction_flops": 0,
// JSON:      "kind": "all_gather",
// JSON-NEXT: "axes": [
// JSON-NEXT:   "x"
// JSON:      "bytes_sent": 288,
// JSON-NEXT: "location": "{{.*}}formulas.mlir:7:{{[0-9]+}}",
// JSON-NEXT: "reason": "a \"quoted\"\n\ufffd"

//--- formulas.mlir
module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 2, y = 3>
  func.func @main(%a: tensor<6x12xf32>, %b: tensor<f32>) -> tensor<18x4xf32> {

    %0:2 = serrate.all_reduce sum %a, %b on @mesh {y} {reason = "the sum is pending"}
        : tensor<6x12xf32>, tensor<f32>
    %1 = serrate.all_gather %a on @mesh {x} dim 0 {reason = "a \"quoted\"\n\FF"}
        : tensor<6x12xf32> -> tensor<12x12xf32>
    %2 = serrate.reduce_scatter sum %a on @mesh {x, y} dim 0 : tensor<6x12xf32> -> tensor<1x12xf32>
    %3 = serrate.all_to_all %a on @mesh {y} split 1 concat 0 : tensor<6x12xf32> -> tensor<18x4xf32>
    return %3 : tensor<18x4xf32>
  }
}

// Device 0 has the longest shard but keeps it in the permute; devices 1 and 2 swap 3 and 2 rows of
// 4 bytes. The all-reduce is charged to that same device, so the rows add up.
// RUN: serrate plan %t/uneven.mlir --notation serrate | FileCheck %s --check-prefix=UNEVEN
// UNEVEN: arg0 10xi32 [{x, y}] 3xi32
// UNEVEN: 1 permute {x, y} ?xi32 1 12
// UNEVEN: 2 all_reduce {x} ?xi32 1 12
// UNEVEN: bytes sent 24

//--- uneven.mlir
module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 2, y = 2>
  func.func @main(%a: tensor<?xi32> {serrate.global_type = tensor<10xi32>,
                                     serrate.sharding = #serrate.sharding<@mesh, [{x, y}]>}) {
    %ten = arith.constant 10 : index
    %begin, %length = serrate.shard_range on @mesh size %ten cut [{y, x}]
    %0 = serrate.permute %a on @mesh from {x, y} to {y, x} sizes [%length]
        : tensor<?xi32> -> tensor<?xi32>
    %1 = serrate.all_reduce sum %a on @mesh {x} : tensor<?xi32>
    return
  }
}

// Each device but the first sends its neighbour two rows of 16 floats. Where the rows are cut by
// the data, the bytes are unknown.
// RUN: serrate plan %t/exchange.mlir | FileCheck %s --check-prefix=EXCHANGE
// RUN: serrate plan %t/exchange.mlir --json | FileCheck %s --check-prefix=NULL
// EXCHANGE: 1 exchange {x} 6x16xf32 1 128
// EXCHANGE: 2 exchange {x} ?x16xf32 1 ?
// EXCHANGE: bytes sent ? depends on the inputs
// EXCHANGE: peak bytes 1,312
// EXCHANGE-NEXT: if evenly filled 672
// NULL: {"version":1,"bytes_sent":null,

//--- exchange.mlir
module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 4>
  func.func @main(%a: tensor<4x16xf32>, %counts: tensor<4xi64>) {
    %0 = serrate.exchange %a on @mesh shape [16, 16]
        from [{x}, {}] to [{x} window [16, 1, 0, 2, 1], {}] : tensor<4x16xf32> -> tensor<6x16xf32>
    %rows = arith.constant 16 : index
    %begin, %length = serrate.shard_range on @mesh size %rows
        cut [{x} by j0 counts %counts : tensor<4xi64>]
    %1 = serrate.exchange %a on @mesh shape [16, 16]
        from [{x}, {}] to [{x} by j0 counts %counts : tensor<4xi64>, {}] sizes [%length]
        : tensor<4x16xf32> -> tensor<?x16xf32>
    return
  }
}
