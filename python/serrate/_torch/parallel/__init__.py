"""`serrate.parallelize`: a module whose forward and backward passes are one rank's graphs."""

import contextlib
import functools
import types
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh

from ..._errors import Error
from ..._mesh import to_mesh
from ..._options import MEMORY_LIMIT
from ..._plan import Plan
from ..capture import is_tracing
from ..graph.groups import MeshGroups
from ..keyed import split_by_key, spread_keys
from ..names import Names
from ..placements import Placements
from ..structure import Call, Parameters, read_example, untied
from .runner import Runner
from .team import Team
from .variant import Job


def parallelize(
    model: Any,
    args: Any,
    device_mesh: Any,
    placements: Mapping[str, Any] | None,
    kwargs: Mapping[str, Any] | None,
    options: Sequence[bytes],
    optimizer_state: float,
) -> torch.nn.Module:
    if not isinstance(device_mesh, DeviceMesh):
        raise TypeError(f"expected a DeviceMesh from init_device_mesh, not {device_mesh!r}")
    groups, mesh = MeshGroups(device_mesh), to_mesh(device_mesh)
    team = Team(groups, device_mesh)

    def read() -> tuple[tuple[Job, Call, list[str]], int]:
        if not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule):
            raise TypeError(
                f"expected a module that is not TorchScript, not {type(model).__name__}"
            )
        example = untied(*split_by_key(read_example(args, kwargs)))
        call = Call(model.forward, Parameters.of(model.forward), *example)
        keys = Placements(spread_keys(placements or {}, call.flat), mesh)
        names = Names.of(model, call.named).of_tensors
        keys.check_all_match([*call.flat.names, *(x for each in names.values() for x in each)])
        limits = [int(x.removeprefix(MEMORY_LIMIT)) for x in options if x.startswith(MEMORY_LIMIT)]
        others = [x for x in options if not x.startswith(MEMORY_LIMIT)]
        job = Job(
            type(model).__name__,
            device_mesh,
            mesh,
            groups,
            _device_of(device_mesh),
            keys,
            others,
            min(limits, default=None),
            optimizer_state,
        )
        tensors = [
            *zip(call.flat.names, call.flat.leaves, strict=True),
            *model.named_parameters(),
            *model.named_buffers(),
        ]
        described = [
            _describe(name, x, keys, names.get(id(x), [name]), at >= len(call.flat.names))
            for at, (name, x) in enumerate(tensors)
        ]
        return (job, call, described), zlib.crc32(repr(described).encode())

    (job, call, described), digests = team.agree("parallelize", read)
    if len(set(digests)) > 1:
        described = team.tell("parallelize", described)
        team.require_equal(
            described, "the ranks were given different models, placements or examples"
        )
    runner, own, kind = Runner(job, team, call), vars(model).pop("forward", None), type(model)
    model.__class__ = _parallel_class(model, own, runner)
    try:
        runner.start(model, call)
    except BaseException:
        model.__class__ = kind
        vars(model).update({"forward": own} if own else {})
        raise
    return model


def _device_of(device_mesh: Any) -> torch.device:
    kind = device_mesh.device_type
    has_driver = kind != "cpu" and torch.accelerator.is_available()
    return torch.device(
        kind,
        None if kind == "cpu" else torch.accelerator.current_device_index() if has_driver else 0,
    )


def _describe(
    name: str, x: torch.Tensor, keys: Placements, names: Sequence[str], is_weight: bool
) -> str:
    shape = "lazy" if torch.nn.parameter.is_lazy(x) else list(x.shape)
    key = keys.attribute(names, len(shape)) if isinstance(shape, list) else None
    notes = [f"as {key}"] * bool(key) + ["on the meta device"] * (is_weight and x.is_meta)
    return " ".join([f"{name} of {x.dtype}{shape}", *notes])


def _parallel_class(first: torch.nn.Module, own_forward: Any, runner: Runner) -> type:
    """The runner is only in closures, where a trace of the model does not come upon it."""
    kind: Any = type(first)
    owner = weakref.ref(first)

    def original(model: Any) -> Callable[..., Any]:
        if own_forward and model is not owner():
            raise Error("this is a copy of a model whose forward was replaced; copy it beforehand")
        return own_forward or types.MethodType(kind.forward, model)

    parameters = Parameters.of(original(first))

    @torch.compiler.disable
    def run(model: Any, args: Any, kwargs: Any) -> Any:
        if is_tracing():
            return original(model)(*args, **kwargs)
        return runner(
            model, lambda: Call(original(model), parameters, *split_by_key((args, kwargs)))
        )

    class Parallel(kind):
        @functools.wraps(kind.forward)
        def forward(self, /, *args: Any, **kwargs: Any) -> Any:
            return run(self, args, kwargs)

        def plan(self, notation: str | None = None) -> Plan:
            """The plan of the last call, with its backward pass; at first, the example's."""
            return runner.last.program.plan(notation)

        def graphs(self) -> tuple[torch.fx.GraphModule, torch.fx.GraphModule]:
            """This rank's forward and backward pass for that plan."""
            return runner.last.passes.forward, runner.last.passes.backward

        def compile(self, **options: Any) -> None:
            """From now on both passes go through `torch.compile`, with these options."""
            runner.compile_options = options

        def set_requires_gradient_sync(self, requires_gradient_sync: bool) -> None:
            """While it is off, each rank only adds its own terms to the gradients."""
            runner.accumulation(self).reduces = requires_gradient_sync

        @contextlib.contextmanager
        def no_sync(self) -> Iterator[None]:
            """Turns that off for the forward and backward passes inside."""
            accumulation = runner.accumulation(self)
            before, accumulation.reduces = accumulation.reduces, False
            try:
                yield
            finally:
                accumulation.reduces = before

    # Hugging Face and checkpoints go by the name of the class.
    Parallel.__name__, Parallel.__qualname__ = kind.__name__, kind.__qualname__
    Parallel.__module__ = kind.__module__
    return Parallel
