"""Writes arrays.npz, with inputs for mlp.mlir and the result that NumPy gives."""

import numpy as np

rng = np.random.default_rng(0)
x, up, down = (rng.standard_normal(shape, np.float32) for shape in ((6, 4), (10, 4), (3, 10)))
np.savez("arrays.npz", arg0=x, arg1=up, arg2=down, result0=np.tanh(x @ up.T) @ down.T)
