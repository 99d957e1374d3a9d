"""The `jvp` of a torch.autograd.Function, as the body of a function whose slope it is."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from fusec._scan.linearity import Linearity
from fusec._scan.recorder import Recorder
from fusec._scan.text import Statement, Value


@dataclasses.dataclass
class Rule:
    """`jvp` runs on zeros that have the inputs' tangents, and each result takes that of its own."""

    before: list[Statement]  # those of `forward`
    after: list[Statement]


def follow(
    recorder: Recorder, function: Any, context: Any, inputs: list[Any], results: list[Any]
) -> Rule | None:
    """None if the function has no `jvp`."""
    text, start = recorder.text, len(recorder.text.statements)
    tangents = [_zeros_for(recorder, x) for x in inputs]
    names = [part for x in tangents if x is not None for part in recorder.alias(x).read().parts]
    middle = len(text.statements)
    try:
        with Linearity(recorder, names, f"{function.__name__}.jvp"):
            returned = function.jvp(context, *tangents)
    except NotImplementedError:
        return None
    found = returned if isinstance(returned, tuple) else (returned,)
    if len(found) != len(results):
        recorder.refuse(f"{function.__name__}.jvp does not give a tangent for each result")
    joins = [
        statement
        for result, tangent in zip(results, found, strict=False)
        if is_float(result) and tangent is not None
        for statement in _joined(recorder, function.__name__, result, tangent)
    ]
    return Rule(text.statements[start:middle], text.statements[middle:] + joins)


def is_float(x: Any) -> bool:
    return isinstance(x, Tensor) and (x.is_floating_point() or x.is_complex())


def _zeros_for(recorder: Recorder, x: Any) -> Tensor | None:
    if not is_float(x):
        return None
    value = recorder.alias(x).read()
    zeros = [f"overwritten({part}, zeros_like({part}))" for part in value.parts]
    real, *rest = [recorder.text.let(each, "tangent") for each in zeros]
    return recorder.fresh(Value(real, value.shape, value.dtype, *rest))


def _joined(recorder: Recorder, name: str, result: Tensor, tangent: Tensor) -> list[Statement]:
    if tangent.shape != result.shape:
        recorder.refuse(f"{name}.jvp gives a tangent whose shape is not that of its result")
    values = [recorder.alias(x).read() for x in (result, torch.ops.aten.to(tangent, result.dtype))]
    message = f"{name}.jvp must be linear in its tangents, but does not give zeros for zeros"
    statements, place = [], recorder.text.place
    for part, slope in zip(values[0].parts, values[1].parts, strict=True):
        check = f'assert(not (abs(detach({slope})) > 0), "{message}")'
        statements.append(Statement((), check, place))
        statements.append(Statement((part,), f"overwritten({slope}, {part})", place))
    return statements
