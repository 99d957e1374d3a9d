"""Run by scripts/test-wheel where the wheel is installed, with the path of gru_selu.fuse."""

import importlib.resources
import sys

import numpy as np

import fusec

assert fusec.__file__.startswith(sys.prefix)
assert all((importlib.resources.files(fusec) / f).is_file() for f in ("py.typed", "_core.pyi"))

# With no weights both gates are 1/2, so each step takes h half of the way to selu(1).
x, h = np.ones((2, 1, 3), np.float32), np.zeros((1, 4), np.float32)
w_ih, w_hh = np.zeros((12, 3), np.float32), np.zeros((12, 4), np.float32)
b_ih = np.repeat(np.float32([0, 0, 1]), 4)
y, _ = fusec.load(sys.argv[1]).gru_selu(x, h, w_ih, w_hh, b_ih, 0 * b_ih)
np.testing.assert_allclose(y[:, 0, 0], [0.5 * 1.050701, 0.75 * 1.050701], rtol=1e-6)

with open("/proc/self/maps") as maps:
    assert "libLLVM" not in maps.read()
print("The installed wheel ran the SELU GRU.")
