// The plan's bytes are those that a run counts, with uneven and empty shards.
// RUN: serrate plan %s --json > %t
// RUN: serrate run %s --json >> %t
// RUN: FileCheck %s < %t

// CHECK: "bytes_sent":969,
// CHECK: "bytes_sent": 969,

module attributes {serrate.stage = "partitioned"} {
  serrate.mesh @mesh <x = 3, y = 2>
  func.func @main(%a: tensor<?x5xf32> {serrate.global_type = tensor<7x5xf32>,
                                       serrate.sharding = #serrate.sharding<@mesh, [{x, y}, {}]>})
      -> (tensor<7x5xf32> {serrate.global_type = tensor<7x5xf32>,
                           serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>}) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : index
    %whole = serrate.all_gather %a on @mesh {x, y} dim 0 : tensor<?x5xf32> -> tensor<7x5xf32>
    %sum = serrate.all_reduce sum %whole on @mesh {x} : tensor<7x5xf32>
    %begin, %columns = serrate.shard_range on @mesh size %c5 cut [{x, y}]
    %moved = serrate.all_to_all %a on @mesh {x, y} split 1 concat 0 sizes [%columns]
        : tensor<?x5xf32> -> tensor<7x?xf32>
    %first, %third = serrate.shard_range on @mesh size %c5 cut [{x}]
    %part = serrate.reduce_scatter max %whole on @mesh {x} dim 1 sizes [%third]
        : tensor<7x5xf32> -> tensor<7x?xf32>
    %passed = serrate.permute %whole on @mesh from {x, y} to {y, x}
        : tensor<7x5xf32> -> tensor<7x5xf32>
    scf.for %i = %c0 to %c5 step %c1 {
      %rows = serrate.exchange %a on @mesh shape [7, 5]
          from [{x, y}, {}] to [{} window [2, 1, %i, 0, 1], {}] : tensor<?x5xf32> -> tensor<2x5xf32>
    }
    return %sum : tensor<7x5xf32>
  }
}
