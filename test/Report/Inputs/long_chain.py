"""Prints a partitioned chain of uneven additions and all-reduces on 4,096 devices."""

import sys

TYPE = "tensor<?x?xf32>"
steps = int(sys.argv[1])

print(f"""module attributes {{serrate.stage = "partitioned"}} {{
serrate.mesh @mesh <x = 64, y = 64>
func.func @main(%v0: {TYPE} {{serrate.global_type = tensor<1025x63xf32>,
    serrate.sharding = #serrate.sharding<@mesh, [{{x}}, {{y}}]>}}) {{""")
for i in range(steps):
    print(f"%sum{i} = arith.addf %v{i}, %v{i} : {TYPE}")
    print(f"%v{i + 1} = serrate.all_reduce sum %sum{i} on @mesh {{y}} : {TYPE}")
print("return\n}}")
