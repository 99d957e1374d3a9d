"""The check of shared memory, repeated in each run of a graph.

torch.compile sees to it that the same arguments are one tensor in every run, but not that the same
ones overlap.
"""

import functools
from typing import Any

import torch
from torch import SymInt, Tensor

from fusec._scan.compiled import Compiled
from fusec._scan.sharing import inputs_of, name_of
from fusec._scan.trace import Call
from fusec._torch_private import has_storage, inputs_being_recorded, unwrapped


def record(call: Call, compiled: Compiled, held: list[Tensor], values: list[Tensor]) -> None:
    """Adds the check to the graph that is being recorded, if any. `values` are the loop's."""
    given = inputs_being_recorded()
    if given is None:
        return
    watched = _watched(inputs_of(call, compiled, held), compiled.overwritten, given)
    written = [i for i, at in enumerate(watched) if at in compiled.overwritten]
    if written:
        names = " ".join(name_of(call, compiled, at) for at in watched)
        passed = torch.ops.fusec.check_apart(list(watched.values()), written, names)
        at = compiled.overwritten[-1]  # The loop needs the result, so the check is not dropped.
        values[at] = torch.where(passed, values[at], values[at].new_zeros(()))


def _watched(
    inputs: list[Tensor], written: tuple[int, ...], given: list[Tensor]
) -> dict[int, Tensor]:
    """What the check takes for each input whose overlap may change from run to run."""
    places: dict[int, int] = {}
    for at in (*written, *range(len(inputs))):
        places.setdefault(id(inputs[at]), at)  # twins count once
    by_storage: dict[torch.UntypedStorage, dict[int, Tensor]] = {}
    for at in places.values():
        if has_storage(plain := unwrapped(inputs[at])):
            by_storage.setdefault(plain.untyped_storage(), {})[at] = inputs[at]
    outer = {x.untyped_storage() for x in given if has_storage(x)}
    watched: dict[int, Tensor] = {}
    for storage, views in by_storage.items():
        if storage in outer:
            watched |= {at: x.detach() for at, x in views.items()}
        elif any(at in written for at in views) and _depends_on_sizes(list(views.values())):
            # A backend may merge the tensors that the graph makes, so only their layout counts.
            size = functools.reduce(torch.sym_max, map(_end_of, views.values()), 0)
            memory = torch.empty(size, dtype=torch.uint8, device=inputs[0].device)
            watched |= {at: _laid_out_like(x, memory) for at, x in views.items()}
    return watched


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
