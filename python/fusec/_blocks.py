"""Memory for large results.

The C library gives a large block back to the system as it is freed, and the next call then spends
longer on page faults than on its work. So freed blocks wait here, marked as the system's to take
whenever it runs short.
"""

import contextlib
import mmap
import weakref
from typing import Any

import numpy

from fusec._core import MADV_FREE, MADV_HUGEPAGE, Error

_HUGE_PAGE = 2 << 20
_MOST_SPARE_BYTES = 512 << 20

# Oldest first. A finalizer may run in the middle of any code, so there is no lock: a block belongs
# to whoever manages to remove it.
_spare: list[mmap.mmap] = []


def lease(size: int) -> Any:
    """An array of bytes, whose block is spare again once it and all its views are gone."""
    block = _take_spare(size) or _map(size)
    array = numpy.frombuffer(block, numpy.uint8, size)
    weakref.finalize(array, _give_back, block).atexit = False  # type: ignore[misc]
    return array


def _remove(block: mmap.mmap) -> bool:
    try:
        _spare.remove(block)
    except ValueError:
        return False
    return True


def _take_spare(size: int) -> mmap.mmap | None:
    fitting = [block for block in _spare[::-1] if size <= len(block) <= size * 1.25 + _HUGE_PAGE]
    return next(filter(_remove, fitting), None)


def _advise(block: mmap.mmap, advice: int, size: int) -> None:
    with contextlib.suppress(OSError):
        block.madvise(advice, 0, size)


def _map(size: int) -> mmap.mmap:
    """Whole huge pages get an aligned address. The last is left as small ones, mostly untouched."""
    try:
        block = mmap.mmap(-1, size + -size % _HUGE_PAGE, mmap.MAP_PRIVATE)
    except (OSError, OverflowError):
        if not _spare:
            raise Error(f"there is no memory for a result of {size} bytes") from None
        _spare.clear()
        return _map(size)
    _advise(block, MADV_HUGEPAGE, size - size % _HUGE_PAGE)
    return block


def _give_back(block: mmap.mmap) -> None:
    if len(block) > _MOST_SPARE_BYTES:
        return
    _advise(block, MADV_FREE, len(block))
    _spare.append(block)
    for oldest in _spare[:]:
        if sum(map(len, _spare[:])) > _MOST_SPARE_BYTES:
            _remove(oldest)
