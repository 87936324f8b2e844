"""Ops without a translation. They are calls in the IR, and PyTorch itself runs them."""

from .calls import OpaqueCalls
from .interpreted_triton import skip_launches_on_fakes
from .rules import find_rule, register_rule
from .schemas import is_pytorchs_own

__all__ = ["OpaqueCalls", "find_rule", "is_pytorchs_own", "register_rule", "skip_launches_on_fakes"]
