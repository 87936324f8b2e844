// Shardings as JAX and Paddle write them. Never change this file or its bytecode: users hold such files.
serrate.mesh @mesh <data = 2, model = 2>
func.func private @f(
    tensor<4x4xf32> {serrate.sharding = #serrate.spec<@mesh, PartitionSpec("data", UNCONSTRAINED, unreduced={"model"})>},
    tensor<4x4xf32> {serrate.sharding = #serrate.spec<@mesh, dims_mapping=[0, -1], partial(max)=[1]>})
