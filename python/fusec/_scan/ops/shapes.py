"""Views, and other ops that only move elements."""

import dataclasses
import math
from typing import Any

import torch

from fusec._scan.ops.table import ENTRIES, Op, entry, find, templates
from fusec._scan.text import Unsupported, Value, spell

_RESHAPES = ("view.default", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze")
_KEEP_ORDER = {"view", "_reshape_alias", "squeeze", "unsqueeze", "alias", "lift_fresh"}

templates(
    {
        "t": "transpose({self}, 0, -1)",
        "transpose.int": "transpose({self}, {dim0}, {dim1})",
        "permute": "permute({self}, {dims})",
        "expand": "expand({self}, {shape})",
        "unfold": "unfold({self}, {dimension}, {size}, {step})",
        "diagonal.default": "diagonal({self}, {offset}, {dim1}, {dim2})",
        "diag_embed": "diag_embed({self}, {offset}, {dim1}, {dim2})",
        "tril": "tril({self}, {diagonal})",
        "triu": "triu({self}, {diagonal})",
        "repeat": "repeat({self}, {repeats})",
        "constant_pad_nd": 'pad({self}, {pad}, "constant", cast({value}, {type}))',
        "reflection_pad1d reflection_pad2d reflection_pad3d": 'pad({self}, {padding}, "reflect")',
        "replication_pad1d replication_pad2d replication_pad3d": (
            'pad({self}, {padding}, "replicate")'
        ),
    }
)


@entry(*_RESHAPES)
def reshape(op: Op) -> str:
    op.ignore("dim", "stride")
    if op.name == "unsqueeze":
        return op.fill("unsqueeze({self}, {dim})")
    return op.fill("reshape({self}, {shape})")


def along(x: Value | str, rank: int, dim: int, index: str) -> str:
    """Indexes one dimension."""
    return f"{x}[{':, ' * (dim % rank)}{index}]"


def _bound(bound: Any) -> str:
    """PyTorch writes an open end as a huge number."""
    return "" if bound is None or (isinstance(bound, int) and bound >= 2**62) else spell(bound)


@entry("select.int")
def select(op: Op) -> str:
    return along(op.self, op.self.rank, op.dim, op["index"])


@entry("slice.Tensor")
def slice_(op: Op) -> str:
    op.ignore("dim")  # of a whole slice
    start, end, step = _bound(op.start).removeprefix("0"), _bound(op.end), op.step
    if isinstance(op.start, int) and op.start >= 2**62:
        start, end = "", "0"
    index = f"{start}:{end}" + ("" if step == 1 else f":{int(step)}")
    return op["self"] if index == ":" else along(op.self, op.self.rank, op.dim, index)


@entry("flip")
def flip(op: Op) -> str:
    text, dims = op["self"], op.dims
    for dim in dims if op.self.rank else ():
        text = f"flip({text}, {dim})"
    return text


@entry("roll")
def roll(op: Op) -> str:
    return op.given(dims=op.dims or None).fill("roll({self}, {shifts}, {dims})")


@entry("cat.default", "stack")
def join(op: Op) -> str:
    # `cat` passes over a tensor of the shape [0], whatever the rank of the others.
    parts = [x for x in op.tensors if op.name == "stack" or x.rank == op.out.dim()]
    return f"{op.name}({spell(parts)}, {op.dim})"


@entry("select_scatter", "slice_scatter", "diagonal_scatter")
def scatter_into_view(op: Op) -> str:
    name = op.name.removesuffix("_scatter")
    overload = {"select": "int", "slice": "Tensor", "diagonal": ""}[name]
    view = dataclasses.replace(op, name=name, overload=overload)
    return _replaced(view, op.let(op.typed("src")))


def write_back(view: Op, new: Value) -> Value:
    """The base of a view, once the view holds `new`."""
    base: Value = next(iter(view.arguments.values()))
    if base.dtype != new.dtype or view.name in ("_conj", "_neg_view"):
        raise Unsupported("writes to a part or the conjugate of a complex tensor")
    parts = [
        view.let(_replaced(view.given(self=Value(old, base.shape, base.dtype.to_real())), part))
        for old, part in zip(base.parts, new.parts, strict=True)
    ]
    written = Value(parts[0], base.shape, base.dtype, *parts[1:])
    return view.text.derive(written, "slice_scatter", self=base, src=new)


def _replaced(view: Op, new: str) -> str:
    base = view.self
    if view.name in _KEEP_ORDER:
        return f"reshape({new}, {spell(base.shape)})"
    if view.name in ("t", "transpose"):
        return _viewed(view, new)
    if view.name == "permute":
        order = [dim % base.rank for dim in view.dims]
        return f"permute({new}, {spell([order.index(dim) for dim in range(base.rank)])})"
    if view.name == "select":
        start = view.index + base.shape[view.dim] if view.index < 0 else view.index
        return _spliced(base, view.dim, start, start + 1, f"unsqueeze({new}, {view.dim})")
    if view.name == "slice" and view.step == 1:
        size = base.shape[view.dim]
        start, end = _within(view.start, 0, size), _within(view.end, size, size)
        return _spliced(base, view.dim, start, torch.sym_max(start, end), new)
    if view.name in ("expand", "unfold") and _overlaps(view):
        raise Unsupported("writes to a view whose elements share memory")
    # Any other view is applied to the positions of the elements, to find where each one goes.
    count, shape = spell(math.prod(base.shape)), spell(base.shape)
    positions = _viewed(view, view.let(f"reshape(arange({count}), {shape})"))
    flat = f"reshape({base}, ({count},)), 0, reshape({positions}, (-1,)), reshape({new}, (-1,))"
    return f"reshape(scatter({flat}), {shape})"


def _overlaps(view: Op) -> bool:
    if view.name == "unfold":
        return bool(view.step < view.size)
    return bool(view.out.numel() != math.prod(view.self.shape))


def _viewed(view: Op, name: str) -> str:
    function: Any = find(ENTRIES, view.name, view.overload)
    return str(function(view.given(self=dataclasses.replace(view.self, name=name))))


def _within(bound: Any, default: Any, size: Any) -> Any:
    if bound is None:
        return default
    return max(bound + size, 0) if bound < 0 else min(bound, size)


def _spliced(base: Value, dim: int, start: Any, end: Any, middle: str) -> str:
    before = [along(base, base.rank, dim, f":{spell(start)}")] if start > 0 else []
    after = [along(base, base.rank, dim, f"{spell(end)}:")] if end < base.shape[dim] else []
    return f"cat({spell([*before, middle, *after])}, {dim})" if before or after else middle
