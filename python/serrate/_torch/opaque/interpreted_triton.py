"""Lets a Triton op be traced under Triton's interpreter, which is how it runs on a CPU.

PyTorch finds the shapes of such an op by running its Python on fake tensors, and skips the launch
of a compiled kernel there. It does not skip an interpreted one, which fails for want of data.
"""

import functools
import sys
from typing import Any

from torch._library import fake_impl
from torch._subclasses.fake_tensor import FakeTensor


def skip_launches_on_fakes() -> None:
    if interpreter := sys.modules.get("triton.runtime.interpreter"):
        _wrap(interpreter.InterpretedFunction)


@functools.cache
def _wrap(kernel_class: Any) -> None:
    launch = kernel_class.run

    @functools.wraps(launch)
    def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A launch outside an op must still fail, since nothing would run it later.
        is_inside_op = fake_impl.global_ctx_getter() is not None
        if is_inside_op and any(isinstance(x, FakeTensor) for x in (*args, *kwargs.values())):
            return None
        return launch(kernel, *args, **kwargs)

    kernel_class.run = run
