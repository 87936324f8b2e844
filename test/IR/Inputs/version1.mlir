// Version 1 of the dialect. This file and its bytecode never change: add new ones beside them.

module attributes {serrate.stage = "propagated",
                   serrate.target = {collectives = ["exchange"], axis_costs = {data = 2.0}, static_shapes, strict}} {

serrate.mesh @mesh <data = 2, "model" = 4>
serrate.mesh @odd <"tensor parallel" = 3>

func.func private @shardings(
  tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data, model}, ?]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{model:(1)2}, {model:(2)2}]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.sharding<@mesh, [{data}, {}], partial max {model}>},
  tensor<9xi32> {serrate.sharding = #serrate.sharding<@mesh, [{data} fenceposts by j0], local {data}>},
  tensor<9xi32> {serrate.sharding = #serrate.sharding<@odd, [{"tensor parallel"}]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, [S(-1), P(sum)]>},
  tensor<8x8xf32> {serrate.sharding = #serrate.placements<@mesh, [_StridedShard(0, split_factor=4), Shard(0)]>})

func.func @dense(%x: tensor<8x16xf32>, %ids: tensor<4xi32>, %any: tensor<*xf32>) {
  %0 = serrate.constrain %x : tensor<8x16xf32> to <@mesh, [{}, {model}]>
  %1 = serrate.constrain %x : tensor<8x16xf32> to <@mesh, [R, Shard(dim=1)]>
  %2 = serrate.reshard %x : tensor<8x16xf32> to #serrate.sharding<@mesh, [{data}, {}]> {reason = "why"}
  %3 = serrate.transpose %any [-1, 0] : tensor<*xf32> -> tensor<*xf32>
  %4 = serrate.gather %x[%ids] dims [-1, 1] index_dims [0] : tensor<8x16xf32>, tensor<4xi32> -> tensor<4x16xf32>
  %5 = serrate.scatter sum %4 into %x[%ids] dims [-1, 1] index_dims [0] : tensor<4x16xf32> into tensor<8x16xf32>, tensor<4xi32>
  %6 = serrate.scan max %x along 1 reverse : tensor<8x16xf32>
  return
}

func.func @jagged(%lengths: tensor<4xi32>, %v: tensor<?x8xf32>, %zero: f32, %n: index) {
  %o = serrate.cumsum complete %lengths : tensor<4xi32> -> tensor<5xi32>
  %named = serrate.rows "j1" within "j0" %o : tensor<5xi32>
  %p = serrate.jagged_to_padded %v offsets [%o, %named] widths [12, %n] padding %zero : tensor<?x8xf32>, tensor<5xi32>, tensor<5xi32> -> tensor<4x12x?x8xf32>
  %0 = serrate.padded_to_jagged %p offsets [%o] total 160 : tensor<4x12x?x8xf32>, tensor<5xi32> -> tensor<160x?x8xf32>
  %1 = serrate.padded_to_jagged %p offsets [%o] : tensor<4x12x?x8xf32>, tensor<5xi32> -> tensor<?x?x8xf32>
  %2 = serrate.segment_reduce mean %v offsets [%o] width 3 : tensor<?x8xf32>, tensor<5xi32> -> tensor<4x8xf32>
  %3 = serrate.positions offsets [%o] total %n : tensor<5xi32> -> tensor<?xi32>
  %4 = serrate.jagged_select %v offsets [%o] into [%o] rows %lengths starts %lengths width 2 total 9 : tensor<?x8xf32>, tensor<5xi32>, tensor<5xi32> rows tensor<4xi32> starts tensor<4xi32> -> tensor<9x8xf32>
  %5 = serrate.jagged_concat %v offsets [%o] with %v offsets [%o] into [%named] : tensor<?x8xf32>, tensor<5xi32>, tensor<?x8xf32>, tensor<5xi32>, tensor<5xi32> -> tensor<?x8xf32>
  return
}

func.func @devices(%x: tensor<8x16xf32>, %n: index, %counts: tensor<2xi64>, %o: tensor<5xi32>, %base: i64, %bases: tensor<i64>) {
  %0 = serrate.coordinate on @mesh {data, model}
  %begin, %length = serrate.shard_range on @mesh size %n cut [{data} by j0 counts %counts : tensor<2xi64>]
  serrate.check_offsets %o after %base at %begin limit %n : tensor<5xi32>
  %1 = serrate.cumsum inclusive %o after %bases at [%begin] : tensor<5xi32>, tensor<i64> -> tensor<5xi32>
  %2:2 = serrate.all_reduce sum %x, %x on @mesh {model} : tensor<8x16xf32>, tensor<8x16xf32>
  %3 = serrate.reduce_scatter max %x on @mesh {model} dim 1 : tensor<8x16xf32> -> tensor<8x4xf32>
  %4 = serrate.all_gather %x on @mesh {model} dim 1 sizes [%n] : tensor<8x16xf32> -> tensor<8x?xf32>
  %5 = serrate.all_to_all %x on @mesh {model} split 1 concat 0 : tensor<8x16xf32> -> tensor<32x4xf32>
  %6 = serrate.permute %x on @mesh from {data, model} to {model, data} : tensor<8x16xf32> -> tensor<8x16xf32>
  %7 = serrate.exchange %x on @mesh shape [16, 16] from [{data}, {}] to [{model} window [4, 1, %n, 2, 1], {}] spread {model} sizes [%n] : tensor<8x16xf32> -> tensor<?x16xf32>
  return
}

func.func @keywords(%f: tensor<4xf32>, %i: tensor<4xi32>, %o: tensor<3xi32>) {
  %sum = serrate.all_reduce sum %f on @mesh {data} : tensor<4xf32>
  %avg = serrate.all_reduce avg %f on @mesh {data} : tensor<4xf32>
  %max = serrate.all_reduce max %f on @mesh {data} : tensor<4xf32>
  %min = serrate.all_reduce min %f on @mesh {data} : tensor<4xf32>
  %product = serrate.all_reduce product %f on @mesh {data} : tensor<4xf32>
  %maxnum = serrate.all_reduce maxnum %f on @mesh {data} : tensor<4xf32>
  %minnum = serrate.all_reduce minnum %f on @mesh {data} : tensor<4xf32>
  %umax = serrate.all_reduce umax %i on @mesh {data} : tensor<4xi32>
  %umin = serrate.all_reduce umin %i on @mesh {data} : tensor<4xi32>
  %and = serrate.all_reduce and %i on @mesh {data} : tensor<4xi32>
  %or = serrate.all_reduce or %i on @mesh {data} : tensor<4xi32>
  %xor = serrate.all_reduce xor %i on @mesh {data} : tensor<4xi32>
  %exclusive = serrate.cumsum exclusive %i : tensor<4xi32> -> tensor<4xi32>
  %row_sum = serrate.segment_reduce sum %f offsets [%o] : tensor<4xf32>, tensor<3xi32> -> tensor<2xf32>
  %row_max = serrate.segment_reduce max %f offsets [%o] : tensor<4xf32>, tensor<3xi32> -> tensor<2xf32>
  %row_min = serrate.segment_reduce min %f offsets [%o] : tensor<4xf32>, tensor<3xi32> -> tensor<2xf32>
  return
}

func.func @annotations(
    %lengths: tensor<4xi32> {serrate.rows = "j1", serrate.lengths, serrate.within = "j0"},
    %x: tensor<?xf32> {serrate.global_type = tensor<?xf32>},
    %size: index {serrate.size_of = array<i64: 1, 0>}) attributes {serrate.local_of = "f"} {
  %0 = math.exp %x {serrate.rule = "i->i", serrate.reason = "why",
                    serrate.shardings = [#serrate.sharding<@mesh, [{data}]>]} : tensor<?xf32>
  return
}

}
