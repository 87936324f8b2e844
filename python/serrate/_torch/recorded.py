"""A trace from a run on fake tensors, for what `torch.export` can't take or is slow at.

That is a function that is no module, a step with a backward pass, and a model on the meta device.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._export.utils import _compiling_state_context
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import _disable_current_modes

from .checks import CompositeChecker
from .gradients import GradientFollower
from .ir.elements import is_half
from .optimizers import FusedStepsInF32
from .recorder import Locator, Recorder
from .state import groups_with_plain_rates
from .structure import FlatFunction
from .trace import Gradient, Trace, Weight


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix and name else prefix or name


class Weights:
    """The real tensors that a trace reads, each with a fake one in its place."""

    def __init__(self, fake_mode: Any, known: Sequence[Weight] = ()) -> None:
        self.all = {id(weight.tensor): weight for weight in known}
        self._fake_mode = fake_mode
        self.on_first_use: Callable[[torch.Tensor], None] = lambda _: None

    def name(self, tensor: torch.Tensor, name: str) -> None:
        self.all.setdefault(id(tensor), Weight(tensor, [])).names.append(name)

    def to_fake(self, tensor: torch.Tensor) -> torch.Tensor:
        weight = self.all.setdefault(id(tensor), Weight(tensor, []))
        if not weight.fakes:
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                self.on_first_use(tensor)
                # A plain copy of the metadata has no autograd history or view to be faked too.
                weight.fakes.append(self._fake_mode.from_tensor(tensor.data, static_shapes=True))
        return weight.fakes[0]


def _fake_gradient(weights: Weights, owner: torch.Tensor) -> torch.Tensor:
    fake = weights.to_fake(owner.grad)
    weight = weights.all[id(owner.grad)]
    weight.names = [f"{name}.grad" for name in weights.all.get(id(owner), weight).names]
    # The step's last gradient takes its place.
    weight.fetch, weight.store = lambda: owner.grad, lambda _: None
    return fake


@contextlib.contextmanager
def _rate_as_tensor(weights: Weights, group: dict[str, Any]) -> Iterator[None]:
    def fetch() -> torch.Tensor:
        return torch.tensor(group["lr"], dtype=torch.float64, device="cpu")

    tensor = fetch()
    weights.all[id(tensor)] = Weight(tensor, [], [], fetch, lambda x: group.update(lr=x.item()))
    # The plain loop gives the same numbers from ops that can be imported, except on halves.
    has_halves = any(is_half(weight.dtype) for weight in group["params"])
    unwanted = ["foreach"] if has_halves else ["fused", "foreach"]
    options = {"lr": tensor} | {name: False for name in unwanted if name in group}
    saved = {name: group[name] for name in options}
    group.update(options)
    try:
        yield
    finally:
        group.update(saved)


def record(
    function: FlatFunction,
    holders: Mapping[str, Any],
    examples: Sequence[torch.Tensor],
    dynamic: Sequence[Mapping[int, Any]],
) -> Trace:
    shape_env = ShapeEnv(duck_shape=False, prefer_deferred_runtime_asserts_over_guards=False)
    fake_mode = FakeTensorMode(shape_env=shape_env, allow_non_fake_inputs=True)
    weights = Weights(fake_mode)
    follower = GradientFollower(functools.partial(_fake_gradient, weights))
    weights.on_first_use = follower.follow
    module_names = _name_everything(holders, weights)
    inputs = [
        fake_mode.from_tensor(
            example,
            # With a source, a scalar's value in the example would be taken as known.
            source=ConstantSource(f"input{position}") if dims else None,
            symbolic_context=StatelessSymbolicContext(
                dynamic_sizes=[
                    DimDynamic.DYNAMIC if dim in dims else DimDynamic.STATIC
                    for dim in range(example.dim())
                ]
            ),
        )
        for position, (example, dims) in enumerate(zip(examples, dynamic, strict=True))
    ]
    recorder = Recorder(weights.to_fake, Locator(module_names))
    with contextlib.ExitStack() as outside:
        outside.enter_context(follower.restoring())
        for group in groups_with_plain_rates(holders):
            outside.enter_context(_rate_as_tensor(weights, group))
        with (
            _compiling_state_context(),
            sdpa_kernel(SDPBackend.MATH),
            fake_mode,
            # Only symbolic sizes need the slower kernels that are written in Python.
            enable_python_dispatcher() if any(dynamic) else contextlib.nullcontext(),
            recorder,
            CompositeChecker(),
            FusedStepsInF32(),
            follower,
        ):
            outputs = function(*inputs)
        gradients = follower.gradients()
    gradients += [Gradient(at, x.grad) for at, x in enumerate(inputs) if x.grad is not None]
    outputs = tuple(
        weights.to_fake(x) if isinstance(x, torch.Tensor) and not isinstance(x, FakeTensor) else x
        for x in outputs
    )
    known = list(weights.all.values())
    trace = Trace(recorder.steps, inputs, known, outputs, function.rebuild, fake_mode, gradients)
    trace.gradient_of = follower.gradient_of | {
        id(x.fake): inputs[x.owner] if isinstance(x.owner, int) else x.owner for x in gradients
    }
    trace.calls_backward = follower.calls_backward
    return trace


def _name_everything(holders: Mapping[str, Any], weights: Weights) -> dict[int, str]:
    """Names the weights, and gives the modules' names. A function's only module adds no prefix."""
    modules = {name: x for name, x in holders.items() if isinstance(x, torch.nn.Module)}
    module_names: dict[int, str] = {}
    for variable, module in modules.items():
        for prefix in ["", variable] if len(modules) == 1 and variable else [variable]:
            for name, child in module.named_modules(prefix=prefix):
                module_names.setdefault(id(child), name)
            for listed in (module.named_parameters, module.named_buffers):
                for name, tensor in listed(prefix, remove_duplicate=False):
                    weights.name(tensor, name)
    for variable, holder in holders.items():
        if isinstance(holder, torch.Tensor):
            weights.name(holder, variable)
        for parameter, state in holder.state.items() if hasattr(holder, "param_groups") else ():
            owner = weights.all.get(id(parameter))
            for key, tensor in state.items():
                if owner and isinstance(tensor, torch.Tensor):
                    weights.name(tensor, _join(owner.names[0], key))
    return module_names
