"""Prints seeded einsums in every order of dimensions, with their checks for against_numpy.py."""

import random

rng = random.Random(1)


def einsum(number, element, sizes, dynamic):
    """The argument types, their shapes, the result type, the op and its subscripts."""
    batch, rows, columns, depth = (
        letters[: rng.randint(least, 2)]
        for letters, least in (("ab", 0), ("ij", 0), ("mn", 0), ("pq", 1))
    )
    loops = rng.sample(batch + rows + columns + depth, len(batch + rows + columns + depth))
    groups = (batch + rows + depth, batch + depth + columns, batch + rows + columns)
    operands = ["".join(rng.sample(group, len(group))) for group in groups]
    types = [
        "tensor<" + "".join(f"{'?' if d in dynamic else sizes[d]}x" for d in dims) + element + ">"
        for dims in operands
    ]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(d)})>" for d in operands)
    a, b, c = (f"%x{3 * number + i}" for i in range(3))
    wanted = f"np.einsum('{operands[0]},{operands[1]}->{operands[2]}', *x[{3 * number}:][:2])"
    subtracts = number % 4 == 3
    text, wanted = "", "-" * subtracts + wanted
    if rng.random() < 0.5:
        wanted += f" + x[{3 * number + 2}]"
    else:
        text = f"%z{number} = linalg.fill ins(%zero : {element}) outs({c} : {types[2]})"
        text += f" -> {types[2]}\n"
        c = f"%z{number}"
    tensors = f"ins({a}, {b} : {types[0]}, {types[1]}) outs({c} : {types[2]})"
    if subtracts:
        kinds = ", ".join('"reduction"' if loop in depth else '"parallel"' for loop in loops)
        text += f"""%r{number} = linalg.generic
            {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {tensors} {{
        ^bb0(%a: {element}, %b: {element}, %sum: {element}):
          %product = arith.mul{element[0]} %a, %b : {element}
          %next = arith.sub{element[0]} %sum, %product : {element}
          linalg.yield %next : {element}
        }} -> {types[2]}"""
    else:
        text += f"%r{number} = linalg.contract indexing_maps = [{maps}] {tensors} -> {types[2]}"
    return types, [[sizes[d] for d in dims] for dims in operands], text, wanted


def program(element, dtype, choices, dynamic):
    cases = [
        einsum(i, element, {d: rng.choice(choices) for d in "abijmnpq"}, dynamic) for i in range(25)
    ]
    arguments = [kind for types, *_ in cases for kind in types]
    shapes = [shape for case in cases for shape in case[1]]
    results = ", ".join(types[2] for types, *_ in cases)
    return f"""
//> x = [integers(-1, 2, *shape, dtype=np.{dtype}) for shape in {shapes}]
//> check(x, [{", ".join(case[3] for case in cases)}])
func.func @main({", ".join(f"%x{i}: {kind}" for i, kind in enumerate(arguments))}) -> ({results}) {{
%zero = arith.constant {"0" if element == "i32" else "0.0"} : {element}
{chr(10).join(case[2] for case in cases)}
return {", ".join(f"%r{i}" for i in range(len(cases)))} : {results}
}}
"""


programs = [
    program("f32", "float32", [2, 3, 5], ""),
    program("f32", "float32", [0, 1, 1, 2, 3, 3, 4], ""),
    program("f64", "float64", [0, 1, 2, 3, 3, 4], "aimnq"),
    program("f16", "float16", [1, 2, 3], "bjp"),
    program("i32", "int32", [1, 2, 3], "i"),
]
print("// -----".join(programs))
