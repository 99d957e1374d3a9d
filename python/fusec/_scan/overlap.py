"""Whether tensors have memory in common, which decides what a write in place reaches."""

import types
from typing import Any

import numpy
from torch import SymInt, Tensor

from fusec._torch_private import has_storage, hint_of, is_fake, is_watched, unwrapped


def stand_apart(tensors: list[Tensor], chosen: tuple[int, ...]) -> bool:
    """Whether each chosen one is dense and alone in its memory. It may err toward False."""
    if is_watched():  # the tensors may have no addresses
        return False
    storages = [x.untyped_storage() for x in tensors]
    for at in chosen:
        own = storages[at]
        if not tensors[at].is_contiguous():
            return False
        start = own.data_ptr()
        end = start + own.nbytes()
        for index, other in enumerate(storages):
            if index != at and start - other.nbytes() < other.data_ptr() < end:
                return False
    return True


def overlap(first: Tensor, second: Tensor) -> bool:
    """It is exact: the halves that `chunk` gives have nothing in common, along any dimension."""
    first, second = unwrapped(first), unwrapped(second)
    if first.device != second.device or not (has_storage(first) and has_storage(second)):
        return False
    ours, theirs = first.untyped_storage(), second.untyped_storage()
    if is_fake(first) or is_fake(second) or first.is_meta:  # which have no addresses
        return ours is theirs and numpy.shares_memory(_outline(first, 1), _outline(second, 1))
    here, there = ours.data_ptr(), theirs.data_ptr()
    if here + ours.nbytes() <= there or there + theirs.nbytes() <= here:
        return False
    return numpy.shares_memory(_outline(first, here), _outline(second, there))


def repeats(tensor: Tensor) -> bool:
    """Whether two of its elements may be in one place, as after `expand` or `unfold`."""
    if tensor.is_contiguous():
        return False
    extent = 0
    for stride, size in sorted(zip(_numbers(tensor.stride()), _numbers(tensor.shape), strict=True)):
        if size > 1 and stride <= extent:
            return True
        extent += stride * (size - 1)
    return False


def _numbers(sizes: Any) -> tuple[int, ...]:
    return tuple(hint_of(n, 2) if isinstance(n, SymInt) else n for n in sizes)


def _outline(tensor: Tensor, address: int) -> Any:
    """An array with the tensor's addresses, which must never be read."""
    width = tensor.element_size()
    offset, *strides = [n * width for n in _numbers([tensor.storage_offset(), *tensor.stride()])]
    interface = {
        "version": 3,
        "typestr": f"|V{width}",
        "data": (address + offset, True),
        "shape": _numbers(tensor.shape),
        "strides": tuple(strides),
    }
    return numpy.asarray(types.SimpleNamespace(__array_interface__=interface))
