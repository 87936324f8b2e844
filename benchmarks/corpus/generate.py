"""Generates the corpus of JAX programs and what Shardy and XLA make of them.

For each program this writes:
  NAME.mlir  linalg on tensors, annotated for Serrate;
  NAME.json  the arguments, Shardy's result shardings, and XLA's traffic and work;
  NAME.npz   seeded inputs and single-device outputs (not with --realistic).
"""

from __future__ import annotations

import argparse
import importlib
import json
import math
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import hlo_traffic
import jagged
import jax
import numpy as np
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy
from other_models import OTHER_MODELS
from programs import (
    PROGRAMS,
    REALISTIC,
    Program,
    Sizes,
    Spec,
    draw,
    positional,
    unconstrained,
)
from serrate_text import write_jagged_ops

# The converter behind serrate.from_jax, loaded by itself so that nothing need be installed.
sys.path.append(str(Path(__file__).resolve().parents[2] / "python/serrate/_jax"))
to_linalg = importlib.import_module("to_linalg")

MODELS = PROGRAMS | OTHER_MODELS
DEVICES = 8
SEED = 0

Json = dict[str, Any]


def lower(program: Program) -> jax.stages.Lowered:
    """Lowers the annotated program from shapes alone."""
    shape = tuple(program.mesh.values())
    mesh = Mesh(np.reshape(jax.devices()[: math.prod(shape)], shape), tuple(program.mesh))

    def sharding(spec: Spec) -> NamedSharding:
        return NamedSharding(mesh, PartitionSpec(*(axes or None for axes in spec)))

    main = positional(program, lambda x, s: jax.lax.with_sharding_constraint(x, sharding(s)))
    shapes = [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in program.arguments]
    results = range(len(jax.eval_shape(main, *shapes)))
    return jax.jit(
        main,
        in_shardings=tuple(sharding(a.spec) for a in program.arguments),
        out_shardings=tuple(
            sharding(program.pinned[i]) if i in program.pinned else None for i in results
        ),
        keep_unused=True,
    ).lower(*shapes)


def read_axes(sharding: ir.Attribute) -> list[list[str]]:
    dimensions = sdy.TensorShardingAttr(sharding).dimension_shardings
    return [
        [sdy.AxisRefAttr(axis).name for axis in sdy.DimensionShardingAttr(dimension).axes]
        for dimension in dimensions
    ]


def describe_results(program: Program, lowered: jax.stages.Lowered) -> list[Json]:
    """Runs Shardy's propagation and reads the shardings off the function results."""
    described = []
    with mlir.make_ir_context():
        module = ir.Module.parse(lowered.as_text())
        to_linalg.run_pipeline(module, "sdy-propagation-pipeline")
        attributes = ir.SymbolTable(module.operation)["main"].attributes["res_attrs"]
        for i, (info, found) in enumerate(zip(lowered.out_info, attributes, strict=True)):
            inferred: list[list[str]] = [[] for _ in info.shape]
            if "sdy.sharding" in found:
                inferred = read_axes(found["sdy.sharding"])
            described.append(
                {
                    "shape": info.shape,
                    "dtype": str(info.dtype),
                    "pinned_spec": program.pinned.get(i),
                    "shardy_spec": inferred,
                }
            )
    return described


def compile_with_dump(lowered: jax.stages.Lowered) -> tuple[jax.stages.Compiled, str]:
    """Compiles, and also returns the HLO as the SPMD partitioner left it."""
    with tempfile.TemporaryDirectory() as directory:
        options = {"xla_dump_to": directory, "xla_dump_hlo_pass_re": "spmd-partitioning"}
        compiled = lowered.compile(compiler_options=options)
        (dump,) = Path(directory).glob("*after_spmd-partitioning*.txt")
        return compiled, dump.read_text()


def describe_traffic(partitioned: str, optimized: str) -> Json:
    """`bytes_sent` is the lowest of the three counts, so that it favours XLA."""
    stages = {
        "partitioned": hlo_traffic.collectives(partitioned),
        "credited": hlo_traffic.collectives(partitioned, with_rewrites=True),
        "cpu_optimized": hlo_traffic.collectives(optimized),
    }
    totals = {stage: sum(c.bytes_sent for c in found) for stage, found in stages.items()}
    return {
        "bytes_sent": min(totals.values()),
        "bytes_sent_by_stage": totals,
        "contraction_flops": hlo_traffic.contraction_flops(partitioned),
        "collectives": [asdict(c) | {"bytes_sent": c.bytes_sent} for c in stages["credited"]],
    }


def save_reference(program: Program, compiled: jax.stages.Compiled, path: Path) -> None:
    """Saves a single-device run, after checking that the sharded run agrees."""
    rng = np.random.default_rng(SEED)
    inputs = [draw(argument, rng) for argument in program.arguments]
    outputs = jax.jit(positional(program, unconstrained))(*inputs)
    for sharded, expected in zip(compiled(*inputs), outputs, strict=True):
        np.testing.assert_allclose(sharded, expected, rtol=1e-4, atol=1e-4)
    arrays: dict[str, Any] = {f"arg{i}": value for i, value in enumerate(inputs)}
    arrays |= {f"result{i}": np.asarray(value) for i, value in enumerate(outputs)}
    np.savez_compressed(path, **arrays)


def format_json(description: Json) -> str:
    """Indents objects, but keeps lists of numbers and axis names on one line."""
    text = json.dumps(description, indent=2)
    flat_list = re.compile(r'(?<=": )\[[^{}:]*\](?=,?\n)')
    return flat_list.sub(lambda match: json.dumps(json.loads(match[0])), text) + "\n"


def serrate_module(
    program: Program, lowered: jax.stages.Lowered, results: list[Json], *, named_ops: bool
) -> str:
    """Pins each result where Shardy left it, so that both compilers do the same job."""

    def sharding(spec: Spec, is_left_open: bool) -> object:
        return to_linalg.Sharding.from_names([None] * len(spec) if is_left_open else spec)

    arguments = [sharding(a.spec, a.by_rows) for a in program.arguments]
    pinned = [sharding(r["shardy_spec"], program.results_by_rows) for r in results]
    source = to_linalg.Source(lowered.as_text())
    text = to_linalg.convert(
        source, program.mesh, arguments, pinned, named_ops=named_ops, opaque=jagged.NAMES
    )
    return write_jagged_ops(text)


def generate(name: str, program: Program, options: argparse.Namespace) -> None:
    lowered = lower(program)
    results = describe_results(program, lowered)
    text = serrate_module(program, lowered, results, named_ops=not options.generic)
    description: Json = {
        "jax_version": jax.__version__,
        "mesh": [{"name": axis, "size": size} for axis, size in program.mesh.items()],
        "arguments": [asdict(argument) for argument in program.arguments],
        "results": results,
    }
    if not options.no_compile:
        compiled, partitioned = compile_with_dump(lowered)
        description["xla"] = describe_traffic(partitioned, compiled.as_text())
        if not options.realistic:
            save_reference(program, compiled, options.output / f"{name}.npz")
    (options.output / f"{name}.mlir").write_text(text)
    (options.output / f"{name}.json").write_text(format_json(description))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(MODELS)}")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--layers", type=int, default=2, help="layers in the GPT training step")
    parser.add_argument("--realistic", action="store_true", help="full sizes; nothing is run")
    parser.add_argument("--generic", action="store_true", help="prefer linalg.generic")
    parser.add_argument("--no-compile", action="store_true", help="skip XLA and the .npz")
    options = parser.parse_args(argv)
    if unknown := set(options.names) - set(MODELS):
        parser.error(f"unknown programs: {', '.join(sorted(unknown))}")

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    sizes = replace(REALISTIC if options.realistic else Sizes(), layers=options.layers)
    options.output.mkdir(parents=True, exist_ok=True)
    for name in options.names or MODELS:
        generate(name, MODELS[name](sizes), options)
        print(name)


if __name__ == "__main__":
    main()
