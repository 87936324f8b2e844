// Two embedding tables, one split by rows and one that a single device holds. The batch is split
// along the same axis, so each id goes to the owner of its row. A step of SGD follows on the first.
serrate.mesh @mesh <x = 4>
#rows = #serrate.placements<@mesh, [Shard(0)]>
!table = tensor<1001x64xf32>
!found = tensor<301x64xf32>

func.func @main(%users: !table {serrate.sharding = #rows},
                %items: !table {serrate.sharding = #serrate.placements<@mesh, [On(2)]>},
                %user_ids: tensor<301xi32> {serrate.sharding = #rows},
                %item_ids: tensor<301xi32> {serrate.sharding = #rows})
    -> (!found {serrate.sharding = #rows}, !table {serrate.sharding = #rows, serrate.updates = 0}) {
  %user = serrate.gather %users[%user_ids] dims [-1, 1] index_dims [0] : !table, tensor<301xi32> -> !found
  %item = serrate.gather %items[%item_ids] dims [-1, 1] index_dims [0] : !table, tensor<301xi32> -> !found
  %error = arith.subf %user, %item : !found
  %zeros = arith.constant dense<0.0> : !table
  %gradient = serrate.scatter sum %error into %zeros[%user_ids] dims [-1, 1] index_dims [0]
      : !found into !table, tensor<301xi32>
  %updated = arith.subf %users, %gradient : !table
  return %error, %updated : !found, !table
}
