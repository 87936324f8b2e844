"""Builds a jagged program and its NumPy answer together, and runs one against the other."""

import itertools
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "Execution" / "Inputs"))
from harness import CommandTest, sharded

BF16 = np.dtype("V2")
ELEMENTS = {
    np.dtype(dtype): name
    for dtype, name in zip(
        ["?", "i1", "i2", "i4", "i8", "f2", BF16, "f4", "f8"],
        ["i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"],
        strict=True,
    )
}
REDUCTIONS = {
    "arith.addf": np.add,
    "arith.addi": np.add,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.ori": np.bitwise_or,
    "arith.andi": np.bitwise_and,
}


def ints(*entries, dtype=np.int32):
    return np.array(entries, dtype)


def offsets_of(lengths):
    return np.insert(np.cumsum(lengths, axis=-1, dtype=lengths.dtype), 0, 0, axis=-1)


def numbers(*shape, dtype=np.float32):
    """Small whole numbers, so that sums are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def entries(levels, widths):
    """Yields each position of the padded tensor that has a value, with that value's index."""

    def descend(position, row, level):
        if level == len(levels):
            yield position, row
            return
        begin, end = levels[level].array[row : row + 2]
        for j in range(min(end - begin, widths[level])):
            yield from descend((*position, j), begin + j, level + 1)

    for row in range(len(levels[0].array) - 1):
        yield from descend((row,), row, 0)


@dataclass
class Value:
    name: str
    array: np.ndarray
    dynamic: bool = False

    @property
    def element(self):
        return ELEMENTS[self.array.dtype]

    @property
    def type(self):
        sizes = ["?" if self.dynamic else size for size in self.array.shape]
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{self.element}>"

    @property
    def rows(self):
        return list(itertools.pairwise(self.array))


def names(values):
    return ", ".join(value.name for value in values)


def types(values):
    return ", ".join(value.type for value in values)


class Program:
    """With `dynamic`, no type has a static size, and widths and totals are arguments."""

    def __init__(self, mesh="data = 4", dynamic=False):
        self.mesh, self.dynamic = mesh, dynamic
        self.parameters, self.inputs, self.lines = [], [], []
        self.outputs, self.result_types = [], []

    def emit(self, text):
        self.lines.append(f"  %v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def op(self, text, array):
        result = Value("", np.asarray(array), self.dynamic)
        result.name = self.emit(text.replace("RESULT", result.type))
        return result

    def argument(self, array, sharding=None, rows=None):
        value = Value(f"%arg{len(self.inputs)}", array, self.dynamic)
        attributes = [sharded(sharding)[1:-1]] if sharding else []
        attributes += [f"serrate.rows = {rows}"] if rows else []
        self.parameters.append(f"{value.name}: {value.type} {{{', '.join(attributes)}}}")
        self.inputs.append(array)
        return value

    def scalar(self, number, type_):
        self.parameters.append(f"%arg{len(self.inputs)}: {type_}")
        self.inputs.append(number)
        return f"%arg{len(self.inputs) - 1}"

    def size(self, number):
        return self.scalar(np.int64(number), "index") if self.dynamic else str(number)

    def clause(self, keyword, number):
        return "" if number is None else f"{keyword} {self.size(number)}"

    def constant(self, number, like):
        number = np.array(number, like.array.dtype)
        bits = f"0x{int(number.view(f'u{number.itemsize}')):X}"
        text = bits if like.element[0] in "fb" else int(number)
        return self.emit(f"arith.constant {text} : {like.element}")

    def dim(self, value, dim):
        index = self.emit(f"arith.constant {dim} : index")
        return self.emit(f"tensor.dim {value.name}, {index} : {value.type}")

    def empty(self, array, like, dims):
        sizes = [self.dim(like, dim) for dim in dims] if self.dynamic else []
        return self.op(f"tensor.empty({', '.join(sizes)}) : RESULT", array)

    def constrain(self, value, sharding):
        text = f"serrate.constrain {value.name} : RESULT to <@mesh, {sharding}>"
        return self.op(text, value.array)

    def bind(self, name, offsets):
        return self.op(f'serrate.rows "{name}" {offsets.name} : RESULT', offsets.array)

    def elementwise(self, name, function, *operands):
        result = function(*(operand.array for operand in operands))
        return self.op(f"{name} {names(operands)} : RESULT", result)

    def cumsum(self, lengths, kind="complete"):
        part = {"complete": slice(None), "inclusive": slice(1, None), "exclusive": slice(-1)}[kind]
        text = f"serrate.cumsum {kind} {lengths.name} : {lengths.type} -> RESULT"
        return self.op(text, offsets_of(lengths.array)[..., part])

    def key(self, matrix, key, squeeze=False):
        size = self.dim(matrix, 1) if self.dynamic else matrix.array.shape[1]
        text = f"tensor.extract_slice {matrix.name}[{key}, 0] [1, {size}] [1, 1] : {matrix.type}"
        row = matrix.array[key]
        if not squeeze:
            return self.op(f"{text} to RESULT", row)
        wide = f"tensor<1x{'?' if self.dynamic else size}x{matrix.element}>"
        sliced = self.emit(f"{text} to {wide}")
        return self.op(f"tensor.collapse_shape {sliced} [[0, 1]] : {wide} into RESULT", row)

    def lengths(self, offsets):
        size = len(offsets.array) - 1
        if self.dynamic:
            one = self.emit("arith.constant 1 : index")
            size = self.emit(f"arith.subi {self.dim(offsets, 0)}, {one} : index")
        text = f"tensor.extract_slice {offsets.name}[{{}}] [{size}] [1] : {offsets.type} to RESULT"
        ends = self.op(text.format(1), offsets.array[1:])
        begins = self.op(text.format(0), offsets.array[:-1])
        return self.elementwise("arith.subi", np.subtract, ends, begins)

    def pad(self, values, levels, widths, padding=0):
        shape = (len(levels[0].array) - 1, *widths, *values.array.shape[1:])
        padded = np.full(shape, padding, values.array.dtype)
        for position, index in entries(levels, widths):
            padded[position] = values.array[index]
        return self.op(
            f"serrate.jagged_to_padded {values.name} offsets [{names(levels)}] "
            f"widths [{', '.join(map(self.size, widths))}] "
            f"padding {self.constant(padding, values)} : {types([values, *levels])} -> RESULT",
            padded,
        )

    def jagged_op(self, text, array, total):
        """Without a total, the size of the result is in the data."""
        result = Value("", array, self.dynamic)
        if total is not None or self.dynamic:
            return self.op(text, array)
        inferred = re.sub(r"<\d+", "<?", result.type)
        name = self.emit(text.replace("RESULT", inferred))
        return self.op(f"tensor.cast {name} : {inferred} to RESULT", array)

    @staticmethod
    def zeros(offsets, total, like, leading=1):
        count = offsets.array[-1] if total is None else total
        return np.zeros((count, *like.array.shape[leading:]), like.array.dtype)

    def unpad(self, padded, levels, total=None):
        values = self.zeros(levels[-1], total, padded, 1 + len(levels))
        for position, index in entries(levels, padded.array.shape[1:]):
            values[index] = padded.array[position]
        text = (
            f"serrate.padded_to_jagged {padded.name} offsets [{names(levels)}] "
            f"{self.clause('total', total)} : {types([padded, *levels])} -> RESULT"
        )
        return self.jagged_op(text, values, total)

    def segment_reduce(self, kind, values, offsets, width=None):
        dtype = values.array.dtype
        low, high = (
            (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        reduce = {
            "sum": lambda row: row.sum(0),
            "mean": lambda row: row.sum(0, dtype=np.float64) / max(len(row), 1),
            "max": lambda row: row.max(0, initial=low),
            "min": lambda row: row.min(0, initial=high),
        }[kind]
        rows = np.zeros((len(offsets.rows), *values.array.shape[1:]), dtype)
        for row, (begin, end) in enumerate(offsets.rows):
            rows[row] = reduce(values.array[begin:end][:width])
        return self.op(
            f"serrate.segment_reduce {kind} {values.name} offsets [{offsets.name}] "
            f"{self.clause('width', width)} : {types([values, offsets])} -> RESULT",
            rows,
        )

    def positions(self, offsets, total=None):
        result = self.zeros(offsets, total, offsets)
        for begin, end in offsets.rows:
            result[begin:end] = range(end - begin)
        text = f"serrate.positions offsets [{offsets.name}] {self.clause('total', total)}"
        return self.jagged_op(f"{text} : {offsets.type} -> RESULT", result, total)

    def select(self, values, offsets, into, rows=None, starts=None, width=None, total=None):
        result = self.zeros(into, total, values)
        for row, (begin, end) in enumerate(into.rows):
            first, last = offsets.rows[rows.array[row] if rows else row]
            for j in range(end - begin)[:width]:
                source = first + (starts.array[row] if starts else 0) + j
                if first <= source < last:
                    result[begin + j] = values.array[source]
        given = [(word, value) for word, value in (("rows", rows), ("starts", starts)) if value]
        text = (
            f"serrate.jagged_select {values.name} offsets [{offsets.name}] into [{into.name}] "
            f"{' '.join(f'{word} {value.name}' for word, value in given)} "
            f"{self.clause('width', width)} {self.clause('total', total)} "
            f": {types([values, offsets, into])} "
            f"{' '.join(f'{word} {value.type}' for word, value in given)} -> RESULT"
        )
        return self.jagged_op(text, result, total)

    def concat(self, first, first_offsets, second, second_offsets, into, total=None):
        result = self.zeros(into, total, first)
        for a, b, joined in zip(first_offsets.rows, second_offsets.rows, into.rows, strict=True):
            result[slice(*joined)] = np.concatenate(
                [first.array[slice(*a)], second.array[slice(*b)]]
            )
        text = (
            f"serrate.jagged_concat {first.name} offsets [{first_offsets.name}] "
            f"with {second.name} offsets [{second_offsets.name}] into [{into.name}] "
            f"{self.clause('total', total)} "
            f": {types([first, first_offsets, second, second_offsets, into])} -> RESULT"
        )
        return self.jagged_op(text, result, total)

    def filled(self, array, like, dims, initial):
        empty = self.empty(array, like, dims)
        number = self.constant(initial, empty)
        text = f"linalg.fill ins({number} : {empty.element}) outs({empty.name} : RESULT) -> RESULT"
        return self.op(text, array)

    def reduce(self, name, value, dims, initial=0):
        array = np.asarray(
            REDUCTIONS[name].reduce(value.array, tuple(dims), value.array.dtype, initial=initial)
        )
        kept = [dim for dim in range(value.array.ndim) if dim not in dims]
        init = self.filled(array, value, kept, initial)
        return self.op(
            f"linalg.reduce {{ {name} }} ins({value.name} : {value.type}) "
            f"outs({init.name} : RESULT) dimensions = {dims}",
            array,
        )

    def einsum(self, equation, first, second):
        """The result's letters must all be in the first operand."""
        *inputs, output = re.split(",|->", equation)
        loops = sorted(set("".join(inputs)))
        array = np.einsum(equation, first.array, second.array)
        init = self.filled(array, first, [inputs[0].index(loop) for loop in output], 0)
        maps = ", ".join(
            f"affine_map<({', '.join(loops)}) -> ({', '.join(side)})>" for side in [*inputs, output]
        )
        kinds = ", ".join('"parallel"' if loop in output else '"reduction"' for loop in loops)
        return self.op(
            f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
      ins({names([first, second])} : {types([first, second])}) outs({init.name} : RESULT) {{
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %product, %sum : f32
    linalg.yield %next : f32
  }} -> RESULT""",
            array,
        )

    def result(self, value, sharding=None):
        self.outputs.append(value)
        self.result_types.append(f"{value.type} {sharded(sharding) if sharding else ''}")

    @property
    def text(self):
        body = "\n".join(self.lines)
        return f"""{f"serrate.mesh @mesh <{self.mesh}>" if self.mesh else ""}
func.func @main({", ".join(self.parameters)}) -> ({", ".join(self.result_types)}) {{
{body}
  return {names(self.outputs)} : {types(self.outputs)}
}}"""


class JaggedTest(CommandTest):
    command = ("serrate", "run", "--target", os.environ.get("TARGET", "cpu"))

    def run_program(self, program, *flags, sends=None, **options):
        """Compares with NumPy. `sends` bounds the bytes that the busiest device sends."""
        results = self.results(program.text, *flags, inputs=program.inputs, **options)
        self.same(results, [output.array for output in program.outputs])
        if sends is not None:
            self.assertLessEqual(self.report["bytes_sent"], sends)

    def tokens(self, name):
        (found,) = [entry for entry in self.report["tokens"] if entry["name"] == name]
        return found["per_device"]

    def fails(self, cause, program, replaced, *flags, **options):
        """Runs with other arrays for some arguments."""
        inputs = [replaced.get(index, array) for index, array in enumerate(program.inputs)]
        self.refused(cause, program.text, *flags, inputs=inputs, **options)

    def transform(self, text, *flags):
        done = subprocess.run(["serrate-opt", *flags], input=text, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout
