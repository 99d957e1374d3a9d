# mypy: disable-error-code="import-not-found"
"""Training through PyTorch's autograd, the same way for PyTorch and for fusec."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from .engines import Runner
from .workloads import Array, make_incoming


def to_tensors(arguments: list[Array], train: bool) -> list[Any]:
    tensors = [torch.from_numpy(argument) for argument in arguments]
    return [torch.nn.Parameter(t, train) if t.is_floating_point() else t for t in tensors]


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def collect(tensors: tuple[Any, ...]) -> Iterator[Any]:
    return (tensor.detach().numpy() for tensor in tensors)


def training_runner(forward: Callable[[], Any], tensors: list[Any], shape: Any) -> Runner:
    """`shape` is the first result's."""
    wanted = [tensor for tensor in tensors if tensor.requires_grad]
    incoming = torch.from_numpy(make_incoming(shape))

    def run() -> tuple[Any, ...]:
        results = as_tuple(forward())
        return (*results, *torch.autograd.grad(results[0], wanted, incoming))

    return Runner(run, collect)
