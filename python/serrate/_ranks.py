"""Noticing that this process is one of several that a launcher such as `torchrun` has started."""

import os
import sys
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


def _count_ranks() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_world_size())
    size = os.environ.get("WORLD_SIZE", "")
    return int(size) if size.isdecimal() else 1


def warn_of_private_copies() -> bool:
    """Warns, at the user's line, if there are other ranks. Returns whether it has."""
    ranks = _count_ranks()
    if ranks <= 1:
        return False
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(
        f"this process is one of {ranks} ranks, as under torchrun, but the devices of a Serrate "
        "mesh are threads of one process. Each rank runs a private copy of the whole program, and "
        "no gradient or weight passes between ranks. Use serrate.parallelize instead",
        stacklevel=level,
    )
    return True
