"""The check that a written input has its own memory, as a function and as an operator."""

from collections.abc import Callable

import torch
from torch import Tensor

from fusec._core import Error
from fusec._scan.overlap import overlap, repeats, stand_apart


def check_apart(inputs: list[Tensor], at: int, same: list[int], name: Callable[[int], str]) -> None:
    """The written input `at` may share its memory only with those in `same`."""
    if repeats(inputs[at]):
        raise _refusal(name(at), "is repeated within it, as by `expand`")
    for index, other in enumerate(inputs):
        if index not in same and overlap(inputs[at], other):
            raise _refusal(name(at), f"is also that of '{name(index)}'")


def _refusal(name: str, fault: str) -> Error:
    return Error(f"the step writes in place to '{name}', whose memory {fault}: pass a clone")


def _check(tensors: list[Tensor], written: list[int], names: str) -> Tensor:
    if not stand_apart(tensors, tuple(written)):
        for at in written:
            check_apart(tensors, at, [at], names.split(" ").__getitem__)
    return torch.ones((), dtype=torch.bool, device=tensors[written[0]].device)


def _check_without_data(tensors: list[Tensor], written: list[int], names: str) -> Tensor:
    return tensors[written[0]].new_empty((), dtype=torch.bool)


_library = torch.library.Library("fusec", "FRAGMENT")
_library.define(
    "check_apart(Tensor[] tensors, int[] written, str names) -> Tensor",
    # A copy would hide an overlap, and the replay of a CUDA graph runs no Python.
    tags=[
        getattr(torch.Tag, name)
        for name in ("needs_exact_strides", "cudagraph_unsafe")
        if hasattr(torch.Tag, name)
    ],
)
_library.impl("check_apart", _check, "CompositeExplicitAutograd")
torch.library.register_fake("fusec::check_apart", _check_without_data, lib=_library)
