"""Calling a case forward and backward. PyTorch is imported only by the calls that use it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from peers.workloads import Array, make_incoming

import fusec

from .cases import IN_PYTORCH, Case


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple) else (results,)


# The results, and the gradient of each float argument from one for the first result.
Outcome = tuple[list[Array], list[Array]]


def on_tensors(case: Case, arguments: list[Array], device: str) -> Outcome:
    """fusec, on its own tensors."""
    tensors = [fusec.Tensor(argument).to(device) for argument in arguments]
    results, backward = fusec.vjp(case.load(), *tensors, **case.settings)
    first, *others = results = as_tuple(results)
    incoming = fusec.Tensor(make_incoming(first.shape), first.dtype).to(device)
    gradients = as_tuple(backward(incoming, *[None] * len(others)))
    return [np.array(r.to("cpu")) for r in results], [np.array(g.to("cpu")) for g in gradients]


def under_autograd(
    function: Callable[..., Any], case: Case, arguments: list[Array], device: str
) -> Outcome:
    import torch

    tensors = [torch.from_numpy(argument).to(device) for argument in arguments]
    wanted = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point()]
    results = as_tuple(function(*tensors, **case.settings))
    incoming = make_incoming(tuple(results[0].shape)).astype(case.dtype)
    gradients = torch.autograd.grad(
        results[0], wanted, torch.from_numpy(incoming).to(results[0]), materialize_grads=True
    )
    return [r.detach().cpu().numpy() for r in results], [g.cpu().numpy() for g in gradients]


def on_gpu(case: Case, arguments: list[Array], torch_device: str) -> Outcome:
    """On PyTorch's tensors, if those can be there."""
    if torch_device == "cuda":
        return under_autograd(case.load(), case, arguments, "cuda")
    return on_tensors(case, arguments, "cuda")


def expected(case: Case, arguments: list[Array], torch_device: str) -> tuple[str, Outcome]:
    """From PyTorch in float64, or else from the CPU, which bench/compare checks against JAX."""
    if case.row and case.function not in IN_PYTORCH:
        return "the CPU", on_tensors(case, arguments, "cpu")

    import torch
    from peers import torch_engine

    function = getattr(torch_engine if case.row else torch.nn.functional, case.function)
    wide = [array.astype(np.float64) if array.dtype.kind == "f" else array for array in arguments]
    return "PyTorch", under_autograd(function, case, wide, torch_device)
