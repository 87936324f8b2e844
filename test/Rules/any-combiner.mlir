// An argmax merges the devices' results; a body that is not associative is relayed. The values have
// many ties, and the last shard is empty.

// REQUIRES: runtime
// RUN: serrate run %s --check
// RUN: serrate-opt --serrate-spmd %s | FileCheck %s

serrate.mesh @mesh <x = 4>
!row = tensor<6xi32>

func.func @main(%raw: tensor<6x9xi32> {serrate.sharding = #serrate.sharding<@mesh, [{}, {x}]>}) -> (!row, !row, !row) {
  %three = arith.constant dense<3> : tensor<6x9xi32>
  %a = arith.remsi %raw, %three : tensor<6x9xi32>
  %low = arith.constant dense<-1> : !row

  // CHECK-COUNT-2: serrate.all_gather
  // CHECK-NOT: serrate.all_gather
  %best:2 = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]} ins(%a : tensor<6x9xi32>) outs(%low, %low : !row, !row) {
  ^bb0(%entry: i32, %max: i32, %at: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %wins = arith.cmpi sgt, %entry, %max : i32
    %next_max = arith.maxsi %entry, %max : i32
    %next_at = arith.select %wins, %here, %at : i32
    linalg.yield %next_max, %next_at : i32, i32
  } -> (!row, !row)

  // CHECK: scf.for
  // CHECK: serrate.exchange
  %horner = linalg.reduce ins(%a : tensor<6x9xi32>) outs(%low : !row) dimensions = [1]
    (%entry: i32, %sum: i32) {
      %twice = arith.addi %sum, %sum : i32
      %next = arith.addi %twice, %entry : i32
      linalg.yield %next : i32
    }
  return %best#0, %best#1, %horner : !row, !row, !row
}
