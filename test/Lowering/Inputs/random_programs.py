"""Runs seeded programs that mix views, fusion, updates and control flow, against NumPy.

Usage: random_programs.py COUNT SCRATCH. Values are small integers in f32, so results are exact.
"""

import itertools
import json
import random
import sys

import numpy as np
from against_numpy import results_of, run, write_program


class Program:
    """Each method appends an op, and returns its result as a name and an array."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.is_dynamic = seed % 2 == 1
        self.sizes = [1, 2, 3, 4, 4] + [0] * (seed % 5 == 0)
        self.names = (f"%v{i}" for i in itertools.count())
        self.arguments, self.lines, self.values = [], [], []

    def type(self, array):
        return f"tensor<{''.join('?x' if self.is_dynamic else f'{n}x' for n in array.shape)}f32>"

    def typed(self, value):
        return f"{value[0]} : {self.type(value[1])}"

    def emit(self, text, array=None):
        name = next(self.names)
        self.lines.append(f"{name} = {text}")
        return name if array is None else (name, np.asarray(array, np.float32))

    def index(self, number):
        return self.emit(f"arith.constant {number} : index")

    def mixed(self, numbers):
        return f"[{', '.join(self.index(n) if self.is_dynamic else str(n) for n in numbers)}]"

    def of_shape(self, shape):
        known = [value for value in self.values if value[1].shape == tuple(shape)]
        if known and self.rng.random() < 0.85:
            return self.rng.choice(known[-4:])
        array = np.random.default_rng(len(self.lines)).integers(-6, 7, shape).astype(np.float32)
        self.arguments.append((next(self.names), np.asarray(array)))
        return self.arguments[-1]

    def bounded(self, value):
        sizes = f"{self.mixed(value[1].shape)}" if self.is_dynamic and value[1].ndim else ""
        sevens = self.emit(f"tensor.splat %seven{sizes} : {self.type(value[1])}")
        text = f"arith.remf {value[0]}, {sevens} : {self.type(value[1])}"
        return self.emit(text, np.fmod(value[1], 7))

    def binary(self, x):
        y = self.of_shape(x[1].shape)
        op, function = self.rng.choice([("subf", np.subtract), ("maximumf", np.maximum)])
        result = self.emit(f"arith.{op} {x[0]}, {self.typed(y)}", function(x[1], y[1]))
        return self.bounded(result) if np.abs(result[1]).max(initial=0) > 50 else result

    def structured(self, op, inputs, init, rest, array):
        names = ", ".join(name for name, _ in inputs)
        types = ", ".join(self.type(value) for _, value in inputs)
        return self.emit(
            f"linalg.{op} ins({names} : {types}) outs({self.typed(init)}) {rest}", array
        )

    def transpose(self, x):
        order = self.rng.sample(range(x[1].ndim), x[1].ndim)
        array = x[1].transpose(order)
        init = self.of_shape(array.shape)
        return self.structured("transpose", [x], init, f"permutation = {order}", array)

    def broadcast(self, x):
        at = self.rng.randint(0, x[1].ndim)
        array = np.expand_dims(x[1], at).repeat(self.rng.choice(self.sizes), at)
        init = self.of_shape(array.shape)
        return self.structured("broadcast", [x], init, f"dimensions = [{at}]", array)

    def reduce(self, x):
        dims = sorted(self.rng.sample(range(x[1].ndim), self.rng.randint(1, x[1].ndim)))
        total = x[1].sum(tuple(dims))
        init = self.of_shape(total.shape)
        rest = f"dimensions = {dims}"
        return self.bounded(
            self.structured("reduce { arith.addf }", [x], init, rest, total + init[1])
        )

    def matmul(self, x):
        if x[1].ndim not in (2, 3):
            return x
        y = self.of_shape((*x[1].shape[:-2], x[1].shape[-1], self.rng.choice(self.sizes)))
        init = self.of_shape((x[1] @ y[1]).shape)
        op = "matmul" if x[1].ndim == 2 else "batch_matmul"
        rest = f"-> {self.type(init[1])}"
        return self.bounded(self.structured(op, [x, y], init, rest, x[1] @ y[1] + init[1]))

    def window(self, array):
        slices = [
            slice(self.rng.randrange(max(n, 1)), n, self.rng.randint(1, 2))
            if self.rng.random() < 0.5
            else slice(0, n, 1)
            for n in array.shape
        ]
        sizes = array[tuple(slices)].shape
        offsets = "[" + ", ".join(self.index(s.start) for s in slices) + "]"
        return tuple(slices), f"{offsets} {self.mixed(sizes)} {[s.step for s in slices]}"

    def extract(self, x):
        slices, text = self.window(x[1])
        types = f"{self.type(x[1])} to {self.type(x[1][slices])}"
        return self.emit(f"tensor.extract_slice {x[0]}{text} : {types}", x[1][slices])

    def insert(self, x):
        slices, text = self.window(x[1])
        part, array = self.of_shape(x[1][slices].shape), x[1].copy()
        array[slices] = part[1]
        types = f"{self.type(part[1])} into {self.type(array)}"
        return self.emit(f"tensor.insert_slice {part[0]} into {x[0]}{text} : {types}", array)

    def groups(self, rank, at):
        return [[d, d + 1] if d == at else [d + (d > at)] for d in range(rank)]

    def collapse(self, x):
        if x[1].ndim < 2:
            return x
        at, shape = self.rng.randrange(x[1].ndim - 1), x[1].shape
        array = x[1].reshape(*shape[:at], shape[at] * shape[at + 1], *shape[at + 2 :])
        types = f"{self.type(x[1])} into {self.type(array)}"
        return self.emit(
            f"tensor.collapse_shape {x[0]} {self.groups(array.ndim, at)} : {types}", array
        )

    def expand(self, x):
        at, shape = self.rng.randrange(x[1].ndim), x[1].shape
        part = self.rng.choice([n for n in (1, 2, 3) if shape[at] % n == 0])
        array = x[1].reshape(*shape[:at], shape[at] // part, part, *shape[at + 1 :])
        text = f"{x[0]} {self.groups(len(shape), at)} output_shape {self.mixed(array.shape)}"
        types = f"{self.type(x[1])} into {self.type(array)}"
        return self.emit(f"tensor.expand_shape {text} : {types}", array)

    def concat(self, x):
        y, at = self.of_shape(x[1].shape), self.rng.randrange(x[1].ndim)
        array = np.concatenate([x[1], y[1]], at)
        types = f"({self.type(x[1])}, {self.type(x[1])}) -> {self.type(array)}"
        return self.emit(f"tensor.concat dim({at}) {x[0]}, {y[0]} : {types}", array)

    def choose(self, x):
        name, taken = next(self.names), self.rng.random() < 0.5
        opening = f"{name} = scf.if %{'yes' if taken else 'no'} -> {self.type(x[1])} {{"
        arrays, outer = [], len(self.values)
        for line in (opening, "} else {"):
            self.lines.append(line)
            self.grow(self.rng.randint(0, 3))
            result = self.rng.choice([self.insert, self.binary, lambda same: same])(x)
            self.lines.append(f"scf.yield {self.typed(result)}")
            arrays.append(result[1])
            del self.values[outer:]
        self.lines.append("}")
        return name, arrays[not taken]

    def loop(self, x):
        y, z = self.of_shape(x[1].shape), self.of_shape(x[1].shape)
        trips, kind = self.rng.randint(0, 3), self.type(x[1])
        bounds = f"{self.index(0)} to {self.index(trips)} step {self.index(1)}"
        name = next(self.names)
        self.lines += [
            f"{name}:2 = scf.for %i = {bounds} iter_args(%a = {x[0]}, %b = {y[0]})",
            f"-> ({kind}, {kind}) {{ %c = arith.subf %a, {z[0]} : {kind}",
            f"scf.yield %b, %c : {kind}, {kind} }}",
        ]
        a, b = x[1], y[1]
        for _ in range(trips):
            a, b = b, a - z[1]
        return self.bounded((f"{name}#0", a))

    def grow(self, count):
        for _ in range(count):
            usable = [v for v in self.values if 0 < v[1].ndim < 5 and v[1].size < 500]
            ops = "transpose broadcast reduce matmul extract insert collapse expand concat loop"
            op = self.rng.choice(ops.split() + ["binary"] * 6 + ["choose"] * (count > 3))
            self.values.append(getattr(self, op)(self.rng.choice(usable[-5:])))

    def check(self):
        for _ in range(4):
            self.values.append(
                self.of_shape(self.rng.choices(self.sizes, k=self.rng.randint(1, 3)))
            )
            self.grow(15)
        used = " ".join(self.lines) + " "
        results = [v for v in self.values if used.count(v[0]) == 1 or self.rng.random() < 0.1]
        types = ", ".join(self.type(array) for _, array in results)
        arguments = "".join(f", {self.typed(argument)}" for argument in self.arguments)
        write_program(
            f"func.func @main(%yes: i1, %no: i1, %seven: f32{arguments}) -> ({types}) {{\n"
            + "\n".join(self.lines)
            + f"\nreturn {', '.join(name for name, _ in results)} : {types}\n}}\n"
        )
        inputs = [np.True_, np.False_, np.float32(7), *(array for _, array in self.arguments)]
        for actual, (name, wanted) in zip(results_of(inputs), results, strict=True):
            assert actual.shape == wanted.shape and (actual == wanted).all(), name
        peaks = [json.loads(run(inputs, repeat).stdout)["peak_bytes"] for repeat in (1, 3)]
        assert peaks[0] == peaks[1], "a buffer is never freed"


for seed in range(int(sys.argv[1])):
    print("seed", seed, flush=True)
    Program(seed).check()
