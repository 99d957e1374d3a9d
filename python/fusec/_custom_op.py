"""The operator `fusec::call`: a call, as it appears to whatever records PyTorch's ops."""

import functools
import importlib
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import SymFloat, SymInt, Tensor

import fusec._scan.apart  # noqa: F401 (a saved graph may hold its operator too)
from fusec import _numpy, _recipe
from fusec._autograd import Differentiable, Forward, Positions, Values
from fusec._core import Error, Kernel
from fusec._function import Function
from fusec._imports import when_imported
from fusec._outline import ARITHMETIC, Formula, Outline, Result, evaluate, outline_of
from fusec._precision import under_autocast
from fusec._recipe import Number
from fusec._saved import Saved, as_row, in_shape, row_length
from fusec._torch_memory import DTYPES, TYPE_NAMES, check_kind
from fusec._torch_private import (
    OLD_VMAP_KEY,
    TRANSFORMS_KEY,
    below_autocast,
    below_autograd,
    hint_of,
    is_profiling,
    profiled,
    require,
)
from fusec._transforms import has_tangent, run_in_old_vmap, run_transformed

_PARTS = ("forward", "backward", "whole")  # as Kernel.differentiate gives them
_TRANSFORMS = ("vjp", "jvp", "vmap")  # in the order of `Transform` in runtime/internal.h
# This stands for a size that depends on data. What is assumed of it is checked when the graph runs.
_GUESSED_SIZE = 720

_library = torch.library.Library("fusec", "DEF")
_library.define(
    "call(str recipe, Tensor[] tensors, SymInt[] ints, float[] floats) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout],
)


def call(function: Function, args: Values) -> Values:
    values = []
    for value, parameter in zip(args, function._parameters, strict=True):
        if isinstance(value, _numpy.Array):
            raise Error(f"argument '{parameter.name}' is a NumPy array among PyTorch tensors")
        is_variable = isinstance(value, SymFloat) and not parameter.is_const
        values.append(_recipe.as_number(value) if is_variable else value)
    return dispatch(function, "", tuple(values))


def dispatch(function: Function, rounds: str, values: Values) -> Values:
    recipe, operands = _recipe.write(function, rounds, values)
    return tuple(torch.ops.fusec.call.default(recipe, *operands))


class Dispatched:
    """A kernel whose calls go through the operator.

    `rounds` derive it from the function. They are written as "whole:0,2/forward:0/".
    """

    def __init__(self, function: Function, rounds: str) -> None:
        self.function, self.rounds = function, rounds

    def run(self, values: Values) -> Values:
        return dispatch(self.function, self.rounds, values)

    def run_forward(self, values: Values) -> Forward:
        """The saved values come as rows."""
        outline = self._outline(values)
        outputs = dispatch(self.function, f"{self.rounds}rows:{outline.saved_count}", values)
        count = len(outputs) - outline.saved_count
        results = outline.results[:count]
        reads = tuple(i for i, result in enumerate(results) if result.backward_reads)
        return outputs[:count], outputs[count:], reads, tuple(r.depends for r in results)

    def with_shapes(self, values: Values, outputs: Values) -> Values:
        """The outputs of `run_forward` for these values, as the backward kernel takes them."""
        outline = self._outline(values)
        count = len(outputs) - outline.saved_count
        shapes = [_shape(result, values) for result in outline.results[count:]]
        return (*outputs[:count], *map(Saved, outputs[count:], shapes))

    def _outline(self, values: Values) -> Outline:
        return _outline_of_example(
            self.function, self.rounds, _is_on_gpu(values), *self.examples(values)
        )

    def differentiate(self, wanted: Positions, checkpoint: bool) -> tuple["Dispatched", ...]:
        return tuple(self.derived(part, wanted) for part in _PARTS)

    def derived(self, kind: str, positions: Positions) -> "Dispatched":
        """The kernel after one more round, whose kind is among `_PARTS` or `_TRANSFORMS`."""
        return Dispatched(self.function, f"{self.rounds}{kind}:{','.join(map(str, positions))}/")

    def kernel(self) -> Kernel:
        return _kernel_of(self.function, self.rounds, torch.get_num_threads())

    def converted(self, values: Values, read: Callable[[Any], Any]) -> Values:
        """Converts values for the extension. `read` takes those that may vary between runs."""
        converted = []
        for value, parameter in zip(values, self.function._parameters, strict=False):
            if isinstance(value, Tensor | Number | SymInt | float) and not parameter.is_const:
                converted.append(read(value))
            else:
                converted.append(self.function._convert(pinned(value), parameter))
        return (*converted, *map(read, values[len(converted) :]))

    def examples(self, values: Values) -> Values:
        return self.converted(values, example_of)


@functools.lru_cache(maxsize=1024)
def _kernel_of(function: Function, rounds: str, threads: int) -> Kernel:
    if not rounds:
        return function._kernel(threads)
    *earlier, last, _ = rounds.split("/")
    part, positions = last.split(":")
    kernel = _kernel_of(function, "".join(f"{each}/" for each in earlier), threads)
    wanted = tuple(map(int, positions.split(",")))
    if part in _TRANSFORMS:
        return kernel.transform(_TRANSFORMS.index(part), wanted, function._checkpoint)
    return kernel.differentiate(wanted, function._checkpoint)[_PARTS.index(part)]


@functools.lru_cache(maxsize=256, typed=True)
def _outline_of_example(function: Function, rounds: str, on_gpu: bool, *examples: Any) -> Outline:
    return outline_of(_to_inspect(_kernel_of(function, rounds, 1), on_gpu), examples)


def _is_on_gpu(values: Values) -> bool:
    return any(isinstance(value, Tensor) and value.is_cuda for value in values)


def _to_inspect(kernel: Kernel, on_gpu: bool) -> Kernel:
    return kernel.outlined_for_gpu() if on_gpu else kernel


def pinned(value: Any) -> Any:
    """Gives the value as a constant, for which the graph is then specialised."""
    if isinstance(value, tuple):
        return tuple(map(pinned, value))
    if isinstance(value, SymInt | SymFloat):
        return int(value) if isinstance(value, SymInt) else float(value)
    return value


def example_of(value: Any) -> Any:
    """The value in the call being traced, read without making the graph depend on it."""
    if isinstance(value, Tensor):
        return (TYPE_NAMES[value.dtype], *map(example_of, value.shape))
    if isinstance(value, Saved):
        return (TYPE_NAMES[value.row.dtype], *map(example_of, value.shape))
    if isinstance(value, Number | float | SymFloat):
        return 0.5  # No shape depends on it.
    return hint_of(value, _GUESSED_SIZE) if isinstance(value, SymInt) else value


def _open(text: str, *operands: Any) -> tuple[Dispatched, Values]:
    recipe = _recipe.read(text)
    return Dispatched(recipe.function, recipe.rounds), recipe.arguments(*operands)


# What the operator does at each level of the dispatcher.


def _on_true_shapes(run: Callable[[Dispatched, Values], Values]) -> Callable[..., list[Tensor]]:
    """Makes a level of the operator from a function that knows nothing of rows."""

    def level(text: str, *operands: Any) -> list[Tensor]:
        dispatched, values = _open(text, *operands)
        outputs = run(dispatched, tuple(map(in_shape, values)))
        count = len(outputs) - _recipe.read(text).row_count
        return [*outputs[:count], *map(as_row, outputs[count:])]

    return level


@_on_true_shapes
def _run(dispatched: Dispatched, values: Values) -> Values:
    values = dispatched.converted(values, lambda v: v.tensor.item() if isinstance(v, Number) else v)
    if not is_profiling():
        return dispatched.kernel().run(values)
    is_backward = any(kind in dispatched.rounds for kind in ("backward", "whole", "vjp"))
    suffix = "_backward" if is_backward else ""
    with profiled(f"fusec::{dispatched.function.__name__}{suffix}", values):
        return dispatched.kernel().run(values)


@_on_true_shapes
def _run_transformed(dispatched: Dispatched, values: Values) -> Values:
    return run_transformed(_autocast(dispatched, values), values)


@_on_true_shapes
def _run_in_old_vmap(dispatched: Dispatched, values: Values) -> Values:
    return run_in_old_vmap(_autocast(dispatched, values), values)


@_on_true_shapes
def _run_recorded(dispatched: Dispatched, values: Values) -> Values:
    return Differentiable(dispatched, dispatched.function.__name__, dispatched).run(values)


def _run_with_autograd(text: str, tensors: list[Tensor], *numbers: Any) -> list[Tensor]:
    if has_tangent(tensors):
        return _run_transformed(text, tensors, *numbers)
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
        with below_autograd():
            results: list[Tensor] = torch.ops.fusec.call.default(text, tensors, *numbers)
            return results
    return _run_recorded(text, tensors, *numbers)


def _autocast(dispatched: Dispatched, values: Values) -> Dispatched:
    """Writes autocast into the recipe. A derived kernel's recipe already has that of its call."""
    if dispatched.rounds:
        return dispatched
    return Dispatched(under_autocast(dispatched.function, values), "")


def _run_with_autocast(*operands: Any) -> list[Tensor]:
    dispatched, values = _open(*operands)
    narrowed = _autocast(dispatched, values)
    with below_autocast():
        if narrowed is dispatched:
            return list(torch.ops.fusec.call.default(*operands))
        return list(narrowed.run(values))


_SYMBOLIC: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    "quotient": lambda a, b: a // torch.sym_max(b, 1),
    "least": torch.sym_min,
    "most": torch.sym_max,
    "root": lambda a: torch.sym_int(torch.sym_sqrt(torch.sym_float(torch.sym_max(a, 0)))),
}


def _read_input(values: Values, _: str, position: int, dim: int) -> Any:
    return values[position] if dim < 0 else values[position].shape[dim]


def _size(formula: Formula, values: Values) -> Any:
    return evaluate(formula, functools.partial(_read_input, values), _SYMBOLIC)


def _shape(result: Result, values: Values) -> tuple[Any, ...]:
    return tuple(_size(formula, values) for formula in result.formulas)


def _run_without_data(text: str, *operands: Any) -> list[Tensor]:
    dispatched, values = _open(text, *operands)
    for value, parameter in zip(values, dispatched.function._parameters, strict=False):
        if isinstance(value, Tensor):
            check_kind(value, parameter.name)
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(devices := {str(tensor.device) for tensor in tensors}) > 1:
        raise Error(f"the tensors are on different devices: {', '.join(sorted(devices))}")
    kernel = _to_inspect(dispatched.kernel(), _is_on_gpu(values))
    outline = outline_of(kernel, dispatched.examples(values))
    for relation, formula in outline.conditions:
        require(getattr(operator, relation)(_size(formula, values), 0))
    shapes = [_shape(result, values) for result in outline.results]
    count = len(shapes) - _recipe.read(text).row_count
    shapes[count:] = [(row_length(shape),) for shape in shapes[count:]]
    return [
        tensors[0].new_empty(shape, dtype=DTYPES[result.dtype])
        for shape, result in zip(shapes, outline.results, strict=True)
    ]


def _count_flops(*operands: Any, **_: Any) -> int:
    dispatched, values = _open(*operands)
    kernel = _to_inspect(dispatched.kernel(), _is_on_gpu(values))
    return kernel.product_flops(dispatched.examples(values))


def _tell_flop_counter() -> None:
    counter = importlib.import_module("torch.utils.flop_counter")
    counter.register_flop_formula(torch.ops.fusec.call, get_raw=True)(_count_flops)


_library.impl("call", _run, "CompositeExplicitAutograd")
_library.impl("call", _run_transformed, TRANSFORMS_KEY)
_library.impl("call", _run_in_old_vmap, OLD_VMAP_KEY)
_library.impl("call", _run_with_autograd, "Autograd")
_library.impl("call", _run_with_autocast, "AutocastCPU")
_library.impl("call", _run_with_autocast, "AutocastCUDA")
torch.library.register_fake("fusec::call", _run_without_data, lib=_library)
when_imported("torch.utils.flop_counter", _tell_flop_counter)
