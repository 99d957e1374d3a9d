"""A traced step's function, with the way from PyTorch's tensors to its arguments and back."""

import copy
import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fusec._function import Explanation, Function
from fusec._scan import nests
from fusec._scan.dependence import sided_inputs
from fusec._scan.sided import run_sided
from fusec._scan.trace import Call, Trace
from fusec._scan.writer import Written
from fusec._torch_private import below_autocast, is_any_autocast


class Compiled:
    def __init__(
        self, trace: Trace, written: Written, function: Function, for_tangents: Function
    ) -> None:
        self.sizes, self.written, self.function = trace.sizes, written, function
        self.overwritten = trace.overwritten
        self.held_names = [trace.held[index].name for index in written.held]
        self._constants = [trace.constants[name] for name in written.constants]
        self._state_types = [x.dtype for x in trace.state]
        self._output_layout = trace.output_layout
        inputs = [*trace.xs, *trace.state, *[trace.held[index] for index in written.held]]
        self._call: Callable[..., Any] = function
        names = sided_inputs(trace)
        if sided := frozenset(i for i, x in enumerate(inputs) if x.name in names):
            functions = function, for_tangents
            self._call = functools.partial(run_sided, *functions, sided, trace.has_functions)
        inputs += self._constants  # type: ignore[arg-type]
        self._complex_arguments = [i for i, x in enumerate(inputs) if x.dtype.is_complex]
        self._scalars = [i for i, x in enumerate(inputs) if not x.shape and i >= len(trace.xs)]
        results = [*trace.outputs, *trace.next_state]
        self._complex_results = [i for i, y in enumerate(results) if y.dtype.is_complex]

    def for_a_graph(self) -> "Compiled":
        """The same, with constants that a graph which is being recorded has seen made."""
        twin = copy.copy(self)
        twin._constants = list(map(torch.ops.aten.lift_fresh_copy.default, self._constants))
        return twin

    def arguments(
        self, xs: list[Tensor], call: Call, held: list[Tensor], lengths: Any
    ) -> list[Any]:
        """`xs` are as the caller gave them. A seed is left for `run` to draw."""
        types = self._state_types
        state = [x if x.dtype is t else x.to(t) for x, t in zip(call.state, types, strict=True)]
        values: list[Any] = [*xs, *state, *[held[i] for i in self.written.held], *self._constants]
        for index in self._scalars:  # PyTorch lets one on the CPU go with tensors on a GPU
            values[index] = values[index].to(xs[0].device)
        for index in self._complex_arguments:
            values[index] = torch.view_as_real(values[index].resolve_conj())
        return values + [0] * self.written.has_seed + ([] if lengths is None else [lengths])

    def run(self, values: list[Any], call: Call, has_lengths: bool) -> tuple[Any, Any]:
        if self.written.has_seed:
            values[-1 - has_lengths] = torch.randint(2**62, (), device=values[0].device)
        found = _without_autocast(self._call, values)
        results = list(found) if isinstance(found, tuple) else [found]
        for index in self._complex_results:
            results[index] = torch.view_as_complex(results[index].contiguous())
        leaves = iter(results)
        return nests.rebuild(self._output_layout, leaves), nests.rebuild(call.state_layout, leaves)

    def explain(self, values: list[Any], grad: bool) -> Explanation:
        found: Explanation = _without_autocast(
            lambda *x: self.function.explain(*x, grad=grad), values
        )
        return dataclasses.replace(found, notes=tuple(map(self._in_python, found.notes)))

    def _in_python(self, message: str) -> str:
        """Puts the lines of the user's step for those of the text, as errors already have them."""
        lines = self.written.source.split("\n")

        def place(match: re.Match[str]) -> str:
            return lines[int(match[1]) - 1].partition("  # ")[2] or match[0]

        return re.sub(r"<step>:(\d+)(:\d+)?", place, message)


def _without_autocast(call: Callable[..., Any], values: list[Any]) -> Any:
    """Its casts are in the text."""
    if not is_any_autocast():
        return call(*values)
    with below_autocast():
        return call(*values)
