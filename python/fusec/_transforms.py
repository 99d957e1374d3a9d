"""A call under the transforms of `torch.func`, or with the tangents of `forward_ad`.

Each transform turns the kernel into another, which is called in the same way. So they compose.
"""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fusec._core import Error
from fusec._scan.nonlinear import check_gradient
from fusec._torch_private import (
    has_hidden_batch,
    has_transforms,
    hide_batch,
    in_dual_level,
    leaves_of,
    reveal_batch,
)

if TYPE_CHECKING:
    from fusec._custom_op import Dispatched

Values = tuple[Any, ...]
Positions = tuple[int, ...]


def has_tangent(values: Any) -> bool:
    return in_dual_level() and any(
        forward_ad.unpack_dual(x).tangent is not None for x in values if isinstance(x, Tensor)
    )


def is_transformed(incoming: Values) -> bool:
    """Whether a transform has to see the backward pass of an ordinary call."""
    for gradient in incoming:
        if gradient is not None and has_hidden_batch(gradient):
            return True
    return has_transforms() or has_tangent(incoming)


def _given(items: Values) -> Positions:
    return tuple(i for i, item in enumerate(items) if item is not None)


def pull_back(kernel: "Dispatched", wanted: Positions, values: Values, incoming: Values) -> Values:
    """The gradients of the wanted arguments. The forward pass is run again for them."""
    return kernel.derived("vjp", wanted).run(values + incoming)


class TransformedCall(torch.autograd.Function):
    """PyTorch applies this once for each transform that is at work, from the innermost on."""

    @staticmethod
    def forward(kernel: "Dispatched", *values: Any) -> Values:
        return kernel.run(values)

    @staticmethod
    def setup_context(ctx: Any, inputs: Values, output: Values) -> None:
        ctx.kernel, *values = inputs
        ctx.constants = {i: x for i, x in enumerate(values) if not isinstance(x, Tensor)}
        ctx.is_float = [result.is_floating_point() for result in output]
        tensors = [x if isinstance(x, Tensor) else None for x in values]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Values:
        check_gradient(ctx.kernel, ctx)
        values = _saved_values(ctx)
        wanted = tuple(i for i, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed)
        found = dict(zip(wanted, pull_back(ctx.kernel, wanted, values, incoming), strict=True))
        return None, *map(found.get, range(len(values)))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Values:
        values, wanted = _saved_values(ctx), _given(tangents)
        if not any(ctx.is_float):
            return (None,) * len(ctx.is_float)
        given = tuple(tangents[i] for i in wanted)
        found = iter(ctx.kernel.derived("jvp", wanted).run(values + given))
        return tuple(next(found) if is_float else None for is_float in ctx.is_float)

    @staticmethod
    def vmap(info: Any, in_dims: Values, kernel: "Dispatched", *values: Any) -> tuple[Values, int]:
        dims = tuple(map(_batch_dim, values, in_dims[1:]))
        moved = [x if d is None else x.movedim(d, 0) for x, d in zip(values, dims, strict=True)]
        return kernel.derived("vmap", _given(dims)).run(tuple(moved)), 0


def run_transformed(kernel: "Dispatched", values: Values) -> Values:
    results: Values = TransformedCall.apply(kernel, *values)  # type: ignore[no-untyped-call]
    return results


def _saved_values(ctx: Any) -> Values:
    return tuple(ctx.constants.get(i, tensor) for i, tensor in enumerate(ctx.saved_tensors))


def _batch_dim(value: Any, in_dims: Any) -> Any:
    if isinstance(value, Tensor):
        return in_dims
    if _given(tuple(leaves_of(in_dims))):
        raise Error("vmap cannot batch an integer in a tuple of constants")
    return None


def run_in_old_vmap(kernel: "Dispatched", values: Values) -> Values:
    """Takes the innermost of the batches that the values hide."""
    levels = list(map(_innermost_level, values))
    level = max(levels)
    batched = tuple(i for i, own in enumerate(levels) if own == level)
    revealed = tuple(reveal_batch(x, level) if i in batched else x for i, x in enumerate(values))
    return tuple(hide_batch(y, level) for y in kernel.derived("vmap", batched).run(revealed))


def _innermost_level(value: Any) -> int:
    level = 0
    while isinstance(value, Tensor) and has_hidden_batch(value):
        level += 1
        value = reveal_batch(value, level)
    return level
