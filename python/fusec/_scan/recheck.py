"""The check of shared memory, repeated in each run of a graph.

torch.compile sees to it that the same arguments are one tensor in every run, but not that the same
ones overlap.
"""

import functools
from typing import Any, NamedTuple

import torch
from torch import SymInt, Tensor

from fusec._core import Error
from fusec._scan.compiled import Compiled
from fusec._scan.overlap import overlap
from fusec._scan.sharing import inputs_of, name_of
from fusec._scan.trace import Call
from fusec._torch_private import (
    has_storage,
    inputs_being_compiled,
    inputs_being_recorded,
    unwrapped,
)


class _Watched(NamedTuple):
    at: int  # among the loop's inputs
    tensor: Tensor  # what the check takes for it


class Seen(NamedTuple):
    """torch.compile's own fakes."""

    inputs: list[Tensor]  # the loop's sequences, states and held tensors
    changed: list[Tensor]  # the graph's inputs that it writes to before the loop


def record(
    call: Call, compiled: Compiled, held: list[Tensor], seen: Seen, values: list[Tensor]
) -> None:
    """Adds the check to the graph that is being recorded, if any. `values` are the loop's."""
    given = inputs_being_recorded()
    if given is None:
        return
    inputs, written = inputs_of(call, compiled, held), compiled.overwritten
    first = len(call.xs) + len(call.state)
    fakes = [*seen.inputs[:first], *[seen.inputs[first + index] for index in compiled.written.held]]
    if hidden := _hidden(fakes, seen.changed, given):
        raise _unchecked(name_of(call, compiled, hidden[0]))
    watched = _watched(inputs, fakes, written, given)
    chosen = [i for i, x in enumerate(watched) if x.at in written]
    if chosen:
        names = " ".join(name_of(call, compiled, x.at) for x in watched)
        passed = torch.ops.fusec.check_apart([x.tensor for x in watched], chosen, names)
        at = written[-1]  # The loop needs the result, so the check is not dropped.
        values[at] = torch.where(passed, values[at], values[at].new_zeros(()))


def _hidden(seen: list[Tensor], changed: list[Tensor], given: list[Tensor]) -> list[int]:
    """An inner graph gets only a copy of a changed input. These of the loop's lie in such a one."""
    pairs = inputs_being_compiled(given[0]) if given else []
    in_view = [ours for ours, theirs in pairs if any(overlap(x, theirs) for x in given)]
    hidden = [x for x in changed if not any(x is other for other in in_view)]
    return [at for at, tensor in enumerate(seen) if any(overlap(tensor, x) for x in hidden)]


def _unchecked(name: str) -> Error:
    return Error(
        "the step writes in place, and within torch.cond or the like it cannot be checked that "
        f"'{name}' has its own memory, since the graph has written to it: pass a clone"
    )


def _watched(
    inputs: list[Tensor], seen: list[Tensor], written: tuple[int, ...], given: list[Tensor]
) -> list[_Watched]:
    """The inputs whose overlap may change from run to run."""
    places: dict[int, int] = {}
    for at in (*written, *range(len(inputs))):
        places.setdefault(id(inputs[at]), at)  # twins count once
    by_storage: dict[torch.UntypedStorage, dict[int, Tensor]] = {}
    for at in places.values():
        if has_storage(plain := unwrapped(inputs[at])):
            by_storage.setdefault(plain.untyped_storage(), {})[at] = inputs[at]
    outer = {x.untyped_storage() for x in given if has_storage(x)}
    watched: list[_Watched] = []
    made: list[int] = []
    for storage, views in by_storage.items():
        if storage in outer:
            watched += [_Watched(at, x.detach()) for at, x in views.items()]
        else:
            made += views
            watched += _layouts(views) if any(at in written for at in views) else []
    return watched + _originals({at: seen[at] for at in made}, given)


def _originals(seen: dict[int, Tensor], given: list[Tensor]) -> list[_Watched]:
    """A backend gives the loop a copy of an input that the graph writes to. These are the inputs.

    Each counts once and as a whole, for the first in `seen` that lies in it.
    """
    pairs = inputs_being_compiled(given[0]) if given else []
    found: dict[int, _Watched] = {}
    for at, tensor in seen.items():
        for source in [theirs for ours, theirs in pairs if overlap(tensor, ours)]:
            # Any later one is the fake of its gradient.
            for x in [x for x in given if overlap(x, source)][:1]:
                found.setdefault(id(x), _Watched(at, x.detach()))
    return list(found.values())


def _layouts(views: dict[int, Tensor]) -> list[_Watched]:
    """A backend may merge the tensors that the graph makes, so only their layout counts."""
    tensors = list(views.values())
    if not _depends_on_sizes(tensors):
        return []
    size = functools.reduce(torch.sym_max, map(_end_of, tensors), 0)
    memory = torch.empty(size, dtype=torch.uint8, device=tensors[0].device)
    return [_Watched(at, _laid_out_like(x, memory)) for at, x in views.items()]


def _depends_on_sizes(views: list[Tensor]) -> bool:
    """Whether the overlap among these views of one storage may do so."""
    numbers = [n for x in views for n in (x.storage_offset(), *x.shape, *x.stride())]
    is_alone = len(views) == 1 and views[0].is_contiguous()
    return not is_alone and any(isinstance(n, SymInt) for n in numbers)


def _end_of(tensor: Tensor) -> Any:
    """How many bytes its storage needs."""
    span = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (tensor.storage_offset() + span + 1) * tensor.element_size()


def _laid_out_like(tensor: Tensor, memory: Tensor) -> Tensor:
    """The bytes that the tensor would have in this memory."""
    width = tensor.element_size()
    strides = [n * width for n in tensor.stride()]
    return memory.as_strided((*tensor.shape, width), (*strides, 1), tensor.storage_offset() * width)
