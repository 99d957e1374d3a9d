"""A call as one node of PyTorch's autograd."""

from collections.abc import Callable
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Protocol, cast

import torch
from torch import Tensor, is_grad_enabled
from torch.compiler import is_dynamo_compiling

from fusec._core import Kernel, non_tensors, requiring_gradients
from fusec._program import Written
from fusec._scan.nonlinear import check_gradient
from fusec._torch_private import (
    bare_apply,
    is_profiling,
    is_watched,
    profiled,
    version_of,
)
from fusec._transforms import is_transformed, pull_back

if TYPE_CHECKING:
    from fusec._custom_op import Dispatched

Values = tuple[Any, ...]
Positions = tuple[int, ...]
Forward = tuple[Values, Values, Positions, tuple[Positions, ...]]  # see Kernel.run_forward

_NOTHING = torch.empty(0, device="cpu")


class Runnable(Protocol):
    """A kernel of the extension, or one whose calls go through PyTorch's dispatcher."""

    def run(self, values: Values, /) -> Values: ...
    def run_forward(self, values: Values, /) -> Forward: ...
    def differentiate(self, wanted: Positions, checkpoint: bool, /) -> tuple["Runnable", ...]: ...


class Differentiable:
    """A kernel, with those of its gradients that have been needed.

    `dispatched` is the same kernel, in the form that PyTorch's transforms can take.
    """

    def __init__(self, kernel: Runnable, name: str, dispatched: "Dispatched") -> None:
        self.kernel, self.name, self.dispatched = kernel, name, dispatched
        self.gradients: dict[Positions, Gradient] = {}

    def run(self, values: Values) -> Values:
        """Runs the kernel, and records the call if an argument requires a gradient."""
        wanted = requiring_gradients(values)
        if not wanted:
            return self.kernel.run(values)
        if wanted not in self.gradients:
            self.gradients[wanted] = Gradient(self, wanted)
        results: Values = _record(self.gradients[wanted], *values)
        return results


class Gradient:
    """The kernels that differentiate one kernel in some of its arguments."""

    def __init__(self, of: Differentiable, wanted: Positions) -> None:
        checkpoint = of.dispatched.function._checkpoint
        self.forward, self.backward, whole = of.kernel.differentiate(wanted, checkpoint)
        self.name = f"{of.name}_backward"
        self.whole = Differentiable(whole, self.name, of.dispatched.derived("whole", wanted))
        self.primal, self.wanted = of.dispatched, wanted
        self.is_dispatched = not isinstance(of.kernel, Kernel)
        self.placers: dict[tuple[int, tuple[Positions, ...]], Callable[[Values], Values]] = {}

    def place(self, found: Values, count: int, reached: tuple[Positions, ...]) -> Values:
        """What `backward` returns: None, and then a gradient or None for each of the values.

        A value that is not reached has none, so that optimisers leave it alone.
        """
        if not (placer := self.placers.get((count, reached))):
            items = {p: 1 + i for i, p in enumerate(self.wanted) if any(p in r for r in reached)}
            placer = itemgetter(0, *[items.get(position, 0) for position in range(count)])
            self.placers[count, reached] = placer
        return placer((None, *found))


def _watch(result: Tensor, witnesses: list[Tensor]) -> Tensor:
    """An alias of the result, whose changes autograd does not count. A new witness counts them.

    The witness shares the result's version, but does not keep its memory alive.
    """
    witness = result.detach()
    if type(witness) is Tensor and not witness.is_meta:
        witness.data = _NOTHING
    witnesses.append(witness)
    return result.data


class FusecCall(torch.autograd.Function):
    """A result may be changed in place, even if the backward kernel reads it.

    If the backward pass finds that one was, it repeats the forward pass. A graph that is being
    recorded gets a clone instead, which PyTorch's compiler removes.
    """

    @staticmethod
    def forward(ctx: Any, gradient: Gradient, *values: Any) -> Values:
        results, saved, reads, depends = gradient.forward.run_forward(values)
        # Even an argument that the backward kernel does not read is needed for a second derivative.
        count, kept = len(values), [*values, *[None] * len(results), *saved]
        constants: dict[int, Any] = {}
        witnesses: list[Tensor] = []
        for position in non_tensors(values):
            constants[position], kept[position] = values[position], None
        for position in reads:
            result, is_recorded = results[position], gradient.is_dispatched and is_watched()
            kept[count + position] = result.clone() if is_recorded else _watch(result, witnesses)
        if not all(depends):
            ctx.mark_non_differentiable(*[y for i, y in enumerate(results) if not depends[i]])
        ctx.save_for_backward(*kept)
        ctx.set_materialize_grads(False)
        ctx.call = gradient, count, constants, witnesses, depends
        return results

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Values:
        if is_dynamo_compiling():  # compiled autograd
            import fusec._tracing

            return tuple(fusec._tracing.outside_graph(FusecCall.backward, ctx, *incoming))
        gradient, count, constants, witnesses, depends = ctx.call
        kept = ctx.saved_tensors
        if constants:
            kept = tuple(map(constants.get, range(len(kept)), kept))
        has_changed = witnesses and any(map(version_of, witnesses))
        values, outputs = kept[:count], None if has_changed else kept[count:]
        if gradient.primal.rounds:
            check_gradient(gradient.primal, ctx)
        if is_profiling():
            with profiled(f"fusec::{gradient.name}", incoming):
                found = _run_backward(gradient, values, outputs, incoming)
        else:
            found = _run_backward(gradient, values, outputs, incoming)
        if absent := non_tensors(incoming):
            depends = tuple([reached for i, reached in enumerate(depends) if i not in absent])
        placed: Values = gradient.place(found, count, depends)
        return placed


def _run_backward(
    gradient: Gradient, values: Values, outputs: Values | None, incoming: Values
) -> Values:
    """`outputs` are those of the forward kernel, unless they have changed since."""
    if is_transformed(incoming):
        return pull_back(gradient.primal, gradient.wanted, _unconverted(values), incoming)
    if is_grad_enabled():
        # The saved values have no history, so the gradients' graph starts from the inputs.
        return gradient.whole.run(values + incoming)[len(incoming) :]
    if outputs is None:
        results, saved, _, _ = gradient.forward.run_forward(values)
        outputs = results + saved
    if gradient.is_dispatched:
        outputs = cast("Dispatched", gradient.forward).with_shapes(values, outputs)
    return gradient.backward.run(values + outputs + incoming)


def _unconverted(values: Values) -> Values:
    """The extension takes the text of a constant as bytes, and the operator as it was written."""
    return tuple(Written(x.decode()) if isinstance(x, bytes) else x for x in values)


_record = bare_apply(FusecCall)  # callers have ruled out torch.func
