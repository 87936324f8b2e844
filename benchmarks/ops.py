"""Runs PyTorch's own database of ops sharded on a 2x2 mesh, in float32, against eager.

Each of a few seeded samples of an op is imported twice, for its values and for its gradients, with
random placements. An op gets the worst verdict of its samples. Exits with 1 if an op gives a wrong
answer or crashes.
"""

from __future__ import annotations

import argparse
import enum
import fnmatch
import multiprocessing
import random
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
from torch.testing._internal import common_methods_invocations as database
from torch.utils import _pytree as pytree

import serrate

MESH = serrate.Mesh(data=2, model=2)
RELATIVE_TOLERANCE = 1e-4
# In units of a result's largest finite entry, or of 1 if that is less.
ABSOLUTE_TOLERANCE = 1e-5

Function = Callable[..., Any]


class Verdict(enum.IntEnum):
    """From best to worst."""

    SKIPPED = enum.auto()
    TRANSLATED = enum.auto()
    OPAQUE = enum.auto()
    SHAPES_ONLY = enum.auto()
    REFUSED = enum.auto()
    WRONG = enum.auto()
    CRASHED = enum.auto()


LABELS = {
    Verdict.TRANSLATED: "match, translated",
    Verdict.OPAQUE: "match, through an opaque call",
    Verdict.SHAPES_ONLY: "same shape and type; random or uninitialised",
    Verdict.REFUSED: "refused",
    Verdict.WRONG: "wrong",
    Verdict.CRASHED: "crashed",
    Verdict.SKIPPED: "skipped; eager runs no sample",
}


class Outcome(NamedTuple):
    verdict: Verdict
    detail: str = ""


def is_tensor(x: Any) -> bool:
    return isinstance(x, torch.Tensor)


def functions_of(op: Any, sample: Any) -> tuple[dict[str, Function], list[torch.Tensor]]:
    """The sample as functions of its tensors, and those tensors."""
    leaves, structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
    tensors = [leaf for leaf in leaves if is_tensor(leaf)]
    others = [None if is_tensor(leaf) else (leaf,) for leaf in leaves]
    needs_gradient = [x.requires_grad for x in tensors]
    run, select = op.op, sample.output_process_fn_grad

    def call(x: Sequence[torch.Tensor]) -> Any:
        given = iter(x)
        filled = [next(given) if other is None else other[0] for other in others]
        first, args, kwargs = pytree.tree_unflatten(filled, structure)
        return run(first, *args, **kwargs)

    def values(*x: torch.Tensor) -> Any:
        # A view of an argument would be handed back as it is, without being computed.
        return [y.clone() if is_tensor(y) else y for y in pytree.tree_leaves(call(x))]

    def gradients(*x: torch.Tensor) -> Any:
        x = tuple(t.detach().requires_grad_(n) for t, n in zip(x, needs_gradient, strict=True))
        results = [y for y in pytree.tree_leaves(select(call(x))) if is_tensor(y)]
        loss = sum(weighted_sum(y) for y in results if y.requires_grad)
        return torch.autograd.grad(loss, [t for t in x if t.requires_grad], allow_unused=True)

    functions: dict[str, Function] = {"values": values}
    if any(needs_gradient):
        functions["gradients"] = gradients
    return functions, [x.detach() for x in tensors]


def weighted_sum(y: torch.Tensor) -> torch.Tensor:
    """With weights of both signs, all different, so that no misplaced gradient goes unseen."""
    y = torch.view_as_real(y.resolve_conj()) if y.is_complex() else y
    return (y * torch.arange(y.numel()).float().cos().reshape(y.shape)).sum()


def run_on_copies(function: Function, tensors: Sequence[torch.Tensor], seed: int) -> list[Any]:
    """The results, and then what has become of the arguments."""
    copies = [x.clone() for x in tensors]
    torch.manual_seed(seed)
    return [*function(*copies), *copies]


def find_difference(got: list[Any], expected: list[Any], shapes_only: bool = False) -> str | None:
    if len(got) != len(expected):
        return f"{len(got)} results and arguments, not {len(expected)}"
    for position, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        if not isinstance(theirs, torch.Tensor | float):
            if type(ours) is not type(theirs) or ours != theirs:
                return f"result {position} is {ours!r}, not {theirs!r}"
            continue
        if shapes_only and is_tensor(ours) and is_tensor(theirs):
            ours, theirs = torch.zeros_like(ours), torch.zeros_like(theirs)
        entries = torch.as_tensor(theirs).to_dense().flatten()
        is_exact = not (entries.is_floating_point() or entries.is_complex())
        scale = 0 if is_exact else max([1, *entries[entries.isfinite()].abs().tolist()])
        tolerances = {
            "rtol": RELATIVE_TOLERANCE * (not is_exact),
            "atol": ABSOLUTE_TOLERANCE * scale,
        }
        try:
            torch.testing.assert_close(ours, theirs, equal_nan=True, **tolerances)
        except (AssertionError, TypeError) as error:
            return f"result {position}: {error}"
    return None


def matches_in_float64(
    got: list[Any], expected: list[Any], function: Function, tensors: list[torch.Tensor]
) -> bool:
    """Where terms cancel, it may be eager's float32 result that is off, by its own rounding."""
    doubles = [x.double() if x.dtype == torch.float32 else x for x in tensors]
    try:
        pairs = zip(run_on_copies(function, doubles, seed=0), expected, strict=True)
        exact = [x.to(like.dtype) if is_tensor(x) else x for x, like in pairs]
    except Exception:
        return False
    return find_difference(got, exact) is None


def random_placements(tensors: Sequence[torch.Tensor], rng: random.Random) -> dict[str, list[str]]:
    """The first axis of the mesh splits every tensor but a scalar, and the second may."""
    placements = {}
    for position, x in enumerate(tensors):
        splits = [f"S({dim})" for dim in range(x.dim())]
        placements[f"x.{position}"] = [rng.choice(splits or ["R"]), rng.choice([*splits, "R"])]
    return placements


def judge(op: Any, function: Function, tensors: list[torch.Tensor], placements: Any) -> Outcome:
    try:
        expected = run_on_copies(function, tensors, seed=0)
        # A draw among few outcomes may come out the same for several seeds.
        has_drawn = not torch.equal(torch.get_rng_state(), torch.manual_seed(0).get_state())
        others = (run_on_copies(function, tensors, seed) for seed in range(1, 32))
        is_random = has_drawn and any(find_difference(other, expected) for other in others)
    except Exception:
        return Outcome(Verdict.SKIPPED)
    shapes_only = is_random or op.has_nondeterministic_output
    try:
        program = serrate.from_torch(function, tuple(x.clone() for x in tensors), MESH, placements)
    except serrate.Error as error:
        # A diagnostic of the compiler means that the importer has written an invalid program.
        return Outcome(Verdict.CRASHED if "error: " in str(error) else Verdict.REFUSED, str(error))
    try:
        got = run_on_copies(program, tensors, seed=0)
    except serrate.Error as error:
        return Outcome(Verdict.WRONG, f"the call fails on data that eager takes: {error}")
    difference = find_difference(got, expected, shapes_only)
    if difference and not matches_in_float64(got, expected, function, tensors):
        return Outcome(Verdict.WRONG, difference)
    if shapes_only:
        return Outcome(Verdict.SHAPES_ONLY)
    return Outcome(Verdict.OPAQUE if "serrate.host_op" in program.mlir else Verdict.TRANSLATED)


def check(op: Any, options: argparse.Namespace) -> Outcome:
    rng = random.Random(f"{options.seed} {op.full_name}")
    has_gradients = op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
    samples = list(enumerate(op.sample_inputs("cpu", torch.float32, requires_grad=has_gradients)))
    rng.shuffle(samples)
    outcomes = []
    for number, sample in samples:
        functions, tensors = functions_of(op, sample)
        placements = random_placements(tensors, rng)
        found = []
        for kind, function in functions.items():
            try:
                verdict, detail = judge(op, function, tensors, placements)
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                verdict, detail = Verdict.CRASHED, f"{error!r} at {frame.filename}:{frame.lineno}"
            found.append(Outcome(verdict, detail and f"{kind} of sample {number}: {detail}"))
        if max(found).verdict != Verdict.SKIPPED:
            outcomes.append(max(found))
        if len(outcomes) == options.samples:
            break
    return max(outcomes, default=Outcome(Verdict.SKIPPED))


class Worker:
    """Checks ops in a process of its own, which is replaced when it dies or hangs."""

    def __init__(self, ops: Sequence[Any], options: argparse.Namespace) -> None:
        self._ops, self._options = ops, options
        self._start()

    def _start(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        self._process = context.Process(target=self._serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def _serve(self, connection: Connection) -> None:
        self._connection.close()
        warnings.simplefilter("ignore")
        while True:
            connection.send(check(self._ops[connection.recv()], self._options))

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def check(self, position: int) -> Outcome:
        self._connection.send(position)
        seconds = self._options.timeout * self._options.samples
        try:
            if self._connection.poll(seconds):
                outcome: Outcome = self._connection.recv()
                return outcome
            detail = f"no answer in {seconds:g} seconds"
        except EOFError:
            self._process.join()
            detail = f"the process ended with status {self._process.exitcode}"
        self.stop()
        self._start()
        return Outcome(Verdict.CRASHED, detail)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tools/dev bench ops", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="ops or globs, such as 'linalg.*'; by default, all"
    )
    parser.add_argument("--samples", type=int, default=3, help="at most so many of each op (3)")
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples and placements")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each sample (120)")
    options = parser.parse_args(arguments)
    if options.samples < 1:
        parser.error("--samples must be at least 1")
    ops = {op.full_name: op for op in database.op_db if op.supports_dtype(torch.float32, "cpu")}
    names: set[str] = set()
    for pattern in options.names or ["*"]:
        if not (matches := fnmatch.filter(ops, pattern)):
            parser.error(f"no op that takes float32 is called {pattern}")
        names.update(matches)
    chosen = [ops[name] for name in sorted(names)]
    # The database wraps random ops so that they seed themselves. Here the seed is set outside.
    database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

    counts: Counter[Verdict] = Counter()
    worker = Worker(chosen, options)
    for position, op in enumerate(chosen):
        verdict, detail = worker.check(position)
        counts[verdict] += 1
        detail = detail and f": {' '.join(detail.split())[:400]}"
        print(f"{op.full_name:48} {LABELS[verdict]}{detail}", flush=True)
    worker.stop()

    print()
    for verdict, label in LABELS.items():
        print(f"{counts[verdict]:4}  {label}")
    matching = counts[Verdict.TRANSLATED] + counts[Verdict.OPAQUE]
    print(f"{matching} of {len(chosen)} ops match in value: {matching / len(chosen):.1%}")
    return int(counts[Verdict.WRONG] + counts[Verdict.CRASHED] > 0)


if __name__ == "__main__":
    sys.exit(main())
