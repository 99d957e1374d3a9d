"""A call as a PyTorch operator, for torch.compile and whatever else records ops.

There is one operator. Its first argument is a recipe: text that holds the program, the constants
and the rounds of differentiation. So a cached graph never outlives the source that it was made for.
"""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from fusec import _numpy
from fusec._autograd import Positions, Values, requiring_grad
from fusec._core import Error, Kernel
from fusec._function import Function
from fusec._outline import OPERATORS, Shaped, outline_of
from fusec._program import STANDARD, Program
from fusec._torch import DTYPES, problem_with

_PARTS = ("forward", "backward", "whole")  # as Kernel.differentiate gives them
_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# The function (file, source, name, checkpoint, *options), and the rounds (part, wanted) that derive
# a kernel.
Identity = tuple[Any, ...]
Rounds = tuple[tuple[str, Positions], ...]


class Recipe(NamedTuple):
    identity: Identity
    rounds: Rounds
    slots: tuple[tuple[str, Any], ...]  # where each value is: a list's name, or "here" and itself

    def values(self, tensors: Sequence[Any], ints: Sequence[Any], floats: Sequence[Any]) -> Values:
        lists = {"tensors": iter(tensors), "ints": iter(ints), "floats": iter(floats)}
        return tuple(next(lists[slot]) if slot in lists else value for slot, value in self.slots)


def call(function: Function, args: Values) -> Values:
    """torch.compile follows this, and so `_apply`."""
    if not any([isinstance(value, Tensor) for value in args]):
        results: Values = _call_outside_graph(function, args)
        return results
    values = []
    for value, parameter in zip(args, function._parameters, strict=True):
        if isinstance(value, _numpy.Array):
            raise Error(f"argument '{parameter.name}' is a NumPy array among PyTorch tensors")
        if isinstance(value, (tuple, list)) or parameter.is_const:
            value = _pin(value)
        is_operand = isinstance(value, (Tensor, torch.SymInt, torch.SymFloat))
        values.append(value if is_operand else function._spell(value, parameter))
    program = function._program
    identity = (program.file, program.source, function.__name__, function._checkpoint)
    return _apply(identity + _pin(function._options), (), tuple(values))


@torch.compiler.disable  # type: ignore[misc]
def _call_outside_graph(function: Function, args: Values) -> Values:
    return _numpy.call(function, args, torch.get_num_threads())


def _pin(value: Any) -> Any:
    """A constant, for which the graph is then specialised."""
    if isinstance(value, (tuple, list)):
        return tuple([_pin(item) for item in value])
    is_number = isinstance(value, (int, float, torch.SymInt, torch.SymFloat))
    return guard_scalar(value) if is_number else value


def _apply(identity: Identity, rounds: Rounds, values: Values) -> Values:
    wanted = requiring_grad(values) if torch.is_grad_enabled() else ()
    if wanted:
        rounds = (*rounds, ("forward", wanted))
    lists: dict[str, list[Any]] = {"tensors": [], "ints": [], "floats": []}
    slots = []
    for value in values:
        slot = _slot_of(value)
        if slot in lists:
            lists[slot].append(value)
        slots.append((slot, value if slot == "here" else None))
    recipe = f"{(identity, rounds, tuple(slots))!r}"
    results, _ = torch.ops.fusec.call(recipe, lists["tensors"], lists["ints"], lists["floats"])
    return tuple(results)


def _slot_of(value: Any) -> str:
    if isinstance(value, Tensor):
        return "tensors"
    if isinstance(value, (float, torch.SymFloat)):
        return "floats"
    if isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool):
        return "ints"
    return "omitted" if value is ... else "here"


# From a recipe back to a kernel.


@functools.lru_cache(maxsize=256)
def _function_of(identity: Identity) -> Function:
    file, source, name, checkpoint, *options = identity
    program = STANDARD if file is None else Program(file, source)
    return Function(program, name, checkpoint, tuple(options))


@functools.lru_cache(maxsize=1024)
def _kernel_of(identity: Identity, rounds: Rounds, threads: int) -> Kernel:
    if not rounds:
        return _function_of(identity)._kernel(threads)
    part, wanted = rounds[-1]
    parts = _kernel_of(identity, rounds[:-1], threads).differentiate(wanted, identity[3])
    return parts[_PARTS.index(part)]


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> Recipe:
    identity, rounds, slots = ast.literal_eval(text)
    return Recipe(identity, rounds, tuple((s, ... if s == "omitted" else v) for s, v in slots))


def _prepare(recipe: Recipe, values: Values) -> tuple[Kernel, Values]:
    function = _function_of(recipe.identity)
    read = tuple(
        function._read(value, function._parameters[position]) if isinstance(value, str) else value
        for position, value in enumerate(values)
    )
    return _kernel_of(recipe.identity, recipe.rounds, torch.get_num_threads()), read


# The operator.


@torch.library.custom_op(
    "fusec::call",
    mutates_args=(),
    schema="(str text, Tensor[] tensors, SymInt[] ints, float[] floats) -> (Tensor[], Tensor[])",
)
def _operator(
    text: str, tensors: list[Tensor], ints: list[int], floats: list[float]
) -> tuple[list[Tensor], list[Tensor]]:
    """Gives the results, and the values that a forward kernel saves."""
    recipe = _parse(text)
    kernel, values = _prepare(recipe, recipe.values(tensors, ints, floats))
    results, kept = kernel.run_forward(values)
    return list(results), list(kept[len(results) :])


_SYMBOLIC: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    "div": lambda a, b: a // torch.sym_max(b, 1),
    "min": torch.sym_min,
    "max": torch.sym_max,
    "sqrt": lambda a: torch.sym_int(torch.sym_sqrt(torch.sym_float(torch.sym_max(a, 0)))),
}


def _example(value: Any) -> Any:
    """The value in the call being traced, read without making the graph depend on it."""
    if isinstance(value, Tensor):
        return (_NAMES[value.dtype], *map(_example, value.shape))
    if not isinstance(value, torch.SymInt):
        return value
    if value.node.hint is None:
        raise Error("a size that depends on a tensor's data cannot be traced")
    return int(value.node.hint)


def _empty(shaped: Shaped, like: Tensor) -> Tensor:
    return like.new_empty(shaped[1:], dtype=DTYPES[shaped[0]])


@_operator.register_fake
def _fake(
    text: str, tensors: list[Tensor], ints: list[int], floats: list[float]
) -> tuple[list[Tensor], list[Tensor]]:
    recipe = _parse(text)
    kernel, values = _prepare(recipe, recipe.values(tensors, ints, floats))
    for value, parameter in zip(values, _function_of(recipe.identity)._parameters, strict=False):
        if isinstance(value, Tensor) and (problem := problem_with(value)):
            raise Error(f"argument '{parameter.name}' {problem}")
    if len(devices := {str(tensor.device) for tensor in tensors}) > 1:
        raise Error(f"the tensors are on different devices: {', '.join(sorted(devices))}")
    outline = outline_of(kernel, tuple(map(_example, values)), values, _SYMBOLIC)
    for guard in outline.guards:
        torch._check(guard)
    return (
        [_empty(shaped, tensors[0]) for shaped in outline.results],
        [_empty(shaped, tensors[0]) for shaped in outline.saved],
    )


def _keep(ctx: Any, inputs: Values, output: tuple[list[Tensor], list[Tensor]]) -> None:
    text, tensors, ints, floats = inputs
    results, saved = output
    recipe = _parse(text)
    ctx.call = recipe, len(tensors), ints, floats, requiring_grad(recipe.values(*inputs[1:]))
    ctx.save_for_backward(*tensors, *results, *saved)
    ctx.mark_non_differentiable(*saved)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, incoming: list[Tensor | None], _: object) -> Values:
    recipe, count, ints, floats, wanted = ctx.call
    saved = ctx.saved_tensors
    values = recipe.values(saved[:count], ints, floats)
    # A graph that was recorded without gradients, and is trained later, has saved nothing.
    is_split = bool(recipe.rounds) and recipe.rounds[-1][0] == "forward"
    base = recipe.rounds[:-1] if is_split else recipe.rounds
    if is_split and recipe.rounds[-1][1] == wanted and not torch.is_grad_enabled():
        rounds, given = (*base, ("backward", wanted)), (*values, *saved[count:], *incoming)
    else:
        rounds, given = (*base, ("whole", wanted)), (*values, *incoming)
    found = dict(zip(wanted, _apply(recipe.identity, rounds, given)[-len(wanted) :], strict=True))
    gradients = [found.get(i) for i, value in enumerate(values) if isinstance(value, Tensor)]
    # PyTorch takes an empty list for one of tensors, whose gradient must be a list too.
    return None, gradients, None if ints else [], None if floats else []


_operator.register_autograd(_backward, setup_context=_keep)
