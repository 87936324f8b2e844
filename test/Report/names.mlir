// Plans speak of the names that importers leave in locations.
// RUN: %python %S/Inputs/named_layers.py 2 > %t.short.mlir
// RUN: %python %S/Inputs/named_layers.py 20 > %t.long.mlir

// An all-reduce belongs to the module that left the sum pending, not to the one that reads it.
// RUN: serrate plan %t.short.mlir | FileCheck %s --check-prefix=SHORT
// SHORT:      input_ids 8x6xf32 [Shard(dim=0), Replicate()] 4x6xf32
// SHORT-NEXT: layers.0.up.weight 6x10xf32 [Replicate(), Shard(dim=1)] 6x4xf32
// SHORT:      bytes sent module location
// SHORT-NEXT: 1 all_reduce {model} 4x6xf32 1 128 layers.0.down /src/model.py:21{{$}}
// SHORT-NEXT:   in layers.0 at model.py:30 needs operand 1 as
// SHORT-SAME:   following the annotation of layers.0.up.weight{{$}}
// SHORT-NEXT: 2 all_reduce {model} 4x6xf32 1 128 layers.1.down /src/model.py:21{{$}}

// RUN: serrate plan %t.short.mlir --json > %t.json
// RUN: FileCheck %s --check-prefix=JSON < %t.json
// JSON:      "local_shape":[4,6],"name":"input_ids"}
// JSON-SAME: "location":"/src/model.py:21","reason":"{{[^"]*}}","module":"layers.0.down",

// The names pass from stage to stage, as text and as bytecode.
// RUN: serrate-opt --serrate-normalize --serrate-infer-shapes --mlir-print-debuginfo %t.short.mlir \
// RUN:   | serrate-opt --serrate-propagate --emit-bytecode \
// RUN:   | serrate-opt --serrate-partition --mlir-print-debuginfo \
// RUN:   | serrate plan - --json | diff - %t.json

// Long tables have one row for all layers, and their bytes still add up.
// RUN: serrate plan %t.long.mlir | FileCheck %s --check-prefix=LONG
// LONG:      input_ids
// LONG-NEXT: layers.{0..19}.up.weight 6x10xf32
// LONG-NEXT: layers.{0..19}.down.weight 10x6xf32
// LONG-NEXT: result0
// LONG:      1 all_reduce {model} 4x6xf32 20 2,560 layers.{0..19}.down /src/model.py:21
// LONG-NEXT:   following the annotation of layers.{0..19}.up.weight
// LONG-EMPTY:
// LONG:      all_reduce {model} 20 2,560
// LONG:      bytes sent 2,560

// A layer that differs keeps its own rows.
// RUN: sed 's/%%down7: tensor<10x6xf32> {[^%%]*>}/%%down7: tensor<10x6xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model}, {data}]>}/' %t.long.mlir \
// RUN:   | serrate plan - | FileCheck %s --check-prefix=ODD
// ODD:      layers.{0..6,8..19}.down.weight 10x6xf32 [Replicate(), Shard(dim=0)]
// ODD-NEXT: layers.7.down.weight 10x6xf32 [Shard(dim=1), Shard(dim=0)]

// Without names nothing is folded.
// RUN: serrate-opt %t.long.mlir > %t.bare.mlir
// RUN: serrate plan %t.bare.mlir | FileCheck %s --check-prefix=BARE --implicit-check-not=module
// RUN: serrate plan %t.bare.mlir --json | FileCheck %s --check-prefix=NULL
// BARE: arg40 10x6xf32
// BARE: 20 all_reduce {model} 4x6xf32 1 128
// BARE-NEXT: following the annotation of argument 39 at
// NULL: "name":null
// NULL-SAME: "module":null

// An argument's name is not a module.
// RUN: sed 's/Shard(0)\]>}/& loc("lengths")/' %root/examples/jagged_pooling.mlir \
// RUN:   | serrate plan - --json | FileCheck %s --check-prefix=JAGGED
// JAGGED: check the lengths of lengths","module":null

// The batch is split because the inputs are, not because a weight that is gathered first was.
// RUN: serrate plan %s | FileCheck %s --check-prefix=FSDP
// FSDP: following the annotations of first and inputs{{$}}
// FSDP: following the annotations of second and inputs{{$}}
serrate.mesh @mesh <data = 2>
func.func @main(
    %first: tensor<4x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>} loc("first"),
    %second: tensor<4x4xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>} loc("second"),
    %x: tensor<4x64xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {data}]>} loc("inputs"))
    -> tensor<4x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x64xf32>
  %h = linalg.matmul ins(%first, %x : tensor<4x4xf32>, tensor<4x64xf32>)
                     outs(%zeros : tensor<4x64xf32>) -> tensor<4x64xf32>
  %y = linalg.matmul ins(%second, %h : tensor<4x4xf32>, tensor<4x64xf32>)
                     outs(%zeros : tensor<4x64xf32>) -> tensor<4x64xf32>
  return %y : tensor<4x64xf32>
}
