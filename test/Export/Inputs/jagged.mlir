// Every op that is expanded, on 5 rows that leave one of 4 devices with none.
//> lengths = np.array([3, 0, 2, 5, 1], "i")
//> inputs = [lengths, rng.normal(size=(11, 2)).astype("f"), np.array([1, 0, 1, 2, 0], "i")]
#rows = #serrate.sharding<@mesh, [{x}]>
#even = #serrate.sharding<@mesh, [{x}, {}]>
!lengths = tensor<5xi32>
!offsets = tensor<6xi32>
!values = tensor<11x2xf32>
serrate.mesh @mesh <x = 4>
func.func @main(%lengths: !lengths {serrate.sharding = #rows}, %values: !values {serrate.sharding = #even},
                %starts: !lengths {serrate.sharding = #rows})
    -> (!values {serrate.sharding = #even}, tensor<5x2xf32>, tensor<11xi32> {serrate.sharding = #rows},
        tensor<22x2xf32> {serrate.sharding = #even}) {
  %one = arith.constant 1.0 : f32
  %offsets = serrate.cumsum complete %lengths : !lengths -> !offsets
  %padded = serrate.jagged_to_padded %values offsets [%offsets] widths [4] padding %one
      : !values, !offsets -> tensor<5x4x2xf32>
  %running = serrate.scan sum %padded along 1 reverse : tensor<5x4x2xf32>
  %packed = serrate.padded_to_jagged %running offsets [%offsets] total 11 : tensor<5x4x2xf32>, !offsets -> !values
  %pooled = serrate.segment_reduce mean %values offsets [%offsets] : !values, !offsets -> tensor<5x2xf32>
  %picked = serrate.gather %pooled[%lengths] dims [-1, 1] index_dims [0] : tensor<5x2xf32>, !lengths -> tensor<5x2xf32>
  %added = serrate.scatter sum %picked into %pooled[%starts] dims [-1, 1] index_dims [0]
      : tensor<5x2xf32> into tensor<5x2xf32>, !lengths
  %means = arith.subf %added, %pooled : tensor<5x2xf32>
  %positions = serrate.positions offsets [%offsets] total 11 : !offsets -> tensor<11xi32>
  %tails = serrate.jagged_select %values offsets [%offsets] into [%offsets] starts %starts total 11
      : !values, !offsets, !offsets starts !lengths -> !values
  %doubled = arith.addi %lengths, %lengths : !lengths
  %into = serrate.cumsum complete %doubled : !lengths -> !offsets
  %joined = serrate.jagged_concat %values offsets [%offsets] with %tails offsets [%offsets] into [%into] total 22
      : !values, !offsets, !values, !offsets, !offsets -> tensor<22x2xf32>
  return %packed, %means, %positions, %joined : !values, tensor<5x2xf32>, tensor<11xi32>, tensor<22x2xf32>
}
