"""These run under scripts/gpu-sim."""

import ctypes
import os

import pytest

os.environ |= {"GPU_SIM_DEVICES": "sm_90:4,sm_80:2", "GPU_SIM_ABORT": "1"}


class Driver:
    """The simulated driver, with the first GPU's context current."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.library.gpu_sim_calls.restype = ctypes.c_long
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.make("cuDevicePrimaryCtxRetain", 0))

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0

    def make(self, name, *arguments):
        made = ctypes.c_void_p()
        self.call(name, ctypes.byref(made), *arguments)
        return made

    def new_stream(self):
        """One that keeps no order with the default stream."""
        return self.make("cuStreamCreate", 1)

    def count(self, *names):
        return sum(self.library.gpu_sim_calls(name.encode()) for name in names)

    def waits(self):
        return self.count("cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize")


@pytest.fixture(scope="session")
def driver():
    return Driver()
