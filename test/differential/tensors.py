"""Tensors between guard pages. Generated code runs under no sanitizer, so these stand in."""

import ctypes
import math
import mmap
import random
from dataclasses import dataclass

import numpy as np

FLOATS = ("f32", "f64", "f16", "bf16")
INTEGERS = ("i64", "i32", "i16", "i8", "u8")
DTYPES = (*FLOATS, *INTEGERS, "bool")

# How NumPy stores each type. bf16 is kept as its bits, and bool as bytes so that poison shows.
STORAGE = dict(zip(DTYPES, "f4 f8 f2 u2 i8 i4 i2 i1 u1 u1".split(), strict=True))

POISON = 0xFF  # NaN in every float type
MOST_BYTES = 1 << 29
LAYOUTS = ("dense", "permuted", "padded", "stepped", "reversed", "repeated")

libc = ctypes.CDLL(None)
libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Fenced:
    """Poisoned bytes, one end of which touches a page that faults."""

    GUARD = 16 * mmap.PAGESIZE

    def __init__(self, size: int, at_end: bool):
        if size > MOST_BYTES:
            raise MemoryError(f"no generated program should need {size} bytes in one buffer")
        room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        whole = np.frombuffer(mmap.mmap(-1, room + 2 * self.GUARD), np.uint8)
        self.room = whole[self.GUARD : self.GUARD + room]
        self.room[:] = POISON
        self.start = room - size if at_end else 0
        self.bytes = self.room[self.start : self.start + size]
        self.address = whole.ctypes.data + self.GUARD + self.start
        libc.mprotect(whole.ctypes.data, self.GUARD, 0)
        libc.mprotect(whole.ctypes.data + self.GUARD + room, self.GUARD, 0)

    def freeze(self) -> None:
        libc.mprotect(self.address - self.start, self.room.size, mmap.PROT_READ)

    def is_intact(self) -> bool:
        """Whether nothing was written beside the bytes."""
        before, after = self.room[: self.start], self.room[self.start + self.bytes.size :]
        return bool((before == POISON).all() and (after == POISON).all())


@dataclass
class Tensor:
    dtype: str
    stored: np.ndarray
    memory: Fenced | None  # None for a tensor that is passed without its data

    @property
    def address(self) -> int | None:
        return self.memory and self.stored.ctypes.data

    def is_laid_out_as(self, other: "Tensor") -> bool:
        def layout(tensor: Tensor) -> tuple:
            return tensor.dtype, tensor.stored.shape, tensor.stored.strides

        return layout(self) == layout(other)

    def values(self) -> np.ndarray:
        """Floats as f64, and all else as i64."""
        if self.dtype == "bf16":
            return (self.stored.astype("u4") << np.uint32(16)).view("f4").astype("f8")
        return self.stored.astype("f8" if self.dtype in FLOATS else "i8")

    def equals(self, other: "Tensor") -> bool:
        return self.stored.tobytes() == other.stored.tobytes()


def blank(dtype: str, shape: tuple[int, ...], at_end: bool) -> Tensor:
    storage = np.dtype(STORAGE[dtype])
    memory = Fenced(math.prod(shape) * storage.itemsize, at_end)
    return Tensor(dtype, memory.bytes.view(storage).reshape(shape), memory)


def laid_out(dtype: str, values: np.ndarray, layout: str, rng: random.Random) -> Tensor:
    """A read-only tensor of these values, with poison in any gaps between them.

    A "repeated" one has a stride of 0, and so keeps only some of the values.
    """
    rank = values.ndim
    order, steps, spare = list(range(rank)), [1] * rank, [0] * rank
    if layout == "permuted":
        rng.shuffle(order)
    elif layout in ("padded", "stepped", "reversed") and rank:
        dim = rng.randrange(rank)
        steps[dim] = {"padded": 1, "stepped": 2, "reversed": -1}[layout]
        spare[dim] = 3 if layout == "padded" else 0
    spans = [n * abs(step) for n, step in zip(values.shape, steps, strict=True)]
    tensor = blank(dtype, tuple(spans[d] + spare[d] for d in order), rng.random() < 0.7)
    view = tensor.stored.transpose(np.argsort(order))
    view = view[(*(slice(span) for span in spans), ...)]
    view = view[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = values.astype("f4").view("u4") >> 16 if dtype == "bf16" else values
    tensor.memory.freeze()
    if layout == "repeated" and rank:
        view = np.broadcast_to(view[(*[slice(None)] * rng.randrange(rank), slice(1))], view.shape)
    return Tensor(dtype, view, tensor.memory)
