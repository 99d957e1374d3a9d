"""NumPy's basic indexing, as views of a handle."""

import operator
from typing import Any

import numpy

from fusec._core import Handle


def is_basic(key: tuple[Any, ...]) -> bool:
    """Whether the key holds only integers, slices, None and `...`."""
    kinds = (int, numpy.integer, slice, type(None), type(...))
    return all(isinstance(item, kinds) and not isinstance(item, bool) for item in key)


def view(handle: Handle, key: tuple[Any, ...]) -> Handle:
    shape: list[int] = []
    sizes, dim = handle.shape, 0
    for item in _spell_out(key, len(sizes)):
        if item is None:
            shape.append(1)
            continue
        if isinstance(item, slice):
            handle = _slice(handle, dim, range(sizes[dim])[item])
            shape.append(handle.shape[dim])
        else:
            index = _resolve(operator.index(item), dim, sizes[dim])
            handle = handle.slice(dim, index, index + 1, 1)
        dim += 1
    return handle.reshape((*shape, *sizes[dim:]))


def _spell_out(key: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    """The key, with whole slices for its `...`."""
    used = sum(item is not None and item is not ... for item in key)
    if used > rank:
        raise IndexError(f"a tensor of rank {rank} cannot take {used} indices")
    if key.count(...) > 1:
        raise IndexError("an index can hold only one '...'")
    if ... not in key:
        return key
    at = key.index(...)
    return key[:at] + (slice(None),) * (rank - used) + key[at + 1 :]


def _slice(handle: Handle, dim: int, picked: range) -> Handle:
    if not picked:
        return handle.slice(dim, 0, 0, 1)
    if len(picked) == 1:
        return handle.slice(dim, picked.start, picked.start + 1, 1)
    # A stop of -1 would count from the end.
    stop = picked.stop if picked.stop >= 0 else -handle.shape[dim] - 1
    return handle.slice(dim, picked.start, stop, picked.step)


def _resolve(index: int, dim: int, size: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for dimension {dim}, of size {size}")
    return index % size
