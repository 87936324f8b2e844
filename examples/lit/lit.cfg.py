"""The least that lit needs to run the `RUN:` lines of this folder's files."""

import os
import tempfile
from typing import Any

import lit.formats  # type: ignore[import-not-found]

config: Any = globals()["config"]
config.name = "shardings"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_exec_root = tempfile.mkdtemp()
config.environment["PATH"] = os.environ["PATH"]
