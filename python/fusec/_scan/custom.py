"""A torch.autograd.Function becomes a function of the language with a `grad` definition."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from fusec._core import Error
from fusec._scan import tangents
from fusec._scan.aliases import Alias
from fusec._scan.definitions import Followed, define
from fusec._scan.degrees import linear_values
from fusec._scan.recorder import Abandoned, Backward, Recorder
from fusec._scan.tangents import is_float
from fusec._scan.text import Text, Value
from fusec._torch_private import applying_functions_with, without_tools

Gradients = list[tuple[Value, Value]]  # inputs, each with its gradient

_DEEPEST = 3  # of `backward`s that apply functions, and so the highest derivative through them
_NO_BACKWARD = "does not define backward"
_NO_INNER_BACKWARD = (
    "is applied by a backward, and its own backward is missing, cannot be compiled, is not linear "
    f"or is needed for a derivative above order {_DEEPEST}"
)


class Context:
    """Stands for the `ctx` of `forward`, `backward` and `jvp`."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self.saved_for_forward: tuple[Any, ...] = ()
        self.non_differentiable: tuple[Tensor, ...] = ()

    @property
    def saved_variables(self) -> tuple[Any, ...]:
        return self.saved_tensors

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self.non_differentiable = tensors

    def save_for_forward(self, *tensors: Any) -> None:
        self.saved_for_forward = tensors

    def for_jvp(self) -> "Context":
        twin = copy.copy(self)
        twin.saved_tensors = self.saved_for_forward
        return twin

    def mark_dirty(self, *tensors: Tensor) -> None:
        """The write itself is refused."""

    def set_materialize_grads(self, value: bool) -> None:
        """A gradient that is absent always comes as zeros."""


class _Probe(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any) -> bool:
        return False


@functools.cache
def check_diversion() -> None:
    """If a new PyTorch slipped past the tracer, every custom `backward` would be lost."""
    probe: Any = _Probe.apply
    with without_tools(), applying_functions_with(lambda function: True):
        if not probe():
            raise Error(f"fusec cannot trace a step under PyTorch {torch.__version__}")


def apply(recorder: Recorder, function: Any, *args: Any) -> Any:
    """Follows `forward`, and then `jvp` and `backward` on made-up tangents and gradients."""
    text, within = recorder.text, recorder.backward
    is_differentiated = (
        within.is_tracked if within else recorder.has_gradients and torch.is_grad_enabled()
    )
    has_tangents, owner = recorder.passes_tangents(), f"an argument of {function.__name__}"
    inputs = [_renamed(recorder, x, "input", owner) if isinstance(x, Tensor) else x for x in args]
    context = Context(tuple(is_differentiated and is_float(x) for x in args))
    if not (is_differentiated or has_tangents):
        with torch.no_grad():
            return _forward(function, context, inputs)

    start, outer, place = len(text.statements), set(text.variables), recorder.note_place()
    earlier = len(text.origins)
    with _within_function(recorder):
        returned = _forward(function, context, inputs)
        items = returned if isinstance(returned, tuple) else (returned,)
        results = [_result(recorder, x) for x in items]
        outputs, middle, rule = _parts(recorder, results), len(text.statements), None
        if has_tangents:
            rule = tangents.follow(recorder, function, context.for_jvp(), inputs, results)
        later = len(text.statements)
        incoming = [_incoming(recorder, x) for x in results]
        given, given_floats = _parts(recorder, incoming), _float_parts(recorder, incoming)
        seeds = [recorder.alias(x).read() for x in incoming if x is not None and is_float(x)]
        follow = functools.partial(_gradients, recorder, function, context, inputs, incoming)
        found: Gradients | None = []
        if is_differentiated:
            recorder.backward = Backward(within.depth + 1 if within else 1, _asks_mode(function))
            found = _tried(recorder, follow, within.depth) if within else follow(has_tangents)
    if nonlinear := _nonlinear_inputs(text, earlier, seeds, found or []):
        if within:
            found = None
        else:
            text.nonlinear |= dict.fromkeys(nonlinear, f"{function.__name__}.backward at {place}")
    followed = Followed(
        function.__name__,
        place,
        _float_parts(recorder, inputs),
        outputs,
        given,
        given_floats,
        text.statements[start:middle],
        # A view that `jvp` has brought up to date may be read by `backward` too.
        [x for x in text.statements[middle:later] if x.targets] + text.statements[later:],
        None if found is None else _by_name(found),
        rule,
        _NO_INNER_BACKWARD if within else _NO_BACKWARD,
    )
    del text.statements[start:]
    text.statements.append(define(recorder, followed, outer, has_tangents))
    recorder.has_functions |= has_tangents
    for index, item in enumerate(items):
        if isinstance(item, Tensor):
            results[index] = _outside(results[index], item, context)
    return tuple(results) if isinstance(returned, tuple) else results[0]


@contextlib.contextmanager
def _within_function(recorder: Recorder) -> Iterator[None]:
    """Within it nothing is detached: `backward` is differentiated for a second derivative."""
    modes = recorder.has_gradients, recorder.has_tangents, recorder.backward
    recorder.has_gradients, recorder.has_tangents, recorder.backward = False, False, None
    try:
        with torch.no_grad():
            yield
    finally:
        recorder.has_gradients, recorder.has_tangents, recorder.backward = modes


def _asks_mode(function: Any) -> bool:
    """Such a `backward` may take another way under `create_graph`, which is not the traced one."""
    code = getattr(inspect.unwrap(function.backward), "__code__", None)
    return code is not None and "is_grad_enabled" in code.co_names


def _tried(
    recorder: Recorder, follow: Callable[[bool], Gradients | None], depth: int
) -> Gradients | None:
    """Only a higher derivative needs an inner `backward`, so only that fails if it is faulty."""
    count = len(recorder.refusals)
    try:
        found = follow(True) if depth < _DEEPEST else None
    except (Exception, Abandoned):
        found = None
    is_refused = len(recorder.refusals) > count
    del recorder.refusals[count:]
    return None if is_refused else found


def _gradients(
    recorder: Recorder,
    function: Any,
    context: Context,
    inputs: list[Any],
    incoming: list[Any],
    is_optional: bool,
) -> Gradients | None:
    """None if there is no `backward` and need be none."""
    try:
        found = function.backward(context, *incoming)
    except NotImplementedError:
        if is_optional:
            return None
        raise
    found = list(found) if isinstance(found, (tuple, list)) else [found]
    if len(found) < len(inputs) or any(x is not None for x in found[len(inputs) :]):
        recorder.refuse(f"{function.__name__}.backward does not give a gradient for each argument")
        return []
    return [
        (recorder.alias(x).read(), recorder.alias(gradient).read())
        for x, gradient in zip(inputs, found, strict=False)
        if is_float(x) and isinstance(gradient, Tensor)
    ]


def _by_name(gradients: Gradients) -> dict[str, str]:
    return dict(pair for x, dx in gradients for pair in zip(x.parts, dx.parts, strict=False))


def _nonlinear_inputs(
    text: Text, earlier: int, incoming: list[Value], gradients: Gradients
) -> list[str]:
    """The first `earlier` origins are of values from before the function."""
    linear = linear_values(itertools.islice(text.origins.items(), earlier, None), incoming)
    return [part for x, dx in gradients if dx not in linear for part in x.parts]


def _forward(function: Any, context: Context, inputs: list[Any]) -> Any:
    if function.setup_context is torch.autograd.Function.setup_context:
        return function.forward(context, *inputs)
    returned = function.forward(*inputs)
    function.setup_context(context, tuple(inputs), returned)
    return returned


def _float_parts(recorder: Recorder, items: list[Any]) -> list[str]:
    return _parts(recorder, list(filter(is_float, items)))


def _parts(recorder: Recorder, items: list[Any]) -> list[str]:
    tensors = [x for x in items if isinstance(x, Tensor)]
    return [part for x in tensors for part in recorder.alias(x).read().parts]


def _with_parts(value: Value, parts: list[str]) -> Value:
    return dataclasses.replace(value, name=parts[0], imaginary=parts[1] if parts[1:] else None)


def _renamed(recorder: Recorder, tensor: Tensor, wish: str, owner: str | None = None) -> Tensor:
    """A parameter needs a name of its own, even if one tensor is passed twice."""
    value = recorder.alias(tensor).read()
    parts = [recorder.text.assign(part, wish)[0] for part in value.parts]
    return recorder.fresh(
        recorder.text.derive(_with_parts(value, parts), "alias", self=value), owner
    )


def _result(recorder: Recorder, item: Any) -> Any:
    if not isinstance(item, Tensor):
        return item
    result = _renamed(recorder, item, "result")
    if recorder.alias(item).owner is None:  # if it was saved, `backward` reads the result
        recorder.bind(item, Alias(recorder.alias(result).read()))
    return result


def _incoming(recorder: Recorder, result: Any) -> Tensor | None:
    if not isinstance(result, Tensor):
        return None
    value, text = recorder.alias(result).read(), recorder.text
    return recorder.fresh(_with_parts(value, [text.variable("incoming") for _ in value.parts]))


def _outside(result: Tensor, item: Tensor, context: Context) -> Tensor:
    return result.detach() if any(item is x for x in context.non_differentiable) else result
