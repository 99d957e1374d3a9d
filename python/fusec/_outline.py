"""The types and shapes of a call's results, found without compiling it."""

import json
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from fusec._core import Kernel

# An element type's name, and then sizes. The extension takes one in place of a tensor.
Shaped = tuple[Any, ...]


class Outline(NamedTuple):
    results: tuple[Shaped, ...]
    saved: tuple[Shaped, ...]  # by a forward kernel
    guards: tuple[Any, ...]  # what must hold of the sizes for the rest to be right


OPERATORS: dict[str, Callable[..., Any]] = {
    "sum": lambda *terms: sum(terms),
    "product": lambda *factors: math.prod(factors),
    "div": lambda a, b: a // max(b, 1),
    "min": min,
    "max": max,
    "sqrt": lambda a: math.isqrt(max(a, 0)),
    "eq": operator.eq,
    "ne": operator.ne,
    "ge": operator.ge,
}


def outline_of(
    kernel: Kernel,
    values: tuple[Any, ...],
    symbolic: tuple[Any, ...] | None = None,
    operators: dict[str, Callable[..., Any]] = OPERATORS,
) -> Outline:
    """With `symbolic`, the sizes come from those values, of which `values` are one example."""
    sources = symbolic or values

    def evaluate(formula: Any) -> Any:
        if isinstance(formula, int):
            return formula
        head, *operands = formula
        if head in operators:
            return operators[head](*map(evaluate, operands))
        return _input(head, sources[operands[0]], operands[1])

    formulas = json.loads(kernel.outline(values))
    outputs = tuple((dtype, *map(evaluate, sizes)) for dtype, *sizes in formulas["outputs"])
    count = len(outputs) - formulas["saved"]
    # Strides choose only the code, so their guards say nothing of the results.
    guards = tuple(evaluate(guard) for guard in formulas["guards"] if "stride" not in str(guard))
    return Outline(outputs[:count], outputs[count:], guards)


def _input(kind: str, source: Any, dim: int) -> Any:
    if kind == "value":
        return source
    return source[1 + dim] if isinstance(source, tuple) else source.shape[dim]
