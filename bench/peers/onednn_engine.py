"""oneDNN's GRU and LSTM primitives, through onednn.c."""

import ctypes
import os
import subprocess
import sys
import weakref
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .engines import Runner
from .workloads import Array, Row, reorder_gates


@cache
def load_library(system: bool) -> Any:
    """Builds against the system's oneDNN, or against this environment's if it has one."""
    path = Path(os.environ["ENGINE_CACHE_DIR"], "onednn.so")
    source, prefix = Path(__file__).with_name("onednn.c"), sys.prefix
    command = [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", str(source), "-o", str(path)]
    if not system:
        command += [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run([*command, "-ldnnl"], check=True)
    library = ctypes.CDLL(str(path))
    library.layer_create.restype = ctypes.c_void_p
    library.layer_create.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p]
    library.layer_run.argtypes = [ctypes.c_void_p] * 4
    library.layer_free.argtypes = [ctypes.c_void_p]
    return library


def convert_weights(row: Row, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> list[Array]:
    if row.cell == "lstm":
        return [w_ih, w_hh, b_ih + b_hh]
    # The update gate comes first, and the new gate has two biases, since only one of them is reset.
    (xr, xz, xn), (hr, hz, hn) = np.split(b_ih, 3), np.split(b_hh, 3)
    bias = np.concatenate((xz + hz, xr + hr, xn, hn))
    return [reorder_gates(w_ih, [1, 0, 2]), reorder_gates(w_hh, [1, 0, 2]), bias]


def prepare(row: Row, arguments: list[Array], variant: str) -> Runner:
    library = load_library(variant == "system")
    x, *states = arguments[:-4]
    inputs = [x, states[0], *convert_weights(row, *arguments[-4:]), states[-1]]
    sizes = (ctypes.c_int64 * 4)(*row.sizes.values())
    data = (ctypes.c_void_p * len(inputs))(*(array.ctypes.data for array in inputs))
    layer = library.layer_create(4 if row.cell == "lstm" else 3, sizes, data)
    shape = row.result_shape

    def run() -> list[Array]:
        results = [np.empty(shape, np.float32), *map(np.empty_like, states)]
        library.layer_run(layer, *(results[i].ctypes.data for i in (0, 1, -1)))
        return results

    # The layer reads the inputs in place, so they must live as long as it does.
    weakref.finalize(run, lambda _: library.layer_free(layer), inputs)
    return Runner(run)
