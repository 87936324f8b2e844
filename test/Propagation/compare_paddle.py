"""Compares Serrate's rules with the cases from PaddlePaddle's SPMD rule tests.

Usage: compare_paddle.py paddle_rules.json. Each case becomes two functions: one with only the
given shardings, and one that is also held to the shardings that Paddle expects. A case agrees if
Serrate finds Paddle's shardings. Otherwise Serrate must send no more than with Paddle's.
"""

import json
import math
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

INVALID = {"contraction_sizes_differ", "not_a_local_reshape"}
ADD_PRODUCT = ("%p = arith.mulf %a0, %a1 : f32", "%r = arith.addf %out, %p : f32")


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def sharding(mapping, partial=()):
    dims = ", ".join("{}" if axis < 0 else f"{{a{axis}}}" for axis in mapping)
    pending = f", partial sum {{{', '.join(f'a{axis}' for axis in partial)}}}" if partial else ""
    return f"#serrate.sharding<@mesh, [{dims}]{pending}>"


def generic(shapes, indices, shape, output, loops, body):
    """A linalg.generic; `indices` and `output` hold a loop number, or None, per dimension."""
    domain = ", ".join(f"d{loop}" for loop in range(loops))
    maps = ", ".join(
        f"affine_map<({domain}) -> ({', '.join('0' if d is None else f'd{d}' for d in dims)})>"
        for dims in (*indices, output)
    )
    kinds = ", ".join('"parallel"' if d in output else '"reduction"' for d in range(loops))
    names = range(len(shapes))
    return f"""%zero = arith.constant dense<0.0> : {tensor(shape)}
      %y = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins({", ".join(f"%x{i}" for i in names)} : {", ".join(map(tensor, shapes))})
        outs(%zero : {tensor(shape)}) {{
      ^bb0({"".join(f"%a{i}: f32, " for i in names)}%out: f32):
        {" ".join(body)}
        linalg.yield %r : f32
      }} -> {tensor(shape)}"""


def broadcast(shapes):
    rank = max(map(len, shapes))
    padded = [[1] * (rank - len(shape)) + list(shape) for shape in shapes]
    result = [max(sizes) for sizes in zip(*padded, strict=True)]
    indices = [
        [d if size == result[d] else None for d, size in enumerate(shape, rank - len(shape))]
        for shape in shapes
    ]
    return result, indices


def transpose(shapes, attrs):
    shape = [shapes[0][d] for d in attrs["perm"]]
    types = f"{tensor(shapes[0])} -> {tensor(shape)}"
    return shape, f"%y = serrate.transpose %x0 {attrs['perm']} : {types}"


def matmul(shapes, attrs):
    batch, indices = broadcast([shape[:-2] for shape in shapes])
    m, n, k = range(len(batch), len(batch) + 3)
    indices[0] += [k, m] if attrs["trans_x"] else [m, k]
    indices[1] += [n, k] if attrs["trans_y"] else [k, n]
    shape = [*batch, shapes[0][indices[0].index(m)], shapes[1][indices[1].index(n)]]
    return shape, generic(shapes, indices, shape, range(k), k + 1, ADD_PRODUCT)


def elementwise(shapes, attrs):
    shape, indices = broadcast(shapes)
    body = [f"%r = arith.addf %a0, %a{len(shapes) - 1} : f32"]
    return shape, generic(shapes, indices, shape, range(len(shape)), len(shape), body)


def reduction(shapes, attrs):
    rank = len(shapes[0])
    output = [None if d in attrs["axis"] else d for d in range(rank)]
    output = output if attrs["keep_dim"] else [d for d in output if d is not None]
    shape = [1 if d is None else shapes[0][d] for d in output]
    body = ["%r = arith.addf %out, %a0 : f32"]
    return shape, generic(shapes, [range(rank)], shape, output, rank, body)


def reshape(shapes, attrs):
    shape = [shapes[0][d] if size == 0 else size for d, size in enumerate(attrs["shape"])]
    shape = [math.prod(shapes[0]) // -math.prod(shape) if size < 0 else size for size in shape]
    sizes = tensor([len(shape)], "index")
    return shape, (
        f"%sizes = arith.constant dense<{shape}> : {sizes}\n"
        f"%y = tensor.reshape %x0(%sizes) : ({tensor(shapes[0])}, {sizes}) -> {tensor(shape)}"
    )


def softmax(shapes, attrs):
    kind, dim = tensor(shapes[0]), attrs["axis"] % len(shapes[0])
    return shapes[0], (
        f"%empty = tensor.empty() : {kind}\n"
        f"%y = linalg.softmax dimension({dim}) ins(%x0 : {kind}) outs(%empty : {kind}) -> {kind}"
    )


def embedding(shapes, attrs):
    rank, shape = len(shapes[0]), [*shapes[0], shapes[1][1]]
    return shape, (
        f"%y = serrate.gather %x1[%x0] dims [-1, {rank}] index_dims {list(range(rank))}"
        f" : {tensor(shapes[1])}, {tensor(shapes[0], 'i32')} -> {tensor(shape)}"
    )


def cumsum(shapes, attrs):
    kind, rank = tensor(shapes[0]), len(shapes[0])
    if not attrs["flatten"]:
        return shapes[0], f"%y = serrate.scan sum %x0 along {attrs['axis'] % rank} : {kind}"
    flat = [math.prod(shapes[0])]
    return flat, (
        f"%flat = tensor.collapse_shape %x0 [{list(range(rank))}] : {kind} into {tensor(flat)}\n"
        f"%y = serrate.scan sum %flat along 0 : {tensor(flat)}"
    )


OPS = (transpose, matmul, elementwise, reduction, reshape, softmax, embedding, cumsum)


def program(op, case, as_paddle):
    """The case's op. Forward, the result is left pending if Paddle leaves it so."""
    shapes, given, expect = case["input_shapes"], case["given"], case["expect"]
    shape, body = op(shapes, case["attrs"])
    types = [
        tensor(s, "i32" if op is embedding and i == 0 else "f32") for i, s in enumerate(shapes)
    ]
    arguments, steps = [], []
    for i, kind in enumerate(types):
        pin = f" {{serrate.sharding = {sharding(given['inputs'][i])}}}" if "inputs" in given else ""
        arguments.append(f"%{'in' if as_paddle else 'x'}{i}: {kind}{pin}")
        if as_paddle:
            steps.append(
                f"%x{i} = serrate.reshard %in{i} : {kind} to {sharding(expect['inputs'][i])}"
            )
    steps.append(body)
    if as_paddle:
        held = sharding(expect["output"], expect.get("output_partial", ()))
        steps.append(f"%held = serrate.reshard %y : {tensor(shape)} to {held}")
    pin = ""
    if "output" in given:
        pin = (
            f" {{serrate.sharding = {sharding(given['output'], given.get('output_partial', ()))}}}"
        )
    axes = ", ".join(f"a{axis} = {size}" for axis, size in enumerate(case["mesh"]))
    lines = "\n".join(steps)
    return f"""serrate.mesh @mesh <{axes}>
    func.func @main({", ".join(arguments)}) -> ({tensor(shape)}{pin}) {{
      {lines}
      return {"%held" if as_paddle else "%y"} : {tensor(shape)}
    }}"""


def run(command, text):
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{text}\n{result.stderr}")
    return result.stdout


def compare(op, case):
    """Returns 'agree', 'differ and send less', 'differ and send the same' or 'send more'."""
    text = program(op, case, as_paddle=False)
    stages = ["--serrate-normalize", "--serrate-propagate", "--mlir-print-local-scope"]
    signature = next(s for s in run(["serrate-opt", *stages], text).split("\n") if "@main" in s)
    found = re.findall(r"#serrate.sharding<.*?>", signature)
    expect = case["expect"]
    ours, theirs = (
        json.loads(run(["serrate", "plan", "-", "--json"], source))["bytes_sent"]
        for source in (text, program(op, case, as_paddle=True))
    )
    if case["direction"] == "forward":
        same = found[-1] == sharding(expect["output"])
    else:
        same = found[:-1] == [sharding(mapping) for mapping in expect["inputs"]]
    if ours > theirs:
        print(f"{op.__name__} sends {ours}, not {theirs}: {case}\n{found}")
        return "send more"
    if ours < theirs:
        return "differ and send less"
    return "agree" if same else "differ and send the same"


def main(path):
    groups = {group["op"]: group["cases"] for group in json.loads(Path(path).read_text())["groups"]}
    failed = False
    for op in OPS:
        outcomes = Counter(
            "are invalid"
            if "error" in case or INVALID & set(case.get("flags", ()))
            else "have dynamic sizes"
            if "dynamic_shape" in case.get("flags", ())
            else compare(op, case)
            for case in groups[op.__name__]
        )
        print(f"{op.__name__}: {', '.join(f'{n} {what}' for what, n in sorted(outcomes.items()))}")
        failed |= "send more" in outcomes
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
