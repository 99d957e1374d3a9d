"""Where a call's memory lies: in the host's guarded buffers, or in copies on a simulated GPU."""

import ctypes as c
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from tensors import Fenced, Tensor

# With few multiprocessors, small programs fill the grid and stride over it.
SIMULATED_GPUS = ("sm_90", "sm_75:2", "sm_80:5", "sm_120:16")
ALIGNMENT = 256  # of an allocation on a GPU


class Overrun(Exception):
    """Generated code wrote beside a buffer, or into an argument."""


class DLDevice(c.Structure):
    _fields_ = [("type", c.c_int), ("number", c.c_int)]


class Host:
    name = DLDevice(1, 0)

    def locate(self, tensor: Tensor) -> int | None:
        return tensor.address

    @contextmanager
    def holding(self, results: list[Tensor], scratch_bytes: int, at_end: bool) -> Iterator[int]:
        """Gives the address of scratch. Afterwards the results are in their host buffers."""
        scratch = Fenced(scratch_bytes, at_end)
        yield scratch.address
        if not scratch.is_intact():
            raise Overrun("something was written beside scratch")


class Gpu:
    """The simulator checks each access against the allocation's bounds, and for races."""

    def __init__(self, number: int):
        self.name, self.driver, context = DLDevice(2, number), c.CDLL("libcuda.so.1"), c.c_void_p()
        self.copies: dict[Fenced, int] = {}
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", c.byref(context), number)
        self.call("cuCtxSetCurrent", context)

    def call(self, function: str, *arguments) -> None:
        if status := getattr(self.driver, function)(*arguments):
            raise OSError(f"{function} gave the error {status}")

    def allocate(self, size: int) -> int:
        address = c.c_uint64()
        self.call("cuMemAlloc_v2", c.byref(address), c.c_size_t(max(1, size)))
        return address.value

    def copy(self, function: str, to: int, source: int, size: int) -> None:
        if size:
            self.call(function, c.c_uint64(to), c.c_uint64(source), c.c_size_t(size))

    def locate(self, tensor: Tensor) -> int | None:
        """Copies its buffer to the GPU, once."""
        if not tensor.memory or not tensor.stored.size:
            return None
        image = image_of(tensor.memory)
        if tensor.memory not in self.copies:
            self.copies[tensor.memory] = self.allocate(image.size)
            self.copy("cuMemcpyHtoD_v2", self.copies[tensor.memory], image.ctypes.data, image.size)
        return self.copies[tensor.memory] + tensor.address - image.ctypes.data

    def fetch(self, memory: Fenced) -> np.ndarray:
        image = np.empty_like(image_of(memory))
        self.copy("cuMemcpyDtoH_v2", image.ctypes.data, self.copies[memory], image.size)
        return image

    @contextmanager
    def holding(self, results: list[Tensor], scratch_bytes: int, at_end: bool) -> Iterator[int]:
        """As the host's. The simulator fills new memory with NaN."""
        scratch = self.allocate(at_end + scratch_bytes)
        try:
            yield scratch + at_end
        finally:
            self.call("cuMemFree_v2", c.c_uint64(scratch))
            for memory in self.copies.keys() & {result.memory for result in results}:
                image_of(memory)[:] = self.fetch(memory)
                self.call("cuMemFree_v2", c.c_uint64(self.copies.pop(memory)))
        if any((self.fetch(memory) != image_of(memory)).any() for memory in self.copies):
            raise Overrun("an argument was written")


def image_of(memory: Fenced) -> np.ndarray:
    """Its bytes, and enough before them that a copy is as badly aligned as they are."""
    return memory.room[memory.start - memory.start % ALIGNMENT : memory.start + memory.bytes.size]
