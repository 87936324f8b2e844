"""Prints a chain of layers, whose last reads the first. With an argument, one of them fails."""

import sys

LAYERS, TYPE = 100, "tensor<3x3xi32>"
SPLIT = "{serrate.sharding = #serrate.sharding<@mesh, [{x}, {}]>}"

print("serrate.mesh @mesh <x = 4>")
print(f"func.func @main(%x0: {TYPE} {SPLIT}, %w: {TYPE}) -> {TYPE} {{")
for at in range(LAYERS):
    print(
        f"%x{at + 1} = linalg.matmul ins(%x{at}, %w : {TYPE}, {TYPE})",
        f"outs(%x{at // 2} : {TYPE}) -> {TYPE}",
    )
    if at == 70 and sys.argv[1:]:
        print("%zero = arith.constant 0 : index")
        print(f"%entry = tensor.extract %x{at}[%zero, %zero] : {TYPE}")
        print("%magic = arith.constant 123456789 : i32")
        print("%holds = arith.cmpi eq, %entry, %magic : i32")
        print('cf.assert %holds, "layer 70 has failed"')
print(f"%y = arith.addi %x1, %x{LAYERS} : {TYPE}")
print(f"return %y : {TYPE}\n}}")
