"""Checks that a `jvp` is linear in its tangents, since only then its slope can stand for it."""

from typing import Any

import torch
from torch import Tensor

from fusec._scan.recorder import Recorder
from fusec._scan.text import names_in
from fusec._torch_private import DispatchMode, leaves_of, schema_of

_ADDITIVE = set(
    """add sub rsub neg positive cat concat stack where masked_fill clone copy contiguous to
    _to_copy type_as reshape reshape_as flatten unflatten _unsafe_view sum sum_to_size mean cumsum
    flip roll repeat tile pad constant_pad_nd tril triu trace diag diag_embed index index_select
    index_put index_add gather scatter scatter_add zero complex conj_physical""".split()
)
_PRODUCTS = set(
    """mul multiply matmul mm bmm mv dot outer einsum tensordot linear conv1d conv2d conv3d
    convolution""".split()
)
_QUOTIENTS = {"div", "divide", "true_divide"}
_SHAPES = set(
    """zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty""".split()
)


class Linearity(DispatchMode):
    """It lies above the recorder, and follows the tangents through the statements."""

    def __init__(self, recorder: Recorder, tangents: list[str], owner: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._recorder, self._owner = recorder, owner
        self._varying, self._count = set(tangents), len(recorder.text.statements)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = schema_of(func).name.partition("::")[2].removesuffix("_"), kwargs or {}
        operands = [x for x in leaves_of((args, kwargs)) if isinstance(x, Tensor)]
        varies = [] if name.startswith("lift_fresh") else list(map(self._varies, operands))
        result = func(*args, **kwargs)
        results = [x for x in leaves_of(result) if isinstance(x, Tensor)]
        if name in _SHAPES:
            self._count = len(self._recorder.text.statements)
        elif any(varies) and results:
            is_float = all(x.is_floating_point() or x.is_complex() for x in results)
            if not (is_float and _is_linear(func, name, varies, kwargs)):
                self._recorder.refuse(
                    f"{self._owner} must be linear in its tangents, but has {func}"
                )
        return result

    def _varies(self, tensor: Tensor) -> bool:
        value, statements = self._recorder.alias(tensor).read(), self._recorder.text.statements
        for statement in statements[self._count :]:
            if not self._varying.isdisjoint(names_in(statement.expression)):
                self._varying.update(statement.targets)
        self._count = len(statements)
        return not self._varying.isdisjoint(value.parts)


def _is_linear(func: Any, name: str, varies: list[bool], kwargs: dict[str, Any]) -> bool:
    """Adding a constant passes here. The program checks that zeros give zeros."""
    if name in _PRODUCTS:
        return sum(varies) == 1
    if name in _QUOTIENTS:
        return not any(varies[1:]) and kwargs.get("rounding_mode") is None
    if func.is_view or torch.Tag.inplace_view in func.tags:
        return name != "detach"
    return name in _ADDITIVE and "reduce" not in schema_of(func).overload_name
