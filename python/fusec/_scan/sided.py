"""A loop whose tangents are not the transpose of its gradients, and so have a program of their own.

The compiler derives both from one rule. In PyTorch `no_grad` stops only gradients, and a
`torch.autograd.Function` has a rule for each.
"""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from fusec._core import Error
from fusec._custom_op import Dispatched
from fusec._function import Function
from fusec._torch_private import has_transforms
from fusec._transforms import Positions, Values, has_tangent, run_transformed

_MIXED = (
    "a Scan cannot combine forward and reverse mode if its step computes under no_grad or applies "
    "a torch.autograd.Function: use reverse mode alone, as in jacrev(jacrev(f)), or use detach()"
)
_TWICE = (
    "a Scan cannot take forward mode twice through a torch.autograd.Function: use reverse mode, as "
    "in jacrev(jacrev(f))"
)


@dataclasses.dataclass(frozen=True)
class Sided:
    """Stands for a kernel. A derivative in a sided argument chooses a side for all later ones."""

    kernel: Dispatched
    sides: dict[str, Dispatched]  # the kernel from which each kind of derivative can be had
    sided: frozenset[int] | None  # the arguments in which the sides differ, until one is chosen
    has_functions: bool

    @property
    def function(self) -> Function:
        return self.kernel.function

    @property
    def rounds(self) -> str:
        return self.kernel.rounds

    def run(self, values: Values) -> Values:
        needs_gradient = any(isinstance(x, Tensor) and x.requires_grad for x in values)
        if has_transforms() or has_tangent(values) or (needs_gradient and torch.is_grad_enabled()):
            return run_transformed(self, values)  # type: ignore[arg-type]
        return self.kernel.run(values)

    def derived(self, kind: str, positions: Positions) -> "Sided":
        if kind == "vmap" or (self.sided is not None and self.sided.isdisjoint(positions)):
            return self._on_each_side(kind, positions)
        if kind not in self.sides:
            raise Error(_MIXED)
        if kind == "jvp" and self.has_functions and "vjp" not in self.sides:
            raise Error(_TWICE)
        kernel = self.sides[kind].derived(kind, positions)
        return Sided(kernel, {kind: kernel}, None, self.has_functions)

    def _on_each_side(self, kind: str, positions: Positions) -> "Sided":
        sides = {name: side.derived(kind, positions) for name, side in self.sides.items()}
        if kind == "jvp" and self.has_functions:
            sides.pop("vjp", None)  # A `backward` would get its gradient in parts, and may clip.
        return Sided(self.kernel.derived(kind, positions), sides, self.sided, self.has_functions)


def run_sided(
    for_gradients: Function,
    for_tangents: Function,
    sided: frozenset[int],
    has_functions: bool,
    *values: Any,
) -> Values:
    """The two functions have the same parameters and results."""
    sides = {"vjp": Dispatched(for_gradients, ""), "jvp": Dispatched(for_tangents, "")}
    return Sided(sides["vjp"], sides, sided, has_functions).run(values)
