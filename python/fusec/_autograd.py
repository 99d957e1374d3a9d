"""A call as one node of PyTorch's autograd."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from fusec._core import Error, Kernel

Values = tuple[Any, ...]
Positions = tuple[int, ...]
Gradients = dict[tuple[Kernel, Positions], "Gradient"]


class Gradient:
    """The kernels that differentiate one kernel in some of its arguments."""

    def __init__(self, kernel: Kernel, wanted: Positions, checkpoint: bool) -> None:
        self.forward, self.backward, self.whole = kernel.differentiate(wanted, checkpoint)
        self.wanted = wanted
        self.checkpoint = checkpoint
        self.higher: Gradients = {}  # of `whole`


def requiring_grad(values: Values) -> Positions:
    return tuple([i for i, v in enumerate(values) if isinstance(v, Tensor) and v.requires_grad])


def run(kernel: Kernel, values: Values, known: Gradients, checkpoint: bool) -> Values:
    """Runs the kernel, and records the call if an argument requires a gradient."""
    wanted = requiring_grad(values)
    if not wanted:
        return kernel.run(values)
    gradient = known.get((kernel, wanted))
    if gradient is None:
        gradient = known[kernel, wanted] = Gradient(kernel, wanted, checkpoint)
    return _record(gradient, *values)


class FusecCall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: Gradient, *values: Any) -> Values:
        results, kept = gradient.forward.run_forward(values)
        # Even an argument that the backward kernel does not read is needed for a second derivative.
        tensors = [value if isinstance(value, Tensor) else None for value in values]
        ctx.save_for_backward(*tensors, *kept)
        ctx.set_materialize_grads(False)
        ctx.call = gradient, [None if isinstance(value, Tensor) else value for value in values]
        return results

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Values:
        gradient, constants = ctx.call
        saved = ctx.saved_tensors
        values = tuple([c if t is None else t for t, c in zip(saved, constants, strict=False)])
        if torch._C._are_functorch_transforms_active():
            raise Error("batched gradients, as from vectorize=True, are not supported")
        if is_grad_enabled():
            # The saved values have no history, so the gradients' graph starts from the inputs.
            outputs = run(gradient.whole, values + incoming, gradient.higher, gradient.checkpoint)
            found = outputs[len(incoming) :]
        else:
            found = gradient.backward.run(values + saved[len(values) :] + incoming)
        placed: list[Tensor | None] = [None] * (1 + len(values))
        for position, value in zip(gradient.wanted, found, strict=True):
            placed[1 + position] = value
        return tuple(placed)


# Function.apply only adds support for torch.func, which callers have ruled out.
_record: Callable[..., Values] = super(torch.autograd.Function, FusecCall).apply
