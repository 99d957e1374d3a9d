"""The operators of `fusec.Tensor`. Each is the language's own, compiled when it is first used."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy

from fusec._core import Error
from fusec._function import Function
from fusec._program import Program
from fusec._tracked import FLOATS, Tracked

_OPERANDS = (Tracked, numpy.ndarray, numpy.number, numpy.bool_, int, float)


@functools.cache
def function_of(parameters: str, expression: str) -> Function:
    source = f"fn operator({parameters}) {{ return {expression} }}"
    return Function(Program("<operator>", source), "operator")


def unary(expression: str) -> Callable[[Any], Any]:
    return lambda self: function_of("a", expression)(self)


def binary(expression: str) -> Callable[[Any, Any], Any]:
    """`a` is the tensor itself, and `b` the other operand."""

    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return function_of("a, b", expression)(self, other)

    return method


def _kind(dtype: str) -> int:
    return 2 if dtype in FLOATS else int(dtype != "bool")


def _is_dense(tensor: Any) -> bool:
    sizes, strides = tensor.shape, tensor._handle.strides
    return all(size == 1 or strides[d] == math.prod(sizes[d + 1 :]) for d, size in enumerate(sizes))


def augmented(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """As in PyTorch, the tensor keeps its shape, and cannot take floats if it holds integers."""

    def method(self: Any, other: Any) -> Any:
        result = operation(self, other)
        if result is NotImplemented:
            return result
        if result.shape != self.shape or _kind(result.dtype) > _kind(self.dtype):
            given, held = (f"{t.dtype}{list(t.shape)}" for t in (result, self))
            raise Error(f"the result is {given}, which cannot be stored in {held}")
        if self.device != "cpu" and _is_dense(self):  # an assignment would go through the CPU
            self.apply_(function_of("a, b", "cast(b, dtype(a))"), result)
        else:
            self[...] = result
        self._absorb([other])
        return self

    return method


def arithmetic(symbol: str) -> tuple[Callable[[Any, Any], Any], ...]:
    """The plain, the reflected and the augmented method."""
    plain = binary(f"a {symbol} b")
    return plain, binary(f"b {symbol} a"), augmented(plain)
