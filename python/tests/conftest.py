"""Gives JAX several CPU devices, which must be done before it first computes anything."""

import os

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "6")
