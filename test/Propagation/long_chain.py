"""Prints a chain of ops that is annotated only at its end. Usage: long_chain.py LENGTH."""

import sys

length = int(sys.argv[1])
print("""!t = tensor<64x64xf32>
serrate.mesh @mesh <x = 64, y = 64>
func.func @main(%v0: !t) -> (!t {serrate.sharding = #serrate.sharding<@mesh, [{x}, {y}]>}) {""")
for i in range(length):
    op = f"math.tanh %v{i} : !t" if i % 8 == 0 else f"serrate.transpose %v{i} [1, 0] : !t -> !t"
    print(f"%v{i + 1} = {op}")
print(f"return %v{length} : !t }}")
